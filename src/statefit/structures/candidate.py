"""What `structure=` takes, and what it puts before the Selector."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Protocol, runtime_checkable

import numpy as np

from statefit.basics.arrays import Array
from statefit.data.info import Lazy, Note
from statefit.data.options import Options
from statefit.model.model import Model
from statefit.numerics.correlation import correlation_time
from statefit.sources.source import Source

OUTCLASSED = 1.5  # times the variance of the long regression's errors, which a true model would match
CLOSE_ENOUGH = 0.03  # of an output's spread: a plant that no model is true of changes by this much between records


class Runs(Protocol):
    """A candidate's simulation errors, in working units."""

    @property
    def parameters(self) -> int:
        """How many fitted numbers a simulation takes."""

    @property
    def known(self) -> int:
        """How many more describe the tones and steps that are taken out of the errors."""

    def errors(self) -> Array:
        """On the rows that it was fitted to, as (time, outputs), with NaN where there is no reading."""

    def held_out(self, first: float, last: float) -> Array:
        """Each output's mean square between these shares of the rows, from the best start, if refitted without them."""


@dataclass(frozen=True, eq=False)
class Candidate:
    """label: what it is, in a few words. model: in the user's units. score: in chi-squared; lower is better.

    order, parameters: how many states its plant has, and about how many numbers were fitted.
    fits: its errors hold no pattern. believed: besides, its form is so plain that it may be taken as true.
    simulates: it was fitted for simulation. free: it is of the free state-space form.
    rough: the model without error bars or notes, where that is quicker. runs: the ways to simulate it.
    notes: what the rest of the field showed about it. They replace its model's own of the same code.
    """

    label: str
    model: Lazy[Model]
    score: float = 0.0
    order: int = 0
    parameters: int = 0
    fits: bool = True
    believed: bool = True
    simulates: bool = False
    free: bool = False
    rough: Lazy[Model] | None = None
    runs: tuple[Runs, ...] = ()
    notes: tuple[Note, ...] = ()


def spreads(y: Array) -> Array:
    """What each output's errors are measured by. One that is constant over these rows keeps its working unit."""
    spread = np.nanstd(y, axis=0)
    return np.where(spread > 1e-12, spread, 1.0)


def extrapolation(y: Array) -> float:
    """What a parameter adds to the log of the misfit under other inputs.

    However quiet the sensors, a record teaches only as much as the outputs make separate excursions.
    """
    y = y[:: len(y) // 30_000 | 1]
    excursions = (~np.isnan(y)).sum() / y.shape[1] / correlation_time(y - np.nanmean(y, axis=0))
    return 0.5 / max(float(excursions), 4)


@runtime_checkable
class Family(Protocol):
    """A frozen settings object for one form of plant."""

    def candidates(self, source: Source, options: Options) -> list[Candidate]:
        """Its fits to a record. It raises ValueError for an option that it cannot honour."""
