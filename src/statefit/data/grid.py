"""From rows with time stamps to evenly spaced samples."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from itertools import pairwise

import numpy as np

from statefit.basics.arrays import Array, any_in_row, runs
from statefit.data.times import shortest

LONG_BREAK = 100
"""A pause of more steps than this starts a new experiment."""
_GAP = 4  # usual steps: a longer one is a gap
_FEWEST_BURSTS = 10
_LONGEST_BURST = 50  # rows; a longer one can stand as an experiment of its own
_STILL = 0.25  # of an output's variance: a burst over which it changes by more shows dynamics of its own
_LEAP = 10  # times its usual change: a move of an input that is more than its noise
_SLIP = 0.002  # the error in the time scale that is less harm than the blur of interpolation


@dataclass(frozen=True)
class Grid:
    """Samples `step` apart, the rows at which experiments start, and the time of each sample by the stamps.

    slots: the sample nearest to each of the stamped rows; None where the rows are the samples.
    interpolated: whether the samples were made up from rows that follow no grid.
    """

    values: Array
    step: float
    breaks: Array
    times: Array
    slots: Array | None = None
    interpolated: bool = False


Tell = Callable[[str, int], None]
"""Hears of each kind of thing that was done, with the first row that it was done to."""


def _scatter(values: Array, advance: Array, cut: Array) -> tuple[Array, Array, Array]:
    """Rows moved on by `advance` slots each, with NaN between; the slots that follow a `cut`; and each row's."""
    slots = np.append(0, np.cumsum(advance, dtype=int))
    if (advance == 1).all():
        return values, np.flatnonzero(cut) + 1, slots
    spread = np.full((slots[-1] + 1, values.shape[1]), np.nan, values.dtype)
    spread[slots] = values
    # Where rows share a slot, the last reading of each channel stands.
    for j, column in enumerate(() if advance.all() else values.T):
        known = ~np.isnan(column)
        spread[slots[known], j] = column[known]
    return spread, slots[1:][cut], slots


def regular(times: Array, values: Array, held: int, step: float | None, tell: Tell) -> Grid:
    """Put rows on an even grid, of the given step or else of their own. The last `held` channels are inputs.

    Rows stay as they are through jitter and rounding; only stamps that follow no grid are interpolated.
    """
    steps = np.diff(times)
    if period := burst_period(steps, values, held):
        if (cut := (steps < 0) | (steps > LONG_BREAK * period)).any():
            tell("breaks", int(cut.argmax()) + 1)
        tell("uneven", int(np.where(cut, 0, steps).argmax()) + 1)
        return _interpolated(times, values, held, step or period, cut, period)
    coarse = is_coarse(steps)
    if coarse:
        ticks = steps[steps > 0]
        ticks = ticks[ticks <= LONG_BREAK * np.quantile(ticks, 0.5, method="lower")]
        cut = (steps < 0) | (steps > 1.5 * np.quantile(ticks, 0.95))
        allowed = 1.5 * steps[~cut].max()
    else:
        usual = step or _usual_step(steps[steps > 0])
        if abs(steps - usual).max() < 0.02 * usual:
            own = (times[-1] - times[0]) / len(steps)
            error = np.ptp(steps) / len(steps)
            return Grid(values, step or shortest(own, error), np.empty(0, int), times)
        cut = (steps < 0) | (steps > (LONG_BREAK + 0.5) * usual)
    if cut.any():
        tell("breaks", int(cut.argmax()) + 1)
    advance = np.ones(len(steps))
    own, off = _line(times, advance, cut)
    if coarse:
        even = np.ptp(off) <= allowed
        # A stamp is exact only where it ticks over, and the first and the last have only some of their rows.
        ticks = np.flatnonzero((steps > 0) & ~cut)
        if not (apart := np.diff(np.cumsum(cut)[ticks]) > 0).all():
            own = _line(times[ticks + 1], np.diff(ticks), apart)[0]
        times = times if even else _spread(times, cut, own)
        usual = own
    else:
        # Rounding or jitter in most stamps, rather than a row dropped here and there.
        even = np.ptp(off) < 0.95 * own and np.mean(abs(steps / usual - 1) > 0.3) > 0.25
    if not even:
        steps = np.diff(times)
        advance = _advance(steps / usual, cut)
        own, off = _line(times, advance, cut)
        slip = np.where(cut, 0, steps / (step or own) - advance)
        drift = np.cumsum(slip)
        # A change of rate shows in many windows in a row; a few late stamps do not.
        astray = np.diff(runs(abs(drift[20:] - drift[:-20]) > 1.5)).max(initial=0)
        even = np.mean(abs(slip) > 0.35) < 0.2 and astray < 5
        if even:
            tied = (steps == 0) & _inputs_move(values, held)
            if (moved := (advance == 0) & (tied | _first_moves(times, values, held, usual, cut))).any():
                tell("step", int(moved.argmax()) + 1)
                advance[moved] = 1
            for code, rows in (("dropped", advance > 1), ("repeated", advance == 0), ("jitter", abs(slip) > 0.5)):
                if rows.any():
                    tell(code, int(rows.argmax()) + 1)
    if not even or abs(own / (step or own) - 1) > 0.05:
        tell("uneven", int(np.where(cut, 0, abs(steps - usual)).argmax()) + 1)
        step = step or shortest(usual, 0.005 * usual)
        # Later on, the input before a step holds until its stamp. A first row has no such time, so it is given one.
        if (moved := _first_moves(times, values, held, step, cut)).any():
            tell("step", int(moved.argmax()) + 1)
            times, starts = times.copy(), _experiment_starts(cut)
            for row in np.flatnonzero(moved):
                times[starts[row] : row + 1] -= step - (times[row + 1] - times[starts[row]])
        return _interpolated(times, values, held, step, cut)
    spread, breaks, slots = _scatter(values, advance, cut)
    error = off.std() * (len(breaks) + 1) / len(spread)
    times = times if (advance == 1).all() else np.interp(np.arange(len(spread)), slots, times)
    return Grid(spread, step or shortest(own, 2 * error), breaks, times, slots)


