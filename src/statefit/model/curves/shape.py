"""A smooth, rising curve that is straight outside the range where it was seen."""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import cached_property, lru_cache
from typing import Any

import numpy as np

from statefit.basics.arrays import Array

_POINTS = 129  # of the table, between which the curve is a straight line
_STEEPEST = 8.0  # the most by which the log of the slope may vary
_GRID = np.linspace(0, 1, _POINTS)


@dataclass(frozen=True)
class Shape:
    """It takes `low` to `low` and `high` to `high`, so that its mean slope is 1.

    bends: the range is cut into so many equal pieces, and over each the log of the slope changes steadily by this
        much. So one bend is an equal-percentage valve, two may be an S, and zeros are a straight line.
    """

    low: float
    high: float
    bends: tuple[float, ...] = (0.0,)

    @classmethod
    def from_content(cls, saved: dict[str, Any] | None) -> Shape | None:
        return cls(saved["low"], saved["high"], tuple(saved["bends"])) if saved else None

    @cached_property
    def table(self) -> Array:
        """Its values and its slopes at even steps from `low` to `high`."""
        shares, slopes = _unit_table(self.bends)
        return np.array([self.low + (self.high - self.low) * shares, slopes])

    @cached_property
    def _grid(self) -> Array:
        return self.low + (self.high - self.low) * _GRID

    def __call__(self, x: Any) -> Array:
        from statefit.numerics.kernels.stores import through

        out = np.empty(np.shape(x))
        through(self.table[0], float(self.low), float(self.high), np.array(x, float).reshape(-1), out.reshape(-1))
        return out

    def inverse(self, y: Any) -> Array:
        values, step = self.table[0], (self.high - self.low) / (_POINTS - 1)
        k = np.searchsorted(values[1:-1], y)
        return self.low + step * (k + (y - values[k]) / (values[k + 1] - values[k]))

    def slope(self, x: Any) -> Array:
        return np.interp(x, self._grid, self.table[1])

    def finer(self) -> Shape:
        """The same curve in twice as many pieces."""
        return replace(self, bends=tuple(bend / 2 for bend in self.bends for _ in range(2)))

    def coarser(self) -> Shape:
        """The nearest curve in half as many."""
        return replace(self, bends=tuple(map(sum, zip(self.bends[::2], self.bends[1::2], strict=True))))


@lru_cache(64)
def _unit_table(bends: tuple[float, ...]) -> tuple[Array, Array]:
    logs = np.interp(_GRID, np.arange(len(bends) + 1) / len(bends), np.cumsum((0, *bends)))
    slopes = np.exp(np.maximum(logs - logs.max(), -_STEEPEST))
    values = np.append(0, (slopes[1:] + slopes[:-1]).cumsum())
    return values / values[-1], slopes * (2 * (_POINTS - 1) / values[-1])
