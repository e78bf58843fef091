"""The fit of a record that Dask holds: summaries per partition, and passes over the samples where they lie."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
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
from statefit.likelihood.refine import Refined, refine
from statefit.likelihood.sample_errors import SampleErrors, SampleObjective
from statefit.model.model import Model
from statefit.model.system import delays
from statefit.numerics.linalg import merged
from statefit.sources.digest import Digest, digest
from statefit.sources.memory import fit_data
from statefit.sources.partitions import Partitions
from statefit.sources.summarised import Digested
from statefit.starts.plant import Plant
from statefit.structures.statespace.coordinates import Coordinates
from statefit.structures.statespace.delay import find_delay, shifted
from statefit.structures.statespace.problem import freedom_of
from statefit.structures.statespace.simulation import in_pieces
from statefit.transforms.channels import Channels, prepare
from statefit.transforms.restore import as_model

_PILOT = 400_000  # numbers fetched to settle the dead time, the lags and the kind of fit


def fit_partitions(parts: Partitions, options: Options, dt: float | None) -> Model:
    pilot, whole = parts.pilot(_PILOT // 4)
    pilot = pilot.replace(dt=dt)
    if whole:
        return fit_data(pilot, options)
    check_channels(len(pilot), len(pilot.outputs), len(pilot.inputs))
    delay, lags = _settings(pilot, options)
    check_size(options.order or 1, len(pilot.outputs), len(pilot.inputs), lags)
    total = parts.reduce(partial(_digest, lags, delay), Digest.merge, lags + int(delay.max(initial=0)))
    ready = Digested(total, pilot, options)
    job = ready.job(ready.study)
    estimate, info = job.solve(ready.live_inputs)
    reader = _Reader(ready.channels, delay, bool(total.outliers.any() or total.missing.any()))
    if job.likely and (ready.wanting(job) or options.focus == "simulation") and (local := reader.study(pilot)):
        # The pilot's own fit says which errors to minimise; the passes over all partitions then do so.
        order = options.order or (len(estimate.A) if job.ranking.sharp else None)
        local = replace(local, order=order, feedback=job.study.feedback, feedthrough=job.study.feedthrough)
        second = ready.job(local)
        second.polish = partial(_polish, parts, reader, job.likely.fit.plant)
        found = second.solve(ready.live_inputs)
        if second.polished:
            estimate, info = found[0], replace(found[1], orders=found[1].orders or info.orders)
            known = estimate.uncertainty  # worked out now, while the cluster is there
            estimate = replace(estimate, uncertainty=known and Lazy.of(known.get()))
    return as_model(estimate, ready.channels, ready.info(info), delay, pilot)


def _digest(lags: int, delay: Array, block: Data, seen: int) -> Digest:
    """A large partition is digested a slice at a time, to stay in cache and to follow changes in its noise."""
    overlap, count = lags + int(delay.max(initial=0)), max(1, len(block) // 200_000)
    cuts = np.linspace(seen, len(block), count + 1).astype(int)
    total = digest(block[: cuts[1]], lags, seen, delay=delay)
    for start, stop in pairwise(cuts[1:]):
        total = total.merge(digest(block[start - overlap : stop], lags, overlap, delay=delay))
    return total


def _settings(pilot: Data, options: Options) -> tuple[Array, int]:
    """The dead time, and the lags that the summary needs."""
    delay = delays(0 if options.delay is None else options.delay, len(pilot.inputs)).copy()
    try:
        prepared = prepare(pilot)
        live = prepared.channels.live_inputs
        found = study(shifted(prepared.record, delay[live])[0], options.order, options.feedthrough, options.lags)
    except DataError:  # the plant rests in this part of the record
        return delay, options.lags or max(USUAL_LAGS, 3 * (options.order or 1) // len(pilot.outputs))
    if options.delay is None:
        delay[live] = find_delay(found, freedom_of(found, options))
    return delay, found.windows.lags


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
        return shifted(Record(self.channels.working(record.z), len(live), record.edges), self.delay[live])[0]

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
        objective = SampleObjective(in_pieces(record, self.horizon) if self.horizon else record)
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

    def linearised(self, errors: _Totals, coordinates: Coordinates) -> Array:
        return self._sum(errors.plant, lambda objective, own: objective.linearised(own, coordinates), merged)

    def scores(self, errors: _Totals, coordinates: Coordinates, R: Array, correlated: bool) -> Array:
        # The pilot's noise level stood in for every partition's, so the gradients' own spread is used.
        batches = 30 if correlated else 300
        return self._sum(errors.plant, lambda objective, own: objective.gradients(own, coordinates, batches), merged)


def _polish(parts: Partitions, reader: _Reader, rival: Plant, fit: Refined[Any], horizon: int | None) -> Refined[Any]:
    """Carry a fit to the pilot on over the whole record, from it or from the summary's fit, whichever is better."""
    objective, starts = _Everywhere(parts, reader, fit, horizon), [fit.plant]
    if rival.order == fit.plant.order and not fit.freedom.poles.any:
        starts.append(rival._replace(K=rival.K * fit.freedom.noise, root=fit.plant.root).normalised(objective.span))
    return refine(objective, min(starts, key=lambda plant: objective.errors(plant).cost), fit.freedom, 8, 0.3)
