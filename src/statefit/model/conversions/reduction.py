"""Balanced reduction (Moore, 1981), by square roots of the Gramians (Tombs and Postlethwaite, 1987)."""

from __future__ import annotations

from typing import Any, TypeVar

import numpy as np
import scipy.linalg as sla

from statefit.basics.arrays import Array
from statefit.basics.errors import whole_number
from statefit.model.conversions.forms import projected, split, with_disturbance
from statefit.model.disturbance import Disturbance
from statefit.model.hidden import channel_scales, steady_gain
from statefit.model.responses.steady import integrators
from statefit.model.system import System
from statefit.numerics.kalman import root_of

S = TypeVar("S", bound=System)
_NOISE_WEIGHT = 1e-6  # beside an input's: states that only noise moves rank after all those that inputs move


def gramian_root(A: Array, B: Array) -> Array:
    """L with L L' = sum of A^k B B' A'^k for a stable A, doubling the number of terms each round."""
    for _ in range(64):
        more = A @ B
        B, A = np.transpose(np.linalg.qr(np.hstack([B, more]).T, mode="r")), A @ A
        if (np.linalg.norm(more, axis=1) <= 1e-17 * np.linalg.norm(B, axis=1)).all():
            break
    return B


def _balancing(A: Array, B: Array, C: Array, noise: Array) -> tuple[Array, Array]:
    """W and T with W T = I that keep the states of a stable system which matter, most important first."""
    sources = [gramian_root(A, part) for part in (*B.T[:, :, None], noise)]
    sizes = np.column_stack([np.linalg.norm(C @ source, axis=1) for source in sources])
    rows, columns = channel_scales(sizes[:, :-1] if sizes[:, :-1].any() else sizes)
    if len(columns) < len(sources):
        columns = np.append(columns, (np.linalg.norm(sizes[:, -1] / rows) or 1) / _NOISE_WEIGHT)
    reached = np.hstack([source / column for source, column in zip(sources, columns, strict=True)])
    seen = gramian_root(A.conj().T, (C / rows[:, None]).conj().T).conj().T
    U, values, Vh = np.linalg.svd(seen @ reached, full_matrices=False)
    rank = np.count_nonzero(values > 1e-12 * values.max(initial=0))
    weights = values[:rank] ** -0.5
    W, T = (U[:, :rank] * weights).conj().T @ seen, reached @ Vh[:rank].conj().T * weights
    return np.linalg.solve(W @ T, W), T


def reduce(system: S, order: int, match_gain: bool) -> S:
    """Keep the poles that do not decay, and the stable states with the largest Hankel singular values."""
    parts, n = system.parts, system.order
    if whole_number("order", order, 0) > n:
        raise ValueError(f"The model has order {n}, so it cannot be reduced to {order}. Ask for at most {n}.")
    if order == n:
        return system
    W, T, k = split(parts.A, system.poles, integrators(system) | (abs(system.poles) > 1 - 1e-7))
    if order < k:
        raise ValueError(
            f"The model has {k} poles that do not decay, and without them its error would grow for ever. "
            f"Ask for an order of at least {k}."
        )
    Q = parts.process_covariance
    noise = (
        root_of(projected(system.innovation_covariance, system.innovations[0][:n]) if Q is None else Q[:n, :n]).conj().T
    )
    stable, seen = W[k:] @ parts.A @ T[:, k:], parts.C @ T[:, k:]
    left, right = _balancing(stable, W[k:] @ parts.B, seen, W[k:] @ noise)
    left, right = left[: order - k], right[:, : order - k]
    small = left @ stable @ right

    # What the states left out did at rest, and how much noise they carried to the outputs.
    at_rest = seen @ np.linalg.solve(np.eye(n - k) - stable, W[k:])
    lost = at_rest - seen @ right @ np.linalg.solve(np.eye(len(small)) - small, left @ W[k:])
    stray = (seen - seen @ right @ left) @ gramian_root(stable, W[k:] @ noise)

    A = sla.block_diag(W[:k] @ parts.A @ T[:, :k], small)
    W, C = np.vstack([W[:k], left @ W[k:]]), np.hstack([parts.C @ T[:, :k], seen @ right])
    return system.replace(
        A=A,
        B=W @ parts.B,
        C=C,
        D=parts.D + lost @ parts.B if match_gain else parts.D,
        drift=W @ parts.drift,
        y0=parts.y0 + lost @ parts.drift,
        **_noise(system, A, C, W, stray @ stray.conj().T),
    )


def _noise(system: System, A: Array, C: Array, W: Array, stray: Array) -> dict[str, Any]:
    """The reduced model's noise. That of the states left out joins the sensors', as if it were white."""
    parts, (K, S), n, W = system.parts, system.innovations, len(A), with_disturbance(system, W)
    if parts.process_covariance is not None:
        Q = projected(parts.process_covariance, W)
        return {"process_covariance": Q, "sensor_covariance": parts.sensor_covariance + stray}
    K, R, extra = W @ K, S + stray, parts.disturbance
    if not S.any() or not len(K) or (extra and not stray.any()):
        return {"K": None if parts.K is None else K[:n], "innovation_covariance": R if S.any() else None}
    A, C = extra.beside(A, C) if extra else (A, C)
    # Process noise K e is correlated with the sensors' e + stray: take that part out, and solve for the rest.
    scale = np.sqrt(R.diagonal().real) + 1e-150
    shared = K @ (S / scale) @ np.linalg.pinv(R / np.outer(scale, scale), hermitian=True) / scale
    gain, S = steady_gain(A - shared @ C, C, projected(S, K - shared) + projected(stray, shared), R)
    K = shared + gain
    return {"K": K[:n], "innovation_covariance": S, "disturbance": extra and Disturbance(extra.A, extra.C, K[n:])}
