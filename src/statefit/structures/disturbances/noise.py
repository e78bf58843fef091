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
        return ar, gains, noise_gains(ar, ma, read, edges, gains, np.empty((4, MOST, MOST)))

    def inverse(self, signal: Array) -> Array:
        """ar(q) / ma(q) times a signal that starts from rest."""
        from statefit.numerics.kernels.regression import whiten

        (ar, ma), out = self.polynomials(), signal[None].copy()
        if self.ma:
            whiten(ar, np.tile(np.append(ma - ar, 1), (len(signal), 1)), np.array([0, len(signal)]), out)
        return out[0]

    @property
    def roots(self) -> tuple[Array, Array]:
        """Those of ar, without that at 1, and of ma; the slowest last."""
        ar, ma = (
            np.sort_complex(np.roots(np.append(1, _polynomial(part)[: len(part)]))) for part in (self.ar, self.ma)
        )
        return ar, ma

    @property
    def lag(self) -> float | None:
        """The time constant of its slowest pole, if that is a plain lag."""
        if self.wanders or not self.ar:
            return None
        pole = math.tanh(self.ar[0]) if len(self.ar) == 1 else self.roots[0][-1]
        return -1 / math.log(pole.real) if pole.imag == 0 and 0 < pole.real < 1 else None

    def with_lag(self, lag: float) -> Noise:
        """With that in place of its slowest pole, or of its wandering."""
        poles, zeros = self.roots
        return _of(np.append(poles if self.wanders else poles[:-1], math.exp(-1 / lag)), zeros, False)._replace(
            ma=self.ma
        )

    def neighbours(self) -> list[Noise]:
        """The forms that have one parameter or one order more or less, each near this one."""
        ar, ma, wanders = self
        if not ma:
            return []
        found = [Noise((*ar, 3.5), ma) if wanders else Noise(ar[:-1], ma, True)]
        if len(ma) != 2:  # the first order is better started afresh
            found.append(Noise(ar[:-1], ma[:-1], wanders) if ar else Noise())
        if len(ma) < MOST:
            poles, zeros = self.roots
            found += [_of(np.append(poles, a), np.append(zeros, b), wanders) for a, b in ((0.4, 0.3), (0.93, 0.9))]
        return found


FIRST_ORDER = Noise((0.6,), (0.0,)), Noise((1.8,), (0.8,)), *(Noise((), (ma,), True) for ma in (0.2, 1.1, 2.0))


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
