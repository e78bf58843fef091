"""PI and PID settings for one pair of a model, and what the loop then does."""

from __future__ import annotations

from collections.abc import Callable
from copy import copy
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from statefit.basics import tables
from statefit.basics.arrays import Array, frozen
from statefit.basics.errors import DataError, choices, whole_number
from statefit.control.loop import FILTER, Plant, Sweep, filter_pole, margins, sampled_controller
from statefit.control.tuning import FINE, tuned
from statefit.data.notes import constant
from statefit.model.checks import place_of
from statefit.model.conversions.exports import Export
from statefit.model.responses.sampling import sample
from statefit.model.responses.steady import steady
from statefit.model.responses.uncertainty import channels
from statefit.model.system import System
from statefit.numerics.threads import one_thread

_KINDS = ("PI", "PID")
_ALIASED = 1e-9  # how much of a response may wrap round in its inverse transform
_LONGEST = 200_000  # samples of a closed loop's response, unless more are asked for
_SETTLED = 0.01


class Parallel(NamedTuple):
    """kp + ki / s + kd s / (1 + tf s)."""

    kp: float
    ki: float
    kd: float
    tf: float


class Series(NamedTuple):
    """kc (1 + 1 / (ti s)) (1 + td s) / (1 + tf s)."""

    kc: float
    ti: float
    td: float
    tf: float


class Transient(NamedTuple):
    """The change in the output and in the controller's move after a unit step, at each of `time`."""

    time: Array
    output: Array
    input: Array


