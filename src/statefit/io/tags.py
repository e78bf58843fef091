"""Tables with a row for each tag and time, as historians write them. Each tag becomes a channel."""

from __future__ import annotations

from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import groupby

import numpy as np
import pandas as pd

from statefit.basics.arrays import Array
from statefit.basics.errors import DataError
from statefit.io import limits
from statefit.io.cells import SWITCH, Kind, as_title, kind_of
from statefit.io.table import Column, Table, folded, some_of
from statefit.io.timing.finding import may_be_time, title_words

_BLOCK_ROWS = 200_000
# Words in the titles of such tables: of what names a series; what may; what holds the readings; what describes one.
_TAG = {"tag", "tagname", "entity", "field", "sensor", "variable", "signal", "channel", "metric", "device", "topic"}
_MAYBE_TAG = {"id", "name", "key", "item", "point", "parameter", "series", "source", "node", "measurement", "type"}
_VALUE = {"value", "val", "state", "reading", "wert", "messwert", "valeur", "valor", "valore", "waarde"}
_QUALITY = {"quality", "status", "flag", "flags", "qualität", "qualité"}
_UNIT = {"unit", "units", "uom", "eu", "einheit", "unité"}
_REMARK = {"comment", "comments", "note", "notes", "remark", "annotation", "marker", "event", "mode", "action"}
_EXPERIMENT = {"run", "trial", "test", "experiment", "batch", "episode", "phase", "step", "file"}
_GRADES = {"good", "ok", "uncertain", "questionable", "substituted", *SWITCH}


def _titled(column: Column, words: set[str]) -> bool:
    return bool(words.intersection(title_words(column)))


def _label_columns(table: Table) -> list[Column]:
    """The columns that may tell series apart, the likeliest first: words, or whole numbers under a name like 'id'."""
    found = []
    for column in table.columns:
        if column.kind is Kind.TEXT and not _titled(column, _VALUE | _QUALITY | _UNIT | _REMARK | _EXPERIMENT):
            cells = {folded(str(cell)) for cell in table.head[column.key].dropna()} - {""}
            if any(cell not in _GRADES and kind_of(cell) is not Kind.BAD for cell in cells):
                found.append(column)
        elif column.kind is Kind.NUMBER and (words := set(title_words(column))) and words <= {*_TAG, "id", "index"}:
            cells = pd.to_numeric(table.head[column.key], errors="coerce").dropna()
            numbered = words & {"id", "index"} or not any(map(str.isdigit, column.titles[0]))
            if numbered and words != {"index"} and not (cells % 1).any() and cells.nunique() <= len(cells) / 3:
                found.append(column)
    return sorted(found, key=lambda column: (not _titled(column, _TAG), not _titled(column, _MAYBE_TAG)))


def _shows_tags(table: Table, labels: list[Column], times: list[Column], valued: bool) -> bool:
    """Whether titles or first rows show several series. `valued` says that a column has a name such as 'Value'."""
    if valued and any(_titled(c, _TAG | _MAYBE_TAG) for c in labels):
        return True
    head, keys = table.head, [column.key for column in times]
    for column in labels:
        cells = head[column.key]
        if _titled(column, _TAG) and column.kind is Kind.TEXT and (cells != cells.shift()).sum() > 2 * cells.nunique():
            return True
    # Runs may each start their own count of time, so such times show tags only where they repeat at once.
    dated = any(column.kind is Kind.STAMP for column in times)
    repeats = head.duplicated(keys) if dated else (head[keys] == head[keys].shift()).all(axis=1)
    if not keys or (shared := repeats.mean()) < 0.25:
        return False
    # Rows share stamps, and would pass for a faster log with coarse ones, but for their labels.
    labelled = [column.key for column in labels if column.kind is Kind.TEXT or _titled(column, {"id", "index"})]
    labelled = [key for key in labelled if head[key].nunique() <= 0.75 * len(head)]
    return bool(head.duplicated(keys + labelled).mean() < shared / 10)


