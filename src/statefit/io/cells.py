"""What one cell of a log holds, and a column of cells as numbers."""

from __future__ import annotations

import re
import unicodedata
from collections.abc import Iterable
from enum import Enum
from functools import lru_cache

import numpy as np
import pandas as pd

from statefit.basics.arrays import Array
from statefit.io.units import is_unit


class Kind(Enum):
    EMPTY = "empty"
    BAD = "bad"
    NUMBER = "number"
    STAMP = "stamp"
    TEXT = "text"
    TAGGED = "tagged"  # of a column whose rows belong to several series


# What historians, spreadsheets and C libraries write in place of a reading.
_BAD = re.compile(
    r"[-+]?(nan|inf|infinity|∞|1\.#\w+|nan\(\w*\))|n[/.]?a\.?|nat|null|none|missing|[-\u2013\u2014?*#.]+|#[a-z][\w/]*[!?]"
    r"|#n/?[av]|bad\b.*|.*\bno (good )?data\b.*|i/o timeout|(comm|calc) fail\w*|shutdown|(over|under) ?range"
    r"|(err|error|fault)\W*\d+",
    re.IGNORECASE,
)
_STAMP = re.compile(
    r"(\d+ days?,? )?\d+:\d\d(:\d\d)?([.,:]\d+)?( ?[ap]m)?(?: (?-i:[A-Z]{1,3}[SD]T|[CEMW]ET|ME?S?Z|UTC|GMT))?"
    r"|([a-z]{3,9},? )?(\d{4}([-/.])\d\d?\7\d\d?|\d\d?([-/.])\d\d?\8\d\d(\d\d)?|\d{4}-\d\d"
    r"|\d\d?[-. /]*[a-z]{3,9}[-., /]*\d\d(\d\d)?|[a-z]{3,9}\.? +\d\d?,? ([\d:]+ ([a-z]{2,5} )?)?\d{4})"
    r"([ t_,].*|[-/:]\d\d?:\d\d.*)?"
    r"|(\d\d?[/.-]\d\d?\.?|([a-z]{3},? )?[a-z]{3} +\d\d?|\d\d?[- ][a-z]{3}) +\d\d?:\d\d.*",  # no year
    re.IGNORECASE,
)
SWITCH = {"true": 1, "false": 0, "on": 1, "off": 0, "open": 1, "closed": 0, "yes": 1, "no": 0}
_SPELLINGS = {
    mark: re.compile(
        rf"(?P<digits>([1-9]\d{{0,2}}([{group} '\u2019]\d{{3}})+|\d+)(\{mark}\d*)?|\{mark}\d+)"
        r"([eEdD](?P<power>[-+]?\d+))? ?(?P<unit>[^\d\s.,]\S*)?"
    )
    for mark, group in (".,", ",.")
}
_PLAIN = re.compile(r"-?\d+(\.\d*)?([eE][-+]?\d+)?")
# A sign, and digits among marks; then perhaps a unit, which cannot go on with the number or be its exponent.
_SIGNS, _MARKS = "-+\u2212( ", ".,' \u2019\xa0\u202f"
_USUAL = re.compile(rf"([{_SIGNS}]*+[{_MARKS}0-9]++)([-)]?|(?![eEdD][-+\u2212\d])[A-Za-z%°µ\u03bcΩ€$£].*)")
_NO_MARKS, _ONES = str.maketrans("", "", _SIGNS + _MARKS), str.maketrans("0123456789", "1" * 10)
_EXACT_DIGITS = 15  # that a float holds
_SIGN = re.compile(r"-\s*(.*)|(.*\d)-|\((.*)\)")


def tidy(cell: object) -> str:
    """The cell as text, without padding or Unicode's variant forms of digits, spaces and minus."""
    return unicodedata.normalize("NFKC", str(cell)).replace("\u2212", "-").strip()


def as_title(cell: object) -> str:
    """The cell as a name: on one line, and with no point behind a whole number."""
    return " ".join((f"{cell:.15g}" if isinstance(cell, float) else str(cell)).split())


def spelled(text: str, mark: str) -> tuple[float, str] | None:
    """The number that tidy `text` spells with this decimal mark, and the unit behind it, if it spells one."""
    negative = _SIGN.fullmatch(text)
    found = _SPELLINGS[mark].fullmatch(negative[negative.lastindex or 0] if negative else text.lstrip("+ "))
    if not found or (found["unit"] and not is_unit(found["unit"])):
        return None
    digits = re.sub(rf"[^\d{mark}]", "", found["digits"]).replace(",", ".")
    return float(f"{'-' if negative else ''}{digits}e{found['power'] or 0}"), found["unit"] or ""


@lru_cache(maxsize=4096)
def kind_of(cell: object) -> Kind:
    if not isinstance(cell, str):
        return Kind.NUMBER
    text = tidy(cell)
    if not text:
        return Kind.EMPTY
    if _PLAIN.fullmatch(text):
        return Kind.NUMBER
    if spelled(text, ".") or spelled(text, ","):
        return Kind.NUMBER
    return Kind.BAD if _BAD.fullmatch(text) else Kind.STAMP if _STAMP.fullmatch(text) else Kind.TEXT


