"""One pair of a model under a PID controller: its frequency response, and the gains at which the loop is robust.

Everything is in samples. Responses are taken on a circle just outside the unit circle, from the real axis to the
real axis. Nyquist's criterion then needs no detour round integrators or undamped modes.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np
import scipy.linalg as sla

from statefit.basics.arrays import Array
from statefit.model.responses.uncertainty import pair_lags
from statefit.model.system import System

FILTER = 10  # td over the time constant of the derivative's filter
_OUTSIDE = 1e-4  # the circle's distance from the unit circle, as a share of the plant's slowest rate
_LIGHT_DAMPING = 0.2  # the damping below which a mode gets frequencies of its own
_ALIKE = 0.02  # radians per sample, below which sampling the controller changes nothing
_ACTIVE = 30  # the least loop gain at the circle's first point that still counts as integral action


class Sweep(NamedTuple):
    """The plant at some frequencies, in radians per sample from 0 to pi, with its phase unwrapped."""

    angles: Array
    z: Array
    gains: Array
    phase: Array


class Margins(NamedTuple):
    """See `PID`. `crossover` is in radians per sample, and the peak is infinite for an unstable loop."""

    peak: float
    gain: float
    reduction: float
    phase: float
    crossover: float
    delay: float


def controller(ti: Array | float, td: Array | float, s: Array) -> Array:
    """The standard form at unit gain, in continuous time."""
    return 1 + 1 / ti / s + td * s / (1 + td / FILTER * s)


def filter_pole(td: Array | float) -> Array:
    return np.exp(-FILTER / np.maximum(td, 1e-9))


def sampled_controller(ti: Array | float, td: Array | float, z: Array) -> Array:
    """The same, exact for an error that runs straight between samples. Its angle stays within 90 degrees of 0.

    The integral is then by the trapezoid rule, and the derivative's filter never rings, however short it is.
    """
    pole = filter_pole(td)
    return 1 + 0.5 / ti * (z + 1) / (z - 1) + td * (1 - pole) * (z - 1) / (z - pole)


class LoopPlant:
    """A system of one input and one output, as a controller meets it.

    A controller reads the output before it sets the input, so a direct effect reaches it one sample later.
    """

    def __init__(self, pair: System) -> None:
        parts, self._lags = pair.parts, pair.taps.lags
        U, Z, scale = parts.A, parts.A, np.ones(pair.order)
        if pair.order:
            A, (scale, _) = sla.matrix_balance(parts.A, permute=False, separate=True)
            U, Z = sla.schur(A, output="complex")
        self._U, self._B, self._C = U, Z.conj().T @ (parts.B / scale[:, None]), (parts.C * scale @ Z)[0]
        self._D, self.lag = parts.D[0], int(pair_lags(pair).item())
        poles = self._U.diagonal()
        self._rates = np.log(poles[abs(poles) > 1e-9].astype(complex))
        moving = abs(self._rates)[abs(self._rates) > 1e-7]
        self.slowest = min(moving.min(initial=1.0), 1 / (1 + self._lags.max()))
        self._outside = _OUTSIDE * min(self.slowest, 0.01)
        self.unstable = _unstable(pair, 1 + self._outside)

    def at(self, z: Array) -> Array:
        """The transfer function, without the dead time `lag`."""
        late = z[:, None] ** (self.lag - self._lags).astype(float)
        x = self._B @ late.T
        for k in range(len(x) - 1, -1, -1):
            x[k] = (x[k] + self._U[k, k + 1 :] @ x[k + 1 :]) / (z - self._U[k, k])
        return self._C @ x + (late / np.where(self._lags == 0, z[:, None], 1)) @ self._D

    def sweep(self, density: int) -> Sweep:
        """With `density` frequencies in each decade that a loop may cross over in, and more on each sharp mode."""

        def spaced(low: float, high: float, each: float) -> Array:
            return np.geomspace(low, high, 2 + int(each * np.log10(high / low)))

        low = self.slowest / 100
        angles = [np.zeros(1), spaced(self._outside / 5, low, density / 8), spaced(low, np.pi, density)]
        for rate in self._rates[(self._rates.imag > 0) & (abs(self._rates.real) < _LIGHT_DAMPING * self._rates.imag)]:
            width = abs(rate.real - self._outside) + 1e-12
            away = np.append(0, spaced(width / 5, max(_LIGHT_DAMPING * rate.imag, width), density / 5))
            angles += [rate.imag + away, rate.imag - away]
        grid = np.unique(np.concatenate(angles).clip(0, np.pi))
        z = (1 + self._outside) * np.exp(1j * grid)
        plain = self.at(z)
        phase = np.unwrap(np.angle(plain)) - self.lag * grid
        return Sweep(grid, z, plain * z ** -float(self.lag), phase)


def _unstable(pair: System, radius: float) -> int:
    """How many poles outside the circle this pair has. Those that it neither moves nor sees are other pairs'."""
    if not (abs(pair.poles) > radius).any():
        return 0
    poles, left, right = sla.eig(pair.parts.A, left=True)
    moved, seen = (abs(M @ vectors).max(axis=0) for M, vectors in ((pair.parts.B.T, left), (pair.parts.C, right)))
    return int(((abs(poles) > radius) & (moved > 1e-12 * moved.max()) & (seen > 1e-12 * seen.max())).sum())


