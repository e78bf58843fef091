"""First guesses of a path. The likelihood has a local minimum in dead time at every move of the input, so a bank
of shapes is tried at all dead times at once, on block means."""

from __future__ import annotations

from dataclasses import replace

import numpy as np
from scipy.fft import irfft, next_fast_len, rfft

from statefit.basics.arrays import Array
from statefit.basics.caches import remembering
from statefit.engine.starts.rational import rational
from statefit.engine.terms.path import LONGEST_DEAD, PathTerm

SHAPES = ("lag", "zero", "integrator", "pair", "ring")
_BLOCKS, _MOST_BLOCKS = 512, 2048  # that are wanted, and that a quick input may raise that to
_KEPT = 0.9  # of an input's variance, by its block means
_LIGHT = 0.07  # the damping of the shapes that find a sharp resonance
_LEAK = 0.8  # of the filter that takes the drift out of block means


def _bank(kind: str, blocks: int) -> list[PathTerm]:
    """Each grid is as fine as its shapes are sharp."""

    def grid(least: float, most: float, ratio: float) -> list[float]:
        return (least * ratio ** np.arange(max(int(np.log(most / least) / np.log(ratio)), 0) + 1)).tolist()

    if kind == "lag":
        return [PathTerm(0, 0, (T,)) for T in grid(0.4, blocks / 2, 1.8)]
    if kind == "zero":
        return [PathTerm(0, 0, (T, T / 5), 1) for T in grid(1.5, blocks / 2, 2.0)]
    if kind == "integrator":
        return [PathTerm(0, 0, (T,), 0, True) for T in grid(0.5, blocks / 8, 3.0)]
    damping, ratio = (0.3, 1.5) if kind == "pair" else (_LIGHT, 1.15)
    scales = grid(0.45, blocks / (12 if kind == "pair" else 25), ratio)
    return [PathTerm(0, 0, (2 * damping * T, T / (2 * damping)), int(kind == "ring")) for T in scales]


