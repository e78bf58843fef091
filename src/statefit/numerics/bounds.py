"""A least-squares step, bent to keep within bounds. R is the triangle by which a change of the step costs."""

from __future__ import annotations

import numpy as np
from scipy.linalg import lapack

from statefit.basics.arrays import Array
from statefit.numerics.linalg import solve_upper

_SLACK = 1e-12  # a step that passes a bound by less has only been rounded
_PULL = 1e-6  # in standard errors: a number that would gain less by leaving its bound stays there


def boxed(step: Array, R: Array, low: Array, high: Array) -> Array:
    """The point between `low` and `high` with the least |R (point - step)|, by active sets (Stark and Parker, 1995)."""
    point = np.minimum(np.maximum(step, low), high)
    held = abs(point - step) > _SLACK
    if not held.any():
        return step
    for _ in range(3 * len(step)):
        move = np.zeros(len(step))
        if count := np.count_nonzero(~held):
            move[~held] = lapack.dgels(R[:, ~held], R @ (step - point))[1][:count]
        bound = np.where(move > 0, high, low)
        share = np.divide(bound - point, move, out=np.full(len(step), np.inf), where=move != 0)
        if share[first := share.argmin()] < 1:  # go as far as the first bound on the way, and stay on it
            point = point + share[first] * move
            point[first], held[first] = bound[first], True
            continue
        point = point + move
        pull = R.T @ (R @ (step - point)) / (np.linalg.norm(R, axis=0) + 1e-300)
        inward = np.where(point == low, pull, -pull) * (held & (low < high))
        if not inward.max() > _PULL:
            break
        held[inward.argmax()] = False
    return point


def within(step: Array, R: Array, normals: Array, room: Array) -> Array:
    """The step, bent at the least cost |R change| to keep normals @ step <= room. The worst breach is mended first."""
    held, wanted = np.zeros(len(room), bool), step
    while ((excess := normals @ step - room) > 1e-14)[~held].any():
        along = solve_upper(R, normals.T, transposed=True)
        held[np.where(held, -np.inf, excess / (np.linalg.norm(along, axis=0) + 1e-300)).argmax()] = True
        step = wanted - solve_upper(R, np.linalg.lstsq(along.T[held], (normals @ wanted - room)[held], rcond=1e-13)[0])
    return step
