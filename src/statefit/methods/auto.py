"""The default method."""

from __future__ import annotations

from dataclasses import dataclass
from typing import ClassVar

from statefit.data.options import Traits
from statefit.methods.method import Method
from statefit.selection.rules import optimum
from statefit.structures.statespace.optimum import Optimum
from statefit.structures.statespace.problem import Problem


@dataclass(frozen=True)
class Auto(Method):
    """A subspace start, maximum likelihood, a test of fit, and a fit for simulation where that test fails."""

    name: ClassVar[str] = "auto"
    traits: ClassVar[Traits] = Traits(from_summary=True, mends=True, constrains=True)

    def estimate(self, problem: Problem) -> Optimum:
        return optimum(problem, may_simulate=problem.options.focus == "auto", tentative=not problem.certain_order)
