"""The default method."""

from __future__ import annotations

from dataclasses import dataclass
from typing import ClassVar

from statefit.data.record import Estimate, Problem


@dataclass(frozen=True)
class Auto:
    """A subspace start, maximum likelihood, a test of fit, and a fit for simulation where that test fails."""

    name: ClassVar[str] = "auto"

    def estimate(self, problem: Problem) -> Estimate:
        return problem.best()
