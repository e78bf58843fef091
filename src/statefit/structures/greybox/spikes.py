"""Readings that the fitted filter finds wild, and after which the record goes on as if they had not been."""

from __future__ import annotations

import numpy as np
from scipy.special import bdtrc, stdtrit

from statefit.basics.arrays import Array, runs
from statefit.cleaning.spikes import THRESHOLD, resolution
from statefit.model.uneven.flow import Flow
from statefit.numerics.kalman import Filter, Signals
from statefit.structures.greybox.likelihood import FilterErrors, KalmanLikelihood
from statefit.structures.greybox.problem import GreyBoxProblem
from statefit.structures.greybox.unknowns import Unknowns

_FALSE_ALARM = 0.002  # the chance that Gaussian noise loses a reading, in a whole record
_HEAD = 8  # rows past the order in which a spike is mistaken for the initial state
_COUNTS = 1.5  # steps of a coarse sensor: no miss within this is a spike
_BURST, _ABRUPT = 50, 3.0  # the most readings in a burst, and the factor by which the miss falls at its end
_SUDDEN, _AFTER = 3.0, 3  # a move of so many times an input's usual one, and the rows that it stirs
_GATHERED = 0.1  # the chance below which suspects do not follow such moves by accident


def spikes(problem: GreyBoxProblem, errors: FilterErrors, known: Array) -> Array:
    """A mask of readings. `errors` are those of a fit without the `known` spikes, which are judged anew."""
    samples, point = problem.samples, errors.plant
    count = samples.readings
    limit = max(THRESHOLD, -float(stdtrit(max(count / 2 - len(point.values), 1), _FALSE_ALARM / count / 2)))
    scales = _typical(errors.e)
    wild = known | (abs(errors.e) > limit * scales)
    if not wild.any():
        return wild
    gate = limit * max(scales.min(), 1e-3)
    first = _at_the_starts(problem, point, wild, limit * scales.max())
    y = np.where(first, np.nan, samples.y)
    predicted = _gated(problem, point, y, gate)
    misses, found = samples.y - predicted, first
    least = np.maximum(limit * _typical(misses), _COUNTS * resolution(samples.y))
    lasting = []
    for j, column in enumerate(samples.y.T):
        rows = np.flatnonzero(column == column)
        miss = np.append(abs(misses[rows, j]), 0)
        for start, stop in runs(np.isnan(y[rows, j])):
            if miss[stop] < miss[start:stop].min() / 2:
                found[rows[start:stop], j] |= miss[start:stop] > least[j]
            elif miss[start] > least[j]:
                lasting.append((rows[start : start + _BURST + 1], j))
    found |= _bursts(problem, point, found, lasting, least) if lasting else False
    return found & ~_answers_to_moves(problem, found, misses, predicted)


def _bursts(
    problem: GreyBoxProblem, point: Unknowns, found: Array, lasting: list[tuple[Array, int]], least: Array
) -> Array:
    """Where the readings stay away, the filter goes on without them. A plant that has moved comes back slowly, if at
    all; a sensor comes back at once. `lasting` has the rows from each such start on, and the output."""
    y, bursts, unseen = np.where(found, np.nan, problem.samples.y), np.zeros(found.shape, bool), []
    for rows, j in lasting:
        if not np.isnan(y[rows[0], j]):
            y[rows, j] = np.nan
            unseen.append((rows, j))
    misses = abs(problem.samples.y - _gated(problem, point, y, np.inf))
    for rows, j in unseen:
        miss = misses[rows, j]
        back = (miss[1:] < miss[:-1] / _ABRUPT) & (
            np.minimum.accumulate(miss[:-1]) > np.maximum(2 * miss[1:], least[j])
        )
        bursts[rows[: back.argmax() + 1], j] = back.any()
    return bursts


