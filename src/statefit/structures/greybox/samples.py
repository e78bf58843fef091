"""A record as the grey-box likelihood takes it: in the user's units, with a value for every input at every moment."""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from statefit.basics.arrays import Array, any_in_row, runs
from statefit.data.data import Data
from statefit.model.physical.measured import OUTAGE, RHYTHM
from statefit.model.uneven.timeline import timeline
from statefit.numerics.kalman import last_known


@dataclass(frozen=True)
class Samples:
    """One row for each moment of a `Timeline`.

    y: NaN for no reading. signals: [u, 1, the slopes of u under a linear hold].
    input_std: the standard deviation of each input that is a guess; it has no columns if none is.
    experiments: each row's, from 0. rows: its row in the user's data, or -1 between two.
    before: the inputs before each experiment, at which the plant was at rest; None if its state is unknown.
    """

    y: Array
    signals: Array
    input_std: Array
    steps: Array
    experiments: Array
    rows: Array
    usual: float
    before: Array | None

    def __len__(self) -> int:
        return len(self.y)

    @cached_property
    def counts(self) -> Array:
        """How many readings each output has."""
        return readings_of(self.y)

    @property
    def readings(self) -> int:
        return int(self.counts.sum())

    @cached_property
    def edges(self) -> Array:
        """Each experiment's first row, then the number of rows."""
        return np.append(np.flatnonzero(np.diff(self.experiments, prepend=-1)), len(self))

    def part(self, rows: Array | slice) -> Samples:
        """Some rows, which begin an experiment wherever they begin or resume."""
        places, old = np.arange(len(self))[rows], self.experiments[rows]
        fresh = (np.diff(places, prepend=-2) > 1) | (np.diff(old, prepend=-1) > 0)
        resting = self.before is not None and np.isin(places[fresh], self.edges).all()
        before = self.before[old[fresh]] if self.before is not None and resting else None
        columns = (self.y, self.signals, self.input_std, self.steps, np.empty(len(self)), self.rows)
        y, signals, input_std, steps, _, kept = (column[rows] for column in columns)
        return Samples(y, signals, input_std, steps, np.cumsum(fresh) - 1, kept, self.usual, before)

    def without(self, readings: Array) -> Samples:
        """With the readings of a mask missing."""
        return replace(self, y=np.where(readings, np.nan, self.y))


def readings_of(y: Array) -> Array:
    """How many values of each column are not NaN."""
    return np.array([np.count_nonzero(column == column) for column in y.T])


def samples_of(data: Data, delay: Array, linear: bool, before: Array | None) -> Samples:
    """`delay` is in usual steps. `before` is the inputs at which the plant rested; NaN for each experiment's first."""
    usual, p = data.dt or 1.0, len(data.inputs)
    input_std, lost = np.empty((len(data), 0)), np.zeros(len(data), bool)
    if np.isnan(data.u.sum()):
        u, input_std, lost = _bridged(data)
        data = data.replace(u=u)
    line = timeline(data, usual, np.arange(p), delay * usual, linear)
    experiments, rows = np.repeat(np.arange(len(line.edges) - 1), np.diff(line.edges)), np.full(len(line.u), -1)
    rows[line.stamps] = np.arange(len(data))
    u = line.u
    if before is not None:
        before = np.where(np.isnan(before), data.u[[0, *data.breaks]], before)
        u = np.where(line.acting < 0, before[experiments], u)
    if input_std.size:
        input_std = np.where(line.acting < 0, 0.0, np.take_along_axis(input_std, line.acting, 0))
    signals = np.column_stack([u, np.ones(len(u)), line.slopes])
    input_std = input_std if input_std.any() else np.empty((len(u), 0))
    samples = Samples(line.placed(data.y), signals, input_std, line.steps, experiments, rows, usual, before)
    unknown = any_in_row(np.isnan(u) | (lost[line.acting] & (line.acting >= 0)))
    return samples.part(~unknown) if unknown.any() else samples


def _bridged(data: Data) -> tuple[Array, Array, Array]:
    """The inputs with their gaps filled, each value's standard deviation, and a mask of the rows in outages.

    Each input counts as a first-order autoregression, tied to its readings on both sides of the gap.
    """
    u, input_std, lost = data.u.copy(), np.zeros(data.u.shape), np.zeros(len(data), bool)
    rows, missing = np.arange(len(u)), np.isnan(data.u)
    experiment = np.searchsorted(data.breaks, rows, "right")
    lefts, rights = last_known(missing), len(u) - 1 - last_known(missing[::-1])[::-1]
    for j in np.flatnonzero(missing.any(axis=0)):
        known, gaps = np.flatnonzero(~missing[:, j]), np.flatnonzero(missing[:, j])
        mean, variance, moves = u[known, j].mean(), u[known, j].var(), np.diff(u[known, j])
        spacing = np.median(np.diff(known)) if len(moves) else 1.0
        kept = 1 - np.square(moves).mean() / (2 * variance) if variance else 0.0
        persistence = np.clip(kept, 1e-9, 1 - 1e-9) ** (1 / spacing)
        sides = [np.clip(side[gaps, j], 0, len(u) - 1) for side in (lefts, rights)]
        (left, right), (a, b) = (
            [np.nan_to_num(data.u[side, j] - mean) for side in sides],
            [
                persistence ** abs(side - gaps) * (~missing[side, j] & (experiment[side] == experiment[gaps]))
                for side in sides
            ],
        )
        u[gaps, j] = mean + (a * (1 - b * b) * left + b * (1 - a * a) * right) / (1 - (a * b) ** 2)
        if spacing == 1:  # an input that is always read more slowly moves smoothly, or is not worth having
            input_std[gaps, j] = np.sqrt(variance * (1 - a * a) * (1 - b * b) / (1 - (a * b) ** 2))
            if np.mean(moves == 0) > 0.5:  # it moves in steps, and one of them fell in the gap
                input_std[gaps, j] = abs(right - left) / 2
        for start, stop in runs(missing[:, j]):
            lost[start:stop] |= stop - start > max(OUTAGE, RHYTHM * spacing)
    return u, input_std, lost
