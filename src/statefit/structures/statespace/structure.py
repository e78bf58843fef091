"""The free state-space form as a Structure: which numbers may move, and how a step in them is taken."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from functools import reduce
from typing import Any

import numpy as np

from statefit.basics.arrays import Array
from statefit.likelihood.refine import Refined, linearisation, sandwich
from statefit.model.chart import Chart, Matrices, Uncertainty
from statefit.numerics.linalg import cholesky, merged, solve_upper, triangle
from statefit.starts.plant import Plant
from statefit.structures.statespace.poles import PoleRules

_STIFF = 3e3  # the state over the noise, past which normal equations and a curved chart start to hurt


@dataclass(frozen=True)
class Freedom:
    """What may move. feedthrough: D. dynamics: A, B, C and D. noise: K. offsets: the constant terms.

    keep_basis: leave the state as it is, rather than keep it well scaled.
    """

    feedthrough: bool
    dynamics: bool = True
    noise: bool = True
    offsets: bool = True
    poles: PoleRules = field(default_factory=PoleRules)
    keep_basis: bool = False

    def coordinates(self, errors: Any) -> ChartCoordinates:
        return ChartCoordinates(errors.plant, self, errors.reach)

    def tidy(self, plant: Plant, objective: Any) -> Plant:
        return plant if self.keep_basis else plant.normalised(objective.span)

    def admits(self, plant: Plant) -> bool:
        return self.poles.met(plant.A)


class ChartCoordinates:
    """A Chart at one plant, in units of its noise, with the free entries of a step numbered.

    columns[i, j] is the parameter by which signal j of [V x, u, 1, whitened e] moves entry i of
    [x', whitened y], or -1.
    """

    def __init__(self, plant: Plant, freedom: Freedom, reach: float) -> None:
        self.plant, self.freedom, self.stiff = plant, freedom, reach > _STIFF
        self.white, self.noise = plant.white, freedom.noise
        (m, n), p = plant.D.shape[:1] + plant.A.shape[:1], plant.D.shape[1] - 1
        left, sizes, right = np.linalg.svd(self.white @ plant.C)
        q = len(sizes)
        V, T = right[:q], np.zeros((q, m))
        if self.stiff:
            firm = sizes > 1e-3 * sizes[0]
            T[firm] = (left[:, :q][:, firm] / sizes[firm]).T @ self.white
        elif 1 < m < n:
            spare = np.cos(np.arange(n) ** 2 + 1.0) @ right[q:].T @ right[q:]
            V, T, q = np.vstack([V, spare / np.linalg.norm(spare)]), np.zeros((q + 1, m)), q + 1
        self.chart = Chart(np.ascontiguousarray(V), T)

        free = np.zeros((n + m, q + p + 1 + m), bool)
        free[:, : q + p] = freedom.dynamics
        free[n:, q : q + p] &= freedom.feedthrough
        free[n:, :q] &= m > 1
        free[:, q + p] = freedom.offsets
        free[:n, -m:] = freedom.noise
        self.free, self.count = free, int(free.sum())
        self.columns = np.where(free, free.cumsum().reshape(free.shape) - 1, -1)
        # The errors are linear in B, D and the offsets, so those need next to no damping.
        metric = np.ones(free.shape)
        metric[:, q : q + p + 1] = 1e-3
        self.metric = metric[free]

    def matrix(self, step: Array) -> Array:
        """Steps in the free parameters as steps of the chart, in the record's units."""
        n, m = self.plant.K.shape
        full = np.zeros((*step.shape[:-1], *self.free.shape))
        full[..., self.free] = step
        full[..., n:, :] = self.plant.root @ full[..., n:, :]
        full[..., -m:] = full[..., -m:] @ self.white
        return full

    def _moved(self, step: Array) -> Plant:
        return Plant(*self.chart.move(Matrices(*self.plant[:5]), self.matrix(step)), self.plant.root)

    def take(self, step: Array, R: Array) -> tuple[Array, Plant | None]:
        """The step, bent to keep the rules on poles at the least cost |R change|, and where it leads."""
        rules, plant = self.freedom.poles, self._moved(step)
        if rules.any:
            for _ in range(12):
                excess, slopes = rules.violations(plant.A)
                if not abs(excess).max(initial=0) > 1e-14:
                    break
                along = solve_upper(R, self.across(slopes).T, transposed=True)
                step = step - solve_upper(R, np.linalg.lstsq(along.T, excess, rcond=1e-13)[0])
                if not abs(self.metric * step).max() < 1e8:
                    return step, None
                plant = self._moved(step)
            plant = rules.imposed(plant)
        return step, plant.with_stable_predictor() if self.freedom.noise else plant

    def across(self, slopes: Array) -> Array:
        """Gradients with respect to A, (count, n, n), as rows in the free parameters."""
        full = np.zeros((len(slopes), *self.free.shape))
        full[:, : self.plant.order, : len(self.chart.V)] = slopes @ self.chart.V.T
        return full[:, self.free]

    def factor(self, blocks: Iterable[Array]) -> Array:
        """The triangle of these blocks of rows of [J r], by normal equations where those are safe."""
        if self.stiff:
            return reduce(merged, map(triangle, blocks))
        return cholesky(reduce(np.add, (rows.T @ rows for rows in blocks)))


def uncertainty(fit: Refined[Any], correlated: bool = False, off_optimum: bool = False) -> Uncertainty:
    """A fit's error bars. A slight damping takes out the directions that only change the state's basis."""
    coordinates = replace(fit.structure, dynamics=True, offsets=True).coordinates(fit.errors)
    R, scores = linearisation(fit, coordinates, correlated, off_optimum)
    floor = 1e-3 * coordinates.metric + (0 if coordinates.stiff else 1e-5 * np.linalg.norm(R, axis=0))
    held = coordinates.across(fit.structure.poles.violations(fit.plant.A)[1])
    steps = coordinates.matrix(sandwich(R, scores, floor, held))
    return Uncertainty(coordinates.chart, np.delete(steps, -1 - len(coordinates.white), axis=-1))
