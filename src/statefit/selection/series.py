"""The field for a record with no inputs, where the model is all disturbance."""

from __future__ import annotations

from statefit.data.options import Options
from statefit.sources.source import Source
from statefit.structures.candidate import Candidate
from statefit.structures.statespace.fitting import candidate
from statefit.structures.statespace.likeliest import optimum
from statefit.structures.statespace.scales import across_scales


def series_field(source: Source, options: Options) -> list[Candidate]:
    return [
        candidate(
            source,
            options,
            lambda problem: across_scales(problem, lambda: optimum(problem, tentative=not problem.certain_order)),
        )
    ]
