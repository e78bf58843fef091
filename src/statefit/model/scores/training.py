"""A model's score on the record that it was fitted to, by which that record can also be known again."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from statefit.data.data import Data
from statefit.data.info import Info, Score
from statefit.model.scores.compare import compare, fair_horizon, prediction_horizon
from statefit.model.system import System

_SCORED = 2**19  # numbers of the training data that the model's own score is taken on
_FILTERED, _FEWEST = 4e9, 2000  # multiply-adds for a model with cycles, and the rows that it gets however large it is
_TRENDING = 0.3  # of an output's spread: beside a larger trend, a free run's score would say little of the plant
_SAME = 1e-4  # percent: scores closer than this come from the same rows


def scored_part(data: Data) -> tuple[Data, int]:
    """The end of the record, and the row at which that starts."""
    first = max(len(data) - _SCORED // (len(data.outputs) + len(data.inputs)), 0)
    return data[first:] if first else data, first


def affordable(system: System, part: Data, first: int) -> tuple[Data, int]:
    """The same, cut shorter for a model whose filter is slow."""
    extra = len(part) - max(int(_FILTERED / max(len(system._joined.A), 1) ** 3), _FEWEST)
    return (part[extra:], first + extra) if extra > 0 and _unsettled(system) else (part, first)


def training_score(system: System, part: Data, first: int, info: Info) -> Score:
    """On `part`, the record from row `first` on, without what `info` says that the fit set aside or left out."""
    (part, first), system = affordable(system, part, first), system.replace(curves=None) if system.curves else system
    horizon = fair_horizon(system, len(part))
    trends = (row for row in system.info.disturbances if row.kind == "trend")
    if any(abs(row.size) > _TRENDING * np.nanstd(part.y[:, system.outputs.index(row.output)]) for row in trends):
        horizon = prediction_horizon(system, len(part))
    sound = part.without((row - first, name) for row, name in info.outliers if row >= first)
    sound = without_stretches(sound, info.left_out, first)
    return Score(tuple(compare(system, sound, horizon).fit.tolist()), horizon)


def without_stretches(part: Data, stretches: Sequence[tuple[int, int]], first: int = 0) -> Data:
    """A record from row `first` on, with no readings in these (start, stop) rows; unless that would leave none."""
    inside = np.zeros((len(part), 1), bool)
    for start, stop in stretches:
        inside[max(start - first, 0) : max(stop - first, 0)] = True
    return part.replace(y=np.where(inside, np.nan, part.y)) if 0 < inside.sum() < len(part) else part


def fitted_rows(system: System, data: Data | Sequence[Data]) -> Data:
    """The record in the rows that `info` counts: a grey-box model's stamped ones, and any other's even grid."""
    stamped = system._matched(data)
    grid = stamped if system.parts.physics else system._matched(data, own_rows=True).even(system.dt)
    return stamped if len(stamped) == len(grid) else grid


def _unsettled(system: System) -> bool:
    """Whether it has cycles, on which a filter's gain may never settle, so that each row costs the states cubed."""
    poles = np.linalg.eigvals(system._joined.A)
    return bool(((abs(abs(poles) - 1) < 1e-9) & (poles.imag > 1e-6)).any())


def trained_on(system: System, data: Data) -> bool:
    """Whether this is the record that the model was fitted to: as long, and with the very same score."""
    if len(data) != system.info.samples or (own := system.info.score) is None or np.isnan(data.y).all():
        return False
    named = fitted_rows(system, data).replace(outputs=system.outputs, inputs=system.inputs)
    again = training_score(system, *scored_part(named), system.info)
    return not (abs(np.subtract(again.fit, own.fit)) > _SAME).any()
