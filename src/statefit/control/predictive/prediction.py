"""What predictive control foresees: the outputs over its horizon, and the plant's state at the end, as matrices.

Time counts in samples from the present. The inputs are planned at a few `knots`, close together at first and further
apart later, and run straight between them. So a long horizon costs no more than a short one.
"""

from __future__ import annotations

import numpy as np

from statefit.basics.arrays import Array
from statefit.control.multivariable.observer import Observer
from statefit.numerics.response import markov, observability


def knots(moves: int, horizon: int) -> Array:
    """`moves` times from 0, and then `horizon`. Their gaps start at one sample and grow by a constant factor."""
    if horizon <= moves:
        return np.arange(horizon + 1)
    if moves == 1:
        return np.array([0, horizon])
    from scipy.optimize import brentq

    powers = np.arange(moves)
    factor = brentq(lambda factor: (factor**powers).sum() - horizon, 1, horizon ** (1 / (moves - 1)))
    return np.append(0, np.floor(np.cumsum(factor**powers) + 0.5)).astype(int)


class Prediction:
    """The outputs at each of `times`, and then the plant's state at the last of them, as the rows of one vector."""

    def __init__(self, observer: Observer, times: Array) -> None:
        self._observer, self._times, count = observer, times, int(times[-1]) + 1
        A, n = observer.A, observer.order
        # The drift acts as one more tap, which always receives 1.
        B, D = np.column_stack([observer.B, observer.drift]), np.pad(observer.D, [(0, 0), (0, 1)])
        state_pulses = markov(A[:n, :n].T, np.eye(n), B[:n].T, 0 * B[:n].T, count).swapaxes(1, 2)
        self._steps = markov(A, B, observer.C, D, count).cumsum(axis=0), state_pulses.cumsum(axis=0)

    def _after_steps(self, tap: int, starts: Array, summed: bool = False) -> Array:
        """A column for a unit step that a tap receives at each of `starts`; or for a unit ramp, if `summed`."""
        blocks = []
        for steps, times in zip(self._steps, (self._times, self._times[-1:]), strict=True):
            response = steps[:, :, tap].cumsum(axis=0) if summed else steps[:, :, tap]
            since = times[:, None] - starts
            block = response[since.clip(0)] * (since >= 0)[:, :, None]
            blocks.append(block.swapaxes(1, 2).reshape(-1, len(starts)))
        return np.vstack(blocks)

    def free(self) -> Array:
        """If every input stays as it is: on the estimate for the next sample, the line in this one, and a 1."""
        observer, last = self._observer, int(self._times[-1])
        seen = observability(observer.A, observer.C, last)[self._times - 1]
        at_end = np.linalg.matrix_power(observer.A, last - 1)[: observer.order]
        on_estimate = np.vstack([seen.reshape(len(seen) * len(observer.C), len(observer.A)), at_end])
        on_line = np.zeros((len(on_estimate), observer.length))
        for tap, (source, lag) in enumerate(zip(observer.taps.sources, observer.taps.lags, strict=True)):
            # Newest first, the values that the tap has yet to receive. Each lasts until the next arrives.
            steps = self._after_steps(tap, np.arange(max(lag, 1), 0, -1))
            on_line[:, observer.firsts[source] + np.arange(steps.shape[1])] += np.diff(steps, axis=1, prepend=0)
        return np.hstack([on_estimate, on_line, self._after_steps(-1, np.ones(1, int))])

    def forced(self, inputs: Array, ends: Array) -> Array:
        """(rows, moves, inputs), for a unit move of each of `inputs` that ends at each of `ends`.

        The first move is made at once. Each later one is spread evenly over the samples since the one before.
        """
        taps, edges = self._observer.taps, np.append(ends[0], ends + 1)
        ramps = np.zeros((len(self._times) * len(self._observer.C) + self._observer.order, len(edges), len(inputs)))
        for place, tap in np.argwhere(inputs[:, None] == taps.sources):
            ramps[:, :, place] += self._after_steps(tap, edges + taps.lags[tap], summed=True)
        return -np.diff(ramps, axis=1) / np.diff(edges)[:, None]
