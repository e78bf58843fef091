"""The LQG law as the matrices that run it, and as one linear system."""

from __future__ import annotations

import numpy as np

from statefit.basics.arrays import Array
from statefit.control.multivariable.nearest import Binding
from statefit.control.multivariable.observer import Observer
from statefit.control.multivariable.targets import Targets
from statefit.model.conversions.exports import Export
from statefit.model.system import System

_NEAR = 0.02  # of the range of an input


class Law:
    """u = on_givens givens + on_line line, where no limit binds. `Targets` says what the givens are.

    Unless it waits a sample, the law is first worked out with the last inputs in place of the new ones. `direct_B` and
    `direct_D` say what the difference does within the sample, and `loop` solves for it.

    patience, near: clipped feedback on several inputs can circle or come to a false rest. So samples are counted up
        while a limit is in play and the inputs are not `near` their target, and down otherwise. Once the count passes
        `patience`, the target's inputs are applied instead, until they have been free of the limits for as long. That
        needs a plant that settles by itself. For any other, and for one input, `patience` is 0 and there is no count.
    """

    def __init__(
        self,
        observer: Observer,
        targets: Targets,
        feedback: tuple[Array, Array],
        wait: bool,
        patience: int,
        input_scales: Array,
    ) -> None:
        """`feedback` is the two gains in u = bias - gain estimate - gain line."""
        manipulated, size = observer.roles.manipulated, len(observer.A)
        self.on_givens, self.on_line = targets.ideal.bias.copy(), -feedback[1]
        self.on_givens[:, :size] -= feedback[0]
        self.direct_B, self.direct_D = (observer.taps.onto_present(M)[:, manipulated] for M in (observer.B, observer.D))
        echo = self.on_givens[:, :size] @ (self.direct_B - observer.K @ self.direct_D)
        self.loop, self.wait, self.patience = np.eye(len(manipulated)), wait, patience
        if not wait:
            self.loop = np.linalg.inv(self.loop - echo - self.on_line[:, observer.firsts[manipulated]])
        spans = (targets.nearest.high - targets.nearest.low)[: len(manipulated)]
        self.near = _NEAR * np.where(np.isfinite(spans), spans, input_scales)
        self._bias_per_step = targets.per_step.bias

    def at_limits(self, binding: Binding) -> Array:
        """What to add to the inputs where the target is on some limits, as a matrix on the excess over them.

        An input that is held to a limit follows the target that it would have without that limit. It then stays on
        the limit, where it would otherwise back off to reach the worse steady state sooner.
        """
        p, bias = len(self.loop), self._bias_per_step @ binding.step
        beyond = binding.wanted[:p] + np.eye(p, len(binding.wanted))
        return bias + np.maximum(-bias.diagonal(), 0)[:, None] * beyond


def linear_export(system: System, observer: Observer, law: Law) -> Export:
    """The controller without limits, from the readings and the measured inputs to -u.

    Each quantity of one update is worked out as a matrix on [estimate, line, readings, measured inputs].
    """
    (manipulated, measured), size, m = observer.roles, len(observer.A), len(observer.C)
    states, moved = size + observer.length, observer.firsts[manipulated]
    unit = np.eye(states + m + len(measured), dtype=system.dtype)
    estimate, line, y, watched = np.split(unit, [size, states, states + m])
    line[observer.firsts[measured]] = watched
    acting, applied = line[observer.tap_places], line[moved]
    error = y - observer.C @ estimate - observer.D @ acting
    estimate = observer.A @ estimate + observer.B @ acting + observer.K @ error
    inputs = law.on_givens[:, : -m - 1] @ np.vstack([estimate, watched]) + law.on_line @ line
    if not law.wait:
        move = law.loop @ (inputs - applied)
        estimate = estimate + (law.direct_B - observer.K @ law.direct_D) @ move
        line[moved] = inputs = applied = applied + move
    line = np.roll(line, 1, axis=0)
    line[moved], line[observer.firsts[measured]] = inputs, watched
    (A, B), (C, D) = (np.split(M, [states], axis=1) for M in (np.vstack([estimate, line]), -applied))
    names = [tuple(system.inputs[j] for j in role) for role in observer.roles]
    return Export(A, B, C, D, system.dt or True, names[0], (*system.outputs, *names[1]))
