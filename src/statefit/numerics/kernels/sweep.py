"""The predictor run over the samples, with the derivatives of its errors.

The model is x' = A x + B [u; 1] + G e, y = C x + D [u; 1] + root e, with e unit white noise. `system` is
[[C, D], [A, B]] transposed, and `noise` is [root; G] transposed, over rows of zeros. The state is known exactly
until a reading is missing; the root U of its covariance then follows the Kalman filter's own covariance step.
"""

from __future__ import annotations

import numpy as np

from statefit.basics.arrays import Array
from statefit.numerics.kernels.compile import kernel
from statefit.numerics.kernels.kalman import covariance_step

STARTS, ERRORS, JACOBIAN = 0, 1, 2  # what `sweep` is asked for
_FAINT = 1e-6  # of a free response's power: later rows tell next to nothing of the initial state


@kernel
def _add_product(out: Array, M: Array, X: Array) -> None:
    """out += M @ X, four rows of X at a time."""
    inner, width = X.shape
    for i in range(len(out)):
        for k in range(0, inner - 3, 4):
            a, b, c, d = M[i, k], M[i, k + 1], M[i, k + 2], M[i, k + 3]
            for j in range(width):
                out[i, j] += (a * X[k, j] + b * X[k + 1, j]) + (c * X[k + 2, j] + d * X[k + 3, j])
        for k in range(inner - inner % 4, inner):
            a = M[i, k]
            for j in range(width):
                out[i, j] += a * X[k, j]


@kernel
def gains(system: Array, noise: Array, joint: Array, white: Array, share: Array, sees: Array, pull: Array) -> float:
    """Unpack a covariance step, and return log det of the covariance of the errors of the readings present.

    white: from those errors to unit white ones, v. share: from e to v. sees: from x to v. pull: from v to -x'.
    """
    m, n = sees.shape
    log_det = 0.0
    for a in range(m):
        pivot = joint[a, a]
        inverse = 1.0 / pivot if pivot != 0.0 else 0.0
        log_det += 2 * np.log(abs(pivot)) if pivot != 0.0 else 0.0
        for b in range(a + 1):
            total = 1.0 if a == b else 0.0
            for c in range(b, a):
                total -= joint[c, a] * white[c, b]
            white[a, b] = total * inverse
        for j in range(m):
            share[a, j] = 0.0
            for b in range(a + 1):
                share[a, j] += white[a, b] * noise[j, b]
        for i in range(n):
            sees[a, i], pull[i, a] = 0.0, -joint[a, m + i]
            for b in range(a + 1):
                sees[a, i] += white[a, b] * system[i, b]
    return log_det


@kernel
def _varying(
    dx: Array,
    spare: Array,
    rows: Array,
    A: Array,
    sees: Array,
    pull: Array,
    share: Array,
    columns: Array,
    signal: Array,
) -> None:
    """Fill `rows` with the derivatives of the whitened prediction, and advance dx, those of the state."""
    m, n = sees.shape
    _add_product(rows, sees, dx)
    for j in range(columns.shape[1]):
        for i in range(n):
            if columns[i, j] >= 0:
                spare[i, n + columns[i, j]] = signal[j]
        for i in range(m):
            if columns[n + i, j] >= 0:
                for a in range(m):
                    rows[a, n + columns[n + i, j]] += share[a, i] * signal[j]
    _add_product(spare, A, dx)
    _add_product(spare, pull, rows)


@kernel
def _invariant(
    dx: Array,
    spare: Array,
    rows: Array,
    Ft: Array,
    sees: Array,
    noise: Array,
    share: Array,
    columns: Array,
    signal: Array,
) -> None:
    """The same where the gain never changes, at m / n of the cost.

    Each signal then passes through one filter, sees (zI - F)^-1, whichever state it pushes. dx[i, b (s + 1) + j]
    is the answer of output b to signal j of s pushing state i; the place after the last is for the initial state.
    """
    (m, n), s = sees.shape, columns.shape[1]
    for a in range(m):
        for b in range(m):
            weight, at = share[a, b], b * (s + 1)
            if abs(weight) > 1e-14:
                for i in range(n):
                    rows[a, i] += weight * dx[i, at + s]
                    for j in range(s):
                        if columns[i, j] >= 0:
                            rows[a, n + columns[i, j]] += weight * dx[i, at + j]
                for c in range(m):
                    for j in range(s):
                        if columns[n + c, j] >= 0:
                            total = signal[j] if b == c else 0.0
                            for i in range(n):
                                total -= dx[i, at + j] * noise[c, m + i]
                            rows[a, n + columns[n + c, j]] += weight * total
    for i in range(n):
        for b in range(m):
            for j in range(s):
                spare[i, b * (s + 1) + j] = sees[b, i] * signal[j]
    _add_product(spare, Ft, dx)


@kernel
def eliminate(triangle: Array, out: Array, row: int) -> None:
    """Rotate a row of `out` into `triangle`, so that its entries for the initial state become zero."""
    for i in range(len(triangle)):
        if out[row, i] != 0.0:
            size = np.sqrt(triangle[i, i] ** 2 + out[row, i] ** 2)
            cos, sin = triangle[i, i] / size, out[row, i] / size
            for j in range(out.shape[1]):
                upper, lower = triangle[i, j], out[row, j]
                triangle[i, j], out[row, j] = cos * upper + sin * lower, cos * lower - sin * upper


