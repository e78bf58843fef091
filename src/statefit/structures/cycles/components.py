"""One output as a sum of parts: a level with its slope, an autoregression, cycles, and a sensor's noise.

This is Harvey's (1989) structural model, with the cycles in trigonometric form. Each harmonic's amplitudes walk at
random, as fast as the data shows, and perhaps not at all.
"""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import scipy.linalg as sla

from statefit.basics.arrays import Array
from statefit.numerics.autoregression import taps_of

# Places among the parameters. The autoregression's follow, and then one for the change of each cycle.
SENSOR, LEVEL, SLOPE, PUSH = range(4)
AR = slice(4, 7)
CYCLES = 7
_EDGE = 5.0  # the largest arctanh of a partial autocorrelation: 1e-4 from the unit circle


@dataclass(frozen=True)
class Components:
    """values: the parameters. A variance is `least` times expm1 of its own, and so may be zero; the autoregression's
        are the arctanh of its partial autocorrelations.
    free: which of them the model has. The others are zero.
    least: for each variance, about the least that the record could show.
    trend: the states that it takes: 0 for a constant, 1 for a level, 2 for a level and a slope.
    """

    values: Array
    free: Array
    least: Array
    trend: int

    @cached_property
    def variances(self) -> Array:
        return self.least * np.expm1(self.values)

    @property
    def sensor(self) -> float:
        """The variance of the sensor's noise. A trace is always left, so that no reading is certain."""
        return float(self.variances[SENSOR]) + 1e-6

    @property
    def count(self) -> int:
        return int(self.free.sum())

    @property
    def bounds(self) -> tuple[Array, Array]:
        low, high = np.zeros(len(self.values)), np.full(len(self.values), 80.0)
        low[AR], high[AR] = -_EDGE, _EDGE
        return low, high

    def moved(self, step: Array) -> Components:
        return replace(self, values=np.clip(self.values + step, *self.bounds))

    def without(self, *places: int) -> Components:
        free = self.free & ~np.isin(np.arange(len(self.free)), places)
        return replace(self, values=self.values * free, free=free)

    def with_variance(self, place: int, variance: float) -> Components:
        values, free = self.values.copy(), self.free.copy()
        values[place], free[place] = np.log1p(variance / self.least[place]), True
        return replace(self, values=values, free=free)

    @cached_property
    def taps(self) -> Array:
        """The autoregression's coefficients."""
        return np.array(taps_of(np.tanh(self.values[AR][self.free[AR]])))

    def matrices(self) -> tuple[Array, Array, Array]:
        """A, the output's row and the covariance of the pushes, for the states of the trend and the autoregression."""
        k, p = self.trend, len(self.taps)
        A, seen, pushes = np.zeros((k + p, k + p)), np.zeros(k + p), np.zeros(k + p)
        A[:k, :k], seen[:k][:1], pushes[:k] = np.tri(k).T, 1, self.variances[[LEVEL, SLOPE]][:k]
        if p:
            A[k:, k:], A[k, k:], seen[k], pushes[k] = np.eye(p, k=-1), self.taps, 1, self.variances[PUSH]
        return A, seen, np.diag(pushes)

    def stationary(self) -> Array:
        """The covariance of the autoregression's states."""
        partials = np.tanh(self.values[AR][self.free[AR]])
        correlations, left = [1.0], 1.0
        for lag, partial in enumerate(partials):
            correlations.append(partial * left + np.dot(taps_of(partials[:lag]), correlations[:0:-1]))
            left *= 1 - partial**2
        return sla.toeplitz(correlations)[:-1, :-1] * self.variances[PUSH] / left
