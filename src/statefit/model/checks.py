"""The checks on the matrices and dead times that a model is built from."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from statefit.basics.arrays import Array, frozen
from statefit.basics.errors import choices, whole_number

LONGEST_DELAY = 10**7  # samples; a filter holds that many past values of each input


def checked_matrix(name: str, value: Any, shape: tuple[int, ...]) -> Array:
    """A read-only copy. A lone zero fills the shape; a flat list serves for a single row or column."""
    array = np.array(0.0 if value is None else value, order="C")
    if array.dtype.kind not in "biufc" or not np.isfinite(array).all():
        raise ValueError(f"{name} must hold finite numbers only.")
    array = array.astype(complex if array.dtype.kind == "c" else float)
    if array.ndim == 0 and array == 0:
        array = np.zeros(shape)
    elif array.ndim < 2 and array.size == np.prod(shape) and (len(shape) == 1 or min(shape) <= 1):
        array = array.reshape(shape)
    if array.shape != shape:
        raise ValueError(f"{name} has shape {array.shape}, but the other matrices call for {shape}.")
    return frozen(array)


def checked_covariance(name: str, value: Any, size: int) -> Array | None:
    """A number stands for that multiple of the identity, and a flat list for the diagonal."""
    if value is None:
        return None
    array = checked_matrix(name, np.diag(value * np.ones(size)) if np.ndim(value) < 2 else value, (size, size))
    scale = np.sqrt(abs(array.diagonal())) + 1e-150
    unit = array / np.outer(scale, scale)
    if abs(unit - unit.conj().T).max(initial=0) > 1e-6 or np.linalg.eigvalsh(unit).min(initial=0) < -1e-6:
        raise ValueError(f"{name} must be symmetric, with no negative eigenvalue.")
    return array


def delays(value: Any, inputs: int) -> Array:
    """Dead time as whole samples per input, from one number or one for each input."""
    lags = [value] * inputs if np.ndim(value) == 0 else list(value)
    if len(lags) != inputs:
        raise ValueError(f"delay has {len(lags)} entries for {inputs} inputs. Give one for each, or one for all.")
    lags = [whole_number("delay", lag, 0) for lag in lags]
    if max(lags, default=0) > LONGEST_DELAY:
        raise ValueError(f"A delay of {max(lags):,} samples is past the limit of {LONGEST_DELAY:,}. Resample first.")
    return frozen(np.array(lags, dtype=int))


def checked_taps(taps: Any, delay: Any, columns: int) -> tuple[Array | None, Array]:
    """The taps as rows (input, lag), or None if column j is simply input j; and each input's longest lag.

    Where `delay` is given too, each input's taps move together until the longest is that, but not past lag 0.
    """
    if taps is None:
        return None, delays(0 if delay is None else delay, columns)
    if len(taps) != columns or any(np.shape(tap) != (2,) for tap in taps):
        raise ValueError(f"taps must hold one (input, lag) for each of the {columns} columns of B.")
    sources = [whole_number("A tap's input", tap[0], 0) for tap in taps]
    lags, inputs = delays([tap[1] for tap in taps], columns), len(set(sources))
    if max(sources, default=-1) >= inputs:
        raise ValueError("taps must name the inputs by position, from 0, and each of them at least once.")
    longest = np.zeros(inputs, int)
    np.maximum.at(longest, sources, lags)
    wanted = delays(longest if delay is None else delay, inputs)
    if sources == list(range(columns)):
        return None, wanted
    return frozen(np.column_stack([sources, np.maximum(lags + (wanted - longest)[sources], 0)])), wanted


def place_of(role: str, channel: int | str, names: Sequence[str]) -> int:
    """The position of an output or input that is given by its name or position."""
    if not names:
        raise ValueError("The model has no inputs, so no path from one to an output.")
    if channel in names:
        return names.index(channel)
    if isinstance(channel, int | np.integer) and -len(names) <= channel < len(names):
        return int(channel) % len(names)
    raise ValueError(f"The model has no {role} {channel!r}. {choices(channel, names)}")