@kernel
def sweep(
    task: int,
    system: Array,
    noise: Array,
    white_C: Array,
    transition: Array,
    invariant: bool,
    z: Array,
    edges: Array,
    starts: Array,
    weights: Array,
    first: int,
    last: int,
    x: Array,
    U: Array,
    carried: Array,
    triangle: Array,
    V: Array,
    columns: Array,
    out: Array,
    expected: Array,
) -> float:
    """Run rows first..last of z = [u, y], and return the sum of the log dets of the errors' covariances.

    x, U, `carried` (derivatives of the state) and `triangle` carry over between calls. `starts` is each
    experiment's initial state. `transition` is (A - K C)' if the gain is `invariant`, else A.

    STARTS: fit `starts` by least squares.
    ERRORS: out[t] is the estimate of e, the squared size of the whitened error, and its number of readings.
        `expected` gains the covariance that those estimates should have.
    JACOBIAN: out[(t - first) m + a] is a row of [initial state, J, r], with the first part eliminated. Signal j
        of [V x, u, 1, e] moves entry i of [x', y] by parameter columns[i, j].
    """
    (m, n), q, s, width = white_C.shape, len(V), columns.shape[1], out.shape[1]
    p = z.shape[1] - m
    joint, scratch = np.zeros((m + n, m + n)), np.zeros((m + n, m + n))
    white, share, sees, pull = np.zeros((m, m)), np.zeros((m, m)), np.zeros((m, n)), np.zeros((n, m))
    signal, ahead, v, y = np.ones(q + p + 1 + m), np.zeros(m + n), np.zeros(m), np.zeros(m)
    dx, spare, rows = carried, np.zeros(carried.shape), np.zeros((m, width))
    # The columns of dx that belong to the initial state.
    own, stride, owned = (s, s + 1, m) if invariant else (0, 1, n)
    experiment = 0
    while edges[experiment + 1] <= first:
        experiment += 1
    steady, alive, log_det, total_log_det = False, True, 0.0, 0.0
    t, seen = first, 0.0
    while t < last:
        if t == edges[experiment]:
            alive, seen = True, 0.0
            for i in range(n):
                x[i] = starts[experiment, i]
                for j in range(n):
                    U[i, j] = 0.0
                if task != ERRORS:
                    for j in range(width):
                        triangle[i, j] = 1e-10 if i == j else 0.0
                    for j in range(dx.shape[1]):
                        dx[i, j] = 0.0
                    for b in range(owned):
                        dx[i, own + b * stride] = white_C[b, i] if invariant else 1.0 * (i == b)
        present = 0
        for j in range(m):
            y[j] = z[t, p + j]
            present += y[j] == y[j]
        if present < m or not steady:
            spread = 0.0
            for i in range(n):
                for j in range(n):
                    spread += U[i, j] ** 2
            if spread < 1e-9:
                for i in range(n):
                    for j in range(n):
                        U[i, j] = 0.0
            steady = present == m and spread < 1e-9
            covariance_step(system, noise, U, y, joint, scratch)
            log_det = gains(system, noise, joint, white, share, sees, pull)
            for i in range(n):
                for j in range(n):
                    U[i, j] = joint[m + i, m + j]
        total_log_det += log_det

        for j in range(m + n):
            ahead[j] = system[n + p, j]
        for i in range(n + p):
            weight = x[i] if i < n else z[t, i - n]
            for j in range(m + n):
                ahead[j] += weight * system[i, j]
        size = 0.0
        for a in range(m):
            y[a] = y[a] - ahead[a] if y[a] == y[a] else 0.0
            total = 0.0
            for b in range(a + 1):
                total += white[a, b] * y[b]
            v[a] = total
            size += total * total
        for j in range(m):
            total = 0.0
            for a in range(m):
                total += share[a, j] * v[a]
            signal[q + p + 1 + j] = total

        if task == ERRORS:
            out[t, m], out[t, m + 1] = size, present
            for j in range(m):
                out[t, j] = signal[q + p + 1 + j]
                if steady:
                    expected[j, j] += 1.0
                else:
                    for i in range(m):
                        for a in range(m):
                            expected[i, j] += share[a, i] * share[a, j]
        else:
            for j in range(q):
                signal[j] = 0.0
                for i in range(n):
                    signal[j] += V[j, i] * x[i]
            for j in range(p):
                signal[q + j] = z[t, j]
            for a in range(m):
                for j in range(width):
                    rows[a, j] = 0.0
            for i in range(n):
                for j in range(dx.shape[1]):
                    spare[i, j] = 0.0
            if invariant:
                _invariant(dx, spare, rows, transition, white_C, noise, share, columns, signal)
            else:
                _varying(dx, spare, rows, transition, sees, pull, share, columns, signal)
            for i in range(n):
                for j in range(dx.shape[1]):
                    dx[i, j] = spare[i, j]
            weight = np.sqrt(weights[t]) if len(weights) else 1.0
            for a in range(m):
                row = (t - first) * m + a if task == JACOBIAN else 0
                rows[a, width - 1] = v[a]
                for j in range(width):
                    out[row, j] = weight * rows[a, j]
                if alive:
                    eliminate(triangle, out, row)
            if alive and t % 16 == 0:
                spread = 0.0
                for i in range(n):
                    for b in range(owned):
                        spread += dx[i, own + b * stride] ** 2
                seen = max(seen, spread)
                alive = not spread < (_FAINT * seen if task == STARTS else 1e-28)
                for i in range(0 if alive else n):
                    for b in range(owned):
                        dx[i, own + b * stride] = 0.0

        for i in range(n):
            total = ahead[m + i]
            for a in range(m):
                total -= pull[i, a] * v[a]
            x[i] = total
        t = edges[experiment + 1] if task == STARTS and not alive else t + 1
        if t == edges[experiment + 1]:
            for i in range(n - 1 if task == STARTS else -1, -1, -1):
                x[i] = triangle[i, width - 1]
                for j in range(i + 1, n):
                    x[i] -= triangle[i, j] * x[j]
                x[i] /= triangle[i, i]
                starts[experiment, i] += x[i]
            experiment += 1
    return total_log_det
