"""What a binary format provides: a list of channels, each to be loaded alone. And the Table of such a list."""

from __future__ import annotations

import importlib
import re
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, NamedTuple, Protocol

import numpy as np
import pandas as pd

from statefit.basics.arrays import Array
from statefit.basics.errors import DataError
from statefit.io import limits
from statefit.io.cells import Kind
from statefit.io.formats.frames import HEAD_ROWS
from statefit.io.table import Column, Table
from statefit.io.timing.finding import may_be_time, name_parts, own_marks, time_rank
from statefit.io.units import split_unit


class Even(NamedTuple):
    """Samples `step` seconds apart. The channels of a file count `start` from one moment; None is for not known."""

    step: float
    start: float | None = 0.0


@dataclass(frozen=True, eq=False)
class Channel:
    """One signal of a file.

    names: what the file's own tool calls it, the usual name first. It goes by the first that no other shares.
    load: gives its `rows` readings, scaled to `unit`.
    time: its sample time, or the channel of its stamps. Without either, a time is sought among the channels that are
        as long and nearest by `place`.
    place: its path in a file that is a tree. group: the matrix that it is a column of.
    stamps: whether it holds dates or durations, not numbers.
    """

    names: tuple[str, ...]
    rows: int
    load: Callable[[], Array]
    unit: str = ""
    time: Even | Channel | None = None
    place: tuple[str, ...] = ()
    group: str = ""
    stamps: bool = False


class Listing(NamedTuple):
    """A file's channels, and a sentence on anything in it that cannot be read, with the remedy."""

    channels: list[Channel]
    left_out: str = ""


class Format(Protocol):
    """A module that reads one format."""

    def channels(self, path: Path, wanted: Sequence[str | int]) -> Listing:
        """List the file's channels, loading as little as it can. Those that are not `wanted` may be left out."""


def library(name: str, path: Path, extra: str) -> Any:
    """The module of a library that comes with one of the package's extras."""
    try:
        return importlib.import_module(name)
    except ImportError:
        package = name.partition(".")[0]
        raise DataError(f"Reading {path.name} needs {package}: pip install 'statefit[{extra}]'.") from None


@contextmanager
def reading(path: Path) -> Iterator[None]:
    """Turn whatever a library raises for a damaged file into a DataError."""
    try:
        yield
    except (DataError, MemoryError):
        raise
    except Exception as error:
        raise DataError(f"{path.name} cannot be read ({error}). If it is damaged, export it again.") from error


def channel_table(listing: Listing, path: Path) -> Table:
    """The channels as columns. Those with one length and one time are a series."""
    channels, source = [channel for channel in listing.channels if channel.rows], path.name
    if not channels:
        remedy = listing.left_out or "Save the signals as plain vectors or matrices."
        raise DataError(f"{source} has no arrays of numbers. {remedy}")
    limits.check_columns(len(channels), source, "channels")
    counts = Counter(name for channel in channels for name in set(channel.names))
    columns = {}
    for key, channel in enumerate(channels):
        titles = tuple(sorted(dict.fromkeys(filter(None, channel.names)), key=lambda name: counts[name] > 1))
        unit = channel.unit or (split_unit(titles[0])[1] if titles else "")
        kind = Kind.STAMP if channel.stamps else Kind.NUMBER
        columns[channel] = Column(key, kind, titles, unit, channel.group, rows=channel.rows)
    clocks = _clocks(columns)
    namesakes = {channel: _namesake(columns[channel], [columns[c] for c in own]) for channel, own in clocks.items()}
    series: dict[object, int] = {}
    for channel, column in columns.items():
        own = channel.rows, channel.time, clocks[channel], namesakes[channel]
        columns[channel] = replace(column, series=series.setdefault(own, len(series)))

    def part(chosen: Sequence[Column], timed: bool) -> Table:
        first = channels[chosen[0].key]
        if odd := next((column for column in chosen if column.rows != first.rows), None):
            raise DataError(
                f"{table.name(odd)!r} in {source} has {odd.rows} rows, and {table.name(chosen[0])!r} has "
                f"{first.rows}. Leave time= (--time) out, or name a channel of that length."
            )
        loads = {column: channels[column.key].load for column in (*chosen, *map(columns.get, clocks[first])) if column}
        time = None
        if isinstance(first.time, Channel):
            time = columns.get(first.time) or Column(-1, Kind.NUMBER, first.time.names, first.time.unit)
            loads[time] = first.time.load
        elif (even := first.time) and even.start is not None and timed:
            time = Column(-1, Kind.NUMBER, ("time",), "s")
            loads[time] = lambda: (even.start or 0.0) + even.step * np.arange(first.rows)
        limits.check_readings(first.rows * len(loads), source)
        with reading(path):
            whole = pd.DataFrame({column.key: _native(load()) for column, load in loads.items()}, copy=False)
        step = first.time.step if isinstance(first.time, Even) else None
        own = replace(table, columns=list(loads), head=whole[:HEAD_ROWS], dt=step, time=time, part=None)
        if (key := namesakes[first]) is not None and time_rank(own, columns[channels[key]], hinted=True):
            own.time = columns[channels[key]]
        elif clocks[first] and not any(_is_above(clock, first) for clock in clocks[first]):
            table.note(
                "time-column",
                f"{table.name(chosen[0])!r} in {source} has no time beside it, so one of its length was sought "
                f"elsewhere, as in {table.name(columns[clocks[first][0]])!r}. If it is wrong, give dt (--dt).",
                about="borrowed",
            )
        return replace(own, blocks=lambda keys, _: iter([whole[list(keys)]]))

    hint = f" {listing.left_out}" * bool(listing.left_out)
    table = Table(source, list(columns.values()), pd.DataFrame(), lambda *_: iter(()), hint=hint, part=part, done=1.0)
    return table


