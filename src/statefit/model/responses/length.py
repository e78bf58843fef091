"""How long a response takes."""

from __future__ import annotations

import numpy as np

from statefit.basics.arrays import Array
from statefit.model.system import System


def rates_of(model: System) -> Array:
    """Each pole's continuous-time counterpart, per sample."""
    return np.log(model.poles[abs(model.poles) > 1e-9])


def step_length(model: System) -> int:
    """Samples enough to see the step response settle, or else take its course; within the record's length."""
    rates, longest = rates_of(model), min(model.info.samples or 5000, 5000)
    settling = -rates.real * longest > 1
    lags = np.sort(-1 / rates.real[settling])[::-1]
    length = 5 * lags[0] + lags[1:3].sum() if len(lags) else 50
    turns = abs(rates.imag[~settling])
    length = max(length, 20 / turns[turns * longest > 20].min(initial=np.inf))
    length = min(length, longest, 3 / rates.real.max(initial=1e-9))
    return int(max(length, 12) + model.delay.max(initial=0))
