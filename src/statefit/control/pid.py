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
from statefit.control.arguments import NO_LIMITS
from statefit.control.loop import FILTER, LoopPlant, Sweep, filter_pole, margins, sampled_controller
from statefit.control.pid_controller import PIDController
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
_BRISK = 2.0  # the highest sensitivity peak in common use, to which given settings are held


class NoSettings(ValueError):
    """The call was sound, but no such controller holds this pair of the model."""


class Parallel(NamedTuple):
    """kp + ki / s + kd s / (1 + tf s)."""

    kp: float
    ki: float
    kd: float
    tf: float


class SeriesForm(NamedTuple):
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


class Pair:
    """The output that a loop holds and the input that it moves, with the plant between them."""

    def __init__(self, system: System, output: int | str, input: int | str) -> None:
        if system.is_complex:
            raise ValueError("A PID controller needs a real model, and this one is complex.")
        self.system = system
        self.row, self.column = place_of("output", output, system.outputs), place_of("input", input, system.inputs)
        self.output, self.input = system.outputs[self.row], system.inputs[self.column]
        self.path = channels(system, [self.row], [self.column])
        self.plant = LoopPlant(self.path)
        self.sweep = self.plant.sweep(FINE)
        if not abs(self.sweep.gains[0]) > 1e-3 * abs(self.sweep.gains).max():
            raise _no_effect(system, self.output, self.input)


@one_thread()
def tuned_pid(system: System, kind: str, sensitivity: float, output: int | str, input: int | str, series: bool) -> PID:
    """See `Model.pid`."""
    if str(kind).upper() not in _KINDS:
        raise ValueError(f"There is no kind {kind!r}. {choices(kind, _KINDS)}")
    if not 1.05 <= sensitivity < np.inf:
        raise ValueError(f"sensitivity must be at least 1.05, not {sensitivity!r}. Usual are 1.4 (calm) to 2.")
    kind, pairs = kind.upper(), pairs_over_range(system, output, input)
    plants, sweeps = [pair.plant for pair in pairs], [pair.sweep for pair in pairs]
    if (settings := tuned(plants, sweeps, kind == "PID", sensitivity, series)) is None:
        raise _no_settings(pairs[0], kind, sensitivity)
    pid = _at_worst(system, pairs, kind, settings, float(sensitivity))
    pid._keeps_to_series = series
    return pid


def pairs_over_range(system: System, output: int | str, input: int | str) -> list[Pair]:
    """The pair at each operating point of a model's curves; for a model with none, its own."""
    own = Pair(system, output, input)
    plants = system.curves.over_range() if system.curves else []
    return [Pair(plant, output, input) for plant in plants if (plant.transfers or ())[own.row][own.column]] or [own]


def _at_worst(system: System, pairs: list[Pair], kind: str, settings: tuple[float, float, float], limit: float) -> PID:
    """The settings, with their margins and responses at the operating point where the loop is least robust."""
    pid = max((PID(pair, kind, settings, limit) for pair in pairs), key=lambda pid: pid.sensitivity)
    if system.curves and pid._pair.system is not system:
        pid = PID(Pair(system.curves._with_errors(pid._pair.system.u0), pid.output, pid.input), kind, settings, limit)
        pid.worst_at, pid._home = pid._pair.system.u0, system
    return pid


@one_thread()
def given_pid(system: System, kc: float, ti: float, td: float, output: int | str, input: int | str) -> PID:
    """See `Model.loop`."""
    if not 0 < abs(kc) < np.inf:
        raise ValueError(f"kc must be finite and not zero, not {kc!r}.")
    if not ti > 0:
        raise ValueError(f"ti must be positive, not {ti!r}. For no integral action, give infinity (inf).")
    if not 0 <= td < np.inf:
        raise ValueError(f"td must be zero or positive, not {td!r}.")
    kind, step = "P" + "I" * int(ti < np.inf) + "D" * int(td > 0), system.dt or 1.0
    return _at_worst(system, pairs_over_range(system, output, input), kind, (float(kc), ti / step, td / step), _BRISK)


def logged_pid(system: System, output: str, input: str) -> PID | None:
    """The loop of the controller that ran during the fitted log, if it held this output by this input."""
    law = system.info.controller
    if law is None or (law.output, law.input) != (output, input):
        return None
    return given_pid(system, law.kc, law.ti, law.td, output, input)


