"""A plant that is in motion where the record begins. Without this term it starts at rest, at its first inputs."""

from __future__ import annotations

import math
from collections.abc import Callable, Hashable, Iterator
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Self

from statefit.basics.arrays import Array
from statefit.engine.term import Block, Carrier, Move, Term
from statefit.engine.terms.path import PathTerm
from statefit.likelihood.criteria import penalty

if TYPE_CHECKING:
    from statefit.engine.fit import Fit
    from statefit.engine.hypothesis import Hypothesis
    from statefit.engine.record import OutputRecord

_PLAINLY = math.log(2)  # for each reading: where the motion could steal the response, it must halve the variance


@dataclass(frozen=True)
class InitialState(Term):
    """Each path's free responses, with weights for each experiment.

    burn_in: the rows of each experiment that are left out, since they answer to inputs from before it.
    late: whether the motion only begins after the dead time, as when the plant was at rest at other inputs.
    """

    kind = "initial state"

    burn_in: int = 0
    late: bool = False

    @classmethod
    def freest(cls, hypothesis: Hypothesis, span: float) -> InitialState:
        """The one that leaves out all rows within the dead time, unless those are much of the record."""
        rows = math.ceil(1.1 * max((path.dead for path in hypothesis.paths), default=0)) + 1
        return cls(rows if 8 * rows < span else 0)

    @property
    def shape(self) -> Hashable:
        return self.burn_in > 0, self.late

    def blocks(self, hypothesis: Hypothesis) -> tuple[Block, ...]:
        return tuple(
            [Block(_free, (path.times, path.integrates, self.late * path.dead), True) for path in hypothesis.paths]
        )

    def surcharge(self, fit: Fit) -> float:
        return 1 + fit.record.is_step_test * _PLAINLY * fit.count / penalty(fit.record.readings)

    def neighbours(self, fit: Fit) -> Iterator[Move]:
        if not fit.hypothesis.paths and fit.hypothesis.first(Carrier):  # it only holds the burn-in of another structure
            return
        at_rest = fit.hypothesis.without(self)
        yield Move(at_rest)
        yield from (Move(at_rest.adding(other)) for other in _variants(fit) if other != self)

    @classmethod
    def additions(cls, fit: Fit, enough: float) -> Iterator[Move]:
        if fit.hypothesis.paths and not fit.hypothesis.first(cls):
            yield from (Move(fit.hypothesis.adding(start)) for start in _variants(fit))

    def retimed(self, factor: float, time_of: Callable[[float], float]) -> Self:
        return replace(self, burn_in=round(self.burn_in * factor))


def _variants(fit: Fit) -> dict[InitialState, None]:
    return dict.fromkeys(
        [InitialState(), InitialState(late=True), InitialState.freest(fit.hypothesis, fit.record.span)]
    )


def _free(record: OutputRecord, times: tuple[float, ...], integrates: bool, start: float) -> Array:
    path = PathTerm(0, 0.0, times, 0, integrates)
    return path.fall(record, start, path.order, in_each_experiment=True)
