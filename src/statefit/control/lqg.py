"""Linear quadratic control: the state feedback, and a controller that runs on the measured outputs."""

from __future__ import annotations

from typing import Any

import numpy as np
import scipy.linalg as sla

from statefit.basics.arrays import Array, frozen
from statefit.basics.errors import DataError
from statefit.control.observer import feedforward, observer, own_states
from statefit.model.checks import checked_covariance, checked_matrix
from statefit.model.conversions.exports import Export
from statefit.model.filters.setup import error_size
from statefit.model.system import System
from statefit.numerics.response import spectral_radius
from statefit.numerics.threads import one_thread


def state_weights(system: System, Q: Any) -> Array:
    """A user's Q for the whole system. By default it weighs the outputs."""
    if Q is None:
        return system.C.conj().T @ system.C
    return system._padded(np.asarray(checked_covariance("Q", Q, system._states_in(Q))), 0, 1)


@one_thread()
def next_state_gain(system: System, Q: Any, R: Any) -> tuple[Array, Array]:
    """G such that u = u0 - G A x minimises the sum of x'Qx + (u - u0)'R(u - u0), and that least sum as x'Px.

    G acts on where the state would go with no input, so it also says how to meet a known load. Its columns
    for the model's disturbance are zero, and P leaves those states out.
    """
    if not system.inputs:
        raise ValueError("The model has no inputs, so there is nothing to control it with.")
    own = own_states(system)
    A, B, Q = system.A[np.ix_(own, own)], system.B[own], state_weights(system, Q)[np.ix_(own, own)]
    R = np.asarray(checked_covariance("R", R, len(system.inputs)))
    try:
        P = sla.solve_discrete_are(A, B, (Q + Q.conj().T) / 2, (R + R.conj().T) / 2)
        gain = np.linalg.solve(R + B.conj().T @ P @ B, B.conj().T @ P)
        if spectral_radius(A - B @ gain @ A) < 1 - 1e-12:  # rounding alone must not bring a pole at 1 inside
            return gain @ np.eye(system.size)[own], P
    except (np.linalg.LinAlgError, ValueError):
        pass
    raise ValueError(
        "No feedback with these weights makes the model stable. Every pole on or outside the unit circle "
        "must be within reach of the inputs and have some weight in Q, and R must be positive."
    )


