"""One input's effect on the output: a few lags, perhaps an integrator and zeros, behind a dead time."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import lru_cache
from typing import TYPE_CHECKING, Any, Self

import numpy as np
from scipy.linalg import lapack

from statefit.basics.arrays import Array, frozen
from statefit.engine.screening import screen
from statefit.engine.term import Block, Carrier, Curve, Move, Unknown
from statefit.engine.tones.periodogram import peaks, periodogram
from statefit.model.curves.drive import Drive

if TYPE_CHECKING:
    from statefit.engine.fit import Fit
    from statefit.engine.hypothesis import Hypothesis
    from statefit.engine.record import OutputRecord

MOST_LAGS = 3
FASTEST = 0.02  # samples: a lag this short is over before the next reading
LONGEST_DEAD = 0.7  # of an experiment: the rest must be left to show the response
_LATEST = 7.0  # parameters that a dead time as long as the record costs
_SLOWEST = 100  # records: a lag this long is an integrator for any purpose


@dataclass(frozen=True)
class PathTerm(Carrier):
    """N(s) exp(-dead s) / (s^integrates D(s)) times an input, where N has `zeros` roots. Times are in samples.

    The coefficients of N are the weights of its columns, which are s^k / D(s) times the input.

    times: the terms of D's continued fraction (Routh's). D is stable exactly if they are positive, whether its
        lags are apart, repeated or a damped pair; and it loses a lag as the last goes to zero.
    dead_known: whether the dead time is held as it is.
    """

    kind = "path"

    input: int
    dead: float
    times: tuple[float, ...]
    zeros: int = 0
    integrates: bool = False
    dead_known: bool = False

    @classmethod
    def of(cls, input: int, dead: float, lags: Array | list, zeros: int = 0, integrates: bool = False) -> PathTerm:
        """From time constants, which may hold a complex pair. Zeros that the lags do not allow are dropped."""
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
        return self.dead + 4 * sum(self.times)

    def numerator(self, weights: Array) -> Array:
        """N, in ascending powers of s, from the weights of this path's columns."""
        tau = self.denominator[-1] ** (1 / max(len(self.times), 1))
        return weights * tau ** (np.arange(len(weights)) - float(self.integrates))

    def respond(self, record: OutputRecord, signal: Array, count: int | None = None) -> Array:
        """This path's columns, or the first `count` of its states, if `signal` were its input.

        Each experiment starts in balance with its first value.
        """
        return self._run(record, self.dead, signal, signal[record.edges[:-1]], record.edges, count or self.zeros + 1)

    def fall(self, record: OutputRecord, time: float, count: int, in_each_experiment: bool) -> Array:
        """The first `count` states when the input falls from 1 to 0 at this time, with no dead time."""
        edges = record.edges if in_each_experiment else record.edges[[0, -1]]
        return self._run(record, time, np.zeros(len(record)), np.ones(len(edges) - 1), edges, count)

    def _run(self, record: OutputRecord, dead: float, u: Array, before: Array, edges: Array, count: int) -> Array:
        from statefit.numerics.kernels.lags import respond

        out = np.empty((count, len(u)))
        respond(self.denominator, self.integrates, dead, u, before, edges, out, record.inputs.stamps)
        return out

    @property
    def shape(self) -> Hashable:
        return len(self.times), self.zeros, self.integrates

    def blocks(self, hypothesis: Hypothesis) -> tuple[Block, ...]:
        """None behind a curve on the output, whose column holds them."""
        return () if hypothesis.curves_on(None) else (self.block(hypothesis),)

    def block(self, hypothesis: Hypothesis) -> Block:
        return Block(_response, (self, hypothesis.curves_on(self.input)))

    def weights(self, fit: Fit) -> Array:
        """Those of its columns, wherever they are kept."""
        sensors: tuple[Any, ...] = fit.hypothesis.curves_on(None)
        return sensors[0].weights_within(self) if sensors else fit.weights_of(self)

    def drive(self, curves: tuple[Curve, ...]) -> Drive:
        drive = Drive(self.input)
        for curve in curves:
            drive = curve.acting(drive)
        return drive

    def driven(self, record: OutputRecord, curves: tuple[Curve, ...]) -> Array:
        """Its input, as these curves pass it on."""
        if not curves:
            return record.u[self.input]
        drive = self.drive(curves)
        start = next((curve.first_state for curve in curves if curve.first_state is not None), None)
        return record.columns(Block(_driven, (drive, self.times if drive.has_store else (), start)))[0]

    def load_block(self, time: float) -> Block:
        return Block(_load, (self.times, self.zeros, self.integrates, time))

    def load_shape(self, fit: Fit) -> Array:
        shapes, weights = self.fall(fit.record, 0.0, self.zeros + 1, False), self.weights(fit)
        shapes[0] -= shapes[0, 0]
        return weights @ shapes if weights.any() else shapes[0]

    def unknowns(self, hypothesis: Hypothesis, span: float) -> list[Unknown]:
        times = [Unknown(time, time, max(FASTEST, time / 5), _SLOWEST * span) for time in self.times]
        if self.dead_known:
            return times
        return [Unknown(self.dead, min(0.5 + sum(self.times) / 2, span / 20), 0.0, LONGEST_DEAD * span), *times]

    def at(self, values: Sequence[float]) -> Self:
        dead, *times = (self.dead, *values) if self.dead_known else values
        return type(self)(self.input, dead, tuple(times), self.zeros, self.integrates, self.dead_known)

    def surcharge(self, fit: Fit) -> float:
        """A zero and an integrator cost a little more, since each can stand in for a trend or a jump. So does a dead
        time that is much of the record: among so many, one follows any slow disturbance by chance."""
        late = _LATEST * self.dead / fit.record.span
        return self.zeros * (1 + self.integrates) / 3 + self.integrates / 2 + late

    def neighbours(self, fit: Fit) -> Iterator[Move]:
        for path in self.reshaped(fit):
            yield Move(fit.hypothesis.with_path(fit.constraints.with_known_dead_time(path)), self.input)
        yield Move(fit.hypothesis.without(self), self.input)
        if later := self._of_later_input(fit):
            yield Move(fit.hypothesis.without(self).with_path(later), None)

    def _of_later_input(self, fit: Fit) -> PathTerm | None:
        """The same response as that to the last other input which began to move within this dead time.

        Where inputs are stepped alike, one after another, an early one follows a later one's response just as well.
        """
        begins = {j: int(rows[0]) for j, rows in fit.record.inputs.few_moves.items() if len(rows)}
        if self.dead_known or self.input not in begins:
            return None
        waits = {j: row - begins[self.input] for j, row in begins.items() if j in fit.constraints.inputs}
        wait, j = max((wait, j) for j, wait in waits.items() if wait < self.dead + 1)
        return fit.constraints.conformed(replace(self, input=j, dead=max(self.dead - wait, 0.0))) if wait > 0 else None

    @classmethod
    def additions(cls, fit: Fit, enough: float) -> Iterator[Move]:
        """For each input that has no path, the lag that promises most: one like another input's, or a prompt one.

        A scan of all dead times misses a weak path from a slow input, for some dead time always does better by chance.
        """
        hypothesis, record, known = fit.hypothesis, fit.record, fit.constraints
        shapes = [(path.dead, sum(path.times) or 1.0) for path in hypothesis.paths]
        shapes += [(0.3, lag) for lag in np.geomspace(1, record.span / 8, 4).tolist()]
        for j in known.inputs:
            if hypothesis.paths and not hypothesis.path(j):
                paths = [known.conformed(cls(j, dead, (lag,))) for dead, lag in shapes]
                gains = screen(fit, [path.respond(record, record.u[j]) for path in paths])
                if max(gains) > enough / 2:  # the other paths have bent to make up for it
                    yield Move(hypothesis.adding(paths[int(np.argmax(gains))]), None)

    def reshaped(self, fit: Fit) -> Iterator[PathTerm]:
        """The paths with one part more or less, each started near this one."""
        yield from (replace(self, zeros=zeros) for zeros in (self.zeros - 1, self.zeros + 1) if 0 <= zeros < self.order)
        if self.order > 1 and not self.zeros and len(fit.constraints.inputs) > 1:
            yield replace(self, zeros=1, dead=0.6 * self.dead)  # dead time may stand in for an inverse response
        yield from self._with_one_lag_more()
        yield from self._with_one_lag_less()
        j, lags, span = self.input, self.lags, fit.record.span
        if self.integrates and len(lags) < MOST_LAGS:
            yield PathTerm.of(j, self.dead, [*lags, span / 3], self.zeros)
        if not self.integrates and lags[0].imag == 0 and (lags[0].real > span / 20 or fit.constraints.integrators):
            yield PathTerm.of(j, self.dead, lags[1:], self.zeros, True)
        if fit.constraints.lags in (None, MOST_LAGS) and not lags.imag.any():
            for pair in self._resonances(fit):
                yield PathTerm.of(j, self.dead, [*lags[:1], *pair], MOST_LAGS - 1, self.integrates)

    def _resonances(self, fit: Fit) -> Iterator[Array]:
        """The lags of a lightly damped pair that may explain what a fit leaves."""
        record, scan = fit.record, fit.record.inputs.scans[self.input]
        left, drifting = record.where_read(fit.residual), bool(fit.hypothesis.noise.order)
        if self.integrates:  # a position hides a quick mode, which shows in its speed
            left, drifting = np.diff(left, append=np.nan), True
        yield scan.best(left, ("ring",), drifting, self.dead)[0][1].lags
        if self.integrates:  # the scan sees only the first rows, or their means, and a sweep may reach the mode late
            rows = np.flatnonzero(fit.counted)
            for frequency in peaks(periodogram(fit.errors[rows], rows, len(record)), len(record), 20, np.zeros(0), 1):
                yield (0.05 + np.array([1j, -1j])) / (2 * np.pi * frequency)

    def _with_one_lag_more(self) -> Iterator[PathTerm]:
        j, dead, lags = self.input, self.dead, self.lags
        if len(lags) == MOST_LAGS:
            return
        shortest = abs(lags[-1]) if len(lags) else 2.0
        # A lag that was missing has been standing in the dead time, or in another lag.
        small = min(max(dead / 2, shortest / 8), shortest / 2)
        yield PathTerm.of(j, max(dead - small, 0.3 * dead), [*lags, small], self.zeros, self.integrates)
        if len(lags):
            yield PathTerm.of(j, dead, [*lags, shortest / 2], self.zeros + 1, self.integrates)

    def _with_one_lag_less(self) -> Iterator[PathTerm]:
        j, dead, zeros, integrates, lags = self.input, self.dead, self.zeros, self.integrates, self.lags
        if self.order < 2 or not len(lags):
            return
        real = lags.imag == 0
        if not real.all():  # a pair becomes one lag, or goes
            size = abs(lags[~real][0])
            yield PathTerm.of(j, dead + size / 2, [*lags[real], size], max(zeros - 1, 0), integrates)
            if real.any() or integrates:
                yield PathTerm.of(j, dead, lags[real], 0, integrates)
        if zeros:  # a lag may be cancelling one
            yield from (PathTerm.of(j, dead, np.delete(lags, k), zeros - 1, integrates) for k in np.flatnonzero(real))
        if real[-1]:
            yield PathTerm.of(j, dead + lags[-1].real, lags[:-1], zeros, integrates)

    def retimed(self, factor: float, time_of: Callable[[float], float]) -> Self:
        return replace(self, dead=self.dead * factor, times=tuple(time * factor for time in self.times))


def _response(record: OutputRecord, path: PathTerm, curves: tuple[Curve, ...]) -> Array:
    return path.respond(record, path.driven(record, curves))


def _driven(record: OutputRecord, drive: Drive, times: tuple[float, ...], start: float | None) -> Array:
    return drive.run(record.u, record.edges, _lags(times), start)


def _load(record: OutputRecord, times: tuple[float, ...], zeros: int, integrates: bool, time: float) -> Array:
    return PathTerm(0, 0.0, times, zeros, integrates).fall(record, time, zeros + 1, in_each_experiment=False)


@lru_cache(256)
def _lags(times: tuple[float, ...]) -> Array:
    a, count = PathTerm(0, 0.0, times).denominator, len(times)
    if count < 2:
        return frozen(a[1:])
    companion = np.eye(count, k=-1)
    companion[0] = -a[1:]
    real, imaginary, *_ = lapack.dgeev(companion, compute_vl=False, compute_vr=False)  # NumPy's checks cost thrice this
    lags = -real - 1j * imaginary if imaginary.any() else -real
    return frozen(lags[np.argsort(-abs(lags), kind="stable")])
