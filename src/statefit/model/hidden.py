"""Constant states that the outputs cannot reveal, such as a level that both integrates and wanders.

Only the sum of two such states is ever seen, so the error in each grows for ever and there is no steady
Kalman filter. The system that keeps one of them, to stand for both, has one.
"""

from __future__ import annotations

import numpy as np
import scipy.linalg as sla

from statefit.basics.arrays import Array
from statefit.numerics.riccati import steady_state

_ROUNDING = 1e-13  # an entry of A - I below this is zero
_HIDDEN = 1e-10  # a singular value of [A - I; C], once its rows and columns are evened out


def channel_scales(sizes: Array) -> tuple[Array, Array]:
    """Divisors for the rows and columns of an (outputs, inputs) table of sizes that even out its norms."""
    rows, columns = np.ones(len(sizes)), np.ones(sizes.shape[1])
    for _ in range(50):
        rows = np.linalg.norm(sizes / columns, axis=1) / np.sqrt(max(len(columns), 1))
        rows[rows == 0] = 1
        columns = np.linalg.norm(sizes / rows[:, None], axis=0) / np.sqrt(len(rows))
        columns[columns == 0] = 1
    return rows, columns


def revealed(A: Array, C: Array) -> tuple[Array, Array]:
    """W and T with W T = I: the state W x, with matrices W A T and C T, has the same outputs and hides no constant.

    T picks states. Of those that tell the same story, the earlier are left out.
    """
    n = len(A)
    still = np.vstack([np.where(abs(A - np.eye(n)) > _ROUNDING, A - np.eye(n), 0), C])
    rows, columns = channel_scales(abs(still))
    hidden = sla.null_space(still / rows[:, None] / columns, _HIDDEN) if n else A
    if not hidden.size:
        return np.eye(n), np.eye(n)
    dropped = sla.qr(hidden.T * np.geomspace(1, 0.01, n), mode="r", pivoting=True)[1][: hidden.shape[1]]
    kept, hidden = np.setdiff1d(np.arange(n), dropped), hidden / columns[:, None]
    return (np.eye(n) - hidden @ np.linalg.solve(hidden[dropped], np.eye(n)[dropped]))[kept], np.eye(n)[:, kept]


def steady_gain(A: Array, C: Array, Q: Array, R: Array) -> tuple[Array, Array]:
    """The steady Kalman predictor's K and innovation covariance, also where a constant is hidden."""
    W, T = revealed(A, C)
    K, S = steady_state(W @ A @ T, C @ T, W @ Q @ W.conj().T, R)
    return T @ K, S
