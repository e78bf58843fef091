"""From what users pass to `fit` to a Source."""

from __future__ import annotations

from typing import Any

import numpy as np

from statefit.data.data import Data
from statefit.data.given import as_data
from statefit.data.options import Options
from statefit.sources.distributed import source_of_partitions
from statefit.sources.memory import Memory
from statefit.sources.partitions import Partitions, is_distributed
from statefit.sources.source import Source
from statefit.sources.stream import Summary
from statefit.sources.summarised import Summarised
from statefit.transforms.wide import MOST_OUTPUTS


def opened(y: Any, u: Any, dt: float | None, outputs: Any, inputs: Any) -> Data | Summary | Partitions:
    if isinstance(y, Summary):
        if u is not None:
            raise TypeError("A Summary already holds its inputs. Give options by name, as in order=2.")
        return y
    if is_distributed(y) or is_distributed(u):
        return Partitions.of(y, u, outputs, inputs, dt)
    return as_data(y, u, dt, outputs, inputs)


def source_of(record: Data | Summary | Partitions, dt: float | None, options: Options) -> Source:
    if isinstance(record, Data):
        return Memory(record, options)
    if isinstance(record, Partitions):
        return source_of_partitions(record, options)
    empty = np.empty((0, len(record.outputs))), np.empty((0, len(record.inputs)))
    names = Data(*empty, dt=dt or record.dt, outputs=record.outputs, inputs=record.inputs, units=record.units)
    excerpt, sample = record.kept() if options.method == "auto" else None, None
    if excerpt and len(rows := excerpt.record):
        sample = names.replace(y=rows.y, u=rows.u, breaks=rows.edges[:-1].tolist(), notes=record.notes)
        if excerpt.is_whole:
            return Memory(sample, options)
    if options.focus == "simulation":
        raise ValueError("focus='simulation' needs the samples. Pass them, or Dask arrays of them, to fit.")
    return Summarised(record.digest(), names, options, sample if len(record.outputs) <= MOST_OUTPUTS else None)
