"""What `structure=` takes, and what it puts before the selector."""

from __future__ import annotations

from dataclasses import dataclass
from typing import NamedTuple, Protocol, runtime_checkable

from statefit.basics.arrays import Array
from statefit.data.info import Lazy, Note
from statefit.data.options import Options
from statefit.model.model import Model
from statefit.sources.source import Source

OUTCLASSED = 1.5  # times the variance of the high-order ARX model's errors, which a true model would match


class Simulator(Protocol):
    """A candidate's plant alone, in working units."""

    @property
    def parameters(self) -> float:
        """How many fitted numbers a simulation takes."""

    @property
    def looseness(self) -> float:
        """How much further than a process model's its parameters can lead it astray under other inputs."""

    @property
    def dead_time(self) -> int:
        """The longest, in rows."""

    @property
    def whitened(self) -> bool:
        """Whether it was fitted under a noise model that left no pattern, so that it has not followed that noise."""

    @property
    def events(self) -> Array | None:
        """What is known to have moved the outputs besides the inputs, in every row of the record."""

    def simulate(self, u: Array, y: Array | None) -> Array:
        """The outputs as (time, outputs), but for their levels, from rest at the first of these inputs.

        y: the readings, if the start is free. A curved plant needs them for what no free response can stand for.
        """

    def free_responses(self, count: int) -> Array:
        """(time, outputs, states), for `count` rows or until they have died out."""


class Misfit(NamedTuple):
    """What a simulation leaves.

    whole: the errors' root mean square over each output's spread, averaged over the outputs.
    octaves: the log of the same within each octave, from the top.
    chance: what the parameters gain on these rows by chance, in the log of the misfit.
    """

    whole: float
    octaves: Array
    chance: float


@dataclass(frozen=True, eq=False)
class Candidate:
    """label: what it is, in a few words. model: in the user's units. score: in chi-squared; lower is better.

    order, parameters: how many states its plant has, and about how many numbers were fitted.
    fits: its errors hold no pattern. is_true: besides, its form is so plain that it can have hidden no misfit.
    simulates: it was fitted for simulation. free: it is of the free state-space form.
    rough: the model without error bars or notes, where that is quicker. misfit: that of its `simulator`, once judged.
    needs_samples: it was fitted to a summary, and a pass over the samples would have given more.
    notes: what the rest of the field showed about it. They replace its model's own of the same code.
    """

    label: str
    model: Lazy[Model]
    score: float = 0.0
    order: int = 0
    parameters: int = 0
    fits: bool = True
    is_true: bool = True
    simulates: bool = False
    free: bool = False
    rough: Lazy[Model] | None = None
    simulator: Simulator | None = None
    misfit: Misfit | None = None
    notes: tuple[Note, ...] = ()
    needs_samples: bool = False


@runtime_checkable
class Family(Protocol):
    """A frozen settings object for one form of plant."""

    def candidates(self, source: Source, options: Options) -> list[Candidate]:
        """Its fits to a record. It raises ValueError for an option that it cannot honour."""
