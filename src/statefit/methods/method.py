"""What `method=` takes."""

from __future__ import annotations

from typing import ClassVar

from statefit.data.options import Options, Traits
from statefit.model.conversions.plain import plain
from statefit.model.system import System
from statefit.sources.source import Source
from statefit.starts.plant import Estimate
from statefit.structures.candidate import Candidate
from statefit.structures.statespace.fitting import candidate
from statefit.structures.statespace.optimum import RefinedEstimate
from statefit.structures.statespace.problem import Problem


class Method:
    """A frozen settings object that puts up candidates. Most put up one, by giving `estimate`."""

    name: ClassVar[str]
    traits: ClassVar[Traits]

    def first_model(self) -> System | None:
        """The `start` of a method that takes one, in the form that it refines."""
        start = getattr(self, "start", None)
        return None if start is None else plain(start)

    def candidates(self, source: Source, options: Options) -> list[Candidate]:
        return [candidate(source, options, self.estimate)]

    def estimate(self, problem: Problem) -> Estimate | RefinedEstimate:
        """State-space matrices. Whatever they lack of offsets, noise and error bars is fitted around them."""
        raise NotImplementedError
