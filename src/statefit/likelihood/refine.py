"""The one refinement loop, Levenberg-Marquardt, and the error bars that follow from its last linearisation.

It knows a model only as a point. A Structure says how a point may move, and an Objective what its errors are.
"""

from __future__ import annotations

import math
from dataclasses import dataclass
from typing import Any, Generic, Protocol, TypeVar

import numpy as np

from statefit.basics.arrays import Array
from statefit.numerics.linalg import merged, solve_upper, triangle

_HOPE = 2.0  # k steps gain at most about this many times the root of k times what the first promises
_GOOD, _CORRECTIONS = 0.75, 3  # a step that gains less than this share of its promise is corrected, so many times


class Errors(Protocol):
    """The errors at a point. `cost` is -2 log likelihood, or what stands in for it, up to a constant."""

    @property
    def plant(self) -> Any:
        """The point."""

    @property
    def cost(self) -> float: ...


class Coordinates(Protocol):
    """The free parameters near one point."""

    @property
    def metric(self) -> Array:
        """For each parameter, the length of a unit step in it. Steps are damped by their length."""

    def take(self, step: Array, R: Array) -> tuple[Array, Any]:
        """The step, bent at the least cost |R change| to keep any constraints, and its end; None if it has none."""


class Structure(Protocol):
    """A family of points."""

    def coordinates(self, errors: Any) -> Coordinates:
        """The free parameters at the point that has these errors."""

    def tidy(self, plant: Any, objective: Any) -> Any:
        """The same model as the point that is best conditioned."""

    def admits(self, plant: Any) -> bool:
        """Whether a point keeps the constraints. From one that does not, the first step is taken at any cost."""


E = TypeVar("E", bound=Errors)


class Objective(Protocol[E]):
    def errors(self, plant: Any, like: E | None = None) -> E:
        """The errors at a point, weighed as `like` are."""

    def reweighed(self, errors: E) -> E:
        """The same errors, with the noise's covariance and the weights fitted to them."""

    def linearised(self, errors: E, coordinates: Any) -> Array:
        """The triangle of [J r], where the whitened errors after a step are about r - J step."""


class Scoring(Objective[E], Protocol[E]):
    """An objective that error bars can be had from."""

    def scores(self, errors: E, coordinates: Any, R: Array, correlated: bool) -> Array:
        """A root of the covariance of the gradient J'r, given the triangle R of J."""


@dataclass(frozen=True)
class Refined(Generic[E]):
    objective: Any
    errors: E
    structure: Any

    @property
    def plant(self) -> Any:
        return self.errors.plant

    @property
    def cost(self) -> float:
        return self.errors.cost


def refine(
    objective: Objective[E],
    plant: Any,
    structure: Structure,
    iterations: int = 30,
    tolerance: float = 0.02,
    floor: float = np.inf,
    rival: float = np.inf,
) -> Refined[E]:
    """Descend from `plant` until the gain per parameter, in units of chi-squared, is below `tolerance`.

    A gain of 1 per parameter is the estimate's own statistical error, so 0.02 adds 1% to that error before
    the last step and next to nothing after it. A model that stays far above the `floor`, the cost of a perfect
    one, stops sooner: its own error then dwarfs the statistical one. So does one that, by its last step or by the
    promise of the next, would not come down to a `rival` cost in the steps that are left.
    """

    errors = objective.reweighed(objective.errors(structure.tidy(plant, objective)))
    damping = 1e-4
    unmet = not structure.admits(plant)
    for left in range(iterations - 1, -1, -1):
        if not math.isfinite(errors.cost):
            break
        coordinates = structure.coordinates(errors)
        if not len(coordinates.metric):
            break
        R = objective.linearised(errors, coordinates)
        before = errors.cost
        enough = max(tolerance * len(coordinates.metric), 0.003 * (before - floor))
        if rival < before and before - _HOPE * math.sqrt(left + 1) * _most_gain(R) > rival and not unmet:
            break
        for _ in range(10):
            trial, promise, length, step, curved = _trial(R, coordinates, damping)
            found = objective.errors(structure.tidy(trial, objective), errors) if trial is not None else None
            if found and promise > enough and getattr(coordinates, "tangent", None):
                found = _corrected(objective, coordinates, step, curved, found, before - _GOOD * promise)
            if found and (found.cost < before or (unmet and np.isfinite(found.cost))):
                errors = objective.reweighed(found)
                kept = min(max((before - found.cost) / (abs(promise) + 1e-300), 0), 1)
                if kept > 0.9 and damping <= 1e-4:  # the cost is quadratic here, so the step left next to nothing
                    enough *= 25
                damping *= max(0.1, 1 - (2 * kept - 1) ** 3)  # Nielsen (1999)
                break
            if promise < enough and not unmet:
                break
            # Go straight to a damping that matters: that of the weakest curvature along which we move.
            damping = max(4 * damping, 0.3 * promise / length**2)
        if not unmet and (errors.cost >= before or max(before - errors.cost, promise) < enough):
            break
        if not unmet and errors.cost - left * (before - errors.cost) > rival:
            break
        unmet = False
    return Refined(objective, errors, structure)


