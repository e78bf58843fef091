"""Whether the errors of a grey-box fit hold a pattern, and what that does to its error bars.

Equations that miss part of the response bend their constants towards whatever predicts the next reading, and no
spread of the errors shows by how much. A fit to the free run bends them another way. Were the equations right, the
two would agree within their errors (Hausman, 1978), so their distance is counted as one more error.
"""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np

from statefit.basics.arrays import Array
from statefit.model.physical.physics import Physics
from statefit.model.scores.residuals import correlations
from statefit.structures.greybox.information import Information
from statefit.structures.greybox.multistart import pattern
from statefit.structures.greybox.problem import GreyBoxProblem, LocalOptimum

_LEVEL = 1e-6  # the chance that right equations fail a test
_LAGS, _ROWS = 25, 10_000  # that are tested; more rows would only show patterns too slight to matter
_CHANCE = 4.0  # standard deviations of a correlation that white errors do not reach
_SLIGHT = 0.2  # the errors' correlation, summed over the lags, that changes the error bars by a fifth
_EXACT = 1e3  # times a sensor's least variance: errors of a few millionths of its range
_APART = 2.0  # standard errors between the two fits, past which it is more than their noise


@dataclass(frozen=True)
class ErrorPattern:
    """The errors in an `output` follow an `input`, or else their own past, with a correlation up to `size`.

    simulating: the constants that follow the record best from the inputs alone, where those are plainly others.
    """

    output: str
    input: str | None
    size: float
    simulating: Array | None = None

    def widened(self, physics: Physics) -> Physics:
        if self.simulating is None:
            return physics
        apart = self.simulating - physics.values
        return replace(physics, root=np.vstack([physics.root, apart]))


def misfit(problem: GreyBoxProblem, fit: LocalOptimum, coloured: bool) -> ErrorPattern | None:
    """None if the errors of the fit to `problem` look like noise: white, unless they may be `coloured`."""
    equations, samples = problem.equations, problem.samples
    if fit.cost < (samples.y == samples.y).sum(axis=0) @ np.log(_EXACT * fit.objective.floor):
        return None  # what is left of an exact fit is rounding
    rows = np.flatnonzero(samples.rows >= 0)[-_ROWS:]
    # A term's mean over a step holds the next reading, and so would seem to foretell that reading's error.
    tested = np.setdiff1d(np.arange(len(equations.inputs)), equations.fed_back)
    e, u = fit.errors.e[rows], samples.signals[rows][:, tested]
    lags, breaks = max(min(_LAGS, len(e) // 4), 1), np.flatnonzero(np.diff(samples.experiments[rows])) + 1
    tests = correlations(e, u, breaks.tolist(), lags, lags)
    if (tests.input_p * tests.input_p.size < _LEVEL).any():
        i, j = np.unravel_index(tests.input_p.argmin(), tests.input_p.shape)
        size = float(abs(tests.cross_correlation[tests.cross_lags > 0, i, j]).max())
        return ErrorPattern(equations.outputs[i], equations.inputs[tested[j]], size, _simulating(problem, fit))
    if coloured:
        return None
    successive = np.array([pattern(own[:, None]) for own in e.T])
    summed = abs(tests.autocorrelation.sum(axis=0)) * (tests.whiteness_p * len(successive) < _LEVEL)
    effects = np.maximum(summed, successive * (successive > _CHANCE * len(e) ** -0.5))
    if effects[i := effects.argmax()] <= _SLIGHT:
        return None
    return ErrorPattern(equations.outputs[i], None, float(max(successive[i], abs(tests.autocorrelation[:, i]).max())))


def _simulating(problem: GreyBoxProblem, fit: LocalOptimum) -> Array | None:
    if not fit.plant.process.any():
        return None
    other = replace(problem.excerpt(_ROWS), disturbed=np.empty(0, int)).polished(fit.plant)
    if not np.isfinite(other.cost):
        return None
    own, theirs = (Information(each, True).physics(problem.equations, False) for each in (fit, other))
    std = np.hypot(*(each.error_of(np.eye(len(own.values)))[0] for each in (own, theirs)))
    return theirs.values if (abs(theirs.values - own.values) > _APART * std).any() else None
