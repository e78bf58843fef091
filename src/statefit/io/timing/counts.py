"""What plain numbers in a time column count: their unit, or the digits of a date or a clock."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np
import pandas as pd

from statefit.basics.arrays import Array

_DAY = 86400
_DATES = {8: "%Y%m%d", 12: "%Y%m%d%H%M", 14: "%Y%m%d%H%M%S"}
_CLOCKS = {"hhmmss": 1, "hhmmsscc": 100, "hhmmssmmm": 1000}
_SCALES = {1.0: "seconds", 1e-3: "milliseconds", 1e-6: "microseconds", 1e-9: "nanoseconds"}


class Guess(NamedTuple):
    """The seconds in a unit, and the reading in words, unless it is plain seconds.

    date: whether the numbers are plainly dates. sure: whether no other unit is as likely.
    """

    seconds: float
    reading: str = ""
    date: bool = False
    sure: bool = True


def _customary(step: float) -> bool:
    """Whether people log at this many seconds: a part of a minute, minutes that make up a day, or whole days."""
    return 60 % step == 0 or (step % 60 == 0 and _DAY % step == 0) or step % _DAY == 0


def guess_unit(values: Array, dated: bool) -> Guess:
    """The unit of times that state none. `dated` says that their name speaks of a date."""
    values = np.unique(values)
    level, steps = float(values[len(values) // 2]), np.diff(values)
    step = float(np.quantile(steps, 0.5, method="lower")) if len(steps) else 0.0
    even = bool(step) and np.mean(abs(steps / step - 1) < 0.25) > 0.8
    for scale, word in _SCALES.items():
        # Some minutes after boot, a fine count looks like a coarser one since 1970, but for its long, odd step.
        if 9e8 < level * scale < 4e9 and not (even and step * scale >= 1000 and not _near_customary(step * scale)):
            seconds = step * scale
            odd = even and seconds >= 100 and 3600 % round(seconds) and not _near_customary(seconds) and not dated
            return Guess(scale, f"{word} since 1970" * bool(scale < 1 or odd), date=True, sure=not odd)
    if 1.2e17 < level < 1.5e17 or 6.2e17 < level < 6.6e17:
        return Guess(1e-7, "Windows' ticks of 100 ns", date=True)
    if step and (25000 < level < 60000 or 7.2e5 < level < 7.5e5):
        whole_seconds = abs(step * _DAY / max(round(step * _DAY), 1) - 1) < 0.01
        decimal = abs(float(f"{step:.2g}") / step - 1) < 1e-6
        if dated or (whole_seconds and not decimal and step < 1):
            return Guess(_DAY, "serial dates, in days", date=True)
        if step < 10:
            return Guess(1.0, "seconds, not as serial dates", date=True)
    if (
        step < (2 if level > 1e7 else 10)
        or (values % 1 != 0).any()
        or (_customary(step) and np.median(values % step) == 0)
    ):
        return Guess(1.0)
    # Whole numbers in long, odd steps are a device's ticks. A device takes a second or more to boot.
    ticks = even and step >= 1000 and not _customary(step)
    scale = 1.0 if not ticks else 1e-9 if step > 1e6 else 1e-6 if values[0] >= 1e6 else 1e-3
    return Guess(scale, _SCALES[scale], sure=False)


def _near_customary(step: float) -> bool:
    """Whether the step is a customary number of minutes, but for a logger's jitter of a few seconds."""
    return abs((step + 30) % 60 - 30) < 5 and _customary(60.0 * round(step / 60))


def _of_day(values: Array, scale: int) -> Array:
    """The seconds since midnight that digits hhmmss spell, NaN where they spell none. `scale` counts the fraction."""
    hours, rest = np.divmod(np.where(np.isfinite(values), values / scale, -1), 10_000)
    minutes, seconds = np.divmod(rest, 100)
    valid = (hours >= 0) & (hours <= 24) & (minutes < 60) & (seconds < 60)
    return np.where(valid, 3600 * hours + 60 * minutes + seconds, np.nan)


def _leaps(steps: Array) -> int:
    return int((abs(steps - np.median(steps)) > 0.5 * abs(np.median(steps)) + 1).sum())


def unpacked(cells: pd.Series, spelling: str) -> pd.Series:
    """Numbers such as 20240131 or 134500250 as stamps, given their `packing`. Clocks count from 1970."""
    values = pd.to_numeric(cells, errors="coerce")
    if spelling in _CLOCKS:
        return pd.Series(pd.to_timedelta(_of_day(values.to_numpy(float), _CLOCKS[spelling]).round(6), "s"))
    return pd.to_datetime(values.map("{:.0f}".format), format=spelling, errors="coerce")


def packing(cells: pd.Series) -> str | None:
    """The way in which these numbers spell dates or times of day with no separators, if they do."""
    values = pd.to_numeric(cells[:200_000], errors="coerce").dropna()
    values = values[np.isfinite(values)]
    if len(values) < 3 or values.dtype.kind == "c":
        return None
    first = values[:300]
    if (spelling := _DATES.get(len(f"{first.max():.0f}"))) and not (first % 1).any():
        years = unpacked(first, spelling).dt.year
        if years.between(1901, 2099).all():
            return spelling
    digits = values.to_numpy(float)
    longest = abs(np.diff(digits)).max()
    for spelling, scale in _CLOCKS.items():
        if longest < 40 * scale:  # From second 59 to 00, the digits go from 59 to 100.
            continue
        if np.isnan(_of_day(digits[:300], scale)).any() or np.isnan(seconds := _of_day(digits, scale)).any():
            continue
        # Any small count can pass for a time of day, but only a true one leaps at the end of every minute.
        leaps = _leaps(np.diff(digits) / scale)
        if leaps > (digits.max() < 10_000 * scale) and 2 * _leaps(np.diff(seconds) % _DAY) < leaps:
            return spelling
    return None
