"""Whole models from a model's uncertainty, where a derivative is not enough."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from typing import Any, TypeVar

import numpy as np
import scipy.linalg as sla

from statefit.basics.arrays import Array
from statefit.basics.errors import whole_number
from statefit.model.chart import Matrices
from statefit.model.process.drawing import drawn
from statefit.model.process.realisation import realised
from statefit.model.responses.uncertainty import uncertainty_of
from statefit.model.system import System

S = TypeVar("S", bound=System)
_LARGEST = 64  # the order past which n^2 equations are too many


def mover(system: System) -> Callable[[Array], Matrices]:
    """The map from a step in the model's chart to the system that it leads to.

    With several outputs, a step may be mostly a change of state basis, x -> (I + X) x. No derivative sees
    that, but a finite step along it wrecks the system. So X is found by least squares and taken out. A chart
    that is linear in the difference equation's coefficients (one output, or a huge one) is followed as it is.
    """
    parts, n, chart = system.parts, system.order, uncertainty_of(system).chart
    A, B, C, _, K = centre = Matrices(parts.A, parts.B, parts.C, parts.D, system.innovations[0][:n])
    if len(chart.V) < 2 or chart.T.any() or system.is_complex or not 0 < n <= _LARGEST:
        return partial(chart.move, centre)
    # Changes of B and C count relative to each channel's own size, which frees X of the units.
    by_input = B / (np.square(B).sum(axis=0) + 1e-300)
    by_output = C.T / (np.square(C).sum(axis=1) + 1e-300)
    normal = np.kron(A.T @ A + by_output @ C, np.eye(n)) + np.kron(np.eye(n), A @ A.T + by_input @ B.T)
    normal -= np.kron(A, A) + np.kron(A.T, A.T)
    normal.flat[:: n * n + 1] *= 1 + 1e-10
    normal.flat[:: n * n + 1] += 1e-14
    factor = sla.cho_factor(normal, overwrite_a=True)

    def move(step: Array) -> Matrices:
        dA, dB, dC, dD, dK = chart.tangent(step)
        slope = A.T @ dA - dA @ A.T + by_output @ dC - dB @ by_input.T
        X = sla.cho_solve(factor, slope.ravel(), check_finite=False).reshape(n, n)
        return Matrices(A + dA - A @ X + X @ A, B + dB + X @ B, C + dC - C @ X, parts.D + dD, K + dK + X @ K)

    return move


def sample(system: S, count: int, seed: int | None) -> list[S]:
    """Models drawn from the uncertainty, and from the rivals by weight. A longer list starts with the shorter one."""
    count, rng = whole_number("count", count, 0), np.random.default_rng(seed)
    if (physics := system.parts.physics) and system.parts.uncertainty:
        return [system.replace(**physics.drawn(rng).realised(system.dt)) for _ in range(count)]
    own = _in_parameters if system.transfers and system.parts.uncertainty else _in_chart
    models, rivals = own(system, count, rng), system.rivals
    picks = np.searchsorted(np.cumsum([weight for weight, _ in rivals]), rng.spawn(1)[0].random(count))
    return [rivals[pick][1] if pick < len(rivals) else model for pick, model in zip(picks, models, strict=True)]


def _in_chart(system: S, count: int, rng: np.random.Generator) -> list[S]:
    steps, move = uncertainty_of(system).steps, mover(system)
    draws = rng.standard_normal((count, len(steps)))
    noise: dict[str, Any] = {"innovation_covariance": system.innovation_covariance}
    if system.parts.disturbance:
        noise |= {"disturbance": system.disturbance}
    return [system.replace(**move(step)._asdict(), **noise) for step in np.tensordot(draws, steps, 1)]


def _in_parameters(system: S, count: int, rng: np.random.Generator) -> list[S]:
    ramp = system.parts.C @ system.parts.drift / (system.dt or 1.0)
    tables = [drawn(system.transfers or (), rng) for _ in range(count)]
    return [system.replace(**realised(table, system.dt, ramp)) for table in tables]
