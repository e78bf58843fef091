"""A lag that depends on an input, as that of a heat exchanger does on the flow."""

from __future__ import annotations

from collections.abc import Hashable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Self

import numpy as np

from statefit.engine.curves.curve import promised, store_states
from statefit.engine.term import Curve, Move, Unknown
from statefit.engine.terms.path import PathTerm
from statefit.model.curves.drive import Drive

if TYPE_CHECKING:
    from statefit.engine.fit import Fit
    from statefit.engine.hypothesis import Hypothesis

_MOST = 0.9  # the lag then varies 19-fold


@dataclass(frozen=True)
class VaryingLag(Curve):
    """As the input `by` goes over its `range`, the store of the path from `input` empties 1 - change to 1 + change
    times as fast."""

    kind = "varying lag"

    input: int
    by: int
    range: tuple[float, float]
    change: float = 0.0

    @property
    def shape(self) -> Hashable:
        return self.by

    @property
    def rides_on(self) -> int:
        return self.input

    def acting(self, drive: Drive) -> Drive:
        return replace(drive, lag_input=self.by, lag_range=self.range, lag_change=self.change)

    def suits(self, path: PathTerm) -> bool:
        return bool(path.times)

    def tidy(self, hypothesis: Hypothesis) -> Hypothesis:
        """It goes with the path of the input that sets it, for which it would otherwise stand in."""
        return super().tidy(hypothesis) if hypothesis.path(self.by) else hypothesis.without(self)

    def unknowns(self, hypothesis: Hypothesis, span: float) -> list[Unknown]:
        return [Unknown(self.change, 0.2, -_MOST, _MOST)]

    def at(self, values: Sequence[float]) -> Self:
        return replace(self, change=values[0])

    @classmethod
    def additions(cls, fit: Fit, enough: float) -> Iterator[Move]:
        """Only an input that has a path of its own can set a lag, for it then moves the output too."""
        u, inputs = fit.record.u, [path.input for path in fit.hypothesis.paths]
        for path in fit.hypothesis.paths:
            if path.times and not cls.is_on(path, fit.hypothesis):
                x = store_states(fit, path)[0]
                # The product holds the input itself, which is all that a misplaced path from that input asks for.
                groups = [np.array([u[by], u[by] * x])[:count] for by in inputs for count in (1, 2)]
                linear, both = np.reshape(promised(fit, path, groups), (-1, 2)).T
                gains = np.where(both > 2 * linear, both - linear, 0)
                by = inputs[int(np.argmax(gains))]
                if max(gains) > 2 * enough and np.ptp(u[by]):
                    yield Move(
                        fit.hypothesis.adding(cls(path.input, by, (float(u[by].min()), float(u[by].max())))), None
                    )
