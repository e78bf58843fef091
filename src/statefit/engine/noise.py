"""Noise models: what is left of an output when its terms are taken out, and the filter that whitens that."""

from __future__ import annotations

import math
from collections.abc import Hashable, Sequence
from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np

from statefit.basics.arrays import Array
from statefit.engine.term import DisturbanceStates, Unknown
from statefit.numerics.autoregression import partials_of, taps_of

MOST_ORDER = 3  # that of the compiled filter
_EDGE = 6.0  # the largest parameter: its root is then 1e-5 from the unit circle


class Whitener(NamedTuple):
    """A noise's Kalman filter on one record. log_det: the sum of the logs of its errors' variances."""

    ar: Array
    gains: Array
    edges: Array
    log_det: float

    def apply(self, signals: Array) -> Array:
        """Replace each row of `signals` by its prediction errors over their standard deviations."""
        from statefit.numerics.kernels.regression import whiten

        whiten(self.ar, self.gains, self.edges, signals)
        return signals


@dataclass(frozen=True)
class Noise:
    """White noise, and the methods that every noise model has."""

    @property
    def order(self) -> int:
        """The number of its states."""
        return 0

    @property
    def wanders(self) -> bool:
        """Whether it has no level to return to."""
        return False

    @property
    def is_coloured(self) -> bool:
        """Whether it says that the errors are correlated."""
        return bool(self.order)

    @property
    def shape(self) -> Hashable:
        return self.order, self.wanders

    @property
    def slowest(self) -> complex | None:
        """Its slowest pole inside the unit circle."""
        return None

    def unknowns(self) -> list[Unknown]:
        return []

    def at(self, values: Sequence[float]) -> Self:
        """The same noise with other values of its `unknowns`."""
        return self

    def whitener(self, read: Array, edges: Array) -> Whitener | None:
        """Its filter for the rows that are `read`; None if it is white already."""
        return None

    def inverse(self, signal: Array) -> Array:
        """What its settled filter makes of a signal that starts from rest."""
        return signal

    def states(self) -> DisturbanceStates:
        return DisturbanceStates(np.zeros((0, 0)), np.zeros(0), np.zeros(0))

    def neighbours(self) -> list[Noise]:
        """The forms that have one parameter or one order more or less, each near this one."""
        return []


WHITE = Noise()


