"""The searches of all of a record's outputs, from the fewest rows that show the plant to all of them."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace
from functools import cached_property
from itertools import pairwise
from typing import NamedTuple

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from statefit.engine.constraints import Constraints
from statefit.engine.hypothesis import Hypothesis
from statefit.engine.projection import Projection
from statefit.engine.record import OutputRecord
from statefit.engine.residuals import may_be_clean
from statefit.engine.rules import rings_by_itself
from statefit.engine.search.likeliest import Search
from statefit.engine.search.polishing import WALKED, polished
from statefit.engine.search.scoring import Scored, Scorer
from statefit.engine.search.simulator import balanced_simulators, curved_simulator, finished, straight_simulators
from statefit.numerics.linalg import triangle
from statefit.sources.source import Evidence
from statefit.structures.candidate import OUTCLASSED
from statefit.structures.process.readings import SEARCHED, Readings

_BLURRED = 0.01  # of an output's spread: errors below this may be due to taking block means
_ARX_LAGS = 4
_SMALL = 3000  # numbers in a record


class Stage(NamedTuple):
    """Some of a record's rows, and the search of each output on them."""

    readings: Readings
    searches: list[Search]


class Searches:
    """order: that of all outputs' paths together, if it was given.

    stages: from the fewest rows to all. The search is made on the first, and each later one polishes its answer.
    """

    def __init__(self, evidence: Evidence, readings: Readings, known: list[Constraints], order: int | None) -> None:
        self.evidence, self.readings, self.order = evidence, readings, order
        coarse = evidence.study.coarse
        if any(one.curves and one.fixes_form for one in known):
            known = _with_real_curves_only(readings.for_search(SEARCHED), known, coarse)
        self.stages, size = [_stage(readings, known, 1, coarse)], 1
        for count in int(WALKED / 1.25), SEARCHED:
            fewer = self.stages[0].readings.for_search(count)
            if fewer is not self.stages[0].readings:
                size *= fewer.size
                self.stages.insert(0, _stage(fewer, [replace(one, cycles=()) for one in known], size, coarse))
        self.rough, self.whole = self.stages[0].searches, self.stages[-1].searches

    @property
    def ample(self) -> bool:
        """Whether the record is neither small nor one of few moves, where a free form's misfit may grow many times
        over on other rows."""
        return self.readings.record.z.size >= _SMALL and not self.evidence.study.seldom_moves

    def likeliest(self, among_others: bool) -> list[Scored]:
        """Each output's most likely hypothesis; nothing if one has none of the form that was asked for.

        among_others: whether the free form stands by. The search then ends where it cannot win, and of an ample
        record gives nothing as soon as one output shows that no such model is true.
        """
        if among_others and not self.evidence.study.mostly_imputed:
            self._set_yardsticks()
        gives_up, found = among_others and self.ample, {}
        for search in _worst_first(self.rough) if gives_up else self.rough:
            found[search] = search.likeliest()
            if gives_up and self._untrue(search, found[search]):
                return []
        return self._on_all_rows([found[search] for search in self.rough], gives_up)

    @cached_property
    def _straight(self) -> list[list[Scored]]:
        return [straight_simulators(search) for search in self.rough]

    @cached_property
    def simulators(self) -> list[list[Scored]]:
        """Linear simulators of all outputs, from the plainest to the richest."""
        fields = dict.fromkeys(zip(*self._straight, strict=True))
        return self._not_ringing([best for field in fields if (best := self._simulator_on_all_rows(list(field)))])

    def balanced(self) -> list[list[Scored]]:
        """Those that weigh all frequencies alike, if any path integrates. They start from the other simulators."""
        starts = [
            [self._retimed(search.first.hypothesis), *(best[i].hypothesis for best in self.simulators)]
            for i, search in enumerate(self.rough)
        ]
        if not any(start.integrates for own in starts for start in own):
            return []
        fields = map(list, zip(*map(balanced_simulators, self.whole, starts), strict=True))
        usable = self._not_ringing([best for best in fields if all(one.usable for one in best)])
        return [best for best in usable if self.order in (None, sum(one.hypothesis.order for one in best))]

    def _not_ringing(self, fields: list[list[Scored]]) -> list[list[Scored]]:
        record = self.whole[0].record
        return [best for best in fields if not any(rings_by_itself(one.hypothesis, record) for one in best)] or fields

    def curved_simulator(self) -> list[Scored]:
        """Each output's best simulator, if any of them has curves."""
        pairs = zip(self.rough, self._straight, strict=True)
        best = [curved_simulator(search, straight) or straight[-2] for search, straight in pairs]
        return self._simulator_on_all_rows(best) if any(one.hypothesis.curves for one in best) else []

    def _simulator_on_all_rows(self, best: list[Scored]) -> list[Scored]:
        if self.order and len(best) > 1:
            best = _sharing(self.order, self.rough, False)
        if len(self.stages) > 1:
            best = [
                finished(search, self._retimed(one.hypothesis), 6)
                for one, search in zip(best, self.whole, strict=False)
            ]
        return best if all(one.usable for one in best) else []

    def _retimed(self, start: Hypothesis) -> Hypothesis:
        """One of the fewest rows, as a start for all."""
        for fewer, _ in self.stages[:-1]:
            start = start.retimed(fewer.size, fewer.time_of)
        return start

    def _set_yardsticks(self) -> None:
        for readings, searches in reversed(self.stages):
            if readings.size > 1:  # block means have errors of their own
                break
            for search, root in zip(searches, self.evidence.study.arx.root, strict=True):
                search.yardstick = OUTCLASSED * float(root @ root)

    def _untrue(self, search: Search, best: Scored) -> bool:
        """Whether an output's best hypothesis is behind; or, of several, leaves a pattern."""
        return search.behind(best) > 0 or (len(self.rough) > 1 and not may_be_clean(search.scorer.fit(best)))

    def _on_all_rows(self, best: list[Scored], gives_up: bool) -> list[Scored]:
        if self.order and len(best) > 1:
            best = _sharing(self.order, self.rough, True)
        lost = any(search.is_lost(one) for search, one in zip(self.rough, best, strict=False))
        for (fewer, _), (_, searches) in pairwise(self.stages):
            starts = [
                (one.hypothesis.retimed(fewer.size, fewer.time_of), bool(one.hypothesis.noise.order)) for one in best
            ]
            best = [polished(search, *start, not lost) for search, start in zip(searches, starts, strict=False)]
            if gives_up and any(search.behind(one) > 0 for search, one in zip(searches, best, strict=False)):
                return []
        return best if all(one.usable for one in best) else []


