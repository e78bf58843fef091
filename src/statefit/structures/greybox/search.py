"""From rough guesses to the best of the likelihood's optima, by fits from several starts."""

from __future__ import annotations

import numpy as np

from statefit.basics.arrays import Array
from statefit.basics.errors import DataError
from statefit.numerics.response import observability
from statefit.numerics.sampling import sampled
from statefit.structures.greybox.point import Point
from statefit.structures.greybox.problem import LEASH, Fit, Problem
from statefit.structures.greybox.spread import Spread

SAME = 2.0  # in chi-squared: two fits this close are equally good
_HORIZON = 16  # rows over which the first guess of each state's noise explains the outputs' changes
_NUDGE = 0.03  # guesses are moved by up to this share, since equal ones may sit on a ridge of symmetry
_MOST_STARTS = 16
_WORK = 3e7  # rows times states squared times parameters, over all starts: a few seconds
_AGREEING = {True: 2, False: 5}  # starts that must reach the best fit, if it looks sound and if it does not
_PATTERNED = 0.5  # a correlation of successive errors that few right equations leave, even on measured records
_ALIAS = 20.0  # in chi-squared: what an oscillation too fast for the sampling must gain over a slower one


def searched(problem: Problem) -> list[Fit]:
    """Rough fits, best first. The search ends when enough starts agree on the best.

    A false optimum mostly shows: it has lost a mode, which leaves constants free, or a pattern stays in its errors.
    """
    constants, rng, fits = problem.constants, np.random.default_rng(0), list[Fit]()
    n, free = len(problem.equations.states), constants.free
    work = len(problem.samples) * n * n * (len(free) + n)
    values, draw, lost, sound = constants.guess.copy(), rng.uniform(-1, 1, len(free)), np.zeros(len(free), bool), False
    values[free] *= np.exp(_NUDGE * draw)
    for number in range(int(np.clip(_WORK / work, 2, _MOST_STARTS)) if len(free) else 1):
        fit = problem.rough(with_noise(problem, np.clip(values, constants.low, constants.high)))
        best = _rank(problem, fits[0]) if fits else np.inf
        fits = sorted([*fits, fit], key=lambda each: _rank(problem, each))
        if _rank(problem, fit) < best - SAME:
            lost = Spread(fit).std > 1
            sound = not (lost.any() or _aliased(problem, fit) or pattern(fit.errors.e) > _PATTERNED)
        costs = np.array([each.objective.unleashed(each.errors) for each in fits])
        if np.count_nonzero(abs(costs - costs[0]) < SAME) >= _AGREEING[sound]:
            break
        # In turn: other guesses, their mirror image, and the best so far with only what it lost drawn anew.
        values, draw = constants.guess.copy(), -draw if number % 3 == 1 else rng.uniform(-1, 1, len(free))
        values[free] *= np.exp(LEASH * np.sign(draw) * np.sqrt(abs(draw)))
        if number % 3 == 2 and lost.any():
            values[free[~lost]] = fits[0].plant.values[free[~lost]]
    if not np.isfinite(fits[0].cost):
        raise DataError(
            "The equations overflow on this record at the guesses in start, and at all others tried near them. "
            "Check their signs, and that the guesses are in the data's units, with time in seconds."
        )
    return fits


def _rank(problem: Problem, fit: Fit) -> float:
    return fit.cost + _ALIAS * (np.isfinite(fit.cost) and _aliased(problem, fit))


def _aliased(problem: Problem, fit: Fit) -> bool:
    n = len(problem.equations.states)
    poles = np.linalg.eigvals(problem.equations.matrix(fit.plant.values)[:n, :n, 0])
    return bool(abs(poles.imag).max() * problem.samples.usual > np.pi)


def pattern(e: Array) -> float:
    """The largest correlation of an output's error with its next."""
    columns = (column[column == column] for column in e.T)
    return max(abs(float(own[1:] @ own[:-1])) / (float(own @ own) or 1.0) for own in columns)


def with_noise(problem: Problem, values: Array) -> Point:
    """The constants, with so much noise on the states that the filter follows the readings, however wrong they are."""
    samples, n = problem.samples, len(problem.equations.states)
    columns = (column[column == column] for column in samples.y.T)
    change = np.array([np.square(np.diff(y)).mean() if np.ptp(y) else max(y[0] ** 2, 1.0) * 1e-6 for y in columns])
    matrix = problem.equations.matrix(values)
    transition = sampled(matrix[:n], np.zeros((n, n, 1)), np.array([samples.usual]))[0][0, :, :n, 0]
    seen = observability(transition, matrix[n:, :n, 0] / np.sqrt(change)[:, None], max(_HORIZON, n))
    effect = np.square(seen).sum(axis=1).max(axis=0)
    return Point(values, 1 / samples.usual / np.where(effect > 0, effect, 1.0), 0.1 * change)
