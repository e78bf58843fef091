"""Trends, tones, jumps, loads and levels beside a structure that has a filter of its own.

The engine finds them beside the structure's fitted response. They are taken out of the record and the structure is
fitted again, by turns. They stay if the structure's own BIC then pays for them.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial

import numpy as np
import scipy.linalg as sla

from statefit.basics.arrays import Array
from statefit.basics.errors import DataError
from statefit.data import notes as say
from statefit.data.data import Data
from statefit.data.info import DisturbanceRow, Lazy
from statefit.engine.constraints import Constraints
from statefit.engine.finishing import with_event_states
from statefit.engine.fit import Fit
from statefit.engine.noise import WHITE
from statefit.engine.projection import Projection
from statefit.engine.residuals import is_clean
from statefit.engine.search.likeliest import Search
from statefit.engine.search.scoring import Scorer, penalised_parameters
from statefit.engine.term import Carrier, Naming, Term
from statefit.engine.terms.initial_state import InitialState
from statefit.engine.terms.response import Response
from statefit.likelihood.criteria import bic
from statefit.model.disturbance import Disturbance
from statefit.model.extending import with_disturbance, with_wider_errors
from statefit.model.model import Model
from statefit.sources.memory import Memory
from statefit.sources.source import Source
from statefit.structures.candidate import Candidate
from statefit.structures.process.readings import Readings
from statefit.transforms.restore import scored

Fitter = Callable[[Source], Candidate]

_TURNS = 3
_FEW_CHANNELS = 6
MOST_OUTPUTS = 12  # each is searched on its own
_SETTLED = 0.05  # of the errors' standard deviation: events that change by less need no further turn
_RUNS_AWAY = 1e8  # times its early values: a step response that grows so far has lost the digits of a disturbance


@dataclass(frozen=True)
class _Events:
    """For each of the record's outputs, its fit and those of its terms that are taken out."""

    fits: list[Fit]
    terms: list[list[Term]]

    @classmethod
    def among(cls, fits: list[Fit]) -> _Events | None:
        """None if there are none. With no inputs, trends and tones are the model itself, and stay."""
        terms = [[term for term in fit.hypothesis.events if len(fit.record.u) or term.recurs] for fit in fits]
        return cls(fits, terms) if any(terms) else None

    @property
    def courses(self) -> Array:
        """What is taken out, as (time, outputs) in working units."""
        zero = np.zeros(len(self.fits[0].record))
        return np.column_stack(
            [sum((term.course(fit) for term in own), zero) for fit, own in zip(self.fits, self.terms, strict=True)]
        )

    def without(self) -> list[Fit]:
        """The same fits, had they no events."""
        return [
            fit.projection.errors(fit.hypothesis.undisturbed().with_noise(fit.hypothesis.noise)) for fit in self.fits
        ]


def with_events(source: Source, fitter: Fitter, plain: Candidate, known: list[Fit] | None = None) -> Candidate:
    """`plain` is what the `fitter` makes of the source. It is returned unless one with events is better.

    known: the most likely process fits, if they have been searched; empty if no process model can be true.
    """
    if not (isinstance(source, Memory) and source.options.disturbances and len(source.data.outputs) <= MOST_OUTPUTS):
        return plain
    evidence = source.excerpt()
    assert evidence.whole is not None
    readings, best, taken = Readings.of(*evidence.whole), plain, None
    # The disturbances have bent the first fit, and may have added states to it. So paths stand in for it at first.
    for turn in range(_TURNS):
        if known and not turn:
            events = _Events.among(known)
        else:
            by_paths = not turn and known is None and readings.record.z.shape[1] <= _FEW_CHANNELS
            events = _found(readings, source, best.model.get(), by_paths)
        if events is None:
            return plain
        if taken and _alike(events, taken):
            taken = events
            break
        corrected = _corrected(source, readings, events.courses)
        try:
            best, taken = fitter(Memory(corrected, source.options)), events
        except DataError:
            return plain
    assert taken is not None
    if source.data.inputs and not all(map(is_clean, taken.fits)):  # they are the plant's own misfit
        return plain
    spent = sum(
        penalised_parameters(fit) - penalised_parameters(bare)
        for fit, bare in zip(taken.fits, taken.without(), strict=True)
    )
    if plain.model.get().parts.physics:  # the scores of equations count every reading, at its own stamp
        gain = plain.score - bic(best.score, spent, np.isfinite(corrected.y).sum(axis=0).mean())
    else:
        burn_in = max(one.model.get().size for one in (plain, best))
        gain = _bic(plain.model.get(), source.data, burn_in, 0) - _bic(best.model.get(), corrected, burn_in, spent)
    if not gain > 0:
        return plain
    model = Lazy(partial(_model, best.model.get(), source, readings, taken))
    kinds = dict.fromkeys(term.kind for own in taken.terms for term in own)
    return replace(
        best, label=f"{best.label}, beside: {', '.join(kinds)}", model=model, rough=None, score=plain.score - gain
    )


