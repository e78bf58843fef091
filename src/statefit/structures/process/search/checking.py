"""Is anything left in an output's errors that their own past, or the inputs, could have foretold?"""

from __future__ import annotations

from collections.abc import Iterator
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

    def remembered(signal: Array, first: int, before: Array, shapes: list[Path]) -> Iterator[Array]:
        """A few rows at a time, so that a long record's are never all held."""
        out = np.empty((_RECENT, count))
        for lag, row in enumerate(out, first):
            row[:lag], row[lag:] = signal[0], signal[: count - lag]
        yield out
        for shape in shapes:
            yield objective.respond(shape, 0.0, signal, before, objective.edges, np.empty((2, count)))

    # Over long times, fitting has itself made the errors cancel.
    short, every = [shape for shape in shapes if shape.times[0] < objective.span / 100], 1 + count // _ROWS
    read = objective.unblind(plant.blind)[0][::every]
    tried = [rows[:, ::every] * read for rows in remembered(errors.e, 1, np.zeros(len(objective.lengths)), short)]
    for u, first in zip(objective.u, objective.first, strict=True):
        driven = remembered(u, int(not at_once), first, shapes)
        tried += [np.ascontiguousarray(objective.whitened(rows, plant)[:, ::every]) for rows in driven]
    coordinates = Coordinates(plant, Limits(objective.span))
    fitted = objective.jacobian(errors, coordinates)[: coordinates.in_paths]
    M = np.vstack([errors.basis[:-1, ::every], fitted[:, ::every], *tried, errors.e[::every]])
    gram = M @ M.T
    R, freedom = cholesky(gram, 1e-9), sum(map(len, tried))
    useful = R.diagonal()[-freedom - 1 : -1] ** 2 > 1e-7 * gram.diagonal()[-freedom - 1 : -1]
    explained = np.square(R[-freedom - 1 : -1, -1]).sum() / errors.variance
    return Pattern(float(explained), max(int(useful.sum()), 1), min(errors.count, M.shape[1]))
