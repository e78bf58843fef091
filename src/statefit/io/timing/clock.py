"""Finding a table's time column, and reading it as seconds."""

from __future__ import annotations

import re
from bisect import bisect

import numpy as np
import pandas as pd

from statefit.basics.arrays import Array
from statefit.basics.errors import DataError
from statefit.io.cells import Kind, Unreadable, numbers, tidy
from statefit.io.table import Column, Table
from statefit.io.timing.stamps import DATE_ORDERS, is_clock, packing, stamp_times, unpacked
from statefit.io.units import seconds_in, split_unit

_DAY = 86400.0
_SECOND_DAY = np.datetime64("1970-01-02")
_TIME_WORDS = {
    *("time", "times", "timestamp", "datetime", "date", "elapsed", "epoch", "uptime", "runtime", "tout"),
    *("zeit", "zeitstempel", "datum", "temps", "tiempo", "tempo", "fecha", "tijd", "tid", "czas", "время"),
    *("时间", "時間", "時刻"),
}


def _words(column: Column) -> list[str]:
    """The words of a column's name: 'elapsedTime_ms (s)' has elapsed, time and ms."""
    name = split_unit(tidy(column.titles[0]))[0] if column.titles else ""
    return re.findall(r"[^\W\d_]+", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name).casefold())


def _stated_unit(column: Column) -> float | None:
    """The seconds in the unit that stands under, behind or in the column's name."""
    name = [] if _words(column) in (["h"], ["d"]) else _words(column)  # more often a height or a distance
    words = [column.unit, *re.findall(r"\w+", column.unit), *reversed(name)]
    return next(filter(None, map(seconds_in, words)), None)


def _head_steps(table: Table, column: Column) -> Array:
    cells = table.head[column.key]
    try:
        # A total or a repeated header must not disqualify the column.
        values = numbers(cells[cells.astype(str).str.match(r"\W*\d", na=False)], table.decimal or ".")[0].real
    except Unreadable:
        return np.empty(0)
    return np.diff(values[np.isfinite(values)])


def _rank(table: Table, column: Column) -> int:
    """How surely a column of numbers is the time: 0 for not at all. T may be a temperature that rises."""
    words, first = _words(column), column is next(c for c in table.columns if c.kind is Kind.NUMBER)
    named = bool(_TIME_WORDS.intersection(words))
    hinted = (
        words in (["t"], ["ts"], ["x", "axis"], ["x", "value"])
        or words[-1:] == ["t"] == [column.group[-1:]]
        or (_stated_unit(column) is not None and (first or words[:1] == ["t"] or len(words) == 1))
    ) and (not column.unit or seconds_in(column.unit) is not None)
    if not (named or hinted or (first and not column.titles)):
        return 0
    steps = _head_steps(table, column)
    moves = steps[steps != 0]
    plain = named and all(word in _TIME_WORDS or seconds_in(word) or word == "in" for word in words)
    if plain and len(moves):
        return 4
    if not len(moves) or max(np.mean(moves > 0), np.mean(moves < 0)) < 0.85:
        return 0
    even = np.mean(abs(steps / np.median(moves) - 1) < 0.25) > 0.8
    if words in (["hour"], ["minute"], ["second"], ["day"]) and not (steps > 0).all():
        return 0  # one field of a date
    sure = column.titles[:1] == ("t",) or (first and words != ["s"] and _stated_unit(column))
    if (named and (first or len(moves) == len(steps))) or ((named or hinted) and even) or (hinted and sure):
        return 2 + named
    counter = np.median(abs(moves)) == 1 and (steps % 1 == 0).all()
    return int(not column.titles and even and not counter and len(steps) > 8)


def find_clock(
    table: Table, time: str | int | None, taken: list[Column], dt: float | None, dates: str | None
) -> Clock | None:
    """The clock in column `time`, or else in the column that best looks like one and is not `taken`."""
    stamps = [column for column in table.columns if column.kind is Kind.STAMP]
    clocks = [c for c in stamps if table.head[c.key].dtype.kind == "m" or table.head[c.key].map(is_clock).any()]
    if time is not None:
        column = table.find(time)[0][0]
    else:
        free = [c for c in table.columns if c.kind is Kind.NUMBER and c not in taken]
        ranks = {column: _rank(table, column) for column in free}
        moving = [c for c in stamps if table.head[c.key].nunique() > 0.9 * len(table.head)]
        best = [c for c in free if ranks[c] == max(ranks.values()) > 0]
        # A date that hardly changes labels the run; it does not time the samples.
        coarse = [c for c in stamps if not _whole_days(table.head[c.key]) or table.head[c.key].nunique() > 3]
        found = moving or [c for c in best if ranks[c] > 1 and _head_steps(table, c).all()] or coarse or best
        if not found:
            for column in table.columns:
                if column.kind is Kind.TEXT and _TIME_WORDS.intersection(_words(column)):
                    table.note(
                        "time-column",
                        f"{table.name(column)!r} in {table.source} holds no stamps that can be read, so the "
                        "rows were taken as even, oldest first. Write stamps like 2024-01-31 13:45:00.",
                    )
            return None
        column = _own_time(table, found[0], moving or best, taken)
        if ranks.get(column) == 1:
            table.note(
                "time-column",
                f"In {table.source}, {table.name(column)} rises evenly, so it was taken for time, in seconds "
                "unless dt is given. If it is not, pass time=False (--no-time).",
            )
    # A date in one column and the time of day in another are one stamp.
    days = [c for c in stamps if c not in clocks and _whole_days(table.head[c.key])]
    pair = [column if column in group else group[0] for group in (days, clocks) if group]
    return Clock(table, pair if len(pair) == 2 and column in pair else [column], dt, dates)


