"""Which candidate wins."""

from __future__ import annotations

from statefit.model.model import Model
from statefit.structures.candidate import Candidate


def select(field: list[Candidate]) -> Model:
    return min(field, key=lambda candidate: candidate.score).model.get()
