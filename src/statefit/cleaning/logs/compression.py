"""A historian's compression, in a signal that was read back on an even grid.

A swinging door keeps the corners of a line that stays near the readings, and is read back along that line. A dead
band keeps a reading when it differs enough from the last one kept, and is read back as held. Either way the kept
points are true readings and the rows between them are not.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from statefit.basics.arrays import Array

_FEWEST = 20  # kept points
_DENSEST = 0.4  # the share of rows that were kept, above which little is lost
_GLANCE = 20_000  # rows that rule most signals out


class Compression(NamedTuple):
    """kept: a mask of the true readings. width: about how far the others are off. held: a dead band, not a door."""

    kept: Array
    width: float
    held: bool


def find_compression(signal: Array) -> Compression | None:
    """Of a signal with no gaps."""
    return (_door(signal[:_GLANCE]) and _door(signal)) or _dead_band(signal)


def _irregular(kept: Array) -> bool:
    """Whether these rows keep to no beat, as those of a slow sensor or a test signal do."""
    gaps = np.diff(kept)
    low, high = np.quantile(gaps, [0.25, 0.75])
    return bool(np.gcd.reduce(gaps) == 1 and high > 1.5 * low + 1)


def _resolution(signal: Array) -> float:
    """The last decimal place in which the readings are written, or that of single or double precision."""
    some = signal[:: 1 + len(signal) // 500]
    for digits in range(9):
        if (abs(some - some.round(digits)) <= 2e-7 * abs(some) * (digits < 5) + 1e-13 * abs(some)).all():
            return 10.0**-digits
    return float(abs(some).max()) * (2e-7 if (some.astype(np.float32) == some).all() else 1e-13)


def _door(signal: Array) -> Compression | None:
    step = _resolution(signal)
    kinks = abs(np.diff(signal, 2)) > 2.5 * step
    if kinks.mean() > _DENSEST or kinks.sum() < _FEWEST:
        return None
    kept = np.concatenate([[True], kinks, [True]])
    at = np.flatnonzero(kept)
    values, gaps = signal[at], np.diff(at)
    sloping = (gaps > 2) & (abs(np.diff(values)) > 5 * step)
    if sloping.mean() < 0.3 or not _irregular(at):
        return None
    chords = values[:-2] + (values[2:] - values[:-2]) * gaps[:-1] / (gaps[:-1] + gaps[1:])
    width = float(np.median(abs(values[1:-1] - chords)))
    return Compression(kept, width, held=False) if width > 5 * step else None


def _dead_band(signal: Array) -> Compression | None:
    moved = signal[1:] != signal[:-1]
    if moved.mean() > _DENSEST or moved.sum() < _FEWEST:
        return None
    at = np.flatnonzero(moved) + 1
    jumps = abs(signal[at] - signal[at - 1])
    least, usual = np.quantile(jumps, [0.02, 0.5])
    # The jumps crowd just above the band. A coarse sensor's are whole multiples of one step.
    counts = jumps / least
    if usual > 1.6 * least or (abs(counts - counts.round()) < 0.02).mean() > 0.7 or not _irregular(at):
        return None
    return Compression(np.append(True, moved), float(least), held=True)
