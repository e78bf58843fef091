"""Finding the block of numbers among titles, comments, names, units and totals, in text or on a sheet."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np
import pandas as pd

from statefit.basics.errors import DataError
from statefit.io.cells import Kind, decimal_mark, kind_of, plain_numbers, spelled, tidy
from statefit.io.table import Column, Table, folded
from statefit.io.units import is_unit, split_unit

Row = Sequence[Any]
HEAD_ROWS = 2000
_FOOT_ROWS = 20
_VALUES = (Kind.NUMBER, Kind.STAMP)
COMMENT = re.compile(r"\s*(#+|%+|//|!)\s*")
_SUMMARY = re.compile(
    r"((grand |sub)?totals?|totale|sum|summe|somme|suma|gesamt|mean|average|avg|mittelwert|moyenne|median"
    r"|min|minimum|max|maximum|count|std|stdev|std\.? ?dev\w*)\b.{0,12}"
)


def typical(rows: Sequence[Any], counts: Callable[[Any], bool]) -> list[Any]:
    """Up to 40 rows that are well past any titles: the last that count, without a possible footer."""
    found: list[Any] = []
    for row in reversed(rows):
        if len(found) < 2 * 40 and counts(row):
            found.append(row)
    return found[len(found) // 8 :][: max(len(found) // 2, 1)]


def _title(cell: object) -> str:
    return " ".join((f"{cell:g}" if isinstance(cell, float) else str(cell)).split())


def _reach(row: Row) -> int:
    """The number of cells up to the last that is not empty."""
    return max((i + 1 for i, cell in enumerate(row) if kind_of(cell) is not Kind.EMPTY), default=0)


class Layout:
    """Where the readings are, judged from the first rows of a file.

    start: the index of the first row of readings.
    kinds: what each column mostly holds.
    lead: the fullest column of numbers. Only rows that have no number there need a closer look.
    `retitle` may split a header row anew, given its index and the columns' kinds.
    """

    def __init__(
        self, rows: Sequence[Row], source: str, retitle: Callable[[int, list[Kind]], Row] | None = None
    ) -> None:
        self.rows, self.source = rows, source
        self.body = typical(rows, lambda row: Kind.NUMBER in map(kind_of, row))
        if not self.body:
            raise DataError(
                f"{source} has no rows of numbers. Check that the export finished, and that each reading "
                "has a cell to itself."
            )
        self.width = Counter(map(len, self.body)).most_common(1)[0][0]
        counts = [Counter(kind_of(row[j]) for row in self.body if j < len(row)) for j in range(self.width)]
        self.kinds = [
            max((*_VALUES, Kind.TEXT), key=count.__getitem__) if count.keys() - {Kind.EMPTY, Kind.BAD} else Kind.EMPTY
            for count in counts
        ]
        self.lead = max(range(self.width), key=lambda j: counts[j][Kind.NUMBER])
        self.valued = [j for j, kind in enumerate(self.kinds) if kind in _VALUES] or [self.lead]
        self.start = self._start()
        self.above = {tuple(row) for row in rows[: self.start]}
        self.header = self._header(retitle or (lambda i, _: rows[i]))

    def _seen(self, row: Row) -> list[Kind]:
        return [kind_of(row[j]) if j < len(row) else Kind.EMPTY for j in range(self.width)]

    def holds_readings(self, row: Row) -> bool:
        """Whether the row is one of the block's, if perhaps with a spoilt cell. Labels sit at the left."""
        seen = self._seen(row)
        filled = [j for j in self.valued if seen[j] is not Kind.EMPTY]
        return bool(filled) and seen[filled[0]] in (self.kinds[filled[0]], Kind.BAD) and not _is_comment(row)

    def _start(self) -> int:
        """Find three flawless rows in a row, then take in the flawed rows of readings just above them."""
        filled = [i for i, row in enumerate(self.rows) if any(cell != "" for cell in row)]

        def whole(i: int) -> bool:
            row = self.rows[i]  # A row of dashes is a rule, or units for columns that have none.
            return len(row) > self.valued[-1] and self.holds_readings(row) and any(str(c).strip("-") for c in row)

        def flawless(i: int) -> bool:
            pairs = zip(self._seen(self.rows[i]), self.kinds, strict=True)
            return whole(i) and all(seen in (kind, Kind.EMPTY, Kind.BAD) for seen, kind in pairs)

        runs = (i for k, i in enumerate(filled) if all(map(flawless, filled[k : k + 3])))
        start = next(runs, self.rows.index(self.body[-1]))
        for i in reversed([i for i in filled if i < start]):
            seen = self._seen(self.rows[i])
            if (whole(i) and (Kind.TEXT not in seen or set(seen) & set(_VALUES))) or self._spoilt(i):
                start = i
            elif not _is_comment(self.rows[i]) and not any(seen[j] in _VALUES for j in self.valued):
                break
        return start + self._numbered(self.rows[start])

    def _spoilt(self, i: int) -> bool:
        """Whether row `i`, under a row of names, is readings but for a first cell such as 'about 12'."""
        if i == 0 or len(self.valued) < 2 or not self._spans(self.rows[i]) or not self._spans(self.rows[i - 1]):
            return False
        (first, *rest), seen, above = self.valued, self._seen(self.rows[i]), self._seen(self.rows[i - 1])
        return (
            bool(re.search(r"\d", str(self.rows[i][first])))
            and all(seen[j] is self.kinds[j] for j in rest)
            and all(above[j] is Kind.TEXT for j in self.valued)
        )

    def _numbered(self, row: Row) -> bool:
        """Whether the row is the 0, 1, 2, ... that pandas writes above columns that have no names."""
        cells = [cell for cell in row if cell != ""]
        counting = len(cells) > 1 and cells == [str(i) for i in range(len(cells))]
        return counting and all("." in str(other[len(row) - 1 :]) for other in self.body)

    def _header(self, retitle: Callable[[int, list[Kind]], Row]) -> list[tuple[int, list[str]]]:
        """The rows just above the block with a cell for most columns, and their indices. Nearest first."""
        found: list[tuple[int, list[str]]] = []
        halved = found.copy()
        for i in reversed(range(max(self.start - 8, 0), self.start)):
            if len(self.rows[i]) < self.width and set(map(kind_of, self.rows[i])) <= set(_VALUES):
                continue  # A capture began in the middle of a line.
            cells = [_title(cell) for cell in retitle(i, self.kinds)]
            if cells and (mark := COMMENT.match(cells[0])) and cells[0] != "%":
                cells[0] = cells[0][mark.end() :]
            titled = sum(j < len(cells) and bool(re.search(r"[\w%°]", cells[j])) for j in self.valued)
            if 2 * titled > len(self.valued) or (titled and len(cells) >= self.width and not found):
                found.append((i, cells))
            elif found and titled:
                break
            elif 2 * titled == len(self.valued) and i == self.start - 1 and not mark:
                halved = [(i, cells)]  # as above numbers that were split at their decimal commas
        return found[:4] or halved

    def _names_and_units(self) -> tuple[int, int | None]:
        """Which rows of the header hold the names and the units."""
        rows = [[cell for cell in cells if cell] for _, cells in self.header]
        for k, cells in enumerate(rows[:-1]):
            united = 2 * sum(map(is_unit, cells)) >= len(cells) or (cells[0] in ("s", "ms") and not k)
            if united and folded(cells[0]) not in ("t", "time") and len(set(rows[k + 1])) >= min(self.width, 2):
                return k + 1, k
        fullest = [min(len(set(cells)), self.width - self.kinds.count(Kind.EMPTY)) for cells in rows[:2]]
        worded = len(rows) > 1 and Kind.NUMBER not in map(kind_of, rows[1])
        return int(worded and fullest[1] > fullest[0] + 1), None

    def table(
        self, blocks: Callable[[Sequence[int], int], Iterator[pd.DataFrame]], row_word: str, decimal: str | None
    ) -> Table:
        """The Table of this layout. Positions count from the first column that is not blank."""
        titles: list[list[str]] = []
        units: list[str] = []
        hint = ""
        if self.header:
            names, unit_row = self._names_and_units()
            line, cells = self.header[names]
            if len(cells) > self.valued[-1]:
                titles = [cells, *(other for _, other in self.header if other is not cells)]
                units = [] if unit_row is None else self.header[unit_row][1]
                self.width = max(self.width, _reach(cells))
            else:
                hint = (
                    f" {row_word.capitalize()} {line + 1} was not taken for names: it has {len(cells)} cells "
                    f"above {self.valued[-1] + 1} columns. Name every column; if numbers have decimal "
                    "commas, separate them with semicolons."
                )
        columns: list[Column] = []
        for j, kind in enumerate(self.kinds + [Kind.EMPTY] * (self.width - len(self.kinds))):
            own = tuple(row[j] for row in titles if j < len(row) and row[j])
            unit = units[j] if j < len(units) else ""
            unit = split_unit(unit)[1] or unit or (split_unit(own[0])[1] if own else "")
            if columns or own or kind is not Kind.EMPTY or any(self.rows[self.start][j : j + 1]):
                columns.append(Column(j, kind, own, "" if unit == "-" else unit))
        while not columns[-1].titles and columns[-1].kind is Kind.EMPTY and titles:
            columns.pop()
        first = [row for row in self.rows[self.start : self.start + 300] if len(row) > self.valued[-1]]
        head = pd.DataFrame([[*row, *[""] * self.width][: self.width] for row in first], dtype=object)
        decimal = decimal or decimal_mark(cell for row in (*first[:10], *self.body) for cell in row)
        table = Table(self.source, columns, head, blocks, row_word, decimal, self._stated_step(), hint)
        if hint:
            table.note("unnamed-columns", f"In {self.source}, the header does not match the numbers.{hint}")
        return table

    def _stated_step(self) -> float | None:
        """The sample time in an instrument's preamble: under 'Increment', or beside such as 'Delta_X'."""
        for i, row in enumerate(self.rows[: self.start]):
            for j, cell in enumerate(row):
                label = folded(str(cell))
                beside = row[j + 1 : j + 2] if label in ("delta_x", "sample interval") else []
                for value in self.rows[i + 1][j : j + 1] if label == "increment" else beside:
                    step, unit = spelled(tidy(value).replace(",", "."), ".") or (0, "")
                    if step > 0 and unit in ("", "s"):
                        return step
        return None

    def sift(self, table: Table, frame: pd.DataFrame, row_at: Callable[[int], Row], last: bool) -> pd.DataFrame:
        """A block without blank rows, remarks and repeated headers; if it is the last, without totals."""
        keep, bare = np.ones(len(frame), bool), np.zeros(len(frame), bool)
        unsure = np.isnan(plain_numbers(frame[self.lead], table.decimal or "."))
        for i in np.flatnonzero(unsure).tolist():
            row = row_at(i)
            if not _reach(row):
                keep[i], bare[i] = False, len(row) >= self.width
            elif tuple(row) in self.above:
                keep[i] = False
                table.restarts.append(frame.index[i])
            elif not self.holds_readings(row) and (_is_comment(row) or not self._spans(row)):
                keep[i] = _skipped(table, frame.index[i], row)
        if last:
            tail = np.flatnonzero(keep)[-_FOOT_ROWS:].tolist()
            for i in reversed(tail):
                if not self._is_footer(row := row_at(i)):
                    break
                keep[i] = _skipped(table, frame.index[i], row)
        if bare.any():
            # One or two rows of bare separators are a spreadsheet's spacing. More are samples that were lost.
            bare[len(keep) - keep[::-1].argmax() if last else len(keep) :] = False
            keep |= bare & (2 < bare.sum() < 0.8 * keep.sum())
        return frame if keep.all() else frame[keep]

    def _spans(self, row: Row) -> bool:
        """Whether the row has the block's shape: words in place of readings, not a remark."""
        seen = self._seen(row)
        return _reach(row) <= self.width and all(seen[j] is not Kind.EMPTY for j in self.valued)

    def _is_footer(self, row: Row) -> bool:
        known = {cell for other in (*self.body, *self.rows[self.start : self.start + 1]) for cell in other}
        labelled = any(_SUMMARY.fullmatch(folded(str(cell))) and cell not in known for cell in row)
        return labelled or not self.holds_readings(row)


def _is_comment(row: Row) -> bool:
    return bool(row and COMMENT.match(str(row[0]))) and (kind_of(row[0]) is not Kind.BAD or row[0] == "#")


def _skipped(table: Table, line: int, row: Row) -> bool:
    if not _is_comment(row) and any(re.search(r"\w", str(cell)) for cell in row):
        text = " ".join(filter(None, map(_title, row)))[:60]
        table.note("skipped-rows", f"Rows that are not samples were left out, such as {table.place(line)}: {text!r}.")
    return False
