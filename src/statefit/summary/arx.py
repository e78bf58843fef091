"""The high-order ARX model of each sample on its past. It needs no order, so it is the yardstick for all models."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.special import chdtri

from statefit.basics.arrays import Array
from statefit.numerics.linalg import inverse_lower, solve_upper, triangle, triangular
from statefit.summary.windows import TAME, Windows

_LAW = 4  # lags that hold a PID controller's law
_TRACE = 0.002  # of an input's variance: less feedback does no harm, though enough samples make any trace significant
_EXACT = 1e-10  # in working units, the variance of an input that is foretold exactly
_LATEST = 3.0  # how many times as much the latest outputs must foretell of an input as the oldest do


def significant(statistic: float, freedom: float, level: float = 1e-6) -> bool:
    """Whether a chi-squared statistic is past its upper `level` point."""
    return freedom > 0 and bool(statistic > chdtri(freedom, level))


def best_lags(windows: Windows, least: int = 1, penalty: float = 1.0) -> int:
    """The number of lags that minimises the corrected AIC (Hurvich and Tsai, 1993)."""
    m, d, N = windows.outputs, windows.width, windows.count
    spread = abs(windows.R.diagonal()[1:].reshape(-1, d)[:, -m:])
    regressors = 1 + windows.inputs + d * np.arange(len(spread))
    room = np.maximum(N - regressors - m - 1, 1e-9)
    aic = 2 * np.log(spread).sum(axis=1) + penalty * m * (N + regressors) / room
    least = min(least, windows.lags)
    return least + int(aic[least:].argmin())


@dataclass(frozen=True)
class Arx:
    """y[t] on a constant, the earlier samples of `windows`, and u[t] if there is feedthrough."""

    windows: Windows
    feedthrough: bool

    @property
    def lags(self) -> int:
        return self.windows.lags

    @property
    def regressors(self) -> int:
        return len(self.windows.R) - (self.windows.outputs if self.feedthrough else self.windows.width)

    @cached_property
    def coefficients(self) -> Array:
        """(entries of a window before y[t], outputs)."""
        R, m, k = self.windows.R, self.windows.outputs, self.regressors
        theta = np.zeros((len(R) - m, m))
        theta[:k] = solve_upper(R[:k, :k], R[:k, -m:])
        return theta

    @cached_property
    def root(self) -> Array:
        """The lower Cholesky factor of the errors' covariance."""
        windows = self.windows
        R = triangular(windows.R[self.regressors :, -windows.outputs :])
        return R.T / np.sqrt(max(windows.count - self.regressors, 1))

    @cached_property
    def resolution(self) -> Array:
        """Per output, the error below which the summary's own rounding and ridge are all that is seen."""
        windows = self.windows
        p, d = windows.inputs, windows.width
        spread = abs(windows.R.diagonal()[1:].reshape(-1, d)[:, p:]) / np.sqrt(windows.count)
        taps = np.vstack([self.coefficients[1:], np.zeros((d - p, d - p))]).reshape(-1, d, d - p)
        # Taps on inputs that barely move are large and cancel, so the outputs' own size bounds their effect.
        effect = np.minimum(np.sqrt(np.square(taps[:, :p]).sum(axis=(0, 1))), spread[0])
        return (
            3e-6 * (effect + np.maximum(spread[min(3, self.lags)], np.minimum(spread[0], TAME)) + 0.1)
            + 1e-14 * spread[0]
        )

    @cached_property
    def exact(self) -> bool:
        """Whether the record is free of noise."""
        return bool((np.linalg.norm(self.root, axis=1) < self.resolution).all())

    def deviance(self, root: Array) -> float:
        """count * log det of a covariance of errors, where none counts as smaller than the resolution."""
        return 2 * self.windows.count * float(np.log(np.maximum(root.diagonal(), self.resolution)).sum())

    @cached_property
    def whitener(self) -> Array:
        """window @ whitener is the error as unit white noise."""
        return np.vstack([-self.coefficients, np.eye(self.windows.outputs)]) @ inverse_lower(self.root).T

    @cached_property
    def _inverse(self) -> Array:
        """Times its transpose, the covariance of the whitened coefficients."""
        k = self.regressors
        return solve_upper(self.windows.R[:k, :k], np.eye(k))

    def evidence(self, entries: Array, summed: bool = False) -> tuple[float, int]:
        """The Wald statistic of the taps on these entries of the window, or of their sum, and its freedom."""
        entries = entries[entries < self.regressors]
        mix = np.ones((1, len(entries))) if summed else np.eye(len(entries))
        spread = triangle((mix @ self._inverse[entries]).T)
        scores = solve_upper(spread, mix @ self.whitener[entries], transposed=True)
        return float(np.square(scores).sum()), scores.size

    @cached_property
    def prompt(self) -> list[tuple[float, int]]:
        """For each input, the evidence that it acts within one sample."""
        return [self.evidence(self.entries(j, np.arange(2))) for j in range(self.windows.inputs)]

    def entries(self, channel: int, lags: Array) -> Array:
        """Where a channel's values at these lags stand in the window."""
        return 1 + (self.lags - lags[lags <= self.lags]) * self.windows.width + channel


