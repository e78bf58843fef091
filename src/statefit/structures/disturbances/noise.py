"""Coloured and wandering noise, as an ARMA process of order 3 at most."""

from __future__ import annotations

import math
from typing import NamedTuple

import numpy as np

from statefit.basics.arrays import Array

MOST = 3  # the highest order, which is that of the compiled filter
EDGE = 6.0  # the largest parameter: its root is then 1e-5 from the unit circle


class Noise(NamedTuple):
    """ma(q) / ar(q) times white noise, where ar has a root at 1 besides if it `wanders`.

    Each polynomial is given by the arctanh of its partial autocorrelations (Jones, 1980), so any numbers will do.
    """

    ar: tuple[float, ...] = ()
    ma: tuple[float, ...] = ()
    wanders: bool = False

    @property
    def order(self) -> int:
        return len(self.ma)

    @property
    def parameters(self) -> tuple[float, ...]:
        return self.ar + self.ma

    def at(self, parameters: tuple[float, ...]) -> Noise:
        return Noise(parameters[: len(self.ar)], parameters[len(self.ar) :], self.wanders)

    def polynomials(self) -> tuple[Array, Array]:
        """The coefficients of ar and ma after their leading ones, padded to MOST."""
        return _polynomial(self.ar + (np.inf,) * self.wanders), _polynomial(self.ma)

    def matrices(self) -> tuple[Array, Array]:
        """F and K of x' = F x + K e, where the noise is x[0] + e."""
        (ar, ma), n = self.polynomials(), self.order
        F = np.eye(n, k=1)
        F[:, :1] = -ar[:n, None]
        return F, (ma - ar)[:n]

    def gains(self, read: Array, edges: Array) -> tuple[Array, Array, float]:
        """ar, the filter's gains for each row, and the sum of the logs of its errors' variances.

        The noise is taken to have begun as long before each experiment as the whole record lasts.
        """
        from statefit.numerics.kernels.regression import noise_gains

        (ar, ma), gains = self.polynomials(), np.empty((len(read), MOST + 1))
        return ar, gains, noise_gains(ar, ma, read, edges, gains)

    def inverse(self, signal: Array) -> Array:
        """ar(q) / ma(q) times a signal that starts from rest."""
        from statefit.numerics.kernels.regression import whiten

        (ar, ma), out = self.polynomials(), signal[None].copy()
        if self.ma:
            whiten(ar, np.tile(np.append(ma - ar, 1), (len(signal), 1)), np.array([0, len(signal)]), out)
        return out[0]

    def neighbours(self) -> list[Noise]:
        """The forms that have one parameter or one order more or less, each near this one."""
        ar, ma, wanders = self
        if not ma:
            return []
        found = [Noise((*ar, 3.5), ma) if wanders else Noise(ar[:-1], ma, True)]
        found.append(Noise(ar[:-1], ma[:-1], wanders) if ar else Noise())
        if len(ma) < MOST:
            poles, zeros = (np.roots(np.append(1, _polynomial(part)[: len(part)])) for part in (ar, ma))
            found += [_of(np.append(poles, a), np.append(zeros, b), wanders) for a, b in ((0.4, 0.3), (0.93, 0.9))]
        return found


def _polynomial(parameters: tuple[float, ...]) -> Array:
    """By Levinson's recursion. A last partial autocorrelation of 1 would put every root on the circle, so an
    infinite parameter stands for the factor 1 - 1/q."""
    found = [0.0] * MOST
    for k, parameter in enumerate(parameters):
        if parameter == np.inf:
            found = [a - b for a, b in zip(found, [1.0, *found], strict=False)]
        else:
            r = math.tanh(parameter)
            found[: k + 1] = [*(found[i] - r * found[k - 1 - i] for i in range(k)), -r]
    return np.array(found)


def _of(poles: Array, zeros: Array, wanders: bool) -> Noise:
    """The noise with these roots, besides that at 1."""

    def parameters(roots: Array) -> tuple[float, ...]:
        rest, found = np.poly(roots).real[1:], []
        while len(rest):
            found.append(r := float(np.clip(-rest[-1], -np.tanh(EDGE), np.tanh(EDGE))))
            rest = (rest[:-1] + r * rest[:-1][::-1]) / (1 - r * r)
        return tuple(np.arctanh(found[::-1]).tolist())

    return Noise(parameters(poles), parameters(zeros), wanders)
