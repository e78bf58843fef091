"""The default method."""

from __future__ import annotations

from dataclasses import dataclass
from typing import ClassVar

from statefit.data.options import Options, Traits
from statefit.methods.method import Method
from statefit.selection.rules import optimum
from statefit.selection.series import series_field
from statefit.sources.source import Source
from statefit.structures.candidate import Candidate
from statefit.structures.statespace.optimum import Optimum
from statefit.structures.statespace.problem import Problem


@dataclass(frozen=True)
class Auto(Method):
    """A subspace start, maximum likelihood, a test of fit, and a fit for simulation where that test fails."""

    name: ClassVar[str] = "auto"
    traits: ClassVar[Traits] = Traits(from_summary=True, mends=True, constrains=True)

    def candidates(self, source: Source, options: Options) -> list[Candidate]:
        return super().candidates(source, options) if source.data.inputs else series_field(source, options)

    def estimate(self, problem: Problem) -> Optimum:
        return optimum(problem, may_simulate=problem.options.focus == "auto", tentative=not problem.certain_order)
