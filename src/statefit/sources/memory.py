"""The fit of a record that is at hand, from screening to the finished model."""

from __future__ import annotations

from dataclasses import replace
from types import SimpleNamespace
from typing import cast

import numpy as np

from statefit.basics.arrays import Array
from statefit.basics.errors import DataError
from statefit.cleaning.study import samples_needed, study
from statefit.data import notes as say
from statefit.data.data import Data
from statefit.data.info import Info
from statefit.data.options import Options, check_channels, check_size
from statefit.data.record import Estimate, Problem, Record
from statefit.methods.moments import Moments
from statefit.model.model import Model
from statefit.model.system import delays
from statefit.structures.statespace.delay import find_delay, shifted
from statefit.structures.statespace.problem import Job, freedom_of
from statefit.transforms.channels import Prepared, prepare
from statefit.transforms.restore import as_model, in_working_units
from statefit.transforms.wide import MOST_OUTPUTS, narrow


def fit_data(data: Data, options: Options) -> Model:
    p = len(data.inputs)
    check_channels(len(data), len(data.outputs), p)
    if len(data) < 3:
        needed = samples_needed(options.order or 1, p, len(data.outputs))
        raise DataError(f"There are only {len(data)} samples, and a model needs at least {needed}. Record for longer.")
    if options.focus == "simulation" and p == 0:
        raise ValueError("focus='simulation' needs inputs to simulate from. Give u, or leave focus out.")
    prepared = prepare(data)
    delay = delays(0 if options.delay is None else options.delay, p).copy()
    if delay.max(initial=0) >= max(np.diff(prepared.record.edges)) - 2:
        raise DataError(f"A delay of {delay.max()} samples leaves nothing of the record. Give it in samples.")
    live = prepared.channels.live_inputs
    if np.iscomplexobj(prepared.record.z):
        estimate, info = _complex(shifted(prepared.record, delay)[0], options)
    else:
        estimate, info, delay[live] = _real(data, prepared, delay[live], options)
    info = replace(info, samples=len(data), notes=(*data.notes, *prepared.notes, *info.notes))
    return as_model(estimate, prepared.channels, info, delay, data)


def _real(data: Data, prepared: Prepared, delay: Array, options: Options) -> tuple[Estimate, Info, Array]:
    """The estimate, how it was found, and the dead time of the record's inputs."""
    whole, wide = prepared.record, None
    if whole.outputs > MOST_OUTPUTS and options.method.name != "full-state":
        wide = narrow(whole, options.order)
        whole = wide.record
    check_size(options.order or 1, whole.outputs, whole.inputs, options.lags or 1)
    record, kept = shifted(whole, delay)
    found = study(record, options.order, options.feedthrough, options.lags)
    if options.delay is None and options.mends and (delay := find_delay(found, freedom_of(found, options))).any():
        record, kept = shifted(whole, delay)
        # With the inputs moved later, a controller's answer no longer shows; but it is still there.
        found = replace(study(record, options.order, found.feedthrough, options.lags), feedback=found.feedback)

    def adopt(model: object) -> Estimate:
        start = in_working_units(model, prepared.channels)
        return wide.narrowed(start) if wide else start

    job = Job(found.record if options.mends else record, found, options, adopt)
    estimate, info = job.solve([data.inputs[j] for j in prepared.channels.live_inputs])
    spikes, notes = found.set_aside, []
    if wide:
        estimate, spikes, kept = wide.widened(estimate, delay, job.feedthrough), wide.set_aside, np.ones_like(kept)
    elif len(spikes) and not options.mends:
        notes, spikes = [say.outliers_kept(len(spikes), info.method, found.heavy)], spikes[:0]
    names = (*data.inputs, *data.outputs)
    outliers = tuple((row, names[j]) for row, j in sorted(prepared.all_set_aside(spikes, kept).tolist()))
    if outliers:
        notes.append(say.outliers(len(outliers), [name for _, name in outliers]))
    if prepared.record.gappy and (gaps := np.append(np.isnan(data.u).sum(0), np.isnan(data.y).sum(0))).any():
        notes.append(say.missing(int(gaps.sum()), [names[j] for j in np.flatnonzero(gaps)]))
        sparse = prepared.channels.live_inputs[np.isnan(record.u).mean(axis=0) > 0.3]
        notes += [say.sparse_input(data.inputs[j]) for j in sparse if found.guessed]
    return estimate, replace(info, outliers=outliers, notes=(*notes, *info.notes)), delay


def _complex(record: Record, options: Options) -> tuple[Estimate, Info]:
    method = Moments() if options.method.name == "auto" else options.method
    if not isinstance(method, Moments) or options.integrators or options.stable or options.focus != "auto":
        raise DataError(
            "Complex data can only be fitted by method='moments', without integrators, stable or focus. "
            "For the others, pass the real and imaginary parts as separate channels."
        )
    # There is no summary of complex data, and the method asks for none.
    problem = SimpleNamespace(record=record, given_order=options.order, feedthrough=options.feedthrough is not False)
    estimate = method.estimate(cast(Problem, problem))
    return estimate, Info(method.name, estimate.notes)
