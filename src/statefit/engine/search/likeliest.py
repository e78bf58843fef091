"""The most likely hypothesis about one output, for its number of parameters."""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import cached_property

import numpy as np

from statefit.engine.fit import Fit
from statefit.engine.hypothesis import Hypothesis
from statefit.engine.noise import WHITE
from statefit.engine.residuals import is_plants_own, pattern
from statefit.engine.search.scoring import Scored, Scorer, best_of
from statefit.engine.search.stepwise import MISFIT_GAIN, neighbours, race, stepwise
from statefit.engine.starts.fresh import all_scanned, coloured, far_moves, scanned, with_freest_start
from statefit.engine.term import Carrier, Curve, Move, Step, Term
from statefit.engine.terms.harmonics import Harmonics, with_cycles
from statefit.engine.terms.initial_state import InitialState
from statefit.engine.terms.jump import Jump
from statefit.engine.terms.kinds import CURVES, DISTURBANCES, OF_THE_PLANT
from statefit.engine.terms.level import Level
from statefit.engine.terms.load import Load
from statefit.engine.terms.path import PathTerm
from statefit.engine.terms.shared_lag import SharedLag
from statefit.engine.terms.tone import Tone, rings

_FEW_INPUTS = 2  # with more, a second walk costs many times as much, and each path is a smaller part of the score
_ELABORATE = 0.03  # of the errors' variance: what a round must gain once there are several kinds of disturbance
_HOPE = 4  # times the gain of its last round: how far behind a walk may be, and yet go on
_SLIVER = 0.15  # of a sample


