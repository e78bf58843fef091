"""The noise-free response closest to a short record, by dense least squares.

The smoother solves the same problem at any size. But its loops must first be compiled or loaded, which takes far
longer than this.
"""

from __future__ import annotations

import numpy as np

from statefit.basics.arrays import Array
from statefit.numerics.kalman import FilterPlant, Signals
from statefit.numerics.linalg import solve_upper, triangle
from statefit.numerics.response import SHORT, short_states

_WORK = 2e7  # multiply-adds: a few milliseconds
_CALL = 30  # what the recursion spends on each state of each row beside them, in the same measure
_TRACE = 1e-100  # keeps a decaying response out of the slow subnormal numbers
_GROWTH = 1.0  # the logarithm of the factor by which a state may grow over the record, and cost no digits


def closest(plant: FilterPlant, signals: Signals, growth: float) -> Array | None:
    """The outputs, for the best first state and inputs in doubt. None for a record that is better smoothed.

    The plant has noise on its sensors only, and `growth` is the logarithm of its spectral radius.
    """
    (y, u, input_std, steps), n = signals, plant.order
    (count, m), (rows, taps) = y.shape, np.nonzero(input_std)
    head, unknowns = int(rows.max(initial=-1)) + 1, n + len(rows)
    work = (count * (m + 2) + head * unknowns) * n * (n + _CALL) + ((head + n) * m + unknowns) * unknowns**2
    if steps is not None or not (n and head < count <= SHORT) or work > _WORK or growth * count > _GROWTH:
        return None
    size = plant.noise.diagonal()[:m]
    A, B = plant.W[:n, m:].T, plant.W[n:-1, m:].T
    C, D = plant.W[:n, :m].T / size[:, None], plant.W[n:-1, :m].T / size[:, None]

    def response(start: Array, u: Array) -> Array:
        return plant.outputs(short_states(A, u[:-1] @ B.T + plant.W[-1, m:], start), u)

    # Each unknown is counted in units of its prior. After the `head` rows they act through the state alone.
    priors, own = np.concatenate([plant.diffuse.root.diagonal(), input_std[rows, taps]]), np.arange(n, unknowns)
    pushes = np.zeros((unknowns, head, n))
    pushes[own, rows] = B.T[taps]
    states = short_states(A, pushes, np.eye(unknowns, n))
    early = states[:, :head] @ C.T
    early[own, rows] += D.T[taps]
    late = short_states(A.T, np.broadcast_to(_TRACE * C[:, None], (m, count - head - 1, n)), C).swapaxes(0, 1)

    miss, read = (y - response(np.zeros(n), u)) / size, ~np.isnan(y)
    R = triangle(np.column_stack([late[read[head:]], miss[head:][read[head:]]]))
    effects = np.vstack([early[:, read[:head]].T, R[:n, :n] @ states[:, head].T]) * priors
    misses = np.concatenate([miss[:head][read[:head]], R[:n, n]])
    R = triangle(np.vstack([np.column_stack([effects, misses]), np.eye(unknowns, unknowns + 1)]))
    best, u = priors * solve_upper(R[:-1, :-1], R[:-1, -1]), u.copy()
    u[rows, taps] += best[n:]
    return response(best[:n], u)
