"""A step between the record in working units and the record as it is fitted."""

from __future__ import annotations

from typing import Protocol

from statefit.basics.arrays import Array
from statefit.starts.plant import Estimate


class Transform(Protocol):
    def inward(self, start: Estimate) -> Estimate:
        """A model of the record before this step, as one of the record after it."""

    def outward(self, estimate: Estimate, delay: Array, feedthrough: bool) -> Estimate:
        """The way back, with the error bars."""
