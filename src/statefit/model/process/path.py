"""One input's effect on one output, in an engineer's numbers: gain, time constants and dead time."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, replace
from itertools import pairwise

import numpy as np

from statefit.basics import tables
from statefit.basics.arrays import Array, frozen
from statefit.model.checks import place_of
from statefit.model.process.nearest import Near, nearest
from statefit.model.process.steps import Z95
from statefit.model.process.transfer import Transfer
from statefit.model.responses.steady import steady
from statefit.model.responses.uncertainty import channels
from statefit.model.system import System
from statefit.numerics.linalg import triangle
from statefit.numerics.threads import one_thread

_REAL = 1e-3  # the angle below which a pair of roots is a repeated one that rounding has split


@dataclass(frozen=True, eq=False, repr=False)
class Path:
    """gain (1 + lead s)... exp(-dead_time s) / (1 + time_constant s)..., and over s too if it `integrates`.

    Times are in seconds, or in samples where `dt` is unknown. Each number has a `_std`: NaN with no error bars.

    gain: the output's final change for a unit step in the input; where it `integrates`, the ramp per second.
    time_constants: longest first. A damped pair, 1 + 2 damping T s + (T s)^2, gives its T twice.
    period, damping: the natural period 2 pi T of a damped pair, and its damping ratio; NaN with no such pair.
    leads: the zeros' time constants, as for the lags. A negative one is an inverse response.
    misfit: the rms gap between this path's step response and the model's, over the rms of the model's; infinite
        if the model integrates more than once.
    transfer: the same as polynomials; None where the input has no effect.
    """

    output: str
    input: str
    integrates: bool
    gain: float
    gain_std: float
    time_constants: Array
    time_constants_std: Array
    dead_time: float
    dead_time_std: float
    period: float
    period_std: float
    damping: float
    damping_std: float
    leads: Array
    leads_std: Array
    misfit: float
    transfer: Transfer | None
    dt: float | None
    unit: str

    @property
    def formula(self) -> str:
        """The transfer function, on one line."""
        if (transfer := self.transfer) is None:
            return "0"
        top = [tables.number(self.gain, 4), *_factors(transfer.numerator)]
        top += [f"exp(-{tables.number(self.dead_time, 4)} s)"] * (self.dead_time > 0)
        below = ["s"] * self.integrates + _factors(transfer.denominator)
        return f"{' '.join(top)} / " + (below[0] if len(below) == 1 else f"({' '.join(below)})")

    def rows(self) -> list[list[str]]:
        """[what, how much] for each of its numbers, with times in units that suit."""

        def times(values: Array, stds: Array) -> str:
            return ", ".join(tables.lasting(value, self.dt, std) for value, std in zip(values, stds, strict=True))

        if self.transfer is None:
            return [["gain", "0: no effect"]]
        unit = f" {self.unit}" * bool(self.unit) + f" per {'s' if self.dt else 'sample'}" * self.integrates
        rows = [["ramp" if self.integrates else "gain", tables.measured(self.gain, self.gain_std) + unit]]
        if self.gain_std == np.inf:
            rows[0][1] += ", or it may never settle"
        single = ~np.isclose(2 * np.pi * self.time_constants, self.period, 1e-9, 0)
        if single.any():
            words = times(self.time_constants[single], self.time_constants_std[single])
            rows.append(["time constant" + "s" * int(single.sum() > 1), words])
            rows[-1][1] += " (unstable)" * (not self.transfer.stable)
        if not single.all():
            rows.append(["natural period", tables.lasting(self.period, self.dt, self.period_std)])
            rows.append(["damping", tables.measured(self.damping, self.damping_std)])
        if self.leads.size:
            inverse = " (inverse response)" * bool(np.prod(np.sign(self.leads)) < 0)
            rows.append(["lead" + "s" * (self.leads.size > 1), times(self.leads, self.leads_std) + inverse])
        return [*rows, ["dead time", tables.lasting(self.dead_time, self.dt, self.dead_time_std)]]

    def _table(self) -> tuple[str, list[list[str]]]:
        near = [["nearness", f"its step response is within {max(100 * self.misfit, 0.01):.2f}% (rms) of the model's"]]
        if self.misfit == np.inf:
            near = [["nearness", "only at first: the model integrates more than once, which no path does"]]
        return f"{self.input} -> {self.output}: {self.formula}", self.rows() + near * (self.misfit > 0)

    def __repr__(self) -> str:
        title, rows = self._table()
        return f"{title}\n" + tables.as_text([["", *row] for row in rows])

    def _repr_html_(self) -> str:
        title, rows = self._table()
        return tables.as_html(rows, title)


def _inverse_roots(polynomial: Array) -> Array:
    """The T of each factor 1 + T s, largest first. Those of a pair are complex."""
    found = np.zeros(len(polynomial) - 1, complex)
    roots = -np.roots(polynomial)
    found[: len(roots)] = np.where(abs(roots.imag) > _REAL * abs(roots), roots, roots.real)
    return found[np.argsort(-abs(found), kind="stable")]


def _factors(polynomial: Array) -> list[str]:
    def term(value: float, power: str) -> str:
        return f" {'-' if value < 0 else '+'} {tables.number(abs(value), 4)} {power}"

    return [
        f"(1{term(2 * T.real, 's')}{term(abs(T) ** 2, 's^2')})" if T.imag else f"(1{term(T.real, 's')})"
        for T in _inverse_roots(polynomial)
        if T and T.imag >= 0
    ]


def _constants(polynomial: Array, near: Array) -> Array:
    """The time constants. Those that are real in `near` keep an imaginary part, as a measure of how far they moved."""
    T = _inverse_roots(polynomial)
    return np.where(_inverse_roots(near).imag == 0, T, np.where(T.imag == 0, T.real, abs(T)))


def _pair(denominator: Array) -> Array:
    """The natural period and damping of the two lags that are a pair, or else are nearest to being one."""
    T = _inverse_roots(denominator)
    first, second = min(pairwise(T), key=lambda two: abs(two[0] - two[1].conjugate()) / abs(two[0]))
    middle = np.sqrt(abs(first * second))
    return np.array([2 * np.pi * middle, (first + second).real / 2 / middle])


def _errors(transfer: Transfer, values: Callable[[Array, Array], Array]) -> tuple[Array, Array]:
    """Numbers that follow from the numerator and denominator, and their standard errors.

    A derivative misleads near a repeated lag. So each number is followed to the edge of the 95% region, in the
    direction that moves it most. Where it is linear, that gives the usual answer.
    """

    def at(normal: Array) -> Array:
        return values(*transfer.unpacked(transfer.parameters + normal @ spread)[:2])

    spread = np.zeros((0, len(transfer.parameters))) if transfer.spread is None else triangle(transfer.spread)
    centre = at(np.zeros(len(spread)))
    slopes = np.reshape([(at(row) - at(-row)).real for row in 0.01 * np.eye(len(spread))], (len(spread), len(centre)))
    edges = (Z95 * slopes / (np.linalg.norm(slopes, axis=0) + 1e-300)).T
    reach = [max(abs(at(sign * edge)[k] - centre[k]) for sign in (1, -1)) for k, edge in enumerate(edges)]
    return centre.real, np.array(reach) / Z95


def _described(system: System, i: int, j: int, near: Near) -> Path:
    """`near.transfer` is in the model's time unit."""
    transfer, names, units = near.transfer, (system.outputs[i], system.inputs[j]), system.units
    ends, (lags, leads, pair) = np.zeros((2, 2)), (np.zeros((2, 0)), np.zeros((2, 0)), np.full((2, 2), np.nan))
    if transfer:
        ends[0] = transfer.parameters[[0, -1]]
        ends[1] = 0 if transfer.spread is None else np.linalg.norm(transfer.spread[:, [0, -1]], axis=0)
        lags = np.array(_errors(transfer, lambda _, below: _constants(below, transfer.denominator)))
        leads = np.array(_errors(transfer, lambda top, _: _constants(top, transfer.numerator)))
        if _inverse_roots(transfer.denominator).imag.any():
            pair = np.array(_errors(transfer, lambda _, below: _pair(below)))
    if not system.parts.uncertainty:
        ends[1] = lags[1] = leads[1] = pair[1] = np.nan
    top, below = (units.get(name, "") for name in names)
    (gain, dead), (period, damping) = ends.T.tolist(), pair.T.tolist()
    return Path(
        *names,
        bool(transfer and transfer.integrates),
        gain[0],
        gain[1],
        frozen(lags[0]),
        frozen(lags[1]),
        dead[0],
        dead[1],
        period[0],
        period[1],
        damping[0],
        damping[1],
        frozen(leads[0]),
        frozen(leads[1]),
        near.misfit,
        transfer,
        system.dt,
        f"{top} per {below}" if top and below else "",
    )


