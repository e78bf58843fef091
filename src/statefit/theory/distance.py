"""How far apart two systems are, whatever their state bases: sections 6 and 8 of Bakshi et al. (2023)."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np
from scipy.optimize import minimize

from statefit.basics.arrays import Array
from statefit.basics.errors import whole_number
from statefit.model.system import System
from statefit.numerics.realisation import Realisation, hankel, least_horizon
from statefit.theory.conditioning import controllability_matrix, observability_matrix


class Similarity(NamedTuple):
    """The distance, and the transform U that attains it."""

    distance: float
    transform: Array


def similarity_distance(model: System, estimate: System) -> Similarity:
    """Theorem 6.5: the least over U of max(|A - U^-1 A' U|, |B - U^-1 B'|, |C - C' U|, |D - D'|).

    Norms are spectral, in the basis of `model`. The search is local, from the transforms that match the two
    observability or controllability matrices, so for unrelated systems the result is only an upper bound.
    """
    if (model.A.shape, model.D.shape) != (estimate.A.shape, estimate.D.shape):
        raise ValueError("The two models must have the same numbers of states, inputs and outputs.")
    n = len(model.A)
    O, Q = observability_matrix(model, 2 * n), controllability_matrix(model, 2 * n)
    starts = [
        np.linalg.pinv(observability_matrix(estimate, 2 * n)) @ O,
        controllability_matrix(estimate, 2 * n) @ np.linalg.pinv(Q),
        np.eye(n, dtype=np.result_type(model.A, estimate.A)),
    ]
    found = [_polished(model, estimate, U) for U in starts if np.linalg.cond(U) < 1e15]
    return min(found, key=lambda similarity: similarity.distance)


def _moved(system: System | Realisation, U: Array) -> Realisation:
    return Realisation(np.linalg.solve(U, system.A @ U), np.linalg.solve(U, system.B), system.C @ U, system.D)


def _polished(model: System, estimate: System, U: Array) -> Similarity:
    """Minimise the p-norm of all the errors' singular values, with p rising until that is their largest."""
    truth = (model.A, model.B, model.C, model.D)

    def measured(U: Array) -> Similarity:
        errors = (np.linalg.norm(M - true, 2) for M, true in zip(_moved(estimate, U), truth, strict=True))
        return Similarity(float(max(errors)), U)

    def change(flat: Array) -> Array:
        """The search's first step has length 1, which must not make this singular."""
        return np.eye(len(U)) + flat.view(U.dtype).reshape(U.shape) / 4

    def objective(flat: Array, start: Realisation, p: float) -> tuple[float, Array]:
        V = change(flat)
        moved = _moved(start, V)
        parts = [np.linalg.svd(M - true, full_matrices=False) for M, true in zip(moved, truth[:3], strict=False)]
        values = np.concatenate([part.S for part in parts])
        top = values.max() + 1e-300
        norm = top * np.linalg.norm(values / top, p) + 1e-300
        dA, dB, dC = (part.U * (part.S / norm) ** (p - 1) @ part.Vh for part in parts)
        A, B, C, _ = (M.conj().T for M in moved)
        slope = np.linalg.solve(V.conj().T, A @ dA - dA @ A - dB @ B + C @ dC)
        return norm / scale, (slope / scale / 4).ravel().view(float)

    best = measured(U)
    scale = best.distance + 1e-300
    for p in (2, 16, 256):
        zero = np.zeros(U.size, U.dtype).view(float)
        step = minimize(objective, zero, (_moved(estimate, U), p), "L-BFGS-B", jac=True, options={"maxiter": 200})
        U = U @ change(step.x)
        best = min(best, measured(U), key=lambda similarity: similarity.distance)
    return best


class Bounds(NamedTuple):
    """Bounds on the Frobenius norm of each matrix's error."""

    A: float
    B: float
    C: float
    D: float


def ho_kalman_bound(model: System, horizon: int, error: float) -> Bounds:
    """Lemma 8.2: how far `ho_kalman` moves when [X_0, ..., X_2s] is off by `error` in spectral norm.

    This is the form in its source (Oymak and Ozay, 2019). It compares, up to a unitary change of basis, with
    `ho_kalman` on the exact parameters. With h = sqrt(s) error and sigma the n-th singular value of H-, the
    bounds are 5 sqrt(n h) for B and C, and 50 sqrt(n h) |H| / sigma^1.5 for A. They need h <= sigma / 4, and
    are infinite otherwise.
    """
    n, (m, p) = model.without_disturbance().size, model.D.shape
    if p == 0 or not error >= 0:
        raise ValueError("The bound needs a model with inputs, and an error of at least 0.")
    before, after = hankel(model.markov(2 * whole_number("horizon", horizon, least_horizon(n, m, p)) + 1))
    sigma, h = np.linalg.svd(before, compute_uv=False)[n - 1], np.sqrt(horizon) * error
    direct = float(np.sqrt(min(m, p)) * error)
    if not 0 <= h < sigma / 4:
        return Bounds(np.inf, np.inf, np.inf, direct)
    size, root = np.linalg.norm(np.hstack([before, after[:, -p:]]), 2), float(np.sqrt(n * h))
    return Bounds(float(50 * root * size / sigma**1.5), 5 * root, 5 * root, direct)
