"""Doubt about a model's form: how far from it lie the other candidates that explain the record nearly as well."""

from __future__ import annotations

from collections.abc import Callable
from typing import TypeVar

import numpy as np

from statefit.basics.arrays import Array
from statefit.model.system import System

S = TypeVar("S", bound=System)


def widened(std: Array, system: S, apart: Callable[[S], Array]) -> Array:
    """`std` with weight * |apart(rival)|^2 added to its square, for each rival. NaN counts as infinitely far."""
    with np.errstate(all="ignore"):
        for weight, rival in system.rivals:
            distance = abs(apart(rival))
            std = np.hypot(std, np.sqrt(weight) * np.where(np.isnan(distance), np.inf, distance))
    return std
