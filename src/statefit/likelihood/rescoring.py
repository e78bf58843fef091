"""Fisher scoring on the summary, for a long record with heavy tails or scattered gaps.

Such damage changes the likelihood's gradient, but its curvature only by a factor. So one pass over the samples finds
the gradient, by a window's weights and with no Jacobian. The summary's last columns are then rewritten to give that
gradient, and a fit to this summary takes the step. It needs a predictor that forgets within the window.
"""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from statefit.basics.arrays import Array
from statefit.cleaning.imputation import conditional
from statefit.data.record import Record
from statefit.likelihood.window_errors import WindowObjective
from statefit.numerics import tails as student
from statefit.numerics.linalg import cholesky, solve_upper
from statefit.starts.plant import Plant
from statefit.summary.whitening import Residuals, Whitening, squares_by_row
from statefit.summary.windows import Windows, products

_SHAPE = 8000  # errors that tell their law well enough: an estimate's error hardly depends on it


def _weights(windows: Windows, plant: Plant) -> Array:
    """window @ weights is the plant's prediction error."""
    return WindowObjective(replace(windows, R=np.eye(len(windows.R)))).errors(plant).e


def _rewritten(windows: Windows, weights: Array, sums: Array, root: Array) -> Windows:
    """The summary in which the errors of `weights` have these `sums` with the window, and the covariance root'root."""
    R, m = windows.R.copy(), windows.outputs
    R[:-m, -m:] = solve_upper(R[:-m, :-m], sums[:-m], transposed=True) - R[:-m, :-m] @ weights[:-m]
    R[-m:, -m:] = root * np.sqrt(windows.count)
    return replace(windows, R=R)


class Tails:
    """Student's t law, fitted to the errors of the first plant. `tails` are its degrees of freedom."""

    def __init__(self, windows: Windows, filled: Record) -> None:
        self.windows, self.filled = windows, filled
        self.tails: float | None = None

    def around(self, plant: Plant) -> Windows:
        """Its errors are those of Huber's modified residuals: pulled in, and divided by their mean slope."""
        weights, m = _weights(self.windows, plant), self.windows.outputs
        if self.tails is None:
            self._white = plant.white.T
        residuals = Residuals(Whitening(weights @ self._white, self.windows.width), self.filled)
        e, step = residuals.errors, len(self.filled) // _SHAPE | 1
        whole = residuals.whole[::step]
        if self.tails is None:
            self.tails, change = student.shaped(e[::step].compress(whole, axis=0))
            e, self._white = e @ change, self._white @ change
        shares = student.weights(squares_by_row(e), np.array(m), self.tails)
        pulled = e * shares.repeat(m).reshape(e.shape)
        some = pulled[::step].compress(whole, axis=0)
        spread = some.T @ some / len(some)
        slope = shares[::step][whole].mean() * np.eye(m) - 2 * spread / (self.tails + m)
        back = np.linalg.inv(self._white @ slope)
        sums = products(self.filled.z, pulled) @ back
        return _rewritten(self.windows, weights, sums, cholesky(back.T @ spread @ back))


class Gaps:
    """The Gaussian likelihood of the readings that are there. Its gradient is the mean of that of a filled record.

    The imputed values are moved from their most likely values by one random deviation, and then by its opposite.
    All that is linear in the deviation cancels, which leaves an error of the order of the missing share squared.
    """

    tails = None

    def __init__(self, windows: Windows, filled: Record, record: Record) -> None:
        self.windows, self.filled = windows, filled.with_samples(filled.z.copy())
        self.cells = np.flatnonzero(np.isnan(record.z))

    def around(self, plant: Plant) -> Windows:
        weights, z = _weights(self.windows, plant), self.filled.z
        sums = np.zeros(weights.shape)
        residuals = Residuals(Whitening(weights @ plant.white.T, self.windows.width), self.filled)
        likeliest, deviation = conditional(residuals, self.cells, np.ones(z.shape[1]))
        for values in likeliest + deviation, likeliest - deviation:
            change, z.reshape(-1)[self.cells] = values - z.take(self.cells), values
            residuals.follow(self.cells, change)
            sums += products(z, residuals.errors) / 2
        return _rewritten(self.windows, weights, sums @ plant.root.T, plant.root.T)
