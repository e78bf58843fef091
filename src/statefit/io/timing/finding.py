"""Which of a table's columns hold the time."""

from __future__ import annotations

import re
from bisect import bisect
from collections.abc import Collection, Iterator, Sequence
from dataclasses import replace

import numpy as np
import pandas as pd

from statefit.basics.arrays import Array
from statefit.io.cells import Kind, Unreadable, numbers, tidy
from statefit.io.table import Column, Table
from statefit.io.timing.counts import guess_unit
from statefit.io.timing.stamps import DATE_ORDERS, ZONES, is_clock, stamp_times
from statefit.io.units import seconds_in, split_unit

_TIME_WORDS = {
    *("time", "times", "timestamp", "datetime", "date", "elapsed", "epoch", "uptime", "runtime", "tout"),
    *("zeit", "zeitstempel", "datum", "temps", "tiempo", "tempo", "fecha", "tijd", "tid", "czas", "время"),
    *("时间", "時間", "時刻"),
}
_SPARES = 4  # other clocks that are read beside the chosen one


def title_words(column: Column) -> list[str]:
    """The words of a column's name: 'elapsedTime_ms (s)' has elapsed, time and ms."""
    name = split_unit(tidy(column.titles[0]))[0] if column.titles else ""
    return re.findall(r"[^\W\d_]+", re.sub(r"(?<=[a-z])(?=[A-Z])|(?<=[A-Z])(?=[A-Z][a-z]{2})", " ", name).casefold())


def name_parts(column: Column) -> frozenset[str]:
    """The words and the numbers of a column's name."""
    name = split_unit(tidy(column.titles[0]))[0] if column.titles else ""
    return frozenset((*title_words(column), *re.findall(r"\d+", name)))


def own_marks(time: Column) -> frozenset[str]:
    """What a time's name says of the signals that it is for: 'time_slow' has slow, and 't2' has 2."""
    return frozenset(part for part in name_parts(time) - _TIME_WORDS - {"t"} if not seconds_in(part))


def stated_unit(column: Column) -> float | None:
    """The seconds in the unit that stands under, behind or in the column's name."""
    name = [] if title_words(column) in (["h"], ["d"]) else title_words(column)  # more often a height or a distance
    words = [column.unit, *re.findall(r"\w+", column.unit), *reversed(name)]
    return next(filter(None, map(seconds_in, words)), None)


def _head_values(table: Table, column: Column) -> Array:
    """The first numbers of a column; or its first stamps, as seconds."""
    cells = table.head[column.key]
    if column.kind is Kind.STAMP:
        readings = [stamps[~np.isnat(stamps)] for stamps in stamp_times(cells, DATE_ORDERS).values()]
        seconds = [(stamps - stamps[:1]) / np.timedelta64(1, "s") for stamps in readings]
        return max(seconds, key=lambda times: (len(times), -abs(times).max(initial=0)))
    try:
        # A total or a repeated header must not disqualify the column.
        values = numbers(cells[cells.astype(str).str.match(r"\W*\d", na=False)], table.decimal or ".")[0].real
    except Unreadable:
        return np.empty(0)
    return values[np.isfinite(values)]


def _head_steps(table: Table, column: Column) -> Array:
    return np.diff(_head_values(table, column))


def _head_seconds(table: Table, column: Column) -> Array:
    """The first times of a column, in the unit that it would be read in."""
    values = _head_values(table, column)
    if column.kind is Kind.STAMP or not len(values):
        return values
    return values * (stated_unit(column) or guess_unit(values, False).seconds)


def head_step(table: Table, column: Column) -> float:
    """The usual step of a column's first times, in seconds; NaN if they do not move."""
    steps = abs(np.diff(_head_seconds(table, column)))
    return float(np.median(steps[steps > 0])) if steps.any() else np.nan


def same_pace(step: float, other: float) -> bool:
    """Whether two steps are one, but for jitter and rounding."""
    return abs(step - other) <= 0.1 * step


def _hinted(column: Column, first: bool) -> bool:
    """Whether the name or the unit is one that time may have. `first` says that no numbers stand to the left."""
    words = title_words(column)
    return (
        words in (["t"], ["ts"], ["x", "axis"], ["x", "value"])
        or words[-1:] == ["t"] == [column.group[-1:]]
        or (stated_unit(column) is not None and (first or words[:1] == ["t"] or len(words) == 1))
    ) and (not column.unit or seconds_in(column.unit) is not None)