def _most_gain(R: Array) -> float:
    """The fall in cost that an undamped step promises, once the noise has been fitted to the errors that it leaves."""
    whole = float(R[:, -1] @ R[:, -1]) + 1e-300
    return whole * math.log(whole / (R[-1, -1] ** 2 + 1e-300))


def _trial(R: Array, coordinates: Coordinates, damping: float) -> tuple[Any, float, float, Array, Array]:
    """The point after one damped step, the fall in cost that the linearisation promises, the step's length, the step,
    and the damped triangle."""
    metric, J, r, curbs = coordinates.metric, R[:-1, :-1], R[:-1, -1], np.zeros(R.shape, order="F")
    curbs.T.reshape(-1)[: -1 : len(R) + 1] = math.sqrt(damping) * metric
    damped = merged(R, curbs)
    step = solve_upper(curved := damped[:-1, :-1], damped[:-1, -1])
    length = math.sqrt((scaled := metric * step) @ scaled) + 1e-150
    step, plant = coordinates.take(step, curved) if length < 1e8 else (step, None)
    change = J @ step
    return plant, float(change @ (2 * r - change)), length, step, curved


def _corrected(objective: Objective[E], coordinates: Any, step: Array, curved: Array, found: E, goal: float) -> E:
    """The errors after a step that is bent back into the cost's valley, until they reach the `goal` or stop falling.

    A straight step leaves a valley that curves. The errors `found` after it show by how much, and the same damped
    triangle, `curved`, gives the way back: a second-order correction. It pays where a linearisation costs many times
    what the errors do, and such coordinates keep a `tangent` that tells what it left `unforeseen`.
    """
    taken = step
    for _ in range(_CORRECTIONS):
        if not goal < found.cost < np.inf:
            break
        pull = solve_upper(curved, coordinates.tangent.unforeseen(found, taken), transposed=True)
        taken, point = coordinates.take(step + solve_upper(curved, pull), curved)
        if point is None or not (other := objective.errors(point)).cost < found.cost:
            break
        found = other
    return found


def linearisation(
    fit: Refined[Any], coordinates: Coordinates, correlated: bool = False, off_optimum: bool = False
) -> tuple[Array, Array]:
    """The triangle R of the Jacobian J, and a root of the covariance of the gradient J'r.

    `correlated` says that the errors are not white, because the model lacks fit. `off_optimum` is for an estimate
    that is not the most likely one: its error is that of the most likely one plus the distance between the two,
    as these are uncorrelated (Hausman, 1978).
    """
    objective: Scoring[Any] = fit.objective
    whole = objective.linearised(fit.errors, coordinates)
    R = whole[:-1, :-1]
    scores = objective.scores(fit.errors, coordinates, R, correlated)
    return R, np.vstack([scores, whole[:-1, -1] @ R]) if off_optimum else scores


def sandwich(R: Array, scores: Array, floor: Array, held: Array | None = None) -> Array:
    """A fit's error, H^-1 scores' scores H^-1 with H = R'R, as rows that each take a standard normal number.

    floor: for each parameter, the curvature below which a direction changes nothing and gets no error.
    held: the gradients, as rows, of the constraints that hold exactly.
    """
    damped = triangle(np.vstack([R, np.diag(floor)]))
    spread = solve_upper(damped, scores.T, transposed=True)
    spread = solve_upper(damped, R.T @ (R @ solve_upper(damped, spread)), transposed=True)
    if held is not None and len(held):
        fixed = np.linalg.qr(solve_upper(damped, held.T, transposed=True))[0]
        spread -= fixed @ (fixed.T @ spread)
    return solve_upper(damped, spread).T
