"""The shape of one input's effect on one output. Times are in samples."""

from __future__ import annotations

from collections.abc import Iterator
from functools import lru_cache
from typing import NamedTuple

import numpy as np
from scipy.linalg import lapack

from statefit.basics.arrays import Array, frozen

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
        p, q, r = (*map(complex, lags), 0.0, 0.0, 0.0)[:3]
        a = 1.0, (p + q + r).real, (p * q + (p + q) * r).real, (p * q * r).real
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
        return _lags(self.times)

    @property
    def settling(self) -> float:
        """How long a step takes to have its full effect, or its full slope."""
        return self.dead + 4 * sum(self.times)

    @property
    def damping(self) -> float:
        """That of its pair, if it has one; else 1."""
        return float(min((lag.real / abs(lag) for lag in self.lags.tolist()), default=1.0))

    @property
    def period(self) -> float:
        """That of its pair, if it has one; else 0."""
        return float(2 * np.pi * max((abs(lag) for lag in self.lags if lag.imag), default=0.0))

    def numerator(self, coefficients: Array) -> Array:
        """N, in ascending powers of s, from the coefficients of this path's regressors."""
        tau = self.denominator[-1] ** (1 / max(len(self.times), 1))
        return coefficients * tau ** (np.arange(len(coefficients)) - float(self.integrates))


@lru_cache(256)
def _lags(times: tuple[float, ...]) -> Array:
    a, count = Path(0, 0.0, times).denominator, len(times)
    if count < 2:
        return frozen(a[1:])
    companion = np.eye(count, k=-1)
    companion[0] = -a[1:]
    real, imaginary, *_ = lapack.dgeev(companion, compute_vl=False, compute_vr=False)  # NumPy's checks cost thrice this
    lags = -real - 1j * imaginary if imaginary.any() else -real
    return frozen(lags[np.argsort(-abs(lags), kind="stable")])


def other_paths(path: Path, span: float, insist: bool = False) -> Iterator[Path]:
    """Those with one part more or less, each started near `path`. `span` is the length of the record.

    insist: offer an integrator, however quick the lag that it replaces.
    """
    j, dead, zeros, integrates, lags = path.input, path.dead, path.zeros, path.integrates, path.lags
    sizes = abs(lags) if len(lags) else np.array([2.0])
    yield from (path._replace(zeros=other) for other in (zeros - 1, zeros + 1) if 0 <= other < path.order)
    if len(lags) < MOST_LAGS:
        # A lag that was missing has been standing in the dead time, or in another lag.
        small = np.clip(dead / 2, sizes[-1] / 8, sizes[-1] / 2)
        yield Path.of(j, max(dead - small, 0.3 * dead), [*lags, small], zeros, integrates)
        if len(lags):
            for lag in sizes[-1] / 20, sizes[-1] / 2, sizes[0] * 5:
                yield Path.of(j, dead, [*lags, lag], path.order if lag > sizes[0] else zeros + 1, integrates)
    if path.order > 1 and len(lags):
        real = lags.imag == 0
        if not real.all():  # a pair becomes one lag, or goes
            yield Path.of(j, dead + sizes[~real][0] / 2, [*lags[real], sizes[~real][0]], max(zeros - 1, 0), integrates)
            if real.any() or integrates:
                yield Path.of(j, dead, lags[real], 0, integrates)
        for gone in np.flatnonzero(real):
            fastest = gone == len(lags) - 1
            if zeros:
                yield Path.of(j, dead, np.delete(lags, gone), zeros - 1, integrates)
            if fastest:
                yield Path.of(j, dead + sizes[gone], np.delete(lags, gone), zeros, integrates)
    if integrates and len(lags) < MOST_LAGS:
        yield Path.of(j, dead, [*lags, span / 3], zeros)
    elif not integrates and lags[0].imag == 0 and (sizes[0] > span / 20 or insist):
        yield Path.of(j, dead, lags[1:], zeros, True)
    if sizes[-1] < 2:  # with a lag this short, the likelihood has a ridge at each whole sample
        yield from (path._replace(dead=dead + shift) for shift in (-1, 1) if dead + shift >= 0)


def with_ring(path: Path, ring: Path) -> Path | None:
    """The path's slowest lag, or its integrator, beside a resonance."""
    real = [lag for lag in path.lags if lag.imag == 0]
    if len(real) < len(path.times):
        return None
    return Path.of(path.input, path.dead, [*real[:1], *ring.lags], MOST_LAGS, path.integrates)
