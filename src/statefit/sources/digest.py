"""What a stream or a partition keeps of its samples: their summary, in the user's units, and a few tallies."""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np

from statefit.basics.arrays import Array
from statefit.basics.errors import DataError
from statefit.cleaning.screening import side_by_side
from statefit.cleaning.study import study
from statefit.data import notes as say
from statefit.data.data import Data
from statefit.data.info import Note
from statefit.data.record import Record
from statefit.numerics.linalg import merged, triangle
from statefit.summary.windows import FLOOR, Windows, summarise, whole_windows
from statefit.transforms.channels import Channels, prepare
from statefit.transforms.decimation import Blocks


@dataclass(frozen=True)
class Digest:
    """windows: of z - level. With forgetting, its count is the sum of the weights, and `squares` of their squares.

    Per channel of z = [u, y]: scale, the working unit; low and high, the range; distinct, whether it was ever
    more than a constant or a copy; missing and outliers, counts of readings.
    blocks: sums of z over stretches of rows, without what was set aside; None where some rows have none.
    """

    windows: Windows
    squares: float
    level: Array
    scale: Array
    low: Array
    high: Array
    distinct: Array
    missing: Array
    outliers: Array
    rows: int = 0
    heavy_rows: int = 0
    notes: tuple[Note, ...] = ()
    blocks: Blocks | None = None

    @classmethod
    def empty(cls, outputs: int, inputs: int, lags: int) -> Digest:
        d = inputs + outputs
        windows, zero = Windows(np.zeros((1 + (lags + 1) * d,) * 2), 0, inputs, outputs), np.zeros(d)
        return cls(windows, 0, zero, zero, zero + np.inf, zero - np.inf, zero > 0, zero, zero)

    def merge(self, other: Digest) -> Digest:
        """The digest of the samples of both, of which the other's come later."""
        blocks = self.blocks.then(other.blocks) if self.blocks and other.blocks else None
        blocks = blocks if self.rows and other.rows else self.blocks if self.rows else other.blocks
        first, second = (other, self) if self.windows.count == 0 < other.windows.count else (self, other)
        return replace(first._with(second), blocks=blocks)

    def _with(self, other: Digest) -> Digest:
        R = other.windows.R.copy()
        R[0, 1:] += R[0, 0] * np.tile(other.level - self.level, other.windows.lags + 1)
        return Digest(
            self.windows.merge(replace(other.windows, R=R)),
            self.squares + other.squares,
            self.level,
            np.maximum(self.scale, other.scale),
            np.minimum(self.low, other.low),
            np.maximum(self.high, other.high),
            self.distinct | other.distinct,
            self.missing + other.missing,
            self.outliers + other.outliers,
            self.rows + other.rows,
            self.heavy_rows + other.heavy_rows,
            tuple(dict.fromkeys(self.notes + other.notes)),
        )

    def faded(self, factor: float) -> Digest:
        return replace(self, windows=self.windows.weighted(factor), squares=self.squares * factor**2)

    def in_working_units(self, names: tuple[str, ...]) -> tuple[Windows, Channels, list[Note]]:
        """The summary without dead and copied channels, counted as so many equally weighted windows."""
        windows, p = self.windows, self.windows.inputs
        alive = self.high > self.low
        scale = np.where(self.scale > 0, self.scale, np.where(alive, self.high - self.low, 1))
        lift, level = np.diag(scale * alive), self.level.copy()
        notes = [say.constant(names[j], j < p) for j in np.flatnonzero(~alive).tolist()]
        first = windows.R[: 1 + len(scale), : 1 + len(scale)]
        for channel in np.flatnonzero(alive & ~self.distinct).tolist():
            for source in (j for j in range(channel) if alive[j] and (j < p) == (channel < p)):
                pair = triangle(first[:, [0, 1 + source, 1 + channel]])
                if alive[channel] and abs(pair[2, 2]) < 1e-9 * abs(pair[1, 2]):
                    intercept, slope = np.linalg.solve(pair[:2, :2], pair[:2, 2])
                    alive[channel], lift[channel] = False, slope * lift[source]
                    level[channel] += intercept
                    notes.append(say.copy(names[channel], names[source], channel < p, source < p))
        channels = Channels(p, np.flatnonzero(alive), level, scale, lift[:, alive], self.low, self.high)
        windows = windows.mapped(np.diag(1 / scale)[:, alive], len(channels.live_inputs))
        windows = windows.weighted(windows.count / self.squares)
        # The constant gets no ridge: beside integrators its coefficient is huge.
        R = merged(windows.R, FLOOR * np.sqrt(windows.count) * np.diag(np.arange(len(windows.R)) > 0))
        return replace(windows, R=R), channels, notes


