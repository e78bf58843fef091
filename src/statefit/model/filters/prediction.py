"""Outputs from a model and a record: predicted some steps ahead, or simulated from the best start."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from statefit.basics.arrays import Array, runs
from statefit.basics.errors import DataError, whole_number
from statefit.data.data import Data
from statefit.model.checks import checked_matrix
from statefit.model.filters import fed_back
from statefit.model.filters.closest import closest
from statefit.model.filters.course import Course
from statefit.model.filters.covariances import separate
from statefit.model.filters.setup import (
    Field,
    error_size,
    gate,
    innovations_noise,
    separate_noise,
    spread,
)
from statefit.model.system import System
from statefit.model.uneven.ahead import ahead, free_response
from statefit.model.uneven.embedding import flow_for, intensity
from statefit.model.uneven.flow import Flow
from statefit.numerics.kalman import DIFFUSE, Belief, Filter, FilterPlant, Signals, inputs_imputed, root_of
from statefit.numerics.response import simulate, spectral_radius
from statefit.numerics.threads import one_thread

_HUGE = 1e100
_SETTLED = 1.25  # a prediction's variance over that after twice the readings: an error a tenth larger, for a while


@one_thread()
def predict(system: System, data: Data | Sequence[Data], horizon: int = 1) -> Array:
    """Each sample from the outputs up to `horizon` steps before it and all inputs, as (time, outputs)."""
    horizon, data = whole_number("horizon", horizon), system._matched(data, own_rows=True)
    if not len(data):
        raise DataError("The data has no rows to predict. Give a record that has some.")
    field, flow = Field(system, data), flow_for(system, data)
    plant, course = _predictor(system, data, field, flow), Course(system, data, field, flow)
    whole, output = course.inputs_imputed(), np.empty_like(course.y)
    with np.errstate(over="ignore", invalid="ignore"):
        for span, lead in _past_the_dead_time(_pieces(system, data, course), course, plant.order):
            signals = whole.rows(span)
            start = _settle_start(plant, signals, lead, horizon)
            if fed_back.feeds_back(system):
                stamps = np.intersect1d(np.arange(len(output))[course.stamps], np.arange(span.start, span.stop))
                output[stamps] = fed_back.ahead(system, plant, signals, start, stamps - span.start, horizon)
            elif isinstance(course.stamps, slice):
                output[span] = _ahead(plant, signals, start, min(horizon, len(signals.y)) - 1)
            elif len(stamps := course.stamps[slice(*np.searchsorted(course.stamps, [span.start, span.stop]))]):
                output[stamps] = ahead(plant, signals, start, stamps - span.start, horizon)
    return field.restored(output[course.stamps])


@one_thread()
def simulate_stamped(system: System, data: Data, x0: Any) -> Array:
    """`System.simulate`, for rows with stamps of their own."""
    n, m, physics = system.order, len(system.outputs), system.parts.physics
    start = physics.rest() if physics and x0 is None else checked_matrix("x0", x0, (system._states_in(x0),))[:n]
    system, u = system.without_disturbance(), system._checked_inputs(data.u)
    if (flow := flow_for(system, data)) is None:
        return np.concatenate([system.simulate(u[span], start) for span in data.spans])
    course, plant = Course(system, data, Field(system), flow), flow.plant(np.zeros((n, n)), np.eye(m), np.ones(m))
    u, steps = (
        np.where(np.isnan(course.u), np.resize(system.u0[flow.sources], course.u.shape[1]), course.u),
        course.steps,
    )
    assert steps is not None
    return np.concatenate([free_response(plant, u[span], steps[span], start) for span in course.spans])[course.stamps]


@one_thread()
def free_run(system: System, data: Data) -> Array:
    """The noise-free response closest to the outputs, each weighted by its spread, as (time, outputs).

    The unknowns are each experiment's first state and the inputs that are missing or came before it. The
    smoother of a system with no process noise solves that least squares problem without overflow.
    """
    if fed_back.feeds_back(system):
        return _fed_back_run(system, data)
    system = system.without_disturbance()
    field, size, flow = Field(system, data), _own_size(data), flow_for(system, data)
    if flow:
        plant = flow.plant(np.zeros((flow.order,) * 2), np.diag(size), size)
    else:
        plant = field.plant(system, np.eye(len(size), len(size) + system.order) * size[:, None], size)
    course = Course(system, data, field, flow)
    whole = course.unknown(inputs_imputed(course.u)[0], plant.unknown)
    output, n, doubt = np.empty_like(whole.y), plant.order, whole.input_std
    growth = np.log(max(spectral_radius(system.parts.A), 1.0))
    for span in _pieces(system, data, course):
        signals = whole.rows(span)
        if (direct := closest(plant, signals, growth)) is not None:
            output[span] = direct
            continue
        for block in Filter(plant, plant.diffuse, doubt.shape[1]).smoothed(signals, spread=False):
            output[span][block.rows] = plant.outputs(block.mean, signals.u[block.rows])
            signals.u[block.rows, : doubt.shape[1]] = block.mean[:, n:]
        # The smoother would tame any instability, by a start more exact than floating point can hold.
        if growth * len(signals.y) > np.log(1 / np.finfo(float).eps):
            output[span] = _run_away(plant, signals, block.mean[0, :n])
    return field.restored(output[course.stamps])


def _fed_back_run(system: System, data: Data) -> Array:
    """The free run of equations that take their own outputs, from the state that the first readings give."""
    system = system.without_disturbance()
    field, flow = Field(system, data), flow_for(system, data)
    plant, course = _predictor(system, data, field, flow), Course(system, data, field, flow)
    whole, output = course.inputs_imputed(), np.empty_like(course.y)
    for span, lead in _past_the_dead_time(course.spans, course, plant.order):
        signals = whole.rows(span)
        output[span] = fed_back.run(system, plant, signals, _settle_start(plant, signals, lead, 1).mean)[0]
    return output[course.stamps]


def _run_away(plant: FilterPlant, signals: Signals, start: Array) -> Array:
    """A plain simulation, held at a huge value where it overflows."""
    n, m = plant.order, len(plant.noise) - plant.order
    sensing, dynamics = plant.W.T[:m], plant.W.T[m:]
    if signals.steps is None:
        driven = np.column_stack([signals.u, np.ones(len(signals.u))])
        output = simulate(dynamics[:, :n], dynamics[:, n:], sensing[:, :n], sensing[:, n:], driven, start)
    else:
        output = free_response(plant, signals.u, signals.steps, start)
    return np.clip(np.nan_to_num(output, nan=_HUGE), -_HUGE, _HUGE)


@one_thread()
def spikes(system: System, data: Data, reject: float) -> Array:
    """A mask of the readings more than `reject` standard deviations from their one-step prediction."""
    if not error_size(system).any():
        raise ValueError("The model says nothing about its noise, so it cannot tell spikes. Leave out reject.")
    field, flow = Field(system, data), flow_for(system, data)
    plant = _predictor(system, data, field, flow)
    course = Course.gated(system, data, field, flow, plant, gate(reject))
    whole = course.inputs_imputed()
    for span in _pieces(system, data, course):
        Filter(plant, plant.diffuse, whole.input_std.shape[1], gate(reject)).skip(whole.rows(span))
    return np.isnan(field.restored(whole.y[course.stamps])) & ~np.isnan(data.y)


def _own_size(data: Data) -> Array:
    size = spread(data.y)
    return np.where(size > 0, size, 1.0)


def _predictor(system: System, data: Data, field: Field, flow: Flow | None) -> FilterPlant:
    """The system with the noise it was given. With none, it has a little on the sensors only."""
    parts, size, S = system._joined, error_size(system), system.innovation_covariance
    if not size.any():
        size = 1e-3 * _own_size(data)
        S = np.diag(size**2)
        if flow:
            return flow.plant(np.zeros((flow.order,) * 2), np.diag(size), size)
    elif flow:
        Q, R = separate(system)
        return flow.plant(intensity(system, flow, Q), root_of(R), size)
    elif parts.K is None and parts.process_covariance is not None and parts.sensor_covariance is not None:
        return field.plant(system, separate_noise(parts.process_covariance, parts.sensor_covariance), size)
    return field.plant(system, innovations_noise(system.innovations[0], S), size)


def _pieces(system: System, data: Data, course: Course) -> list[slice]:
    """The experiments, cut again wherever an outage is so long that an unstable state is lost in it."""
    radius = spectral_radius(system._joined.A)
    if radius <= 1 or course.steps is not None:
        return course.spans
    longest = int(np.log(DIFFUSE) / np.log(radius)) + 1
    outages = runs(np.asarray(np.isnan(data.y).all(axis=1)))
    outages = outages[outages[:, 1] - outages[:, 0] > longest]
    cuts = [row for start, stop in outages for row in (*range(start + longest, stop, longest), stop)]
    return data.replace(breaks=[*data.breaks, *(row for row in cuts if row < len(data))]).spans


def _past_the_dead_time(pieces: list[slice], course: Course, order: int) -> Iterator[tuple[slice, Array]]:
    """The pieces with their `Course.lags`, begun anew where the inputs from before them have all arrived.

    Those inputs are a guess, which a log that begins at its step belies. A slow plant would remember the miss.
    """
    for span in pieces:
        lead = course.lags(span)
        cut = span.start + int(lead.max(initial=0))
        if span.start < cut and np.count_nonzero(~np.isnan(course.y[cut : span.stop]).all(axis=1)) > _head(order):
            yield slice(span.start, cut), lead
            span, lead = slice(cut, span.stop), np.zeros_like(lead)
        yield span, lead


def _head(order: int) -> int:
    """Readings enough to tell a state."""
    return 4 * order + 10


def _settle_start(plant: FilterPlant, signals: Signals, lead: Array, horizon: int) -> Belief:
    """The first state, smoothed over the first readings. A blind start's errors would spoil a score.

    Estimates of the `lead` inputs from before the experiment are written into `signals`.
    """
    n, early = plant.order, lead.max(initial=0)
    head = signals.rows(slice(_head_length(plant, signals, early + _head(n), horizon)))
    blocks = Filter(plant, plant.diffuse, head.input_std.shape[1]).smoothed(head)
    first = [block for block in blocks if block.rows.start <= early][::-1]
    means = np.concatenate([block.mean for block in first])
    for channel in np.flatnonzero(lead):
        before = slice(lead[channel])
        head.u[before, channel], head.input_std[before, channel] = means[before, n + channel], 0.0
    return first[0].first(n)


def _head_length(plant: FilterPlant, signals: Signals, readings: int, horizon: int) -> int:
    """The rows that hold so many readings, doubled until twice as many would hardly sharpen a prediction.

    A few readings tell a state that fades or is stirred by noise. The phase of a slow cycle takes many.
    """
    n, m = plant.order, signals.y.shape[1]
    if readings >= len(signals.y):
        return len(signals.y)
    seen = np.linalg.matrix_power(plant.W[:n, m:], min(horizon, len(signals.y)) - 1) @ plant.W[:n, :m]
    run, noise = Filter(plant, plant.diffuse, signals.input_std.shape[1]), np.square(plant.noise[:, :m]).sum(axis=0)
    done, doubt = 0, None
    while done < (end := _rows_with(signals.y, readings)):
        run.skip(signals.rows(slice(done, end)))
        variance = np.square(run.belief.root @ seen).sum(axis=0) + noise
        if doubt is not None and not (doubt > _SETTLED * variance).any():
            break
        done, doubt, readings = end, variance, 2 * readings
    return done


def _rows_with(y: Array, readings: int) -> int:
    """How many rows hold the first so many readings, or all that there are."""
    read = ~np.isnan(y[:readings]).all(axis=1)
    read = read if read.all() else ~np.isnan(y).all(axis=1)
    return int(np.flatnonzero(read)[:readings].max(initial=0)) + 1


def _ahead(plant: FilterPlant, signals: Signals, start: Belief, extra: int) -> Array:
    """One-step predictions, less what the last `extra` readings before each had added to the state."""
    n, output = plant.order, np.empty_like(signals.y)
    dynamics = plant.W[:, output.shape[1] :]
    run = Filter(plant, start, signals.input_std.shape[1])
    added, waiting, done = [np.zeros((extra, n))], [], 0
    for rows, states in run.predicted(signals):
        waiting.append(states)
        if extra:
            following = np.vstack([states[1:], run.belief.mean])
            added.append(following - states @ dynamics[:n] - signals.u[rows] @ dynamics[n:-1] - dynamics[-1])
        # Blocks are gathered until they outgrow the horizon, or the overlap would be most of the work.
        if rows.stop - done >= extra or rows.stop == len(output):
            states = np.concatenate(waiting)
            if extra:
                pushes = np.concatenate(added)
                states -= _window_response(dynamics[:n], pushes[:-1], extra)
                added = [pushes[-extra:]]
            output[done : rows.stop] = plant.outputs(states, signals.u[done : rows.stop])
            waiting, done = [], rows.stop
    return output


def _window_response(transition: Array, pushes: Array, width: int) -> Array:
    """The state that each run of `width` pushes leaves behind from rest, by doubling."""
    total = np.zeros((len(pushes) - width + 1, pushes.shape[1]))
    at = 0
    for span in (2**bit for bit in range(width.bit_length())):
        if width & span:
            total = total @ transition + pushes[at : at + len(total)]
            at += span
        if at < width:
            pushes, transition = pushes[:-span] @ transition + pushes[span:], transition @ transition
    return total
