"""A source of named columns, whatever its format, and how a user's words pick columns from it."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from numbers import Integral

import pandas as pd

from statefit.basics.arrays import Array
from statefit.basics.errors import DataError, choices
from statefit.data.info import Note
from statefit.io.cells import Kind, Unreadable, numbers, tidy
from statefit.io.units import split_unit


@dataclass(frozen=True)
class Column:
    """`key` labels the column in the table's frames. `titles` are the header cells above it, its name first.

    `group` names the matrix that the column belongs to, in a file of arrays.
    """

    key: int
    kind: Kind
    titles: tuple[str, ...] = ()
    unit: str = ""
    group: str = ""


def folded(name: str) -> str:
    """A name without its case and padding."""
    return " ".join(tidy(name).casefold().split())


@dataclass
class Table:
    """Columns to be read in blocks. Frames are indexed by the line or row, as the user would count it.

    head: the first rows of every column.
    blocks: given column keys and about how many rows to take at a time, the frames.
    decimal: the decimal mark, where it is known.
    dt: the sample time that the source states outside its columns.
    hint: what to add to the message about a name that is not found.
    restarts: the lines at which the header comes again. It grows while blocks are read, as `notes` does.
    words: by column key, words that stood for missing readings. A parser that knows them is twice as fast.
    done: the share of the source that has been read.
    """

    source: str
    columns: list[Column]
    head: pd.DataFrame
    blocks: Callable[[Sequence[int], int], Iterator[pd.DataFrame]]
    row_word: str = "row"
    decimal: str | None = None
    dt: float | None = None
    hint: str = ""
    restarts: list[int] = field(default_factory=list)
    notes: dict[tuple[str, str], Note] = field(default_factory=dict)
    words: dict[int, list[str]] = field(default_factory=dict)
    done: float = 0.0

    def name(self, column: Column) -> str:
        """The column's title, or 'column 2' where it has none."""
        return column.titles[0] if column.titles else f"column {self.columns.index(column)}"

    def place(self, row: int) -> str:
        return f"{self.row_word} {row} of {self.source}"

    def note(self, code: str, message: str, *, about: str = "", misleading: bool = False) -> None:
        """Keep the first note of each code on each subject."""
        self.notes.setdefault((code, about), Note(code, message, misleading))

    def find(self, wanted: str | int) -> list[tuple[Column, str]]:
        """The column of this name or position, or the columns of this matrix, each with the name to go by."""
        if isinstance(wanted, bool) or not isinstance(wanted, str | Integral):
            raise TypeError(f"A column is a name or a position from 0, not {wanted!r}.")
        if isinstance(wanted, str):
            if column := self._named(wanted.strip()):
                return [(column, wanted.strip())]
            if group := [c for c in self.columns if c.group and folded(c.group) == folded(wanted)]:
                return [(column, self.name(column)) for column in group]
        position = re.fullmatch(r"(?:column )?(\d+)", folded(str(wanted)))
        if not position or int(position[1]) >= len(self.columns):
            raise DataError(
                f"{self.source} has no column {wanted!r}. {choices(wanted, map(self.name, self.columns))} "
                f"Positions, 0 to {len(self.columns) - 1}, serve too.{self.hint}"
            )
        column = self.columns[int(position[1])]
        for name in (split_unit(self.name(column))[0], self.name(column)):
            if self._matches(name) == [column]:
                return [(column, name)]
        return [(column, f"column {position[1]}")]

    def _matches(self, name: str) -> list[Column]:
        """The columns that match most closely: by name, then without the unit, then by another header row."""
        for titles in (slice(1), slice(1, None)):
            for form in (str, folded, lambda title: folded(split_unit(title)[0])):
                key = name if form is str else folded(name)
                if found := [c for c in self.columns if key and key in map(form, c.titles[titles])]:
                    return found
        return []

    def _named(self, name: str) -> Column | None:
        found = self._matches(name)
        if len(found) > 1:
            positions = " and ".join(str(self.columns.index(column)) for column in found)
            raise DataError(f"Columns {positions} of {self.source} all match {name!r}. Give a position instead.")
        return found[0] if found else None

    def numbers(self, frame: pd.DataFrame, column: Column) -> tuple[Array, str]:
        """One column of a block as numbers, with NaN for missing readings, and its unit."""
        name, cells = self.name(column), frame[column.key]
        if column.kind is Kind.STAMP:
            raise DataError(f"{name!r} in {self.source} holds time stamps. Choose a column of readings.")
        try:
            values, unit, words = numbers(cells, self.decimal)
        except Unreadable as error:
            row, reason = error.args
            raise DataError(f"In {self.place(row)}, {name!r} holds {str(cells[row])[:60]!r}, {reason}.") from None
        if len(words):
            self.words[column.key] = [*self.words.get(column.key, ()), *map(str, words.unique()[:20])][:20]
            seen = ", ".join(repr(word[:30]) for word in self.words[column.key][:4])
            self.note(
                "bad-values",
                f"{name!r} holds {seen} in place of readings, first in {self.place(words.index[0])}. "
                "They count as missing. If one stands for a value, write that value.",
                about=name,
            )
        return values, unit or column.unit
