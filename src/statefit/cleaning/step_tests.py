"""Tests of a few steps. No part of the response is ever repeated in them, so any freedom can steal it."""

from __future__ import annotations

from itertools import pairwise

import numpy as np

from statefit.basics.arrays import Array


def moves_seldom(u: Array) -> bool:
    """Whether an input's whole travel is under 3.5 times its range, as in a bump or a few steps."""
    size = len(u) // 100 + 1
    coarse = np.append(u[0], u[: len(u) // size * size].reshape(-1, size).mean(axis=1))
    return bool(abs(np.diff(coarse)).sum() < 3.5 * np.ptp(u) < 7 * np.ptp(coarse))


def sudden_moves(u: Array) -> Array:
    """The rows after which an input jumps by over a tenth of its range."""
    return np.flatnonzero(abs(np.diff(u)) > 0.1 * np.ptp(u))


def seen_at_rest(y: Array, inputs: Array, edges: Array) -> bool:
    """Whether `inputs`, as (input, time), make only a few steps, and y is level where each experiment begins."""
    moves = [sudden_moves(u) for u in inputs]
    if not (all(map(len, moves)) and all(map(moves_seldom, inputs))):
        return False
    rows, size = np.sort(np.concatenate([[len(y)], *moves])), np.nanmax(y) - np.nanmin(y)
    for start, stop in pairwise(edges):
        last = min(max(rows[rows >= start][0], start + 5), start + max(len(y) // 50, 30), stop)
        head = y[start + 1 : last]  # a logger's first reading is often stale
        if len(at := np.flatnonzero(~np.isnan(head))) > 1:
            slope, level = np.polyfit(at, head[at], 1)
            scatter = np.std(head[at] - level - slope * at)
            # The rise along a line has a standard error of 3.5 times that of the mean.
            if abs(slope) * np.ptp(at) > 0.01 * size + 12 * scatter / np.sqrt(len(at)):
                return False
    return True
