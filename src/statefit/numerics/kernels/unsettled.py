"""The Kalman filter on covariances rather than their roots, for large models whose gaps never let the gain settle.

A step is then four matrix products, where the root takes hundreds of rotations. But differences of covariances
lose digits, so each is watched, and the rows are left to the square-root filter if any loses too many.
"""

from __future__ import annotations

import numpy as np

from statefit.basics.arrays import Array
from statefit.numerics.kernels.compile import kernel


@kernel
def unsettled(
    W: Array,
    noise: Array,
    least: Array,
    kept: float,
    y: Array,
    pushes: Array,
    x: Array,
    P: Array,
    means: Array,
    filtered: Array,
) -> float:
    """Filter the rows of y under [y, x'] = x @ W + pushes + noise of covariance `noise`. Returns the log-likelihood.

    The predicted state `x` and its covariance `P` are carried on; each row's filtered ones are written to `means` and
    `filtered`. `least` is each sensor's own variance. Returns NaN once a variance is less than the share `kept` of
    the terms that it comes from.
    """
    n, size = W.shape
    m, likelihood = size - n, 0.0
    seen, joint, v, terms = np.empty((n, size)), np.empty((size, size)), np.empty(size), np.empty(size)
    own, ahead, now, drop = np.empty((m, m)), np.empty((m, n)), np.empty((m, n)), np.empty((n, n))
    for t in range(len(y)):
        np.dot(P, W, seen)
        np.dot(W.T, seen, joint)
        for j in range(size):
            v[j], terms[j] = pushes[t, j], 0.0
        for i in range(n):
            means[t, i] = weight = x[i]
            variance = P[i, i]
            for j in range(size):
                v[j] += weight * W[i, j]
                terms[j] += variance * W[i, j] ** 2
        # Row a of (own, ahead, now): the covariance of output a's whitened news with (y, x', x).
        for a in range(m):
            if not least[a] > kept * terms[a]:
                return np.nan
            for b in range(m):
                own[a, b] = joint[a, b] + noise[a, b]
            for j in range(n):
                ahead[a, j], now[a, j] = joint[a, m + j] + noise[a, m + j], seen[j, a]
            for earlier in range(a):
                weight = own[earlier, a]
                for b in range(m):
                    own[a, b] -= weight * own[earlier, b]
                for j in range(n):
                    ahead[a, j] -= weight * ahead[earlier, j]
                    now[a, j] -= weight * now[earlier, j]
            factor = error = 0.0
            if not np.isnan(y[t, a]):
                factor = 1 / np.sqrt(own[a, a])
                error = (y[t, a] - v[a]) * factor
                likelihood -= 0.5 * (error * error + np.log(2 * np.pi * own[a, a]))
            for b in range(m):
                own[a, b] *= factor
                v[b] += error * own[a, b]
            for j in range(n):
                ahead[a, j] *= factor
                now[a, j] *= factor
                v[m + j] += error * ahead[a, j]
                means[t, j] += error * now[a, j]
        np.dot(now.T, now, drop)
        for i in range(n):
            for j in range(n):
                filtered[t, i, j] = P[i, j] - drop[i, j]
            if not filtered[t, i, i] >= kept * P[i, i]:
                return np.nan
        np.dot(ahead.T, ahead, drop)
        for i in range(n):
            x[i] = v[m + i]
            for j in range(i + 1):
                P[i, j] = P[j, i] = joint[m + i, m + j] + noise[m + i, m + j] - drop[i, j]
            if not P[i, i] >= kept * terms[m + i]:
                return np.nan
    return likelihood
