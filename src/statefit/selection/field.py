"""The default's field: free state-space and process candidates, on the same rows and under one score.

Each step is taken only while the best candidate so far leaves room for a better one.
"""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from statefit.cleaning.control_law import smooth_inputs
from statefit.data.options import Options
from statefit.engine.terms.path import MOST_LAGS
from statefit.selection.held_out import by_simulation
from statefit.selection.long import carried_on
from statefit.selection.series import series_field
from statefit.sources.source import Evidence, Source
from statefit.structures.events import with_events
from statefit.structures.candidate import Candidate
from statefit.structures.process.fitting import likeliest_candidates, promising, simulator_candidates
from statefit.structures.process.process import Process
from statefit.structures.process.readings import Readings
from statefit.structures.process.searching import Searches
from statefit.structures.statespace.family import FreeForm
from statefit.structures.statespace.fitting import candidate
from statefit.structures.statespace.likeliest import optimum
from statefit.structures.statespace.simulating.simulation import plainly_stable
from statefit.transforms.wide import MOST_OUTPUTS

MOST_PAIRS = 36  # outputs times inputs, for which process models are tried unasked


def default_field(source: Source, options: Options, process: bool = True) -> list[Candidate]:
    evidence = source.excerpt()
    if evidence is None or evidence.whole is None:  # only a summary is at hand
        return [candidate(source, options, optimum)]
    at_hand = evidence.source or source
    process = process and bool(evidence.study.windows.inputs) and _suits_process(evidence, options)
    if evidence.study.windows.inputs:
        field = _of_samples(FreeForm(at_hand, options), evidence, process)
    else:
        field = series_field(at_hand, options)
    return carried_on(source, options, field, Process() if process else None)


def _of_samples(free: FreeForm, evidence: Evidence, process: bool) -> list[Candidate]:
    options, study = free.options, evidence.study
    by_likelihood = options.focus != "simulation"
    if study.windows.outputs > MOST_OUTPUTS and (large := free.regressed()):
        return [large]
    # Under white inputs the free form is as good as any, if it is right at all.
    white = not (process and smooth_inputs(study.windows).any())
    if by_likelihood and white and (first := free.likeliest).believed and not free.may_hold_disturbances:
        return [first]
    assert evidence.whole is not None
    readings, field = Readings.of(*evidence.whole), []
    # In a plant that plainly settles, an integrator would only be used to follow a drift.
    settles = not (options.integrators or study.feedback) and plainly_stable(study.slowest, study.windows.count)
    wishes = Process(integrates=False if settles else None).constraints
    search = Searches(evidence, readings, wishes(evidence, options), options.order) if process else None
    if search and by_likelihood:
        field = _acting(likeliest_candidates(search, among_others=True))
        # No free form predicts better than errors with no pattern allow.
        if field and field[0].fits and field[0].believed and not _may_share_states(field[0]):
            return field
    if field and study.guessed and options.delay is None:
        # Between a slow sensor's readings, the free form's own search for dead time is both dear and blind.
        lags = (field[0].rough or field[0].model).get().taps.shortest()
        free = FreeForm(free.source, options, np.maximum(lags - 1, 0))
    field.append(free.likeliest)
    if by_likelihood and not process:
        beside = with_events(free.source, lambda source: FreeForm(source, options).likeliest, field[-1])
        if beside is not field[-1] and (beside.fits or options.focus == "prediction"):
            return [beside]
    if by_likelihood and (options.focus == "prediction" or any(one.believed for one in field)):
        field[-1] = replace(field[-1], score=free.score(readings.record))
        if options.focus == "prediction" or min(field, key=lambda one: one.score).believed:
            return field
    simulator, misfits = free.simulator()
    simulators = [simulator]
    if search and (not search.ample or promising(search, misfits)):
        simulators += [one for one in _acting(simulator_candidates(search)) if by_likelihood or one.simulates]
    others = [*field[:-1][:1], field[-1]] * by_likelihood
    assert study.record is not None
    return by_simulation(others + simulators, study.record.y, free.at_higher_order())


def _acting(field: list[Candidate]) -> list[Candidate]:
    """Nothing, if the first has no path at all. The free form then says how large an effect could have been missed."""
    return field if field and field[0].order else []


def _may_share_states(process: Candidate) -> bool:
    """Whether a free form could do with fewer parameters: it has one dead time for each input, for all outputs."""
    model = (process.rough or process.model).get()
    return len(model.outputs) > 1 and bool((model.delay - model.taps.shortest() <= 2).all())


def _suits_process(evidence: Evidence, options: Options) -> bool:
    """Whether a process model could keep the user's options, and be any gain."""
    study = evidence.study
    pairs, several = study.windows.inputs * study.windows.outputs, study.windows.outputs > 1
    channels = evidence.channels
    copied = np.count_nonzero(channels.lift[channels.inputs :]) > study.windows.outputs  # a copy has paths of its own
    unfit = options.order and (copied or not pairs <= options.order <= pairs * (MOST_LAGS + 1))
    barred = options.feedthrough or (options.integrators and several) or evidence.transforms
    return not (barred or unfit or pairs > MOST_PAIRS or study.arx.exact)
