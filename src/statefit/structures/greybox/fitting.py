"""The way of a grey-box fit: search on an excerpt, set spikes aside, polish on every row, drop needless noise."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from statefit.basics.arrays import Array
from statefit.structures.greybox.point import Point
from statefit.structures.greybox.problem import Fit, Problem
from statefit.structures.greybox.search import searched
from statefit.structures.greybox.spikes import spikes
from statefit.structures.greybox.spread import Spread

_EXCERPT = 1500  # rows on which the starts race
_GROWTH = 8  # each later stage has this many times the rows, so that it starts near its own optimum
_ROUNDS = 6  # of finding spikes and fitting without them; each finds those about ten times smaller
_SETTLED = 0.02  # the share of the spikes that may still change, with no further fit


@dataclass(frozen=True)
class Found:
    """spread: the fit, with its errors. set_aside: a mask of the spikes. starts: the search's fits, best first."""

    spread: Spread
    set_aside: Array
    starts: list[Fit]


def fitted(problem: Problem, choose_noise: bool) -> Found:
    pilot = problem.excerpt(_EXCERPT)
    starts = searched(pilot)
    aside, fit = _without_spikes(pilot, starts[0], np.zeros(pilot.samples.y.shape, bool), Problem.rough)
    if aside.any():  # they may have misled the search
        starts = searched(pilot.without(aside))
        fit = min(fit, starts[0], key=lambda each: each.cost)
    rows = _EXCERPT
    while pilot is not problem:
        rows *= _GROWTH
        spiky, pilot = aside.any(), problem.excerpt(rows)
        aside = np.zeros(pilot.samples.y.shape, bool)
        if spiky:
            aside = spikes(pilot, pilot.errors(fit.plant), aside)
        if pilot is not problem:
            aside, fit = _without_spikes(pilot, pilot.without(aside).rough(fit.plant), aside, Problem.rough)
    aside, fit = _without_spikes(problem, problem.without(aside).polished(fit.plant), aside, Problem.polished)
    spread = Spread(fit)
    return Found(_quieter(problem.without(aside), spread) if choose_noise else spread, aside, starts)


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
