"""The free state-space form's candidates: the most likely model, and those fitted for simulation."""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import cached_property, partial
from itertools import pairwise

import numpy as np

from statefit.basics.arrays import Array
from statefit.cleaning.control_law import smooth_inputs
from statefit.cleaning.step_tests import seen_at_rest
from statefit.data.options import Options
from statefit.data.record import Record
from statefit.engine.search.scoring import burn_in_cost
from statefit.likelihood.criteria import bic
from statefit.likelihood.refine import refine
from statefit.likelihood.sample_errors import SampleObjective
from statefit.numerics.response import simulate
from statefit.sources.source import Evidence, Source
from statefit.starts.plant import Plant
from statefit.structures.candidate import Candidate
from statefit.structures.statespace.fitting import candidate_of, posed
from statefit.structures.statespace.likeliest import higher_order, most_likely_optimum, simulating, simulation_for
from statefit.structures.statespace.maximum import affordable, parameters
from statefit.structures.statespace.optimum import Optimum
from statefit.structures.statespace.problem import Problem
from statefit.structures.statespace.simulating.simulation import Simulation, plainly_stable
from statefit.structures.statespace.starting.large import by_regression
from statefit.structures.statespace.starting.scales import across_scales, rings
from statefit.summary.arx import significant

_GATHERS = 3.0  # how much a step response grows as the time doubles: 2 for one integrator, 4 for two


