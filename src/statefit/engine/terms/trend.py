"""A level that rises or falls steadily by itself, as that of an ageing sensor does."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np
import scipy.linalg as sla

from statefit.basics.arrays import Array
from statefit.data.info import DisturbanceRow
from statefit.engine.noise import WHITE
from statefit.engine.screening import screen
from statefit.engine.term import Block, DisturbanceStates, Event, Move, Naming
from statefit.engine.terms.initial_state import InitialState
from statefit.engine.terms.level import Level
from statefit.engine.terms.path import PathTerm

if TYPE_CHECKING:
    from statefit.engine.fit import Fit
    from statefit.engine.hypothesis import Hypothesis
    from statefit.engine.record import OutputRecord


@dataclass(frozen=True)
class Trend(Event):
    """A ramp from -1 to 0, so that the level is the one that the record ends at."""

    kind = "trend"

    def blocks(self, hypothesis: Hypothesis) -> tuple[Block, ...]:
        return (Block(_ramp),)

    @classmethod
    def additions(cls, fit: Fit, enough: float) -> Iterator[Move]:
        """Also in place of the wander, the integrator or the slow lag that may have stood in for it."""
        hypothesis, record = fit.hypothesis, fit.record
        if hypothesis.first(cls):
            return
        trending = hypothesis.adding(cls())
        if record.experiments > 1 and not hypothesis.integrates:  # they may be any time apart, so each needs its level
            trending = trending.without(Level).adding(Level(own=True))
        if screen(fit, [_ramp(record)])[0] > enough / 3:  # wander hides most of a trend from this test
            yield from map(Move, dict.fromkeys([trending, trending.with_noise(WHITE)]))
        for path in hypothesis.paths:
            slow = path.integrates or (path.lags[0].imag == 0 and 4 * abs(path.lags[0]) > record.span)
            if slow and path.order > 1:
                lags = path.lags if path.integrates else path.lags[1:]
                quick = PathTerm.of(path.input, path.dead, lags, max(path.zeros - 1, 0))
                other = trending.with_path(fit.constraints.with_known_dead_time(quick))
                yield from map(Move, dict.fromkeys([other, other.without(InitialState)]))

    def describe(self, fit: Fit, naming: Naming) -> Iterator[DisturbanceRow]:
        yield DisturbanceRow(self.kind, naming.output, fit.weights_of(self).item() * naming.scale)

    def with_states(self, states: DisturbanceStates, fit: Fit) -> DisturbanceStates:
        """One more state raises the level. A filter follows its changes over about the record's length."""
        (A, C, K), rows = states, len(fit.record)
        if not sla.null_space(A - np.eye(len(A)), 1e-9).size:
            A, C, K = sla.block_diag(A, 1), np.append(C, 1), np.append(K, 4 / rows)
        level = sla.null_space(A - np.eye(len(A)), 1e-9)[:, -1]
        rising = sla.block_diag(A, 1)
        rising[:-1, -1] = level / (C @ level)
        level_gain = np.linalg.lstsq(np.column_stack([A - np.eye(len(A)), rising[:-1, -1]]), K)[0][-1]
        return DisturbanceStates(rising, np.append(C, 0), np.append(K, level_gain / rows))


def _ramp(record: OutputRecord) -> Array:
    return record.times[None] / record.times[-1] - 1
