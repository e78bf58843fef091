"""The rows above a block of numbers: which hold names, which units, and what else they call each column."""

from __future__ import annotations

import re
from collections.abc import Callable, Sequence
from typing import Any

from statefit.io.cells import Kind, as_title, kind_of
from statefit.io.table import folded
from statefit.io.units import UNSTATED, is_unit, seconds_in, split_unit

Row = Sequence[Any]
COMMENT = re.compile(r"\s*(#+|%+|//|!)\s*")
VALUES = (Kind.NUMBER, Kind.STAMP)
_PLAIN_ROWS = 8
_CAPTIONED_ROWS = 40
_NAME_CAPTION = re.compile(r"((channel|signal|tag|variable) ?)?names?:?")


class Header:
    """The header above row `start`. `cells_of` gives a row's cells as titles; `valued` are the columns of values.

    titles: the rows that name columns, the one of names first.
    misfit: the index and the length of a row of names that is too short for the columns.
    """

    def __init__(
        self, cells_of: Callable[[int], Row], rows: Sequence[Row], start: int, kinds: list[Kind], valued: list[int]
    ) -> None:
        self.kinds, self.valued, self.width = kinds, valued, len(kinds)
        self.titles: list[list[str]] = []
        self.misfit: tuple[int, int] | None = None
        self._units: list[str] = []
        self._times: dict[int, str] = {}
        if self._captioned([[*map(as_title, row)] for row in rows[max(start - _CAPTIONED_ROWS, 0) : start]]):
            return
        if found := self._nearest(cells_of, rows, start):
            names, units = self._names_and_units([[cell for cell in cells if cell] for _, cells in found])
            line, cells = found[names]
            apart = not any(map(as_title, rows[line + 1])) or COMMENT.match(as_title(rows[line][0]))
            if apart and len(cells) > valued[-1] and not any(cells[j] for j in valued[len(valued) // 2 :]):
                return  # A sheet's title or remark, over columns that have no names.
            if len(cells) > valued[-1]:
                self.titles = [cells, *(other for _, other in found if other is not cells)]
                self._units = [] if units is None else found[units][1]
            else:
                self.misfit = line, len(cells)

    def over(self, j: int) -> tuple[tuple[str, ...], str]:
        """The titles of a column, its name first, and its unit."""
        own = tuple(row[j] for row in self.titles if j < len(row) and row[j])
        if j in self._times:
            return ("time", *own), self._times[j]
        unit = self._units[j] if j < len(self._units) else ""
        name, bracketed = split_unit(unit)
        unit = (name if bracketed == "None" else bracketed or unit) or (split_unit(own[0])[1] if own else "")
        return own, "" if unit == "-" else unit

    def _captioned(self, rows: list[list[str]]) -> bool:
        """Take a header whose rows each have a caption, such as Name or Unit, over each column of times."""
        first = self.valued[0]
        rows = [row for row in rows if len(row) > self.valued[-1] and kind_of(row[first]) is Kind.TEXT]
        named = [k for k, row in enumerate(rows) if _NAME_CAPTION.fullmatch(folded(row[first]))]
        if not named or first or len(self.valued) < 2:
            return False
        rows = rows[named[-1] :]
        times = [j for j in self.valued if 2 * sum(row[j] == row[first] for row in rows) > len(rows)]
        captions = [folded(row[first]) for row in rows]
        units = next((row for row, caption in zip(rows, captions, strict=True) if caption.rstrip("s:") == "unit"), [])
        paces = [split_unit(row[j])[1] for row in rows for j in times if re.match(r"sampl|time|period", folded(row[j]))]
        pace = next(filter(seconds_in, paces), UNSTATED)
        # A title such as 'Name, Tank 4' may stand above a plain header, whose first cell is then no caption.
        if not all(rows[0][j] for j in self.valued) or (len(times) < 2 and pace == UNSTATED and not units):
            return False
        self.titles = [rows[0], *([c if kind_of(c) is Kind.TEXT else "" for c in row] for row in rows[1:])]
        self._units = units
        self._times = {j: pace if self.kinds[j] is Kind.NUMBER else "" for j in times}
        return True

    def _nearest(self, cells_of: Callable[[int], Row], rows: Sequence[Row], start: int) -> list[tuple[int, list[str]]]:
        """The rows just above the block with a cell for most columns, and their indices. Nearest first."""
        found: list[tuple[int, list[str]]] = []
        halved = found.copy()
        for i in reversed(range(max(start - _PLAIN_ROWS, 0), start)):
            if len(rows[i]) < self.width and set(map(kind_of, rows[i])) <= set(VALUES):
                continue  # A capture began in the middle of a line.
            cells = [as_title(cell) for cell in cells_of(i)]
            if cells and (mark := COMMENT.match(cells[0])) and cells[0] != "%":
                cells[0] = cells[0][mark.end() :]
            titled = sum(j < len(cells) and bool(re.search(r"[\w%°]", cells[j])) for j in self.valued)
            spanning = titled and len(cells) >= self.width
            if 2 * titled > len(self.valued) or (spanning and (not found or _are_units([*filter(None, cells)]))):
                found.append((i, cells))
            elif found and titled:
                break
            elif 2 * titled == len(self.valued) and i == start - 1 and not mark:
                halved = [(i, cells)]  # as above numbers that were split at their decimal commas
        return found or halved

    def _names_and_units(self, rows: list[list[str]]) -> tuple[int, int | None]:
        """Which of these rows, the nearest first, hold the names and the units."""
        for k, cells in enumerate(rows[:4][:-1]):
            united = _are_units(cells) or (cells[0] in ("s", "ms") and not k)
            if united and folded(cells[0]) not in ("t", "time") and len(set(rows[k + 1])) >= min(self.width, 2):
                return k + 1, k
        fullest = [min(len(set(cells)), self.width - self.kinds.count(Kind.EMPTY)) for cells in rows[:2]]
        worded = len(rows) > 1 and Kind.NUMBER not in map(kind_of, rows[1])
        return int(worded and fullest[1] > fullest[0] + 1), None


def _are_units(cells: list[str]) -> bool:
    """Whether half the cells are units, or they begin with the units of a stamp and a record number."""
    return 2 * sum(map(is_unit, cells)) >= len(cells) or cells[:2] == ["TS", "RN"]
