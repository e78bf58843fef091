"""Points to start from: the user's guesses, others near them, and a fit with two time scales exchanged."""

from __future__ import annotations

from collections.abc import Iterator
from itertools import combinations

import numpy as np

from statefit.basics.arrays import Array
from statefit.numerics.response import observability
from statefit.numerics.sampling import sampled
from statefit.structures.greybox.point import Point
from statefit.structures.greybox.problem import Problem

_HORIZON = 16  # rows over which the first guess of each state's noise explains the outputs' changes
_ALIKE = 0.2  # two sets of constants whose logarithms differ by less are the same start


def with_noise(problem: Problem, values: Array) -> Point:
    """The constants, with so much noise on the states that the filter follows the readings, however wrong they are."""
    samples, n = problem.samples, len(problem.equations.states)
    values = np.clip(values, problem.constants.low, problem.constants.high)
    columns = (column[column == column] for column in samples.y.T)
    change = np.array([np.square(np.diff(y)).mean() if np.ptp(y) else max(y[0] ** 2, 1.0) * 1e-6 for y in columns])
    matrix = problem.equations.matrix(values)
    transition = sampled(matrix[:n], np.zeros((n, n, 1)), np.array([samples.usual]))[0][0, :, :n, 0]
    seen = observability(transition, matrix[n:, :n, 0] / np.sqrt(change)[:, None], max(_HORIZON, n))
    effect = np.square(seen).sum(axis=1).max(axis=0)
    return Point(values, 1 / samples.usual / np.where(effect > 0, effect, 1.0), 0.1 * change)


def scattered(problem: Problem, logs: Array) -> Array:
    """The guesses, with the logarithms of the free ones moved."""
    values = problem.constants.guess.copy()
    values[problem.constants.free] *= np.exp(logs)
    return values


def alike(values: Array, others: Array) -> bool:
    return bool((abs(values - others) <= _ALIKE * np.maximum(abs(values), abs(others))).all())


def exchanged(problem: Problem, values: Array) -> Iterator[Array]:
    """The nearest constants with which two states decay at each other's rate, for each pair; coupled ones first.

    Outputs show a plant's time constants, but hardly which state has which. So each order of them is an optimum.
    """
    constants, equations, n = problem.constants, problem.equations, len(problem.equations.states)
    A = equations.matrix(values)[:n, :n, 0]
    rates, tried = -A.diagonal(), [values]
    pairs = [list(pair) for pair in combinations(np.flatnonzero(rates > 0), 2)]
    for i, j in sorted(pairs, key=lambda pair: not (A[pair[0], pair[1]] or A[pair[1], pair[0]])):
        moved = values
        for _ in range(3):  # Newton's steps, in the logarithms
            changes = constants.changes(moved) * constants.signed[:, None]
            own = -equations.matrix(moved, changes)[[i, j], [i, j]]
            slopes, miss = own[:, 1:] / own[:, :1], np.log(rates[[j, i]] / own[:, 0])
            if np.isfinite(slopes).all() and np.isfinite(miss).all() and abs(miss).max() > _ALIKE / 2:
                moved = moved.copy()
                moved[constants.free] *= np.exp(np.clip(np.linalg.lstsq(slopes, miss, rcond=1e-3)[0], -5, 5))
            else:
                break
        if not any(alike(moved, other) for other in tried):
            tried.append(moved)
            yield moved
