"""A grey-box fit: search an excerpt, find spikes and dead times, polish on every row, drop needless noise."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from statefit.basics.arrays import Array
from statefit.likelihood.criteria import penalty
from statefit.structures.greybox.dead_time import likeliest_delay
from statefit.structures.greybox.guesses import alike
from statefit.structures.greybox.information import Information
from statefit.structures.greybox.misfit import ErrorPattern, misfit
from statefit.structures.greybox.multistart import SAME, MultiStart, equals, first_fit
from statefit.structures.greybox.problem import GROWTH, GreyBoxProblem, LocalOptimum
from statefit.structures.greybox.recording import Recording
from statefit.structures.greybox.spikes import spikes
from statefit.structures.greybox.unknowns import Unknowns

_EXCERPT = 1500  # rows on which the starts race
_SAME_TERMS = 1e-3  # the share of a term's variance by which it may still change, with no further fit
_DELAY_ROUNDS = 3  # of choosing the dead times and searching anew
_NEAR, _RIVALS = 12.0, 3  # so many optima, within this chi-squared of the best on the excerpt, go on to more rows
_ROUNDS = 6  # of finding spikes and fitting without them; each finds those about ten times smaller
_SETTLED = 0.02  # the share of the spikes that may still change, with no further fit


@dataclass(frozen=True)
class GreyBoxFit:
    """All that a fit found.

    problem: with the samples at the dead times of `recording`, and with the spikes, of which `set_aside` is a mask.
    information: the optimum, with its errors. optima: the rough fits that led to it, best first.
    unconfirmed: whether the search ran out of starts, with a best fit that looks unsound and was found only once.
    misfit: the pattern in the errors, if any. `information` then allows for their correlation.
    """

    problem: GreyBoxProblem
    recording: Recording
    set_aside: Array
    information: Information
    optima: list[LocalOptimum]
    unconfirmed: bool
    misfit: ErrorPattern | None

    @property
    def spikes(self) -> tuple[Array, Array]:
        """The row of the data, and the output, of each reading that was set aside.

        A long burst that was kept out of a term leaves an outage, whose rows the fit never saw. It counts too.
        """
        used, wild = self.problem.samples.rows, np.isnan(self.recording.trusted) & ~np.isnan(self.recording.data.y)
        wild[used[used >= 0]] = self.set_aside[used >= 0]
        rows, outputs = np.nonzero(wild)
        return rows, outputs


def fitted(
    problem: GreyBoxProblem,
    recording: Recording,
    choose_noise: bool,
    correlated: bool,
    guess_delays: Callable[[], list[Array]] | None,
) -> GreyBoxFit:
    """The optimum of a `problem`, whose samples are those of the `recording`.

    choose_noise: whether states lose a noise that they do not need. correlated: as for `Information`.
    guess_delays: gives dead times to try; None if they are known.

    Terms that take readings depend on the spikes and the noise that a fit finds, so it is repeated until they settle.
    """
    found = _fitted(problem, recording, choose_noise, correlated, guess_delays)
    for _ in range(_ROUNDS if problem.equations.fed_back else 0):
        optimum = found.information.fit.plant
        recording = replace(found.recording.distrusting(*found.spikes), noise=np.sqrt(optimum.sensor))
        samples, used = recording.samples(), found.problem.samples.signals
        same = used.shape == samples.signals.shape
        if same and (np.square(samples.signals - used).mean(axis=0) <= _SAME_TERMS * used.var(axis=0)).all():
            break
        found = _fitted(replace(problem, samples=samples), recording, choose_noise, correlated, guess_delays)
    return found


def _fitted(
    problem: GreyBoxProblem,
    recording: Recording,
    choose_noise: bool,
    correlated: bool,
    guess_delays: Callable[[], list[Array]] | None,
) -> GreyBoxFit:
    part = problem.excerpt(_EXCERPT)
    aside, fit, search = _searched(part, first_fit(part))
    for _ in range(_DELAY_ROUNDS if guess_delays else 0):
        assert guess_delays
        delay, moved = likeliest_delay(problem, recording.without(*_in_data(part, aside)), search.fits[0], guess_delays)
        if np.array_equal(delay, recording.delay):
            break
        # Other dead times may show other spikes and another optimum, and those in turn other dead times.
        recording = replace(recording, delay=delay)
        problem = replace(problem, samples=recording.samples())
        part = problem.excerpt(_EXCERPT)
        aside, fit, search = _searched(part, part.rough(moved.plant))
    optima, aside = _on_more_rows(problem, part, search.fits, aside)
    spikes_known = part is problem and fit.cost < search.fits[0].cost + SAME
    fit = problem.without(aside).polished(optima[0].plant)
    if not spikes_known:
        aside, fit = _without_spikes(problem, fit, aside, GreyBoxProblem.polished)
    sound = problem.without(aside)
    information = _without_needless_noise(sound, Information(fit)) if choose_noise else Information(fit, correlated)
    if missed := misfit(sound, information.fit, correlated):
        information = Information(information.fit, correlated=True)
    unconfirmed = not search.sound and search.agreeing == 1 and len(search.fits) > 1
    return GreyBoxFit(problem, recording, aside, information, optima, unconfirmed, missed)


def _searched(part: GreyBoxProblem, first: LocalOptimum) -> tuple[Array, LocalOptimum, MultiStart]:
    """The spikes that the `first` fit shows, that fit without them, and the search from it and from other starts."""
    aside, fit = _without_spikes(part, first, np.zeros(part.samples.y.shape, bool), GreyBoxProblem.rough)
    sound, starts = part.without(aside), [fit]
    if aside.any():  # they may have misled the first fit
        starts.append(first_fit(sound))
    return aside, fit, MultiStart(sound, starts)


def _on_more_rows(
    problem: GreyBoxProblem, part: GreyBoxProblem, optima: list[LocalOptimum], aside: Array
) -> tuple[list[LocalOptimum], Array]:
    """The `optima` of an excerpt, carried on over ever longer ones; and a mask of the whole problem's spikes."""
    rows = _EXCERPT
    while part is not problem:
        rivals = _distinct(equals(optima, _NEAR)) if rows == _EXCERPT else optima[:1]
        spiky, rows = spikes(part, optima[0].errors, aside).any(), rows * GROWTH
        part = problem.excerpt(rows)
        aside = np.zeros(part.samples.y.shape, bool)
        if spiky:
            aside = spikes(part, part.errors(optima[0].plant), aside)
        if part is problem and len(rivals) == 1:
            break
        optima = sorted((part.without(aside).rough(each.plant) for each in rivals), key=lambda each: each.cost)
    return optima, aside


