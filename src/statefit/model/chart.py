"""Local coordinates for the systems near a given one, and a Gaussian spread in them."""

from __future__ import annotations

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from statefit.basics.arrays import Array


class Matrices(NamedTuple):
    """x' = A x + B u + K e, y = C x + D u + e; or changes of these, stacked on a leading axis."""

    A: Array
    B: Array
    C: Array
    D: Array
    K: Array


@dataclass(frozen=True)
class Chart:
    """A step is one (n + m, q + p + m) matrix that maps the signals [V x, u, e] to changes of [x', y].

    So A moves by output injection, dA = dL V, where the q rows of V span those of C. That reaches every
    nearby system with about n m numbers in place of n^2. The block from e to y is not used.

    With V = T C, `move` is linear in the coefficients of the difference equation between y and u. An
    integrator's huge output then pins those coefficients to a plane, not to a curved valley in which
    Gauss-Newton stalls. Where nothing is huge T is zero and V has a spare row, which keeps the chart
    regular when the outputs see very unequal shares of the state.
    """

    V: Array
    T: Array

    def tangent(self, step: Array) -> Matrices:
        """The first-order change of each matrix. `step` may have leading axes."""
        (q, n), m = self.V.shape, self.T.shape[1]
        top, bottom = step[..., :n, :], step[..., n:, :]
        return Matrices(
            top[..., :q] @ self.V, top[..., q:-m], bottom[..., :q] @ self.V, bottom[..., q:-m], top[..., -m:]
        )

    def move(self, at: Matrices, step: Array) -> Matrices:
        """The system that one step leads to."""
        q, n = self.V.shape
        bent = Chart(np.linalg.solve(np.eye(q) - self.T @ step[n:, :q], self.V), self.T)
        return Matrices(*(M + dM for M, dM in zip(at, bent.tangent(step), strict=True)))


@dataclass(frozen=True)
class Uncertainty:
    """The error of an estimate: the sum of `steps[i]` times independent standard normal numbers.

    `steps` is (count, n + m, q + p + m), in `chart`, for the system without its delay states. The standard
    error of any function of the system is the root sum of squares of its derivatives along
    `chart.tangent(steps)`.
    """

    chart: Chart
    steps: Array
