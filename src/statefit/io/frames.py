"""Sources whose columns come with names and types: frames, Parquet, and the arrays of .mat and .npz files."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from statefit.basics.arrays import Array
from statefit.basics.errors import DataError
from statefit.io.cells import Kind, decimal_mark, kind_of
from statefit.io.table import Column, Table, folded
from statefit.io.units import split_unit

_HEAD_ROWS = 300


def _kind(cells: pd.Series) -> Kind:
    if cells.dtype.kind in "mM":
        return Kind.STAMP
    if cells.dtype.kind in "biufc":
        return Kind.NUMBER
    counts = Counter(kind_of(str(cell)) for cell in cells.dropna()[:40])
    return max((Kind.EMPTY, Kind.NUMBER, Kind.STAMP, Kind.TEXT), key=counts.__getitem__)


def frame_table(frame: Any, source: str = "the frame") -> Table:
    """A pandas or polars frame. A pandas index that is named, or holds times, follows the last column."""
    if isinstance(frame, pd.DataFrame):
        index = frame.index.to_timestamp() if isinstance(frame.index, pd.PeriodIndex) else frame.index
        series = [(label, cells.array) for label, cells in frame.items()]
        for level in map(index.get_level_values, range(index.nlevels)):
            if level.name not in frame.columns and (level.name is not None or level.dtype.kind in "mM"):
                series.append(("index" if level.name is None else level.name, level.array))
    elif hasattr(frame, "get_columns"):
        series = [(cells.name, cells.to_numpy()) for cells in frame.get_columns()]
    else:
        raise TypeError(f"Expected a pandas or polars DataFrame, not {type(frame).__name__}.")
    if not series:
        raise DataError(f"There are no columns in {source}.")
    whole = pd.DataFrame(dict(enumerate(cells for _, cells in series)), copy=False)
    head, columns = whole[:_HEAD_ROWS], []
    for j, (label, _) in enumerate(series):
        titles = tuple(str(part).strip() for part in (label if isinstance(label, tuple) else [label]))
        titles = (" ".join(titles).strip(), *titles) if len(titles) > 1 else titles
        columns.append(Column(j, _kind(head[j]), titles, split_unit(titles[0])[1]))
    decimal = decimal_mark(head[:40].select_dtypes(exclude="number").to_numpy().ravel())
    return Table(source, columns, head, lambda keys, _: iter([whole[list(keys)]]), decimal=decimal)


def parquet_table(path: Path) -> Table:
    try:
        from pyarrow.parquet import ParquetFile
    except ImportError:
        raise DataError(f"Reading {path.name} needs pyarrow: pip install 'statefit[parquet]'.") from None

    def batches(rows: int, names: list[str] | None = None) -> Iterator[pd.DataFrame]:
        with ParquetFile(path, pre_buffer=False, buffer_size=2**20) as file:
            for batch in file.iter_batches(rows, columns=names):
                yield batch.to_pandas(ignore_metadata=True)

    def blocks(keys: Sequence[int], rows: int) -> Iterator[pd.DataFrame]:
        start, names = 0, [head.columns[key] for key in keys]
        for frame in batches(rows, names):
            stop = start + len(frame)
            table.done = stop / total
            yield frame[names].set_axis(list(keys), axis=1).set_axis(pd.RangeIndex(start, stop))
            start = stop

    with ParquetFile(path) as file:
        total = file.metadata.num_rows
    if not total:
        raise DataError(f"{path.name} has no rows. Check that the export finished.")
    head = next(batches(_HEAD_ROWS))
    table = replace(frame_table(head, path.name), blocks=blocks)
    return table


def mat_table(path: Path, wanted: Sequence[str | int]) -> Table:
    from scipy.io.matlab import loadmat, matfile_version

    if matfile_version(path)[0] > 1:
        raise DataError(f"{path.name} is in MATLAB's HDF5 format. Save it again with save(name, '-v7').")
    return _array_table(loadmat(path, simplify_cells=True), path.name, wanted)


def numpy_table(path: Path, wanted: Sequence[str | int]) -> Table:
    with path.open("rb") as file:
        loaded = np.load(file, allow_pickle=False)
        return _array_table({"data": loaded} if isinstance(loaded, np.ndarray) else loaded, path.name, wanted)


def _flattened(value: Any, name: str = "") -> Iterator[tuple[str, Array]]:
    """Every array of numbers or times, with those inside structures named 'outer.inner'."""
    if isinstance(value, np.ndarray) and value.dtype.names:
        value = {field: value[field] for field in value.dtype.names}
    if isinstance(value, Mapping | list):
        for key, inner in value.items() if isinstance(value, Mapping) else enumerate(value):
            yield from _flattened(inner, f"{name}.{key}" if name else str(key))
    elif (array := np.asarray(value).squeeze()).dtype.kind in "biufcmM" and array.ndim <= 2 and array.size:
        yield name, array.T if array.ndim == 2 and array.shape[1] > len(array) else array


def _array_table(variables: Mapping[str, Any], source: str, wanted: Sequence[str | int]) -> Table:
    """The arrays that are as long as the first one wanted. Column 0 of a matrix y is 'y:0'."""
    arrays = dict(_flattened(variables))
    lengths = {name: len(array) for name, array in arrays.items() if array.ndim}
    if not lengths:
        raise DataError(f"{source} has no arrays of numbers. Save the signals as plain vectors or matrices.")
    by_name = {folded(name): length for name, length in lengths.items()}
    rows = by_name.get(folded(str(wanted[0])).split(":")[0] if wanted else "", max(lengths.values()))
    series, groups = {}, []
    for name in (name for name in lengths if lengths[name] == rows):
        matrix = arrays[name].reshape(rows, -1)
        for j, cells in enumerate(matrix.T):
            series[f"{name}:{j}" if arrays[name].ndim == 2 else name] = cells.astype(cells.dtype.newbyteorder("="))
            groups.append(name)
    table = frame_table(pd.DataFrame(series, copy=False), source)
    table.columns = [replace(column, group=name) for column, name in zip(table.columns, groups, strict=True)]
    if others := [f"{name} ({length})" for name, length in lengths.items() if length != rows]:
        table.hint = f" These have {rows} rows; arrays of other lengths cannot join them: {', '.join(others)}."
    for name, array in arrays.items():
        label = name.lower().rpartition(".")[2]
        if label in ("dt", "ts", "fs") and not array.ndim and array.dtype.kind in "iuf" and 0 < array < np.inf:
            table.dt = float(1 / array if label == "fs" else array)
    return table
