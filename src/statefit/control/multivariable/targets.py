"""The steady state to aim for: the nearest to the setpoint that the disturbances and the limits allow."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np
import scipy.linalg as sla

from statefit.basics.arrays import Array
from statefit.control.multivariable.nearest import Binding, Nearest, graded_qr
from statefit.control.multivariable.observer import Observer

_REACHABLE = 1e-9  # the least steady gain that counts, in scaled units
_TIE = 1e-4  # the weight of what only breaks a tie, beside the least weight of what does not
# How far each kind of limit yields, as the inverse of its weight. An input's yields only where nothing can balance
# an integrator, and an output's only to an input's.
_INPUT_SLACK, _OUTPUT_SLACK = 1e-4, 1e-2


class SteadyMaps(NamedTuple):
    """Steady states, as matrices on some vector. `bias` is v in the law u = v - feedback."""

    bias: Array
    inputs: Array
    outputs: Array
    state: Array


class Targets:
    """The steady state with the least weighted squared error. Of several, it takes that with the smallest inputs.

    Steady states are numbered by the bias v of a stabilising law u = v - feedback, which works for integrators too.
    They are linear in v and in the `givens`: the observer's state, the measured inputs, the setpoint, and a 1.
    The signals that have limits are the manipulated inputs and then the outputs.

    ideal: the target that ignores the limits, as matrices on the givens.
    per_step: how it changes with a step w from there, which costs |w|^2.
    nearest: finds the step that the limits call for.
    """

    def __init__(
        self,
        observer: Observer,
        feedback: tuple[Array, Array],
        costs: tuple[Array, Array],
        scales: Array,
        limits: tuple[Array, Array],
    ) -> None:
        """feedback: the law's gain on the plant's state, and on a constant value of each of the model's inputs.
        costs: square roots of the weights on the outputs' errors and on the inputs.
        scales, limits: a typical size, and the lowest and highest value, of each signal.
        """
        per_bias, unbiased = _steady_states(observer, *feedback)
        m, p = per_bias.outputs.shape
        signals = np.vstack([per_bias.inputs, per_bias.outputs])
        # In this basis a unit step is of about unit size, so units do not decide what counts as out of reach.
        basis = np.linalg.inv(np.linalg.qr(signals / scales[:, None], mode="r"))
        inputs, outputs = per_bias.inputs @ basis, per_bias.outputs @ basis
        seen = sla.orth(_unit_rows(costs[0] * scales[p:]).conj().T, _REACHABLE).conj().T
        _, gains, directions = np.linalg.svd(seen @ (outputs / scales[p:, None]))
        useful, idle = np.split(directions.conj().T, [np.count_nonzero(gains > _REACHABLE)], axis=1)

        # The error fixes the useful directions. The idle ones go to small inputs; or, where an integrator with no
        # weight leaves a choice still, to its setpoint.
        error = unbiased.outputs - np.eye(m, unbiased.outputs.shape[1], unbiased.outputs.shape[1] - m - 1)
        on_inputs = costs[1] / max(np.linalg.norm(costs[1] * scales[:p], 2), 1e-300) + _TIE * np.diag(1 / scales[:p])
        tie = sla.block_diag(on_inputs, _TIE * np.diag(1 / scales[p:]))
        error_span, error_root = graded_qr(costs[0] @ outputs @ useful)
        tie_span = graded_qr(tie @ np.vstack([inputs, outputs]) @ idle)[0].conj().T @ tie
        root = np.vstack([error_root @ useful.conj().T, tie_span @ np.vstack([inputs, outputs])])
        offsets = np.vstack([error_span.conj().T @ costs[0] @ error, tie_span @ np.vstack([unbiased.inputs, error])])
        sizes = np.linalg.norm(root, axis=1)
        inverse = basis @ np.linalg.inv(root / sizes[:, None]) / sizes
        bias = -inverse @ offsets
        self.ideal = SteadyMaps(*(rest + change @ bias for rest, change in zip(unbiased, per_bias, strict=True)))
        self._signals = np.vstack([self.ideal.inputs, self.ideal.outputs])

        strengths = sla.svdvals(error_root) if useful.size else np.ones(1)
        step = inverse / np.where(np.arange(p) < useful.shape[1], 1, _TIE * strengths[-1])
        self.per_step = SteadyMaps(*(change @ step for change in per_bias))
        slack = scales * np.repeat([_INPUT_SLACK, _OUTPUT_SLACK], [p, m]) / strengths[0]
        self.nearest = Nearest(signals @ step, slack, *limits)

    def bound(self, givens: Array) -> tuple[Binding, Array] | None:
        """The limits that bind, and by how much the ideal target passes each; None if none does."""
        return self.nearest.search(self._signals @ givens)

    def at(self, givens: Array) -> tuple[SteadyMaps, Array | None]:
        """The target, and the multipliers of the limits if any binds."""
        target = SteadyMaps(*(M @ givens for M in self.ideal))
        if not (bound := self.bound(givens)):
            return target, None
        binding, excess = bound
        step = binding.step @ excess
        moved = SteadyMaps(*(ideal + M @ step for ideal, M in zip(target, self.per_step, strict=True)))
        return moved, binding.multipliers @ excess


def _steady_states(observer: Observer, on_state: Array, on_inputs: Array) -> tuple[SteadyMaps, SteadyMaps]:
    """The steady state of the law, as matrices on its bias and on the givens."""
    n, (manipulated, measured) = observer.order, observer.roles
    m, p = len(observer.C), len(manipulated)
    B, D = observer.taps.summed(observer.B[:n]), observer.taps.summed(observer.D)
    forcing = np.hstack([observer.A[:n] @ observer.lasting, B[:, measured], np.zeros((n, m)), observer.drift[:n, None]])
    offset = np.hstack([observer.C @ observer.lasting, D[:, measured], np.zeros((m, m + 1))])
    fed = np.hstack([np.zeros((p, len(observer.A))), -on_inputs[:, measured], np.zeros((p, m + 1))])
    loop = np.block(
        [[np.eye(n) - observer.A[:n, :n], -B[:, manipulated]], [on_state, np.eye(p) + on_inputs[:, manipulated]]]
    )

    def solved(bias: Array, right: Array, added: Array | float) -> SteadyMaps:
        state, inputs = np.split(np.linalg.solve(loop, right), [n])
        return SteadyMaps(bias, inputs, observer.C[:, :n] @ state + D[:, manipulated] @ inputs + added, state)

    return solved(np.eye(p), np.eye(n + p, p, -n), 0.0), solved(0 * fed, np.vstack([forcing, fed]), offset)


def _unit_rows(M: Array) -> Array:
    sizes = np.linalg.norm(M, axis=1, keepdims=True)
    return M / np.where(sizes > 0, sizes, 1)
