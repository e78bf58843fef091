"""The whole search, from measured lines to the best fit."""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np

from statefit.frequency.building import correlation_length
from statefit.frequency.form import Form
from statefit.frequency.freedom import PoleLimits
from statefit.frequency.noise import LineNoise, level
from statefit.frequency.objective import FormFit, Lines, ResponseErrors
from statefit.frequency.search.growing import grown, with_order
from statefit.frequency.search.simplifying import MOVES, blunted, rank_one, simplified
from statefit.frequency.search.starts import longest_delay
from statefit.frequency.search.trials import Trials

MOST_POLES = 100
_WHITE = 1.5  # a correlation length, in lines, below which the errors hold nothing more for a pole to explain
_PLAINLY = 0.25  # the score, for each reading, that each unstable pole must gain: a quarter off the errors' variance


@dataclass(frozen=True)
class Outcome:
    """The best fit, and what the search saw on the way.

    scores: the best at each order. chose_unstable: whether unstable poles won without the user's leave.
    at_limit: whether the order would have risen further.
    """

    fit: FormFit
    lines: Lines
    scores: dict[int, float]
    chose_unstable: bool
    at_limit: bool


def most_poles(lines: Lines) -> int:
    """The order at which half of the readings are used up, or the limit."""
    channels = len(lines.values)
    return min(MOST_POLES, max(len(lines.s) * channels // (channels + 1), 3))


def search(lines: Lines, noise: LineNoise, blank: Form, order: int | None, stable: bool | None) -> Outcome:
    """`blank` has no poles, and says which dead times are to be found."""
    weights = np.sqrt(noise.used / noise.variance)
    trials = Trials(lines, PoleLimits(lines.s, stable is not False), most_poles(lines), longest_delay(lines, weights))
    empty = _no_model(lines, noise, blank)
    fit = grown(trials, empty)
    if stable is None and (found := _unstable(trials, fit, empty)):
        trials, fit = found
    fit = simplified(trials, fit, MOVES)
    at_limit = fit.plant.order > 0.9 * trials.most
    if order is not None:
        fit = _of_order(replace(trials, order=order), fit)
    last = replace(trials, scores={})
    fit = blunted(last, last.fitted(fit.plant, _with_peaks(fit), 10, tolerance=0.01))
    return Outcome(fit, lines, trials.scores, stable is None and fit.plant.unstable, at_limit and order is None)


def _with_peaks(fit: FormFit) -> FormFit:
    """The fit with the model's own peaks in the noise's |H|^2, which as a median of three lines had cut them off."""
    shapes = fit.noise.shapes.copy()
    shapes[:, 0] = np.maximum(shapes[:, 0], np.square(abs(fit.coefficients @ fit.terms)))
    return replace(fit, noise=replace(fit.noise, shapes=shapes))


def _no_model(lines: Lines, noise: LineNoise, blank: Form) -> FormFit:
    """Where the search starts: all of the response is still to be explained, so errors count relative to it."""
    amounts = noise.amounts + 0.01 * np.eye(1, noise.amounts.shape[1])
    fit = ResponseErrors(lines, noise, np.sqrt(noise.used / noise.variance)).errors(blank)
    return replace(fit, residual=np.sqrt(level(lines.values)) + 0j, noise=replace(noise, amounts=amounts, tails=8.0))


def _unstable(trials: Trials, stable: FormFit, empty: FormFit) -> tuple[Trials, FormFit] | None:
    """The best fit with its poles let free, if that is plainly better than the `stable` one."""
    if correlation_length(stable) < _WHITE and not trials.cheap(stable):
        return None
    free = replace(trials, freedom=PoleLimits(trials.lines.s, False), scores={})

    def gain(fit: FormFit) -> float:
        """Over what its unstable poles must gain."""
        count = max(int((fit.plant.poles.real > 0).sum()), 1)
        toll = count * 2 * _PLAINLY * trials.lines.values.size + 10 * trials.per_parameter
        return (trials.score(stable) - free.score(fit)) / toll

    form = stable.plant.with_poles(np.append(stable.plant.poles, -0.1 + 0.1j))
    form = free.relocated(replace(form, delays=form.delays * ~form.delayed), stable, 2)
    if not form.unstable or not gain(free.fitted(form, stable, 2)) > 0.5:
        return None
    fit = grown(free, empty)
    # A pole far above the band shows only as a slope, which says nothing of its side.
    seen = (abs(fit.plant.poles[fit.plant.poles.real > 0]) < 2).any()
    return (free, fit) if seen and gain(fit) > 1 else None


def _of_order(trials: Trials, fit: FormFit) -> FormFit:
    """The best fit with just as many states as the user asked for."""
    assert trials.order
    if fit.plant.order != trials.order:
        fit = with_order(trials, fit, trials.order)
    if form := next(rank_one(trials, fit), None):
        fit = trials.fitted(form, fit, 10)
    return simplified(trials, fit, MOVES)
