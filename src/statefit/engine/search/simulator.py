"""The hypotheses that follow an output best from the inputs alone, for a plant of which none is true."""

from __future__ import annotations

from statefit.engine.search.likeliest import Search
from statefit.engine.search.scoring import Scored, Scorer, best_of
from statefit.engine.search.stepwise import neighbours, stepwise
from statefit.engine.terms.kinds import CURVES, OF_THE_PLANT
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

    def curved(self, starts: list[Scored]) -> Scored:
        """The best with any curves, from the best of these starts."""
        search = self._search
        scorer = self._scorer(starts[0])
        start = best_of(*(scorer.refined(one.hypothesis.undisturbed(), 3 * one.hypothesis.disturbed) for one in starts))
        best = stepwise(scorer, start, neighbours(scorer, OF_THE_PLANT + CURVES, noisy=False))
        return search.scorer.refined(best.hypothesis, 20 * bool(best.hypothesis.curves), tolerance=0.02)
