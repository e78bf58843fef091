"""One output's fitted explanation, and its disturbances as states, rows and notes."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import scipy.linalg as sla

from statefit.basics.arrays import Array
from statefit.data.info import DisturbanceRow
from statefit.likelihood.refine import refine
from statefit.model.disturbance import Disturbance
from statefit.numerics import tails as student
from statefit.structures.cycles.building import turning
from statefit.structures.disturbances.noise import Noise
from statefit.structures.process.explanation import Explanation, Limits
from statefit.structures.process.objective import OutputErrors, OutputObjective

_MEMORIES = 300  # in a record this many times as long as its noise remembers, the plain likelihood's bias is nothing


@dataclass(frozen=True)
class Found:
    """tails: the degrees of freedom of Student's t, where the objective's weights are those of heavy tails."""

    objective: OutputObjective
    limits: Limits
    plant: Explanation
    tails: float | None = None

    @cached_property
    def errors(self) -> OutputErrors:
        return self.objective.errors(self.plant)

    def on(self, objective: OutputObjective, clock: Array, stamps: Array) -> Found:
        """Refined on the same record's rows at their own `stamps`, from the even grid at `clock`."""
        jumps = np.searchsorted(stamps, clock[list(self.plant.jumps)] - 0.5)
        start = self.plant._replace(jumps=tuple(jumps.tolist()))
        return Found(objective, self.limits, refine(objective, start, self.limits, 30, 0.003).plant)

    def restricted(self) -> Found:
        """Refined by the restricted likelihood. Each slow regressor takes up some slow noise, so that the plain one
        finds the noise too quick, and with it the error bars too narrow."""
        if (1 - abs(self.plant.noise.roots[0]).max(initial=0)) * len(
            self.objective.y
        ) > _MEMORIES or not self.plant.noise.ar:
            return self
        objective = self.objective.restricted(self.errors, self.limits)
        return replace(self, plant=refine(objective, self.plant, self.limits, 10, 0.003).plant)

    def robust(self) -> Found:
        """Refined with large errors weighed down, if they have heavy tails."""
        objective, plant = self.objective, self.plant
        read, y = objective.unblind(plant.blind)[0], np.where(objective.read, objective.y, np.nan)
        found, e, weights = self, self.errors.e, np.ones(len(y))
        if not student.heavy_tailed(np.square(e[read]), 1):
            return self
        for _ in range(3):
            sizes = np.square(e[read])
            tails, scale = student.fitted(sizes, np.ones(len(sizes)))
            weights[read] = student.weights(sizes / scale, np.ones(len(sizes)), tails)
            weighted = objective.of(y, objective.u, weights)
            found = Found(weighted, self.limits, refine(weighted, found.plant, self.limits, 3).plant, tails)
            e = found.errors.e / np.sqrt(weights)
        return found

    @property
    def level(self) -> float:
        """The output for zero inputs, at the end of the record."""
        errors, objective = self.errors, self.objective
        level = float(errors.coefficients[-1, errors.rows.own])
        if not self.plant.noise.wanders:
            return level
        last = np.flatnonzero(objective.read)[-1]
        return level + float(objective.rest(errors)[last] - errors.e[last] * (1 - self.plant.noise.matrices()[1][0]))

    @cached_property
    def steps(self) -> Array:
        """What the jumps and loads add to the output."""
        rows = self.errors.rows
        return np.sum([self.objective.part(self.errors, at) for at in (rows.jumps, *rows.loads)], axis=0)

    @cached_property
    def events(self) -> Array:
        """The same with the tones and the trend."""
        rows = self.errors.rows
        return self.steps + self.objective.part(self.errors, slice(rows.tones.start, rows.trend.stop))

    @cached_property
    def lasting(self) -> OutputErrors:
        """The errors under the noise that a filter should expect. Steps will come again, at other times, so the
        level of an output that had them must be free to wander."""
        plant, objective = self.plant, self.objective
        if not (plant.jumps or plant.loads or self.tails):
            return self.errors
        y = np.where(objective.read, objective.rest(self.errors) + self.steps, np.nan)
        alone = objective.of(y, objective.u[:0])
        noise = plant.noise if plant.noise.wanders or not (plant.jumps or plant.loads) else Noise((), (1.0,), True)
        return refine(alone, Explanation(noise=noise, blind=plant.blind), Limits(alone.span), 12).errors

    def rows(self, output: str, scale: float, clock: Array) -> Iterator[DisturbanceRow]:
        """`scale` is the output's working unit, and `clock` each row's time in the user's samples."""
        errors, plant, rows, weights = self.errors, self.plant, self.errors.rows, self.errors.coefficients[0] * scale
        if plant.noise.ma:
            size = float(np.std(self.objective.rest(errors)[self.objective.read]) * abs(scale))
            yield DisturbanceRow("wander" if plant.noise.wanders else "noise", output, size)
        for tone, pair in zip(plant.waves, weights[rows.tones].reshape(-1, 2), strict=True):
            yield DisturbanceRow("tone", output, float(np.hypot(*pair)), period=2 * np.pi / tone)
        if plant.trends:
            yield DisturbanceRow("trend", output, float(weights[rows.trend.start]))
        for jump, weight in sorted(zip(plant.jumps, weights[rows.jumps].tolist(), strict=True)):
            yield DisturbanceRow("jump", output, -weight, round(clock[jump]))
        for load, at in sorted(zip(plant.loads, rows.loads, strict=True), key=lambda pair: pair[0]):
            added = self.objective.part(errors, at) * scale
            row = round(float(np.interp(load.time, self.objective.times, clock)))
            yield DisturbanceRow("load", output, float(added[-1] - added[0]), row)


