"""Kalman estimates of the state over a record: filtered or smoothed."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from functools import cached_property
from statistics import NormalDist
from typing import Any

import numpy as np

from statefit.basics.arrays import Array, frozen
from statefit.data.data import Data
from statefit.model.checks import checked_covariance, checked_matrix
from statefit.model.filters.course import Course
from statefit.model.filters.setup import Field, error_size, gate, separate_noise
from statefit.model.system import System
from statefit.model.uneven.embedding import flow_for, intensity
from statefit.model.uneven.flow import Flow
from statefit.numerics.kalman import Belief, EstimatedRows, Filter, Signals, last_known, root_of
from statefit.numerics.linalg import triangular
from statefit.numerics.response import delayed
from statefit.numerics.threads import one_thread


class Setting:
    """A system with separate noise Q and R, its initial state and its spike threshold, ready for the filter.

    Dead time is moved into the inputs, and delay states are filled in afterwards. A given initial state may
    say things about them too, so then they are filtered like the others. With a `flow` the steps may have any length.
    """

    def __init__(
        self,
        system: System,
        noise: tuple[Array, Array],
        field: Field,
        x0: Any,
        P0: Any,
        reject: float | None,
        flow: Flow | None = None,
    ) -> None:
        (Q, R), parts = noise, system.parts
        if parts.innovation_covariance is None and parts.sensor_covariance is None:
            raise ValueError(
                "The model says nothing about its noise, which a filter needs. Add it with "
                "model.replace(process_covariance=..., sensor_covariance=...)."
            )
        self.field, self.gate, self.sensor_variance = field, gate(reject), abs(R.diagonal())
        size = error_size(system)
        given = x0 is not None or P0 is not None
        if given:
            # A disturbance that neither speaks of stays unknown.
            untold = range(max(system._states_in(x0), system._states_in(P0)), len(system._joined.A))
            x0 = system._padded(checked_matrix("x0", x0, (system._states_in(x0),)), 0)
            P0 = checked_covariance("P0", 0 if P0 is None else P0, system._states_in(P0))
            P0 = system._padded(np.asarray(P0), 0, 1)
        if given and flow:
            x0, P0 = x0[: flow.order], P0[: flow.order, : flow.order]
        elif given:
            Q, whole = system._padded(Q, 0, 1), {name: getattr(system, name) for name in ("drift", *"ABCD")}
            system = System(**whole, u0=system.u0, y0=system.y0)
        self.system, self.flow = system, flow
        if flow:
            self.plant = flow.plant(intensity(system, flow, Q), root_of(R), size)
        else:
            self.plant = field.plant(system, separate_noise(Q, R), size)
        self.start = self.plant.diffuse
        if given:
            unknown = self.start.root[np.isin(np.arange(len(x0)), untold).repeat(1 + field.complex)]
            self.start = Belief(field.signal(x0), triangular(np.vstack([field.root(root_of(P0)), unknown])))

    def spreads(self, roots: Array) -> tuple[Array, Array]:
        """The state's covariance and the outputs' standard deviations, from a stack of `EstimatedRows.roots`."""
        n, W = self.plant.order, self.plant.W
        state = self.field.restored(roots[:, :, n : 2 * n])
        output = self.field.restored(roots[:, :, n:] @ W[: roots.shape[2] - n, : W.shape[1] - n])
        covariance = state.mT @ state.conj()
        return (covariance + covariance.conj().mT) / 2, np.linalg.norm(output, axis=1)

    def spreads_of(self, block: EstimatedRows) -> tuple[Array, Array]:
        """The same for a block, which may hold the covariances themselves."""
        if (covariances := block.covariances) is None:
            return self.spreads(block.roots)
        n = self.plant.order
        seen = self.plant.W[:n, :-n]
        pairs = (seen[:, None] * seen).reshape(n * n, -1)
        return covariances, np.sqrt(np.maximum(covariances.reshape(-1, n * n) @ pairs, 0))

    def with_delay_states(self, covariance: Array, unknown: Array) -> Array:
        """The whole system's covariance. `unknown` marks the delay states whose input was not recorded."""
        system = self.system
        whole = system._padded(covariance, covariance.ndim - 2, covariance.ndim - 1)
        at, input_std = np.arange(len(system._joined.A), system.size), np.zeros(len(system.inputs))
        sources = (self.flow or system.taps).sources
        np.maximum.at(input_std, sources, self.plant.unknown[:: 1 + self.field.complex][: len(sources)])
        whole[..., at, at] = unknown * input_std.repeat(system.delay) ** 2
        return whole


