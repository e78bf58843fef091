"""The way of a grey-box fit: search on an excerpt, set spikes aside, polish on every row, drop needless noise."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from statefit.basics.arrays import Array
from statefit.structures.greybox.guesses import alike
from statefit.structures.greybox.misfit import Misfit, misfit
from statefit.structures.greybox.point import Point
from statefit.structures.greybox.problem import Fit, Problem
from statefit.structures.greybox.search import SAME, Search, equals, first_fit
from statefit.structures.greybox.spikes import spikes
from statefit.structures.greybox.spread import Spread

_EXCERPT = 1500  # rows on which the starts race
_GROWTH = 8  # each later stage has this many times the rows, so that it starts near its own optimum
_NEAR, _RIVALS = 12.0, 3  # so many optima, within this chi-squared of the best on the excerpt, go on to more rows
_ROUNDS = 6  # of finding spikes and fitting without them; each finds those about ten times smaller
_SETTLED = 0.02  # the share of the spikes that may still change, with no further fit


@dataclass(frozen=True)
class Found:
    """spread: the fit, with its errors. set_aside: a mask of the spikes. optima: rough fits, best first.

    doubtful: whether the search ran out of starts, with a best fit that looks unsound and was found only once.
    misfit: the pattern in the errors, if any. `spread` then allows for their correlation.
    """

    spread: Spread
    set_aside: Array
    optima: list[Fit]
    doubtful: bool
    misfit: Misfit | None


def fitted(problem: Problem, choose_noise: bool, correlated: bool) -> Found:
    """`correlated` is as for Spread."""
    rows, part = _EXCERPT, problem.excerpt(_EXCERPT)
    aside, fit = _without_spikes(part, first_fit(part), np.zeros(part.samples.y.shape, bool), Problem.rough)
    # Spikes may have misled the first fit.
    search = Search(part.without(aside), [fit, first_fit(part.without(aside))] if aside.any() else [fit])
    optima, judged = search.fits, part is problem and fit.cost < search.fits[0].cost + SAME
    while part is not problem:
        rivals = _distinct(equals(optima, _NEAR)) if rows == _EXCERPT else optima[:1]
        spiky, rows = spikes(part, optima[0].errors, aside).any(), rows * _GROWTH
        part = problem.excerpt(rows)
        aside = np.zeros(part.samples.y.shape, bool)
        if spiky:
            aside = spikes(part, part.errors(optima[0].plant), aside)
        if part is problem and len(rivals) == 1:
            break
        optima = sorted((part.without(aside).rough(each.plant) for each in rivals), key=lambda each: each.cost)
    fit = problem.without(aside).polished(optima[0].plant)
    if not judged:
        aside, fit = _without_spikes(problem, fit, aside, Problem.polished)
    spread = _quieter(problem.without(aside), Spread(fit)) if choose_noise else Spread(fit, correlated)
    missed = misfit(problem.without(aside), spread.fit, correlated)
    doubtful = not search.sound and search.agreeing == 1 < len(search.fits)
    return Found(Spread(spread.fit, True) if missed else spread, aside, optima, doubtful, missed)


def _distinct(fits: list[Fit]) -> list[Fit]:
    kept: list[Fit] = []
    for fit in fits:
        kept += [fit] * (not any(alike(fit.plant.values, other.plant.values) for other in kept))
    return kept[:_RIVALS]


def _without_spikes(
    problem: Problem, fit: Fit, aside: Array, refit: Callable[[Problem, Point], Fit]
) -> tuple[Array, Fit]:
    """`fit` is without the readings set `aside`, and so is the one returned."""
    for _ in range(_ROUNDS * bool(np.isfinite(fit.cost))):
        found = spikes(problem, fit.errors, aside)
        if np.count_nonzero(found != aside) <= _SETTLED * np.count_nonzero(aside):
            break
        aside, fit = found, refit(problem.without(found), fit.plant)
    return aside, fit


def _quieter(problem: Problem, spread: Spread) -> Spread:
    """Without the noise that Schwarz's criterion does not pay for.

    Standard errors pick the states. They understate a slow drift, so the likelihood has the last word.
    """
    needless, idle, fit = spread.needless(), spread.idle[: len(problem.disturbed)], spread.fit
    if count := np.count_nonzero(needless & ~idle):
        other = replace(problem, disturbed=problem.disturbed[~needless]).polished(fit.plant)
        if other.cost - fit.cost < count * np.log(problem.samples.readings):
            spread = Spread(other)
    return spread
