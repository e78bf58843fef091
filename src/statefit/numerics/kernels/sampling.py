"""The exponential of a continuous-time system over many steps, with its derivatives.

Matrices have a last axis that holds a value and then its slopes. Loops run along that axis, so that they vectorise.
"""

from __future__ import annotations

from math import prod

import numpy as np

from statefit.basics.arrays import Array
from statefit.numerics.kernels.compile import kernel

_JITTER = 1e-13  # added to a covariance's diagonal, relatively, so that rounding leaves it definite
_MOST_TERMS = 24
_NEGLIGIBLE = 1e-17  # a term of a series, beside the first


@kernel
def _product(out: Array, X: Array, Y: Array, transposed: bool) -> None:
    """out = X Y, or X Y', by the product rule. Only as many columns of X are used as it has rows."""
    n, width = len(X), np.uint64(X.shape[2])
    for i in range(n):
        for j in range(out.shape[1]):
            total = 0.0
            if width > 1:
                for d in range(width):
                    out[i, j, d] = 0.0
            for k in range(n):
                row, column = (j, k) if transposed else (k, j)
                x, y = X[i, k, 0], Y[row, column, 0]
                total += x * y
                if width > 1:
                    for d in range(width):
                        out[i, j, d] += x * Y[row, column, d] + y * X[i, k, d]
            out[i, j, 0] = total


@kernel
def _sum_series(out: Array, terms: Array, x: float, count: int) -> None:
    """out = the sum of terms[k] x^k, for flat arrays."""
    for d in range(len(out)):
        out[d] = terms[0, d]
    power = 1.0
    for k in range(1, count):
        power *= x
        for d in range(len(out)):
            out[d] += power * terms[k, d]


def exponentials(
    rates: Array, intensity: Array, unit: float, reach: float, steps: Array, maps: Array, noises: Array
) -> None:
    """Fill `maps` and `noises` for each of the `steps`; see `numerics.sampling.sampled`.

    Each step is halved until it is within `unit`, where Taylor's series is quick, and then doubled again.
    `reach` bounds the size of A times `unit`.
    """
    # Kernels that make and reshape no arrays compile much sooner.
    n, given, _ = rates.shape
    most = min(max(17, n + 9), _MOST_TERMS)
    series, spreads = np.zeros((most + 1, *maps.shape[1:])), np.zeros((most + 2, *noises.shape[1:]))
    series[1, :, :given], spreads[1] = rates * unit, intensity * unit
    flat = [each.reshape(len(each), prod(each.shape[1:])) for each in (series, spreads, maps, noises)]
    _exponentials(rates, unit, reach, steps, maps, noises, series, spreads, *flat)


@kernel
def _exponentials(
    rates: Array,
    unit: float,
    reach: float,
    steps: Array,
    maps: Array,
    noises: Array,
    series: Array,
    spreads: Array,
    flat_series: Array,
    flat_spreads: Array,
    flat_maps: Array,
    flat_noises: Array,
) -> None:
    """`series` and `spreads` come with their second terms, and have room for products after their last."""
    n, given, width = rates.shape
    columns, most = maps.shape[2], len(series) - 1
    ramps, plain = columns - given, n < 0  # a literal False would have _product compiled twice
    wide, left, both = series[most], spreads[most], spreads[most + 1]
    for i in range(n):
        series[0, i, i, 0] = 1.0
    for k in range(2, most):
        _product(wide, rates, series[k - 1], plain)
        _product(left, rates, spreads[k - 1], plain)
        for i in range(n):
            for j in range(columns):
                for d in range(width):
                    series[k, i, j, d] = (
                        series[1, i, j - given + n, d] if k == 2 and j >= given else wide[i, j, d]
                    ) * (unit / k)
            for j in range(n):
                for d in range(width):
                    spreads[k, i, j, d] = (left[i, j, d] + left[j, i, d]) * (unit / k)
    for at in range(len(steps)):
        step, doublings, E, Q = steps[at], 0, maps[at], noises[at]
        while step > unit:
            step, doublings = step / 2, doublings + 1
        # Noise reaches the end of a chain of n states only in the term 2 n - 1.
        count, size = 1, 1.0
        while count < most and (size > _NEGLIGIBLE or count < 2 * n + 2):
            count, size = count + 1, size * 2 * reach * step / unit / count
        _sum_series(flat_maps[at], flat_series, step / unit, count)
        _sum_series(flat_noises[at], flat_spreads, step / unit, count)
        for _ in range(doublings):
            _product(left, E, Q, plain)
            _product(both, left, E, not plain)
            _product(wide, E, E, plain)
            for i in range(n):
                for j in range(n):
                    for d in range(width):
                        Q[i, j, d] += both[i, j, d]
                for j in range(ramps):
                    for d in range(width):
                        wide[i, given + j, d] += step * E[i, n + j, d]
                for j in range(columns):
                    for d in range(width):
                        E[i, j, d] = wide[i, j, d] + (E[i, j, d] if j >= n else 0.0)
            step *= 2


@kernel
def noise_roots(noises: Array, sensors: Array, roots: Array) -> None:
    """The triangular root of (z, w) for each step, from the root of z and Cholesky's of each w."""
    m, n = len(sensors), noises.shape[1]
    for at in range(len(roots)):
        for i in range(m + n):
            for j in range(m + n):
                roots[at, i, j] = sensors[i, j] if i < m and j < m else 0.0
        for i in range(n):
            for j in range(i, n):
                rest = noises[at, i, j, 0] * (1 + _JITTER * (i == j))
                for k in range(i):
                    rest -= roots[at, m + k, m + i] * roots[at, m + k, m + j]
                if i == j and not rest > 0.1 * _JITTER * noises[at, i, i, 0]:
                    break
                roots[at, m + i, m + j] = np.sqrt(rest) if i == j else rest / roots[at, m + i, m + i]
