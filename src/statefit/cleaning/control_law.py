"""Inputs that are a controller's answer to an output, where a linear test for feedback misses that.

A relay or a thermostat switches too seldom for that test. It is known by its thresholds.

A PI or PID controller's output holds the reading of the same sample, noise and all, so the controller's inverse
predicts that reading better than the plant can, and no criterion rejects it. Nor does a test for feedback see it,
since the input's own past tells all that the outputs' past does. The law has to be found, and is known by its
integral action.
"""

from __future__ import annotations

from itertools import product

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from statefit.basics.arrays import Array
from statefit.data.record import Record
from statefit.numerics.linalg import triangle
from statefit.summary.windows import Windows

_ROWS = 5000
_STRETCH, _TAPS, _PAIRS = 300, 10, 9  # rows and lags in which a law is looked for, and the pairs of channels at most
_EXACT = 4.0  # the log of the factor by which such a law cuts the input's unexplained variance
_SMOOTH = 0.5  # an input's least correlation with its last value: integral action makes it persist
# Shares of an input's moves that the reading of the same sample explains. Where rounding hides more of the law than
# the first, the usual test for feedback does see it. A plant that answers at once seldom gives the second.
LIKELY, CERTAIN = 0.5, 0.8


def smooth_inputs(windows: Windows) -> Array:
    """A mask of the inputs that are far from white."""
    d, p = windows.width, windows.inputs
    R = windows.R[1 : 1 + 2 * d, 1 : 1 + 2 * d]
    unit = R / np.linalg.norm(R, axis=0)
    return np.einsum("ij,ij->j", unit[:, :p], unit[:, d : d + p]) > _SMOOTH


def restless_inputs(record: Record) -> Array:
    """A mask of the inputs that move about as much in one row as in another, as a controller's output does."""
    moves = abs(np.diff(record.u[:_ROWS], axis=0))
    return np.median(moves, axis=0) > moves.mean(axis=0) / 2


def control_share(record: Record, windows: Windows) -> float:
    """The largest share of any input's moves that either law explains. `record` has no gaps."""
    if not (smooth := np.flatnonzero(smooth_inputs(windows))).size:
        return 0.0
    part = record.excerpt(_ROWS)
    steps, within = np.diff(part.z, axis=0), part.positions[3:] >= 3
    few = len(smooth) * record.outputs <= _PAIRS
    pairs = product(smooth, range(part.inputs, steps.shape[1]))
    shares = [
        float(_switches(part.z[:, j], part.z[:, i]) or (few and _echoes(record.z[:, j], record.z[:, i])))
        or _follows(steps[:, j], steps[:, i], within)
        for j, i in pairs
    ]
    return max(shares)


def _echoes(u: Array, y: Array) -> bool:
    """Whether u holds the reading of the same sample in each short stretch, by a law that the whole record hides.

    That is a controller with a sweep added: over a short stretch the sweep is a tone, which u's own past foretells.
    A plant that answers at once does so by one law in the whole record.
    """
    if len(u) < 4 * _STRETCH:
        return False
    windows = [sliding_window_view(signal, _TAPS + 1) for signal in (u, y)]

    def gain(rows: slice) -> float:
        past, seen = windows[0][rows], windows[1][rows]
        R = triangle(np.column_stack([np.ones(len(past)), past[:, :-1], seen, past[:, -1]]))
        return float(np.log1p(R[-2, -1] ** 2 / (R[-1, -1] ** 2 + 1e-26 * len(past))))

    firsts = np.linspace(0, len(u) - _STRETCH - _TAPS, 5).astype(int)[1:-1]
    local = (gain(slice(first, first + _STRETCH)) > _EXACT for first in firsts)
    return sum(local) > 1 and gain(slice(None, None, len(u) // _ROWS + 1)) < 1


def _switches(u: Array, y: Array) -> bool:
    """Whether u moves between two levels, each time as soon as y has passed a threshold."""
    high, low = u == u.max(), u == u.min()
    if (high | low).mean() < 0.9:
        return False

    def early(state: Array, signal: Array) -> float:
        """The rows that were past the threshold with no switch, for each switch."""
        leaves, stays = signal[1:][state[:-1] & ~state[1:]], signal[1:][state[:-1] & state[1:]]
        return np.count_nonzero(stays > leaves.min()) / len(leaves) if len(leaves) > 2 else np.inf

    return any(max(early(high, sign * y), early(low, -sign * y)) < 0.5 for sign in (1, -1))


def _follows(du: Array, dy: Array, within: Array) -> float:
    """In second differences, u[t] is a sum of three changes of y, but for the few rows where the setpoint moves."""
    target, X = np.diff(du)[1:], np.column_stack([dy[2:], dy[1:-1], dy[:-2]])
    rows = within & (target != 0)  # at a limit, or at rest, the law does not show
    if rows.sum() < max(40, 0.2 * len(rows)):
        return 0.0
    target, X = target[rows], X[rows]
    usual = abs(target) <= np.quantile(abs(target), 0.97)
    for _ in range(2):
        law = np.linalg.lstsq(X[usual], target[usual])[0]
        left = abs(target - X @ law)
        usual = left <= np.quantile(left, 0.95)
    earlier = target[usual] - X[usual, 1:] @ np.linalg.lstsq(X[usual, 1:], target[usual])[0]
    share = 1 - float(left[usual] @ left[usual] / (earlier @ earlier + 1e-300))
    # The sum of the taps is the integral gain, and has the sign of the proportional gain. Where a plant answers
    # within the sample, its response goes on growing, and that gives the other sign.
    proportional, integral = -law[1] - 2 * law[2], law.sum()
    std = np.sqrt(np.square(left[usual]).mean() * np.linalg.pinv(X[usual].T @ X[usual]).sum())
    return share if std / 3 < integral * np.sign(proportional) < 0.7 * abs(proportional) else 0.0
