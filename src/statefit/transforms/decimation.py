"""A record of any length as a bounded number of block means, for a plant that is slow beside the sample rate."""

from __future__ import annotations

from dataclasses import dataclass
from itertools import pairwise

import numpy as np

from statefit.basics.arrays import Array
from statefit.data.record import Record

_CELLS = 2**16  # sums that are kept, over all channels
_FEWEST = 16  # blocks of an experiment: one with fewer shows no slow response, and is let go


@dataclass(frozen=True)
class Blocks:
    """Sums over consecutive stretches of about `size` rows; those at a seam between two parts are shorter.

    sums, counts: (block, channel), of the readings that are not missing. rows: each block's length.
    first: whether a block begins an experiment.
    """

    sums: Array
    counts: Array
    rows: Array
    first: Array
    size: int = 1

    @classmethod
    def of(cls, record: Record, continues: bool) -> Blocks:
        size = 2 ** int(np.ceil(np.log2(max(record.z.size / _CELLS, 1))))
        starts = np.concatenate([np.arange(a, b, size) for a, b in pairwise(record.edges)] or [np.zeros(0, int)])
        rows, first = np.diff(starts, append=len(record)), np.isin(starts, record.edges[int(continues) :])
        if not record.gappy:
            sums = np.add.reduceat(record.z, starts)
            return cls(sums, rows[:, None] + np.zeros(sums.shape), rows, first, size)
        read = ~np.isnan(record.z)
        sums, counts = (np.add.reduceat(part, starts, dtype=float) for part in (np.where(read, record.z, 0), read))
        return cls(sums, counts, rows, first, size)

    def then(self, later: Blocks) -> Blocks:
        names = "sums", "counts", "rows", "first"
        sums, counts, rows, first = (np.concatenate([getattr(self, name), getattr(later, name)]) for name in names)
        both = Blocks(sums, counts, rows, first)._coarser(max(self.size, later.size))
        while both.sums.size > max(_CELLS, 4 * _FEWEST * sums.shape[1]):
            both = both._coarser(2 * both.size)._without_short()
        return both

    @property
    def _edges(self) -> Array:
        return np.unique(np.concatenate([[0], np.flatnonzero(self.first), [len(self.rows)]]))

    def _coarser(self, size: int) -> Blocks:
        begins, edges = self.rows.cumsum() - self.rows, self._edges
        place = (begins - begins[edges[:-1]].repeat(np.diff(edges))) // size
        starts = np.flatnonzero(self.first | (np.diff(place, prepend=-1) != 0))
        sums, counts, rows = (np.add.reduceat(part, starts) for part in (self.sums, self.counts, self.rows))
        return Blocks(sums, counts, rows, self.first[starts], size)

    def _without_short(self) -> Blocks:
        """The first and the last experiment stay, since more of them may yet be joined on."""
        lengths = np.diff(self._edges)
        long = lengths >= _FEWEST
        long[[0, -1]] = True
        kept = long.repeat(lengths)
        return Blocks(self.sums[kept], self.counts[kept], self.rows[kept], self.first[kept], self.size)

    def decimated(self, inputs: int) -> Record | None:
        """Means over 2 `size` rows, or None if no experiment has enough of them.

        An input is held from the start of its block, so an output's block is centred there, less half a row.
        """
        parts = []
        for a, b in pairwise(self._edges):
            knots = np.append(0, self.rows[a:b].cumsum())
            if len(grid := np.arange(0, knots[-1] + 1, self.size)) < _FEWEST:
                continue
            counts = self.counts[a:b]
            level = self.sums[a:b].sum(axis=0) / np.maximum(counts.sum(axis=0), 1)
            # Running totals put the blocks back on an even grid, past any seams.
            totals = np.pad(np.hstack([self.sums[a:b] - counts * level, counts]).cumsum(axis=0), [(1, 0), (0, 0)])
            totals = np.transpose([np.interp(grid, knots, column) for column in totals.T])
            sums, counts = np.hsplit(totals[2:] - totals[:-2], 2)
            means = level + sums / np.where(counts > 0, counts, np.nan)
            u, y = means[1::2, :inputs], means[::2, inputs:]
            parts.append(np.hstack([u, y[: len(u)]]))
        return Record(np.vstack(parts), inputs, np.cumsum([0, *map(len, parts)])) if parts else None
