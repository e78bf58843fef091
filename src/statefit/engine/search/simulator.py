"""The hypotheses that follow an output best from the inputs alone, for a plant of which none is true."""

from __future__ import annotations

import math
import os

from statefit.engine.search.likeliest import Search
from statefit.engine.search.scoring import Scored, Scorer, best_of
from statefit.engine.search.stepwise import neighbours, stepwise
from statefit.engine.spread import held_out_variance
from statefit.engine.term import Curve
from statefit.engine.terms.kinds import CURVES, OF_THE_PLANT
from statefit.engine.terms.path import Path
from statefit.likelihood.criteria import CLOSE_ENOUGH, excursions, optimism
from statefit.numerics.correlation import correlation_time

_DEAREST = 0.3  # of the errors' variance: the most that a parameter must gain


class SimulatorSearch:
    """The stepwise search under white noise, with each parameter as dear as it is to the judge of simulations."""

    def __init__(self, search: Search) -> None:
        self._search, record = search, search.record
        self._excursions = excursions(record.y[record.read, None])
        self._floor = float(CLOSE_ENOUGH * record.y[record.read].std()) ** 2

    def _scorer(self, start: Scored) -> Scorer:
        """One for errors that are as correlated as this start's."""
        fit = self._search.scorer.fit(start)
        independent = fit.count / correlation_time(fit.errors[fit.counted, None])
        each = fit.count * min(2 * optimism(independent, self._excursions), _DEAREST)
        return Scorer(fit.projection, self._floor, max(each, self._search.scorer.penalty))

    def straight(self) -> list[Scored]:
        """The best with no curves; then the best of each other order that came near."""
        search = self._search
        scorer = self._scorer(search.rough)
        known = [one.hypothesis for one in search.scorer.seen.values() if one.score < float("inf")]
        starts = [
            one
            for one in known
            if not (one.disturbed or one.curves) and len(one.paths) >= len(search.rough.hypothesis.paths)
        ]
        start = best_of(*(scorer.refined(one, 0) for one in [search.rough.hypothesis, *starts]))
        best = stepwise(scorer, start, neighbours(scorer, OF_THE_PLANT, noisy=False))
        orders: dict[int, Scored] = {}
        for one in sorted(scorer.seen.values(), key=lambda one: one.rank):
            if one.usable and one.hypothesis.paths and one.score < best.score + 6 * scorer.penalty:
                orders.setdefault(one.hypothesis.order, one)
        orders.pop(best.hypothesis.order, None)
        return [search.scorer.refined(one.hypothesis, 20, tolerance=0.02) for one in (best, *list(orders.values())[:2])]

    def curved(self, straight: Scored, other: Scored | None) -> Scored:
        """The best with any curves, from the best `straight` one or from an `other` that has some."""
        search, scorer = self._search, self._scorer(straight)
        start = plain = scorer.refined(straight.hypothesis, 0)
        if other:
            start = best_of(start, scorer.refined(other.hypothesis.undisturbed(), 4))
        near, far = neighbours(scorer, CURVES, False, only=Curve), neighbours(scorer, OF_THE_PLANT, False, only=Path)
        best = stepwise(scorer, start, near, lambda fit: far(fit) if fit.hypothesis.curves else (), lambda _: scorer.penalty)
        if not best.hypothesis.curves:
            return straight
        best = search.scorer.refined(best.hypothesis, 10, tolerance=0.005 * self._search.record.readings / 10)
        fits = search.scorer.fit(best), scorer.fit(plain)
        if "DUMP" in os.environ: print("      cv", *(f"{f.variance**.5:.4g}/{held_out_variance(f)**.5:.4g}" for f in fits), round(math.log(held_out_variance(fits[0]) / held_out_variance(fits[1])) / 2, 2))
        return best if held_out_variance(fits[0]) < held_out_variance(fits[1]) else straight
