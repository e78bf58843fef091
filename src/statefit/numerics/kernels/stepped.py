"""The Kalman filter's forward pass, where the matrices change from row to row."""

from __future__ import annotations

import numpy as np

from statefit.basics.arrays import Array
from statefit.numerics.kernels.compile import kernel
from statefit.numerics.kernels.kalman import forward


@kernel
def forward_stepped(
    kinds: Array,
    W: Array,
    noise: Array,
    scale: Array,
    gate: float,
    y: Array,
    u: Array,
    doubt: Array,
    x: Array,
    U: Array,
    streak: Array,
    pattern: Array,
    joint: Array,
    rows: Array,
    means: Array,
    shifts: Array,
    index: Array,
    priors: Array,
    steps: Array,
) -> tuple[int, float]:
    """As `forward`, with W[kinds[t]] and noise[kinds[t]] for row t. A run of equal kinds may settle."""
    first, count, likelihood = 0, 0, 0.0
    for last in range(1, len(y) + 1):
        if last == len(y) or kinds[last] != kinds[first]:
            pattern[0], kind, at = np.nan, kinds[first], min(count, len(priors) - 1)
            signals = y[first:last], u[first:last], doubt[first:last]
            table = means[first:last], shifts[first:last], index[first:last], priors[at:], steps[count:]
            used, part = forward(
                W[kind], noise[kind], scale, gate, *signals, x, U, streak, pattern, joint, rows, *table
            )
            for t in range(first, last):
                index[t] += count
            first, count, likelihood = last, count + used, likelihood + part
    return count, likelihood
