"""The loss and exact gradient of a system in controllable canonical form, by a backward pass."""

from __future__ import annotations

import numpy as np

from statefit.basics.arrays import Array
from statefit.numerics.kernels.compile import kernel

BATCH = 8  # pieces run side by side: they lie along the last axis, where the processor takes several at once


@kernel
def backpropagate(a: Array, N: Array, u: Array, e: Array, skip: int, da: Array, dN: Array) -> None:
    """From rest, run w[t] = u[t] - sum_i a[i - 1] w[t - i] and y[t] = N[0] u[t] + sum_i N[i] w[t - i].

    u is (inputs, time * BATCH) and e is (outputs, time * BATCH), with the pieces interleaved. On entry e
    holds minus the measured outputs; on exit the errors, zero before sample `skip`. `da` and `dN` gain the
    gradient of half their sum of squares.
    """
    n, size, first = len(a), u.shape[1], skip * BATCH
    pad = n * BATCH
    w, adjoint = np.zeros((len(u), pad + size)), np.zeros((len(u), pad + size))
    for j in range(len(u)):
        _add(w[j, pad:], u[j], 1.0)
        _recur(w[j], a, pad, pad + size, BATCH)
    for k in range(len(e)):
        e[k, :first] = 0.0
        for j in range(len(u)):
            _add(e[k, first:], u[j, first:], N[0, k, j])
            for i in range(1, n + 1):
                _add(e[k, first:], w[j, pad + first - i * BATCH :], N[i, k, j])
    for j in range(len(u)):
        for k in range(len(e)):
            dN[0, k, j] += _dot(e[k, first:], u[j, first:])
            for i in range(1, n + 1):
                dN[i, k, j] += _dot(e[k, first:], w[j, pad + first - i * BATCH :])
                start = max(first, i * BATCH)
                _add(adjoint[j, start - i * BATCH : size - i * BATCH], e[k, start:], N[i, k, j])
        _recur(adjoint[j], a, size - BATCH, -BATCH, -BATCH)
        for i in range(1, n + 1):
            da[i - 1] -= _dot(adjoint[j, :size], w[j, pad - i * BATCH :])


@kernel
def _add(total: Array, x: Array, factor: float) -> None:
    for t in range(len(total)):
        total[t] += factor * x[t]


@kernel
def _dot(x: Array, y: Array) -> float:
    """Four running sums, since one alone would wait on itself."""
    s0 = s1 = s2 = s3 = 0.0
    for t in range(len(x) // 4):
        s0 += x[4 * t] * y[4 * t]
        s1 += x[4 * t + 1] * y[4 * t + 1]
        s2 += x[4 * t + 2] * y[4 * t + 2]
        s3 += x[4 * t + 3] * y[4 * t + 3]
    return s0 + s1 + s2 + s3


@kernel
def _recur(w: Array, a: Array, start: int, stop: int, step: int) -> None:
    """Divide by the characteristic polynomial in place, forward or backward in time."""
    for t in range(start, stop, step):
        for half in range(t, t + BATCH, 4):
            s0, s1, s2, s3 = w[half], w[half + 1], w[half + 2], w[half + 3]
            for i in range(len(a), 0, -1):
                old, factor = w[half - i * step :], a[i - 1]
                s0 -= factor * old[0]
                s1 -= factor * old[1]
                s2 -= factor * old[2]
                s3 -= factor * old[3]
            w[half], w[half + 1], w[half + 2], w[half + 3] = s0, s1, s2, s3