class FreeForm:
    """Each fit is made on first use. `delay` spares the search for dead time."""

    def __init__(self, source: Source, options: Options, delay: Array | None = None) -> None:
        self.source, self.options, self.delay = source, options, delay

    @cached_property
    def _posed(self) -> tuple[Evidence, Problem]:
        evidence, problem = posed(self.source, self.options, self.delay)
        return evidence, replace(
            problem, contested=bool(problem.study.windows.inputs) and self.options.focus != "prediction"
        )

    @cached_property
    def _optimum(self) -> Optimum:
        problem = self._posed[1]
        from_window = partial(most_likely_optimum, problem, tentative=not problem.certain_order)
        return across_scales(problem, from_window) if rings(problem) else from_window()

    @cached_property
    def _simulation(self) -> Simulation:
        return simulation_for(self._posed[1], self._optimum)

    @cached_property
    def _from_rest(self) -> Record | None:
        """All the rows, with the dead time taken out, if the plant was seen to begin at rest."""
        evidence = self._posed[0]
        if evidence.whole is None or evidence.transforms or self.options.initial == "free":
            return None
        record = evidence.whole[0]
        if np.isnan(record.u.sum()) or not all(seen_at_rest(y, record.u.T, record.edges) for y in record.y.T):
            return None
        return record.shifted(evidence.delay[evidence.channels.live_inputs], 0)[0]

    def _candidate(self, found: Optimum, words: str = "") -> Candidate:
        (evidence, problem), n = self._posed, found.fit.plant.order
        windows, simulates = problem.study.windows, found.info.focus == "simulation"
        count = parameters(n, windows.inputs, windows.outputs) - simulates * n * windows.outputs
        count += windows.outputs * (1 + windows.inputs * found.fit.structure.feedthrough) + np.count_nonzero(
            evidence.delay
        )
        runs = _Runs(self, found, count + n * (len(problem.record.edges) - 1) - (not simulates) * n * windows.outputs)
        one = candidate_of(evidence, problem, found)
        return replace(one, label=one.label + words, parameters=count, simulates=simulates, runs=(runs,))

    def regressed(self) -> Candidate | None:
        """The subspace fit, where the model is too large to refine."""
        evidence, problem = self._posed
        found = by_regression(problem)
        return None if found is None else candidate_of(evidence, problem, found)

    @property  # not cached: the candidate refers back to this, and the circle would keep the record in memory
    def likeliest(self) -> Candidate:
        problem, likely = self._posed[1], self._optimum.likely
        study = problem.study
        fits = not (likely.lacks_fit or study.coarse or (not problem.given_order and problem.ranking.misfits))
        # Where the gains from more states only fade, the plant is not of any order.
        certain = study.feedback or problem.certain_order or self._optimum.far_sighted
        # A doubt that rests on a few huge disturbances is for simulations to settle.
        settles = plainly_stable(study.slowest, study.windows.count)
        believed = fits and certain and not (likely.may_lack_fit and settles)
        believed = believed and (study.feedback or not (self._smooth and (likely.strained or study.seldom_moves)))
        # But none follows a drifting plant. Under a rich input its likeliest model is kept, unless that surely misfits.
        if not (settles or study.narrow_band or study.seldom_moves or significant(likely.excess, likely.freedom, 1e-4)):
            believed = fits
        return replace(self._candidate(self._optimum), fits=fits and not likely.strained, believed=believed)

    @property
    def _smooth(self) -> bool:
        return bool(smooth_inputs(self._posed[1].study.windows).any())

    @property
    def may_hold_disturbances(self) -> bool:
        """Whether the most likely model of one output has a mode that never dies out, as wander or a tone gives.

        Not so if its step response goes on gathering speed: that is a chain of integrators, which no path has.
        """
        windows, plant = self._posed[1].study.windows, self._optimum.fit.plant
        slowest = abs(np.linalg.eigvals(plant.A)).max()
        if windows.outputs > 1 or plainly_stable(slowest, windows.count):
            return False
        (A, B, C, D, *_), half = plant, min(int(windows.count) // 10 + 1, 1000)
        step = simulate(A, B[:, :-1], C, D[:, :-1], np.ones((2 * half, windows.inputs)), np.zeros(len(A)))
        return bool(abs(step[-1, 0]) < _GATHERS * abs(step[:half]).max())

    def score(self, record: Record) -> float:
        """Schwarz's criterion of the most likely model, on the rows that process models have."""
        evidence, plant = self._posed[0], self._optimum.fit.plant
        if evidence.transforms:
            return 0.0
        delay = evidence.delay[evidence.channels.live_inputs]
        burn_in = int(delay.max(initial=0)) * (evidence.before is None)
        objective = SampleObjective(record.shifted(delay, burn_in)[0])
        errors, m = objective.reweighed(objective.errors(plant)), record.outputs
        variances = np.square(errors.plant.root).sum(axis=1)
        unexplained = sum(
            burn_in_cost(y, record.edges, burn_in, variance) for y, variance in zip(record.y.T, variances, strict=True)
        )
        count = self.likeliest.parameters + errors.starts.size + m * (m - 1) / 2
        return bic(errors.cost + unexplained, count, errors.counts.sum() / m)

    @cached_property
    def _higher(self) -> tuple[Plant, bool] | None:
        return higher_order(self._posed[1], self._optimum.likely)

    def at_higher_order(self) -> float | None:
        """The misfit of a model with more states than were asked for, if it may need them."""
        return self._simulation.of(self._higher[0]) if self._higher else None

    def simulator(self) -> tuple[Candidate, Array]:
        """The best fit for simulation, and the misfit of each output."""
        found = simulating(self._posed[1], self._optimum, self._simulation, self._higher)
        return self._candidate(found, ", fitted for simulation"), self._simulation.misfits(found.fit.errors)


@dataclass(frozen=True)
class _Runs:
    form: FreeForm
    found: Optimum
    parameters: int
    known: int = 0

    def _errors(self, plant: Plant, record: Record) -> Array:
        errors = self.form._simulation.on(record).errors(plant)
        return np.where(np.isnan(record.y), np.nan, errors.e @ errors.plant.root.T)

    def errors(self) -> Array:
        if (record := self.form._from_rest) is None or self.form._simulation.horizon:
            return self._errors(self.found.fit.plant, self.form._simulation.record)
        # The fit had a free start, which can hide what the model would make of the first step.
        (A, B, C, D, *_), parts = self.found.fit.plant, []
        for start, stop in pairwise(record.edges):
            u = record.u[start:stop] - record.u[start]
            e = record.y[start:stop] - simulate(A, B[:, :-1], C, D[:, :-1], u, np.zeros(len(A)))
            parts.append(e - np.take_along_axis(e, np.isnan(e).argmin(axis=0)[None], 0))
        e = np.vstack(parts)
        return e - np.nanmean(e, axis=0)

    def held_out(self, first: float, last: float) -> Array:
        simulation, fit = self.form._simulation, self.found.fit
        share = np.arange(len(simulation.record)) / len(simulation.record)
        out = (first <= share) & (share < last)
        if self.found.info.focus == "simulation":
            rest = simulation.on(simulation.record.keep(~out))
            rest.freedom = fit.structure
            refitted = rest.refined(fit.plant, 6)
        else:
            record = self.form._posed[1].record.keep(~out)
            refitted = refine(
                SampleObjective(affordable(record, fit.plant.order, 3e8)), fit.plant, fit.structure, 4, 0.3
            ).plant
        return np.nanmean(np.square(self._errors(refitted, simulation.record.keep(out))), axis=0)
