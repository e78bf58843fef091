"""A plant's slowest store with a curved loss, a varying lag and friction.

Each kernel gives the input under which the *linear* store would move exactly as the curved one does. So the rest
of the plant, and its gain, stay linear. The store has unit gain, and its state x is in the units of its input.

table: (2, points), the loss curve's values and slopes at even steps from `low` to `high`. It goes on straight.
rate: for each row, the factor on the loss about the middle of that range.
"""

from __future__ import annotations

from statefit.basics.arrays import Array
from statefit.numerics.kernels.compile import kernel

_FAR = 1e6  # ranges: a state that has run so far away is held there, so that it stays a number


@kernel
def _loss(table: Array, low: float, high: float, rate: float, x: float) -> tuple[float, float]:
    """The loss at x, and its slope."""
    last, middle = table.shape[1] - 1, (low + high) / 2
    place = (x - low) * (last / (high - low))
    k = int(min(max(place, 0.0), last - 1.0))
    share = place - k
    value = table[0, k] + share * (table[0, k + 1] - table[0, k])
    slope = table[1, k] + min(max(share, 0.0), 1.0) * (table[1, k + 1] - table[1, k])
    return middle + rate * (value - middle), rate * slope


@kernel
def lag_store(
    lag: float,
    table: Array,
    low: float,
    high: float,
    friction: float,
    standstill: float,
    drive: Array,
    rate: Array,
    edges: Array,
    starts: Array,
    out: Array,
) -> None:
    """lag x' = drive - loss(x) - friction sign(x - standstill). out[0] becomes the input, and out[1] the state.

    Each step is exact for the loss's tangent, and so is stable however steep that is.
    """
    h = 1 / lag
    linear = h * (1 + h / 2 + h * h / 6) / (1 + h + h * h / 2 + h * h * h / 6)  # 1 - exp(-h), without the exp
    for experiment in range(len(edges) - 1):
        x = starts[experiment]
        for t in range(edges[experiment], edges[experiment + 1]):
            loss, slope = _loss(table, low, high, rate[t], x)
            z = h * slope
            series = 1 + z * (0.5 + z * (1 / 6))
            reach = h * series / (1 + z * series)
            free = x - standstill + reach * (drive[t] - loss)
            after = standstill + free - min(max(free, -reach * friction), reach * friction)
            out[0, t], out[1, t] = x + (after - x) / linear, x
            x = after


@kernel
def ringing_store(
    step: Array,
    table: Array,
    low: float,
    high: float,
    friction: float,
    drive: Array,
    rate: Array,
    edges: Array,
    starts: Array,
    out: Array,
) -> None:
    """A mass on a curved spring, with friction against its speed v. `step` is [A B] of the linear one, for (x, v).

    The spring's excess over a straight one is averaged between the two ends of each step.
    """
    a00, a01, b0, a10, a11, b1 = step[0, 0], step[0, 1], step[0, 2], step[1, 0], step[1, 1], step[1, 2]
    far = _FAR * (high - low)
    for experiment in range(len(edges) - 1):
        x, v = starts[experiment], 0.0
        for t in range(edges[experiment], edges[experiment + 1]):
            excess = _loss(table, low, high, rate[t], x)[0] - x
            coasting, slowing = a00 * x + a01 * v, a10 * x + a11 * v
            ahead = coasting + b0 * (drive[t] - excess)
            push = drive[t] - (excess + _loss(table, low, high, rate[t], ahead)[0] - ahead) / 2
            push -= min(max(slowing / b1 + push, -friction), friction)  # no more than would stop it
            out[0, t], out[1, t] = push, x
            x, v = min(max(coasting + b0 * push, low - far), high + far), min(max(slowing + b1 * push, -far), far)


@kernel
def through(values: Array, low: float, high: float, x: Array, out: Array) -> None:
    """The curve with these `values` at even steps from `low` to `high`, by straight lines of which the outer go on."""
    last = len(values) - 1
    for t in range(len(x)):
        place = (x[t] - low) * (last / (high - low))
        k = int(min(place, last - 1.0)) if place > 0 else 0
        out[t] = values[k] + (place - k) * (values[k + 1] - values[k])
