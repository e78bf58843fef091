"""The plain state recursion, behind every simulation."""

from __future__ import annotations

from statefit.basics.arrays import Array
from statefit.numerics.kernels.compile import kernel


@kernel
def propagate(A: Array, states: Array) -> None:
    """states[t + 1] += A states[t], in place: on entry row 0 is the start and row t + 1 the push at t."""
    n = len(A)
    for t in range(len(states) - 1):
        for i in range(n):
            total = states[t + 1, i]
            for j in range(n):
                total += A[i, j] * states[t, j]
            states[t + 1, i] = total


@kernel
def propagate_modes(poles: Array, edges: Array, starts: Array, pushes: Array) -> None:
    """The same for a diagonal A and several experiments: row t, the push at t, becomes the state at t.

    Each experiment's row of `starts` becomes its last state.
    """
    for experiment in range(len(starts)):
        state = starts[experiment]
        for t in range(edges[experiment], edges[experiment + 1]):
            for i in range(len(poles)):
                state[i], pushes[t, i] = poles[i] * state[i] + pushes[t, i], state[i]
