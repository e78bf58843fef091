"""Points to start from: the user's guesses, others near them, and a fit with two time scales exchanged."""

from __future__ import annotations

from collections.abc import Iterator
from itertools import combinations

import numpy as np

from statefit.basics.arrays import Array
from statefit.numerics.response import observability, spectral_radius
from statefit.numerics.sampling import sampled
from statefit.structures.greybox.problem import GreyBoxProblem
from statefit.structures.greybox.unknowns import Unknowns

_HORIZON = 16  # rows over which the first guess of each state's noise explains the outputs' changes
_PACE = 0.3  # per step: a fastest pole that shows well
_ALIKE = 0.2  # two sets of constants whose logarithms differ by less are the same start


def with_noise(problem: GreyBoxProblem, values: Array) -> Unknowns:
    """The constants, with so much noise on the states that the filter follows the readings, however wrong they are."""
    samples, n = problem.samples, len(problem.equations.states)
    values = np.clip(values, problem.constants.low, problem.constants.high)
    columns = (column[column == column] for column in samples.y.T)
    change = np.array([np.square(np.diff(y)).mean() if np.ptp(y) else max(y[0] ** 2, 1.0) * 1e-6 for y in columns])
    matrix = problem.equations.matrix(values)
    transition = sampled(matrix[:n], np.zeros((n, n, 1)), np.array([samples.usual]))[0][0, :, :n, 0]
    seen = observability(transition, matrix[n:, :n, 0] / np.sqrt(change)[:, None], max(_HORIZON, n))
    effect = np.square(seen).sum(axis=1).max(axis=0)
    return Unknowns(values, 1 / samples.usual / np.where(effect > 0, effect, 1.0), 0.1 * change)


def scattered(problem: GreyBoxProblem, logs: Array) -> Array:
    """The guesses, with the logarithms of the free ones moved."""
    values = problem.constants.guess.copy()
    values[problem.constants.free] *= np.exp(logs)
    return values


def alike(values: Array, others: Array) -> bool:
    return bool((abs(values - others) <= _ALIKE * np.maximum(abs(values), abs(others))).all())


def exchanged(problem: GreyBoxProblem, values: Array) -> Iterator[Array]:
    """The nearest constants with which two states decay at each other's rate, for each pair; coupled ones first.

    Outputs show a plant's time constants, but hardly which state has which. So each order of them is an optimum.
    """
    n = len(problem.equations.states)
    A, tried = problem.equations.matrix(values)[:n, :n, 0], [values]
    pairs = combinations(np.flatnonzero(A.diagonal() < 0), 2)
    for i, j in sorted(pairs, key=lambda pair: not (A[pair] or A[pair[::-1]])):
        moved = _nearest(problem, values, (np.array([i, j]),) * 2, A[[j, i], [j, i]])
        if not any(alike(moved, other) for other in tried):
            tried.append(moved)
            yield moved


def paced(problem: GreyBoxProblem) -> Array | None:
    """If the guesses' plant is too fast or too slow for the record to show, as after a slip from hours to seconds:
    the nearest constants with which it runs at a pace that does show."""
    samples, guess, n = problem.samples, problem.constants.guess, len(problem.equations.states)
    rates = problem.equations.matrix(guess)[:n, :, 0]
    fastest = spectral_radius(rates[:, :n]) * samples.usual
    if not fastest or 1 / len(samples) < fastest < np.pi:
        return None
    return _nearest(problem, guess, cells := np.nonzero(rates), rates[cells] * _PACE / fastest)


def _nearest(problem: GreyBoxProblem, values: Array, cells: tuple[Array, ...], wanted: Array) -> Array:
    """The constants that give these entries of the matrix, by Newton's steps in the logarithms."""
    constants, values = problem.constants, values.copy()
    for _ in range(4):
        own = problem.equations.matrix(values, constants.changes(values) * constants.signed[:, None])[cells]
        slopes, miss = own[:, 1:] / own[:, :1], np.log(wanted / own[:, 0])
        if not (np.isfinite(slopes).all() and np.isfinite(miss).all() and abs(miss).max() > _ALIKE / 2):
            break
        values[constants.free] *= np.exp(np.clip(np.linalg.lstsq(slopes, miss, rcond=1e-3)[0], -5, 5))
    return values
