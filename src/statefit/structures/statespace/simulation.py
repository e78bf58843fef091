"""Fitting for simulation, where no model of the order at hand explains the data.

One-step prediction then spends scarce states on the noise and on the fastest wiggles, and may even call a stable
plant unstable. The simulation error has many local minima, so it is refined from several starts.
"""

from __future__ import annotations

from copy import copy
from dataclasses import replace
from typing import Any

import numpy as np

from statefit.cleaning.study import Study
from statefit.data.record import Record
from statefit.likelihood.refine import Refined, refine
from statefit.likelihood.sample_errors import SampleErrors, SampleObjective
from statefit.numerics.correlation import correlation_time
from statefit.numerics.response import spectral_radius
from statefit.starts.plant import Plant
from statefit.structures.statespace.maximum import affordable, work_per_sample
from statefit.structures.statespace.poles import PoleRules
from statefit.structures.statespace.structure import Freedom

_FOLLOWS = 0.7  # a misfit that no stable model of an unstable plant reaches: it explains half the variance
_RUNGS = (1, 2, 3, 4, 5, 6, 8, 10, 12, 16, 20, 26, 32, 40, 50, 60)  # the orders that are tried


def plainly_stable(slow: float, samples: float) -> bool:
    """Whether a pole this size is too far inside the circle for an integrator (Dickey and Fuller's 0.1% point)."""
    return (1 - slow) * samples > 30


def largest_pole(slow: float, samples: float) -> float:
    """How large a model's poles may be, given the long regression's slowest.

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
    """

    def __init__(self, study: Study, freedom: Freedom, growth: float | None = None) -> None:
        assert study.record is not None
        self.study, self.growth, record, slow = study, growth, study.record, study.slowest
        self.plainly_stable = not growth and plainly_stable(slow, len(record))
        self.horizon, radius = None, largest_pole(slow, len(record))
        if growth:
            self.horizon, radius = max(int(8 / np.log(growth)), 20), growth**1.5
            record = record.in_pieces(self.horizon)
        self.rules = PoleRules(freedom.poles.integrators, min(radius, freedom.poles.radius))
        self.freedom = replace(freedom, noise=False, poles=self.rules)
        self.record, self.spread = record, np.nanstd(record.y, axis=0)

    @classmethod
    def suited(cls, study: Study, freedom: Freedom, likeliest: Plant, lacks_fit: bool) -> Simulation:
        """For an unstable plant only if no stable one comes close: a poor input also gives unstable regressions."""
        whole = cls(study, freedom)
        growth = max(study.slowest, spectral_radius(likeliest.A) * study.feedback)
        if not grows(growth, whole.record) or freedom.poles.radius < 1:
            return whole
        pieces, starts = cls(study, freedom, growth), list(study.starts(min(likeliest.order, 8)))
        if lacks_fit and whole.of(whole.race(starts, 6e8).plant) < _FOLLOWS:
            # A plant that is not linear can look unstable from one sample to the next.
            return cls(study, replace(freedom, poles=replace(freedom.poles, radius=1 - 10 / len(whole.record))))
        growing, settling = (job.of(job.race(starts, 6e8).plant) for job in (pieces, whole.on(pieces.record)))
        return pieces if growing < 0.85 * settling else whole

    def on(self, record: Record) -> Simulation:
        """The same job on other rows."""
        other = copy(self)
        other.record = record
        return other

    def objective(self, order: int, work: float) -> SampleObjective:
        return SampleObjective(affordable(self.record, order, work), spread=self.spread)

    def misfit(self, errors: SampleErrors) -> float:
        """The root mean square error over the spread, averaged over the outputs."""
        if not np.isfinite(errors.cost):
            return np.inf
        squares = np.square(errors.e).sum(axis=0) / np.maximum(errors.expected.diagonal(), 1)
        return float((np.sqrt(squares) * errors.plant.root.diagonal() / self.spread).mean())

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

    def promise(self, order: int) -> float:
        """The misfit of a quick fit of at most this order."""
        return self.of(self.race(list(self.study.starts(min(order, 4))), 3e8).plant)

    def refined(self, objective: SampleObjective, plant: Plant, steps: int) -> Refined[Any]:
        # These errors are far from white, so a gain that is large in chi-squared can still be nothing.
        count = (plant.order + 1) * (self.record.inputs + self.record.outputs)
        return refine(objective, plant, self.freedom, steps, max(0.1, 2e-4 * objective.record.y.size / count))

    def race(self, starts: list[Plant], work: float) -> Refined[Any]:
        """Refine all starts a little and the best two further, on as much of the record as `work` allows."""
        order = starts[0].order
        objective = self.objective(order, work / 40)
        field = [refine(objective, self.bare(plant), self.freedom, 0) for plant in starts]
        step = len(objective.record) * work_per_sample(self.record, order) + 1e7
        steps = int(np.clip(work / step, 12 if step < 5e8 else 4, 300))
        for count in (len(field), 2) if steps > 60 else (2 + (steps > 20),):
            field = sorted(field, key=lambda fit: self.misfit(fit.errors))[:count]
            field = [self.refined(objective, fit.plant, steps // (2 * count)) for fit in field]
        return min(field, key=lambda fit: self.misfit(fit.errors))

    def best(self, starts: list[Plant]) -> Refined[Any]:
        winner = self.race(starts, 8e9).plant
        return self.refined(self.objective(winner.order, 1e10), winner, 10)

    def ladder(self, likeliest: Plant) -> tuple[Plant, dict[int, float]]:
        """The start of the order past which more states no longer pay, and each order's score.

        The score is the log of the misfit, plus what its parameters gain by chance from errors that are
        correlated in time, plus a percent for each state.
        """
        record, least = self.record, max(self.rules.integrators, 1)
        scores, plants = {}, {}
        for order in (n for n in _RUNGS if least <= n <= max(likeliest.order, least)):
            starts = [*self.study.starts(order), *([likeliest] if order == likeliest.order else [])]
            plants[order] = self.race(starts, 6e8).plant
            errors = self.errors(plants[order])
            chance = order * (record.inputs + record.outputs) * correlation_time(errors.e) / errors.counts.sum()
            scores[order] = np.log(self.misfit(errors) + 1e-12) + min(chance, 0.05 * order) + 0.01 * order
            best = min(scores, key=scores.__getitem__)
            least_misfit = np.exp(scores[best] - 0.01 * order - 0.1)
            # A plant of many modes gains little from each, so the climb goes on while most is unexplained.
            if sum(n > best for n in scores) >= 3 - (best > 12) and least_misfit < min(self.of(likeliest), 0.6):
                break
        return plants[best], scores
