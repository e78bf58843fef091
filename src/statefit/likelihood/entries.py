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


def batch_gradients(blocks: Iterable[Array], samples: int, batches: int, outputs: int = 1) -> Array:
    """J'r over each of so many consecutive batches of samples, from blocks of the rows of [J r]."""
    size, done, gradients = -(-samples // batches) * outputs, 0, np.zeros(0)
    for rows in blocks:
        gradients = gradients if done else np.zeros((batches, rows.shape[1] - 1))
        batch = (done + np.arange(len(rows))) // size
        firsts = np.flatnonzero(np.diff(batch, prepend=-1))
        gradients[batch[firsts]] += np.add.reduceat(rows[:, :-1] * rows[:, -1:], firsts)
        done += len(rows)
    # A spread estimated from few batches is itself uncertain; this widens it as Student's t would.
    return gradients * np.sqrt(1 + 3.5 * size / done)