class Estimates:
    """Estimates for each row. States are those of the whole system: `model.A`, with its delay states.

    output: the noise-free outputs, (time, outputs).
    rejected: (time, outputs), True for readings that were set aside as spikes.
    times: each row's stamp, where the rows have their own.
    log_likelihood: of the readings. With an unknown initial state it has an arbitrary constant in it.

    Rows share covariances once the filter has settled; the full arrays are made only when asked for.
    """

    output: Array
    rejected: Array
    log_likelihood: float

    def __init__(self, setting: Setting, data: Data, kind: str, first: int = 0) -> None:
        self._setting, self._data, self._kind, self._first = setting, data, kind, first
        plant, field = setting.plant, setting.field
        course, flow = Course.gated(setting.system, data, field, setting.flow, plant, setting.gate), setting.flow
        origin = setting.system.u0[(flow or setting.system.taps).sources]
        origin = np.pad(field.signal(origin), (0, len(plant.unknown) - len(origin) * (1 + field.complex)))
        u = np.concatenate([held(course.u[span] - origin) for span in course.spans])
        signals = course.unknown(u + origin, plant.unknown)
        input_std, stamps = signals.input_std, np.arange(len(u))[course.stamps][first:]
        skipped = int(stamps[0]) if first else 0
        means = np.empty((len(u) - skipped, plant.order + input_std.shape[1]))
        self._entry, self.log_likelihood = np.empty(len(means), int), 0.0
        tables = [table.copy() for table in setting.spreads(np.empty((0, 0, plant.order + means.shape[1])))]
        for span in course.spans:
            run = Filter(plant, setting.start, input_std.shape[1], setting.gate)
            for block in self._blocks(run, signals.rows(span), skipped):
                count = len(tables[0])
                means[span][block.rows], self._entry[span][block.rows] = block.mean, block.entry + count
                for table, part in zip(tables, setting.spreads_of(block), strict=True):
                    table.resize((count + len(part), *part.shape[1:]), refcheck=False)  # in place: they may be huge
                    table[count:] = part
            self.log_likelihood += run.likelihood
        self._covariances, self._stds = tables
        rows = stamps if flow else slice(first, None)
        if flow:
            means, self._entry = means[stamps - skipped], self._entry[stamps - skipped]
        self.output = field.restored(plant.outputs(means, signals.u[rows]))
        self._means = field.restored(means[:, : plant.order])
        if flow and flow.lead is not None:
            self._means[:, : len(flow.lead)] -= u[rows] @ flow.lead.T
        self._gated = np.isnan(field.restored(signals.y[course.stamps])) & ~np.isnan(data.y)
        self.rejected = self._gated[first:]
        self.times = None if data.times is None else data.times[first:]

    def _blocks(self, run: Filter, signals: Signals, skipped: int) -> Iterable[EstimatedRows]:
        """The estimates of one experiment. Only a forecast has rows that are `skipped`."""
        estimates = run.smoothed if self._kind == "smoothed" else run.filtered
        return estimates(signals, roots=self._setting.field.complex)

    def _inputs(self) -> Array:
        """u - u0. The guess for a missing input is its last known value, or u0."""
        u = self._data.u - self._setting.system.u0
        return np.concatenate([held(u[span]) for span in self._data.spans])

    def _past(self, u: Array, fill: float) -> Array:
        """Each row's delay states, from a signal shaped as the inputs."""
        delay = self._setting.system.delay
        lags = np.concatenate([np.arange(1, lag + 1) for lag in delay])
        pasts = [delayed(u[span].repeat(delay, axis=1), lags, fill) for span in self._data.spans]
        return np.concatenate(pasts)[self._first :]

    @cached_property
    def mean(self) -> Array:
        """The state, (time, states)."""
        delay = self._setting.system.delay
        return np.hstack([self._means, self._past(self._inputs(), 0)]) if delay.any() else self._means

    @cached_property
    def covariance(self) -> Array:
        """The state's covariance, (time, states, states)."""
        unshared = np.array_equal(self._entry, np.arange(len(self._covariances)))
        covariance = self._covariances if unshared else self._covariances.take(self._entry, axis=0)
        if not self._setting.system.delay.any():
            return covariance
        return self._setting.with_delay_states(covariance, self._past(np.isnan(self._data.u), True))

    @cached_property
    def output_std(self) -> Array:
        """The standard deviation of the error in `output`."""
        return frozen(self._stds.take(self._entry, axis=0))

    @property
    def reading_std(self) -> Array:
        """The standard deviation of a new reading about `output`: the sensor's noise is added."""
        return np.sqrt(self.output_std**2 + self._setting.sensor_variance)

    def interval(self, level: float = 0.95, *, readings: bool = False) -> tuple[Array, Array]:
        """Lower and upper bounds on the noise-free output, or on new `readings`, each (time, outputs)."""
        if not 0 < level < 1:
            raise ValueError(f"level must lie between 0 and 1, such as 0.95, not {level!r}.")
        width = NormalDist().inv_cdf((1 + level) / 2) * (self.reading_std if readings else self.output_std)
        return self.output - width, self.output + width

    def __repr__(self) -> str:
        states = self._setting.system.size
        return (
            f"<Estimates, {self._kind}: {len(self.output)} samples, {states} states; "
            "see .mean, .covariance, .output, .output_std and .interval()>"
        )


def held(u: Array) -> Array:
    """The signals with each missing value replaced by the last known one, or by zero."""
    missing = np.isnan(u)
    if not missing.any():
        return u
    last = last_known(missing)
    return np.where(last < 0, 0.0, np.take_along_axis(u, last, axis=0))


@one_thread()
def estimate(
    system: System, noise: tuple[Array, Array], data: Data | Sequence[Data], kind: str, x0: Any, P0: Any, reject: Any
) -> Estimates:
    """`kind` is "filtered" or "smoothed"."""
    data = system._matched(data)
    return Estimates(Setting(system, noise, Field(system, data), x0, P0, reject, flow_for(system, data)), data, kind)
