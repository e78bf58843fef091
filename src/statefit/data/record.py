"""What `fit` hands to a method, and what the method hands back."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property
from typing import ClassVar, Protocol, runtime_checkable

import numpy as np

from statefit.basics.arrays import Array, any_in_row
from statefit.data.info import Lazy, Note
from statefit.model.chart import Uncertainty


@dataclass(frozen=True)
class Record:
    """Samples in working units: z = [u, y] as (time, channel), with NaN for what is missing.

    Dead and copied channels are gone and dead time is taken out. Each channel is divided by a scale. Real
    channels have a level taken off; that is only for conditioning, and does not stand in for the offsets.
    `edges` holds the first row of each experiment, then the number of rows.
    """

    z: Array
    inputs: int
    edges: Array

    @property
    def u(self) -> Array:
        return self.z[:, : self.inputs]

    @property
    def y(self) -> Array:
        return self.z[:, self.inputs :]

    @property
    def outputs(self) -> int:
        return self.z.shape[1] - self.inputs

    @cached_property
    def gappy(self) -> bool:
        """Whether any reading is missing."""
        return bool(np.isnan(self.z.sum()))

    def __len__(self) -> int:
        return len(self.z)

    def stretch_lengths(self) -> Array:
        """The length of each run of rows that has no gap and no break in it."""
        return np.diff(self.keep(~any_in_row(np.isnan(self.z))).edges)

    def with_samples(self, z: Array) -> Record:
        return Record(z, self.inputs, self.edges)

    def keep(self, rows: Array) -> Record:
        """The rows of a mask. A new experiment starts after each that is left out."""
        if rows.all():
            return self
        kept = np.flatnonzero(rows)
        starts = (np.diff(kept, prepend=-2) > 1) | np.isin(kept, self.edges)
        return Record(self.z[kept], self.inputs, np.append(np.flatnonzero(starts), len(kept)))

    @property
    def positions(self) -> Array:
        """Each row's place in its experiment, from 0."""
        return np.arange(len(self)) - np.repeat(self.edges[:-1], np.diff(self.edges))

    def excerpt(self, rows: int) -> Record:
        """`rows` rows in a row: the first, unless the inputs hardly move there; then those where they move most."""
        if rows >= len(self) or not self.inputs:
            return self.head(rows)
        step = 1 + rows // 500
        moves = np.nan_to_num(np.square(np.diff(self.u[::step], axis=0))).cumsum(axis=0)
        count = min(rows // step, len(moves) - 1)
        share = np.sqrt((moves[count:] - moves[:-count]) / (moves[-1] + 1e-300)).sum(axis=1)
        if share[0] >= 0.6 * share.max():
            return self.head(rows)
        # The middle of the places that tie has room both before the moves and after them.
        best = np.flatnonzero(share >= 0.99 * share.max())
        return self.keep(np.arange(len(self)) >= step * best[len(best) // 2]).head(rows)

    def head(self, rows: int) -> Record:
        """The first `rows` rows."""
        if rows >= len(self):
            return self
        return Record(self.z[:rows], self.inputs, np.append(self.edges[self.edges < rows], rows))


@dataclass(frozen=True)
class Estimate:
    """x' = A x + B u + drift + w, y = C x + D u + offset + z, in the record's units.

    A method may stop at A, B, C, D: `fit` then estimates the constants and the noise around them. Noise is
    given as K and S (innovations form), or as Q and R (covariances of w and z).
    """

    A: Array
    B: Array
    C: Array
    D: Array
    drift: Array | None = None
    offset: Array | None = None
    K: Array | None = None
    S: Array | None = None
    Q: Array | None = None
    R: Array | None = None
    history: tuple[float, ...] = ()
    notes: tuple[Note, ...] = ()
    uncertainty: Lazy[Uncertainty] | None = None


class Problem(Protocol):
    """One fitting job. Everything but the record is worked out when a method first asks for it."""

    @property
    def record(self) -> Record: ...

    @property
    def given_order(self) -> int | None:
        """The order that the user asked for."""

    @property
    def order(self) -> int:
        """The given order, or else the one that the data supports. Real data only."""

    @property
    def feedthrough(self) -> bool:
        """Whether to estimate D. Otherwise it is held at zero."""

    def start(self) -> Estimate:
        """The subspace fit, with its constants, K and S. Real data only."""

    def most_likely(self, start: Estimate | None, iterations: int, tolerance: float) -> Estimate:
        """The maximum-likelihood fit, from `start` or else from the subspace fit. Real data only."""

    def best(self) -> Estimate:
        """The most likely fit, or one for simulation where that lacks fit. Real data only."""

    def adopt(self, model: object) -> Estimate:
        """A user's Model in the record's units, with whatever noise it has."""


@runtime_checkable
class Method(Protocol):
    """A frozen settings object that can solve a Problem."""

    name: ClassVar[str]

    def estimate(self, problem: Problem) -> Estimate: ...
