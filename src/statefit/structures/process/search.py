"""The best explanation of one output, by a greedy walk over neighbouring forms under Schwarz's criterion."""

from __future__ import annotations

import math
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from statefit.basics.arrays import Array
from statefit.cleaning.screening import moves_seldom
from statefit.likelihood.refine import refine
from statefit.numerics.correlation import correlation_time
from statefit.structures.candidate import CLOSE_ENOUGH, extrapolation
from statefit.structures.disturbances.finding import Onsets, best_tone
from statefit.structures.disturbances.noise import Noise
from statefit.structures.process.explanation import Explanation, Limits, Load
from statefit.structures.process.neighbours import other_paths, with_ring
from statefit.structures.process.objective import OutputErrors, OutputObjective
from statefit.structures.process.path import Path
from statefit.structures.process.scan import Scan

MOST_STEPS, MOST_TONES = 6, 4  # for one output; more are better told as wander, or as coloured noise
_ROUNDS = 20
_SHAPES = ("lag", "zero", "integrator", "pair", "ring")
_LEAST_GAIN = 0.001  # of the errors' variance: however many rows there are, a parameter that gains less is not worth it
_PLAINLY = math.log(2)  # where a start in motion could steal the response, it must halve that variance


@dataclass(frozen=True)
class Wishes:
    """What is known of one output. None leaves a thing to be chosen.

    inputs: those that may have an effect; `required`: those that must. dead: the known dead times, by input.
    lags, zeros, integrates: of each path. order, integrators: of all paths together.
    moving: whether the start is in motion. disturbed: whether it has disturbances; else it is
        fitted for simulation.
    """

    inputs: tuple[int, ...]
    required: tuple[int, ...] = ()
    dead: dict[int, float] = field(default_factory=dict)
    lags: int | None = None
    zeros: int | None = None
    integrates: bool | None = None
    order: int | None = None
    integrators: int | None = None
    moving: bool | None = None
    disturbed: bool = True

    def breaches(self, plant: Explanation) -> int:
        pairs: list[tuple[Any, int]] = [(self.order, plant.order), (self.moving, plant.moving)]
        pairs += [(self.integrators, sum(path.integrates for path in plant.paths))]
        for path in plant.paths:
            pairs += [(self.lags, len(path.times)), (self.zeros, path.zeros), (self.integrates, path.integrates)]
        missing = sum(plant.path(j) is None for j in self.required)
        return 10 * missing + sum(abs(wanted - found) for wanted, found in pairs if wanted is not None)

    def conformed(self, path: Path) -> Path:
        """The nearest path of the form that was asked for."""
        integrates = path.integrates if self.integrates is None else self.integrates
        if self.lags not in (None, len(path.times)) or integrates != path.integrates:
            size = sum(path.times) or 1.0
            count = max(len(path.times), not integrates) if self.lags is None else self.lags
            integrates = integrates or not count
            path = Path.of(path.input, path.dead, size * 0.3 ** np.arange(count), path.zeros, integrates)
        zeros = min(path.zeros if self.zeros is None else self.zeros, path.order - 1)
        return path._replace(dead=self.dead.get(path.input, path.dead), zeros=zeros)


class Scored(NamedTuple):
    breaches: int
    score: float
    plant: Explanation