class PID:
    """u = kc (1 + 1 / (ti s) + td s / (1 + tf s)) (setpoint - y), with tf = td / 10. See `Model.pid`.

    Times are in seconds, or in samples where `dt` is unknown. `kc` is in the input's units for each of the
    output's, and is negative where more input gives less output.

    sensitivity: the loop's peak of 1 / |1 + L|, and `limit` the most that was allowed.
    gain_margin: the factor by which the plant's gain may rise before the loop is unstable.
    gain_reduction_margin: the factor to which it may fall; 0 where any fall is safe.
    phase_margin: in degrees.
    delay_margin: the further dead time that would make the loop unstable.
    crossover: the frequency up to which the loop's gain is over 1, in hertz or cycles per sample.
    """

    def __init__(
        self, system: System, kind: str, sensitivity: float, output: int | str, input: int | str, series: bool
    ) -> None:
        self.kind, self.dt, step = str(kind).upper(), system.dt, system.dt or 1.0
        if self.kind not in _KINDS:
            raise ValueError(f"There is no kind {kind!r}. {choices(kind, _KINDS)}")
        if not 1.05 <= sensitivity < np.inf:
            raise ValueError(f"sensitivity must be at least 1.05, not {sensitivity!r}. Usual are 1.4 (calm) to 2.")
        if system.is_complex:
            raise ValueError("A PID controller needs a real model, and this one is complex.")
        i, j = place_of("output", output, system.outputs), place_of("input", input, system.inputs)
        self.output, self.input, self.units = system.outputs[i], system.inputs[j], system.units
        self.limit, self._pair = float(sensitivity), channels(system, [i], [j])
        self._plant = Plant(self._pair)
        sweep = self._plant.sweep(FINE)
        moves = abs(sweep.gains[0]) > 1e-3 * abs(sweep.gains).max()
        settings = tuned(self._plant, sweep, self.kind == "PID", sensitivity, series) if moves else None
        if settings is None:
            raise ValueError(self._refusal(sensitivity)) if moves else _no_effect(system, self.output, self.input)
        self._settings = settings
        self.kc, self.ti, self.td = settings[0], settings[1] * step, settings[2] * step
        self.tf = self.td / FILTER
        self._measure(sweep)

    def _measure(self, sweep: Sweep) -> None:
        found, step = margins(sweep, self._plant.unstable, *self._settings), self.dt or 1.0
        self.sensitivity, self.gain_margin, self.gain_reduction_margin, self.phase_margin = found[:4]
        self.crossover, self.delay_margin = found.crossover / (2 * np.pi * step), found.delay * step

    def _refusal(self, sensitivity: float) -> str:
        cause = "responds too late for its speed"
        if self._plant.unstable:
            cause = "is unstable"
        elif steady(self._pair).integrations.item() > 1:
            cause = "integrates more than once"
        elif abs(self._pair.poles[self._pair.poles.imag > 0]).max(initial=0) > 1 - 1e-6:
            cause = "has an undamped mode"
        return (
            f"No {self.kind} controller holds {self.output!r} by {self.input!r} with a sensitivity peak within "
            f"{sensitivity:g}: the plant {cause}. Try {'the kind PID, ' * (self.kind == 'PI')}a higher sensitivity, "
            "or model.lqg()."
        )

    @property
    def parallel(self) -> Parallel:
        """The same controller as three gains."""
        return Parallel(self.kc, self.kc / self.ti, self.kc * self.td, self.tf)

    @property
    def series(self) -> Series | None:
        """The same controller in the interacting form; None if its zeros are complex, as for ti under 4.2 td."""
        total, product = self.ti + self.tf, self.ti * (self.td + self.tf)
        if total**2 < 4 * product:
            return None
        ti = float(total + np.sqrt(total**2 - 4 * product)) / 2
        return Series(self.kc * ti / self.ti, ti, product / ti, self.tf)

    @one_thread()
    def plausible(self, count: int = 100, seed: int | None = 0) -> list[PID]:
        """The same settings on each of `count` plants that the data supports, with their margins and steps."""
        loops = []
        for pair in sample(self._pair, count, seed):
            loops.append(loop := copy(self))
            loop._pair, loop._plant, loop.doubt = pair, Plant(pair), None
            loop._measure(loop._plant.sweep(FINE // 4))
        return loops

    def peaks(self, count: int = 100, seed: int | None = 0) -> Array:
        """The sensitivity peak of each of `plausible`; infinite where the loop is unstable."""
        return np.array([loop.sensitivity for loop in self.plausible(count, seed)])

    @cached_property
    def doubt(self) -> tuple[float, float, float] | None:
        """The 5th and 95th percentiles of `peaks()`, and the share that are unstable; None with no error bars."""
        if not self._pair.parts.uncertainty:
            return None
        peaks = self.peaks()
        low, high = np.percentile(peaks, [5, 95], method="nearest")
        return float(low), float(high), float(np.isinf(peaks).mean())

    def loop(self, hertz: Any) -> Array:
        """The controller times the plant, at each frequency."""
        z = np.exp(2j * np.pi * np.atleast_1d(np.asarray(hertz, float)) * (self.dt or 1.0))
        return np.multiply(*self._at(z))

    def _at(self, z: Array) -> tuple[Array, Array]:
        kc, ti, td = self._settings
        return kc * sampled_controller(ti, td, z), self._plant.at(z) * z ** -float(self._plant.lag)

    def setpoint_step(self, count: int | None = None) -> Transient:
        """The answer to a unit step in the setpoint, for `count` samples or until it has settled."""
        return self._transient(count, lambda C, G: (C * G, C))

    def load_step(self, count: int | None = None) -> Transient:
        """The answer to a unit step that is added to the plant's input."""
        return self._transient(count, lambda C, G: (G, -C * G))

    def _transient(self, count: int | None, tops: Callable[[Array, Array], tuple[Array, Array]]) -> Transient:
        """By the inverse transform on a circle outside the unit circle, so a long dead time costs nothing."""
        period = 1 / (self.crossover * (self.dt or 1.0))
        longest = int(min(8 * (max(period, self._settings[1]) + self._plant.lag) + 20, _LONGEST))
        length = longest if count is None else whole_number("count", count)
        radius = _ALIASED ** (-0.5 / max(length, 64))
        C, G = self._at(radius * np.exp(1j * np.linspace(0, np.pi, max(length, 64) + 1)))
        pulses = np.fft.irfft(np.array(tops(C, G)) / (1 + C * G))[:, :length] * radius ** np.arange(length)
        steps = pulses.cumsum(axis=1)
        if count is None:
            moving = abs(steps - steps[:, -1:]) > _SETTLED * abs(steps).max(axis=1, keepdims=True)
            steps = steps[:, : int(1.3 * np.flatnonzero(moving.any(axis=0)).max(initial=0)) + 10]
        return Transient(np.arange(steps.shape[1]) * (self.dt or 1.0), frozen(steps[0]), frozen(steps[1]))

    def to_control(self) -> Any:
        """A python-control system from the error to the input, sampled at the model's `dt` by a first-order hold."""
        return self._export().to_control()

    def to_scipy(self) -> Any:
        """As `to_control`, but a discrete `scipy.signal.StateSpace`."""
        return self._export().to_scipy()

    def _export(self) -> Export:
        kc, ti, td = self._settings
        pole = float(filter_pole(td))
        kick = td * (1 - pole)
        n, D = 1 + (td > 0), np.array([[kc * (1 + 0.5 / ti + kick)]])
        A, C = np.diag([1, pole])[:n, :n], kc * np.array([[1 / ti, kick * (pole - 1)]])[:, :n]
        return Export(A, np.ones((n, 1)), C, D, self.dt or True, (self.input,), (f"{self.output}_error",))

    def forms(self) -> list[list[str]]:
        """[form, settings] as text."""

        def listed(**settings: float) -> str:
            units = {"kc": "", "kp": "", "ki": f" per {unit.rstrip('s') or unit}"}
            return ", ".join(f"{k} {tables.number(v, 4)}{units.get(k, ' ' + unit)}" for k, v in settings.items() if v)

        unit, series = "s" if self.dt else "samples", self.series
        return [
            ["standard", listed(kc=self.kc, ti=self.ti, td=self.td, tf=self.tf)],
            ["parallel", listed(**self.parallel._asdict())],
            ["series", listed(**series._asdict()) if series else "has no such settings: tune with the series option"],
        ]

    def robustness(self) -> list[list[str]]:
        """[measure, value] as text."""
        peak, gain = f"{self.sensitivity:.2f}", tables.number(self.gain_margin)
        if self.doubt:
            low, high, lost = self.doubt
            peak += f" ({low:.2f} to {high:.2f} for 90% of the plants that the data supports"
            peak += f"; {lost:.0%} are unstable)" if lost else ")"
        if self.gain_reduction_margin:
            gain += f", and down to {tables.number(self.gain_reduction_margin, 2)}"
        return [
            ["sensitivity peak", peak],
            ["gain margin", gain],
            ["phase margin", f"{self.phase_margin:.0f}°"],
            ["delay margin", tables.lasting(self.delay_margin, self.dt)],
        ]

    @property
    def title(self) -> str:
        way = "lowers" if self.kc > 0 else "raises"
        return f"{self.kind} controller, which {way} {self.input} when {self.output} is too high"

    def __repr__(self) -> str:
        return f"{self.title}\n" + tables.as_text([["", *row] for row in self.forms() + self.robustness()])

    def _repr_html_(self) -> str:
        return tables.as_html(self.forms() + self.robustness(), self.title)


def _no_effect(system: System, output: str, input: str) -> ValueError:
    """The fault is the record's if it never moved the input."""
    if (still := constant(input, True)) in system.info.notes:
        return DataError(still.message)
    remedy = "Check that these are the right channels, and move the input further or for longer."
    if system.D.size > 1:
        remedy = "Choose another pair with output= and input= (--outputs and --inputs)."
    return ValueError(f"{input!r} has no lasting effect on {output!r}, so no integral action can hold it. {remedy}")
