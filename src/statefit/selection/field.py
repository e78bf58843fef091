"""The default's field: free state-space and process candidates, on the same rows and under one score.

Each step is taken only while the best candidate so far leaves room for a better one.
"""

from __future__ import annotations

import numpy as np

from statefit.cleaning.control_law import smooth_inputs
from statefit.data.options import Options
from statefit.engine.terms.path import MOST_LAGS
from statefit.selection.long import carried_on
from statefit.selection.series import series_field
from statefit.sources.source import Evidence, Source
from statefit.structures.candidate import Candidate
from statefit.structures.choosing import chosen
from statefit.structures.process.fitting import ProcessField
from statefit.structures.process.process import Process
from statefit.structures.process.readings import Readings
from statefit.structures.process.searching import Searches
from statefit.structures.statespace.family import FreeForm
from statefit.structures.statespace.fitting import candidate
from statefit.structures.statespace.likeliest import optimum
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
    if study.windows.outputs > MOST_OUTPUTS and (large := free.regressed()):
        return [large]
    # Under white inputs the free form is as good as any, if it is right at all.
    white = not (process and smooth_inputs(study.windows).any())
    if options.focus != "simulation" and white and free.likeliest.is_true and not free.may_hold_disturbances:
        return [free.likeliest]
    assert evidence.whole is not None
    readings = Readings.of(*evidence.whole)
    if not process:
        return chosen(None, free, options, evidence, readings)
    known = Process().constraints(evidence, options)
    return chosen(
        ProcessField(Searches(evidence, readings, known, options.order), True), free, options, evidence, readings
    )


def _suits_process(evidence: Evidence, options: Options) -> bool:
    """Whether a process model could keep the user's options, and be any gain."""
    study = evidence.study
    pairs, several = study.windows.inputs * study.windows.outputs, study.windows.outputs > 1
    channels = evidence.channels
    copied = np.count_nonzero(channels.lift[channels.inputs :]) > study.windows.outputs  # a copy has paths of its own
    unfit = options.order and (copied or not pairs <= options.order <= pairs * (MOST_LAGS + 1))
    barred = options.feedthrough or (options.integrators and several) or evidence.transforms
    return not (barred or unfit or pairs > MOST_PAIRS or study.arx.exact)