def _stage(readings: Readings, known: list[Constraints], size: int, coarse: bool) -> Stage:
    """For rows that each stand for `size` of the record's. coarse: whether the errors are mostly those of rounding."""
    searches = []
    for i, own in enumerate(known):
        own = replace(own, dead={j: time / size for j, time in own.dead.items()})
        record = readings.output(i)
        floor = _blur(record) if size > 1 else record.resolution**2 / 12 * coarse
        searches.append(Search(Scorer(Projection(record, own), floor)))
    return Stage(readings, searches)


def _with_real_curves_only(readings: Readings, known: list[Constraints], coarse: bool) -> list[Constraints]:
    """A curve can imitate a lag that the user has ruled out. So it is allowed only where any form needs one."""
    searches = _stage(readings, [one.of_any_form() for one in known], readings.size, coarse).searches
    found = (search.walk(search.first).hypothesis for search in searches)
    return [replace(one, curves=bool(best.curves)) for one, best in zip(known, found, strict=True)]


def _blur(record: OutputRecord) -> float:
    """The variance of the errors that taking block means may cause: no more than a short ARX model leaves."""
    signals = sliding_window_view(np.vstack([record.u, record.where_read(record.y)]), _ARX_LAGS + 1, axis=1)
    rows = signals.swapaxes(0, 1).reshape(signals.shape[1], -1)
    rows = np.column_stack([np.ones(len(rows)), rows])[~np.isnan(rows).any(axis=1)]
    most = float(_BLURRED * record.y[record.read].std()) ** 2
    return min(most, triangle(rows)[-1, -1] ** 2 / len(rows)) if len(rows) > 10 * rows.shape[1] else most


def _worst_first(searches: list[Search]) -> Iterator[Search]:
    """Those whose first fit is behind the yardstick go first, since they may end the whole search."""
    later = []
    for search in searches:
        if search.behind(search.first) > 0:
            yield search
        else:
            later.append(search)
    yield from later


def _sharing(order: int, searches: list[Search], disturbed: bool) -> list[Scored]:
    """The best hypotheses among those seen whose orders add up to `order`."""
    totals: dict[int, list[Scored]] = {0: []}
    for search in searches:
        seen = search.scorer.seen.values()
        allowed = [one for one in seen if not one.violations and (disturbed or not one.hypothesis.disturbed)]
        grown = [[*chosen, one] for chosen in totals.values() for one in allowed]
        grown.sort(key=lambda chosen: -sum(one.score for one in chosen))
        totals = {sum(one.hypothesis.order for one in chosen): chosen for chosen in grown}
    pairs = zip(searches, totals.get(order, ()), strict=False)
    return [search.scorer.refined(one.hypothesis, 12) for search, one in pairs]
