"""How fast and how far each input moves each output: what default settings are derived from, free of the units."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from statefit.basics.arrays import Array
from statefit.model.conversions.forms import split
from statefit.model.responses.steady import integrators
from statefit.model.responses.uncertainty import pair_lags
from statefit.model.system import System
from statefit.numerics.response import markov

_SLOWEST = 5000  # samples: a longer time constant counts as an integrator, as does one longer than the fitted record
_SHARES = 0.1, 0.63, 0.95  # of a response's whole movement: it has begun, it has had one lag, it has settled
_TRACE = 1e-9  # the share of a response below which a part of it is rounding


class Timing(NamedTuple):
    """In samples after a step, each (outputs, inputs). Only the part of a response that settles has a lag.

    dead_time: until a tenth of the movement, so small lags count towards it.
    lag: from then until 63%.
    settling: from the step until 95%.
    runs_on: whether the pair also has a part that does not settle: an integrator, or an undamped or unstable mode.
    growth: the fastest rate at which the model runs away, per sample; 0 if it does not.
    """

    dead_time: Array
    lag: Array
    settling: Array
    runs_on: Array
    growth: float


def timing(system: System) -> Timing:
    parts, poles, lags = system.parts, system.poles, pair_lags(system)
    decay = -np.log(np.maximum(abs(poles), 1e-9))
    at_one = integrators(system)
    settles = (decay * min(system.info.samples or _SLOWEST, _SLOWEST) > 1) & ~at_one
    W, T, k = split(parts.A, poles, settles)
    A, B, C = W @ parts.A @ T, W @ parts.B, parts.C @ T
    lengths = np.sort(1 / decay[settles])[::-1]
    count = int(4 * lengths[:1].sum() + lengths[:6].sum()) + system.order + 2 + system.delay.max()
    moved = abs(system.taps.gathered(markov(A[:k, :k], B[:k], C[:, :k], parts.D, count))).cumsum(axis=0)
    rest = system.taps.summed(abs(markov(A[k:, k:], B[k:], C[:, k:], 0 * parts.D, len(A) - k + 1)).sum(axis=0))
    begun, one_lag, settled = (np.maximum((moved < share * moved[-1]).sum(axis=0), lags) for share in _SHARES)
    growth = float(-decay[~at_one].min(initial=0))
    # Until an inverse response has turned the right way, a controller can do no more than in a dead time.
    turned = begun
    if growth * count < 1:
        steps = system.step(count).real
        wrong_way = steps * steps[-1] < 0
        starts_wrong = np.take_along_axis(wrong_way, begun[None], axis=0)[0]
        turned = np.where(starts_wrong, count - 1 - wrong_way[::-1].argmax(axis=0), begun)
    return Timing(turned, np.maximum(one_lag - turned, 0), settled, rest > _TRACE * moved[-1], growth)


def reach(system: System, times: Array) -> Array:
    """The furthest that a unit step in each input has moved each output by that pair's own time, in samples."""
    samples = np.ceil(times).astype(int)
    furthest = np.maximum.accumulate(abs(system.step(int(samples.max()) + 1)), axis=0)
    return np.take_along_axis(furthest, samples[None], axis=0)[0]
