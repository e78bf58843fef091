"""A grey-box model whose terms take readings, run where there are none: its own outputs stand in for them."""

from __future__ import annotations

from typing import Any

import numpy as np

from statefit.basics.arrays import Array
from statefit.data.data import Data
from statefit.model.checks import checked_matrix
from statefit.model.filters.course import Course
from statefit.model.filters.filtering import Setting
from statefit.model.filters.setup import Field
from statefit.model.physical.measured import program, without_terms
from statefit.model.system import System
from statefit.model.uneven.embedding import flow_for
from statefit.numerics.kalman import Belief, Filter, FilterPlant, Signals


def feeds_back(system: System) -> bool:
    """Whether some of its inputs are functions of its outputs."""
    return bool(system.parts.physics and system.parts.physics.equations.fed_back)


def simulate(system: System, data: Data, x0: Any) -> Array:
    """`System.simulate` for a record that has its terms, whose readings are not used."""
    physics, n, m = system.parts.physics, system.order, len(system.outputs)
    assert physics
    start = physics.rest() if x0 is None else checked_matrix("x0", x0, (system._states_in(x0),))[:n]
    system, u = system.without_disturbance(), data.u.copy()
    u[:, physics.equations.fed_back] = 0
    data = data.replace(y=np.full(data.y.shape, np.nan), u=system._checked_inputs(u))
    field, flow, size = Field(system), flow_for(system, data), np.ones(m)
    plant = flow.plant(np.zeros((n, n)), np.eye(m), size) if flow else field.plant(system, np.eye(m, m + n), size)
    course = Course(system, data, field, flow)
    signals = course.unknown(np.nan_to_num(course.u), plant.unknown)
    return np.concatenate([run(system, plant, signals.rows(span), start)[0] for span in course.spans])[course.stamps]


def with_coming_terms(system: System, setting: Setting, whole: Data) -> Data:
    """One experiment with its terms worked out anew; from the last reading on, with the outputs that are expected."""
    physics = system.parts.physics
    assert physics
    whole = physics.with_terms(without_terms(whole, len(physics.equations.terms)), system.delay)
    if not (columns := physics.equations.fed_back):
        return whole
    last = np.flatnonzero(~np.isnan(whole.y).all(axis=1)).max(initial=0)
    course, plant = Course.gated(system, whole, setting.field, setting.flow, setting.plant, setting.gate), setting.plant
    signals, stamps = course.inputs_imputed(), np.arange(len(course.y))[course.stamps][last:]
    past = signals.rows(slice(stamps[0] + 1))
    state = filtered_states(Filter(plant, setting.start, past.input_std.shape[1], setting.gate), past)[-1]
    coming = run(system, plant, signals.rows(slice(stamps[0], None)), state)[1]
    u = whole.u.copy()
    u[last:, columns] = coming[stamps - stamps[0]][:, columns]
    return whole.replace(u=u)


def run(system: System, plant: FilterPlant, signals: Signals, start: Array) -> tuple[Array, Array]:
    """The noise-free outputs at each moment, from a known state; and the inputs, with the terms that those give."""
    return _runs(system, plant, signals, start[None], np.zeros(1, int), np.array([len(signals.u) - 1]))


def ahead(system: System, plant: FilterPlant, signals: Signals, start: Belief, stamps: Array, horizon: int) -> Array:
    """The outputs at each moment in `stamps`, from the readings up to `horizon` stamps before it."""
    origins = np.concatenate([np.zeros(min(horizon, len(stamps)), int), stamps[:-horizon]])
    starts = filtered_states(Filter(plant, start, signals.input_std.shape[1]), signals)[origins]
    starts[:horizon] = start.mean
    return _runs(system, plant, signals, starts, origins, stamps)[0][stamps]


def filtered_states(kalman: Filter, signals: Signals) -> Array:
    """Each moment's state, given the readings up to it."""
    return np.concatenate([block.mean[:, : kalman.plant.order].copy() for block in kalman.filtered(signals)])


def _runs(
    system: System, plant: FilterPlant, signals: Signals, starts: Array, origins: Array, targets: Array
) -> tuple[Array, Array]:
    from statefit.numerics.kernels.terms import run_fed_back

    physics, u = system.parts.physics, np.array(signals.u, float, order="C")
    assert physics
    columns, logged = np.array(physics.equations.fed_back), len(physics.equations.logged)
    values, steps, results = program([physics.equations.terms[j - logged] for j in columns], physics.values)
    maps, kinds = plant.W[None], np.zeros(len(u), int)
    if plant.over and signals.steps is not None:
        lengths, kinds = np.unique(signals.steps, return_inverse=True)
        maps = plant.over(lengths)[0]
    u[:, columns] = 0
    if physics.linear:  # a mean over the step needs no slope
        u[:, len(system.inputs) + columns] = 0
    y, z, work = np.empty(signals.y.shape), np.ones(maps.shape[1]), np.empty((2, maps.shape[2]))
    code = values[:, None].copy(), steps, results, columns, logged
    run_fed_back(*code, maps.copy(), kinds, origins, targets.copy(), starts.copy(), u, y, z, work)
    return y, u
