"""Which numbers of a plant a refinement may move, and how a step in them is taken."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass, field
from functools import reduce

import numpy as np

from statefit.basics.arrays import Array
from statefit.model.chart import Chart, Matrices, Uncertainty
from statefit.numerics.linalg import cholesky, merged, solve_upper, triangle
from statefit.starts.plant import Plant
from statefit.structures.statespace.poles import PoleRules

_STIFF = 3e3  # the state over the noise, past which normal equations and a curved chart start to hurt


@dataclass(frozen=True)
class Freedom:
    """What may move. feedthrough: D. dynamics: A, B, C and D. noise: K. offsets: the constant terms."""

    feedthrough: bool
    dynamics: bool = True
    noise: bool = True
    offsets: bool = True
    poles: PoleRules = field(default_factory=PoleRules)


class Coordinates:
    """A Chart at one plant, in units of its noise, with the free entries of a step numbered.

    columns[i, j] is the parameter by which signal j of [V x, u, 1, whitened e] moves entry i of
    [x', whitened y], or -1.
    """

    def __init__(self, plant: Plant, freedom: Freedom, reach: float) -> None:
        self.plant, self.freedom, self.stiff = plant, freedom, reach > _STIFF
        self.white = plant.white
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
        self.last_length = 1.0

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
        self.last_length = float(np.linalg.norm(self.metric * step)) + 1e-150
        if not self.last_length < 1e8:
            return step, None
        rules, plant = self.freedom.poles, self._moved(step)
        if rules.any:
            for _ in range(12):
                excess, slopes = rules.violations(plant.A)
                if not abs(excess).max(initial=0) > 1e-14:
                    break
                along = self.across(slopes, R)
                step = step - solve_upper(R, np.linalg.lstsq(along.T, excess, rcond=1e-13)[0])
                if not abs(self.metric * step).max() < 1e8:
                    return step, None
                plant = self._moved(step)
            plant = rules.imposed(plant)
        return step, plant.with_stable_predictor() if self.freedom.noise else plant

    def across(self, slopes: Array, R: Array) -> Array:
        """Gradients with respect to A, (count, n, n), as columns in the coordinates R step."""
        full = np.zeros((len(slopes), *self.free.shape))
        full[:, : self.plant.order, : len(self.chart.V)] = slopes @ self.chart.V.T
        return solve_upper(R, full[:, self.free].T, transposed=True)

    def unshrunk(self, readings: float, starts: int = 0) -> float:
        """The factor by which a fit's errors fall short of the true ones, for its parameters and initial states."""
        return float(np.sqrt(readings / max(readings - self.count - starts, 0.1 * readings)))

    def factor(self, blocks: Iterable[Array]) -> Array:
        """The triangle of these blocks of rows of [J r], by normal equations where those are safe."""
        if self.stiff:
            return reduce(merged, map(triangle, blocks))
        return cholesky(reduce(np.add, (rows.T @ rows for rows in blocks)))

    def uncertainty(self, R: Array, scores: Array) -> Uncertainty:
        """The spread H^-1 scores' scores H^-1, where H = R'R.

        A slight damping takes out the directions that only change the state's basis.
        """
        weakest = 1e-3 + (0 if self.stiff else 1e-5 * np.linalg.norm(R, axis=0) / self.metric)
        damped = triangle(np.vstack([R, np.diag(weakest * self.metric)]))
        spread = solve_upper(damped, scores.T, transposed=True)
        spread = solve_upper(damped, R.T @ (R @ solve_upper(damped, spread)), transposed=True)
        if len(slopes := self.freedom.poles.violations(self.plant.A)[1]):
            fixed = np.linalg.qr(self.across(slopes, damped))[0]
            spread -= fixed @ (fixed.T @ spread)
        steps = self.matrix(solve_upper(damped, spread).T)
        return Uncertainty(self.chart, np.delete(steps, -1 - len(self.white), axis=-1))