class Controller:
    """An LQG controller: state feedback on the model's steady-state Kalman estimate. See `Model.lqg`.

    gain: the state feedback, as from `Model.lqr`.
    state: the estimate for the next sample, followed by that of the input disturbance if there is one.
    """

    def __init__(
        self, system: System, Q: Any, R: Any, setpoint: Any, disturbance: Any, limits: Any, wait: bool
    ) -> None:
        n, p = system.B.shape
        self._system, self._wait = system, wait
        G, P = next_state_gain(system, Q, R)
        self.gain = frozen(G @ system.A)
        variance = np.asarray(checked_covariance("disturbance", np.square(disturbance), p))
        extra = _revealed(system, np.sqrt(variance.diagonal().real))
        self._A = np.block([[system.A, system.B @ extra], [np.zeros((extra.shape[1], n)), np.eye(extra.shape[1])]])
        self._B, self._C = np.vstack([system.B, 0 * extra.T]), np.hstack([system.C, system.D @ extra])
        self._drift = np.concatenate([system.drift, np.zeros(extra.shape[1])])
        self._K = observer(system, self._A, self._C, np.linalg.pinv(extra) @ variance @ np.linalg.pinv(extra).conj().T)
        self._targets = _targets(system.without_disturbance(), self.gain[:, own_states(system)])
        now, ahead = feedforward(system, G, P, state_weights(system, Q), R, self._targets[:, :-1])
        self._feedback = np.hstack([self.gain + now, extra])
        # The move that meets this sample's error e: u = ... - reaction @ e, where e itself holds -D u.
        self._reaction = np.hstack([G + ahead, (np.eye(p) - G @ system.B) @ extra]) @ self._K * (not wait)
        self._loop = np.linalg.inv(np.eye(p) - self._reaction @ system.D)
        self._low, self._high = (np.broadcast_to(np.asarray(bound, float), p) - system.u0 for bound in limits)
        if not (self._low <= self._high).all():
            raise ValueError(f"limits is (lowest, highest) input, with infinity for no limit, not {limits!r}.")
        self._limited = np.isfinite([self._low, self._high]).any()
        self.state = np.zeros(len(self._A), self._A.dtype)
        self.setpoint = system.y0 if setpoint is None else setpoint
        self._applied, self._started = np.zeros(p), False

    @property
    def setpoint(self) -> Array:
        """The outputs to hold; assign to change them. Too few inputs hold the nearest that they can."""
        return self._setpoint

    @setpoint.setter
    def setpoint(self, value: Any) -> None:
        system = self._system
        value = np.full(system.y0.shape, value) if np.ndim(value) == 0 else value
        self._setpoint = checked_matrix("setpoint", value, system.y0.shape)
        self._bias = self._targets @ np.concatenate([self._setpoint - system.y0, [1]])

    def update(self, y: Any) -> Array:
        """Take one sample's readings, with NaN for any that are missing, and return the inputs to apply."""
        system, y = self._system, np.asarray(y, self.state.dtype).ravel()
        if y.shape != system.y0.shape or np.isinf(y).any():
            raise DataError(f"The controller takes {len(system.y0)} finite readings or NaN, not {y!r}.")
        read = ~np.isnan(y)
        if not self._started and read.all():
            self.state[own_states(system)], self._started = _resting_state(system.without_disturbance(), y), True
        error = np.where(read, y - system.y0 - self._C @ self.state, 0.0)
        if not self._wait:
            self._applied = self._move(error, read)
        error = error - read * (system.D @ self._applied)
        self.state = self._A @ self.state + self._B @ self._applied + self._K @ error + self._drift
        if self._wait:
            self._applied = self._move(error, read)
        return system.u0 + self._applied

    def _move(self, error: Array, read: Array) -> Array:
        loop = self._loop
        if not read.all():
            loop = np.linalg.inv(np.eye(len(loop)) - (self._reaction * read) @ self._system.D)
        move = loop @ (self._bias - self._feedback @ self.state - self._reaction @ error)
        return np.clip(move, self._low, self._high) if self._limited else move

    def to_control(self) -> Any:
        """A python-control system from y to -u, without limits: close the loop by negative feedback."""
        return self._export().to_control()

    def to_scipy(self) -> Any:
        """As `to_control`, but a discrete `scipy.signal.StateSpace`."""
        return self._export().to_scipy()

    def _export(self) -> Export:
        system = self._system
        C, D = self._loop @ (self._feedback - self._reaction @ self._C), self._loop @ self._reaction
        drive = self._B - self._K @ system.D
        A, B = self._A - self._K @ self._C - drive @ C, self._K - drive @ D
        return Export(A, B, C, D, system.dt or True, system.inputs, system.outputs)

    def __repr__(self) -> str:
        system = self._system
        return f"<Controller: moves {list(system.inputs)} to hold {list(system.outputs)} at {self.setpoint}>"


def _revealed(system: System, sizes: Array) -> Array:
    """Columns that span the input loads which the outputs reveal. Two inputs of one output count as one."""
    loaded = np.eye(len(sizes))[:, sizes > 0]
    if not loaded.size or system.parts.disturbance:  # the observer then leaves out what is hidden
        return loaded
    scaled, K = loaded * sizes[:, None], system.K
    settled = np.linalg.lstsq(np.eye(len(K)) - system.A + K @ system.C, (system.B - K @ system.D) @ scaled, 0)[0]
    size = error_size(system)[:, None]
    errors = (system.C @ settled + system.D @ scaled) / np.where(size > 0, size, np.inf)
    seen = sla.orth(errors.conj().T, 1e-8)
    return scaled @ seen if 0 < seen.shape[1] < loaded.shape[1] else loaded


def _targets(system: System, gain: Array) -> Array:
    """The matrix that takes (setpoint - y0, 1) to the constant v in u = u0 + v - gain @ x.

    It inverts the steady state of the closed loop, which exists for integrators too.
    """
    settled = np.linalg.solve(
        np.eye(len(system.A)) - system.A + system.B @ gain, np.column_stack([system.B, system.drift])
    )
    response = (system.C - system.D @ gain) @ settled
    effect = response[:, :-1] + system.D
    # Units must not decide which directions count as out of reach.
    rows = error_size(system)[:, None]
    rows = np.where(rows > 0, rows, 1.0)
    columns = np.linalg.norm(effect / rows, axis=0)
    columns[columns == 0] = 1.0
    inverse = np.linalg.pinv(effect / rows / columns, 1e-10) / columns[:, None] / rows.T
    return np.hstack([inverse, -inverse @ response[:, -1:]])


def _resting_state(system: System, y: Array) -> Array:
    """The state in which the plant rests at these readings: a better first estimate than zero."""
    n = len(system.A)
    rest = sla.null_space(np.hstack([system.A - np.eye(n), system.B]))
    return rest[:n] @ np.linalg.lstsq(np.hstack([system.C, system.D]) @ rest, y - system.y0)[0]
