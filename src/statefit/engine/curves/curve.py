"""What all curves share as terms: a shape that is shrunk towards straight, and the score test that proposes one."""

from __future__ import annotations

import math
from collections.abc import Hashable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Self

import numpy as np

from statefit.basics.arrays import Array
from statefit.engine.screening import screen
from statefit.engine.term import Curve, Move, Unknown
from statefit.engine.terms.path import PathTerm
from statefit.model.curves.drive import store_of
from statefit.model.curves.shape import Shape

if TYPE_CHECKING:
    from statefit.engine.fit import Fit
    from statefit.engine.hypothesis import Hypothesis

_MOST_PIECES = 8
_BEND = 2.0  # the standard deviation that is expected of the log of the slope, over a whole curve
_LONGEST_BEND = 6.0


@dataclass(frozen=True)
class Shaped(Curve):
    """A curve whose numbers begin with the bends of a `curve`."""

    curve: Shape

    @property
    def shape(self) -> Hashable:
        return len(self.curve.bends)

    def unknowns(self, hypothesis: Hypothesis, span: float) -> list[Unknown]:
        return [Unknown(bend, 0.7, -_LONGEST_BEND, _LONGEST_BEND) for bend in self.curve.bends]

    def at(self, values: Sequence[float]) -> Self:
        return replace(self, curve=Shape(self.curve.low, self.curve.high, tuple(values[: len(self.curve.bends)])))

    def priors(self, hypothesis: Hypothesis) -> list[float]:
        return [bend * math.sqrt(len(self.curve.bends)) / _BEND / 2 for bend in self.curve.bends]

    def neighbours(self, fit: Fit) -> Iterator[Move]:
        yield from super().neighbours(fit)
        pieces = len(self.curve.bends)
        others = [self.curve.finer()] if pieces < _MOST_PIECES else []
        for other in [*others, self.curve.coarser()] if pieces > 1 else others:
            yield Move(fit.hypothesis.replacing(self, replace(self, curve=other)), None)


def straight_over(signal: Array) -> Shape | None:
    """A straight curve over a signal's range, free to become an S; None if it has no range."""
    low, high = float(signal.min()), float(signal.max())
    return Shape(low, high, (0.0, 0.0)) if 0 < high - low < np.inf else None


def powers(signal: Array, over: Shape) -> Array:
    """The square and the cube of a signal, about the middle of a curve's range: its first two ways to bend."""
    z = (2 * signal - over.low - over.high) / (over.high - over.low)
    return np.array([z * z, z * z * z])


def store_states(fit: Fit, path: PathTerm) -> Array:
    """The state of a path's store, and if that rings its speed too, with all the curves that the fit has."""
    if (key := (store_states, path)) not in fit.notebook:
        store = store_of(path.lags)
        alone = PathTerm.of(path.input, 0.0, [store, store.conjugate()] if store.imag else [store], 1)
        fit.notebook[key] = alone.respond(fit.record, path.driven(fit.record, fit.hypothesis.curves_on(path.input)))
    return fit.notebook[key]


def promised(fit: Fit, path: PathTerm, groups: Sequence[Array]) -> list[float]:
    """The chi-squared that each group of signals would gain as further inputs of this path."""
    weights = path.weights(fit)
    return screen(fit, [np.array([weights @ path.respond(fit.record, row) for row in group]) for group in groups])
