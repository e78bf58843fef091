"""Subspace estimates from the summary: a state is chosen as a function of the window's past, then regressed."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
import scipy.linalg as sla

from statefit.basics.arrays import Array
from statefit.numerics.linalg import inverse_lower, solve_upper, triangle, triangular
from statefit.starts.plant import Plant
from statefit.summary.arx import Arx
from statefit.summary.windows import FLOOR, Windows, sliding


@dataclass(frozen=True)
class States:
    """Candidate states, strongest first: `weights` maps the past samples of a window to them."""

    windows: Windows
    feedthrough: bool
    weights: Array
    singular_values: Array

    def plant(self, order: int) -> Plant:
        """The model on the first `order` states, by regressing y on (x, u) and the next x on (x, u, e)."""
        windows, weights = self.windows, self.weights[:, :order]
        R, d = windows.R, windows.width
        return regressed_plant(windows, R[:, 1:-d] @ weights, R[:, 1 + d :] @ weights, self.feedthrough)


def regressed_plant(windows: Windows, x: Array, after: Array, feedthrough: bool) -> Plant:
    """The model on the state `x`, whose next value is `after`; both are columns beside those of the summary."""
    R, p, m, d, n = windows.R, windows.inputs, windows.outputs, windows.width, x.shape[1]
    known = 1 + n + p
    columns = np.hstack([R[:, :1], x, R[:, -d:], after])
    ridge = np.eye(known, columns.shape[1]) * FLOOR * 1e-3  # a state that nothing excites is all zero
    T = triangle(np.vstack([columns, ridge]))
    seen = known if feedthrough else 1 + n
    output = np.zeros((known, m))
    output[:seen] = solve_upper(T[:seen, :seen], T[:seen, known : known + m])
    T[:seen, known : known + m] = 0  # these columns now hold e
    state = solve_upper(T[: known + m, : known + m], T[: known + m, known + m :]).T
    root = triangular(T[seen : known + m, known : known + m]).T / np.sqrt(windows.count)
    driving = np.append(np.arange(1 + n, known), 0)
    plant = Plant(
        state[:, 1 : 1 + n],
        state[:, driving],
        output[1 : 1 + n].T,
        output[driving].T,
        state[:, known:],
        root,
    )
    return plant.with_stable_predictor()


def _strongest(windows: Windows, feedthrough: bool, forecast: Array) -> States:
    """The principal directions of `forecast`, which maps the past samples of a window to future outputs."""
    past = slice(1, 1 + len(forecast))
    spread = windows.R[past, past] @ forecast / np.sqrt(windows.count)
    _, values, directions = sla.svd(triangle(spread), check_finite=False)
    return States(windows, feedthrough, forecast @ directions.T, values)


def predictor_states(arx: Arx, future: int) -> States:
    """PBSID (Chiuso, 2007): the past's share in the regression's next `future` predictions.

    No future input enters, so it is right under feedback, and it does not mind integrators.
    """
    windows = arx.windows
    d, m, size = windows.width, windows.outputs, arx.lags * windows.width
    padded = np.vstack([np.zeros(((future - 1) * d, m)), arx.whitener[1 : 1 + size]])
    forecast = sliding(padded, size)[::d][::-1].reshape(future, size, m).transpose(1, 0, 2).reshape(size, -1)
    return _strongest(windows, arx.feedthrough, forecast)


def classical_states(windows: Windows, future: int, feedthrough: bool) -> States:
    """N4SID (Van Overschee and De Moor, 1994): the past's share in the next outputs, given the next inputs.

    It weighs states by what they add to the output, not to the one-step prediction. That is biased under
    feedback, but far safer when the order is too low for the plant.
    """
    R, p, m, d = windows.R, windows.inputs, windows.outputs, windows.width
    past = windows.lags + 1 - future
    ahead = 1 + past * d + np.arange(future * d).reshape(future, d)
    known = future * p + 1 + past * d
    T = triangle(R[:, np.concatenate([ahead[:, :p].ravel(), np.arange(1 + past * d), ahead[:, p:].ravel()])])
    forecast = solve_upper(T[:known, :known], T[:known, known:])[-past * d :]
    size = np.sqrt(np.square(R[1:, -m:]).sum(axis=0))
    forecast = (forecast.reshape(-1, m) @ inverse_lower(np.diag(size / size.max()))).reshape(past * d, -1)
    return _strongest(windows.shortened(past), feedthrough, forecast)
