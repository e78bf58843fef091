"""The rows of a record with no inputs on which its cycles are found, and on which all candidates are scored."""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import cached_property
from itertools import pairwise

import numpy as np

from statefit.basics.arrays import Array
from statefit.data import notes as say
from statefit.data.record import Record
from statefit.sources.source import Evidence
from statefit.transforms.wide import Narrowed

_COMPARABLE = 0.5  # of the longest experiment: a shorter one may not hold its cycles, and is left out
_RECURRING = 4  # spikes in rhythm that chance does not give


@dataclass(frozen=True)
class SeriesReadings:
    """record: its gaps are left as they are, however long, since a cycle keeps its phase across them."""

    evidence: Evidence
    record: Record

    @classmethod
    def of(cls, evidence: Evidence) -> SeriesReadings | None:
        """None if no samples are at hand."""
        if evidence.whole is None:
            return None
        narrowed = [step.record for step in evidence.transforms if isinstance(step, Narrowed)]
        evidence, record = (evidence, narrowed[0]) if narrowed else with_pulses(evidence)
        lengths = np.diff(record.edges)
        read = np.minimum.reduce(np.add.reduceat(~np.isnan(record.y), record.edges[:-1]), axis=1)
        kept = (lengths >= _COMPARABLE * lengths.max()) & (read > 2)
        return cls(evidence, record.keep(kept.repeat(lengths))) if kept.any() else None

    def experiments(self, output: int) -> list[Array]:
        return [self.record.y[first:last, output] for first, last in pairwise(self.record.edges)]

    def longest(self, output: int) -> Array:
        return max(self.experiments(output), key=len)

    @cached_property
    def count(self) -> int:
        return int((~np.isnan(self.record.y)).sum())

    @property
    def each(self) -> float:
        """The number of readings of each output."""
        return self.count / self.record.outputs


def with_pulses(evidence: Evidence) -> tuple[Evidence, Record]:
    """The whole record, with those spikes put back that come in rhythm: they are a cycle, as of a nightly job."""
    assert evidence.whole is not None
    (record, rows), channels, data, account = evidence.whole, evidence.channels, evidence.data, evidence.account
    outliers, z = set(account.outliers), record.z
    for i, channel in enumerate(channels.live_outputs):
        name, place = data.outputs[channel], channels.inputs + channel
        spikes = np.array(sorted(row for row, output in account.outliers if output == name), int)
        spikes = _in_rhythm(spikes[np.isin(spikes, rows)])
        # An error code in rhythm is still an error code.
        values = data.y[spikes, channel]
        if len(spikes) and ((channels.low[place] <= values) & (values <= channels.high[place])).all():
            z = z.copy() if z is record.z else z
            z[np.isin(rows, spikes), record.inputs + i] = (values - channels.level[place]) / channels.scale[place]
            outliers -= {(row, name) for row in spikes.tolist()}
    if z is record.z:
        return evidence, record
    notes = [note for note in account.notes if note.code != "outliers"]
    notes += [say.outliers(len(outliers), [name for _, name in outliers])] if outliers else []
    account, record = replace(account, outliers=tuple(sorted(outliers)), notes=tuple(notes)), record.with_samples(z)
    return replace(evidence, account=account, whole=(record, rows)), record


def _in_rhythm(rows: Array) -> Array:
    """Those that have another at the usual distance, if most have. An edge sets aside a run of rows, of any length."""
    starts = np.diff(rows, prepend=-9) > 2
    distances, width = np.diff(rows[starts]), len(rows) // max(starts.sum(), 1)
    if len(distances) < _RECURRING - 1 or (usual := int(np.median(distances))) < 2:
        return rows[:0]
    reach = min(width, usual // 11)  # a period need not be a whole number of rows
    slack = np.arange(-reach, reach + 1)
    partnered = np.isin(rows[:, None] + np.append(slack + usual, slack - usual), rows).any(axis=1)
    return rows[partnered] if np.isin(distances, slack + usual).mean() > 0.5 else rows[:0]
