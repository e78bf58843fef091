"""A large model's filter, carried over many rows at a time where only the last state is wanted.

A row at a time costs the cube of the order for each row, unless the gain settles, which that of a steady cycle never
does. Lifted to a stride of about as many readings as there are states, one QR factorisation serves them all.
"""

from __future__ import annotations

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from statefit.basics.arrays import Array
from statefit.numerics.kalman import Belief, EstimatedRows, Filter, FilterPlant, Signals
from statefit.numerics.linalg import solve_upper, triangular

_LARGE = 24  # states, from which strides are quicker than rows
_SHORTEST = 4  # rows of a stride
_GROWTH = 1e4  # by which a state may grow over a stride, or exceed its scale, before digits are lost
_SETTLED = 1e-9  # a relative change in the variances, per stride, that counts as none


class Stride(NamedTuple):
    """[the outputs of some rows, the state after them] = [x, each row's u and 1] @ W + noise, given by its root."""

    W: Array
    noise: Array

    def doubled(self, order: int) -> Stride:
        """Twice as many rows."""
        earlier = self.W.shape[1] - order

        def carried(first: Array, second: Array) -> Array:
            through = np.hstack([first[:, :earlier], first[:, earlier:] @ self.W[:order]])
            return np.vstack([through, np.pad(second, [(0, 0), (earlier, 0)])])

        return Stride(carried(self.W, self.W[order:]), triangular(carried(self.noise, self.noise)))


def skip(run: Filter, signals: Signals) -> None:
    """As `run.skip(signals)`."""
    n, rows = run.plant.order, len(signals.y)
    if n < _LARGE or signals.steps is not None or rows < n:
        run.skip(signals)
        return
    strides = _strides(run.plant, signals.y.shape[1])
    length, done, last_gap = max(strides), 0, np.flatnonzero(np.isnan(signals.y).any(axis=1)).max(initial=-1)
    while done < rows and length >= _SHORTEST:
        before = np.square(run.belief.root).sum(axis=0)
        _cross(run, signals.rows(slice(done, done + length)), strides)
        done += length
        if done > last_gap and np.allclose(np.square(run.belief.root).sum(axis=0), before, _SETTLED, 0):
            break
    run.skip(signals.rows(slice(done, None)))


def _strides(plant: FilterPlant, outputs: int) -> dict[int, Stride]:
    """By their rows: 1, 2, 4 and so on."""
    n, rows = plant.order, 1
    found = {rows: Stride(plant.W, plant.noise)}
    relative = plant.scale[:n, None] / plant.scale[:n]
    while 2 * rows * outputs <= n and abs(found[rows].W[:n, -n:] * relative).max() < _GROWTH:
        found[2 * rows], rows = found[rows].doubled(n), 2 * rows
    return found


def _cross(run: Filter, signals: Signals, strides: dict[int, Stride]) -> None:
    """Take in these rows at once, or else in two parts. Only the few about a spike or a missing input go singly."""
    rows = len(signals.y)
    if rows < _SHORTEST:
        run.skip(signals)
    elif rows not in strides or signals.input_std.any() or not _update(run, signals, strides[rows]):
        half = max(length for length in strides if length < rows)
        _cross(run, signals.rows(slice(half)), strides)
        _cross(run, signals.rows(slice(half, None)), strides)


def _update(run: Filter, signals: Signals, stride: Stride) -> bool:
    """One step of the array algorithm. False, and no change, if a reading lies beyond the gate."""
    n, y, (mean, root) = run.plant.order, signals.y.ravel(), run.belief
    read = ~np.isnan(y)
    kept, count = np.append(read, np.ones(n, bool)), np.count_nonzero(read)
    expected = (np.append(mean, np.column_stack([signals.u, np.ones(len(signals.u))])) @ stride.W)[kept]
    joint = triangular(np.vstack([root @ stride.W[:n], stride.noise])[:, kept])
    errors = solve_upper(joint[:count, :count], y[read] - expected[:count], transposed=True)
    if (abs(errors) > run.gate).any():
        return False
    run.likelihood -= 0.5 * float(errors @ errors + np.log(2 * np.pi * joint.diagonal()[:count] ** 2).sum())
    run.belief = Belief(expected[count:] + errors @ joint[:count, count:], joint[count:, count:])
    run.streak[read.reshape(signals.y.shape).any(axis=0)] = 0
    return True


def unread(run: Filter, signals: Signals) -> Iterator[EstimatedRows]:
    """As `run.filtered`, for rows with no readings. A large model's covariances are carried on by matrix products."""
    plant, n, (mean, root) = run.plant, run.plant.order, run.belief
    vague = (abs(root) > _GROWTH * plant.scale[:n]).any()  # That needs the roots.
    if n < _LARGE or vague or signals.steps is not None or signals.input_std.any():
        yield from run.filtered(signals, roots=False)
        return
    rows, transition, noise = len(signals.y), plant.W[:n, -n:].copy(), plant.noise[:, -n:].T @ plant.noise[:, -n:]
    means, covariances, covariance = np.empty((rows, n)), np.empty((rows, n, n)), root.T @ root
    for row, push in enumerate(signals.u @ plant.W[n:-1, -n:] + plant.W[-1, -n:]):
        means[row], covariances[row] = mean, (covariance + covariance.T) / 2
        mean, covariance = mean @ transition + push, transition.T @ covariance @ transition + noise
    means = np.hstack([means, signals.u[:, : signals.input_std.shape[1]]])
    yield EstimatedRows(slice(0, rows), means, np.arange(rows), np.empty((0, 0, 2 * n)), covariances)
