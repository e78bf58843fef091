"""The plain state recursion, behind every simulation."""

from __future__ import annotations

import numpy as np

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


@kernel
def propagate_sections(blocks: Array, u: Array, first: Array, edges: Array, out: Array) -> None:
    """out[s, :, j] are the two states of x' = blocks[s] x + (u[s, j], 0), from (first[experiment, j], 0).

    A `u` of length one serves all sections.
    """
    for s in range(len(blocks)):
        a, b, c, d, own = blocks[s, 0, 0], blocks[s, 0, 1], blocks[s, 1, 0], blocks[s, 1, 1], s % len(u)
        for j in range(u.shape[1]):
            for experiment in range(len(first)):
                x0, x1 = first[experiment, j], 0.0
                for t in range(np.uint64(edges[experiment]), np.uint64(edges[experiment + 1])):
                    out[s, 0, j, t], out[s, 1, j, t] = x0, x1
                    # The trace keeps a decaying state out of the slow subnormal numbers.
                    x0, x1 = a * x0 + (b * x1 + (u[own, j, t] + 1e-100)), c * x0 + d * x1
