"""Dask arrays and frames, and sets of Parquet files, as a list of blocks that are read where they lie."""

from __future__ import annotations

import glob
import os
import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import reduce
from pathlib import Path
from typing import Any

import numpy as np

from statefit.basics.arrays import Array
from statefit.basics.errors import DataError
from statefit.data.data import Data
from statefit.data.info import Note
from statefit.numerics.threads import fitting, one_thread

_FAN = 8  # results that one task merges
_LEAST_ROWS = 100_000  # smaller chunks of an array are joined
_SMALL_FILE = 2**27  # bytes; one Parquet file under this is read as any other file is, with no need of Dask

Block = tuple[Data, bool]
"""Rows, and whether they carry on from those of the block before."""


def is_distributed(y: Any) -> bool:
    """Whether `y` is a Dask collection, or names Parquet files: a folder, a pattern or a list."""
    if isinstance(y, list | tuple):
        return bool(y) and all(isinstance(item, str | os.PathLike) and _is_parquet(item) for item in y)
    if isinstance(y, str | os.PathLike):
        small = Path(y).is_file() and Path(y).stat().st_size < _SMALL_FILE
        return (_is_parquet(y) and not small) or Path(y).is_dir()
    return hasattr(y, "__dask_graph__")


def _is_parquet(path: Any) -> bool:
    return Path(path).suffix.lower() in (".parquet", ".pq")


