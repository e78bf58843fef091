"""`validate`, which for a grey-box model also asks whether the free state-space form does better."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from statefit.basics.errors import DataError
from statefit.data.data import Data
from statefit.data.options import Options
from statefit.likelihood.criteria import penalty
from statefit.methods.registry import resolve
from statefit.model.model import Model
from statefit.model.scores import residuals
from statefit.model.scores.compare import compare, early_readings, fair_horizon, rows_after_gaps, spike_limit
from statefit.model.scores.free_form import FreeFormScore
from statefit.model.scores.residuals import Validation
from statefit.model.system import System
from statefit.numerics.threads import fitting
from statefit.selection.selector import select
from statefit.selection.statespace import StateSpace
from statefit.sources.memory import Memory

_SMALLER = 0.95  # the free form's one-step errors, as a share of the equations', below which the gain matters
_EVIDENCE = 10.0  # in chi-squared, beyond the BIC's penalty for its parameters: odds of 150 to 1
_SMALLER_RUN = 0.6  # the same share for a long run, whose errors are too few apart to be tested
_UNBLURRED = 5  # steps ahead, at which it no longer helps that interpolation mixes each reading with the next
_ROUNDING = 1e-6  # errors below this share of an output's spread show nothing


def validate(model: System, data: Data | Sequence[Data], horizon: int | None = None, lags: int = 25) -> Validation:
    """Test a model's one-step errors against their own past and against past inputs, and score it.

    The tests are chi-squared tests over `lags` correlations. They hold under feedback, gaps, heavy tails and uneven
    noise. `horizon` is that of the prediction score; by default it suits the model. If the fit had to set spikes
    aside, so does this.

    For a grey-box model it also fits the free state-space form to `data`; `.free_form` says if that is clearly better.
    """
    tests = residuals.validate(model, data, horizon, lags)
    return replace(tests, free_form=free_form(model, tests.prediction.data))


def free_form(model: System, data: Data) -> FreeFormScore | None:
    """None unless the model is a grey-box one, and the record is long enough for the free form."""
    if (physics := model.parts.physics) is None:
        return None
    grid, method = data.even(), resolve("auto")
    options = Options.checked(None, method, "prediction", "auto", 0, False, None, "auto", None, False, False)
    try:
        with fitting():
            free = select(StateSpace().candidates(Memory(grid, options), options))
        return _beside(model, free, data, grid, len(physics.values) + int((physics.process > 0).sum()))
    except DataError:
        return None


def _beside(model: System, free: Model, data: Data, grid: Data, parameters: int) -> FreeFormScore:
    """Both models' errors in the same readings of the grid."""
    blurred = any(note.code == "uneven-time" for note in grid.notes if note not in data.notes)
    horizon: Any = 1
    if blurred:
        horizon = fair_horizon(model, len(data))
        horizon = horizon and max(horizon, _UNBLURRED)
    own = compare(model, data, horizon).output
    theirs = compare(free, grid.replace(y=grid.y), horizon, reject=spike_limit(free))
    errors = theirs.data.y - np.array([data.replace(y=np.where(np.isnan(data.y), np.nan, own)).even().y, theirs.output])
    unfair = [rows_after_gaps(each, grid, horizon or 1)[:, None] | early_readings(each, grid) for each in (model, free)]
    used = np.isfinite(errors).all(axis=0) & ~unfair[0] & ~unfair[1]
    counts = np.maximum(used.sum(axis=0), 1)
    floor = _ROUNDING * np.nanstd(grid.y, axis=0) + 1e-300
    sizes = np.sqrt(np.square(errors).sum(axis=1, where=used) / counts) + floor
    shares, (m, p) = sizes[1] / sizes[0], free.D.shape
    surplus = max(free.order * (2 * m + p) + m * (p + 1) - parameters, 0) * penalty(counts.sum())
    if blurred:
        better = shares.min() < _SMALLER_RUN and shares.prod() < 1
    else:
        better = shares.min() < _SMALLER and -2 * counts @ np.log(shares) > surplus + _EVIDENCE
    return FreeFormScore(free, data.outputs, shares, horizon, bool(better))
