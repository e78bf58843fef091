"""Stretches in which the plant is another: a shutdown, a bypass, a stuck contact, a sensor on its stop.

A stretch is suspect if the output lies far from all other readings, or if its prediction errors stay large. It is
left out only if the rest of the log shows the plant by itself, and that plant cannot have made the stretch.
"""

from __future__ import annotations

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from statefit.basics.arrays import Array, runs
from statefit.cleaning.logs.signals import MAD, Predictor, block_size, in_blocks

_FAR = 1.5  # times the whole range of the other readings
_SHUT = 0.05  # of an input's usual value: below it, a valve is closed or a drive is off
_LARGE = 4.0  # standard deviations of a prediction error
_QUIET, _LEAST_EVIDENCE = 0.2, 20.0  # what an ordinary error takes from a stretch's count of large ones; that count
_MOST = 0.45  # the share of a log that may be left out for its errors
_CONTRADICTS = 8.0  # standard deviations, in a stretch that is far away
_ON_STOP = 8  # readings in a row at the very end of a sensor's range


class Foreign(NamedTuple):
    """Rows from `start` to `stop`, the output that shows it, and how: "far", "errors" or "stop"."""

    start: int
    stop: int
    output: int
    sign: str


def foreign_stretches(y: Array, u: Array, breaks: Array, controlled: bool) -> Iterator[Foreign]:
    """Of signals with no gaps, as (time, channel). `controlled` says that a controller is known to have run."""
    for output, signal in enumerate(y.T):
        size = block_size(signal)
        blocks, inputs = in_blocks(signal, size), in_blocks(u, size)
        predictor = Predictor(blocks, inputs, breaks // size)
        if not predictor.usable or not np.ptp(blocks):
            continue
        far = _far_away(blocks, inputs, predictor, controlled)
        for sign, mask in ("far", far), ("errors", _unexplained(inputs, predictor, far)):
            for start, stop in runs(mask):
                last = len(y) if stop >= len(mask) - 1 else (stop + 1) * size
                yield Foreign(int(max(start - 1, 0) * size), int(last), output, sign)


def _far_away(y: Array, u: Array, predictor: Predictor, controlled: bool) -> Array:
    """A mask of the excursions to a level far from all other readings, with the way there and back."""
    far = np.zeros(len(y), bool)
    for side in y, -y:
        beyond = side > (side.max() + side.min()) / 2
        away = np.zeros(len(y), bool)
        if (side.max() - np.median(side[~beyond])) < _FAR * np.ptp(np.quantile(side[~beyond], [0.1, 0.9])):
            continue
        leaving, returning = np.append(side[1:] > side[:-1], False), np.append(False, side[1:] < side[:-1])
        for start, stop in runs(beyond):
            if stop - start >= 4:  # a spike is no stretch
                away[start - _leading(leaving[:start][::-1]) : stop + _leading(returning[stop:])] = True
        if not away.any() or (rest := ~away & ~beyond).sum() < 50:
            continue
        # The way back may overshoot, and is no part of the usual range.
        settled = rest & ~_widened(away, max(len(y) // 100, 4))
        low, high = np.quantile(side[settled] if settled.any() else side, [0.005, 0.995])
        if np.median(side[beyond]) - high < _FAR * (high - low):
            continue
        there, usual = np.median(u[beyond], axis=0), np.median(u[settled], axis=0)
        shut = (abs(there) < _SHUT * abs(usual)) & (np.quantile(abs(u[settled] - usual), 0.99, axis=0) < 0.8 * abs(usual))
        if (controlled and shut.any()) or _contradicts(u, predictor, away, settled):
            far |= away
    return far


def _leading(mask: Array) -> int:
    """How many of a mask's first entries are true."""
    return int(np.argmin(np.append(mask, False)))


def _widened(mask: Array, after: int) -> Array:
    """A mask, and so many rows after each of its runs."""
    wide = mask.copy()
    for _, stop in runs(mask):
        wide[stop : stop + after] = True
    return wide


def _rest(predictor: Predictor, suspect: Array) -> Array:
    """The predictor's rows whose recent past is clear of the suspect ones."""
    return predictor.rows & ~_widened(suspect, predictor.reach)[predictor.reach :]


def _travel(u: Array, rows: Array) -> Array:
    return abs(np.diff(u, axis=0))[rows[1:] & rows[:-1]].sum(axis=0)


def _contradicts(u: Array, predictor: Predictor, away: Array, settled: Array) -> bool:
    """Whether the inputs move mostly in the other rows, act plainly there, and cannot explain this excursion."""
    rest, within = _rest(predictor, away), away[predictor.reach :] & predictor.rows
    if rest.sum() < 4 * len(predictor.regressors) or not within.any():
        return False
    if not (_travel(u, settled) > _travel(u, ~settled)).any():
        return False
    fit, blind = predictor.fitted(rest), predictor.without_inputs(rest)
    if fit.errors[rest].var() > 0.7 * blind.errors[rest].var():
        return False
    surprises = abs(fit.surprises())
    if surprises[within].max() < max(_CONTRADICTS * fit.errors[rest].std(), 1e-6 * predictor.target.std()):
        return False
    # A jump of the sensor or a load leaves the inputs as lively as ever, and the fit allows for those.
    moves = abs(np.diff(u, axis=0))
    still = np.quantile(moves[away[1:]], 0.7, axis=0) <= 0.2 * moves[settled[1:]].mean(axis=0)
    outside = abs(np.median(u[away], axis=0) - np.median(u[settled], axis=0)) > np.ptp(u[settled], axis=0)
    return bool((still & outside).any())


def _unexplained(u: Array, predictor: Predictor, far: Array) -> Array:
    """A mask of the stretches whose prediction errors are as large as the inputs' whole effect is elsewhere."""
    found, reach = np.zeros(len(u), bool), predictor.reach
    usable = _rest(predictor, far)
    if usable.sum() < 8 * len(predictor.regressors):
        return found
    # Start from the rows that agree best with each other, so that a long stretch cannot bend the predictor.
    rest, window = usable, np.ones(max(min(len(usable) // 40, 50), 5))
    for _ in range(3):
        local = np.convolve(abs(predictor.fitted(rest).errors), window, "same")
        rest = usable & (local <= np.quantile(local[usable], 1 - _MOST))
    for _ in range(2):
        fit = predictor.fitted(rest)
        surprises = abs(fit.surprises())
        usual = max(np.median(surprises[rest]) / MAD, 1e-6 * predictor.target.std())
        found[reach:] = _dense(usable & (surprises > _LARGE * usual))
        rest = usable & _rest(predictor, found)
        if not found.any() or found.mean() > _MOST or rest.sum() < 4 * len(predictor.regressors):
            return np.zeros(len(u), bool)
    fit, blind = predictor.fitted(rest), predictor.without_inputs(rest)
    surprises, usual, effect = fit.surprises(), fit.errors[rest].std(), (blind.errors - fit.errors)[rest].std()
    if not (_travel(u, ~found) > _travel(u, found)).all() or effect < usual:
        return np.zeros(len(u), bool)
    for start, stop in runs(found):
        # A load shifts the errors and a jump makes a few large ones. The fit allows for both.
        own = surprises[start - reach : stop - reach]
        spread = np.quantile(abs(own - np.median(own)), 0.75)
        found[start:stop] = spread > max(_LARGE * usual, 0.7 * effect)
    return found


def _dense(large: Array) -> Array:
    """A mask of the stretches in which large errors are many and close together, by Page's cumulative sum."""
    walk = np.append(0, np.where(large, 1.0, -_QUIET).cumsum())
    height, dense = walk - np.minimum.accumulate(walk), np.zeros(len(large), bool)
    for start, stop in runs(height > 0):
        if height[start:stop].max() >= _LEAST_EVIDENCE:
            dense[start - 1 : start + int(height[start:stop].argmax())] = True
    return dense


def on_a_stop(y: Array, u: Array) -> Array:
    """A mask of the readings at an end of a noisy sensor's range, where it stays there for long while the plant is
    driven. An output that only rests there, with the inputs at zero or before their first move, is not on a stop."""
    stopped, moves = np.zeros(len(y), bool), np.diff(y) != 0
    for end in y.min(), y.max():
        there = y == end
        if there.sum() < 3 * _ON_STOP or there.mean() > _MOST or moves[~there[1:]].mean() < 0.9:
            continue
        spans = runs(there)
        spans = spans[(spans[:, 0] > 0) & (np.diff(spans)[:, 0] >= _ON_STOP)]
        if not len(spans):
            continue
        # A plant with no noise comes to rest by ever smaller moves. A stop is met at full speed.
        arrival = abs(y[np.maximum(spans[:, 0] - 3, 0)] - end)
        if np.median(arrival) > 0.3 * np.median(abs(np.diff(y))[moves]) and np.ptp(u, axis=0).any():
            stopped |= there
    return stopped
