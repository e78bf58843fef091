"""The parts of an LQG controller that deal with disturbances: finding them, and meeting them."""

from __future__ import annotations

from typing import Any

import numpy as np
import scipy.linalg as sla

from statefit.basics.arrays import Array
from statefit.model.checks import checked_covariance
from statefit.model.conversions.forms import split
from statefit.model.hidden import revealed
from statefit.model.system import System
from statefit.numerics.response import spectral_radius
from statefit.numerics.riccati import steady_state

_ON_CIRCLE = 1e-7  # how far rounding may move a pole that does not decay
_RECORD = 4000  # samples, for a model that was not fitted
_MEMORY = 0.25  # the share of the record's length over which a state with no noise on it is learnt


def own_states(system: System) -> Array:
    """The states of the plant and of its dead time."""
    return np.r_[: system.order, len(system._joined.A) : system.size]


def observer(system: System, A: Array, C: Array, variance: Array) -> Array:
    """The model's own K, plus the gain of a filter that finds the loads in its errors.

    A and C have the loads' states after the model's, and `variance` is that of the loads' steps.
    """
    K, S = np.vstack([system.K, np.zeros((len(variance), len(C)))]), system.innovation_covariance
    apart = bool(system.parts.disturbance or system.transfers)  # the plant's states may then have no noise
    W, T = revealed(A, C) if apart else (np.eye(len(A)),) * 2
    A, C, K, loads = W @ A @ T, C @ T, W @ K, W[:, system.size :]
    if len(variance) and S.any():
        K = K + steady_state(A - K @ C, C, loads @ variance @ loads.conj().T, S)[0]
    if apart and S.any():
        K = K + _forgetting(A - K @ C, C, S, _MEMORY * (system.info.samples or _RECORD))
    if not S.any() or spectral_radius(A - K @ C) >= 1 - 1e-9:
        raise ValueError(
            "The model's noise gives no stable state estimate. Set it with "
            "model.replace(process_covariance=..., sensor_covariance=...), with some process noise on "
            "every state that does not decay. A disturbance must be one that the outputs can reveal."
        )
    return T @ K


def _forgetting(F: Array, C: Array, S: Array, memory: float) -> Array:
    """The gain of least squares with a fading memory, for those poles of the predictor F that do not decay.

    A steady tone has no noise on it, so its Kalman gain tends to zero, and a controller would never learn its phase.
    """
    poles = np.linalg.eigvals(F)
    W, T, k = split(F, poles, abs(poles) > 1 - _ON_CIRCLE)
    if not k:
        return np.zeros(C.T.shape)
    fading = np.exp(-0.5 / memory)
    return T[:, :k] @ steady_state(W[:k] @ F @ T[:, :k] / fading, C @ T[:, :k], np.zeros((k, k)), S)[0] * fading


def feedforward(system: System, G: Array, P: Array, Q: Array, R: Any, targets: Array) -> tuple[Array, Array]:
    """The feedback on the disturbance's states, as two matrices for the whole state, which are zero elsewhere.

    The first acts on the present state. The second acts on a change in the next one, as G does. Wander is met in
    full, as a shift of the setpoint, which `targets` turns into inputs. The rest is met as far as Q and R say.
    """
    ahead = np.zeros_like(G)
    if (extra := system.parts.disturbance) is None:
        return ahead, ahead
    own, theirs = own_states(system), np.arange(system.order, len(system._joined.A))
    A, B, G = system.A[np.ix_(own, own)], system.B[own], G[:, own]
    R = np.asarray(checked_covariance("R", R, len(G)))
    closed = (A - B @ G @ A).conj().T
    # The cost that the plant's state and the disturbance's share: X = Q + closed X A_d.
    U, Z = sla.schur(extra.A, output="complex")
    X = Q[np.ix_(own, theirs)] @ Z
    for k in range(len(U)):
        X[:, k] = np.linalg.solve(np.eye(len(A)) - U[k, k] * closed, X[:, k] + closed @ X[:, :k] @ U[:k, k])
    best = np.linalg.solve(R + B.conj().T @ P @ B, B.conj().T @ X @ Z.conj().T)
    poles = np.linalg.eigvals(extra.A)
    W, T, k = split(extra.A, poles, abs(poles - 1) < _ON_CIRCLE)
    gain = best @ T[:, k:] @ W[k:] + targets @ extra.C @ T[:, :k] @ W[:k]
    ahead[:, theirs] = gain if system.is_complex else gain.real
    return ahead @ system.A, ahead
