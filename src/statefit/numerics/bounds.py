"""A least-squares step, bent to keep within bounds. R is the triangle by which a change of the step costs."""

from __future__ import annotations

import numpy as np
from scipy.linalg import lapack

from statefit.basics.arrays import Array
from statefit.numerics.linalg import solve_upper


def boxed(step: Array, R: Array, low: Array, high: Array) -> Array:
    """Numbers that would pass a bound stop there, the worst first, and the others make up for it at the least cost
    |R change|."""
    wanted, free = step, np.ones(len(step), bool)
    while len(step) and (excess := np.maximum(step - high, low - step))[worst := excess.argmax()] > 1e-12:
        step = step.copy()
        free[worst], step[worst] = False, min(max(step[worst], low[worst]), high[worst])
        if count := np.count_nonzero(free):
            step[free] = wanted[free]
            step[free] -= lapack.dgels(R[:, free], R @ (step - wanted))[1][:count]
    return step


def within(step: Array, R: Array, normals: Array, room: Array) -> Array:
    """The step, bent at the least cost |R change| to keep normals @ step <= room. The worst breach is mended first."""
    held, wanted = np.zeros(len(room), bool), step
    while ((excess := normals @ step - room) > 1e-14)[~held].any():
        along = solve_upper(R, normals.T, transposed=True)
        held[np.where(held, -np.inf, excess / (np.linalg.norm(along, axis=0) + 1e-300)).argmax()] = True
        step = wanted - solve_upper(R, np.linalg.lstsq(along.T[held], (normals @ wanted - room)[held], rcond=1e-13)[0])
    return step
