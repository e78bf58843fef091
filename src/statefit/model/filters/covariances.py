"""Separate process and sensor noise for a model that has only an innovations form.

In innovations form the state is a function of past readings, so it has no uncertainty and nothing to smooth.
The same noise spectrum usually has a physical reading too, as independent noise on the state and the sensors.
We find the Q and R under which the model's own output is likeliest. That needs no data, and where an exact
match exists it is found. Where many exist, a weak prior picks a central one over a singular one.
"""

from __future__ import annotations

import numpy as np

from statefit.basics.arrays import Array
from statefit.model.filters.setup import error_size
from statefit.model.hidden import revealed
from statefit.model.system import System
from statefit.numerics.kalman import root_of
from statefit.numerics.response import spectral_radius
from statefit.numerics.riccati import steady_state
from statefit.numerics.threads import one_thread


@one_thread()
def separate(system: System) -> tuple[Array, Array]:
    """Q and R, without delay states: those given, or else those that best match K and S."""
    parts = system._joined
    if parts.process_covariance is not None and parts.sensor_covariance is not None:
        return parts.process_covariance, parts.sensor_covariance
    A, (K, S) = parts.A, system.innovations
    if not (S.any() and A.size and (K.any() or system.info.samples)):
        return np.zeros_like(A), S
    W, T = revealed(A, parts.C)
    A, C, K = W @ A @ T, parts.C @ T, W @ K
    # Whiten the outputs, and keep only the directions that the state reaches or is driven by: at most 2n.
    size = error_size(system)
    size[size == 0] = 1.0
    colour = root_of(S / np.outer(size, size)).conj().T
    colour = colour[:, colour.any(axis=0)]
    C, K = np.linalg.pinv(colour) @ (C / size[:, None]), K * size @ colour
    basis = np.linalg.qr(np.hstack([C, K.conj().T]))[0]
    # The prior weighs as much as one sample, so noise too small for the data to rule out is not set to zero.
    Q, R = _match(A, basis.conj().T @ C, K @ basis, 1 / (system.info.samples or 1e9))
    colour = size[:, None] * colour
    R = colour @ (np.eye(len(basis)) + basis @ (R - np.eye(len(R))) @ basis.conj().T) @ colour.conj().T
    return T @ (Q + Q.conj().T) @ T.T / 2, (R + R.conj().T) / 2


def _match(A: Array, C: Array, K: Array, weight: float) -> tuple[Array, Array]:
    """Q and R for unit innovations, by L-BFGS on their roots, in a basis where all states count equally."""
    from scipy.optimize import minimize

    (m, n), dtype = C.shape, np.result_type(A, C, K)
    basis = _even_basis(A, C, K)
    A, C, K = np.linalg.solve(basis, A @ basis), C @ basis, np.linalg.solve(basis, K)

    def roots(vector: Array) -> list[Array]:
        values = vector.view(dtype)
        return [values[: n * n].reshape(n, n), values[n * n :].reshape(m, m)]

    def packed(matrices: list[Array]) -> Array:
        return np.concatenate([M.ravel() for M in matrices]).astype(dtype).view(float)

    def objective(vector: Array) -> tuple[float, Array]:
        factors = roots(vector)
        value, *slopes = _divergence(A, C, K, *(L @ L.conj().T for L in factors))
        value += weight * sum(np.linalg.norm(L) ** 2 - 2 * np.linalg.slogdet(L)[1] for L in factors)
        pulls = [weight * (L - np.linalg.inv(L).conj().T) for L in factors]
        return value, 2 * packed([G @ L + pull for G, L, pull in zip(slopes, factors, pulls, strict=True)])

    floor = 0.1 * np.linalg.norm(K) ** 2 / n + weight
    start = [np.linalg.cholesky(K @ K.conj().T / 2 + floor * np.eye(n)), np.sqrt(0.5) * np.eye(m)]
    options = {"maxfun": 300, "maxcor": 20, "ftol": 1e-5 * weight, "gtol": 1e-2 * weight}
    process, sensor = roots(minimize(objective, packed(start), jac=True, method="L-BFGS-B", options=options).x)
    process = basis @ process
    return process @ process.conj().T, sensor @ sensor.conj().T


def _even_basis(A: Array, C: Array, K: Array) -> Array:
    """Columns that are each a state error costing the predictor one unit of squared error in all."""
    F = A - K @ C
    F = F / max(spectral_radius(F) / (1 - 1e-4), 1.0)
    cost = _sums(F.conj().T, C.conj().T @ C)
    size = np.sqrt(abs(cost.diagonal()))
    size[size == 0] = 1.0
    values, vectors = np.linalg.eigh(cost / np.outer(size, size))
    return vectors / np.sqrt(np.maximum(values, 1e-14)) / size[:, None]


def _sums(F: Array, X: Array) -> Array:
    """X + F X F' + F F X F' F' + ..., by doubling."""
    for _ in range(50):
        X, F = X + F @ X @ F.conj().T, F @ F
        if not abs(F).max() > 1e-8:
            break
    return X


def _divergence(A: Array, C: Array, K: Array, Q: Array, R: Array) -> tuple[float, Array, Array]:
    """Twice the log-likelihood that Q and R lose per sample on the output of (A, C, K, I), and its gradients.

    The gradient in a covariance is the variance that the disturbance smoother's multiplier should have, less
    the one it has (Koopman and Shephard, 1992). Here both are steady-state expectations.
    """

    def H(M: Array) -> Array:
        return M.conj().T

    gain, S = steady_state(A, C, Q, R)
    F, excess, precision = A - gain @ C, K - gain, np.linalg.inv(S)
    apart = _sums(F, excess @ H(excess))  # the covariance of the gap between the two predictors' states
    N = _sums(H(F), H(C) @ precision @ C)
    news = H(C) @ precision + H(F) @ N @ excess
    future = _sums(H(F), news @ H(news))
    from_gap, from_news = precision @ C - H(gain) @ N @ F, precision - H(gain) @ N @ excess
    value = np.linalg.slogdet(S)[1] + np.trace(precision @ (C @ apart @ H(C) + np.eye(len(C)))).real - len(C)
    sensor_slope = precision + H(gain) @ (N - future) @ gain - from_gap @ apart @ H(from_gap)
    return value, N - N @ apart @ N - future, sensor_slope - from_news @ H(from_news)
