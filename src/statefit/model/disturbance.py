"""What moves the outputs besides the inputs: wander, tones and coloured noise, as states of their own."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from statefit.basics.arrays import Array
from statefit.model.checks import checked_matrix


@dataclass(frozen=True, eq=False)
class Disturbance:
    """d' = A d + K e, which adds C d to the outputs. e is the innovation that drives the plant's own K too.

    A is (states, states), C (outputs, states) and K (states, outputs). Wander is a pole at 1, and a tone an
    undamped pair whose K is zero or small.
    """

    A: Array
    C: Array
    K: Array

    def __post_init__(self) -> None:
        n = len(np.atleast_1d(self.A))
        m = len(self.C) if np.ndim(self.C) == 2 else np.size(self.C) // max(n, 1)
        for name, shape in (("A", (n, n)), ("C", (m, n)), ("K", (n, m))):
            object.__setattr__(self, name, checked_matrix(f"The disturbance's {name}", getattr(self, name), shape))

    def beside(self, A: Array, C: Array) -> tuple[Array, Array]:
        """A and C for a plant's states followed by these."""
        apart = np.zeros((len(A), len(self.A)))
        return np.block([[A, apart], [apart.T, self.A]]), np.hstack([C, self.C])
