"""Fitting for simulation, where no model of the order at hand explains the data.

One-step prediction then spends scarce states on the noise and on the fastest wiggles, and may even call a stable
plant unstable. The simulation error has many local minima, so it is refined from several starts.
"""

from __future__ import annotations

from collections.abc import Callable
from copy import copy
from dataclasses import replace
from functools import partial
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np

from statefit.basics.arrays import Array
from statefit.cleaning.study import Study
from statefit.data.info import Lazy
from statefit.data.record import Record
from statefit.likelihood.refine import Refined, refine
from statefit.likelihood.sample_errors import SampleErrors, SampleObjective
from statefit.numerics.response import spectral_radius
from statefit.starts.plant import Plant
from statefit.structures.judging import spreads
from statefit.structures.statespace.maximum import affordable
from statefit.structures.statespace.poles import PoleRules
from statefit.structures.statespace.simulating.output_error import OutputError
from statefit.structures.statespace.simulating.sections import Inside, Sections
from statefit.structures.statespace.structure import Freedom

_FOLLOWS = 0.7  # a misfit that no stable model of an unstable plant reaches: it explains half the variance
_RUNGS = (1, 2, 3, 4, 6, 8, 10, 12, 16, 20, 26, 32, 40, 50, 60)  # the orders that are tried
_GLANCE = 8  # the highest order at which ways to simulate are compared
_LEAP = 1.2  # an order is not worth refining if the next one's start is this much better than its own
_QUICK, _RUNG, _THOROUGH = ((1, 3),), ((2, 3), (1, 8)), ((4, 4), (1, 20))  # the rounds of a race
_RACE, _POLISH = 5e6, 5e8  # multiply-adds for one step of a race, and of its winner
_DEARER = 20  # times the work that the whole form is allowed, for about as many rows
_SLIGHT = 5e-3  # of the misfit: a step that gains less is the last. Errors that are far from white make it nothing
_MET = 1e-3  # of the misfit: starts that differ by less have found the same minimum
_STARTS = 12  # experiments: sections give each its own signals, which is dearer than the whole form for more


class SimulationFit(NamedTuple):
    misfit: float
    plant: Plant


_Rounds = tuple[tuple[int, int], ...]
_Descent = Callable[[Plant, int], SimulationFit]  # from a start, in so many steps at most


def plainly_stable(slow: float, samples: float) -> bool:
    """Whether a pole this size is too far inside the circle for an integrator (Dickey and Fuller's 0.1% point)."""
    return (1 - slow) * samples > 30


def largest_pole(slow: float, samples: float) -> float:
    """How large a model's poles may be, given the high-order ARX model's slowest.

    There is room beyond that, but a stable plant stays stable: a growing mode would be used to mimic a drift.
    """
    if slow >= 1:
        return 1 + 2 / samples
    return 1 - min((1 - slow) / 4, 10 / samples) if plainly_stable(slow, samples) else 1 - 1e-3 / samples


def grows(size: float, record: Record) -> bool:
    """Whether a pole of this size swamps a simulation of the record's longest experiment."""
    return bool(np.log(size + 1e-300) * np.diff(record.edges).max() > 8)


