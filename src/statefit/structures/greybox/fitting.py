"""The way of a grey-box fit: search on an excerpt, set spikes aside, polish on every row, drop needless noise."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from statefit.basics.arrays import Array
from statefit.structures.greybox.guesses import alike
from statefit.structures.greybox.information import Information
from statefit.structures.greybox.misfit import Misfit, misfit
from statefit.structures.greybox.multistart import SAME, MultiStart, equals, first_fit
from statefit.structures.greybox.problem import GreyBoxProblem, LocalOptimum
from statefit.structures.greybox.spikes import spikes
from statefit.structures.greybox.unknowns import Unknowns

_EXCERPT = 1500  # rows on which the starts race
_GROWTH = 8  # each later stage has this many times the rows, so that it starts near its own optimum
_NEAR, _RIVALS = 12.0, 3  # so many optima, within this chi-squared of the best on the excerpt, go on to more rows
_ROUNDS = 6  # of finding spikes and fitting without them; each finds those about ten times smaller
_SETTLED = 0.02  # the share of the spikes that may still change, with no further fit


@dataclass(frozen=True)
class GreyBoxFit:
    """information: the fit, with its errors. set_aside: a mask of the spikes. optima: rough fits, best first.

    unconfirmed: whether the search ran out of starts, with a best fit that looks unsound and was found only once.
    misfit: the pattern in the errors, if any. `information` then allows for their correlation.
    """

    information: Information
    set_aside: Array
    optima: list[LocalOptimum]
    unconfirmed: bool
    misfit: Misfit | None


def fitted(problem: GreyBoxProblem, choose_noise: bool, correlated: bool) -> GreyBoxFit:
    """`correlated` is as for Information."""
    rows, part = _EXCERPT, problem.excerpt(_EXCERPT)
    aside, fit = _without_spikes(part, first_fit(part), np.zeros(part.samples.y.shape, bool), GreyBoxProblem.rough)
    # Spikes may have misled the first fit.
    search = MultiStart(part.without(aside), [fit, first_fit(part.without(aside))] if aside.any() else [fit])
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
        aside, fit = _without_spikes(problem, fit, aside, GreyBoxProblem.polished)
    information = _quieter(problem.without(aside), Information(fit)) if choose_noise else Information(fit, correlated)
    missed = misfit(problem.without(aside), information.fit, correlated)
    unconfirmed = not search.sound and search.agreeing == 1 < len(search.fits)
    return GreyBoxFit(Information(information.fit, True) if missed else information, aside, optima, unconfirmed, missed)


def _distinct(fits: list[LocalOptimum]) -> list[LocalOptimum]:
    kept: list[LocalOptimum] = []
    for fit in fits:
        kept += [fit] * (not any(alike(fit.plant.values, other.plant.values) for other in kept))
    return kept[:_RIVALS]


def _without_spikes(
    problem: GreyBoxProblem, fit: LocalOptimum, aside: Array, refit: Callable[[GreyBoxProblem, Unknowns], LocalOptimum]
) -> tuple[Array, LocalOptimum]:
    """`fit` is without the readings set `aside`, and so is the one returned."""
    for _ in range(_ROUNDS * bool(np.isfinite(fit.cost))):
        found = spikes(problem, fit.errors, aside)
        if np.count_nonzero(found != aside) <= _SETTLED * np.count_nonzero(aside):
            break
        aside, fit = found, refit(problem.without(found), fit.plant)
    return aside, fit


def _quieter(problem: GreyBoxProblem, information: Information) -> Information:
    """Without the noise that Schwarz's criterion does not pay for.

    Standard errors pick the states. They understate a slow drift, so the likelihood has the last word.
    """
    needless, idle, fit = information.needless(), information.idle[: len(problem.disturbed)], information.fit
    if count := np.count_nonzero(needless & ~idle):
        other = replace(problem, disturbed=problem.disturbed[~needless]).polished(fit.plant)
        if other.cost - fit.cost < count * np.log(problem.samples.readings):
            information = Information(other)
    return information
