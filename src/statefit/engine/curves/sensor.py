"""A curve on the output: a sensor's characteristic, a titration curve, an overflow."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Self

import numpy as np

from statefit.basics.arrays import Array
from statefit.engine.curves.curve import Shaped, powers, straight_over
from statefit.engine.screening import screen
from statefit.engine.term import Block, Move, Unknown
from statefit.engine.terms.path import PathTerm

if TYPE_CHECKING:
    from statefit.engine.fit import Fit
    from statefit.engine.hypothesis import Hypothesis
    from statefit.engine.record import OutputRecord


@dataclass(frozen=True)
class Sensor(Shaped):
    """Its one column is the curve of the sum of the paths, which then have no columns of their own.

    weights: each path's input and weights. They are unknowns here, but for the first, which sets the scale.
    """

    kind = "output curve"

    weights: tuple[tuple[int, tuple[float, ...]], ...]

    def weights_within(self, path: PathTerm) -> Array:
        return np.array(dict(self.weights)[path.input])

    def blocks(self, hypothesis: Hypothesis) -> tuple[Block, ...]:
        paths = tuple([path.block(hypothesis) for path in hypothesis.paths])
        return (Block(_read, (self, paths)),)

    def unknowns(self, hypothesis: Hypothesis, span: float) -> list[Unknown]:
        weights = [weight for _, own in self.weights for weight in own]
        unit = 0.3 * max(map(abs, weights))
        return super().unknowns(hypothesis, span) + [Unknown(weight, unit, -np.inf, np.inf) for weight in weights[1:]]

    def at(self, values: Sequence[float]) -> Self:
        left = iter([self.weights[0][1][0], *values[len(self.curve.bends) :]])
        weights = tuple((input, tuple([next(left) for _ in own])) for input, own in self.weights)
        return replace(super().at(values), weights=weights)

    def tidy(self, hypothesis: Hypothesis) -> Hypothesis:
        """With as many weights as the paths now have columns; new ones are zero."""
        known = dict(self.weights)
        weights = tuple(
            (path.input, (*known.get(path.input, ()), *[0.0] * 4)[: path.zeros + 1]) for path in hypothesis.paths
        )
        if hypothesis.integrates or not (weights and weights[0][1][0]):
            return hypothesis.without(self)
        return hypothesis if weights == self.weights else hypothesis.replacing(self, replace(self, weights=weights))

    @classmethod
    def additions(cls, fit: Fit, enough: float) -> Iterator[Move]:
        hypothesis = fit.hypothesis
        if hypothesis.first(cls) or hypothesis.integrates:
            return
        inner = fit.effect(hypothesis.paths)
        if (curve := straight_over(inner)) and screen(fit, [powers(inner, curve)])[0] > 2 * enough:
            weights = tuple((path.input, tuple(fit.weights_of(path).tolist())) for path in hypothesis.paths)
            yield Move(hypothesis.adding(cls(curve, weights)), None)


def _read(record: OutputRecord, sensor: Sensor, paths: tuple[Block, ...]) -> Array:
    pairs = zip(sensor.weights, paths, strict=True)
    return sensor.curve(sum(np.dot(weights, record.columns(block)) for (_, weights), block in pairs))[None]
