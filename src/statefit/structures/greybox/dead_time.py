"""Each input's dead time, in whole samples, by the BIC of the equations themselves.

The guesses are those of the free state-space form, and the lags at which an input explains the errors. From the best
of them, the equations are fitted again at shorter and longer dead times for as long as their likelihood rises.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace
from itertools import islice

import numpy as np

from statefit.basics.arrays import Array
from statefit.cleaning.step_tests import moves_seldom
from statefit.data.record import Record
from statefit.likelihood.criteria import bic, penalty
from statefit.starts.onset import onset
from statefit.structures.greybox.guesses import exchanged
from statefit.structures.greybox.multistart import first_fit
from statefit.structures.greybox.problem import GROWTH, GreyBoxProblem, LocalOptimum
from statefit.structures.greybox.recording import Recording
from statefit.structures.greybox.samples import readings_of
from statefit.structures.statespace.starting.delay import LONGEST

PARAMETERS = 2  # that a dead time counts for: that there is one, and its length
_GAIN = 1.0  # in chi-squared: what a move must gain, to be more than the tolerance of two rough fits
_SHORTEST = 10  # rows of an experiment, below which the scan of the errors has none to spare for its lags
_EXCHANGES = 3  # pairs of lags that are tried in the other order
_SPAN = 3  # a record shows a dead time only if it is so many times as long


def likeliest_delay(
    problem: GreyBoxProblem, recording: Recording, fit: LocalOptimum, guess: Callable[[], list[Array]]
) -> tuple[Array, LocalOptimum]:
    """The dead times with the least BIC, and a rough fit that has them.

    `fit` is a rough fit to some rows of the `recording`, at its dead times. `guess` gives others to try, and is called
    only if that fit leaves room for them. More rows are taken for as long as a sample more or less fits as well.
    """
    data, used = recording.data, fit.objective.samples.rows
    longest = min(LONGEST, max(span.stop - span.start for span in data.spans) // _SPAN)
    first, stop = max(int(used[used >= 0].min()) - int(recording.delay.max()), 0), int(used.max()) + 1
    guesses = [np.minimum(each, longest) for each in _guesses(fit, recording.delay, longest, guess)]
    count = max(stop - first, (_SPAN + 1) * int(np.max([recording.delay, *guesses])))
    while True:
        first = max(min(first, len(data) - count), 0)
        trials = _DelayTrials(problem, recording, slice(first, min(first + count, len(data))), longest)
        delay = trials.best(fit, guesses)
        fit = trials.fits[tuple(delay)]
        if count >= len(data) or trials.decided(delay):
            return delay, fit
        recording, guesses, count = replace(recording, delay=delay), [], count * GROWTH


def _guesses(fit: LocalOptimum, delay: Array, longest: int, guess: Callable[[], list[Array]]) -> list[Array]:
    """Dead times to try beside `delay`. There are none if the errors of its fit show that no input acts later."""
    samples, p = fit.objective.samples, len(delay)
    stamped = np.flatnonzero(samples.rows >= 0)
    u, edges = samples.signals[stamped, :p], np.unique(stamped.searchsorted(samples.edges))
    if np.diff(edges).min() < _SHORTEST:
        return guess()
    z = np.column_stack([u - u.mean(axis=0), np.nan_to_num(fit.errors.e[stamped])])
    errors = Record(z / np.where(np.ptp(z, axis=0), z.std(axis=0), 1.0), p, edges)
    reach, floor = max(min(longest, len(errors) // _SPAN), 1), np.full(errors.outputs, 1e-6)
    lags = np.array([onset(errors, np.zeros(p, int), j, reach, floor, least=1) for j in range(p)])
    if lags.any():
        return [*guess(), delay + np.maximum(lags - 1, 0)]
    return guess() if any(map(moves_seldom, u.T)) else []  # one move is too few for the errors to show anything


class _DelayTrials:
    """Rough fits to the same `rows` of a recording, each with other dead times. Without `refit` the constants stay."""

    def __init__(
        self, problem: GreyBoxProblem, recording: Recording, rows: slice, longest: int, refit: bool = True
    ) -> None:
        self.refit, self.acting = refit, problem.equations.acting
        self.problem, self.recording, self.rows, self.longest = problem, recording, rows, longest
        self.readings = readings_of(recording.data.y[rows])
        self.margin = PARAMETERS * penalty(self.readings.mean())
        self.fits: dict[tuple[int, ...], LocalOptimum] = {}
        self.deviances: dict[tuple[int, ...], float] = {}

    def best(self, fit: LocalOptimum, guesses: list[Array]) -> Array:
        """The dead times with the least BIC, from those of the recording, which `fit` has, and from `guesses`."""
        delay = self.recording.delay
        self._try(delay, fit)
        for guess in guesses:
            if tuple(guess) not in self.fits:
                self._try(guess, fit, fresh=True)
        delay = self._descend(np.array(min(self.deviances, key=self.deviances.__getitem__)))
        if len(delay) > 1 and delay.any():
            delay = self._with_lags_exchanged(delay)
        for j in np.flatnonzero(delay).tolist():
            without = _with(delay, j, 0)
            self._near(without, delay)
            delay = min(without, delay, key=self._bic)
        return min(self.recording.delay, delay, key=self._bic)

    def decided(self, delay: Array) -> bool:
        """Whether a sample more or less, of any input, fits plainly worse."""
        others = (_with(delay, j, delay[j] + step) for j in self.acting for step in (-1, 1))
        least = self.deviances[tuple(delay)] + self.margin
        return all(
            self._near(other, delay) > least for other in others if 0 <= other.min() <= other.max() <= self.longest
        )

    def _with_lags_exchanged(self, delay: Array) -> Array:
        """The best of `delay` and the dead times that suit the plant with two of its lags in the other order.

        An input that enters between those lags then passes through the other one, which its dead time makes up for.
        """
        fit = self.fits[tuple(delay)]
        for values in islice(exchanged(self.problem, fit.plant.values), _EXCHANGES):
            start = replace(fit, errors=replace(fit.errors, plant=fit.plant._replace(values=values)))
            fixed = _DelayTrials(self.problem, self.recording, self.rows, self.longest, refit=False)
            fixed._try(delay, start)
            if not np.array_equal(other := fixed._descend(delay), delay):
                self._try(other, start, self.deviances[tuple(delay)])
                delay = self._descend(min(delay, other, key=lambda each: self.deviances[tuple(each)]))
        return delay

    def _bic(self, delay: Array) -> float:
        """The BIC at dead times that have been tried. Among more of them one fits by chance, so each has a prior that
        falls as one over its length."""
        late = delay[delay > 0]
        return bic(self.deviances[tuple(delay)], PARAMETERS * len(late), self.readings.mean()) + 2 * np.log(late).sum()

    def _descend(self, delay: Array) -> Array:
        """One input at a time, by steps that double while they gain and halve when they do not, until none moves."""
        before = np.empty(0)
        while not np.array_equal(delay, before):
            before = delay
            for j in self.acting:
                step = max(delay[j] // 8, 1)
                while step:
                    least = self.deviances[tuple(delay)] - _GAIN
                    others = (_with(delay, j, np.clip(delay[j] + move, 0, self.longest)) for move in (step, -step))
                    better = next((other for other in others if self._near(other, delay) < least), None)
                    delay, step = (delay, step // 2) if better is None else (better, 2 * step)
        return delay

    def _near(self, delay: Array, known: Array) -> float:
        """The deviance at `delay`, from the fit at the `known` dead times. One far above theirs is not exact."""
        if tuple(delay) not in self.deviances:
            self._try(delay, self.fits[tuple(known)], self.deviances[tuple(known)] + 2 * self.margin)
        return self.deviances[tuple(delay)]

    def _try(self, delay: Array, start: LocalOptimum, rival: float = np.inf, fresh: bool = False) -> None:
        """Fit from `start`, and if `fresh` from the user's guesses too, for as long as the `rival` is within reach."""
        problem = replace(self.problem, samples=replace(self.recording, delay=delay).samples_in(self.rows))
        fit, deviance = start, np.inf
        if problem.samples.counts.all() and problem.samples.readings > problem.unknowns:
            if self.refit:
                fit = problem.rough(start.plant, rival - problem.omitted(self.readings, start.errors.log_variance))
            else:
                fit = replace(start, errors=problem.errors(start.plant))
            if fresh:
                fit = min(fit, first_fit(problem), key=lambda each: each.cost)
            deviance = fit.cost + problem.omitted(self.readings, fit.errors.log_variance)
        if tuple(delay) not in self.deviances or deviance < self.deviances[tuple(delay)]:
            self.fits[tuple(delay)], self.deviances[tuple(delay)] = fit, deviance if np.isfinite(deviance) else np.inf


def _with(delay: Array, channel: int, lag: int) -> Array:
    changed = delay.copy()
    changed[channel] = lag
    return changed
