"""How fit is weighed against size: by the Bayesian information criterion (BIC; Schwarz, 1978) where a model may be
true, and by its `optimism` where none is."""

from __future__ import annotations

import math

import numpy as np

from statefit.basics.arrays import Array
from statefit.numerics.correlation import correlation_time

NEAR = 16.0  # in chi-squared: a model whose BIC is within this of the best may as well be the right one
CLOSE_ENOUGH = 0.01  # of an output's spread: a plant that no model is true of changes by this much between records
_EXTRAPOLATION = 0.5
_FEWEST = 8  # readings that are added to the count, so that a parameter of a tiny record still costs more than 2


def penalty(readings: float) -> float:
    """What one parameter costs, in chi-squared, in a record with so many readings of each output."""
    return math.log(readings + _FEWEST)


def bic(deviance: float, parameters: float, readings: float) -> float:
    """The deviance, which is -2 log likelihood, plus the penalty of each parameter. Lower is better."""
    return float(deviance + parameters * penalty(readings))


def optimism(independent: float, excursions: float) -> float:
    """Where no model is true: by how much each parameter flatters the log of a simulation's misfit.

    The first part is Akaike's, for the number of errors that are `independent`. The second is for other inputs:
    however quiet the sensors are, a record teaches only as much as its outputs make separate `excursions`.
    """
    return 1 / max(independent, 1) + _EXTRAPOLATION / excursions


def excursions(y: Array) -> float:
    """How many each of these outputs, as (time, output), makes."""
    y = y[:: len(y) // 30_000 | 1]
    return max(float((~np.isnan(y)).sum() / y.shape[1] / correlation_time(y - np.nanmean(y, axis=0))), 4.0)
