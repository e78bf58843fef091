"""A curve on an input: a valve's characteristic, a saturation, a dead band."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

from statefit.engine.curves.curve import Shaped, powers, promised, straight_over
from statefit.engine.term import Move
from statefit.model.curves.drive import Drive

if TYPE_CHECKING:
    from statefit.engine.fit import Fit


@dataclass(frozen=True)
class Valve(Shaped):
    kind = "input curve"

    input: int

    @property
    def rides_on(self) -> int:
        return self.input

    def acting(self, drive: Drive) -> Drive:
        return replace(drive, valve=self.curve)

    @classmethod
    def additions(cls, fit: Fit, enough: float) -> Iterator[Move]:
        for path in fit.hypothesis.paths:
            u = fit.record.u[path.input]
            curve = None if cls.is_on(path, fit.hypothesis) else straight_over(u)
            if curve and promised(fit, path, [powers(u, curve)])[0] > 2 * enough:
                yield Move(fit.hypothesis.adding(cls(curve, path.input)), None)
