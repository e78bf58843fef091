"""From the user's channels to a Record in working units, with notes on what had to be done."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from statefit.basics.arrays import Array, tiled, wide_view
from statefit.basics.errors import DataError
from statefit.cleaning import screening
from statefit.cleaning.faults import set_aside
from statefit.data import notes as say
from statefit.data.angles import unwrap
from statefit.data.data import Data
from statefit.data.info import Note
from statefit.data.record import Record


@dataclass(frozen=True)
class Channels:
    """The record's channels are (z - level)[kept] / scale[kept], for the user's z = [u, y].

    Back the other way, the user's z is level + lift @ (the record's z). `low` and `high` are the user's ranges.
    """

    inputs: int
    kept: Array
    level: Array
    scale: Array
    lift: Array
    low: Array
    high: Array

    @property
    def live_inputs(self) -> Array:
        return self.kept[self.kept < self.inputs]

    @property
    def live_outputs(self) -> Array:
        return self.kept[self.kept >= self.inputs] - self.inputs

    @property
    def ranges(self) -> tuple[Array, Array, Array]:
        """The least, greatest and usual value of each of the record's channels, in working units.

        "Usual" is the user's zero for a channel that goes there, else its median.
        """
        low, high, zero = (((bound - self.level) / self.scale)[self.kept] for bound in (self.low, self.high, 0))
        margin = 0.02 * (high - low)
        return low, high, np.where((low - margin <= zero) & (zero <= high + margin), zero, 0)

    def restored(self, u: Array, y: Array) -> tuple[Array, Array]:
        """One sample in the user's units."""
        point = self.level + self.lift @ np.concatenate([u, y])
        point[abs(point) < 1e-12 * abs(self.level)] = 0
        return point[: self.inputs], point[self.inputs :]

    def working(self, z: Array) -> Array:
        """Samples in working units. A C-contiguous `z` may be overwritten."""
        z = z if len(self.kept) == z.shape[1] else np.ascontiguousarray(z[:, self.kept])
        level, factor = self.level[self.kept], 1 / self.scale[self.kept]
        for part, times in zip(wide_view(z), (64, 1), strict=True):
            part -= tiled(level, times)
            part *= tiled(factor, times)
        return z


@dataclass(frozen=True)
class Prepared:
    """set_aside: (row, channel of the user's z) of each error code, frozen reading and glitch.
    unwrapped, slow_sensor: as in `Info`.
    """

    record: Record
    channels: Channels
    notes: list[Note]
    set_aside: Array
    unwrapped: bool = False
    slow_sensor: bool = False

    def all_set_aside(self, spikes: Array, kept: Array | None = None) -> Array:
        """Those and the (row, output) `spikes` of the record, or of its rows `kept`."""
        rows = spikes[:, 0] if kept is None or not len(spikes) else np.flatnonzero(kept)[spikes[:, 0]]
        channels = self.channels.inputs + self.channels.live_outputs[spikes[:, 1]]
        return np.concatenate([self.set_aside, np.column_stack([rows, channels])])


def prepare(data: Data) -> Prepared:
    """Screen, centre and scale the channels. Complex ones are only scaled."""
    p, names = len(data.inputs), (*data.inputs, *data.outputs)
    z, edges = screening.side_by_side(data.u, data.y), np.array([0, *data.breaks, len(data)])
    if np.iscomplexobj(z):
        scale = np.sqrt(np.nanmean(abs(z) ** 2, axis=0))
        scale[~(scale > 0)] = 1
        channels = Channels(p, np.arange(len(scale)), 0 * scale, scale, np.diag(scale), -scale, scale)
        return Prepared(Record(channels.working(z), p, edges), channels, [], np.empty((0, 2), int))

    low, high = screening.extremes(z)
    for channel in np.flatnonzero(np.isnan(low)).tolist():
        raise DataError(f"Channel {names[channel]!r} has no readings, only NaN. Leave it out.")
    if turns := unwrap(z[:, p:], low[p:], high[p:]):
        low, high = screening.extremes(z)
    if len(aside := set_aside(Record(z, p, edges), (low, high, sample := screening.spots(z)))):
        (low, high), sample = screening.extremes(z), screening.spots(z)
    if np.isnan(data.u.sum()):
        screening.hold_through_gaps(z[:, :p])
    alive = high > low
    if not alive[p:].any():
        raise DataError(
            f"Every output is constant ({say.listed(data.outputs)}), so there are no dynamics to find. "
            "Check the sensor, and that these are the right columns."
        )
    level, scale = screening.level_and_scale(sample, high - low, p)
    scale[p:] = np.maximum(scale[p:], screening.event_sizes(z[:, p:]) / 2)
    lift, notes = np.diag(scale * alive), [say.constant(names[j], j < p) for j in np.flatnonzero(~alive).tolist()]
    notes += [say.wrapped(data.outputs[i], turn) for i, turn in turns.items()]
    for channel, (source, slope, intercept) in screening.copies(z, sample, alive).items():
        notes.append(say.copy(names[channel], names[source], channel < p, source < p))
        if (channel < p) == (source < p):
            alive[channel], level[channel] = False, slope * level[source] + intercept
            lift[channel] = slope * lift[source]
    held = screening.held(z[:, p:], sample[..., p:])
    for output, rows in held.items():
        notes.append(say.held(data.outputs[output], rows))
        repeats = np.append(False, np.diff(z[:, p + output]) == 0)
        repeats[edges[:-1]] = False
        # A sensor that reads the same again has still been read.
        since = np.arange(len(z)) - np.maximum.accumulate(np.where(repeats, 0, np.arange(len(z))))
        z[since % rows > 0, p + output] = np.nan
    channels = Channels(p, np.flatnonzero(alive), level, scale, lift[:, alive], low, high)
    record = Record(channels.working(z), len(channels.live_inputs), edges)
    return Prepared(record, channels, notes, aside, bool(turns), bool(held))
