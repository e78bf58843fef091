"""A system and its data in the terms of the Kalman filter: real, with the dead time moved into the inputs."""

from __future__ import annotations

import numpy as np

from statefit.basics.arrays import Array
from statefit.data.data import Data
from statefit.model.system import System
from statefit.numerics.kalman import FilterPlant, root_of


def as_real(M: Array) -> Array:
    """The real matrix that does the same to real and imaginary parts, side by side."""
    return np.kron(M.real, np.eye(2)) + np.kron(M.imag, [[0, -1], [1, 0]])


class Field:
    """Real or complex numbers. The filter takes a complex number as its two parts, side by side."""

    def __init__(self, system: System, data: Data | None = None) -> None:
        arrays = [*vars(system._joined).values(), *((data.y, data.u) if data else ())]
        self.complex = any(isinstance(array, np.ndarray) and array.dtype.kind == "c" for array in arrays)

    def signal(self, values: Array) -> Array:
        """A new real array. Both parts of a missing number are missing."""
        if not self.complex:
            return np.array(values, float, order="C")
        return np.ascontiguousarray(np.where(np.isnan(values), complex(np.nan, np.nan), values)).view(float)

    def matrix(self, M: Array) -> Array:
        return as_real(M) if self.complex else M

    def root(self, U: Array) -> Array:
        """The real root of a circular Gaussian with covariance U^H U."""
        return self.matrix(U) / np.sqrt(2) if self.complex else U

    def restored(self, values: Array) -> Array:
        """The inverse of `signal`."""
        return np.ascontiguousarray(values).view(complex) if self.complex else values

    def plant(self, system: System, noise: Array, size: Array) -> FilterPlant:
        """Its inputs are the taps. `noise` is a root for (z, w), and `size` each output's one-step error."""
        parts, u0 = system._joined, system.u0[system.taps.sources]
        constants = np.concatenate([parts.y0 - parts.D @ u0, parts.drift - parts.B @ u0])
        A, B, C, D = (self.matrix(M) for M in (parts.A, parts.B, parts.C, parts.D))
        return FilterPlant.of(A, B, C, D, self.signal(constants), self.root(noise), size.repeat(1 + self.complex))


def error_size(system: System) -> Array:
    """The standard deviation of each output's one-step error; zeros where the system has no noise model."""
    return np.sqrt(abs(system.innovation_covariance.diagonal()))


def gate(reject: float | None) -> float:
    """A user's threshold for spikes, checked, as `Filter` takes it."""
    if reject is not None and (isinstance(reject, bool) or not reject > 0):
        raise ValueError(f"reject is a number of standard deviations, such as 5, not {reject!r}.")
    return reject or np.inf


def separate_noise(Q: Array, R: Array) -> Array:
    """A root for independent (z, w)."""
    m, n = len(R), len(Q)
    return np.block([[root_of(R), np.zeros((m, n))], [np.zeros((n, m)), root_of(Q)]])


def innovations_noise(K: Array, S: Array) -> Array:
    """A root for (z, w) = (e, K e)."""
    return root_of(S) @ np.hstack([np.eye(len(S)), K.conj().T])


def acting_inputs(system: System, data: Data, before: float = np.nan) -> Array:
    """The inputs as they arrive at each tap; `before` stands for those before each experiment."""
    if not system.delay.any():
        return system.taps.acting(data.u)
    return np.concatenate([system.taps.acting(data.u[span], before) for span in data.spans])


def spread(y: Array) -> Array:
    """Each channel's standard deviation, leaving out NaN; zero for a channel with no readings."""
    missing = np.isnan(y)
    if not missing.any():
        return np.array([column.std() for column in y.T])
    return np.array([y[~gaps, i].std() if not gaps.all() else 0.0 for i, gaps in enumerate(missing.T)])
