"""Invariant zeros of a system of any shape, by the reduction of Emami-Naeini and Van Dooren (1982)."""

from __future__ import annotations

import numpy as np
import scipy.linalg as sla

from statefit.basics.arrays import Array
from statefit.model.hidden import channel_scales
from statefit.numerics import response


def zeros(A: Array, B: Array, C: Array, D: Array) -> Array:
    """The finite z at which [[A - zI, B], [C, D]] loses rank, largest first."""
    if not B.size:
        return np.zeros(0, complex)
    A, B, C, D = _scaled(A, B, C, D)
    tolerance = 1e-12 * np.linalg.norm(np.block([[A, B], [C, D]]))
    for _ in range(2):  # the system, then its transpose, after which D is square and regular
        A, B, C, D = _deflated(A, B, C, D, tolerance)
        A, B, C, D = A.T, C.T, B.T, D.T
    null = np.linalg.svd(np.hstack([C, D]))[2][len(D) :].conj().T
    found = sla.eigvals(np.hstack([A, B]) @ null, null[: len(A)]) if len(A) else np.zeros(0, complex)
    return found[np.lexsort((-found.imag, -abs(found)))]


def _scaled(A: Array, B: Array, C: Array, D: Array) -> tuple[Array, Array, Array, Array]:
    """Channels and states in units that make one tolerance right for all of them."""
    n, tame = len(A), A / max(response.spectral_radius(A), 1)
    rows, columns = channel_scales(np.linalg.norm(response.markov(tame, B, C, D, n + 1), axis=0))
    B, C, D = B / columns, C / rows[:, None], D / np.outer(rows, columns)
    # One more row and column stand for all the channels, so that balancing counts B and C too.
    linked = np.block([[abs(A), abs(B).max(axis=1, keepdims=True)], [abs(C).max(axis=0), 0]])
    np.fill_diagonal(linked, 0)
    scale = sla.matrix_balance(linked, permute=False, separate=True)[1][0]
    scale = scale[:n] / scale[n]
    return A * scale / scale[:, None], B / scale[:, None], C * scale, D


def _deflated(A: Array, B: Array, C: Array, D: Array, tolerance: float) -> tuple[Array, Array, Array, Array]:
    """A smaller system with the same zeros, whose D has full row rank."""
    while True:
        U, values, _ = np.linalg.svd(D)
        rank = np.count_nonzero(values > tolerance)
        C, D = U.conj().T @ C, (U.conj().T @ D)[:rank]
        # Outputs with no feedthrough pin some states to zero; those states' own equations become outputs.
        _, values, Vh = np.linalg.svd(C[rank:])
        pinned, C = np.count_nonzero(values > tolerance), C[:rank]
        if pinned == 0:
            return A, B, C, D
        A, B, C = Vh @ A @ Vh[pinned:].conj().T, Vh @ B, C @ Vh[pinned:].conj().T
        A, B, C, D = A[pinned:], B[pinned:], np.vstack([A[:pinned], C]), np.vstack([B[:pinned], D])