def with_tags(
    table: Table, wanted: Sequence[str | int], tags: list[str | int] | None, time: str | int | None, keep: bool
) -> Table:
    """The table with a channel for each tag after its own columns, if it has tags. Otherwise the table itself.

    tags: the columns that name the series; None finds them, and an empty list says that there are none.
    keep: hold the rows in memory, to spare a pass over the source for each channel.
    """
    labels = _label_columns(table) if tags is None else [table.find(name)[0][0] for name in tags]
    table.label_columns = labels
    if not labels:
        return table
    rest = [column for column in table.columns if column not in labels]
    first = next((column for column in rest if column.kind is Kind.NUMBER), None)
    times = [column for column in rest if may_be_time(column, column is first)]
    times += [] if time is None or time is False else [c for c, _ in table.find(time) if c not in times]
    rest = [column for column in rest if column not in times]
    named = [c for c in rest if set(title_words(c)[-1:]) & _VALUE and c.kind is not Kind.STAMP]
    numbers = [c for c in rest if c.kind is Kind.NUMBER and not _titled(c, _QUALITY)]
    values = [c for c in named if c.kind is Kind.NUMBER or _titled(c, _VALUE - {"state"}) or not numbers] or numbers
    missing = [name for name in wanted if not table.has(name)]
    shown = bool(tags) or _shows_tags(table, labels, times, bool(named) and len(values) == 1)
    if not values or not (shown or missing or (not wanted and _titled(labels[0], _TAG))):
        return table
    about = [next((c for c in rest if c.kind is Kind.TEXT and _titled(c, words)), None) for words in (_QUALITY, _UNIT)]
    long = _Long(table, labels, times, values, *about)
    long.scan(keep)
    tagged = long.catalogue()
    if missing:
        return tagged if (shown and len(long.series) > 1) or any(map(tagged.has, missing)) else table
    return tagged if len(long.series) > 1 else table


@dataclass
class _Tag:
    """One series: its number, its rows, its unit, and its blocks if they are kept."""

    number: int
    head: pd.DataFrame
    unit: str
    rows: int = 0
    blocks: list[pd.DataFrame] = field(default_factory=list)


