"""A sudden and lasting change of the reading, as when a sensor is zeroed."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import TYPE_CHECKING, Self

import numpy as np

from statefit.basics.arrays import Array
from statefit.data.info import DisturbanceRow
from statefit.engine.screening import onsets, open_rows
from statefit.engine.term import Block, Move, Naming, Step

if TYPE_CHECKING:
    from statefit.engine.fit import Fit
    from statefit.engine.hypothesis import Hypothesis
    from statefit.engine.record import OutputRecord

_ABRUPT = 3.0  # times a large change between two readings' noise, or the sensor's own step


@dataclass(frozen=True)
class Jump(Step):
    """1 before the reading at `time` and 0 from there on, so that the level is the one that the record ends at."""

    kind = "jump"

    time: float

    def blocks(self, hypothesis: Hypothesis) -> tuple[Block, ...]:
        return (Block(_before, (self.time,)),)

    def surcharge(self, fit: Fit) -> float:
        return super().surcharge(fit) + 1  # its time is no unknown, but was fitted all the same

    @classmethod
    def additions(cls, fit: Fit, enough: float) -> Iterator[Move]:
        """While the plant answers to a move that is not repeated, only a jump too abrupt to be that answer."""
        if not cls.has_room(fit.hypothesis):
            return
        inside, allowed = open_rows(fit)
        if (inside != allowed).any():
            allowed = allowed | (inside & _abrupt(fit))
        row, gain = onsets(fit).best(np.ones(len(inside)), allowed)
        if gain > enough:
            yield Move(fit.hypothesis.adding(cls(float(fit.record.times[row]))))

    def retimed(self, factor: float, time_of: Callable[[float], float]) -> Self:
        return type(self)(time_of(self.time))

    def describe(self, fit: Fit, naming: Naming) -> Iterator[DisturbanceRow]:
        row = int(fit.columns[fit.places_of(self)[0]].sum())
        yield DisturbanceRow(
            self.kind, naming.output, float(-fit.weights_of(self).item() * naming.scale), naming.row(row)
        )


def _before(record: OutputRecord, time: float) -> Array:
    return 1.0 * (record.times[None] < time - 1e-6)


def _abrupt(fit: Fit) -> Array:
    """A mask of the readings at which the noise changes far more than it usually does."""
    record, rows = fit.record, np.flatnonzero(fit.record.read)
    changes, abrupt = abs(np.diff(fit.residual[rows])), np.zeros(len(record), bool)
    abrupt[rows[1:]] = changes > _ABRUPT * max(float(np.quantile(changes, 0.9)), record.resolution)
    return abrupt
