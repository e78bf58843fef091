"""`fit`: from data to a model."""

from __future__ import annotations

import warnings
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from statefit.basics.errors import FitWarning
from statefit.data.data import Data, sample_time
from statefit.data.info import Info, LoggedController
from statefit.data.options import Options
from statefit.fitting.logs import fitted_after_sifting
from statefit.methods.method import Method
from statefit.methods.registry import for_complex_data, resolve
from statefit.model.conversions.plain import suited
from statefit.model.model import Model
from statefit.numerics.threads import fitting
from statefit.selection.calendar import calendar_notes
from statefit.selection.long import carried_on
from statefit.selection.selector import select
from statefit.sources.memory import Memory
from statefit.sources.opening import opened, source_of
from statefit.sources.partitions import Partitions
from statefit.sources.source import Source
from statefit.starts.plant import Estimate
from statefit.structures.candidate import Family
from statefit.structures.cycles.cycles import Cycles
from statefit.structures.greybox.family import GreyBox
from statefit.structures.process.process import Process
from statefit.structures.statespace.problem import Problem
from statefit.transforms.restore import as_model


def fit(
    y: Any,
    u: Any = None,
    *,
    order: int | None = None,
    dt: float | None = None,
    method: str | Method = "auto",
    structure: Family | None = None,
    focus: str = "auto",
    feedthrough: bool | str = "auto",
    integrators: int = 0,
    stable: bool = False,
    delay: int | Sequence[int] | None = None,
    initial: str = "auto",
    u_before: Any = None,
    disturbances: bool = True,
    curves: bool = True,
    sift: bool = True,
    outputs: Any = None,
    inputs: Any = None,
) -> Model:
    """Learn x' = A x + B u + w, y = C x + D u + z, its operating point and its noise from a record.

    y, u: outputs and inputs as (time, channel), with NaN for a missing reading; `u` is optional. `y` may instead
        be a Data, a frame or a file; a list of those (separate experiments); or a Summary.
        Dask arrays and frames, and Parquet files (a list, a folder or a pattern), are fitted where they lie.
    order: the number of states. By default it is chosen from the data.
    dt: seconds between samples.
    method: a name, or a settings object such as `Moments(horizon=4)`. "auto" has the least error.
    structure: the plant's form: `Process()`, `GreyBox(...)` or `StateSpace()`. By default it is chosen.
    focus: "prediction" or "simulation" fixes which error is minimised. "auto" keeps the most likely model
        unless it lacks fit and another simulates better.
    feedthrough: whether D is estimated. "auto" estimates it unless the inputs are under feedback.
    integrators: that many poles exactly at 1.
    stable: all poles inside the unit circle.
    delay: dead time in samples, for all inputs or for each. By default it is found from the data.
    initial: "rest" if each experiment starts in balance with its first inputs, "free" if from an unknown state.
    u_before: the inputs before the first row, at which the plant was at rest: for a log that begins at the step.
    disturbances: whether to look for trends, tones, jumps, loads and a level of each experiment's own.
    curves: whether to look for curves around the linear plant, such as a valve's. See `model.curves`.
    sift: whether to treat the record as a routine log: to leave out stretches in which the plant is another, keep to
        those that teach, and undo a sticky valve, compression or a late clock. See `model.info.left_out`.
    outputs, inputs: the columns to take from a file or frame; for arrays, the channels' names.

    Raises DataError if the data cannot give a model, and warns with FitWarning if the model may mislead.
    `model.info` says how the model was found.
    """
    method = resolve(method)
    options = Options.checked(
        order, method, focus, feedthrough, integrators, stable, delay, initial, u_before, disturbances, curves
    )
    _check(structure, method)
    if not isinstance(sift, bool | np.bool_):
        raise ValueError(f"sift must be True or False, not {sift!r}.")
    with fitting():
        record = opened(y, u, sample_time(dt), outputs, inputs)
        if options.start is not None and not isinstance(record, Partitions):  # those have no names until read
            start = suited(options.start, record.outputs, record.inputs, sample_time(dt) or record.dt)
            options = replace(options, start=start, delay=start.delay if delay is None else delay)
        if isinstance(record, Data) and np.iscomplexobj(record.y[:0].sum() + record.u[:0].sum()):
            if structure is not None:
                raise ValueError("This structure takes no complex signals. Give their two parts as channels.")
            model = _of_complex_data(record.even(), for_complex_data(method, options), options)
        else:
            source = source_of(record, sample_time(dt), options)  # memory, a stream or partitions
            best = partial(_chosen, structure, method)
            # Equations say for themselves what is sound, and a named method does just what its name says.
            sifts = sift and options.method == "auto" and not isinstance(structure, GreyBox)
            model = fitted_after_sifting(source, options, best) if sifts else best(source, options, None)
    for note in model.info.notes:
        if note.misleading:
            warnings.warn(note.message, FitWarning, stacklevel=2)
    return model


def _chosen(
    structure: Family | None, method: Method, source: Source, options: Options, controller: LoggedController | None
) -> Model:
    """The best candidate for a record in memory, a stream or partitions."""
    field = (structure or method).candidates(source, options)  # each: clean, summarise, start, refine
    if isinstance(structure, Process | Cycles):
        field = carried_on(source, options, field, structure if isinstance(structure, Process) else None)
    model = select(field, controller)
    if isinstance(source, Memory) and (notes := tuple(calendar_notes(model, source.data))):
        model = model.replace(info=replace(model.info, notes=(*model.info.notes, *notes)))
    return model


def _check(structure: Any, method: Method) -> None:
    if structure is None:
        return
    if not isinstance(structure, Family) or isinstance(structure, type | Method):
        raise ValueError(f"structure must be such as Process() or GreyBox(equations, start), not {structure!r}.")
    if method != resolve("auto"):
        raise ValueError(f"Method {method.name!r} fits the free state-space form only. Leave out method or structure.")


def _of_complex_data(data: Data, method: Method, options: Options) -> Model:
    """There is no summary of complex data, so the method's own answer stands, without noise or error bars."""
    source = Memory(data, options)
    estimate = method.estimate(Problem(options, None, source.prepared.record.shifted(source.delay)[0]))
    assert isinstance(estimate, Estimate)
    info = Info(method.name, (*data.notes, *estimate.notes), len(data))
    return as_model(estimate, source.prepared.channels, info, source.delay, data)
