"""A record that Dask holds: summaries per partition, and passes over the samples where they lie."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property, partial
from itertools import pairwise
from operator import add
from typing import Any

import numpy as np

from statefit.basics.arrays import Array
from statefit.basics.errors import DataError
from statefit.cleaning.faults import set_aside
from statefit.cleaning.study import USUAL_LAGS, Study, study
from statefit.data.data import Data
from statefit.data.info import Lazy
from statefit.data.options import Options, check_channels, check_size
from statefit.data.record import Record
from statefit.likelihood.entries import Entries
from statefit.likelihood.refine import Refined
from statefit.likelihood.sample_errors import SampleErrors, SampleObjective
from statefit.model.system import delays
from statefit.numerics.linalg import merged
from statefit.sources.digest import Digest, digest
from statefit.sources.memory import Memory
from statefit.sources.partitions import Partitions, first_of_each
from statefit.sources.source import Evidence, Source
from statefit.sources.summarised import Summarised, check_method, excerpt_of
from statefit.starts.plant import Plant
from statefit.transforms.channels import Channels

_PILOT = 100_000  # rows fetched to settle the dead time, the lags and the kind of fit


def source_of_partitions(parts: Partitions, options: Options) -> Source:
    pilot, whole = parts.pilot(_PILOT)
    return Memory(pilot, options) if whole else Distributed(parts, pilot, options)


class Distributed:
    """`data` is the pilot: a part of the record in which the inputs move."""

    def __init__(self, parts: Partitions, data: Data, options: Options) -> None:
        check_method(options)
        check_channels(len(data), len(data.outputs), len(data.inputs))
        self.parts, self.data, self.options = parts, data, options

    @cached_property
    def _pilot(self) -> Evidence | None:
        return excerpt_of(
            self.data, self.options, Lazy(lambda: self._digested(delays(0, len(self.data.inputs)))[1].rest)
        )

    def excerpt(self) -> Evidence | None:
        return self._pilot

    def summary(self, delay: Array | None = None) -> Evidence:
        given = self.options.delay
        delay = delays(0 if given is None else given, len(self.data.inputs)) if delay is None else delay
        total, summarised = self._digested(delay)
        evidence = summarised.undelayed
        reader = _Reader(evidence.channels, delay, bool(total.outliers.any() or total.missing.any()))
        return replace(evidence, delay=delay, passes=_Passes(self.parts, reader, self.data))

    def _digested(self, delay: Array) -> tuple[Digest, Summarised]:
        options, m, p = self.options, len(self.data.outputs), len(self.data.inputs)
        usual = options.lags or max(USUAL_LAGS, 3 * (options.order or 1) // m)
        lags = self._pilot.study.windows.lags if self._pilot else usual
        check_size(options.order or 1, m, p, lags)
        total = self.parts.reduce(partial(_digest, lags, delay), Digest.merge, lags + int(delay.max(initial=0)))
        return total, Summarised(replace(total, notes=first_of_each(total.notes)), self.data, options)


def _digest(lags: int, delay: Array, block: Data, seen: int) -> Digest:
    """A large partition is digested a slice at a time, to stay in cache and to follow changes in its noise."""
    overlap, count = lags + int(delay.max(initial=0)), max(1, len(block) // 200_000)
    cuts = np.linspace(seen, len(block), count + 1).astype(int)
    total = digest(block[: cuts[1]], lags, seen, delay=delay)
    for start, stop in pairwise(cuts[1:]):
        total = total.merge(digest(block[start - overlap : stop], lags, overlap, delay=delay))
    return total


@dataclass(frozen=True)
class _Reader:
    """Turns a block into a record in the working units of the whole. Only `damaged` data is mended."""

    channels: Channels
    delay: Array
    damaged: bool

    def _record(self, block: Data) -> Record:
        record = Record(np.hstack([block.u, block.y]), len(block.inputs), np.array([0, *block.breaks, len(block)]))
        if self.damaged and not np.isnan(record.z).all(axis=0).any():
            set_aside(record)
        live = self.channels.live_inputs
        return Record(self.channels.working(record.z), len(live), record.edges).shifted(self.delay[live])[0]

    def study(self, block: Data) -> Study | None:
        try:
            return study(self._record(block), None, None)
        except DataError:
            return None

    def record(self, block: Data) -> Record | None:
        if len(block) <= self.delay.max(initial=0) + 1:
            return None
        found = self.study(block) if self.damaged else None
        return found.record if found else None if self.damaged else self._record(block)


@dataclass(frozen=True)
class _Totals:
    plant: Plant
    cost: float
    reach: float
    tails: float | None


@dataclass(frozen=True)
class _Criterion:
    """The errors of a block, as an experiment of its own, weighed as the pilot's were."""

    reader: _Reader
    horizon: int | None
    plant: Plant
    tails: float | None

    def on(self, action: Callable[[SampleObjective, SampleErrors], Any], block: Data, _: int) -> Any:
        if (record := self.reader.record(block)) is None:
            return None
        objective = SampleObjective(record.in_pieces(self.horizon) if self.horizon else record)
        return action(objective, objective.errors(self.plant, tails=self.tails))


def _either(merge: Callable[[Any, Any], Any], a: Any, b: Any) -> Any:
    return b if a is None else a if b is None else merge(a, b)


class _Everywhere:
    """A SampleObjective's cost and Jacobian, summed over all partitions."""

    def __init__(self, parts: Partitions, reader: _Reader, pilot: Refined[SampleErrors], horizon: int | None) -> None:
        self.parts, self.span, self.like = parts, pilot.objective.span, pilot.errors
        self.criterion = _Criterion(reader, horizon, pilot.plant, pilot.errors.tails)

    def _sum(self, plant: Plant, action: Callable[..., Any], merge: Callable[[Any, Any], Any]) -> Any:
        return self.parts.reduce(partial(replace(self.criterion, plant=plant).on, action), partial(_either, merge))

    def errors(self, plant: Plant, like: _Totals | None = None) -> _Totals:
        return _Totals(plant, self._sum(plant, lambda _, errors: errors.cost, add), self.like.reach, self.like.tails)

    def reweighed(self, errors: _Totals) -> _Totals:
        return errors

    def linearised(self, errors: _Totals, coordinates: Entries) -> Array:
        return self._sum(errors.plant, lambda objective, own: objective.linearised(own, coordinates), merged)

    def scores(self, errors: _Totals, coordinates: Entries, R: Array, correlated: bool) -> Array:
        # The pilot's noise level stood in for every partition's, so the gradients' own spread is used.
        batches = 30 if correlated else 300
        return self._sum(errors.plant, lambda objective, own: objective.gradients(own, coordinates, batches), merged)


@dataclass(frozen=True)
class _Passes:
    parts: Partitions
    reader: _Reader
    data: Data

    def pilot(self) -> Study | None:
        return self.reader.study(self.data)

    def objective(self, pilot: Refined[Any], horizon: int | None) -> _Everywhere:
        return _Everywhere(self.parts, self.reader, pilot, horizon)
