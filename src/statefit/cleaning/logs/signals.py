"""A log's signals without gaps, and a quick ARX regression on them that needs no order and no dead time."""

from __future__ import annotations

from dataclasses import dataclass
from itertools import pairwise

import numpy as np

from statefit.basics.arrays import Array

# The regressors are means over these spans of the past, so that a few of them reach far back.
_SPANS = np.array([0, 1, 2, 3, 4, 6, 8, 11, 15, 20, 27, 36, 50, 80, 140])
_ROWS_PER_REGRESSOR = 12
_RIDGE = 1e-11  # of each regressor's square: a controller makes them collinear
_PERSISTENT = 0.25  # the correlation of a signal's successive moves above which they are more than noise
MAD = 0.6745  # the median size of a standard normal number


def bridged(signals: Array) -> Array:
    """(time, channel) signals with straight lines across their gaps, in column-major order."""
    signals = np.array(signals, order="F")
    for signal in signals.T:
        if (lost := np.isnan(signal)).any():
            known = np.flatnonzero(~lost)
            signal[lost] = np.interp(np.flatnonzero(lost), known, signal[known]) if len(known) else 0.0
    return signals


def in_blocks(signal: Array, size: int) -> Array:
    """The mean of each whole block of so many rows."""
    return signal[: len(signal) // size * size].reshape(-1, size, *signal.shape[1:]).mean(axis=1)


def block_size(y: Array, fewest: int = 300, most: int = 20_000) -> int:
    """The shortest blocks in whose means the output's moves are not mostly noise, within limits on their number."""
    size = -(-len(y) // most)
    y = in_blocks(y, size)
    while len(y) >= 2 * fewest:
        moves = np.diff(y)
        if moves[1:] @ moves[:-1] > _PERSISTENT * (moves @ moves):
            break
        y, size = in_blocks(y, 2), 2 * size
    return size


def spans_for(rows: int, channels: int) -> Array:
    """As many of the spans of the past as a record of this size can afford."""
    spans = _SPANS[: rows // (_ROWS_PER_REGRESSOR * channels) + 1]
    return spans[spans <= rows // 12]


def past_means(signal: Array, spans: Array) -> Array:
    """(span, row): the signal's mean over each span of the past, for every row from spans[-1] on."""
    sums, reach = np.append(0, (signal - signal.mean()).cumsum()), spans[-1]
    behind = [sums[reach - lag : len(signal) - lag] for lag in spans]
    return np.array([near - far for near, far in pairwise(behind)]) / np.diff(spans)[:, None]


def breaks_among(rows: Array, breaks: Array) -> Array:
    """Where a new experiment starts, in a record that is cut down to these rows."""
    return np.flatnonzero((np.diff(rows) > 1) | np.isin(rows[1:], breaks)) + 1


def widened(mask: Array, after: int) -> Array:
    """A mask, and so many rows after each of its runs."""
    counts = np.append(np.zeros(after + 1, int), mask.cumsum())
    return counts[after + 1 :] > counts[: len(mask)]


@dataclass(frozen=True)
class MaskedRegression:
    """Least squares of a target on regressors given as (regressor, row), over the rows of a mask."""

    regressors: Array
    weights: Array
    inverse: Array
    errors: Array

    @classmethod
    def of(cls, regressors: Array, target: Array, rows: Array) -> MaskedRegression:
        """The errors are those of all rows, fitted or not."""
        fitted = regressors if rows.all() else regressors[:, rows]
        gram = fitted @ fitted.T
        scale = np.sqrt(gram.diagonal()) + 1e-150
        inverse = np.linalg.inv(gram / scale / scale[:, None] + _RIDGE * np.eye(len(gram))) / scale / scale[:, None]
        weights = inverse @ (fitted @ target[rows])
        return cls(regressors, weights, inverse, target - weights @ regressors)

    def surprises(self) -> Array:
        """The errors, shrunk where the fitted rows leave the prediction in doubt."""
        leverage = np.einsum("ij,ij->j", self.inverse @ self.regressors, self.regressors)
        return self.errors / np.sqrt(1 + abs(leverage))


class Predictor:
    """Predicts an output's means over blocks of `size` rows from its own past and that of the inputs, as (time, input).

    breaks: rows across which the past says nothing.
    y, u: the means. unrest: those of the inputs' moves from row to row.
    rows: a mask of the targets, which start at block `reach`, that have a whole past.
    """

    def __init__(self, y: Array, u: Array, breaks: Array, size: int) -> None:
        self.y, self.u, self.size = in_blocks(y, size), in_blocks(u, size), size
        self.unrest = in_blocks(abs(np.diff(u, axis=0, prepend=u[:1])), size)
        self.spans = spans_for(len(self.y), 1 + u.shape[1])
        self.reach, self._length = int(self.spans[-1]), len(y)
        self.target = (self.y - self.y.mean())[self.reach :]
        broken = np.bincount(breaks // size, minlength=len(self.y))[: len(self.y)] > 0
        self.rows = ~widened(broken, self.reach)[self.reach :]
        self._own = [np.ones((1, len(self.target))), past_means(self.y, self.spans)]
        self._inputs = [past_means(signal, self.spans) for signal in self.u.T]
        self.regressors = np.vstack([*self._own, *self._inputs])

    @property
    def usable(self) -> bool:
        return len(self.spans) > 3 and self.rows.sum() > 4 * len(self.regressors) and bool(np.ptp(self.y))

    def fitted(self, rows: Array) -> MaskedRegression:
        return MaskedRegression.of(self.regressors, self.target, rows)

    def without_inputs(self, rows: Array) -> MaskedRegression:
        return MaskedRegression.of(self.regressors[: len(self.spans)], self.target, rows)

    def gradient(self, number: int) -> Array:
        """For each row, how much a rise of one input there would lessen the squared errors."""
        fit, count = self.fitted(self.rows), len(self.spans) - 1
        weights = fit.weights[1 + count * (number + 1) :][:count]
        taps = np.append(0, (weights / np.diff(self.spans)).repeat(np.diff(self.spans)))
        by_row = np.correlate(np.pad(fit.errors * self.rows, self.reach), taps, "valid").repeat(self.size)
        return np.pad(by_row, (0, self._length - len(by_row)))

    def errors_with(self, number: int, signal: Array) -> Array:
        """Those of a fit with this signal in the place of one input."""
        inputs = [*self._inputs]
        inputs[number] = past_means(in_blocks(signal, self.size), self.spans)
        return MaskedRegression.of(np.vstack([*self._own, *inputs]), self.target, self.rows).errors

    def variance_with(self, number: int, signal: Array) -> float:
        """That of those errors."""
        return float(np.square(self.errors_with(number, signal)[self.rows]).mean())
