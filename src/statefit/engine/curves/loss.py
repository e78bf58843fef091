"""A loss or a spring that is curved: a tank's outflow, a furnace's radiation, a spring that stiffens."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Self

import numpy as np

from statefit.engine.curves.curve import Shaped, powers, promised, store_states, straight_over
from statefit.engine.term import Move, Unknown
from statefit.engine.terms.initial_state import InitialState
from statefit.engine.terms.path import PathTerm
from statefit.model.curves.drive import Drive

if TYPE_CHECKING:
    from statefit.engine.fit import Fit
    from statefit.engine.hypothesis import Hypothesis


@dataclass(frozen=True)
class Loss(Shaped):
    """It acts on the store of the path from `input`.

    mix: the share of each other input that fills that store too.
    start: the store's first state, or None for rest. An `InitialState` has the linear part of its effect.
    """

    kind = "state curve"

    input: int
    mix: tuple[float, ...] = ()
    start: float | None = None

    @property
    def rides_on(self) -> int:
        return self.input

    @property
    def first_state(self) -> float | None:
        return self.start

    def tidy(self, hypothesis: Hypothesis) -> Hypothesis:
        if self.start is not None and not hypothesis.first(InitialState):
            return (rested := replace(self, start=None)).tidy(hypothesis.replacing(self, rested))
        return super().tidy(hypothesis)

    def acting(self, drive: Drive) -> Drive:
        mix = (*self.mix[: self.input], 0.0, *self.mix[self.input :]) if self.mix else ()
        return replace(drive, loss=self.curve, mix=mix)

    def suits(self, path: PathTerm) -> bool:
        return bool(path.times)

    def unknowns(self, hypothesis: Hypothesis, span: float) -> list[Unknown]:
        shares = [Unknown(share, 0.3 + abs(share) / 3, -np.inf, np.inf) for share in self.mix]
        low, high = self.curve.low, self.curve.high
        start = [] if self.start is None else [Unknown(self.start, (high - low) / 4, low, high)]
        return super().unknowns(hypothesis, span) + shares + start

    def at(self, values: Sequence[float]) -> Self:
        mix = tuple(values[len(self.curve.bends) :][: len(self.mix)])
        return replace(super().at(values), mix=mix, start=None if self.start is None else values[-1])

    @classmethod
    def additions(cls, fit: Fit, enough: float) -> Iterator[Move]:
        """One store at most: that of the path which moves the output most."""
        hypothesis, u = fit.hypothesis, fit.record.u
        if hypothesis.first(cls) or not (paths := [path for path in hypothesis.paths if path.times]):
            return
        gains = np.zeros(len(u))
        for path in hypothesis.paths:
            gains[path.input] = path.numerator(path.weights(fit))[0]
        path = max(paths, key=lambda path: abs(gains[path.input]) * u[path.input].std())
        mix = gains / (gains[path.input] or np.inf)
        others = np.delete(mix, path.input) @ np.delete(u, path.input, axis=0)
        x = store_states(fit, path)[0] + PathTerm(0, 0.0, (sum(path.times),)).respond(fit.record, others)[0]
        moving = None if path.integrates else hypothesis.first(InitialState)
        if moving and gains[path.input]:
            fading = np.exp(-fit.record.times / sum(path.times))
            x = x + fading * (fading @ fit.effect([moving])) / (fading @ fading) / gains[path.input]
        if (curve := straight_over(x)) and promised(fit, path, [powers(x, curve)])[0] > 2 * enough:
            shares = tuple(np.delete(mix, path.input).tolist())
            yield Move(hypothesis.adding(cls(curve, path.input, shares, float(x[0]) if moving else None)), None)