def _crossings(phase: Array) -> Array:
    """How often each step between frequencies crosses the negative real axis, clockwise. An end on it counts half."""
    level = np.floor(phase / (2 * np.pi) + 0.5)
    ends = np.round(phase[..., [0, -1]] / np.pi)
    level[..., [0, -1]] = ends / 2
    return -np.diff(level)


def _open_loop(sweep: Sweep, sign: float, ti: Array | float, td: Array | float) -> tuple[Array, Array]:
    """The sampled loop at a gain of `sign`, and its phase."""
    shape = sampled_controller(ti, td, sweep.z)
    return sign * shape * sweep.gains, np.angle(shape) + sweep.phase + np.pi * (sign < 0)


def _barred(loop: Array, distance: float) -> tuple[Array, Array]:
    """For each step between frequencies, the gains k at which 1 + k loop is within `distance` of 0; or (inf, 0)."""
    square = loop.real**2 + loop.imag**2 + 1e-300
    inside = loop.real**2 - (1 - distance**2) * square
    hit, half = (inside > 0) & (loop.real < 0), np.sqrt(abs(inside))
    low, high = np.where(hit, (-loop.real - half) / square, np.inf), hit * (half - loop.real) / square
    return np.minimum(low[:, :-1], low[:, 1:]), np.maximum(high[:, :-1], high[:, 1:])


def _barred_gains(sweep: Sweep, sign: float, ti: Array, td: Array, distance: float) -> tuple[Array, Array, Array]:
    """For each row of settings: the low and the high end of the gains that each step between frequencies bars, and
    by how much the count of turns round -1 changes across them."""
    loop, phase = _open_loop(sweep, sign, ti, td)
    (low, high), turns, size = _barred(loop, distance), _crossings(phase), abs(loop) + 1e-300
    # A long dead time turns the loop past the axis, even many times, between two frequencies.
    wide = (turns != 0) & ((abs(np.diff(phase)) > 0.3) | (high == 0))
    low = np.where(wide, np.minimum(low, (1 - distance) / np.maximum(size[:, :-1], size[:, 1:])), low)
    high = np.where(wide, np.maximum(high, (1 + distance) / np.minimum(size[:, :-1], size[:, 1:])), high)
    fast = sweep.angles > _ALIKE
    more = _barred(sign * controller(ti, td, np.log(sweep.z[fast])) * sweep.gains[fast], distance)
    return np.hstack([low, more[0]]), np.hstack([high, more[1]]), np.hstack([turns, 0 * more[1]])


