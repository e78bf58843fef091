"""The Bayesian information criterion (BIC; Schwarz, 1978), by which every structure weighs fit against size."""

from __future__ import annotations

import math

NEAR = 16.0  # in chi-squared: a model whose BIC is within this of the best may as well be the right one
_FEWEST = 8  # readings that are added to the count, so that a parameter of a tiny record still costs more than 2


def penalty(readings: float) -> float:
    """What one parameter costs, in chi-squared, in a record with so many readings of each output."""
    return math.log(readings + _FEWEST)


def bic(deviance: float, parameters: float, readings: float) -> float:
    """The deviance, which is -2 log likelihood, plus the penalty of each parameter. Lower is better."""
    return float(deviance + parameters * penalty(readings))
