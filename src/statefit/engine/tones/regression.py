"""One output on its last few values, a straight line and some tones.

A filter changes only a tone's amplitude and phase. So with the output's own past among the regressors, least
squares is the likelihood of steady tones in coloured or wandering noise, and needs no iteration.
"""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np
from scipy.fft import next_fast_len, rfft

from statefit.basics.arrays import Array
from statefit.engine.tones.periodogram import PADDING, periodogram, place_of
from statefit.numerics.autoregression import partials_of
from statefit.numerics.linalg import cholesky, solve_upper

LAGS = 3  # so few that they cannot stand in for a short cycle
_ROWS = 50_000  # of a longer record, so many are drawn
_KEPT = 0.2, 0.6  # the share of the readings that must be left with one lag, which does most, and with more
_STRETCHES = 8
_LOOK = 256  # points of a long periodogram that give its level to a tenth
_NEIGHBOURS = 32  # independent points of the periodogram that give the level around a peak


class Cycle(NamedTuple):
    """frequency: of the fundamental, in cycles per sample. named: given by the user, and so exact."""

    frequency: float
    harmonics: tuple[int, ...] = (1,)
    named: bool = False
    std: float = 0.0


def frequencies(cycles: list[Cycle], span: int) -> Array:
    """Of each harmonic in turn. One that a record of this span cannot tell from half the rate is put there."""
    found = np.array([cycle.frequency * k for cycle in cycles for k in cycle.harmonics])
    return np.where((0.5 - found) * span < 0.25, 0.5, found)


