"""A record as a fit holds it: one array in working units."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from statefit.basics.arrays import Array, any_in_row
from statefit.data.liveliness import liveliest

LEAD_IN = 8  # rows at rest that are put ahead of a record that began so, to pin down the state of a free form
_REACH = 4000  # rows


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

    @property
    def zeroed(self) -> Array:
        """The samples, with zero for what is missing."""
        return np.where(np.isnan(self.z), 0.0, self.z) if self.gappy else self.z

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
        """`rows` rows in a row, from the `liveliest`."""
        first = self.liveliest(rows)
        return (self.keep(np.arange(len(self)) >= first) if first else self).head(rows)

    def liveliest(self, rows: int) -> int:
        """The first of so many rows in which the inputs move most."""
        return liveliest(self.u, rows)

    def led_in(self, count: int, before: Array, reading: float | None = None) -> tuple[Record, Array]:
        """With `count` rows at rest ahead of each experiment, and each row's old number, or -1 for those.

        Their inputs are `before`, or the first where that is NaN. Their outputs are `reading`, or else the first.
        """
        starts = self.edges[:-1]
        rest = self.z[starts]
        rest[:, : self.inputs] = np.where(np.isnan(before), rest[:, : self.inputs], before)
        rest[:, self.inputs :] = rest[:, self.inputs :] if reading is None else reading
        z = np.insert(self.z, starts.repeat(count), rest.repeat(count, axis=0), axis=0)
        rows = np.insert(np.arange(len(self)), starts.repeat(count), -1)
        return Record(z, self.inputs, self.edges + count * np.arange(len(self.edges))), rows

    def with_lead_in_spread(self) -> Record:
        """With the LEAD_IN rows at the head of each experiment moved ever further apart, and no readings between.

        Rows at rest pin down only the modes that would have moved over them. So these reach back as far as the
        longest experiment lasts.
        """
        reach = min(int(np.diff(self.edges).max()), _REACH)
        copies, lead_in = np.ones(len(self), int), self.positions < LEAD_IN
        copies[lead_in] = np.geomspace(reach / 2, 1, LEAD_IN).round()[self.positions[lead_in]]
        firsts, z = np.append(0, copies.cumsum()), self.z.repeat(copies, axis=0)
        z[np.setdiff1d(np.arange(len(z)), firsts), self.inputs :] = np.nan
        return Record(z, self.inputs, firsts[self.edges])

    def in_pieces(self, length: int) -> Record:
        """With each experiment cut into pieces of about this length."""
        edges = self.edges
        pieces = np.maximum(np.round(np.diff(edges) / length).astype(int), 1)
        cuts = [np.linspace(a, b, k, endpoint=False) for a, b, k in zip(edges[:-1], edges[1:], pieces, strict=True)]
        return Record(self.z, self.inputs, np.append(np.concatenate(cuts).astype(int), edges[-1]))

    def shifted(self, delay: Array, dropped: int | None = None) -> tuple[Record, Array]:
        """The record with each input moved later by its delay, and a mask of the rows that it keeps.

        The first rows of each experiment go, since the inputs that acted on them were not recorded. If fewer are
        `dropped`, the first input stands in for those.
        """
        if not (dropped := int(delay.max(initial=0)) if dropped is None else dropped) and not delay.any():
            return self, np.ones(len(self), bool)
        position, z = self.positions, self.z.copy()
        for j in np.flatnonzero(delay):
            z[:, j] = z[np.arange(len(z)) - np.minimum(position, delay[j]), j]
        return self.with_samples(z).keep(kept := position >= dropped), kept

    def head(self, rows: int) -> Record:
        """The first `rows` rows."""
        if rows >= len(self):
            return self
        return Record(self.z[:rows], self.inputs, np.append(self.edges[self.edges < rows], rows))
