"""Finding the block of numbers among titles, comments, names, units and totals, in text or on a sheet."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from itertools import pairwise
from typing import Any

import numpy as np
import pandas as pd

from statefit.basics.errors import DataError
from statefit.io import limits
from statefit.io.cells import Kind, are_numbers, as_title, decimal_mark, kind_of, plain_numbers, spelled, tidy
from statefit.io.table import Column, Table, folded
from statefit.io.text.header import COMMENT, VALUES, Header, Row

HEAD_ROWS = 2000
_FOOT_ROWS = 20
_SETTING_ROWS = 30
"""Settings that stand beside the samples end within this many rows of the first."""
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


def _reach(row: Row) -> int:
    """The number of cells up to the last that is not empty."""
    return max((i + 1 for i, cell in enumerate(row) if kind_of(cell) is not Kind.EMPTY), default=0)


def _filled_out(rows: Sequence[Row]) -> Sequence[Row]:
    """Rows of a tag and a stamp, made as long as the names above them. Only some tags may have the last cells."""

    def tagged(row: Row) -> bool:
        return len(row) > 2 and {Kind.TEXT, Kind.STAMP} <= set(map(kind_of, row[:3]))

    first = next((i for i, row in enumerate(rows[:_SETTING_ROWS]) if i and tagged(row)), 0)
    if not first or set(map(kind_of, rows[first - 1])) != {Kind.TEXT}:
        return rows
    width = len(rows[first - 1])
    return [[*row, *[""] * (width - len(row))] if len(row) < width and tagged(row) else row for row in rows]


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
        limits.check_columns(max(map(len, rows), default=0), source)
        rows = rows if retitle else _filled_out(rows)
        self.rows, self.source = rows, source
        self.body = typical(rows, lambda row: Kind.NUMBER in map(kind_of, row))
        if len(self.body) < 3:  # The first tags of a long table may have words for readings.
            worded = typical(rows, lambda row: len(row) > 1 and Kind.STAMP in map(kind_of, row))
            self.body = max(self.body, worded, key=len)
        if not self.body:
            raise DataError(
                f"{source} has no rows of numbers. Check that the export finished, and that each reading "
                "has a cell to itself."
            )
        self.width = Counter(map(len, self.body)).most_common(1)[0][0]
        counts = [Counter(kind_of(row[j]) for row in self.body if j < len(row)) for j in range(self.width)]
        self.kinds = [
            max((*VALUES, Kind.TEXT), key=count.__getitem__) if count.keys() - {Kind.EMPTY, Kind.BAD} else Kind.EMPTY
            for count in counts
        ]
        self.lead = max(range(self.width), key=lambda j: counts[j][Kind.NUMBER])
        self.valued = [j for j, kind in enumerate(self.kinds) if kind in VALUES] or [self.lead]
        self.stamped = [j for j, kind in enumerate(self.kinds) if kind is Kind.STAMP]
        self.start = self._start()
        self.above = {tuple(row) for row in rows[: self.start]}
        self.header = Header(
            lambda i: retitle(i, self.kinds) if retitle else rows[i], rows, self.start, self.kinds, self.valued
        )

    def _seen(self, row: Row) -> list[Kind]:
        return [kind_of(row[j]) if j < len(row) else Kind.EMPTY for j in range(self.width)]

    def holds_readings(self, row: Row) -> bool:
        """Whether the row is one of the block's, if perhaps with a spoilt cell. Labels sit at the left."""
        seen = self._seen(row)
        filled = [j for j in self.valued if seen[j] is not Kind.EMPTY]
        fits = bool(filled) and seen[filled[0]] in (self.kinds[filled[0]], Kind.BAD)
        # In a long table a tag may have words for readings. Its stamp shows that the row is no title.
        timed = Kind.TEXT in self.kinds and self.stamped and all(seen[j] is Kind.STAMP for j in self.stamped)
        return (fits or bool(timed and len(row) == self.width > 2)) and not _is_comment(row)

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
            if (whole(i) and (Kind.TEXT not in seen or set(seen) & set(VALUES))) or self._spoilt(i):
                start = i
            elif not _is_comment(self.rows[i]) and not any(seen[j] in VALUES for j in self.valued):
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

    def table(
        self, blocks: Callable[[Sequence[int], int], Iterator[pd.DataFrame]], row_word: str, decimal: str | None
    ) -> Table:
        """The Table of this layout. Positions count from the first column that is not blank."""
        titles, hint = self.header.titles, ""
        if misfit := self.header.misfit:
            hint = (
                f" {row_word.capitalize()} {misfit[0] + 1} was not taken for names: it has {misfit[1]} cells "
                f"above {self.valued[-1] + 1} columns. Name every column; if numbers have decimal "
                "commas, separate them with semicolons."
            )
        self.width = max(self.width, _reach(titles[0]) if titles else 0)
        columns: list[Column] = []
        for j, kind in enumerate(self.kinds + [Kind.EMPTY] * (self.width - len(self.kinds))):
            own, unit = self.header.over(j)
            own = own or self._label_before(j)
            if columns or own or kind is not Kind.EMPTY or any(self.rows[self.start][j : j + 1]):
                columns.append(Column(j, kind, own, unit))
        while not columns[-1].titles and columns[-1].kind is Kind.EMPTY and titles:
            columns.pop()
        first = [row for row in self.rows[self.start : self.start + 300] if len(row) > self.valued[-1]]
        head = pd.DataFrame([[*row, *[""] * self.width][: self.width] for row in first], dtype=object)
        decimal = decimal or decimal_mark(cell for row in (*first[:10], *self.body) for cell in row[:500])
        table = Table(self.source, columns, head, blocks, row_word, decimal, self._stated_step(), hint)
        if hint:
            table.note("unnamed-columns", f"In {self.source}, the header does not match the numbers.{hint}")
        return table

    def _label_before(self, j: int) -> tuple[str, ...]:
        """The name of a column of numbers in lines such as `duty 40 temp 21.5`."""
        if not j or self.kinds[j - 1 : j + 1] != [Kind.TEXT, Kind.NUMBER]:
            return ()
        labels = {as_title(row[j - 1]).rstrip(":= ") for row in self.body if len(row) > j}
        return (
            tuple(labels) if len(labels) == 1 and list(pairwise(self.kinds)).count((Kind.TEXT, Kind.NUMBER)) > 1 else ()
        )

    def _stated_step(self) -> float | None:
        """The sample time among an instrument's settings: under 'Increment', or beside such as 'Delta_X'."""
        for i, row in enumerate(self.rows[: min(self.start + _SETTING_ROWS, len(self.rows) - 1)]):
            for j, cell in enumerate(row[:500]):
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
        for j in self.stamped[:1] if unsure.any() and Kind.TEXT in self.kinds else ():
            if (cells := frame[j].to_numpy()).dtype.kind == "S":  # A stamp vouches for the row, and is quick to see.
                unsure &= ~np.strings.isdigit(cells.astype("S1"))
        if np.count_nonzero(unsure) > HEAD_ROWS and frame[self.lead].dtype.kind not in "biuf":
            unsure[unsure] = ~are_numbers(frame[self.lead][unsure])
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

    def has_aside(self, row: Row, line: int) -> bool:
        """Whether the row's spare cells are settings that stand to the right of the first samples."""
        aside = [kind_of(cell) for cell in row[self.width :]]
        near = line <= self.start + _SETTING_ROWS and len(aside) > 1 and self.holds_readings(row[: self.width])
        fitting = all(seen in (kind, Kind.BAD) for seen, kind in zip(self._seen(row), self.kinds, strict=False))
        return near and fitting and aside[0] in (Kind.EMPTY, Kind.TEXT) and Kind.TEXT in aside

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
        text = " ".join(filter(None, map(as_title, row)))[:60]
        table.note("skipped-rows", f"Rows that are not samples were left out, such as {table.place(line)}: {text!r}.")
    return False
