"""How an explanation of one output is fitted and scored, and how it compares with what could be had."""

from __future__ import annotations

import math
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from statefit.likelihood.refine import refine
from statefit.structures.candidate import NEAR
from statefit.structures.process.explanation import Explanation, Limits
from statefit.structures.process.objective import OutputErrors, OutputObjective
from statefit.structures.process.search.checking import pattern
from statefit.structures.process.search.moves import Moves
from statefit.structures.process.search.scan import Scan
from statefit.structures.process.search.wishes import Wishes

_LEAST_GAIN = 0.001  # of the errors' variance: however many rows there are, a parameter that gains less is not worth it
PLAINLY = math.log(2)  # where a start in motion could steal the response, it must halve that variance


class Scored(NamedTuple):
    """breaches: how many parts it has that go against the wishes. They count before the score."""

    breaches: int
    score: float
    plant: Explanation


def rank(found: Scored) -> tuple[int, float]:
    return found.breaches, found.score


class Scorer:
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
        self.caution, self.floor, self.yardstick = 1, 0.0, np.inf

    def criterion(self, found: Scored) -> float:
        """Schwarz's, by which other structures are scored too. The search of a long record charges more."""
        if self.price == self._schwarz or found.score == np.inf:
            return found.score
        errors = self.objective.errors(found.plant)
        return found.score - self.charge(errors, self.price) + self.charge(errors, self._schwarz)

    def charge(self, errors: OutputErrors, price: float) -> float:
        """A price for each parameter, and again for a start in motion, a trend and each tone or step searched for.

        What plants seldom have costs more, by `caution`.
        """
        plant, rare = errors.plant, errors.plant.rarity(self.objective.span)
        count: float = plant.parameters + errors.rows.own * (len(self.objective.lengths) - 1)
        count += len(plant.tones) + len(plant.jumps) + len(plant.loads) + plant.moving + plant.trends
        count += max(plant.kinds - 1, 0)  # several kinds are rare, and mop up well
        count += bool(plant.noise.ma)  # slow noise hides the level, whose price its likelihood then gives back
        count += 0.5 * sum(
            path.integrates for path in plant.paths
        )  # where a long lag does as well, the plant is stable
        steals = plant.moving and len(self.moves.rare) == len(self.wishes.inputs)
        return (count + self.caution * rare / 3) * price + PLAINLY * errors.count * steals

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
        sound = room > 0 and errors.cost < np.inf and not errors.plant.mimics_integrator(self.objective.span)
        score = errors.cost + self._charges(errors) if sound else np.inf
        found, form = Scored(self.wishes.breaches(errors.plant), score, errors.plant), errors.plant.form
        self.seen[form] = min(found, self.seen.get(form, found), key=rank)
        return found

    def _charges(self, errors: OutputErrors) -> float:
        """What the score adds to the cost."""
        blurred = errors.count * math.log1p(self.floor / errors.variance)
        return self.objective.blind_cost(errors) + self.charge(errors, self.price) + blurred

    def behind(self, found: Scored) -> float:
        """The score by which an explanation misses the yardstick although it already has coloured noise."""
        if found.breaches or not found.plant.noise.ma or self.yardstick == np.inf:
            return 0.0
        errors = self.objective.errors(found.plant)
        return errors.count * math.log(errors.variance / self.yardstick)

    def settled(self, found: Scored, coloured: bool = False) -> bool:
        """Whether the errors are white noise that no input foretells, so that only a simpler form could do better.

        coloured: whether that may be thanks to noise of first order.
        """
        if (
            found.breaches
            or (found.plant.noise.ma and not coloured)
            or found.plant.kinds > 1
            or len(found.plant.loads) > 2
            or not found.plant.paths
        ):
            return False
        return not pattern(self.objective, self.objective.errors(found.plant), False).significant

    @property
    def acting(self) -> set[int]:
        """The inputs whose paths in the best explanation earn their place, and are not just there by a wish."""
        best = min(self.seen.values(), key=rank)
        without = {path.input: best.plant.with_path(path.input, None) for path in best.plant.paths}
        return {
            j
            for j, rest in without.items()
            if not self.wishes.breaches(rest) or self.fitted(rest, 4).score > best.score
        }
