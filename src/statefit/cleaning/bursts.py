"""Runs of bad readings, as from a loose contact.

Inside such a run each reading agrees with its neighbours, so none is a spike by itself. The run shows as a large
error where it starts and another where it ends. A real disturbance has only the first: the plant then settles.
"""

from __future__ import annotations

import numpy as np

from statefit.basics.arrays import Array
from statefit.data.record import Record
from statefit.numerics.linalg import cholesky, solve_upper
from statefit.summary.arx import Arx
from statefit.summary.whitening import Whitening, whitening_of
from statefit.summary.windows import Windows, summarise

LONGEST = 50  # rows
_WILD = 64.0  # the squared size of an error, over the usual one, at which a run may start


def bursts(filled: Record, whitening: Whitening) -> Array:
    """A mask of the readings in such runs, and of plain lone ones, under a regression that has not seen them."""
    found, errors = np.zeros(filled.y.shape, bool), whitening.errors(filled)[0]
    sizes, lags, m = np.square(errors).sum(axis=1), whitening.lags, filled.outputs
    usual = _usual(sizes, m)
    wild = np.flatnonzero(sizes > _WILD * usual)
    found[wild + lags] = _lone(filled.y, wild + lags)
    onsets = wild[np.diff(wild, prepend=-len(sizes)) > lags]

    # The gain from freeing the first k rows of a run follows for all k from one Cholesky factor.
    blocks = np.zeros((LONGEST + lags + 1, m, m))
    blocks[: lags + 1] = whitening.overlaps()[-1, :, -m:, -m:]
    apart = np.arange(LONGEST) - np.arange(LONGEST)[:, None]
    R = cholesky(blocks[np.maximum(apart, -1)].transpose(0, 2, 1, 3).reshape(LONGEST * m, -1))
    pulls = np.pad(whitening.pulls(errors)[lags:, -m:], ((0, LONGEST), (0, 0)))
    pulls = pulls[onsets[:, None] + np.arange(LONGEST)].reshape(len(onsets), LONGEST * m)
    gains = np.square(solve_upper(R, pulls.T, transposed=True)).T.reshape(-1, LONGEST, m).sum(axis=2)
    reached = np.pad(sizes, (0, LONGEST + lags))[onsets[:, None] + np.arange(LONGEST + lags)].cumsum(axis=1)
    total = reached[:, lags:]
    left = total - gains.cumsum(axis=1)
    explained = left < 0.02 * total + 2 * usual * (np.arange(LONGEST) + lags)
    for onset, last, gain, whole in zip(onsets, explained.argmax(axis=1), gains, total, strict=True):
        start, stop = onset + lags, onset + lags + last + 1
        if last > 0 and gain[last] > max(0.1 * whole[last], _WILD * usual / 2):
            found[start:stop] |= _abrupt(filled.y, start, stop)
    return found


def _lone(y: Array, rows: Array) -> Array:
    """Which readings of these rows the eye would pick out. They need no model, so no other spike can hide them."""
    near = y[np.clip(rows, 5, len(y) - 6)[:, None] + np.arange(-5, 6)]
    step = np.median(abs(np.diff(near, axis=1)), axis=1)
    rise, fall = y[rows] - y[rows - 1], y[rows] - y[np.where(rows + 1 < len(y), rows + 1, rows - 2)]
    return (np.minimum(abs(rise), abs(fall)) > 8 * step + abs(rise - fall)) & (rise * fall > 0)


def _abrupt(y: Array, start: int, stop: int) -> bool:
    """Whether an output jumps into these rows and out again. A plant that is not linear errs in runs too."""
    before, after = (abs(np.diff(y[max(a, 0) : a + 7], axis=0)) for a in (start - 6, stop - 1))
    if min(len(before), len(after)) < 6:
        return False
    return bool((np.minimum(before[-1], after[0]) > 2.5 * (before[:-1] + after[1:]).mean(axis=0) / 2).any())


def _usual(sizes: Array, outputs: int) -> float:
    """About the mean of squared sizes, were there no wild ones."""
    return float(np.median(sizes[:: 1 + len(sizes) // 20_000])) / min(0.45 * outputs, 1)


def without_wild_errors(filled: Record, skipped: Array, lags: int, feedthrough: bool) -> Windows | None:
    """The summary without the `skipped` rows and those with a wild error. None if no error is wild.

    A regression that has seen bad readings learns to predict them, and then shows them only faintly.
    """
    found, before = None, np.count_nonzero(skipped)
    for _ in range(5):
        windows = summarise(filled.with_samples(np.where(skipped[:, None], np.nan, filled.z)), lags)
        if windows.count < max(5 * len(windows.R), 0.2 * len(filled)) or Arx(windows, True).exact:
            break
        found = windows if (wild := np.count_nonzero(skipped) - before) else None
        whitening = whitening_of(windows, feedthrough)
        errors = whitening.errors(filled)[0]
        sizes = np.pad(np.square(errors).sum(axis=1), (whitening.lags, 0))
        fresh = (sizes > _WILD * _usual(sizes, filled.outputs)) & (
            np.convolve(skipped, np.ones(lags + 1))[: len(sizes)] == 0
        )
        if np.count_nonzero(fresh) <= 0.1 * wild:
            break
        skipped = skipped | fresh
    return found
