"""The response of a few lags behind a dead time, sampled exactly under a zero-order hold.

The states are (tau s)^k / D(s) times the input, for k = 0, 1, ..., with tau the geometric mean of the lags. An
integrator puts one more in front, for k = -1. Matrices are always 5 by 5, for four states and the held input.
"""

from __future__ import annotations

import numpy as np

from statefit.basics.arrays import Array
from statefit.numerics.kernels.compile import kernel

_TRACE = 1e-100  # added to the input, since a state that decays to zero would pass through slow subnormal numbers
_LEVELS = 96  # of the ladder: enough for a lag of 1e-23 samples


def respond(
    D: Array,
    integrates: bool,
    dead: float,
    u: Array,
    before: Array,
    edges: Array,
    out: Array,
    times: Array | None = None,
) -> None:
    """Fill the rows of `out` with the first states. Each experiment starts in balance with its input `before`.

    times: of the rows, if they are uneven. The input is held from each to the next.
    """
    # Kernels that make no arrays of their own compile in half the time.
    ladder, x = np.empty((_LEVELS + 2, 4, 5)), np.zeros(4)
    if times is None:
        _even(D, integrates, dead, u, before, edges, out, ladder, x)
    else:
        _uneven(D, integrates, dead, u, before, edges, out, ladder, x, times)


@kernel
def _chained(a: float, E: Array, b: float, F: Array, out: Array) -> None:
    """a E + b E F."""
    for i in range(len(E)):
        for j in range(5):
            out[i, j] = a * E[i, j] + b * (
                E[i, 0] * F[0, j] + E[i, 1] * F[1, j] + E[i, 2] * F[2, j] + E[i, 3] * F[3, j]
            )


@kernel
def _ladder(D: Array, integrates: bool, longest: float, ladder: Array) -> int:
    """exp(M h) - I for h = longest, longest / 2, ..., down to where three terms of its series are exact.

    Returns how many there are. Leaving out the identity keeps the digits of slow poles.
    """
    n, first, M = len(D) - 1, 1 if integrates else 0, ladder[_LEVELS]
    tau, size = D[n] ** (1.0 / n) if n else 1.0, 1.0
    for i in range(len(M)):
        for j in range(5):
            M[i, j] = 1 / tau if i < first + n and j == (i + 1 if i + 1 < first + n else 4) else 0.0
    for k in range(n):
        share = D[k] / tau ** float(k)
        M[first + n - 1, first + k], size = -share / tau, size + share
    count, h = 1, longest
    while h * size > tau * 2.0**-17 and count < _LEVELS:
        count, h = count + 1, h / 2
    _chained(h, M, h * h / 3, M, ladder[_LEVELS + 1])
    _chained(h, M, h / 2, ladder[_LEVELS + 1], ladder[count - 1])
    for level in range(count - 1, 0, -1):
        _chained(2.0, ladder[level], 1.0, ladder[level], ladder[level - 1])
    return count


@kernel
def _advance(ladder: Array, levels: int, share: float, x: Array, u: float) -> None:
    """Carry the state on for this share of the ladder's longest step, by its binary digits."""
    level = 0
    while share > 0 and level < levels:
        last = level == levels - 1
        if share >= 1 or last:
            E, weight, a, b, c, d = ladder[level], share if last else 1.0, x[0], x[1], x[2], x[3]
            for i in range(4):
                x[i] += weight * (E[i, 0] * a + E[i, 1] * b + E[i, 2] * c + E[i, 3] * d + E[i, 4] * u)
            share -= weight
        share, level = 2 * share, level + 1


@kernel
def _even(
    D: Array, integrates: bool, dead: float, u: Array, before: Array, edges: Array, out: Array, ladder: Array, b: Array
) -> None:
    levels, whole = _ladder(D, integrates, 1.0, ladder), int(dead)
    _advance(ladder, levels, 1 - (dead - whole), b, 1.0)
    E, count = ladder[0], len(out)
    e00, e01, e02, e03, e10, e11, e12, e13 = E[0, 0], E[0, 1], E[0, 2], E[0, 3], E[1, 0], E[1, 1], E[1, 2], E[1, 3]
    e20, e21, e22, e23, e30, e31, e32, e33 = E[2, 0], E[2, 1], E[2, 2], E[2, 3], E[3, 0], E[3, 1], E[3, 2], E[3, 3]
    b0, b1, b2, b3 = b[0], b[1], b[2], b[3]
    c0, c1, c2, c3 = E[0, 4] - b0, E[1, 4] - b1, E[2, 4] - b2, E[3, 4] - b3
    for experiment in range(len(edges) - 1):
        start, rest = edges[experiment], before[experiment]
        level = 0.0 if integrates else rest
        x0 = x1 = x2 = x3 = old = 0.0
        for t in range(start, edges[experiment + 1]):
            out[0, t] = x0 + level
            if count > 1:
                out[1, t] = x1
                if count > 2:
                    out[2, t] = x2
                    if count > 3:
                        out[3, t] = x3
            new = u[t - whole] - rest + _TRACE if t - whole >= start else 0.0
            x0, x1, x2, x3 = (
                (x0 + (b0 * new + c0 * old) + e00 * x0 + e01 * x1) + (e02 * x2 + e03 * x3),
                (x1 + (b1 * new + c1 * old) + e10 * x0 + e11 * x1) + (e12 * x2 + e13 * x3),
                (x2 + (b2 * new + c2 * old) + e20 * x0 + e21 * x1) + (e22 * x2 + e23 * x3),
                (x3 + (b3 * new + c3 * old) + e30 * x0 + e31 * x1) + (e32 * x2 + e33 * x3),
            )
            old = new


@kernel
def _uneven(
    D: Array,
    integrates: bool,
    dead: float,
    u: Array,
    before: Array,
    edges: Array,
    out: Array,
    ladder: Array,
    x: Array,
    times: Array,
) -> None:
    longest = 1.0
    for t in range(1, len(times)):
        longest = max(longest, times[t] - times[t - 1])
    levels = _ladder(D, integrates, longest, ladder)
    for experiment in range(len(edges) - 1):
        source, rest, held = edges[experiment], before[experiment], 0.0
        now = times[source]
        for i in range(4):
            x[i] = 0.0
        for t in range(edges[experiment], edges[experiment + 1]):
            while source < t and times[source] + dead < times[t]:
                if u[source] - rest + _TRACE != held:
                    _advance(ladder, levels, (times[source] + dead - now) / longest, x, held)
                    now, held = times[source] + dead, u[source] - rest + _TRACE
                source += 1
            _advance(ladder, levels, (times[t] - now) / longest, x, held)
            now = times[t]
            for i in range(len(out)):
                out[i, t] = x[i]
            out[0, t] += 0.0 if integrates else rest