class _Long:
    """A table's rows, sorted into series by their `labels`. A `quality` such as Bad voids the row's readings."""

    def __init__(
        self,
        table: Table,
        labels: list[Column],
        times: list[Column],
        values: list[Column],
        quality: Column | None,
        unit: Column | None,
    ) -> None:
        self.table, self.labels, self.times, self.values = table, labels, times, values
        self.quality, self.unit = quality, unit
        self.series: dict[tuple[str, ...], _Tag] = {}
        self.sources: dict[int, tuple[tuple[str, ...], Column]] = {}
        table.labels.update(column.key for column in (*labels, quality, unit) if column)

    def _split(self, rows: int) -> Iterator[tuple[tuple[str, ...], pd.DataFrame]]:
        """For each block, each series' labels and rows."""
        kept = [column.key for column in (*self.times, *self.values, self.unit) if column]
        for frame in self.table.blocks([*kept, *(self.table.labels - set(kept))], rows):
            codes, spellings = np.zeros(len(frame), np.int64), []
            for column in self.labels:
                own, names = _coded(frame[column.key])
                spellings.append((own, names))
                codes = pd.factorize(codes * len(names) + own)[0] if len(names) > 1 else codes
            limits.check_columns(max(codes.max(initial=0), len(self.series)), self.table.source, "tags")
            readings = self._voided(frame)[kept]
            order = np.argsort(codes.astype(np.uint16), kind="stable")
            for own in np.split(order, np.cumsum(np.bincount(codes))[:-1]) if len(frame) else ():
                together = own[-1] - own[0] + 1 == len(own)
                part = readings.iloc[own[0] : own[-1] + 1] if together else readings.take(own)
                yield tuple(names[row[own[0]]] for row, names in spellings), part

    def _voided(self, frame: pd.DataFrame) -> pd.DataFrame:
        if not self.quality:
            return frame
        codes, names = _coded(frame[self.quality.key])
        if not (bad := np.array([folded(name).startswith("bad") for name in names], bool)[codes]).any():
            return frame
        place = self.table.place(frame.index[bad.argmax()])
        self.table.note("bad-values", f"Readings whose quality is bad, as in {place}, count as missing.")
        frame = frame.copy()
        for column in self.values:
            frame[column.key] = frame[column.key].mask(bad)
        return frame

    def scan(self, keep: bool) -> None:
        """One pass, to find every series: the last tag may start on the last line."""
        cells = 0
        for names, rows in self._split(_BLOCK_ROWS):
            if names not in self.series:
                unit = _coded(rows[self.unit.key][:1])[1][0] if self.unit else ""
                self.series[names] = _Tag(len(self.series) + 1, _head(rows), unit)
            tag = self.series[names]
            tag.rows += len(rows)
            if keep:
                tag.blocks.append(rows)
                if (cells := cells + rows.size) > limits.READINGS / 50 and self.table.done:
                    limits.check_readings(cells / self.table.done, self.table.source)

    def catalogue(self) -> Table:
        """The table's columns, then a channel for each series and column of readings."""
        table, telling, count = self.table, [0], 0
        for k in range(len(self.labels)):  # A label is part of the name if it tells more series apart.
            if (more := len({tuple(names[j] for j in {*telling, k}) for names in self.series})) > max(count, 1):
                telling, count = sorted({*telling, k}) if count else [k], more
        channels, key = [], max(column.key for column in table.columns)
        for names, tag in self.series.items():
            parts = [names[k] for k in telling if names[k]]
            titles = [".".join(parts), ".".join(parts[::-1]), *names, *(f"{a}.{names[0]}" for a in names[1:])]
            for column in self.values:
                several = len(self.values) > 1
                own = [f"{title}.{table.name(column)}" if several else title for title in titles if title]
                key, unit = key + 1, tag.unit or column.unit
                own = [*dict.fromkeys(own or [f"untagged {table.name(column)}"]), *parts[: several * len(parts)]]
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
                f"{self.table.name(self.labels[0])!r}. Choose among {some_of([c.titles[0] for c in own])}. If the "
                "rows are one series, pass tags=False (--no-tags)."
            )
        names = self.sources[columns[0].key][0]
        tag, keys = self.series[names], {column.key: self.sources[column.key][1].key for column in columns}

        def renamed(frame: pd.DataFrame, wanted: Sequence[int]) -> pd.DataFrame:
            return frame[[keys.get(key, key) for key in wanted]].set_axis(list(wanted), axis=1)

        def blocks(wanted: Sequence[int], rows: int) -> Iterator[pd.DataFrame]:
            if tag.blocks:
                yield renamed(pd.concat(tag.blocks), wanted)
                return
            # A rare tag has few rows in a block, too few to show its rate.
            waiting: list[pd.DataFrame] = []
            count = 0
            for own, frame in self._split(rows):
                self.whole.done = self.table.done
                if own == names:
                    waiting.append(frame)
                    count += len(frame)
                if count >= rows:
                    yield renamed(pd.concat(waiting), wanted)
                    waiting, count = [], 0
            if waiting:
                yield renamed(pd.concat(waiting), wanted)

        part = [*self.times, *columns]
        head = renamed(tag.head, [column.key for column in part])
        return replace(self.table, columns=part, head=head, blocks=blocks, words={}, label_columns=[])


def _coded(cells: pd.Series) -> tuple[Array, list[str]]:
    """A number for each cell, and the label that each number stands for."""
    codes, distinct = pd.factorize(cells, use_na_sentinel=False)
    merged, names = pd.factorize(np.array(["" if pd.isna(cell) else as_title(cell) for cell in distinct], object))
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
