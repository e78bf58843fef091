"""What is known of one output's explanation before the search."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Any

import numpy as np

from statefit.structures.cycles.regression import Cycle
from statefit.structures.process.explanation import Explanation
from statefit.structures.process.path import Path


@dataclass(frozen=True)
class Wishes:
    """What is known of one output. None leaves a thing to be chosen.

    inputs: those that may have an effect; `required`: those that must. dead: the known dead times, by input.
    lags, zeros, integrates: of each path. order, integrators: of all paths together.
    moving: whether the start is in motion.
    cycles: those whose periods are known. other_cycles: whether more are looked for.
    """

    inputs: tuple[int, ...]
    required: tuple[int, ...] = ()
    dead: dict[int, float] = field(default_factory=dict)
    lags: int | None = None
    zeros: int | None = None
    integrates: bool | None = None
    order: int | None = None
    integrators: int | None = None
    moving: bool | None = None
    cycles: tuple[Cycle, ...] = ()
    other_cycles: bool = True

    def breaches(self, plant: Explanation) -> int:
        pairs: list[tuple[Any, int]] = [(self.order, plant.order), (self.moving, plant.moving)]
        pairs += [(self.integrators, sum(path.integrates for path in plant.paths))]
        for path in plant.paths:
            pairs += [(self.lags, len(path.times)), (self.zeros, path.zeros), (self.integrates, path.integrates)]
        missing = sum(plant.path(j) is None for j in self.required)
        return 10 * missing + sum(abs(wanted - found) for wanted, found in pairs if wanted is not None)

    def conformed(self, path: Path) -> Path:
        """The nearest path of the form that was asked for."""
        integrates = path.integrates if self.integrates is None else self.integrates
        if self.lags not in (None, len(path.times)) or integrates != path.integrates:
            size = sum(path.times) or 1.0
            count = max(len(path.times), not integrates) if self.lags is None else self.lags
            integrates = integrates or not count
            path = Path.of(path.input, path.dead, size * 0.3 ** np.arange(count), path.zeros, integrates)
        zeros = min(path.zeros if self.zeros is None else self.zeros, path.order - 1)
        return path._replace(dead=self.dead.get(path.input, path.dead), zeros=zeros)
