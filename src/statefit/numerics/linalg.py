"""Triangular factors, straight from LAPACK: a fit makes hundreds of small calls, so their overhead counts."""

from __future__ import annotations

from functools import lru_cache

import numpy as np
from scipy.linalg import blas, lapack

from statefit.basics.arrays import Array

_TALL = 20  # rows for each column, from which M'M pays for a look at its condition
_CONDITIONED = 1e-5  # one over the greatest condition number; M'M has its square


@lru_cache(maxsize=64)
def _upper(size: int) -> Array:
    return np.tri(size, dtype=bool).T


def triangle(M: Array) -> Array:
    """The square upper-triangular R with R'R = M'M, by QR."""
    rows, size = M.shape
    R = np.zeros((size, size))
    if (kept := min(rows, size)) > 0:
        packed = lapack.dgeqrt(min(kept, 8 if size < 64 else 32), M)[0]
        np.copyto(R[:kept], packed[:kept], where=_upper(size)[:kept])
    return R


def tall_triangle(M: Array) -> Array:
    """The same for many rows: from M'M, several times as fast, where that leaves at least six digits."""
    if len(M) >= _TALL * M.shape[1]:
        G = M.T @ M
        R, failed = lapack.dpotrf(G)
        if not failed and lapack.dtrcon(R / np.sqrt(G.diagonal()))[0] > _CONDITIONED:
            return R
    return triangle(M)


def triangular(rows: Array) -> Array:
    """The square upper triangular root of rows' rows, with no negative entry on its diagonal."""
    root = triangle(rows)
    return root * np.where(root.diagonal() < 0, -1.0, 1.0)[:, None]


def merged(R: Array, other: Array) -> Array:
    """The triangle of two square upper-triangular matrices, one on top of the other."""
    return lapack.dtpqrt(len(R), min(len(R), 16), R, other)[0]


def cholesky(G: Array, jitter: float = 1e-13, most: float = 1e3) -> Array:
    """Upper R with R'R = G, from G's upper triangle. The diagonal is raised just enough for that to exist."""
    diagonal = abs(G.diagonal())
    diagonal[diagonal == 0] = 1e-200
    while jitter < most:
        raised = np.array(G, float, order="F")
        raised.T.reshape(-1)[:: len(G) + 1] += jitter * diagonal
        R, failed = lapack.dpotrf(raised, overwrite_a=True)
        if not failed:
            return R
        jitter *= 100
    raise np.linalg.LinAlgError("The matrix is not a covariance.")


def solve_upper(R: Array, B: Array, transposed: bool = False) -> Array:
    """R^-1 B, or R'^-1 B."""
    if B.size == 0:
        return B
    return blas.dtrsm(1.0, R, B.reshape(len(B), -1), trans_a=transposed).reshape(B.shape)


def inverse_lower(L: Array) -> Array:
    return lapack.dtrtri(L, lower=True)[0]


def log_det(R: Array) -> float:
    """log det R'R of a triangular matrix."""
    return 2 * float(np.log(abs(R.diagonal())).sum())
