"""A fitted model's score and checks on its own record, which are worked out on first use."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace
from typing import TYPE_CHECKING, Any

from statefit.basics.errors import DataError
from statefit.data.data import Data
from statefit.data.info import Info, Lazy, Score
from statefit.model.scores.checks import CheckedScore, Checks
from statefit.model.scores.review import review
from statefit.model.scores.training import affordable, training_score

if TYPE_CHECKING:
    from statefit.model.model import Model


class PendingScore(Lazy[Score]):
    """It keeps `part`, the record from row `first` on, until the score is asked for."""

    def __init__(self, model: Callable[[], Any], info: Info, part: Data, first: int) -> None:
        self._record: tuple[Data, int] | None = part, first
        super().__init__(lambda: _checked_score(model(), info, part, first))

    def get(self) -> Score:
        self._record = None
        return super().get()

    def of_model(self, model: Model) -> Lazy[Score]:
        """That of another model on the same record, if that is still at hand."""
        return PendingScore(lambda: model, model.info, *self._record) if self._record else self


def with_checks_of(sifted: Lazy[Score], model: Callable[[], Any], part: Data, first: int) -> Lazy[Score]:
    """The score on a log as it was taken, with the checks on the record that was sifted from it and fitted."""

    def score() -> Score:
        own, fitted = training_score(model(), part, first, model().info), sifted.get()
        return CheckedScore(own.fit, own.horizon, fitted.checks) if isinstance(fitted, CheckedScore) else own

    return Lazy(score)


def _checked_score(model: Model, info: Info, part: Data, first: int) -> Score:
    score = training_score(model, part, first, info)
    part, first = affordable(model, part, first)
    info = replace(
        info,
        samples=len(part),
        scoring=None,
        outliers=tuple((row - first, name) for row, name in info.outliers if row >= first),
        disturbances=tuple(replace(one, row=one.row and one.row - first) for one in info.disturbances),
    )
    try:
        return CheckedScore(score.fit, score.horizon, Checks.of(review(model.replace(info=info), part, False)))
    except DataError:  # too short for the tests
        return score
