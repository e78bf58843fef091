"""Telling a bad reading from a real event.

A spike in a sensor upsets its own prediction error and then, with the opposite sign, the following ones: the
regression has believed it. A jump in the state upsets the first and is then followed. So a reading is set aside
only if changing it explains more of the errors than its own error does (Fox, 1972; Tsay, 1988).
"""

from __future__ import annotations

from functools import cached_property

import numpy as np
from scipy.special import chdtri, erfc

from statefit.basics.arrays import Array
from statefit.cleaning.screening import event_sizes
from statefit.data.record import Record
from statefit.numerics.linalg import cholesky, solve_upper
from statefit.numerics.tails import heavy_tailed
from statefit.summary.whitening import Residuals, Whitening, squares_by_row

THRESHOLD = 4.0  # standard deviations, once the record is known to have spikes
_ENOUGH = 6000  # values, for a quantile
_NEIGHBOURS = 48  # rows that set the local level of the noise


def squared_sizes(whitening: Whitening, record: Record) -> Array:
    """The squared size of each whole window's whitened error."""
    residuals = Residuals(whitening, record)
    sizes, whole = residuals.sizes(), residuals.whole
    return sizes if whole.all() else sizes[whole]


def unruly(sizes: Array, outputs: int) -> bool:
    """Whether errors of these squared sizes are not what Gaussian noise gives."""
    return heavy_tailed(sizes, outputs) or bool(sizes.max() > chdtri(outputs, 1e-4 / len(sizes)))


def resolution(y: Array) -> Array:
    """Per channel, about the least step between readings, or an event's height: no error of that size is a spike."""
    steps = abs(np.diff(np.array(y[:20_000].T, order="C")))
    least = np.where(steps > 1e-9, steps, np.inf).min(axis=1, initial=np.inf, keepdims=True)
    common = np.count_nonzero(abs(steps - least) < 0.1 * least, axis=1) > 0.002 * steps.shape[1]
    return np.maximum(np.where(common, least[:, 0], 0), event_sizes(y))


