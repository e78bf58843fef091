"""The same system in another state basis: split by its poles, or in modal form."""

from __future__ import annotations

from typing import TypeVar

import numpy as np
import scipy.linalg as sla

from statefit.basics.arrays import Array
from statefit.data.info import Lazy
from statefit.model.chart import Chart, Uncertainty
from statefit.model.system import System
from statefit.numerics.kalman import root_of

S = TypeVar("S", bound=System)
_SEPARABLE = 1e6  # the condition number past which two groups of poles stay in one block


def split(A: Array, poles: Array, chosen: Array) -> tuple[Array, Array, int]:
    """W, T = W^-1 and k, such that W A T is block diagonal with the chosen poles in its first k states."""
    if chosen.all() or not chosen.any():
        return np.eye(len(A)), np.eye(len(A)), int(chosen.sum())

    def first(real: complex, imag: float = 0.0) -> bool:
        return bool(chosen[abs(poles - real - 1j * imag).argmin()])

    balanced, (scale, _) = sla.matrix_balance(A, permute=False, separate=True)
    U, Z, k = sla.schur(balanced, sort=first)
    coupling = np.zeros_like(U)
    if 0 < k < len(A):
        coupling[:k, k:] = sla.solve_sylvester(U[:k, :k], -U[k:, k:], -U[:k, k:])
    eye = np.eye(len(A))
    return (eye - coupling) @ Z.conj().T / scale, scale[:, None] * Z @ (eye + coupling), k


def _first_block(A: Array) -> tuple[Array, Array, int]:
    """Split off the slowest pole, with its conjugate and whichever poles cannot be parted from it."""
    poles = np.linalg.eigvals(A)
    slowest = poles[abs(poles).argmax()]
    distance = abs(poles - slowest)
    if not np.iscomplexobj(A):
        distance = np.minimum(distance, abs(poles - slowest.conjugate()))
    for radius in np.unique(distance)[:-1]:
        try:
            W, T, k = split(A, poles, distance <= radius)
        except sla.LinAlgError:  # reordering moved a pole across the radius
            continue
        if 0 < k < len(A) and abs(np.einsum("ij,ji->j", W[:k], T[:, :k])).max() < _SEPARABLE:
            return W, T, k
    return np.eye(len(A)), np.eye(len(A)), len(A)


def modal_form(system: S) -> S:
    """A block-diagonal A, slowest first (after Bavely and Stewart, 1979). Error bars carry over."""
    parts, rest, basis = system.parts, system.parts.A, np.eye(system.order)
    blocks, columns = [np.zeros((0, 0))], [basis[:, :0]]
    while len(rest):
        W, T, k = _first_block(rest)
        block, vectors = W[:k] @ rest @ T[:, :k], basis @ T[:, :k]
        rest, basis = W[k:] @ rest @ T[:, k:], basis @ T[:, k:]
        poles, own = np.linalg.eig(block)
        if not (system.is_complex or poles.imag.any()):  # from NumPy 2.5 on they are complex even so
            poles, own = poles.real, own.real
        if k <= 2 and np.linalg.cond(own) < _SEPARABLE:
            vectors = vectors @ own
            seen = parts.C @ vectors
            peaks = seen[abs(seen).argmax(axis=0), np.arange(k)]
            block, vectors = np.diag(poles), vectors / np.where(peaks == 0, 1, peaks)
            if np.iscomplexobj(poles) and not np.iscomplexobj(parts.A):
                pole, vector = poles[0], vectors[:, 0]
                block = np.array([[pole.real, pole.imag], [-pole.imag, pole.real]])
                vectors = np.column_stack([vector.real, vector.imag])
        blocks.append(block)
        columns.append(vectors)
    return _transformed(system, np.hstack(columns), sla.block_diag(*blocks))


def _transformed(system: S, T: Array, A: Array) -> S:
    """The system in the state T^-1 x, whose state matrix is known to be A."""
    parts, n, W = system.parts, system.order, np.linalg.inv(T)

    def carried(known: Uncertainty) -> Uncertainty:
        steps = np.concatenate([W @ known.steps[:, :n], known.steps[:, n:]], axis=1)
        return Uncertainty(Chart(known.chart.V @ T, known.chart.T), steps)

    pending, Q = parts.uncertainty, parts.process_covariance
    return system.replace(
        A=A,
        B=W @ parts.B,
        C=parts.C @ T,
        drift=W @ parts.drift,
        K=None if parts.K is None else W @ parts.K,
        innovation_covariance=parts.innovation_covariance,
        process_covariance=None if Q is None else projected(Q, with_disturbance(system, W)),
        sensor_covariance=parts.sensor_covariance,
        info=parts.info,
        rivals=parts.rivals,
        uncertainty=Lazy(lambda: carried(pending.get())) if pending else None,
    )


def with_disturbance(system: System, W: Array) -> Array:
    """A map of the plant's states, extended to leave the disturbance's as they are."""
    return sla.block_diag(W, np.eye(len(system._joined.A) - system.order))


def projected(covariance: Array, W: Array) -> Array:
    """W covariance W', kept positive through rounding."""
    factor = root_of(covariance) @ W.conj().T
    return factor.conj().T @ factor
