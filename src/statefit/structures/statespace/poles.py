"""What the user knows about the poles, as constraints on A."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
import scipy.linalg as sla

from statefit.basics.arrays import Array
from statefit.numerics.response import spectral_radius
from statefit.starts.plant import Plant


@dataclass(frozen=True)
class PoleRules:
    """`integrators` poles exactly at 1, and every other pole within `radius`."""

    integrators: int = 0
    radius: float = np.inf

    @property
    def any(self) -> bool:
        return self.integrators > 0 or self.radius < np.inf

    def met(self, A: Array) -> bool:
        """Whether they hold. Integrators are only ever exact after `imposed`."""
        return not self.any or (self.integrators == 0 and spectral_radius(A) <= self.radius + 1e-6)

    def violations(self, A: Array) -> tuple[Array, Array]:
        """How far each binding constraint is from holding, and its gradient (count, n, n), of unit size."""
        n, k = len(A), self.integrators
        excess, slopes = [], []
        if k:
            # The first k Taylor coefficients of det(zI - A) about 1 must vanish. Values on a circle give them.
            turns = np.exp(2j * np.pi * (np.arange(n + 1) + 0.25) / (n + 1))
            shifted = (1 + 0.1 * turns)[:, None, None] * np.eye(n) - A
            determinants = np.linalg.det(shifted)
            for power in range(k):
                terms = determinants * turns**-power
                excess.append(terms.sum().real)
                slopes.append(-np.tensordot(terms, np.linalg.inv(shifted), 1).real.T)
        if self.radius < np.inf:
            poles, right = np.linalg.eig(A)
            left = np.linalg.pinv(right)
            for i in np.argsort(abs(poles - 1))[k:]:
                if abs(poles[i]) > self.radius - 1e-9 and poles[i].imag >= 0:
                    excess.append(abs(poles[i]) - self.radius)
                    slopes.append((np.outer(left[i], right[:, i]) * abs(poles[i]) / poles[i]).real)
        gradients = np.reshape(slopes, (-1, n, n))
        sizes = np.linalg.norm(gradients, axis=(1, 2)) + 1e-300
        return np.array(excess) / sizes, gradients / sizes[:, None, None]

    def imposed(self, plant: Plant) -> Plant:
        """The nearby plant for which they hold exactly, in a basis where A is block triangular."""
        n, k = plant.order, self.integrators
        for i in range(k):
            basis = np.eye(n)
            basis[i:, i:] = np.linalg.svd(plant.A[i:, i:] - np.eye(n - i))[2][::-1].T
            plant = plant.in_basis(basis.T, basis)
            plant.A[i:, i] = np.arange(n - i) == 0
        if k < n and spectral_radius(plant.A[k:, k:]) > self.radius:
            basis = np.eye(n)
            rest, basis[k:, k:] = sla.schur(plant.A[k:, k:])
            plant = plant.in_basis(basis.T, basis)
            starts = np.flatnonzero(np.append(True, rest.diagonal(-1) == 0))
            for block in map(slice, starts, [*starts[1:], n - k]):
                rest[block, block] /= max(1, spectral_radius(rest[block, block]) / (self.radius - 1e-12))
            plant.A[k:, k:] = rest
        return plant