class Simulation:
    """The simulation error on one study's samples.

    horizon: None for whole experiments. For an unstable plant with a pole of size `growth`, the length of the
        pieces that are simulated, each from a state of its own.
    at_rest: whether the record is known to begin so. A free start could otherwise take over the first response.
    """

    def __init__(self, study: Study, freedom: Freedom, growth: float | None = None) -> None:
        assert study.record is not None
        self.study, record, slow = study, study.record, study.slowest
        self.plainly_stable = not growth and plainly_stable(slow, len(record))
        self.horizon, radius = None, largest_pole(slow, len(record))
        if growth:
            self.horizon, radius = max(int(8 / np.log(growth)), 20), growth**1.5
            record = record.in_pieces(self.horizon)
        self.rules = PoleRules(freedom.poles.integrators, min(radius, freedom.poles.radius))
        self.freedom = replace(freedom, noise=False, poles=self.rules)
        self.record, self.spread, self.at_rest = record, spreads(record.y), False

    @classmethod
    def suited(cls, study: Study, freedom: Freedom, likeliest: Plant, lacks_fit: bool, at_rest: bool) -> Simulation:
        job = cls._stable_or_not(study, freedom, likeliest, lacks_fit)
        job.at_rest = at_rest
        return job

    @classmethod
    def _stable_or_not(cls, study: Study, freedom: Freedom, likeliest: Plant, lacks_fit: bool) -> Simulation:
        """For an unstable plant only if no stable one comes close: a poor input also gives unstable regressions."""
        whole = cls(study, freedom)
        growth = max(study.slowest, spectral_radius(likeliest.A) * study.feedback)
        if not grows(growth, whole.record) or freedom.poles.radius < 1:
            return whole
        pieces, order = cls(study, freedom, growth), likeliest.order
        if lacks_fit and whole.of(whole.promise(order)) < _FOLLOWS:
            # A plant that is not linear can look unstable from one sample to the next.
            return cls(study, replace(freedom, poles=replace(freedom.poles, radius=1 - 10 / len(whole.record))))
        growing, settling = (job.of(job.promise(order)) for job in (pieces, whole.on(pieces.record)))
        return pieces if growing < 0.85 * settling else whole

    def on(self, record: Record) -> Simulation:
        """The same job on other rows."""
        other = copy(self)
        other.record, other.at_rest = record, self.at_rest and len(record) == len(self.record)
        return other

    def fed_through(self) -> Simulation:
        """The same job with D free."""
        other = copy(self)
        other.study, other.freedom = replace(self.study, feedthrough=True), replace(self.freedom, feedthrough=True)
        return other

    def misfits(self, errors: SampleErrors) -> Array:
        """Each output's root mean square error over its spread."""
        if not np.isfinite(errors.cost):
            return np.full(len(self.spread), np.inf)
        squares = np.square(errors.e).sum(axis=0) / np.maximum(errors.expected.diagonal(), 1)
        return np.sqrt(squares) * errors.plant.root.diagonal() / self.spread

    def misfit(self, errors: SampleErrors) -> float:
        return float(self.misfits(errors).mean())

    def bare(self, plant: Plant) -> Plant:
        """The plant without its noise model, and within the rules."""
        return self.rules.imposed(plant._replace(K=np.zeros_like(plant.K), root=np.diag(self.spread)))

    def errors(self, plant: Plant) -> SampleErrors:
        objective = SampleObjective(self.record, spread=self.spread)
        return objective.errors(self.bare(plant).normalised(objective.span))

    def of(self, plant: Plant) -> float:
        return self.misfit(self.errors(plant))

    def imitating(self, plant: Plant) -> Simulation:
        """The same job, with that plant's simulation in place of the measured outputs."""
        errors, z = self.errors(plant), self.record.z.copy()
        z[:, self.record.inputs :] -= errors.e @ errors.plant.root.T
        return self.on(self.record.with_samples(z))

    def promise(self, order: int) -> Plant:
        """A quick fit of at most this order."""
        return self.race(list(self.study.starts(min(order, _GLANCE)))).plant

    def _part(self, order: int, work: float) -> Record:
        """As much of the record as `work` allows for one step by sections."""
        record, starts = self.record, len(self.record.edges) - 1
        signals = order * (record.inputs + 1 + (starts if starts <= _STARTS else 1)) + record.outputs
        return record.excerpt(max(int(work / (signals * (signals / 8 + 30))), 2000))

    def _descent(self, order: int, work: float) -> _Descent:
        """By sections, wherever they can keep the rules."""
        starts = len(self.record.edges) - 1
        if self.rules.integrators or starts > _STARTS:
            part = affordable(self.record, order, _DEARER * work)
            return partial(self._whole_form, SampleObjective(part, spread=self.spread))
        part = self._part(order, work)
        at_rest = self.at_rest and starts == 1 and part is self.record
        return partial(self._by_sections, OutputError(part, self.spread, self.freedom.feedthrough, at_rest))

    def _whole_form(self, objective: SampleObjective, plant: Plant, steps: int) -> SimulationFit:
        count = (plant.order + 1) * (self.record.inputs + self.record.outputs)
        fit = refine(objective, self.bare(plant), self.freedom, steps, _SLIGHT * objective.record.y.size / count)
        return SimulationFit(self.misfit(fit.errors), fit.plant)

    def _by_sections(self, objective: OutputError, plant: Plant, steps: int) -> SimulationFit:
        radius, count = self.rules.radius, plant.order * (1 + (m := self.record.outputs) * (m > 1))
        errors = refine(
            objective, Sections.of(plant, radius), Inside(radius), steps, 2 * _SLIGHT * objective.y.size / count
        ).errors
        return SimulationFit(errors.misfit, errors.as_plant())

    def refined(self, plant: Plant, steps: int) -> Plant:
        return self._descent(plant.order, _POLISH)(plant, steps).plant

    def _field(self, starts: list[Plant]) -> tuple[_Descent, list[SimulationFit]]:
        descend = self._descent(starts[0].order, _RACE)
        return descend, [descend(plant, 0) for plant in starts]

    def race(self, starts: list[Plant], rounds: _Rounds = _QUICK) -> SimulationFit:
        return _raced(*self._field(starts), rounds)

    def best(self, starts: list[Plant]) -> Plant:
        return self.refined(self.race(starts, _THOROUGH).plant, 5)

    def fit(self, plant: Plant) -> Refined[Any]:
        """A simulator as the free form's own optimum, from which its error bars follow."""
        objective = SampleObjective(
            affordable(self._part(plant.order, _POLISH), plant.order, _DEARER * _POLISH), spread=self.spread
        )
        return refine(objective, self.bare(plant), self.freedom, 0)

    def ladder(self, likeliest: Plant, score: Callable[[Plant], float]) -> list[tuple[Plant, float]]:
        """The simulator of each order with its score, upwards until more states no longer pay."""
        least, most = (
            max(self.rules.integrators, 1),
            max(likeliest.order, min(_GLANCE, len(self.study.states.singular_values))),
        )
        orders = [n for n in _RUNGS if least <= n <= most] or [least]
        fields = (self._field([*self.study.starts(n), *[likeliest] * (n == likeliest.order)]) for n in orders)
        found: list[tuple[Plant, float]] = []
        bar, above = Lazy(lambda: min(self.of(likeliest), 0.6)), next(fields)
        for _ in orders:
            (descend, field), above = above, next(fields, above)
            if _LEAP * min(one.misfit for one in above[1]) < min(one.misfit for one in field):
                continue
            misfit, plant = _raced(descend, field, _RUNG if field[0].plant.order <= _GLANCE else _QUICK)
            found.append((plant, score(plant)))
            best = min(range(len(found)), key=lambda k: found[k][1])
            # A plant of many modes gains little from each, so the climb goes on while most is unexplained.
            if plant.order >= _GLANCE - 2 and len(found) - best > 2 and misfit < 1.1 * bar.get():
                break
        best = min(range(len(found)), key=lambda k: found[k][1])
        polished = self.refined(found[best][0], 20)
        found[best] = min(found[best], (polished, score(polished)), key=lambda pair: pair[1])
        return found


def _raced(descend: _Descent, field: list[SimulationFit], rounds: _Rounds) -> SimulationFit:
    """In each round, so many of the best take so many steps. Starts that have met count as one."""
    for count, steps in rounds:
        field = sorted(field, key=lambda one: one.misfit)
        field = field[:1] + [one for ahead, one in pairwise(field) if one.misfit > (1 + _MET) * ahead.misfit]
        field = [descend(one.plant, steps) for one in field[:count]]
    return min(field, key=lambda one: one.misfit)
