"""What a term is. A hypothesis says that an output is the sum of its terms' columns times weights, plus noise.

The weights are found by least squares. A term holds only the numbers that its columns are not linear in, such as
a time constant or a frequency. Every method has a default, so a new term gives only what it has.
"""

from __future__ import annotations

from collections.abc import Callable, Hashable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, ClassVar, NamedTuple, Self

from statefit.basics.arrays import Array
from statefit.data.info import DisturbanceRow

if TYPE_CHECKING:
    from statefit.engine.fit import Fit
    from statefit.engine.hypothesis import Hypothesis
    from statefit.engine.terms.path import PathTerm
    from statefit.model.curves.drive import Drive

NO_PATH = -1  # for Move.changed
MOST_STEPS = 6  # jumps and loads of one output; more are better told as wander


class Unknown(NamedTuple):
    """A number that refinement may move between `low` and `high`. Over one `unit` the errors are roughly linear."""

    value: float
    unit: float
    low: float
    high: float


class Block(NamedTuple):
    """Some columns, as the recipe `make(record, *arguments)`, which gives an array of (column, time).

    Equal recipes give equal columns, so those are remembered, and a derivative remakes only the blocks that change.
    per_experiment: whether each experiment has weights of its own.
    """

    make: Callable[..., Array]
    arguments: tuple[Any, ...] = ()
    per_experiment: bool = False


class Move(NamedTuple):
    """A hypothesis to try next. changed: the input whose path is new, NO_PATH, or None if all must be refined."""

    hypothesis: Hypothesis
    changed: int | None = NO_PATH


class DisturbanceStates(NamedTuple):
    """An output's disturbance as x' = A x + K e, which adds C x to it. C and K are vectors."""

    A: Array
    C: Array
    K: Array


class Naming(NamedTuple):
    """What it takes to tell the user of a term: the output's name and unit, and each row's time in their samples."""

    output: str
    scale: float
    clock: Array

    def row(self, own: int) -> int:
        """The user's row for one of the record's."""
        return round(self.clock[min(own, len(self.clock) - 1)])


@dataclass(frozen=True)
class Term:
    """kind: its name, in labels and in `info.disturbances`.
    family: for a disturbance that is flexible enough to follow a wrong plant's errors, the name of its sort.
    """

    kind: ClassVar[str]
    family: ClassVar[str] = ""

    @property
    def disturbs(self) -> bool:
        """Whether it stands for something besides the inputs that moves the output."""
        return False

    @property
    def recurs(self) -> bool:
        """Whether its like will come again at unknown times, so that a filter's level must be free to move."""
        return False

    @property
    def part(self) -> str:
        """Terms of one part are exchanged together when the gains of separate moves are combined."""
        return self.kind

    @property
    def shape(self) -> Hashable:
        """What is left of it when its numbers are forgotten."""
        return ()

    @property
    def rides_on(self) -> int | None:
        """The input without whose path it has no meaning."""
        return None

    def is_the_start(self, hypothesis: Hypothesis) -> bool:
        """Whether it only says how the record began, and so cannot follow a wrong plant's errors."""
        return False

    def blocks(self, hypothesis: Hypothesis) -> tuple[Block, ...]:
        """Its columns, which may use the numbers of other terms."""
        return ()

    def unknowns(self, hypothesis: Hypothesis, span: float) -> list[Unknown]:
        """The numbers that refinement moves, in a record whose longest experiment has this `span`."""
        return []

    def at(self, values: Sequence[float]) -> Self:
        """The same term with other values of its `unknowns`."""
        return self

    def priors(self, hypothesis: Hypothesis) -> list[float]:
        """How far its numbers are from what is expected of them, in standard deviations."""
        return []

    def tidy(self, hypothesis: Hypothesis) -> Hypothesis:
        """The hypothesis, made to keep whatever this term demands of the others."""
        return hypothesis

    def surcharge(self, fit: Fit) -> float:
        """What the BIC charges besides its weights and unknowns, in parameters: one for each place searched."""
        return 0.0

    def neighbours(self, fit: Fit) -> Iterator[Move]:
        """The hypotheses in which this term is a little different. By default, the one without it."""
        yield Move(fit.hypothesis.without(self))

    @classmethod
    def additions(cls, fit: Fit, enough: float) -> Iterator[Move]:
        """The hypotheses with one more such term, where a score test promises `enough` chi-squared a parameter."""
        yield from ()

    def retimed(self, factor: float, time_of: Callable[[float], float]) -> Self:
        """The same term for other rows, in which durations are `factor` times longer and a time t is `time_of(t)`."""
        return self

    def undisturbed(self) -> Term | None:
        """What is left of it in a hypothesis with no disturbances."""
        return self

    def course(self, fit: Fit) -> Array:
        """What must be taken from the output for it to be rid of this disturbance."""
        return fit.effect([self])

    def describe(self, fit: Fit, naming: Naming) -> Iterator[DisturbanceRow]:
        """Its rows of `model.info.disturbances`."""
        yield from ()

    def with_states(self, states: DisturbanceStates, fit: Fit) -> DisturbanceStates:
        """The output's disturbance states, with those that a filter needs to carry this term on."""
        return states


