"""Prediction errors on the samples themselves: for gaps, heavy tails, long memory and simulation error."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from statefit.basics.arrays import Array
from statefit.data.record import Record
from statefit.likelihood.entries import Entries, batch_gradients, unshrunk
from statefit.numerics import tails as student
from statefit.numerics.linalg import cholesky, log_det, solve_upper, triangle
from statefit.starts.plant import Plant
from statefit.summary.windows import FLOOR


@dataclass(frozen=True)
class SampleErrors:
    """e: whitened errors (time, outputs). sizes, counts: each row's squared size and number of readings.
    expected: what e'e should be. starts: each experiment's initial state. tails: degrees of freedom, if any."""

    plant: Plant
    cost: float
    reach: float
    e: Array
    sizes: Array
    counts: Array
    expected: Array
    starts: Array
    tails: float | None

    @property
    def weights(self) -> Array:
        return np.empty(0) if self.tails is None else student.weights(self.sizes, self.counts, self.tails)


class SampleObjective:
    """The Kalman filter's likelihood, with an initial state for each experiment. Inputs must have no gaps.

    robust: let the errors have Student's t law where they have heavy tails.
    spread: for simulation error, each output's size. The errors are then weighed output by output, so that the
        mean of their root mean squares over `spread` is least; their correlation is no help to a simulation.

    Across a gap the derivative of the filter's extra gain is left out of the Jacobian. The Jacobian still
    depends on the past alone, so the estimate stays consistent.
    """

    def __init__(self, record: Record, robust: bool = False, spread: Array | None = None) -> None:
        self.record, self.robust, self.spread = record, robust, spread
        self.z, self.edges = np.array(record.z, order="C", copy=None), record.edges.astype(np.int64)
        self.span = min(int(np.diff(self.edges).max()), 256)
        self.size = np.nan_to_num(record.y[:: len(record) // 1000 | 1]).std(axis=0)

    def _sweep(
        self,
        task: int,
        plant: Plant,
        starts: Array,
        weights: Array,
        out: Array,
        coordinates: Entries | None = None,
        expected: Array | None = None,
    ) -> Iterator[tuple[int, float]]:
        """Runs the kernel as often as it takes `out` to hold the record, yielding the rows done and the log det."""
        from statefit.numerics.kernels.sweep import JACOBIAN, sweep

        A, B, C, D, K, root = plant
        (n, m), total = K.shape, len(self.z)
        V, columns = np.zeros((0, n)), np.zeros((n + m, 0), np.int64)
        if coordinates:
            V, columns = coordinates.chart.V, coordinates.columns
            columns = columns if coordinates.noise else columns[:, :-m].copy()
        noise = np.zeros((m + n, m + n))
        noise[:m, :m], noise[:m, m:] = root.T, (K @ root).T
        system = np.concatenate([np.concatenate([C, A]), np.concatenate([D, B])], axis=1).T
        invariant = not (self.record.gappy and K.any())
        matrices = [np.array(M, order="C") for M in (system, noise, plant.white @ C, plant.F.T if invariant else A)]
        derivatives = np.zeros((n, m * (columns.shape[1] + 1) if invariant else out.shape[1]))
        carried = np.zeros(n), np.zeros((n, n)), derivatives, np.zeros((n, out.shape[1]))
        expected = np.zeros((m, m)) if expected is None else expected
        block = len(out) // m if task == JACOBIAN else total
        for first in range(0, total, block):
            last = min(first + block, total)
            where = (self.z, self.edges, starts, weights, first, last)
            arguments: list[Any] = [*matrices, invariant, *where, *carried, V, columns, out, expected]
            yield last - first, sweep(task, *arguments)

    def errors(self, plant: Plant, like: SampleErrors | None = None, tails: float | None = None) -> SampleErrors:
        from statefit.numerics.kernels.sweep import STARTS

        starts = np.zeros((len(self.edges) - 1, plant.order))
        weights = like.weights if like else np.empty(0)
        next(self._sweep(STARTS, plant, starts, weights, np.zeros((1, plant.order + 1))))
        return self._from(plant, starts, like.tails if like else tails)

    def _from(self, plant: Plant, starts: Array, tails: float | None) -> SampleErrors:
        from statefit.numerics.kernels.sweep import ERRORS

        m = len(plant.C)
        out, expected = np.empty((len(self.z), m + 2)), np.zeros((m, m))
        _, spread = next(self._sweep(ERRORS, plant, starts, np.empty(0), out, expected=expected))
        sizes, counts = out[:, m].copy(), out[:, m + 1].copy()
        cost = spread + student.deviance(sizes, counts, tails)
        reach = float(np.linalg.norm(plant.white * self.size))
        cost = cost if np.isfinite(cost) else np.inf
        return SampleErrors(plant, cost, reach, out[:, :m], sizes, counts, expected, starts, tails)

    def reweighed(self, errors: SampleErrors) -> SampleErrors:
        if not np.isfinite(errors.cost):
            return errors
        plant, e, tails = errors.plant, errors.e, errors.tails
        m, weighted = e.shape[1], e
        if self.robust and (tails or student.heavy_tailed(errors.sizes[errors.counts > 0], m)):
            tails, scale = student.fitted(errors.sizes, errors.counts)
            weights = student.weights(errors.sizes / scale, errors.counts, tails)
            weighted = e * (weights * scale * errors.counts.sum() / (weights @ errors.sizes))[:, None]
        change = solve_upper(cholesky(errors.expected), cholesky(weighted.T @ e).T)
        root = plant.root @ change
        S = root @ root.T + FLOOR**2 * np.eye(m)
        if self.spread is not None:
            relative = np.sqrt(S.diagonal()) / self.spread
            S = np.diag(relative * relative.mean() * self.spread**2)
        other = plant._replace(root=cholesky(S).T)
        if self.record.gappy:
            return self._from(other, errors.starts, tails)
        e = e @ (other.white @ plant.root).T  # without gaps, the gain is the same whatever the covariance
        sizes, reach = np.einsum("ta,ta->t", e, e), float(np.linalg.norm(other.white * self.size))
        cost = len(e) * log_det(other.root) + student.deviance(sizes, errors.counts, tails)
        return replace(errors, plant=other, cost=cost, reach=reach, e=e, sizes=sizes, tails=tails)

    def rows(self, errors: SampleErrors, coordinates: Entries, block: int | None = None) -> Iterator[Array]:
        """The rows of [J r], `block` samples at a time. Each array is overwritten by the next."""
        from statefit.numerics.kernels.sweep import JACOBIAN

        n, m = errors.plant.K.shape
        block = block or max(2**16 // (m * coordinates.count), 4 * coordinates.count // m, 1)
        out = np.empty((min(block, len(self.z)) * m, n + coordinates.count + 1))
        for done, _ in self._sweep(JACOBIAN, errors.plant, errors.starts, errors.weights, out, coordinates):
            yield out[: done * m, n:]

    def linearised(self, errors: SampleErrors, coordinates: Entries) -> Array:
        return coordinates.factor(self.rows(errors, coordinates))

    def scores(self, errors: SampleErrors, coordinates: Entries, R: Array, correlated: bool) -> Array:
        if correlated or errors.tails:
            # Batches of correlated errors must be few enough to be long, and many enough to average.
            R = self.gradients(errors, coordinates, 30 if correlated else 1000)
        return R[R.any(axis=1)] * unshrunk(errors.counts.sum(), coordinates.count + errors.starts.size)

    def gradients(self, errors: SampleErrors, coordinates: Entries, batches: int) -> Array:
        """The triangle of the gradients of consecutive batches of samples: the filling of the sandwich."""
        gradients = batch_gradients(self.rows(errors, coordinates), len(errors.e), batches, errors.e.shape[1])
        if errors.tails:
            # The weights fall as the errors grow, so the cost is less curved than the weighted Jacobian says.
            seen = errors.counts > 0
            weights, sizes = errors.weights[seen], errors.sizes[seen]
            slopes = weights * (1 - 2 * sizes / (errors.counts[seen] * (errors.tails + sizes)))
            gradients *= weights.sum() / max(slopes.sum(), 0.2 * weights.sum())
        return triangle(gradients)