@dataclass(frozen=True)
class Partitions:
    """Delayed blocks. `small(rows)` gives the whole record if it has no more rows than that, or no blocks."""

    blocks: list[Any]
    small: Callable[[int], Data | None] = lambda _: None

    @classmethod
    def of(cls, y: Any, u: Any, outputs: Any, inputs: Any, dt: float | None = None) -> Partitions:
        try:
            import dask
        except ImportError:
            raise ImportError("This needs Dask. Install statefit with its 'dask' extra.") from None
        if not hasattr(y, "__dask_graph__") and u is None:
            return cls._of_frame(_parquet_frame(y, outputs), outputs, inputs, dt, continuous=False)
        if hasattr(y, "columns") and outputs is not None:
            if u is None:
                return cls._of_frame(y, outputs, inputs, dt, continuous=True)
            y, outputs = y[[outputs] if isinstance(outputs, str) else list(outputs)], None
        if not all(hasattr(signal, "divisions") for signal in (y, u) if signal is not None):
            y, u = _aligned_arrays(y, u)
        ys = _pieces(y)
        us = [None] * len(ys) if u is None else _pieces(u)
        if len(us) != len(ys):
            raise DataError(f"y has {len(ys)} partitions and u has {len(us)}. Take both from one frame.")
        block = dask.delayed(_block, pure=True)
        return cls([block(*pair, outputs=outputs, inputs=inputs, dt=dt) for pair in zip(ys, us, strict=True)])

    @classmethod
    def _of_frame(cls, frame: Any, outputs: Any, inputs: Any, dt: float | None, continuous: bool) -> Partitions:
        import dask
        import pandas as pd

        from statefit.sources.frames import CONTEXT, PartitionLayout, gathered

        head = _first_rows(_pieces(frame), CONTEXT)
        if not any(map(len, head)):
            raise DataError("The frame has no rows. Check the files, and any filter on them.")
        first = pd.concat(head).head(CONTEXT) if continuous else next(part for part in head if len(part))
        if (reading := PartitionLayout.of(first, outputs, inputs, dt)) is None:
            pieces = _pieces(frame)
            if continuous:
                record = gathered(first, pieces, outputs, inputs, dt)
            else:
                files = (file for piece in pieces if len(file := piece.compute()))
                record = Data.join([Data.from_frame(file, outputs=outputs, inputs=inputs, dt=dt) for file in files])
            return cls([], lambda _: record)
        pieces = _pieces(frame[reading.labels])
        before = [None, *(piece.tail(CONTEXT) if continuous else None for piece in pieces[:-1])]

        def small(rows: int) -> Data | None:
            parts = _first_rows(pieces, rows)
            return reading.whole(parts, continuous) if sum(map(len, parts)) <= rows else None

        block = dask.delayed(reading.block)
        return cls([block(number, *pair) for number, pair in enumerate(zip(pieces, before, strict=True))], small)

    def pilot(self, rows: int) -> tuple[Data, bool]:
        """About `rows` rows, and whether they are all: from the middle, unless an input hardly moves there."""
        import dask

        if (found := self.small(rows)) is not None:
            return found, True
        found, whole = self._from(len(self.blocks) // 2, rows)
        if whole or (_moves((found, False)) > 10).all():
            return found, whole
        moves = np.array(dask.compute(*(dask.delayed(_moves)(block) for block in self.blocks)))
        return self._from(int(np.sqrt(moves / np.maximum(moves.max(axis=0), 1)).sum(axis=1).argmax()), rows)

    def _from(self, first: int, rows: int) -> tuple[Data, bool]:
        import dask

        parts: list[Block] = []
        last = first
        while sum(len(data) for data, _ in parts) < rows and last - first < len(self.blocks):
            count = max(last - first, 1)
            ahead = last < len(self.blocks)
            wanted = self.blocks[last : last + count] if ahead else self.blocks[max(first - count, 0) : first]
            fetched = list(dask.compute(*(dask.delayed(_cut)(block, slice(rows + 1)) for block in wanted)))
            parts = parts + fetched if ahead else fetched + parts
            first, last = (first, last + len(wanted)) if ahead else (first - len(wanted), last)
        # A block that was cut short does not lead into the next.
        complete = [len(data) <= rows for data, _ in parts]
        joined = _joined([(data, on and led) for (data, on), led in zip(parts, [False, *complete], strict=False)])
        return joined, all(complete) and len(parts) == len(self.blocks)

    def reduce(self, work: Callable[[Data, int], Any], merge: Callable[[Any, Any], Any], overlap: int = 0) -> Any:
        """work(block, rows of it that were in the block before) for each block, merged as a tree."""
        import dask

        ends = [None] * len(self.blocks)
        if overlap:
            ends[1:] = [dask.delayed(_cut)(block, slice(-overlap, None)) for block in self.blocks[:-1]]
        job = dask.delayed(_Task(work, merge), traverse=False)
        results = [dask.delayed(_Task.run)(job, end, block) for end, block in zip(ends, self.blocks, strict=True)]
        while len(results) > 1:
            results = [dask.delayed(_Task.join)(job, *results[at : at + _FAN]) for at in range(0, len(results), _FAN)]
        return results[0].compute()


class _Task:
    """Holds the functions, so that Dask ships them once and does not look inside."""

    def __init__(self, work: Callable[[Data, int], Any], merge: Callable[[Any, Any], Any]) -> None:
        self.work, self.merge = work, merge

    def run(self, before: Block | None, block: Block) -> Any:
        data, continues = block
        if not len(data):
            return None
        seen = len(before[0]) if before and continues else 0
        with fitting():
            return self.work(_joined([before, block]) if before and seen else data, seen)

    def join(self, *results: Any) -> Any:
        found = [result for result in results if result is not None]
        with one_thread():
            return reduce(self.merge, found) if found else None


def _block(y: Any, u: Any, **settings: Any) -> Block:
    return Data(y, u, **settings), True


def _joined(blocks: Sequence[Block]) -> Data:
    """One record, with a break wherever a block does not carry on."""
    joined = Data.join([data for data, _ in blocks])
    starts = np.cumsum([0, *(len(data) for data, _ in blocks)])
    seams = {start for start, (_, continues) in zip(starts, blocks, strict=False) if continues}
    return joined.replace(breaks=[row for row in joined.breaks if row not in seams], notes=first_of_each(joined.notes))


def first_of_each(notes: Sequence[Note]) -> tuple[Note, ...]:
    """Each partition tells of its own dropped rows, and the like. The first to tell speaks for all."""
    kinds: dict[str, Note] = {}
    for note in notes:
        kinds.setdefault(re.sub(r"(row -?\d+ of )?partition \d+", "", note.message), note)
    return tuple(kinds.values())


def _moves(block: Block) -> Array:
    """How often each input changes."""
    return (abs(np.diff(block[0].u, axis=0)) > 0).sum(axis=0)


def _cut(block: Block, rows: slice) -> Block:
    return block[0][rows], block[1]


def _pieces(collection: Any) -> list[Any]:
    """The partitions as the user sees them. Dask's full optimiser would splice files, differently for each column."""
    if hasattr(collection, "divisions"):
        return collection.simplify().to_delayed(optimize_graph=False)
    return list(np.ravel(collection.to_delayed()))


def _first_rows(pieces: list[Any], rows: int) -> list[Any]:
    """The first frames, until they hold more than `rows` rows or there are no more."""
    import dask

    parts: list[Any] = []
    while sum(map(len, parts)) <= rows and len(parts) < len(pieces):
        parts += dask.compute(*(piece.head(rows + 1) for piece in pieces[len(parts) : 2 * len(parts) + 1]))
    return parts


def _parquet_frame(source: Any, outputs: Any) -> Any:
    import dask.dataframe as dd
    import pandas as pd
    from pyarrow.parquet import read_schema

    from statefit.io.formats.parquet import range_indexes

    if outputs is None:
        raise TypeError("Name the columns to fit, as in fit(files, outputs=['level'], inputs=['valve']).")
    paths = [str(path) for path in source] if isinstance(source, list | tuple) else str(source)
    for path in [paths] if isinstance(paths, str) else paths:
        if "://" not in path and not (Path(path).exists() or glob.glob(path)):
            raise FileNotFoundError(f"There is no file {path}. Check the name.")
    files = _local_files(paths)
    if any(range_indexes(read_schema(file)) for file in files):  # Dask's own reader fails on these.
        return dd.from_map(pd.read_parquet, files, enforce_metadata=False)
    return dd.read_parquet(paths)


def _local_files(paths: str | list[str]) -> list[str]:
    """The Parquet files of a list, a pattern or a folder on this computer."""
    found: list[Any] = []
    for path in [paths] if isinstance(paths, str) else paths:
        found += [path] if Path(path).is_file() else sorted(glob.glob(path) + list(map(str, Path(path).rglob("*"))))
    return [path for path in found if _is_parquet(path) and Path(path).is_file()]


def _aligned_arrays(y: Any, u: Any) -> tuple[Any, Any]:
    """Both as Dask arrays of whole rows, cut at the same places."""
    import dask.array as da

    def array(signal: Any) -> Any:
        signal = signal.to_dask_array(lengths=True) if hasattr(signal, "divisions") else da.asarray(signal)
        return signal.compute_chunk_sizes() if np.isnan(signal.shape).any() else signal

    y, u = array(y), None if u is None else array(u)
    if u is not None and len(u) != len(y):
        raise DataError(f"y has {len(y)} rows and u has {len(u)}. Signals are (time, channel), of one length.")
    if y.ndim == 2 and y.shape[1] > len(y):
        raise DataError(f"y has shape {y.shape}. Signals are (time, channel): transpose it.")
    rows = y.chunks[0] if np.median(y.chunks[0]) >= _LEAST_ROWS else _LEAST_ROWS
    y, u = (None if signal is None else signal.rechunk((rows, -1)[: signal.ndim]) for signal in (y, u))
    return y, u
