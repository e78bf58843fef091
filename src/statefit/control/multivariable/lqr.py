"""The state feedback of linear quadratic control, at a cost that grows only in proportion to the dead time.

The dead time that all the taps of an input share is a queue: values that have been sent and have not yet arrived. The
Riccati equation is solved for the system without its queues. A finite-horizon problem then covers the samples in which
some inputs are still fixed by what is in their queue.
"""

from __future__ import annotations

from contextlib import suppress
from typing import Any, NamedTuple

import numpy as np
import scipy.linalg as sla

from statefit.basics.arrays import Array
from statefit.control.multivariable.roles import Roles
from statefit.model.checks import checked_covariance
from statefit.model.system import System
from statefit.numerics.response import spectral_radius
from statefit.numerics.riccati import doubled
from statefit.numerics.threads import one_thread

_LARGE = 100  # states, from which doubling beats the Schur method and sparse products beat dense ones


class Feedback(NamedTuple):
    """Gains on the whole state x, each with a row for each manipulated input. The disturbance's states have theirs.

    gain: u[t] = -gain x[t].
    next_gain: u[t] = -next_gain z, where z is what x[t + 1] would be with u[t] = 0. It can use the reading at t.
    """

    gain: Array
    next_gain: Array


def riccati(A: Array, B: Array, Q: Array, R: Array) -> tuple[Array, Array]:
    """P, for which x'Px is the least sum of x'Qx + u'Ru, and the gain of the u = -gain x that reaches it."""
    if not len(A):
        return A, B.T
    Q, R = (Q + Q.conj().T) / 2, (R + R.conj().T) / 2

    def by_doubling() -> Array:
        return doubled(A, B @ np.linalg.solve(R, B.conj().T), Q)

    def by_schur() -> Array:
        return sla.solve_discrete_are(A, B, Q, R)

    # Doubling needs R to have an inverse, and the Schur method fails on some long chains of delay states.
    for solve in (by_doubling, by_schur) if len(A) > _LARGE else (by_schur, by_doubling):
        with suppress(np.linalg.LinAlgError, ValueError), np.errstate(all="ignore"):
            P = solve()
            gain = np.linalg.solve(R + B.conj().T @ P @ B, B.conj().T @ P @ A)
            if spectral_radius(A - B @ gain) < 1 - 1e-12:  # rounding alone must not bring a pole at 1 inside
                return P, gain
    raise ValueError(
        "No feedback with these weights makes the model stable. Every pole on or outside the unit circle "
        "must be within reach of the inputs that may be moved and have some weight in Q, and R must be positive."
    )


@one_thread()
def feedback(system: System, roles: Roles, Q: Any, R: Any) -> Feedback:
    """The gains that minimise the sum of x'Qx + u'Ru, with measured inputs at zero from now on. See `Model.lqr`."""
    R = np.asarray(checked_covariance("R", R, len(roles.manipulated)))
    Q = None if Q is None else np.asarray(checked_covariance("Q", Q, system._states_in(Q)))
    n, queues = len(system._joined.A), _queues(system, Q)
    if np.count_nonzero(R) > np.count_nonzero(R.diagonal()):  # it ties inputs that are sent together
        queues[roles.manipulated] = queues[roles.manipulated].min()
    firsts = n + system.taps.firsts
    queued = [np.arange(first, first + queue) for first, queue in zip(firsts, queues, strict=True)]
    kept = np.delete(np.arange(system.size), np.concatenate(queued))
    short = system.replace(delay=system.delay - queues) if queues.any() else system
    if Q is None:
        Q = short.C.conj().T @ short.C
    else:
        Q = Q[np.ix_(kept, kept)] if len(Q) == system.size else short._padded(Q, 0, 1)

    with np.errstate(all="ignore"):
        on_next, on_queues = _through_queues(short, roles, queues, Q, R, _cost_to_go(short, roles, Q, R))
    if not (np.isfinite(on_next).all() and np.isfinite(on_queues).all()):
        raise ValueError("The model is unstable, and grows past all bounds within its dead time. Nothing can hold it.")
    gain, next_gain = np.zeros((2, len(R), system.size), on_next.dtype)
    gain[:, kept], next_gain[:, kept] = on_next @ short.A, on_next
    for j in np.flatnonzero(queues):
        newest_first = on_queues[: queues[j], :, j][::-1].T
        gain[:, firsts[j] : firsts[j] + queues[j]] = newest_first
        next_gain[:, firsts[j] + 1 : firsts[j] + queues[j]] = newest_first[:, :-1]
    return Feedback(gain, next_gain)


