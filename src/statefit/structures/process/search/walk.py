"""The best explanation of one output, by a greedy walk over neighbouring forms under Schwarz's criterion."""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Iterable
from copy import copy
from dataclasses import replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from statefit.likelihood.refine import refine
from statefit.numerics.correlation import correlation_time
from statefit.structures.candidate import CLOSE_ENOUGH, NEAR, extrapolation
from statefit.structures.disturbances.noise import Noise
from statefit.structures.process.explanation import Explanation, Limits
from statefit.structures.process.objective import OutputErrors, OutputObjective
from statefit.structures.process.path import Path, other_paths
from statefit.structures.process.readings import Readings
from statefit.structures.process.search.checking import pattern
from statefit.structures.process.search.moves import MOST_STEPS, MOST_TONES, Move, Moves
from statefit.structures.process.search.scan import Scan
from statefit.structures.process.search.wishes import Wishes

_ROUNDS = 20
_FEW_INPUTS = 2  # with more, a second walk costs many times as much, and each path is a smaller part of the score
_SLIVER = 0.15  # of a sample
WALKED = 50_000  # rows: on more, the paths keep the form that was found in so many block means
_ELABORATE = 0.03  # of the errors' variance: what a round must gain once there are several kinds of disturbance
_LEAST_GAIN = 0.001  # of the errors' variance: however many rows there are, a parameter that gains less is not worth it
_PLAINLY = math.log(2)  # where a start in motion could steal the response, it must halve that variance
_HOPELESS = 4  # times the gain of its first steps: how far behind a start may be, and yet be worth more steps
_INTERPLAY = 0.25  # of what one change gains: the most by which it is expected to alter the worth of another
_Failed = dict[Any, tuple[float, float]]  # for each change of form: what it lost, and the score that it was tried at


class Scored(NamedTuple):
    """breaches: how many parts it has that go against the wishes. They count before the score."""

    breaches: int
    score: float
    plant: Explanation


