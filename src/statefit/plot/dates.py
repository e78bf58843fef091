"""Dates along an axis whose rows lie end to end, with the pauses between experiments taken out."""

from __future__ import annotations

import warnings
from collections.abc import Sequence

import matplotlib.dates as mdates
import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import Formatter, Locator

from statefit.basics.arrays import Array

_SHORTEST = np.timedelta64(60, "s")  # a record for which the time of day says more than the time since its start
_MOST = 7  # ticks


class _Ticks(Locator):
    """At round dates. `days` are Matplotlib's numbers for the dates of the rows, which lie at `places`."""

    def __init__(self, places: Array, days: Array) -> None:
        self.places, self.days, self.round = places, days, mdates.AutoDateLocator(minticks=3, maxticks=_MOST)

    def __call__(self) -> Sequence[float]:
        assert self.axis
        return self.tick_values(*self.axis.get_view_interval())

    def tick_values(self, vmin: float, vmax: float) -> Sequence[float]:
        first, last = np.interp(sorted((vmin, vmax)), self.places, self.days)
        with warnings.catch_warnings(action="ignore"):  # that no interval gives so few ticks
            days = np.array(self.round.tick_values(*mdates.num2date([first, max(last, first + 1e-6)])))
        ticks = np.interp(days[(first <= days) & (days <= last)], self.days, self.places)
        # The dates within a pause all fall on its end.
        return ticks[np.diff(ticks, append=np.inf) > abs(vmax - vmin) / (2 * _MOST)].tolist()


class _Labels(Formatter):
    def __init__(self, ticks: _Ticks) -> None:
        self._ticks = ticks
        self._concise = mdates.ConciseDateFormatter(ticks.round, show_offset=False)
        self._concise.formats = ["%Y", "%b", "%d %b", "%H:%M", "%H:%M", "%H:%M:%S"]
        self._concise.zero_formats = ["", "%Y", "%d %b", "%d %b", "%H:%M", "%H:%M:%S"]

    def _days(self, places: Sequence[float]) -> Array:
        return np.round(np.interp(places, self._ticks.places, self._ticks.days) * 86400) / 86400

    def __call__(self, x: float, pos: int | None = None) -> str:
        return f"{mdates.num2date(self._days([x])[0]):%Y-%m-%d %H:%M:%S}"

    def format_ticks(self, values: Sequence[float]) -> list[str]:
        return self._concise.format_ticks(self._days(values).tolist()) if len(values) else []


def label_time(axes: Axes, places: Array, dates: Array | None, label: str) -> None:
    """Mark the axis with the rows' dates, if they have any and those rise. Else it keeps its numbers and `label`."""
    if dates is None or len(dates) < 2 or not (dates[1:] >= dates[:-1]).all() or dates[-1] - dates[0] < _SHORTEST:
        axes.set_xlabel(label)
        return
    axes.xaxis.set_major_locator(ticks := _Ticks(places, mdates.date2num(dates)))
    axes.xaxis.set_major_formatter(_Labels(ticks))
    first, last = np.datetime_as_string(dates[[0, -1]], "D")
    axes.set_xlabel(first if first == last else f"{first} to {last}")
