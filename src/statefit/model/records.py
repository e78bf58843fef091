"""A record that is given to a model, in any form that `fit` takes from memory."""

from __future__ import annotations

import os
from contextlib import suppress
from typing import Any

import numpy as np

from statefit.basics.errors import DataError
from statefit.data.angles import unwrap
from statefit.data.data import Data
from statefit.data.given import as_data, is_table
from statefit.model.parts import Parts

SAME_RATE = 0.02  # the share by which two sample times may differ


def matched(given: Any, model: Parts, own_rows: bool) -> Data:
    """A Data, a list of them, a frame or file with the model's columns, a pair (y, u), or y alone with no inputs."""
    data = _as_data(given, model)
    if (len(data.outputs), len(data.inputs)) != (len(model.outputs), len(model.inputs)):
        raise DataError(
            f"The data has outputs {list(data.outputs)} and inputs {list(data.inputs)}, but the model has "
            f"{list(model.outputs)} and {list(model.inputs)}. Give the same channels."
        )
    if not (model.dt and (model.physics or model.transfers)):
        other_rate = model.dt and data.dt and abs(data.dt / model.dt - 1) > SAME_RATE
        data = (data.stamped() if other_rate and data._interpolated and not own_rows else data).even(model.dt)
    elif not own_rows:
        data = data.stamped(dropped=not model.physics)  # a default fit may be a process model, and fills gaps
    if model.physics and model.dt and data.dt and data.dt != model.dt and data.times is None:
        data = data.replace(times=np.arange(len(data)) * data.dt)
    _check_rate(data, model)
    data = data.ordered_as(model.outputs, model.inputs)
    if model.info.unwrapped and len(data):
        y = data.y.copy()
        return data.replace(y=y) if unwrap(y, np.fmin.reduce(y), np.fmax.reduce(y)) else data
    return data


def planned(given: Any, model: Parts) -> Any:
    """Inputs to come: of a frame or a file, the model's columns by name. Anything else is left as it is."""
    if not (model.inputs and is_table(given)):
        return given
    if _width(given) == len(model.inputs):  # its rows are samples, as an array's are
        with suppress(DataError):
            return Data.from_frame(given, outputs=model.inputs, time=False).y
        return given
    plan = as_data(given, None, None, model.inputs)
    _check_rate(plan, model)
    return plan.y


def _check_rate(data: Data, model: Parts) -> None:
    if model.dt and data.dt and data.times is None and abs(data.dt / model.dt - 1) > SAME_RATE:
        raise DataError(
            f"The data is sampled every {data.dt:g} s and the model every {model.dt:g} s. "
            "Resample the data to the model's rate; or if its stamps mislead, read it with that dt (--dt)."
        )


def _width(given: Any) -> int:
    """The columns of a frame, or of the first in a list."""
    return len(getattr(given[0] if isinstance(given, list | tuple) and given else given, "columns", ()))


def _as_data(given: Any, model: Parts) -> Data:
    pair = isinstance(given, tuple) and len(given) == 2 and bool(model.inputs) and not isinstance(given[0], Data)
    if pair and not isinstance(given[0], str | os.PathLike) and _width(given[0]) <= len(model.outputs):
        return as_data(given[0], given[1], None)
    if is_table(given):
        try:
            return as_data(given, None, None, model.outputs, model.inputs)
        except DataError:
            if model.inputs or _width(given) != len(model.outputs):
                raise
            return as_data(given, None, None)  # the outputs alone, under other names
    parts = given if isinstance(given, list | tuple) else [given]
    if not model.inputs or any(isinstance(part, Data) for part in parts[:1]):
        return as_data(given, None, None)
    raise TypeError(
        f"Expected a Data, not {type(given).__name__}. The model needs its inputs too: pass statefit.Data(y, u), "
        f"or a frame with the columns {[*model.outputs, *model.inputs]}."
    )
