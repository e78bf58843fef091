"""The constants and the noise as a Structure: which of them may move, and how a step in them is taken."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from statefit.basics.arrays import Array
from statefit.numerics.bounds import boxed
from statefit.structures.greybox.constants import Constants

_LONGEST = 1.5  # a step in a constant's logarithm; no linearisation holds further
_SHRINK = 0.9  # the share of a variance that one step may take away; bolder steps mostly fail
# A variance whose doubling moves the likelihood by less than this, in standard errors, shrinks no more.
_VANISHED = 1e-6


class Unknowns(NamedTuple):
    """values: every constant. process: each state's noise, as a variance per unit of time. sensor: each output's."""

    values: Array
    process: Array
    sensor: Array


class JacobianRows(NamedTuple):
    """The `rows` of [J r] for some `readings`, by their places among the flattened errors, out of a `total`."""

    readings: Array
    rows: Array
    total: int

    def unforeseen(self, errors: Any, step: Array) -> Array:
        """J' times the part of the `errors` after a `step` that the linearisation did not foresee."""
        J, r = self.rows[:, :-1], self.rows[:, -1]
        return (errors.e.ravel()[self.readings] - r + J @ step) @ J * (self.total / len(r))


@dataclass(frozen=True)
class FreeUnknowns:
    """disturbed: the states that have noise. floor: the least variance of each sensor's."""

    constants: Constants
    disturbed: Array
    floor: Array

    def coordinates(self, errors: Any) -> LogCoordinates:
        return LogCoordinates(errors.plant, self)

    def tidy(self, plant: Unknowns, objective: Any) -> Unknowns:
        return plant

    def admits(self, plant: Unknowns) -> bool:
        return True


class LogCoordinates:
    """The free constants, then each variance's relative change.

    Constants that keep their sign move in their logarithms. Variances move in straight lines, along which the
    likelihood is nearly quadratic, so one that has all but vanished can come back in a single step.
    """

    tangent: JacobianRows | None = None  # set by a linearisation in these coordinates, if it was costly

    def __init__(self, point: Unknowns, freedom: FreeUnknowns) -> None:
        self.point, self.freedom, self.count = point, freedom, len(freedom.constants.free)
        self.variances = np.concatenate([point.process[freedom.disturbed], point.sensor])
        self.metric = np.ones(self.count + len(self.variances))
        self.changes = np.zeros((len(point.values), len(self.metric)))
        self.changes[:, : self.count] = freedom.constants.changes(point.values)

    def weigh(self, R: Array) -> None:
        """A straight step has no natural unit. Count one that hardly matters by its effect, from the triangle R."""
        constants, sizes = self.freedom.constants, np.clip(np.linalg.norm(R[:, :-1], axis=0), 1e-100, 1)
        sizes[: self.count][constants.signed[constants.free]] = 1
        self.metric[:] = sizes

    def intensity(self) -> Array:
        """That of the states' noise, with a last axis for the value and its slopes."""
        process, disturbed = self.point.process, self.freedom.disturbed
        duals = np.zeros((len(process), len(process), 1 + len(self.metric)))
        duals[..., 0] = np.diag(process)
        duals[disturbed, disturbed, 1 + self.count + np.arange(len(disturbed))] = process[disturbed]
        return duals

    def limits(self) -> tuple[Array, Array]:
        """The least and the greatest step."""
        constants, k = self.freedom.constants, self.count
        free = constants.free
        values, signed, unit = self.point.values[free], constants.signed[free], self.changes[free, np.arange(k)]
        bounds = np.array([constants.low[free], constants.high[free]])
        logs = np.log(np.clip(abs(bounds / np.where(signed, values, 1.0)), np.exp(-_LONGEST), np.exp(_LONGEST)))
        steps = np.sort(np.where(signed, logs, (bounds - values) / unit), axis=0)
        floors = np.concatenate([np.zeros(len(self.freedom.disturbed)), self.freedom.floor])
        least = np.clip(floors / self.variances - 1, -_SHRINK, 0) * (self.metric[k:] > _VANISHED)
        return np.concatenate([steps[0], least]), np.concatenate([steps[1], np.full(len(least), np.inf)])

    def take(self, step: Array, R: Array) -> tuple[Array, Unknowns | None]:
        if not np.isfinite(step).all():
            return step, None
        step, constants, k = boxed(step, R, *self.limits()), self.freedom.constants, self.count
        values, process, free = self.point.values.copy(), self.point.process.copy(), constants.free
        values += self.changes[:, :k] @ np.where(constants.signed[free], np.expm1(step[:k]), step[:k])
        variances, count = self.variances * (1 + step[k:]), len(self.freedom.disturbed)
        process[self.freedom.disturbed] = variances[:count]
        return step, Unknowns(np.clip(values, constants.low, constants.high), process, variances[count:])
