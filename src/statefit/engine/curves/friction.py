"""Coulomb friction: a force of one size against the speed, which also holds the plant still."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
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

_PLACES = np.linspace(0.1, 0.9, 7)  # of the speed's range, at which a standstill is looked for


@dataclass(frozen=True)
class Friction(Curve):
    """size: in the units of the input. standstill: the store's state at zero speed, unless the store rings.
    reach: the range of that state, by which the others are measured.
    """

    kind = "friction"

    input: int
    size: float
    standstill: float
    reach: float

    @property
    def rides_on(self) -> int:
        return self.input

    def acting(self, drive: Drive) -> Drive:
        return replace(drive, friction=self.size, standstill=self.standstill)

    def suits(self, path: PathTerm) -> bool:
        return bool(path.times)

    def unknowns(self, hypothesis: Hypothesis, span: float) -> list[Unknown]:
        unit = 0.05 * self.reach + self.size / 2
        return [Unknown(self.size, unit, 0.0, np.inf), Unknown(self.standstill, unit, -np.inf, np.inf)]

    def at(self, values: Sequence[float]) -> Self:
        return replace(self, size=values[0], standstill=values[1])

    @classmethod
    def additions(cls, fit: Fit, enough: float) -> Iterator[Move]:
        for path in fit.hypothesis.paths:
            if not path.times or cls.is_on(path, fit.hypothesis):
                continue
            x, *speed = store_states(fit, path)
            places = [0.0] if speed else [float(x.mean()), *(x.min() + np.ptp(x) * _PLACES).tolist()]
            signs = [np.sign(speed[0] if speed else x - place)[None] for place in places]
            gains = promised(fit, path, signs)
            if max(gains) > 2 * enough and (reach := float(np.ptp(x))):
                yield Move(
                    fit.hypothesis.adding(cls(path.input, 0.02 * reach, places[int(np.argmax(gains))], reach)), None
                )
