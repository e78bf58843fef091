"""The date and time of a record's rows, and rows in words."""

from __future__ import annotations

from collections.abc import Sequence
from datetime import date
from typing import TYPE_CHECKING, Any

import numpy as np

from statefit.basics.arrays import Array, frozen
from statefit.basics.errors import DataError
from statefit.basics.tables import lasting

if TYPE_CHECKING:
    from statefit.data.data import Data

UNIT = "M8[ms]"


def checked_dates(dates: Any, rows: int) -> Array:
    """One date for each row. A date with a zone becomes the time that its own clock showed."""
    if np.shape(dates) != (rows,):
        raise DataError(f"dates has shape {np.shape(dates)}, but there are {rows} rows. Give one date for each.")
    if not (isinstance(dates, np.ndarray) and dates.dtype.kind == "M"):
        import pandas as pd

        dates = pd.DatetimeIndex(dates).tz_localize(None).to_numpy()
    return dates if dates.dtype == UNIT and not dates.flags.writeable else frozen(dates.astype(UNIT))


def dates_among(times: Any, signals: Sequence[Any]) -> Any:
    """The stamps, if they are dates; else the first pandas index of dates among the signals; else None."""
    if times is not None:
        stamps = np.asarray(times).ravel()
        return stamps if len(stamps) and (stamps.dtype.kind == "M" or isinstance(stamps[0], date)) else None
    indexes = (getattr(signal, "index", None) for signal in signals)
    return next((index for index in indexes if getattr(getattr(index, "dtype", None), "kind", "") == "M"), None)


def after(origin: Any, seconds: Array) -> Array:
    """The dates so many seconds after one."""
    return origin.astype(UNIT) + np.round(1000 * seconds).astype("m8[ms]")


def row_in_words(data: Data, row: int) -> str:
    """Such as '2024-03-05 14:20:10' or 'row 3,800, after 10.6 h'."""
    if data.dates is None:
        return f"row {row:,}" + (f", after {lasting(row * data.dt, data.dt)}" if data.dt else "")
    step = data.dt or 1.0
    unit: Any = "D" if step >= 86400 else "m" if step >= 60 else "s" if step >= 1 else "ms"
    return str(np.datetime_as_string(data.dates[row], unit)).replace("T", " ")


def stretch_in_words(data: Data, start: int, stop: int) -> str:
    """Such as '2024-03-05 14:20:10 to 16:00:00' or 'rows 3,800 to 4,399 (10.6 h to 12.2 h)'."""
    if data.dates is not None:
        first, last = row_in_words(data, start), row_in_words(data, stop - 1)
        return f"{first} to {last.removeprefix(first[:11]) or last}"
    rows = f"rows {start:,} to {stop - 1:,}"
    return rows + (f" ({lasting(start * data.dt, data.dt)} to {lasting(stop * data.dt, data.dt)})" if data.dt else "")
