"""Least squares under coloured noise, on signals that are the rows of one array.

The noise is v = x[0] + e, with x' = F x + K e. F has -ar in its first column and ones above its diagonal, and
K = ma - ar. Both polynomials are padded to three coefficients.
"""

from __future__ import annotations

import numpy as np

from statefit.basics.arrays import Array
from statefit.numerics.kernels.compile import kernel, summing


@kernel
def noise_gains(ar: Array, ma: Array, read: Array, edges: Array, gains: Array, work: Array) -> float:
    """The Kalman filter of the noise, begun as long before each experiment as the record lasts.

    Returns the sum of the log variances. gains[t] is the gain, then one over the error's standard deviation; all
    zero where there is no reading. `work` is room for four 3 by 3 matrices.
    """
    f0, f1, f2, k0, k1, k2 = -ar[0], -ar[1], -ar[2], ma[0] - ar[0], ma[1] - ar[1], ma[2] - ar[2]
    log_det, product, P0, power, added, squared = 0.0, 1.0, work[0], work[1], work[2], work[3]
    size, time = len(P0), 1
    for i in range(size):
        for j in range(size):
            P0[i, j] = (ma[i] - ar[i]) * (ma[j] - ar[j])
            power[i, j] = -ar[i] if j == 0 else 1.0 * (j == i + 1)
    while time <= len(read):
        for i in range(size):
            for j in range(size):
                added[i, j], squared[i, j] = P0[i, j], 0.0
                for a in range(size):
                    squared[i, j] += power[i, a] * power[a, j]
                    added[i, j] += power[i, a] * (
                        P0[a, 0] * power[j, 0] + P0[a, 1] * power[j, 1] + P0[a, 2] * power[j, 2]
                    )
        P0, power, added, squared, time = added, squared, P0, power, 2 * time
    for experiment in range(len(edges) - 1):
        p00, p01, p02, p11, p12, p22 = P0[0, 0], P0[0, 1], P0[0, 2], P0[1, 1], P0[1, 2], P0[2, 2]
        for t in range(edges[experiment], edges[experiment + 1]):
            if read[t] and p00 + p11 + p22 < 1e-12:
                gains[t, 0], gains[t, 1], gains[t, 2], gains[t, 3] = k0, k1, k2, 1.0
                continue
            h0, h1, h2 = f0 * p00 + p01, f1 * p00 + p02, f2 * p00
            variance = p00 + 1 if p00 > 0 else 1.0
            inverse = 1 / variance if read[t] else 0.0
            g0, g1, g2 = (h0 + k0) * inverse, (h1 + k1) * inverse, (h2 + k2) * inverse
            p00, p01, p02, p11, p12, p22 = (
                f0 * (h0 + p01) + p11 + k0 * k0 - g0 * g0 * variance,
                f1 * h0 + f0 * p02 + p12 + k0 * k1 - g0 * g1 * variance,
                f2 * h0 + k0 * k2 - g0 * g2 * variance,
                f1 * (h1 + p02) + p22 + k1 * k1 - g1 * g1 * variance,
                f2 * h1 + k1 * k2 - g1 * g2 * variance,
                f2 * h2 + k2 * k2 - g2 * g2 * variance,
            )
            gains[t, 0], gains[t, 1], gains[t, 2], gains[t, 3] = g0, g1, g2, np.sqrt(inverse)
            product *= variance if read[t] else 1.0
            if product > 1e200:
                log_det, product = log_det + np.log(product), 1.0
    return log_det + np.log(product)


@kernel
def whiten(ar: Array, gains: Array, edges: Array, signals: Array) -> None:
    """Replace each signal by its prediction errors over their standard deviations."""
    f0, f1, f2 = -ar[0], -ar[1], -ar[2]
    for row in range(0, len(signals), 2):  # two at a time, since each step of one must wait for its last
        a, b = signals[row], signals[min(row + 1, len(signals) - 1)]
        for experiment in range(len(edges) - 1):
            x0 = x1 = x2 = z0 = z1 = z2 = 0.0
            for t in range(np.uint64(edges[experiment]), np.uint64(edges[experiment + 1])):
                v, w = a[t] + 1e-100, b[t] + 1e-100  # keeps a decaying state out of the slow subnormal numbers
                g0, g1, g2, scale = gains[t, 0], gains[t, 1], gains[t, 2], gains[t, 3]
                a[t], b[t], h0, h1, h2 = (v - x0) * scale, (w - z0) * scale, f0 - g0, f1 - g1, f2 - g2
                x0, x1, x2 = h0 * x0 + (x1 + g0 * v), h1 * x0 + (x2 + g1 * v), h2 * x0 + g2 * v
                z0, z1, z2 = h0 * z0 + (z1 + g0 * w), h1 * z0 + (z2 + g1 * w), h2 * z0 + g2 * w


@summing
def _dot(a: Array, b: Array) -> float:
    total = 0.0
    for t in range(len(a)):
        total += a[t] * b[t]
    return total


@kernel
def project(M: Array, done: int, basis: int, own: int, edges: Array, R: Array) -> None:
    """Modified Gram-Schmidt on the rows of M after the first `done`, against its first `basis` rows.

    Those among the `basis` are also normalised, or become zero if the earlier ones explain them. The first `own`
    count as a separate signal in each experiment. R[experiment, i, j] is how much of row i there was in row j.
    """
    for j in range(done, len(M)):
        size = _dot(M[j], M[j]) if j < basis else 0.0
        for i in range(j + 1 if j < basis else basis):
            for part in range(len(edges) - 1 if i < own else 1):
                first, last = (edges[part], edges[part + 1]) if i < own else (0, M.shape[1])
                a, b = M[i, first:last], M[j, first:last]
                share = _dot(a, b)
                if i == j:
                    share = np.sqrt(share) if share > 1e-18 * size + 1e-120 else 0.0
                    factor = 1 / share if share else 0.0
                    for t in range(len(b)):
                        b[t] *= factor
                else:
                    for t in range(len(b)):
                        b[t] -= share * a[t]
                R[part, i, j] = share


@kernel
def coefficients(R: Array, own: int, basis: int, out: Array) -> None:
    """The regression of row `basis` on the rows before it, as out[experiment, row], from the R of `project`."""
    for experiment in range(len(out)):
        for i in range(basis - 1, -1, -1):
            part = experiment if i < own else 0
            total = R[part, i, basis]
            for j in range(i + 1, basis):
                total -= R[part, i, j] * out[experiment, j]
            out[experiment, i] = total / R[part, i, i] if R[part, i, i] else 0.0
