"""`fit`: from data to a model."""

from __future__ import annotations

import os
import warnings
from collections.abc import Sequence
from typing import Any

import numpy as np

from statefit.basics.errors import DataError, FitWarning
from statefit.data.data import Data, sample_time
from statefit.data.options import Options
from statefit.data.record import Method
from statefit.model.model import Model
from statefit.numerics.threads import fitting
from statefit.sources.distributed import fit_partitions
from statefit.sources.memory import fit_data
from statefit.sources.partitions import Partitions, is_distributed
from statefit.sources.stream import Summary
from statefit.sources.summarised import fit_digest


def fit(
    y: Any,
    u: Any = None,
    *,
    order: int | None = None,
    dt: float | None = None,
    method: str | Method = "auto",
    focus: str = "auto",
    feedthrough: bool | str = "auto",
    integrators: int = 0,
    stable: bool = False,
    delay: int | Sequence[int] | None = None,
    outputs: Any = None,
    inputs: Any = None,
) -> Model:
    """Learn x' = A x + B u + w, y = C x + D u + z, its operating point and its noise from a record.

    y, u: outputs and inputs as (time, channel), with NaN for a missing reading; `u` is optional. `y` may instead
        be a Data, a list of Data (separate experiments) or a Summary.
        Dask arrays and frames, and Parquet files (a list, a folder or a pattern), are fitted where they lie.
    order: the number of states. By default it is chosen from the data.
    dt: seconds between samples.
    method: a name, or a settings object such as `Moments(horizon=4)`. "auto" has the least error.
    focus: "prediction" or "simulation" fixes which error is minimised. "auto" keeps the most likely model
        unless it lacks fit and another simulates better.
    feedthrough: whether D is estimated. "auto" estimates it unless the inputs are under feedback.
    integrators: that many poles exactly at 1.
    stable: all poles inside the unit circle.
    delay: dead time in samples, for all inputs or for each. By default it is found from the data.
    outputs, inputs: the columns to take from a file or frame; for arrays, the channels' names.

    Raises DataError if the data cannot give a model, and warns with FitWarning if the model may mislead.
    `model.info` says how the model was found.
    """
    options = Options.checked(order, method, focus, feedthrough, integrators, stable, delay)
    dt = sample_time(dt)
    with fitting():
        if isinstance(y, Summary):
            if u is not None:
                raise TypeError("A Summary already holds its inputs. Give options by name, as in order=2.")
            empty = np.empty((0, len(y.outputs))), np.empty((0, len(y.inputs)))
            like = Data(*empty, dt=dt or y.dt, outputs=y.outputs, inputs=y.inputs, units=y.units)
            model = fit_digest(y.digest(), like, options)
        elif is_distributed(y) or is_distributed(u):
            model = fit_partitions(Partitions.of(y, u, outputs, inputs), options, dt)
        else:
            model = fit_data(as_data(y, u, dt, outputs, inputs), options)
    for note in model.info.notes:
        if note.misleading:
            warnings.warn(note.message, FitWarning, stacklevel=2)
    return model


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
