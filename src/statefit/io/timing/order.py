"""Stamped rows put in the order of time, and stamps that are plainly wrong."""

from __future__ import annotations

import numpy as np

from statefit.basics.arrays import Array
from statefit.data.grid import LONG_BREAK, Tell, is_coarse

_FAR = 4
"""Steps by which a stamp must miss its neighbours to be wrong. Jitter and swapped rows stay within that."""


def time_order(times: Array, values: Array, tell: Tell) -> Array | slice:
    """The rows in the order of time, where they were merely turned round, shuffled or exported twice."""
    steps = np.diff(times)
    if not (steps < 0).any():
        return slice(None)
    rows = np.arange(len(times))
    if (steps < 0).sum() > 2 * (steps > 0).sum():
        tell("reversed", 0)
        rows, steps = rows[::-1], -steps[::-1]
        if not (steps < 0).any():
            return rows
    ordered = rows[np.argsort(times[rows], kind="stable")]
    same = (values[ordered[1:]] == values[ordered[:-1]]) | np.isnan(values[ordered[1:]])
    ordered = ordered[np.append(True, (np.diff(times[ordered]) > 0) | ~same.all(axis=1))]
    gaps = np.diff(times[ordered])
    # Runs that each start their clock anew would interleave: sorting them shortens the steps.
    shuffled = np.mean(steps < 0) > 0.3
    if len(gaps) and gaps.all() and (shuffled or np.quantile(gaps, 0.05) > 0.7 * np.quantile(steps[steps > 0], 0.1)):
        tell("sorted", rows[np.argmax(steps < 0) + 1])
        return ordered
    return rows


def without_strays(times: Array, tell: Tell) -> Array:
    """The times, with a lone stamp far from both its neighbours replaced by the time between them.

    A row that was merely written out of turn has a stamp that fills a hole in the record, and is left for sorting.
    """
    steps = np.diff(times)
    turns = np.flatnonzero(steps[:-1] * steps[1:] < 0) + 1
    if not 0 < len(turns) <= 4 + 0.1 * len(times):
        return times
    usual = np.median(abs(steps[steps != 0]))
    miss = np.minimum(abs(steps[turns - 1]), abs(steps[turns]))
    across = abs(times[turns + 1] - times[turns - 1])
    lone = (miss > _FAR * np.maximum(usual, across)) & (across <= LONG_BREAK * usual)
    rows, across = turns[lone], across[lone]
    others = np.sort(np.delete(times, rows))
    at, place = times[rows], np.clip(np.searchsorted(others, times[rows]), 1, len(others) - 1)
    nearest = np.minimum(abs(others[place] - at), abs(others[place - 1] - at))
    outside = (nearest > LONG_BREAK * usual) | (((at < others[0]) | (at > others[-1])) & (nearest > _FAR * usual))
    rows = rows[outside | ((nearest < usual / 2) & (across > 1.5 * usual))]
    if not len(rows):
        return times
    tell("stray", rows[0])
    times = times.copy()
    times[rows] = times[rows - 1] if is_coarse(steps) else (times[rows - 1] + times[rows + 1]) / 2
    return times


def without_stray_ends(times: Array, tell: Tell) -> Array:
    """A whole record's times, with a first or last stamp that is far off, against the run of time, put in line."""
    if len(times) < 10 or ((steps := np.diff(times)) >= 0).all():
        return times
    usual = np.median(steps[steps != 0])
    for end, inner, outward in (0, 1, -usual), (len(times) - 1, len(times) - 2, usual):
        against = (times[end] - times[inner]) * outward < 0
        if against and abs(np.delete(times, end) - times[end]).min() > LONG_BREAK * abs(usual):
            tell("stray", end)
            times = times.copy()
            times[end] = times[inner] + outward * (not is_coarse(steps))
    return times


def events(times: Array, values: Array) -> Array:
    """The rows with no readings that fall between the samples, as where a logger notes that it was plugged in."""
    rows = np.flatnonzero(np.isnan(values[:, 0]))
    rows = rows[np.isnan(values[rows]).all(axis=1)]
    if not 0 < len(rows) < len(times) / 4:
        return rows[:0]
    steps = np.diff(times)
    usual, steps = np.median(steps), np.pad(steps, 1, constant_values=np.inf)
    return rows[np.minimum(abs(steps[rows]), abs(steps[rows + 1])) < 0.75 * usual]
