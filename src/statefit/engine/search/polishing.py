"""Carrying a hypothesis that was found in fewer rows on to more, which may show what is quick or rare."""

from __future__ import annotations

from statefit.engine.hypothesis import Hypothesis
from statefit.engine.projection import Projection
from statefit.engine.search.likeliest import Search
from statefit.engine.search.scoring import Scored, Scorer, best_of
from statefit.engine.search.stepwise import neighbours, stepwise
from statefit.engine.starts.fresh import coloured
from statefit.engine.terms.harmonics import Harmonics
from statefit.engine.terms.kinds import DISTURBANCES
from statefit.engine.terms.path import PathTerm
from statefit.engine.terms.tone import Tone

WALKED = 50_000  # rows: on more, only a few of the neighbouring forms are tried
_ADDITIONS = 10  # rounds of adding disturbances to a longer record's hypothesis


def polished(search: Search, start: Hypothesis, noisy: bool, disturbed: bool) -> Scored:
    """noisy: whether the fewer rows had coloured noise. disturbed: whether disturbances may be added."""
    scorer, known = search.scorer, search.constraints
    piled_up = start.flexibility > 2 and not known.cycles
    best = scorer.refined(start, 2 if piled_up or noisy else 10)
    if disturbed and noisy and not start.noise.order:
        best = best_of(best, scorer.refined(coloured(scorer.fit(best)), 4))
    if piled_up or not disturbed or (search.is_lost(best) and not known.cycles):
        return best
    short = len(search.record) <= WALKED
    if known.cycles or (short and start.first(Tone)):
        best = search.with_cycles(best)
    if short and start.flexibility < 2 and not best.hypothesis.first(Harmonics):
        best = search.walk(best, far=False)
    elif search.behind(best) <= 0:
        best = _with_more_disturbances(search, _reshaped(search, best))
    return best if search.behind(best) > 0 else search.finished(best)


def _reshaped(search: Search, best: Scored) -> Scored:
    """With the quick lags that block means hid, and without those that only made up for their blur.

    The first rows choose the form, which must then prove better on all.
    """
    scorer = search.scorer
    head = Scorer.plain(Projection(search.record.head(WALKED), search.constraints))
    events = best.hypothesis.events
    start = head.refined(best.hypothesis, 3)
    chosen = stepwise(head, start, neighbours(head, (), noisy=bool(best.hypothesis.noise.order), only=PathTerm))
    if chosen.hypothesis.form == best.hypothesis.form:
        return best
    found = scorer.refined(chosen.hypothesis.with_parts({term.part for term in events}, best.hypothesis), 4)
    return found if scorer.bic(found) < scorer.bic(best) else best


def _with_more_disturbances(search: Search, best: Scored) -> Scored:
    scorer = search.scorer
    for _ in range(_ADDITIONS):
        fit, kinds = scorer.fit(best), DISTURBANCES if search.constraints.events else ()
        starts = [move.hypothesis for kind in kinds for move in kind.additions(fit, scorer.enough)]
        starts += [] if best.hypothesis.noise.order else [coloured(fit)]
        more = best_of(best, *(scorer.held(start, 1) for start in starts))
        if more.score > best.score - 0.5 or more.hypothesis.flexibility > 2:
            break
        best = scorer.refined(more.hypothesis, 6)
    return best
