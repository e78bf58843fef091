"""Dask arrays and frames, and sets of Parquet files, as a list of blocks that are read where they lie."""

from __future__ import annotations

import glob
import os
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import reduce
from pathlib import Path
from typing import Any

import numpy as np

from statefit.basics.arrays import Array
from statefit.basics.errors import DataError, choices
from statefit.data.data import Data
from statefit.numerics.threads import fitting, one_thread

_FAN = 8  # results that one task merges
_LEAST_ROWS = 100_000  # smaller chunks of an array are joined


def is_distributed(y: Any) -> bool:
    """Whether `y` is a Dask collection, or names Parquet files: a folder, a pattern or a list."""
    if isinstance(y, list | tuple):
        return bool(y) and all(isinstance(item, str | os.PathLike) and _is_parquet(item) for item in y)
    if isinstance(y, str | os.PathLike):
        return _is_parquet(y) or Path(y).is_dir()
    return hasattr(y, "__dask_graph__")


def _is_parquet(path: Any) -> bool:
    return Path(path).suffix.lower() in (".parquet", ".pq")


@dataclass(frozen=True)
class Partitions:
    """Delayed blocks of Data. `continuous`: each carries on from the one before."""

    blocks: list[Any]
    continuous: bool

    @classmethod
    def of(cls, y: Any, u: Any, outputs: Any, inputs: Any) -> Partitions:
        try:
            import dask
            import dask.array as da
        except ImportError:
            raise ImportError("This needs Dask. Install statefit with its 'dask' extra.") from None
        continuous = hasattr(y, "__dask_graph__")
        if not continuous:
            y = _parquet_frame(y, outputs)
        if hasattr(y, "columns") and outputs is not None:
            y, u = _columns(y, outputs), _columns(y, inputs) if inputs else u
            outputs = inputs = None
        if isinstance(y, da.Array) or (u is not None and not hasattr(u, "divisions")):
            y, u = _aligned_arrays(y, u)
        ys = list(np.ravel(y.to_delayed()))
        us = [None] * len(ys) if u is None else list(np.ravel(u.to_delayed()))
        if len(us) != len(ys):
            raise DataError(f"y has {len(ys)} partitions and u has {len(us)}. Take both from one frame.")
        block = dask.delayed(Data, pure=True)
        return cls([block(*pair, outputs=outputs, inputs=inputs) for pair in zip(ys, us, strict=True)], continuous)

    def pilot(self, rows: int) -> tuple[Data, bool]:
        """About `rows` rows, and whether they are all: from the middle, unless an input hardly moves there."""
        import dask

        found, whole = self._from(len(self.blocks) // 2, rows)
        if whole or (_moves(found) > 10).all():
            return found, whole
        moves = np.array(dask.compute(*(dask.delayed(_moves)(block) for block in self.blocks)))
        return self._from(int(np.sqrt(moves / np.maximum(moves.max(axis=0), 1)).sum(axis=1).argmax()), rows)

    def _from(self, first: int, rows: int) -> tuple[Data, bool]:
        import dask

        parts: list[Data] = []
        last = first
        while sum(map(len, parts)) < rows and last - first < len(self.blocks):
            count = max(last - first, 1)
            ahead = last < len(self.blocks)
            wanted = self.blocks[last : last + count] if ahead else self.blocks[max(first - count, 0) : first]
            fetched = list(dask.compute(*(dask.delayed(_cut)(block, slice(rows + 1)) for block in wanted)))
            parts = parts + fetched if ahead else fetched + parts
            first, last = (first, last + len(wanted)) if ahead else (first - len(wanted), last)
        # A block that was cut short does not lead into the next.
        whole, joined = all(len(part) <= rows for part in parts), Data.join(parts)
        return joined.replace(breaks=()) if self.continuous and whole else joined, whole and len(parts) == len(
            self.blocks
        )

    def reduce(self, work: Callable[[Data, int], Any], merge: Callable[[Any, Any], Any], overlap: int = 0) -> Any:
        """work(block, rows of it that were in the block before) for each block, merged as a tree."""
        import dask

        ends = [None] * len(self.blocks)
        if overlap and self.continuous:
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

    def run(self, before: Data | None, block: Data) -> Any:
        if before is not None:
            block = block.replace(y=np.concatenate([before.y, block.y]), u=np.concatenate([before.u, block.u]))
        with fitting():
            return self.work(block, 0 if before is None else len(before))

    def join(self, *results: Any) -> Any:
        with one_thread():
            return reduce(self.merge, results)


def _moves(block: Data) -> Array:
    """How often each input changes."""
    return (abs(np.diff(block.u, axis=0)) > 0).sum(axis=0)


def _cut(block: Data, rows: slice) -> Data:
    return block[rows]


def _parquet_frame(source: Any, outputs: Any) -> Any:
    import dask.dataframe as dd

    if outputs is None:
        raise TypeError("Name the columns to fit, as in fit(files, outputs=['level'], inputs=['valve']).")
    paths = [str(path) for path in source] if isinstance(source, list | tuple) else str(source)
    for path in [paths] if isinstance(paths, str) else paths:
        if "://" not in path and not (Path(path).exists() or glob.glob(path)):
            raise FileNotFoundError(f"There is no file {path}. Check the name.")
    return dd.read_parquet(paths)


def _columns(frame: Any, wanted: str | int | Sequence[str | int]) -> Any:
    known = [str(name) for name in frame.columns]
    names = [wanted] if isinstance(wanted, str | int) else list(wanted)
    for name in names:
        if name not in known and name not in range(len(known)):
            raise DataError(f"There is no column {name!r}. {choices(name, known)}")
    return frame[[frame.columns[name if isinstance(name, int) else known.index(name)] for name in names]]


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