@dataclass(frozen=True)
class Event(Term):
    """A disturbance that is no noise. It costs one parameter more, since it was searched for."""

    @property
    def disturbs(self) -> bool:
        return True

    def undisturbed(self) -> None:
        return None

    def surcharge(self, fit: Fit) -> float:
        return 1.0


@dataclass(frozen=True)
class Step(Event):
    """An event that begins at some moment, and lasts."""

    family = "steps"

    @property
    def recurs(self) -> bool:
        return True

    @staticmethod
    def has_room(hypothesis: Hypothesis) -> bool:
        return len(hypothesis.all(Step)) < MOST_STEPS


@dataclass(frozen=True)
class Carrier(Term):
    """The response to one `input`, which has this `dead` time. Loads may come the same way."""

    if TYPE_CHECKING:
        input: int = field(init=False)
        dead: float = field(init=False)

    @property
    def part(self) -> str:
        return f"path {self.input:03}"

    @property
    def rides_on(self) -> int:
        return self.input

    @property
    def settling(self) -> float:
        """How long a step takes to have its full effect, or its full slope."""
        raise NotImplementedError

    def neighbours(self, fit: Fit) -> Iterator[Move]:
        yield from ()

    def load_block(self, time: float) -> Block:
        """The columns of a load that falls from 1 to 0 at this time."""
        raise NotImplementedError

    def load_shape(self, fit: Fit) -> Array:
        """The course of the output after a load at time 0, in any unit."""
        raise NotImplementedError


@dataclass(frozen=True)
class Curve(Term):
    """A static curve around the linear plant. One that rides on a path changes the input that the path gets."""

    @property
    def part(self) -> str:
        return f"{self.kind} {self.rides_on}"

    @classmethod
    def is_on(cls, path: PathTerm, hypothesis: Hypothesis) -> bool:
        return any(isinstance(curve, cls) for curve in hypothesis.curves_on(path.input))

    def acting(self, drive: Drive) -> Drive:
        """The drive of its path, with this curve in it."""
        return drive

    @property
    def first_state(self) -> float | None:
        """That of its path's store, where the record does not begin at rest."""
        return None

    def suits(self, path: PathTerm) -> bool:
        """Whether it has a meaning on this path."""
        return True

    def tidy(self, hypothesis: Hypothesis) -> Hypothesis:
        path = None if self.rides_on is None else hypothesis.path(self.rides_on)
        return hypothesis.without(self) if path and not self.suits(path) else hypothesis

    def surcharge(self, fit: Fit) -> float:
        return 1.0  # for the search among kinds

    def neighbours(self, fit: Fit) -> Iterator[Move]:
        yield Move(fit.hypothesis.without(self), None)
