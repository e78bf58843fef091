"""The best state-space model for each focus: the most likely one, or the best simulator."""

from __future__ import annotations

from dataclasses import replace
from typing import Any

import numpy as np

from statefit.data import notes as say
from statefit.data.info import Info
from statefit.data.record import Record
from statefit.numerics.response import unstable
from statefit.starts.plant import Plant
from statefit.structures.statespace.maximum import Likely, affordable, most_likely, on_samples, on_summary_alone
from statefit.structures.statespace.optimum import Optimum
from statefit.structures.statespace.order import order_table, rank_orders
from statefit.structures.statespace.poles import PoleRules
from statefit.structures.statespace.problem import Problem
from statefit.structures.statespace.simulating.simulation import Simulation, largest_pole, plainly_stable

_AT_REST = 1e8  # multiply-adds for one step
_THROUGH = 1.1  # the gain in misfit for which D is freed under feedback, where it could read the noise off the input


def optimum(problem: Problem, **limits: Any) -> Optimum:
    """The fit for the focus that was asked for; by default the most likely one."""
    found, study = most_likely_optimum(problem, **limits), problem.study
    if problem.options.focus != "simulation" or study.record is None:
        return found
    return simulating(problem, found, simulation_for(problem, found), higher_order(problem, found.likely))


def simulation_for(problem: Problem, likeliest: Optimum) -> Simulation:
    fit, at_rest = likeliest.fit, problem.options.initial == "rest"
    return Simulation.suited(problem.study, fit.structure, fit.plant, likeliest.likely.lacks_fit, at_rest)


def most_likely_optimum(problem: Problem, **limits: Any) -> Optimum:
    likely = _likely(problem, **limits)
    if problem.options.initial == "rest" and problem.study.record is not None:
        likely = _from_rest(likely, problem.study.record)
    orders = () if problem.given_order else order_table(problem.study, problem.ranking.scores)
    notes = (say.lack_of_fit(likely.fit.plant.order, False, None),) * likely.lacks_fit
    tails = getattr(likely.fit.errors, "tails", likely.tails)
    info = Info(notes=notes, focus="prediction", lack_of_fit=likely.lack_of_fit, orders=orders, tails=tails)
    return Optimum(likely.fit, likely, info, likely.spread)


def simulating(
    problem: Problem, likeliest: Optimum, simulation: Simulation, higher: tuple[Plant, bool] | None
) -> Optimum:
    """The best simulator of the given order, or of the order past which simulation no longer improves.

    `higher` is what `higher_order` gives.
    """
    study, likely, plant, orders = problem.study, likeliest.likely, likeliest.fit.plant, likeliest.info.orders
    if study.feedback and not study.controlled and problem.options.feedthrough is None:
        # Holding D at zero may be what the model lacks.
        free = simulation.fed_through()
        simulation = min(
            simulation, free, key=lambda job: job.of(job.promise(plant.order)) * (1 if job is simulation else _THROUGH)
        )
    if not problem.given_order and (likely.may_lack_fit or not problem.ranking.sharp):
        plant, scores = simulation.ladder(plant)
        orders = order_table(study, scores)
    starts = [plant, *simulation.study.starts(plant.order)]
    if higher and higher[1] and (study.feedback or not simulation.plainly_stable):
        # A fit to the outputs would read the noise off the controller's answer, or mistake a drift for a
        # response. The simulation of a consistent model has neither in it.
        fit = simulation.fit(simulation.imitating(higher[0]).best(starts))
    else:
        fit = simulation.fit(simulation.best(starts))
    misfits = (simulation.of(fit.plant), simulation.of(higher[0])) if higher else None
    notes = (say.lack_of_fit(plant.order, True, misfits),) * (likely.lacks_fit or problem.options.focus == "auto")
    info = replace(
        likeliest.info, notes=notes, focus="simulation", horizon=simulation.horizon, orders=orders, tails=None
    )
    return Optimum(fit, likely, info)


def higher_order(problem: Problem, likely: Likely) -> tuple[Plant, bool] | None:
    """Where the given order may lack fit: the best model of a few more states, and whether the data is plainly its."""
    if not (order := problem.given_order) or order >= 20 or not likely.may_lack_fit:
        return None
    ranking = rank_orders(problem.study, problem.freedom, order + 8, tentative=True)
    if ranking.plant.order <= order or not ranking.sharp:
        return ranking.plant, False
    higher = on_summary_alone(problem.study, ranking.plant, problem.freedom)
    return higher.fit.plant, not higher.may_lack_fit


def _from_rest(likely: Likely, record: Record) -> Likely:
    """The fit to a record that began at rest, with its slow modes at rest too."""
    fit, spread = likely.fit, record.with_lead_in_spread()
    if len(affordable(spread, fit.plant.order, _AT_REST)) < len(spread):  # so many rows owe little to their start
        return likely
    found = on_samples(spread, fit.plant, fit.structure, bool(getattr(fit.errors, "tails", None)), False)
    return replace(likely, fit=found, spread=None) if np.isfinite(found.cost) else likely


def _likely(problem: Problem, **limits: Any) -> Likely:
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
