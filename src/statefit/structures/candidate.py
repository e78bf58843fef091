"""What a structure puts before the Selector."""

from __future__ import annotations

from dataclasses import dataclass

from statefit.data.info import Lazy
from statefit.model.model import Model


@dataclass(frozen=True)
class Candidate:
    """label: what it is, in a few words. model: in the user's units. score: lower is better."""

    label: str
    model: Lazy[Model]
    score: float = 0.0
