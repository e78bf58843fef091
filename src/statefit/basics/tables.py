"""Numbers and tables for people to read, as text and as HTML."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from html import escape
from itertools import zip_longest

import numpy as np

Rows = Sequence[Sequence[str]]
# Each long unit of time, and its seconds. It is used once there are two of it.
_LONG_UNITS = (("years", 365.25 * 86400), ("days", 86400), ("h", 3600))


def number(value: complex, digits: int = 3) -> str:
    """`digits` significant digits, with no exponent up to a million."""
    if isinstance(value, complex) or not 10 ** (digits - 1) <= abs(value) < 1e6:
        return f"{value:.{digits}g}"
    return f"{value:.0f}"


def measured(value: complex, std: float) -> str:
    """'1.234 ± 0.056': the value down to the second digit of its standard error, where it has one."""
    if not 1e-13 * abs(value) < std < np.inf:  # what is less is the rounding of an exact value
        return number(value, 4)
    if abs(value) < std / 1000:
        return f"0 ± {number(std, 2)}"
    digits = int(np.clip(np.floor(np.log10(abs(value))) - np.floor(np.log10(std)) + 2, 2, 7))
    pair = ((value, digits), (std, 2))
    if abs(value) >= 1e6:
        return f"{value:.{digits - 1}e} ± {std:.1e}"
    return " ± ".join(f"{x:#.{k}g}" if abs(x) < 10 ** (k - 1) - 0.05 else number(x, k) for x, k in pair)


def lasting(time: float, dt: float | None, std: float = np.nan) -> str:
    """A time in seconds, with its standard error; in samples if `dt` is unknown.

    Times under two hours are all in the unit that the record was sampled in, so that those of one model compare.
    """
    unit, size = "samples", 1.0
    if dt:
        short = ("h", 3600) if dt >= 3600 else ("min", 60) if dt >= 60 else ("s", 1)
        unit, size = next(((name, size) for name, size in _LONG_UNITS if abs(time) >= 2 * size), short)
    return f"{measured(time / size, std / size) if 0 < std < np.inf else number(time / size)} {unit}"


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def score_label(horizon: int | None) -> str:
    return "simulation" if horizon is None else f"{horizon}-step prediction"


def labelled(name: str, units: Mapping[str, str]) -> str:
    return f"{name} [{units[name]}]" if units.get(name) else name


def as_text(rows: Rows) -> str:
    """Rows in aligned columns. A row's last cell may run on without widening its column."""
    widths = [max(map(len, cells)) for cells in zip_longest(*(row[:-1] for row in rows), fillvalue="")]
    return "\n".join("  ".join([*map(str.ljust, row[:-1], widths), row[-1]]).rstrip() for row in rows)


def as_html(rows: Rows, caption: str, header: bool = False) -> str:
    """The same rows as a table for a notebook. Every cell stays text."""
    columns = max(map(len, rows))

    def cell(row: int, column: int) -> str:
        tag = "th" if (row if header else column) == 0 else "td"
        span = columns - column if column == len(rows[row]) - 1 else 1
        return f'<{tag} colspan="{span}" style="text-align:left">{escape(rows[row][column])}</{tag}>'

    body = "".join(f"<tr>{''.join(cell(i, j) for j in range(len(row)))}</tr>" for i, row in enumerate(rows))
    # The class keeps a notebook from typesetting what lies between two dollar signs.
    return f'<table class="tex2jax_ignore mathjax_ignore"><caption>{escape(caption)}</caption>{body}</table>'
