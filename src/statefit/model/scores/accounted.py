"""A record without the tones, jumps and load steps that a fit has found in it.

They are no fault of the plant's model, so it is judged on what they leave. Wander cannot be taken out, since
it could be made to explain anything.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from statefit.basics.arrays import Array
from statefit.data.data import Data
from statefit.data.info import DisturbanceRow
from statefit.model.filters.prediction import predict
from statefit.model.filters.setup import spread
from statefit.model.scores.compare import Comparison
from statefit.model.system import System
from statefit.numerics.response import observability, spectral_radius


def steps_in(system: System, data: Data) -> Array:
    """What the jumps and loads add to the outputs of the fitted record, as (time, outputs), from zero at its start.

    Their sizes are those that leave the least one-step errors, which wander does not bias.
    """
    added = np.zeros(data.y.shape)
    shapes = [(row, shape) for row in system.info.disturbances for shape in _shapes(system, data, row)]
    if not shapes:
        return added
    errors, columns = data.y - predict(system, data), []
    for row, shape in shapes:
        moved = data.y.copy()
        moved[:, system.outputs.index(row.output)] += shape
        columns.append(moved - predict(system, data.replace(y=moved)) - errors)
    known, scale = np.isfinite(errors), np.maximum(spread(errors), 1e-300)
    sizes = _least_squares(np.array([(column / scale)[known] for column in columns]).T, (errors / scale)[known])
    for (row, shape), size in zip(shapes, sizes, strict=True):
        added[:, system.outputs.index(row.output)] += size * shape
    return added


def _shapes(system: System, data: Data, found: DisturbanceRow) -> list[Array]:
    """A step; for a load, the step through each of the paths by which it may have come."""
    if found.row is None or not 0 < found.row < len(data):
        return []
    count = next(span.stop for span in data.spans if found.row < span.stop) - found.row
    rises = np.ones((1, count))
    if found.kind == "load":
        rises = system.step(count + int(system.delay.max(initial=0)))[:, system.outputs.index(found.output)].T
        rises = np.array([rise[max((rise != 0).argmax() - 1, 0) :][:count] for rise in rises if rise.any()])
        # A load begins between two rows. The slope of its response stands for that fraction of a sample.
        rises = np.concatenate([rises, np.diff(rises, prepend=0)]) if len(rises) else rises
    return [np.pad(rise / abs(rise).max(), (found.row, len(data) - found.row - count)) for rise in rises if rise.any()]


def without_tones(system: System, run: Comparison) -> tuple[Comparison, Array]:
    """A free run scored again, and what was taken from the record for it: the tones and the level.

    A tone's period is the model's. Its phase, and a level that wanders or jumps, are each experiment's own, as
    the first state is.
    """
    y, output, taken = run.data.y, run.output.copy(), np.zeros(run.data.y.shape)
    fit = run.fit.copy()
    for i, name in enumerate(system.outputs):
        own = [row for row in system.info.disturbances if row.output == name and row.kind != "noise"]
        if not own or run.horizon or np.isnan(fit[i]) or spectral_radius(system.parts.A) > 1:
            continue
        for span in run.data.spans:
            # The run's first state had to make up for the tones and the level, so it is fitted again with them.
            free = observability(system.parts.A, system.parts.C[[i]], span.stop - span.start)[:, 0]
            waves = _waves(own, len(free))
            known = np.isfinite(errors := y[span, i] - output[span, i])
            sizes = _least_squares(np.hstack([waves, free])[known], errors[known])
            taken[span, i] = waves @ sizes[: waves.shape[1]]
            output[span, i] += free @ sizes[waves.shape[1] :]
        left = y[:, i] - taken[:, i]
        fit[i] = 100 * (1 - np.sqrt(np.nanmean(abs(left - output[:, i]) ** 2)) / max(np.nanstd(left), 1e-300))
    return replace(run, fit=fit, output=output, data=run.data.replace(y=y - taken)), taken


def _waves(found: Sequence[DisturbanceRow], count: int) -> Array:
    turns = [2 * np.pi * np.arange(count) / row.period for row in found if row.period]
    level = [np.ones(count)] * any(row.kind != "tone" for row in found)
    return np.array([*level, *map(np.cos, turns), *map(np.sin, turns)]).reshape(-1, count).T


def _least_squares(columns: Array, target: Array) -> Array:
    size = np.linalg.norm(columns, axis=0)
    size[size == 0] = 1
    return np.linalg.lstsq(columns / size, target)[0] / size
