"""The free state-space form with dozens of channels, where a Jacobian would take minutes."""

from __future__ import annotations

from dataclasses import replace

from statefit.data import notes as say
from statefit.data.info import Lazy
from statefit.data.options import MAX_PARAMETERS, parameter_count
from statefit.starts.plant import Estimate
from statefit.starts.scales import window_only
from statefit.structures.statespace.maximum import on_summary_alone
from statefit.structures.statespace.problem import Problem
from statefit.transforms.wide import MOST_OUTPUTS

_MOST_REFINED = 1000  # parameters: refinement then takes seconds, and grows as their cube


def by_regression(problem: Problem) -> Estimate | None:
    """The subspace fit with jackknife error bars, if the model is too large to refine.

    So many outputs all but show the state, and a regression on it is then close to the most likely fit. That is
    not so where it lacks fit, so such a model is left to be refined, however long that takes, up to the limit.
    """
    study, windows = problem.study, problem.study.windows
    if study.filled is None or windows.outputs <= MOST_OUTPUTS or not problem.options.free_to_choose:
        return None
    if (count := parameter_count(problem.order, windows.outputs, windows.inputs)) <= _MOST_REFINED:
        return None
    lags = max(study.arx.lags, -(-problem.order // windows.outputs))
    scales = window_only(study.filled, problem.feedthrough, lags)
    states = scales.states(problem.order)
    plant = scales.plant(states)
    estimate = replace(plant.estimate(), uncertainty=Lazy(lambda: scales.uncertainty(states)))
    if not on_summary_alone(study, plant, problem.freedom, iterations=0).lacks_fit:
        return estimate
    return None if count <= MAX_PARAMETERS else replace(estimate, notes=(say.lack_of_fit(plant.order, False, None),))
