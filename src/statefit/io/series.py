"""The chosen columns that share rows and stamps, read a block at a time."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np
import pandas as pd

from statefit.basics.arrays import Array
from statefit.basics.errors import DataError
from statefit.data.grid import Tell
from statefit.io import limits
from statefit.io.table import Column, Table
from statefit.io.timing.clock import Clock
from statefit.io.timing.order import events, time_order, without_stray_ends, without_strays

_BLOCK_CELLS = 500_000
_TIME_NOTES = {
    "reversed": ("newest-first", "{source} has its newest row first, so it was turned round."),
    "sorted": ("row-order", "Rows out of order or given twice, as at {place}, were put in the order of time."),
    "stray": ("stray-stamp", "The stamp at {place} is far from those around it. Its row was timed by theirs."),
    "breaks": ("breaks", "Time jumps or starts again at {place}. A new experiment starts at each such break."),
    "dropped": ("dropped-rows", "The stamps skip rows, first before {place}. Those count as missing readings."),
    "repeated": ("repeated-stamps", "Some rows share a sample time, first at {place}. The last of each was kept."),
    "step": (
        "repeated-stamps",
        "An input steps between rows that share a sample time, first at {place}. Both were kept.",
    ),
    "jitter": (
        "uneven-time",
        "Some stamps are off by over half a step, first at {place}. The rows were taken as evenly spaced.",
    ),
    "uneven": (
        "uneven-time",
        "The stamps are unevenly spaced, most of all at {place}, so the readings were interpolated onto an "
        "even grid. That blurs fast dynamics. If the samples were even and only the stamps are not, pass "
        "time=False (--no-time) with dt.",
    ),
}


class SourceRows(NamedTuple):
    """Rows as the source has them: the line of each, its time in the clock's unit, and its readings."""

    lines: Array
    times: Array
    values: Array

    def taken(self, rows: Array | slice) -> SourceRows:
        return SourceRows(self.lines[rows], self.times[rows], self.values[rows])


class Series:
    """Some columns of a table. `places` are their positions among all chosen channels, and `names` their names.

    clock: their time, which the caller sets before reading, if they have one.
    rows: the rows of readings that have been read.
    units: by name, the units that have been seen.
    """

    def __init__(self, table: Table, columns: list[Column], names: list[str], places: list[int]) -> None:
        self.table, self.columns, self.names, self.places = table, columns, names, places
        self.clock: Clock | None = None
        self.rows = 0
        self.units: dict[str, str] = {}

    def load(self, progress: Callable[[], float]) -> tuple[pd.DataFrame, Array]:
        """All stamps, as they are spelled, and all readings. `progress` gives the share that has been read."""
        blocks = []
        for frame in self._frames(_BLOCK_CELLS // len(self.table.columns) + 1):
            blocks.append((frame[self._time_keys], self._values(frame)))
            limits.check_readings_so_far(self.rows * frame.shape[1], progress(), self.table.source)
        if not blocks:
            raise DataError(f"There are no rows of readings in {self.table.source}.")
        stamps, parts = zip(*blocks, strict=True)
        values = np.concatenate(parts) if len(parts) > 1 else parts[0]
        for name, column in zip(self.names, values.T, strict=True):
            if np.isnan(column[0]) and np.isnan(column).all():
                raise DataError(f"{name!r} in {self.table.source} holds no numbers. Choose another column.")
        return pd.concat(stamps), values

    def blocks(self, rows: int) -> Iterator[SourceRows]:
        """About `rows` rows at a time. With no clock, all times are 0."""
        for frame in self._frames(rows):
            times = self.clock.times(frame) if self.clock else np.zeros(len(frame))
            yield self.stamped(SourceRows(frame.index.to_numpy(), times, self._values(frame)))

    def stamped(self, rows: SourceRows) -> SourceRows:
        """The rows that are samples with a time."""
        if not (known := ~np.isnan(rows.times)).all():
            self.leave_out(rows.lines[~known], "Rows with no time that can be read")
            rows = rows.taken(known)
        rows = rows._replace(times=without_strays(rows.times, self.teller(rows.lines)))
        if self.places[0] == 0 and len(between := events(rows.times, rows.values)):
            self.leave_out(rows.lines[between], "Rows between the samples that have no readings")
            rows = rows.taken(np.delete(np.arange(len(rows.times)), between))
        return rows

    def ordered(self, rows: SourceRows) -> SourceRows:
        """All the rows of a series, in the order of time."""
        tell = self.teller(rows.lines)
        rows = rows._replace(times=without_stray_ends(rows.times, tell))
        return rows.taken(time_order(rows.times, rows.values, tell))

    def leave_out(self, lines: Array, reason: str) -> None:
        self.rows -= len(lines)
        self.table.note("skipped-rows", f"{reason}, such as {self.table.place(lines[0])}, were left out.", about=reason)

    def teller(self, lines: Array) -> Tell:
        """Turns what was done to a row into a note that names its line."""

        def tell(what: str, row: int) -> None:
            code, message = _TIME_NOTES[what]
            text = message.format(source=self.table.source, place=self.table.place(lines[row]))
            self.table.note(code, text, about=what, misleading=what == "uneven")

        return tell

    @property
    def _time_keys(self) -> list[int]:
        return self.clock.keys if self.clock else []

    def _frames(self, rows: int) -> Iterator[pd.DataFrame]:
        keys = list(dict.fromkeys([column.key for column in self.columns] + self._time_keys))
        return (frame for frame in self.table.blocks(keys, rows) if len(frame))

    def _values(self, frame: pd.DataFrame) -> Array:
        self.rows += len(frame)
        readings = []
        for column, name in zip(self.columns, self.names, strict=True):
            values, unit = self.table.numbers(frame, column)
            readings.append(values)
            if unit and not name.endswith((f"({unit})", f"[{unit}]", f", {unit}")):
                self.units[name] = unit
        return np.column_stack(readings)
