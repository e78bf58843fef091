"""The stepwise search: from a hypothesis to its best neighbour, until none is better."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from typing import Any

import numpy as np

from statefit.engine.fit import Fit
from statefit.engine.hypothesis import Hypothesis
from statefit.engine.residuals import is_plants_own
from statefit.engine.rules import violations
from statefit.engine.search.scoring import Scored, Scorer, best_of, ranked
from statefit.engine.starts.fresh import coloured
from statefit.engine.term import NO_PATH, Event, Move, Term
from statefit.engine.terms.initial_state import InitialState

Neighbours = Callable[[Fit], Iterable[Move]]
LeastGain = Callable[[Scored], float]  # what a round that led to this must have gained, for there to be another

MISFIT_GAIN = 0.15  # of the errors' variance: what is still worth gaining once no hypothesis can be true
_ROUNDS = 20
_GAIN = 0.5  # chi-squared: a neighbour that gains less is no better
_INTERPLAY = 0.25  # of what one change gains: the most by which it is expected to alter the worth of another
_SETTLED = 0.002  # of a move's gain: a step that adds less for each parameter is its last
_LONG = 8000  # rows, from which a single step shows enough of a start


def neighbours(scorer: Scorer, kinds: Iterable[type[Term]], noisy: bool, only: type[Term] = Term) -> Neighbours:
    """The moves of a fit's terms, or `only` of some; the additions of these kinds, and if `noisy` the noise's moves."""

    def moves(fit: Fit) -> Iterator[Move]:
        hypothesis = fit.hypothesis
        # Errors that are the plant's own offer no end of disturbances, and only a large gain can make them clean.
        own = noisy and is_plants_own(fit)
        enough = max(scorer.enough, MISFIT_GAIN * fit.count / 2) if own else scorer.enough
        for term in hypothesis.terms:
            if isinstance(term, only):
                yield from term.neighbours(fit)
        for kind in kinds:
            yield from kind.additions(fit, enough if issubclass(kind, Event) else max(scorer.enough, enough / 4))
        if noisy and not (own and hypothesis.noise.order and not hypothesis.integrates):
            yield from (Move(hypothesis.with_noise(noise)) for noise in hypothesis.noise.neighbours())
            if hypothesis.noise.order != 1:
                yield Move(coloured(fit))

    return moves


def stepwise(
    scorer: Scorer, best: Scored, near: Neighbours, far: Neighbours | None = None, least: LeastGain | None = None
) -> Scored:
    """Downhill from `best`, until no round gains the `least` that is asked of it.

    The `far` moves are tried only where the `near` ones gain less than that.
    """
    tried = _Tried()
    for _ in range(_ROUNDS):
        before = best
        best = _round(scorer, best, near(scorer.fit(best)), tried) or best
        wanted = least(best) if least and not best.violations else 0.0
        if far and wanted < np.inf and best.violations == before.violations and before.score - best.score <= wanted:
            before, best = best, _round(scorer, best, far(scorer.fit(best)), _Tried()) or best
        if best.violations == before.violations and not before.score - best.score > wanted:
            break
    return best


def race(scorer: Scorer, moves: Iterable[Move], kept: int = 3, rival: float = np.inf) -> list[Scored]:
    """A step or two from each start, then more from the best few. The results are in the order of the moves."""
    moves, steps = list(moves), 1 if len(scorer.record) > _LONG else 2
    field = [scorer.refined(start, steps, changed, rival=rival) for start, changed in moves]
    leaders: dict[int | None, float] = {}  # of the moves of each path, of which only one can be taken
    for k in sorted(range(len(field)), key=lambda k: field[k].rank)[:kept]:
        start, changed = _with_enough_burn_in(field[k].hypothesis, scorer.record.span), moves[k].changed
        # The next round refines the winner again, so one that is far ahead need not settle yet.
        lead = rival - field[k].score if rival < np.inf else 0.0
        tolerance = max(scorer.tolerance, _SETTLED * lead)
        field[k] = scorer.refined(start, 12, changed, tolerance, min(rival, leaders.get(changed, np.inf)))
        if changed not in (None, NO_PATH) and not field[k].violations:
            leaders.setdefault(changed, field[k].score)
    return field


def _with_enough_burn_in(hypothesis: Hypothesis, span: float) -> Hypothesis:
    if hypothesis.burn_in and any(path.dead > hypothesis.burn_in for path in hypothesis.paths):
        return hypothesis.without(InitialState).adding(InitialState.freest(hypothesis, span))
    return hypothesis


class _Tried:
    """Changes of form that have failed. Each is tried again only once the rest has gained enough to matter."""

    def __init__(self) -> None:
        self._losses: dict[Any, tuple[float, float]] = {}  # what it lost, and the score at which it was tried

    def worth_trying(self, best: Scored, moves: Iterable[Move]) -> dict[Any, Move]:
        wanted, alike = {}, Counter[Any]()
        for move in moves:
            change = move.hypothesis.form ^ best.hypothesis.form
            alike[change] += 1
            loss, then = self._losses.get(key := (change, alike[change]), (0.0, np.inf))
            if not change or best.violations or loss <= _INTERPLAY * (then - best.score):
                wanted[key] = move
        return wanted

    def record(self, best: Scored, results: dict[Any, Scored]) -> None:
        self._losses |= {key: (found.score - best.score, best.score) for key, found in results.items()}


def _round(scorer: Scorer, best: Scored, moves: Iterable[Move], tried: _Tried) -> Scored | None:
    """The best of these neighbours, with whichever changes of other parts also gain; None if none is better."""
    record, known = scorer.record, scorer.constraints
    wanted = {
        key: move
        for key, move in tried.worth_trying(best, moves).items()
        if violations(move.hypothesis, record, known) <= best.violations
    }
    field = race(scorer, wanted.values(), rival=np.inf if best.violations else best.score)
    tried.record(best, dict(zip(wanted, field, strict=True)))
    if not (better := ranked([one for one in field if one.rank < (best.violations, best.score - _GAIN)])):
        return None
    winner, taken = better[0], better[0].hypothesis.parts_unlike(best.hypothesis)
    for other in better[1:]:
        parts = other.hypothesis.parts_unlike(best.hypothesis)
        if parts and not parts & taken:
            winner = best_of(winner, scorer.refined(winner.hypothesis.with_parts(parts, other.hypothesis), 3))
            taken |= parts
    return winner if len(known.inputs) < 2 else scorer.refined(winner.hypothesis, 6)
