"""A hypothesis with its weights fitted: what every term, test and score reads."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np

from statefit.basics.arrays import Array
from statefit.data.info import DisturbanceRow
from statefit.engine.hypothesis import Hypothesis
from statefit.engine.record import OutputRecord
from statefit.engine.term import Block, Naming, Term

if TYPE_CHECKING:
    from statefit.engine.constraints import Constraints
    from statefit.engine.projection import Projection


@dataclass(frozen=True, eq=False)
class Fit:
    """cost: -2 log likelihood, with the terms' priors. variance, count: of the one-step errors.

    columns: the regressors as (column, time). The first `own` have a weight for each experiment.
    places: for each term, its blocks and the columns that each fills.
    basis: the regressors whitened and made orthonormal, then the whitened errors.
    weights: (experiment, column).
    notebook: what tests of this fit have worked out, and may need again.
    """

    projection: Projection
    hypothesis: Hypothesis
    cost: float
    variance: float
    count: int
    columns: Array
    own: int
    places: list[list[tuple[Block, slice]]]
    basis: Array
    weights: Array
    notebook: dict[Any, Any] = field(default_factory=dict)

    @property
    def plant(self) -> Hypothesis:
        """The point, as `refine` calls it."""
        return self.hypothesis

    @property
    def record(self) -> OutputRecord:
        return self.projection.record

    @property
    def constraints(self) -> Constraints:
        return self.projection.constraints

    @property
    def errors(self) -> Array:
        """The one-step errors, scaled to one variance. They are zero in the rows that do not count."""
        return self.basis[-1]

    @property
    def counted(self) -> Array:
        """A mask of the rows that count."""
        return self.record.counted(self.hypothesis.burn_in)[0]

    @property
    def weight_count(self) -> int:
        return len(self.columns) + self.own * (self.record.experiments - 1)

    @cached_property
    def parameters(self) -> int:
        """How many numbers were fitted."""
        hypothesis, span = self.hypothesis, self.record.span
        unknowns = sum(len(term.unknowns(hypothesis, span)) for term in hypothesis.terms)
        return self.weight_count + unknowns + len(hypothesis.noise.unknowns())

    @property
    def plant_parameters(self) -> int:
        """How many of them describe the paths, their curves and the level."""
        hypothesis, span = self.hypothesis, self.record.span
        terms = [*hypothesis.paths, *hypothesis.curves]
        return 1 + sum(len(term.unknowns(hypothesis, span)) + len(self.weights_of(term)) for term in terms)

    @cached_property
    def residual(self) -> Array:
        """The noise: what all the terms leave of the output."""
        own, rest = slice(0, self.own), slice(self.own, len(self.columns))
        return self.record.y - self.weighted(own, self.columns[own]) - self.weighted(rest, self.columns[rest])

    def places_of(self, term: Term) -> list[slice]:
        return [place for _, place in self.places[self.hypothesis.terms.index(term)]]

    def expanded_columns(self) -> Array:
        """The columns with one weight each: a column of every experiment's own is followed by its later pieces."""
        later = np.repeat(np.eye(self.record.experiments), self.record.lengths, axis=1)[1:]
        return np.concatenate([self.columns, (self.columns[: self.own, None] * later).reshape(-1, len(self.record))])

    def weights_of(self, term: Term, experiment: int = -1) -> Array:
        return np.concatenate([self.weights[experiment, place] for place in self.places_of(term)] or [np.zeros(0)])

    def weighted(self, place: slice, columns: Array) -> Array:
        """The sum of these columns under the weights of those in this place."""
        weights = self.weights[:, place]
        if len(weights) == 1 or place.start >= self.own:
            return weights[0] @ columns
        return np.einsum("tk,kt->t", weights.repeat(self.record.lengths, axis=0), columns)

    def effect(self, terms: Iterable[Term]) -> Array:
        """What these terms add to the output."""
        total = np.zeros(len(self.record))
        for term in terms:
            for place in self.places_of(term):
                total += self.weighted(place, self.columns[place])
        return total

    def described(self, naming: Naming) -> Iterator[DisturbanceRow]:
        """The rows of `model.info.disturbances`: the noise, then each event."""
        if (noise := self.hypothesis.noise).is_coloured:
            size = float(np.std(self.residual[self.record.read]) * abs(naming.scale))
            yield DisturbanceRow("wander" if noise.wanders else "noise", naming.output, size)
        rows = [row for term in self.hypothesis.terms for row in term.describe(self, naming)]
        yield from sorted(rows, key=lambda row: (row.row is not None, row.kind, row.row or 0))

    def whiten(self, signals: Array) -> Array:
        """Pass each row of `signals` through the filter of this fit's noise, in place."""
        return self.projection.whiten(signals, self.hypothesis.noise, self.hypothesis.burn_in)
