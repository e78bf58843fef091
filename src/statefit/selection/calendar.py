"""Peaks that follow the calendar. Months differ in length, so no cycle of fixed period can follow those."""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np
from scipy.special import bdtrc

from statefit.basics.arrays import Array
from statefit.data.data import Data
from statefit.data.info import Note
from statefit.model.model import Model

_DAY, _MONTH = 86400, 365.2425 / 12  # in seconds, and in days
_WINDOW = 8  # days of the mean month in which a date such as the 25th, or the last Friday, always falls
_FEWEST_MONTHS = 9
_LARGE = 3.0  # standard deviations
_MISSED = 2.0  # standard deviations, as an rms over the peaks: a third of them then leave a 95% band
_FALSE_ALARMS = 1e-3


def calendar_notes(model: Model, data: Data) -> Iterator[Note]:
    """A warning for the first output that the model misses widely at the same time of most months."""
    data = data[max(data.spans, key=lambda span: span.stop - span.start)]
    if not data.dt or data.dt > _DAY or len(data) * data.dt < _FEWEST_MONTHS * _MONTH * _DAY:
        return
    week = round(7 * _DAY / data.dt)
    # The readings alone rule most records out, which spares the filter.
    before, after = (np.roll(data.y, shift, axis=0) for shift in (week, -week))
    peaks = [_monthly_peaks(_daily(excess, data.dt)) for excess in (data.y - (before + after) / 2).T]
    errors = data.y - model.predict(data) if any(map(len, peaks)) else data.y
    for i, days in enumerate(peaks):
        if not len(days) or np.mean(np.square(_daily(errors[:, i], data.dt)[days])) < _MISSED**2:
            continue
        message = (
            f"Output {data.outputs[i]!r} has peaks at the same time of each month, which the model misses: months "
            "differ in length, so no cycle follows them, and a forecast's band does not allow for them. Pass them as "
            "an input that is 1 on those days, as in frame['peak'] = frame.index.day == 25."
        )
        yield Note("calendar", message, misleading=True)
        return


def _daily(errors: Array, dt: float) -> Array:
    """The size of each day's mean error, in robust standard deviations."""
    days = (np.arange(len(errors)) * dt // _DAY).astype(int)
    means = np.bincount(days, np.nan_to_num(errors.real)) / np.bincount(days)
    sizes = abs(means - np.median(means))
    return sizes / (np.median(sizes) / 0.6745 or np.inf)


def _monthly_peaks(sizes: Array) -> Array:
    """The day of each month's largest size, if most are large and share a window of the month beyond chance."""
    months, phases = np.divmod(np.arange(len(sizes)), _MONTH)
    largest = np.array([np.where(months == month, sizes, -1).argmax() for month in range(int(months[-1]))])
    days = largest[sizes[largest] > _LARGE]
    if 2 * len(days) <= len(largest):
        return days[:0]
    windows = (phases[days, None] - phases[days]) % _MONTH < _WINDOW
    together = days[windows[:, windows.sum(axis=0).argmax()]]
    chance = len(days) * bdtrc(len(together) - 2, len(days) - 1, _WINDOW / _MONTH)
    return together if 2 * len(together) > len(largest) and chance < _FALSE_ALARMS else days[:0]
