"""How a hypothesis moves while its form stays the same: its Structure, for the refinement loop."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np

from statefit.basics.arrays import Array
from statefit.engine.fit import Fit
from statefit.engine.hypothesis import Hypothesis
from statefit.engine.term import Term, Unknown
from statefit.numerics.bounds import boxed

_UNIT_LENGTH = 30.0  # in chi: so even the first step is damped along what the errors hardly show
_REACH = 2.5  # units: the longest step in any one number


@dataclass(frozen=True)
class Movable:
    """only: the one input whose path may move, NO_PATH for none, or None for all. Other terms always may.
    with_weights: whether the coordinates begin with the weights, as those for error bars do.
    """

    only: int | None = None
    with_weights: bool = False

    def coordinates(self, errors: Fit) -> TermCoordinates:
        return TermCoordinates(errors.hypothesis, errors.record.span, self)

    def tidy(self, plant: Hypothesis, objective: Any) -> Hypothesis:
        return plant.tidy()

    def admits(self, plant: Hypothesis) -> bool:
        return True

    def moves(self, term: Term) -> bool:
        return self.only is None or term.kind != "path" or term.rides_on == self.only


class TermCoordinates:
    """The unknowns of the terms that may move, then those of the noise, each in its own unit.

    spans: for each of those terms, its position in the hypothesis and its unknowns' places. noise: the noise's places.
    """

    def __init__(self, at: Hypothesis, span: float, movable: Movable) -> None:
        self.at, self.with_weights = at, movable.with_weights
        self.spans: list[tuple[int, slice]] = []
        table: list[Unknown] = []
        for position, term in enumerate(at.terms):
            if movable.moves(term) and (unknowns := term.unknowns(at, span)):
                self.spans.append((position, slice(len(table), len(table) + len(unknowns))))
                table += unknowns
        in_terms = len(table)
        table += at.noise.unknowns()
        self.noise = slice(in_terms, len(table))
        self.values, self.units, self._least, self._most = np.array(table).reshape(-1, 4).T
        self.metric = np.full(len(table), _UNIT_LENGTH)

    def take(self, step: Array, R: Array) -> tuple[Array, Hypothesis]:
        low = np.minimum(np.maximum((self._least - self.values) / self.units, -_REACH), 0)
        high = np.maximum(np.minimum((self._most - self.values) / self.units, _REACH), 0)
        step = boxed(step, R, low, high)
        # Rounding must not carry a number past a bound that it has just reached.
        return step, self._at(np.maximum(self.values + step * self.units, np.minimum(self._least, self.values)))

    def moved(self, step: Array) -> Hypothesis:
        """The hypothesis after a step that heeds no bounds."""
        return self._at(self.values + step * self.units)

    def _at(self, values: Array) -> Hypothesis:
        numbers, terms = values.tolist(), list(self.at.terms)
        for position, places in self.spans:
            terms[position] = terms[position].at(numbers[places])
        return Hypothesis(terms, self.at.noise.at(numbers[self.noise]))
