"""An input's effect as another structure has fitted it, so that the engine can find the disturbances beside it."""

from __future__ import annotations

from dataclasses import dataclass
from itertools import pairwise
from typing import TYPE_CHECKING

import numpy as np
from scipy.fft import irfft, next_fast_len, rfft

from statefit.basics.arrays import Array
from statefit.engine.term import Block, Carrier

if TYPE_CHECKING:
    from statefit.engine.fit import Fit
    from statefit.engine.hypothesis import Hypothesis
    from statefit.engine.record import OutputRecord

_SETTLED = 0.02  # of the step response's last value


@dataclass(frozen=True, eq=False)
class Response(Carrier):
    """step: the response to a unit step, as long as the record. dead: its dead time in rows.

    The disturbances may have bent that fit, so its gain, dead time and time scale each get a column.
    moving: whether each experiment starts in motion.
    """

    kind = "response"

    input: int
    step: Array
    dead: int
    moving: bool

    __eq__, __hash__ = object.__eq__, object.__hash__

    @property
    def settling(self) -> float:
        away = abs(self.step - self.step[-1]) > _SETTLED * abs(self.step[-1])
        return float(np.flatnonzero(away).max(initial=0))

    def blocks(self, hypothesis: Hypothesis) -> tuple[Block, ...]:
        forced = Block(_forced, (self,))
        return (forced, Block(_free, (self,), per_experiment=True)) if self.moving else (forced,)

    def load_block(self, time: float) -> Block:
        return Block(_load, (self, time))

    def load_shape(self, fit: Fit) -> Array:
        return _rise(fit.record, self, 0.0)

    def variants(self) -> Array:
        """The step response, and its changes with the dead time and with the time scale."""
        slope = np.gradient(self.step)
        return np.array([self.step, slope, slope * np.maximum(np.arange(len(slope)) - self.dead, 0)])


def _forced(record: OutputRecord, response: Response) -> Array:
    variants, out = response.variants(), np.empty((3, len(record)))
    for start, stop in pairwise(record.edges):
        u, size = record.u[response.input, start:stop], next_fast_len(2 * (stop - start), real=True)
        moves = rfft(np.diff(u, prepend=u[0]), size)
        out[:, start:stop] = irfft(rfft(variants[:, : stop - start], size) * moves, size)[:, : stop - start]
        out[0, start:stop] += u[0] * response.step[-1]
    return out


def _free(record: OutputRecord, response: Response) -> Array:
    variants = response.variants()
    variants[0] -= variants[0, -1]
    return variants[:, np.minimum(record.positions + response.dead, len(record) - 1)]


def _rise(record: OutputRecord, response: Response, time: float) -> Array:
    return np.interp(record.times - time + response.dead, np.arange(len(response.step)), response.step, left=0)


def _load(record: OutputRecord, response: Response, time: float) -> Array:
    rise = _rise(record, response, time)
    return (rise[-1] - rise)[None]
