"""States carried forward without readings, over steps of any length."""

from __future__ import annotations

import numpy as np

from statefit.basics.arrays import Array
from statefit.numerics.kalman import Belief, Filter, FilterPlant, Signals

_CELLS = 2**21  # numbers in the matrices that are held at once


def predicted_states(plant: FilterPlant, signals: Signals, start: Belief) -> Array:
    """Each moment's state, given the readings before it."""
    run = Filter(plant, start, signals.input_std.shape[1])
    return np.concatenate([np.empty((0, plant.order)), *(states for _, states in run.predicted(signals))])


def free_response(plant: FilterPlant, u: Array, steps: Array, start: Array) -> Array:
    """The noise-free outputs at each moment, from a known state."""
    n, m = plant.order, len(plant.noise) - plant.order
    unread = Signals(np.full((len(u), m), np.nan), u, np.empty((len(u), 0)), steps)
    with np.errstate(over="ignore", invalid="ignore"):
        return plant.outputs(predicted_states(plant, unread, Belief(start, np.zeros((n, n)))), u)


def ahead(plant: FilterPlant, signals: Signals, start: Belief, stamps: Array, horizon: int) -> Array:
    """The outputs at each moment in `stamps`, from the readings up to `horizon` stamps before it."""
    assert plant.over and signals.steps is not None
    n, known = plant.order, predicted_states(plant, signals, start)
    origins = np.concatenate([np.zeros(min(horizon, len(stamps)), int), stamps[:-horizon] + 1])
    states, length = known[origins], max(_CELLS // plant.W.size, 1)
    for first in range(0, len(known), length):
        rows = slice(first, first + length)
        steps, kinds = np.unique(signals.steps[rows], return_inverse=True)
        W = plant.over(steps)[0][kinds, :, -n:]
        pushes = np.einsum("tj,tji->ti", signals.u[rows], W[:, n:-1]) + W[:, -1]
        ends = np.minimum(stamps, first + len(W))
        while len(moving := np.flatnonzero((origins >= first) & (origins < ends))):
            at = origins[moving] - first
            states[moving] = np.einsum("tj,tji->ti", states[moving], W[at, :n]) + pushes[at]
            origins[moving] += 1
    return plant.outputs(states, signals.u[stamps])
