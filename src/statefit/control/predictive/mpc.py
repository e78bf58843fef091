"""Model predictive control: in each sample, plan the best inputs within the limits, and apply the first."""

from __future__ import annotations

import warnings
from typing import Any

import numpy as np

from statefit.basics.arrays import Array, frozen
from statefit.basics.errors import whole_number
from statefit.control.arguments import checked_limits, per_channel
from statefit.control.multivariable.lqr import riccati
from statefit.control.multivariable.observer import Observer
from statefit.control.multivariable.roles import input_roles
from statefit.control.multivariable.running import Running
from statefit.control.multivariable.targets import Targets
from statefit.control.predictive.defaults import LONGEST_HORIZON, WEAK_DIRECTIONS, Defaults, defaults
from statefit.control.predictive.prediction import knots
from statefit.control.predictive.program import Limits, QuadraticProgram
from statefit.model.system import System
from statefit.numerics.threads import one_thread

_MOST_PLANNED = 2000  # moves times inputs


class MPC(Running):
    """A predictive controller. See `Model.mpc`.

    weights, move_weights, horizon: the settings in use, whether given or derived. The horizon is in samples.
    response_time: the longest of those that the settings were derived from.
    solved: whether the last update found its plan. If not, it held the inputs.
    failures: how many updates have not.
    """

    @one_thread()
    def __init__(
        self,
        system: System,
        *,
        setpoint: Any,
        limits: Any,
        rate: Any,
        output_limits: Any,
        weights: Any,
        manipulated: Any,
        response_time: float | None,
        move_weights: Any,
        moves: int,
        horizon: int | None,
        start: Any,
    ) -> None:
        if system.is_complex:
            raise ValueError("Predictive control needs a real model, and this one is complex.")
        roles, step = input_roles(system, manipulated), system.dt or 1.0
        names, u0 = [system.inputs[j] for j in roles.manipulated], system.u0[roles.manipulated]
        low, high = checked_limits("limits", limits, names)
        output_low, output_high = checked_limits("output_limits", output_limits, system.outputs)
        rates = per_channel("rate", rate, names, np.inf)
        if not (rates > 0).all():
            raise ValueError(f"rate is the most change in one sample, and must be positive, not {rate!r}.")
        if response_time is not None and not step <= response_time <= step * LONGEST_HORIZON / 8:
            most = step * LONGEST_HORIZON / 8
            raise ValueError(f"response_time must be from one sample ({step:g}) to {most:g}, not {response_time!r}.")
        weights = None if weights is None else _checked_weights("weights", weights, system.outputs, 1.0)
        settings = defaults(system, roles, high - low, rates, weights, response_time and response_time / step)
        chosen = _checked_weights("move_weights", move_weights, names, settings.move_weights)
        settings = settings._replace(move_weights=chosen, horizon=_checked_horizon(horizon, settings.horizon))
        if whole_number("moves", moves) * len(names) > _MOST_PLANNED:
            raise ValueError(f"{moves} moves of {len(names)} inputs are past the limit of {_MOST_PLANNED:,} in all.")

        observer = Observer(system, roles, settings.noise, settings.loads, settings.biases, late_direct=True)
        terminal, gain = _regulator(observer, settings)
        bounds = Limits(low - u0, high - u0, rates, output_low - system.y0, output_high - system.y0)
        targets = Targets(
            observer,
            (gain, np.zeros((len(names), len(system.inputs)))),
            (np.diag(np.sqrt(settings.weights)), np.diag(1 / settings.input_scales)),
            np.concatenate([settings.input_scales, settings.output_scales]),
            (np.append(bounds.low, bounds.output_low), np.append(bounds.high, bounds.output_high)),
        )
        super().__init__(system, observer, targets, (low, high), setpoint)
        self._program = QuadraticProgram(
            observer, knots(moves, settings.horizon), settings, terminal, bounds, targets.ideal
        )
        self._direct = observer.taps.onto_present(observer.B)[:, roles.manipulated]
        self._rate, self._start_is_known = rates, start is not None
        first = per_channel("start", start, names, u0)
        if not np.isfinite(first).all():
            raise ValueError(f"start must be finite, not {start!r}.")
        self._first, self._last = first - u0, self._limited(first - u0)
        self.weights, self.move_weights = frozen(settings.weights), frozen(settings.move_weights)
        self.horizon, self.response_time = settings.horizon, float(settings.response_times.max() * step)
        self.solved, self.failures = True, 0

    def _resting_inputs(self, y: Array, measured: Array) -> Array:
        return self._first if self._start_is_known else self._limited(super()._resting_inputs(y, measured))

    def update(self, y: Any, measured: Any = None) -> Array:
        """Take one sample's readings, with NaN for any that are missing, and return the inputs to apply.

        measured: the present values of the inputs that are only measured; or rows of them, one for each sample from
            this one on. The last row is taken to hold from then on.
        """
        coming = self._measured_rows(measured)
        self._observe(y, coming[0])
        if not self._started:
            return self._in_units(self._last)
        self._apply(self._last)  # at the start, the plant may have rested at other inputs
        plan = self._program.solved(self._posed(coming))
        self.solved = plan is not None
        if plan is None:
            self.failures += 1
            message = "MPC found no plan in this sample, so it holds its inputs. Check the readings for wild values."
            warnings.warn(message, RuntimeWarning, stacklevel=2)
        else:  # the solver's tolerance must not reach the plant
            self._last = self._limited(
                np.minimum(np.maximum(plan[0], self._last - self._rate), self._last + self._rate)
            )
        self._apply(self._last)
        self._advance()
        return self._in_units(self._last)

    def _apply(self, inputs: Array) -> None:
        """Make these the inputs of this sample, in the line and in the estimate for the next."""
        self._estimate += self._direct @ (inputs - self._line[self._moved])
        self._line[self._moved] = inputs

    def _posed(self, coming: Array) -> Array:
        target, multipliers = self._targets.at(self._givens())
        pull = None if multipliers is None else multipliers[: len(self._last)]
        return self._program.posed(np.concatenate([self._estimate, self._line]), self._last, target, pull, coming)


