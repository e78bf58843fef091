"""An unmeasured step that reaches the output as an input's move would: a door that opens, a feed that changes."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Self

import numpy as np

from statefit.basics.arrays import Array
from statefit.data.info import DisturbanceRow
from statefit.engine.screening import onsets, open_rows
from statefit.engine.term import Block, Move, Naming, Step, Unknown
from statefit.engine.terms.path import Path

if TYPE_CHECKING:
    from statefit.engine.fit import Fit
    from statefit.engine.hypothesis import Hypothesis
    from statefit.engine.record import OutputRecord


@dataclass(frozen=True)
class Load(Step):
    """A fall from 1 to 0 at `time`, through the lags of the path from `input`. It has zeros of its own."""

    kind = "load"

    time: float
    input: int

    @property
    def rides_on(self) -> int:
        return self.input

    def _path(self, hypothesis: Hypothesis) -> Path:
        path = hypothesis.path(self.input)
        assert path is not None
        return path

    def blocks(self, hypothesis: Hypothesis) -> tuple[Block, ...]:
        path = self._path(hypothesis)
        return (Block(_fall, (path.times, path.zeros, path.integrates, self.time)),)

    def unknowns(self, hypothesis: Hypothesis, span: float) -> list[Unknown]:
        return [Unknown(self.time, min(0.5 + sum(self._path(hypothesis).times), span / 20), 0.0, np.inf)]

    def at(self, values: Sequence[float]) -> Self:
        return type(self)(values[0], self.input)

    @classmethod
    def additions(cls, fit: Fit, enough: float) -> Iterator[Move]:
        if not cls.has_room(fit.hypothesis):
            return
        record, allowed = fit.record, open_rows(fit)[1]
        for path in fit.hypothesis.paths:
            shapes, weights = _fall(record, path.times, path.zeros, path.integrates, 0.0), fit.weights_of(path)
            shapes[0] -= shapes[0, 0]
            # Within the dead time, a load is only the start in other words.
            late_enough = record.positions > 1.1 * path.dead + 2
            row, gain = onsets(fit).best(weights @ shapes if weights.any() else shapes[0], allowed & late_enough)
            if gain > enough:
                yield Move(fit.hypothesis.adding(cls(float(record.times[row]), path.input)))

    def retimed(self, factor: float, time_of: Callable[[float], float]) -> Self:
        return replace(self, time=time_of(self.time))

    def describe(self, fit: Fit, naming: Naming) -> Iterator[DisturbanceRow]:
        effect, record = fit.effect([self]) * naming.scale, fit.record
        row = round(float(np.interp(self.time, record.times, np.arange(len(record)))))
        yield DisturbanceRow(self.kind, naming.output, float(effect[-1] - effect[0]), naming.row(row))


def _fall(record: OutputRecord, times: tuple[float, ...], zeros: int, integrates: bool, time: float) -> Array:
    return Path(0, 0.0, times, zeros, integrates).fall(record, time, zeros + 1, in_each_experiment=False)
