"""A process candidate's simulation errors, on its own rows and on rows left out."""

from __future__ import annotations

from dataclasses import dataclass
from itertools import pairwise

import numpy as np

from statefit.basics.arrays import Array
from statefit.likelihood.refine import refine
from statefit.structures.disturbances.noise import Noise
from statefit.structures.process.explanation import Explanation
from statefit.structures.process.found import Found
from statefit.structures.process.objective import OutputErrors, OutputObjective
from statefit.structures.process.path import Path


@dataclass(frozen=True)
class Runs:
    """credited: whether the tones, steps and trends that were found are taken out, or count among the errors."""

    found: list[Found]
    credited: bool

    @property
    def parameters(self) -> int:
        return self._plain + round(sum(one.plant.rarity(one.objective.span) for one in self.found))

    @property
    def _plain(self) -> int:
        return sum(_bare(one.plant).parameters + _starts(one) for one in self.found)

    @property
    def known(self) -> int:
        whole = sum(one.plant._replace(noise=Noise()).parameters + _starts(one) for one in self.found)
        return self.credited * (whole - self._plain)

    def errors(self) -> Array:
        return np.column_stack(
            [self._left(one, one.errors, one.objective.read, one.objective.read) for one in self.found]
        )

    def held_out(self, first: float, last: float) -> Array:
        squares = np.full(len(self.found), np.nan)
        for i, one in enumerate(self.found):
            whole = one.objective
            share = np.arange(len(whole.y)) / len(whole.y)
            # The first rows always stay, since only they show the start.
            out = (
                whole.read
                & (first <= share)
                & (share < last)
                & (whole.positions > one.plant.blind + 3 * one.plant.order * one.plant.moving)
            )
            if out.any() and (seen := whole.read & ~out).any():
                rest = whole.of(np.where(seen, whole.y - one.events, np.nan), whole.u)
                refitted = refine(rest, _bare(one.plant)._replace(noise=one.plant.noise), one.limits, 5).errors
                squares[i] = np.nanmean(np.square(self._left(one, refitted, out, seen)))
        return squares

    def _left(self, one: Found, errors: OutputErrors, rows: Array, seen: Array) -> Array:
        """What these paths leave in the mask `rows`, and NaN elsewhere. The level is the mean over the rows `seen`,
        and the plant's state at the first of the rows in each experiment is fitted."""
        objective, plant, places = one.objective, errors.plant, errors.rows
        left = objective.y - sum(
            objective.part(errors, at) for at in (slice(0, places.own), *places.responses.values())
        )
        left, sighted = left - self.credited * one.events, objective.positions >= plant.blind
        left, rows = left - left[seen & sighted].mean(), rows & sighted
        for start, stop in pairwise(objective.edges):
            if (at := start + np.flatnonzero(rows[start:stop])).size and plant.paths:
                X = np.vstack([_modes(objective, path, at[-1] + 1 - at[0]) for path in plant.paths])[:, at - at[0]].T
                left[at] -= X @ np.linalg.lstsq(X, left[at], rcond=1e-9)[0]
        return np.where(rows, left, np.nan)


def _starts(one: Found) -> int:
    """The numbers that the experiments after the first add."""
    return one.errors.rows.own * (len(one.objective.lengths) - 1)


def _bare(plant: Explanation) -> Explanation:
    return plant._replace(noise=Noise(), tones=(), cycles=(), jumps=(), loads=(), trends=False)


def _modes(objective: OutputObjective, path: Path, count: int) -> Array:
    """Rows that span a path's free responses."""
    modes, lags = np.ones((path.order, count)), path._replace(integrates=False)
    if path.times:
        objective.respond(lags, 0.0, np.zeros(count), np.ones(1), np.array([0, count]), modes[: lags.order])
    return modes
