"""A frequency response in a table: a column of frequencies, and two columns for each trace."""

from __future__ import annotations

from collections.abc import Sequence
from itertools import takewhile
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from statefit.basics.arrays import Array
from statefit.basics.errors import DataError, choices
from statefit.frequency.files.names import GIVEN, Role, role_of
from statefit.frequency.response import FrequencyResponse, check_size
from statefit.io.cells import Kind
from statefit.io.read import CHUNK_ROWS, open_table
from statefit.io.table import Table, some_of

_PARTNERS = {"imaginary": ("real",), "phase": ("magnitude", "dB")}
_REMEDY = 'Say what the columns hold, as in columns=("hertz", "dB", "degrees") or --columns hertz,real,imaginary.'


class Trace(NamedTuple):
    """The positions of a trace's columns: its real part or magnitude, and its imaginary part or phase."""

    first: int
    second: int


def read_table(path: Path, columns: Sequence[str | None] | None, trace: Any, **options: Any) -> FrequencyResponse:
    table = open_table(path, time=False, tags=False, **options)
    roles = _named(table) if columns is None else _given(table, columns)
    traces, lines = _traces(roles), [k for k, role in roles.items() if role.kind == "frequency"]
    if not (traces and lines):
        if columns is not None:
            raise ValueError(f"columns={columns!r} lacks the frequency, or one of the two parts of the response.")
        names = [column.titles[0] for column in table.columns if column.titles]
        found = f"are {some_of(names)}" if names else "have no names"
        raise DataError(f"The columns of {table.source} {found}, so no frequency response was found. {_REMEDY}")
    chosen = _chosen(table, traces, trace)
    # Each trace may have its own column of frequencies, and its own coherence after it.
    lines = [max((k for k in lines if k < each.first), default=lines[0]) for each in chosen]
    shares = [k for k, role in roles.items() if role.kind == "coherence"]
    shares = [min((k for k in shares if k > each.first), default=shares[-1]) for each in chosen] if shares else []
    read = _numbers(table, {*lines, *shares, *(k for each in chosen for k in each)})
    if any(not np.array_equal(read[k], read[lines[0]], equal_nan=True) for k in lines):
        raise DataError(f"The traces of {table.source} have different frequencies. Read them one at a time.")
    if (unit := roles[lines[0]].factor) is None:
        table.note("units", f"{table.name(table.columns[lines[0]])!r} has no unit, and was taken to be in hertz.")
    rows = ~np.isnan(read[lines[0]])
    values = np.column_stack([_values(table, roles, read, each) for each in chosen])
    names = [_name(table, each) for each in chosen]
    return FrequencyResponse(
        read[lines[0]][rows] * (unit or 1.0),
        values[rows],
        coherence=np.column_stack([read[k] for k in shares])[rows] if shares else None,
        outputs=names if all(names) and len(set(names)) == len(names) else None,
        notes=list(table.notes.values()),
    )


def _named(table: Table) -> dict[int, Role]:
    """The role of each column of numbers whose name or unit gives one, by position."""
    titles = {
        k: f"{column.titles[0]} {column.unit * (column.unit not in column.titles[0])}"
        for k, column in enumerate(table.columns)
        if column.titles and column.kind is Kind.NUMBER
    }
    return {k: role for k, title in titles.items() if (role := role_of(title))}


def _given(table: Table, columns: Sequence[str | None]) -> dict[int, Role]:
    words = columns.split(",") if isinstance(columns, str) else list(columns)
    if len(words) > len(table.columns):
        raise DataError(f"columns names {len(words)} columns, but {table.source} has {len(table.columns)}.")
    known = {word.lower(): role for word, role in GIVEN.items()}
    wanted = {k: str(word).strip().lower() for k, word in enumerate(words) if word not in (None, "", "skip")}
    for word in set(wanted.values()) - set(known):
        raise ValueError(f"A column cannot hold {word!r}. {choices(word, GIVEN)}")
    return {k: known[word] for k, word in wanted.items()}


