"""Axes with few ticks, labelled in plain text. Typeset powers of ten would take a third of a report's time."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import Formatter, LogLocator, MaxNLocator, NullLocator

_MOST = 5  # ticks on a logarithmic axis


class Plain(Formatter):
    """Each tick in full, with no offset or factor set apart at the end of the axis."""

    def __call__(self, x: float, pos: int | None = None) -> str:
        short = next((text for k in range(1, 17) if abs(float(text := f"{x:.{k}g}") - x) <= 1e-13 * abs(x)), "")
        return self.fix_minus(f"{x:.0f}" if "e+" in short and abs(x) < 1e6 else short)

    def format_ticks(self, values: Sequence[float]) -> list[str]:
        """A tick that rounding has moved off a round number is put back."""
        steps = np.diff(values)
        even = len(steps) > 1 and steps[0] > 0 and np.allclose(steps, steps[0], 1e-3, 0)
        digits = 2 - int(np.floor(np.log10(steps[0]))) if even else 300
        return [self(round(float(value), digits) + 0.0) for value in values]


class Round(MaxNLocator):
    """At most so many intervals of a round size, and no tick beyond the view: those cost as much as the others."""

    def __init__(self, most: int) -> None:
        super().__init__(most, steps=[1, 2, 5, 10])

    def tick_values(self, vmin: float, vmax: float) -> Sequence[float]:
        (low, high), slack = sorted((vmin, vmax)), 1e-9 * abs(vmax - vmin)
        return [tick for tick in super().tick_values(vmin, vmax) if low - slack <= tick <= high + slack]


class _Decades(LogLocator):
    def tick_values(self, vmin: float, vmax: float) -> Sequence[float]:
        low, high = np.log10(np.maximum([vmin, vmax], 1e-300))
        powers = np.arange(np.floor(low), np.ceil(high) + 1)
        for steps in ([1], [1, 3], [1, 2, 5], np.arange(1, 10), np.arange(1, 10, 0.1)):
            ticks = np.outer(10.0**powers, steps).ravel()
            if len(ticks := ticks[(vmin <= ticks) & (ticks <= vmax)]) >= 2:
                break
        return ticks[:: max(-(-len(ticks) // _MOST), 1)].tolist()


def logarithmic(axes: Axes, name: str) -> None:
    """Give the axis "x" or "y" a logarithmic scale."""
    axes.set(**{f"{name}scale": "log"})
    axis = getattr(axes, f"{name}axis")
    axis.set_major_locator(_Decades())
    axis.set_major_formatter(Plain())
    axis.set_minor_locator(NullLocator())