def digest(block: Data, lags: int, seen: int = 0, forgetting: float = 1.0, delay: Array | None = None) -> Digest:
    """The digest of a block whose first `seen` rows were in the block before, and only begin its windows."""
    p, m = len(block.inputs), len(block.outputs)
    result = replace(Digest.empty(m, p, lags), rows=len(block) - seen, notes=block.notes)
    if np.isnan(block.y.sum() + block.u.sum()):
        result = replace(result, missing=np.isnan(np.hstack([block.u, block.y])[seen:]).sum(axis=0))
    try:
        prepared = prepare(block)
    except DataError:  # no output moves here, or a channel is absent: there is nothing to learn
        return replace(result, blocks=Blocks.of(*unseen(block, seen)))
    channels, cells = prepared.channels, prepared.set_aside
    filled, kept = prepared.record.shifted(np.zeros(0, int) if delay is None else delay[channels.live_inputs])
    windows, heavy = None, False
    try:
        found = study(filled, None, None, lags)
    except DataError:
        pass  # too short to tell spikes by; windows with gaps are just left out
    else:
        assert found.filled is not None
        filled, heavy, cells = found.filled, found.heavy, prepared.all_set_aside(found.set_aside, kept)
        windows = found.windows if found.windows.lags == lags else None
    squares = None
    if forgetting < 1:
        windows, squares = _faded_summary(filled, lags, forgetting)
    windows = windows or summarise(filled, lags)
    distinct = np.isin(np.arange(p + m), channels.kept)
    return replace(
        result,
        windows=windows.mapped(channels.lift.T, p),
        squares=windows.count if squares is None else squares,
        level=channels.level,
        scale=abs(channels.lift).max(axis=1),
        low=channels.low,
        high=channels.high,
        distinct=distinct,
        outliers=np.bincount(cells[cells[:, 0] >= seen, 1], minlength=p + m),
        heavy_rows=result.rows * heavy,
        blocks=Blocks.of(*unseen(block, seen, cells)),
        notes=(*block.notes, *(note for note in prepared.notes if note.code == "held-samples")),
    )


def unseen(block: Data, seen: int, aside: Array | None = None) -> tuple[Record, bool]:
    """The rows after the first `seen`, without the cells set `aside`; and whether they continue an experiment."""
    z = side_by_side(block.u, block.y)
    if aside is not None:
        z[tuple(aside.T)] = np.nan
    edges = np.unique(np.maximum([0, *block.breaks, len(block)], seen)) - seen
    return Record(z[seen:], len(block.inputs), edges), seen > 0 and seen not in block.breaks


def _faded_summary(record: Record, lags: int, forgetting: float) -> tuple[Windows, float]:
    """The summary in which a window that ends k rows before the last has weight forgetting^k, and the sum of the
    squared weights. Scaling each row by the root of that weight keeps the windows' shift structure."""
    age = np.arange(len(record))[::-1]
    recent = age < lags + np.log(1e-10) / np.log(forgetting)
    record, roots, d = record.keep(recent), forgetting ** (age[recent] / 2), record.z.shape[1]
    scaled = record.with_samples(np.column_stack([record.z, np.ones(len(record))]) * roots[:, None])
    R = summarise(scaled, lags).R[:, 1:].reshape(-1, lags + 1, d + 1)
    R = R * forgetting ** (np.arange(-lags, 1) / 2)[:, None]
    R = triangle(np.hstack([R[:, -1, d:], R[..., :d].reshape(len(R), -1)]))
    weights = roots[lags:][whole_windows(record, lags)] ** 2
    return Windows(R, float(weights.sum()), record.inputs, record.outputs), float(weights @ weights)