def may_be_time(column: Column, first: bool = False) -> bool:
    """Whether the column may be the time, by its kind and its name alone."""
    named = bool(_TIME_WORDS.intersection(title_words(column)))
    return column.kind is Kind.STAMP or (column.kind is Kind.NUMBER and (named or _hinted(column, first)))


def is_plain_time(column: Column) -> bool:
    """Whether the name says time, and nothing of its unit."""
    return may_be_time(column) and not _may_be_temperature(column) and not stated_unit(column)


def _may_be_temperature(column: Column) -> bool:
    """Whether it has a name such as T, T1, Ts, T_min or t_out, and no unit to say that it is a time."""
    words = title_words(column)
    if column.unit or not (words[:1] == ["t"] or column.titles[:1] == ("Ts",)):
        return False
    return column.titles[0].startswith("T") or (len(words) > 1 and not stated_unit(column))


def time_rank(table: Table, column: Column, hinted: bool = False) -> int:
    """How surely a column of numbers is the time: 0 for not at all, and 1 where only its even rise says so.

    hinted: whether something besides its own name suggests it.
    """
    words, first = title_words(column), column is next(c for c in table.columns if c.kind is Kind.NUMBER)
    named, hinted = bool(_TIME_WORDS.intersection(words)), hinted or _hinted(column, first)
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
    if not named and _may_be_temperature(column):
        return int(even)
    plain_t = column.titles[:1] == ("t",)
    sure = plain_t or (first and words != ["s"] and stated_unit(column))
    if (named and (first or len(moves) == len(steps))) or ((named or hinted) and even) or (hinted and sure):
        return 2 + (named or plain_t)
    counter = np.median(abs(moves)) == 1 and (steps % 1 == 0).all()
    return int(not column.titles and even and not counter and len(steps) > 8)


def _candidates(table: Table, taken: Collection[Column]) -> dict[Column, int]:
    """The columns of numbers that may be the time, with their ranks. The likeliest comes first."""
    ranks = {c: time_rank(table, c) for c in table.columns if c.kind is Kind.NUMBER and c not in taken}
    # A sample time that the file states is surer than a column that merely rises.
    found = [c for c, rank in ranks.items() if rank > bool(table.dt)]
    return {c: ranks[c] for c in sorted(found, key=lambda c: (-ranks[c], not stated_unit(c)))}


def _belied(table: Table, column: Column, stamps: Column) -> bool:
    """Whether coarse stamps show that a count beside them is in another unit than it seems to be."""
    counted, stamped = np.diff(_head_seconds(table, column)), _head_steps(table, stamps)
    ticks = abs(stamped[stamped != 0])
    if len(ticks) < 3 or ticks.max() > 3 * ticks.min() or len(counted) != len(stamped):
        return False
    return not 0.5 < np.median(abs(counted)) / np.mean(abs(stamped)) < 2


def _likeliest(table: Table, stamps: list[Column], taken: Collection[Column]) -> Column | None:
    """The column that best looks like the time, with a note if the choice is a guess."""
    if moving := [c for c in stamps if table.head[c.key].nunique() > 0.9 * len(table.head)]:
        return moving[0]
    ranks = _candidates(table, taken)
    best = [c for c, rank in ranks.items() if rank == max(ranks.values())]
    # A date that hardly changes labels the run; it does not time the samples.
    coarse = [c for c in stamps if not _whole_days(table.head[c.key]) or table.head[c.key].nunique() > 3]
    coarse.sort(key=lambda c: table.head[c.key].nunique() == 1)
    fine = [c for c in best if ranks[c] > 1 and _head_steps(table, c).all()]
    found = [c for c in fine if not (coarse and _belied(table, c, coarse[0]))] or coarse or best
    if not found:
        for column in table.columns:
            if column.kind is Kind.TEXT and _TIME_WORDS.intersection(title_words(column)):
                table.note(
                    "time-column",
                    f"{table.name(column)!r} in {table.source} holds no stamps that can be read, so the "
                    "rows were taken as even, oldest first. Write stamps like 2024-01-31 13:45:00.",
                )
        return None
    column = found[0]
    peers = [c for c in found[1:] if c in ranks and bool(stated_unit(c)) == bool(stated_unit(column))]
    if rival := next((c for c in peers if not same_pace(head_step(table, column), head_step(table, c))), None):
        table.note(
            "time-column",
            f"In {table.source}, {table.name(column)!r} was taken for the time, but {table.name(rival)!r} looks as "
            "much like it and has another step. Name the right one with time= (--time).",
            misleading=True,
        )
    elif ranks.get(column) == 1:
        table.note(
            "time-column",
            f"In {table.source}, {table.name(column)} rises evenly, so it was taken for time, in seconds "
            "unless dt is given. If it is not, pass time=False (--no-time).",
        )
    return column


