"""The square-root Kalman recursions. `statefit.numerics.kalman` sets them up and explains the scheme.

A root of a covariance P is any U with U' U = P. Loops run along rows, so that they vectorise.
"""

from __future__ import annotations

import numpy as np

from statefit.basics.arrays import Array
from statefit.numerics.kernels.compile import kernel

_SETTLED = 1e-12  # a relative change in a root, per step, that counts as none
_PATIENCE = 3  # wild readings in a row, after which they are a real change and are followed


@kernel
def _fold(U: Array, rows: Array, count: int) -> None:
    """Make the upper triangular U a root of U'U + X'X, where X is rows[:count], which is used up.

    Rotations skip zeros and, unlike reflections, keep small rows accurate beside those of a diffuse prior.
    """
    size = np.uint64(len(U))
    for i in range(size):
        pivot = U[i, i]
        square = pivot * pivot
        for k in range(count):
            entry = rows[k, i]
            if entry * entry > 0.0:
                square += entry * entry
                norm = np.sqrt(square)
                cos, sin, pivot = pivot / norm, entry / norm, norm
                for j in range(i + np.uint64(1), size):
                    upper, lower = U[i, j], rows[k, j]
                    U[i, j], rows[k, j] = cos * upper + sin * lower, cos * lower - sin * upper
        U[i, i] = pivot


@kernel
def covariance_step(W: Array, noise: Array, prior: Array, y: Array, joint: Array, rows: Array) -> None:
    """Fill `joint` with the triangular root of (y, x', s), where (x, u) has the error s @ prior."""
    q, width, size = len(prior), len(noise), len(joint)
    for i in range(size):
        for j in range(size):
            joint[i, j] = noise[i, j] if i < width and j < width else 0.0
    count = int(np.intp(0))  # a literal would have _fold compiled twice
    for i in range(len(y)):
        if np.isnan(y[i]):
            for j in range(size):
                rows[count, j], joint[i, j] = joint[i, j], 0.0
            count += 1
            for k in range(i):
                joint[k, i] = 0.0
    # In this order, what the rotations leave of s is already triangular.
    for k in range(q - 1, -1, -1):
        for j in range(size):
            rows[count, j] = 1.0 if j == width + k else 0.0
        for i in range(k, q):
            weight = prior[k, i]
            for j in range(width):
                rows[count, j] += weight * W[i, j]
        count += 1
    for i in range(len(y)):
        if np.isnan(y[i]):
            for k in range(count):
                rows[k, i] = 0.0
    _fold(joint, rows, count)


