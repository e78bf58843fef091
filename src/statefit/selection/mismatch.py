"""What to do where the most likely model may not be the most useful one."""

from __future__ import annotations

from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from statefit.cleaning.study import Study
from statefit.likelihood.refine import Refined
from statefit.numerics.response import spectral_radius
from statefit.starts.plant import Plant
from statefit.structures.statespace.maximum import Likely, on_summary_alone
from statefit.structures.statespace.order import rank_orders
from statefit.structures.statespace.simulation import Simulation, grows


@dataclass(frozen=True)
class Simulator:
    """A fit for simulation. `scores` are those of the orders tried, if the order was chosen."""

    fit: Refined[Any]
    horizon: int | None
    misfit: float
    scores: dict[int, float] = field(default_factory=dict)


class Mismatch:
    """Looks for a better simulator than the most likely model of a study that has samples and inputs."""

    def __init__(self, study: Study, likely: Likely, may_free_feedthrough: bool) -> None:
        self.study, self.likely, self.plant, self.freedom = study, likely, likely.fit.plant, likely.fit.structure
        self.simulation = Simulation.suited(study, self.freedom, self.plant)
        runs_away = not self.simulation.horizon and grows(spectral_radius(self.plant.A), self.simulation.record)
        self.misfit = np.inf if runs_away else self.simulation.of(self.plant)
        self.refuted = likely.lacks_fit or (study.coarse and not study.feedback) or (runs_away and likely.may_lack_fit)
        self.spans = (1 - spectral_radius(self.plant.A)) * study.windows.count  # of its slowest time constant
        self.at_higher_order = self.misfit
        self.with_feedthrough = None
        if may_free_feedthrough:
            free, growth = replace(study, feedthrough=True), self.simulation.growth
            self.with_feedthrough = Simulation(free, replace(self.freedom, feedthrough=True), growth)

    @property
    def only_drifts(self) -> bool:
        """Whether all that it misses is integrated noise, which any model can be bent to follow."""
        integrates = abs(np.linalg.eigvals(self.plant.A) - 1).min() * self.study.windows.count < 30
        return integrates and self.spans < 3 and (self.misfit < 0.05 or self.likely.fit.errors.reach > 1e8)

    def of_this_order(self, forced: bool) -> Simulator | None:
        """The best simulator of the same order; None if it is no real gain, unless `forced`."""
        simulation, order = self.simulation, self.plant.order
        if not (forced or self.refuted or simulation.plainly_stable):
            return None
        starts = [self.plant, *self.study.starts(order)]
        truth = self._linear_at_higher_order()
        if truth and not forced and (self.study.feedback or not simulation.plainly_stable):
            # A fit to the outputs would read the noise off the controller's answer, or mistake a drift for a
            # response. The simulation of a consistent model has neither in it.
            reduced = simulation.imitating(truth).best(starts).plant
            return self._simulator(simulation, simulation.refined(simulation.objective(order, 1e10), reduced, 0))
        found = self._best(starts)
        margin = 0 if forced else 1.02 if self.likely.lacks_fit else 1.25
        return found if margin * found.misfit < self.misfit else None

    def of_any_order(self, forced: bool) -> Simulator | None:
        """The best simulator of the order that simulation calls for.

        It must beat the most likely model by more than chance: a little if that lacks fit, else on unseen data.
        """
        settles = self.spans > (30 if self.study.feedback else 3)
        suspect = self.likely.strained and settles
        if not forced and self.study.feedback and not (self.refuted or suspect):
            return None  # the simulation error would reward reading the noise off the controller's answer
        free, order = self.with_feedthrough, self.plant.order
        if free and self.likely.lacks_fit and free.promise(order) < 0.7 * self.simulation.promise(order):
            self.simulation, self.with_feedthrough = free, None
        start, scores = self.simulation.ladder(self.plant)
        far_better = suspect and 1.5 * self.simulation.of(start) < self.misfit
        if not (forced or self.refuted or far_better or self.simulation.generalises(start, self.plant)):
            return None
        found = replace(self._best([start, *self.simulation.study.starts(start.order)]), scores=scores)
        # The likelihood spent its extra states on the noise, so a smaller model need only come close.
        allowance = 1 + 0.01 * (self.plant.order - start.order) - 0.02
        return found if forced or found.misfit < allowance * self.misfit else None

    def _linear_at_higher_order(self) -> Plant | None:
        """A model of higher order, if the data is plainly that of one."""
        if self.plant.order >= 20:
            return None
        ranking = rank_orders(self.study, self.freedom, self.plant.order + 8)
        self.at_higher_order = min(self.simulation.of(ranking.plant), self.misfit)
        if ranking.plant.order <= self.plant.order or not ranking.sharp:
            return None
        higher = on_summary_alone(self.study, ranking.plant, self.freedom)
        return None if higher.may_lack_fit else higher.fit.plant

    def _best(self, starts: list[Plant]) -> Simulator:
        found = self._simulator(self.simulation, self.simulation.best(starts))
        if free := self.with_feedthrough:  # holding D at zero may be what the model lacks
            trial = free.race([found.fit.plant, *free.study.starts(starts[0].order)], 1e9).plant
            if free.of(trial) < 0.92 * found.misfit:
                return self._simulator(free, free.best([trial, *free.study.starts(trial.order)]))
        return found

    @staticmethod
    def _simulator(simulation: Simulation, fit: Refined[Any]) -> Simulator:
        return Simulator(fit, simulation.horizon, simulation.of(fit.plant) if np.isfinite(fit.cost) else np.inf)