def _native(values: Array) -> Array:
    return values.astype(values.dtype.newbyteorder("="), copy=False)


def _clocks(columns: dict[Channel, Column]) -> dict[Channel, tuple[Channel, ...]]:
    """For each channel whose file does not state its stamps, the nearest channels of its length that may be those."""
    under: dict[tuple[int, tuple[str, ...]], list[Channel]] = {}
    for channel, column in columns.items():
        leaf, first = replace(column, titles=channel.place[-1:] or column.titles), (channel.rows, ()) not in under
        under.setdefault((channel.rows, ()), [])
        if may_be_time(column, first) or may_be_time(leaf):
            for depth in range(len(channel.place) or 1):
                under.setdefault((channel.rows, channel.place[:depth]), []).append(channel)
    # A name such as t_val is as often a temperature's, so it counts only beside a clock, and for its namesakes.
    for channel in (channel for channel in columns if channel.place[-1:] and channel.place[-1].startswith("t_")):
        if (beside := under.get((channel.rows, channel.place[:-1]))) and channel not in beside:
            beside.append(channel)
    found: dict[Channel, tuple[Channel, ...]] = dict.fromkeys(columns, ())
    for channel in columns:
        if channel.time is None or (isinstance(channel.time, Even) and channel.time.start is None):
            above = (under.get((channel.rows, channel.place[:depth])) for depth in range(len(channel.place), -1, -1))
            near: list[Channel] = next(filter(None, above), [])
            # A stated sample time is surer than the stamps in another branch of the tree.
            found[channel] = tuple(c for c in near if not channel.time or _is_above(c, channel))
    return found


def _is_above(clock: Channel, channel: Channel) -> bool:
    """Whether the clock stands beside the channel in the tree, or beside a branch that holds it."""
    return clock.place[:-1] == channel.place[: len(clock.place) - 1]


def _namesake(signal: Column, clocks: list[Column]) -> int | None:
    """The key of the one among several clocks that is named for this signal, as t2 is for y2 and time_y for y."""
    if len(clocks) < 2 or signal in clocks:
        return None
    marks = {clock.key: own_marks(clock) for clock in clocks if not re.match(r"T(?![A-Za-z])", clock.titles[0])}
    shared = frozenset.intersection(*marks.values()) if marks else frozenset()
    parts = name_parts(signal)
    fitting = [key for key, own in marks.items() if own <= parts | shared]
    closest = [key for key in fitting if len(marks[key]) == max(len(marks[other]) for other in fitting)]
    return closest[0] if len(closest) == 1 else None
