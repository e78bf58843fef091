"""Whether a pole lies outside the unit circle by more than rounding explains."""

from __future__ import annotations

import numpy as np
import scipy.linalg as sla
from scipy.sparse.csgraph import connected_components, minimum_spanning_tree

from statefit.basics.arrays import Array

_ROUNDING = 10 * np.finfo(float).eps  # per state, relative to A: that of forming A, and that of its Schur form


def explosive(A: Array) -> bool:
    """Whether the powers of A grow exponentially.

    Rounding scatters a k-fold pole by the k-th root of the error, but hardly moves the mean. So poles that an
    error of rounding's size could join count as their mean, and all others count alone, however close they are.
    """
    # Groups of states that do not feed back on each other share no rounding, whatever their units.
    count, group = connected_components(A != 0, connection="strong")
    return any(_block_explosive(A[np.ix_(group == k, group == k)]) for k in range(count))


def _block_explosive(A: Array) -> bool:
    # With the diagonal in, LAPACK takes a matrix near the identity for balanced, whatever its units.
    units = sla.matrix_balance(A - np.diag(A.diagonal()), permute=False, separate=True)[1][0]
    T, Q = sla.schur(A * units / units[:, None], output="complex")
    poles, error = T.diagonal(), _ROUNDING * len(T) * np.linalg.norm(T)
    if abs(poles).max() <= 1 + error:
        return False
    # Neighbours can be joined if the point between them is a pole of some matrix within `error` of A.
    joined = np.zeros(T.shape, bool)
    for i, j in zip(*minimum_spanning_tree(1 + abs(poles[:, None] - poles)).nonzero(), strict=True):
        joined[i, j] = sla.svdvals(T - (poles[i] + poles[j]) / 2 * np.eye(len(T)))[-1] <= error
    count, cluster = connected_components(joined, directed=False)
    for members in cluster == np.arange(count)[:, None]:
        if (excess := abs(poles[members].mean()) - 1) > 0:
            *_, reciprocal_condition, _, _ = sla.lapack.ztrsen(members, T, Q, job="E", lwork=T.size)
            if excess * reciprocal_condition > error:
                return True
    return False