class Scan:
    """One input, as (time,) with no gaps."""

    def __init__(self, input: int, u: Array, edges: Array) -> None:
        self.input, self.size = input, block_size(u, max(len(u) // _BLOCKS, 1))
        u = u - u[edges[:-1]].repeat(np.diff(edges))
        self.count = min(len(u) // self.size, _MOST_BLOCKS)
        self.u, self.length = block_means(u, self.size)[: self.count], next_fast_len(2 * self.count, real=True)
        self.cuts = np.unique(np.append(np.minimum(edges // self.size, self.count), self.count)).astype(np.int64)
        self.longest = max(int(LONGEST_DEAD * np.diff(self.cuts).max()), 1)
        # Of dead times that tie, as under a periodic input, the shortest is meant.
        self._log_prior = 0.05 * np.sqrt(np.arange(self.longest) / self.longest)
        self._shapes, self._tables = remembering(self._responses), remembering(self._table)

    def _responses(self, kind: str) -> tuple[list[PathTerm], Array]:
        """The shapes of one kind, and their one or two regressors."""
        from statefit.numerics.kernels.lags import respond

        paths, before = _bank(kind, self.count), np.zeros(len(self.cuts) - 1)
        X = np.empty((len(paths), 1 if kind in ("lag", "pair") else 2, self.count))
        for path, out in zip(paths, X, strict=True):
            respond(path.denominator, path.integrates, 0.0, self.u, before, self.cuts, out)
        if kind == "integrator":  # the first input need not be the one that balances it
            X[:, 1] = np.arange(self.count)
        return paths, X

    def _table(self, kind: str, drifting: bool) -> tuple[Array, Array]:
        """The regressors' spectra, and the inverses of their Gram matrices about their means at each dead time."""
        X = _steadied(self._shapes(kind)[1]) if drifting else self._shapes(kind)[1]
        totals = self._totals
        sums, squares = totals(X), totals(X * X)
        gram = squares - sums * sums / self.count + 1e-9 * squares[..., :1] + 1e-100
        if X.shape[1] == 1:
            return rfft(X, self.length).conj(), 1 / gram
        shared = (totals(X[:, 0] * X[:, 1]) - sums[:, 0] * sums[:, 1] / self.count) / gram[:, 0]
        left = np.maximum(gram[:, 1] - shared**2 * gram[:, 0], 1e-9 * gram[:, 1])
        return rfft(X, self.length).conj(), np.stack([1 / gram[:, 0], 1 / left, shared], axis=1)

    def _target(self, y: Array, drifting: bool) -> tuple[Array, float]:
        """The spectrum of the output's block means, and their sum of squares."""
        y = _steadied(self._means(y)) if drifting else self._means(y)
        y = y - y.mean()
        return rfft(y, self.length), float(y @ y) + 1e-300

    def rational(self, y: Array, order: int) -> PathTerm:
        """The path with so many lags, and one zero fewer, that follows `y` best."""
        path = rational(self.u, self._means(y), self.cuts, order, self.longest)
        return replace(
            path, input=self.input, dead=path.dead * self.size, times=tuple(t * self.size for t in path.times)
        )

    def of_speed(self, y: Array) -> PathTerm:
        """An integrator behind the lag whose changes follow those of the output's speed best."""
        speed = np.diff(y, append=np.nan)
        _, lag = self.best(speed, ("lag",), drifting=True)[0]
        return replace(lag, integrates=True)

    def _means(self, y: Array) -> Array:
        y = block_means(y, self.size)[: self.count]
        if (known := np.flatnonzero(~np.isnan(y))).size < len(y):
            y = np.interp(np.arange(len(y)), known, y[known]) if known.size else np.zeros(len(y))
        return y - y[self.cuts[:-1]].repeat(np.diff(self.cuts))

    def _totals(self, values: Array) -> Array:
        """The sums over the rows that are left at each dead time."""
        return values.cumsum(axis=-1)[..., : -self.longest - 1 : -1]

    def best(
        self, y: Array, kinds: tuple[str, ...], drifting: bool, dead: float | None = None
    ) -> list[tuple[float, PathTerm]]:
        """For each kind of shape, the path that follows `y` best, with a score: lower is better. `y` may have gaps."""
        (spectrum, total), found = self._target(y, drifting), []
        for kind in kinds:
            spectra, inverse = self._tables(kind, drifting)
            cross = irfft(spectra * spectrum, self.length)[..., : self.longest]
            gain = np.square(cross[:, 0]) * inverse[:, 0]
            if cross.shape[1] > 1:
                gain += np.square(cross[:, 1] - inverse[:, 2] * cross[:, 0]) * inverse[:, 1]
            costs = np.log(np.maximum(1 - gain.max(axis=0) / total, 1e-9)) + self._log_prior
            lag = int(costs.argmin()) if dead is None else min(round(dead / self.size), self.longest - 1)
            shape = self._shapes(kind)[0][int(gain[:, lag].argmax())]
            times = tuple(self.size * time for time in shape.times)
            late = self.size * lag + 0.3 if dead is None else dead
            found.append((float(costs[lag]), replace(shape, input=self.input, dead=late, times=times)))
        return found


def block_size(u: Array, most: int) -> int:
    """The longest block, up to `most` rows, whose means keep nearly all of an input's variance."""
    while most > 1 and block_means(u, most).var() < _KEPT * u.var():
        most = most * 2 // 3
    return most


def block_means(signal: Array, size: int) -> Array:
    """Of the readings in each block of so many rows."""
    if size == 1:
        return signal
    blocks = signal[: len(signal) // size * size].reshape(-1, size)
    read = ~np.isnan(blocks)
    return np.where(read, blocks, 0).sum(axis=1) / read.sum(axis=1)


def _steadied(signals: Array) -> Array:
    """(1 - 1/q) / (1 - leak / q) along the last axis."""
    from statefit.numerics.kernels.regression import whiten

    count = signals.shape[-1]
    out, gains = signals.reshape(-1, count).copy(), np.tile([1 - _LEAK, 0, 0, 1], (count, 1))
    whiten(np.array([-1.0, 0, 0]), gains, np.array([0, count]), out)
    return out.reshape(signals.shape)
