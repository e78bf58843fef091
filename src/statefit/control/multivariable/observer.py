"""The estimate that a controller acts on: the plant's state, its disturbances, and the inputs in its dead time."""

from __future__ import annotations

import numpy as np
import scipy.linalg as sla

from statefit.basics.arrays import Array
from statefit.control.multivariable.roles import Roles
from statefit.model.conversions.forms import split
from statefit.model.hidden import revealed
from statefit.model.system import System
from statefit.model.taps import Taps
from statefit.numerics.response import spectral_radius
from statefit.numerics.riccati import steady_state

_ON_CIRCLE = 1e-7  # how far rounding may move a pole that does not decay
_RECORD = 4000  # samples, for a model that was not fitted
_MEMORY = 0.25  # the share of the record's length over which a state with no noise on it is learnt


class Observer:
    """A steady-state Kalman predictor, in deviations from the operating point.

        e = y - C s - D a,    s' = A s + B a + K e + drift

    The state s holds the plant's states, those of the model's disturbance, and then constants that wander: a load on
    each manipulated input and a bias on each output, where these are asked for. The dead time is not part of it. That
    is a `line` of each input's values from the present one back, from which the taps take a = line[tap_places].
    """

    def __init__(
        self, system: System, roles: Roles, noise: Array, loads: Array, biases: Array, late_direct: bool = False
    ) -> None:
        """noise: the covariance of e.
        loads, biases: how far each wanders in one sample, as a standard deviation; zero leaves it out.
        late_direct: take a reading to hold the direct effect of the last manipulated inputs, not that of the next.
        """
        parts, (m, n) = system._joined, system._joined.C.shape
        self.roles, self.order = roles, system.order
        self.taps, B, D = system.taps, parts.B, parts.D
        if late_direct:
            self.taps, B, D = _with_late_direct(self.taps, B, D, roles.manipulated)
        self.firsts = self.taps.firsts + np.arange(len(system.inputs))
        self.tap_places, self.length = self.firsts[self.taps.sources] + self.taps.lags, (self.taps.delay + 1).sum()

        loaded, biased = roles.manipulated[loads > 0], np.eye(m)[:, biases > 0]
        steps = np.concatenate([loads[loads > 0], biases[biases > 0]])
        self.A = sla.block_diag(parts.A, np.eye(len(steps))).astype(system.dtype)
        self.A[:n, n : n + len(loaded)] = self.taps.summed(B)[:, loaded]
        self.B, self.drift = np.pad(B, [(0, len(steps)), (0, 0)]), np.pad(parts.drift, (0, len(steps)))
        self.C, self.D = np.hstack([parts.C, self.taps.summed(D)[:, loaded], biased]), D
        self.lasting = sla.block_diag(np.zeros((self.order,) * 2), _wander(system), np.eye(len(steps)))
        """Projects s on its part that stays as it is: wander, loads and biases."""

        # Of constants that the outputs cannot tell apart, the last are left out and stay at zero.
        W, T = (M[::-1, ::-1] for M in revealed(self.A[::-1, ::-1], self.C[:, ::-1]))
        own = W @ np.pad(system.innovations[0], [(0, len(steps)), (0, 0)])
        memory = _MEMORY * (system.info.samples or _RECORD)
        self.K = T @ _gain(W @ self.A @ T, self.C @ T, own, W[:, n:] * steps, noise, memory)
        self._settling = T @ np.linalg.solve(np.eye(len(W)) - W @ (self.A - self.K @ self.C) @ T, W)
        constant = (np.eye(len(self.A)) == self.A).all(axis=1) & ~self.B.any(axis=1)
        self.A[constant & ~T.any(axis=1)] = 0

    def settled(self) -> tuple[Array, Array, Array]:
        """The s that constant signals lead to: its matrices on the readings and on the inputs, and its constant."""
        on_inputs = self.taps.summed(self._settling @ (self.B - self.K @ self.D))
        return self._settling @ self.K, on_inputs, self._settling @ self.drift


def _with_late_direct(taps: Taps, B: Array, D: Array, manipulated: Array) -> tuple[Taps, Array, Array]:
    """The same plant, but with each direct effect of a manipulated input on a new tap, one sample late."""
    direct = (taps.lags == 0) & np.isin(taps.sources, manipulated) & D.any(axis=0)
    delay = taps.delay.copy()
    delay[taps.sources[direct]] = np.maximum(delay[taps.sources[direct]], 1)
    more = Taps(np.append(taps.sources, taps.sources[direct]), np.append(taps.lags, np.ones(direct.sum(), int)), delay)
    return more, np.hstack([B, 0 * B[:, direct]]), np.hstack([D * ~direct, D[:, direct]])


def _wander(system: System) -> Array:
    """The projection of the disturbance's states on those whose pole is at 1."""
    if (disturbance := system.parts.disturbance) is None:
        return np.zeros((0, 0))
    poles = np.linalg.eigvals(disturbance.A)
    W, T, k = split(disturbance.A, poles, abs(poles - 1) < _ON_CIRCLE)
    return T[:, :k] @ W[:k]


def _gain(A: Array, C: Array, K: Array, steps: Array, noise: Array, memory: float) -> Array:
    """The model's own K, plus the gain of a filter that finds in its errors the random walks driven by `steps`."""
    if noise.any():
        if steps.size:
            K = K + steady_state(A - K @ C, C, steps @ steps.conj().T, noise)[0]
        K = K + _forgetting(A - K @ C, C, noise, memory)
    if not noise.any() or spectral_radius(A - K @ C) >= 1 - 1e-9:
        raise ValueError(
            "The model's noise gives no stable state estimate. Set it with "
            "model.replace(process_covariance=..., sensor_covariance=...). Every state that does not decay, "
            "and every disturbance, must be one that the outputs can reveal."
        )
    return K


def _forgetting(F: Array, C: Array, S: Array, memory: float) -> Array:
    """The gain of least squares with a fading memory, for those poles of the predictor F that do not decay.

    A steady tone has no noise on it, so its Kalman gain tends to zero, and a controller would never learn its phase.
    The same holds for a fitted integrator in whose record only the sensor was noisy.
    """
    poles = np.linalg.eigvals(F)
    W, T, k = split(F, poles, abs(poles) > 1 - _ON_CIRCLE)
    if not k:
        return np.zeros(C.T.shape)
    fading = np.exp(-0.5 / memory)
    return T[:, :k] @ steady_state(W[:k] @ F @ T[:, :k] / fading, C @ T[:, :k], np.zeros((k, k)), S)[0] * fading
