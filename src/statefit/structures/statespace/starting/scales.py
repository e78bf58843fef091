"""The free state-space form where its time scales are too far apart for one window."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from statefit.basics.arrays import Array
from statefit.cleaning.control_law import smooth_inputs
from statefit.cleaning.study import Study
from statefit.data.info import Info, Lazy, OrderRow
from statefit.data.options import MOST_CHOSEN
from statefit.data.record import Record
from statefit.likelihood.criteria import bic, penalty
from statefit.likelihood.modal_errors import cost_per_row
from statefit.likelihood.refine import refine
from statefit.likelihood.sample_errors import SampleObjective
from statefit.starts.plant import Plant
from statefit.starts.scales import Scales, far_back
from statefit.structures.statespace.maximum import LikelihoodFit, parameters, work_per_sample
from statefit.structures.statespace.optimum import RefinedEstimate
from statefit.structures.statespace.problem import Problem
from statefit.summary.arx import Arx, significant
from statefit.summary.beyond import foretold_from_afar

_LAGS = 12  # of the bank's window: its slower filters and the predictor's own poles do the rest
_SCORED = 60_000  # rows on which orders are compared
_TUNINGS = 3  # each may bring out a mode that the one before could not resolve
_SLACK = 10  # chi-squared per parameter by which a subspace fit may trail the most likely one
_SPARE = 4  # states beyond the best order, among which a weak mode may lie
_LONG = 20_000  # rows: fewer hold too few periods of a mode that a window misses
_LIGHT = 0.05  # damping
_POLISH = 1e10  # multiply-adds for steps on the samples: a second or two


class Ranked:
    """The BIC of each order that was tried on a bank, and the best plant.

    needed: the best of the `orders` with all their states, of which the plant may have dropped the weakest modes.
    """

    def __init__(self, scales: Scales, orders: list[int], prunes: bool = True) -> None:
        self.scales, self.scores = scales, dict[int, float]()
        orders = [order for order in orders if order <= len(scales.singular_values)]
        for order in orders:  # in steps of an eighth, until several have gained nothing
            if self.scores and order > 8 + 1.25 * self.plant.order:
                break
            if order >= 1.125 * max(self.scores, default=0):
                self._try(scales.states(order))
        place = orders.index(self.plant.order)
        for order in sorted(set(orders[max(place - 1, 0) : place + 2]) - set(self.scores)):
            self._try(scales.states(order))
        self.needed = self.plant.order
        for states in scales.pruned(scales.states(self.needed + _SPARE)) if prunes else ():
            self._try(states)
            if states.shape[1] < self.plant.order:
                break

    @property
    def score(self) -> float:
        return self.scores[self.plant.order]

    def _try(self, states: Array) -> None:
        score = _score(self.scales.record, plant := self.scales.plant(states))
        if not self.scores or score < self.score:
            self.plant: Plant = plant
            self.states = states
        self.scores[plant.order] = min(score, self.scores.get(plant.order, np.inf))


def _score(record: Record, plant: Plant) -> float:
    """The BIC on a record with no gaps."""
    count = parameters(plant.order, record.inputs, record.outputs)
    return bic(len(record) * cost_per_row(record.excerpt(_SCORED), plant), count, len(record))


def _slack(found: Ranked) -> float:
    record = found.scales.record
    return _SLACK * parameters(found.plant.order, record.inputs, record.outputs)


def tuned(first: Scales, orders: list[int]) -> Ranked:
    """Rank the orders, tune the bank to the best one's predictor, and again until it holds that."""
    best = Ranked(first, orders, prunes=len(orders) > 1)
    for _ in range(_TUNINGS):
        if best.scales.holds(best.plant):
            break
        near = [order for order in orders if order >= 0.75 * best.plant.order] or orders[-1:]
        found = Ranked(first.tuned(best.plant), near, prunes=len(orders) > 1)
        # A tie goes to the tuned bank, whose damping has less bias.
        if found.score > best.score + _slack(best):
            break
        best = found
    return best


def remembers(study: Study) -> bool:
    """Whether the older half of the summary's window still tells something, so that more may lie beyond it."""
    windows = study.windows
    arx, older = Arx(windows, study.feedthrough), np.arange(windows.lags // 2 + 1, windows.lags + 1)
    sums = (arx.evidence(arx.entries(channel, older), summed=True) for channel in range(windows.width))
    return 2 * study.arx.lags > windows.lags or any(significant(*test, 1e-4 / windows.width) for test in sums)


def rings(problem: Problem) -> bool:
    """Whether a record with inputs is a long vibration test under a broad input, which may hide slower modes.

    Other slow plants are the process models' to find.
    """
    study = problem.study
    if study.filled is None or len(study.filled) < _LONG or not problem.options.free_to_choose:
        return False
    poles = np.linalg.eigvals((problem.subspace() if problem.given_order else problem.ranking.plant).A)
    s = np.log(poles[poles.imag > 0])
    if not (-s.real < _LIGHT * abs(s)).any() or study.feedback or smooth_inputs(study.windows).any():
        return False
    return foretold_from_afar(Arx(study.windows, study.feedthrough), study.filled)


def across_scales(problem: Problem, from_window: Callable[[], RefinedEstimate]) -> RefinedEstimate:
    """The fit from a bank of filters where it is likelier than that from a window; else the latter."""
    study, order, freedom = problem.study, problem.given_order, problem.freedom
    record, filled = study.record, study.filled
    if record is None or filled is None or study.mostly_imputed or study.arx.exact or not remembers(study):
        return from_window()
    first = far_back(filled, problem.feedthrough, max(_LAGS, -(-(order or 0) // filled.outputs)))
    if first is None or len(first.singular_values) < (order or 2):
        return from_window()
    best = tuned(first, [order] if order else list(range(2, MOST_CHOSEN + 1, 2)))
    steps = min(int(_POLISH / (len(record) * work_per_sample(record, best.plant.order))), 20)
    slack = _slack(best)
    # On a long record the other fit is dear, and is not finished where its start is far behind.
    hopeless = not steps and not order and _score(filled, problem.ranking.plant) > best.score + slack
    rival = None if hopeless and not freedom.poles.any else from_window()
    bar = _score(filled, rival.fit.plant) - penalty(len(record)) if rival else np.inf
    if rival and best.score > bar + slack * bool(steps):
        return rival
    objective = SampleObjective(record, robust=study.heavy and not study.coarse) if steps else SampleObjective(filled)
    fit = refine(objective, best.plant, replace(freedom, keep_basis=not steps), steps)
    if rival and not (_score(filled, fit.plant) < bar and freedom.poles.met(fit.plant.A)):
        return rival
    values, scores = best.scales.singular_values, best.scores
    table = tuple(OrderRow(n, float(values[n - 1]), scores[n] - best.score) for n in sorted(scores) if not order)
    found = RefinedEstimate(
        fit,
        LikelihoodFit(fit, 0, 0, 1, 0),
        Info(focus="prediction", orders=table, tails=fit.errors.tails),
        far_sighted=True,
    )
    return found if steps else replace(found, spread=Lazy(lambda: best.scales.uncertainty(best.states)))
