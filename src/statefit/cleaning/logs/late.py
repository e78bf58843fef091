"""An input that is logged after its effect, as when two systems' clocks differ."""

from __future__ import annotations

import numpy as np

from statefit.basics.arrays import Array
from statefit.cleaning.logs.signals import Predictor, block_size, in_blocks

_STEP = 0.1  # of an input's range, within one block of rows
_BETTER = 0.5  # of the errors' variance: what the shift must leave, at most
_SAME = 1.03  # times the least variance: a shift that leaves no more is as good
_MOST_ROWS = 20_000


def earlier(signal: Array, rows: int, breaks: Array) -> Array:
    """A signal moved so many rows earlier within each experiment, whose ends are held."""
    parts = np.split(signal, breaks)
    return np.concatenate([part[np.clip(np.arange(len(part)) + rows, 0, len(part) - 1)] for part in parts])


def lateness(y: Array, u: Array, number: int, breaks: Array) -> int:
    """The rows by which the steps of input `number` follow the output's answer to them; 0 if they do not."""
    y, u, breaks = y[:_MOST_ROWS], u[:_MOST_ROWS], breaks[breaks < _MOST_ROWS]
    signal, size = u[:, number], block_size(y, 150)
    steps = np.diff(signal[::size])
    leaps = abs(steps) > _STEP * np.ptp(signal)
    if np.square(steps[leaps]).sum() <= np.square(steps).sum() / 2:
        return 0
    # Only the steps are moved. The rest of an input may be a controller's, and its future does tell the output's noise.
    stairs = np.append(0, (np.diff(signal) * np.append(leaps, False).repeat(size)[: len(signal) - 1]).cumsum())
    moves = [np.diff(in_blocks(each, size)) for each in (y, signal)]
    for each in moves:
        each[np.minimum((breaks - 1) // size, len(each) - 1)] = 0
    count, reach = 2 * len(moves[0]), len(moves[0]) // 6
    together = abs(np.fft.irfft(np.fft.rfft(moves[0] - moves[0].mean(), count) * np.fft.rfft(moves[1], count).conj()))
    ahead, behind = together[: -reach - 1 : -1], together[: 3 * reach]
    if reach < 4 or ahead.max() < 0.8 * behind.max():
        return 0
    predictor = Predictor(y, u, breaks, size)
    if not predictor.usable:
        return 0

    def variance(rows: int) -> float:
        return predictor.variance_with(number, signal - stairs + earlier(stairs, rows, breaks))

    # A periodic input looks as well early as late, so a long dead time must be ruled out too. So must an answer
    # within the block, which is a direct effect, or the order in which a logger writes.
    causal = min(variance(0), variance(size), variance(-size * max(int(behind.argmax()) - 3, 0)))
    peak = int(ahead.argmax()) + 1
    shifts = size * np.unique(np.linspace(peak, 2 * peak + 4, 12).astype(int))
    variances = np.array([variance(rows) for rows in shifts])
    if not variances.min() < _BETTER * causal or causal < 1e-6 * np.square(moves[0]).mean():
        return 0
    return int(shifts[np.argmax(variances <= _SAME * variances.min())])
