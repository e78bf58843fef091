"""The one score where no candidate is true: the log of the misfit to expect of a simulation of other rows.

On a measured plant the errors are far from white, and the BIC buys every parameter. One-step errors see only the
top octave, and a free run only the bottom one. So the misfit is taken over all octaves together.
"""

from __future__ import annotations

from dataclasses import replace
from itertools import pairwise

import numpy as np

from statefit.basics.arrays import Array
from statefit.cleaning.excitation import bandwidths
from statefit.cleaning.logs.signals import bridged
from statefit.cleaning.step_tests import seen_at_rest
from statefit.data.record import Record
from statefit.likelihood.criteria import CLOSE_ENOUGH, NEAR, excursions, optimism
from statefit.numerics.correlation import correlation_time
from statefit.structures.candidate import Candidate, Misfit, Simulator

ROWS = 25_000  # that are simulated
_TIE = 0.2  # of the misfit: candidates within this of the best are near ties
_OCTAVES = 0.3  # the weight of the misfits octave by octave, beside that of the whole
_FOLLOWED, _MISSED = 0.2, 0.5  # misfits within an octave: it is well explained, and it is hardly explained at all
_BLIND = 10.0  # the weight of missing an octave that another candidate follows, which nothing else makes up for
_RUNS_AWAY = 1e30  # in working units
_SLOW = 0.25  # the share of the parameters that slow errors can lead astray
_LOST = 1e3  # the misfit of a simulation that has run away