def quantile(values: Array, share: float) -> Array:
    """Along the last axis, from so many values spread over it as give the bulk's quantiles to about 1%."""
    values = values[..., :: (values.shape[-1] // _ENOUGH + 1) | 1] if values.shape[-1] > _ENOUGH else values
    rank = round(share * (values.shape[-1] - 1))
    return np.partition(values, rank)[..., rank]


class Scores:
    """How far each output reading is from what its past and future say, in units of the local noise.

    weight[j] is the precision of such a two-sided estimate of output j, under the regression's own noise level.
    """

    def __init__(self, residuals: Residuals, floor: Array) -> None:
        self.residuals, filled, lags = residuals, residuals.record, residuals.whitening.lags
        taps = residuals.whitening.taps[:, filled.inputs :]
        precision = np.einsum("kim,kjm->ij", taps, taps)
        self.weight = np.sqrt(precision.diagonal())
        self._pulls = residuals.pulls(np.eye(filled.z.shape[1], filled.outputs, -filled.inputs) / self.weight)
        self._white = solve_upper(cholesky(precision / np.outer(self.weight, self.weight)), np.eye(filled.outputs))
        self._size = self._pulls.T.astype(np.float32, order="C")
        np.abs(self._size, out=self._size)
        step = len(filled) // _ENOUGH | 1
        some = self._size[:, lags::step].compress(residuals.whole[::step], axis=1)
        self.typical = quantile(some if some.size else self._size, 0.8).astype(float) / 1.2816
        self._least = np.maximum(self.typical, floor * self.weight)
        self._local = _local(self._size, self._least)

    def caught_up(self, changed: Array) -> bool:
        """Score anew the rows near these cells. False if they are so many that the noise's level may have moved."""
        filled, lags = self.residuals.record, self.residuals.whitening.lags
        (count, d), near = filled.z.shape, np.arange(-lags, lags + 1)
        if len(changed) * len(near) > 0.05 * count:
            return False
        rows = np.clip(changed[:, None] // d + near, 0, count - 1).ravel()
        cells = rows[:, None] * d + np.arange(filled.inputs, d)
        self._pulls[rows] = pulls = self.residuals.pulls_at(cells.ravel()).reshape(cells.shape) / self.weight
        self._size[:, rows] = abs(pulls.T)
        self._local = _local(self._size, self._least)
        return True

    def _scale(self, rows: Array, outputs: Array) -> Array:
        blocks = np.minimum(rows // _NEIGHBOURS, self._local.shape[1] - 1)
        return self._local[outputs, blocks]

    def _places(self, cells: Array) -> tuple[Array, Array]:
        rows, channels = np.divmod(cells, self.residuals.record.z.shape[1])
        return rows, channels - self.residuals.record.inputs

    def suspects(self, unknown: Array) -> Array:
        """The cells of the readings that stand out most in their neighbourhood.

        `unknown` holds the sorted rows with imputed values. Those take up a spike's aftermath, so just before them
        none is needed.
        """
        filled, errors, count = self.residuals.record, self.residuals.errors, len(self._pulls)
        outputs, rows = np.divmod(np.flatnonzero(self._size > np.float32(THRESHOLD * self._least[:, None])), count)
        far = self._size[outputs, rows] > THRESHOLD * self._scale(rows, outputs)
        rows, outputs = rows[far], outputs[far]
        explained = self._explained(rows)
        for offset in 1, -1, 2, -2:
            peak = explained >= self._explained(rows + offset)
            rows, outputs, explained = rows[peak], outputs[peak], explained[peak]
        windows = rows - self.residuals.whitening.lags
        own = squares_by_row(errors.take(windows, axis=0, mode="clip")) * (windows >= 0)
        hidden = np.searchsorted(unknown, rows + 3, side="right") > np.searchsorted(unknown, rows, side="right")
        cells = rows * filled.z.shape[1] + filled.inputs + outputs
        return cells[explained >= np.where(hidden, 0.4, 0.9) * own]

    def _explained(self, rows: Array) -> Array:
        """How much of the errors' sum of squares a change of each row's outputs would take away."""
        return squares_by_row(self._pulls.take(rows, axis=0, mode="clip") @ self._white)

    def confirmed(self, cells: Array, misses: Array) -> Array:
        """Which of these cells are far enough off, by `misses`, to stay set aside."""
        rows, outputs = self._places(cells)
        return abs(misses) * self.weight[outputs] > THRESHOLD * self._scale(rows, outputs)

    def convicted(self, cells: Array, misses: Array) -> Array:
        """The same, as the last word, once all spikes are mended.

        Mending a spike leaves the errors near it ordinary; where they still are not, the plant itself was stirred. If
        that happens in spells, as under hammer blows or where the plant is not linear, no level of noise can be
        relied on, and a spike must stand out from the signal's own steps. Last, at most 1 in 20 of those set
        aside may be so far out by chance (Benjamini and Hochberg, 1995).
        """
        (rows, outputs), mended, sizes = self._places(cells), self.residuals.record, self.residuals.sizes()
        weight, near = self.weight[outputs], rows[:, None] + np.arange(-4, 5)
        left = sizes.take(near - self.residuals.whitening.lags, mode="clip").sum(axis=1)
        stirred = np.sqrt(np.maximum(left - 20 * mended.outputs * self.typical.mean() ** 2, 0)) / 2
        scale = np.maximum(self._scale(rows, outputs), stirred)
        if _in_spells(sizes[:200_000]) or _follow_moves(rows, self._moving):
            near = np.clip(near, 0, len(mended) - 2)
            steps = abs(mended.y[near + 1, outputs[:, None]] - mended.y[near, outputs[:, None]])
            scale = np.maximum(scale, weight * steps.max(axis=1))
        sizes = abs(misses) * weight / scale
        ranked = np.sort(sizes)[::-1]
        rare = erfc(ranked / np.sqrt(2)) * mended.y.size <= 0.05 * np.arange(1, len(ranked) + 1)
        return sizes >= max(ranked[rare].min(initial=np.inf), 0.8 * THRESHOLD)

    @cached_property
    def _moving(self) -> Array:
        """A mask of the rows at and just after the largest moves of the inputs."""
        moves = np.zeros(len(self.residuals.record))
        for u in self.residuals.record.u.T:
            moves[1:] += np.square(u[1:] - u[:-1])
        large = moves > quantile(moves, 0.85)
        after = large.copy()
        after[1:] |= large[:-1]
        after[2:] |= large[:-2]
        return after


def _in_spells(sizes: Array) -> bool:
    """Whether a large error foretells another a few rows later."""
    large = sizes > quantile(sizes, 0.9)
    repeats = np.count_nonzero(large[6:] & large[:-6])
    return len(sizes) > 200 and bool(repeats / (len(sizes) - 6) > 0.02 + 0.5 / np.sqrt(len(sizes)))


def _follow_moves(rows: Array, after: Array) -> bool:
    """Whether these rows come just `after` moves of the inputs far more often than rows at large."""
    return bool(after[rows].mean() > np.count_nonzero(after) / len(after) + max(0.2, 2 / np.sqrt(len(rows))))


def _local(size: Array, least: Array) -> Array:
    """A robust standard deviation in each block of rows, so that a burst of real activity is not taken for spikes."""
    count, half = size.shape[1] // _NEIGHBOURS, _NEIGHBOURS // 2
    level = least[:, None].repeat(max(count, 1), axis=1)
    blocks = size[:, : count * _NEIGHBOURS].reshape(len(size), count, _NEIGHBOURS)
    # The median of so few is rough, so it takes over only where it is well above the record's level.
    factor = 0.7 / 0.6745
    bar = (least / factor).astype(np.float32)[:, None, None]
    above = (blocks > bar).view(np.uint8).sum(axis=2, dtype=np.uint8) >= half
    level[:, :count][above] = factor * np.partition(blocks[above], half)[:, half]
    return level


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
