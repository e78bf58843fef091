"""The steady state of the Kalman filter."""

from __future__ import annotations

import numpy as np
import scipy.linalg as sla

from statefit.basics.arrays import Array


def doubled(A: Array, G: Array, Q: Array) -> Array:
    """P in P = Q + A' P (I + G P)^-1 A. Each pass doubles the horizon (Anderson, 1978)."""
    n, power, P = len(A), A, Q
    for _ in range(64):
        damped = np.linalg.solve(np.eye(n) + G @ P, np.hstack([power, G]))
        P = P + power.conj().T @ P @ damped[:, :n]
        G = G + power @ damped[:, n:] @ power.conj().T
        power = power @ damped[:, :n]
        if not np.abs(power).max(initial=0.0) > 1e-9:
            break
    return (P + P.conj().T) / 2


def steady_state(A: Array, C: Array, Q: Array, R: Array) -> tuple[Array, Array]:
    """Predictor gain K and innovation covariance S for independent process and sensor noise.

    Solves the Riccati equation by doubling. Unlike the Schur method it also settles when a
    pole on the unit circle has no noise on it. A trace of noise on every state makes it find the
    stabilising solution.
    """
    n = len(A)
    scale = np.sqrt(np.diag(R + C @ Q @ C.conj().T).real)
    scale[scale == 0] = 1.0
    seen = C / scale[:, None]
    sensors = R / np.outer(scale, scale) + 1e-14 * np.eye(len(C))
    G = seen.conj().T @ sla.solve(sensors, seen, check_finite=False)
    P = doubled(A.conj().T, G, Q + 1e-24 * np.eye(n) / max(np.abs(seen).max(initial=0.0) ** 2, 1e-300))
    gain = np.linalg.solve(seen @ P @ seen.conj().T + sensors, seen @ P @ A.conj().T).conj().T
    return gain / scale, C @ P @ C.conj().T + R
