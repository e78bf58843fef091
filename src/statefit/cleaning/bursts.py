"""Runs of bad readings, as from a loose contact.

Inside such a run each reading agrees with its neighbours, so none is a spike by itself. The run shows as a large
error where it starts and another where it ends. A real disturbance has only the first: the plant then settles.
"""

from __future__ import annotations

import numpy as np

from statefit.basics.arrays import Array
from statefit.cleaning.spikes import quantile
from statefit.data.record import Record
from statefit.numerics.linalg import cholesky, solve_upper
from statefit.summary.arx import Arx
from statefit.summary.whitening import Residuals, Whitening, whitening_of
from statefit.summary.windows import Windows, summarise

LONGEST = 50  # rows
_WILD = 64.0  # the squared size of an error, over the usual one, at which a run may start


def bursts(filled: Record, whitening: Whitening) -> Array:
    """The cells of the readings in such runs, and of plain lone ones, under a regression that has not seen them."""
    residuals, lags, (p, d) = Residuals(whitening, filled), whitening.lags, (filled.inputs, filled.z.shape[1])
    usual = _usual(sizes := residuals.sizes(), filled.outputs)
    wild = np.flatnonzero(sizes > _WILD * usual)
    rows, outputs = _lone(filled, wild + lags)
    found, onsets = [rows * d + p + outputs], wild[np.diff(wild, prepend=-len(sizes)) > lags]
    # Most end with their first row, and that is quickly seen.
    onsets = onsets[~_freed(residuals, sizes, usual, onsets, 1)[0][:, 0]]
    explained, gains = _freed(residuals, sizes, usual, onsets, LONGEST)
    last = explained.argmax(axis=1)
    ends = (last > 0) & gains[np.arange(len(last)), last]
    spans = np.column_stack([onsets, onsets + last + 1])[ends] + lags
    found += [(np.arange(*span)[:, None] * d + np.arange(p, d)).ravel() for span in spans[_abrupt(filled.y, spans)]]
    return np.concatenate(found)


def _freed(residuals: Residuals, sizes: Array, usual: float, onsets: Array, count: int) -> tuple[Array, Array]:
    """For each onset and each k < `count`: whether freeing k + 1 rows explains the errors, and the last gains much.

    The gains follow for all k from one Cholesky factor.
    """
    lags, filled = residuals.whitening.lags, residuals.record
    m, d = filled.outputs, filled.z.shape[1]
    blocks = np.zeros((count + lags + 1, m, m))
    blocks[: lags + 1] = residuals.whitening.overlaps[-1, :, -m:, -m:]
    apart = np.arange(count) - np.arange(count)[:, None]
    R = cholesky(blocks[np.maximum(apart, -1)].transpose(0, 2, 1, 3).reshape(count * m, -1))
    rows = onsets[:, None, None] + lags + np.arange(count)[:, None]
    cells = np.minimum(rows, len(filled) - 1) * d + np.arange(d - m, d)
    pulls = (residuals.pulls_at(cells.ravel()).reshape(cells.shape) * (rows < len(filled))).reshape(-1, count * m)
    gains = np.square(solve_upper(R, pulls.T, transposed=True)).T.reshape(-1, count, m) @ np.ones(m)
    windows = onsets[:, None] + np.arange(count + lags)
    total = (sizes.take(windows, mode="clip") * (windows < len(sizes))).cumsum(axis=1)[:, lags:]
    explained = total - gains.cumsum(axis=1) < 0.02 * total + 2 * usual * (np.arange(count) + lags)
    return explained, gains > np.maximum(0.1 * total, _WILD * usual / 2)


def _lone(filled: Record, rows: Array) -> tuple[Array, Array]:
    """(rows, outputs) of the readings in these rows that the eye would pick out.

    They need no model, so no other spike can hide them.
    """
    z, p = filled.z, filled.inputs
    here = z.take(rows, axis=0)
    rise, fall = (here - z.take(at, axis=0) for at in (rows - 1, np.where(rows + 1 < len(z), rows + 1, rows - 2)))
    height = (np.minimum(abs(rise), abs(fall)) - abs(rise - fall)) * (rise * fall > 0)
    at, outputs = np.nonzero(height[:, p:] > 0)
    near = np.clip(rows[at], 5, len(z) - 6)[:, None] + np.arange(-5, 6)
    steps = abs(np.diff(z.take(near * z.shape[1] + p + outputs[:, None], mode="clip")))
    bar = height[at, p + outputs] / 8
    below = (steps < bar[:, None]) @ np.ones(10)  # mostly, a count settles on which side the median is
    plain, close = below > 5, below == 5
    plain[close] = np.median(steps[close], axis=1) < bar[close]
    return rows[at[plain]], outputs[plain]


def _abrupt(y: Array, spans: Array) -> Array:
    """Whether an output jumps into each (start, stop) and out again. A plant that is not linear errs in runs too."""
    near = (spans - [6, 1])[..., None] + np.arange(7)
    before, after = abs(np.diff(y[np.clip(near, 0, len(y) - 1)], axis=2)).transpose(1, 2, 0, 3)
    jumps = np.minimum(before[-1], after[0]) > 2.5 * (before[:-1] + after[1:]).mean(axis=0) / 2
    return jumps.any(axis=1) & (near[:, 0, 0] >= 0) & (near[:, 1, -1] < len(y))


def _usual(sizes: Array, outputs: int) -> float:
    """About the mean of squared sizes, were there no wild ones."""
    return float(quantile(sizes, 0.5)) / min(0.45 * outputs, 1)


def without_wild_errors(filled: Record, skipped: Array, lags: int, feedthrough: bool) -> Windows | None:
    """The summary without the `skipped` rows and those with a wild error. None if no error is wild.

    A regression that has seen bad readings learns to predict them, and then shows them only faintly.
    """
    found, before = None, np.count_nonzero(skipped)
    for _ in range(5):
        windows = summarise(filled, lags, skipped)
        if windows.count < max(5 * len(windows.R), 0.2 * len(filled)) or Arx(windows, True).exact:
            break
        found = windows if (wild := np.count_nonzero(skipped) - before) else None
        whitening = whitening_of(windows, feedthrough)
        sizes = np.concatenate([np.zeros(whitening.lags), Residuals(whitening, filled).sizes()])
        fresh = (sizes > _WILD * _usual(sizes, filled.outputs)) & (
            np.convolve(skipped, np.ones(lags + 1))[: len(sizes)] == 0
        )
        if np.count_nonzero(fresh) <= 0.1 * wild:
            break
        skipped = skipped | fresh
    return found
