"""The chosen columns of a table, on an even time axis, as Data: whole or in chunks."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from statefit.basics.arrays import Array
from statefit.basics.errors import DataError, whole_number
from statefit.data import grid
from statefit.data.data import Data, sample_time
from statefit.data.dates import after
from statefit.data.points import keep_no_beat, on_scan_grid, own_points
from statefit.data.times import pauses_at
from statefit.io import limits
from statefit.io.cells import Kind
from statefit.io.series import Series, SourceRows
from statefit.io.table import Column, Table, some_of
from statefit.io.tags import Watch
from statefit.io.timing.clock import Clock
from statefit.io.timing.finding import spare_times, time_columns
from statefit.io.timing.joining import Follower, rising
from statefit.io.timing.own import own_rows
from statefit.io.timing.stamps import DATE_ORDERS


def listed(columns: Any) -> list[Any]:
    """One column, or several, as a list."""
    if columns is None:
        return []
    return list(columns) if isinstance(columns, Iterable) and not isinstance(columns, str) else [columns]


def _found(table: Table, wanted: str | int | Column) -> list[tuple[Column, str]]:
    return [(wanted, f"{wanted.test}")] if isinstance(wanted, Column) else table.find(wanted)


class Log:
    """One pass over a table. The arguments are those of `statefit.read`.

    Where channels have stamps of their own, the output with most rows leads, and the others follow its times.
    pace: lets inputs be read alone, in the place of outputs. Tags are then held over steps this long, unless it is 0.
    clock: the time of the leading series, if it has one.
    seconds: by that clock, from the first stamp to each of the samples that were given last.
    """

    def __init__(
        self,
        table: Table,
        outputs: Any,
        inputs: Any = (),
        time: str | int | None = None,
        dt: float | None = None,
        dates: str | None = None,
        pace: float | None = None,
    ) -> None:
        if dates is not None and dates not in DATE_ORDERS:
            raise ValueError(f"dates must be one of {', '.join(DATE_ORDERS)}, not {dates!r}.")
        self.table, self.dt = table, sample_time(dt)
        y, u = ([found for wanted in listed(side) for found in _found(table, wanted)] for side in (outputs, inputs))
        if not y and not (u and pace is not None):
            raise ValueError("Name at least one column as an output.")
        tagged = any(column.kind is Kind.TAGGED for column in table.columns)
        self._pace = (self.dt or pace) if tagged and not y else None
        self.columns, self.names = [column for column, _ in y + u], [name for _, name in y + u]
        self.outputs, self._first_held = len(y or u), len(y)
        counts = Counter(self.columns)
        for column, name in y + u:
            if counts[column] > 1:
                raise ValueError(f"Column {name!r} is chosen twice. Give each as one output or one input.")
        given = None if time is None or time is False else table.find(time)[0][0]
        self._lead, *self._others = self._series(given, timed=time is not False)
        for series in () if time is False else (self._lead, *self._others):
            shared = self.clock and all(column in series.table.columns for column in self.clock.columns)
            found = self.clock.columns if self.clock and shared and not series.table.time else None
            if found := found or time_columns(series.table, given, counts):
                free = not (given or series.table.time or self._others)
                spares = spare_times(series.table, found, counts) if free else []
                series.clock = Clock(series.table, found, self.dt, dates, spares)
        self._watch = Watch(self._lead.table, counts)
        self._step: float | None = None
        self.seconds: Array | None = None

    @property
    def clock(self) -> Clock | None:
        return self._lead.clock

    @property
    def rows(self) -> int:
        """The rows of readings that have been read, before any were added for gaps."""
        return self._lead.rows

    @property
    def _is_read_whole(self) -> bool:
        """Whether series must be paired row by row, which chunks cannot do."""
        return bool(self._others) and not all(series.clock for series in (self._lead, *self._others))

    def _series(self, time: Column | None, timed: bool) -> list[Series]:
        """The chosen columns by series, the leading one first."""
        leader = max(self.columns[: self.outputs], key=lambda column: column.rows)
        places: dict[int, list[int]] = {leader.series: []}
        for place, column in enumerate(self.columns):
            places.setdefault(column.series, []).append(place)
        found = []
        for own in places.values():
            columns, table = [self.columns[j] for j in own], self.table
            if table.part:
                plain = [c for c in table.columns for key in dict.fromkeys(own.key for own in columns) if c.key == key]
                plain = plain if any(column.test for column in columns) else columns
                table = table.part([*plain, time] if time else plain, timed and len(places) > 1)
            found.append(Series(table, columns, [self.names[j] for j in own], own))
        return found

    def read(self, progress: Callable[[float], None] | None = None) -> Data:
        """All of the table. `progress` hears the share that has been read."""

        def done() -> float:
            if progress:
                progress(self.table.done)
            return self.table.done

        lead, clock = self._lead, self.clock
        # Stamps are read at once: only the whole log may tell the day from the month.
        stamps, values = lead.load(done)
        others = [(series, *series.load(done)) for series in self._others]
        if clock is None:
            lines, values = self._without_sum(stamps.index, self._side_by_side(values, others))
            return self._data(self._filled(values), self._breaks_by_line(lines))
        times = clock.times(stamps)
        # Series that share all stamps, in a log that repeats some, pair up row by row as a table's columns do.
        paired = bool(others) and (np.diff(times) <= 0).any() and all(_alike(stamps, own) for _, own, _ in others)
        if paired or not all(series.clock for series in self._others):
            values, others = self._side_by_side(values, others), []
        rows = lead.stamped(SourceRows(stamps.index.to_numpy(), times, values))
        self._watch.check(rows.lines, rows.times, clock.calendar)
        blocks = []
        for series, own, readings in others:
            own_times = times if _alike(stamps, own) else self._timed(series).times(own)
            blocks.append(
                (series, [series.ordered(series.stamped(SourceRows(own.index.to_numpy(), own_times, readings)))])
            )
        rows, followers = lead.ordered(rows), [self._follower(*each) for each in blocks]
        kept_points = self._of_kept_points(rows, blocks)
        even = kept_points or self.on_grid(rows, followers)
        for name, column in zip(self.names, even.values.T, strict=True) if followers else ():
            if np.isnan(column).all():
                raise DataError(
                    f"{name!r} in {self.table.source} has no sure reading while {lead.names[0]!r} was logged. "
                    "Export both over the same time, with a clock that does not start again."
                )
        data = self._data(even.values, even.breaks, even.times)
        if not data.dt or not even.step:
            return data
        unit = clock.unit if abs(data.dt / even.step / clock.unit - 1) < 1e-3 else data.dt / even.step
        if data.breaks:
            data = data.replace(pauses=pauses_at(even.times * unit, data.breaks, data.dt, clock.calendar))
        # A dt that was given says that the rows are even, unless they plainly are not.
        if self._pace or kept_points or (self.dt and not even.interpolated):
            return data
        logged = own_rows(rows.times, self._filled(rows.values), even)
        if logged is None or logged.slots is None or not data.dt:
            return data
        values = self._followed(logged, [self._follower(*each) for each in blocks]).values
        notes = [note for note in data.notes if note.code not in ("uneven-time", "dropped-rows")]
        y, u, breaks = values[:, : self.outputs], values[:, self.outputs :], logged.breaks.tolist()
        times = logged.times * unit
        pauses = pauses_at(times, breaks, data.dt, clock.calendar)
        dates = self._dates(logged.times)
        stamped = data.replace(
            y=y, u=u, dt=data.dt, times=times, breaks=breaks, pauses=pauses, notes=notes, dates=dates
        )
        return data.beside(stamped, logged.slots)

    def chunks(self, rows: int) -> Iterator[tuple[Data, bool]]:
        """About `rows` rows at a time, each with whether it continues the experiment before it."""
        rows = max(whole_number("rows", rows), 100)
        if self._is_read_whole:
            yield self.read(), False
            return
        last: SourceRows | None = None
        followers: list[Follower] = []
        for block in self._lead.blocks(rows):
            for series in () if followers else self._others:
                self._timed(series)
                followers.append(self._follower(series, series.blocks(rows)))
            # The sample before the chunk goes in front of it, to show what was dropped between the two.
            block = SourceRows(*map(np.concatenate, zip(last, block, strict=True))) if last else block
            if self.clock:
                if self._others and (back := np.diff(block.times) < 0).any():
                    raise DataError(
                        f"Time goes back at {self._lead.table.place(block.lines[back.argmax() + 1])}, so the series "
                        "cannot be joined in chunks. Sort the rows, oldest first, or read them at once (--no-stream)."
                    )
                self._watch.check(block.lines, block.times, self.clock.calendar)
                even = self.on_grid(block, followers)
                values, breaks, times = even.values, even.breaks, even.times
            else:
                values, breaks, times = self._filled(block.values), self._breaks_by_line(block.lines), np.zeros(1)
            skip = int(last is not None)
            if len(values) > skip:
                yield self._data(values[skip:], breaks - skip, times[skip:]), bool(skip) and 1 not in breaks
            last = SourceRows(block.lines[-1:], times[-1:], values[-1:, self._lead.places])

    def on_grid(self, rows: SourceRows, followers: Sequence[Follower]) -> grid.Grid:
        """The one place where stamped rows become even samples, of all channels in the order chosen.

        `rows` are the leading series' own, in the order of time; `followers` give the other series at any times.
        """
        places = self._lead.places if followers else range(len(self.columns))
        held = sum(place >= self._first_held for place in places)
        rows = rows._replace(values=self._filled(rows.values))
        even = self._paced(rows, self._pace) if self._pace else self._regular(rows, held)
        return self._followed(even, followers)

    def _of_kept_points(self, rows: SourceRows, others: Sequence[tuple[Series, list[SourceRows]]]) -> grid.Grid | None:
        """The grid of a historian's scans, if these rows are the points that its compression kept."""
        if self.dt or self._pace or not keep_no_beat(rows.times) or np.iscomplexobj(rows.values):
            return None
        places = self._lead.places if others else range(len(self.columns))
        channels = dict(zip(places, own_points(rows.times, rows.values), strict=True))
        for series, (own,) in others:
            channels |= zip(series.places, own_points(own.times, own.values), strict=True)
        if even := on_scan_grid([channels[place] for place in sorted(channels)], self.outputs):
            self._step = even.step
        return even

    def _followed(self, even: grid.Grid, followers: Sequence[Follower]) -> grid.Grid:
        """The leading series' samples, with those of the others at the same times."""
        if not followers:
            return even
        starts = grid.untied(even.times)
        ends = np.append(starts[1:], np.inf)
        closing = np.append(even.breaks - 1, -1).astype(int)
        ends[closing] = starts[closing] + even.step
        parts = [even.values, *(follower.at(starts, ends) for follower in followers)]
        if any(follower.moved for follower in followers):
            self.table.note(
                "joined",
                f"The channels of {self.table.source} have stamps of their own. The samples are at those of "
                f"{self._lead.names[0]!r}; inputs were held from each reading to the next.",
            )
        return replace(even, values=self._in_order(parts))

    def _in_order(self, parts: list[Array]) -> Array:
        places = [place for series in (self._lead, *self._others) for place in series.places]
        return np.hstack(parts)[:, np.argsort(places)]

    def _timed(self, series: Series) -> Clock:
        """The series' clock, set by the leading one, which must have read a block."""
        assert self.clock and series.clock
        series.clock = self.clock.beside(series.table, series.clock.columns)
        return series.clock

    def _follower(self, series: Series, blocks: Iterable[SourceRows]) -> Follower:
        def in_time() -> Iterator[tuple[Array, Array]]:
            latest = -np.inf
            for block in (block for block in blocks if len(block.times)):
                if block.times.min() < latest:
                    raise DataError(
                        f"The rows of {series.names[0]!r} in {self.table.source} do not run forward in time. "
                        "Sort them, oldest first, or read them at once (--no-stream)."
                    )
                latest = block.times.max()
                yield rising(grid.untied(block.times), block.values)

        return Follower(in_time(), [place >= self._first_held for place in series.places])

    def _side_by_side(self, values: Array, others: list[tuple[Series, pd.DataFrame, Array]]) -> Array:
        """The series paired row by row."""
        if any(len(own) != len(values) for *_, own in others):
            sizes = [f"{series.names[0]} ({series.rows})" for series in (self._lead, *self._others)]
            raise DataError(
                f"The chosen channels of {self.table.source} differ in their rows, {some_of(sizes)}, and have no "
                "stamps to join them by. Choose channels of one length, or give each its time."
            )
        return self._in_order([values, *(own for *_, own in others)]) if others else values

    def _filled(self, values: Array) -> Array:
        """Inputs held through the rows that leave them out, in a source whose rows may."""
        if not self.table.sparse:
            return values
        inputs = pd.DataFrame(values[:, self._first_held :]).ffill()
        return np.hstack([values[:, : self._first_held], inputs.to_numpy()])

    def _without_sum(self, lines: Any, values: Array) -> tuple[Array, Array]:
        """A spreadsheet's totals may have no label to know them by."""
        if len(values) > 10 and (abs(values[-1]) > abs(values[-1000:-1]).max(axis=0)).any():
            sums, sizes = np.nansum(values[:-1], axis=0), abs(values[-1])
            if not (abs(values[-1] - sums) > 1e-4 * sizes).any():
                self._lead.leave_out(lines[-1:], "Totals")
                return lines[:-1], values[:-1]
        return lines, values

    def _breaks_by_line(self, lines: Array) -> Array:
        """With no stamps to go by, a repeated header starts an experiment."""
        if self.table.part or self.table.sparse:  # Their rows need not be on lines that follow each other.
            return np.empty(0, int)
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

    def _paced(self, rows: SourceRows, seconds: float) -> grid.Grid:
        """Inputs alone have no output to give them a rate."""
        assert self.clock
        self._step = step = seconds / self.clock.unit
        limits.check_readings(count := np.ptp(rows.times) / step + 1.5, self.table.source)
        times = rows.times.min() + step * np.arange(int(count))
        inputs = Follower(iter([rising(rows.times, rows.values)]), [True] * rows.values.shape[1])
        return grid.Grid(inputs.at(times, times + step), step, np.empty(0, int), times)

    def _regular(self, rows: SourceRows, held: int) -> grid.Grid:
        assert self.clock
        lines, times, values = rows
        if len(times) < 2:
            return grid.Grid(values, 0.0, np.empty(0, int), times)
        steps = np.diff(times)
        if (steps < 0).sum() >= 0.5 * (steps > 0).sum():
            raise DataError(
                f"Time in {self.clock.name} does not move forward, as at "
                f"{self.table.place(lines[(steps <= 0).argmax() + 1])}. Sort the rows, oldest first, "
                "name the right column with time= (--time), or pass time=False (--no-time) with dt."
            )
        tell = self._lead.teller(lines)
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

    def _dates(self, times: Array) -> Array | None:
        origin = self.clock.origin if self.clock else None
        return None if origin is None or not self.clock else after(origin, times * self.clock.unit)

    def _data(self, values: Array, breaks: Array, times: Array | None = None) -> Data:
        self.seconds = times * self.clock.unit if self.clock and times is not None else None
        own = float(f"{self._step * self.clock.unit:.12g}") if self.clock and self._step else None
        if own and self.clock and self.clock.unit == 86400 and abs(own - round(own)) < 1e-4 * own:
            own = float(round(own))  # Serial dates cannot spell whole seconds.
        return Data(
            values[:, : self.outputs],
            values[:, self.outputs :],
            dt=self.dt or own or self._lead.table.dt,
            outputs=self.names[: self.outputs],
            inputs=self.names[self.outputs :],
            breaks=breaks.tolist(),
            units={name: unit for series in (self._lead, *self._others) for name, unit in series.units.items()},
            notes=list(self.table.notes.values()),
            dates=None if times is None else self._dates(times),
        )


def _alike(stamps: pd.DataFrame, others: pd.DataFrame) -> bool:
    """Whether two series have the same stamps, cell for cell."""
    pairs = zip(stamps.items(), others.items(), strict=True)
    return stamps.shape == others.shape and all(np.array_equal(a.to_numpy(), b.to_numpy()) for (_, a), (_, b) in pairs)