class Search:
    """yardstick: a variance of the errors that another structure is known to beat.
    given: terms that every hypothesis has.
    """

    def __init__(self, scorer: Scorer, yardstick: float = np.inf, given: Sequence[Term] = ()) -> None:
        self.scorer, self.yardstick, self.given = scorer, yardstick, given
        self.record, self.constraints = scorer.record, scorer.constraints

    def likeliest(self) -> Scored:
        known = self.constraints
        if known.cycles and (cyclic := self.with_cycles(self.first)).hypothesis.first(Harmonics):
            return self.finished(cyclic)
        best = self._before_cycles()
        if known.cycles or (known.events and not self.is_lost(best)):
            best = self.with_cycles(best)
        return best if self.is_lost(best) else self.finished(best)

    def _before_cycles(self) -> Scored:
        best = self.walk(self.first)
        # A disturbance that comes early can follow a wrong path's errors, and keep the right one from being found.
        if self._worth_a_restart(best):
            start = self.undisturbed
            if self.is_lost(best):  # only another path could mend that, and it would show at once
                start = self.scorer.refined(coloured(self.scorer.fit(start)), 6)
            if start.rank < best.rank or not self.is_lost(best):
                best = best_of(best, self.walk(start, rival=best))
        # A curve can stand in for one of several paths, or for a lag; and for whatever a pile of disturbances misses.
        elaborate = len(self.constraints.inputs) > 1 or best.hypothesis.flexibility > 2
        if best.hypothesis.curves and elaborate and not self.is_lost(best):
            best = best_of(best, self.walk(self.undisturbed, rival=best, curves=False))
        if self.constraints.events:
            best = self._with_tones_first(best)
        flexible = best.hypothesis.noise.order or len(best.hypothesis.all(Step)) > 2
        # A controller answers each load, so in a loop errors that come with the inputs' moves may be those of loads.
        hopeful = not self.is_lost(best) or (self.constraints.feedback and self.behind(best) <= 0)
        if self.constraints.events and flexible and hopeful:
            events = self._with_events_for_noise(best)
            if events.score < best.score + math.log(2) * self.record.readings / 2:
                best = best_of(best, self.walk(events, rival=best))
        return best

    def _with_tones_first(self, best: Scored) -> Scored:
        """A path that was found before a tone may have followed it. So the paths are found afresh beside the tones."""
        doubtful = self._worth_a_restart(best)
        tones = rings(self.scorer.fit(best)) or (rings(self.scorer.fit(self.undisturbed)) if doubtful else [])
        # Beside a resonance that follows the real tone, the tones that were found follow the input's own.
        if not tones and (doubtful or self.behind(best) > 0):
            tones = list(best.hypothesis.all(Tone))
        if not (tones or doubtful):
            return best
        start = self._first(False, tones) if tones else self.rough
        # Beside a tone that the paths have followed, a hypothesis is behind for that very reason.
        hopeful = not (is_plants_own(self.scorer.fit(best)) if tones else self.is_lost(best))
        return best_of(best, self.walk(start, rival=best, curves=False)) if start.rank < best.rank or hopeful else best

    @cached_property
    def undisturbed(self) -> Scored:
        """The best linear paths under white noise, as far as they gain much."""
        near = neighbours(self.scorer, OF_THE_PLANT, noisy=False)
        least = _ELABORATE * self.record.readings
        return stepwise(self.scorer, self.rough, near, lambda fit: far_moves(fit, False), lambda best: least)

    @cached_property
    def first(self) -> Scored:
        """A first fit, with coloured noise if that helps."""
        return self._first(True)

    @cached_property
    def rough(self) -> Scored:
        """A first fit of the paths alone."""
        return self._first(False)

    def _first(self, disturbed: bool, beside: Sequence[Term] = ()) -> Scored:
        """Each input in turn gets the path that best follows what the others, and the terms `beside` them, leave."""
        scorer, inputs = self.scorer, self.constraints.inputs
        blank = Hypothesis([Level()]).adding(*self.given, *beside, *[InitialState()] * bool(self.constraints.moving))
        best = empty = scorer.refined(blank, 0)
        if len(inputs) > _FEW_INPUTS:
            best = scorer.refined(all_scanned(scorer.fit(empty)), 4)
        for j in inputs:
            found = race(scorer, scanned(scorer.fit(best), j, disturbed), 3 if len(inputs) < 2 else 1)
            best = best_of(*found, best) if len(inputs) > 1 else best_of(*found)
        if len(inputs) < 2:
            return best if inputs or not disturbed else best_of(best, scorer.refined(coloured(scorer.fit(best)), 8))
        # Inputs that move alike can stand in for each other at a wrong dead time, so all are also started at once.
        starts = []
        for lag in np.geomspace(1, self.record.span / 8, 4).tolist():
            paths = (self.constraints.conformed(PathTerm(j, 0.3, (lag,))) for j in inputs)
            starts.append(scorer.refined(with_freest_start(blank.adding(*paths), scorer.fit(empty)), 0))
        together = best_of(*starts)
        best = best_of(best, scorer.refined(together.hypothesis, 8))
        if disturbed:
            best = best_of(best, scorer.refined(coloured(scorer.fit(together)), 8))
        return scorer.refined(best.hypothesis, 8)

    def walk(self, start: Scored, rival: Scored | None = None, far: bool = True, curves: bool = True) -> Scored:
        """The stepwise search from a start. It gives up where it cannot catch up with a `rival` or the yardstick."""
        known = self.constraints

        def least_gain(best: Scored) -> float:
            if rival and _same(best, rival):
                return np.inf
            behind = max(self.behind(best), best.score - rival.score if rival else 0.0)
            share = (
                MISFIT_GAIN if is_plants_own(self.scorer.fit(best)) else _ELABORATE * (best.hypothesis.flexibility > 2)
            )
            return max(behind / _HOPE, share * self.record.readings)

        def further(fit: Fit) -> Iterator[Move]:
            if not (_is_white(fit) or is_plants_own(fit)):
                yield from far_moves(fit, True)

        kinds = OF_THE_PLANT + (CURVES if known.curves and curves else ()) + (DISTURBANCES if known.events else ())
        return stepwise(self.scorer, start, neighbours(self.scorer, kinds, True), further if far else None, least_gain)

    def behind(self, found: Scored) -> float:
        """The score by which a hypothesis misses the yardstick, although it already has coloured noise."""
        if found.violations or not found.hypothesis.noise.order or self.yardstick == np.inf:
            return 0.0
        fit = self.scorer.fit(found)
        return fit.count * math.log(fit.variance / self.yardstick)

    def is_lost(self, found: Scored) -> bool:
        """Whether no disturbance could make a hypothesis true: it is behind, or its errors are the plant's own."""
        return self.behind(found) > 0 or is_plants_own(self.scorer.fit(found))

    def _worth_a_restart(self, best: Scored) -> bool:
        """Whether a walk from another start is worth its time."""
        if len(self.constraints.inputs) > _FEW_INPUTS or self.behind(best) > 0 or best.hypothesis.curves:
            return False
        fit = self.scorer.fit(best)
        return bool(best.violations) or not _is_plain(fit) or pattern(fit).significant

    def _with_events_for_noise(self, best: Scored) -> Scored:
        """With as many steps, or tones, as pay, in place of coloured noise, which no single one of them beats.

        They are found in what the paths leave, for those would bend to make up for the ones not yet found.
        """
        fit, hypothesis = self.scorer.fit(best), best.hypothesis
        bare = hypothesis.keeping(lambda term: not (term.family or isinstance(term, SharedLag | Curve))).with_noise(
            WHITE
        )
        scorer = Scorer(
            fit.projection.without_inputs(self.record.y - fit.effect([*hypothesis.all(Carrier), *hypothesis.curves])),
            self.scorer.floor,
        )
        field = []
        for kinds in (Jump, Load), (Tone,):
            found = scorer.refined(bare, 0)
            while moves := [move for kind in kinds for move in kind.additions(scorer.fit(found), scorer.enough)]:
                more = best_of(*(scorer.held(move.hypothesis, 3) for move in moves))
                if not more.score < found.score:
                    break
                found = more
            field.append(found)
        return self.scorer.refined(best_of(*field).hypothesis.adding(*hypothesis.curves), 8)

    def with_cycles(self, best: Scored) -> Scored:
        """With the cycles that a hypothesis leaves. Twice, since they show better once the paths are right.

        Paths and noise are searched afresh with the cycles taken out: they had bent to follow them.
        """
        scorer = self.scorer
        for _ in range(2):
            if (start := with_cycles(scorer.fit(best))) is None:
                break
            direct = scorer.refined(start, 5)
            if _HOPE * (best.score - direct.score) <= max(self.behind(direct), 0) and not self.constraints.cycles:
                break
            fit, cycles = scorer.fit(direct), direct.hypothesis.all(Harmonics)
            rest = Search(
                Scorer(fit.projection.of(self.record.y - fit.effect(cycles)), scorer.floor), self.yardstick, self.given
            )
            if best.hypothesis.first(Harmonics):
                fresh = rest.walk(rest.scorer.refined(direct.hypothesis.without(Harmonics), 5))
            else:
                fresh = rest._before_cycles()
            found = scorer.refined(fresh.hypothesis.adding(*cycles), 8)
            if not found.rank < (best.violations, best.score - scorer.penalty):
                break
            best = found
        return best

    def finished(self, best: Scored) -> Scored:
        """Refined in full. A dead time that cannot be told from the whole number just below it becomes that, which
        spares the model a state."""
        scorer = self.scorer
        best = scorer.refined(best.hypothesis, 30, tolerance=0.003)
        rounded = [path for path in best.hypothesis.paths if 0 < path.dead % 1 < _SLIVER and not path.dead_known]
        if not rounded:
            return best
        held = best.hypothesis
        for path in rounded:
            held = held.with_path(replace(path, dead=float(int(path.dead)), dead_known=True))
        free = scorer.projection.estimate(held, 3).hypothesis
        for path in rounded:
            free = free.with_path(replace(free.path(path.input) or path, dead_known=False))
        whole = scorer.refined(free, 0)
        return whole if whole.score < best.score + 4 * len(rounded) else best


def _same(one: Scored, other: Scored) -> bool:
    return one.hypothesis.form == other.hypothesis.form and abs(one.score - other.score) < 2


def _is_plain(fit: Fit) -> bool:
    """Whether it has paths, and too little besides to have hidden a wrong one."""
    hypothesis = fit.hypothesis
    acts = bool(hypothesis.paths) or not fit.constraints.inputs
    return acts and hypothesis.flexibility < 2 and len(hypothesis.all(Load)) < 3


def _is_white(fit: Fit) -> bool:
    """Whether its errors are white noise that no input foretells, so that only a simpler form could do better."""
    sound = not fit.constraints.violations(fit.hypothesis) and not fit.hypothesis.noise.order
    return sound and _is_plain(fit) and not pattern(fit).significant
