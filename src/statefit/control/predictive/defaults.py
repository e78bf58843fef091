"""The settings of predictive control that follow from the model, so that they hold in any units.

Each pair of output and input gets a response time T: a few times quicker than its lag, but no quicker than a wrong
model can bear with its dead time. If a unit step has moved the output by S a time T after it began to, then a cost of
(T S)^2 on the square of each move gives the loop about that response time. The observer is about as fast.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from statefit.basics.arrays import Array
from statefit.control.multivariable.roles import Roles
from statefit.control.scales import reach, timing
from statefit.model.hidden import channel_scales
from statefit.model.system import System

LONGEST_HORIZON = 20_000  # samples
_OF_LAG, _OF_DEAD_TIME, _QUICKEST = 0.25, 0.5, 1.5  # the least response time: as shares of these, and in samples
_RUNNING_ON = 2.0  # how much slower a pair is taken if it integrates, as its loop has less phase to spare
_OBSERVER = 2.0  # the time in which a disturbance is learnt, in response times
WEAK_DIRECTIONS = 4.0  # the time in which inputs reach their target if the outputs hardly show it, in response times
_GROWTH = 100.0  # the most that an unstable plant may grow over the horizon, so that rounding errors stay small
_BRAKING = 30  # how much longer the horizon is where nothing bounds the time that an integrator needs to stop
_MATTERS = 0.05  # the least scaled effect of a pair whose settling time sets the horizon


class Defaults(NamedTuple):
    """For the outputs and the manipulated inputs. Times are in samples.

    output_scales, input_scales: changes that go with each other.
    weights, move_weights, input_weights: on the squares of errors, of moves, and of inputs less their target.
    noise, loads, biases: see `Observer`.
    """

    response_times: Array
    horizon: int
    output_scales: Array
    input_scales: Array
    weights: Array
    move_weights: Array
    input_weights: Array
    noise: Array
    loads: Array
    biases: Array


def defaults(
    system: System, roles: Roles, spans: Array, rate: Array, weights: Array | None, response_time: float | None
) -> Defaults:
    """`spans` are the distances between the inputs' limits. `weights` and `response_time` are the user's, if given."""
    found, moved = timing(system), roles.manipulated
    times = np.maximum(np.maximum(_OF_LAG * found.lag, _OF_DEAD_TIME * found.dead_time), _QUICKEST)
    times = np.where(found.runs_on, _RUNNING_ON * times, times)
    if found.growth:  # a loop that is slower than the plant runs away has no margin
        times = np.where(found.runs_on, np.minimum(times, max(0.5 / found.growth, 1)), times)
    if response_time is not None:
        times = np.full(times.shape, response_time)
    early = reach(system, found.dead_time + times)[:, moved]
    whole = reach(system, found.dead_time + np.maximum(found.lag, times))[:, moved]
    times, settling = times[:, moved], np.maximum(found.settling, found.dead_time + 8 * times)[:, moved]

    output_scales, per_input = channel_scales(whole)
    input_scales = 1 / per_input
    if np.isfinite(spans).all() and (whole @ spans).all() and spans.all():
        output_scales, input_scales = np.linalg.norm(whole * spans, axis=1), spans
    weights = 1 / output_scales**2 if weights is None else weights
    # An output with no weight still has limits, so no input's moves may be free.
    strongest = (weights * output_scales**2).max()
    counted = np.where(weights > 0, weights, 1e-2 * strongest / output_scales**2)[:, None] * early**2
    floor = 1e-12 * strongest / input_scales**2
    move_weights = (counted * times**2).sum(axis=0) + floor
    input_weights = counted.sum(axis=0) / WEAK_DIRECTIONS**2 + floor

    share = whole / output_scales[:, None] * input_scales
    matters = share >= _MATTERS * share.max(axis=1, keepdims=True)
    crossing = np.where(np.isfinite(spans), spans, 0) / rate  # the time that an input needs from limit to limit
    horizon = max(settling[matters].max(), 2 * crossing.max())
    if (found.runs_on[:, moved] & np.isfinite(rate) & np.isinf(spans)).any():
        horizon *= _BRAKING  # an input with no limits may get so far that it needs long to come back at its rate
    horizon = min(horizon, max(np.log(_GROWTH) / max(found.growth, 1e-300), 3), LONGEST_HORIZON)

    # Only the ratios of the noises count, so where the model has none, any will do.
    given = system.innovation_covariance
    relative = (given.diagonal() / output_scales**2).max() or 1.0
    noise = given + np.diag(np.where(given.diagonal() > 0, 0, relative * output_scales**2))
    std = np.sqrt(noise.diagonal())
    learning = _OBSERVER * times * np.where(found.runs_on[:, moved], _RUNNING_ON, 1)
    seen = np.linalg.norm(early * learning**2 / times / std[:, None], axis=0)
    loads = np.divide(1, seen, out=np.zeros(len(seen)), where=seen > 0)
    output_times = (share * learning).sum(axis=1) / np.maximum(share.sum(axis=1), 1e-300)
    biases = std / np.where(output_times > 0, output_times, learning.max())
    scales = output_scales, input_scales
    return Defaults(times, int(np.ceil(horizon)), *scales, weights, move_weights, input_weights, noise, loads, biases)
