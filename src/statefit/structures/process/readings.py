"""The rows that a process model is fitted to, and fewer of them for the search."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise

import numpy as np

from statefit.basics.arrays import Array, any_in_row, runs
from statefit.cleaning.imputation import interpolated
from statefit.data.record import Record
from statefit.engine.record import Inputs, OutputRecord
from statefit.engine.starts.scan import block_means, block_size
from statefit.sources.source import Evidence

SEARCHED = 4000  # rows: a longer record is searched in block means or in an excerpt, and only polished whole
_MOST_SWEPT = 30_000  # rows of a sweep that are searched whole
_FASTER = 1.4  # a linear sweep's last third is 5/3 times as fast as its second, and less near half the rate
_BRIDGED = 10  # rows: the longest gap in an input that a straight line stands in for


@dataclass(frozen=True)
class Readings:
    """record: in working units, with no gaps in its inputs.
    clock: each row's time, in samples from the first row of the record that these come from.
    uneven: whether those are uneven stamps.
    size: the user's samples in one of these.
    """

    record: Record
    clock: Array
    uneven: bool = False
    size: int = 1

    @classmethod
    def of(cls, record: Record, clock: Array, uneven: bool = False) -> Readings:
        """A long gap in an input ends an experiment."""
        if not np.isnan(record.u.sum()):
            return cls(record, clock, uneven)
        kept = np.ones(len(record), bool)
        for start, stop in runs(any_in_row(np.isnan(record.u))):
            kept[start:stop] = stop - start <= _BRIDGED
        record = record.keep(kept)
        return cls(record.with_samples(np.hstack([interpolated(record).u, record.y])), clock[kept], uneven)

    @classmethod
    def stamped(cls, evidence: Evidence) -> Readings | None:
        """The rows at their own stamps, where those are not the even grid's."""
        data = evidence.data
        if data.stamped().times is None or not data.dt or evidence.account.slow_sensor:
            return None
        rows = data.without(evidence.account.outliers).stamped()
        assert rows.times is not None
        clock, edges = (rows.times - rows.times[0]) / data.dt, np.array([0, *rows.breaks, len(rows)])
        steps = np.delete(np.diff(clock), edges[1:-1] - 1)
        if (abs(steps - steps.round().clip(1)) < 0.01).all():
            return None
        # Each experiment may have a clock of its own.
        back = np.append(0, np.maximum(1 - np.diff(clock), 0)) * np.isin(np.arange(len(clock)), edges)
        record = Record(np.hstack([rows.u, rows.y]), len(rows.inputs), edges)
        clock = clock + back.cumsum()
        if evidence.before is not None:
            record, clock = (
                record.led_in(1, evidence.before, np.nan)[0],
                np.insert(clock, edges[:-1], clock[edges[:-1]] - 0.5),
            )
        channels = evidence.channels
        return cls.of(Record(channels.working(record.z), len(channels.live_inputs), record.edges), clock, True)

    @cached_property
    def inputs(self) -> Inputs:
        return Inputs(self.record.u.T, self.record.edges, self.clock - self.clock[0] if self.uneven else None)

    def output(self, number: int) -> OutputRecord:
        return OutputRecord(self.record.y[:, number], self.inputs)

    def time_of(self, row: float) -> float:
        """The `clock` at a row, which need not be a whole one."""
        return float(np.interp(row, np.arange(len(self.clock)), self.clock))

    def for_search(self, count: int) -> Readings:
        """About `count` rows at most: block means as far as the inputs are slow enough, then an excerpt.

        No excerpt of a sweep shows all that it does, so a sweep is kept whole.
        """
        record, rows = self.record, np.arange(len(self.record))
        if len(record) <= 1.25 * count:
            return self
        size = min(block_size(u, -(-len(record) // count)) for u in record.u.T)
        if size > 1:
            parts = [_in_blocks(record.z[start:stop], record.inputs, size) for start, stop in pairwise(record.edges)]
            rows = np.concatenate(
                [
                    start + np.maximum(1 + size * np.arange(-1, len(part) - 1), 0)
                    for start, part in zip(record.edges, parts, strict=False)
                ]
            )
            record = Record(np.vstack(parts), record.inputs, np.cumsum([0, *map(len, parts)]))
        if len(record) <= _MOST_SWEPT and any(map(_sweeps, record.u.T)):
            return self if size == 1 else Readings(record, rows, size=size)
        first = record.liveliest(count) if len(record) > 1.25 * count else 0
        part = record.keep(np.arange(len(record)) >= first).head(int(1.25 * count))
        return Readings(part, rows[first : first + len(part)], size=size)


def _sweeps(u: Array) -> bool:
    """Whether an input never rests, and moves ever faster, or ever slower, from each third of the rows to the next."""
    first, middle, last = (float(np.median(part)) for part in np.array_split(abs(np.diff(u)), 3))
    return 0 < _FASTER**2 * min(first, last) < _FASTER * middle < max(first, last)


def _in_blocks(z: Array, inputs: int, size: int) -> Array:
    """One experiment's first row, which says where the plant rested, then its block means.

    An input is held from the start of its block, so an output's block is centred there.
    """
    y = np.vstack([np.full((size // 2, z.shape[1] - inputs), np.nan), z[1:, inputs:]])[: len(z) - 1]
    return np.vstack([z[0], np.column_stack([block_means(signal, size) for signal in (*z[1:, :inputs].T, *y.T)])])