class Judge:
    """record: in working units, with no gaps in its inputs. at_rest: whether it is known to begin so.
    horizon: for an unstable plant, the length of the pieces that are simulated.
    """

    def __init__(self, record: Record, at_rest: bool | None, horizon: int | None = None) -> None:
        self._first, whole, record = record.liveliest(ROWS), len(record) <= ROWS, record.excerpt(ROWS)
        if at_rest is None:
            at_rest = all(seen_at_rest(y, record.u.T, record.edges) for y in record.y.T)
        # A free start could hide what a model makes of a step that is not repeated.
        self.at_rest = at_rest and whole and not horizon
        self.record = record.in_pieces(horizon) if horizon else record
        self.spread = spreads(record.y)
        self._alike = 1.0  # the least number of errors that count as one
        self._judged: list[Misfit] = []
        self._excursions = excursions(record.y)
        self.bandwidths = bandwidths(record.u)
        # An octave that no input reaches holds only the plant's harmonics, which no linear model should follow.
        steps = 2 ** np.arange(max(int(np.log2(np.diff(self.record.edges).max() / 4)), 1))
        self._steps = steps[(4 * steps * self.bandwidths.max(initial=0) >= 1) | (steps == steps[-1])]
        self._powers = self._octave_powers(record.y) + 1e-300

    def expect(self, simulator: Simulator) -> None:
        """Take what this one leaves for the disturbances. A fit that has followed those leaves quicker errors, which
        would understate what it gained by chance."""
        self._alike = correlation_time(self.errors(simulator)[0])

    def errors(self, simulator: Simulator) -> tuple[Array, Array]:
        """What a simulation leaves from the level and the first state that suit each experiment best; and from rest."""
        record, parts = self.record, []
        for start, stop in pairwise(record.edges):
            with np.errstate(all="ignore"):
                simulated = simulator.simulate(record.u[start:stop], None if self.at_rest else record.y[start:stop])
            if not (abs(simulated) < _RUNS_AWAY).all():
                return (lost := np.full(record.y.shape, _LOST)), lost
            if simulator.events is not None:
                simulated += simulator.events[self._first + start : self._first + stop]
            left = (record.y[start:stop] - simulated) / self.spread
            if not self.at_rest:
                left[: min(simulator.dead_time, (stop - start) // 4)] = np.nan
            left -= _means(left)
            free = None if self.at_rest else simulator.free_responses(stop - start) / self.spread[:, None]
            parts.append((left if free is None else _without_start(left.copy(), free), left))
        started, unstarted = (np.vstack(own) for own in zip(*parts, strict=True))
        return started.clip(-_LOST, _LOST), unstarted

    def _octave_powers(self, signals: Array) -> Array:
        """(octave, output): the mean square of second differences over 1, 2, 4, ... rows, which no drift reaches."""
        positions, powers = self.record.positions, []
        if self.record.gappy:  # of a slow sensor's readings, hardly any three are evenly spaced
            signals = bridged(signals)
        for step in self._steps:
            every = max(step // 4, 1)
            bends = signals[2 * step :: every] - 2 * signals[step:-step:every] + signals[: -2 * step : every]
            powers.append(_means(np.square(bends[positions[2 * step :: every] >= 2 * step])))
        return np.array(powers)

    def misfit(self, simulator: Simulator) -> Misfit:
        errors, unstarted = self.errors(simulator)
        whole = np.sqrt(_means(np.square(errors)) + CLOSE_ENOUGH**2).mean()
        # A start that was fitted to the slow errors may set the quick modes ringing.
        powers = [self._octave_powers(own * self.spread) for own in (errors, unstarted)]
        shares = np.minimum(*powers) / self._powers
        octaves = np.log(np.sqrt(shares + CLOSE_ENOUGH**2).mean(axis=1))
        if whole >= _LOST:  # errors that are held at their limit are smooth, yet follow no octave
            octaves[:] = np.log(_LOST)
        # Only the slow parameters gain from slow errors, unless those are known to be noise.
        alike = 1.0 if simulator.whitened else max(_SLOW * correlation_time(errors), self._alike)
        independent = np.isfinite(errors).sum() / alike
        each = optimism(independent, self._excursions * errors.shape[1] / simulator.looseness)
        return Misfit(float(whole), octaves, each * simulator.parameters)

    def score(self, simulator: Simulator) -> float:
        """In chi-squared, such that a near tie is as near as it is under the BIC."""
        return self._score(self.misfit(simulator))

    def _score(self, misfit: Misfit) -> float:
        blind = blindness(misfit, self._judged)
        expected = (1 - _OCTAVES) * (np.log(misfit.whole) + misfit.chance) + _OCTAVES * misfit.octaves.mean()
        return float(expected + _BLIND * blind) * NEAR / _TIE

    def scored(self, candidate: Candidate) -> Candidate:
        """With its misfit, and its score beside the candidates that were judged before it."""
        assert candidate.simulator is not None
        misfit = self.misfit(candidate.simulator)
        self._judged.append(misfit)
        return replace(candidate, score=self._score(misfit), misfit=misfit)

    def rescored(self, field: list[Candidate]) -> list[Candidate]:
        """Judged candidates, each with its score beside all the others."""
        return [replace(one, score=self._score(one.misfit)) for one in field if one.misfit]


def blindness(misfit: Misfit, others: list[Misfit]) -> float:
    """How far a candidate misses an octave that another follows well; zero unless it hardly explains any of that.

    A position loop's large moves are slow, and its crossover is quick. A fit that gives up the second for the first
    has the least misfit, and gives settings that make the loop unstable.
    """
    octaves = np.array([one.octaves for one in (misfit, *others)]).clip(np.log(_FOLLOWED), 0)
    return max(float((octaves[0] - octaves.min(axis=0)).max() - np.log(_MISSED / _FOLLOWED)), 0.0)


def spreads(y: Array) -> Array:
    """What each output's errors are measured by. One that is constant over these rows keeps its working unit."""
    spread = np.nanstd(y, axis=0)
    return np.where(spread > 1e-12, spread, 1.0)


def _means(values: Array) -> Array:
    """Of each column, over the rows that are no NaN; zero if there are none."""
    read = values == values
    return np.where(read, values, 0).sum(axis=0) / np.maximum(read.sum(axis=0), 1)


def _without_start(left: Array, free: Array) -> Array:
    """`free` is (time, outputs, states), for as many of the first rows as the free responses last."""
    rows, read = len(free), ~np.isnan(left)
    if not (abs(free) < _RUNS_AWAY).all():
        return left
    head = read[:rows]
    # The level was fitted to all rows. With the start it would have been another, by the mean of that.
    means = np.einsum("tik,ti->ik", free, head) / np.maximum(read.sum(axis=0), 1)[:, None]
    X = free[head]
    gram = X.T @ X - (means.T * read.sum(axis=0)) @ means
    sizes = np.linalg.norm(X, axis=0) + 1e-100
    start = np.linalg.lstsq(gram / np.outer(sizes, sizes), left[:rows][head] @ X / sizes, rcond=1e-13)[0] / sizes
    left[:rows] -= free @ start
    return left + means @ start