class PID:
    """u = kc (1 + 1 / (ti s) + td s / (1 + tf s)) (setpoint - y), with tf = td / 10. See `Model.pid` and `Model.loop`.

    Times are in seconds, or in samples where `dt` is unknown. `kc` is in the input's units for each of the
    output's, and is negative where more input gives less output.

    sensitivity: the loop's peak of 1 / |1 + L|. It is infinite if the loop is unstable, and the margins are then NaN.
    limit: the highest peak that was allowed; 2 for settings that were given.
    gain_margin: the factor by which the plant's gain may rise before the loop is unstable.
    gain_reduction_margin: the factor to which it may fall; 0 where any fall is safe.
    phase_margin: in degrees.
    delay_margin: the further dead time that would make the loop unstable.
    crossover: the frequency up to which the loop's gain is over 1, in hertz or cycles per sample.
    worst_at: for a model with curves, the inputs at which the loop is least robust. All figures are those there.
    """

    def __init__(self, pair: Pair, kind: str, settings: tuple[float, float, float], limit: float) -> None:
        """`settings` are kc, and ti and td in samples."""
        self.kind, self.limit, self.dt, self.units = kind, limit, pair.system.dt, pair.system.units
        self.output, self.input, step = pair.output, pair.input, self.dt or 1.0
        self.kc, self.ti, self.td = settings[0], settings[1] * step, settings[2] * step
        self.tf = self.td / FILTER
        self._pair, self._path, self._plant, self._settings = pair, pair.path, pair.plant, settings
        self.worst_at: Array | None = None
        self._keeps_to_series = False
        self._home = pair.system  # whose operating point a controller starts from
        self._measure(pair.sweep)

    def _measure(self, sweep: Sweep) -> None:
        found, step = margins(sweep, self._plant.unstable, *self._settings), self.dt or 1.0
        if found.peak == np.inf:
            found = found._replace(gain=np.nan, reduction=np.nan, phase=np.nan, delay=np.nan)
        self.sensitivity, self.gain_margin, self.gain_reduction_margin, self.phase_margin = found[:4]
        self.crossover, self.delay_margin = found.crossover / (2 * np.pi * step), found.delay * step

    @property
    def stable(self) -> bool:
        return self.sensitivity < np.inf

    def controller(
        self,
        *,
        setpoint: Any = None,
        limits: tuple[Any, Any] = NO_LIMITS,
        setpoint_weight: float | None = None,
        start: float | None = None,
    ) -> PIDController:
        """These settings ready to run: `u = controller.update(y)` once a sample, or `controller.to_c("name.h")`.

        setpoint: the output to hold; the model's `y0` by default.
        limits: the lowest and highest input. The integral stops at them, so nothing winds up.
        setpoint_weight: the share of the setpoint that the proportional term sees. By default it is 0, so that a new
            setpoint gives no kick; 1 is quicker, and overshoots. The derivative never sees the setpoint.
        start: the input that is applied when the controller takes over; the model's `u0` by default.
        """
        pair = self._pair
        return PIDController(
            self._home, pair.row, pair.column, self._settings, setpoint, limits, setpoint_weight, start
        )

    @property
    def parallel(self) -> Parallel:
        """The same controller as three gains."""
        return Parallel(self.kc, self.kc / self.ti, self.kc * self.td, self.tf)

    @property
    def series(self) -> SeriesForm | None:
        """The same controller in the interacting form; None if its zeros are complex, as for ti under 4.2 td."""
        if self.ti == np.inf:
            return SeriesForm(self.kc, self.ti, self.td + self.tf, self.tf)
        total, product = self.ti + self.tf, self.ti * (self.td + self.tf)
        if total**2 < 4 * product:
            return None
        ti = float(total + np.sqrt(total**2 - 4 * product)) / 2
        return SeriesForm(self.kc * ti / self.ti, ti, product / ti, self.tf)

    @one_thread()
    def plausible(self, count: int = 100, seed: int | None = 0) -> list[PID]:
        """The same settings on each of `count` plants that the data supports, with their margins and steps."""
        loops = []
        for path in sample(self._path, count, seed):
            loops.append(loop := copy(self))
            loop._path, loop._plant, loop.doubt = path, LoopPlant(path), None
            loop._measure(loop._plant.sweep(FINE // 4))
        return loops

    def peaks(self, count: int = 100, seed: int | None = 0) -> Array:
        """The sensitivity peak of each of `plausible`; infinite where the loop is unstable."""
        return np.array([loop.sensitivity for loop in self.plausible(count, seed)])

    @cached_property
    def doubt(self) -> tuple[float, float, float] | None:
        """The 5th and 95th percentiles of `peaks()`, and the share that are unstable; None with no error bars."""
        if not self._path.parts.uncertainty:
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
        if not self.stable:
            raise ValueError("The loop is unstable with these settings, so its answer to a step grows without end.")
        period = 1 / (self.crossover * (self.dt or 1.0))
        tail = self._settings[1] if self.ti < np.inf else 1 / self._plant.slowest
        # A loop with little margin rings for about as many periods as its peak is high.
        longest = int(min(8 * (max(period * max(self.sensitivity / 4, 1), tail) + self._plant.lag) + 20, _LONGEST))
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
        terms, D = np.array([ti < np.inf, td > 0]), np.array([[kc * (1 + 0.5 / ti + kick)]])
        A, C = np.diag(np.array([1, pole])[terms]), kc * np.array([[1 / ti, kick * (pole - 1)]])[:, terms]
        return Export(A, np.ones((len(A), 1)), C, D, self.dt or True, (self.input,), (f"{self.output}_error",))

    def forms(self) -> list[list[str]]:
        """[form, settings] as text."""

        def listed(**settings: float) -> str:
            units = {"kc": "", "kp": "", "ki": f" per {unit.rstrip('s') or unit}"}
            used = {name: value for name, value in settings.items() if 0 < abs(value) < np.inf}
            return ", ".join(f"{k} {tables.number(v, 4)}{units.get(k, ' ' + unit)}" for k, v in used.items())

        unit, series = "s" if self.dt else "samples", self.series
        return [
            ["standard", listed(kc=self.kc, ti=self.ti, td=self.td, tf=self.tf)],
            ["parallel", listed(**self.parallel._asdict())],
            ["series", listed(**series._asdict()) if series else "has no such settings: tune with the series option"],
        ]

    def robustness(self) -> list[list[str]]:
        """[measure, value] as text."""
        if not self.stable:
            wrong_way = self.kc * self._pair.sweep.gains[0].real * (-1) ** self._plant.unstable < 0
            return [
                ["sensitivity peak", "infinite: the loop is unstable" + ", as kc has the wrong sign" * int(wrong_way)]
            ]
        peak, gain = f"{self.sensitivity:.2f}", tables.number(self.gain_margin)
        if self.worst_at is not None:
            peak += f" at worst, where {self.input} is {tables.number(self.worst_at[self._pair.column])}"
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


def side_by_side(current: PID, new: PID) -> list[list[str]]:
    """[measure, with the current settings, with the new ones] as text, under a header."""

    def measures(pid: PID) -> list[str]:
        settings = pid.forms()[0][1]
        if not pid.stable:
            return [settings, "unstable", *["-"] * 4]
        error, margins = abs(pid.load_step().output), [value for _, value in pid.robustness()[1:3]]
        summed = tables.number(error.sum() * (pid.dt or 1.0)) if pid.ti < np.inf else "never ends"
        return [settings, f"{pid.sensitivity:.2f}", *margins, tables.number(error.max()), summed]

    names = ["settings", "sensitivity peak", "gain margin", "phase margin"]
    names += ["largest error after a unit load", "its integrated absolute error"]
    return [["", "current", "new"], *map(list, zip(names, measures(current), measures(new), strict=True))]


def _no_settings(pair: Pair, kind: str, sensitivity: float) -> ValueError:
    cause = "responds too late for its speed"
    if pair.plant.unstable:
        cause = "is unstable"
    elif steady(pair.path).integrations.item() > 1:
        cause = "integrates more than once"
    elif abs(pair.path.poles[pair.path.poles.imag > 0]).max(initial=0) > 1 - 1e-6:
        cause = "has an undamped mode"
    return NoSettings(
        f"No {kind} controller holds {pair.output!r} by {pair.input!r} with a sensitivity peak within "
        f"{sensitivity:g}: the plant {cause}. Try {'the kind PID, ' * (kind == 'PI')}a higher sensitivity, "
        "or model.lqg()."
    )


def _no_effect(system: System, output: str, input: str) -> ValueError:
    """The fault is the record's if it never moved the input."""
    if (still := constant(input, True)) in system.info.notes:
        return DataError(still.message)
    remedy = "Check that these are the right channels, and move the input further or for longer."
    if system.D.size > 1:
        remedy = "Choose another pair with output= and input= (--outputs and --inputs)."
    return NoSettings(f"{input!r} has no lasting effect on {output!r}, so no integral action can hold it. {remedy}")
