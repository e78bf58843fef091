"""The hypotheses that follow an output best from the inputs alone, for a plant of which none is true."""

from __future__ import annotations

import numpy as np

from statefit.engine.hypothesis import Hypothesis
from statefit.engine.noise import WHITE, Prefilter
from statefit.engine.projection import Projection
from statefit.engine.rules import rings_by_itself
from statefit.engine.search.likeliest import Search
from statefit.engine.search.polishing import WALKED
from statefit.engine.search.scoring import Scored, Scorer, best_of
from statefit.engine.search.stepwise import neighbours, stepwise
from statefit.engine.spread import held_out_variances
from statefit.engine.starts.fresh import coloured
from statefit.engine.term import Curve
from statefit.engine.terms.kinds import CURVES, OF_THE_PLANT
from statefit.engine.terms.path import PathTerm
from statefit.likelihood.criteria import CLOSE_ENOUGH

_WORTH = (
    0.4,
    0.15,
    0.04,
    0.01,
)  # of the errors' variance: what a parameter must gain, from a plain simulator to a rich one
_DECISIVE = 4.0  # a ratio of two variances past which nothing more is learnt
_SETTLED = 5e-4  # the same, for a step of the last refinement


def _scorer(search: Search, worth: float) -> Scorer:
    """Under white noise, with no reward for errors smaller than a plant's own changes."""
    record = search.record
    floor = float(CLOSE_ENOUGH * record.y[record.read].std()) ** 2
    return Scorer(search.scorer.projection, floor, max(worth * record.readings, search.scorer.penalty))


def straight_simulators(search: Search) -> list[Scored]:
    """Linear ones, from the plainest to the richest. Which of them to trust is for a judge to say."""
    start = search.undisturbed if len(search.constraints.inputs) < 3 else search.rough
    richest = _scorer(search, _WORTH[-1])
    near, least = neighbours(richest, OF_THE_PLANT, noisy=False), _WORTH[-2] * search.record.readings
    stepwise(richest, richest.refined(start.hypothesis, 0), near, least=lambda _: least)
    # The walks have met the plainer forms on their way.
    met = [one.hypothesis for scorer in (search.scorer, richest) for one in scorer.seen.values() if one.usable]
    forms = [one for one in dict.fromkeys([start.hypothesis, *met]) if not (one.disturbed or one.curves)]
    scorers = [_scorer(search, worth) for worth in _WORTH]
    scores = [[scorer.refined(one, 0) for scorer in scorers] for one in forms]
    chosen = [best_of(*column) for column in zip(*scores, strict=True)]
    refined = {hypothesis: finished(search, hypothesis) for hypothesis in {one.hypothesis for one in chosen}}
    return [refined[one.hypothesis] for one in chosen]


def balanced_simulators(search: Search, starts: list[Hypothesis]) -> tuple[Scored, Scored]:
    """The linear one whose relative error is least over all frequencies, and the same form with its noise fitted.

    The others follow what moves the output most. In a position loop that is far below where the loop crosses over.
    It is not searched in an excerpt, which of a sweep may lack a mode.
    """
    record = search.record.head(WALKED)
    penalty = max(_WORTH[-2] * record.readings, search.scorer.penalty)
    scorer = Scorer(Projection(record, search.constraints), 0.0, penalty)
    weighting = Prefilter.flattening(record.where_read(record.y))
    refined = [scorer.refined(one.undisturbed().with_noise(weighting), 4) for one in starts]
    start = min(refined, key=lambda one: (rings_by_itself(one.hypothesis, record), one.rank))
    near, least = neighbours(scorer, OF_THE_PLANT, noisy=False), _WORTH[-2] * record.readings
    best = stepwise(scorer, start, near, least=lambda _: least)
    # In a loop only a fitted noise model keeps the slow part of the path free of bias.
    scorer = Scorer(scorer.projection)
    noisy = scorer.refined(coloured(scorer.projection.errors(best.hypothesis.with_noise(WHITE))), 6)
    noisy = stepwise(scorer, noisy, neighbours(scorer, (), noisy=True, only=Curve), least=lambda _: least)
    return finished(search, best.hypothesis), finished(search, noisy.hypothesis)


def curved_simulator(search: Search, straight: list[Scored]) -> Scored | None:
    """The best with curves, if that also does better on rows left out. `straight` is from `straight_simulators`."""
    scorer = _scorer(search, _WORTH[-2] / 2)
    seen = [one for one in search.scorer.seen.values() if one.hypothesis.curves and one.usable]
    plain = best_of(*(scorer.refined(one.hypothesis, 0) for one in straight))
    start = best_of(plain, scorer.refined(best_of(*seen).hypothesis.undisturbed(), 4)) if seen else plain
    near, far = neighbours(scorer, CURVES, False, only=Curve), neighbours(scorer, OF_THE_PLANT, False, only=PathTerm)
    least = _WORTH[-2] * search.record.readings
    best = stepwise(scorer, start, near, lambda fit: far(fit) if fit.hypothesis.curves else (), lambda _: least)
    if not best.hypothesis.curves:
        return None
    best = finished(search, best.hypothesis)
    ratios = held_out_variances(scorer.fit(best)) / held_out_variances(scorer.fit(plain))
    # The first quarter alone knows the start, so one quarter must not decide.
    return best if np.log(ratios.clip(1 / _DECISIVE, _DECISIVE)).mean() < 0 else None


def finished(search: Search, start: Hypothesis, steps: int = 12) -> Scored:
    """A simulator refined on this search's rows, unless that breaks a rule."""
    refined = search.scorer.refined(start, steps, tolerance=_SETTLED * search.record.readings)
    return refined if refined.usable else search.scorer.refined(start, 0)