def spare_times(table: Table, time: list[Column], taken: Collection[Column]) -> list[Column]:
    """Other columns that keep pace with `time` in the first rows. One may run on where `time` starts again."""
    stamps = [c for c in table.columns if c.kind is Kind.STAMP]
    counts = [c for c, rank in _candidates(table, [*taken, *time]).items() if rank > 1]
    others = [c for c in stamps + counts if c not in time and table.head[c.key].nunique() > 0.9 * len(table.head)]
    # Of a date and a clock, the clock has the step.
    step = head_step(table, [c for c in time if c.kind is not Kind.TEXT][-1]) if others else np.nan
    return [c for c in others[:_SPARES] if same_pace(step, head_step(table, c))]


def time_columns(table: Table, column: Column | None, taken: Collection[Column]) -> list[Column]:
    """The time in `column`, or else in the column that best looks like it and is not `taken`. Empty if none does."""
    stamps = [column for column in table.columns if column.kind is Kind.STAMP]
    clocks = [c for c in stamps if table.head[c.key].dtype.kind == "m" or table.head[c.key].map(is_clock).any()]
    if (column := column or table.time or _likeliest(table, stamps, taken)) is None:
        return []
    # A date in one column and the time of day in another are one stamp.
    days = [c for c in stamps if c not in clocks and _whole_days(table.head[c.key])]
    pair = [column if column in group else group[0] for group in (days, clocks) if group]
    found = pair if len(pair) == 2 and column in pair else [column]
    return found + [c for c in table.columns if column.kind is Kind.STAMP and names_zones(table, c)][:1]


def names_zones(table: Table, column: Column) -> bool:
    """Whether the column gives each stamp's zone, such as CEST."""
    return column.kind is Kind.TEXT and bool(table.head[column.key].isin(ZONES).mean() > 0.9)


def part_by_own_times(table: Table) -> None:
    """Where each signal has a time column to its left, and their stamps differ, make each a series of its own."""
    timed = [(place, c) for place, c in enumerate(table.columns) if {*_TIME_WORDS, "t"}.intersection(title_words(c))]
    timed = [
        (place, c) for place, c in timed if c.kind is Kind.STAMP or (c.kind is Kind.NUMBER and time_rank(table, c) > 1)
    ]

    def manner(column: Column) -> tuple[object, ...]:
        return column.kind, _TIME_WORDS.intersection(title_words(column)), column.unit, stated_unit(column)

    twins = [(place, c) for place, c in timed if manner(c) == manner(timed[0][1])]
    places, clocks = [place for place, _ in twins], [column for _, column in twins]
    if (np.diff(places) == 1).any() or places[-1:] == [len(table.columns) - 1]:
        return
    spellings = [tuple(table.head[clock.key]) for clock in clocks]
    if len(set(spellings)) < 2:
        return
    whole, firsts = replace(table), [spellings.index(spelling) for spelling in spellings]
    table.columns = [replace(c, series=firsts[max(bisect(places, j) - 1, 0)]) for j, c in enumerate(table.columns)]

    def part(columns: Sequence[Column], _: bool) -> Table:
        time = table.columns[places[columns[0].series]]

        def blocks(keys: Sequence[int], rows: int) -> Iterator[pd.DataFrame]:
            for frame in whole.blocks(keys, rows):  # A slower signal's cells end sooner.
                yield frame[frame[time.key].notna() & ~frame[time.key].isin(["", b""])] if time.key in keys else frame

        return replace(whole, columns=table.columns, blocks=blocks, time=time)

    table.part = part


def _whole_days(cells: pd.Series) -> bool:
    return not cells.astype(str).str.contains(r"(?<![\d:])(?!0?0:00(?::00)?(?![:\d]))\d+:\d\d", na=False).any()
