"""What `structure=` takes, and what it puts before the Selector."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Protocol, runtime_checkable

from statefit.data.info import Lazy
from statefit.data.options import Options
from statefit.model.model import Model
from statefit.sources.source import Source

NEAR = 16.0  # in chi-squared: a candidate that scores within this of the best may as well be the right one


@dataclass(frozen=True)
class Candidate:
    """label: what it is, in a few words. model: in the user's units. score: lower is better.

    fits: whether its errors hold no pattern. parameters: about how many were fitted.
    rough: the model without error bars or notes, where that is quicker.
    """

    label: str
    model: Lazy[Model]
    score: float = 0.0
    fits: bool = True
    parameters: int = 0
    rough: Lazy[Model] | None = None


@runtime_checkable
class Family(Protocol):
    """A frozen settings object for one form of plant."""

    def candidates(self, source: Source, options: Options) -> list[Candidate]:
        """Its fits to a record. It raises ValueError for an option that it cannot honour."""
