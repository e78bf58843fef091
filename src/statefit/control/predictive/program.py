"""The quadratic program of predictive control, in the planned inputs alone, and its solver.

It minimises, over the horizon, the weighted squares of the outputs' distance from their target, of the moves, and (a
little) of the inputs' distance from theirs. After the horizon the inputs are at their target, and the state that is
left once the dead time has passed costs what a linear quadratic regulator would make of it. That keeps integrators and
unstable plants in hand.
"""

from __future__ import annotations

from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np

from statefit.basics.arrays import Array
from statefit.control.multivariable.observer import Observer
from statefit.control.multivariable.targets import SteadyMaps
from statefit.control.predictive.defaults import Defaults
from statefit.control.predictive.prediction import Prediction
from statefit.numerics.kalman import root_of

_COSTED, _CHECKED = 600, 20  # evenly spaced times at which outputs have a cost, and limits; those near knots do too
_VIOLATION = 100.0  # the weight of passing an output's limit, beside that of the same error in the foremost output
_SOFT = 8  # DAQP's mark of a soft constraint


class Limits(NamedTuple):
    """As deviations from the operating point; infinite where there is none."""

    low: Array
    high: Array
    rate: Array
    output_low: Array
    output_high: Array


class QuadraticProgram:
    """Least |cost_plan plan + cost_known known|^2, with limits on the plan and on rows of the same form.

    The plan is the manipulated inputs at each knot but the last, in scaled units. What is `known` in a sample is
    [estimate, line, 1, last inputs, target inputs, target outputs, target state].
    """

    def __init__(
        self, observer: Observer, knots: Array, settings: Defaults, terminal: Array, limits: Limits, ideal: SteadyMaps
    ) -> None:
        """`terminal` is P in the cost x'Px of the state at the end, and `ideal` the target that ignores the limits."""
        self._observer, self._limits, self._ideal, self.knots = observer, limits, ideal, knots
        (m, _), n, p, count = observer.C.shape, observer.order, len(limits.low), len(knots) - 1
        lags = np.unique(observer.taps.lags[np.isin(observer.taps.sources, observer.roles.manipulated)])
        last = int(knots[-1] + observer.taps.delay.max() + 1)
        times = np.union1d(np.linspace(1, last, _COSTED).round(), (lags[:, None] + knots + 1).ravel()).astype(int)
        self._prediction, self._gaps = Prediction(observer, times), np.diff(knots, prepend=-1)

        # Each quantity is a matrix on [plan, known].
        free = self._prediction.free()
        widths = np.cumsum([0, count * p, free.shape[1], p, p, m, n])
        last_inputs, target_inputs, target_outputs, target_state = (
            np.eye(stop - start, widths[-1], start) for start, stop in pairwise(widths[2:])
        )
        plan = np.eye(count * p, widths[-1]).reshape(count, p, -1) * settings.input_scales[:, None]
        moves = np.diff(np.concatenate([last_inputs[None], plan, target_inputs[None]]), axis=0).reshape(-1, widths[-1])
        self._forced = self._prediction.forced(observer.roles.manipulated, knots).reshape(len(free), -1)
        foreseen = self._forced @ moves
        foreseen[:, widths[1] : widths[2]] += free
        self._spans = np.gradient(times) if len(times) > 1 else np.ones(1)
        self._settings, self._terminal_root = settings, root_of(terminal) if n else terminal
        aims = np.vstack([np.tile(target_outputs, (len(times), 1)), target_state])
        cost = self._weighted(foreseen - aims, moves, (plan - target_inputs).reshape(count * p, -1))
        self._unit = np.linalg.norm(cost[:, :p], axis=0).max()  # of the cost's root, so that tolerances fit any weights
        self.cost_plan, self.cost_known = np.split(cost / self._unit, [count * p], axis=1)
        self._slope = self.cost_plan.T @ self.cost_known

        # The first move's rate limit narrows its bounds. Later ones are rows, as are the outputs' soft limits.
        self._scales = np.tile(settings.input_scales, count)
        rated = np.flatnonzero(np.tile(np.isfinite(limits.rate), count))
        rated = rated[rated >= p]
        most = (np.outer(self._gaps[:-1], limits.rate).ravel() / self._scales)[rated]
        self._checked = self._checked_rows(times, self._forced[: len(times) * m, : count * p] * self._scales)
        self._checked_outputs = self._checked % m
        self._checked_scales = settings.output_scales[self._checked_outputs]
        outputs, self._outputs_known = np.split(foreseen[self._checked] / self._checked_scales[:, None], [count * p], 1)
        self.rows = np.vstack([(moves[rated] / self._scales[rated, None])[:, : count * p], outputs])
        spare = np.zeros(len(outputs))
        self.lower = np.concatenate([np.tile(limits.low, count) / self._scales, -most, spare])
        self.upper = np.concatenate([np.tile(limits.high, count) / self._scales, most, spare])
        self.soft = slice(len(self.lower) - len(outputs), None)
        durations = np.zeros(len(outputs))
        for i in np.unique(self._checked_outputs):
            own = times[self._checked[self._checked_outputs == i] // m]
            durations[self._checked_outputs == i] = np.gradient(own) if len(own) > 1 else 1
        self.penalties = _VIOLATION * (settings.weights * settings.output_scales**2).max() * durations / self._unit**2
        self.hessian = self.cost_plan.T @ self.cost_plan
        self._coming = np.zeros((count * p + len(outputs), 0))
        self._solver: Any = None

    def _weighted(self, foreseen: Array, moves: Array, inputs: Array) -> Array:
        """The rows whose squares sum to the cost, from those of each quantity's distance from its aim."""
        settings, ends = self._settings, len(foreseen) - self._observer.order
        return np.vstack(
            [
                np.sqrt(np.outer(self._spans, settings.weights)).reshape(-1, 1) * foreseen[:ends],
                self._terminal_root @ foreseen[ends:],
                np.sqrt(np.outer(1 / self._gaps, settings.move_weights)).reshape(-1, 1) * moves,
                np.sqrt(np.outer(self._gaps[:-1], settings.input_weights)).reshape(-1, 1) * inputs,
            ]
        )

    def _checked_rows(self, times: Array, effects: Array) -> Array:
        """The rows of the prediction that have limits: from when the plan first moves an output, on the knots."""
        limits, m, rows = self._limits, len(self._observer.C), [np.zeros(0, int)]
        reached = abs(effects).max(axis=1).reshape(len(times), m)
        for i in np.flatnonzero(np.isfinite(limits.output_low) | np.isfinite(limits.output_high)):
            if len(moved := np.flatnonzero(reached[:, i] > 1e-9 * reached[:, i].max())):
                first = times[moved[0]]
                wanted = np.append(first + self.knots, np.linspace(first, times[-1], _CHECKED))
                rows.append(np.unique(np.searchsorted(times, wanted).clip(max=len(times) - 1)) * m + i)
        return np.concatenate(rows)

    def _of_coming(self, count: int) -> Array:
        """The slope of the cost and the checked outputs, on the measured inputs' changes in the next `count` samples.

        The target of the inputs at each knot follows the measured values at that time, and the state's the last.
        """
        observer, measured = self._observer, self._observer.roles.measured
        if self._coming.shape[1] < count * len(measured):
            times, own = np.arange(1, count + 1), slice(len(observer.A), len(observer.A) + len(measured))
            foreseen = self._prediction.forced(measured, times).reshape(len(self._forced), -1)
            inputs, state = (
                np.kron(1.0 * (self.knots[:, None] >= times), self._ideal.inputs[:, own]),
                self._ideal.state[:, own],
            )
            p, moves = len(self._limits.low), np.zeros_like(inputs)
            moves[-p:] = inputs[-p:]
            foreseen += self._forced @ moves
            outputs = foreseen[self._checked] / self._checked_scales[:, None]
            foreseen[len(foreseen) - observer.order :] -= np.tile(state, count)
            slope = self.cost_plan.T @ self._weighted(foreseen, moves, -inputs[:-p]) / self._unit
            self._coming = np.vstack([slope, outputs])
        return self._coming[:, : count * len(measured)]

    def posed(self, memory: Array, last: Array, target: SteadyMaps, pull: Array | None, coming: Array) -> Array:
        """Set this sample's `lower` and `upper`, and return the cost's slope.

        memory: [estimate, line].
        pull: the multipliers of the inputs' limits in the steady target, if any binds.
        coming: rows of the measured inputs, from now on.
        """
        limits, p, size = self._limits, len(last), len(self._scales)
        known = np.concatenate([memory, [1], last, target.inputs, target.outputs, target.state])
        slope, outputs = self._slope @ known, self._outputs_known @ known
        if len(coming := coming[: self.knots[-1] + 1]) > 1:
            change = self._of_coming(len(coming) - 1) @ np.diff(coming, axis=0).ravel()
            slope, outputs = slope + change[:size], outputs + change[size:]
        if pull is not None:
            # Distance from the target hides that leaving a binding limit takes the outputs further from the setpoint.
            # Without this price, the plan would back off to reach the worse steady state sooner.
            most = 1e3 * self.hessian.diagonal()
            slope -= (np.outer(self._gaps[:-1], pull).ravel() * self._scales / self._unit**2).clip(-most, most)
        self.lower[:p] = np.maximum(limits.low, last - limits.rate) / self._scales[:p]
        self.upper[:p] = np.minimum(limits.high, last + limits.rate) / self._scales[:p]
        if len(outputs):  # a limit that even the target passes is moved to the target
            low, high = np.minimum(limits.output_low, target.outputs), np.maximum(limits.output_high, target.outputs)
            self.lower[self.soft] = low[self._checked_outputs] / self._checked_scales - outputs
            self.upper[self.soft] = high[self._checked_outputs] / self._checked_scales - outputs
        return slope

    def solved(self, slope: Array) -> Array | None:
        """The plan as (knots, inputs), or None if the solver fails. It starts from the last sample's binding limits."""
        if not np.isfinite(slope).all():
            return None
        for _ in range(2):  # a warm start that fails is followed by a cold one
            if self._solver is None:
                self._solver = self._new_solver(slope)
            elif self._solver.update(f=slope, bupper=self.upper, blower=self.lower) < 0:
                self._solver = None
            if self._solver is not None:
                plan, _, status, _ = self._solver.solve()
                if status > 0 and np.isfinite(plan).all():
                    return (plan * self._scales).reshape(len(self.knots) - 1, -1)
            self._solver = None
        return None

    def _new_solver(self, slope: Array) -> Any:
        import daqp

        solver, kinds, yielding = daqp.Model(), np.zeros(len(self.lower), np.intc), np.zeros(len(self.lower))
        kinds[self.soft], yielding[self.soft] = _SOFT, 1 / self.penalties
        if solver.setup(self.hessian, slope, self.rows, self.upper, self.lower, kinds)[0] < 0:
            return None
        if len(self.penalties):
            solver.soft_weights(rho_l=yielding, rho_u=yielding)
        return solver

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_solver": None}  # its workspace is in C, and is made again when needed