def _found(readings: Readings, source: Memory, model: Model, by_paths: bool) -> _Events | None:
    """The events beside this model's response, or `by_paths` beside a process model's; None if there are none."""
    channels, fits = source.prepared.channels, []
    steps = model.step(len(readings.record))[:, channels.live_outputs][:, :, channels.live_inputs]
    if not abs(steps).max(initial=0) < _RUNS_AWAY * (abs(steps[: model.size + 10]).max(initial=0) + 1e-300):
        return None
    delay, rests = model.delay[channels.live_inputs].tolist(), source.before is not None
    for i in range(readings.record.outputs):
        record, given = readings.output(i), list[Term]()
        known = Constraints(tuple(range(len(delay) * by_paths)), moving=False if rests else None)
        if not by_paths:
            moving = not (rests or record.begins_level)
            given += [
                Response(j, step / abs(step).max(), delay[j], moving)
                for j, step in enumerate(steps[:, i].T)
                if step.any()
            ]
            given += [InitialState(max(delay))] if moving and any(delay) else []
        scorer = Scorer(Projection(record, known))
        fits.append(scorer.fit(Search(scorer, given=given).likeliest()))
    return _Events.among(fits)


def _alike(one: _Events, other: _Events) -> bool:
    sizes = np.sqrt([fit.variance for fit in one.fits])
    return bool(((one.courses - other.courses).std(axis=0) < _SETTLED * sizes).all())


def _corrected(source: Memory, readings: Readings, courses: Array) -> Data:
    """The user's record, at its own stamps, with these courses taken from its outputs."""
    channels, grid, data = source.prepared.channels, source.data, source.data.stamped()
    rows = np.arange(len(grid), dtype=float)
    if data.times is not None:
        places = zip(data.spans, grid.spans, strict=False)
        rows = np.concatenate(
            [on.start + (data.times[own] - data.times[own.start]) / (grid.dt or 1.0) for own, on in places]
        )
    known = readings.clock >= 0
    taken = np.column_stack([np.interp(rows, readings.clock[known], course[known]) for course in courses.T])
    return data.replace(y=data.y - taken @ channels.lift[channels.inputs :, len(channels.live_inputs) :].T)


def _bic(model: Model, data: Data, burn_in: int, more: float) -> float:
    """That of a model's one-step errors on an even grid, with so many `more` parameters than its own."""
    data = data.even()
    errors = data.y - model.predict(data.without(model.info.outliers))
    for span in data.spans:
        errors[span][: min(burn_in, (span.stop - span.start) // 4)] = np.nan
    # A reading that was set aside costs what it would on the verge of that.
    limit = 5 * 1.4826 * np.nanmedian(abs(errors), axis=0) + 1e-300
    counts, squares = (
        np.isfinite(errors).sum(axis=0),
        np.minimum(errors**2, np.maximum(limit**2, model.innovation_covariance.diagonal() * 25)),
    )
    own = model.order * (2 * len(model.outputs) + len(model.inputs) + len(data.spans))
    return bic(counts @ np.log(np.nanmean(squares, axis=0) + 1e-300), own + more, counts.mean())


def _model(model: Model, source: Memory, readings: Readings, events: _Events) -> Model:
    """The model of the corrected record, with the events' rows, notes and states."""
    channels, data = source.prepared.channels, source.data
    lift, rows = channels.lift[channels.inputs :, len(channels.live_inputs) :], list[DisturbanceRow]()
    blocks, outputs, variances = [], [], []
    for i, (fit, terms) in enumerate(zip(events.fits, events.terms, strict=True)):
        output = channels.live_outputs[i]
        naming = Naming(data.outputs[output], channels.scale[channels.inputs + output], readings.clock)
        own = [row for term in terms for row in term.describe(fit, naming)]
        A, C, K = with_event_states(WHITE.states(), fit, terms)
        pushes = np.square(K) * fit.variance
        if steps := [row.size / naming.scale for row in own if row.row is not None]:
            # More will come, at times that nobody knows: as many as before, if the level walks at random.
            A, C, pushes = (
                sla.block_diag(A, 1),
                np.append(C, 1),
                np.append(pushes, np.square(steps).sum() / len(fit.record)),
            )
        rows += own
        if len(C):
            size = abs(lift[:, i]).max()
            blocks.append(A[-len(C) :, -len(C) :])
            outputs.append(np.outer(lift[:, i], C) / size)
            variances.append(pushes * size**2)
    A, C = sla.block_diag(*blocks), np.hstack(outputs)
    model = with_disturbance(
        with_wider_errors(model, _inflation(events)), Disturbance(A, C, 0 * C.T), np.concatenate(variances)
    )
    notes = (*model.info.notes, *say.disturbances(rows, data.dt, data.units))
    info = replace(model.info, notes=notes, disturbances=(*model.info.disturbances, *rows))
    return model.replace(info=scored(info, lambda: model.replace(info=info), data))


def _inflation(events: _Events) -> float:
    """By how much the errors of the gains grow because the events' sizes are not known either."""

    def variances(fit: Fit) -> Array:
        gains = [fit.places_of(term)[0].start for term in fit.hypothesis.all(Carrier)]
        columns = fit.whiten(fit.expanded_columns())
        return np.linalg.pinv(columns @ columns.T, hermitian=True).diagonal()[gains]

    ratios = [variances(fit) / variances(bare) for fit, bare in zip(events.fits, events.without(), strict=True)]
    return float(np.sqrt(np.nan_to_num(np.concatenate(ratios)).max(initial=1)))
