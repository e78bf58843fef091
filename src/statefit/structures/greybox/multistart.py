"""From rough guesses to the best of the likelihood's optima, by fits from several starts."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from statefit.basics.arrays import Array
from statefit.basics.errors import DataError
from statefit.structures.greybox.guesses import exchanged, paced, scattered, with_noise
from statefit.structures.greybox.information import Information
from statefit.structures.greybox.problem import PRIOR_STD, GreyBoxProblem, LocalOptimum

SAME = 2.0  # in chi-squared: two fits this close are equally good
_NUDGE = 0.03  # guesses are moved by up to this share, since equal ones may sit on a ridge of symmetry
_FEWEST_STARTS, _MOST_STARTS = 3, 16
_WORK = 2.5e7  # rows times states squared times parameters, over all starts: a few seconds
_UNSETTLED = 4  # times the work, where gaps or uneven steps keep the filter from settling
_AGREEING = {True: 2, False: 6}  # starts that must reach the best fit, if it looks sound and if it does not
_PATTERNED = 0.5  # a correlation of successive errors that few right equations leave, even on measured records
_ASTRAY = 100.0  # errors of so many times the largest reading
_ALIAS = 20.0  # in chi-squared: what an oscillation too fast for the sampling must gain over a slower one


def first_fit(problem: GreyBoxProblem) -> LocalOptimum:
    """From the guesses."""
    nudges = np.random.default_rng(1).uniform(-_NUDGE, _NUDGE, len(problem.constants.free))
    return problem.rough(with_noise(problem, scattered(problem, nudges)))


class MultiStart:
    """Rough fits, the best first in `fits`. It ends when enough starts agree on the best, and is the same in every run.

    A false optimum mostly shows: it has lost a mode, which leaves constants free, or a pattern stays in its errors.
    A best fit that shows neither is `sound`.
    """

    def __init__(self, problem: GreyBoxProblem, given: list[LocalOptimum]) -> None:
        self.problem, self.fits, self.sound = problem, list[LocalOptimum](), False
        self._ranks: list[float] = []
        samples, n, free = problem.samples, len(problem.equations.states), len(problem.constants.free)
        settles = samples.readings == samples.y.size and not np.ptp(samples.steps)
        work = len(samples) * n * n * (free + n) * (1 if settles else _UNSETTLED)
        most = int(np.clip(_WORK / work, _FEWEST_STARTS, _MOST_STARTS)) if free else 1
        for fit in given:
            self._add(fit)
        further = self._further()
        while len(self.fits) < most and self.agreeing < _AGREEING[self.sound]:
            self._add(next(further))
        best = self.fits[0]
        if not np.isfinite(best.cost) or (best.plant.sensor > np.square(_ASTRAY * best.objective.level)).any():
            raise DataError(
                "The equations run away from this record, from the guesses in start and all others tried near them. "
                "Check their signs, and that the guesses are in the data's units, with time in seconds. An unstable "
                "plant needs noise on its states: leave out disturbed and focus."
            )

    @property
    def agreeing(self) -> int:
        return len(equals(self.fits))

    def _add(self, fit: LocalOptimum) -> None:
        finite = bool(np.isfinite(fit.cost))
        aliased = finite and self._aliased(fit)
        rank = fit.cost + _ALIAS * aliased
        if not self.fits or rank < self._ranks[0] - SAME:
            self._lost = Information(fit).std > 1 if finite else np.ones(len(self.problem.constants.free), bool)
            self.sound = finite and not (self._lost.any() or aliased or pattern(fit.errors.e) > _PATTERNED)
            self._exchanges = exchanged(self.problem, fit.plant.values) if finite else iter(())
        place = int(np.searchsorted(self._ranks, rank, "right"))
        self._ranks.insert(place, rank)
        self.fits.insert(place, fit)

    def _aliased(self, fit: LocalOptimum) -> bool:
        n = len(fit.plant.process)
        poles = np.linalg.eigvals(self.problem.equations.matrix(fit.plant.values)[:n, :n, 0])
        return bool(abs(poles.imag).max() * self.problem.samples.usual > np.pi)

    def _further(self) -> Iterator[LocalOptimum]:
        """In turn: the best with time scales exchanged; guesses up to ten times off, and their mirror image; and the
        best with only what it lost drawn anew."""
        problem, rng, free = self.problem, np.random.default_rng(0), self.problem.constants.free
        if not self.sound and (shown := paced(problem)) is not None:
            yield self._eased(shown)
        while True:
            draw = rng.uniform(-1, 1, len(free))
            for sign in 1, -1:
                if (turned := next(self._exchanges, None)) is not None:
                    yield problem.rough(with_noise(problem, turned))
                yield self._eased(values := scattered(problem, sign * PRIOR_STD * np.sign(draw) * np.sqrt(abs(draw))))
            if self._lost.any() and not self._lost.all():
                values[free[~self._lost]] = self.fits[0].plant.values[free[~self._lost]]
                yield self._eased(values)

    def _eased(self, values: Array) -> LocalOptimum:
        """With little noise on the states the likelihood has many optima. So if need be, all have noise at first."""
        problem, point = self.problem, with_noise(self.problem, values)
        if not self.sound and len(problem.disturbed) < (n := len(point.process)):
            point = with_noise(problem, replace(problem, disturbed=np.arange(n)).rough(point).plant.values)
        return problem.rough(point)


def equals(fits: list[LocalOptimum], margin: float = SAME) -> list[LocalOptimum]:
    """Those that are as likely as the first."""
    costs = [each.objective.cost_without_prior(each.errors) for each in fits]
    return [each for each, cost in zip(fits, costs, strict=True) if abs(cost - costs[0]) < margin]


def pattern(e: Array) -> float:
    """The largest correlation of an output's error with its next."""
    columns = (column[column == column] for column in e.T)
    return max(abs(float(own[1:] @ own[:-1])) / (float(own @ own) or 1.0) for own in columns)
