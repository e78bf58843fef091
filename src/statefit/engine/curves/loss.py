"""A loss or a spring that is curved: a tank's outflow, a furnace's radiation, a spring that stiffens."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Self

import numpy as np

from statefit.engine.curves.curve import Shaped, powers, promised, store_states, straight_over
from statefit.engine.term import Move, Unknown
from statefit.engine.terms.path import Path
from statefit.model.curves.drive import Drive

if TYPE_CHECKING:
    from statefit.engine.fit import Fit
    from statefit.engine.hypothesis import Hypothesis


@dataclass(frozen=True)
class Loss(Shaped):
    """It acts on the store of the path from `input`. mix: the share of each other input that fills that store too."""

    kind = "state curve"

    input: int
    mix: tuple[float, ...] = ()

    @property
    def rides_on(self) -> int:
        return self.input

    def acting(self, drive: Drive) -> Drive:
        mix = (*self.mix[: self.input], 0.0, *self.mix[self.input :]) if self.mix else ()
        return replace(drive, loss=self.curve, mix=mix)

    def suits(self, path: Path) -> bool:
        return bool(path.times)

    def unknowns(self, hypothesis: Hypothesis, span: float) -> list[Unknown]:
        shares = [Unknown(share, 0.3 + abs(share) / 3, -np.inf, np.inf) for share in self.mix]
        return super().unknowns(hypothesis, span) + shares

    def at(self, values: Sequence[float]) -> Self:
        return replace(super().at(values), mix=tuple(values[len(self.curve.bends) :]))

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
        x = store_states(fit, path)[0] + Path(0, 0.0, (sum(path.times),)).respond(fit.record, others)[0]
        if (curve := straight_over(x)) and promised(fit, path, [powers(x, curve)])[0] > 2 * enough:
            yield Move(hypothesis.adding(cls(curve, path.input, tuple(np.delete(mix, path.input).tolist()))), None)
