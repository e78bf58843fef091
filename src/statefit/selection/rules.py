"""The choice between the most likely state-space model, a stable one, and one fitted for simulation."""

from __future__ import annotations

from dataclasses import replace
from typing import Any

from statefit.data import notes as say
from statefit.data.info import Info
from statefit.numerics.response import spectral_radius
from statefit.selection.mismatch import Mismatch
from statefit.starts.plant import Plant
from statefit.structures.statespace.maximum import Likely, most_likely
from statefit.structures.statespace.optimum import Optimum
from statefit.structures.statespace.order import order_table
from statefit.structures.statespace.poles import PoleRules
from statefit.structures.statespace.problem import Problem
from statefit.structures.statespace.simulation import largest_pole, plainly_stable


def optimum(problem: Problem, may_simulate: bool = False, **limits: Any) -> Optimum:
    """The most likely fit, or one for simulation where that is asked for or `may_simulate` and does better."""
    study, options, likely = problem.study, problem.options, _likely(problem, **limits)
    orders = () if options.order else order_table(study, problem.ranking.scores)
    info = Info(focus="prediction", lack_of_fit=likely.lack_of_fit, orders=orders)
    forced, found, misfits = options.focus == "simulation", None, None
    doubt = likely.may_lack_fit or study.coarse or not problem.certain_order
    if study.record is not None and study.windows.inputs and (forced or (may_simulate and doubt)):
        mismatch = Mismatch(study, likely, study.feedback and options.feedthrough is None)
        if forced or not mismatch.only_drifts:
            found = (mismatch.of_this_order if options.order or not doubt else mismatch.of_any_order)(forced)
        misfits = found.misfit if found else mismatch.misfit, mismatch.at_higher_order
    if likely.lacks_fit or (found and not forced):
        info = replace(info, notes=(say.lack_of_fit((found or likely).fit.plant.order, bool(found), misfits),))
    if not found:
        return Optimum(likely.fit, likely, replace(info, tails=getattr(likely.fit.errors, "tails", None)))
    orders = order_table(study, found.scores) if found.scores else orders
    return Optimum(found.fit, likely, replace(info, focus="simulation", horizon=found.horizon, orders=orders))


def _likely(problem: Problem, **limits: Any) -> Likely:
    study, freedom = problem.study, problem.freedom
    if problem.given_start:
        start = Plant.of(problem.given_start)
        start.D[:, :-1] *= problem.feedthrough
    else:
        start = problem.subspace() if problem.given_order else problem.ranking.plant
    likely = most_likely(study, start, freedom, **limits)
    unstable = not problem.options.integrators and spectral_radius(likely.fit.plant.A) >= 1
    # A controller can keep an unstable plant's record calm, so under feedback a model that fits is believed.
    if unstable and plainly_stable(study.slowest, study.windows.count) and (likely.strained or not study.feedback):
        rules = PoleRules(0, largest_pole(study.slowest, study.windows.count))
        stable = most_likely(study, likely.fit.plant, replace(freedom, poles=rules), **limits)
        if (likely.lacks_fit and not study.feedback) or stable.excess < likely.excess + 8:
            return stable
    return likely
