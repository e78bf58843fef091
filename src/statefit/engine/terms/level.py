"""The output's level. Every hypothesis has this term once."""

from __future__ import annotations

from collections.abc import Hashable, Iterator
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from statefit.basics.arrays import Array
from statefit.data.info import DisturbanceRow
from statefit.engine.term import Block, Move, Naming, Term

if TYPE_CHECKING:
    from statefit.engine.fit import Fit
    from statefit.engine.hypothesis import Hypothesis
    from statefit.engine.record import OutputRecord


@dataclass(frozen=True)
class Level(Term):
    """own: whether each experiment has its own, as on days of different ambient temperature.

    Behind an integrator the level is part of the state, so there each experiment has its own in any case.
    """

    kind = "level"

    own: bool = False

    @property
    def disturbs(self) -> bool:
        return self.own

    @property
    def recurs(self) -> bool:
        return self.own

    @property
    def shape(self) -> Hashable:
        return self.own

    def blocks(self, hypothesis: Hypothesis) -> tuple[Block, ...]:
        return (Block(_ones, (), self.own or hypothesis.integrates),)

    def undisturbed(self) -> Term:
        return Level()

    def neighbours(self, fit: Fit) -> Iterator[Move]:
        if self.own:
            yield Move(fit.hypothesis.replacing(self, Level()))

    @classmethod
    def additions(cls, fit: Fit, enough: float) -> Iterator[Move]:
        hypothesis = fit.hypothesis
        if fit.record.experiments > 1 and not hypothesis.integrates and Level() in hypothesis.terms:
            yield Move(hypothesis.without(cls).adding(cls(own=True)), None)

    def course(self, fit: Fit) -> Array:
        effect = fit.effect([self])
        return effect - effect[-1]

    def describe(self, fit: Fit, naming: Naming) -> Iterator[DisturbanceRow]:
        """A row for each change of level from one experiment to the next."""
        levels = [fit.weights_of(self, experiment).item() for experiment in range(fit.record.experiments * self.own)]
        for first, change in zip(fit.record.edges[1:], np.diff(levels), strict=False):
            yield DisturbanceRow(self.kind, naming.output, float(change * naming.scale), naming.row(first))


def _ones(record: OutputRecord) -> Array:
    return np.ones((1, len(record)))
