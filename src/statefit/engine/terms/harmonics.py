"""Cycles of any shape, such as a day and a week, as the tones of their harmonics."""

from __future__ import annotations

import math
from collections.abc import Callable, Hashable, Iterator
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Self

import numpy as np

from statefit.engine.term import Move, Unknown
from statefit.engine.terms.tone import MOST_TONES, Tone, fewest_repeats
from statefit.engine.tones.cycles import find_cycles
from statefit.engine.tones.regression import ToneRows, frequencies, steady_part
from statefit.numerics.correlation import period_of

if TYPE_CHECKING:
    from statefit.engine.fit import Fit
    from statefit.engine.hypothesis import Hypothesis

_CELLS = 4_000_000  # rows times harmonics: their columns then take a few hundred megabytes
_OWN = 0.1  # the share of an input's variance that must lie off the cycles
_FEW_REPEATS = 5  # of a periodic input: with fewer, every frequency is near one of its harmonics


@dataclass(frozen=True)
class Harmonics(Tone):
    """The tones at `frequency` and at the `others`. Their periods are found apart, and held in a refinement."""

    kind, family = "cycles", ""

    others: tuple[float, ...] = ()

    @property
    def frequencies(self) -> tuple[float, ...]:
        return (self.frequency, *self.others)

    @property
    def shape(self) -> Hashable:
        return len(self.others)

    def unknowns(self, hypothesis: Hypothesis, span: float) -> list[Unknown]:
        return []

    def surcharge(self, fit: Fit) -> float:
        return 2.0  # for the period, and the search for it

    def neighbours(self, fit: Fit) -> Iterator[Move]:
        yield from ()

    def retimed(self, factor: float, time_of: Callable[[float], float]) -> Self:
        return replace(self, frequency=self.frequency / factor, others=tuple(each / factor for each in self.others))


def with_cycles(fit: Fit) -> Hypothesis | None:
    """The hypothesis with cycles in place of its tones and steps, if the plant leaves more than a few tones."""
    hypothesis, record, known = fit.hypothesis, fit.record, fit.constraints
    inputs = record.u
    # Where an input repeats, so does a path's misfit.
    periods = [] if known.cycles else [period for period in map(period_of, inputs) if period]
    if record.inputs.stamps is not None or any(_FEW_REPEATS * period > len(record) for period in periods):
        return None
    replaced = [term for term in hypothesis.terms if term.family or isinstance(term, Harmonics)]
    left = record.where_read(fit.residual + fit.effect(replaced))
    found = find_cycles([ToneRows.of(left)], list(known.cycles), known.other_cycles)[0]
    cycles = [cycle for cycle in found if cycle.named or cycle.frequency > fewest_repeats(fit) / len(left)]
    for period in periods:
        cycles = [cycle for cycle in cycles if abs(math.remainder(cycle.frequency, 1 / period)) > 1 / len(left)]
    if not any(len(cycle.harmonics) + cycle.named > 1 for cycle in cycles) and len(cycles) <= MOST_TONES:
        return None
    frequency = frequencies(cycles, len(left))
    # Under an input that repeats with them, the cycles are a path's misfit, and could steal its whole response.
    if any(steady_part(u, frequency).rest.var() < _OWN * u.var() for u in inputs):
        return None
    largest = np.argsort(-steady_part(left, frequency).sizes)[: max(_CELLS // len(left), MOST_TONES)]
    first, *others = frequency[np.sort(largest)].tolist()
    return hypothesis.without(*replaced).adding(Harmonics(first, tuple(others)))
