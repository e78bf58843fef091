"""The points that a historian kept of each channel, put back on the grid of its scans.

A historian keeps a reading only where the signal turns a corner (a swinging door) or has moved by a dead band. So each
channel has stamps of its own, which keep to no beat, and a long silence means a quiet signal, not a lost one.
"""

from __future__ import annotations

from collections.abc import Sequence
from itertools import pairwise

import numpy as np

from statefit.basics.arrays import Array
from statefit.data.grid import LONG_BREAK, Grid

Points = tuple[Array, Array]
"""One channel's rising stamps, and its readings there."""

FEWEST = 20  # kept points
_FINEST, _MOST_ROWS = 200, 4_000_000  # rows of the grid from one kept point to the next, and in all
_GLIDES = 0.1  # of an input's range: one whose usual move is smaller is no series of steps


def keep_no_beat(stamps: Array) -> bool:
    """Whether the gaps between these stamps vary widely, unlike those of a slow sensor, jitter or lost rows."""
    if len(stamps) < FEWEST:
        return False
    shortest, low, high = np.quantile(np.diff(stamps[:50_000]), [0, 0.25, 0.75])
    return bool(shortest > 0 and high > 1.5 * low + shortest)


def dead_band_of(readings: Array) -> float:
    """The least move between kept readings, if most moves crowd just above it; else 0."""
    least, usual = np.quantile(abs(np.diff(readings)), [0.02, 0.5])
    return float(least) if usual <= 1.6 * least else 0.0


def own_points(times: Array, values: Array) -> list[Points]:
    """Each channel's, in rows that several share. An export may fill the cells between them, along lines or as held."""
    points = []
    for column in values.T:
        at, known = times[~np.isnan(column)], column[~np.isnan(column)]
        if len(at) >= FEWEST:
            gaps, rises = np.diff(at), np.diff(known)
            off_line = abs(rises[:-1] * gaps[1:] - rises[1:] * gaps[:-1]) / (gaps[:-1] + gaps[1:])
            held, lined = rises == 0, off_line <= 1e-5 * np.median(abs(rises))
            if held.mean() > 0.2:
                at, known = (each[np.append(True, ~held)] for each in (at, known))
            elif lined.mean() > 0.2:
                at, known = (each[np.concatenate([[True], ~lined, [True]])] for each in (at, known))
        points.append((at, known))
    return points


def on_scan_grid(channels: Sequence[Points], outputs: int) -> Grid | None:
    """A grid with the outputs' kept readings, NaN between them, and the inputs drawn through theirs.

    None unless the first output and an input both have stamps of their own that keep no beat.
    """
    lead = channels[0][0]
    if not keep_no_beat(lead) or not all(len(at) and np.isrealobj(known) for at, known in channels):
        return None
    if not any(
        keep_no_beat(at) and np.isin(at, lead).mean() < 0.8 and _is_analog(known) for at, known in channels[outputs:]
    ):
        return None
    stamps = np.unique(np.concatenate([at for at, _ in channels]))
    usual = np.median(np.diff(lead))
    scan = min(np.quantile(np.diff(at), 0.005, method="lower") for at, _ in channels if len(at) >= FEWEST)
    if not scan > 0:
        return None
    cuts = np.flatnonzero(np.diff(stamps) > LONG_BREAK * max(usual, np.diff(lead).mean())) + 1
    spans = [stamps[[start, stop - 1]] for start, stop in pairwise([0, *cuts, len(stamps)])]
    step = float(scan * np.ceil(max(usual / _FINEST, sum(map(np.ptp, spans)) / _MOST_ROWS) / scan))
    parts = [first + step * np.arange(round((last - first) / step) + 1) for first, last in spans]
    grid = np.concatenate(parts)

    def nearest(at: Array) -> Array:
        return np.searchsorted(grid, at - step / 2).clip(0, len(grid) - 1)

    values, banded = np.full((len(grid), len(channels)), np.nan), bool(dead_band_of(channels[0][1]))
    for j, (at, known) in enumerate(channels):
        if j < outputs:
            values[nearest(at), j] = np.interp(grid[nearest(at)], at, known)
        elif banded or _is_held(at, known):
            values[:, j] = np.append(np.nan, known)[np.searchsorted(at, grid + step / 2)]
        else:
            values[:, j] = np.interp(grid, at, known, left=np.nan)
    return Grid(values, step, np.cumsum([len(part) for part in parts[:-1]], dtype=int), grid)


def _is_analog(readings: Array) -> bool:
    """Whether an input takes many values, unlike a switch or a few steps."""
    return len(np.unique(readings)) >= FEWEST


def _is_held(at: Array, readings: Array) -> bool:
    """Whether an input stays at each kept reading. A swinging door keeps both ends of a step, and is drawn as lines."""
    if len(at) < 3:
        return True
    moves, gaps = abs(np.diff(readings)), np.diff(at)
    if dead_band_of(readings):
        return True
    both_ends = gaps[np.argsort(moves)[-3:]].min() < 0.1 * np.median(gaps)
    return not (both_ends or np.median(moves) < _GLIDES * np.ptp(readings))
