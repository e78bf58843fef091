"""Reading a logger's file, or a frame, as Data."""

from __future__ import annotations

import codecs
import os
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from pathlib import Path
from typing import Any

from statefit.basics.errors import DataError
from statefit.data.data import Data
from statefit.io.frames import frame_table, mat_table, numpy_table, parquet_table
from statefit.io.log import Log, listed
from statefit.io.table import Table
from statefit.io.text.delimited import TextFile
from statefit.io.text.sheets import workbook_table

CHUNK_ROWS = 200_000
_WORKBOOKS = (b"PK\x03\x04", b"\xd0\xcf\x11\xe0")


def read(
    path: str | os.PathLike[str],
    *,
    outputs: Any,
    inputs: Any = (),
    time: str | int | None = None,
    dt: float | None = None,
    decimal: str | None = None,
    dates: str | None = None,
    sheet: str | None = None,
    encoding: str | None = None,
) -> Data:
    """Read a log: delimited or space-aligned text, Excel, Parquet, .mat, .npz or .npy.

    outputs, inputs: columns, each a name (in any case, with or without its unit) or a position from 0.
    time: the time column. By default it is found; False takes the rows as evenly spaced.
    dt: seconds between samples. By default it comes from the time column.
    decimal: "." or ",", for a file whose numbers leave that open.
    dates: "dmy", "mdy" or "ymd", for a file whose dates leave that open.
    sheet: the sheet of a workbook. By default, the longest that has the columns.
    encoding: for text that is not UTF-8, UTF-16 or Windows-1252, such as "cp932".

    Dropped rows and words such as "Bad" become NaN, and a long break starts a new experiment. `.notes` says
    what was decided. A file that can be read in two ways raises a DataError that names the line.
    """
    table = open_table(path, [*listed(outputs), *listed(inputs)], decimal=decimal, sheet=sheet, encoding=encoding)
    return Log(table, outputs, inputs, time, dt, dates).read()


def read_chunks(
    path: str | os.PathLike[str],
    *,
    outputs: Any,
    inputs: Any = (),
    time: str | int | None = None,
    dt: float | None = None,
    rows: int = CHUNK_ROWS,
    decimal: str | None = None,
    dates: str | None = None,
    encoding: str | None = None,
) -> Iterator[tuple[Data, bool]]:
    """Read text or Parquet in constant memory, about `rows` rows at a time. The rest is as for `read`.

    Yields each chunk with whether it continues the experiment before it. The first chunk fixes `dt`, and the
    rows must run from oldest to newest. Other formats come as one chunk.
    """
    table = open_table(path, [*listed(outputs), *listed(inputs)], decimal=decimal, encoding=encoding)
    return Log(table, outputs, inputs, time, dt, dates).chunks(rows)


def read_frame(
    frame: Any, *, outputs: Any, inputs: Any = (), time: str | int | None = None, dt: float | None = None
) -> Data:
    """A pandas or polars frame as Data. The arguments are those of `read`; the index may be the time."""
    return Log(frame_table(frame), outputs, inputs, time, dt).read()


def open_table(
    path: str | os.PathLike[str],
    wanted: Sequence[str | int] = (),
    *,
    decimal: str | None = None,
    sheet: str | None = None,
    encoding: str | None = None,
) -> Table:
    """A file's columns. `wanted` picks among a workbook's sheets, and among arrays of different lengths."""
    if decimal not in (None, ".", ","):
        raise ValueError(f"decimal must be '.' or ',', not {decimal!r}.")
    try:
        codecs.lookup(encoding or "utf-8")
    except LookupError:
        raise ValueError(f"There is no encoding {encoding!r}. Try such as utf-8, cp1251 or cp932.") from None
    path = Path(path).expanduser()
    if path.exists() and not path.is_file():
        raise DataError(f"{path} is a folder or a pipe. Give a file.")
    with path.open("rb") as file:
        # Loggers give text the name .xls, so a workbook is known by its content.
        workbook = file.read(4) in _WORKBOOKS
    readers: dict[str, Callable[[], Table]] = {
        ".mat": partial(mat_table, path, wanted),
        **dict.fromkeys((".npz", ".npy"), partial(numpy_table, path, wanted)),
        **dict.fromkeys((".parquet", ".pq"), partial(parquet_table, path)),
    }
    reader = readers.get(path.suffix.lower(), partial(workbook_table, path, wanted, sheet, decimal))
    try:
        return reader() if workbook or path.suffix.lower() in readers else TextFile(path, decimal, encoding).table
    except (DataError, TypeError, MemoryError):
        raise
    except Exception as error:  # Each library has errors of its own for a damaged file.
        raise DataError(f"{path.name} cannot be read ({error}). If it is damaged, export it again.") from error
