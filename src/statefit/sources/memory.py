"""A record that is at hand."""

from __future__ import annotations

from dataclasses import replace
from functools import cached_property

import numpy as np

from statefit.basics.arrays import Array
from statefit.basics.errors import DataError
from statefit.cleaning.study import Study, samples_needed, study
from statefit.data import notes as say
from statefit.data.data import Data
from statefit.data.info import Info
from statefit.data.options import Options, check_channels, check_size
from statefit.data.record import LEAD_IN, Record
from statefit.model.system import delays
from statefit.sources.source import Evidence
from statefit.transforms.channels import Prepared, prepare
from statefit.transforms.wide import MOST_OUTPUTS, Narrowed, narrow


def _gaps(signals: Array) -> Array:
    """How many readings each channel misses. NumPy's own sum is slow along short rows."""
    return np.array([np.count_nonzero(np.isnan(column)) for column in signals.T], int)


class Memory:
    """`data` is on an even grid; `data.stamped()` has the rows with their own stamps, if there are any.

    narrows: whether many outputs are fitted by a few combinations of them.
    """

    def __init__(self, data: Data, options: Options, narrows: bool = True) -> None:
        data = data.even()
        p, m = len(data.inputs), len(data.outputs)
        check_channels(len(data), m, p)
        if len(data) < 3:
            needed = samples_needed(options.order or 1, p, m)
            raise DataError(
                f"There are only {len(data)} samples, and a model needs at least {needed}. Record for longer."
            )
        if options.focus == "simulation" and p == 0:
            raise ValueError("focus='simulation' needs inputs to simulate from. Give u, or leave focus out.")
        self.data, self.options = data, options
        self._narrows = narrows and not options.traits.outputs_are_states
        self.delay = delays(0 if options.delay is None else options.delay, p)
        if self.delay.max(initial=0) >= max(span.stop - span.start for span in data.spans) - 2:
            raise DataError(f"A delay of {self.delay.max()} samples leaves nothing of the record. Give it in samples.")

    @cached_property
    def before(self) -> Array | None:
        given, p = self.options.u_before, len(self.data.inputs)
        if given is None:
            return np.full(p, np.nan) if self.options.initial == "rest" else None
        if (
            np.size(given) not in (1, p)
            or not p
            or np.asarray(given).dtype.kind not in "iuf"
            or not np.isfinite(given).all()
        ):
            raise ValueError(f"u_before must be one number, or one for each of the {p} inputs, not {given!r}.")
        return np.broadcast_to(np.ravel(given).astype(float), p)

    @cached_property
    def _led_in(self) -> tuple[Data, Array]:
        """The data, behind some rows at rest if that is how it began; and each row's number in the user's, or -1."""
        data = self.data
        if self.before is None:
            return data, np.arange(len(data))
        record = Record(np.hstack([data.u, data.y]), len(data.inputs), np.array([0, *data.breaks, len(data)]))
        record, rows = record.led_in(LEAD_IN, self.before)
        return data.replace(y=record.y, u=record.u, breaks=record.edges[:-1].tolist()), rows

    @cached_property
    def prepared(self) -> Prepared:
        return prepare(self._led_in[0])

    def excerpt(self) -> Evidence:
        return self._as_given

    def summary(self, delay: Array | None = None) -> Evidence:
        if delay is None or np.array_equal(delay, self.delay):
            return self._as_given
        return self._evidence(delay, self._as_given.study)

    @cached_property
    def _as_given(self) -> Evidence:
        return self._evidence(self.delay, None)

    @cached_property
    def _wide(self) -> Narrowed | None:
        record = self.prepared.record
        return narrow(record, self.options.order) if self._narrows and record.outputs > MOST_OUTPUTS else None

    def _evidence(self, delay: Array, undelayed: Study | None) -> Evidence:
        options, channels, wide = self.options, self.prepared.channels, self._wide
        whole = wide.record if wide else self.prepared.record
        refined = min(whole.outputs, MOST_OUTPUTS) if wide and options.free_to_choose else whole.outputs
        check_size(options.order or 1, refined, whole.inputs, options.lags or 1)
        record, kept = whole.shifted(delay[channels.live_inputs], None if self.before is None else 0)
        found = study(record, options.order, undelayed.feedthrough if undelayed else options.feedthrough, options.lags)
        if undelayed:  # with the inputs moved later, a controller's answer no longer shows; but it is still there
            found = replace(found, feedback=undelayed.feedback, controlled=undelayed.controlled)
        account, samples = self._account(found, record, kept), found.record if options.traits.mends else record
        evidence = Evidence(self.data, channels, delay, account, found, samples, (wide,) if wide else ())
        rows, spikes = self._led_in[1], found.set_aside
        if wide:
            whole, spikes, kept = self.prepared.record, wide.set_aside, np.ones_like(kept)
        if len(spikes) and record is self.prepared.record and self.before is None and not record.gappy:
            whole = found.record or whole  # it is that already
        elif len(spikes) or self.before is not None:
            whole = whole.with_samples(whole.z.copy())
            whole.y[np.flatnonzero(kept)[spikes[:, 0]], spikes[:, 1]] = whole.y[rows < 0] = np.nan
        return replace(evidence, whole=(whole, rows), before=self.before)

    def _account(self, found: Study, record: Record, kept: Array) -> Info:
        """The readings that were missing or set aside."""
        data, prepared, spikes = self.data, self.prepared, found.set_aside
        names, notes = (*data.inputs, *data.outputs), [*data.notes, *prepared.notes]
        if self._wide:
            spikes, kept = self._wide.set_aside, np.ones_like(kept)
        elif len(spikes) and not self.options.traits.mends:
            notes.append(say.outliers_kept(len(spikes), self.options.method, found.heavy))
            spikes = spikes[:0]
        cells = prepared.all_set_aside(spikes, kept)
        cells[:, 0] = self._led_in[1][cells[:, 0]]
        rows, channels = cells[cells[:, 0] >= 0].T
        order = np.argsort(rows * len(names) + channels, kind="stable")
        culprits = np.array(names, object)[channels[order]].tolist()
        outliers = tuple(zip(rows[order].tolist(), culprits, strict=True))
        if outliers:
            notes.append(say.outliers(len(outliers), culprits))
        if prepared.record.gappy and (gaps := np.append(_gaps(data.u), _gaps(data.y))).any():
            notes.append(say.missing(int(gaps.sum()), [names[j] for j in np.flatnonzero(gaps)]))
            sparse = prepared.channels.live_inputs[_gaps(record.u) > 0.3 * len(record)]
            notes += [say.sparse_input(data.inputs[j]) for j in sparse if found.mostly_imputed]
        return Info(
            samples=len(data),
            notes=tuple(notes),
            outliers=outliers,
            unwrapped=prepared.unwrapped,
            slow_sensor=prepared.slow_sensor,
        )
