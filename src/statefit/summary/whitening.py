"""The high-order ARX model as a filter over the samples: its errors, and what each reading adds to them."""

from __future__ import annotations

from functools import cached_property

import numpy as np

from statefit.basics.arrays import Array, add_to_rows
from statefit.data.record import Record
from statefit.numerics.linalg import solve_upper
from statefit.summary.arx import Arx, best_lags
from statefit.summary.windows import SMALL, Windows, sliding, whole_windows

_HUGE = 1e9  # in working units, a change whose rounding would stay behind in the errors
_GROUPED = 16  # results that one row of a product gives


def correlate(z: Array, taps: Array, constant: Array | None = None, out: Array | None = None, every: int = 1) -> Array:
    """out[t] = constant + sum_k z[every t + k] @ taps[k], for each t at which z holds all the terms."""
    z, (length, d, m) = np.ascontiguousarray(z), taps.shape
    count, group = max((len(z) - length) // every + 1, 0), max(1, _GROUPED // m)
    out = np.empty((count, m)) if out is None else out
    done, span = count - count % group, length + (group - 1) * every
    if done:
        # Rows are taken `group` at a time, against a block Toeplitz matrix, to give BLAS wide operands.
        toeplitz = np.zeros((span, d, group, m))
        for i in range(group):
            toeplitz[i * every : i * every + length, :, i] = taps
        toeplitz, phases = toeplitz.reshape(-1, group * m), -(-span // (group * every))
        windows, results = sliding(z, span)[:: group * every], out[:done].reshape(-1, group * m)
        for first in range(0, len(results), step := phases * max(SMALL // toeplitz.size, 128)):
            for at in range(first, first + phases):  # windows this far apart do not overlap, so are read in place
                np.matmul(windows[at : first + step : phases], toeplitz, out=results[at : first + step : phases])
    if done < count:
        out[done:] = sliding(z[done * every :], length)[::every] @ taps.reshape(-1, m)
    if constant is not None:
        add_to_rows(out, constant)
    return out


class Whitening:
    """A filter that turns windows into unit white errors, from its weights on (1, z[t - lags], ..., z[t])."""

    def __init__(self, weights: Array, width: int) -> None:
        self.constant, self.taps = weights[0], weights[1:].reshape(-1, width, weights.shape[1])
        self.weights, self.lags = weights, len(self.taps) - 1

    @cached_property
    def overlaps(self) -> Array:
        """[k, gap, i, j]: half the second derivative of that sum, by channel i of one row and channel j of the
        row `gap` later, from the windows in which the first row is among the oldest k."""
        length, d, _ = self.taps.shape
        terms = np.zeros((length + 1, length, d, d))
        for gap in range(length):
            terms[1 : length + 1 - gap, gap] = self.taps[: length - gap] @ self.taps[gap:].transpose(0, 2, 1)
        return terms.cumsum(axis=0)


class Residuals:
    """A record's whitened errors, which follow each change to its readings at the cost of the windows that hold it.

    A cell is a reading's place in the flattened `record.z`, which is C-contiguous.
    errors: by the row that each window starts at. whole: which windows have no gap or break. Others get 0.
    """

    def __init__(self, whitening: Whitening, record: Record) -> None:
        self.whitening, self.record, lags = whitening, record, whitening.lags
        self.whole = whole_windows(record, lags)
        self._padded = np.empty((max(len(record), lags) + lags, whitening.taps.shape[2]))
        self.errors = self._padded[lags : lags + len(self.whole)]
        ends = np.arange(lags)
        self._void = np.concatenate([ends, lags + np.flatnonzero(~self.whole), len(self._padded) - lags + ends])
        # What a unit change of a channel adds to the padded errors, from the reading's own row on.
        self._effects = whitening.taps[::-1].transpose(1, 0, 2).reshape(record.z.shape[1], -1)
        self._afresh()

    def _afresh(self) -> None:
        correlate(self.record.zeroed, self.whitening.taps, self.whitening.constant, self.errors)
        self._padded[self._void] = 0

    def _many(self, cells: Array) -> bool:
        """Whether a pass over all rows is quicker than a visit to each of these cells."""
        return len(cells) * (self.whitening.lags + 1) > len(self.record)

    def sizes(self) -> Array:
        """The squared size of each error."""
        return squares_by_row(self.errors)

    def follow(self, cells: Array, change: Array) -> None:
        """Take in a change that was made to the readings of these cells."""
        m = self._padded.shape[1]
        if self._many(cells) or abs(change).max(initial=0) > _HUGE:
            self._afresh()
        elif len(cells):
            rows, channels = np.divmod(cells, len(self._effects))
            places = rows[:, None] * m + np.arange(self._effects.shape[1])
            np.add.at(
                self._padded.reshape(-1),
                places.ravel(),
                (self._effects.take(channels, axis=0) * change[:, None]).ravel(),
            )
            self._padded[self._void] = 0

    def pulls(self, mix: Array) -> Array:
        """Half the derivative of the errors' sum of squares along each column of `mix`, (channel, ·), in each row."""
        return correlate(self._padded, self.whitening.taps[::-1].transpose(0, 2, 1) @ mix)

    def pulls_at(self, cells: Array) -> Array:
        """The same by the readings of some cells."""
        rows, channels = np.divmod(cells, len(self._effects))
        windows, pulls = sliding(self._padded, self.whitening.lags + 1), np.empty(len(cells))
        for first in range(0, len(cells), step := 1 + 2**15 // windows.shape[1]):
            part = slice(first, first + step)
            pulls[part] = np.einsum("ij,ij->i", windows[rows[part]], self._effects.take(channels[part], axis=0))
        return pulls


def squares_by_row(x: Array) -> Array:
    """NumPy's own sum is slow along short rows. Blocks keep the squares in the cache."""
    sums, ones = np.empty(len(x)), np.ones(x.shape[1])
    for first in range(0, len(x), step := 1 + 2**15 // len(ones)):
        np.matmul(np.square(x[first : first + step]), ones, out=sums[first : first + step])
    return sums


def whitening_of(windows: Windows, feedthrough: bool = True) -> Whitening:
    """The high-order ARX model's filter."""
    return Whitening(Arx(windows.shortened(best_lags(windows, 2)), feedthrough).whitener, windows.width)


def joint_whitening_of(windows: Windows) -> Whitening:
    """The same for all channels, inputs included."""
    windows = windows.shortened(best_lags(windows, 2))
    size, count = len(windows.R), windows.width
    unit = np.eye(size, count, count - size) * np.sqrt(max(windows.count - size, 1))
    return Whitening(solve_upper(windows.R, unit), windows.width)
