"""Is anything left in an output's errors that their own past, or the inputs, could have foretold?"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from statefit.basics.arrays import Array
from statefit.numerics.linalg import cholesky
from statefit.structures.process.explanation import Coordinates, Limits
from statefit.structures.process.objective import OutputErrors, OutputObjective
from statefit.structures.process.path import Path
from statefit.summary.arx import significant

_RECENT = 6  # lags of the errors and of each input that are tried one by one
_FALSE_ALARM = 1e-4  # the chance that the right explanation is found to leave a pattern
_SLIGHT = 0.015  # of the errors' variance: a pattern that explains less, however sure, is too small to matter
_ROWS = 30_000  # enough to show any pattern that matters


class Pattern(NamedTuple):
    """A score statistic, which is chi-squared with this freedom where the explanation is right."""

    statistic: float
    freedom: int
    readings: int

    @property
    def significant(self) -> bool:
        return significant(self.statistic, self.freedom, _FALSE_ALARM)

    @property
    def matters(self) -> bool:
        return self.significant and self.statistic - self.freedom > _SLIGHT * self.readings


def pattern(objective: OutputObjective, errors: OutputErrors, at_once: bool) -> Pattern:
    """Regress the errors on their own past and on the inputs, through short delays and lags of every length.

    at_once: whether the inputs of the same sample are tried too, which they may not be under feedback.
    """
    count, plant = len(errors.e), errors.plant
    scales = 3.0 ** np.arange(1, max(np.log(objective.span / 4) / np.log(3), 1.5))
    shapes = [Path(0, 0.0, (scale, scale / 2)) for scale in scales.tolist()]

    def remembered(signal: Array, first: int, before: Array, shapes: list[Path]) -> Array:
        out = np.empty((_RECENT + 2 * len(shapes), count))
        for lag, row in enumerate(out[:_RECENT], first):
            row[:lag], row[lag:] = signal[0], signal[: count - lag]
        for k, shape in enumerate(shapes):
            objective.respond(shape, 0.0, signal, before, objective.edges, out[_RECENT + 2 * k :][:2])
        return out

    driven = [
        remembered(u, int(not at_once), first, shapes) for u, first in zip(objective.u, objective.first, strict=True)
    ]
    # Over long times, fitting has itself made the errors cancel.
    short = [shape for shape in shapes if shape.times[0] < objective.span / 100]
    own = remembered(errors.e, 1, np.zeros(len(objective.lengths)), short) * objective.unblind(plant.blind)[0]
    coordinates = Coordinates(plant, Limits(objective.span))
    fitted = objective.jacobian(errors, coordinates)[: coordinates.in_paths]
    tried = [own, *(objective.whitened(rows, plant) for rows in driven)]
    M = np.vstack([errors.basis[:-1], fitted, *tried, errors.e])[:, :: 1 + count // _ROWS]
    gram = M @ M.T
    R, freedom = cholesky(gram, 1e-9), sum(map(len, tried))
    useful = R.diagonal()[-freedom - 1 : -1] ** 2 > 1e-7 * gram.diagonal()[-freedom - 1 : -1]
    explained = np.square(R[-freedom - 1 : -1, -1]).sum() / errors.variance
    return Pattern(float(explained), max(int(useful.sum()), 1), min(errors.count, M.shape[1]))
