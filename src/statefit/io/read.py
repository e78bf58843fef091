"""Reading a logger's file, or a frame, as Data."""

from __future__ import annotations

import codecs
import importlib
import os
from collections.abc import Iterator, Sequence
from functools import partial
from pathlib import Path
from typing import Any

from statefit.basics.errors import DataError
from statefit.data.data import Data
from statefit.io.formats.channels import Format, channel_table, reading
from statefit.io.formats.frames import frame_table
from statefit.io.formats.parquet import parquet_table
from statefit.io.formats.signatures import WORKBOOK, format_of
from statefit.io.log import Log, listed
from statefit.io.quality import apply_grades
from statefit.io.table import Table, check_name
from statefit.io.tags import with_tags
from statefit.io.text.delimited import TextFile
from statefit.io.text.sheets import workbook_table
from statefit.io.timing.finding import part_by_own_times

CHUNK_ROWS = 200_000
FORMATS = {
    "hdf5": (".h5", ".hdf5", ".hdf", ".he5"),
    "matlab": (".mat",),
    "npz": (".npz", ".npy"),
    "tdms": (".tdms",),
    "uff": (".uff", ".unv", ".uf", ".buff"),
    "ulog": (".ulg",),
    "wav": (".wav",),
}
"""The modules of `statefit.io.formats` that follow `Format`, with their files' endings. Each is loaded when needed."""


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
    tags: Any = None,
) -> Data:
    """Read a log: text, Excel, Parquet, MATLAB, NumPy, HDF5, TDMS, UFF, ULog or WAV.

    outputs, inputs: columns or tags, each a name (in any case, with or without its unit) or a position from 0.
    time: the time column. By default it is found; False takes the rows as evenly spaced.
    dt: seconds between samples. By default it comes from the time column.
    decimal: "." or ",", for a file whose numbers leave that open.
    dates: "dmy", "mdy" or "ymd", for a file whose dates leave that open.
    sheet: the sheet of a workbook. By default, the longest that has the columns.
    encoding: for text that is not UTF-8, UTF-16 or Windows-1252, such as "cp932".
    tags: in a table with a row for each tag and time, the columns that name the series. By default they are
        found; False takes all rows as one series.

    Dropped rows and words such as "Bad" become NaN, and a long break starts a new experiment. `.notes` says
    what was decided. A file that can be read in two ways raises a DataError that names the line.
    """
    wanted = [*listed(outputs), *listed(inputs)]
    table = open_table(path, wanted, time=time, tags=tags, decimal=decimal, sheet=sheet, encoding=encoding)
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
    tags: Any = None,
) -> Iterator[tuple[Data, bool]]:
    """Read text or Parquet in constant memory, about `rows` rows at a time. The rest is as for `read`.

    Yields each chunk with whether it continues the experiment before it. The first chunk fixes `dt`, and the
    rows must run from oldest to newest. Other formats come as one chunk.
    """
    wanted = [*listed(outputs), *listed(inputs)]
    table = open_table(path, wanted, time=time, tags=tags, decimal=decimal, encoding=encoding, streamed=True)
    return Log(table, outputs, inputs, time, dt, dates).chunks(rows)


def read_frame(
    frame: Any,
    *,
    outputs: Any,
    inputs: Any = (),
    time: str | int | None = None,
    dt: float | None = None,
    tags: Any = None,
) -> Data:
    """A pandas or polars frame as Data. The arguments are those of `read`; the index may be the time."""
    table = by_series(frame_table(frame), [*listed(outputs), *listed(inputs)], time, tags, streamed=False)
    return Log(table, outputs, inputs, time, dt).read()


def by_series(table: Table, wanted: Sequence[str | int], time: str | int | None, tags: Any, streamed: bool) -> Table:
    """A table of rows, without its bad readings, and with its series told apart: by tags, or by times of their own."""
    apply_grades(table, [column for name in wanted if table.has(name) for column, _ in table.find(name)])
    table = with_tags(table, wanted, None if tags is None else [] if tags is False else listed(tags), time, streamed)
    if not table.part and time is None:
        part_by_own_times(table)
    for name in wanted:
        table.find(name)
    return table


def open_table(
    path: str | os.PathLike[str],
    wanted: Sequence[str | int] = (),
    *,
    time: str | int | None = None,
    tags: Any = None,
    decimal: str | None = None,
    sheet: str | None = None,
    encoding: str | None = None,
    streamed: bool = False,
) -> Table:
    """A file's columns. `wanted` picks among a workbook's sheets; `streamed` keeps no rows in memory."""
    if decimal not in (None, ".", ","):
        raise ValueError(f"decimal must be '.' or ',', not {decimal!r}.")
    for name in wanted:
        check_name(name)
    try:
        codecs.lookup(encoding or "utf-8")
    except LookupError:
        raise ValueError(f"There is no encoding {encoding!r}. Try such as utf-8, cp1251 or cp932.") from None
    path = Path(path).expanduser()
    if path.exists() and not path.is_file():
        raise DataError(f"{path} is a folder or a pipe. Give a file.")
    suffix, finish = format_of(path), partial(by_series, wanted=wanted, time=time, tags=tags, streamed=streamed)
    with reading(path):
        for name in (name for name, suffixes in FORMATS.items() if suffix in suffixes):
            module: Format = importlib.import_module(f"statefit.io.formats.{name}")
            return channel_table(module.channels(path, wanted), path)
        if suffix in (".parquet", ".pq"):
            return finish(parquet_table(path))
        if suffix == WORKBOOK:
            return workbook_table(path, sheet, decimal, finish)
        return finish(TextFile(path, decimal, encoding).table)