def waves(times: Array, frequency: Array) -> Array:
    """(time, 2 tones): the cosine and the sine of each tone in turn."""
    # Two short tables in place of a sine for every entry.
    step = int(np.sqrt(times.max(initial=0))) + 1
    fine, coarse = (np.exp(2j * np.pi * (np.outer(np.arange(step) * k, frequency) % 1)) for k in (1, step))
    return (coarse[times // step] * fine[times % step]).view(float)


def least_squares(X: Array, y: Array) -> tuple[Array, Array]:
    """The coefficients, and the triangle of X. A trace of ridge serves for the sine at half the rate, which is zero."""
    gram = X.T @ X
    R = cholesky(gram + 1e-9 * np.eye(len(gram)))
    return solve_upper(R, solve_upper(R, X.T @ y, transposed=True)), R


@dataclass(frozen=True)
class ToneRows:
    """The readings `y` at `times`, and what is `known` of each beforehand: a line, any inputs, and its past."""

    y: Array
    times: Array
    known: Array
    span: int
    lags: int

    @classmethod
    def of(cls, y: Array, u: Array | None = None) -> ToneRows:
        """From one experiment, with as many lags as its gaps allow."""
        u = np.empty((len(y), 0)) if u is None else u
        read = whole = ~np.isnan(y + u.sum(axis=1))
        lags = 0
        while lags < min(LAGS, read.sum() // 8):
            if (longer := read & np.append(False, whole[:-1])).sum() < _KEPT[min(lags, 1)] * read.sum():
                break
            lags, whole = lags + 1, longer
        times = np.flatnonzero(whole)
        if len(times) > _ROWS:
            times = times[np.random.default_rng(0).random(len(times)) < _ROWS / len(times)]
        y = y - y[times].mean()
        past = y[times[:, None] - np.arange(1, lags + 1)]
        line = [np.ones(len(times)), times / len(y) - 0.5]
        known = np.column_stack([*line, *(u[times - lag] for lag in range(lags + 1)), past])
        return cls(y[times], times, known, len(y), lags)

    @property
    def plain(self) -> ToneRows:
        """Without the output's past."""
        return replace(self, known=self.known[:, : self.known.shape[1] - self.lags], lags=0)


def has_peak(y: Array) -> bool:
    """A quick look at a long record: whether its plain periodogram anywhere stands out from its neighbours."""
    centred = (y - np.nanmean(y) if np.isnan(total := y.sum()) else y - total / len(y)).astype(np.float32)
    power = np.square(abs(rfft(np.nan_to_num(centred, copy=False), next_fast_len(len(y), real=True))))
    blocks = np.append(power, np.zeros(-len(power) % _LOOK, np.float32)).reshape(-1, _LOOK)
    levels = np.partition(blocks, _LOOK // 2, axis=1)[:, _LOOK // 2] / np.log(2)
    levels[-1] = levels[-2]
    return bool((blocks.max(axis=1) > 1.5 * np.log(len(y)) * levels).any())


class ToneFit:
    def __init__(self, rows: ToneRows, cycles: list[Cycle]) -> None:
        self.rows, self.cycles, self.frequencies = rows, cycles, frequencies(cycles, rows.span)
        self.X = np.hstack([rows.known, waves(rows.times, self.frequencies)])
        self.coefficients, self.R = least_squares(self.X, rows.y)
        self.errors = rows.y - self.X @ self.coefficients
        self.freedom = max(len(rows.y) - self.X.shape[1], 1)
        self.variance = float(self.errors @ self.errors / self.freedom) + 1e-12 * float(rows.y.var()) + 1e-300

    def chi_squared(self, explained: Array) -> Array:
        """A sum of squares that two more regressors would explain, as a chi-squared number for a known variance."""
        return -(self.freedom - 2) * np.log1p(-np.minimum(explained / (self.variance * self.freedom), 1 - 1e-12))

    def apart(self, columns: Array) -> Array:
        """What the regressors leave of these columns."""
        return columns - self.X @ solve_upper(self.R, solve_upper(self.R, self.X.T @ columns, transposed=True))

    def gains(self, frequency: Array, coherent: float = 0.0) -> Array:
        """What a tone at each of these frequencies would gain, in chi-squared.

        It gains nothing unless it has the share `coherent` of what separate tones in several stretches would explain.
        """
        own, rows = waves(self.rows.times, frequency), len(self.errors)
        pairs = self.apart(own).reshape(rows, -1, 2).transpose(1, 2, 0)
        pulls = (pairs @ self.errors)[..., None]
        sizes = np.linalg.solve(pairs @ pairs.mT + 1e-9 * np.eye(2), pulls)
        gains = self.chi_squared((pulls * sizes).sum(axis=(1, 2)))
        if not coherent:
            return gains
        shown = self.errors + (sizes.mT @ (own.reshape(rows, -1, 2).transpose(1, 2, 0) - pairs))[:, 0]
        parts = np.add.reduceat(own.view(complex) * shown.T, np.arange(_STRETCHES) * rows // _STRETCHES)
        chance = 2 * self.variance * rows * self.surplus(frequency)
        separate = _STRETCHES * (np.square(abs(parts)).sum(axis=0) - chance)
        return gains * (np.square(abs(parts.sum(axis=0))) > coherent * separate)

    @cached_property
    def strengths(self) -> Array:
        """What each tone that it has gains, in chi-squared."""
        first = self.rows.known.shape[1]
        roots = solve_upper(self.R, np.eye(len(self.R)))[first:].reshape(-1, 2, len(self.R))
        pairs = self.coefficients[first:].reshape(-1, 2, 1)
        wald = (pairs * np.linalg.solve(roots @ roots.mT, pairs)).sum(axis=(1, 2)) / self.variance
        return self.freedom * np.log1p(wald / self.freedom)

    def slopes(self) -> Array:
        """The derivative of the fitted values by each cycle's frequency, less what the regressors can follow."""
        first, rows = self.rows.known.shape[1], self.rows
        owner = np.repeat(np.arange(len(self.cycles)), [len(cycle.harmonics) for cycle in self.cycles])
        rates = 2 * np.pi * np.concatenate([cycle.harmonics for cycle in self.cycles]) * (self.frequencies < 0.5)
        turned = (self.coefficients[first:].reshape(-1, 2)[:, ::-1] * [1, -1] * rates[:, None]).ravel()
        shares = turned[:, None] * (owner.repeat(2)[:, None] == np.arange(len(self.cycles)))
        return self.apart(self.X[:, first:] @ shares * (rows.times[:, None] - rows.span / 2))

    @cached_property
    def power(self) -> Array:
        """The errors' periodogram in chi-squared, from frequency 0 to a half."""
        return periodogram(self.errors / np.sqrt(self.variance), self.rows.times, self.rows.span)

    @cached_property
    def level(self) -> Array:
        """Around each point of that, its size over that of white noise. Peaks do not count, even if they are many."""
        coarse = self.power[::PADDING]
        count = max(len(coarse) // _NEIGHBOURS, 1)
        blocks = coarse[: len(coarse) // count * count].reshape(count, -1)
        levels = np.partition(blocks, third := blocks.shape[1] // 3, axis=1)[:, third] / (2 * np.log(1.5))
        centres = (np.arange(count) + 0.5) * blocks.shape[1] * PADDING
        return np.interp(np.arange(len(self.power)), centres, levels) + 1e-30

    def place(self, frequency: Array) -> Array:
        """Where frequencies are in the periodogram."""
        return place_of(frequency, self.power)

    def surplus(self, frequency: Array) -> Array:
        """By how much chance beats chi-squared at these frequencies, because the errors have a broad peak there."""
        return np.maximum(self.level[self.place(frequency)] / 2, 1)

    @property
    def taps(self) -> Array:
        """The coefficients of the output's past, latest first."""
        first = self.rows.known.shape[1]
        return self.coefficients[first - self.rows.lags : first]

    @property
    def partials(self) -> Array:
        """The same as partial autocorrelations, kept within the stable ones."""
        return np.array(partials_of(self.taps, 0.98))

    def colour(self, frequency: Array) -> Array:
        """The noise's spectrum at these frequencies, over the errors' variance."""
        turns = np.exp(-2j * np.pi * np.outer(frequency, np.arange(1, self.rows.lags + 1)))
        return 1 / (np.square(abs(1 - turns @ self.taps)) + 1e-300)


class SteadyPart(NamedTuple):
    """times: the rows that were read. rest: their readings less the tones. pairs: each tone's cosine and sine."""

    times: Array
    rest: Array
    slope: float
    pairs: Array

    @property
    def sizes(self) -> Array:
        """The squared amplitudes."""
        return np.square(self.pairs).sum(axis=1)


def steady_part(y: Array, frequency: Array) -> SteadyPart:
    """Tones and a straight line, fitted to all the readings of one experiment."""
    times = np.flatnonzero(~np.isnan(y))
    blocks, level = np.array_split(times, 1 + len(times) // _ROWS), y[times].mean()
    gram = np.zeros((2 * len(frequency) + 3,) * 2)
    for at in blocks:
        X = np.column_stack([np.ones(len(at)), at / len(y) - 0.5, waves(at, frequency), y[at] - level])
        gram += X.T @ X
    found = np.linalg.solve(gram[:-1, :-1] + 1e-9 * np.eye(len(gram) - 1), gram[:-1, -1])
    rest = np.concatenate([y[at] - waves(at, frequency) @ found[2:] for at in blocks])
    return SteadyPart(times, rest, found[1] / len(y), found[2:].reshape(-1, 2))
