"""An unmeasured step that reaches the output as an input's move would: a door that opens, a feed that changes."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Self

import numpy as np

from statefit.data.info import DisturbanceRow
from statefit.engine.screening import onsets, open_rows
from statefit.engine.term import Block, Carrier, Move, Naming, Step, Unknown

if TYPE_CHECKING:
    from statefit.engine.fit import Fit
    from statefit.engine.hypothesis import Hypothesis


@dataclass(frozen=True)
class Load(Step):
    """A fall from 1 to 0 at `time`, through the lags of the response to `input` but with no dead time."""

    kind = "load"

    time: float
    input: int

    @property
    def rides_on(self) -> int:
        return self.input

    def _carrier(self, hypothesis: Hypothesis) -> Carrier:
        return next(carrier for carrier in hypothesis.all(Carrier) if carrier.input == self.input)

    def is_the_start(self, hypothesis: Hypothesis) -> bool:
        return any(self.time <= _first_answer(carrier) for carrier in hypothesis.all(Carrier))

    def blocks(self, hypothesis: Hypothesis) -> tuple[Block, ...]:
        return (self._carrier(hypothesis).load_block(self.time),)

    def unknowns(self, hypothesis: Hypothesis, span: float) -> list[Unknown]:
        carrier = self._carrier(hypothesis)
        lag = max(carrier.settling - carrier.dead, 0) / 4
        return [Unknown(self.time, min(0.5 + lag, span / 20), 0.0, np.inf)]

    def at(self, values: Sequence[float]) -> Self:
        return type(self)(values[0], self.input)

    @classmethod
    def additions(cls, fit: Fit, enough: float) -> Iterator[Move]:
        if not cls.has_room(fit.hypothesis):
            return
        record, allowed = fit.record, open_rows(fit)[1]
        for carrier in fit.hypothesis.all(Carrier):
            # Within the dead time, a load is only the start in other words.
            late_enough = record.positions > _first_answer(carrier)
            row, gain = onsets(fit).best(carrier.load_shape(fit), allowed & late_enough)
            if gain > enough:
                yield Move(fit.hypothesis.adding(cls(float(record.times[row]), carrier.input)))

    def retimed(self, factor: float, time_of: Callable[[float], float]) -> Self:
        return replace(self, time=time_of(self.time))

    def describe(self, fit: Fit, naming: Naming) -> Iterator[DisturbanceRow]:
        effect, record = fit.effect([self]) * naming.scale, fit.record
        row = round(float(np.interp(self.time, record.times, np.arange(len(record)))))
        yield DisturbanceRow(self.kind, naming.output, float(effect[-1] - effect[0]), naming.row(row))


def _first_answer(carrier: Carrier) -> float:
    """The row of an experiment up to which this response may be to inputs from before it."""
    return 1.1 * carrier.dead + 2
