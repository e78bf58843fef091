"""An input that is logged after its effect, as when two systems' clocks differ."""

from __future__ import annotations

import numpy as np

from statefit.basics.arrays import Array
from statefit.cleaning.logs.signals import Predictor, block_size, breaks_among, in_blocks, widened

_STEP = 0.1  # of an input's range, within one block of rows
_SELDOM = 0.25  # the share of the blocks in which it may step, and still be no noise
_BETTER = 0.5  # of the errors' variance: what the shift must leave, at most
_EVIDENCE = 40.0  # in chi-squared, for the shift
_SAME = 1.03  # times the least variance: a shift that leaves no more is as good
_NEAR, _MOST_ROWS = 300, 20_000  # rows on either side of a step that are looked at, and in all


def earlier(signal: Array, rows: int, breaks: Array) -> Array:
    """A signal moved so many rows earlier within each experiment, whose ends are held."""
    parts = np.split(signal, breaks)
    return np.concatenate([part[np.clip(np.arange(len(part)) + rows, 0, len(part) - 1)] for part in parts])


def _around_steps(signal: Array) -> Array:
    """The rows near an input's first steps. The quiet ones in between would only hide what happens there."""
    steps = np.append(False, abs(np.diff(signal)) > _STEP * np.ptp(signal))
    near = widened(steps, _NEAR) | widened(steps[::-1], _NEAR)[::-1]
    return (np.flatnonzero(near) if near.any() else np.arange(len(signal)))[:_MOST_ROWS]


def _follows_another_input(others: Array, leaps: Array, reach: int) -> bool:
    """Whether most of the `leaps` come soon after another input's steps, which the output may be answering."""
    for steps in (abs(np.diff(others, axis=0)) > _STEP * np.ptp(others, axis=0)).T:
        after = widened(np.append(False, steps[:-1]), reach)
        if steps.mean() <= _SELDOM and after[leaps].mean() > 0.5:
            return True
    return False


def lateness(y: Array, u: Array, number: int, breaks: Array) -> int:
    """The rows by which the steps of input `number` follow the output's answer to them; 0 if they do not."""
    rows = _around_steps(u[:, number])
    y, u, breaks = y[rows], u[rows], breaks_among(rows, breaks)
    signal, size = u[:, number], block_size(y, 150)
    steps = np.diff(signal[::size])
    leaps = abs(steps) > _STEP * np.ptp(signal)
    if leaps.mean() > _SELDOM or np.square(steps[leaps]).sum() <= np.square(steps).sum() / 2:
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

    # The shift is judged in the blocks that it changes, and a few after them.
    peak = int(ahead.argmax()) + 1
    furthest = 2 * peak + 4  # the longest shift that is tried, in blocks
    stepped = np.append(False, leaps)[: len(predictor.y)]
    changed = (widened(stepped, 4) | widened(stepped[::-1], furthest)[::-1])[predictor.reach :] & predictor.rows
    if not changed.any() or _follows_another_input(np.delete(u, number, axis=1)[::size], leaps, furthest):
        return 0

    def variance(shift: int) -> float:
        errors = predictor.errors_with(number, signal - stairs + earlier(stairs, shift, breaks))
        return float(np.square(errors[changed]).mean())

    # A periodic input looks as well early as late, so a long dead time must be ruled out too. So must an answer
    # within the block, which is a direct effect, or the order in which a logger writes.
    causal = min(variance(0), variance(size), variance(-size * max(int(behind.argmax()) - 3, 0)))
    shifts = size * np.unique(np.linspace(peak, furthest, 12).astype(int))
    variances = np.array([variance(shift) for shift in shifts])
    plain = variances.min() < causal * min(_BETTER, np.exp(-_EVIDENCE / changed.sum()))
    if not plain or causal < 1e-6 * np.square(moves[0]).mean():
        return 0
    return int(shifts[np.argmax(variances <= _SAME * variances.min())])
