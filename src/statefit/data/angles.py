"""Readings that wrap round: headings, shaft angles and counters."""

from __future__ import annotations

import numpy as np

from statefit.basics.arrays import Array

_TURNS = np.array([2 * np.pi, 360.0, *2.0 ** np.arange(8, 33)])  # radians, degrees, and the counts of an encoder


def turn_of(y: Array, low: float, high: float) -> float | None:
    """The turn after which a signal between `low` and `high` wraps, if it does.

    It must fill [0, turn] or [-turn / 2, turn / 2] to the ends but never leave it, and each of its steps must be
    either short or nearly a whole turn.
    """
    turn = float(_TURNS[np.argmin(abs(np.log(_TURNS / (high - low))))]) if high > low else np.inf
    slack = 1e-4 * turn  # for rounding in the log
    if not (
        high - low > 0.9 * turn
        and any(start - slack <= low and high <= start + turn + slack for start in (0, -turn / 2))
    ):
        return None
    readings = y[~np.isnan(y)]
    steps = abs(np.diff(readings)) / turn
    wraps = steps > 0.5
    if not wraps.any() or (abs(steps - 0.5) < 0.2).mean() > 1e-3 or len(np.unique(readings[:100_000])) < 20:
        return None
    # A sensor at the end of its range sits there, and an error code is far from the readings beside it.
    at_ends = np.mean((readings == low) | (readings == high))
    return turn if at_ends < 0.2 and np.median(1 - steps[wraps]) < 2 * np.quantile(steps[~wraps], 0.95) else None


def unwrap(y: Array, low: Array, high: Array) -> dict[int, float]:
    """Make the columns of y that wrap continuous, in place, and return the turn of each."""
    turns = {i: turn for i, column in enumerate(y.T) if (turn := turn_of(column, low[i], high[i]))}
    for i, turn in turns.items():
        read = ~np.isnan(y[:, i])
        y[read, i] = np.unwrap(y[read, i], period=turn)
    return turns
