"""The Kalman filter over steps of any length, with the derivatives of its errors and of their covariances.

The model is x' = maps[k] [x, v] + w and y = sensing [x, v] + z, for known signals v and the row's kind of step k.
Matrices have a last axis that holds a value and then its slopes, as in `kernels.sampling`.

The covariance follows the filter's own square-root step. Let W whiten the errors, K be the gain, T = [W C; A - K C]
and N = [W; -K]. With K held, Z = T P T' + N R N' + [0; Q] is the covariance of (whitened error, next state's error).
K is optimal, so the blocks of dZ are the changes of the error's covariance, of the gain, and of the next P.
"""

from __future__ import annotations

from typing import Any

import numpy as np

from statefit.basics.arrays import Array
from statefit.numerics.kernels.compile import kernel
from statefit.numerics.kernels.kalman import covariance_step
from statefit.numerics.kernels.sweep import eliminate, gains

_FORGOTTEN = 1e-28  # the squared effect of the initial state, in units of `scale`, that counts as none
_LINE = 8  # numbers in a line of the cache
_PRIOR = 1e-7  # keeps an initial state that no output sees from taking up rounding errors


@kernel
def _multiply(out: Array, A: Array, B: Array, first: int, kept: float) -> None:
    """out = kept out + A B, in the columns from `first` on. `out` has a spare row, and B may have more than are used.

    A is small and B's rows are long. BLAS would spend half its time in repacking them; this takes two rows of the
    result and five of B at a time, in one pass along them.
    """
    rows, inner = A.shape
    for i in range(0, rows, 2):
        lower = min(i + 1, rows - 1)
        for k in range(0, inner, 5):
            k1, k2, k3, k4 = min(k + 1, inner - 1), min(k + 2, inner - 1), min(k + 3, inner - 1), min(k + 4, inner - 1)
            a0, a1, a2, a3, a4 = A[i, k], A[i, k1], A[i, k2], A[i, k3], A[i, k4]
            b0, b1, b2, b3, b4 = A[lower, k], A[lower, k1], A[lower, k2], A[lower, k3], A[lower, k4]
            if k4 == k3:  # past the last row of B the weights are 0
                a4 = b4 = 0.0
            if k3 == k2:
                a3 = b3 = 0.0
            if k2 == k1:
                a2 = b2 = 0.0
            if k1 == k:
                a1 = b1 = 0.0
            old = 1.0 if k else kept
            for j in range(np.uint64(first), np.uint64(B.shape[1])):
                x0, x1, x2, x3, x4 = B[k, j], B[k1, j], B[k2, j], B[k3, j], B[k4, j]
                out[i, j] = old * out[i, j] + a0 * x0 + a1 * x1 + a2 * x2 + a3 * x3 + a4 * x4
                out[i + 1, j] = old * out[i + 1, j] + b0 * x0 + b1 * x1 + b2 * x2 + b3 * x3 + b4 * x4


