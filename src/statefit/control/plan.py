"""The next test: the inputs that make a model's error smallest, within limits on the inputs and the outputs."""

from __future__ import annotations

from typing import Any

import numpy as np

from statefit.basics.arrays import Array, frozen
from statefit.basics.errors import whole_number
from statefit.control.arguments import NO_LIMITS, checked_limits, per_channel
from statefit.control.multivariable.roles import input_roles
from statefit.control.planning.centre import centred
from statefit.control.planning.experiment import Experiment
from statefit.control.planning.information import PlanInformation
from statefit.control.planning.result import Plan
from statefit.control.planning.search import allowed, best_test
from statefit.control.planning.unknowns import ErrorDirections
from statefit.control.scales import Timing, reach, timing
from statefit.model.model import Model
from statefit.model.responses.uncertainty import tap_effects
from statefit.numerics.kalman import root_of
from statefit.numerics.threads import one_thread

_MOST_CELLS = 4e7  # unknowns times outputs, inputs and rows: 2 GB at the peak
_VALUES = 2000  # of each input, past which they are held for some samples if the plant is slow enough
_FADING = 1.4  # the step response counts over this many settling times, fading as it goes
_BRIEFEST = 3  # samples of the step response that count, however fast the plant is
_RUNAWAY = 3.0  # the most time constants of an unstable pole that a test without feedback may last


@one_thread()
def plan(
    model: Model,
    rows: int,
    *,
    limits: tuple[Any, Any],
    output_limits: tuple[Any, Any] = NO_LIMITS,
    manipulated: Any = None,
    start: Any = None,
    hold: int = 1,
    noise: Any = None,
    alone: bool = False,
    seed: int = 0,
) -> Plan:
    """The test of `rows` samples that leaves the least relative error in the model's response, in every direction.

    The model may be rough, or built by hand. The result has the inputs `.u`, and `.gain_std` and `.step_std(count)`.

    limits: the lowest and highest inputs; one number for all, a list, or a dict by name.
    output_limits: the lowest and highest outputs, without noise. They hold until the plant has settled after the test,
        and with a margin of two standard errors if the model has error bars.
    manipulated: the inputs that the test may move, which `limits` covers; all by default. The others stay at `start`.
    start: all the inputs, at which the plant rests before the test; `u0` by default.
    hold: the fewest samples between changes, as for a test that is run by hand.
    noise: the standard deviation of each sensor's white noise, in place of the model's noise.
    alone: plan for a fit to the new test alone. By default a fitted model's own record is taken to be fitted with it.
    seed: picks one of the many tests that are about as good.
    """
    rows, hold = whole_number("rows", rows, 10), whole_number("hold", hold)
    if model.is_complex:
        raise ValueError("A test can be planned only for a real model, and this one is complex.")
    moved = input_roles(model, manipulated).manipulated
    low, high = checked_limits("limits", limits, [model.inputs[j] for j in moved])
    if not (np.isfinite(high - low) & (low < high)).all():
        raise ValueError(f"limits must give each input that the test moves a finite range, not {limits!r}.")
    output_limits, unknowns = checked_limits("output_limits", output_limits, model.outputs), ErrorDirections(model)
    rest, covariance = per_channel("start", start, model.inputs, model.u0), _noise_covariance(model, noise)
    if not np.isfinite(rest).all():
        raise ValueError(f"start must be finite, not {start!r}.")
    times = timing(model)
    gain = reach(model, np.minimum(times.dead_time + times.lag + 2, rows))
    settling, memory, stride = _time_scales(model, times, moved, rows, hold)
    length = -(-(rows + min(settling, rows)) // stride) * stride
    if unknowns.count * model.D.size * length > _MOST_CELLS:
        raise ValueError(
            f"A test of {rows:,} rows for {unknowns.count:,} unknowns is past what can be planned at once. "
            "Plan a shorter one and repeat it, or use a model with fewer channels."
        )

    centre, course, lead_in = centred(model, moved, rest, (low, high), output_limits, length)
    half, below, above = (high - low) / 2, (course - output_limits[0]).clip(0), (output_limits[1] - course).clip(0)
    experiment = Experiment(model, unknowns, moved, half, gain, rows, length)
    # Only the ratios of the noises shape the test, so where the model has none, any will do.
    assumed = covariance if covariance.any() else np.diag((0.01 * experiment.output_scales) ** 2)

    def informed(inputs: Array, stride: int) -> tuple[Array, PlanInformation]:
        basis, now = experiment.basis(inputs)
        prior = np.linalg.pinv(now, 1e-15, hermitian=True) if unknowns.known and not alone else 0 * now
        return basis, experiment.information(basis, prior, assumed, noise is None, stride)

    basis, information = informed(moved, stride)
    test = best_test(
        information,
        experiment.weights(basis, min(memory, rows / 3)),
        experiment.room(below, above, stride),
        [np.outer((limit - centre) / half, np.arange(0, rows, stride) >= lead_in) for limit in (low, high)],
        max(hold // stride, 1),
        seed,
    ).repeat(stride, axis=1)[:, :rows]
    test *= allowed(test, experiment.room(below, above, 1))

    u, expected = np.tile(rest, (rows, 1)), None
    u[:, moved] = (centre + half * test.T).clip(low, high)
    y = course[:rows] + experiment.outputs(test)
    if covariance.any():
        if stride > 1 or len(moved) < len(model.inputs):
            basis, information = informed(np.arange(len(model.inputs)), 1)
        expected = unknowns.narrowed(root_of(information.covariance(test)[0]) @ basis, covariance)
    unseen = ~np.isin(np.arange(len(rest)), moved) & (alone or not unknowns.known)
    return Plan(frozen(u), frozen(y), model, expected, unseen)


def _noise_covariance(model: Model, noise: Any) -> Array:
    """Zero if it is unknown, as it is where any output has none."""
    if noise is None:
        return model.innovation_covariance * model.innovation_covariance.diagonal().all()
    std = per_channel("noise", noise, model.outputs, np.sqrt(model.innovation_covariance.diagonal()))
    if not ((std > 0) & (std < np.inf)).all():
        raise ValueError(f"noise must be a positive standard deviation for each output, not {noise!r}.")
    return np.diag(std**2)


def _time_scales(model: Model, times: Timing, moved: Array, rows: int, hold: int) -> tuple[int, float, int]:
    """Three times in samples: until the plant has settled, the `memory` of `error_weights`, and the search's stride."""
    acts = model.taps.summed(tap_effects(model))[:, moved] != 0
    one_lag, dead_time = (times.dead_time + times.lag)[:, moved][acts], times.dead_time[:, moved][acts].max()
    if times.growth * rows > _RUNAWAY:
        raise ValueError(
            f"The model is unstable, and would run away within {1 / times.growth:,.0f} samples of a test without "
            "feedback. Test it under a controller, by moving the setpoint."
        )
    if rows < 2 * dead_time + 4 * hold * len(moved):
        raise ValueError(
            f"{rows:,} rows are too few, with {dead_time:,} samples of dead time and each input held for {hold:,}. "
            f"Give at least {2 * dead_time + 4 * hold * len(moved):,}."
        )
    settling = np.where(times.runs_on[:, moved][acts], 5 * one_lag, times.settling[:, moved][acts]) + _BRIEFEST
    memory = _FADING * (settling - times.dead_time[:, moved][acts]).max()
    stride = int(max(min(-(-rows // _VALUES), one_lag.min() // 8), 1))
    if hold > 1:
        stride = max(k for k in range(1, stride + 1) if hold % k == 0)
    return int(settling.max()), float(memory), stride
