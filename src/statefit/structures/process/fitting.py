"""Process candidates: the best hypothesis about each output, and those that come near it."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace
from functools import cached_property

import numpy as np

from statefit.data.info import Lazy, OrderRow
from statefit.engine.finishing import error_covariance
from statefit.engine.fit import Fit
from statefit.engine.search.scoring import Scored, Scorer, best_of, ranked
from statefit.engine.starts.fresh import swapped
from statefit.likelihood.criteria import NEAR, penalty
from statefit.structures.candidate import Candidate
from statefit.structures.judging import Judge, blindness
from statefit.structures.process.making import Maker
from statefit.structures.process.searching import Searches
from statefit.structures.process.simulator import ProcessSimulator

_PROMISING = 2.0  # times the misfit of another structure: a first fit that misses by more will not catch up
_FLATTERED = 1.5  # the factor by which a loop may flatter the misfit of a fit for simulation
_RIVALS = 5  # of each output


class ProcessField:
    """The process candidates of one record. Each is fitted on first use.

    among_others: whether the free form stands by. See `Searches.likeliest`.
    """

    def __init__(self, searches: Searches, among_others: bool = False) -> None:
        self.searches, self._among_others = searches, among_others
        self._scorers = [search.scorer for search in searches.whole]

    def _fits(self, best: list[Scored]) -> list[Fit]:
        return [scorer.fit(one) for scorer, one in zip(self._scorers, best, strict=True)]

    @cached_property
    def _likeliest(self) -> tuple[list[Scored], Maker] | None:
        if not (best := self.searches.likeliest(self._among_others)):
            return None
        acting = {j for search in self.searches.rough for j in _acting(search.scorer)}
        orders = () if self.searches.order else _orders(self._scorers, best)
        return best, Maker(self.searches, self._fits(best), acting, orders)

    @property
    def likeliest_fits(self) -> list[Fit]:
        return self._likeliest[1].best if self._likeliest else []

    def likeliest(self) -> list[Candidate]:
        """The most likely model, and if that may be true, those near it. Empty if there is none."""
        if self._likeliest is None:
            return []
        best, maker = self._likeliest
        scores = [scorer.bic(one) for scorer, one in zip(self._scorers, best, strict=True)]
        hypotheses, score = [one.hypothesis for one in best], sum(scores) + _shared_errors(maker.best)
        field = [maker.candidate(score)]
        for i, (scorer, own) in enumerate(zip(self._scorers, best, strict=True)):
            others = [one for one in scorer.seen.values() if one.hypothesis.form != own.hypothesis.form]
            turned = [scorer.refined(hypothesis, 3) for hypothesis in swapped(maker.best[i])]
            others = [one for one in ranked(others + turned) if one.usable]
            if self.searches.order:
                others = [one for one in others if one.hypothesis.order == own.hypothesis.order]
            for other in others[:_RIVALS]:
                behind = max(scorer.bic(other) - scores[i], 1e-6)
                rival = maker.candidate(score + behind, [*hypotheses[:i], other.hypothesis, *hypotheses[i + 1 :]])
                words = ", with two inputs' parts swapped" if other in turned else ""
                field.append(replace(rival, label=rival.label + words))
        return field

    def _maker(self, best: list[Scored]) -> Maker:
        return Maker(self.searches, self._fits(best), {path.input for one in best for path in one.hypothesis.paths})

    def may_win(self, misfit: float) -> bool:
        """Whether a first fit of the paths alone comes near enough to another structure's misfit to be worth a search.

        In a small test it always is, for a free form's misfit may grow many times over on other rows.
        """
        if not (self._among_others and self.searches.ample):
            return True
        ahead = 0.0
        for search in self.searches.rough:
            record = search.record
            ahead += (
                _PROMISING * misfit - np.sqrt(search.scorer.fit(search.rough).variance) / record.y[record.read].std()
            )
        return bool(ahead > 0)

    def simulators(self, judge: Judge) -> list[Candidate]:
        """The linear paths that follow the record best from the inputs alone.

        Of the two balanced ones only the better over all octaves is put up. An integrator's free run gathers every
        disturbance, and would choose between them by chance. In a loop a fit of the free run is biased, and follows
        the record the better for it. So there the one with a noise model stays unless it is plainly worse, or
        has given up a mode that the other follows.
        """
        field = [self._maker(best).candidate() for best in self.searches.simulators]
        balanced = [self._maker(best).candidate() for best in self.searches.balanced()]
        handicap = np.log(_FLATTERED) if self.searches.evidence.study.feedback else 0.0
        misfits = [judge.misfit(one.simulator) for one in balanced if one.simulator]
        ranks = [
            (blindness(own, misfits), own.octaves.mean() + handicap * one.simulates)
            for one, own in zip(balanced, misfits, strict=True)
        ]
        return [*field, balanced[ranks.index(min(ranks))]] if balanced else field

    def with_curves(self, field: list[Candidate], judge: Judge) -> list[Candidate]:
        """A judged field, whose winner gets curves if a plant with them would simulate other rows plainly better."""
        if not (self.searches.rough[0].constraints.curves and (best := self.searches.curved_simulator())):
            return field
        maker, winner = self._maker(best), min(field, key=lambda one: one.score)
        score = judge.score(ProcessSimulator(maker.best))
        if score > winner.score - NEAR / 4:
            return field
        curved = replace(winner, model=Lazy(lambda: maker.with_curves(winner.model.get())))
        return [curved if one is winner else one for one in field]


def _shared_errors(fits: list[Fit]) -> float:
    """What the BIC gains because errors that are correlated between outputs count once."""
    if (m := len(fits)) < 2:
        return 0.0
    S, count = error_covariance(fits), min(fit.count for fit in fits)
    return min(count * (np.linalg.slogdet(S)[1] - np.log(S.diagonal()).sum()) + m * (m - 1) / 2 * penalty(count), 0)


def _acting(scorer: Scorer) -> Iterator[int]:
    """The inputs whose paths in the best hypothesis earn their place, and are not just there by a constraint."""
    best = best_of(*scorer.seen.values())
    for path in best.hypothesis.paths:
        rest = best.hypothesis.without(path)
        if not scorer.constraints.violations(rest) or scorer.refined(rest, 4).score > best.score:
            yield path.input


def _orders(scorers: list[Scorer], best: list[Scored]) -> tuple[OrderRow, ...]:
    """The best score of each order, as far as changing one output's hypothesis reaches."""
    total = sum(one.hypothesis.order for one in best)
    scores = {total: 0.0}
    for scorer, own in zip(scorers, best, strict=True):
        for one in scorer.seen.values():
            if one.usable and (order := total - own.hypothesis.order + one.hypothesis.order):
                scores[order] = min(max(one.score - own.score, 0.0), scores.get(order, np.inf))
    return tuple(OrderRow(order, 0.0, score) for order, score in sorted(scores.items()))
