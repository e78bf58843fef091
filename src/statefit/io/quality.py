"""Columns that grade the readings beside them. Loggers write a 0 or a stale value where a reading failed."""

from __future__ import annotations

import re
from collections.abc import Collection, Iterator, Sequence

import numpy as np
import pandas as pd

from statefit.basics.arrays import Array
from statefit.io.cells import SWITCH, Kind, plain_numbers
from statefit.io.table import Column, Table, folded
from statefit.io.timing.finding import may_be_time, name_parts

_QUALITY = {"quality", "qual", "qc", "qualität", "qualité", "statuscode"}
_VALIDITY = {"valid", "validity", "gültig", "gültigkeit"}
_STATUS = {"status", "flag", "flags"}
GRADE_WORDS = _QUALITY | _VALIDITY | _STATUS
"""Words in the title of a column of grades."""
_FILLERS = {"code", "data", "is", "opc", "ua", "value"}
_BAD = re.compile(r"bad|invalid|not valid|ungültig|schlecht|mauvais")
_MOST_CODES = 8  # A column with more values than this measures something.


def apply_grades(table: Table, asked: Collection[Column]) -> None:
    """Have the table's blocks give no reading where its grade is bad. A column that is `asked` for is no grade."""
    table.grades = grades = _grades(table, asked)
    if not grades:
        return
    ungraded = table.blocks
    table.labels.update(grade.key for grade in grades if grade.kind is Kind.TEXT)

    def blocks(keys: Sequence[int], rows: int) -> Iterator[pd.DataFrame]:
        needed = {grade: own for grade, graded in grades.items() if (own := [key for key in keys if key in graded])}
        for frame in ungraded(list(dict.fromkeys([*keys, *(grade.key for grade in needed)])), rows):
            readings = frame[list(keys)]
            for grade, own in needed.items():
                if (bad := _failed(table, grade, frame, own)).any():
                    place = table.place(frame.index[bad.argmax()])
                    message = f"Readings that {table.name(grade)!r} marks as bad, as in {place}, count as missing."
                    table.note("bad-values", message)
                    readings = readings.copy()
                    for key in own:
                        readings[key] = readings[key].mask(bad)
            yield readings

    table.blocks = blocks


def _grades(table: Table, asked: Collection[Column]) -> dict[Column, set[int]]:
    """Each column of grades, with the keys of the readings that it grades.

    Those are the ones that it names, as 'level quality' does; else those since the last column of its title, if there
    are several; else all.
    """
    titled = [c for c in table.columns if c not in asked and GRADE_WORDS.intersection(name_parts(c))]
    if not titled:
        return {}
    readings = [c for c in table.columns if c not in titled and (c in asked or _holds_readings(c))]
    named: dict[frozenset[str], set[int]] = {}
    for column in readings:
        named.setdefault(name_parts(column) - _FILLERS, set()).add(column.key)
    # pandas numbers a title that comes again, as in Quality.1.
    bare = [c for c in titled if all(part.isdigit() for part in name_parts(c) - GRADE_WORDS - _FILLERS)]
    found = {}
    for grade in titled:
        subject = name_parts(grade) - GRADE_WORDS - _FILLERS
        if subject and subject in named:
            found[grade] = named[subject]
        elif grade in bare:
            alike = [c.key for c in bare if name_parts(c) & GRADE_WORDS == name_parts(grade) & GRADE_WORDS]
            before = max((key for key in alike if key < grade.key), default=-1)
            found[grade] = {c.key for c in readings if len(alike) == 1 or before < c.key < grade.key}
    return found


def _holds_readings(column: Column) -> bool:
    """Times and tags must stay, even in a row whose readings go."""
    return bool(name_parts(column) & {"value", "state"}) if column.kind is Kind.TEXT else not may_be_time(column)


def _failed(table: Table, grade: Column, frame: pd.DataFrame, readings: list[int]) -> Array:
    """A mask of the block's rows that the grade calls bad. Its first rows help to tell which scale it is on."""
    places, cells = pd.factorize(frame[grade.key], use_na_sentinel=False)
    words = [folded(str(cell)) for cell in (*cells, *table.head[grade.key].unique())]
    codes, title = np.array([_code(word) for word in words]), name_parts(grade)
    known = np.unique(codes[~np.isnan(codes)])
    bad = np.array([bool(_BAD.match(word)) for word in words])
    coded = title & _QUALITY or title >= {"status", "code"}
    if title & _VALIDITY:
        bad |= codes == 0
    elif coded and len(known) <= _MOST_CODES and not (known % 1).any():
        if np.isin(known, (128, 192, 216)).any():  # OPC DA: the top two bits of the low byte are 00 for bad.
            bad |= codes % 256 < 64
        elif (codes % 2**32 >= 2**30).any():  # OPC UA: the top bit is set for bad.
            bad |= codes % 2**32 >= 2**31
        elif len(known) > 1:
            return bad[places] | _placeholders(table, grade, frame, readings, codes[places])
    return bad[places]


def _code(word: str) -> float:
    """The number that a grade spells, or NaN."""
    try:
        return float(SWITCH.get(word, int(word, 16) if word.startswith("0x") else word))
    except ValueError:
        return np.nan


def _placeholders(table: Table, grade: Column, frame: pd.DataFrame, readings: list[int], codes: Array) -> Array:
    """On an unknown scale 0 may be good or bad. A code is bad if it only ever stands beside readings of zero."""
    values = np.column_stack([plain_numbers(frame[key], table.decimal or ".") for key in readings])
    real = np.unique(codes[(abs(values) > 0).any(axis=1) & ~np.isnan(codes)])
    if len(real) > 1:
        table.note(
            "quality-codes",
            f"{table.name(grade)!r} in {table.source} holds the codes {', '.join(f'{code:g}' for code in real)}, "
            "which are on no known scale, so their readings were kept. Empty the cells of any that are bad.",
        )
    return ~np.isin(codes, real) & ~np.isnan(codes) & bool(len(real))