@kernel
def forward(
    kinds: Array,
    maps: Array,
    noises: Array,
    scale: Array,
    gate: float,
    y: Array,
    u: Array,
    input_std: Array,
    x: Array,
    U: Array,
    streak: Array,
    pattern: Array,
    joint: Array,
    rows: Array,
    means: Array,
    shifts: Array,
    index: Array,
    priors: Array,
    steps: Array,
) -> tuple[int, float]:
    """Filter the rows of y and u. Returns the number of distinct steps and the log-likelihood.

    Row t has the W and the noise of entry kinds[t] in `maps` and `noises`; entry 0, if `kinds` is empty.
    Carried from call to call: the predicted state `x` and its root `U`; each sensor's `streak` of wild
    readings; and the `pattern` of gaps for which `joint` still holds (NaN unless the root has settled).
    Written per row: the predicted (x, u) in `means`, the filtered s in `shifts`, and the `index` of its entry
    in `priors` and `steps`. Readings further than `gate` standard deviations out become NaN in y.
    """
    m, n, p, size = y.shape[1], len(x), u.shape[1], len(joint)
    q = n + input_std.shape[1]
    v = np.empty(size)
    count, likelihood, constant = 0, 0.0, 0.0
    t, checked, kind = 0, gate == np.inf, 0
    while t < len(y):
        if len(kinds) and kinds[t] != kind:
            kind, pattern[0] = kinds[t], np.nan
        for j in range(size):
            v[j] = maps[kind, n + p, j] if j < m + n else 0.0
        for i in range(n + p):
            weight = x[i] if i < n else u[t, i - n]
            if i < q:
                means[t, i] = weight
            for j in range(m + n):
                v[j] += weight * maps[kind, i, j]
        fresh = False
        for i in range(m + q - n):
            mark = 1.0 * np.isnan(y[t, i]) if i < m else input_std[t, i - m]
            fresh |= mark != pattern[i]
            pattern[i] = mark
        if fresh:
            at = min(count, len(priors) - 1)
            for i in range(q):
                for j in range(q):
                    priors[at, i, j] = U[i, j] if i < n and j < n else 0.0
                if i >= n:
                    priors[at, i, i] = input_std[t, i - n]
            covariance_step(maps[kind], noises[kind], priors[at], y[t], joint, rows)
        if not checked:
            for i in range(m):
                variance = 0.0
                for k in range(i + 1):
                    variance += joint[k, i] ** 2
                if (y[t, i] - v[i]) ** 2 > gate**2 * variance:
                    streak[i] += 1
                    if streak[i] <= _PATIENCE:
                        y[t, i], checked = np.nan, True
                elif (y[t, i] - v[i]) ** 2 < (gate / 2) ** 2 * variance:  # a change has been caught up with
                    streak[i] = 0
            if checked:
                continue
        if fresh:
            constant = 0.0
            for i in range(m):
                if joint[i, i] != 0.0:
                    constant -= 0.5 * np.log(2 * np.pi * joint[i, i] ** 2)
            for i in range(steps.shape[1]):
                for j in range(steps.shape[1]):
                    steps[count, i, j] = joint[m + i, m + j]
            for j in range(n):
                change, square = 0.0, scale[j] ** 2
                for i in range(j + 1):
                    change += (joint[m + i, m + j] - U[i, j]) ** 2
                    square += U[i, j] ** 2
                    U[i, j] = joint[m + i, m + j]
                if not change <= _SETTLED**2 * square:
                    pattern[0] = np.nan
            count += 1
        likelihood += constant
        for i in range(m):
            if joint[i, i] != 0.0:
                error = (y[t, i] - v[i]) / joint[i, i]
                likelihood -= 0.5 * error * error
                for j in range(np.uint64(i + 1), np.uint64(size)):
                    v[j] += error * joint[i, j]
        for i in range(n):
            x[i] = v[m + i]
        for i in range(shifts.shape[1]):
            shifts[t, i] = v[m + n + i]
        index[t] = count - 1
        t, checked = t + 1, gate == np.inf
    return count, likelihood


@kernel
def backward(steps: Array, index: Array, shifts: Array, later: Array) -> None:
    """Turn filtered `shifts` into smoothed ones. `later` carries the shift of the row after the last."""
    n, q = len(later), shifts.shape[1]
    for t in range(len(shifts) - 1, -1, -1):
        step = index[t]
        for i in range(n):
            weight = later[i]
            for j in range(q):
                shifts[t, j] += weight * steps[step, i, n + j]
        for i in range(n):
            later[i] = shifts[t, i]


@kernel
def backward_roots(steps: Array, index: Array, later: Array, roots: Array, used: Array) -> int:
    """The smoothed root of the next row's s, stored only where it changes. Returns how many there are.

    `index` comes in as each row's step and leaves as its entry in `roots`; `used` is each entry's step.
    `later` carries the root from call to call.
    """
    n, q = len(later), steps.shape[1] - len(later)
    root, rows = np.zeros((q, q)), np.zeros((n, q))
    count, settled = 0, False
    for t in range(len(index) - 1, -1, -1):
        step = index[t]
        if not (settled and step == used[count - 1]):
            for k in range(n):
                for j in range(n):
                    roots[count, k, j] = later[k, j]
                for j in range(q):
                    rows[k, j] = 0.0
                for i in range(k, n):
                    weight = later[k, i]
                    for j in range(q):
                        rows[k, j] += weight * steps[step, i, n + j]
            for i in range(q):
                for j in range(q):
                    root[i, j] = steps[step, n + i, n + j]
            _fold(root, rows, n)
            settled = True
            for i in range(n):
                for j in range(i, n):
                    settled &= abs(root[i, j] - later[i, j]) <= _SETTLED * root[j, j]
                    later[i, j] = root[i, j]
            used[count] = step
            count += 1
        index[t] = count - 1
    return count


@kernel
def shift(means: Array, shifts: Array, index: Array, priors: Array) -> None:
    """means[t] += shifts[t] @ priors[index[t]]."""
    q = means.shape[1]
    for t in range(len(means)):
        step = index[t]
        for i in range(q):
            weight = shifts[t, i]
            for j in range(q):
                means[t, j] += weight * priors[step, i, j]