def error_covariance(errors: list[OutputErrors]) -> Array:
    """That of the outputs' one-step errors, each pair's from the rows that both have."""
    e = np.array([one.e for one in errors])
    sizes, products = np.sqrt([one.variance for one in errors]), e @ e.T
    norms = np.sqrt(products.diagonal()) + 1e-300
    correlation = products / np.outer(norms, norms) * (1 - 1e-9)
    np.fill_diagonal(correlation, 1.0)
    return correlation * np.outer(sizes, sizes)


def _with_slope(F: Array, C: Array, K: Array, wanders: bool, rows: int) -> tuple[Array, Array, Array]:
    """The noise's states, with one more that raises its level. A filter follows that over about so many rows."""
    if not wanders:
        F, C, K = sla.block_diag(F, 1), np.append(C, 1), np.append(K, 4 / rows)
    level = sla.null_space(F - np.eye(len(F)), 1e-9)[:, -1]
    rising = sla.block_diag(F, 1)
    rising[:-1, -1] = level / (C @ level)
    gain = np.linalg.lstsq(np.column_stack([F - np.eye(len(F)), rising[:-1, -1]]), K)[0][-1]
    return rising, np.append(C, 0), np.append(K, gain / rows)


def disturbance_of(found: list[Found], lift: Array) -> tuple[Disturbance | None, Array, Array]:
    """The states of the noise, the trend and the tones, and the innovations' covariance, for the outputs `lift @ y`.

    An integrator's level and a wandering one are the same state. So last comes each output's gain into that.
    """
    blocks, outputs, gains, levels = [], [], [], np.zeros((len(lift), len(lift)))
    for i, one in enumerate(found):
        turns = [turning(np.array([min(w / (2 * np.pi), 0.5)]))[0] for w in one.plant.waves]
        # A real tone is never quite steady: this gain lets a filter follow it over about the record's length.
        parts = [(turn, np.eye(len(turn))[0], turn[:, 0] * 2 / len(one.errors.e)) for turn in turns]
        noise, seen, size = one.lasting.plant.noise, np.linalg.pinv(lift[:, [i]])[0], abs(lift[:, i]).max()
        F, K = noise.matrices()
        C = np.eye(1, len(F))[0]
        if noise.wanders and any(path.integrates for path in one.plant.paths):
            still = sla.null_space(F - np.eye(len(F)), 1e-9)[:, -1]
            walk, rest = still * K.sum() / still.sum(), sla.null_space(np.ones((1, len(F))))
            levels += walk[0] * np.outer(lift[:, i], seen)
            F, C, K = rest.T @ F @ rest, rest[0], rest.T @ (K - walk)
        if one.plant.trends:
            F, C, K = _with_slope(F, C, K, noise.wanders, len(one.errors.e))
        for A, reads, gain in [(F, C, K)] * bool(len(F)) + parts:
            blocks.append(A)
            outputs.append(np.outer(lift[:, i], reads) / size)
            gains.append(np.outer(gain, seen) * size)
    S = lift @ error_covariance([one.lasting for one in found]) @ lift.T
    return Disturbance(sla.block_diag(*blocks), np.hstack(outputs), np.vstack(gains)) if blocks else None, S, levels
