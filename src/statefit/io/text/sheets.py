"""Excel and OpenDocument workbooks."""

from __future__ import annotations

import datetime
import warnings
from collections.abc import Iterator, Sequence
from pathlib import Path

import pandas as pd

from statefit.basics.errors import DataError, choices
from statefit.io.table import Table
from statefit.io.text.layout import HEAD_ROWS, Layout


def workbook_table(path: Path, wanted: Sequence[str | int], sheet: str | None, decimal: str | None) -> Table:
    """The given sheet, or else the longest that has the wanted columns."""
    with (
        warnings.catch_warnings(action="ignore", category=DeprecationWarning),  # pandas' own call of calamine
        path.open("rb") as file,
        pd.ExcelFile(file, engine="calamine") as book,
    ):
        names = book.sheet_names
        if sheet is not None and sheet not in names:
            raise DataError(f"{path.name} has no sheet {sheet!r}. {choices(sheet, names)}")
        sheets = pd.read_excel(book, names if sheet is None else [sheet], header=None, dtype=object, na_filter=False)
    tables, errors = {}, []
    for name, cells in sorted(sheets.items(), key=lambda item: -len(item[1])):
        try:
            table = _sheet_table(cells, path.name if len(names) == 1 else f"{path.name}, sheet {name!r}", decimal)
            for column in wanted:
                table.find(column)
            tables[name] = table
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


def _cell(value: object) -> object:
    """Dates and durations as the text that the stamp reader takes; a spreadsheet's error as a bad value."""
    if isinstance(value, datetime.timedelta):
        minutes, seconds = divmod(round(value.total_seconds(), 6), 60)
        return f"{minutes // 60:.0f}:{minutes % 60:02.0f}:{seconds:09.6f}"
    if isinstance(value, datetime.date | datetime.time):
        return str(value)
    return value.strip() if isinstance(value, str) else value


def _sheet_table(cells: pd.DataFrame, source: str, decimal: str | None) -> Table:
    rows = [[_cell(value) for value in row] for row in cells.to_numpy().tolist()]
    layout = Layout(rows[:HEAD_ROWS], source)
    body = rows[layout.start :]

    def blocks(keys: Sequence[int], _: int) -> Iterator[pd.DataFrame]:
        frame = pd.DataFrame(body, index=range(layout.start + 1, len(rows) + 1))
        yield layout.sift(table, frame, body.__getitem__, last=True)[list(keys)]

    table = layout.table(blocks, "row", decimal)
    return table
