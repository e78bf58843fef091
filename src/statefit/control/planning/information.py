"""What a test tells of the unknowns, and what an error in them costs."""

from __future__ import annotations

import numpy as np
from scipy import fft

from statefit.basics.arrays import Array

_DISTINCT = 1e-11  # the least share of a direction's effect that the others must not be able to mimic
_WEAKEST = 1e-4  # the least gain that counts as a direction of the plant, beside its greatest


class Convolution:
    """Signals, (..., time), as the sum over the inputs of their `pulses`, (..., inputs, time), convolved with them."""

    def __init__(self, pulses: Array, rows: int) -> None:
        """`rows` is the length of the inputs, which are zero afterwards. The signals are as long as the pulses."""
        *self._shape, inputs, self._length = pulses.shape
        self._rows, self._size = rows, fft.next_fast_len(rows + self._length, real=True)
        pulses = pulses.reshape(-1, inputs, self._length)
        self._moving = pulses.any(axis=(1, 2))  # in a process model, each unknown reaches one output only
        self._spectra = fft.rfft(pulses[self._moving], self._size)

    def __call__(self, u: Array) -> Array:
        """For u as (inputs, time)."""
        product = np.einsum("sjf,jf->sf", self._spectra, fft.rfft(u, self._size))
        signals = np.zeros((self._moving.size, self._length))
        signals[self._moving] = fft.irfft(product, self._size)[:, : self._length]
        return signals.reshape(*self._shape, -1)

    def adjoint(self, slope: Array) -> Array:
        """The gradient of a function with respect to u, from that with respect to the signals."""
        spectra = fft.rfft(slope.reshape(-1, self._length)[self._moving], self._size).conj()
        return fft.irfft(np.einsum("sjf,sf->jf", self._spectra, spectra).conj(), self._size)[:, : self._rows]


class PlanInformation:
    """Fisher's information on the unknowns: the Gram matrix of their effects on the whitened outputs."""

    def __init__(self, pulses: Array, basis: Array, nuisance: Array, prior: Array) -> None:
        """pulses: (unknown, outputs, inputs, time), through the filter that makes the noise white and of unit size.
        basis: the combinations of the unknowns to work in; see `distinct`.
        nuisance: (any, outputs, time), the whitened levels and ramps that the fit must find too.
        prior: the information that there is already.
        """
        self._effects, self._basis, self._prior = Convolution(pulses, pulses.shape[-1]), basis, prior
        self._nuisance = np.linalg.qr(nuisance.reshape(len(nuisance), -1).T)[0].T

    def covariance(self, u: Array) -> tuple[Array, Array]:
        """Of the unknowns after a test, and their effects in it without what the nuisance can mimic."""
        effects = self._basis @ self._effects(u).reshape(self._basis.shape[1], -1)
        effects -= effects @ self._nuisance.T @ self._nuisance
        information = effects @ effects.T + self._prior
        # What the test does not show at all gets a huge variance, not an infinite one.
        return np.linalg.inv(information + 1e-13 * np.trace(information) * np.eye(len(information))), effects

    def cost(self, u: Array, weights: Array) -> tuple[float, Array]:
        """The logarithm of trace(weights covariance), and its gradient."""
        covariance, effects = self.covariance(u)
        cost = np.vdot(weights, covariance)
        return np.log(cost), self._effects.adjoint(
            -2 / cost * (self._basis.T @ covariance @ weights @ covariance) @ effects
        )


def distinct(pulses: Array) -> tuple[Array, Array]:
    """Combinations of the unknowns, as rows, whose step responses are orthonormal and span those of them all.

    With them comes their covariance, if that of the unknowns is the identity.
    """
    steps = pulses.cumsum(axis=-1).reshape(len(pulses), -1)
    gram = steps @ steps.T
    sizes = np.where(gram.diagonal() > 1e-24 * gram.max(), np.sqrt(gram.diagonal()), np.inf)
    values, vectors = np.linalg.eigh(gram / sizes / sizes[:, None])
    kept = values > _DISTINCT * values.max()
    basis = (vectors[:, kept] / np.sqrt(values[kept])).T / sizes
    return basis, basis @ gram @ (basis @ gram).T


def error_weights(response: Array, pulses: Array, memory: float) -> Array:
    """W, for which e'We is the mean square of the response's relative error, where e is the unknowns' error.

    response: the impulse response, (outputs, inputs, time), and `pulses` its changes. Both are in scaled units.

    The relative error is the error times the inverse response, so a direction of low gain must be known more exactly.
    Frequencies count as they do in a step response that fades over `memory` samples. For one input and one output, it
    is just the error in that step response. Inputs that cancel, in a plant with more inputs than outputs, count as its
    weakest direction does.
    """
    length = response.shape[-1]
    fading, angles = np.exp(-np.arange(length) / memory), 2 * np.pi * fft.rfftfreq(length)
    gains, changes = (np.moveaxis(fft.rfft(each * fading), -1, 0) for each in (response, pulses))
    _, strengths, directions = np.linalg.svd(gains)
    strengths = np.pad(strengths, [(0, 0), (0, len(directions[0]) - len(strengths[0]))], mode="edge")
    strengths = np.hypot(strengths, _WEAKEST * strengths[:, :1]) + 1e-300
    in_step = np.where(angles > 0, np.sqrt(2), 1) / abs(np.exp(1 / memory + 1j * angles) - 1)
    inverse = directions.conj().swapaxes(1, 2) * (in_step[:, None] * strengths[:, :1] / strengths)[:, None]
    relative = np.einsum("fdij,fjk->dfik", changes, inverse, optimize=True).reshape(len(pulses), -1)
    size = np.square(in_step * strengths[:, 0]).sum() * len(directions[0])
    return (relative @ relative.conj().T).real / size
