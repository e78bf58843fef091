"""A source of named columns, whatever its format, and how a user's words pick columns from it."""

from __future__ import annotations

import difflib
import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from numbers import Integral

import pandas as pd

from statefit.basics.arrays import Array
from statefit.basics.errors import DataError, choices
from statefit.data.info import Note
from statefit.io.cells import Kind, Unreadable, numbers, tidy
from statefit.io.units import short_forms, split_unit

_SHOWN = 40
"""The most names that a message lists."""


@dataclass(frozen=True)
class Column:
    """`key` labels the column in the table's frames. `titles` are the header cells above it, its name first.

    `group` names the matrix that the column belongs to, in a file of arrays.
    `series` tells apart columns that have rows and stamps of their own; `rows` is how many, where that is known.
    `test` makes it a column of 1 and 0: whether a comparison holds in each row of a frame.
    """

    key: int
    kind: Kind
    titles: tuple[str, ...] = ()
    unit: str = ""
    group: str = ""
    series: int = 0
    rows: int = 0
    test: Callable[[pd.DataFrame], Array] | None = None


def folded(name: str) -> str:
    """A name without its case and padding."""
    return " ".join(tidy(name).casefold().split())


def check_name(wanted: object) -> None:
    if isinstance(wanted, bool) or not isinstance(wanted, str | Integral):
        raise TypeError(f"A column is a name or a position from 0, not {wanted!r}.")


def _by_name(columns: list[Column]) -> list[dict[str, list[Column]]]:
    """Indexes, the closest first: the exact name; in any case; with or without a unit; the matrix; other titles."""

    def spellings(titles: Sequence[str], unit: str) -> Iterator[str]:
        for title in titles:
            for name, ending in short_forms(tidy(title)):
                yield name
                yield from re.findall(r"(?:LBL|Label): ([^,]+)", ending, re.IGNORECASE)
            if unit:
                yield from (form.format(split_unit(title)[0], unit) for form in ("{} ({})", "{} [{}]", "{}, {}"))

    indexes: list[dict[str, list[Column]]] = [{} for _ in range(6)]
    for c in columns:
        first, others = c.titles[:1], c.titles[1:]
        loose = first, spellings(first, c.unit), [c.group], others, spellings(others, c.unit)
        for index, names in zip(indexes, [set(first), *({*map(folded, names)} for names in loose)], strict=True):
            for name in names - {""}:
                index.setdefault(name, []).append(c)
    return indexes


def some_of(names: Sequence[str]) -> str:
    """The names for a message, or the first of them."""
    return ", ".join(map(repr, names[:_SHOWN])) + ", ..." * (len(names) > _SHOWN)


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
    time: the time column, where the source says which it is.
    part: where columns have rows of their own, gives the table of some columns of one series, with their time.
        Its second argument asks for a time column even where `dt` would do. The parts share `notes`.
    label_columns: the columns that may tell series apart, though the first rows show only one.
    labels: the keys of columns that repeat a few words. A parser that knows it is quicker.
    grades: the columns that tell good readings from bad, each with the keys of the columns that it grades.
    sparse: whether a row leaves out the inputs that have not changed.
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
    time: Column | None = None
    part: Callable[[Sequence[Column], bool], Table] | None = None
    label_columns: list[Column] = field(default_factory=list)
    labels: set[int] = field(default_factory=set)
    grades: dict[Column, set[int]] = field(default_factory=dict)
    sparse: bool = False
    _index: tuple[list[Column], list[dict[str, list[Column]]]] | None = field(default=None, init=False, repr=False)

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
        check_name(wanted)
        if isinstance(wanted, str) and (found := self._matches(wanted.strip())):
            if found[0].group and all(folded(c.group) == folded(wanted) for c in found) and len(found) > 1:
                return [(column, self.name(column)) for column in found]
            if len(found) > 1:
                names, shown = [self.name(c) for c in found], found[:_SHOWN]
                remedy = f"one of {some_of(names)}, or a position" if len(set(names)) > 1 else "a position instead"
                positions = " and ".join(str(self.columns.index(column)) for column in shown)
                raise DataError(f"Columns {positions} of {self.source} all match {wanted!r}. Give {remedy}.")
            return [(found[0], wanted.strip())]
        position = re.fullmatch(r"(?:column )?(\d+)", folded(str(wanted)))
        if not position or int(position[1]) >= len(self.columns):
            names = [c.titles[0] if c.titles else f"column {j}" for j, c in enumerate(self.columns)]
            if len(names) > _SHOWN:
                names = [*dict.fromkeys(difflib.get_close_matches(str(wanted), names, 5) + names[:_SHOWN]), "..."]
            raise DataError(
                f"{self.source} has no column {wanted!r}. {choices(wanted, names)} "
                f"Positions, 0 to {len(self.columns) - 1}, serve too.{self.hint}"
            )
        column = self.columns[int(position[1])]
        for name in (split_unit(self.name(column))[0], self.name(column)):
            if self._matches(name) == [column]:
                return [(column, name)]
        return [(column, f"column {position[1]}")]

    def has(self, wanted: str | int) -> bool:
        """Whether `wanted` is a position, or names any column."""
        if isinstance(wanted, str) and self._matches(wanted.strip()):
            return True
        position = re.fullmatch(r"(?:column )?(\d+)", folded(str(wanted)))
        return bool(position and int(position[1]) < len(self.columns))

    def _matches(self, name: str) -> list[Column]:
        """The columns that match most closely."""
        if self._index is None or self._index[0] is not self.columns:
            self._index = self.columns, _by_name(self.columns)
        exact, *looser = self._index[1]
        return exact.get(name) or next((index[folded(name)] for index in looser if folded(name) in index), [])

    def numbers(self, frame: pd.DataFrame, column: Column) -> tuple[Array, str]:
        """One column of a block as numbers, with NaN for missing readings, and its unit."""
        if column.test:
            return column.test(frame), ""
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
