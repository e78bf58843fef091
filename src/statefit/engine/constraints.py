"""What is known of one output's hypothesis before the search."""

from __future__ import annotations

from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from statefit.engine.hypothesis import Hypothesis
from statefit.engine.terms.initial_state import InitialState
from statefit.engine.terms.path import PathTerm
from statefit.engine.tones.regression import Cycle

_MISSING_PATH = 10  # violations: more than the shape of any one path can have


@dataclass(frozen=True)
class Constraints:
    """None leaves a thing to be chosen.

    inputs: those that may have an effect; `required`: those that must. dead: the known dead times, by input.
    lags, zeros, integrates: of each path. order, integrators: of all paths together.
    moving: whether the plant starts in motion.
    events: whether trends, tones, jumps, loads and levels are looked for. curves: whether curves are.
    feedback: whether the inputs answer to the output.
    cycles: those whose periods are known. other_cycles: whether more are looked for.
    """

    inputs: tuple[int, ...] = ()
    required: tuple[int, ...] = ()
    dead: dict[int, float] = field(default_factory=dict)
    lags: int | None = None
    zeros: int | None = None
    integrates: bool | None = None
    order: int | None = None
    integrators: int | None = None
    moving: bool | None = None
    events: bool = True
    curves: bool = False
    feedback: bool = False
    cycles: tuple[Cycle, ...] = ()
    other_cycles: bool = True

    @property
    def fixes_form(self) -> bool:
        """Whether the paths may have too few lags or zeros for the plant."""
        return (self.lags, self.zeros, self.order) != (None, None, None)

    def of_any_form(self) -> Constraints:
        return replace(self, lags=None, zeros=None, order=None)

    def violations(self, hypothesis: Hypothesis) -> int:
        """How many parts a hypothesis has too many or too few."""
        pairs: list[tuple[Any, int]] = [
            (self.order, hypothesis.order),
            (self.moving, hypothesis.first(InitialState) is not None),
            (self.integrators, sum(path.integrates for path in hypothesis.paths)),
        ]
        for path in hypothesis.paths:
            pairs += [(self.lags, len(path.times)), (self.zeros, path.zeros), (self.integrates, path.integrates)]
        missing = sum(hypothesis.path(j) is None for j in self.required)
        return _MISSING_PATH * missing + sum(abs(wanted - found) for wanted, found in pairs if wanted is not None)

    def conformed(self, path: PathTerm) -> PathTerm:
        """The nearest path of the form that was asked for."""
        integrates = path.integrates if self.integrates is None else self.integrates
        if self.lags not in (None, len(path.times)) or integrates != path.integrates:
            size = sum(path.times) or 1.0
            count = max(len(path.times), not integrates) if self.lags is None else self.lags
            path = PathTerm.of(
                path.input, path.dead, size * 0.3 ** np.arange(count), path.zeros, integrates or not count
            )
        zeros = min(path.zeros if self.zeros is None else self.zeros, path.order - 1)
        return self.with_known_dead_time(replace(path, zeros=zeros))

    def with_known_dead_time(self, path: PathTerm) -> PathTerm:
        return replace(path, dead=self.dead[path.input], dead_known=True) if path.input in self.dead else path
