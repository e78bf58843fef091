"""The choice for a record that is too long to hold, of which an excerpt, a summary and block means are at hand.

The excerpt picks the structure, as a record in memory would. The summary then carries a free form over all the rows,
and the block means a process model of a slow plant. Each is believed only as far as the excerpt bears it out.
"""

from __future__ import annotations

from dataclasses import replace
from functools import partial
from typing import cast

import numpy as np
import scipy.linalg as sla

from statefit.basics.errors import DataError
from statefit.data import notes as say
from statefit.data.info import Info, Lazy
from statefit.data.options import Options
from statefit.engine.tones.periodogram import turning
from statefit.model.disturbance import Disturbance
from statefit.model.model import Model, process_model
from statefit.model.process.transfer import pairs
from statefit.selection.selector import select
from statefit.sources.memory import Memory
from statefit.sources.source import Evidence, Rest, Source
from statefit.structures.candidate import Candidate
from statefit.structures.process.process import Process
from statefit.structures.statespace.fitting import candidate
from statefit.structures.statespace.likeliest import optimum

_SLOW = 2.0  # blocks that a path's lags must add up to, for block means to show it
_SURE = 4.0  # standard errors by which two step responses may differ,
_CLOSE = 0.02  # besides this share of the largest value
# Notes on the block means that the record's own rows tell better.
_RETOLD = {"outliers", "missing", "constant-channel", "duplicate-channel", "held-samples"}
_RETOLD |= {"coloured-noise", "wander", "trend", "tone", "jump", "load"}
_STEPS = 20_000  # rows of them that are compared, at most


def carried_on(source: Source, options: Options, field: list[Candidate], process: Process | None) -> list[Candidate]:
    """The field of a source's excerpt, as that of all its rows. `process` is the form to try on the block means."""
    evidence, winner = source.excerpt(), min(field, key=lambda one: one.score)
    if evidence is None or evidence.rest is None:
        return field
    slow = Lazy(lambda: process and _on_block_means(evidence, options, winner, process))
    if process and winner.free and evidence.study.seldom_moves and slow.get():  # too short to start a free form
        return [cast(Candidate, slow.get())]
    if chosen := (winner.free and _on_summary(source, options, winner)) or slow.get():
        return [chosen]
    return [replace(one, model=Lazy(partial(_of_excerpt, one, evidence.rest.get()))) for one in field]


def _settling(model: Model) -> float:
    """In samples."""
    return float(model.delay.max() - 4 / np.log(np.clip(abs(model.poles).max(initial=0), 0.5, 1 - 1e-9)))


def _on_summary(source: Source, options: Options, winner: Candidate) -> Candidate | None:
    """None where the summary's window is too short for the plant's dead time or its memory."""
    chosen = replace(options, order=winner.order, focus="simulation") if winner.simulates else options
    try:
        whole = candidate(source, chosen, optimum)
    except DataError:
        return None
    if not whole.needs_samples:
        return whole
    model = whole.model.get()
    return whole if model.inputs and _agrees(model, winner.model.get(), model.info.samples) else None


def _agrees(model: Model, known: Model, rows: int, size: float | np.ndarray | None = None) -> bool:
    """Whether its step responses are those that are `known`, over so many rows or until those have settled."""
    count = int(min(_settling(known) + 2, rows, _STEPS))
    step = known.step(count)
    slack = _SURE * known.step_std(count) + _CLOSE * (abs(step).max(axis=0) if size is None else size)
    return bool((abs(model.step(count) - step) <= slack).all())


def _of_excerpt(one: Candidate, rest: Rest) -> Model:
    """Row numbers would be the excerpt's, so they go."""
    info = (model := one.model.get()).info
    notes = (*info.notes, say.excerpt(info.samples, rest.account.samples))
    return model.replace(info=replace(_anonymous(info), notes=notes, samples=rest.account.samples))


def _anonymous(info: Info) -> Info:
    lasting = tuple(row for row in info.disturbances if row.row is None)
    return replace(info, outliers=(), unlisted_outliers=len(info.outliers), disturbances=lasting)


