"""The default method."""

from __future__ import annotations

from dataclasses import dataclass
from typing import ClassVar

from statefit.data.options import Options, Traits
from statefit.methods.method import Method
from statefit.selection.field import default_field
from statefit.sources.source import Source
from statefit.structures.candidate import Candidate


@dataclass(frozen=True)
class Auto(Method):
    """Every structure that needs no equations, in one field."""

    name: ClassVar[str] = "auto"
    traits: ClassVar[Traits] = Traits(from_summary=True, mends=True, constrains=True)

    def candidates(self, source: Source, options: Options) -> list[Candidate]:
        return default_field(source, options)
