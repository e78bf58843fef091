"""Responses of bare matrices, real or complex."""

from __future__ import annotations

import numpy as np
from scipy.linalg import lapack

from statefit.basics.arrays import Array

_BLOCK = 16_384  # samples whose states are held at once
_BAND = 2**14  # entries of A that the band repeats: they then stay in the cache
SHORT = 20_000  # rows, up to which the kernel would save a millisecond or so


def observability(A: Array, C: Array, count: int) -> Array:
    """C, CA, CA^2, ... as (count, outputs, states)."""
    terms, power = C[None], A
    while len(terms) < count:
        terms = np.concatenate([terms, terms[: count - len(terms)] @ power])
        power = power @ power
    return terms[:count]


def markov(A: Array, B: Array, C: Array, D: Array, count: int) -> Array:
    """D, CB, CAB, ... as (count, outputs, inputs)."""
    return np.concatenate([D[None], observability(A, C, count) @ B])[:count]


def states(A: Array, pushes: Array, x0: Array) -> Array:
    """x[0], ..., x[T] of x[t + 1] = A x[t] + pushes[t]."""
    from statefit.numerics.kernels.recursion import propagate

    path = np.empty((len(pushes) + 1, len(A)), np.result_type(A, pushes, x0, float))
    path[0], path[1:] = x0, pushes
    propagate(np.array(A, path.dtype, order="C"), path)
    return path


def short_states(A: Array, pushes: Array, x0: Array) -> Array:
    """The same, for real numbers and any leading axes, as a banded triangular system.

    A row takes up to three times as long as in the kernel, but nothing is compiled or loaded.
    """
    *lead, count, n = pushes.shape
    path = np.concatenate([x0[..., None, :], pushes], axis=-2, dtype=float).reshape(-1, count + 1, n)
    rows, (i, j), column = max(min(count, _BAND // n**2), 1), np.indices((n, n)), np.zeros((n, 2 * n))
    column[j, n + i - j] = -A
    band = np.tile(column, (rows + 1, 1)).T
    for start in range(0, count, rows):
        part = path[:, start : start + rows + 1]
        known = part.reshape(len(path), -1).T
        part[:] = lapack.dtbtrs(band[:, : len(known)], known, "L", diag="U")[0].T.reshape(part.shape)
    return path.reshape(*lead, count + 1, n)


def simulate(A: Array, B: Array, C: Array, D: Array, u: Array, x0: Array, drift: Array | float = 0.0) -> Array:
    """The outputs, (time, outputs), in memory that does not grow with the order."""
    y = np.empty((len(u), len(C)), np.result_type(A, B, C, D, u, x0, float))
    run = short_states if len(A) and len(u) <= SHORT and y.dtype == float else states
    with np.errstate(over="ignore", invalid="ignore"):
        for start in range(0, len(u), _BLOCK):
            block = u[start : start + _BLOCK]
            path = run(A, block @ B.T + drift, x0)
            y[start : start + _BLOCK], x0 = path[:-1] @ C.T + block @ D.T, path[-1]
    return y


def delayed(u: Array, delay: Array, fill: float = 0.0) -> Array:
    """Each column of `u` moved `delay` rows later, with `fill` before it."""
    if not delay.any():
        return u
    moved = np.full_like(u, fill)
    for channel, lag in enumerate(delay):
        moved[lag:, channel] = u[: max(len(u) - lag, 0), channel]
    return moved


def unstable(A: Array) -> bool:
    """Whether a pole is on or outside the unit circle. A small power of A rules that out sooner than its poles do."""
    power = A
    for _ in range(5):
        if not 1 <= (size := np.vdot(power, power).real) < 1e6:
            break
        power = (square := power @ power) @ square
    return not size < 1 and spectral_radius(A) >= 1


def spectral_radius(A: Array) -> float:
    return float(abs(np.linalg.eigvals(A)).max(initial=0.0))
