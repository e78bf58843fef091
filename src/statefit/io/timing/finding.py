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
from statefit.io.timing.stamps import ZONES, is_clock
from statefit.io.units import seconds_in, split_unit

_TIME_WORDS = {
    *("time", "times", "timestamp", "datetime", "date", "elapsed", "epoch", "uptime", "runtime", "tout"),
    *("zeit", "zeitstempel", "datum", "temps", "tiempo", "tempo", "fecha", "tijd", "tid", "czas", "время"),
    *("时间", "時間", "時刻"),
}


def title_words(column: Column) -> list[str]:
    """The words of a column's name: 'elapsedTime_ms (s)' has elapsed, time and ms."""
    name = split_unit(tidy(column.titles[0]))[0] if column.titles else ""
    return re.findall(r"[^\W\d_]+", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name).casefold())


def stated_unit(column: Column) -> float | None:
    """The seconds in the unit that stands under, behind or in the column's name."""
    name = [] if title_words(column) in (["h"], ["d"]) else title_words(column)  # more often a height or a distance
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


def _rank(table: Table, column: Column) -> int:
    """How surely a column of numbers is the time: 0 for not at all. T may be a temperature that rises."""
    words, first = title_words(column), column is next(c for c in table.columns if c.kind is Kind.NUMBER)
    named, hinted = bool(_TIME_WORDS.intersection(words)), _hinted(column, first)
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
    sure = column.titles[:1] == ("t",) or (first and words != ["s"] and stated_unit(column))
    if (named and (first or len(moves) == len(steps))) or ((named or hinted) and even) or (hinted and sure):
        return 2 + named
    counter = np.median(abs(moves)) == 1 and (steps % 1 == 0).all()
    return int(not column.titles and even and not counter and len(steps) > 8)


def time_columns(table: Table, column: Column | None, taken: Collection[Column]) -> list[Column]:
    """The time in `column`, or else in the column that best looks like it and is not `taken`. Empty if none does."""
    stamps = [column for column in table.columns if column.kind is Kind.STAMP]
    clocks = [c for c in stamps if table.head[c.key].dtype.kind == "m" or table.head[c.key].map(is_clock).any()]
    if (column := column or table.time) is None:
        ranks = {c: _rank(table, c) for c in table.columns if c.kind is Kind.NUMBER and c not in taken}
        moving = [c for c in stamps if table.head[c.key].nunique() > 0.9 * len(table.head)]
        top = max(ranks.values(), default=0)
        best = [c for c, rank in ranks.items() if rank == top > 0]
        # A date that hardly changes labels the run; it does not time the samples.
        coarse = [c for c in stamps if not _whole_days(table.head[c.key]) or table.head[c.key].nunique() > 3]
        coarse.sort(key=lambda c: table.head[c.key].nunique() == 1)
        found = moving or [c for c in best if ranks[c] > 1 and _head_steps(table, c).all()] or coarse or best
        if not found:
            for column in table.columns:
                if column.kind is Kind.TEXT and _TIME_WORDS.intersection(title_words(column)):
                    table.note(
                        "time-column",
                        f"{table.name(column)!r} in {table.source} holds no stamps that can be read, so the "
                        "rows were taken as even, oldest first. Write stamps like 2024-01-31 13:45:00.",
                    )
            return []
        column = found[0]
        if ranks.get(column) == 1:
            table.note(
                "time-column",
                f"In {table.source}, {table.name(column)} rises evenly, so it was taken for time, in seconds "
                "unless dt is given. If it is not, pass time=False (--no-time).",
            )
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
    timed = [(place, c) for place, c in enumerate(table.columns) if _TIME_WORDS.intersection(title_words(c))]
    timed = [
        (place, c) for place, c in timed if c.kind is Kind.STAMP or (c.kind is Kind.NUMBER and _rank(table, c) > 1)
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
