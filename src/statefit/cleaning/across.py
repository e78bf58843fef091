"""Gaps and spikes among many outputs, mended from what the other outputs say at the same time."""

from __future__ import annotations

import numpy as np

from statefit.basics.arrays import Array
from statefit.cleaning.imputation import interpolated
from statefit.cleaning.screening import event_sizes
from statefit.data.record import Record
from statefit.numerics.linalg import triangle

_SPIKE = 6.0  # standard deviations


def leading(y: Array, count: int) -> Array:
    """The first principal directions of the columns of y, from a sample of its rows."""
    sample = y[:: 1 + len(y) // (2000 + 3 * y.shape[1])]
    return np.linalg.svd(triangle(sample - sample.mean(axis=0)))[2][:count].T


def regressed(X: Array, y: Array) -> tuple[Array, Array]:
    """An orthonormal basis for the columns of X, in their order, and the coordinates of y in it."""
    basis = np.linalg.qr(X)[0]
    return basis, basis.T @ y


def mended(record: Record, count: int, sound: Array) -> tuple[Array, Array]:
    """The outputs with each gap and spike replaced by what the `sound` channels say, and a mask of the spikes."""
    lost, y = np.isnan(record.y), np.ascontiguousarray(interpolated(record).y)
    bad, some = np.zeros(y.shape, bool), slice(None, None, 1 + len(y) // 2000)
    least = np.maximum(event_sizes(record.y), 1e-6)
    for turn in range(6):
        basis, shares = regressed(np.column_stack([np.ones(len(y)), y @ leading(y * sound, count)]), y)
        fitted = basis @ shares
        miss = abs(record.y - fitted)
        scale = np.nan_to_num(np.nanquantile(miss[some], 0.8, axis=0), nan=np.inf) / 1.28
        # Where most channels are off at once, the plant has moved.
        was, bad = bad, miss > _SPIKE * np.maximum(scale, least)
        bad &= sound & (bad.mean(axis=1, keepdims=True) < 0.25)
        if not (lost | bad | was).any():
            break
        y = np.where(lost | bad, fitted, record.y)
        if turn > 1 and np.count_nonzero(bad != was) <= 0.02 * bad.sum():
            break
    return y, bad
