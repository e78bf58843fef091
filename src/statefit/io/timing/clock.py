"""Reading a table's time column as numbers."""

from __future__ import annotations

import copy
import re
from collections.abc import Sequence
from contextlib import suppress
from typing import Any

import numpy as np
import pandas as pd

from statefit.basics.arrays import Array
from statefit.basics.errors import DataError
from statefit.io.cells import Kind
from statefit.io.table import Column, Table
from statefit.io.timing.counts import guess_unit, packing, unpacked
from statefit.io.timing.finding import same_pace, stated_unit, title_words
from statefit.io.timing.stamps import DATE_ORDERS, NO_YEAR, ZONES, stamp_times, zone_ahead
from statefit.io.units import UNSTATED, seconds_in

_DAY = 86400.0
_UNITS = (1.0, 1e-3, 1e-6, 1e-9, 60.0, 3600.0, _DAY)
_FIRST_DAY = np.datetime64("1970-01-01")
_LEAP_DAY = np.datetime64(f"{NO_YEAR}-02-29", "ns")


def _seconds(stamps: Any, origin: Any) -> Array:
    return (stamps - origin) / np.timedelta64(1, "s")


class Clock:
    """Turns successive blocks of a time column into numbers that count from its first stamp.

    unit: the seconds in one of those numbers, settled by the first block.
    stated: whether the source says so, rather than seconds being assumed.
    calendar: whether the times are dates, as far as they have been read, rather than a run's own count.
    ahead: how far the first stamp's clock is ahead of UTC.
    spares: other time columns. Where this one starts again, as at each step of a test, one that runs on takes over.
    """

    def __init__(
        self, table: Table, columns: list[Column], dt: float | None, dates: str | None, spares: Sequence[Column] = ()
    ) -> None:
        self.table, self.columns, self.dt, self.spares = table, columns, dt, spares
        self._relief: tuple[Clock, float] | None = None
        self._last_row: pd.DataFrame | None = None
        self.name = " and ".join(repr(table.name(column)) for column in columns)
        self.orders: tuple[str, ...] = (dates,) if dates else DATE_ORDERS
        self.calendar = self.dated = columns[0].kind is Kind.STAMP
        unit = 1.0 if self.dated else stated_unit(columns[0])
        self.unit, self.stated = unit or 1.0, bool(unit)
        self.ahead: np.timedelta64 = np.timedelta64(0, "s")
        self._packing: str | None = None
        self._origins: dict[str, np.generic] = {}
        self._last, self._period, self._leap = 0.0, _DAY, False
        spelling = " ".join([*columns[0].titles, columns[0].unit]).casefold()
        self._minutes_first = bool(re.search(r"(?<![:\w])(mm?|min):s", spelling))

    def beside(self, table: Table, columns: list[Column]) -> Clock:
        """A clock for another series of the source, with the origin and the unit that this one has settled."""
        other = Clock(table, columns, self.dt, None)
        if other.dated != self.dated or (other.stated and other.unit != self.unit):
            raise DataError(
                f"The chosen channels of {table.source} are timed in different ways, by {self.name} and by "
                f"{other.name}. Export them on one time axis."
            )
        twin = copy.copy(self)
        twin.table, twin.columns, twin.name, twin._last = table, columns, other.name, 0.0
        twin.spares, twin._relief = (), None
        return twin

    @property
    def keys(self) -> list[int]:
        """The columns that a block must have."""
        return [column.key for column in (*self.columns, *self.spares)]

    @property
    def origin(self) -> np.datetime64 | None:
        """The date of the first stamp, on its own clock, where the times that have been read are dates."""
        first: Any = self._origins.get(self.orders[0], self._origins.get(""))
        if not isinstance(first, np.datetime64):
            if first is None or not 9e8 < (seconds := float(first.real) * self.unit + self._epoch(first)) < 4e9:
                return None
            return np.datetime64(round(1000 * seconds), "ms")
        # Clocks count from 1970, and dates with no year lie before 1900.
        dated = self.calendar or self._packing
        year = first.astype("M8[Y]").astype(int) + 1970
        return first + self.ahead if dated and year > 1900 and year != 1970 else None

    def _epoch(self, first: float) -> float:
        """The seconds from 1970 to the day from which a number counts: a spreadsheet's, MATLAB's, or else 1970."""
        return -_DAY * (719_529 if first > 1e5 else 25_569) if self.unit == _DAY else 0.0

    def times(self, frame: pd.DataFrame) -> Array:
        """The time of each row of the next block, NaN where it has none."""
        if self._relief:
            spare, offset = self._relief
            return offset + spare.times(frame) * spare.unit / self.unit
        before, times = self._last, self._own_times(frame)
        if not self.spares:
            return times
        last_row, self._last_row = self._last_row, frame.iloc[-1:]
        if last_row is None:
            return self._run_on(frame, times)
        return self._run_on(pd.concat([last_row, frame]), np.append(before, times))[1:]

    def _run_on(self, frame: pd.DataFrame, times: Array) -> Array:
        """The times; or where they go back and those of a spare column never do, the spare's from now on."""
        back = np.diff(times) < 0
        for column in self.spares if back.any() else ():
            spare = Clock(self.table, [column], self.dt, self.orders[0] if len(self.orders) == 1 else None)
            with suppress(DataError):
                others = spare.times(frame) * spare.unit / self.unit
                if (np.diff(others) >= 0).all():
                    self.table.note(
                        "time-column",
                        f"{self.name} goes back at {self.table.place(frame.index[back.argmax() + 1])}, so the rows "
                        f"were timed by {spare.name}, which runs on. If a new experiment starts there, name the "
                        "first with time= (--time).",
                        about="spare",
                    )
                    first = np.isfinite(times).argmax()
                    self._relief = spare, times[first] - others[first]
                    return others + self._relief[1]
        return times

    def _own_times(self, frame: pd.DataFrame) -> Array:
        if not (self.stated or self._origins):
            self._packing = packing(frame[self.columns[0].key])
            self.stated = bool(self._packing)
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
        whole = cells.dtype.kind in "iu"
        values, unit = (cells.astype(np.int64), "") if whole else self.table.numbers(frame, self.columns[0])
        if not self._origins and len(known := values[np.isfinite(values)].real):
            self._origins[""] = known[0]
            if not self.stated:
                self.unit = seconds_in(unit) or self._guess_unit(known[:100_000])
        return (values.real - self._origins.get("", 0)).astype(float)

    def _guess_unit(self, values: Array) -> float:
        column = self.columns[0]
        dated = bool({"date", "datetime", "datum", "fecha"}.intersection(title_words(column)))
        guess = guess_unit(values, dated)
        self.calendar = guess.date
        if self.table.dt and not guess.date and len(values) > 1:
            return self._unit_beside(self.table.dt, float(np.median(abs(np.diff(values)))))
        unsure = not guess.sure or (bool(column.unit) and not guess.date)
        if self.dt is None and (unsure or guess.reading):
            unit = "has no unit" if column.unit in ("", UNSTATED) else f"is in {column.unit!r}, an unknown unit,"
            self.table.note(
                "time-unit",
                f"{self.name} in {self.table.source} {unit} and was read as {guess.reading or 'seconds'}"
                f"{', though the file cannot tell' * unsure}. If that is wrong, give dt (--dt).",
                misleading=unsure,
            )
        return guess.seconds

    def _unit_beside(self, stated: float, step: float) -> float:
        """The unit of times that have this `step`, in a source that also states a sample time."""
        if unit := next((unit for unit in _UNITS if same_pace(stated, step * unit)), None):
            return unit
        counting = step == 1
        if self.dt is None:
            self.table.note(
                "time-unit",
                f"{self.table.source} states a sample time of {stated:g} s, but {self.name} steps by {step:g}. It was "
                f"read as {'a count of samples' if counting else 'seconds'}. If that is wrong, give dt (--dt).",
                misleading=stated != 1,  # A sample time of 1 is what many programs write when they have none.
            )
        return stated if counting else 1.0

    def _from_stamps(self, frame: pd.DataFrame) -> Array:
        cells = frame[self.columns[0].key]
        readings = stamp_times(unpacked(cells, self._packing) if self._packing else cells, self.orders)
        zones = [column for column in self.columns[1:] if column.kind is Kind.TEXT]
        paired = len(self.columns) - len(zones) == 2
        if not self._origins and len(first_cell := frame[self.columns[int(paired)].key][:100].dropna()):
            named = sum(ZONES.get(frame[column.key].iloc[0], 0) for column in zones)
            self.ahead = zone_ahead(first_cell.iloc[0], self.orders) or np.timedelta64(named, "h")
        if paired:
            of_day = stamp_times(frame[self.columns[1].key], self.orders[:1]).popitem()[1]
            midnight = of_day.astype("M8[D]")
            # 24:00 ends the day beside it, and a zone may move a clock into the day before.
            midnight[abs(midnight - _FIRST_DAY) <= np.timedelta64(1, "D")] = _FIRST_DAY
            readings = {order: days + (of_day - midnight) for order, days in readings.items()}
        for column in zones:
            ahead = frame[column.key].astype(object).map(ZONES).fillna(0).to_numpy(int).astype("m8[h]")
            readings = {order: stamps - ahead for order, stamps in readings.items()}
        unread = {order: np.isnat(stamps).sum() for order, stamps in readings.items()}
        times = {}
        for order in (order for order in readings if unread[order] == min(unread.values())):
            stamps = readings[order]
            origin = self._origins.setdefault(order, stamps[np.isnat(stamps).argmin()])
            yearless = origin.astype("M8[Y]") == _LEAP_DAY.astype("M8[Y]")
            times[order] = self._through_years(stamps, origin) if yearless else _seconds(stamps, origin)
        order = self._settle(times, frame)
        known = np.isfinite(times[order])
        if known.any() and not paired:
            first = self._cell(frame, frame.index[known.argmax()]).strip()
            scale = 60 if self._minutes_first and re.fullmatch(r"\d+:\d\d", first) else 1
            times[order] /= scale
            origin = self._origins[order].astype("M8[ns]").astype(float) / 1e9 / scale
            if origin >= 0 and origin + times[order][known].max() < _DAY:
                self.calendar = False
                times[order][known] = self._unwrapped(times[order][known], origin, first.count(":") == 1)
        return times[order]

    def _through_years(self, stamps: Array, origin: Any) -> Array:
        """Stamps with no year start again each January. The 29th of February is there only if a stamp says so."""
        days = _seconds(stamps, _LEAP_DAY) / _DAY
        leap = self._leap or bool(((days > 0) & (days < 1)).any())
        self._leap = leap and len(self.orders) == 1
        skipped = 0 if leap else (days >= 1) - float(_seconds(origin, _LEAP_DAY) >= _DAY)
        times = _seconds(stamps, origin) - _DAY * skipped
        known = np.isfinite(times)
        times[known] = np.unwrap(np.append(self._last, times[known]), period=(365 + leap) * _DAY)[1:]
        return times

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
