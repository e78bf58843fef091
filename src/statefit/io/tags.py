"""Tables with a row for each tag and time, as historians write them. Each tag becomes a channel."""

from __future__ import annotations

import os
import pickle
import tempfile
import weakref
from collections.abc import Callable, Collection, Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property, lru_cache, partial
from itertools import groupby, pairwise

import numpy as np
import pandas as pd

from statefit.basics.arrays import Array
from statefit.basics.errors import DataError
from statefit.io import limits
from statefit.io.cells import SWITCH, Kind, as_title, kind_of, tidy
from statefit.io.quality import GRADE_WORDS
from statefit.io.table import Column, Table, folded, some_of
from statefit.io.timing.finding import may_be_time, names_zones, title_words

_BLOCK_ROWS = 200_000
_LEAP = 5
"""How much smoother the readings must be within each label than across them, to be several series by that alone."""
# Words in the titles of such tables: of what names a series; what may; what holds the readings; what describes one.
_TAG = {"tag", "tagname", "entity", "field", "sensor", "variable", "signal", "channel", "metric", "device", "topic"}
_MAYBE_TAG = {"id", "name", "key", "item", "point", "parameter", "series", "source", "node", "measurement", "type"}
_VALUE = {"value", "val", "state", "reading", "wert", "messwert", "valeur", "valor", "valore", "waarde"}
_UNIT = {"unit", "units", "uom", "eu", "einheit", "unité"}
_REMARK = {
    "comment",
    "comments",
    "note",
    "notes",
    "remark",
    "annotation",
    "marker",
    "event",
    "mode",
    "action",
    "weekday",
}
_EXPERIMENT = {"run", "trial", "test", "experiment", "batch", "episode", "phase", "step", "file"}
_GRADES = {"good", "ok", "uncertain", "questionable", "substituted", *SWITCH}


def _titled(column: Column, words: set[str]) -> bool:
    return bool(words.intersection(title_words(column)))


def _label_columns(table: Table) -> list[Column]:
    """The columns that may tell series apart, the likeliest first: words, or whole numbers under a name like 'id'."""
    found = []
    for column in table.columns:
        if column.kind is Kind.TEXT and not _titled(column, _VALUE | GRADE_WORDS | _UNIT | _REMARK | _EXPERIMENT):
            cells = {folded(str(cell)) for cell in table.head[column.key].dropna()} - {""}
            worded = any(cell not in _GRADES and kind_of(cell) is not Kind.BAD for cell in cells)
            if worded and not names_zones(table, column):
                found.append(column)
        elif column.kind is Kind.NUMBER and (words := set(title_words(column))) and words <= {*_TAG, "id", "index"}:
            cells = pd.to_numeric(table.head[column.key], errors="coerce").dropna()
            numbered = words & {"id", "index"} or not any(map(str.isdigit, column.titles[0]))
            if numbered and words != {"index"} and not (cells % 1).any() and cells.nunique() <= len(cells) / 3:
                found.append(column)
    return sorted(found, key=lambda column: (not _titled(column, _TAG), not _titled(column, _MAYBE_TAG)))


def _shows_tags(table: Table, labels: list[Column], times: list[Column], values: list[Column]) -> bool:
    """Whether the titles or the first rows show that the labels tell series apart."""
    head, keys = table.head, [column.key for column in times]
    titles = set(title_words(values[0])[-1:]) & _VALUE
    for column in (column for column in labels if column.kind is Kind.TEXT or _titled(column, {"id", "index"})):
        if titles and _titled(column, _TAG | _MAYBE_TAG):
            return True
        cells = head[column.key]
        if (cells != cells.shift()).sum() > 2 * cells.nunique():
            if column.kind is Kind.TEXT and _titled(column, _TAG):
                return True
            # Rows that take turns, with readings that leap from each to the next but not within a label.
            readings = pd.to_numeric(head[values[0].key], errors="coerce")
            full = readings.notna().mean() > 0.9
            if full and readings.diff().abs().median() > _LEAP * readings.groupby(cells).diff().abs().mean():
                return True
    # Runs may each start their own count of time, so such times show tags only where they repeat at once.
    dated = any(column.kind is Kind.STAMP for column in times)
    repeats = head.duplicated(keys) if dated else (head[keys] == head[keys].shift()).all(axis=1)
    if not keys or (shared := repeats.mean()) < 0.25:
        return False
    # Rows share stamps, and would pass for a faster log with coarse ones, but for their labels.
    labelled = [column.key for column in labels if head[column.key].nunique() <= 0.75 * len(head)]
    return bool(head.duplicated(keys + labelled).mean() < shared / 10)


