"""Each row's own time stamp: the checks on them, and the steps between them."""

from __future__ import annotations

from collections.abc import Sequence
from datetime import date, timedelta
from typing import Any

import numpy as np

from statefit.basics.arrays import Array, as_signal, frozen
from statefit.basics.errors import DataError

_SAME = 1e-9  # the relative difference below which two steps are one
_HOUR = 3600  # no rule of the calendar has shorter steps
_CYCLE = 240  # steps that make whole weeks of working days or hours, and whole leap cycles of months or years


def checked_times(times: Any, rows: int, breaks: Sequence[int]) -> Array:
    """The stamps as seconds. Dates count from the first."""
    if np.shape(times) not in ((rows,), (rows, 1)):
        raise DataError(f"times has shape {np.shape(times)}, but there are {rows} rows. Give one stamp for each.")
    stamps = np.asarray(times).ravel()
    if rows and (stamps.dtype.kind in "mM" or isinstance(stamps[0], date | timedelta)):
        import pandas as pd

        index = pd.Index(stamps)
        stamps = (index if index.dtype.kind == "m" else pd.to_timedelta(index - index[0])).total_seconds()
    seconds = as_signal(stamps, "times")[:, 0]
    if np.iscomplexobj(seconds):
        raise DataError("times holds complex numbers. Give seconds, or dates.")
    if (lost := np.isnan(seconds)).any():
        raise DataError(f"Row {lost.argmax()} has no time stamp. Leave the row out.")
    if (stuck := steps_after(seconds, breaks) <= 0).any():
        row = int(stuck.argmax()) + 1
        raise DataError(
            f"The stamps must rise, but row {row} has {seconds[row]:.15g} after {seconds[row - 1]:.15g}. Sort the "
            f"rows and drop repeats; if a new experiment starts there, give breaks=[{row}]."
        )
    return frozen(seconds)


def index_times(signals: Sequence[Any]) -> tuple[Array | None, float | None]:
    """The stamps of the first pandas object with times for its index, in seconds; and their rule's mean step, if any.

    Months and working days follow a rule: their rows count as even, though their stamps are not.
    """
    for signal in signals:
        index: Any = getattr(signal, "index", None)
        index = index.to_timestamp() if hasattr(index, "to_timestamp") else index
        if getattr(getattr(index, "dtype", None), "kind", "") in ("m", "M") and len(index) > 1:
            import pandas as pd

            stamps, step = (index - index[0]).total_seconds().to_numpy(), None
            rule = pd.tseries.frequencies.to_offset(index.freq or index.inferred_freq)
            if rule is not None and stamps[1] >= _HOUR:
                ruled = pd.date_range("2000-01-03", periods=_CYCLE + 1, freq=rule, unit="us")
                step = (ruled[-1] - ruled[0]).total_seconds() / _CYCLE
            return stamps, step
    return None, None


def steps_after(times: Array, breaks: Sequence[int]) -> Array:
    """The time from each row to the next; NaN for the last row of each experiment."""
    steps = np.diff(times, append=np.nan)
    steps[np.array(breaks, int) - 1] = np.nan
    return steps


def pauses_at(times: Array, breaks: Sequence[int], step: float, dated: bool = False) -> dict[int, float]:
    """For each break whose stamps tell it, the seconds from the row before it.

    Where `dated` stamps go back by up to an hour, the clock was set back, and the rows run on a `step` apart.
    """
    pauses = {int(row): float(times[row] - times[row - 1]) for row in breaks}
    least = -_HOUR if dated else 0.0
    return {row: pause if pause > 0 else step for row, pause in pauses.items() if pause > least}


def resolution(times: Array, step: float) -> float:
    """The least difference between two of these stamps, or two of their steps, that is more than rounding."""
    return max(_SAME * step, 4 * float(np.spacing(abs(times).max(initial=0))))


def median_step(times: Array, breaks: Sequence[int]) -> float | None:
    """Without the digits that subtracting two stamps has made up. None if no experiment has two rows."""
    steps = steps_after(times, breaks)
    if not len(steps := steps[steps > 0]):
        return None
    step = float(np.median(steps))
    return shortest(step, resolution(times, 0.0))


def shortest(step: float, error: float) -> float:
    """The number with the fewest digits within `error` of `step`."""
    rounded = (float(f"{step:.{digits}g}") for digits in range(1, 18))
    return next(value for value in rounded if abs(value - step) <= min(max(error, 1e-10 * step), 0.01 * step))


def distinct_steps(times: Array, breaks: Sequence[int], usual: float) -> Array:
    """`steps_after`, with steps that differ only by rounding made equal, and `usual` after each last row."""
    steps, least = steps_after(times, breaks), resolution(times, usual)
    steps[~(abs(steps - usual) > least)] = usual
    values, which = np.unique(steps, return_inverse=True)
    fresh = np.diff(np.floor(values / least + 0.5), prepend=-1) > 0
    return values[fresh][np.cumsum(fresh)[which] - 1]