def _checked_weights(option: str, value: Any, names: Any, default: Array | float) -> Array:
    weights = per_channel(option, value, names, default)
    if not (np.isfinite(weights).all() and (weights >= 0).all() and weights.any()):
        raise ValueError(f"{option} must be finite, none of them negative and not all zero; not {value!r}.")
    return weights


def _checked_horizon(horizon: int | None, default: int) -> int:
    if horizon is not None and whole_number("horizon", horizon) > LONGEST_HORIZON:
        raise ValueError(f"A horizon of {horizon:,} samples is past the limit of {LONGEST_HORIZON:,}.")
    return int(horizon or default)


def _regulator(observer: Observer, settings: Defaults) -> tuple[Array, Array]:
    """P and the gain of a linear quadratic regulator about as brisk as the plan, for the plant without dead time."""
    n, scales = observer.order, settings.input_scales
    B, C = observer.taps.summed(observer.B[:n])[:, observer.roles.manipulated], observer.C[:, :n]
    # An integrator whose output has no weight must still be brought to rest.
    strongest = (settings.weights * settings.output_scales**2).max()
    weights = np.maximum(settings.weights / strongest, 1e-6 / settings.output_scales**2)
    R = np.diag(settings.input_weights * WEAK_DIRECTIONS**2 * scales**2 / strongest)
    try:
        P, gain = riccati(observer.A[:n, :n], B * scales, C.T * weights @ C, R)
    except ValueError:
        raise ValueError(
            "The model has an integrator or an unstable pole that the inputs which may be moved do not reach, or that "
            "no output shows. Let the controller move an input that acts on it, or leave its output out of the model."
        ) from None
    return strongest * P, scales[:, None] * gain