def with_tags(
    table: Table, wanted: Sequence[str | int], tags: list[str | int] | None, time: str | int | None, streamed: bool
) -> Table:
    """The table with a channel for each tag after its own columns, if it has tags. Otherwise the table itself.

    tags: the columns that name the series; None finds them, and an empty list says that there are none.
    streamed: keep the wanted tags' rows in a temporary file, not in memory.
    """
    asked = [column for name in wanted if table.has(name) for column, _ in table.find(name)]
    if tags is None:
        labels = [column for column in _label_columns(table) if column.kind is Kind.TEXT or column not in asked]
    else:
        labels = [table.find(name)[0][0] for name in tags]
    table.label_columns = labels
    if not labels:
        return table
    rest = [column for column in table.columns if column not in labels]
    first = next((column for column in rest if column.kind is Kind.NUMBER), None)
    times = [column for column in rest if may_be_time(column, column is first)]
    times += [] if time is None or time is False else [c for c, _ in table.find(time) if c not in times]
    rest = [column for column in rest if column not in times]
    values, others = _reading_columns(rest)
    if not values:
        return table
    if others and _titled(values[0], {"state"}) and not _titled(labels[0], _TAG):
        values, others = others + values * (values[0].kind is Kind.NUMBER), []  # one reading among the rest
    missing = [name for name in wanted if not table.has(name)]
    shown = bool(tags) or _shows_tags(table, labels, times, values)
    if not (shown or missing or (not wanted and _titled(labels[0], _TAG))):
        return table
    unit = next((c for c in rest if c.kind is Kind.TEXT and _titled(c, _UNIT)), None)
    # Numbers beside a column of values, such as a quality code, are channels only for those who ask.
    endings = [folded(str(name)).rpartition(".")[2] for name in missing]
    others += [column for column in rest if column.kind is Kind.EMPTY and column not in values]  # of a few tags only
    others = [column for column in others if column in asked or folded(table.name(column)) in endings]
    long = _Long(table, labels, times, values + others, unit)
    long.scan(partial(_may_be_wanted, [folded(str(name)) for name in wanted]), streamed)
    tagged = long.catalogue(values[0] if len(values) == 1 else None)
    if missing:
        return tagged if (shown and len(long.series) > 1) or any(map(tagged.has, missing)) else table
    return tagged if len(long.series) > 1 else table


def _reading_columns(columns: list[Column]) -> tuple[list[Column], list[Column]]:
    """The columns that hold the series' readings, by their titles or else all of numbers; and other numbers."""
    numbers = [c for c in columns if c.kind is Kind.NUMBER and not _titled(c, GRADE_WORDS)]
    named = [c for c in columns if set(title_words(c)[-1:]) & _VALUE and c.kind is not Kind.STAMP]
    values = [c for c in named if len(title_words(c)) == 1] or named or numbers
    return values, [column for column in numbers if column not in values]


def _may_be_wanted(wanted: list[str], labels: tuple[str, ...]) -> bool:
    """Whether a series' rows are worth keeping. Names are settled only once all tags are known."""
    own = [folded(label) for label in labels if label]
    return not wanted or any(name.isdigit() or name in label or label in name for name in wanted for label in own)


class _Store:
    """Frames put by for later, in memory or in a temporary file that goes when the store does."""

    def __init__(self, on_disk: bool) -> None:
        self.file = tempfile.TemporaryFile() if on_disk else None  # noqa: SIM115
        if self.file:
            weakref.finalize(self, self.file.close)

    def put(self, frame: pd.DataFrame) -> Callable[[], pd.DataFrame]:
        """What gives the frame back."""
        if self.file is None:
            return lambda: frame
        place = self.file.seek(0, os.SEEK_END)
        pickle.dump(frame, self.file, pickle.HIGHEST_PROTOCOL)
        return partial(self._get, place)

    def _get(self, place: int) -> pd.DataFrame:
        assert self.file
        self.file.seek(place)
        return pickle.load(self.file)


@dataclass
class _Tag:
    """One series: its number, its rows, its unit, and its blocks if they are kept."""

    number: int
    head: pd.DataFrame
    unit: str
    rows: int = 0
    blocks: list[Callable[[], pd.DataFrame]] = field(default_factory=list)