def _on_block_means(evidence: Evidence, options: Options, winner: Candidate, process: Process) -> Candidate | None:
    """The paths from the whole record's block means, with the noise that the excerpt shows at the full rate."""
    assert evidence.source is not None and evidence.rest is not None
    data, rest = evidence.data, evidence.rest.get()
    if options.delay is not None or not rest.blocks or (record := rest.blocks.decimated(len(data.inputs))) is None:
        return None
    size = 2 * rest.blocks.size
    if not winner.free and (own := winner.model.get()).order and _settling(own) - own.delay.max() < _SLOW * size:
        return None
    step = size * (data.dt or 1.0)
    means = data[:0].replace(y=record.y, u=record.u, breaks=record.edges[:-1].tolist(), dt=step, notes=())
    if winner.is_true and options.focus == "auto":  # then a pattern in the errors comes of taking means
        options = replace(options, focus="prediction")
    try:
        coarse = select(field := process.candidates(Memory(means, options, narrows=False), options))
        paths = [path for *_, path in pairs(coarse.transfers or ())]
        slow = [path.denominator[1:2].sum() > _SLOW * step for path in paths]
        # An integrator alone is no reason: the excerpt shows its slope, and its quick lags besides.
        if not any(slow) or not all(path.integrates or lags for path, lags in zip(paths, slow, strict=True)):
            return None
        near = min(process.candidates(evidence.source, options), key=lambda one: one.score) if winner.free else winner
    except DataError:
        return None
    fine = near.model.get()
    model, known = _at_full_rate(coarse, fine, size, rest), winner.model.get()
    # An integrator's response has no size but that over its lags.
    span = max(path.dead_time + 4 * path.denominator[1:2].sum() for path in paths) / (data.dt or 1.0)
    seen = abs(model.step(int(min(span, len(data), _STEPS)))).max(axis=0)
    # What is over within a few blocks shows in the excerpt alone.
    if not _agrees(model, known, 4 * size, seen) and abs(known.step(4 * size)).any():
        return None
    return replace(field[0], notes=(), model=Lazy.of(model), rough=None)


def _at_full_rate(coarse: Model, fine: Model, size: int, rest: Rest) -> Model:
    assert coarse.transfers is not None and coarse.dt
    half = np.array([(fine.dt or 1.0) / 2])  # by which an output's block is centred early
    transfers = [
        [
            path and path.moved(path.parameters - np.pad(half, (len(path.parameters) - 1, 0)), path.spread)
            for path in row
        ]
        for row in coarse.transfers
    ]
    known = [row for row in fine.info.disturbances if row.row is None]
    tones = [replace(row, period=row.period * size) for row in coarse.info.disturbances if row.period]
    tones = [row for row in tones if 2 * (row.period or 0) > fine.info.samples]  # too slow for the excerpt
    parts = [fine.parts.disturbance] if fine.parts.disturbance else []
    for row in tones:
        A, own = turning(np.array([1 / (row.period or 1)]))[0], np.equal(fine.outputs, row.output) * 1.0
        parts.append(Disturbance(A, np.outer(own, [1, 0]), np.outer(A[:, 0] * 2 / rest.account.samples, own)))
    disturbance = None
    if parts:
        C, K = np.hstack([part.C for part in parts]), np.vstack([part.K for part in parts])
        disturbance = Disturbance(sla.block_diag(*(part.A for part in parts)), C, K)
    steps = [replace(row, row=row.row * size) for row in coarse.info.disturbances if row.row is not None]
    kept = [note for note in coarse.info.notes if note.code not in _RETOLD]
    kept += say.disturbances((*known, *tones, *steps), fine.dt, fine.units)
    notes = (*rest.account.notes, *kept, say.block_means(size))
    info = replace(_anonymous(coarse.info), notes=notes, samples=rest.account.samples, scoring=None)
    info = replace(info, unlisted_outliers=rest.account.unlisted_outliers, slow_sensor=fine.info.slow_sensor)
    return process_model(
        transfers,
        dt=fine.dt,
        ramp=np.diff(coarse.simulate(np.tile(coarse.u0, (2, 1))), axis=0)[0] / coarse.dt,
        u0=coarse.u0,
        y0=coarse.y0,
        disturbance=disturbance,
        innovation_covariance=fine.innovation_covariance,
        outputs=fine.outputs,
        inputs=fine.inputs,
        units=fine.units,
        info=replace(info, disturbances=(*known, *tones)),
    )
