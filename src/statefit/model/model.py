"""The model that users hold: a System, with everything that can be done with it."""

from __future__ import annotations

from dataclasses import replace
from pathlib import Path
from typing import Any, Self

from statefit.basics import tables
from statefit.basics.document import PathLike
from statefit.data.data import sample_time
from statefit.model.continuous.continuous import Continuous
from statefit.model.continuous.saved import holds_continuous, load_continuous
from statefit.model.describing import Describing
from statefit.model.estimating import Estimating
from statefit.model.files.matlab import load_mat
from statefit.model.files.saved import load_json
from statefit.model.overview import overview, title
from statefit.model.physical.naming import EquationNames
from statefit.model.process.realisation import realised
from statefit.model.process.transfer import Transfers
from statefit.model.scores.pending import PendingScore


class Model(Describing, Estimating, EquationNames):
    """x' = A x + B (u - u0) + drift + w, y = y0 + C x + D (u - u0) + z. Immutable."""

    def __repr__(self) -> str:
        return f"{title(self)}\n" + tables.as_text([["", *row] for row in overview(self, self.verdict)])

    def _repr_html_(self) -> str:
        return tables.as_html(overview(self, self.verdict), title(self))

    def replace(self, **changes: Any) -> Self:
        """A copy with some constructor arguments changed. New matrices drop the error bars, the curves and the score.

        `process_covariance` or `sensor_covariance` may be changed alone; the other keeps its value.
        """
        model = super().replace(**changes)
        if changes.get("curves") and not self.curves and isinstance(score := model.info.scoring, PendingScore):
            return model.replace(info=replace(model.info, scoring=score.of_model(model)))  # by its curves too
        return model


def process_model(transfers: Transfers, *, dt: float | None = None, ramp: Any = 0.0, **keywords: Any) -> Model:
    """The Model of `transfers[output][input]`, each a `Transfer` or None for no effect, sampled exactly under a hold.

    ramp: each output's slope per unit of time at u = u0, left where its integrators do not balance.
    keywords: those of `Model`, such as u0, y0, the names, info, disturbance, innovation_covariance and rivals.

    Error bars come from the transfers' spreads, on first use.
    """
    return Model(**realised(transfers, sample_time(dt), ramp), dt=dt, **keywords)


def load(path: PathLike) -> Any:
    """The model that `save` wrote: a `Model`, or one in continuous time.

    A .mat file, ours or MATLAB's, gives a `Model` without error bars.
    """
    if Path(path).suffix.lower() == ".mat":
        return load_mat(Model, path)
    return load_continuous(Continuous, path) if holds_continuous(path) else load_json(Model, path)