def decimal_mark(cells: Iterable[object]) -> str | None:
    """The decimal mark that the cells prove, as 12,5 does and 1,234 does not. None for no proof, or both."""
    texts = {tidy(cell) for cell in cells if isinstance(cell, str)}
    marks = {
        mark
        for mark, other in (".,", ",.")
        if any(mark in text and spelled(text, mark) and not spelled(text, other) for text in texts)
    }
    return marks.pop() if len(marks) == 1 else None


def plain_numbers(cells: pd.Series, mark: str | None) -> Array:
    """The cells that are numbers as they stand, quickly, and NaN for the rest."""
    if cells.dtype.kind == "c":
        return cells.to_numpy(complex, copy=True)
    if cells.dtype.kind not in "biuf":
        if mark != ".":
            text = cells.astype(str)
            unsure = text.str.contains(".", regex=False)
            if cells.dtype == object:
                unsure &= cells.map(type).eq(str)
            cells = (text.str.replace(",", ".") if mark else text).mask(unsure)
        cells = pd.to_numeric(cells, errors="coerce")
    return cells.to_numpy(float, na_value=np.nan, copy=True)


class Unreadable(Exception):
    """A cell that may be a reading but cannot be read with certainty. Holds its row and the reason."""


def numbers(cells: pd.Series, mark: str | None) -> tuple[Array, str, pd.Series]:
    """The readings in a column, the unit written behind them, and the cells that stood in place of a reading.

    A word is a missing reading. A cell with digits that spell no number, or two, raises Unreadable.
    """
    values, unit = plain_numbers(cells, mark), ""
    rest = np.flatnonzero(np.isnan(values) & cells.notna().to_numpy())
    if len(rest):
        codes, firsts, digits = _shapes(cells.iloc[rest])
        texts = [tidy(cell) for cell in cells.iloc[rest[firsts]]]
        alone = bool(np.isnan(values).all())
        found, unit = _spell_out(texts, cells.index[rest[firsts]], decimal_mark(texts) or mark, alone)
        # A shape's first cell tells where its point is. Exact digits over an exact power of ten round correctly.
        with np.errstate(all="ignore"):
            power = np.nan_to_num(np.log10(abs(found) / digits[firsts])).clip(-99, 99).round()
        up, down = np.sign(found) * 10 ** power.clip(0), 10 ** (-power).clip(0)
        values[rest] = np.where(digits > 0, digits * up[codes] / down[codes], found[codes])
        rest = rest[np.isnan(values[rest]) & np.array([bool(text) for text in texts])[codes]]
    # Instruments report an overload as infinity, or as 9.9e37 by the SCPI standard.
    size = abs(values)
    overloaded = np.flatnonzero(np.isinf(size) | ((size > 9.89e37) & (size < 9.92e37)))
    values[overloaded] = np.nan
    return values, unit, cells.iloc[np.union1d(rest, overloaded)]


def are_numbers(cells: pd.Series) -> Array:
    """A mask of the cells that spell a number in any way."""
    codes, firsts, _ = _shapes(cells)
    return np.array([kind_of(str(cell)) is Kind.NUMBER for cell in cells.iloc[firsts]], bool)[codes]


def _shapes(cells: pd.Series) -> tuple[Array, Array, Array]:
    """Cells that differ only in the digits of their number, as 1,234.5 kW and 6,789.0 kW do, are read alike.

    Returns each cell's shape, each shape's first cell, and each cell's digits as a whole number. That is 0 for a cell
    which shares its shape only with its equals.
    """
    codes, distinct = pd.factorize(cells, use_na_sentinel=False)
    keys, digits = [], []
    for cell in distinct.tolist():
        usual = _USUAL.fullmatch(cell) if isinstance(cell, str) else None
        own = usual[1].translate(_NO_MARKS) if usual else ""
        whole = int(own) if 0 < len(own) <= _EXACT_DIGITS else 0
        # A first digit of 0 rules out marks for thousands.
        keys.append((usual[1].translate(_ONES), usual[2], own[0] == "0") if usual and whole else cell)
        digits.append(whole)
    shapes = pd.factorize(np.fromiter(keys, object, len(keys)), use_na_sentinel=False)[0][codes]
    return shapes, np.unique(shapes, return_index=True)[1], np.array(digits, float)[codes]


def _spell_out(texts: list[str], rows: pd.Index, mark: str | None, alone: bool) -> tuple[Array, str]:
    """Distinct cells as numbers, with their one unit. `alone` says that the column holds no plain number."""
    values, units = np.full(len(texts), np.nan), {}
    for i, text in enumerate(texts):
        readings = {each: found for each in ".," if (found := spelled(text, each))}
        if len(set(readings.values())) > 1 and not mark:
            raise Unreadable(
                rows[i],
                f"which is {readings['.'][0]:g} with a decimal point and {readings[','][0]:g} with a decimal "
                "comma. Say which with decimal='.' or decimal=',' (--decimal)",
            )
        if readings:
            values[i], unit = readings.get(mark or ".") or next(iter(readings.values()))
            units[unit] = True
            if len(units) > 1 or (unit and not alone):
                raise Unreadable(rows[i], "unlike other cells in its unit. Give the whole column in one unit")
        elif re.search(r"\d", text) and not _BAD.fullmatch(text):
            raise Unreadable(rows[i], "which is not a number. Correct it, or empty it if there was no reading")
    if alone and not units:
        values = np.array([SWITCH.get(text.lower(), np.nan) for text in texts], float)
    return values, next(iter(units), "")
