"""The most that the reader takes on. Each limit is well above what loggers write; past it comes a refusal."""

from __future__ import annotations

from statefit.basics.errors import DataError

LINE_CHARACTERS = 1_000_000
COLUMNS = 20_000
"""Of a table, or channels of a file, or tags. A spreadsheet has up to 16,384."""
SHEET_CELLS = 30_000_000
"""From A1 to a sheet's farthest cell. The parser takes 32 bytes for each, filled or not."""
READINGS = 500_000_000
"""In the chosen columns, when they are read at once: 4 GB of numbers."""


def check_columns(count: int, source: str, what: str = "columns") -> None:
    if count > COLUMNS:
        raise DataError(
            f"{source} has over {COLUMNS:,} {what}, which is the limit. Export only the signals that you need, "
            "with each sample on a line of its own."
        )


def check_readings(count: float, source: str) -> None:
    if count > READINGS:
        raise DataError(
            f"The chosen columns of {source} hold about {count:.2g} readings; the limit is {READINGS:,} at once. "
            "Choose fewer, or read text or Parquet with read_chunks (--stream)."
        )


def check_readings_so_far(count: int, share: float, source: str) -> None:
    """Judge a source by the `share` that has been read, once that is enough to tell the size of the whole."""
    if count > READINGS / 50 and share:
        check_readings(count / share, source)
