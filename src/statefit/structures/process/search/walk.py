"""The best explanation of one output, by a greedy walk over neighbouring forms under Schwarz's criterion."""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Iterable
from copy import copy
from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np

from statefit.likelihood.refine import refine
from statefit.numerics.correlation import correlation_time
from statefit.structures.candidate import CLOSE_ENOUGH, extrapolation
from statefit.structures.disturbances.noise import Noise
from statefit.structures.process.explanation import Explanation
from statefit.structures.process.objective import OutputObjective
from statefit.structures.process.path import Path
from statefit.structures.process.readings import SEARCHED, Readings
from statefit.structures.process.search.checking import pattern
from statefit.structures.process.search.moves import MOST_STEPS, MOST_TONES, Move
from statefit.structures.process.search.scan import Scan
from statefit.structures.process.search.scoring import PLAINLY, Scored, Scorer, rank
from statefit.structures.process.search.wishes import Wishes

_ROUNDS = 20
_FEW_INPUTS = 2  # with more, a second walk costs many times as much, and each path is a smaller part of the score
_UNTRUE = 0.2  # of the errors' variance: a pattern this large under several kinds of disturbance fits no form at all
_SAME = 2.0  # two explanations of one form whose scores are this close are taken for the same
_SLIVER = 0.15  # of a sample
WALKED = 50_000  # rows: on more, only a few of the neighbouring forms are tried
_ELABORATE = 0.03  # of the errors' variance: what a round must gain once there are several kinds of disturbance
_HOPELESS = 4  # times the gain of its first steps: how far behind a start may be, and yet be worth more steps
_INTERPLAY = 0.25  # of what one change gains: the most by which it is expected to alter the worth of another
_Failed = dict[Any, tuple[float, float]]  # for each change of form: what it lost, and the score that it was tried at


