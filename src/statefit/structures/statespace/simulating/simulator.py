"""The free form's plant alone, as the judge of simulations runs it."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from statefit.basics.arrays import Array
from statefit.numerics.response import delayed, observability, simulate, spectral_radius
from statefit.starts.plant import Plant


@dataclass(frozen=True)
class FreeSimulator:
    """See `Simulator`. delay: each input's."""

    plant: Plant
    delay: Array
    events: None = None
    whitened: bool = False
    looseness: float = 2.0  # any mode may feed any output, however little of that the record shows

    @property
    def parameters(self) -> int:
        (m, n), direct = self.plant.C.shape, np.count_nonzero(self.plant.D[:, :-1])
        return n * (len(self.delay) + m) + m + direct + np.count_nonzero(self.delay)

    @property
    def dead_time(self) -> int:
        return int(self.delay.max(initial=0))

    def simulate(self, u: Array, y: Array | None) -> Array:
        A, B, C, D, *_ = self.plant
        moves = delayed(u - u[0], self.delay)
        if spectral_radius(A) < 1 - 1 / len(u):
            return simulate(A, B[:, :-1], C, D[:, :-1], moves, np.zeros(len(A)))
        # A plant that does not settle within these rows has no rest to start from.
        return simulate(A, B[:, :-1], C, D[:, :-1], moves + u[0], np.zeros(len(A)), B[:, -1])

    def free_responses(self, count: int) -> Array:
        radius = spectral_radius(self.plant.A)
        lasts = count if radius >= 1 else min(count, 10 + self.plant.order + int(10 / (1 - radius)))
        return observability(self.plant.A, self.plant.C, lasts)
