"""One fitting job: the chain from a study to the best model of it."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace
from functools import cached_property, partial
from typing import Any

import numpy as np

from statefit.cleaning.study import Study
from statefit.data import notes as say
from statefit.data.info import Info, Lazy, Note
from statefit.data.options import Options
from statefit.data.record import Estimate, Record
from statefit.likelihood.refine import Refined, uncertainty
from statefit.likelihood.sample_errors import SampleErrors, SampleObjective
from statefit.numerics.response import spectral_radius
from statefit.selection.diagnosis import input_notes
from statefit.selection.mismatch import Mismatch
from statefit.starts.plant import Plant
from statefit.structures.statespace.coordinates import Freedom
from statefit.structures.statespace.maximum import Likely, most_likely, on_summary, uncertainty_on_samples
from statefit.structures.statespace.order import Ranking, may_be_surplus, order_table, rank_orders
from statefit.structures.statespace.poles import PoleRules
from statefit.structures.statespace.simulation import largest_pole, plainly_stable
from statefit.structures.statespace.slow_sensors import best_start


class Job:
    """The Problem that a method is given. `info`, `notes` and `likely` gather what was found on the way.

    polish: where the study's samples are only a part of the record, what carries a fit to them on over the rest.
    """

    def __init__(
        self, record: Record | None, study: Study, options: Options, adopt: Callable[[object], Estimate]
    ) -> None:
        self._record, self.study, self.options, self.adopt = record, study, options, adopt
        self.likely: Likely | None = None
        self.polish: Callable[[Refined[Any], int | None], Refined[Any]] | None = None
        self.polished = False
        self.given_order, self.feedthrough = options.order, study.feedthrough
        self.freedom = freedom_of(study, options)
        self.info = Info(options.method.name, lags=study.windows.lags)
        self.notes: list[Note] = []

    def solve(self, input_names: list[str]) -> tuple[Estimate, Info]:
        """Run the method, complete its estimate, and gather the notes on it."""
        study, method = self.study, self.options.method
        estimate = self._completed(method.estimate(self))
        order, notes = len(estimate.A), list(estimate.notes)
        if study.feedback:
            biased = method.name in ("moments", "regression", "prefiltered", "sgd")
            notes.append(say.feedback(not self.feedthrough, method.name if biased else None))
        notes += [*input_notes(study, order, input_names), *self.notes]
        if self.given_order and self.options.mends and may_be_surplus(study, order):
            enough = rank_orders(study, self.freedom, order, sparing=False).plant.order
            notes += [say.surplus_order(order, enough)] * (enough < order and self.info.focus != "simulation")
        if not (self.likely or estimate.notes or study.feedback) and self._wrongly_unstable(estimate.A):
            notes.append(say.unstable(method.name))
        return estimate, replace(self.info, notes=tuple(notes), history=estimate.history)

    @property
    def record(self) -> Record:
        assert self._record is not None, "only methods that work from the summary get a job without samples"
        return self._record

    @cached_property
    def ranking(self) -> Ranking:
        ranking = rank_orders(self.study, self.freedom)
        self.info = replace(self.info, orders=order_table(self.study, ranking.scores))
        return ranking

    @property
    def order(self) -> int:
        return self.given_order or self.ranking.plant.order

    def start(self) -> Estimate:
        return self._start(self.order).estimate()

    def _start(self, order: int) -> Plant:
        study = self.study
        return best_start(study, order, self.freedom).plant if study.guessed else study.states.plant(order)

    def most_likely(self, start: Estimate | None, iterations: int, tolerance: float) -> Estimate:
        plant = Plant.of(start) if start else None
        if plant and not self.feedthrough:
            plant.D[:, :-1] = 0
        return self._focused(self._likely(plant, iterations=iterations, tolerance=tolerance), may_simulate=False)

    def best(self) -> Estimate:
        return self._focused(self._likely(None), may_simulate=self.options.focus == "auto")

    def _likely(self, start: Plant | None, **limits: Any) -> Likely:
        study = self.study
        start = start or (self._start(self.given_order) if self.given_order else self.ranking.plant)
        tentative = not (self.given_order or self.ranking.sharp) and self.options.method.name == "auto"
        likely = most_likely(study, start, self.freedom, tentative, **limits)
        # A controller can keep an unstable plant's record calm, so under feedback a model that fits is believed.
        if self._wrongly_unstable(likely.fit.plant.A) and (likely.strained or not study.feedback):
            radius = largest_pole(study.slowest, study.windows.count)
            rules = PoleRules(self.options.integrators, radius)
            stable = most_likely(study, likely.fit.plant, replace(self.freedom, poles=rules), tentative, **limits)
            if (likely.lacks_fit and not study.feedback) or stable.excess < likely.excess + 8:
                likely = stable
        self.info = replace(self.info, focus="prediction", lack_of_fit=likely.lack_of_fit)
        self.likely = likely
        return likely

    def _wrongly_unstable(self, A: Any) -> bool:
        if self.options.integrators or spectral_radius(A) < 1:
            return False
        return plainly_stable(self.study.slowest, self.study.windows.count)

    def _focused(self, likely: Likely, may_simulate: bool) -> Estimate:
        study, forced, found, misfits = self.study, self.options.focus == "simulation", None, None
        doubt = likely.may_lack_fit or study.coarse or not (self.given_order or self.ranking.sharp)
        if study.record is not None and study.windows.inputs and (forced or (may_simulate and doubt)):
            mismatch = Mismatch(study, likely, study.feedback and self.options.feedthrough is None)
            if forced or not mismatch.only_drifts:
                search = mismatch.of_this_order if self.given_order or not doubt else mismatch.of_any_order
                found = search(forced)
            misfits = found.misfit if found else mismatch.misfit, mismatch.at_higher_order
        if likely.lacks_fit or (found and not forced):
            self.notes.append(say.lack_of_fit((found or likely).fit.plant.order, bool(found), misfits))
        if not found:
            errors, estimate = likely.fit.errors, self._finished(likely.fit, likely.lacks_fit)
            if not (isinstance(errors, SampleErrors) and errors.tails):
                return estimate
            # The fit holds the scale of Student's t. Filters and forecasts want the variance, tails included.
            self.info = replace(self.info, tails=errors.tails)
            return replace(estimate, S=estimate.S * errors.sizes.sum() / errors.counts.sum())
        self.feedthrough = found.fit.freedom.feedthrough
        orders = order_table(study, found.scores) if found.scores else self.info.orders
        self.info = replace(self.info, focus="simulation", horizon=found.horizon, orders=orders)
        return replace(self._finished(found.fit, True), K=None, S=None)

    def _finished(self, fit: Refined[Any], correlated: bool) -> Estimate:
        """The fit as an estimate, with the rules on its poles exact and its error bars to hand."""
        study = self.study
        if self.polish and isinstance(fit.objective, SampleObjective):
            fit, self.polished = self.polish(fit, self.info.horizon), True
        elif correlated and study.record is not None and not isinstance(fit.objective, SampleObjective):
            plant = fit.freedom.poles.imposed(fit.plant)
            later = Lazy(partial(uncertainty_on_samples, study, plant, fit.freedom))
            return replace(plant.estimate(), uncertainty=later)
        if fit.freedom.poles.any:
            fit = replace(fit, errors=fit.objective.errors(fit.freedom.poles.imposed(fit.plant), fit.errors))
        return replace(fit.plant.estimate(), uncertainty=Lazy(lambda: uncertainty(fit, correlated)))

    def _completed(self, estimate: Estimate) -> Estimate:
        """The estimate, with whatever it lacks of offsets, noise model and error bars fitted around it."""
        study, complete = self.study, estimate.drift is not None and estimate.offset is not None
        if not complete or (estimate.S is None and estimate.R is None):
            freedom = Freedom(self.feedthrough, dynamics=False, offsets=not complete)
            found = on_summary(study, Plant.of(estimate), freedom, keep_basis=True).plant.estimate()
            estimate = replace(estimate, drift=found.drift, offset=found.offset, K=found.K, S=found.S)
        if estimate.uncertainty is None:
            bare, plant = replace(study, record=None, filled=None), Plant.of(estimate)
            free = Freedom(self.feedthrough)
            fit = Lazy(lambda: on_summary(bare, plant, free, iterations=0, keep_basis=True))
            estimate = replace(estimate, uncertainty=Lazy(lambda: uncertainty(fit.get(), off_optimum=True)))
        return estimate


def freedom_of(study: Study, options: Options) -> Freedom:
    radius = 1 - 0.1 / study.windows.count if options.stable else np.inf
    return Freedom(study.feedthrough, poles=PoleRules(options.integrators, radius))
