"""The nearest point at which a few signals are within their limits: a small quadratic program, solved by tables.

For each set of binding limits the answer is linear, and its matrices are worked out once. So a C header can hold them
all, and then needs no linear algebra of its own.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from statefit.basics.arrays import Array

PIVOTS = 100  # changes of the binding set in one sample. A search that is cut short goes on in the next.
_REMEMBERED = 1000  # binding sets


class Binding(NamedTuple):
    """For one set of binding limits: matrices on the excess, which is how far each signal passes its binding limit.

    step: the least step that brings them all to their limits.
    wanted: the change in each signal. For one that is held to a limit, it is as if that limit alone were lifted.
    multipliers: how fast half the step's square would fall if each limit were raised.
    """

    step: Array
    wanted: Array
    multipliers: Array


class Nearest:
    """The least step w for which signals + per_step w is from `low` to `high`.

    slack: for each limit, the amount by which it may be passed at the same cost as a unit step.
    """

    def __init__(self, per_step: Array, slack: Array, low: Array, high: Array) -> None:
        self._per_step, self._slack, self.low, self.high = per_step, slack, low, high
        self.limited = np.flatnonzero(np.isfinite(low) | np.isfinite(high))
        self._sides = np.zeros(len(low), int)  # -1 or 1 for each signal that was last on its low or high limit
        self._known: dict[bytes, Binding] = {}

    def binding(self, held: Array) -> Binding:
        """For the limits of the signals that are marked."""
        if (key := held.tobytes()) not in self._known:
            count, size = self._per_step.shape
            span, root = graded_qr(np.hstack([self._per_step[held], np.diag(self._slack[held])]).T)
            inverse = np.linalg.inv(root)
            step, multipliers = np.zeros((size, count)), np.zeros((count, count))
            step[:, held], multipliers[np.ix_(held, held)] = -span[:size] @ inverse.T, inverse @ inverse.T
            wanted = self._per_step @ step
            wanted[held] = multipliers[held] / multipliers.diagonal()[held, None] - np.eye(count)[held]
            if len(self._known) > _REMEMBERED:
                self._known.clear()
            self._known[key] = Binding(step, wanted, multipliers)
        return self._known[key]

    def search(self, signals: Array) -> tuple[Binding, Array] | None:
        """The limits that bind, and the excess over each; None if none does.

        From the last call's set it changes one limit at a time, always the first that is wrong. That is Murty's rule,
        which cannot cycle.
        """
        sides = self._sides
        if not len(self.limited) or ((self.low <= signals) & (signals <= self.high)).all():
            sides[:] = 0
            return None
        for left in range(PIVOTS, -1, -1):
            binding = self.binding(sides != 0)
            excess = np.where(sides == 0, 0.0, signals - np.where(sides > 0, self.high, self.low))
            wanted = signals + binding.wanted @ excess
            right = (wanted > self.high).astype(int) - (wanted < self.low)
            first = (right != sides).argmax()
            if right[first] == sides[first] or not left:
                break
            sides[first] = 0 if sides[first] else right[first]
        return binding, excess


def graded_qr(M: Array) -> tuple[Array, Array]:
    """M = span root, with orthonormal columns in `span`. Taking the largest rows first keeps small ones accurate."""
    order = np.argsort(-np.linalg.norm(M, axis=1))
    span, root = np.linalg.qr(M[order])
    return span[np.argsort(order)], root
