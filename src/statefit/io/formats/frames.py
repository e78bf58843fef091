"""pandas and polars frames, whose columns come with names and types."""

from __future__ import annotations

from collections import Counter
from typing import Any

import pandas as pd

from statefit.basics.errors import DataError
from statefit.io.cells import Kind, decimal_mark, kind_of
from statefit.io.table import Column, Table
from statefit.io.units import split_unit

HEAD_ROWS = 300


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
    head, columns = whole[:HEAD_ROWS], []
    for j, (label, _) in enumerate(series):
        titles = tuple(str(part).strip() for part in (label if isinstance(label, tuple) else [label]))
        titles = (" ".join(titles).strip(), *titles) if len(titles) > 1 else titles
        columns.append(Column(j, _kind(head[j]), titles, split_unit(titles[0])[1]))
    decimal = decimal_mark(head[:40].select_dtypes(exclude="number").to_numpy().ravel())
    return Table(source, columns, head, lambda keys, _: iter([whole[list(keys)]]), decimal=decimal)
