"""Levenberg-Marquardt on a model's prediction errors, wherever those come from."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import Any, Generic, Protocol, TypeVar

import numpy as np

from statefit.basics.arrays import Array
from statefit.model.chart import Uncertainty
from statefit.numerics.linalg import merged, solve_upper
from statefit.starts.plant import Plant
from statefit.structures.statespace.coordinates import Coordinates, Freedom


class Errors(Protocol):
    """A plant's errors. `cost` is -2 log likelihood, or what stands in for it, up to a constant."""

    @property
    def plant(self) -> Plant: ...

    @property
    def cost(self) -> float: ...

    @property
    def reach(self) -> float:
        """The size of the state over that of the noise."""


E = TypeVar("E", bound=Errors)


class Objective(Protocol[E]):
    @property
    def span(self) -> int:
        """How many predictions an error in the state can affect."""

    def errors(self, plant: Plant, like: E | None = None) -> E:
        """The errors of a plant, weighed as `like` are."""

    def reweighed(self, errors: E) -> E:
        """The same errors, with the noise's covariance and the weights fitted to them."""

    def linearised(self, errors: E, coordinates: Coordinates) -> Array:
        """The triangle of [J r], where the whitened errors after a step are about r - J step."""

    def scores(self, errors: E, coordinates: Coordinates, R: Array, correlated: bool) -> Array:
        """A root of the covariance of the gradient J'r, given the triangle R of J."""


@dataclass(frozen=True)
class Refined(Generic[E]):
    objective: Objective[E]
    errors: E
    freedom: Freedom

    @property
    def plant(self) -> Plant:
        return self.errors.plant

    @property
    def cost(self) -> float:
        return self.errors.cost


def refine(
    objective: Objective[E],
    plant: Plant,
    freedom: Freedom,
    iterations: int = 30,
    tolerance: float = 0.02,
    keep_basis: bool = False,
    floor: float = np.inf,
) -> Refined[E]:
    """Descend from `plant` until the gain per parameter, in units of chi-squared, is below `tolerance`.

    A gain of 1 per parameter is the estimate's own statistical error, so 0.02 adds 1% to that error before
    the last step and next to nothing after it. A model that stays far above the `floor`, the cost of a perfect
    one, stops sooner: its own error then dwarfs the statistical one.
    """

    def tidy(plant: Plant) -> Plant:
        return plant if keep_basis else plant.normalised(objective.span)

    errors = objective.reweighed(objective.errors(tidy(plant)))
    damping = 1e-4
    unmet = not freedom.poles.met(plant.A)
    for _ in range(iterations):
        if not np.isfinite(errors.cost):
            break
        coordinates = Coordinates(errors.plant, freedom, errors.reach)
        R = objective.linearised(errors, coordinates)
        before = errors.cost
        enough = max(tolerance * coordinates.count, 0.003 * (before - floor))
        for _ in range(10):
            trial, promise = _trial(R, coordinates, damping)
            found = objective.errors(tidy(trial), errors) if trial else None
            if found and (found.cost < before or (unmet and np.isfinite(found.cost))):
                errors = objective.reweighed(found)
                kept = np.clip((before - found.cost) / (abs(promise) + 1e-300), 0, 1)
                if kept > 0.9 and damping <= 1e-4:  # the cost is quadratic here, so the step left next to nothing
                    enough *= 25
                damping *= max(0.1, 1 - (2 * kept - 1) ** 3)  # Nielsen (1999)
                break
            if promise < enough and not unmet:
                break
            # Go straight to a damping that matters: that of the weakest curvature along which we move.
            damping = max(4 * damping, 0.05 * promise / coordinates.last_length**2)
        if not unmet and (errors.cost >= before or max(before - errors.cost, promise) < enough):
            break
        unmet = False
    return Refined(objective, errors, freedom)


def _trial(R: Array, coordinates: Coordinates, damping: float) -> tuple[Plant | None, float]:
    """The plant after one damped step, and the fall in cost that the linearisation promises."""
    damped = merged(R, np.diag(np.append(np.sqrt(damping) * coordinates.metric, 0)))
    step = solve_upper(damped[:-1, :-1], damped[:-1, -1])
    step, plant = coordinates.take(step, damped[:-1, :-1])
    promise = np.square(R[:-1, -1]).sum() - np.square(R[:-1, -1] - R[:-1, :-1] @ step).sum()
    return plant, float(promise)


def uncertainty(fit: Refined[Any], correlated: bool = False, off_optimum: bool = False) -> Uncertainty:
    """The statistical error of a fit: H^-1 (the gradient's covariance) H^-1, where H = J'J.

    `correlated` says that the errors are not white, because the model lacks fit. `off_optimum` is for an estimate
    that is not the most likely one: its error is that of the most likely one plus the distance between the two,
    as these are uncorrelated (Hausman, 1978).
    """
    coordinates = Coordinates(fit.plant, replace(fit.freedom, dynamics=True, offsets=True), fit.errors.reach)
    whole = fit.objective.linearised(fit.errors, coordinates)
    R = whole[:-1, :-1]
    scores = fit.objective.scores(fit.errors, coordinates, R, correlated)
    return coordinates.uncertainty(R, np.vstack([scores, whole[:-1, -1] @ R]) if off_optimum else scores)
