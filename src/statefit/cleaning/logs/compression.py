"""A historian's compression, in a signal that was read back on an even grid.

A swinging door keeps the corners of a line that stays near the readings, and is read back along that line. A dead
band keeps a reading when it differs enough from the last one kept, and is read back as held. Either way the kept
points are true readings and the rows between them are not.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from statefit.basics.arrays import Array
from statefit.data.points import FEWEST, dead_band_of, keep_no_beat

_DENSEST = 0.4  # the share of rows that were kept, above which little is lost
_LONG_GAP = 6  # rows
_STEP = 3.0  # dead bands
_GLANCE = 20_000  # rows that rule most signals out


class Compression(NamedTuple):
    """kept: a mask of the true readings. width: about how far the others are off. held: a dead band, not a door."""

    kept: Array
    width: float
    held: bool

    def fitted(self) -> Array:
        """A mask of an output's rows that are worth fitting: the kept ones, and two in each long gap between them.

        A gap says that the signal stayed near its course. All its rows would say that many times over.
        """
        at, rows = np.flatnonzero(self.kept), self.kept.copy()
        long = (gaps := np.diff(at)) > _LONG_GAP
        rows[at[:-1][long] + gaps[long] // 3] = rows[at[1:][long] - gaps[long] // 3] = True
        return rows

    def redrawn(self, signal: Array) -> Array:
        """The likeliest course of a signal with no gaps between its kept readings.

        Within a dead band it drifts to the edge at which it leaves. A jump far past that edge was a step from rest.
        """
        at = np.flatnonzero(self.kept)
        if not self.held:
            return signal
        moves = np.diff(signal[at])
        drifts = np.append(np.where(abs(moves) < _STEP * self.width, moves.clip(-self.width, self.width), 0), 0)
        gaps, latest = np.diff(at, append=len(signal)), self.kept.cumsum() - 1
        return signal[at][latest] + (drifts / gaps)[latest] * (np.arange(len(signal)) - at[latest])


def compressed_channels(y: Array, u: Array, known_y: Array, known_u: Array) -> dict[int, Compression]:
    """By their place among the outputs and then the inputs. The signals are (time, channel), with no gaps.

    An input counts only beside a compressed output, since a test signal may well be made of lines or steps.
    known_y, known_u: masks of the readings.
    """
    outputs = ((i, find_compression(signal, known_y[:, i])) for i, signal in enumerate(y.T))
    if not (of_y := {i: one for i, one in outputs if one and not _follows_steps(one, u)}):
        return {}
    # Rows that were lost whole are missing from the inputs too.
    own = (known_u.mean(axis=0) > _DENSEST) | (known_u != known_y[:, [min(of_y)]]).any(axis=0)
    inputs = ((j, find_compression(u[:, j], known_u[:, j])) for j in np.flatnonzero(own).tolist())
    of_u = {y.shape[1] + j: one for j, one in inputs if one}
    # Scattered readings alone may as well be a laboratory's.
    return {i: one for i, one in of_y.items() if of_u or one.held or known_y[:, i].mean() > _DENSEST} | of_u


def _follows_steps(found: Compression, u: Array) -> bool:
    """Whether the corners are the inputs' steps, as those of an integrator or a gain with no noise are."""
    corners = np.flatnonzero(found.kept)[1:-1]
    for signal in u.T:
        moved = np.append(False, signal[1:] != signal[:-1])
        first = int(moved.argmax())
        lags = corners[corners >= first][:2] - first  # the dead time, if they are
        if moved.mean() < 0.5 and any(moved[corners - lag].mean() > 0.9 for lag in lags):
            return True
    return False


def find_compression(signal: Array, known: Array) -> Compression | None:
    """Of a signal with straight lines across its gaps. `known` marks its readings, which may be the kept ones."""
    if known.mean() > _DENSEST:
        return (_door(signal[:_GLANCE]) and _door(signal)) or _dead_band(signal)
    if not _irregular(at := np.flatnonzero(known)):
        return None
    band = dead_band_of(signal[at])
    return Compression(known | (np.arange(len(known)) == 0), band or _door_width(signal, at), held=bool(band))


def _irregular(kept: Array) -> bool:
    """Whether these rows keep to no beat, as those of a slow sensor or a test signal do."""
    return keep_no_beat(kept) and np.gcd.reduce(np.diff(kept)) == 1


def _door_width(signal: Array, at: Array) -> float:
    """The usual distance of a kept point from the line between its neighbours."""
    values, gaps = signal[at], np.diff(at)
    chords = values[:-2] + (values[2:] - values[:-2]) * gaps[:-1] / (gaps[:-1] + gaps[1:])
    return float(np.median(abs(values[1:-1] - chords)))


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
    if kinks.mean() > _DENSEST or kinks.sum() < FEWEST:
        return None
    kept = np.concatenate([[True], kinks, [True]])
    at = np.flatnonzero(kept)
    values, gaps = signal[at], np.diff(at)
    sloping = (gaps > 2) & (abs(np.diff(values)) > 5 * step)
    if sloping.mean() < 0.3 or not _irregular(at):
        return None
    width = _door_width(signal, at)
    return Compression(kept, width, held=False) if width > 5 * step else None


def _dead_band(signal: Array) -> Compression | None:
    moved = signal[1:] != signal[:-1]
    if moved.mean() > _DENSEST or moved.sum() < FEWEST:
        return None
    at = np.flatnonzero(moved) + 1
    if not (band := dead_band_of(signal[at])) or not _irregular(at):
        return None
    # A coarse sensor's jumps are whole multiples of one step.
    counts = abs(np.diff(signal[at])) / band
    return (
        None if (abs(counts - counts.round()) < 0.02).mean() > 0.7 else Compression(np.append(True, moved), band, True)
    )
