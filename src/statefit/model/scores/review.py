"""A model beside a record: which rows it was fitted to, what was mended, and how it scores."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

import numpy as np

from statefit.basics.arrays import Array
from statefit.data.data import Data
from statefit.model.scores.accounted import steps_in, without_tones
from statefit.model.scores.compare import Comparison, compare, fair_horizon, prediction_horizon
from statefit.model.scores.residuals import Validation, validate
from statefit.model.scores.training import fitted_rows, trained_on, without_stretches
from statefit.numerics.response import spectral_radius

if TYPE_CHECKING:
    from statefit.model.model import Model

_LEAST = 25  # rows that can be scored and tested by themselves
_HELD = 0.4  # the share of repeats in an output that is new in every second row at most, allowing for gaps


@dataclass(frozen=True, eq=False)
class Review:
    """data: the whole record, with NaN for what was set aside.

    fitted: whether it is, or begins with, the record that the model was fitted to.
    held_out: the rows that gave the score, where it is known that the scored model had not seen them.
    unknown: whether nothing is known either way.
    trial: whether that was a trial fit, rather than this model.
    missing, aside: (time, outputs and then inputs), the readings that were absent and that were set aside.
    added: (time, outputs), what the jumps, loads and tones add. The scores are of the record without it.
    whole: the model's outputs over all rows. tests: those of the rows that count.
    """

    model: Model
    data: Data
    fitted: bool
    held_out: slice | None
    trial: bool
    missing: Array
    aside: Array
    added: Array
    whole: Comparison
    tests: Validation
    unknown: bool


def review(model: Model, data: Data | Sequence[Data], held_out: bool | Comparison | None = None) -> Review:
    """`held_out` is as for `write_report`."""
    given, trial = fitted_rows(model, data), held_out if isinstance(held_out, Comparison) else None
    fitted, unseen = _origin(model, given, held_out)
    names, spikes = (*model.outputs, *model.inputs), model.info.outliers if fitted else ()
    data = given.replace(outputs=model.outputs, inputs=model.inputs).without(spikes)
    added = steps_in(model, data) if fitted else np.zeros(data.y.shape)
    undisturbed = without_stretches(data.replace(y=data.y - added), model.info.left_out if fitted else ())
    undisturbed = _without_repeats(model, undisturbed, data)
    alone = bool(unseen and not trial and unseen.start)
    scored = undisturbed[unseen] if unseen and alone else undisturbed
    tests = validate(model, scored, _horizon(model, scored))
    if added.any() and not (alone or tests.white):
        tests = _whiter(tests, validate(model, data, 1))
    whole = tests.simulation or tests.prediction
    if alone:
        whole = compare(model, undisturbed, fair_horizon(model, len(undisturbed)) and tests.prediction.horizon)
    aside = np.zeros((len(data), len(names)), bool)
    aside[len(data) - len(scored) :, : len(model.outputs)] = np.isnan(tests.prediction.data.y) & ~np.isnan(scored.y)
    for row, name in spikes:
        aside[row, names.index(name)] = True
    missing = np.isnan(np.hstack([data.y, data.u])) & ~aside
    whole, tones = without_tones(model, whole)
    if trial:
        tests = _of_trial(tests, trial, added[unseen] if unseen else 0.0)
    if tests.simulation:
        tests = replace(tests, simulation=without_tones(model, tests.simulation)[0] if trial or alone else whole)
    data = data.replace(y=np.where(aside[:, : len(model.outputs)], np.nan, data.y))
    unknown = held_out is None and not (fitted or unseen)
    return Review(model, data, fitted, unseen, bool(trial), missing, aside, added + tones, whole, tests, unknown)


def _without_repeats(model: Model, undisturbed: Data, data: Data) -> Data:
    """Where the fit found a sensor that is slower than the log, its repeated readings are no test of the model."""
    if not model.info.slow_sensor:
        return undisturbed
    repeats = np.diff(data.y, axis=0, prepend=np.nan) == 0
    return undisturbed.replace(y=np.where(repeats & (repeats.mean(axis=0) > _HELD), np.nan, undisturbed.y))


def _whiter(undisturbed: Validation, raw: Validation) -> Validation:
    """A predictor that was tuned to follow jumps overreacts on a record without them, which is no fault."""
    own = ("autocorrelation", "autocorrelation_band", "whiteness_p")
    return replace(undisturbed, **{name: getattr(raw, name) for name in own}) if raw.white else undisturbed


def _of_trial(tests: Validation, trial: Comparison, steps: Array | float) -> Validation:
    if trial.horizon:
        return replace(tests, prediction=trial, simulation=None)

    def undisturbed(run: Comparison) -> Comparison:
        return replace(run, data=run.data.replace(y=run.data.y - steps)) if len(run.data) == len(trial.data) else run

    return replace(tests, simulation=replace(undisturbed(trial), curved=trial.curved and undisturbed(trial.curved)))


def _horizon(model: Model, data: Data) -> int:
    """Half the slowest time constant of a plant that settles: over less, it hardly moves."""
    longest = max(span.stop - span.start for span in data.spans)
    if fair_horizon(model, longest):
        return prediction_horizon(model, longest)
    return max(1, min(round(-0.5 / np.log(max(spectral_radius(model.parts.A), 1e-9))), longest // 20))


def _origin(model: Model, data: Data, held_out: bool | Comparison | None) -> tuple[bool, slice | None]:
    """Whether the record begins with the fitted one, and the rows that are known to be new to the scored model."""
    rows, own = len(data), model.info.samples
    if isinstance(held_out, Comparison):
        return rows == own, _place(held_out.data, data)
    if held_out is not None:
        return not held_out and rows == own, slice(0, rows) if held_out else None
    if trained_on(model, data[:own]):
        return True, slice(own, rows) if rows - own >= _LEAST and np.isfinite(data.y[own:]).any() else None
    # Any other record may still be a part of the fitted one, or hold it.
    return False, None if own else slice(0, rows)


def _place(part: Data, data: Data) -> slice | None:
    """Where a part lies in the record. Readings that either has set aside do not count."""
    starts = np.arange(len(data) - len(part) + 1)
    rows, channels = np.nonzero(~np.isnan(part.y))
    for k in np.linspace(0, len(rows) - 1, 50).astype(int):
        there = data.y[starts + rows[k], channels[k]]
        starts = starts[(there == part.y[rows[k], channels[k]]) | np.isnan(there)]
    return slice(int(starts[-1]), int(starts[-1]) + len(part)) if len(starts) else None
