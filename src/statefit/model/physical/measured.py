"""Functions and products of measured channels, such as sign(speed), which equations take as further inputs."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from statefit.basics.arrays import Array, runs
from statefit.data.data import Data
from statefit.model.physical.formulas import Formulas
from statefit.model.physical.text import Line

OUTAGE = 10  # rows without a value, past which the state is better taken as unknown again
RHYTHM = 3  # but a gap within this many of a channel's usual spacings is no outage
_NOISE_BAND = 2.0  # standard deviations of a sensor's noise, within which a reading has no sign


@dataclass(frozen=True, eq=False)
class MeasuredTerm:
    """name: its text. line: the first that has it. formula: its place in `formulas`.

    inputs, outputs, constants: the places of those that it takes.
    channels: the names of all the record's inputs, then of its outputs.
    """

    name: str
    line: Line
    formulas: Formulas
    formula: int
    inputs: list[int]
    outputs: list[int]
    constants: list[int]
    channels: tuple[str, ...]

    @classmethod
    def of(
        cls, name: str, formula: int, line: Line, formulas: Formulas, inputs: Sequence[str], outputs: Sequence[str]
    ) -> MeasuredTerm:
        needed = formulas.needs(formula)
        taken = [[j for j, each in enumerate(names) if each in needed.values()] for names in (inputs, outputs)]
        constants = [place for place, entry in needed.items() if entry is None]
        return cls(name, line, formulas, formula, taken[0], taken[1], constants, (*inputs, *outputs))


class TermCode(NamedTuple):
    """Terms as the kernels take them.

    values: one for each channel, then one for each other formula that the terms need.
    steps: rows of (operation, result, first operand, second operand), the last three as places in `values`.
    results: the place of each term.
    """

    values: Array
    steps: Array
    results: Array


def program(terms: Sequence[MeasuredTerm], constants: Array) -> TermCode:
    """For one or more terms of the same equations, at these values of their constants."""
    from statefit.numerics.kernels.terms import OPERATIONS

    formulas, channels = terms[0].formulas, terms[0].channels
    needed = dict(sorted(entry for term in terms for entry in formulas.needs(term.formula).items()))
    known, values, places, steps = formulas.values(constants), [0.0] * len(channels), {}, []
    for formula, entry in needed.items():
        if isinstance(entry, str):
            places[formula] = channels.index(entry)
            continue
        places[formula] = len(values)
        values.append(known[formula])
        if isinstance(entry, tuple):
            steps.append([OPERATIONS.index(entry[0]), places[formula], places[entry[1]], places[entry[2]]])
    return TermCode(np.array(values), np.array(steps), np.array([places[term.formula] for term in terms]))


def evaluated(code: TermCode, channels: Array, noise: Array | None = None) -> tuple[Array, Array]:
    """The terms for each row of [u, y], and a mask of the rows in which a function was outside its domain.

    A root of a negative number is 0, and any other value that does not exist is NaN. With the outputs' `noise`, as
    standard deviations, the sign of a value that the noise could reverse is 0: at rest it would chatter.
    """
    from statefit.numerics.kernels.terms import evaluate_rows

    band = np.zeros(channels.shape[1])
    if noise is not None:
        band[len(band) - len(noise) :] = _NOISE_BAND * noise
    terms, outside = np.empty((len(channels), len(code.results))), np.empty(len(channels), bool)
    values = np.repeat(code.values[:, None], 3 if band.any() else 1, axis=1)
    evaluate_rows(values, code.steps, code.results, np.array(channels, float, order="C"), band, terms, outside)
    return terms, outside


def with_terms(
    data: Data, terms: Sequence[MeasuredTerm], constants: Array, delay: Array, noise: Array, over_steps: bool
) -> Data:
    """A record of the logged channels, with the terms as further inputs.

    delay: the dead time of each logged input, then of each term. An input that is later than its term is delayed
        inside it by the rest. noise: each output's, as for `evaluated`.
    over_steps: a term that takes readings gets its mean from each row to the next, by the trapezoidal rule. Held at
        its first value it would be half a sample late.
    """

    def extended(data: Data) -> Data:
        y, p = _interpolated(data), len(data.inputs)
        following = np.concatenate([np.vstack([y[span][1:], y[span][-1:]]) for span in data.spans])
        columns = [data.u]
        for term, own in zip(terms, delay[p:], strict=True):
            code, u = program([term], constants), _delayed(data, term.inputs, delay[:p] - own)
            column = evaluated(code, np.hstack([u, y]), noise)[0]
            if over_steps and term.outputs:
                ends = evaluated(code, np.hstack([u, following]), noise)[0]
                column = np.where(np.isnan(ends), column, (column + ends) / 2)
            columns.append(column)
        return data.replace(u=np.hstack(columns), inputs=[*data.inputs, *(term.name for term in terms)])

    return _on_grid_and_stamps(data, extended) if terms else data


def without_terms(data: Data, count: int) -> Data:
    """A record without its last `count` inputs."""
    p = len(data.inputs) - count
    return _on_grid_and_stamps(data, lambda each: each.replace(u=each.u[:, :p], inputs=each.inputs[:p]))


def without_lone_spikes(data: Data, limits: Array) -> Array:
    """The readings, with NaN for each that is further than its output's limit from the median of the five around it."""
    y = data.y.copy()
    for span, j in ((span, j) for j in range(len(limits)) for span in data.spans):
        if len(read := span.start + np.flatnonzero(~np.isnan(y[span, j]))) >= 5:
            around = np.lib.stride_tricks.sliding_window_view(np.pad(y[read, j], 2, "reflect"), 5)
            y[read[abs(y[read, j] - np.median(around, axis=1)) > limits[j]], j] = np.nan
    return y


def _on_grid_and_stamps(data: Data, change: Callable[[Data], Data]) -> Data:
    if data._logged is None:
        return change(data)
    stamped, slots = data._logged
    return change(data).beside(change(stamped), slots)


def _times(data: Data) -> Array:
    """In usual steps."""
    return np.arange(len(data), dtype=float) if data.times is None else data.times / (data.dt or 1.0)


def _interpolated(data: Data) -> Array:
    """The readings, with straight lines across the gaps that are no outages."""
    y, times = data.y.copy(), _times(data)
    for span, j in ((span, j) for j in np.flatnonzero(np.isnan(y).any(axis=0)) for span in data.spans):
        missing = np.isnan(y[span, j])
        if len(read := np.flatnonzero(~missing)):
            filled = np.interp(times[span], times[span][read], y[span, j][read])
            gaps, spacing = runs(missing), np.median(np.diff(read)) if len(read) > 1 else 1
            for start, stop in gaps[gaps[:, 1] - gaps[:, 0] > max(OUTAGE, RHYTHM * spacing)]:
                filled[start:stop] = np.nan
            y[span, j] = filled
    return y


def _delayed(data: Data, inputs: list[int], lags: Array) -> Array:
    """The record's inputs, with these held back by their lags. An experiment's first value stands for earlier ones."""
    u, times = data.u.copy(), _times(data)
    for span, j in ((span, j) for j in inputs if lags[j] > 0 for span in data.spans):
        rows = np.searchsorted(times[span], times[span] - lags[j] + 1e-6) - 1
        u[span, j] = data.u[span, j][np.maximum(rows, 0)]
    return u
