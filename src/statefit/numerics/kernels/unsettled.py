"""The filter and smoother on covariances rather than roots, for large models whose gaps never let the gain settle.

A step is then a few matrix products, where the root takes hundreds of rotations. But differences of covariances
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
    covariances: Array,
    news: Array,
    errors: Array,
) -> float:
    """Filter the rows of y under [y, x'] = x @ W + pushes + noise of covariance `noise`. Returns the log-likelihood.

    The predicted state `x` and its covariance `P` are carried on; each row's filtered ones are written to `means` and
    `covariances`. `least` is each sensor's own variance. Returns NaN once a variance is less than the share `kept` of
    the terms that it comes from.

    Where `news` has rows, the predicted ones are written instead, for `smooth`. Then `errors` gets the whitened errors,
    news[t, 0] how they depend on the state's error, and news[t, 1] their covariance with the next state.
    """
    n, size = W.shape
    m, likelihood, smoothing = size - n, 0.0, len(news) > 0
    seen, joint, v, terms = np.empty((n, size)), np.empty((size, size)), np.empty(size), np.empty(size)
    own, ahead, now, drop = np.empty((m, m)), np.empty((m, n)), np.empty((m, n)), np.empty((n, n))
    for t in range(len(y)):
        if smoothing:
            now, ahead = news[t, 0], news[t, 1]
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
                ahead[a, j], now[a, j] = joint[a, m + j] + noise[a, m + j], W[j, a] if smoothing else seen[j, a]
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
            if smoothing:
                errors[t, a] = error
            else:
                for j in range(n):
                    means[t, j] += error * now[a, j]
        if not smoothing:
            np.dot(now.T, now, drop)
        for i in range(n):
            for j in range(n):
                covariances[t, i, j] = P[i, j] if smoothing else P[i, j] - drop[i, j]
            if not covariances[t, i, i] >= kept * P[i, i]:
                return np.nan
        np.dot(ahead.T, ahead, drop)
        for i in range(n):
            x[i] = v[m + i]
            for j in range(i + 1):
                P[i, j] = P[j, i] = joint[m + i, m + j] + noise[m + i, m + j] - drop[i, j]
            if not P[i, i] >= kept * terms[m + i]:
                return np.nan
    return likelihood


@kernel
def smooth(
    A: Array, kept: float, news: Array, errors: Array, r: Array, N: Array, means: Array, covariances: Array
) -> bool:
    """Turn predicted `means` and `covariances` P into smoothed ones: P r is added, and P N P taken away.

    `r` and `N` are carried back from the row after the last (Bryson and Frazier's smoother, which inverts nothing).
    Returns False once a variance is less than the share `kept` of its terms.
    """
    n, m = len(A), errors.shape[1]
    # The rows of `both` give (the next state's error, the whitened errors) from this state's error.
    both, weighed, later, terms = np.empty((n + m, n)), np.empty((n + m, n)), np.empty(n + m), np.empty(n)
    L, NL, half, drop = both[:n], weighed[:n], np.empty((n, n)), np.empty((n, n))
    for t in range(len(means) - 1, -1, -1):
        sees, P = news[t, 0], covariances[t]
        np.dot(news[t, 1].T, sees, drop)
        for i in range(n):
            later[i], r[i] = r[i], 0.0
            for j in range(n):
                L[i, j] = A[i, j] - drop[i, j]
        for a in range(m):
            later[n + a] = errors[t, a]
            for j in range(n):
                both[n + a, j] = weighed[n + a, j] = sees[a, j]
        for i in range(n + m):
            weight = later[i]
            for j in range(n):
                r[j] += weight * both[i, j]
        np.dot(N, L, NL)
        np.dot(both.T, weighed, N)
        np.dot(N, P, half)
        np.dot(P, half, drop)
        for j in range(n):
            terms[j] = P[j, j]
        for i in range(n):
            weight, variance = r[i], N[i, i]
            for j in range(n):
                entry = P[i, j]
                means[t, j] += weight * entry
                terms[j] += variance * entry * entry
                P[i, j] = entry - 0.5 * (drop[i, j] + drop[j, i])
        for j in range(n):
            if not P[j, j] >= kept * terms[j]:
                return False
    return True