class Search:
    """seen: the best explanation of each form that was tried."""

    def __init__(self, objective: OutputObjective, scans: list[Scan], wishes: Wishes) -> None:
        self.objective, self.scans, self.wishes = objective, scans, wishes
        self.limits, self.price = (
            Limits(objective.span, wishes.dead),
            max(math.log(objective.readings + 8), _LEAST_GAIN * objective.readings),
        )
        self.seen: dict[tuple[Any, ...], Scored] = {}

    def charge(self, errors: OutputErrors) -> float:
        """Schwarz's price for each parameter, and again for a start in motion and for each tone or step searched for.

        A dead time that is long beside the lags costs a little too, since there are more of those to fit by chance.
        """
        plant, rows = errors.plant, errors.rows
        count = plant.parameters + rows.own * (len(self.objective.lengths) - 1)
        count += len(plant.tones) + len(plant.jumps) + len(plant.loads) + plant.moving
        late = sum(math.log1p(path.dead / (1 + sum(path.times))) for path in plant.paths)
        rare = late / 3 + sum(path.zeros * (1 + path.integrates) for path in plant.paths) / 3
        stolen = _PLAINLY * errors.count * plant.moving * any(path.input in self._rare_moves for path in plant.paths)
        return (count + rare * (1 if self.wishes.disturbed else 3)) * self.price + stolen

    def fitted(self, plant: Explanation, iterations: int, only: int | None = None, tolerance: float = 0.1) -> Scored:
        limits = self.limits if only is None else replace(self.limits, only=only)
        errors = refine(self.objective, plant, limits, iterations, tolerance).errors
        room = errors.count - 2 * (errors.rows.count + errors.rows.own * (len(self.objective.lengths) - 1))
        score = errors.cost + self.charge(errors) if room > 0 and errors.cost < np.inf else np.inf
        found = Scored(self.wishes.breaches(errors.plant), score, errors.plant)
        form = errors.plant.form
        self.seen[form] = min(found, self.seen.get(form, found), key=_rank)
        return found

    def race(self, starts: Iterable[tuple[Explanation, int | None]], kept: int = 3) -> list[Scored]:
        """Two steps for each start, with the one input whose path it changed; then more for the best few."""
        field = sorted(((self.fitted(plant, 2, only), only) for plant, only in starts), key=lambda pair: _rank(pair[0]))
        leaders = [self.fitted(found.plant, 12, only) for found, only in field[:kept]]
        return sorted(leaders + [found for found, _ in field[kept:]], key=_rank)

    def polish(self, rough: Explanation) -> Scored:
        """Carry on from the search of fewer rows. Only the disturbances, which those may have hidden, are searched."""
        best = self.fitted(rough, 10)
        for _ in range((MOST_TONES + MOST_STEPS) * self.wishes.disturbed):
            errors = self.objective.errors(best.plant)
            others = [
                *self._more(errors),
                *[self.coloured(errors)] * (not best.plant.noise.ma),
            ]
            found = min((self.fitted(other, 1, -1) for other in others), key=_rank, default=best)
            if found.score > best.score - 0.5:
                break
            best = self.fitted(found.plant, 6)
        return best

    def run(self) -> Scored:
        best, exact = self._first(), self.objective.floor
        if not self.wishes.disturbed:
            # Errors that are correlated over so many rows count as one, and a parameter gains that much by chance.
            e, count = self.objective.errors(best.plant).e, self.objective.readings
            alike = correlation_time(e[:, None])
            self.price = max(self.price, float(np.clip(alike * math.log(count / alike + 3), 0.02 * count, 0.3 * count)))
            self.price += 2 * count * extrapolation(self.objective.y[self.objective.read, None])
            self.objective.floor = (CLOSE_ENOUGH * float(self.objective.y[self.objective.read].std())) ** 2
            plants, self.seen = [one.plant for one in self.seen.values()], {}
            best = min((self.fitted(plant, 0) for plant in plants), key=_rank)
        for _ in range(_ROUNDS):
            errors = self.objective.errors(best.plant)
            found = self._step(best, self._near(errors))
            if found is None:
                found = self._step(best, self._far(errors))
            if found is None:
                break
            best = found
        self.objective.floor = exact
        return self.fitted(best.plant, 30, tolerance=0.003)

    def _step(self, best: Scored, moves: Iterable[tuple[Explanation, int | None]]) -> Scored | None:
        """The best of these neighbours, with whichever other paths also gained; None if none is better."""
        breaches = self.wishes.breaches
        field = self.race(move for move in moves if breaches(move[0]) <= best.breaches)
        better = [found for found in field if _rank(found) < (best.breaches, best.score - 0.5)]
        if not better:
            return None
        winner = better[0]
        if len(self.wishes.inputs) > 1:
            for j in self.wishes.inputs:
                other = next((f for f in better if _changed(f.plant, best.plant) == [j]), None)
                if other and j not in _changed(winner.plant, best.plant):
                    winner = min(winner, self.fitted(winner.plant.with_path(j, other.plant.path(j)), 2, j), key=_rank)
            winner = self.fitted(winner.plant, 6)
        return winner

    def _first(self) -> Scored:
        """Each input in turn gets the path that best follows what the others leave."""
        inputs, blank = self.wishes.inputs, Explanation(moving=bool(self.wishes.moving))
        best = self.fitted(blank, 0)
        if len(inputs) < 2:
            return (
                self.race(move for j in inputs for move in self._scanned(self.objective.errors(blank), j)) or [best]
            )[0]
        # Inputs that move alike can stand in for each other at a wrong dead time, so all are also started at once.
        lags = np.geomspace(1, self.objective.span / 8, 4).tolist()
        together = (
            blank._replace(paths=tuple(self.wishes.conformed(Path(j, 0.3, (lag,))) for j in inputs)) for lag in lags
        )
        field = [self.fitted(min((self.fitted(plant, 0) for plant in together), key=_rank).plant, 8)]
        for j in inputs:
            best = min([best, *self.race(self._scanned(self.objective.errors(best.plant), j), 1)], key=_rank)
        return min([*field, self.fitted(best.plant, 8)], key=_rank)

    def _only(self, input: int) -> int | None:
        return input if len(self.wishes.inputs) > 1 else None

    def _left(self, errors: OutputErrors, *rows: slice) -> Array:
        """The noise with the part of some regressors put back, and NaN where nothing was read."""
        objective = self.objective
        left = objective.rest(errors) + sum(objective.part(errors, at) for at in rows)
        return np.where(objective.read, left, np.nan)

    def _scanned(self, errors: OutputErrors, j: int) -> Iterator[tuple[Explanation, int | None]]:
        """Fresh starts for one path, as if the noise were white and as if it drifted."""
        plant, rows, wishes = errors.plant, errors.rows, self.wishes
        y = self._left(errors, *(place[j] for place in (rows.responses, rows.starts) if j in place))
        shapes = ("lag",) if wishes.lags == 1 and not wishes.integrates else _SHAPES
        for drifting in False, True:
            found = self.scans[j].best(y, shapes, drifting, wishes.dead.get(j))
            for path in dict.fromkeys(wishes.conformed(path) for _, path in [*found[:1], *sorted(found)[:2]]):
                moving = plant.moving or (path.integrates and wishes.moving is None)  # the scan allowed for a ramp
                start = plant.with_path(j, path)._replace(noise=Noise(), moving=moving)
                yield (
                    self.coloured(self.objective.errors(start)) if drifting and wishes.disturbed else start,
                    self._only(j),
                )

    def coloured(self, errors: OutputErrors) -> Explanation:
        """With the first-order noise, of a rough grid, that whitens what is left best."""
        rest, plant, objective = self.objective.rest(errors)[None], errors.plant, self.objective

        def cost(noise: Noise) -> float:
            e = objective.whitened(rest.copy(), plant, noise)[0]
            return errors.count * math.log(e @ e + 1e-300) + objective.log_det(noise, plant.blind)

        grid = [Noise((0.6,), (0.0,)), Noise((1.8,), (0.8,)), *(Noise((), (ma,), True) for ma in (0.2, 1.1, 2.0))]
        return plant._replace(noise=min(grid, key=cost))

    def _near(self, errors: OutputErrors) -> Iterator[tuple[Explanation, int | None]]:
        """One part more or less."""
        plant, wishes = errors.plant, self.wishes
        for path in plant.paths:
            j = path.input
            for other in other_paths(path, self.objective.span):
                yield plant.with_path(j, other._replace(dead=wishes.dead.get(j, other.dead))), self._only(j)
            yield plant.with_path(j, None), self._only(j)
            if wishes.lags in (None, 3):
                for _, ring in self.scans[j].best(self._left(errors), ("ring",), bool(plant.noise.ma), path.dead):
                    if ringing := with_ring(path, ring):
                        yield plant.with_path(j, ringing), self._only(j)
        others = list(self._starts(plant))
        if wishes.disturbed:
            others += [*self._fewer(plant), *self._more(errors)]
            others += [plant._replace(noise=noise) for noise in plant.noise.neighbours()] or [self.coloured(errors)]
        yield from ((other, self._only(-1)) for other in others)

    def _far(self, errors: OutputErrors) -> Iterator[tuple[Explanation, int | None]]:
        """What no single step leads to: another path altogether, and steps or tones in place of coloured noise."""
        plant = errors.plant
        for j in self.wishes.inputs:
            yield from self._scanned(errors, j)
        if plant.tones:  # under a periodic input, they may have taken the place of the response
            bare = self.objective.errors(plant._replace(tones=(), noise=Noise()))
            yield from (move for j in self.wishes.inputs for move in self._scanned(bare, j))
        if plant.noise.ma:
            found = self.fitted(plant._replace(noise=Noise()), 0)
            while others := [self.fitted(one, 1) for one in self._more(self.objective.errors(found.plant))]:
                if (other := min(others, key=_rank)).score > found.score:
                    break
                found = other
            yield found.plant, None
            yield found.plant._replace(moving=self.wishes.moving is not False), None

    def _starts(self, plant: Explanation) -> Iterator[Explanation]:
        if not plant.paths:
            return
        blind = math.ceil(1.1 * max(path.dead for path in plant.paths)) + 1
        for moving, rows in (False, 0), (True, 0), (True, blind):
            if (moving, rows) != (plant.moving, plant.blind) and 2 * rows < self.objective.span:
                yield plant._replace(moving=moving, blind=rows)

    @staticmethod
    def _fewer(plant: Explanation) -> Iterator[Explanation]:
        for name in "tones", "jumps", "loads":
            items = getattr(plant, name)
            yield from (plant._replace(**{name: items[:k] + items[k + 1 :]}) for k in range(len(items)))

    @cached_property
    def _rare_moves(self) -> dict[int, Array]:
        """The rows at which each input moves, for those that move only a few times."""
        inputs = {j: self.objective.u[j] for j in self.wishes.inputs}
        return {j: np.flatnonzero(abs(np.diff(u)) > 0.1 * np.ptp(u)) for j, u in inputs.items() if moves_seldom(u)}

    def _more(self, errors: OutputErrors) -> Iterator[Explanation]:
        """With the tone, the jump and the loads that explain most, where they come near to paying their way.

        The response to a move that is not repeated cannot be told from a step or a slow tone at the same time, so
        those are barred.
        """
        plant, objective, count = errors.plant, self.objective, len(errors.e)
        enough, allowed, cycles = 1.5 * self.price * errors.variance, objective.positions > plant.blind + 2, 1.5
        allowed[-3:] = False
        for path in plant.paths:
            for move in self._rare_moves.get(path.input, ()):
                allowed[max(move - int(path.settling / 4), 0) : move + int(path.settling) + 2], cycles = False, 5
        tone, gain = best_tone(errors.e, cycles)
        if len(plant.tones) < MOST_TONES and gain > 2 * enough:
            yield plant._replace(tones=(*plant.tones, tone * count / (objective.times[-1] + 1)))
        if len(plant.jumps) + len(plant.loads) >= MOST_STEPS or not allowed.any():
            return
        onsets = Onsets(errors.e, errors.basis[:-1], objective.unblind(plant.blind)[0])
        row, gain = onsets.best(plant.noise.inverse(np.ones(count)), allowed)
        if gain > enough:
            yield plant._replace(jumps=(*plant.jumps, row))
        for path in plant.paths:
            shapes = objective.step(path, 0.0, np.empty((path.zeros + 1, count)))
            shapes[0] -= shapes[0, 0]
            shape = errors.coefficients[0, errors.rows.responses[path.input]] @ shapes
            row, gain = onsets.best(plant.noise.inverse(shape), allowed)
            if gain > enough:
                yield plant._replace(loads=(*plant.loads, Load(float(objective.times[row]), path.input)))


def _rank(found: Scored) -> tuple[int, float]:
    return found.breaches, found.score


def _changed(plant: Explanation, before: Explanation) -> list[int]:
    """The inputs whose paths differ."""
    return sorted({path.input for path in set(plant.paths) ^ set(before.paths)})
