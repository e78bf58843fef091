"""The state at which equations rest under constant inputs."""

from __future__ import annotations

import numpy as np

from statefit.basics.arrays import Array

_SINGULAR = 1e-11  # a singular value of A, once its rows and columns are evened out, that is an integrator's


def balance(rates: Array, u: Array, scale: Array, near: Array) -> tuple[Array, Array]:
    """For each row of u, the x with A x + B u + c = 0; and as columns, the directions in which that leaves x free.

    rates: [A, B, c], with a last axis for the value and its slopes, which x has too.
    scale: each state's rough size. In the free directions x is as `near`, which has a row for each of u.
    """
    n = len(rates)
    sizes = np.linalg.norm(rates[:, :n, 0] * scale, axis=1)
    rates = rates / np.where(sizes > 0, sizes, 1.0)[:, None, None]
    if not np.isfinite(even := rates[:, :n, 0] * scale).all():
        return np.full((len(u), n, rates.shape[2]), np.nan), np.empty((n, 0))
    left, values, right = np.linalg.svd(even)
    rank = np.count_nonzero(values > _SINGULAR)
    inverse, free = scale[:, None] * (right[:rank].T / values[:rank]) @ left[:, :rank].T, right[rank:]
    driven = np.column_stack([u, np.ones(len(u))])
    x = near / scale @ free.T @ free * scale - driven @ (inverse @ rates[:, n:, 0]).T
    duals = -np.einsum("ij,jsd,es->eid", inverse, rates, np.hstack([x, driven]))
    duals[..., 0] = x
    return duals, np.ascontiguousarray(scale[:, None] * free.T)
