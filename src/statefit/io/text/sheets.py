"""Excel and OpenDocument workbooks."""

from __future__ import annotations

import datetime
import re
import warnings
import zipfile
from collections.abc import Callable, Iterator, Sequence
from itertools import groupby, islice
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from statefit.basics.errors import DataError, choices
from statefit.io import limits
from statefit.io.table import Table
from statefit.io.text.layout import HEAD_ROWS, Layout

_FILLED = re.compile(rb'<(?:\w+:)?c r="([A-Z]+)(\d+)"[^>/]*>')


def workbook_table(path: Path, sheet: str | None, decimal: str | None, finish: Callable[[Table], Table]) -> Table:
    """The given sheet, or else the longest that `finish` takes: it raises a DataError if columns are missing."""
    from python_calamine import CalamineWorkbook

    _check_extent(path)
    with path.open("rb") as file:
        book = CalamineWorkbook.from_filelike(file)
    names = book.sheet_names
    if sheet is not None and sheet not in names:
        raise DataError(f"{path.name} has no sheet {sheet!r}. {choices(sheet, names)}")
    # The warning is of a default that does not matter here, and whose keyword older versions lack.
    with warnings.catch_warnings(action="ignore", category=DeprecationWarning):
        sheets = {name: _rows(book.get_sheet_by_name(name)) for name in (names if sheet is None else [sheet])}
    tables, errors = {}, []
    for name, cells in sorted(sheets.items(), key=lambda item: -len(item[1])):
        try:
            source = path.name if len(names) == 1 else f"{path.name}, sheet {name!r}"
            tables[name] = finish(_sheet_table(cells, source, decimal))
        except DataError as error:
            errors.append(error)
    if not tables:
        raise errors[0]
    table, *others = tables.values()
    if any(len(other.head) > 10 for other in others):
        table.note(
            "other-sheets", f"Only {table.source} was read, of {list(tables)}. Choose another with sheet= (--sheet)."
        )
    return table


def _check_extent(path: Path) -> None:
    """Refuse a sheet with a cell too far out. The parser lays out all cells up to it, and dies if memory runs out."""
    if not zipfile.is_zipfile(path):
        return
    with zipfile.ZipFile(path) as archive:
        for member in (name for name in archive.namelist() if re.fullmatch(r"xl/worksheets/[^/]+\.xml", name)):
            with archive.open(member) as file:
                text, columns, rows = file.read(2**22), 0, 0
                # The stated extent is optional, and counts cells that only have a format.
                stated = re.search(rb'<(?:\w+:)?dimension ref="\w+:([A-Z]+)(\d+)"', text[:4096])
                if stated and _column_number(stated[1]) * int(stated[2]) <= limits.SHEET_CELLS:
                    continue
                while cells := _FILLED.findall(text):
                    columns = max(columns, *map(_column_number, {letters for letters, _ in cells}))
                    rows = max(rows, int(cells[-1][1]))
                    if columns * rows > limits.SHEET_CELLS:
                        raise DataError(
                            f"A sheet of {path.name} reaches row {rows:,} and column {columns:,}; the limit is "
                            f"{limits.SHEET_CELLS:,} cells. Delete stray cells far from the table, or save it as CSV."
                        )
                    text = (more := file.read(2**22)) and text[-200:] + more


def _column_number(letters: bytes) -> int:
    return sum((letter - ord("A") + 1) * 26**place for place, letter in enumerate(reversed(letters)))


def _rows(sheet: Any) -> list[list[object]]:
    """A sheet's cells from A1. Empty rows, of which a stray cell makes very many, are one list."""
    rows = sheet.to_python(skip_empty_area=False)
    empty: list[object] = [""] * len(rows[0]) if rows else []
    for i, row in enumerate(rows):
        rows[i] = empty if row == empty else [_cell(value) for value in row]
    return rows


def _cell(value: object) -> object:
    """Dates and durations as the text that the stamp reader takes; a spreadsheet's error as a bad value."""
    if isinstance(value, float):
        return int(value) if value.is_integer() and abs(value) < 2**63 else value
    if type(value) is datetime.date:
        return f"{value} 00:00:00"
    if isinstance(value, datetime.timedelta):
        minutes, seconds = divmod(round(value.total_seconds(), 6), 60)
        return f"{minutes // 60:.0f}:{minutes % 60:02.0f}:{seconds:09.6f}"
    if isinstance(value, datetime.date | datetime.time):
        return str(value)
    return value.strip() if isinstance(value, str) else value


def _sheet_table(rows: list[list[object]], source: str, decimal: str | None) -> Table:
    layout = Layout(rows[:HEAD_ROWS], source)
    # Of a run of empty rows far longer than any outage, only the start is kept.
    numbers: list[int] = []
    for _, run in groupby(range(layout.start, len(rows)), lambda i: id(rows[i])):
        numbers += islice(run, HEAD_ROWS)
    body = [rows[i] for i in numbers]

    def blocks(keys: Sequence[int], _: int) -> Iterator[pd.DataFrame]:
        frame = pd.DataFrame(body, index=np.add(numbers, 1))
        yield layout.sift(table, frame, body.__getitem__, last=True)[list(keys)]

    table = layout.table(blocks, "row", decimal)
    return table