def _traces(roles: dict[int, Role]) -> list[Trace]:
    """Each imaginary part or phase with its other half: the kth with the kth, or else with the one just before it."""
    traces: list[Trace] = []
    for kind, partners in _PARTNERS.items():
        seconds, firsts = ([k for k, role in roles.items() if role.kind in kinds] for kinds in ((kind,), partners))
        if len(firsts) == len(seconds):
            traces += map(Trace, firsts, seconds)
        elif firsts:
            traces += [Trace(max((k for k in firsts if k < second), default=firsts[0]), second) for second in seconds]
    return sorted(traces, key=max)


def _name(table: Table, trace: Trace) -> str:
    """The words that the names of both its columns begin with."""
    first, second = ((table.columns[k].titles or ("",))[0].split() for k in trace)
    shared = takewhile(lambda words: words[0] == words[1], zip(first, second, strict=False))
    return " ".join(word for word, _ in shared).rstrip(":,-")


def _chosen(table: Table, traces: list[Trace], wanted: Any) -> list[Trace]:
    titles = [" and ".join(table.name(table.columns[k]) for k in each) for each in traces]
    if wanted is None and len(traces) > 1:
        table.note("traces", f"Of {len(traces)} traces in {table.source}, {titles[0]} were read; trace= picks another.")
    chosen = []
    for each in [0] if wanted is None else [wanted] if isinstance(wanted, str | int | np.integer) else wanted:
        matches = [k for k, title in enumerate(titles) if isinstance(each, str) and each.lower() in title.lower()]
        if not matches and (isinstance(each, bool) or each not in range(len(traces))):
            raise DataError(f"{table.source} has no trace {each!r}. From position 0, it has {some_of(titles)}.")
        chosen.append(traces[matches[0] if matches else int(each)])
    if not chosen:
        raise ValueError("trace is empty. Leave it out to read the first.")
    return chosen


def _numbers(table: Table, positions: set[int]) -> dict[int, Array]:
    columns = {k: table.columns[k] for k in sorted(positions)}
    part = table.part(list(columns.values()), False) if table.part else table
    frames, rows = [], 0
    for frame in part.blocks([column.key for column in columns.values()], CHUNK_ROWS):
        frames.append(frame)
        check_size(rows := rows + len(frame))
    whole = pd.concat(frames)
    return {k: part.numbers(whole, column)[0] for k, column in columns.items()}


def _values(table: Table, roles: dict[int, Role], read: dict[int, Array], trace: Trace) -> Array:
    (kind, factor), first, second = roles[trace.first], read[trace.first], read[trace.second]
    names, turn = [table.name(table.columns[k]) for k in trace], roles[trace.second].factor
    if kind == "real":
        return first * (factor or 1.0) + 1j * second * (turn or 1.0)
    if kind == "magnitude" and (first < 0).any():
        if factor is not None:
            raise DataError(f"{names[0]!r} in {table.source} has negative values, so it is no magnitude. Is it dB?")
        kind = "dB"
        table.note("units", f"{names[0]!r} has negative values, and was taken to be in dB.", about=names[0])
    elif kind == "magnitude" and factor is None and not table.columns[trace.first].unit:
        table.note("units", f"{names[0]!r} has no unit, and was taken as a plain ratio, not dB.", about=names[0])
    if turn is None:
        turn = _degree(table, names[1], second)
    return (10 ** (first / 20) if kind == "dB" else first) * np.exp(1j * turn * second)


def _degree(table: Table, name: str, phase: Array) -> float:
    """The radians in a degree, if a phase with no unit cannot be in radians: it would then jump by over half a turn."""
    steps = abs(np.diff(phase[~np.isnan(phase)]))
    if not (steps > np.pi).any() or abs(np.nan_to_num(phase)).max() <= 2 * np.pi:
        raise DataError(f"{name!r} in {table.source} has no unit, and could be in degrees or in radians. {_REMEDY}")
    table.note("units", f"{name!r} has no unit, and was taken to be in degrees.", about=name)
    return np.pi / 180
