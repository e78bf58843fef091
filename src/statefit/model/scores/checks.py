"""What a record says of a model, as the few plain numbers that the verdict rests on. A fitted model keeps its own."""

from __future__ import annotations

from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, Any

import numpy as np

from statefit.basics.arrays import Array
from statefit.data.data import Data
from statefit.data.info import Score
from statefit.model.filters.setup import spread
from statefit.model.scores.accounted import without_tones
from statefit.model.scores.bends import slope_range
from statefit.model.scores.compare import Comparison, compare

if TYPE_CHECKING:
    from statefit.model.scores.review import Review

Numbers = tuple[float, ...]


@dataclass(frozen=True)
class Checks:
    """Each tuple but `moves` has an entry for each output. Scores are in percent, and NaN where there is none.

    rows: how many were scored. ahead: the steps of the `prediction`. baseline: that of repeating the last reading.
    simulation: without the tones, trends, jumps and loads that were found. curves: the same, with the model's curves.
    white, independent: whether the one-step errors owe nothing to their own past, and nothing to the inputs.
    flattest, steepest: the plant's gain over the model's across the range, where the errors show a bend; else 1.
    moves: each input's standard deviation. single_step: whether no input moves more than once.
    """

    rows: int
    ahead: int
    prediction: Numbers
    baseline: Numbers
    simulation: Numbers
    curves: Numbers
    white: tuple[bool, ...]
    independent: tuple[bool, ...]
    flattest: Numbers
    steepest: Numbers
    moves: Numbers
    single_step: bool

    @classmethod
    def of(cls, seen: Review) -> Checks:
        model, tests, none = seen.model, seen.tests, np.full(len(seen.model.outputs), np.nan)
        run, curved, ahead = tests.simulation, _curved_run(seen), tests.prediction.horizon or 1
        best = curved or run
        slopes = slope_range(model, best, 2 * ahead) if best else np.ones((2, len(none)))
        return cls(
            rows=len(tests.prediction.data),
            ahead=ahead,
            prediction=_plain(tests.prediction.fit),
            baseline=_plain(tests.prediction.baseline),
            simulation=_plain(run.fit if run else none),
            curves=_plain(curved.fit if curved else none),
            white=_plain(tests.white_outputs),
            independent=_plain(tests.independent_outputs),
            flattest=_plain(slopes[0]),
            steepest=_plain(slopes[1]),
            moves=_plain(spread(tests.prediction.data.u)),
            single_step=_is_one_step(seen.data),
        )

    @classmethod
    def without_record(cls, score: Score | None, outputs: int, inputs: int, fits: bool) -> Checks:
        """For a model that kept none. `fits` is whether its fit saw no pattern in the errors."""
        none, ones = (np.nan,) * outputs, (1.0,) * outputs
        simulation = score.fit if score and score.horizon is None else none
        passed = (fits,) * outputs
        return cls(0, 1, none, none, simulation, none, passed, passed, ones, ones, (1.0,) * inputs, False)

    @classmethod
    def from_content(cls, saved: dict[str, Any], outputs: int, inputs: int) -> Checks:
        values = {name: tuple(map(kind, saved[name])) for name, kind in _BY_OUTPUT.items()}
        moves = tuple(map(float, saved["moves"]))
        if {len(each) for each in values.values()} != {outputs} or len(moves) != inputs:
            raise ValueError("its checks do not match its channels")
        return cls(int(saved["rows"]), int(saved["ahead"]), **values, moves=moves, single_step=saved["single_step"])

    def of_output(self, output: int) -> Checks:
        changes: dict[str, Any] = {name: (getattr(self, name)[output],) for name in _BY_OUTPUT}
        return replace(self, **changes)

    @property
    def best_run(self) -> Array:
        """The score of the simulation, with the curves where they do better."""
        return np.fmax(self.simulation, self.curves)

    @property
    def simulated(self) -> bool:
        return not np.isnan(self.best_run).all()

    @property
    def bent(self) -> bool:
        """Whether the errors show a curve that the model lacks."""
        return self.flattest != self.steepest


_BY_OUTPUT: dict[str, Any] = dict.fromkeys(("prediction", "baseline", "simulation", "curves"), float)
_BY_OUTPUT |= {"white": bool, "independent": bool, "flattest": float, "steepest": float}


@dataclass(frozen=True)
class CheckedScore(Score):
    """A model's score on its own record, with the rest of what that record says of it."""

    checks: Checks = field(repr=False)


def _curved_run(seen: Review) -> Comparison | None:
    model, tests = seen.model, seen.tests
    if tests.simulation:
        return tests.simulation.curved
    if model.curves and model.curves._settles:
        return without_tones(model, compare(model.curves, tests.prediction.data))[0]
    return None


def _plain(values: Array) -> tuple[Any, ...]:
    return tuple(values.tolist())


def _is_one_step(data: Data) -> bool:
    moves = sum((abs(np.diff(data.u[span], axis=0)) > 0).sum(axis=0) for span in data.spans)
    return bool(data.u.size and np.max(moves) <= 1)