class Search(Scorer):
    def __init__(self, objective: OutputObjective, scans: list[Scan], wishes: Wishes) -> None:
        super().__init__(objective, scans, wishes)
        self._passed: dict[Any, list[float]] = {}  # for each form, the scores from which a walk has gone on
        self.seeks_cycles = True

    def run(self) -> Scored:
        """The most likely explanation, for its number of parameters."""
        if self.wishes.cycles and (cyclic := self._with_cycles(self.first)).plant.cycles:
            return self._finished(cyclic)
        best = self._walk(self.first, True)
        # Coloured noise that comes early can mop up after a wrong path, and keep the right one from being found.
        if self._doubtful(best):
            best = min(best, self._walk(self.rough, True, best), key=rank)
        if self.behind(best) <= 0 and (best.plant.noise.ma or len(best.plant.jumps) + len(best.plant.loads) > 2):
            events = self._as_events(best)
            if events.score < best.score + PLAINLY * self.objective.readings / 2:
                best = min(best, self._walk(events, True, best), key=rank)
        if self._doubtful(best):  # so can any other disturbance
            best = min(best, self._walk(self._walk(self.rough, False), True, best), key=rank)
        best = self._with_cycles(best)
        return best if self.behind(best) > 0 else self._finished(best)

    def _doubtful(self, best: Scored) -> bool:
        """Whether a walk from another start is worth its time."""
        if len(self.wishes.inputs) > _FEW_INPUTS or self.behind(best) > 0 or self.settled(best, True):
            return False
        errors = self.objective.errors(best.plant)
        left = pattern(self.objective, errors, False)
        share = left.statistic / left.readings * errors.variance / (errors.variance + self.floor)
        return best.plant.kinds < 3 or share < _UNTRUE

    def _finished(self, best: Scored) -> Scored:
        """Refined in full. A dead time that cannot be told from the whole number just below it becomes that, and
        spares the model a state."""
        best = self.fitted(best.plant, 30, tolerance=0.003)
        whole = {
            p.input: float(int(p.dead))
            for p in best.plant.paths
            if 0 < p.dead % 1 < _SLIVER and p.input not in self.wishes.dead
        }
        if not whole:
            return best
        paths = tuple(path._replace(dead=whole.get(path.input, path.dead)) for path in best.plant.paths)
        held = refine(
            self.objective, best.plant._replace(paths=paths), replace(self.limits, dead=self.wishes.dead | whole), 3
        )
        rounded = self.fitted(held.plant, 0)
        return rounded if rounded.score < best.score + 4 * len(whole) else best

    def _with_cycles(self, best: Scored) -> Scored:
        """With the cycles that this explanation leaves. Twice, since they show better once the paths are right.

        Paths and noise are searched afresh with the cycles taken out: they had bent to follow them.
        """
        for _ in range(2):
            if not self.seeks_cycles or (start := self.moves.cyclic(self.objective.errors(best.plant))) is None:
                break
            direct = self.fitted(start, 5)
            if _HOPELESS * (best.score - direct.score) <= max(self.behind(direct), 0) and not self.wishes.cycles:
                break
            objective, errors = self.objective, self.objective.errors(direct.plant)
            y = np.where(objective.read, objective.y - objective.part(errors, errors.rows.tones), np.nan)
            rest = Search(OutputObjective(y, objective.u, objective.edges), self.moves.scans, self.wishes)
            rest.floor, rest.yardstick, rest.seeks_cycles = self.floor, self.yardstick, False
            fresh = (
                rest._walk(rest.fitted(errors.plant._replace(cycles=()), 5), True) if best.plant.cycles else rest.run()
            )
            found = self.fitted(fresh.plant._replace(cycles=start.cycles), 8)
            if not rank(found) < (best.breaches, best.score - self.price):
                break
            best = found
        return best

    def simulator(self) -> Scored:
        """The simplest paths that follow the output from the inputs alone."""
        objective, count = self.objective, self.objective.readings
        # Errors that are correlated over so many rows count as one, and a parameter gains that much by chance.
        alike, y = (
            correlation_time(objective.errors(self.rough.plant).e[objective.read, None]),
            objective.y[objective.read],
        )
        price = float(np.clip(alike * math.log(count / alike + 3), 0.02 * count, 0.3 * count))
        # The same walk, with parameters dearer, and no reward for errors smaller than a plant's own changes.
        wary = copy(self)
        wary.price, wary.caution, wary.seen = max(price, self.price) + 2 * count * extrapolation(y[:, None]), 3, {}
        wary.floor = float(CLOSE_ENOUGH * y.std()) ** 2
        plain = [found.plant for found in self.seen.values() if not found.plant.disturbed and found.score < np.inf]
        whole = [plant for plant in plain if len(plant.paths) >= len(self.rough.plant.paths)]  # none will be added
        start = min((wary.fitted(plant, 0) for plant in whole), key=rank, default=self.rough)
        return self.fitted(wary._walk(start, False, far=False).plant, 30, tolerance=0.003)

    def polish(self, found: Explanation, fewer: Readings, disturbed: bool) -> Scored:
        """Carry on from what was found in `fewer` rows, which may have hidden what is quick or rare."""
        rough = found.stretched(fewer.size, fewer.clock)
        piled = rough.kinds > 2 and not self.wishes.cycles
        best = self.fitted(rough, 2 if piled or found.noise.ma else 10)
        if disturbed and found.noise.ma and not rough.noise.ma:  # the noise of block means says nothing of the rows'
            best = min(best, self.fitted(self.moves.coloured(self.objective.errors(best.plant)), 4), key=rank)
        if piled or not disturbed:
            return best
        if self.wishes.cycles or (rough.waves and len(self.objective.y) <= WALKED):
            best = self._with_cycles(best)
        if len(self.objective.y) <= WALKED and rough.kinds < 2 and not best.plant.cycles:
            best = self._walk(best, True, far=False)
            return best if self.behind(best) > 0 else self._finished(best)
        if best.plant.cycles and self.behind(best) > 0:
            return best
        best = self._reshaped(best)
        for _ in range(MOST_TONES + MOST_STEPS):
            errors = self.objective.errors(best.plant)
            others = [*self.moves.more(errors, self.price), *[self.moves.coloured(errors)] * (not best.plant.noise.ma)]
            more = min((self.fitted(other, 1, -1) for other in others), key=rank, default=best)
            if more.score > best.score - 0.5 or more.plant.kinds > 2:
                break
            best = self.fitted(more.plant, 6)
        return self._finished(best)

    def _reshaped(self, best: Scored) -> Scored:
        """With the quick lags that block means hid, and without those that only made up for their blur.

        The first rows pick the forms that are worth trying on all.
        """
        head = Scorer(self.objective.head(WALKED), self.moves.scans, self.wishes)
        least = self.criterion(best)
        for _ in range(_ROUNDS):
            plant, here = best.plant, head.criterion(head.fitted(best.plant, 3))
            moves = [
                *head.moves.reshapings(plant),
                *(Move(plant._replace(noise=one)) for one in plant.noise.neighbours()),
            ]
            moves = [
                move
                for move in moves
                if move.plant.form != plant.form and self.wishes.breaches(move.plant) <= best.breaches
            ]
            tried = sorted((head.criterion(one := head.fitted(start, 3, j)), one.plant) for start, j in moves)
            for start in [start for score, start in tried if score < here][:3]:
                if (score := self.criterion(found := self.fitted(start, 4))) < least:
                    best, least = found, score
                    break
            else:
                break
        return best

    def _race(self, moves: Iterable[Move], kept: int = 3, rival: float = np.inf) -> list[Scored]:
        """A step or two for each start, then more for the best few. The results are in the order of the moves."""
        moves, steps = list(moves), 1 if len(self.objective.y) > 2 * SEARCHED else 2
        field = [self.fitted(plant, steps, j, rival=rival) for plant, j in moves]
        for k in sorted(range(len(field)), key=lambda k: rank(field[k]))[:kept]:
            field[k] = self.fitted(self.moves.resighted(field[k].plant), 12, moves[k].input, rival=rival)
        return field

    def _first(self, disturbed: bool) -> Scored:
        """Each input in turn gets the path that best follows what the others leave."""
        inputs, moves = self.wishes.inputs, self.moves
        best = self.fitted(blank := Explanation(moving=bool(self.wishes.moving)), 0)
        for j in inputs:
            found = self._race(
                moves.scanned(self.objective.errors(best.plant), j, disturbed), 3 if len(inputs) < 2 else 1
            )
            best = min(found + [best] * (len(inputs) > 1 or not found), key=rank)
        if len(inputs) < 2:
            return best
        # Inputs that move alike can stand in for each other at a wrong dead time, so all are also started at once.
        lags = np.geomspace(1, self.objective.span / 8, 4).tolist()
        paths = (tuple(self.wishes.conformed(Path(j, 0.3, (lag,))) for j in inputs) for lag in lags)
        together = min((self.fitted(moves.started(blank._replace(paths=each)), 0) for each in paths), key=rank)
        field = [best, self.fitted(together.plant, 8)]
        if disturbed:
            field.append(self.fitted(moves.coloured(self.objective.errors(together.plant)), 8))
        return self.fitted(min(field, key=rank).plant, 8)

    @cached_property
    def first(self) -> Scored:
        """A first fit, with coloured noise if that helps."""
        return self._first(True)

    @cached_property
    def rough(self) -> Scored:
        """A first fit of the paths alone."""
        return self._first(False)

    @property
    def plain(self) -> Explanation:
        """The same, or more cheaply the paths of the first fit with noise, if that has been made."""
        if "rough" in vars(self) or "first" not in vars(self):
            return self.rough.plant
        return refine(self.objective, self.first.plant._replace(noise=Noise()), self.limits, 4, 0.1).plant

    def _walk(self, best: Scored, disturbed: bool, rival: Scored | None = None, far: bool = True) -> Scored:
        """Downhill from `best`. It gives up where it cannot catch up with a `rival`, or meets an earlier walk."""
        failed: _Failed = {}
        for _ in range(_ROUNDS):
            passed = self._passed.setdefault((best.plant.form, disturbed), [])
            if rival and any(abs(best.score - score) < _SAME for score in passed):
                break
            passed.append(best.score)
            errors = self.objective.errors(best.plant)
            found = self._step(best, self.moves.near(errors, self.price if disturbed else None), failed)
            if found is None and far and (self._enough(best) < 1 or not best.plant.paths) and not self.settled(best):
                found = self._step(best, self.moves.far(errors, disturbed), {})
            if found is None:
                break
            gain, best = best.score - found.score, found
            # Once kinds pile up there is less left to add; and a walk that only polishes has one round to catch up.
            hope = 0 if not far else 1 if best.plant.kinds > 2 else _HOPELESS
            if disturbed and gain > 0 and self.behind(best) > hope * gain:
                break
            if not best.breaches and (
                0 < gain < self._enough(best) or (rival and best.score - rival.score > _HOPELESS * gain > 0)
            ):
                break
        return best

    def _enough(self, found: Scored) -> float:
        """The gain below which the search ends. Where parts pile up, no form is true, and each gains a little."""
        return _ELABORATE * self.objective.readings if found.plant.kinds > 2 else 0.5

    def _step(self, best: Scored, moves: Iterable[Move], failed: _Failed) -> Scored | None:
        """The best of these neighbours, with whichever changes of other parts also gain; None if none is better.

        A change that has `failed` before is tried again only once the rest has gained enough to make a difference.
        """
        tried, alike = {}, Counter[Any]()
        for move in moves:
            change = move.plant.form ^ best.plant.form
            alike[change] += 1
            loss, then = failed.get(key := (change, alike[change]), (0.0, np.inf))
            hopeless = change and loss > _INTERPLAY * (then - best.score) and not best.breaches
            if not hopeless and self.wishes.breaches(move.plant) <= best.breaches and self.moves.allows(move.plant):
                tried[key] = move
        field = self._race(tried.values(), rival=np.inf if best.breaches else best.score)
        failed |= {key: (found.score - best.score, best.score) for key, found in zip(tried, field, strict=True)}
        if not (better := sorted((one for one in field if rank(one) < (best.breaches, best.score - 0.5)), key=rank)):
            return None
        winner, taken = better[0], better[0].plant.changed_from(best.plant)
        for other in better[1:]:
            if (parts := other.plant.changed_from(best.plant)) and not parts & taken:
                both, taken = winner.plant.with_parts(parts, other.plant), taken | parts
                winner = min(winner, self.fitted(both, 3), key=rank) if self.moves.allows(both) else winner
        return winner if len(self.wishes.inputs) < 2 else self.fitted(winner.plant, 6)

    def _as_events(self, best: Scored) -> Scored:
        """With as many steps, or tones, as pay, in place of coloured noise: no single one beats that. They are found
        in what the paths leave, which would bend to make up for those not yet found."""
        objective, errors = self.objective, self.objective.errors(best.plant)
        left = objective.y - sum(objective.part(errors, at) for at in errors.rows.responses.values())
        bare = copy(self)
        bare.objective = objective.of(np.where(objective.read, left, np.nan), 0 * objective.u)
        bare.moves, bare.seen, bare.limits = self.moves.on(bare.objective), {}, replace(self.limits, only=-1)
        blank = bare.fitted(best.plant._replace(noise=Noise(), tones=(), jumps=(), loads=(), shared=False), 0)
        field = []
        for tones in False, True:
            found = blank
            while others := [
                bare.fitted(one, 3)
                for one in bare.moves.more(bare.objective.errors(found.plant), self.price)
                if (one.tones != found.plant.tones) == tones
            ]:
                if not (other := min(others, key=rank)).score < found.score:
                    break
                found = other
            field.append(found)
        return self.fitted(min(field, key=rank).plant, 8)
