"""The search for the inputs that tell most within their limits and those of the outputs.

Every value of every input is a variable. L-BFGS-B keeps them within their limits, a rising penalty keeps the outputs
nearly within theirs, and the last excess is removed by shrinking the whole test. A test that is on its limits
everywhere can only shift its steps, never add one. So the first stage charges for the inputs' size, which frees them.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence

import numpy as np
from scipy.optimize import Bounds, minimize

from statefit.basics.arrays import Array
from statefit.control.planning.information import Convolution, PlanInformation

_SIGMAS = 2.0  # standard errors of the model's prediction that must fit within the outputs' limits too
# For each stage of the search: the charge on the inputs' mean square, and the penalty on that of the outputs' excess.
_STAGES = (1.0, 30.0), (0.0, 1e3), (0.0, 3e4)
_ITERATIONS = 40  # of each stage
_CLOCKS = 8  # of the random binary tests that the search may start from


class Room:
    """How far each output may move at each time from its course without a test, in shares of its range.

    gain: how far a lasting unit step in each input moves each output, in the same units.
    """

    def __init__(self, response: Array, deviations: Array | None, below: Array, above: Array, rows: int) -> None:
        """response: (outputs, inputs, time). `deviations` are its changes by one standard error in each direction.
        below, above: the room on each side, as (outputs, time). Neither is negative.
        """
        self._response, self._below, self._above = Convolution(response, rows), below, above
        self.gain = response.sum(axis=-1)
        self._deviations = None if deviations is None else Convolution(_SIGMAS * deviations, rows)

    def _reach(self, u: Array) -> tuple[Array, Array | None, Array]:
        y, changes = self._response(u), self._deviations(u) if self._deviations else None
        return y, changes, np.zeros_like(y) if changes is None else np.sqrt(np.einsum("dit,dit->it", changes, changes))

    def share(self, u: Array) -> float:
        """The most of the room that a test takes: over 1 if it passes a limit."""
        y, _, margin = self._reach(u)
        return max(((margin + y) / (self._above + 1e-9)).max(), ((margin - y) / (self._below + 1e-9)).max())

    def excess(self, u: Array) -> tuple[float, Array]:
        """The mean square by which a test passes the limits, and its gradient."""
        y, changes, margin = self._reach(u)
        over, under = np.maximum(margin + y - self._above, 0), np.maximum(margin - y - self._below, 0)
        slope = self._response.adjoint(over - under)
        if self._deviations and changes is not None:
            slope += self._deviations.adjoint(changes * ((over + under) / (margin + 1e-300)))
        return (np.vdot(over, over) + np.vdot(under, under)) / y.shape[1], 2 * slope / y.shape[1]


def allowed(u: Array, room: Room | None) -> float:
    """The share of a test that keeps the outputs within their limits."""
    return 1 / max(room.share(u), 1.0) if room else 1.0


def best_test(
    information: PlanInformation,
    weights: Array,
    room: Room | None,
    limits: Sequence[Array],
    hold: int,
    seed: int,
) -> Array:
    """The inputs as (inputs, rows), which change at most every `hold` rows.

    limits: the lowest and highest inputs in each row, which enclose zero.
    """
    rows = limits[0].shape[1]
    firsts = np.arange(0, rows, hold)
    low, high = (limit[:, firsts] for limit in limits)

    def held(values: Array) -> Array:
        return values.reshape(low.shape).repeat(hold, axis=1)[:, :rows]

    def cost(values: Array) -> float:
        u = held(values)
        return float(np.vdot(weights, information.covariance(u * allowed(u, room))[0]))

    def penalised(values: Array, ridge: float, penalty: float) -> tuple[float, Array]:
        value, slope = information.cost(held(values), weights)
        if room:
            excess, push = room.excess(held(values))
            value, slope = value + penalty * excess, slope + penalty * push
        # In these units the first step of the search is of about the size of the limits.
        slope = np.add.reduceat(slope, firsts, axis=1).ravel()
        return value * low.size + ridge * float(values @ values), slope * low.size + 2 * ridge * values

    start = min(_starts(low, high, room.gain if room else None, seed), key=cost)
    tests, bounds = [start.ravel() * allowed(held(start), room)], Bounds(low.ravel(), high.ravel())
    options = {"maxiter": _ITERATIONS, "maxfun": 2 * _ITERATIONS, "ftol": 1e-6, "gtol": 0}
    for stage in _STAGES if room else _STAGES[:2]:
        tests.append(minimize(penalised, tests[-1], stage, "L-BFGS-B", jac=True, bounds=bounds, options=options).x)
    return held(min(tests, key=cost))


def _starts(low: Array, high: Array, gain: Array | None, seed: int) -> Iterator[Array]:
    """Random binary tests of several clocks; and, given a gain, the same along its directions with equal effects."""
    (inputs, rows), rng = low.shape, np.random.default_rng(seed)
    for clock in np.unique(np.geomspace(1, max(rows / (4 * inputs), 1), _CLOCKS).astype(int)):
        signs = rng.choice([-1.0, 1.0], (inputs, rows // clock + 1)).repeat(clock, axis=1)[:, :rows]
        yield np.where(signs > 0, high, low)
        if gain is not None and inputs > 1:
            _, strengths, directions = np.linalg.svd(gain)
            sizes = 1 / np.maximum(np.pad(strengths, (0, inputs - len(strengths))) * len(gain), 1)
            yield (directions.T * sizes @ signs).clip(low, high)
