"""A start for all of a path's lags at once, by Steiglitz and McBride's iteration (1965) on block means.

A bank of shapes finds one lag or one pair at a time. Where a lag and a resonance are both strong, neither comes first.
"""

from __future__ import annotations

from dataclasses import replace
from operator import itemgetter

import numpy as np

from statefit.basics.arrays import Array
from statefit.engine.terms.path import PathTerm

_DEAD_TIMES = 20  # that are tried, on a geometric grid
_TURNS = 4


def rational(u: Array, y: Array, edges: Array, order: int, longest: int) -> PathTerm:
    """The best path with so many lags and one zero fewer, in blocks. Both signals start each experiment at zero."""
    from statefit.numerics.kernels.lags import respond

    count, zero = len(y), np.zeros(len(edges) - 1)
    between = (y + np.append(y[1:], y[-1])) / 2  # held over each block, this stands for a smooth y

    def filtered(path: PathTerm, signal: Array, dead: float = 0.0) -> Array:
        respond(path.denominator, False, dead, signal, zero, edges, out := np.empty((order, count)))
        return out

    def improved(path: PathTerm) -> tuple[float, PathTerm]:
        """With F the path's denominator, y = (F - D) / F y + N / F u is linear in D and N."""
        X = np.vstack(
            [filtered(path, between), filtered(path, u, path.dead), filtered(path, np.ones(count)), np.ones(count)]
        )
        gram = X @ X.T
        weights = np.linalg.solve(gram + np.diag(1e-10 * gram.diagonal() + 1e-100), X @ y)
        D = path.denominator - np.append(path.numerator(weights[:order]), 0)
        poles = np.roots(D[::-1]) if np.isfinite(D).all() else path.lags
        poles = np.minimum(-abs(poles.real), -0.1 / count) + 1j * poles.imag
        return float(np.square(y - weights @ X).sum()), PathTerm.of(0, path.dead, -1 / poles, order - 1)

    def settled(path: PathTerm, turns: int) -> tuple[float, PathTerm]:
        for _ in range(turns):
            cost, path = improved(path)
        return cost, path

    # The first filter is about as quick as the output, and then follows the dead time that leads.
    quick = float(np.sqrt(y.var() / (np.square(np.diff(y)).mean() + 1e-300))) + 0.5
    first = PathTerm.of(0, 0.3, quick * np.geomspace(2, 0.5, order), order - 1)
    deads = np.unique(np.geomspace(1, max(longest / 3, 2), _DEAD_TIMES).round()) - 0.7
    leaders = sorted((improved(replace(first, dead=dead)) for dead in deads.tolist()), key=itemgetter(0))[:3]
    return min((settled(path, _TURNS) for _, path in leaders), key=itemgetter(0))[1]
