"""Functions of measured channels, and a linear system whose own outputs come back to it through them.

A program is a table of `values` and rows of (operation, result, first operand, second operand); see
`model.physical.measured.Program`. Each column of `values` is worked out for itself.
"""

from __future__ import annotations

import numpy as np

from statefit.basics.arrays import Array
from statefit.numerics.kernels.compile import kernel

OPERATIONS = (
    *("+", "-", "*", "/", "^", "sign", "abs", "sqrt", "exp", "log", "log10"),
    *("sin", "cos", "tan", "asin", "acos", "atan", "sinh", "cosh", "tanh"),
)
_POWER, _SIGN, _ROOT = (OPERATIONS.index(name) for name in ("^", "sign", "sqrt"))
_HUGE = 1e100  # where a run that has left all bounds is held


@kernel
def _apply(operation: int, a: float, b: float) -> float:
    """The operation at this place in `OPERATIONS`."""
    if operation < 4:
        return a + b if operation == 0 else a - b if operation == 1 else a * b if operation == 2 else a / b
    if operation == _POWER:
        return a**b
    if operation < 8:
        return np.sign(a) if operation == _SIGN else abs(a) if operation == 6 else np.sqrt(a)
    if operation < 11:
        return np.exp(a) if operation == 8 else np.log(a) if operation == 9 else np.log10(a)
    if operation < 14:
        return np.sin(a) if operation == 11 else np.cos(a) if operation == 12 else np.tan(a)
    if operation < 17:
        return np.arcsin(a) if operation == 14 else np.arccos(a) if operation == 15 else np.arctan(a)
    return np.sinh(a) if operation == 17 else np.cosh(a) if operation == 18 else np.tanh(a)


@kernel
def _evaluate(values: Array, steps: Array) -> bool:
    """Run a program. Returns whether, in the first column, a function was outside its domain.

    A root of a negative number is 0. A sign on which the columns disagree is 0.
    """
    outside = False
    for k in range(len(steps)):
        operation, result, first, second = steps[k, 0], steps[k, 1], steps[k, 2], steps[k, 3]
        agree = True
        for column in range(values.shape[1]):
            a, b = values[first, column], values[second, column]
            value = _apply(operation, a, b)
            if not np.isfinite(value):
                given = a == a and b == b
                outside |= given and column == 0
                root = operation == _ROOT or (operation == _POWER and b > 0)
                value = 0.0 if given and root and value != value else np.nan
            values[result, column] = value
            agree &= value == values[result, 0] or value != value
        if operation == _SIGN and not agree:
            for column in range(values.shape[1]):
                values[result, column] = 0.0
    return outside


@kernel
def evaluate_rows(
    values: Array, steps: Array, results: Array, channels: Array, band: Array, terms: Array, outside: Array
) -> None:
    """Fill `terms` and `outside` for each row of `channels`. Two more columns of `values` get those ± `band`."""
    for t in range(len(channels)):
        for j in range(channels.shape[1]):
            for column in range(values.shape[1]):
                values[j, column] = channels[t, j] + (0.0 if column == 0 else band[j] if column == 1 else -band[j])
        outside[t] = _evaluate(values, steps)
        for k in range(len(results)):
            terms[t, k] = values[results[k], 0]


@kernel
def run_fed_back(
    values: Array,
    steps: Array,
    results: Array,
    columns: Array,
    logged: int,
    maps: Array,
    kinds: Array,
    origins: Array,
    targets: Array,
    starts: Array,
    u: Array,
    y: Array,
    z: Array,
    work: Array,
) -> None:
    """Run from each of the `starts`, at its moment in `origins`, to that in `targets`, by Heun's method.

    [y, x'] = [x, u, 1] @ maps[kind]. The program takes the first `logged` inputs and the outputs, and gives the
    inputs at `columns`: they are written into `u`, as means over each step. A term that has no value is 0.
    The outputs go into `y`, last run first. z has room for [x, u, 1], and `work` for [y, x'].
    """
    m, n, p = y.shape[1], starts.shape[1], u.shape[1]
    for run in range(len(origins) - 1, -1, -1):
        for i in range(n):
            work[1, m + i] = starts[run, i]
        for t in range(origins[run], targets[run] + 1):
            W = maps[kinds[t]]
            for i in range(n + p):
                z[i] = work[1, m + i] if i < n else u[t, i - n]
            for stage in range(2):
                # The terms at the start of the step; then their mean with those at the end that this would reach.
                for i in range(m):
                    total = 0.0
                    for j in range(n + p + 1):
                        total += W[j, i] * (work[0, m + j] if stage and j < n else z[j])
                    work[stage, i] = values[logged + i, 0] = total
                for j in range(logged):
                    values[j, 0] = u[t, j]
                _evaluate(values, steps)
                for k in range(len(columns)):
                    value, at = values[results[k], 0], n + columns[k]
                    value = value if value == value else 0.0
                    z[at] = u[t, columns[k]] = (z[at] + value) / 2 if stage else value
                for i in range(m, m + n):
                    total = 0.0
                    for j in range(n + p + 1):
                        total += W[j, i] * z[j]
                    work[stage, i] = min(max(total, -_HUGE), _HUGE)
            for i in range(m):
                y[t, i] = work[0, i]
