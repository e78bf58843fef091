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
    """x and e are (lags + 1, rows, ·). The last e is the prediction error; it is sum_k gains[k] e0[k], where
    e0 is the error of a predictor started from zero."""

    plant: Plant
    cost: float
    reach: float
    x: Array
    e: Array
    gains: Array


class WindowObjective:
    def __init__(self, windows: Windows) -> None:
        self.count, self.span, self.readings = windows.count, windows.lags, windows.count * windows.outputs
        R, p = windows.R, windows.inputs
        z = R[:, 1:].reshape(len(R), -1, windows.width).transpose(1, 0, 2)
        ones = np.broadcast_to(R[:, :1], (len(z), len(R), 1))
        self.signals = np.concatenate([z[..., :p], ones, z[..., p:]], axis=2)

    def errors(self, plant: Plant, like: WindowErrors | None = None) -> WindowErrors:
        _, B, C, D, K, root = plant
        (length, rows, width), (m, n), F, white = self.signals.shape, C.shape, plant.F, plant.white
        flat = self.signals.reshape(-1, width)
        x = np.zeros((length + 1, rows, n))
        np.matmul(flat, np.hstack([B - K @ D, K]).T, out=x[1:].reshape(-1, n))
        for k in range(1, length - 1):
            x[k + 1] += x[k] @ F.T
        x = x[:-1]
        e = (flat @ np.hstack([-D, np.eye(m)]).T - x.reshape(-1, n) @ C.T).reshape(length, rows, m)

        powers = observability(F, np.eye(n), length)
        seen = (white @ C @ powers[:-1]).reshape(-1, n)
        R = triangle(np.vstack([seen, 1e-9 * np.eye(n)]))
        fit = solve_upper(R, solve_upper(R, seen.T, transposed=True)).reshape(n, -1, m) @ white
        for _ in range(2):  # the second round takes up the rounding of a huge state
            start = np.tensordot(e[:-1], fit, ((0, 2), (1, 2)))
            shift = start @ powers.transpose(0, 2, 1)
            x += shift
            e -= shift @ C.T
            if (reach := float(np.linalg.norm(x[-1]) / np.sqrt(self.count))) < 1e4:
                break
        gains = np.concatenate([-C @ powers[-1] @ fit.transpose(1, 0, 2), np.eye(m)[None]])
        cost = np.square(e[-1] @ white.T).sum() + self.count * (log_det(root) - m)
        return WindowErrors(plant, float(cost), reach, x, e, gains)

    def reweighed(self, errors: WindowErrors) -> WindowErrors:
        if not np.isfinite(errors.cost):
            return errors
        root = cholesky(errors.e[-1].T @ errors.e[-1] / self.count).T
        return replace(errors, plant=errors.plant._replace(root=root), cost=self.count * log_det(root))

    def linearised(self, errors: WindowErrors, coordinates: Entries) -> Array:
        plant, white = errors.plant, errors.plant.white
        (length, rows, n), m, F = errors.x.shape, len(white), plant.F
        # pulls[k]: how the whitened error answers to a push on the next state, and on the output, at k.
        gains = white @ errors.gains
        direct = gains @ plant.C
        pulls = np.zeros((length, m, n))
        for k in range(length - 1, 0, -1):
            pulls[k - 1] = pulls[k] @ F + direct[k]
        pulls = np.concatenate([pulls, (gains - pulls @ plant.K) @ plant.root], axis=2)
        signals = np.concatenate([errors.x @ coordinates.chart.V.T, self.signals[..., :-m], errors.e @ white.T], axis=2)
        signals = np.ascontiguousarray(signals.transpose(1, 0, 2))
        kept = np.flatnonzero(coordinates.free)
        residuals = white @ errors.e[-1].T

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
