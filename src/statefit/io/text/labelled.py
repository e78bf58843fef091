"""Lines that name each reading, as a board prints them to a serial monitor: `12:00:01.250 -> duty:40 temp:21.5`."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from itertools import islice

import pandas as pd

from statefit.basics.errors import DataError
from statefit.io import limits
from statefit.io.cells import Kind, decimal_mark, kind_of
from statefit.io.table import Column, Table
from statefit.io.units import is_unit, split_unit

Lines = Callable[[], Iterator[tuple[int, str, float]]]
"""Gives each line of a file, with its number and the share of the file that has been read."""

_STAMP = r"(?P<stamp>(?:\d{1,4}[-/.]\d\d?[-/.]\d{1,4}[ T_])?\d\d?:\d\d:\d\d(?:[.,:]\d+)?(?: ?[AP]M|Z|[-+]\d\d:?\d\d)?)"
ARROW = re.compile(rf"^\[?{_STAMP}(?:\] *(?:-?> ?)?| *-?> ?)", re.MULTILINE)
"""The stamp that a monitor puts before each line, in brackets or with an arrow."""
_START = re.compile(rf"\W{{0,3}}{_STAMP}")
_READING = re.compile(
    r"(?<![\w.])(?P<name>[^\W\d][\w.]{0,60}(?: [\w.]{1,30}){0,3}?(?: ?[(\[][^()\[\]]{1,12}[)\]])?)"
    r"\"?\s{0,9}[:=]\s{0,20}"
    r"(?P<value>[-+]?(?:\d+(?:[.,]\d+)?\.?|\.\d+)(?:[eE][-+]?\d+)?(?![\d:])|(?i:-?inf|nan|ovf|on|off|true|false)\b)"
    r"(?: ?(?P<unit>[*°]?[^\W\d_]{1,7}(?:/[^\W_]{1,4})?|%|°)(?!\w|\s*[:=(\[]))?"
)
_HEAD_LINES = 5000
_STAMP_KEY = ""  # which no label is


def is_labelled(sample: Sequence[str]) -> bool:
    """Whether most of these lines have labelled readings, and no numbers beside them as a table's row has."""

    def labelled(line: str) -> bool:
        rest, count = _READING.subn(",", line[start.end() :] if (start := _START.match(line)) else line)
        return min(count, 2) > sum(kind_of(cell) is Kind.NUMBER for cell in re.split(r"[,;\t|]", rest))

    return 2 * sum(map(labelled, sample)) > max(len(sample), 2)


def _readings(line: str) -> tuple[str, dict[str, tuple[str, str]]]:
    """A line's stamp, if it has one, and each label's value and unit. A label that comes again is numbered."""
    start = _START.match(line)
    at = start.end() if start else 0
    found: dict[str, tuple[str, str]] = {}
    counts: dict[str, int] = {}
    while reading := _READING.search(line, at):
        name, value, unit = reading.groups("")
        unit = unit.replace("*", "°")
        unit, at = (unit, reading.end()) if unit and is_unit(unit) else ("", reading.end("value"))
        counts[name] = count = counts.get(name, 0) + 1
        found[f"{name} {count}" if count > 1 else name] = value, unit
    return start["stamp"] if start else "", found


def labelled_table(source: str, lines: Lines, decimal: str | None) -> Table:
    """A column for each label in the first lines. A sample may take several lines: it ends when a label comes again."""
    first = []
    counts: Counter[str] = Counter()
    for _, line, _ in islice(lines(), _HEAD_LINES):
        first.append(_readings(line))
        counts.update(first[-1][1].keys())
        limits.check_columns(len(counts), source)
    units = {name: unit for _, found in first for name, (_, unit) in found.items()}
    stamped = 2 * sum(bool(stamp and found) for stamp, found in first) > sum(bool(found) for _, found in first)
    # Labels of every sample say where one starts; the others, such as settings, belong to the sample that follows.
    most = max(counts.values(), default=0)
    usual = {name for name, count in counts.items() if 2 * count > most}
    names = [_STAMP_KEY] * stamped + sorted(counts, key=lambda name: name not in usual)

    def samples() -> Iterator[tuple[int, dict[str, str]]]:
        row: dict[str, str] = {}
        aside: dict[str, str] = {}
        begun = 0
        for number, line, table.done in lines():
            stamp, found = _readings(line)
            values = {name: value for name, (value, _) in found.items()}
            if not (own := usual.intersection(values)):
                aside |= values
                continue
            if not own.isdisjoint(row):
                yield begun, row
                row = {}
            if not row:
                begun, row = number, {_STAMP_KEY: stamp}
            row |= aside | values
            aside = {}
        if row:
            yield begun, row

    def frames(keys: Sequence[int], rows: int) -> Iterator[pd.DataFrame]:
        chosen, source = [names[key] for key in keys], samples()
        while block := [(line, [row.get(name, "") for name in chosen]) for line, row in islice(source, rows)]:
            numbers, cells = zip(*block, strict=True)
            yield pd.DataFrame(list(cells), list(numbers), list(keys), dtype=object)

    if not counts:
        raise DataError(f"{source} has no readings in its first lines. Check that the capture finished.")
    columns = [
        Column(j, Kind.NUMBER, (name,), units[name] or split_unit(name)[1])
        if name in units
        else Column(j, Kind.STAMP, ("clock",))
        for j, name in enumerate(names)
    ]
    table = Table(source, columns, pd.DataFrame(), frames, "line", sparse=True)
    table.head = next(frames(range(len(names)), 300))
    table.decimal = decimal or decimal_mark(table.head.to_numpy().ravel()) or "."
    return table
