"""Parquet, a batch of rows at a time."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import pandas as pd

from statefit.basics.errors import DataError
from statefit.io import limits
from statefit.io.formats.channels import library, reading
from statefit.io.formats.frames import HEAD_ROWS, frame_table
from statefit.io.table import Table


def range_indexes(schema: Any) -> list[dict[str, Any]]:
    """The named indexes that step evenly, which pandas stores as their start and step alone."""
    indexes = (schema.pandas_metadata or {}).get("index_columns", [])
    return [index for index in indexes if isinstance(index, dict) and index["name"] not in (None, *schema.names)]


def parquet_table(path: Path) -> Table:
    ParquetFile = library("pyarrow.parquet", path, extra="parquet").ParquetFile
    with ParquetFile(path) as file:
        total, schema = file.metadata.num_rows, file.schema_arrow
    if not total:
        raise DataError(f"{path.name} has no rows. Check that the export finished.")
    limits.check_columns(len(schema.names), path.name)
    ranges = range_indexes(schema)

    def batches(rows: int, names: list[str] | None = None) -> Iterator[pd.DataFrame]:
        start = 0
        with reading(path), ParquetFile(path, pre_buffer=False, buffer_size=2**20) as file:
            for batch in file.iter_batches(rows, columns=names and [name for name in names if name in schema.names]):
                frame = batch.to_pandas(ignore_metadata=True).set_axis(pd.RangeIndex(start, start + len(batch)))
                for index in ranges:
                    frame[index["name"]] = index["start"] + index["step"] * frame.index
                start += len(batch)
                yield frame

    def blocks(keys: Sequence[int], rows: int) -> Iterator[pd.DataFrame]:
        names = [head.columns[key] for key in keys]
        for frame in batches(rows, names):
            table.done = frame.index.stop / total
            yield frame[names].set_axis(list(keys), axis=1)

    head = next(batches(HEAD_ROWS))
    table = replace(frame_table(head, path.name), blocks=blocks)
    return table