class _Long:
    """A table's rows, sorted into series by their `labels`."""

    def __init__(
        self,
        table: Table,
        labels: list[Column],
        times: list[Column],
        values: list[Column],
        unit: Column | None,
    ) -> None:
        self.table, self.labels, self.times, self.values = table, labels, times, values
        self.unit = unit
        self.series: dict[tuple[str, ...], _Tag] = {}
        self.sources: dict[int, tuple[tuple[str, ...], Column]] = {}
        table.labels.update(column.key for column in (*labels, unit) if column)

    def _split(self) -> Iterator[tuple[tuple[str, ...], pd.DataFrame]]:
        """For each block, each series' labels and rows."""
        kept = [column.key for column in (*self.times, *self.values, self.unit) if column]
        for frame in self.table.blocks([*kept, *(c.key for c in self.labels if c.key not in kept)], _BLOCK_ROWS):
            codes, spellings = np.zeros(len(frame), np.int64), []
            for column in self.labels:
                own, names = _coded(frame[column.key])
                spellings.append((own, names))
                codes = pd.factorize(codes * len(names) + own)[0] if len(names) > 1 else codes
            limits.check_columns(max(codes.max(initial=0), len(self.series)), self.table.source, "tags")
            readings = frame[kept]
            order = np.argsort(codes.astype(np.uint16), kind="stable")
            for own in np.split(order, np.cumsum(np.bincount(codes))[:-1]) if len(frame) else ():
                together = own[-1] - own[0] + 1 == len(own)
                part = readings.iloc[own[0] : own[-1] + 1] if together else readings.take(own)
                yield tuple(names[row[own[0]]] for row, names in spellings), part

    def scan(self, keep: Callable[[tuple[str, ...]], bool], streamed: bool) -> None:
        """One pass, to find every series, for the last may start on the last line, and to keep some."""
        self.store, cells, kept = _Store(streamed), 0, set()
        for names, rows in self._split():
            if names not in self.series:
                unit = "".join(map(as_title, rows[self.unit.key].dropna()[:1])) if self.unit else ""
                self.series[names] = _Tag(len(self.series) + 1, _head(rows), unit)
                kept |= {names} if keep(names) else set()
            self.series[names].rows += len(rows)
            if names in kept:
                self.series[names].blocks.append(self.store.put(rows))
                cells += 0 if streamed else rows.size
                limits.check_readings_so_far(cells, self.table.done, self.table.source)

    def catalogue(self, main: Column | None) -> Table:
        """The table's columns, then each series' channels: `tag` for the main column, `tag.column` for others."""
        table, telling, count = self.table, [0], 0
        for k in range(len(self.labels)):  # A label is part of the name if it tells more series apart.
            if (more := len({tuple(names[j] for j in {*telling, k}) for names in self.series})) > max(count, 1):
                telling, count = sorted({*telling, k}) if count else [k], more
        self.telling = self.labels[telling[0]]
        channels, key = [], max(column.key for column in table.columns)
        for names, tag in self.series.items():
            parts = [names[k] for k in telling if names[k]]
            titles = [".".join(parts), ".".join(parts[::-1]), *names, *(f"{a}.{names[0]}" for a in names[1:])]
            for column in self.values:
                several = column is not main
                own = [f"{title}.{table.name(column)}" if several else title for title in titles if title]
                key, unit = key + 1, (not several and tag.unit) or column.unit
                own = [*dict.fromkeys(own or [f"untagged {table.name(column)}"]), *parts * (main is None)]
                channels.append(Column(key, Kind.NUMBER, tuple(own), unit, series=tag.number, rows=tag.rows))
                self.sources[key] = names, column
        limits.check_columns(len(channels), table.source, "tags")
        own_columns = [c if c in self.times else replace(c, kind=Kind.TAGGED) for c in table.columns]
        self.whole = replace(table, columns=own_columns + channels, part=self._part, label_columns=[])
        return self.whole

    def _part(self, chosen: Sequence[Column], _: bool) -> Table:
        columns = [column for column in chosen if column.key in self.sources]
        if mixed := [column for column in chosen if column.kind is Kind.TAGGED or not columns]:
            channels = [c for c in self.whole.columns if c.key in self.sources]
            own = [c for c in channels if self.sources[c.key][1].key == mixed[0].key] or channels
            raise DataError(
                f"{self.whole.name(mixed[0])!r} in {self.table.source} mixes {len(self.series)} series, told apart by "
                f"{self.table.name(self.telling)!r}. Choose among {some_of([c.titles[0] for c in own])}. If the "
                "rows are one series, pass tags=False (--no-tags)."
            )
        names = self.sources[columns[0].key][0]
        if twins := [other for other in self.series if other != names and _bare(other) == _bare(names)]:
            message = f"{' '.join(names)!r} and {' '.join(twins[0])!r} in {self.table.source} were taken for two tags."
            self.table.note("similar-tags", f"{message} If they are one, spell them alike.", about=names[0])
        tag, keys = self.series[names], {column.key: self.sources[column.key][1].key for column in columns}

        def renamed(frame: pd.DataFrame, wanted: Sequence[int]) -> pd.DataFrame:
            return frame[[keys.get(key, key) for key in wanted]].set_axis(list(wanted), axis=1)

        def blocks(wanted: Sequence[int], rows: int) -> Iterator[pd.DataFrame]:
            tag.blocks = tag.blocks or [self.store.put(frame) for own, frame in self._split() if own == names]
            # A rare tag has few rows in a block, too few to show its rate.
            waiting: list[pd.DataFrame] = []
            count = 0
            for k, block in enumerate(tag.blocks, 1):
                waiting.append(block())
                count += len(waiting[-1])
                if count >= rows or k == len(tag.blocks):
                    frame, self.whole.done = renamed(pd.concat(waiting), wanted), k / len(tag.blocks)
                    yield from (frame.iloc[own] for own in _slices(count, rows))
                    waiting, count = [], 0

        part = [*self.times, *columns]
        head = renamed(tag.head, [column.key for column in part])
        return replace(self.table, columns=part, head=head, blocks=blocks, words={}, label_columns=[])


