"""The field for a record with no inputs, where the model is all disturbance.

Three kinds of candidate are scored by the BIC on the same readings: the free state-space form, from a
window or across time scales; each output as a trend, cycles and simple noise; and steady cycles beside the free form.
"""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from statefit.basics.arrays import Array
from statefit.cleaning.study import study
from statefit.data.data import Data
from statefit.data.info import Lazy
from statefit.data.options import Options
from statefit.data.record import Record
from statefit.engine.tones.regression import Cycle, frequencies, steady_part
from statefit.likelihood.criteria import bic, penalty
from statefit.likelihood.modal_errors import cost_per_row
from statefit.likelihood.sample_errors import SampleObjective
from statefit.model.model import Model
from statefit.numerics.linalg import log_det
from statefit.sources.memory import Memory
from statefit.sources.source import Evidence, Source
from statefit.starts.plant import Plant
from statefit.structures.candidate import OUTCLASSED, Candidate
from statefit.structures.cycles.building import SteadyTones
from statefit.structures.cycles.fitting import (
    MOST_STATES,
    Decomposed,
    cycles_in,
    described,
    searched,
    states_needed,
    tone_rows,
)
from statefit.structures.cycles.output import fit_output
from statefit.structures.cycles.readings import SeriesReadings
from statefit.structures.events import MOST_OUTPUTS, with_events
from statefit.structures.statespace.fitting import candidate
from statefit.structures.statespace.likeliest import optimum
from statefit.structures.statespace.maximum import parameters
from statefit.structures.statespace.optimum import RefinedEstimate
from statefit.structures.statespace.problem import Problem
from statefit.structures.statespace.simulating.simulation import plainly_stable
from statefit.structures.statespace.starting.scales import across_scales
from statefit.structures.traces import may_hold_steps

_FEWEST = 16  # rows of an experiment, for a trend or a cycle to be told from noise
_EXACT = 1e9  # multiply-adds for a score
_SHAKEN = 30.0  # chi-squared per output that a real cycle may lose by being held steady
_MOST_STEPPING = 60  # states: past this, the filter that tests for steps takes many times as long as the fit
_TRENDING = 4.0  # how many times the power of the slowest changes must exceed that of the next, to hint at a trend


def series_field(source: Source, options: Options) -> list[Candidate]:
    """The candidates; or the best alone with its jumps and the levels of its experiments, if it has any."""
    field = _smooth_field(source, options)
    if not (options.disturbances and isinstance(source, Memory) and len(source.data.outputs) <= MOST_OUTPUTS):
        return field
    plain = min(field, key=lambda one: one.score)
    if not _may_step(plain.model.get(), source.data):
        return field
    beside = with_events(source, lambda other: min(_smooth_field(other, options), key=lambda one: one.score), plain)
    # A series that wanders with heavy tails even without its jumps only takes large steps now and then.
    leaps = beside is not plain and beside.model.get().info.tails and _levels(beside.model.get()) > 1
    return field if beside is plain or leaps else [beside]


def _may_step(model: Model, data: Data) -> bool:
    """A model with no steps can follow one only by a level that wanders, and is taken by surprise where it comes."""
    if not _levels(model) or model.order > _MOST_STEPPING:
        return False
    return bool(data.breaks) or may_hold_steps(data.y - model.predict(data.without(model.info.outliers)))


def _levels(model: Model) -> int:
    """How many of its poles the record cannot tell from 1."""
    return sum(not plainly_stable(1 - abs(1 - pole), model.info.samples) for pole in model.poles)


def _smooth_field(source: Source, options: Options) -> list[Candidate]:
    evidence = source.summary()
    readings = SeriesReadings.of(evidence) if options.free_to_choose and not options.order else None
    if readings is None or evidence.study.arx.exact or len(readings.longest(0)) < _FEWEST:
        return [candidate(source, options, _free)]
    cycles = cycles_in(readings, [])
    cyclic, trends = any(cycle.harmonics for own in cycles for cycle in own), _trends(readings)
    if not (cyclic or trends):
        return [candidate(source, options, _free)]
    free = Lazy(lambda: candidate(source, options, _free, partial(_bic, readings.record, evidence.study.filled)))
    beside = Lazy(lambda: [_beside_free_form(readings, cycles, options)] if cyclic else [])
    # Several outputs are dear to take apart one by one, so their cycles must first prove to be more than sharp modes.
    doubted = len(cycles) > 1 and not trends and beside.get()[0].score > free.get().score + _SHAKEN * len(cycles)
    if doubted or states_needed(cycles) > MOST_STATES:
        return [free.get(), *beside.get()]
    outputs = []
    for i, (own_cycles, root) in enumerate(zip(cycles, evidence.study.arx.root, strict=True)):
        outputs.append(output := fit_output(readings.experiments(i), own_cycles, None))
        if len(cycles) > 1 and output.cost > len(output.errors.errors) * np.log(OUTCLASSED * root @ root):
            return [free.get(), *beside.get()]
    found = Decomposed(readings, outputs)
    field = [] if found.is_plain or not np.isfinite((own := found.candidate()).score) else [own]
    clear = bool(field) and len(cycles) == 1 and not found.may_be_modes
    if not (clear and cyclic and field[0].score < _floor(readings)):
        field.append(free.get())
    return field if clear and found.fits else [*field, *beside.get()]


