"""The shape of one input's effect on one output. Times are in samples."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from statefit.basics.arrays import Array

MOST_LAGS = 3
FASTEST = 0.02  # samples: a lag this short is over before the next reading


class Path(NamedTuple):
    """N(s) exp(-dead s) / (s^integrates D(s)), where N has `zeros` roots. N is linear, and is left to regression.

    times: the terms of D's continued fraction (Routh's). D is stable exactly if they are positive, whether its
        lags are apart, repeated or a damped pair; and it loses a lag as the last goes to zero.
    """

    input: int
    dead: float
    times: tuple[float, ...]
    zeros: int = 0
    integrates: bool = False

    @classmethod
    def of(cls, input: int, dead: float, lags: Array | list, zeros: int = 0, integrates: bool = False) -> Path:
        """From time constants, which may hold a complex pair."""
        a = np.append(np.poly(-np.asarray(lags)).real, [0.0] * MOST_LAGS)
        third = a[3] / a[2] if len(lags) > 2 else 0.0
        times = [a[1] - third, a[2] / (a[1] - third or 1), third][: len(lags)]
        zeros = min(zeros, len(lags) + integrates - 1)
        return cls(input, max(float(dead), 0.0), tuple(max(float(t), FASTEST) for t in times), zeros, integrates)

    @property
    def order(self) -> int:
        return len(self.times) + self.integrates

    @property
    def denominator(self) -> Array:
        """D, in ascending powers of s."""
        a, b, c = (*self.times, 0.0, 0.0, 0.0)[:3]
        return np.array([1.0, a + c, a * b, a * b * c][: len(self.times) + 1])

    @property
    def lags(self) -> Array:
        """The time constants, longest first."""
        lags = -np.roots(self.denominator)
        return lags[np.argsort(-abs(lags), kind="stable")]

    @property
    def settling(self) -> float:
        """How long a step takes to have its full effect, or its full slope."""
        return self.dead + 4 * sum(self.times)

    def numerator(self, coefficients: Array) -> Array:
        """N, in ascending powers of s, from the coefficients of this path's regressors."""
        tau = self.denominator[-1] ** (1 / max(len(self.times), 1))
        return coefficients * tau ** (np.arange(len(coefficients)) - float(self.integrates))


def pair(period: float, damping: float) -> list[complex]:
    """The time constants of 1 + 2 damping T s + (T s)^2, for T = period / 2 pi."""
    return [period / (2 * np.pi) * (damping + sign * 1j * np.sqrt(1 - damping**2)) for sign in (1, -1)]