def highest_gains(sweeps: list[Sweep], unstable: int, sign: float, shapes: Array, limit: float) -> Array:
    """For each row (ti, td), the largest |kc| whose loop is stable with a sensitivity peak within `limit`, on every
    one of some plants; or 0. `unstable` counts the unstable poles of them all.

    Each frequency bars an interval of gains. The number of unstable poles changes only inside those intervals, so
    one pass over them in order finds every gap that is stable. The limit holds for the sampled controller and for
    the one in continuous time, since real ones lie between.
    """
    ti, td = shapes[:, :1], shapes[:, 1:]
    low, high, turns = map(
        np.hstack, zip(*(_barred_gains(one, sign, ti, td, 1 / limit) for one in sweeps), strict=True)
    )
    used = (high > 0).any(axis=0)
    order = low[:, used].argsort(axis=1)
    low, high, turns = (np.take_along_axis(each[:, used], order, axis=1) for each in (low, high, turns))
    free = (low > np.maximum.accumulate(np.pad(high, [(0, 0), (1, 0)]), axis=1)[:, :-1]) & (low < np.inf)
    stable = unstable + 2 * (turns.cumsum(axis=1) - turns) == 0
    slowest = np.max([abs(sampled_controller(ti, td, one.z[:1]) * one.gains[0]) for one in sweeps], axis=0) + 1e-300
    return np.where(free & stable & (low > _ACTIVE / slowest), low, 0.0).max(axis=1, initial=0.0)


def margins(sweep: Sweep, unstable: int, kc: float, ti: float, td: float) -> Margins:
    """Of the sampled loop. The peak is the larger of its own, and that with a controller in continuous time."""
    loop, phase = _open_loop(sweep, np.sign(kc), ti, td)
    loop, turns = abs(kc) * loop, _crossings(phase)
    size, steps = np.log(abs(loop) + 1e-300), np.flatnonzero(turns)
    # Where each step meets the axis; where it does so many times, the meeting nearest to a gain of 1.
    rise = np.diff(phase)[steps]
    share = np.mod((np.pi - phase[steps]) * np.sign(rise) + 1e-9, 2 * np.pi) / np.maximum(abs(rise), 1e-300)
    share = np.where(abs(rise) > 2 * np.pi, abs(size[steps + 1]) < abs(size[steps]), share.clip(0, 1))
    met = np.exp(size[steps] + share * np.diff(size)[steps])
    smooth = kc * controller(ti, td, np.log(sweep.z)) * sweep.gains
    nearest = min(abs(1 + loop).min(), abs(1 + smooth).min(), abs(1 - met).min(initial=1.0))
    stable = unstable + 2 * turns[steps][met > 1].sum() == 0 and nearest > 0
    # Integral action of the wrong sign runs away, if too slowly for the circle to show it.
    stable &= ti == np.inf or loop[0].real * (-1) ** unstable > 0
    peak = 1 / nearest if stable else np.inf

    steps = np.flatnonzero(np.diff(size > 0))
    share = size[steps] / (size[steps] - size[steps + 1])
    angles, there = (values[steps] + share * np.diff(values)[steps] for values in (sweep.angles, phase))
    spare = np.mod(there + np.pi, 2 * np.pi)
    # With integral action, the meetings near the circle's start belong to no loop.
    low = met[(met > 1) & ((met < abs(loop[0]) / _ACTIVE**2) | (ti == np.inf))]
    return Margins(
        float(peak),
        float(1 / met[met <= 1].max(initial=1e-300)),
        float(1 / low.min(initial=np.inf)),
        float(np.degrees(np.minimum(spare, 2 * np.pi - spare).min(initial=np.pi))),
        float(angles.min(initial=np.pi)),
        float((spare / angles).min(initial=np.inf)),
    )