def _free(problem: Problem) -> RefinedEstimate:
    return across_scales(problem, lambda: optimum(problem, tentative=not problem.certain_order))


def _bic(record: Record, filled: Record | None, plant: Plant) -> float:
    """The free form's criterion. Its first states, levels and covariance count as parameters.

    Across gaps the exact filter costs the cube of the order, so for a large job imputed values are `filled` in.
    """
    m, rows = record.outputs, (~np.isnan(record.y)).sum() / record.outputs
    if record.gappy and (filled is None or rows * plant.order**3 < _EXACT):
        objective = SampleObjective(record)
        cost = objective.reweighed(objective.errors(plant.normalised(objective.span))).cost
    else:
        cost = rows * cost_per_row(filled if record.gappy and filled else record, plant)
    count, experiments = parameters(plant.order, 0, m) + m * (m + 3) / 2, len(record.edges) - 1
    cost += plant.order * experiments * penalty(rows / experiments)  # Only its own experiment tells a first state.
    # A pole that never dies out is known as sharply as a cycle's period, and costs as much.
    count += 2 * np.count_nonzero((1 - abs(np.linalg.eigvals(plant.A))) * rows < 1)
    return bic(cost, count, rows)


def _floor(readings: SeriesReadings) -> float:
    """The cost of the high-order ARX model, with no penalty: the free form is not fitted to beat that."""
    return readings.count / readings.record.outputs * log_det(readings.evidence.study.arx.root)


def _trends(readings: SeriesReadings) -> bool:
    """Whether an output's spectrum still rises at the record's own length."""
    for output in range(readings.record.outputs):
        y = readings.longest(output)
        y = np.nan_to_num(y - np.nanmean(y))
        power = np.square(abs(np.fft.rfft(np.add.reduceat(y, np.arange(0, len(y), 1 + len(y) // 256)))))
        if power[1:3].mean() > _TRENDING * power[4:24].mean():
            return True
    return False


@dataclass(frozen=True)
class _Given:
    """A Source whose evidence is already worked out."""

    evidence: Evidence

    @property
    def data(self) -> Data:
        return self.evidence.data

    def excerpt(self) -> None:
        return None

    def summary(self, delay: Array | None = None) -> Evidence:
        return self.evidence


def _beside_free_form(readings: SeriesReadings, own: list[list[Cycle]], options: Options) -> Candidate:
    """Every output's tones are taken out of all of them, and the free form is fitted to what is left."""
    record, evidence = readings.record, readings.evidence
    cycles = [
        alike[0]._replace(harmonics=tuple(sorted({k for one in alike for k in one.harmonics})))
        for alike in zip(*own, strict=True)
    ]
    frequency = frequencies(cycles, len(readings.longest(0)))
    parts = [[steady_part(y, frequency) for y in readings.experiments(i)] for i in range(record.outputs)]
    z = record.z.copy()
    for column, experiments in zip(z.T, parts, strict=True):
        column[~np.isnan(column)] = np.concatenate([part.rest for part in experiments])
    rest, longest = record.with_samples(z), np.diff(record.edges).argmax()
    pairs = np.array([experiments[longest].pairs for experiments in parts])
    tones = tone_rows(readings, [1 / frequency] * len(pairs), list(np.linalg.norm(pairs, axis=2)))
    found, steps = study(rest, None, None), (*evidence.transforms, SteadyTones(cycles, frequency, pairs, len(record)))
    account = replace(evidence.account, disturbances=tones)
    given = replace(evidence, study=found, record=found.record, transforms=steps, passes=None, account=account)
    free = candidate(_Given(given), options, _free, partial(_bic, rest, found.filled))
    score = bic(free.score, pairs.size * (len(record.edges) - 1) + searched(cycles), readings.each)
    return replace(free, label=f"{described(cycles)} and {free.label}", score=score, free=False)
