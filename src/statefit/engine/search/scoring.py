"""How the search scores a hypothesis: by its BIC, with a surcharge for each thing that was searched for."""

from __future__ import annotations

import math
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from statefit.basics.arrays import Array
from statefit.engine.coordinates import Movable
from statefit.engine.fit import Fit
from statefit.engine.hypothesis import Form, Hypothesis
from statefit.engine.projection import Projection
from statefit.engine.rules import violations
from statefit.engine.term import NO_PATH
from statefit.engine.terms.shared_lag import SharedLag
from statefit.likelihood.criteria import NEAR, bic, penalty

_FINE = 0.015  # of a penalty: a step that gains less for each parameter cannot change which form wins
_PROMISING = 1.5  # times a penalty
_LEAST_GAIN = 0.001  # of the errors' variance: however many rows there are, a parameter must gain this much


class Scored(NamedTuple):
    """violations: of the constraints and the rules. They count before the score, which is in chi-squared."""

    violations: int
    score: float
    hypothesis: Hypothesis

    @property
    def rank(self) -> tuple[int, float]:
        return self.violations, self.score

    @property
    def usable(self) -> bool:
        return not self.violations and self.score < np.inf


def best_of(*field: Scored) -> Scored:
    return min(field, key=lambda one: one.rank)


def ranked(field: list[Scored]) -> list[Scored]:
    return sorted(field, key=lambda one: one.rank)


class Scorer:
    """Refines and scores hypotheses about one record.

    penalty: of a parameter, in chi-squared. By default the BIC's, or more on a very long record.
    floor: a variance that is added to that of the errors before they are scored, so that less gains nothing.
    seen: the best hypothesis of each form that was tried.
    """

    def __init__(self, projection: Projection, floor: float = 0.0, penalty_each: float | None = None) -> None:
        self.projection, self.record, self.constraints = projection, projection.record, projection.constraints
        readings = self.record.readings
        self.penalty = penalty_each or max(penalty(readings), _LEAST_GAIN * readings)
        self.floor, self.tolerance = floor, _FINE * self.penalty
        self.seen: dict[Form, Scored] = {}
        self._latest: list[Fit] = []  # which keeps them alive for `fit`

    @classmethod
    def plain(cls, projection: Projection) -> Scorer:
        """One that charges the BIC's penalty, however long the record is."""
        return cls(projection, penalty_each=penalty(projection.record.readings))

    @property
    def enough(self) -> float:
        """What a score test must promise for each parameter of an addition, for that to be tried."""
        return _PROMISING * self.penalty

    def fit(self, found: Scored) -> Fit:
        return self._kept(self.projection.errors(found.hypothesis))

    def _kept(self, fit: Fit) -> Fit:
        if fit not in self._latest:
            self._latest = [fit, *self._latest[: max(100_000 // len(self.record), 1)]]
        return fit

    def refined(
        self,
        start: Hypothesis,
        steps: int,
        only: int | None = None,
        tolerance: float | None = None,
        rival: float = np.inf,
    ) -> Scored:
        """After so many steps at most.

        only: with several inputs, the one whose path may move.
        rival: the steps end if they cannot come near this score.
        """
        alone = len(self.constraints.inputs) < 2 or start.first(SharedLag)
        return self._refined(start, steps, Movable(None if alone else only), tolerance or self.tolerance, rival)

    def held(self, start: Hypothesis, steps: int) -> Scored:
        """The same, with every path held as it is."""
        return self._refined(start, steps, Movable(NO_PATH), self.tolerance, np.inf)

    def _refined(self, start: Hypothesis, steps: int, movable: Movable, tolerance: float, rival: float) -> Scored:
        first = self.projection.errors(start.tidy())
        if rival < np.inf:
            rival += NEAR - (self._score(first) - first.cost)
        fit = self.projection.estimate(first.hypothesis, steps, movable, tolerance, rival) if steps else first
        hypothesis = self._kept(fit).hypothesis
        sound = fit.count > 2 * fit.weight_count
        score = self._score(fit) if sound and fit.cost < np.inf else np.inf
        found = Scored(violations(hypothesis, self.record, self.constraints), score, hypothesis)
        self.seen[hypothesis.form] = best_of(found, self.seen.get(hypothesis.form, found))
        return found

    def _score(self, fit: Fit) -> float:
        floored = fit.count * math.log1p(self.floor / fit.variance)
        return _deviance(fit) + floored + penalised_parameters(fit) * self.penalty

    def bic(self, found: Scored) -> float:
        """The score on which all structures are compared."""
        if found.score == np.inf or (self.penalty == penalty(self.record.readings) and not self.floor):
            return found.score
        fit = self.fit(found)
        return bic(_deviance(fit), penalised_parameters(fit), self.record.readings)


def penalised_parameters(fit: Fit) -> float:
    """The number of parameters, with each term's surcharge."""
    hypothesis = fit.hypothesis
    count = fit.parameters + sum(term.surcharge(fit) for term in hypothesis.terms)
    count += max(hypothesis.flexibility - 1, 0)  # several kinds are rare, and follow a wrong plant well
    return count + bool(hypothesis.noise.order)  # slow noise hides the level, whose penalty its likelihood gives back


def _deviance(fit: Fit) -> float:
    if not (burn_in := fit.hypothesis.burn_in):
        return fit.cost
    # The terms may be far off in rows that they were not fitted to. The output itself is then the smoother.
    record = fit.record
    costs = (burn_in_cost(record.where_read(y), record.edges, burn_in, fit.variance) for y in (fit.residual, record.y))
    return fit.cost + min(costs)


def burn_in_cost(y: Array, edges: Array, burn_in: int, variance: float) -> float:
    """The deviance that is charged for the first rows of each experiment, where a model leaves them out.

    They are not free to leave out: each counts as a step from the one before, and as no less than any other error.
    """
    heads = [y[start : min(start + burn_in + 1, stop)] for start, stop in pairwise(edges)]
    steps = np.concatenate([np.diff(head[~np.isnan(head)]) for head in heads])
    count = sum(np.count_nonzero(~np.isnan(head[:burn_in])) for head in heads)
    return int(count) * math.log(max(steps @ steps / max(len(steps), 1), variance))
