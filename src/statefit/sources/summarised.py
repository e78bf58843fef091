"""A record of which only a digest is at hand."""

from __future__ import annotations

from dataclasses import replace
from functools import cached_property

import numpy as np

from statefit.basics.arrays import Array
from statefit.basics.errors import DataError
from statefit.cleaning.study import Study, samples_needed
from statefit.data import notes as say
from statefit.data.data import Data
from statefit.data.info import Info, Lazy
from statefit.data.options import Options, check_size
from statefit.model.system import delays
from statefit.sources.digest import Digest
from statefit.sources.memory import Memory
from statefit.sources.source import Evidence, Rest


def check_method(options: Options) -> None:
    if not options.traits.from_summary:
        raise ValueError(f"Method {options.method!r} needs the samples in memory. Use 'auto', 'pem' or 'subspace'.")


def excerpt_of(data: Data, options: Options, rest: Lazy[Rest]) -> Evidence | None:
    """None if the plant rests in this part of the record."""
    try:
        part = Memory(data, options, narrows=False)
        return replace(part.excerpt(), source=part, rest=rest)
    except DataError:
        return None


class Summarised:
    """`data` gives the names, units and sample time. `sample` is an excerpt of the record, if one was kept."""

    def __init__(self, digest: Digest, data: Data, options: Options, sample: Data | None = None) -> None:
        check_method(options)
        self._sample = sample
        self._digest, self.data, self.options = digest, data, options
        self._check_length()

    def _check_length(self) -> None:
        windows, order = self._digest.windows, self.options.order or 1
        p, m, lags = windows.inputs, windows.outputs, windows.lags
        check_size(order, m, p, lags)
        if order > lags * m:
            raise DataError(f"Order {order} needs a summary of at least {-(-2 * order // m)} lags, not {lags}.")
        needed = samples_needed(order, p, m)
        if windows.count**2 < needed * self._digest.squares or windows.count == 0:
            raise DataError(
                f"The {self._digest.rows} samples give {windows.count:.0f} usable windows of {lags + 1} rows, and "
                f"order {order} needs at least {needed}. Add samples in which the outputs move and no channel is "
                "absent; for short experiments, make the summary with fewer lags."
            )

    @cached_property
    def undelayed(self) -> Evidence:
        digest, options, names = self._digest, self.options, (*self.data.inputs, *self.data.outputs)
        windows, channels, screened = digest.in_working_units(names)
        room = max(int(windows.count / 4) // windows.width - 1, -(-(options.order or 1) // windows.outputs))
        windows = windows.shortened(min(windows.lags, room, options.lags or room))
        lost = (digest.missing + digest.outliers)[len(self.data.inputs) :].mean() / digest.rows
        study = Study.of(windows, options.order, options.feedthrough)
        study = replace(study, missing=min(lost, 0.9), heavy=2 * digest.heavy_rows > digest.rows)
        notes = [*digest.notes, *screened]
        for note, counts in (say.outliers, digest.outliers), (say.missing, digest.missing):
            if counts.any():
                notes.append(note(int(counts.sum()), [names[j] for j in np.flatnonzero(counts)]))
        account = Info(samples=digest.rows, notes=tuple(notes), unlisted_outliers=int(digest.outliers.sum()))
        return Evidence(self.data, channels, delays(0, len(self.data.inputs)), account, study)

    @property
    def rest(self) -> Rest:
        return Rest(self.undelayed.account, self._digest.blocks)

    @cached_property
    def _excerpt(self) -> Evidence | None:
        return None if self._sample is None else excerpt_of(self._sample, self.options, Lazy(lambda: self.rest))

    def excerpt(self) -> Evidence:
        return self._excerpt or self.summary()

    def summary(self, delay: Array | None = None) -> Evidence:
        evidence, given = self.undelayed, self.options.delay
        delay = delays(0 if given is None else given, len(self.data.inputs)) if delay is None else delay
        if not delay.any():
            return evidence
        study, lags = evidence.study, delay[evidence.channels.live_inputs]
        windows = study.windows
        needed = int(lags.max()) + -(-2 * (study.order or 1) // windows.outputs)
        if needed > windows.lags:
            raise DataError(
                f"A delay of {lags.max()} samples needs a summary of at least {needed} lags, not {windows.lags}."
            )
        return replace(evidence, delay=delay, study=replace(study, windows=windows.delayed(lags)))
