"""Telling a bad reading from a real event.

A spike in a sensor upsets its own prediction error and then, with the opposite sign, the following ones: the
regression has believed it. A jump in the state upsets the first and is then followed. So a reading is set aside
only if changing it explains more of the errors than its own error does (Fox, 1972; Tsay, 1988).
"""

from __future__ import annotations

import numpy as np
from scipy.special import chdtrc, chdtri

from statefit.basics.arrays import Array
from statefit.cleaning.screening import event_sizes
from statefit.data.record import Record
from statefit.numerics.tails import heavy_tailed
from statefit.summary.whitening import Whitening

THRESHOLD = 4.0  # standard deviations, once the record is known to have spikes
_NEIGHBOURS = 48  # rows that set the local level of the noise


def squared_sizes(whitening: Whitening, record: Record) -> Array:
    """The squared size of each whole window's whitened error."""
    errors, whole = whitening.errors(record)
    sizes = np.square(errors, out=errors) @ np.ones(errors.shape[1])
    return sizes if whole.all() else sizes[whole]


def unruly(sizes: Array, outputs: int) -> bool:
    """Whether errors of these squared sizes are not what Gaussian noise gives."""
    return heavy_tailed(sizes, outputs) or bool(sizes.max() > chdtri(outputs, 1e-4 / len(sizes)))


def resolution(y: Array) -> Array:
    """Per channel, about the least step between readings, or an event's height: no error of that size is a spike."""
    steps = abs(np.diff(y[:20_000], axis=0))
    least = np.where(steps > 1e-9, steps, np.inf).min(axis=0, initial=np.inf)
    return np.maximum(np.where((abs(steps - least) < 0.1 * least).mean(axis=0) > 0.002, least, 0), event_sizes(y))


class Scores:
    """How far each output reading is from what its past and future say, in units of the local noise.

    weight[j] is the precision of such a two-sided estimate of output j, under the regression's own noise level.
    """

    def __init__(self, whitening: Whitening, filled: Record, floor: Array) -> None:
        self.whitening = whitening
        errors, whole = whitening.errors(filled)
        p, lags = filled.inputs, whitening.lags
        taps = whitening.taps[:, p:]
        precision = np.einsum("kim,kjm->ij", taps, taps)
        self.weight = np.sqrt(precision.diagonal())
        pulls = whitening.pulls(errors)[:, p:]
        self.size = abs(pulls) / self.weight
        self.typical = np.quantile(self.size[lags:][whole][:: 1 + len(whole) // 20_000], 0.8, axis=0) / 1.2816
        self.scale = np.maximum(_local(self.size), np.maximum(self.typical, floor * self.weight))
        self.explained = np.einsum("ti,ti->t", pulls @ np.linalg.pinv(precision, hermitian=True), pulls)
        self.own = np.zeros(len(pulls))
        self.own[lags:][whole] = np.einsum("ti,ti->t", errors, errors)[whole]

    def suspects(self, unknown: Array) -> Array:
        """A mask (time, outputs) of the readings that stand out most in their neighbourhood.

        `unknown` marks the rows with stand-ins. Those take up a spike's aftermath, so just before them none is needed.
        """
        explained = np.pad(self.explained, 2)
        peak = self.explained >= np.maximum.reduce([explained[k : k + len(self.own)] for k in (0, 1, 3, 4)])
        hidden = np.convolve(unknown, np.ones(4))[3:] > unknown
        rows = peak & (self.explained >= np.where(hidden, 0.4, 0.9) * self.own)
        return rows[:, None] & (self.size > THRESHOLD * self.scale)

    def confirmed(self, cells: Array, misses: Array) -> Array:
        """Which of the cells of a mask are far enough off, by `misses`, to stay set aside."""
        rows, channels = np.nonzero(cells)
        return abs(misses) * self.weight[channels] > THRESHOLD * self.scale[rows, channels]

    def convicted(self, cells: Array, misses: Array, mended: Record) -> Array:
        """The same, as the last word, once all spikes are mended.

        Mending a spike leaves the errors near it ordinary; where they still are not, the plant itself was stirred. If
        that happens in spells, as under hammer blows or where the plant is not linear, no level of noise can be
        relied on, and a spike must stand out from the signal's own steps. Last, at most 1 in 20 of those set
        aside may be so far out by chance (Benjamini and Hochberg, 1995).
        """
        rows, channels = np.nonzero(cells)
        errors = self.whitening.errors(mended)[0]
        weight, lags = self.weight[channels], self.whitening.lags
        near = rows[:, None] + np.arange(-4, 5)
        left = np.square(errors[np.clip(near - lags, 0, len(errors) - 1)]).sum(axis=(1, 2))
        stirred = np.sqrt(np.maximum(left - 20 * mended.outputs * self.typical.mean() ** 2, 0)) / 2
        scale = np.maximum(self.scale[rows, channels], stirred)
        if _in_spells(errors) or _follow_moves(rows, mended.u):
            steps = abs(np.diff(mended.y, axis=0))[np.clip(near, 0, len(cells) - 2), channels[:, None]]
            scale = np.maximum(scale, weight * steps.max(axis=1))
        sizes = abs(misses) * weight / scale
        ranked = np.sort(sizes)[::-1]
        rare = chdtrc(1, ranked**2) * cells.size <= 0.05 * np.arange(1, len(ranked) + 1)
        return sizes >= max(ranked[rare].min(initial=np.inf), 0.8 * THRESHOLD)


def _in_spells(errors: Array) -> bool:
    """Whether a large error foretells another a few rows later."""
    sizes = np.square(errors[:200_000]).sum(axis=1)
    large = sizes > np.quantile(sizes, 0.9)
    return len(sizes) > 200 and bool((large[6:] & large[:-6]).mean() > 0.02 + 0.5 / np.sqrt(len(sizes)))


def _follow_moves(rows: Array, u: Array) -> bool:
    """Whether these rows come just after moves of the inputs far more often than rows at large."""
    moves = np.square(np.diff(u, axis=0, prepend=u[:1])).sum(axis=1)
    after = np.convolve(moves > np.quantile(moves[:200_000], 0.85), np.ones(3))[: len(u)] > 0
    return bool(after[rows].mean() > after.mean() + max(0.2, 2 / np.sqrt(len(rows))))


def _local(size: Array) -> Array:
    """A robust standard deviation around each row, so that a burst of real activity is not taken for spikes."""
    count = len(size) // _NEIGHBOURS
    if count == 0:
        return np.zeros_like(size)
    blocks = size[: count * _NEIGHBOURS].reshape(count, _NEIGHBOURS, -1)
    level = np.partition(blocks, _NEIGHBOURS // 2, axis=1)[:, _NEIGHBOURS // 2] / 0.6745
    # The median of so few is rough, so it takes over only where it is well above the record's level.
    return 0.7 * level[np.minimum(np.arange(len(size)) // _NEIGHBOURS, count - 1)]


def wild_at_the_start(record: Record, rows: int) -> tuple[Array, Array]:
    """(rows, outputs) of readings in the first rows of each experiment that are far from all the others there.

    No error tests those readings, and loggers often start with a bad one.
    """
    rows = max(rows, 12)
    at = record.edges[:-1][np.diff(record.edges) >= rows, None] + np.arange(rows)
    y = record.y[at]
    off = abs(y - np.sort(y, axis=1)[:, rows // 2, None])
    usual = np.sort(np.fmax(off, 0), axis=1)[:, -3, None]
    experiment, row, channel = np.nonzero(off > 6 * np.maximum(usual, 2))
    return at[experiment, row], channel
