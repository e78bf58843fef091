"""Prediction errors from the summary alone, at a cost that does not depend on the record's length.

A model's one-step error is linear in the window, so its sums of squares over the record are those over the
rows of the summary, each treated as a window. The state at the start of a window is fitted to that window by
least squares. Starting it from zero would not do: (A - KC)^L x is not small when x is 1e9.
"""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np

from statefit.basics.arrays import Array
from statefit.likelihood.entries import Entries, unshrunk
from statefit.numerics.linalg import cholesky, log_det, solve_upper, triangle
from statefit.numerics.response import observability
from statefit.starts.plant import Plant
from statefit.summary.windows import Windows


@dataclass(frozen=True)
class WindowErrors:
    """e: the prediction errors, (rows, outputs). They are sum_k gains[k] e0[k], where e0 are the errors along the
    window of a predictor started from zero.

    pulls[k]: how they answer to a push on the state after k. start: from e0 to the state that fits them best.
    """

    plant: Plant
    cost: float
    reach: float
    e: Array
    gains: Array
    pulls: Array
    start: Array


class WindowObjective:
    """The errors come from the predictor's taps, at little cost. Only a Jacobian takes the states of each window."""

    def __init__(self, windows: Windows) -> None:
        self.count, self.span, self.readings = windows.count, windows.lags, windows.count * windows.outputs
        R, p = windows.R, windows.inputs
        z = R[:, 1:].reshape(len(R), -1, windows.width).transpose(1, 0, 2)
        ones = np.broadcast_to(R[:, :1], (len(z), len(R), 1))
        self.signals = np.concatenate([z[..., :p], ones, z[..., p:]], axis=2)
        self._flat = np.ascontiguousarray(self.signals.transpose(1, 0, 2)).reshape(len(R), -1)
        self._y = triangle(z[-1, :, p:]) / np.sqrt(self.count)

    def errors(self, plant: Plant, like: WindowErrors | None = None) -> WindowErrors:
        _, B, C, D, K, root = plant
        length, (m, n), F, white = len(self.signals), C.shape, plant.F, plant.white
        seen = observability(F, C, length)
        shown = (white @ seen[:-1]).reshape(-1, n)
        R = triangle(np.vstack([shown, 1e-9 * np.eye(n)]))
        start = (solve_upper(R, solve_upper(R, shown.T, transposed=True)).reshape(-1, m) @ white).reshape(n, -1)
        gains = -seen[-1] @ start
        gains -= (seen[-1] + gains @ seen[:-1].reshape(-1, n)) @ start  # a huge state would show its rounding
        gains = np.hstack([gains, np.eye(m)]).reshape(m, length, m).transpose(1, 0, 2)
        pulls, power, step = np.zeros((length * m, n)), F, m
        pulls[:-m] = gains[1:].reshape(-1, m) @ C
        while step < len(pulls):
            pulls[:-step] += pulls[step:] @ power
            power, step = power @ power, 2 * step
        pulls = pulls.reshape(length, m, n)
        through = gains - pulls @ K
        taps = np.concatenate([-through @ D - pulls @ B, through], axis=2)
        e = self._flat @ taps.transpose(0, 2, 1).reshape(-1, m)
        cost = np.square(e @ white.T).sum() + self.count * (log_det(root) - m)
        return WindowErrors(plant, float(cost), float(np.linalg.norm(self._y @ white.T)), e, gains, pulls, start)

    def reweighed(self, errors: WindowErrors) -> WindowErrors:
        if not np.isfinite(errors.cost):
            return errors
        root = cholesky(errors.e.T @ errors.e / self.count).T
        return replace(errors, plant=errors.plant._replace(root=root), cost=self.count * log_det(root))

    def _states(self, errors: WindowErrors) -> tuple[Array, Array]:
        """The predictor's states and errors along each window, as (lags + 1, rows, ·)."""
        _, B, C, D, K, _ = errors.plant
        (length, rows, width), (m, n), F = self.signals.shape, C.shape, errors.plant.F
        flat = self.signals.reshape(-1, width)
        x = np.zeros((length + 1, rows, n))
        np.matmul(flat, np.hstack([B - K @ D, K]).T, out=x[1:].reshape(-1, n))
        for k in range(1, length - 1):
            x[k + 1] += x[k] @ F.T
        x = x[:-1]
        e = (flat @ np.hstack([-D, np.eye(m)]).T - x.reshape(-1, n) @ C.T).reshape(length, rows, m)
        powers = observability(F, np.eye(n), length).transpose(0, 2, 1)
        for _ in range(1 + (errors.reach > 1e3)):  # the second round takes up the rounding of a huge state
            shift = (e[:-1].transpose(1, 0, 2).reshape(rows, -1) @ errors.start.T) @ powers
            x += shift
            e -= shift @ C.T
        return x, e

    def linearised(self, errors: WindowErrors, coordinates: Entries) -> Array:
        plant, white, (x, e) = errors.plant, errors.plant.white, self._states(errors)
        rows, m = errors.e.shape
        # How the whitened error answers to a push on the next state, and on the output, at each lag.
        pulls = white @ np.concatenate([errors.pulls, (errors.gains - errors.pulls @ plant.K) @ plant.root], axis=2)
        signals = np.concatenate([x @ coordinates.chart.V.T, self.signals[..., :-m], e @ white.T], axis=2)
        signals = np.ascontiguousarray(signals.transpose(1, 0, 2))
        kept = np.flatnonzero(coordinates.free)
        residuals = white @ errors.e.T

        def blocks() -> Iterator[Array]:
            for first in range(0, m, group := 1 + 2**18 // (rows * len(kept))):
                J = np.empty((min(group, m - first), rows, len(kept) + 1))
                for i, part in enumerate(J, first):
                    part[:, :-1] = (np.ascontiguousarray(pulls[:, i].T) @ signals).reshape(rows, -1)[:, kept]
                    part[:, -1] = residuals[i]
                yield J.reshape(-1, len(kept) + 1)

        return coordinates.factor(blocks())

    def scores(self, errors: WindowErrors, coordinates: Entries, R: Array, correlated: bool) -> Array:
        return R * unshrunk(self.readings, coordinates.count)
