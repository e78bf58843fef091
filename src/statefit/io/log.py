"""The chosen columns of a table, on an even time axis, as Data: whole or in chunks."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator
from typing import Any

import numpy as np
import pandas as pd

from statefit.basics.arrays import Array
from statefit.basics.errors import DataError, whole_number
from statefit.data import grid
from statefit.data.data import Data, sample_time
from statefit.io.table import Table
from statefit.io.timing.clock import find_clock
from statefit.io.timing.stamps import DATE_ORDERS

_BLOCK_CELLS = 500_000
_TIME_NOTES = {
    "reversed": ("newest-first", "{source} has its newest row first, so it was turned round."),
    "sorted": ("row-order", "Rows out of order or given twice, as at {place}, were put in the order of time."),
    "breaks": ("breaks", "Time jumps or starts again at {place}. A new experiment starts at each such break."),
    "dropped": ("dropped-rows", "The stamps skip rows, first before {place}. Those count as missing readings."),
    "repeated": ("repeated-stamps", "Some rows share a sample time, first at {place}. The last of each was kept."),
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


def listed(columns: Any) -> list[Any]:
    """One column, or several, as a list."""
    if columns is None:
        return []
    return list(columns) if isinstance(columns, Iterable) and not isinstance(columns, str) else [columns]


class Log:
    """One pass over a table. The arguments are those of `statefit.read`.

    rows: the rows of readings that have been read, before any were added for gaps.
    clock: the time column, if there is one.
    """

    def __init__(
        self,
        table: Table,
        outputs: Any,
        inputs: Any = (),
        time: str | int | None = None,
        dt: float | None = None,
        dates: str | None = None,
    ) -> None:
        if dates is not None and dates not in DATE_ORDERS:
            raise ValueError(f"dates must be one of {', '.join(DATE_ORDERS)}, not {dates!r}.")
        self.table, self.dt, self.rows = table, sample_time(dt), 0
        y, u = ([found for wanted in listed(side) for found in table.find(wanted)] for side in (outputs, inputs))
        if not y:
            raise ValueError("Name at least one column as an output.")
        self.columns, self.names = [column for column, _ in y + u], [name for _, name in y + u]
        self.outputs = len(y)
        for column, name in y + u:
            if self.columns.count(column) > 1:
                raise ValueError(f"Column {name!r} is chosen twice. Give each as one output or one input.")
        self.clock = None if time is False else find_clock(table, time, self.columns, self.dt, dates)
        self._units: dict[str, str] = {}
        self._step: float | None = None

    def read(self, progress: Callable[[float], None] | None = None) -> Data:
        """All of the table. `progress` hears the share that has been read."""
        blocks = []
        for frame in self._frames(_BLOCK_CELLS // len(self.table.columns) + 1):
            blocks.append((self._values(frame), frame[self._time_keys]))
            if progress:
                progress(self.table.done)
        if not blocks:
            raise DataError(f"There are no rows of readings in {self.table.source}.")
        values = np.concatenate([block[0] for block in blocks])
        # Stamps are read at once: only the whole log may tell the day from the month.
        stamps = pd.concat([block[1] for block in blocks])
        lines: Any = stamps.index
        del blocks
        for name, column in zip(self.names, values.T, strict=True):
            if np.isnan(column[0]) and np.isnan(column).all():
                raise DataError(f"{name!r} in {self.table.source} holds no numbers. Choose another column.")
        if self.clock is None:
            lines, values = self._without_sum(lines, values)
            return self._data(values, self._breaks_by_line(lines))
        lines, times, values = self._stamped(lines, self.clock.times(stamps), values)
        order = grid.time_order(times, values, self._teller(lines))
        even = self._by_time(lines[order], times[order], values[order])
        return self._data(even.values, even.breaks)

    def chunks(self, rows: int) -> Iterator[tuple[Data, bool]]:
        """About `rows` rows at a time, each with whether it continues the experiment before it."""
        last: tuple[Array, Array, Array] | None = None
        for frame in self._frames(max(whole_number("rows", rows), 100)):
            lines, values = frame.index.to_numpy(), self._values(frame)
            times = self.clock.times(frame) if self.clock else np.zeros(len(frame))
            block = self._stamped(lines, times, values)
            # The sample before the chunk goes in front of it, to show what was dropped between the two.
            lines, times, values = map(np.concatenate, zip(last, block, strict=True)) if last else block
            if self.clock:
                even = self._by_time(lines, times, values)
                values, breaks, end = even.values, even.breaks, even.end
            else:
                breaks, end = self._breaks_by_line(lines), 0.0
            skip = int(last is not None)
            if len(values) > skip:
                yield self._data(values[skip:], breaks - skip), bool(skip) and 1 not in breaks
            last = lines[-1:], np.array([end]), values[-1:]

    @property
    def _time_keys(self) -> list[int]:
        return [column.key for column in self.clock.columns] if self.clock else []

    def _frames(self, rows: int) -> Iterator[pd.DataFrame]:
        keys = list(dict.fromkeys([column.key for column in self.columns] + self._time_keys))
        return (frame for frame in self.table.blocks(keys, rows) if len(frame))

    def _values(self, frame: pd.DataFrame) -> Array:
        self.rows += len(frame)
        readings = []
        for column, name in zip(self.columns, self.names, strict=True):
            values, unit = self.table.numbers(frame, column)
            readings.append(values)
            if unit and not name.endswith((f"({unit})", f"[{unit}]")):
                self._units[name] = unit
        return np.column_stack(readings)

    def _leave_out(self, count: int, line: int, reason: str) -> None:
        self.rows -= count
        self.table.note("skipped-rows", f"{reason}, such as {self.table.place(line)}, were left out.", about=reason)

    def _stamped(self, lines: Array, times: Array, values: Array) -> tuple[Array, Array, Array]:
        known = ~np.isnan(times)
        if known.all():
            return lines, times, values
        self._leave_out(int((~known).sum()), lines[known.argmin()], "Rows with no time that can be read")
        return lines[known], times[known], values[known]

    def _without_sum(self, lines: Array, values: Array) -> tuple[Array, Array]:
        """A spreadsheet's totals may have no label to know them by."""
        if len(values) > 10 and (abs(values[-1]) > abs(values[-1000:-1]).max(axis=0)).any():
            sums, sizes = np.nansum(values[:-1], axis=0), abs(values[-1])
            if not (abs(values[-1] - sums) > 1e-4 * sizes).any():
                self._leave_out(1, lines[-1], "Totals")
                return lines[:-1], values[:-1]
        return lines, values

    def _breaks_by_line(self, lines: Array) -> Array:
        """With no stamps to go by, a repeated header starts an experiment."""
        cut = np.diff(np.searchsorted(self.table.restarts, lines)) > 0
        for rows, code, message in (
            (cut, "breaks", "The header comes again before {}. A new experiment starts at each such place."),
            (
                (np.diff(lines) > 1) & ~cut,
                "skipped-rows",
                "Rows with no readings, as before {}, were passed over. For a lost sample, write NaN.",
            ),
        ):
            if rows.any():
                self.table.note(code, message.format(self.table.place(lines[rows.argmax() + 1])))
        return np.flatnonzero(cut) + 1

    def _teller(self, lines: Array) -> grid.Tell:
        def tell(what: str, row: int) -> None:
            code, message = _TIME_NOTES[what]
            text = message.format(source=self.table.source, place=self.table.place(lines[row]))
            self.table.note(code, text, about=what, misleading=what == "uneven")

        return tell

    def _by_time(self, lines: Array, times: Array, values: Array) -> grid.Grid:
        assert self.clock
        if len(times) < 2:
            return grid.Grid(values, 0.0, np.empty(0, int), times[-1])
        steps = np.diff(times)
        if (steps < 0).sum() >= 0.5 * (steps > 0).sum():
            raise DataError(
                f"Time in {self.clock.name} does not move forward, as at "
                f"{self.table.place(lines[(steps <= 0).argmax() + 1])}. Sort the rows, oldest first, "
                "name the right column with time= (--time), or pass time=False (--no-time) with dt."
            )
        held, tell = len(self.columns) - self.outputs, self._teller(lines)
        even = grid.regular(times, values, held, self._step, tell)
        ratio = self.dt / self.clock.unit / even.step if self.dt else 1.0
        # Where the stamps have no unit and dt is nowhere near them, dt tells their unit.
        comparable = self.clock.stated or 0.1 < ratio < 10
        if ratio != 1 and comparable and ("uneven-time", "uneven") in self.table.notes:
            even = grid.regular(times, values, held, ratio * even.step, tell)
        elif self.clock.stated and abs(ratio - 1) > 0.05:
            self.table.note(
                "sample-time",
                f"The stamps of {self.table.source} are {even.step * self.clock.unit:g} s apart, but dt is "
                f"given as {self.dt:g} s. The rows were not resampled. Leave dt out if the stamps are right.",
                misleading=True,
            )
        self._step = even.step
        return even

    def _data(self, values: Array, breaks: Array) -> Data:
        own = float(f"{self._step * self.clock.unit:.12g}") if self.clock and self._step else None
        if own and self.clock and self.clock.unit == 86400 and abs(own - round(own)) < 1e-4 * own:
            own = float(round(own))  # Serial dates cannot spell whole seconds.
        return Data(
            values[:, : self.outputs],
            values[:, self.outputs :],
            dt=self.dt or own or self.table.dt,
            outputs=self.names[: self.outputs],
            inputs=self.names[self.outputs :],
            breaks=breaks.tolist(),
            units=self._units,
            notes=list(self.table.notes.values()),
        )
