"""Expectation-maximisation (Shumway and Stoffer, 1982; Ghahramani and Hinton, 1996), in square-root form."""

from __future__ import annotations

from dataclasses import dataclass, field, replace
from itertools import pairwise
from typing import Any, ClassVar

import numpy as np

from statefit.basics.arrays import Array
from statefit.basics.errors import whole_number
from statefit.data.info import Info, Note
from statefit.data.options import Traits
from statefit.data.record import Record
from statefit.methods.method import Method
from statefit.model.filters.covariances import separate
from statefit.model.filters.setup import separate_noise, spread
from statefit.model.system import System
from statefit.numerics.kalman import Belief, EstimatedRows, Filter, FilterPlant, Signals, inputs_imputed
from statefit.numerics.linalg import triangle, triangular
from statefit.starts.plant import Estimate
from statefit.structures.statespace.problem import Problem


@dataclass(frozen=True)
class EM(Method):
    """Maximum likelihood with separate process and sensor noise, by smoothing and regressing in turn.

    It takes gaps and many short experiments exactly, and its likelihood never falls, but it converges more
    slowly than "pem". `model.info.history` holds the log-likelihood after each iteration, up to a constant.

    start: a Model to start from, in place of the subspace fit.
    iterations: the most to run.
    tolerance: stop once an iteration gains less than this much log-likelihood per reading.
    """

    name: ClassVar[str] = "em"
    traits: ClassVar[Traits] = Traits(mends=True)
    start: Any = field(default=None, repr=False)
    iterations: int = 200
    tolerance: float = 1e-6

    def __post_init__(self) -> None:
        whole_number("iterations", self.iterations)
        if not self.tolerance >= 0:
            raise ValueError(f"tolerance must be 0 or more, not {self.tolerance!r}.")
        if not isinstance(self.start, System | None):
            raise ValueError(f"start must be a Model, not a {type(self.start).__name__}.")

    def estimate(self, problem: Problem) -> Estimate:
        record = problem.record
        whole = Signals(np.array(record.y, order="C"), *inputs_imputed(np.array(record.u, order="C")))
        experiments = [whole.rows(slice(*edges)) for edges in pairwise(record.edges)]
        best = _with_noise(problem.given_start or problem.start(), record)
        plant = _plant(best)
        _, moments, firsts = _expect(plant, plant.diffuse, experiments)
        start, enough = _pooled(firsts), self.tolerance * np.isfinite(record.y).sum()
        history: list[float] = []
        for _ in range(self.iterations):
            trial = _maximise(moments, len(best.A), record, problem.feedthrough)
            likelihood, moments, firsts = _expect(_plant(trial), start, experiments)
            gain = likelihood - history[-1] if history else np.inf
            if gain >= 0:  # only rounding can make it fall, as on data with no noise
                best = trial
                history.append(likelihood)
            if not gain > enough:
                return replace(best, history=tuple(history))
            # With few experiments the spread of their first states would creep to zero, and never converge.
            pooled = _pooled(firsts)
            start = pooled if len(firsts) > 2 * len(best.A) else start._replace(mean=pooled.mean)
        if gain * self.iterations < 1:  # a slow approach has about this much left, which is within the noise
            return replace(best, history=tuple(history))
        message = (
            f"EM was still gaining {gain:.2g} in log-likelihood per iteration after {self.iterations}. "
            'Allow more, by EM(iterations=...), or use method="pem".'
        )
        return replace(best, history=tuple(history), notes=(Note("not-converged", message),))


def _with_noise(start: Estimate, record: Record) -> Estimate:
    """The start, with Q and R. Every state gets some noise: EM cannot move a row of A that has none."""
    if start.Q is None and start.S is not None and start.S.any():
        info = Info(samples=len(record))
        Q, R = separate(System(start.A, None, start.C, K=start.K, innovation_covariance=start.S, info=info))
        return replace(start, Q=Q, R=R)
    if start.Q is None or start.R is None or not start.R.any():
        steps = spread(np.diff(record.y, axis=0))
        start = replace(start, Q=0 * start.A, R=np.diag(np.where(steps > 0, steps, 1.0) ** 2 / 2))
    scale = _plant(start).scale[: len(start.A)]
    if np.linalg.matrix_rank(start.Q / np.outer(scale, scale), 1e-9) == len(scale):
        return start
    return replace(start, Q=start.Q + np.diag(0.1 * scale**2))


def _plant(model: Estimate) -> FilterPlant:
    assert model.Q is not None and model.R is not None
    (m, n), Q, R = model.C.shape, model.Q, model.R
    constants = np.zeros(m + n)
    constants[:m], constants[m:] = (0 if part is None else part for part in (model.offset, model.drift))
    size = np.sqrt(abs(np.diag(R + model.C @ Q @ model.C.T)))
    return FilterPlant.of(model.A, model.B, model.C, model.D, constants, separate_noise(Q, R), size)