def _queues(system: System, Q: Array | None) -> Array:
    """For each input, how many of its newest delay states feed no tap and have no weight."""
    queues, n = np.maximum(system.taps.shortest() - 1, 0), len(system._joined.A)
    if Q is not None and len(Q) == system.size:
        for j, first in enumerate(n + system.taps.firsts):
            queues[j] = np.flatnonzero(Q.diagonal()[first : first + queues[j]]).min(initial=queues[j])
    return queues


def _cost_to_go(system: System, roles: Roles, Q: Array, R: Array) -> Array:
    """P for the whole state. The disturbance's own block, which no input changes and which may be infinite, is zero."""
    theirs = np.arange(system.order, len(system._joined.A))
    own = np.setdiff1d(np.arange(system.size), theirs)
    A, B = system.A[np.ix_(own, own)], system.B[np.ix_(own, roles.manipulated)]
    P = np.zeros(Q.shape, np.result_type(A, Q, R))
    P[np.ix_(own, own)], gain = riccati(A, B, Q[np.ix_(own, own)], R)
    if len(theirs):
        # The cost that the two share solves X = Q + closed X A_d, a column at a time in the Schur basis of A_d.
        closed = (A - B @ gain).conj().T
        U, Z = sla.schur(system.A[np.ix_(theirs, theirs)], output="complex")
        X = Q[np.ix_(own, theirs)] @ Z
        for k in range(len(U)):
            X[:, k] = np.linalg.solve(np.eye(len(A)) - U[k, k] * closed, X[:, k] + closed @ X[:, :k] @ U[:k, k])
        shared = X @ Z.conj().T if np.iscomplexobj(P) else (X @ Z.conj().T).real
        P[np.ix_(own, theirs)], P[np.ix_(theirs, own)] = shared, shared.conj().T
    return P


def _through_queues(system: System, roles: Roles, queues: Array, Q: Array, R: Array, P: Array) -> tuple[Array, Array]:
    """The gain on the next state, and on the value of each input that arrives k samples from now, as (k, row, input).

    What is sent now on input j arrives at step queues[j], and only from then on is that input free. A Riccati sweep
    backwards gives the best free inputs at each step, from the state and from the slope that later fixed values give
    the cost. The chain rule carries the inputs that are sent now back to the state, then forwards through that slope.
    """
    from scipy.sparse import csr_array

    A, B = csr_array(system.A) if system.size > _LARGE else system.A, system.B
    adjoint, arrivals, steps = A.conj().T, queues[roles.manipulated], []
    on_state = np.zeros((len(R), system.size), P.dtype)
    on_queues = np.zeros((queues.max() + 1, len(R), len(queues)), P.dtype)
    for k in range(queues.max(), -1, -1):
        free = arrivals <= k
        moved = B[:, roles.manipulated[free]]
        per_slope = np.linalg.solve(R[np.ix_(free, free)] + moved.conj().T @ P @ moved, moved.conj().T)
        per_state = per_slope @ P
        on_free = np.diag(arrivals == k)[:, free] - on_state @ moved
        on_next = on_state + on_free @ per_state
        P = P - P @ moved @ per_state
        steps.append((moved, per_state, on_free @ per_slope, P @ B))
        on_queues[k], on_state = on_next @ B, on_next @ A
        P = Q + adjoint @ P @ A

    on_slope = np.zeros_like(on_state)
    for k, (moved, per_state, direct, pushed) in enumerate(reversed(steps)):
        carried = on_slope @ adjoint
        on_queues[k] += carried @ pushed
        on_slope = carried - carried @ per_state.conj().T @ moved.conj().T + direct
    return on_next, on_queues
