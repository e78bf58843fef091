"""A record in any of the forms that users pass, as Data."""

from __future__ import annotations

import os
from typing import Any

import numpy as np

from statefit.basics.arrays import Array
from statefit.basics.errors import DataError
from statefit.data.data import Data

_FEWEST_STEPS = 10  # of a trial that has more channels than steps
_JUDGED = 10**6  # readings, to tell which axis is the time


def as_data(y: Any, u: Any, dt: float | None, outputs: Any = None, inputs: Any = None) -> Data:
    """The first arguments of `fit`, for anything that is in memory or in one file."""
    by_name = is_table(y) and ((outputs is not None and u is None) or not _has_frame(y))
    if by_name and isinstance(y, list | tuple):
        return Data.join([as_data(part, None, dt, outputs, inputs) for part in y])
    if by_name:
        from statefit.io.read import read, read_frame

        if outputs is None:
            raise TypeError("Name the columns to take, as in outputs=['level'], inputs=['valve'].")
        reader = read_frame if hasattr(y, "columns") else read
        return reader(y, outputs=outputs, inputs=() if inputs is None else inputs, dt=dt)
    if isinstance(y, list | tuple) and any(isinstance(part, Data) for part in y[:1]):
        if not all(isinstance(part, Data) for part in y):
            raise DataError("The list mixes Data with other things. Make each experiment a Data(y, u).")
        y = Data.join(y)
    if _are_trials(y, u):
        return _trials(y, u, dt=dt, outputs=outputs, inputs=inputs)
    if not isinstance(y, Data):
        return Data(y, u, dt=dt, outputs=outputs, inputs=inputs)
    if not (u is None and outputs is None and inputs is None):
        raise TypeError("A Data already holds its channels. Leave those out, and give options by name, as in order=2.")
    return y if dt is None else y.replace(dt=dt)


def is_table(given: Any) -> bool:
    """Whether it has columns to be taken by name: a frame or a file, or a list of those, one for each experiment."""
    parts = given if isinstance(given, list | tuple) and given else [given]
    return all(hasattr(part, "columns") or _is_file(part, part is given) for part in parts)


def _is_file(given: Any, alone: bool) -> bool:
    """In a list, text may also be a reading."""
    return isinstance(given, str | os.PathLike) and (alone or os.path.isfile(os.path.expanduser(given)))


def _has_frame(given: Any) -> bool:
    return hasattr(given[0] if isinstance(given, list | tuple) else given, "columns")


def _are_trials(y: Any, u: Any) -> bool:
    """Whether `y` is a 3-D array or a list of experiments. A list of short vectors is the rows of one."""
    if not isinstance(y, list | tuple):
        return getattr(y, "ndim", 0) == 3
    if not y or np.ndim(y[0]) != 1:
        return bool(y) and np.ndim(y[0]) == 2
    if len(y[0]) <= len(y):
        return False
    if len({np.shape(part) for part in y}) > 1:
        return True
    raise DataError(
        f"y is a list of {len(y)} vectors of {len(y[0])} values, which may be channels or trials. For channels, pass "
        "np.column_stack(y). For trials, pass a list of Data, one for each."
    )


def _time_is_last(y: Array, u: Any) -> bool:
    """Whether trials with more channels than steps look like (trial, channel, time): smoother along the last axis."""
    if y.shape[1] >= y.shape[2] or (np.ndim(u) == 3 and np.shape(u)[1] == y.shape[1] and np.shape(u)[2] != y.shape[2]):
        return False

    def persistence(trials: Array) -> float:
        """The mean over the channels of the correlation from one step to the next."""
        centred = np.ma.masked_invalid(trials).astype(complex if np.iscomplexobj(trials) else float)
        centred = (centred - centred.mean(axis=(0, 1))).filled(0)
        products = abs((centred[:, 1:] * centred[:, :-1].conj()).sum(axis=(0, 1)))
        return float(np.mean(products / np.maximum(np.square(abs(centred)).sum(axis=(0, 1)), 1e-300)))

    some = y[: 1 + _JUDGED // y[0].size] if y.size else y
    return y.shape[1] < _FEWEST_STEPS or not y.size or persistence(some) < persistence(some.transpose(0, 2, 1))


def _trials(y: Any, u: Any, **settings: Any) -> Data:
    """Each trial as an experiment of its own. One matrix of inputs may serve them all."""
    if hasattr(y, "shape") and _time_is_last(np.asarray(y), u):
        raise DataError(
            f"y has shape {y.shape}, but trials are (trial, time, channel). Move its axes, or pass a list of Data."
        )
    if u is None or (hasattr(u, "shape") and u.ndim < 3 and len(u) == len(y[0]) != len(y)):
        u = [u] * len(y)
    if len(u) != len(y):
        raise DataError(
            f"y holds {len(y)} trials and u {len(u)}. Give both as (trial, time, channel), or pass a list of Data."
        )
    parts = []
    for number, pair in enumerate(zip(y, u, strict=True)):
        try:
            parts.append(Data(*pair, **settings))
        except DataError as error:
            raise DataError(f"In trial {number}: {error}") from None
    return Data.join(parts)
