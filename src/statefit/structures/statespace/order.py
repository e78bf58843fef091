"""The choice of order by the Bayesian information criterion."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from statefit.cleaning.study import Study
from statefit.data.info import OrderRow
from statefit.data.options import MOST_CHOSEN
from statefit.likelihood.criteria import penalty
from statefit.likelihood.refine import Objective, refine
from statefit.likelihood.sample_errors import SampleObjective
from statefit.likelihood.window_errors import WindowObjective
from statefit.numerics.linalg import log_det
from statefit.starts.plant import Plant
from statefit.starts.pruning import with_one_mode_less
from statefit.structures.statespace.maximum import (
    affordable,
    excess_of,
    harmless,
    memory,
    parameters,
    too_large,
    work_per_sample,
)
from statefit.structures.statespace.starting.slow_sensors import best_start
from statefit.structures.statespace.structure import Freedom
from statefit.summary.arx import Arx
from statefit.summary.windows import summarise
from statefit.transforms.wide import MOST_OUTPUTS

_WORTH = 0.05  # of the errors' variance: what a state must gain there
_DROPS = 3  # modes that are tried, since the cost before refinement tells only roughly which is missed least
_UNSETTLED = 0.1  # of the errors' variance: what a fit may yet regain after a few steps from a poor start
_PLAIN = 20  # times its penalty: a state that gains this much is there, whatever a refinement may make of the rest
_TRIED = 3  # steps that an order has to show that it could fit
_CLIMB = 9  # the orders above the least that are tried on the samples alone, where each is dear


@dataclass(frozen=True)
class Ranking:
    """The criterion of each order that was tried, and the best plant found for the best of them.

    decisive: its last state gains far more than it costs. A plant that is linear and of that order gives such a
        cliff. With any other, the gains just fade until the criterion calls a halt.
    misfits: no order fits, so the orders were not refined to tell them apart.
    """

    scores: dict[int, float]
    plant: Plant
    decisive: bool
    misfits: bool = False


def order_table(study: Study, scores: dict[int, float]) -> tuple[OrderRow, ...]:
    values, least = study.states.singular_values, min(scores.values())
    return tuple(
        OrderRow(order, float(values[order - 1]) if order <= len(values) else 0.0, float(score - least))
        for order, score in sorted(scores.items())
    )


def rank_orders(
    study: Study, freedom: Freedom, most: int = MOST_CHOSEN, sparing: bool = True, tentative: bool = False
) -> Ranking:
    """Score the subspace model of each order, then refine those around the best until neither side gains.

    Unless `sparing`, a state need only gain more than chance would, which is less than the criterion asks.
    A `tentative` ranking is of use only if some order fits.
    """
    orders = _Orders(study, freedom, most, sparing)
    if study.mostly_imputed:
        return orders.climb()
    rough = orders.scan()
    best = min(rough, key=rough.__getitem__)
    if tentative and (plant := orders.all_lack_fit(best)):
        return Ranking(rough, plant, False, True)
    if orders.move_to_samples(best):
        rough = {}
    refined = orders.walk(best)
    best = min(refined, key=refined.__getitem__)
    decisive = best == orders.least or refined.get(best - 1, -np.inf) - refined[best] > 4 * orders.state_penalty
    scores = {order: max(value, refined[best] + 1e-6) for order, value in rough.items()} | refined
    # A state may fit no more than the aftermath of a few huge disturbances. Then the cliff is just below it.
    if (
        not decisive
        and study.trimmed
        and _past_cliff(scores, best, orders.state_penalty)
        and (trimmed := study.trimmed.get())
    ):
        without = rank_orders(replace(study, windows=trimmed, trimmed=None), freedom, best, sparing)
        if without.decisive and without.plant.order < best:
            return without
    return Ranking(scores, orders.plants[best], decisive and not study.coarse)


def _past_cliff(scores: dict[int, float], best: int, state_penalty: float) -> bool:
    """Whether one of the two orders below the best gains many times what all those above it do."""
    return any(
        scores[n - 1] - scores[n] > _PLAIN * max(scores[n] - scores[best], state_penalty)
        for n in (best - 1, best - 2)
        if n in scores and n - 1 in scores
    )


class _Orders:
    """Scores orders from `least` to `most` on one objective, and keeps the best plant of each."""

    def __init__(self, study: Study, freedom: Freedom, most: int, sparing: bool) -> None:
        windows = study.windows
        self.study, self.freedom, self.sparing, self.count = study, freedom, sparing, windows.count
        self.per_state = parameters(1, windows.inputs, windows.outputs)
        most = min(most, len(study.states.singular_values), int(self.count * windows.outputs / (4 * self.per_state)))
        if study.coarse:  # more states would go on the pattern of its steps
            most = min(most, 4 + 2 * windows.outputs)
        self.least = max(freedom.poles.integrators, 1)
        self.most, self.lags = max(most, self.least), min(windows.lags, max(study.arx.lags + 4, 12))
        self.objective: Objective[Any] = WindowObjective(windows.shortened(self.lags))
        self.plants: dict[int, Plant] = {}
        self.costs: dict[int, float] = {}
        self._criteria: dict[int, float] = {}

    @property
    def state_penalty(self) -> float:
        """What a state must gain, in chi-squared."""
        return float(self.per_state * (penalty(self.count) if self.sparing else 3))

    def score(self, order: int, steps: int) -> float:
        """The criterion after so many steps."""
        study = self.study
        start = self.plants.get(order) or study.states.plant(order)
        if steps and study.narrow_band:
            field = [start, *(one for plant in study.starts(order) for one in (plant, plant._replace(K=0 * plant.K)))]
            start = min(field, key=self._cost_of)
        return self._score_from(start, steps)

    def _cost_of(self, start: Plant) -> float:
        return np.nan_to_num(refine(self.objective, start, self.freedom, 0).cost, nan=np.inf)

    def _score_from(self, start: Plant, steps: int) -> float:
        study, objective, order = self.study, self.objective, start.order
        freedom = self.freedom if steps else Freedom(self.freedom.feedthrough)
        fit = refine(objective, start, freedom, steps, 0.1 * self.state_penalty / (order * self.per_state))
        self.plants[order], self.costs[order] = fit.plant, fit.cost
        on_summary = isinstance(objective, WindowObjective)
        cost = study.arx.deviance(fit.plant.root) / study.inflation if on_summary else fit.cost
        self._criteria[order] = float(np.nan_to_num(cost, nan=np.inf)) + order * self.state_penalty
        return self._criteria[order]

    def scan(self) -> dict[int, float]:
        """The subspace models' scores, upwards until no higher order can win."""
        floor = self.study.arx.deviance(self.study.arx.root) / self.study.inflation
        order, scores = self.least, {}
        while order <= self.most:
            scores[order] = self.score(order, 0)
            best = min(scores, key=scores.__getitem__)
            if order > best and (floor + order * self.state_penalty > scores[best] or order > 2 * best + 6):
                break
            order += 1 + order // 16
        return scores

    def all_lack_fit(self, best: int) -> Plant | None:
        """The plant with a mode more than the best of the scan, if even that cannot catch up with the regression."""
        study, order = self.study, min(best + 2, self.most)
        if study.filled is None or study.arx.exact or not too_large(self._excess(best), self._spare(best)):
            return None
        # The regression can fit each huge disturbance's own aftermath, which is no evidence against a model.
        windows = ((study.trimmed and study.trimmed.get()) or study.windows).shortened(self.lags)
        objective: Objective[Any] = WindowObjective(windows)
        rows, spare = windows.count, self._spare(order)
        # A window is unfair to a long memory. That is no excuse where the errors are not Gaussian either.
        if not study.heavy and memory(self.plants[best], self.lags)[-1] > harmless(study) / 2:
            part = affordable(study.filled, best, 2e8)
            objective, windows, rows = SampleObjective(part), summarise(part, self.lags), len(part)
        bar = rows * log_det(Arx(windows, study.feedthrough).root) + spare / 2
        plant = refine(
            objective, self.plants.get(order) or study.states.plant(order), self.freedom, _TRIED, 0.3, rival=bar
        ).plant
        return plant if too_large(excess_of(windows, study, plant), spare) else None

    def _excess(self, order: int) -> float:
        return excess_of(self.study.windows.shortened(self.lags), self.study, self.plants[order])

    def _spare(self, order: int) -> int:
        """How many more parameters the high-order ARX model has."""
        return self.lags * self.study.windows.outputs * self.study.windows.width - order * self.per_state

    def move_to_samples(self, best: int) -> bool:
        """Score on the samples from now on, if the summary may mislead and they are affordable."""
        study = self.study
        doubtful = memory(self.plants[best], self.lags)[-1] > 0.1 or study.inflation > 1.3 or study.narrow_band
        if study.record is None or not doubtful or study.arx.exact:
            return False
        part = affordable(study.record, best + 1, 2e8)
        if len(part) < min(len(study.record), 20_000):
            return False
        self.objective, self.count = SampleObjective(part, robust=True), len(part)
        return True

    def walk(self, best: int) -> dict[int, float]:
        """Refined scores, from `best` until its neighbours gain nothing."""
        windows, scores = self.study.windows, {}
        costly = (best * self.per_state) ** 2 * self.lags * windows.width * windows.outputs > 5e7
        steps, tries = (0 if best > 20 or windows.outputs > MOST_OUTPUTS else 2) if costly else 10, self.most
        if isinstance(self.objective, SampleObjective):
            # Where the gains only fade, the walk would go on for long, and to no purpose.
            work = self.count * work_per_sample(self.objective.record, best)
            steps, tries = min(steps, max(int(6e8 / work), 4)), int(np.clip(2e8 / work, 6, 12))
            if self.study.narrow_band:
                # On the summary, surplus states gained by telling the input from before the window.
                scores = {n: self.score(n, steps) for n in sorted({2, 4, best}) if self.least <= n <= best}
                best, tries = min(scores, key=scores.__getitem__), tries + 2
        if self.study.narrow_band and not costly:
            pruned = self._pruned(best, scores[best] if scores else self.score(best, steps), steps)
            tries += len(pruned) - 1
            scores |= pruned
            best = min(scores, key=scores.__getitem__)
        while len(scores) < tries:
            near = (n for n in (best, best - 1, best - 2, best + 1) if self.least <= n <= self.most and n not in scores)
            if (order := next((n for n in near if n == best or self._open(n, best)), None)) is None:
                break
            # The order below is always scored, for the height of the cliff; but not refined if it is far behind.
            plain = order < best and self._far_behind(order, best)
            scores[order] = self._criteria[order] if plain else self.score(order, steps)
            best = min(scores, key=scores.__getitem__)
        return scores

    def _pruned(self, order: int, score: float, steps: int) -> dict[int, float]:
        """The scores from this order down, each without the mode that is missed least, until one is missed much.

        Under a narrow-band input only a subspace start of high order may find the plant, among modes that are surplus.
        """
        scores = {order: score}
        while True:
            starts = [one for one in with_one_mode_less(self.plants[order]) if one.order >= self.least]
            bar = min(scores.values()) + _UNSETTLED * self.count
            for start in sorted(starts, key=self._cost_of)[:_DROPS]:
                scores[start.order] = self._score_from(start, steps)
                if scores[start.order] < bar:
                    order = start.order
                    break
            else:
                return scores

    def _open(self, order: int, best: int) -> bool:
        """Whether an order could yet beat the best one, which is refined."""
        if order < best:
            return order == best - 1 or not (self._far_behind(order, best) and self._far_behind(best - 1, best))
        if not isinstance(self.objective, WindowObjective):
            return True
        # A further state can gain only what the high-order ARX model does, less what that gains by chance.
        spare = self._spare(order)
        return spare <= 0 or not self._excess(best) - spare + 2 * np.sqrt(2 * spare) < self.state_penalty

    def _far_behind(self, order: int, best: int) -> bool:
        """Whether both its cost so far and the singular value of the next state say that an order is too low."""
        study, plain = self.study, _PLAIN * self.state_penalty * self.study.inflation
        if not isinstance(self.objective, WindowObjective) or study.narrow_band or study.arx.exact:
            return False
        values = study.states.singular_values
        # A state shows in each of the forecasts whose singular values these are.
        gain = self.count * values[order] ** 2 * study.windows.outputs / len(values)
        return bool(min(gain, self.costs.get(order, -np.inf) - self.costs[best]) > plain)

    def climb(self) -> Ranking:
        """The ranking from the samples alone, upwards until two more states gain nothing."""
        scores, best = {}, self.least
        for order in range(self.least, min(self.most, self.least + _CLIMB) + 1):
            fit = best_start(self.study, order, self.freedom)
            self.count = fit.errors.counts.sum() / self.study.windows.outputs
            self.plants[order], scores[order] = (
                fit.plant,
                fit.cost + order * max(self.state_penalty, _WORTH * self.count),
            )
            if order >= (best := min(scores, key=scores.__getitem__)) + 2:
                break
        return Ranking(scores, self.plants[best], True)


def may_be_surplus(study: Study, order: int) -> bool:
    """Whether the weakest of `order` states is close enough to chance for a ranking to be worth its time."""
    states = study.states
    values = states.singular_values
    if order == 1:
        return False
    chance = (np.sqrt(len(values)) + np.sqrt(len(states.weights))) / np.sqrt(study.windows.count)
    return bool(values[order - 1] < 2 * chance * np.sqrt(study.inflation) or study.arx.exact)
