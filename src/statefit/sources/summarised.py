"""The fit of a record of which only a digest is at hand."""

from __future__ import annotations

from dataclasses import replace
from functools import partial

import numpy as np

from statefit.basics.arrays import Array
from statefit.basics.errors import DataError
from statefit.cleaning.study import Study, samples_needed
from statefit.data import notes as say
from statefit.data.data import Data
from statefit.data.info import Info, Note
from statefit.data.options import Options, check_size
from statefit.model.model import Model
from statefit.model.system import delays
from statefit.sources.digest import Digest
from statefit.structures.statespace.delay import delay_in_summary
from statefit.structures.statespace.problem import Job, freedom_of
from statefit.summary.windows import Windows
from statefit.transforms.restore import as_model, in_working_units


class Digested:
    """A digest made ready to fit. `like` gives the names, units and sample time."""

    def __init__(self, digest: Digest, like: Data, options: Options) -> None:
        if options.method.name not in ("auto", "pem", "subspace"):
            raise ValueError(
                f"Method {options.method.name!r} needs the samples in memory. Use 'auto', 'pem' or 'subspace'."
            )
        self.digest, self.like, self.options = digest, like, options
        self.names = (*like.inputs, *like.outputs)
        self._check_length()
        windows, self.channels, self.notes = digest.in_working_units(self.names)
        self.study = self.studied(windows)

    def _check_length(self) -> None:
        windows, order = self.digest.windows, self.options.order or 1
        p, m, lags = windows.inputs, windows.outputs, windows.lags
        check_size(order, m, p, lags)
        if order > lags * m:
            raise DataError(f"Order {order} needs a summary of at least {-(-2 * order // m)} lags, not {lags}.")
        needed = samples_needed(order, p, m)
        if windows.count**2 < needed * self.digest.squares or windows.count == 0:
            raise DataError(
                f"The {self.digest.rows} samples give {windows.count:.0f} usable windows of {lags + 1} rows, and order "
                f"{order} needs at least {needed}. Add samples in which the outputs move and no channel is absent; "
                "for short experiments, make the summary with fewer lags."
            )

    def studied(self, windows: Windows) -> Study:
        least = -(-(self.options.order or 1) // windows.outputs)
        room = max(int(windows.count / 4) // windows.width - 1, least)
        windows = windows.shortened(min(windows.lags, room, self.options.lags or room))
        lost = (self.digest.missing + self.digest.outliers)[len(self.like.inputs) :].mean() / self.digest.rows
        return replace(Study.of(windows, self.options.order, self.options.feedthrough), missing=min(lost, 0.9))

    def job(self, study: Study) -> Job:
        options = replace(self.options, order=study.order)
        return Job(study.record, study, options, partial(in_working_units, channels=self.channels))

    @property
    def live_inputs(self) -> list[str]:
        return [self.like.inputs[j] for j in self.channels.live_inputs]

    def info(self, info: Info, *more: Note) -> Info:
        digest, notes = self.digest, [*self.digest.notes, *self.notes]
        for note, counts in (say.outliers, digest.outliers), (say.missing, digest.missing):
            if counts.any():
                notes.append(note(int(counts.sum()), [self.names[j] for j in np.flatnonzero(counts)]))
        return replace(info, samples=digest.rows, notes=(*notes, *info.notes, *more))

    def wanting(self, job: Job) -> str:
        """What a pass over the samples would gain, in words; empty if nothing."""
        likely, digest, reasons = job.likely, self.digest, []
        if likely and likely.window_loss:
            reasons.append(
                f"use the plant's long memory (the window of {job.study.windows.lags} lags adds "
                f"{100 * likely.window_loss:.2g}% to the prediction errors' variance, and most to slow poles' errors)"
            )
        if likely and likely.lacks_fit and self.live_inputs and self.options.focus != "prediction":
            reasons.append("fit for simulation, since this order lacks fit")
        if 2 * digest.heavy_rows > digest.rows:
            reasons.append("weigh down the heavy tails of the noise")
        if job.study.missing > 0.03:
            reasons.append("use the exact likelihood across the gaps")
        return ", and ".join(reasons)


def fit_digest(digest: Digest, like: Data, options: Options) -> Model:
    if options.focus == "simulation":
        raise ValueError("focus='simulation' needs the samples. Pass them, or Dask arrays of them, to fit.")
    ready = Digested(digest, like, options)
    study, live = ready.study, ready.channels.live_inputs
    delay = delays(0 if options.delay is None else options.delay, len(like.inputs)).copy()
    if options.delay is None:
        delay[live] = delay_in_summary(study, freedom_of(study, options))
    if delay.any():
        study = _delayed(study, delay[live])
    job = ready.job(study)
    estimate, info = job.solve(ready.live_inputs)
    notes = [say.second_pass(gain)] if (gain := ready.wanting(job)) else []
    return as_model(estimate, ready.channels, ready.info(info, *notes), delay, like)


def _delayed(study: Study, delay: Array) -> Study:
    windows = study.windows
    needed = int(delay.max()) + -(-2 * (study.order or 1) // windows.outputs)
    if needed > windows.lags:
        raise DataError(
            f"A delay of {delay.max()} samples needs a summary of at least {needed} lags, not {windows.lags}."
        )
    return replace(study, windows=windows.delayed(delay))
