"""`StateSpace`, for users who want the free form alone."""

from __future__ import annotations

from dataclasses import dataclass

from statefit.data.options import Options
from statefit.selection.field import default_field
from statefit.sources.source import Source
from statefit.structures.candidate import Candidate


@dataclass(frozen=True)
class StateSpace:
    """Any A, B, C, D and K of one order, behind whole samples of dead time per input.

    It is the default without its process models and their curves. A trend or a tone beside the plant takes states
    after the first `model.order`. With `disturbances=False`, `model.A` holds only the plant and its dead time.
    """

    def candidates(self, source: Source, options: Options) -> list[Candidate]:
        return default_field(source, options, process=False)