@kernel
def _covariance_slopes(
    stack: Array,
    noise: Array,
    sensors: Array,
    U: Array,
    white: Array,
    sees: Array,
    pull: Array,
    sensed: bool,
    dP: Array,
    Z: Array,
    work: tuple[Array, ...],
) -> None:
    """Fill Z with this step's dZ, and advance dP, the slopes of P. The last slopes are those of the sensors' noise.

    `stack` is [[C, D], [A, B]] transposed, with each entry's slopes behind it.
    Z = H + H' + ..., with H = T (T dP / 2 + dT P)'. Each product is one long multiplication from the left.
    """
    (m, n), width = sees.shape, np.uint64(Z.shape[2])
    T, N, P, dT, Y, V, H = work
    for i in range(m + n):
        at = np.uint64(i) * width
        for b in range(m):
            N[i, b] = white[i, b] if i < m else 0.0
            for a in range(m if i >= m else 0):
                N[i, b] += pull[i - m, a] * white[a, b]
        for j in range(n):
            total = 0.0 if i < m else stack[j, at]
            for b in range(m):
                total += N[i, b] * stack[j, np.uint64(b) * width]
            T[i, j] = total
            if sensed:
                for d in range(width):
                    dT[j, at + d] = 0.0 if i < m else stack[j, at + d]
                for b in range(np.uint64(m)):
                    weight = N[i, b]
                    for d in range(width):
                        dT[j, at + d] += weight * stack[j, b * width + d]
    for i in range(n):
        for j in range(n):
            total = 0.0
            for k in range(min(i, j) + 1):
                total += U[k, i] * U[k, j]
            P[i, j] = total
    start = int(np.intp(0))  # a literal would have _multiply compiled twice
    _multiply(V, T, dP, start, 0.0)
    for i in range(np.uint64(m + n)):
        for j in range(np.uint64(n)):
            for d in range(width):
                Y[j, i * width + d] = 0.5 * V[i, j * width + d]
    _multiply(Y, P, dT if sensed else stack, start if sensed else m * Z.shape[2] // _LINE * _LINE, 1.0)
    _multiply(H, T, Y, start, 0.0)
    for i in range(np.uint64(m + n)):
        for j in range(np.uint64(m)):
            for d in range(width):
                Z[i, j, d] = H[i, j * width + d] + H[j, i * width + d]
            for b in range(m):
                Z[i, j, Z.shape[2] - m + b] += N[i, b] * N[j, b] * sensors[b]
    for i in range(np.uint64(n)):
        row = i + np.uint64(m)
        for j in range(np.uint64(n)):
            column = j + np.uint64(m)
            for d in range(width):
                dP[i, j * width + d] = H[row, column * width + d] + H[column, row * width + d] + noise[i, j, d]
            for b in range(m):
                dP[i, (np.int64(j) + 1) * Z.shape[2] - m + b] += N[row, b] * N[column, b] * sensors[b]


@kernel
def _covariance_rows(Z: Array, white: Array, products: Array, count: int, out: Array, row: int) -> int:
    """Rows of [J r] for the covariance of `count` whitened errors, whose `products` are then cleared."""
    last = out.shape[1] - 1
    for a in range(len(white) if count else 0):
        for b in range(a + 1):
            if white[a, a] != 0.0 and white[b, b] != 0.0:
                weight = np.sqrt(count * (0.5 if a == b else 1.0))
                for d in range(last):
                    out[row, d] = weight * Z[a, b, d + 1]
                out[row, last] = weight * (products[a, b] / count - (a == b))
                row += 1
            products[a, b] = 0.0
    return row


def room(n: int, m: int, signals: int, free: int, width: int) -> tuple[Any, ...]:
    """The `work` of `sensitivities`. Kernels that make no arrays of their own compile much sooner."""

    def zeros(*shapes: tuple[int, ...]) -> tuple[Array, ...]:
        return tuple(map(np.zeros, shapes))

    def long(rows: int, matrices: int) -> Array:
        """Rows of so many entries with their slopes, each starting on a line of the cache; and a spare row."""
        length = -(-matrices * width // _LINE) * _LINE
        cells = np.zeros((rows + 1) * length + _LINE)
        first = -cells.ctypes.data // cells.itemsize % _LINE
        return cells[first : first + (rows + 1) * length].reshape(rows + 1, length)

    both, known = m + n, n + signals
    carried = *zeros((n, width), (n, n)), long(n, n), *zeros((n, free), (free, free + width))
    step = zeros((n, both), (both, both), (both, both), (m, m), (m, m), (m, n), (n, m), (both, n), (m, m))
    flat = long(1, both)
    ahead, stack = flat[0, : both * width].reshape(both, width), long(known, both)
    row = ahead, flat, *zeros((both + 1, width), (m, width), (both, free)), stack, *zeros((1, known), (1, free + width))
    slopes = *zeros((both, n), (both, m), (n, n)), long(n, both), long(n, both), long(both, n), long(both, both)
    return carried + step, row, zeros((m,), (m,), (m,)), np.zeros((both, m, width)), slopes


@kernel
def sensitivities(
    maps: Array,
    noises: Array,
    roots: Array,
    kinds: Array,
    sensing: Array,
    sensed: bool,
    sensors: Array,
    still: float,
    y: Array,
    v: Array,
    experiments: Array,
    starts: Array,
    basis: Array,
    scale: Array,
    work: tuple[Any, ...],
    shifts: Array,
    errors: Array,
    log_variances: Array,
    out: Array,
    places: Array,
) -> int:
    """Filter a block of rows. Returns the number of rows of `out` that were used.

    sensed: whether C has any slope. sensors: their variances, which are also their slopes along the last directions.
    still: a relative change in the covariance's root, per step, that counts as none.
    kinds: each row's entry in `maps`, `noises` and `roots`. Entry 0 is the usual step, whose noise is also the
        covariance of each initial state.
    experiments: each row's experiment, with that of the row before the block in front, and of the row after behind.
    starts: each initial state, but for a part in the span of `basis` that is eliminated by least squares, and
        whose value `shifts` gets. `scale` is each state's rough size, which the columns of `basis` have too.
    work: from `room`. It carries the filter from block to block.
    errors: gets the whitened errors; where they are spent on the initial state, what is left of them.
    log_variances: for each output, the logarithm of each error's variance is added to it.
    out: gets the rows of [J r], if there are slopes. places: then gets the row of `out` that each error has.
    """
    n, m, signals, free = maps.shape[1], len(sensing), v.shape[1], basis.shape[1]
    width, slopes = np.uint64(maps.shape[3]), maps.shape[3] > 1
    x, U, dP, X, triangle, system, joint, scratch, white, share, sees, pull, stepping, products = work[0]
    ahead, flat, passed, J, moved, stack, z, line = work[1]
    (reading, w, log_variance), Z, both = work[2], work[3], m + n
    row = count = start = int(np.intp(0))  # a literal would have the kernels that take it compiled twice
    last, settled = -1, False
    alive = remembered = True
    for t in range(len(y)):
        kind, experiment = kinds[t], experiments[t + 1]
        fresh = not settled or kind != last or experiment != experiments[t]
        for a in range(m):
            fresh |= (y[t, a] == y[t, a]) != (reading[a] == reading[a])
            reading[a] = y[t, a]
        if fresh and slopes:
            row, count = _covariance_rows(Z, white, products, count, out, row), 0
        if experiment != experiments[t]:
            alive = True
            for i in range(n):
                for d in range(width):
                    x[i, d] = starts[experiment, i, d]
                for j in range(n):
                    U[i, j] = roots[0, m + i, m + j]
                    for d in range(width):
                        dP[i, np.uint64(j) * width + d] = noises[0, i, j, d]
                for j in range(free):
                    X[i, j] = basis[i, j]
            for i in range(free):
                for j in range(triangle.shape[1]):
                    triangle[i, j] = _PRIOR if i == j else 0.0
        if fresh:
            if kind != last:
                for i in range(0 if last < 0 else m, both):
                    entries, at = sensing[i] if i < m else maps[kind, i - m], np.uint64(i) * width
                    for j in range(n + signals):
                        for d in range(width):
                            stack[j, at + d] = entries[j, d]
                    for j in range(n):
                        system[j, i] = stepping[i, j] = entries[j, 0]
            root = roots[kind]
            covariance_step(system, root, U, reading, joint, scratch)
            gains(system, root, joint, white, share, sees, pull)
            last, settled = kind, True
            for a in range(m):
                log_variance[a] = 2 * np.log(abs(joint[a, a])) if joint[a, a] != 0.0 else 0.0
            if slopes:
                _covariance_slopes(stack, noises[kind], sensors, U, white, sees, pull, sensed, dP, Z, work[4])
            for j in range(n):
                change, size = 0.0, 0.0
                for i in range(j + 1):
                    change, size = change + (joint[m + i, m + j] - U[i, j]) ** 2, size + U[i, j] ** 2
                    U[i, j] = joint[m + i, m + j]
                settled &= change <= still**2 * size
        for a in range(m):
            log_variances[a] += log_variance[a]

        # The predictions of y and x', with their slopes.
        for j in range(n + signals):
            z[0, j] = x[j, 0] if j < n else v[t, j - n]
        if slopes:
            _multiply(flat, z, stack, start, 0.0)
            _multiply(passed, stepping, x, start, 0.0)
        for i in range(m + n):
            if slopes:
                for d in range(np.uint64(1), width):
                    ahead[i, d] += passed[i, d]
            else:
                total = 0.0
                for j in range(n + signals):
                    total += z[0, j] * stack[j, i]
                ahead[i, 0] = total
        for a in range(m):
            w[a] = 0.0
            for b in range(a + 1):
                if reading[b] == reading[b]:
                    w[a] += white[a, b] * (reading[b] - ahead[b, 0])
        if slopes:
            count += 1
            for a in range(m):
                for d in range(width):
                    J[a, d] = 0.0
                for b in range(a + 1):
                    weight = white[a, b]
                    products[a, b] += w[a] * w[b]
                    for d in range(width):
                        J[a, d] += weight * ahead[b, d]
        for i in range(n):
            total = ahead[m + i, 0]
            for a in range(m):
                weight, error = pull[i, a], w[a]
                total -= weight * error
                if slopes:
                    for d in range(width):
                        ahead[m + i, d] += weight * J[a, d] + error * Z[m + i, a, d]
            if slopes:
                for d in range(width):
                    x[i, d] = ahead[m + i, d]
            x[i, 0] = total

        if alive:
            size = 0.0
            for j in range(free):
                for i in range(m + n):
                    total = 0.0
                    for k in range(n):
                        total += (sees[i, k] if i < m else system[k, i]) * X[k, j]
                    for a in range(m if i >= m else 0):
                        total += pull[i - m, a] * moved[a, j]
                    moved[i, j] = total
                for i in range(n):
                    X[i, j] = moved[m + i, j]
                    size += (X[i, j] / scale[i]) ** 2
            remembered = not size < _FORGOTTEN
        for a in range(m):
            if reading[a] == reading[a]:
                if slopes:
                    for d in range(np.uint64(1), width):
                        line[0, free + d - 1] = J[a, d]
                line[0, -1] = w[a]
                if alive:
                    for j in range(free):
                        line[0, j] = moved[a, j]
                    eliminate(triangle, line, 0)
                errors[t, a] = line[0, -1]
                if slopes:
                    for d in range(out.shape[1]):
                        out[row, d] = line[0, free + d]
                    places[t, a] = row
                    row += 1
        alive &= remembered
        if experiment != experiments[t + 2]:
            for i in range(free - 1, -1, -1):
                total = triangle[i, -1]
                for j in range(i + 1, free):
                    total -= triangle[i, j] * shifts[experiment, j]
                shifts[experiment, i] = total / triangle[i, i]
    return _covariance_rows(Z, white, products, count, out, row)
