"""Array types, and the check that turns what users pass into a (time, channel) signal."""

from __future__ import annotations

from decimal import Decimal
from functools import reduce
from numbers import Real
from typing import Any

import numpy as np
from numpy.typing import NDArray

from statefit.basics.errors import DataError

Array = NDArray[Any]


def frozen(array: Array) -> Array:
    """The same array, read-only from now on."""
    array.flags.writeable = False
    return array


def as_signal(values: Any, role: str) -> Array:
    """A new (time, channel) array of floats or complex numbers. NaN and masked cells are missing readings.

    `role` is "y" or "u", for messages.
    """
    if isinstance(values, np.ma.MaskedArray):
        values = np.where(np.ma.getmaskarray(values), np.nan, values.data)
    try:
        array = np.asarray(values)
    except ValueError:
        raise DataError(
            f"The rows of {role} differ in length. Give one row per sample, with NaN for a missing reading; "
            "pass separate experiments as a list of Data."
        ) from None
    if array.ndim not in (1, 2):
        raise DataError(f"{role} has shape {array.shape}. Give it as (time, channel), or 1-D for one channel.")
    if array.ndim == 1:
        array = array[:, None]
    if array.dtype.kind not in "biufc":
        array = _numbers(array, role)
    array = np.array(array, dtype=complex if array.dtype.kind == "c" else float, order="C")
    if np.isinf(array).any():
        row, channel = np.argwhere(np.isinf(array))[0]
        raise DataError(f"{role} is infinite in row {row}, channel {channel}. Put NaN there to mark a missing reading.")
    return array


def _numbers(cells: Array, role: str) -> Array:
    """Cells of an object array as floats, with None and pandas' NA as missing."""
    numbers = np.empty(cells.shape)
    for (row, channel), cell in np.ndenumerate(cells):
        if cell is None or type(cell).__name__ == "NAType":
            numbers[row, channel] = np.nan
        elif cells.dtype.kind == "O" and isinstance(cell, Real | Decimal | np.bool_):
            numbers[row, channel] = cell
        else:
            raise DataError(
                f"{role} holds {str(cell)!r} in row {row}, channel {channel}, which is not a number. "
                "Pass numbers only, with NaN for a missing reading, or let statefit.read parse the file."
            )
    return numbers


def any_in_row(mask: Array) -> Array:
    """Which rows of a mask hold a True. NumPy's own reduction is slow along short rows."""
    return reduce(np.logical_or, mask.T, np.zeros(len(mask), bool))


def runs(mask: Array) -> Array:
    """(start, stop) of each run of True in a 1-D mask, shaped (runs, 2)."""
    return np.flatnonzero(np.diff(mask, prepend=False, append=False)).reshape(-1, 2)


def wide_view(z: Array) -> tuple[Array, Array]:
    """Views of a C-contiguous z as long rows of 64 samples, and of the rest. NumPy is slow along short rows."""
    cut = len(z) - len(z) % 64
    return z[:cut].reshape(-1, 64 * z.shape[1]), z[cut:]


def tiled(row: Array, times: int) -> Array:
    """np.tile, at a fraction of its overhead."""
    return row[None].repeat(times, axis=0).ravel()


def add_to_rows(z: Array, row: Array) -> None:
    """z += row."""
    for part, times in zip(wide_view(z), (64, 1), strict=True):
        part += tiled(row, times)
