"""The samples that a stream keeps: all of them at first, and later the stretch in which its inputs moved most."""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np

from statefit.basics.arrays import Array
from statefit.data.liveliness import liveliness, squared_moves
from statefit.data.record import Record

_LIVELIER = 1.2  # by which a later stretch must beat the one that is kept


@dataclass(frozen=True)
class Excerpt:
    """The record is cut into stretches of `most` rows. best: the liveliest one that is over. latest: the one begun."""

    most: int
    latest: Record
    best: Record | None = None

    @classmethod
    def empty(cls, most: int, outputs: int, inputs: int) -> Excerpt:
        return cls(most, Record(np.empty((0, inputs + outputs)), inputs, np.zeros(1, int)))

    @property
    def is_whole(self) -> bool:
        return self.best is None

    @property
    def record(self) -> Record:
        return _livelier(self.best, self.latest)

    def then(self, later: Record, continues: bool) -> Excerpt:
        best, latest = self.best, self.latest
        edges = np.concatenate([latest.edges[:-1], len(latest) + later.edges[int(continues) :]])
        rows, z = len(latest) + len(later), np.vstack([latest.z, later.z])
        for first in range(0, rows, self.most):
            best = _livelier(best, latest) if first else best
            last = min(first + self.most, rows)
            latest = Record(z[first:last].copy(), later.inputs, np.unique(np.clip([0, *edges], first, last)) - first)
        return replace(self, latest=latest, best=best)

    def merge(self, other: Excerpt) -> Excerpt:
        both = self.then(other.record, continues=False)
        return both if other.is_whole else replace(both, best=_livelier(both.best, other.record))


def _livelier(kept: Record | None, other: Record) -> Record:
    """Each input counts alike. The first stretch wins a tie, and a short one does not replace a full one lightly."""
    if kept is None or not len(other):
        return other if kept is None else kept
    sums = np.array([_moves(record, len(kept)) for record in (kept, other)])
    old, new = liveliness(sums, sums.sum(axis=0))
    return other if new > _LIVELIER * old else kept


def _moves(record: Record, rows: int) -> Array:
    """The sum of each input's squared moves; with none, the outputs' count of new readings."""
    if not record.inputs:
        return (abs(np.diff(record.y, axis=0)) > 0).sum(axis=0)
    return squared_moves(record.u, rows)[0].sum(axis=0)
