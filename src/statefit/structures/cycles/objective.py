"""The exact likelihood of one output's components, as an Objective and a Structure for `refine`."""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from statefit.basics.arrays import Array
from statefit.numerics.bounds import boxed
from statefit.numerics.linalg import triangle
from statefit.structures.cycles.components import CYCLES, Components

_NUDGE = 1e-4  # of a parameter, for a derivative; the filter's rounding is far below this
_STRIDE = 3.0  # the longest step in one parameter: a factor of 20 in a variance


@dataclass(frozen=True)
class Tones:
    """For each: its frequency in cycles per sample, the number of its cycle, its share in that cycle's change, and
    the variance of what is not known of its amplitudes at the start."""

    frequency: Array
    cycle: Array
    share: Array
    prior_variance: Array

    def only(self, kept: Array) -> Tones:
        return Tones(self.frequency[kept], self.cycle[kept], self.share[kept], self.prior_variance[kept])

    def wander(self, point: Components) -> Array:
        """The variance that each amplitude gains in a sample."""
        return point.variances[CYCLES + self.cycle] * self.share


@dataclass(frozen=True)
class Innovations:
    plant: Components
    cost: float
    errors: Array
    variances: Array


@dataclass(frozen=True)
class ComponentData:
    """y: the readings, less a steady fit of the tones. times: their rows, from 0 in each experiment.

    prior_variance: of the first level and slope. slope: the straight line's, at which the trend's starts.
    """

    y: Array
    times: Array
    tones: Tones
    prior_variance: Array
    slope: float

    @cached_property
    def _bits(self) -> int:
        return int(np.diff(self.times).max(initial=1)).bit_length()

    def errors(self, plant: Components, like: Innovations | None = None) -> Innovations:
        from statefit.numerics.kernels.cycles import innovations

        (A, seen, Q), k, tones = plant.matrices(), plant.trend, self.tones
        powers, noises, s = [A], [Q], len(A)
        for _ in range(self._bits - 1):
            noises.append(noises[-1] + powers[-1] @ noises[-1] @ powers[-1].T)
            powers.append(powers[-1] @ powers[-1])
        wander = tones.wander(plant)
        prior = np.diag(np.concatenate([self.prior_variance[:k], np.zeros(s - k), tones.prior_variance.repeat(2)]))
        prior[k:s, k:s] = plant.stationary()
        y = self.y - self.slope * (self.times - self.times.mean()) if k == 2 else self.y
        out = np.empty((len(y), 2))
        sensor, angles = plant.sensor, 2 * np.pi * tones.frequency
        innovations(y, self.times, np.array(powers), np.array(noises), seen, sensor, angles, wander, prior, out)
        e, F = out.T
        cost = float(np.log(F).sum() + (e**2 / F).sum() - len(e))
        return Innovations(plant, cost if np.isfinite(cost) else np.inf, e, F)

    def reweighed(self, errors: Innovations) -> Innovations:
        return errors

    def change(self, at: Innovations, to: Innovations) -> Array:
        """Rows of the Jacobian for Fisher's scoring: of the errors, and of their variances."""
        return np.append((at.errors - to.errors) / np.sqrt(at.variances), np.log(to.variances / at.variances) / 2**0.5)

    def jacobian(self, errors: Innovations) -> Array:
        point = errors.plant
        nudged = (replace(point, values=point.values + _NUDGE * unit) for unit in np.eye(len(point.free))[point.free])
        return np.transpose([self.change(errors, self.errors(other)) for other in nudged]) / _NUDGE

    def linearised(self, errors: Innovations, coordinates: Bounded) -> Array:
        scaled = errors.errors / np.sqrt(errors.variances)
        rows = np.column_stack([self.jacobian(errors), np.append(scaled, (scaled**2 - 1) / 2**0.5)])
        return triangle(np.nan_to_num(rows))

    def scores(self, errors: Innovations, coordinates: Bounded, R: Array, correlated: bool) -> Array:
        return R


class Bounded:
    """The free parameters at a point, of which none may pass its bounds."""

    def __init__(self, point: Components) -> None:
        self.point, self.metric = point, np.full(point.count, 10.0)

    def take(self, step: Array, R: Array) -> tuple[Array, Components]:
        point = self.point
        step = boxed(step, R, *(np.clip(bound - point.values, -_STRIDE, _STRIDE)[point.free] for bound in point.bounds))
        whole = np.zeros(len(point.free))
        whole[point.free] = step
        return step, point.moved(whole)


class ComponentStructure:
    """The Structure."""

    def coordinates(self, errors: Innovations) -> Bounded:
        return Bounded(errors.plant)

    def tidy(self, plant: Components, objective: Any) -> Components:
        return plant

    def admits(self, plant: Components) -> bool:
        return True
