"""The components of one output, given its cycles: which of them it has, and how fast each changes."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np

from statefit.basics.arrays import Array
from statefit.engine.tones.regression import Cycle, ToneFit, ToneRows, frequencies, steady_part
from statefit.likelihood.criteria import bic
from statefit.likelihood.refine import refine
from statefit.numerics.linalg import triangle
from statefit.structures.cycles.components import AR, CYCLES, LEVEL, PUSH, SENSOR, SLOPE, Components
from statefit.structures.cycles.objective import Bounded, ComponentData, ComponentStructure, Innovations, Tones

_MOVING = 12  # the strongest tones, from which the cycles' change is learned; the others stand still meanwhile
_ROWS = 4000  # that the variances are learned from
_BURSTS = 32  # into which those are cut, to span a longer record
_VAGUE = 1e8  # times the noise's variance: past this, the filter's rounding would show
_SLOW_PENALTY = 1.0  # chance gains half a unit, since a variance cannot be negative
_TOLERANCE = 0.02
_WITHIN_REACH = 60.0  # chi-squared that a start may trail by, and yet win once it is refined and pruned


@dataclass(frozen=True)
class Output:
    """A fit, in units of `scale`. level: the mean reading. errors: over all of `series`. amplitudes: the tones'."""

    cycles: list[Cycle]
    series: ComponentData
    errors: Innovations
    scale: float
    level: float
    amplitudes: Array

    @property
    def point(self) -> Components:
        return self.errors.plant

    @property
    def changes(self) -> Array:
        """For each tone, the variance that its amplitudes gain over the record, beside their own square."""
        return self.series.tones.wander(self.point) * self.series.times.max() / (self.amplitudes**2 + 1e-300)

    def frequency_std(self, number: int) -> float:
        """A cycle's. A phase that walks at random adds its mean slope to the error of a steady one."""
        cycle, own = self.cycles[number], self.series.tones.cycle == number
        if cycle.named or not cycle.harmonics:
            return 0.0
        information = (np.square(cycle.harmonics) / (self.changes[own] + 1e-300)).sum()
        return float(np.hypot(cycle.std, 1 / (2 * np.pi * self.series.times.max() * np.sqrt(information))))

    @property
    def cost(self) -> float:
        """-2 log likelihood in the record's units. The filter has charged for the first states already."""
        return self.errors.cost + len(self.series.y) * 2 * float(np.log(self.scale))

    @property
    def parameters(self) -> int:
        return _parameters(self.point)


def _parameters(point: Components) -> int:
    return point.count + (point.trend == 0)


def fit_output(experiments: list[Array], cycles: list[Cycle], trend: bool | None = None) -> Output:
    """`trend` says whether the level may move; None leaves that to the data."""
    span = max(map(len, experiments))
    rough = ToneFit(ToneRows.of(max(experiments, key=len)), cycles)
    scale, frequency = float(np.sqrt(rough.variance)), frequencies(cycles, span)
    parts = [steady_part(y / scale, frequency) for y in experiments]
    times = np.concatenate([part.times for part in parts])
    y = np.concatenate([part.rest for part in parts])
    level, slope, sizes = y.mean(), np.mean([part.slope for part in parts]), np.mean([part.sizes for part in parts], 0)

    owner = np.repeat(np.arange(len(cycles)), [len(cycle.harmonics) for cycle in cycles])
    share = np.sqrt(sizes / [sizes[owner == i].max() for i in owner])
    # Each first state is known as well as one reading would tell it, which is the prior of the BIC.
    noise = np.minimum(rough.colour(frequency), span * y.var())
    prior_variance = np.minimum([10 * y.var() + 1, 10 * y.var() / span + 1 / span], _VAGUE)
    series = ComponentData(
        y - level, times, Tones(frequency, owner, share, np.minimum(2 * noise, _VAGUE)), prior_variance, float(slope)
    )

    brief = in_bursts(series, np.sqrt(sizes))
    slow = [
        10 * noise[owner == i][share[owner == i].argmax()] / span**2 if i in owner else 1 for i in range(len(cycles))
    ]
    least = np.concatenate([[0.1, 10 / span**2, span**-3.0, 0.1, 1, 1, 1], slow])
    starts = (
        _start(rough, least, np.unique(brief.tones.cycle), moves) for moves in (True, False) if trend in (moves, None)
    )
    best = _chosen(brief, next(starts), trend)
    for start in starts:
        if _criterion(brief.errors(start)) < _criterion(best) + _WITHIN_REACH:
            best = min(best, _chosen(brief, start, trend), key=_criterion)
    point = best.plant
    if not (point.trend or len(point.taps) or len(frequency)):  # white noise; but a model needs a state
        point = replace(point, free=point.free | (np.arange(len(least)) == AR.start))
    if (chance := _weakest(series.tones, sizes, point, cycles, len(y))) is not None:
        return fit_output(experiments, [c._replace(harmonics=()) if c is chance else c for c in cycles], trend)
    return Output(cycles, series, series.errors(point), scale, float(level), np.sqrt(sizes))


