"""The predictor-based subspace method."""

from __future__ import annotations

from dataclasses import dataclass
from typing import ClassVar

from statefit.basics.errors import whole_number
from statefit.data.options import Traits
from statefit.methods.method import Method
from statefit.starts.plant import Estimate
from statefit.structures.statespace.problem import Problem


@dataclass(frozen=True)
class Subspace(Method):
    """PBSID (Chiuso, 2007), from the summary: a high-order ARX model, an SVD of its predictions, and two regressions.

    It is the quickest method, needs no iteration, and is right under feedback and for integrators. It is within a
    few percent of the most likely model unless the predictor forgets slowly or the order is too low.

    lags: the length of the summary's window. By default it is chosen from the data.
    """

    name: ClassVar[str] = "subspace"
    traits: ClassVar[Traits] = Traits(from_summary=True, mends=True)
    lags: int | None = None

    def __post_init__(self) -> None:
        if self.lags is not None:
            whole_number("lags", self.lags)

    def estimate(self, problem: Problem) -> Estimate:
        return problem.start()