@dataclass(frozen=True)
class Arma(Noise):
    """ma(q) / ar(q) times white noise. With a root of ar at 1 besides, it `drifts`.

    Each polynomial is given by the arctanh of its partial autocorrelations (Jones, 1980), so any numbers will do.
    """

    ar: tuple[float, ...]
    ma: tuple[float, ...]
    drifts: bool = False

    @classmethod
    def with_roots(cls, poles: Array, zeros: Array, drifts: bool) -> Arma:
        """The poles are those besides the one at 1."""
        ar, ma = (partials_of(-np.atleast_1d(np.poly(roots)).real[1:], math.tanh(_EDGE)) for roots in (poles, zeros))
        return cls(tuple(map(math.atanh, ar)), tuple(map(math.atanh, ma)), drifts)

    @property
    def order(self) -> int:
        return len(self.ma)

    @property
    def wanders(self) -> bool:
        return self.drifts

    @property
    def roots(self) -> tuple[Array, Array]:
        """Those of ar, without that at 1, and those of ma; the slowest last."""
        ar, ma = (np.sort_complex(np.roots(_polynomial(part))) for part in (self.ar, self.ma))
        return ar, ma

    @property
    def slowest(self) -> complex | None:
        if len(self.ar) < 2:
            return math.tanh(self.ar[0]) if self.ar else None
        return complex(max(self.roots[0], key=abs))

    def unknowns(self) -> list[Unknown]:
        return [Unknown(value, 0.5, -_EDGE, _EDGE) for value in self.ar + self.ma]

    def at(self, values: Sequence[float]) -> Self:
        return type(self)(tuple(values[: len(self.ar)]), tuple(values[len(self.ar) :]), self.drifts)

    def polynomials(self) -> tuple[Array, Array]:
        """The coefficients of ar and ma after their leading ones, padded to MOST_ORDER."""
        ar, ma = ([*_polynomial(part), *[0.0] * (MOST_ORDER - len(part))] for part in (self.ar, self.ma))
        if self.drifts:  # times 1 - 1/q
            ar = [now - before for now, before in zip(ar, [0.0, *ar], strict=False)]
        return np.array(ar[1:]), np.array(ma[1:])

    def whitener(self, read: Array, edges: Array) -> Whitener:
        """The noise is taken to have begun as long before each experiment as the whole record lasts."""
        from statefit.numerics.kernels.regression import noise_gains

        (ar, ma), gains = self.polynomials(), np.empty((len(read), MOST_ORDER + 1))
        return Whitener(ar, gains, edges, noise_gains(ar, ma, read, edges, gains, np.empty((4, 3, 3))))

    def inverse(self, signal: Array) -> Array:
        ar, ma = self.polynomials()
        settled = np.tile(np.append(ma - ar, 1), (len(signal), 1))
        return Whitener(ar, settled, np.array([0, len(signal)]), 0.0).apply(signal[None].copy())[0]

    def states(self) -> DisturbanceStates:
        (ar, ma), n = self.polynomials(), self.order
        A = np.eye(n, k=1)
        A[:, 0] = -ar[:n]
        return DisturbanceStates(A, np.eye(n)[0], (ma - ar)[:n])

    def with_lag(self, lag: float) -> Arma:
        """With a pole of this time constant in place of its wandering."""
        poles, zeros = self.roots
        return Arma(Arma.with_roots(np.append(poles, math.exp(-1 / lag)), zeros, False).ar, self.ma)

    def neighbours(self) -> list[Noise]:
        ar, ma = self.ar, self.ma
        found: list[Noise] = [Arma((*ar, 3.5), ma) if self.drifts else Arma(ar[:-1], ma, True)]
        if self.order == 1:
            found.append(WHITE)
        if self.order == MOST_ORDER:  # from the second order, the first is better started afresh
            found.append(Arma(ar[:-1], ma[:-1], self.drifts))
        else:
            poles, zeros = self.roots
            for pole, zero in (0.4, 0.3), (0.93, 0.9):
                found.append(Arma.with_roots(np.append(poles, pole), np.append(zeros, zero), self.drifts))
        return found


@dataclass(frozen=True)
class Prefilter(Arma):
    """No model of the noise, but a fixed weighting of the errors by frequency (Ljung, 1999, section 14.4)."""

    @classmethod
    def flattening(cls, y: Array) -> Prefilter:
        """The one that makes this output's own spectrum about flat, so that errors count in proportion to it.

        It is the inverse of a second-order autoregression, by Burg's method. `y` may have gaps.
        """
        y = y[~np.isnan(y)]
        ahead = behind = y - y.mean()
        partials = []
        for _ in range(2):
            ahead, behind = ahead[1:], behind[:-1]
            partial = 2 * float(ahead @ behind) / float(ahead @ ahead + behind @ behind + 1e-300)
            ahead, behind = ahead - partial * behind, behind - partial * ahead
            partials.append(math.atanh(partial * math.tanh(_EDGE)))
        return cls(tuple(partials), (0.0, 0.0))

    @property
    def is_coloured(self) -> bool:
        return False

    def unknowns(self) -> list[Unknown]:
        return []

    def at(self, values: Sequence[float]) -> Self:
        return self


# A rough grid from quick colour to slight wander, of which the best is a start.
FIRST_ORDER = Arma((0.6,), (0.0,)), Arma((1.8,), (0.8,)), *(Arma((), (ma,), True) for ma in (0.2, 1.1, 2.0))
COASTING = Arma((3.0,), (0.0, 0.0), True)  # a speed that wanders, as under a force on a mass


def _polynomial(parameters: tuple[float, ...]) -> list[float]:
    """With its leading one."""
    return [1.0, *(-tap for tap in taps_of(map(math.tanh, parameters)))]