def _own_time(table: Table, first: Column, rivals: list[Column], taken: list[Column]) -> Column:
    """The time column of the `taken` ones, in a table that may give each signal its own, to its left."""
    timing = _TIME_WORDS.intersection(_words(first))
    twins = [c for c in rivals if timing and _TIME_WORDS.intersection(_words(c)) == timing and c.unit == first.unit]
    places = [table.columns.index(column) for column in twins]
    if first not in twins or (np.diff(places) == 1).any() or _stated_unit(first) != _stated_unit(twins[-1]):
        return first
    owners = sorted({max(bisect(places, table.columns.index(column)) - 1, 0) for column in taken})
    own, *others = [twins[owner] for owner in owners] or [first]
    for other in others:
        if not table.head[own.key].equals(table.head[other.key]):
            raise DataError(
                f"The chosen columns of {table.source} have different stamps, in columns {table.columns.index(own)} "
                f"and {table.columns.index(other)}. Export them on one time axis. If each row is one instant "
                "all the same, name its time column with time= (--time)."
            )
    return own


def _whole_days(cells: pd.Series) -> bool:
    return not cells.astype(str).str.contains(r"(?<![\d:])(?!0?0:00(?::00)?(?![:\d]))\d+:\d\d", na=False).any()


class Clock:
    """Turns successive blocks of a time column into numbers that count from its first stamp.

    unit: the seconds in one of those numbers, settled by the first block.
    stated: whether the source says so, rather than seconds being assumed.
    """

    def __init__(self, table: Table, columns: list[Column], dt: float | None, dates: str | None) -> None:
        self.table, self.columns, self.dt = table, columns, dt
        self.name = " and ".join(repr(table.name(column)) for column in columns)
        self.orders: tuple[str, ...] = (dates,) if dates else DATE_ORDERS
        self.dated = columns[0].kind is Kind.STAMP
        unit = 1.0 if self.dated else _stated_unit(columns[0])
        self._packing = None if unit else packing(table.head[columns[0].key])
        self.unit, self.stated = unit or 1.0, bool(unit or self._packing)
        self._origins: dict[str, np.generic] = {}
        self._last, self._period = 0.0, _DAY
        spelling = " ".join([*columns[0].titles, columns[0].unit]).casefold()
        self._minutes_first = bool(re.search(r"(?<![:\w])(mm?|min):s", spelling))
        self._refuse_long_format()

    def _refuse_long_format(self) -> None:
        """One row per tag and stamp would pass for a faster log with coarse stamps."""
        head, keys = self.table.head, [column.key for column in self.columns]
        if head.duplicated(keys).mean() < 0.4:
            return
        for column in (column for column in self.table.columns if column.kind is Kind.TEXT):
            if head[column.key].nunique() <= len(head) / 3 and not head.duplicated([*keys, column.key]).any():
                raise DataError(
                    f"{self.table.source} has a row for each {self.table.name(column)!r} at each time. "
                    "Pivot it, so that each signal has a column and each time has one row."
                )

    def times(self, frame: pd.DataFrame) -> Array:
        """The time of each row of the next block, NaN where it has none."""
        times = self._from_stamps(frame) if self.dated or self._packing else self._from_numbers(frame)
        known = times[np.isfinite(times)]
        if 2 * len(known) < len(times):
            row = frame.index[np.isnan(times).argmax()]
            raise DataError(
                f"Most rows have no time in {self.name}, as in {self.table.place(row)}: "
                f"{self._cell(frame, row)!r}. Write stamps like 2024-01-31 13:45:00, or pass time=False "
                "(--no-time) with dt."
            )
        self._last = known[-1] if len(known) else self._last
        return times

    def _cell(self, frame: pd.DataFrame, row: int) -> str:
        cell = frame[self.columns[0].key][row]
        return cell.decode(errors="replace") if isinstance(cell, bytes) else str(cell)

    def _from_numbers(self, frame: pd.DataFrame) -> Array:
        cells = frame[self.columns[0].key].to_numpy()
        # Nanoseconds since 1970 have more digits than a float.
        values, unit = (cells, "") if cells.dtype == np.int64 else self.table.numbers(frame, self.columns[0])
        known = values[np.isfinite(values)].real
        if not self._origins and len(known):
            self._origins[""] = known[0]
            if not self.stated:
                self.unit = seconds_in(unit) or self._guess_unit(known[:1000].astype(float))
        return (values.real - self._origins.get("", 0)).astype(float)

    def _guess_unit(self, values: Array) -> float:
        """Seconds, unless the numbers are plainly a date: since 1970, a spreadsheet's or MATLAB's."""
        first, step = values[0], abs(np.median(np.diff(values))) if len(values) > 1 else 0.0
        unit, reading = 1.0, ""
        for scale, word in ((1e-3, "milliseconds"), (1e-6, "microseconds"), (1e-9, "nanoseconds")):
            if 9e8 < first * scale < 4e9:
                unit, reading = scale, f"{word} since 1970"
        if step and (25000 < first < 60000 or 7.2e5 < first < 7.5e5):
            whole_seconds = abs(step * _DAY / max(round(step * _DAY), 1) - 1) < 0.01
            decimal = abs(float(f"{step:.2g}") / step - 1) < 1e-6
            dated = {"date", "datetime", "datum", "fecha"}.intersection(_words(self.columns[0]))
            days = dated or (whole_seconds and not decimal and step < 1)
            unit, reading = (_DAY, "serial dates, in days") if days else (1.0, "seconds, not as serial dates")
        stated = self.columns[0].unit
        if stated and not reading and self.dt is None and not 9e8 < first < 4e9:
            message = f"{self.name} in {self.table.source} is in {stated!r}, an unknown unit, and was read as seconds."
            self.table.note("time-unit", f"{message} If that is wrong, give dt (--dt).", misleading=True)
        if reading and self.dt is None:
            message = f"{self.name} in {self.table.source} has no unit and was read as {reading}."
            self.table.note("time-unit", f"{message} If that is wrong, give dt (--dt).")
        return unit

    def _from_stamps(self, frame: pd.DataFrame) -> Array:
        cells = frame[self.columns[0].key]
        readings = stamp_times(unpacked(cells, self._packing) if self._packing else cells, self.orders)
        if len(self.columns) == 2:
            of_day = stamp_times(frame[self.columns[1].key], self.orders[:1]).popitem()[1]
            midnight = of_day.astype("M8[D]")
            midnight[midnight == _SECOND_DAY] -= 1  # 24:00 ends the day beside it
            readings = {order: days + (of_day - midnight) for order, days in readings.items()}
        unread = {order: np.isnat(stamps).sum() for order, stamps in readings.items()}
        times = {}
        for order in (order for order in readings if unread[order] == min(unread.values())):
            stamps = readings[order]
            origin = self._origins.setdefault(order, stamps[np.isnat(stamps).argmin()])
            times[order] = (stamps - origin) / np.timedelta64(1, "s")
        order = self._settle(times, frame)
        known = np.isfinite(times[order])
        if known.any() and len(self.columns) == 1:
            first = self._cell(frame, frame.index[known.argmax()]).strip()
            scale = 60 if self._minutes_first and re.fullmatch(r"\d+:\d\d", first) else 1
            times[order] /= scale
            origin = self._origins[order].astype("M8[ns]").astype(float) / 1e9 / scale
            if origin >= 0 and origin + times[order][known].max() < _DAY:
                times[order][known] = self._unwrapped(times[order][known], origin, first.count(":") == 1)
        return times[order]

    def _unwrapped(self, times: Array, origin: float, short: bool) -> Array:
        """A clock with no date starts again: at midnight, after 12:59 with no AM or PM, or after 59:59.9."""
        times = np.append(self._last, times)
        for tick, least, most in [(3600, 1, 12), *[(60, 0, 59)] * short]:
            ticks = (origin + times + 1e-6) // tick
            if (ticks.min(), ticks.max()) == (least, most) and (np.diff(ticks) == least - most).any():
                self._period = tick * (most - least + 1)
        return np.unwrap(times, period=self._period)[1:]

    def _settle(self, times: dict[str, Array], frame: pd.DataFrame) -> str:
        """Keep the orders of day and month that space the stamps most evenly. They must agree."""
        if len(times) == 1:
            self.orders = tuple(order for order in times if order) or self.orders
            return next(iter(times))

        def flaws(values: Array) -> tuple[int, ...]:
            steps = abs(np.diff(values[np.isfinite(values)], prepend=self._last))
            steps = steps[steps > 0]
            ratio = steps / (np.median(steps) if len(steps) else 1)
            mismatch = bool(self.dt and len(steps) and abs(np.median(steps) / self.dt - 1) > 0.1)
            return int(mismatch), int((abs(ratio - 1) > 0.5).sum()), int((abs(ratio - 1) > 0.02).sum())

        first, *others = times.values()
        if not all(np.array_equal(first, other, equal_nan=True) for other in others):
            scores = {order: flaws(values) for order, values in times.items()}
            times = {order: times[order] for order in times if scores[order] == min(scores.values())}
        self.orders = tuple(times)
        first, *others = times.values()
        for other in others:
            if (differs := abs(first - other) > 0).any():
                row = frame.index[differs.argmax()]
                raise DataError(
                    f"In {self.table.place(row)}, the date {self._cell(frame, row)!r} may have its day or "
                    "its month first, and the spacing does not tell. Say which with dates='dmy' or "
                    "dates='mdy' (--dates)."
                )
        return self.orders[0]
