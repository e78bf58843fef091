"""The long regression as a filter over the samples: its errors, and what each reading adds to them."""

from __future__ import annotations

import numpy as np

from statefit.basics.arrays import Array
from statefit.data.record import Record
from statefit.numerics.linalg import solve_upper
from statefit.summary.arx import Arx, best_lags
from statefit.summary.windows import Windows, whole_windows


def correlate(z: Array, taps: Array, constant: Array | float = 0.0) -> Array:
    """out[t] = constant + sum_k z[t + k] @ taps[k], for every t at which z holds all the terms."""
    length, d, m = taps.shape
    count, group = len(z) - length + 1, max(1, 32 // max(d, m))
    shifts = -(-(length - 1) // group) + 1
    # Rows are taken `group` at a time, against a block Toeplitz matrix, to give BLAS wide operands.
    toeplitz = np.zeros((shifts * group, d, group, m))
    for i in range(group):
        toeplitz[i : i + length, :, i] = taps
    toeplitz = toeplitz.reshape(shifts, group * d, group * m)
    constant = np.tile(constant * np.ones(m), group)
    out = np.empty((max(-(-count // group), 0), group * m))
    for first in range(0, len(out), 1024):
        part = out[first : first + 1024]
        block = np.zeros((len(part) + shifts, group * d))
        source = z[first * group : (first + len(block)) * group]
        block.reshape(-1, d)[: len(source)] = source
        np.add(block[: len(part)] @ toeplitz[0], constant, out=part)
        for shift in range(1, shifts):
            part += block[shift : shift + len(part)] @ toeplitz[shift]
    return out.reshape(-1, m)[: max(count, 0)]


class Whitening:
    """A filter that turns windows into unit white errors, from its weights on (1, z[t - lags], ..., z[t])."""

    def __init__(self, weights: Array, width: int) -> None:
        self.constant, self.taps = weights[0], weights[1:].reshape(-1, width, weights.shape[1])
        self.lags = len(self.taps) - 1

    def errors(self, record: Record) -> tuple[Array, Array]:
        """The error of each window, by the row that it starts at, and which windows are whole. Others get 0."""
        whole = whole_windows(record, self.lags)
        errors = correlate(record.zeroed, self.taps, self.constant)
        if not whole.all():
            errors[~whole] = 0
        return errors, whole

    def pulls(self, errors: Array) -> Array:
        """Half the derivative of the errors' sum of squares by each reading, (time, channel)."""
        padded = np.zeros((len(errors) + 2 * self.lags, errors.shape[1]))
        padded[self.lags : self.lags + len(errors)] = errors
        return correlate(padded, self.taps[::-1].transpose(0, 2, 1))

    def overlaps(self) -> Array:
        """[k, gap, i, j]: half the second derivative of that sum, by channel i of one row and channel j of the
        row `gap` later, from the windows in which the first row is among the oldest k."""
        length, d, _ = self.taps.shape
        terms = np.zeros((length + 1, length, d, d))
        for gap in range(length):
            terms[1 : length + 1 - gap, gap] = self.taps[: length - gap] @ self.taps[gap:].transpose(0, 2, 1)
        return terms.cumsum(axis=0)


def whitening_of(windows: Windows, feedthrough: bool = True) -> Whitening:
    """The long regression's filter."""
    return Whitening(Arx(windows.shortened(best_lags(windows, 2)), feedthrough).whitener, windows.width)


def joint_whitening_of(windows: Windows) -> Whitening:
    """The same for all channels, inputs included."""
    windows = windows.shortened(best_lags(windows, 2))
    size, count = len(windows.R), windows.width
    unit = np.eye(size, count, count - size) * np.sqrt(max(windows.count - size, 1))
    return Whitening(solve_upper(windows.R, unit), windows.width)