def _own(system: System, i: int, j: int, lags: int | None = None, like: Transfer | None = None) -> Path:
    step = system.dt or 1.0
    if system.transfers:
        transfer = system.transfers[i][j]
        if not transfer or lags is None or (len(transfer.denominator), len(transfer.numerator)) == (lags + 1, 1):
            return _described(system, i, j, Near(transfer, 0.0))
    transfer, misfit = nearest(channels(system, [i], [j]).replace(rivals=None), lags, like and like.stretched(1 / step))
    return _described(system, i, j, Near(transfer and transfer.stretched(step), max(misfit, 1e-16) * bool(transfer)))


def _with_rival(path: Path, weight: float, other: Path, integrates: bool) -> Path:
    """Errors widened by the rival's numbers, where it has the same ones.

    Each lag or lead is set beside the rival's nearest: it may have others that cancel, and one that it lacks is zero.
    """

    def wider(name: str) -> Array:
        own, theirs = getattr(path, name), getattr(other, name)
        if np.size(own) and np.ndim(own):
            theirs = np.append(theirs, [0.0] * (len(theirs) < len(own)))
            theirs = theirs[abs(theirs - own[:, None]).argmin(axis=1)]
        elif np.ndim(own):
            theirs = own
        return np.hypot(getattr(path, f"{name}_std"), np.sqrt(weight) * np.nan_to_num(theirs - own))

    names = ["gain"] * (integrates == path.integrates or not other.transfer)
    if path.transfer and other.transfer:
        names += ["dead_time"] + ["time_constants", "leads", "period", "damping"] * (integrates == path.integrates)
    changes: dict = {f"{name}_std": wider(name) for name in names}
    if integrates > path.integrates:
        changes["gain_std"] = np.inf
    return replace(path, **changes)


@one_thread()
def path(system: System, output: int | str, input: int | str, lags: int | None = None) -> Path:
    """A process model's own path, or the nearest one of any other model."""
    i, j = place_of("output", output, system.outputs), place_of("input", input, system.inputs)
    if system.is_complex:
        raise ValueError("A complex model has no gain, lags and dead time. Use model.poles and model.modes().")
    if lags not in (None, 1, 2, 3):
        raise ValueError(f"lags is 1, 2 or 3, or None to choose; not {lags!r}.")
    found = _own(system, i, j, lags)
    for weight, rival in system.rivals:
        other = _own(rival, i, j, lags, found.transfer)
        found = _with_rival(found, weight, other, bool(steady(rival).integrations[i, j]))
    return found
