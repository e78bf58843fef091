"""A state-space model in working units: as a method gives it, and as it is refined."""

from __future__ import annotations

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from statefit.basics.arrays import Array
from statefit.data.info import Lazy, Note
from statefit.model.chart import Uncertainty
from statefit.numerics.linalg import cholesky, inverse_lower
from statefit.numerics.response import unstable
from statefit.numerics.riccati import steady_state


@dataclass(frozen=True)
class Estimate:
    """x' = A x + B u + drift + w, y = C x + D u + offset + z, in the record's units.

    A method may stop at A, B, C, D: `fit` then estimates the constants and the noise around them. Noise is
    given as K and S (innovations form), or as Q and R (covariances of w and z).
    """

    A: Array
    B: Array
    C: Array
    D: Array
    drift: Array | None = None
    offset: Array | None = None
    K: Array | None = None
    S: Array | None = None
    Q: Array | None = None
    R: Array | None = None
    history: tuple[float, ...] = ()
    notes: tuple[Note, ...] = ()
    uncertainty: Lazy[Uncertainty] | None = None


class Plant(NamedTuple):
    """x' = A x + B [u; 1] + K e, y = C x + D [u; 1] + e, where e has covariance root root' (root is lower).

    The offsets are the last columns of B and D.
    """

    A: Array
    B: Array
    C: Array
    D: Array
    K: Array
    root: Array

    @property
    def order(self) -> int:
        return len(self.A)

    @property
    def F(self) -> Array:
        """The predictor's own state matrix."""
        return self.A - self.K @ self.C

    @property
    def white(self) -> Array:
        """What turns e into unit white noise."""
        return inverse_lower(self.root)

    @classmethod
    def of(cls, estimate: Estimate) -> Plant:
        """What an estimate leaves open is filled in with a start for refinement."""
        A, C, (m, n) = estimate.A, estimate.C, estimate.C.shape
        K, S = estimate.K, estimate.S
        if K is None or S is None:
            Q = np.eye(n) * m / (np.square(C).sum() + 1e-300) if estimate.Q is None else estimate.Q
            K, S = steady_state(A, C, Q, np.eye(m) if estimate.R is None else estimate.R)
        B = np.column_stack([estimate.B, np.zeros(n) if estimate.drift is None else estimate.drift])
        D = np.column_stack([estimate.D, np.zeros(m) if estimate.offset is None else estimate.offset])
        return cls(A, B, C, D, K, cholesky(S).T)

    def estimate(self) -> Estimate:
        A, B, C, D, K, root = self
        return Estimate(A, B[:, :-1], C, D[:, :-1], B[:, -1], D[:, -1], K, root @ root.T)

    def in_basis(self, forward: Array, back: Array) -> Plant:
        """With the state `forward @ x`."""
        A, B, C, D, K, root = self
        return Plant(forward @ A @ back, forward @ B, C @ back, D, forward @ K, root)

    def normalised(self, span: int) -> Plant:
        """In the basis where a unit error in any state shows as unit errors over `span` predictions."""
        seen, F = self.white @ self.C, self.F
        gramian = seen.T @ seen
        for _ in range((span - 1).bit_length()):
            if abs(F).max() > 1e3:  # a growing mode has been seen for long enough
                break
            gramian = gramian + F.T @ gramian @ F
            F = F @ F
        if not 1e-200 < gramian.trace() < np.inf:  # nothing of the state shows, or the plant has overflowed
            return self
        values, vectors = np.linalg.eigh(gramian)
        sizes = np.sqrt(np.maximum(values, 1e-10 * values[-1]))
        return self.in_basis(sizes[:, None] * vectors.T, vectors / sizes)

    def with_stable_predictor(self) -> Plant:
        """The same spectrum from a predictor that forgets: unstable zeros of the noise model are mirrored."""
        F = self.F
        if not unstable(F):
            return self
        # With no further noise, the Riccati equation has a closed form on the growing modes.
        zeros, modes = np.linalg.eig(F)
        zeros, modes = zeros[abs(zeros) > 1], modes[:, abs(zeros) > 1]
        if not len(zeros):  # on the circle, where there is nothing to mirror
            return self
        seen = self.white @ self.C @ modes
        information = seen.conj().T @ seen * (1 + 1 / (np.outer(zeros.conj(), zeros) - 1 + 1e-300))
        gain = (modes * zeros) @ np.linalg.lstsq(information, seen.conj().T)[0]
        return self._replace(K=self.K + gain.real @ self.white)