def burst_period(steps: Array, values: Array, held: int) -> float:
    """The time from one burst of rows to the next, where each burst shows little more than one moment; else 0.

    The silences between such bursts are the logger's pace, not outages, so the grid has a sample for each burst.
    """
    if len(forward := steps[steps > 0]) < _FEWEST_BURSTS or is_coarse(steps):
        return 0.0
    short = np.median(forward[:: 1 + len(forward) // 100_000])
    ends = np.flatnonzero(steps > _GAP * short)
    if len(ends) < max(_FEWEST_BURSTS, len(forward) / _LONGEST_BURST):
        return 0.0
    silence, lasting = np.median(steps[ends]), short * (len(forward) / len(ends) - 1)
    # With no inputs to hold, a short silence does no harm as missing readings.
    if silence < lasting or not (held or silence > LONG_BREAK * short):
        return 0.0
    for output in values[:, : values.shape[1] - held].T:
        changes = output[ends[1:]] - output[ends[:-1] + 1]
        if len(changes := changes[~np.isnan(changes)]) and np.mean(abs(changes) ** 2) > _STILL * np.nanvar(output):
            return 0.0
    return shortest(float(silence + lasting), 0.005 * silence)


def is_coarse(steps: Array) -> bool:
    """Whether the stamps have too few digits to tell each row from the next."""
    return bool(np.mean(steps == 0) > 0.1) if len(steps) else False


def untied(times: Array) -> Array:
    """Rising times, with rows that share a coarse stamp spread out behind it."""
    steps = np.diff(times)
    if not is_coarse(steps) or not (steps > 0).any():
        return times
    tick = np.median(steps[steps > 0])
    return _spread(times, (steps < 0) | (steps > 1.5 * tick), tick * np.mean(steps != 0))


def _inputs_move(values: Array, held: int) -> Array:
    """For each step, whether an input has two different readings at its ends."""
    return any_in_row(abs(np.diff(values[:, values.shape[1] - held :], axis=0)) > 0)


def _experiment_starts(cut: Array) -> Array:
    """For each row, the first row of its experiment."""
    return np.maximum.accumulate(np.append(0, np.where(cut, np.arange(1, len(cut) + 1), 0)))


def _first_moves(times: Array, values: Array, held: int, step: float, cut: Array) -> Array:
    """A mask of the steps at which an input first leaps, if that is within half a `step` of an experiment's start.

    The level before such a leap would have no sample of its own.
    """
    starts, moves = _experiment_starts(cut), abs(np.diff(values[:, values.shape[1] - held :], axis=0))
    rows = np.flatnonzero((times[1:] - times[starts[1:]] < step / 2) & ~cut)
    if len(rows):
        noise = np.where(times[rows + 1] == times[rows], 0, _LEAP)[:, None] * np.median(np.nan_to_num(moves), axis=0)
        rows = rows[(moves[rows] > noise).any(axis=1)]
    return np.isin(np.arange(len(cut)), rows[np.unique(starts[rows], return_index=True)[1]])


def _usual_step(steps: Array) -> float:
    """The median, unless so many rows were dropped that nearly all steps are multiples of a shorter one."""
    steps = steps[:: 1 + len(steps) // 100_000]
    short = np.median(steps[steps <= 1.2 * np.quantile(steps, 0.15, method="lower")])
    multiples = steps / short
    lattice = np.mean(abs(multiples - multiples.round()) < 0.15) > 0.9 and np.median(multiples) < 5
    return float(short if lattice else np.median(steps))


def _advance(steps: Array, cut: Array) -> Array:
    """The slots that each step moves on. Later stamps make up for a late one, but not for a dropped row."""
    steps = np.where(cut, 1, steps)
    odd = np.flatnonzero(abs(steps - 1) > 0.5)
    lateness = np.pad(np.append(0, np.cumsum(steps - 1)), 4, mode="edge")
    around = lateness[odd[:, None] + np.arange(10)]
    shift = np.median(around[:, 5:], axis=1) - np.median(around[:, :5], axis=1)
    real = odd[(shift * np.sign(steps[odd] - 1) > 0.75) | (steps[odd] > 6)]
    advance = np.ones(len(steps))
    advance[real] = steps[real].round()
    return advance


def _line(times: Array, advance: Array, cut: Array) -> tuple[float, Array]:
    """The least-squares step, with a start for each experiment, and how far each stamp is off that line."""
    starts = np.append(0, np.flatnonzero(cut) + 1)
    sizes = np.diff(starts, append=len(times))
    slots, times = (
        x - (np.add.reduceat(x, starts) / sizes).repeat(sizes) for x in (np.append(0, advance.cumsum()), times)
    )
    step = float((slots * times).sum() / (slots * slots).sum())  # `@` would set BLAS threads spinning
    return step, times - step * slots


def _spread(times: Array, cut: Array, step: float) -> Array:
    """Times for rows that share a stamp: evenly between it and the next."""
    fresh = np.flatnonzero(np.append(True, np.diff(times) != 0))
    counts = np.diff(fresh, append=len(times))
    closes = np.append(cut[fresh[1:] - 1], True)
    pace = np.where(closes, step, np.diff(times[fresh], append=0) / counts)
    return times + (np.arange(len(times)) - np.repeat(fresh, counts)) * np.repeat(pace, counts)


def _interpolated(times: Array, values: Array, held: int, step: float, cut: Array, pace: float = 0.0) -> Grid:
    """Outputs along straight lines; inputs held, and averaged over each step. Real gaps stay missing.

    pace: the logger's, where that is not the median step.
    """
    parts, grids, pace = [], [], max(step, pace or np.median(np.diff(times)))
    slots, edges = np.empty(len(times), int), [0]
    for start, stop in pairwise([0, *(np.flatnonzero(cut) + 1), len(times)]):
        grid = times[start] + step * np.arange(int((times[stop - 1] - times[start]) / step + 1e-6) + 1)
        part = np.full((len(grid), values.shape[1]), np.nan, values.dtype)
        for j, column in enumerate(values[start:stop].T):
            at, known = times[start:stop][~np.isnan(column)], column[~np.isnan(column)]
            if not len(at):
                continue
            if j < values.shape[1] - held:
                part[:, j] = np.interp(grid, at, known)
            else:
                knots = np.append(at, max(at[-1], grid[-1]) + step)
                area = np.append(0, np.cumsum((known - known[0]) * np.diff(knots)))
                part[:, j] = known[0] + np.diff(np.interp(np.append(grid, grid[-1] + step), knots, area)) / step
            after = np.searchsorted(at, grid)
            before, behind = grid - np.append(-np.inf, at)[after], np.append(at, np.inf)[after] - grid
            part[(before + behind > _GAP * pace) & (np.minimum(before, behind) > step / 2), j] = np.nan
        parts.append(part)
        grids.append(grid)
        slots[start:stop] = edges[-1] + np.minimum(np.round((times[start:stop] - grid[0]) / step), len(grid) - 1)
        edges.append(edges[-1] + len(grid))
    return Grid(np.concatenate(parts), step, np.array(edges[1:-1], int), np.concatenate(grids), slots, True)


def at_step(times: Array, values: Array, held: int, step: float) -> Grid:
    """As `regular`, for one experiment whose stamps are to be believed: the grid keeps their time scale."""
    if len(times) < 2:
        return Grid(values, step, np.empty(0, int), times)
    steps = np.diff(times)
    cut = steps > (LONG_BREAK + 0.5) * step
    if (~cut).sum() > 1:
        even = regular(times, values, held, step, lambda what, row: None)
        lasts = (len(even.values) - len(even.breaks) - 1) * step
        if even.interpolated or abs(lasts - steps[~cut].sum()) <= _SLIP * lasts + step / 2:
            return even
    return _interpolated(times, values, held, step, cut)
