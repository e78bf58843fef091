"""A model in continuous time, as the Kalman filter takes it over steps of any length."""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from statefit.basics.arrays import Array
from statefit.numerics.kalman import FilterPlant
from statefit.numerics.linalg import triangular
from statefit.numerics.sampling import roots, sampled


@dataclass(frozen=True, eq=False)
class Flow:
    """[dx/dt, y] = matrix @ [x, taps, 1] + noise, where tap k is input `sources[k]`, `dead_times[k]` late.

    usual: the model's own step. linear: whether the inputs run straight from one sample to the next.
    lead: (states, taps). The state that the model reports is x less this times the taps' changes from u0.
    """

    matrix: Array
    order: int
    usual: float
    sources: Array
    dead_times: Array
    linear: bool = False
    lead: Array | None = None

    def plant(self, intensity: Array, sensors: Array, size: Array) -> FilterPlant:
        """Its inputs are the taps, then under a linear hold their slopes.

        intensity: the covariance of the states' noise per unit of time. sensors: a root for z.
        size: as for `FilterPlant.of`.
        """
        n, m = self.order, len(sensors)
        (W,), (noise,) = self._over(intensity, triangular(sensors), np.array([self.usual]))
        plant = FilterPlant.of(W[:n, m:].T, W[n:-1, m:].T, W[:n, :m].T, W[n:-1, :m].T, W[-1], noise, size)
        return replace(plant, over=partial(self._over, intensity, plant.noise[:m, :m]))

    def _over(self, intensity: Array, sensors: Array, steps: Array) -> tuple[Array, Array]:
        n, m, given = self.order, len(sensors), self.matrix.shape[1]
        ramps = len(self.sources) * self.linear
        maps, noises = sampled(self.matrix[:n, :, None], intensity[:, :, None], steps, ramps)
        W = np.zeros((len(steps), given + ramps, m + n))
        W[:, :given, :m], W[:, :, m:] = self.matrix[n:].T, maps[..., 0].mT
        W[:, given - 1 :] = np.roll(W[:, given - 1 :], -1, axis=1)  # the constant goes last
        return W, roots(noises, sensors)