def _expect(plant: FilterPlant, start: Belief, experiments: list[Signals]) -> tuple[float, Array, list[Belief]]:
    """The log-likelihood, a root of the expected sum of squares of (x, u, 1, y, x'), and the first states."""
    n, likelihood, firsts = plant.order, 0.0, []
    pending: list[Array] = []
    held = 0
    for signals in experiments:
        run, following = Filter(plant, start, signals.input_std.shape[1]), None
        for block in run.smoothed(signals):
            following = run.belief.mean if following is None else following
            pending.append(_rows(plant, block, signals.rows(block.rows), following))
            following, held = block.mean[0, :n], held + pending[-1].size
            if held > 2**20:
                pending, held = [_reduced(plant, pending)], 0
        firsts.append(block.first(n))
        likelihood += run.likelihood
    return likelihood, _reduced(plant, pending), firsts


def _rows(plant: FilterPlant, block: EstimatedRows, signals: Signals, following: Array) -> Array:
    """Rows whose sum of squares is the block's expected one: the means, then the roots of their errors.

    A missing reading is NaN in every row that belongs to its sample.
    """
    n, q, (count, m), ones = plant.order, block.mean.shape[1], signals.y.shape, len(plant.W) - 1
    roots = block.roots * np.sqrt(np.bincount(block.entry))[:, None, None]
    errors, missing = roots.reshape(-1, n + q), np.isnan(signals.y)
    if gappy := missing.any():
        readings = np.empty((len(roots), m))
        readings[block.entry] = np.where(missing, np.nan, 0.0)
    else:
        errors = triangle(errors)
    rows = np.zeros((count + len(errors), ones + 1 + m + n), order="F")
    rows[:count, n:ones], rows[:count, ones], rows[:count, ones + 1 : -n] = signals.u, 1.0, signals.y
    rows[:count, :q], rows[: count - 1, -n:], rows[count - 1, -n:] = block.mean, block.mean[1:, :n], following
    rows[count:, :q], rows[count:, -n:] = errors[:, n:], errors[:, :n]
    if gappy:
        rows[count:, ones + 1 : -n] = readings.repeat(n + q, axis=0)
    return rows


def _reduced(plant: FilterPlant, pending: list[Array]) -> Array:
    """The triangle of these rows, once each missing reading is replaced by its law given those present."""
    rows, k = np.concatenate(pending), len(plant.W)
    m = len(plant.noise) - plant.order
    missing = np.isnan(rows[:, k : k + m])
    if not missing.any():
        return triangle(rows)
    inverse = np.linalg.inv(plant.noise[:m, :m])
    precision, gappy, extra = inverse @ inverse.T, np.flatnonzero(missing.any(axis=1)), []
    keys = np.packbits(np.ascontiguousarray(missing[gappy]), axis=1)
    group = np.unique(keys.view(f"V{keys.shape[1]}")[:, 0], return_inverse=True)[1]
    for members in np.split(gappy[group.argsort()], np.bincount(group).cumsum()[:-1]):
        part, lost = rows[members], np.flatnonzero(missing[members[0]])
        expected = part[:, :k] @ plant.W[:, :m]
        error = np.nan_to_num(part[:, k : k + m] - expected)
        root = np.linalg.inv(triangle(inverse[lost].T)).T
        rows[members[:, None], k + lost] = expected[:, lost] - error @ precision[:, lost] @ root.T @ root
        extra.append(np.zeros((len(lost), rows.shape[1])))
        extra[-1][:, k + lost] = np.sqrt(part[:, k - 1].sum()) * root
    return triangle(np.concatenate([rows, *extra]))


def _maximise(moments: Array, n: int, record: Record, feedthrough: bool) -> Estimate:
    """Regress the next state and the readings on (x, u, 1)."""
    k = n + record.inputs + 1
    sizes = np.linalg.norm(moments[:, :k], axis=0)
    sizes[sizes == 0] = 1.0

    def regress(targets: Array, used: Array) -> tuple[Array, Array]:
        weights = np.zeros((k, targets.shape[1]))
        weights[used] = np.linalg.lstsq(moments[:, used] / sizes[used], targets, 1e-14)[0] / sizes[used, None]
        errors = targets - moments[:, :k] @ weights
        return weights.T, errors.T @ errors / len(record)

    dynamics, Q = regress(moments[:, -n:], np.arange(k))
    sensors, R = regress(moments[:, k:-n], np.arange(k) if feedthrough else np.r_[:n, k - 1])
    (A, B, drift), (C, D, offset) = ((M[:, :n], M[:, n:-1], M[:, -1]) for M in (dynamics, sensors))
    return Estimate(A, B, C, D, drift, offset, Q=Q, R=R)


def _pooled(firsts: list[Belief]) -> Belief:
    """The one Gaussian that best explains each experiment's first state."""
    means = np.array([first.mean for first in firsts])
    rows = np.vstack([means - means.mean(axis=0), *(first.root for first in firsts)])
    return Belief(means.mean(axis=0), triangular(rows) / np.sqrt(len(firsts)))