def _input_variances(windows: Windows, lags: int) -> Array:
    """Of each input's errors, when it is foretold from so many lags of all channels."""
    now = slice(first := 1 + lags * windows.width, first + windows.inputs)
    return np.square(windows.R[now, now]).sum(axis=0) / max(windows.count - first, 1)


def follows_a_short_law(windows: Windows, among: Array) -> bool:
    """Whether the outputs help to foretell an input of the mask `among`, and a few lags hold nearly all they give.

    That is the mark of a controller. It shows where a clean sensor makes the latest outputs follow from the rest of
    the window, as a servo's do.
    """
    p, d, lags = windows.inputs, windows.width, min(windows.lags, 24)
    if not among.any() or lags < 3 * _LAW or (room := windows.count - lags * d) < lags * d:
        return False
    inputs = np.append(0, 1 + np.add.outer(d * np.arange(lags + 1), np.arange(p)))
    own = np.square(triangle(windows.R[: inputs[-1] + 1, inputs])[-p:, -p:]).sum(axis=0)
    whole = _input_variances(windows, lags) + _EXACT
    gains = np.log((own / (windows.count - lags * p) + _EXACT) / whole)
    lost = np.log((_input_variances(windows, _LAW) + _EXACT) / whole)
    gain, tested = gains[among & (gains > _TRACE) & (lost < gains / 3)].max(initial=0), lags * windows.outputs
    return significant(room * gain + tested, tested, 1e-6 / p)


def has_feedback(windows: Windows) -> bool:
    """Whether an input answers to the latest outputs, beyond what the rest of the window foretells.

    A band-limited or periodic input is foretold better by anything that remembers it, the outputs included. But
    that takes a long window, and its oldest outputs help as much as the latest. A controller shows in a short
    window too.
    """
    p, d, N, lags = windows.inputs, windows.width, windows.count, min(windows.lags, 24)
    if p == 0:
        return False
    latest = min(_LAW, (lags + 1) // 2)
    tested = latest * windows.outputs

    def gain(lag: int, oldest: bool = False) -> Array:
        """The log of the factor by which the latest outputs, or the oldest, cut each input's unexplained variance."""
        first, now = 1 if oldest else 1 + (lag - latest) * d, 1 + lag * d
        outputs = (first + np.arange(latest * d).reshape(latest, d))[:, p:].ravel()
        order = np.concatenate([np.setdiff1d(np.arange(first, now), outputs), outputs, now + np.arange(p)])
        squares = np.square(triangle(windows.R[first : now + p, order])[:, -p:])
        return np.log(squares[-p - tested :].sum(axis=0) / squares[-p:].sum(axis=0))

    room, gains = max(N - lags * d, 1), gain(lags)
    if not significant(room * gains.max(), tested, 1e-6 / p):
        return False
    gains = np.minimum(gains, gain(latest))
    half, whole = (_input_variances(windows, count) for count in ((lags + 1) // 2, lags))
    older = np.minimum(np.log(half / whole), _LATEST * gain(lags, oldest=True))
    gains = gains[(gains - tested / room > np.maximum(older, _TRACE)) & (whole > _EXACT)]
    return significant(room * gains.max(initial=0), tested, 1e-6 / p)
