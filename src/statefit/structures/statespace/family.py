"""The free state-space form's candidates: the most likely model, and those fitted for simulation."""

from __future__ import annotations

from dataclasses import replace
from functools import cached_property, partial

import numpy as np

from statefit.basics.arrays import Array
from statefit.cleaning.control_law import smooth_inputs
from statefit.data.info import Info, Lazy
from statefit.data.options import Options
from statefit.data.record import Record
from statefit.engine.search.scoring import burn_in_cost
from statefit.likelihood.criteria import bic
from statefit.likelihood.sample_errors import SampleObjective
from statefit.model.model import Model
from statefit.numerics.response import simulate
from statefit.sources.source import Evidence, Source
from statefit.starts.plant import Plant
from statefit.structures.candidate import Candidate, Simulator
from statefit.structures.judging import Judge
from statefit.structures.statespace.fitting import candidate_of, posed
from statefit.structures.statespace.likeliest import (
    as_optimum,
    higher_order,
    job_for,
    most_likely_optimum,
    simulation_for,
    simulator_plants,
)
from statefit.structures.statespace.linearity import owes_to_inputs
from statefit.structures.statespace.optimum import RefinedEstimate
from statefit.structures.statespace.order import order_table
from statefit.structures.statespace.problem import Problem
from statefit.structures.statespace.simulating.simulation import Simulation, plainly_stable
from statefit.structures.statespace.simulating.simulator import FreeSimulator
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
    def _optimum(self) -> RefinedEstimate:
        problem = self._posed[1]
        from_window = partial(most_likely_optimum, problem, tentative=not problem.certain_order)
        return across_scales(problem, from_window) if rings(problem) else from_window()

    @cached_property
    def _simulation(self) -> Simulation:
        return simulation_for(self._posed[1], self._optimum)

    def _simulator(self, plant: Plant) -> FreeSimulator:
        evidence = self._posed[0]
        return FreeSimulator(plant, evidence.delay[evidence.channels.live_inputs])

    def _candidate(self, found: RefinedEstimate) -> Candidate:
        (evidence, problem), plant = self._posed, found.fit.plant
        simulator = self._simulator(plant)
        count = simulator.parameters + plant.K.size
        return replace(candidate_of(evidence, problem, found), parameters=count, simulator=simulator)

    def regressed(self) -> Candidate | None:
        """The subspace fit, where the model is too large to refine."""
        evidence, problem = self._posed
        found = by_regression(problem)
        return None if found is None else candidate_of(evidence, problem, found)

    @cached_property
    def likeliest(self) -> Candidate:
        problem, likely = self._posed[1], self._optimum.likely
        study = problem.study
        fits = not (likely.lacks_fit or study.coarse or (not problem.given_order and problem.ranking.misfits))
        # Where the gains from more states only fade, the plant is not of any order.
        certain = study.feedback or problem.certain_order or self._optimum.far_sighted
        # A doubt that rests on a few huge disturbances is for simulations to settle.
        settles = plainly_stable(study.slowest, study.windows.count)
        is_true = fits and certain and not (likely.may_lack_fit and settles)
        is_true = is_true and (study.feedback or not (self._smooth and (likely.strained or study.seldom_moves)))
        # But none follows a drifting plant. Under a rich input its likeliest model is kept, unless that surely misfits.
        if not (settles or study.narrow_band or study.seldom_moves or significant(likely.excess, likely.freedom, 1e-4)):
            is_true = fits
        one = self._candidate(self._optimum)
        linear = not (fits or is_true) or not owes_to_inputs(study, self._optimum.fit.plant)
        return replace(one, fits=fits and linear and not likely.strained, is_true=is_true and linear)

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
        """The BIC of the most likely model, on the rows that process models have."""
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

    @property
    def horizon(self) -> int | None:
        """For an unstable plant, the length of the pieces that can be simulated."""
        return self._simulation.horizon

    def higher(self) -> Simulator | None:
        """A model with more states than were asked for, if it may need them."""
        return self._simulator(self._higher[0]) if self._higher else None

    def simulators(self, judge: Judge) -> list[Candidate]:
        """The best fit for simulation of each order that was tried, judged."""
        (evidence, problem), likeliest = self._posed, self._optimum
        job = job_for(problem, likeliest, self._simulation)
        job.at_rest = job.at_rest or judge.at_rest

        def score(plant: Plant) -> float:
            return judge.score(self._simulator(plant))

        plants = simulator_plants(problem, likeliest, job, self._higher, score)
        orders = order_table(problem.study, {plant.order: score for plant, score in plants}) if len(plants) > 1 else ()

        def model(plant: Plant) -> Model:
            return candidate_of(evidence, problem, as_optimum(problem, likeliest, job, plant, orders)).model.get()

        def rough(plant: Plant) -> Model:
            return evidence.model(replace(plant.estimate(), K=None, S=None), Info(), job.freedom.feedthrough)

        field = []
        for plant, _ in plants:
            label, simulator = f"state space of order {plant.order}, fitted for simulation", self._simulator(plant)
            one = Candidate(label, Lazy(partial(model, plant)), 0.0, plant.order, simulator.parameters, False, False)
            field.append(
                judge.scored(
                    replace(one, simulates=True, free=True, rough=Lazy(partial(rough, plant)), simulator=simulator)
                )
            )
        return field
