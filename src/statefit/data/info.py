"""How a model was found, and what the data could not tell."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, Generic, TypeVar

from statefit.numerics.threads import fitting

T = TypeVar("T")


class Lazy(Generic[T]):
    """A value worked out on first use. Whatever the work needed is then let go."""

    def __init__(self, work: Callable[[], T]) -> None:
        self._work: Callable[[], T] | None = work

    @classmethod
    def of(cls, value: T) -> Lazy[T]:
        return cls(lambda: value)

    def get(self) -> T:
        if (work := self._work) is not None:
            with fitting():
                self._value, self._work = work(), None
        return self._value

    def __reduce__(self) -> tuple[Any, ...]:
        return Lazy.of, (self.get(),)


@dataclass(frozen=True)
class Note:
    """Something the user should know, with its remedy. `misleading` notes also raise a FitWarning."""

    code: str
    message: str
    misleading: bool = False

    def __str__(self) -> str:
        return f"{self.code}: {self.message}"


@dataclass(frozen=True)
class Score:
    """Fit in percent per output: of the free run if `horizon` is None, else of that many steps' prediction."""

    fit: tuple[float, ...]
    horizon: int | None


@dataclass(frozen=True)
class OrderRow:
    """One candidate in the choice of order. `score` is the criterion above its least value: lower is better."""

    order: int
    singular_value: float
    score: float


@dataclass(frozen=True)
class CandidateRow:
    """One candidate that was fitted. `score` is above the winner's, in chi-squared; `reason` is why it lost."""

    label: str
    score: float
    reason: str


@dataclass(frozen=True)
class DisturbanceRow:
    """Something besides the inputs that moves an output.

    kind: "noise" (coloured), "wander", "trend", "tone", "jump" (of the sensor) or "load" (a step through the plant).
    size: in the output's units: a standard deviation, a change over the record, an amplitude or a step.
    row: where a jump or a load begins. period: a tone's, in samples.
    """

    kind: str
    output: str
    size: float
    row: int | None = None
    period: float | None = None


@dataclass(frozen=True)
class LoggedController:
    """The controller that ran during the log: input = kc (e + integral of e / ti + td de/dt), e = setpoint - output.

    ti, td: in seconds, or in samples where `dt` is unknown. `ti` is infinite where there is no integral action.
    """

    kc: float
    ti: float
    td: float
    output: str
    input: str


@dataclass(frozen=True)
class Info:
    """How a model was found.

    method: the estimator, or "given" for a model built by hand.
    samples: the rows it was fitted to.
    focus: the error that was minimised: "prediction", "simulation", or None for a method with no such choice.
    horizon: the length of the pieces that were simulated, where that was not the whole record.
    lags: the length of the summary's window.
    lack_of_fit: likelihood ratio against a high-order ARX model, per degree of freedom; near 1 if the order suffices.
    tails: Student-t degrees of freedom of the errors; None where they look Gaussian.
    outliers: (row, channel name) of each reading that was set aside; rows count on through the experiments.
    unlisted_outliers: how many were set aside in a stream or a Dask record, whose rows are not kept.
    unwrapped: whether an output was an angle or a count that wraps round. Other records are then unwrapped too.
    slow_sensor: whether an output repeats its last reading between updates. The repeats are then not scored.
    orders: the table behind the choice of order; empty where the order was given.
    candidates: the winner, then the runners-up; empty where only one was fitted.
    disturbances: those that were found, and fitted with the plant.
    left_out: (start, stop) rows of each stretch in which the plant was not the one modelled, as in a shutdown.
    used: of a long log, (start, stop) rows of the stretches that the fit rests on; empty where it rests on all.
    controller: the one that ran during the log, where the log shows it.
    bandwidths: where no model is true of the plant, the highest frequency at which each input had power, in cycles
        per sample. Above it the model shows only the plant's harmonics, so it has no modes and no certainty there.
    history: the objective after each iteration, for the methods that iterate.
    """

    method: str = "given"
    notes: tuple[Note, ...] = ()
    samples: int = 0
    focus: str | None = None
    horizon: int | None = None
    lags: int | None = None
    lack_of_fit: float | None = None
    tails: float | None = None
    outliers: tuple[tuple[int, str], ...] = field(default=(), repr=False)
    unlisted_outliers: int = field(default=0, repr=False)
    unwrapped: bool = field(default=False, repr=False)
    slow_sensor: bool = field(default=False, repr=False)
    orders: tuple[OrderRow, ...] = field(default=(), repr=False)
    history: tuple[float, ...] = field(default=(), repr=False)
    candidates: tuple[CandidateRow, ...] = field(default=(), repr=False)
    disturbances: tuple[DisturbanceRow, ...] = field(default=(), repr=False)
    left_out: tuple[tuple[int, int], ...] = field(default=(), repr=False)
    used: tuple[tuple[int, int], ...] = field(default=(), repr=False)
    controller: LoggedController | None = field(default=None, repr=False)
    bandwidths: tuple[float, ...] = field(default=(), repr=False)
    scoring: Lazy[Score] | None = field(default=None, repr=False, compare=False)

    def of_the_record(self) -> Info:
        """What still holds when the model's matrices are changed by hand: the notes, and how records are read."""
        spikes = self.unlisted_outliers + len(self.outliers)
        return Info(
            self.method, self.notes, unlisted_outliers=spikes, unwrapped=self.unwrapped, slow_sensor=self.slow_sensor
        )

    @property
    def score(self) -> Score | None:
        """The fit to the training data, worked out on first use."""
        return self.scoring.get() if self.scoring else None