def _in_data(problem: GreyBoxProblem, readings: Array) -> tuple[Array, Array]:
    """The row of the data, and the output, of each reading of a mask over the problem's samples."""
    moments, outputs = np.nonzero(readings)
    return problem.samples.rows[moments], outputs


def _distinct(fits: list[LocalOptimum]) -> list[LocalOptimum]:
    kept: list[LocalOptimum] = []
    for fit in fits:
        if not any(alike(fit.plant.values, other.plant.values) for other in kept):
            kept.append(fit)
    return kept[:_RIVALS]


def _without_spikes(
    problem: GreyBoxProblem, fit: LocalOptimum, aside: Array, refit: Callable[[GreyBoxProblem, Unknowns], LocalOptimum]
) -> tuple[Array, LocalOptimum]:
    """`fit` is without the readings set `aside`, and so is the one returned."""
    for _ in range(_ROUNDS if np.isfinite(fit.cost) else 0):
        found = spikes(problem, fit.errors, aside)
        if np.count_nonzero(found != aside) <= _SETTLED * np.count_nonzero(aside):
            break
        aside, fit = found, refit(problem.without(found), fit.plant)
    return aside, fit


def _without_needless_noise(problem: GreyBoxProblem, information: Information) -> Information:
    """Without the noise that the BIC does not pay for.

    Standard errors pick the states. They understate a slow drift, so the likelihood has the last word.
    """
    needless, idle, fit = information.needless(), information.idle[: len(problem.disturbed)], information.fit
    if count := np.count_nonzero(needless & ~idle):
        other = replace(problem, disturbed=problem.disturbed[~needless]).polished(fit.plant)
        if other.cost - fit.cost < count * penalty(problem.samples.counts.mean()):
            information = Information(other)
    return information
