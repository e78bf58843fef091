"""From what users pass to `fit` to a Source."""

from __future__ import annotations

import os
from typing import Any

import numpy as np

from statefit.basics.errors import DataError
from statefit.data.data import Data
from statefit.data.options import Options
from statefit.sources.distributed import source_of_partitions
from statefit.sources.memory import Memory
from statefit.sources.partitions import Partitions, is_distributed
from statefit.sources.source import Source
from statefit.sources.stream import Summary
from statefit.sources.summarised import Summarised


def opened(y: Any, u: Any, dt: float | None, outputs: Any, inputs: Any) -> Data | Summary | Partitions:
    if isinstance(y, Summary):
        if u is not None:
            raise TypeError("A Summary already holds its inputs. Give options by name, as in order=2.")
        return y
    if is_distributed(y) or is_distributed(u):
        return Partitions.of(y, u, outputs, inputs)
    return as_data(y, u, dt, outputs, inputs)


def source_of(record: Data | Summary | Partitions, dt: float | None, options: Options) -> Source:
    if isinstance(record, Data):
        return Memory(record, options)
    if isinstance(record, Partitions):
        return source_of_partitions(record, options, dt)
    if options.focus == "simulation":
        raise ValueError("focus='simulation' needs the samples. Pass them, or Dask arrays of them, to fit.")
    empty = np.empty((0, len(record.outputs))), np.empty((0, len(record.inputs)))
    names = Data(*empty, dt=dt or record.dt, outputs=record.outputs, inputs=record.inputs, units=record.units)
    return Summarised(record.digest(), names, options)


def as_data(y: Any, u: Any, dt: float | None, outputs: Any = None, inputs: Any = None) -> Data:
    """The first arguments of `fit`, for anything that is in memory or in one file."""
    if isinstance(y, str | os.PathLike) or (hasattr(y, "columns") and u is None and outputs is not None):
        from statefit.io.read import read, read_frame

        if outputs is None:
            raise TypeError("Name the columns to fit, as in fit('log.csv', outputs=['level'], inputs=['valve']).")
        reader = read_frame if hasattr(y, "columns") else read
        return reader(y, outputs=outputs, inputs=() if inputs is None else inputs, dt=dt)
    if isinstance(y, list | tuple) and any(isinstance(part, Data) for part in y[:1]):
        if not all(isinstance(part, Data) for part in y):
            raise DataError("The list mixes Data with other things. Make each experiment a Data(y, u).")
        y = Data.join(y)
    if not isinstance(y, Data):
        return Data(y, u, dt=dt, outputs=outputs, inputs=inputs)
    if not (u is None and outputs is None and inputs is None):
        raise TypeError("A Data already holds its channels. Leave those out, and give options by name, as in order=2.")
    return y if dt is None else y.replace(dt=dt)
