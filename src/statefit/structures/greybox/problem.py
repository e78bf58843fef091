"""Equations and a record, and the refinement of one point on them."""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from statefit.basics.arrays import Array
from statefit.data.record import Record
from statefit.likelihood.refine import Refined, refine
from statefit.model.physical.equations import Equations
from statefit.structures.greybox.constants import Constants
from statefit.structures.greybox.likelihood import FilterErrors, KalmanLikelihood
from statefit.structures.greybox.samples import Samples
from statefit.structures.greybox.unknowns import FreeUnknowns, Unknowns

PRIOR_STD = float(np.log(10))  # how far from its guess a constant is expected to be, in its logarithm
GROWTH = 8  # each later stage of a fit has this many times the rows, so that it starts near its own optimum
_ITERATIONS = 100
_FEWEST = 20  # readings of each output in an excerpt

LocalOptimum = Refined[FilterErrors]


@dataclass(frozen=True)
class GreyBoxProblem:
    """disturbed: the states that have noise."""

    equations: Equations
    constants: Constants
    samples: Samples
    disturbed: Array

    @cached_property
    def _with_prior(self) -> KalmanLikelihood:
        return KalmanLikelihood(self.equations, self.constants, self.samples, PRIOR_STD)

    @property
    def unknowns(self) -> int:
        """How many numbers are fitted besides the states' noise: constants, sensors' noise and initial states."""
        samples, equations = self.samples, self.equations
        experiments = len(samples.edges) - 1 if samples.before is None else 0
        return len(self.constants.free) + len(equations.outputs) + len(equations.states) * experiments

    def errors(self, point: Unknowns) -> FilterErrors:
        return self._with_prior.errors(point)

    def rough(self, point: Unknowns, rival: float = np.inf) -> LocalOptimum:
        """A fit to well within its errors. A weak prior keeps what the record hardly shows near its guess.

        It gives up once it cannot come down to the cost of a `rival`.
        """
        return self._refined(self._with_prior, point, 0.02, rival)

    def polished(self, point: Unknowns) -> LocalOptimum:
        """The optimum of the likelihood itself."""
        return self._refined(KalmanLikelihood(self.equations, self.constants, self.samples), point, 0.01)

    def _refined(
        self, objective: KalmanLikelihood, point: Unknowns, tolerance: float, rival: float = np.inf
    ) -> LocalOptimum:
        process = np.zeros(len(point.process))
        process[self.disturbed] = point.process[self.disturbed]
        freedom = FreeUnknowns(self.constants, self.disturbed, objective.floor)
        return refine(objective, point._replace(process=process), freedom, _ITERATIONS, tolerance, rival=rival)

    def omitted(self, readings: Array, log_variance: Array) -> float:
        """What the deviance lacks for the readings that these samples leave out, of so many of each output.

        Spikes and the rows inside a dead time are left out. Each counts as a usual error of its output, so that two
        fits to one record can be compared whichever readings they use, and in any units.
        """
        return float((readings - self.samples.counts) @ (log_variance + 1))

    def without(self, readings: Array) -> GreyBoxProblem:
        """With the readings of a mask missing."""
        return replace(self, samples=self.samples.without(readings)) if readings.any() else self

    def excerpt(self, rows: int) -> GreyBoxProblem:
        """The same for so many rows with readings, where the inputs move; or for all, if they are under twice that."""
        samples = self.samples
        rows = rows * samples.y.size // max(samples.readings, 1)
        if 2 * rows > len(samples):
            return self
        p = len(self.equations.inputs)
        numbered = Record(np.column_stack([samples.signals[:, :p], np.arange(len(samples))]), p, samples.edges)
        part = samples.part(numbered.excerpt(rows).y[:, 0].astype(int))
        return replace(self, samples=part) if (part.y == part.y).sum(axis=0).min() >= _FEWEST else self
