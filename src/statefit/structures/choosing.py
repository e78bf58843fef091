"""The one way to choose, for the default, `Process()`, `StateSpace()` and any order or lags that are given.

First come the most likely models. If the best of them by the BIC may be true, it is the answer. Otherwise no
candidate is true: fits for simulation join them, and all are judged by the misfit to expect on other rows.
"""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from statefit.basics.arrays import Array
from statefit.data import notes as say
from statefit.data.info import Lazy
from statefit.data.options import Options
from statefit.model.model import Model
from statefit.sources.source import Evidence
from statefit.structures.candidate import Candidate
from statefit.structures.events import with_events
from statefit.structures.judging import Judge
from statefit.structures.process.fitting import ProcessField
from statefit.structures.process.readings import Readings
from statefit.structures.statespace.family import FreeForm


def chosen(
    process: ProcessField | None, free: FreeForm | None, options: Options, evidence: Evidence, readings: Readings
) -> list[Candidate]:
    """The field, scored. It is empty if no process model of the form that was asked for can be fitted."""
    by_likelihood = options.focus != "simulation"
    field = process.likeliest() if process and by_likelihood else []
    if free and field and not field[0].order:  # the free form then says how large an effect could have been missed
        field = []
    # No free form predicts better than errors with no pattern allow.
    if field and field[0].is_true and (not free or (field[0].fits and not _may_share_states(field[0]))):
        return field
    leaders = field[:1]
    if free:
        free = _with_dead_time_of(field, free)
        likeliest = _likeliest_free_form(free, readings, bool(field), process) if by_likelihood else None
        field, leaders = (field, leaders) if likeliest is None else ([*field, likeliest], [*leaders, likeliest])
    if options.focus == "prediction" or (field and min(field, key=lambda one: one.score).is_true):
        return field
    judge = Judge(readings.record, options.at_rest, free.horizon if free else None)
    bandwidths = np.full(evidence.channels.inputs, judge.bandwidths.max(initial=0))
    bandwidths[evidence.channels.live_inputs] = judge.bandwidths
    field = _by_simulation(leaders, process, free, options, judge)
    return [_within(one, bandwidths) for one in field] if (bandwidths < 0.5).any() else field


def _may_share_states(process: Candidate) -> bool:
    """Whether a free form could do with fewer parameters: it has one dead time for each input, for all outputs."""
    model = (process.rough or process.model).get()
    return len(model.outputs) > 1 and bool((model.delay - model.taps.shortest() <= 2).all())


def _with_dead_time_of(field: list[Candidate], free: FreeForm) -> FreeForm:
    """Between a slow sensor's readings, the free form's own search for dead time is both dear and blind."""
    evidence = free.source.excerpt()
    if not (field and evidence and evidence.study.mostly_imputed and free.options.delay is None):
        return free
    lags = (field[0].rough or field[0].model).get().taps.shortest()
    return FreeForm(free.source, free.options, np.maximum(lags - 1, 0))


def _likeliest_free_form(free: FreeForm, readings: Readings, rivalled: bool, process: ProcessField | None) -> Candidate:
    """Scored where it has a rival. It gets events where it stands alone, or has spent states on them."""
    plain = free.likeliest
    if rivalled and (plain.is_true or plain.fits or free.options.focus == "prediction"):
        plain = replace(plain, score=free.score(readings.record))
    elif rivalled:
        plain = replace(plain, score=np.inf)
    if process and not (plain.is_true and free.may_hold_disturbances):
        return plain
    beside = with_events(
        free.source,
        lambda source: FreeForm(source, free.options, free.delay).likeliest,
        plain,
        process.likeliest_fits if process else None,
    )
    return beside if beside is plain else replace(beside, is_true=beside.fits)


def _by_simulation(
    leaders: list[Candidate], process: ProcessField | None, free: FreeForm | None, options: Options, judge: Judge
) -> list[Candidate]:
    if leaders and (simulator := leaders[0].simulator) and simulator.whitened:
        judge.expect(simulator)
    field = [judge.scored(one) for one in leaders] + (free.simulators(judge) if free else [])
    if process and (not field or process.may_win(min(_whole(one) for one in field))):
        wanted = [one for one in process.simulators(judge) if one.simulates or options.focus != "simulation"]
        field += [judge.scored(one) for one in wanted if one.order or not (free or any(one.order for one in wanted))]
        field = field and process.with_curves(judge.rescored(field), judge)
    else:
        field = judge.rescored(field)
    if free and (higher := free.higher()):
        misfit = judge.misfit(higher).whole
        notes = [say.lack_of_fit(one.order, one.simulates, (_whole(one), misfit)) for one in field]
        field = [
            replace(one, notes=(note,)) if note.misleading else one for one, note in zip(field, notes, strict=True)
        ]
    return field


def _whole(judged: Candidate) -> float:
    assert judged.misfit is not None
    return judged.misfit.whole


def _within(one: Candidate, bandwidths: Array) -> Candidate:
    """The same candidate, whose model knows how far up its inputs had power."""

    def model() -> Model:
        own = one.model.get()
        return own.replace(info=replace(own.info, bandwidths=tuple(bandwidths.tolist())))

    return replace(one, model=Lazy(model))