def _answers_to_moves(problem: GreyBoxProblem, found: Array, misses: Array, predicted: Array) -> Array:
    """Equations are at their worst just after a sudden move of an input, whose timing is known to a sample at best.

    If the suspects gather there, those that are smaller than the plant's own answer are no fault of the sensor.
    """
    samples, (rows, outputs) = problem.samples, np.nonzero(found)
    u = samples.signals[:, : len(problem.equations.logged)]
    moves = np.square(np.diff(u, axis=0, prepend=u[:1]))
    after = np.convolve((moves > _SUDDEN**2 * moves.mean(axis=0)).any(axis=1), np.ones(_AFTER))[: len(u)] > 0
    answers = np.zeros(found.shape, bool)
    if len(rows) and bdtrc(np.count_nonzero(after[rows]) - 1, len(rows), after.mean()) < _GATHERED:
        near = predicted[np.clip(rows[:, None] + np.arange(-1, _AFTER), 0, len(u) - 1), outputs[:, None]]
        answers[rows, outputs] = after[rows] & (abs(misses[rows, outputs]) < np.ptp(near, axis=1))
    return answers


def _typical(e: Array) -> Array:
    """Each output's standard deviation, from the smaller four fifths."""
    columns = (abs(column[column == column]) for column in e.T)
    return np.array([np.partition(own, at := len(own) * 4 // 5)[at] / 1.2816 for own in columns])


def _gated(problem: GreyBoxProblem, point: Unknowns, y: Array, gate: float) -> Array:
    """One-step predictions. Readings that the filter sets aside become NaN in y."""
    samples, n, p = problem.samples, len(point.process), len(problem.equations.inputs)
    u, matrix = np.delete(samples.signals, p, axis=1), problem.equations.matrix(point.values)[..., 0]
    flow = Flow(matrix, n, samples.usual, np.arange(p), np.zeros(p), u.shape[1] > p)
    size = np.sqrt(point.sensor + np.square(matrix[n:, :n]) @ point.process * samples.usual)
    plant = flow.plant(np.diag(point.process), np.diag(np.sqrt(point.sensor)), size)
    input_std = np.pad(samples.input_std, [(0, 0), (0, (u.shape[1] - p) * bool(samples.input_std.size))])
    whole, states = Signals(y, u, input_std, samples.steps), np.empty((len(y), n))
    for span in map(slice, samples.edges[:-1], samples.edges[1:]):
        for rows, block in Filter(plant, plant.diffuse, input_std.shape[1], gate).predicted(whole.rows(span)):
            states[span][rows] = block
    return plant.outputs(states, u)


def _at_the_starts(problem: GreyBoxProblem, point: Unknowns, wild: Array, limit: float) -> Array:
    """No filter can test an experiment's first readings. So each is left out in turn, where the errors are wild."""
    samples, found, head = problem.samples, np.zeros(wild.shape, bool), len(point.process) + _HEAD

    def squares(rows: slice, without: Array) -> float:
        errors = KalmanLikelihood(problem.equations, problem.constants, samples.part(rows).without(without)).errors(
            point
        )
        return float(np.nansum(np.square(errors.e)) * (errors.plant.sensor / point.sensor).min())

    read = np.flatnonzero(~np.isnan(samples.y).all(axis=1))
    for start, stop in zip(samples.edges[:-1], samples.edges[1:], strict=True):
        own = read[slice(*np.searchsorted(read, [start, stop]))][: 3 * head]
        if len(own) < head or not wild[own[:head]].any():
            continue
        rows = slice(start, own[-1] + 1)
        cells = np.argwhere(~np.isnan(samples.y[start : own[head - 1] + 1]))
        masks = np.zeros((len(cells) + 1, *found[rows].shape), bool)
        masks[np.arange(len(cells)), *cells.T] = True
        *costs, whole = (squares(rows, mask) for mask in masks)
        if whole - min(costs) > max(limit**2, whole / 2):
            found[rows] = masks[np.argmin(costs)]
    return found
