"""A record without the tones, trends, jumps and load steps that a fit has found in it.

They are no fault of the plant's model, so it is judged on what they leave. Wander cannot be taken out, since
it could be made to explain anything.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from statefit.basics.arrays import Array
from statefit.data.data import Data
from statefit.data.info import DisturbanceRow
from statefit.model.filters.prediction import predict
from statefit.model.filters.setup import spread
from statefit.model.scores.compare import Comparison, early_readings
from statefit.model.system import System
from statefit.numerics.response import observability, spectral_radius

_PRIOR_STD = 0.1  # how far a step's size may be from the one that the fit gave, as a share of it


class _Term(NamedTuple):
    """A course of one output, with what is known of its size before the record is asked."""

    output: int
    shape: Array
    size: float
    prior_std: float


def steps_in(system: System, data: Data) -> Array:
    """What the jumps and loads add to the outputs of the fitted record, beside the model's level, as (time, outputs).

    The fit gives their rows and sizes. The path by which each load came, and the level between them, are those
    that leave the least one-step errors, which wander does not bias.
    """
    found = [row for row in system.info.disturbances if row.row is not None and 0 < row.row < len(data)]
    terms = [term for row in found for term in _terms(system, data, row)]
    for i, name in enumerate(system.outputs):
        if sizes := [row.size for row in found if row.output == name]:
            terms.append(_Term(i, np.ones(len(data)), -sum(sizes), sum(map(abs, sizes))))

    def errors(*parts: tuple[int, Array]) -> Array:
        y = data.y - added
        for output, course in parts:
            y[:, output] += course
        return y - predict(system, data.replace(y=y))

    added = np.zeros(data.y.shape)
    for term in terms:
        added[:, term.output] += term.size * term.shape
    if terms:
        left = errors()
        known, scale = np.isfinite(left), np.maximum(spread(left), 1e-300)
        slopes = np.array([((errors((t.output, t.prior_std * t.shape)) - left) / scale)[known] for t in terms])
        moves = np.linalg.solve(slopes @ slopes.T + np.eye(len(terms)), slopes @ (left / scale)[known])
        for term, move in zip(terms, moves, strict=True):
            added[:, term.output] += move * term.prior_std * term.shape
    return added


def _terms(system: System, data: Data, found: DisturbanceRow) -> Iterator[_Term]:
    """A step; for a load, the step through each of the paths by which it may have come."""
    i, row = system.outputs.index(found.output), found.row or 0
    count, rises = len(data) - row, [np.ones(len(data) - row)]
    if found.kind == "load":
        paths = system.step(count + int(system.delay.max(initial=0)) + 1)[:, i].real.T
        # Where a dead time is not whole, the last zero is up to a sample before the response begins.
        onsets = [
            each.dead_time / (system.dt or 1) if each else None
            for each in (system.parts.transfers or [[None] * len(paths)] * (i + 1))[i]
        ]
        rises = [
            np.interp(
                np.arange(count) + (max((path != 0).argmax() - 1, 0) if onset is None else onset),
                np.arange(len(path)),
                path,
            )
            for path, onset in zip(paths, onsets, strict=True)
        ]
    rises = [np.pad(rise / rise[-1], (row, 0)) for rise in rises if 0 < abs(rise[-1]) < np.inf]
    for rise in rises:
        yield _Term(i, rise, found.size / len(rises), abs(found.size) * (_PRIOR_STD if len(rises) == 1 else 1))
        if found.kind == "load":  # It begins between two rows: these move it up to a sample either way.
            for shift in np.diff(rise, prepend=0), np.diff(rise, append=rise[-1]):
                yield _Term(i, shift, 0.0, abs(found.size))


def without_tones(system: System, run: Comparison) -> tuple[Comparison, Array]:
    """A free run scored again, and what was taken from the record for it: the tones and the level.

    A tone's period is the model's. Its phase, a trend, and a level that wanders or jumps, are each experiment's own, as
    the first state is.
    """
    y, output, taken = run.data.y, run.output.copy(), np.zeros(run.data.y.shape)
    fit, early = run.fit.copy(), early_readings(system, run.data)
    for i, name in enumerate(system.outputs):
        own = [row for row in system.info.disturbances if row.output == name and row.kind != "noise"]
        if not own or run.horizon or np.isnan(fit[i]) or spectral_radius(system.parts.A) > 1:
            continue
        for span in run.data.spans:
            # The run's first state had to make up for the tones and the level, so it is fitted again with them.
            free = observability(system.parts.A, system.parts.C[[i]], span.stop - span.start)[:, 0]
            waves = _waves(own, len(free))
            known = np.isfinite(errors := y[span, i] - output[span, i]) & ~early[span, i]
            sizes = _least_squares(np.hstack([waves, free])[known], errors[known])
            taken[span, i] = waves @ sizes[: waves.shape[1]]
            # Inside the dead time, the run follows the readings by its choice of the inputs before the record.
            output[span, i] += np.where(early[span, i], -taken[span, i], free @ sizes[waves.shape[1] :])
        left = np.where(early[:, i], np.nan, y[:, i] - taken[:, i])
        fit[i] = 100 * (1 - np.sqrt(np.nanmean(abs(left - output[:, i]) ** 2)) / max(np.nanstd(left), 1e-300))
    curved = run.curved and without_tones(system, run.curved)[0]
    return replace(run, fit=fit, output=output, data=run.data.replace(y=y - taken), curved=curved), taken


def _waves(found: Sequence[DisturbanceRow], count: int) -> Array:
    turns = [2 * np.pi * np.arange(count) / row.period for row in found if row.period]
    level = [np.ones(count)] * any(row.kind != "tone" for row in found)
    level += [np.arange(count, dtype=float)] * any(row.kind == "trend" for row in found)
    return np.array([*level, *map(np.cos, turns), *map(np.sin, turns)]).reshape(-1, count).T


def _least_squares(columns: Array, target: Array) -> Array:
    size = np.linalg.norm(columns, axis=0)
    size[size == 0] = 1
    return np.linalg.lstsq(columns / size, target)[0] / size
