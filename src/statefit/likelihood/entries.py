"""What the objectives for state-space matrices need to know of a structure's coordinates."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Protocol

import numpy as np

from statefit.basics.arrays import Array
from statefit.model.chart import Chart


class Entries(Protocol):
    """The entries of a step in `chart` that are `free`, `count` in all, and each one's number in `columns`, or -1.

    noise: whether any of them moves K.
    """

    chart: Chart
    free: Array
    columns: Array
    count: int
    noise: bool

    def factor(self, blocks: Iterable[Array]) -> Array:
        """The triangle of these blocks of rows of [J r]."""


def unshrunk(readings: float, parameters: int) -> float:
    """The factor by which a fit's errors fall short of the true ones."""
    return float(np.sqrt(readings / max(readings - parameters, 0.1 * readings)))
