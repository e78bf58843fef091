"""The checks on what a controller or a planned test is given for each channel."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from statefit.basics.arrays import Array
from statefit.basics.errors import DataError, choices

NO_LIMITS = (-np.inf, np.inf)


def per_channel(option: str, value: Any, names: Sequence[str], default: Array | float) -> Array:
    """A number for each channel, from one for all, a list, or a mapping by name. `default` fills in the rest."""
    filled = np.array(np.broadcast_to(default, len(names)), np.result_type(default, float))
    if value is None:
        return filled
    if isinstance(value, Mapping):
        for name in value.keys() - set(names):
            raise ValueError(f"{option} names {name!r}, to which it does not apply. {choices(name, names)}")
        value = [value.get(name, fallback) for name, fallback in zip(names, filled, strict=True)]
    numbers = np.asarray(value).ravel()
    if (
        not np.can_cast(numbers, filled.dtype, "same_kind")
        or np.isnan(numbers).any()
        or len(numbers) not in (1, len(names))
    ):
        raise ValueError(f"{option} takes one number, or one for each of {', '.join(names)}; not {value!r}.")
    filled[:] = numbers
    return filled


def checked_limits(option: str, limits: Any, names: Sequence[str]) -> tuple[Array, Array]:
    """The lowest and the highest value of each channel. None, like infinity, stands for no limit."""
    limits = NO_LIMITS if limits is None else limits
    if isinstance(limits, str | Mapping) or not hasattr(limits, "__len__") or len(limits) != 2:
        raise ValueError(f"{option} is (lowest, highest), with infinity for no limit, not {limits!r}.")
    low, high = (per_channel(option, side, names, none) for side, none in zip(limits, NO_LIMITS, strict=True))
    for k in np.flatnonzero((low > high) | (low == np.inf) | (high == -np.inf)).tolist():
        raise ValueError(f"{option} is (lowest, highest), but for {names[k]!r} that is ({low[k]:g}, {high[k]:g}).")
    return low, high


def checked_readings(y: Any, names: Sequence[str], dtype: Any = float) -> Array:
    """One sample of the outputs, in which NaN marks a missing reading."""
    readings = np.asarray(y, dtype).ravel()
    if len(readings) != len(names) or np.isinf(readings).any():
        raise DataError(f"The controller takes a finite reading or NaN for each of {', '.join(names)}; not {y!r}.")
    return readings