@lru_cache(limits.COLUMNS)
def _bare(labels: tuple[str, ...]) -> str:
    return " ".join(folded(label).rstrip(".") for label in labels)


def _slices(count: int, rows: int) -> Iterator[slice]:
    """Equal parts of `count` rows, each with at least `rows` if there are that many."""
    return (slice(*edges) for edges in pairwise(np.linspace(0, count, max(count // rows, 1) + 1).astype(int)))


def _coded(cells: pd.Series) -> tuple[Array, list[str]]:
    """A number for each cell, and the label that each number stands for."""
    codes, distinct = pd.factorize(cells, use_na_sentinel=False)
    merged, names = pd.factorize(
        np.array(
            ["" if pd.isna(cell) else as_title(tidy(cell) if isinstance(cell, str) else cell) for cell in distinct],
            object,
        )
    )
    return merged[codes], list(names)


def _head(rows: pd.DataFrame) -> pd.DataFrame:
    head = rows[:300].copy()
    for key in head.columns[[kind.kind == "S" for kind in head.dtypes]]:
        head[key] = [cell.decode(errors="replace") for cell in head[key]]
    return head


class Watch:
    """Keeps two series from passing for two experiments, in a table whose first rows showed only one."""

    def __init__(self, table: Table, taken: Collection[Column]) -> None:
        self.table, self.labels = table, [column for column in table.label_columns if column not in taken]

    @cached_property
    def _changes(self) -> dict[Column, dict[int, str]]:
        """For each label column, the lines at which it changes, with the new label."""
        changes: dict[Column, list[tuple[int, str]]] = {column: [] for column in self.labels}
        for frame in self.table.blocks([column.key for column in self.labels], _BLOCK_ROWS):
            for column, found in changes.items():
                codes, names = _coded(frame[column.key])
                found += [(frame.index[i], names[codes[i]]) for i in np.flatnonzero(np.diff(codes, prepend=-1))]
        return {c: dict(next(run) for _, run in groupby(found, lambda at: at[1])) for c, found in changes.items()}

    def check(self, lines: Array, times: Array, dated: bool) -> None:
        """Refuse rows whose time starts again just where a label changes. A run's own clock may do so; a date not."""
        if not self.labels:
            return
        steps = np.diff(times)
        back = min(lines[1:][steps < 0], lines[1:][steps > 0], key=len)
        for column, changes in self._changes.items() if len(back) else ():
            within = [line for line in changes if lines[0] < line <= lines[-1]]
            if (dated or _titled(column, _TAG)) and 2 * np.isin(within, back).sum() > len(within):
                name = self.table.name(column)
                raise DataError(
                    f"{self.table.source} holds several series, told apart by {name!r}: "
                    f"{some_of(list(dict.fromkeys(changes.values())))}. Choose channels by those names, which "
                    f"statefit inspect --tags {name!r} lists. If each is an experiment, pass tags=False (--no-tags)."
                )
