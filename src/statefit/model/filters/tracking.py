"""The Kalman filter, one sample at a time."""

from __future__ import annotations

from typing import Any

import numpy as np

from statefit.basics.arrays import Array
from statefit.basics.errors import DataError
from statefit.model.filters.filtering import Setting
from statefit.numerics.kalman import Filter, Signals


class Tracker:
    """Follows a running plant. It gives the same estimates as `Model.filter`, in constant memory.

    After each `update`, the properties describe that sample. It can be pickled, to resume later.
    """

    def __init__(self, setting: Setting) -> None:
        self._setting, system = setting, setting.system
        self._type = complex if setting.field.complex else float
        self._parts = 1 + setting.field.complex
        m, p = (self._parts * len(names) for names in (system.outputs, system.taps.lags))
        self._signals = Signals(np.zeros((1, m)), np.zeros((1, p)), np.zeros((1, p)))
        self._run = Filter(setting.plant, setting.start, p, setting.gate)
        self._table = self._run.table(1)
        self._arguments = self._run.arguments(self._signals, self._table)
        self._reading = np.zeros(len(system.outputs), self._type)
        # A row for each input: its present value, then past ones. Those before the start are unknown.
        self._line = np.repeat(system.u0[:, None], 2 + system.delay.max(initial=0), axis=1).astype(self._type)
        self._unknown = np.ones(self._line.shape, bool)
        starts = np.arange(len(system.inputs)) * self._line.shape[1]
        self._acting = starts[system.taps.sources] + system.taps.lags
        self._past = np.array([s + k for s, d in zip(starts, system.delay, strict=True) for k in range(d)], int)
        self._origin = system.u0.repeat(system.delay)
        self._unsure = self._line.shape[1] + 1  # updates until no unknown input is left in the line
        self._started = False
        physics = system.parts.physics
        self._lead = physics.lead(system.dt) if physics and physics.linear else None

    def update(self, y: Any, u: Any = ()) -> Array:
        """Take one sample's readings and inputs, with NaN for missing ones. Returns the state's mean."""
        from statefit.numerics.kernels.kalman import forward, shift

        y, u = self._checked(y, len(self._reading), "y"), self._checked(u, len(self._line), "u")
        if len(self._past):
            self._line[:, 1:] = self._line[:, :-1]
        total = sum(u.tolist())
        if total != total:
            self._unsure = self._line.shape[1] + 1
        if self._unsure:
            self._unsure -= 1
            self._unknown[:, 1:], self._unknown[:, 0] = self._unknown[:, :-1], np.isnan(u)
            unknown = self._unknown.take(self._acting).repeat(self._parts)
            self._signals.input_std[0] = unknown * self._setting.plant.unknown
            u = np.where(np.isnan(u), self._line[:, 0], u)
        self._line[:, 0], self._reading, self._started = u, y, True
        self._signals.u[0] = self._line.take(self._acting).view(float)
        self._signals.y[0] = self._setting.field.signal(y)
        forward(*self._arguments)
        shift(*self._table[:4])
        return self.mean

    def _checked(self, values: Any, count: int, role: str) -> Array:
        array = np.array(values, self._type).ravel()
        if len(array) != count:
            raise DataError(f"{role} has {len(array)} values, but the model takes {count} for each sample.")
        if np.inf in map(abs, array.tolist()):
            raise DataError(f"{role} holds an infinity. Pass NaN to mark a missing reading.")
        return array

    def _whole(self, state: Array, lag: int) -> Array:
        state = state.copy().view(self._type)
        if not len(self._past):
            return state
        return np.concatenate([state, self._line.take(self._past + lag) - self._origin])

    def _latest(self) -> Any:
        if not self._started:
            raise ValueError("The tracker has seen no sample yet. Call update first.")
        return self._table

    def _spreads(self) -> tuple[Array, Array]:
        table, n = self._latest(), self._setting.plant.order
        roots = np.concatenate([table.steps[:, :, :n], table.steps[:, :, n:] @ table.priors], axis=2)
        covariances, stds = self._setting.spreads(roots)
        return covariances[0], stds[0]

    @property
    def mean(self) -> Array:
        """The state at the latest sample."""
        mean = self._whole(self._latest().means[0, : self._setting.plant.order], 1)
        if self._lead is not None:
            mean[: len(self._lead)] += self._lead @ self._table.means[0, self._setting.plant.order :]
        return mean

    @property
    def next_mean(self) -> Array:
        """The state expected at the next sample, from which its input can be chosen."""
        return self._whole(self._run.belief.mean, 0)

    @property
    def covariance(self) -> Array:
        """The covariance of the error in `mean`."""
        return self._setting.with_delay_states(self._spreads()[0], self._unknown.take(self._past + 1))

    @property
    def output(self) -> Array:
        """The noise-free outputs at the latest sample."""
        return self._setting.plant.outputs(self._latest().means, self._signals.u)[0].view(self._type)

    @property
    def output_std(self) -> Array:
        """The standard deviation of the error in `output`."""
        return self._spreads()[1]

    @property
    def rejected(self) -> Array:
        """For each output, whether the latest reading was set aside as a spike."""
        return np.isnan(self._signals.y[0].view(self._type)) & ~np.isnan(self._reading)
