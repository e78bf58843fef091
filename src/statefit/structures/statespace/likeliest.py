"""The best state-space model for each focus: the most likely one, or the best simulator."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np

from statefit.data import notes as say
from statefit.data.info import Info, OrderRow
from statefit.data.record import Record
from statefit.numerics.response import unstable
from statefit.starts.plant import Plant
from statefit.structures.judging import Judge
from statefit.structures.statespace.maximum import LikelihoodFit, affordable, most_likely, on_samples, on_summary_alone
from statefit.structures.statespace.optimum import RefinedEstimate
from statefit.structures.statespace.order import order_table, rank_orders
from statefit.structures.statespace.poles import PoleRules
from statefit.structures.statespace.problem import Problem
from statefit.structures.statespace.simulating.simulation import Simulation, largest_pole, plainly_stable
from statefit.structures.statespace.simulating.simulator import FreeSimulator

_AT_REST = 1e8  # multiply-adds for one step
_THROUGH = 1.1  # the gain in misfit for which D is freed under feedback, where it could read the noise off the input


def optimum(problem: Problem, **limits: Any) -> RefinedEstimate:
    """The fit for the focus that was asked for; by default the most likely one."""
    found, study = most_likely_optimum(problem, **limits), problem.study
    if problem.options.focus != "simulation" or study.record is None:
        return found
    job = job_for(problem, found, simulation_for(problem, found))
    judge, none = Judge(study.record, problem.options.at_rest, job.horizon), np.zeros(study.record.inputs, int)

    def score(plant: Plant) -> float:
        return judge.score(FreeSimulator(plant, none))

    plants = simulator_plants(problem, found, job, higher_order(problem, found.likely), score)
    orders = order_table(study, {plant.order: score for plant, score in plants}) if len(plants) > 1 else ()
    return as_optimum(problem, found, job, min(plants, key=lambda pair: pair[1])[0], orders)


def simulation_for(problem: Problem, likeliest: RefinedEstimate) -> Simulation:
    fit, at_rest = likeliest.fit, problem.options.initial == "rest"
    return Simulation.suited(problem.study, fit.structure, fit.plant, likeliest.likely.lacks_fit, at_rest)


def most_likely_optimum(problem: Problem, **limits: Any) -> RefinedEstimate:
    likely = _likely(problem, **limits)
    if problem.options.initial == "rest" and problem.study.record is not None:
        likely = _from_rest(likely, problem.study.record)
    orders = () if problem.given_order else order_table(problem.study, problem.ranking.scores)
    notes = (say.lack_of_fit(likely.fit.plant.order, False, None),) * likely.lacks_fit
    tails = getattr(likely.fit.errors, "tails", likely.tails)
    info = Info(notes=notes, focus="prediction", lack_of_fit=likely.lack_of_fit, orders=orders, tails=tails)
    return RefinedEstimate(likely.fit, likely, info, likely.spread)


def job_for(problem: Problem, likeliest: RefinedEstimate, simulation: Simulation) -> Simulation:
    """The simulation with D free, where holding it at zero under feedback is what the model lacks."""
    study, order = problem.study, likeliest.fit.plant.order
    if not study.feedback or study.controlled or problem.options.feedthrough is not None:
        return simulation
    free = simulation.fed_through()
    return free if _THROUGH * free.of(free.promise(order)) < simulation.of(simulation.promise(order)) else simulation


def simulator_plants(
    problem: Problem,
    likeliest: RefinedEstimate,
    simulation: Simulation,
    higher: tuple[Plant, bool] | None,
    score: Callable[[Plant], float],
) -> list[tuple[Plant, float]]:
    """The best simulator of the order that was given or is plain, or else of each order up to where the `score` no
    longer falls; each with that score. `higher` is what `higher_order` gives."""
    plant = likeliest.fit.plant
    if not problem.given_order and (likeliest.likely.may_lack_fit or not problem.ranking.decisive or problem.contested):
        return simulation.ladder(plant, score)
    starts = [plant, *simulation.study.starts(plant.order)]
    if higher and higher[1] and (problem.study.feedback or not simulation.plainly_stable):
        # A fit to the outputs would read the noise off the controller's answer, or mistake a drift for a
        # response. The simulation of a consistent model has neither in it.
        simulation = simulation.imitating(higher[0])
    best = simulation.best(starts)
    return [(best, score(best))]


def as_optimum(
    problem: Problem, likeliest: RefinedEstimate, simulation: Simulation, plant: Plant, orders: tuple[OrderRow, ...]
) -> RefinedEstimate:
    """A simulator as the end of a refinement."""
    lacks_fit = likeliest.likely.lacks_fit or problem.options.focus == "auto"
    notes = (say.lack_of_fit(plant.order, True, None),) if lacks_fit else ()
    orders = orders or likeliest.info.orders
    info = replace(
        likeliest.info, notes=notes, focus="simulation", horizon=simulation.horizon, orders=orders, tails=None
    )
    return RefinedEstimate(simulation.fit(plant), likeliest.likely, info)


def higher_order(problem: Problem, likely: LikelihoodFit) -> tuple[Plant, bool] | None:
    """Where the given order may lack fit: the best model of a few more states, and whether the data is plainly its."""
    if not (order := problem.given_order) or order >= 20 or not likely.may_lack_fit:
        return None
    ranking = rank_orders(problem.study, problem.freedom, order + 8, tentative=True)
    if ranking.plant.order <= order or not ranking.decisive:
        return ranking.plant, False
    higher = on_summary_alone(problem.study, ranking.plant, problem.freedom)
    return higher.fit.plant, not higher.may_lack_fit


def _from_rest(likely: LikelihoodFit, record: Record) -> LikelihoodFit:
    """The fit to a record that began at rest, with its slow modes at rest too."""
    fit, spread = likely.fit, record.with_lead_in_spread()
    if len(affordable(spread, fit.plant.order, _AT_REST)) < len(spread):  # so many rows owe little to their start
        return likely
    found = on_samples(spread, fit.plant, fit.structure, bool(getattr(fit.errors, "tails", None)), False)
    return replace(likely, fit=found, spread=None) if np.isfinite(found.cost) else likely


def _likely(problem: Problem, **limits: Any) -> LikelihoodFit:
    study, freedom = problem.study, problem.freedom
    if problem.given_start:
        start = Plant.of(problem.given_start)
        start.D[:, :-1] *= problem.feedthrough
    else:
        start = problem.subspace() if problem.given_order else problem.ranking.plant
    if not problem.given_order and problem.ranking.misfits:
        return on_summary_alone(study, start, freedom, iterations=0)
    likely = most_likely(study, start, freedom, **limits)
    if problem.given_start and (record := study.record) is not None:
        # The summary's window can lose what a start knows of slow cycles.
        own, found = (
            on_samples(record, plant, freedom, False, False, iterations=0) for plant in (start, likely.fit.plant)
        )
        if own.cost < found.cost - 1:
            return replace(likely, fit=on_samples(record, start, freedom, study.heavy, False, **limits), spread=None)
    grows = not problem.options.integrators and unstable(likely.fit.plant.A)
    # A controller can keep an unstable plant's record calm, so under feedback a model that fits is believed.
    if grows and plainly_stable(study.slowest, study.windows.count) and (likely.strained or not study.feedback):
        rules = PoleRules(0, largest_pole(study.slowest, study.windows.count))
        stable = most_likely(study, likely.fit.plant, replace(freedom, poles=rules), **limits)
        if (likely.lacks_fit and not study.feedback) or stable.excess < likely.excess + 8:
            return stable
    return likely