class Search:
    """seen: the best explanation of each form that was tried.

    price: of a parameter. floor: a variance that is added to that of the errors before they are scored.
    yardstick: a variance of the errors that another structure is known to beat.
    """

    def __init__(self, objective: OutputObjective, scans: list[Scan], wishes: Wishes) -> None:
        self.objective, self.wishes, self.moves = objective, wishes, Moves(objective, scans, wishes)
        self.limits = Limits(objective.span, wishes.dead)
        self._schwarz = math.log(objective.readings + 8)
        self.price = max(self._schwarz, _LEAST_GAIN * objective.readings)
        self.seen: dict[Any, Scored] = {}
        self.caution, self.floor, self.yardstick, self.seeks_cycles = 1, 0.0, np.inf, True

    def run(self) -> Scored:
        """The most likely explanation, for its number of parameters."""
        if self.wishes.cycles and (cyclic := self._with_cycles(self.first)).plant.cycles:
            return self._finished(cyclic)
        best = self._walk(self.first, True)
        # Coloured noise that comes early can mop up after a wrong path, and keep the right one from being found.
        if self._doubtful(best):
            best = min(best, self._walk(self.rough, True, best), key=_rank)
        if self.behind(best) <= 0 and (best.plant.noise.ma or len(best.plant.jumps) + len(best.plant.loads) > 2):
            events = self._as_events(best)
            if events.score < best.score + _PLAINLY * self.objective.readings / 2:
                best = min(best, self._walk(events, True, best), key=_rank)
        if self._doubtful(best):  # so can any other disturbance
            best = min(best, self._walk(self._walk(self.rough, False), True, best), key=_rank)
        best = self._with_cycles(best)
        return best if self.behind(best) > 0 else self._finished(best)

    def _doubtful(self, best: Scored) -> bool:
        """Whether a walk from another start is worth its time."""
        return len(self.wishes.inputs) <= _FEW_INPUTS and self.behind(best) <= 0 and not self._settled(best, True)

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
            if not _rank(direct := self.fitted(start, 5)) < _rank(best) and not self.wishes.cycles:
                break
            objective, errors = self.objective, self.objective.errors(direct.plant)
            y = np.where(objective.read, objective.y - objective.part(errors, errors.rows.tones), np.nan)
            rest = Search(OutputObjective(y, objective.u, objective.edges), self.moves.scans, self.wishes)
            rest.floor, rest.yardstick, rest.seeks_cycles = self.floor, self.yardstick, False
            fresh = (
                rest._walk(rest.fitted(errors.plant._replace(cycles=()), 5), True) if best.plant.cycles else rest.run()
            )
            found = self.fitted(fresh.plant._replace(cycles=start.cycles), 8)
            if not _rank(found) < (best.breaches, best.score - self.price):
                break
            best = found
        return best

    @property
    def acting(self) -> set[int]:
        """The inputs whose paths in the best explanation earn their place, and are not just there by a wish."""
        best = min(self.seen.values(), key=_rank)
        without = {path.input: best.plant.with_path(path.input, None) for path in best.plant.paths}
        return {
            j
            for j, rest in without.items()
            if not self.wishes.breaches(rest) or self.fitted(rest, 4).score > best.score
        }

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
        plain = [found.plant for found in self.seen.values() if not found.plant.disturbances and found.score < np.inf]
        start = min((wary.fitted(plant, 0) for plant in plain), key=_rank, default=self.rough)
        return self.fitted(wary._walk(start, False, far=False).plant, 30, tolerance=0.003)

    def polish(self, found: Explanation, fewer: Readings, disturbed: bool) -> Scored:
        """Carry on from what was found in `fewer` rows, which may have hidden what is quick or rare."""
        rough = found.stretched(fewer.size, fewer.clock)
        piled = rough.disturbances > 2 and not self.wishes.cycles
        best = self.fitted(rough, 2 if piled or found.noise.ma else 10)
        if disturbed and found.noise.ma and not rough.noise.ma:  # the noise of block means says nothing of the rows'
            best = min(best, self.fitted(self.moves.coloured(self.objective.errors(best.plant)), 4), key=_rank)
        if piled or not disturbed:
            return best
        best = (
            self._with_cycles(best) if self.wishes.cycles or (rough.waves and len(self.objective.y) <= WALKED) else best
        )
        if len(self.objective.y) <= WALKED and rough.disturbances < 2 and not best.plant.cycles:
            best = self._walk(best, True, far=False)
            return best if self.behind(best) > 0 else self._finished(best)
        best = self._pruned(best)
        for _ in range(MOST_TONES + MOST_STEPS):
            errors = self.objective.errors(best.plant)
            others = [*self.moves.more(errors, self.price), *[self.moves.coloured(errors)] * (not best.plant.noise.ma)]
            more = min((self.fitted(other, 1, -1) for other in others), key=_rank, default=best)
            if more.score > best.score - 0.5 or more.plant.disturbances > 2:
                break
            best = self.fitted(more.plant, 6)
        return self._finished(best)

    def _pruned(self, best: Scored) -> Scored:
        """Without the lags and zeros that only made up for the blur of block means."""
        for j in [path.input for path in best.plant.paths]:
            while path := best.plant.path(j):
                shapes = other_paths(path, self.objective.span, bool(self.wishes.integrators))
                simpler = [
                    best.plant.with_path(j, one._replace(dead=self.wishes.dead.get(j, one.dead)))
                    for one in shapes
                    if one.order + one.zeros < path.order + path.zeros
                ]
                field = [best, *(self.fitted(plant, 3, j) for plant in simpler)]
                fewer = min(field, key=lambda one: (one.breaches, self.criterion(one)))
                if fewer is best:
                    break
                best = fewer
        return best

    def criterion(self, found: Scored) -> float:
        """Schwarz's, by which other structures are scored too. The search of a long record charges more."""
        if self.price == self._schwarz or found.score == np.inf:
            return found.score
        errors = self.objective.errors(found.plant)
        return found.score - self.charge(errors, self.price) + self.charge(errors, self._schwarz)

    def charge(self, errors: OutputErrors, price: float) -> float:
        """A price for each parameter, and again for a start in motion and for each tone or step searched for.

        What plants seldom have costs more, by `caution`.
        """
        plant, rare = errors.plant, errors.plant.rarity(self.objective.span)
        count: float = plant.parameters + errors.rows.own * (len(self.objective.lengths) - 1)
        count += len(plant.tones) + len(plant.jumps) + len(plant.loads) + plant.moving
        count += max(plant._replace(cycles=()).disturbances - 1, 0)  # several kinds are rare, and mop up well
        count += bool(plant.noise.ma)  # slow noise hides the level, whose price its likelihood then gives back
        count += 0.5 * sum(
            path.integrates for path in plant.paths
        )  # where a long lag does as well, the plant is stable
        few_moves = len(self.moves.rare) == len(self.wishes.inputs)
        count += plant.trends and few_moves  # it could be the tail of their response
        steals = plant.moving and few_moves
        return (count + self.caution * rare / 3) * price + _PLAINLY * errors.count * steals

    def fitted(
        self,
        plant: Explanation,
        iterations: int,
        only: int | None = None,
        tolerance: float = 0.1,
        rival: float = np.inf,
    ) -> Scored:
        """With several inputs, `only` holds all paths still but that input's. The steps end where they cannot come
        near a `rival` score."""
        alone = only is None or len(self.wishes.inputs) < 2 or plant.shared
        limits = self.limits if alone else replace(self.limits, only=only)
        if rival < np.inf:
            rival += NEAR - self._charges(self.objective.errors(plant := plant.tied()))
        errors = refine(self.objective, plant, limits, iterations, tolerance, rival=rival).errors
        room = errors.count - 2 * (errors.rows.count + errors.rows.own * (len(self.objective.lengths) - 1))
        score = errors.cost + self._charges(errors) if room > 0 and errors.cost < np.inf else np.inf
        found, form = Scored(self.wishes.breaches(errors.plant), score, errors.plant), errors.plant.form
        self.seen[form] = min(found, self.seen.get(form, found), key=_rank)
        return found

    def _charges(self, errors: OutputErrors) -> float:
        """What the score adds to the cost."""
        blurred = errors.count * math.log1p(self.floor / errors.variance)
        return self.objective.blind_cost(errors) + self.charge(errors, self.price) + blurred

    def _race(self, moves: Iterable[Move], kept: int = 3, rival: float = np.inf) -> list[Scored]:
        """Two steps for each start, then more for the best few. The results are in the order of the moves."""
        moves = list(moves)
        field = [self.fitted(plant, 2, j, rival=rival) for plant, j in moves]
        for k in sorted(range(len(field)), key=lambda k: _rank(field[k]))[:kept]:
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
            best = min(found + [best] * (len(inputs) > 1 or not found), key=_rank)
        if len(inputs) < 2:
            return best
        # Inputs that move alike can stand in for each other at a wrong dead time, so all are also started at once.
        lags = np.geomspace(1, self.objective.span / 8, 4).tolist()
        paths = (tuple(self.wishes.conformed(Path(j, 0.3, (lag,))) for j in inputs) for lag in lags)
        together = min((self.fitted(moves.started(blank._replace(paths=each)), 0) for each in paths), key=_rank)
        field = [best, self.fitted(together.plant, 8)]
        if disturbed:
            field.append(self.fitted(moves.coloured(self.objective.errors(together.plant)), 8))
        return self.fitted(min(field, key=_rank).plant, 8)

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
        """Downhill from `best`. It gives up where it cannot catch up with a `rival`."""
        failed: _Failed = {}
        for _ in range(_ROUNDS):
            errors = self.objective.errors(best.plant)
            found = self._step(best, self.moves.near(errors, self.price if disturbed else None), failed)
            if found is None and far and (self._enough(best) < 1 or not best.plant.paths) and not self._settled(best):
                found = self._step(best, self.moves.far(errors, disturbed), {})
            if found is None:
                break
            gain, best = best.score - found.score, found
            piled, behind = best.plant.disturbances > 2, self.behind(best) if disturbed else 0.0
            if (piled and behind > max(gain, 0)) or behind > _HOPELESS * gain > 0:
                break
            if not best.breaches and (
                0 < gain < self._enough(best) or (rival and best.score - rival.score > _HOPELESS * gain > 0)
            ):
                break
        return best

    def behind(self, found: Scored) -> float:
        """The score by which an explanation misses the yardstick although it already has coloured noise."""
        if found.breaches or not found.plant.noise.ma or self.yardstick == np.inf:
            return 0.0
        errors = self.objective.errors(found.plant)
        return errors.count * math.log(errors.variance / self.yardstick)

    def _enough(self, found: Scored) -> float:
        """The gain below which the search ends. Where parts pile up, no form is true, and each gains a little."""
        return _ELABORATE * self.objective.readings if found.plant.disturbances > 2 else 0.5

    def _settled(self, found: Scored, coloured: bool = False) -> bool:
        """Whether the errors are white noise that no input foretells, so that only a simpler form could do better.

        coloured: whether that may be thanks to noise of first order.
        """
        if (
            found.breaches
            or (found.plant.noise.ma and not coloured)
            or found.plant.disturbances > 1
            or len(found.plant.loads) > 2
            or not found.plant.paths
        ):
            return False
        return not pattern(self.objective, self.objective.errors(found.plant), False).significant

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
        if not (better := sorted((one for one in field if _rank(one) < (best.breaches, best.score - 0.5)), key=_rank)):
            return None
        winner, taken = better[0], better[0].plant.changed_from(best.plant)
        for other in better[1:]:
            if (parts := other.plant.changed_from(best.plant)) and not parts & taken:
                both, taken = winner.plant.with_parts(parts, other.plant), taken | parts
                winner = min(winner, self.fitted(both, 3), key=_rank) if self.moves.allows(both) else winner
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
                if not (other := min(others, key=_rank)).score < found.score:
                    break
                found = other
            field.append(found)
        return self.fitted(min(field, key=_rank).plant, 8)


def _rank(found: Scored) -> tuple[int, float]:
    return found.breaches, found.score
