"""The end of a refinement, and the estimate with error bars that it gives."""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import partial
from typing import Any

from statefit.cleaning.study import Study
from statefit.data.info import Info, Lazy
from statefit.likelihood.refine import Refined
from statefit.likelihood.sample_errors import SampleErrors
from statefit.likelihood.window_errors import WindowObjective
from statefit.model.chart import Uncertainty
from statefit.starts.plant import Estimate, Plant
from statefit.structures.statespace.maximum import LikelihoodFit, on_summary, uncertainty_on_samples
from statefit.structures.statespace.structure import Freedom, uncertainty

_SLIGHT = 0.005  # of the errors' variance: a step that gains less is the last, for the noise around a simulator


@dataclass(frozen=True)
class RefinedEstimate:
    """fit: the one that was kept. likely: the most likely one, which is another where `info.focus` is simulation.

    spread: the error bars, where they are not those of the fit's linearisation.
    far_sighted: whether it comes from a bank of filters, so that the window's ranking of orders says nothing of it.
    """

    fit: Refined[Any]
    likely: LikelihoodFit
    info: Info
    spread: Lazy[Uncertainty] | None = None
    far_sighted: bool = False

    @property
    def on_samples(self) -> bool:
        return not isinstance(self.fit.objective, WindowObjective)

    def estimate(self, study: Study) -> Estimate:
        """With the rules on its poles exact, and its error bars to hand."""
        fit, rules, simulates = self.fit, self.fit.structure.poles, self.info.focus == "simulation"
        correlated = simulates or self.likely.lacks_fit
        if correlated and study.record is not None and not self.on_samples:
            plant = rules.imposed(fit.plant)
            later = Lazy(partial(uncertainty_on_samples, study, plant, fit.structure))
            return replace(plant.estimate(), uncertainty=later)
        if rules.any:
            fit = replace(fit, errors=fit.objective.errors(rules.imposed(fit.plant), fit.errors))
        estimate = replace(fit.plant.estimate(), uncertainty=self.spread or Lazy(lambda: uncertainty(fit, correlated)))
        if simulates:
            return replace(estimate, K=None, S=None)
        errors = self.likely.fit.errors
        if isinstance(errors, SampleErrors) and errors.tails:
            # The fit holds the scale of Student's t. Filters and forecasts want the variance, tails included.
            return replace(estimate, S=estimate.S * errors.sizes.sum() / errors.counts.sum())
        return estimate


def completed(estimate: Estimate, study: Study, feedthrough: bool) -> Estimate:
    """The estimate, with whatever it lacks of offsets, noise model and error bars fitted around it."""
    complete, free = estimate.drift is not None and estimate.offset is not None, Freedom(feedthrough, keep_basis=True)
    if not complete or (estimate.S is None and estimate.R is None):
        slight = _SLIGHT * study.windows.count / len(estimate.A) if estimate.uncertainty else 0.0
        around = replace(free, dynamics=False, offsets=not complete)
        found = on_summary(study, Plant.of(estimate), around, tolerance=max(slight, 0.02))
        rest = found.plant.estimate()
        estimate = replace(estimate, drift=rest.drift, offset=rest.offset, K=rest.K, S=rest.S)
    if estimate.uncertainty is None:
        bare, plant = replace(study, record=None, filled=None), Plant.of(estimate)
        later = Lazy(lambda: uncertainty(on_summary(bare, plant, free, iterations=0), off_optimum=True))
        estimate = replace(estimate, uncertainty=later)
    return estimate