def _weakest(tones: Tones, sizes: Array, point: Components, cycles: list[Cycle], rows: int) -> Cycle | None:
    """A cycle that does not stand out from the noise, now that this holds the change of the others."""
    (A, seen, Q), z = point.matrices(), np.exp(2j * np.pi * tones.frequency)
    paths = seen @ np.linalg.inv(z[:, None, None] * np.eye(len(A)) - A)
    beside = np.where(np.equal.outer(tones.cycle, tones.cycle), np.inf, np.square(abs(z[:, None] - z)))
    spectrum = point.sensor + np.square(abs(paths)) @ Q.diagonal() + (1 / beside) @ tones.wander(point) / 2
    gains = np.bincount(tones.cycle, rows * sizes / (2 * spectrum), len(cycles))
    doubted = [i for i, cycle in enumerate(cycles) if cycle.harmonics and not cycle.named]
    weakest = min(doubted, key=gains.__getitem__, default=None)
    return cycles[weakest] if weakest is not None and gains[weakest] < 4 * np.log(rows) else None


def in_bursts(series: ComponentData, amplitudes: Array) -> ComponentData:
    """The strongest tones, and runs of readings from all over the record: those show fast noise and slow change."""
    rows, strongest = len(series.y), np.argsort(-series.tones.share * amplitudes)[:_MOVING]
    kept = np.arange(rows) * _BURSTS / rows % 1 < _ROWS / rows
    return replace(series, y=series.y[kept], times=series.times[kept], tones=series.tones.only(strongest))


def _start(rough: ToneFit, least: Array, changing: Array, trend: bool) -> Components:
    """The fullest model with a trend, which takes the slow part of the noise; or the fullest without."""
    free = np.isin(np.arange(len(least)), [*range(AR.start + max(rough.rows.lags, 1)), *(CYCLES + changing)])
    free[[LEVEL, SLOPE]] = trend
    variances, partials = 30 * least, np.array([0.5]) if trend else rough.partials
    variances[[SENSOR, LEVEL, SLOPE, PUSH]] = 0, 0.1, least[LEVEL], 0.8
    values = np.log1p(variances / least)
    values[AR] = np.arctanh(np.pad(partials, (0, 3 - len(partials))))
    return Components(values * free, free, least, 2 * trend)


def _simpler(point: Components, trend: bool | None) -> Iterator[Components]:
    """The models with one part less."""
    lags = int(point.free[AR].sum())
    if lags > 1:
        yield point.without(AR.start + lags - 1)
    elif lags:  # it is then white, as the sensor's noise is
        yield point.with_variance(SENSOR, point.variances[[SENSOR, PUSH]].sum()).without(AR.start, PUSH)
    for place in np.flatnonzero(point.free).tolist():
        if place >= CYCLES or place in (LEVEL, SLOPE) or (place == SENSOR and lags):
            yield point.without(place)
    if point.trend > int(bool(trend)):
        yield replace(point.without(SLOPE if point.trend == 2 else LEVEL), trend=point.trend - 1)


def _criterion(errors: Innovations) -> float:
    """The BIC, but Akaike's for the variances of slow change. One of those that is left out in error makes long
    forecasts far too sure, and one that is kept in error is small."""
    point = errors.plant
    slow = point.free[[LEVEL, SLOPE]].sum() + point.free[CYCLES:].sum()
    return bic(errors.cost + _SLOW_PENALTY * slow, _parameters(point) - slow, len(errors.errors))


def _chosen(series: ComponentData, start: Components, trend: bool | None) -> Innovations:
    """From a full model down, while a part gains less than it costs."""
    best = refine(series, start, ComponentStructure(), 20, _TOLERANCE).errors
    while np.isfinite(best.cost):
        point = best.plant
        J, moved = np.zeros((2 * len(series.y), len(point.free))), False
        J[:, point.free] = series.jacobian(best)
        R = triangle(np.nan_to_num(J))
        while True:
            # The parameters that stay make up for the one that goes, as far as the linearisation tells.
            others = [series.errors(_mended(other, best.plant, R)) for other in _simpler(best.plant, trend)]
            found = min(others, key=_criterion, default=best)
            if not _criterion(found) < _criterion(best):
                break
            best, moved = found, True
        if not moved:
            near = (other for other in others if _criterion(other) < _criterion(best) + _WITHIN_REACH / 2)
            refined = (
                refine(series, other.plant, ComponentStructure(), 2).errors for other in near if other.plant.count
            )
            if (better := next((other for other in refined if _criterion(other) < _criterion(best)), None)) is None:
                break
            best = better
        best = refine(series, best.plant, ComponentStructure(), 10, _TOLERANCE).errors
    return best


def _mended(simpler: Components, point: Components, R: Array) -> Components:
    lost = R @ ((point.values - simpler.values) * ~simpler.free) * (simpler.free[PUSH] == point.free[PUSH])
    ridge = np.eye(simpler.count)
    step = np.linalg.lstsq(np.vstack([R[:, simpler.free], ridge]), np.append(lost, np.zeros(len(ridge))))[0]
    return Bounded(simpler).take(step, R[:, simpler.free])[1]
