"""Stretches in which the plant is another: a shutdown, a bypass, a stuck contact, a sensor on its stop.

A stretch is suspect if a signal lies far from all its other readings, or if the prediction errors stay large. It is
left out only if the rest of the log shows the plant by itself, and that plant cannot have made the stretch.
"""

from __future__ import annotations

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from statefit.basics.arrays import Array, runs
from statefit.cleaning.logs.signals import MAD, Predictor, block_size, widened

_FAR = 1.5  # times the whole range of the other readings
_SHUT = 0.05  # of an input's usual value: below it, a valve is closed or a drive is off
_DEAF = 0.3  # of the input's excursion, each in its usual range: an output that moves less has not answered
_LASTING, _RESETS = 50, 5  # blocks and integral times, which no controller's answer to a setpoint outlasts
_ECHOES = 0.25  # the correlation of the signs of an input's and an output's moves, above which a loop may be closed
_LARGE = 4.0  # standard deviations of a prediction error
_QUIET, _LEAST_EVIDENCE = 0.2, 20.0  # what an ordinary error takes from a stretch's count of large ones; that count
_UNANSWERED = 60.0  # in chi-squared: the evidence that the inputs have no effect in a stretch
_MOST = 0.45  # the share of a log that may be left out for its errors
_PLAIN = 5.0  # in chi-squared for each regressor: a difference between two fits that chance does not give
_TRAVELS = 1.5  # times its range: an input that has gone so far has made more than one move
_ON_STOP = 8  # readings in a row at the very end of a sensor's range


class Foreign(NamedTuple):
    """Rows from `start` to `stop`, the output that shows it, and how: "far", "deaf" or "errors"."""

    start: int
    stop: int
    output: int
    sign: str


def foreign_stretches(y: Array, u: Array, breaks: Array, in_loop: bool, reset: float) -> Iterator[Foreign]:
    """Of signals with no gaps, as (time, channel).

    in_loop: whether a controller is known to have run. reset: its integral time in rows, if that is known; else 0.
    """
    for output, signal in enumerate(y.T):
        if not (predictor := Predictor(signal, u, breaks, size := block_size(signal))).usable:
            continue
        far = _far_away(predictor, in_loop)
        deaf = np.zeros_like(far)
        if y.shape[1] == 1:  # else the input may be another output's
            deaf = _wound_up(predictor, far, reset / size) if in_loop else _unanswered(predictor, far)
        for sign, mask in ("far", far), ("deaf", deaf), ("errors", _unexplained(predictor, far | deaf)):
            for start, stop in runs(mask):
                last = len(y) if stop >= len(mask) - 1 else (stop + 1) * size
                yield Foreign(int(max(start - 1, 0) * size), int(last), output, sign)


def _usual_range(signal: Array) -> Array:
    return np.quantile(signal, [0.005, 0.995], axis=0)


def _far_away(predictor: Predictor, in_loop: bool) -> Array:
    """A mask of the output's excursions to a level far from all its other readings, with the way there and back."""
    y, u = predictor.y, predictor.u
    far = np.zeros(len(y), bool)
    for side in y, -y:
        beyond = side > (side.max() + np.quantile(side, 0.05)) / 2
        if (side.max() - np.median(side[~beyond])) < _FAR * np.ptp(np.quantile(side[~beyond], [0.1, 0.9])):
            continue
        leaving, returning = np.append(side[1:] > side[:-1], False), np.append(False, side[1:] < side[:-1])
        away, outward = np.zeros((2, len(y)), bool)
        for start, stop in runs(beyond):
            if stop - start >= 4:  # a spike is no stretch
                # Noise hides the last of the way back.
                first, last = start - _leading(leaving[:start][::-1]), stop + 3 * _leading(returning[stop:]) // 2
                away[first:last] = outward[first : start + 1] = True
        # The way back may overshoot, and is no part of the usual range.
        settled = ~beyond & ~widened(away, max(len(y) // 100, 4))
        if not away.any() or settled.sum() < 50:
            continue
        low, high = _usual_range(side[settled])
        if np.median(side[beyond]) - high < _FAR * (high - low):
            continue
        # A controller answers noise against the plant's gain, so most of its moves tell the sign of that.
        echo = (np.sign(np.diff(side))[:, None] * np.sign(np.diff(u, axis=0)))[settled[1:]].mean(axis=0)
        if in_loop or abs(echo).max() > _ECHOES:
            # The rest may be nothing but a controller answering noise, which cannot speak against a move by hand.
            lowest, highest = _usual_range(u[settled])
            raised, lowered = u[outward].max(axis=0) > highest, u[outward].min(axis=0) < lowest
            driven = (raised & (echo < _ECHOES / 2)) | (lowered & (echo > -_ECHOES / 2))
            idle = _is_shut(u, beyond, settled) | (in_loop and not driven.any() and away.mean() < _MOST)
            far |= away & (idle & _is_still(u, beyond, settled)).any()
        else:
            far |= away & _contradicts(predictor, away, beyond, settled)
    return far


def _is_still(u: Array, rows: Array, usual: Array) -> Array:
    """For each input, whether it hardly moves in these rows, beside the `usual` ones."""
    moves = abs(np.diff(u, axis=0))
    return np.quantile(moves[rows[1:]], 0.7, axis=0) <= 0.2 * moves[usual[1:]].mean(axis=0)


def _is_shut(u: Array, rows: Array, usual: Array) -> Array:
    """For each input, whether it is at zero in these rows, and never near that in the `usual` ones."""
    level = abs(np.median(u[usual], axis=0))
    return (abs(np.median(u[rows], axis=0)) < _SHUT * level) & (abs(_usual_range(u[usual])).min(axis=0) > 0.2 * level)


def _wound_up(predictor: Predictor, far: Array, reset: float) -> Array:
    """A mask of the stretches in which a controller winds its input far away, and the output does not answer.

    A large load also takes an input far. But the loop then works as ever, and the input neither roams nor rests.
    """
    y, deaf = predictor.y, np.zeros(len(far), bool)
    recovered = ~widened(far, max(len(y) // 100, 4))
    for u in predictor.u.T if recovered.sum() > 2 * _LASTING else ():
        distance = abs(u - np.median(u[recovered])) * recovered
        spans = _joined(runs(distance > distance.max() / 4))
        spans = spans[np.diff(spans)[:, 0] >= max(_LASTING, _RESETS * reset, len(y) / 100)]
        rest = recovered.copy()
        for start, stop in spans:
            rest[start:stop] = False
        if not len(spans) or rest.mean() < 1 - _MOST:
            continue
        (low, high), spread = _usual_range(u[rest]), np.ptp(_usual_range(y[rest]))
        for start, stop in spans:
            own = slice(start, stop)
            reach = np.quantile(distance[own], 0.9) / (high - low + 1e-300)
            answer = np.quantile(abs(y[own] - np.median(y[rest])), 0.9) / spread
            roams = np.ptp(np.quantile(u[own], [0.2, 0.8])) > high - low
            pinned = np.mean(distance[own] > 0.99 * distance[own].max()) > 0.3
            if reach > _FAR and answer < _DEAF * reach and (roams or pinned):
                outside = (u < low) | (u > high)
                deaf[start - _leading(outside[:start][::-1]) : stop + _leading(outside[stop:])] = True
    return deaf & ~far


def _unanswered(predictor: Predictor, far: Array) -> Array:
    """A mask of the stretches in which the inputs go to and fro over most of their range, and the output stays put.

    There the output's own past predicts it better than the inputs do. Over a small range that may be a curve's doing.
    """
    deaf, rows, u = np.zeros(len(far), bool), _rest(predictor, far), predictor.u[predictor.reach :]
    # A sweep may well pass frequencies at which the plant does not answer, so only steps count.
    if rows.sum() < 8 * len(predictor.regressors) or np.mean(u[1:] != u[:-1]) > 0.5:
        return deaf
    fit, unforced = predictor.fitted(rows), predictor.without_inputs(rows)
    variance = max(fit.errors[rows].var(), 1e-12 * predictor.target.var())
    # In chi-squared. No one row may decide, since it may be a spike.
    evidence = ((fit.errors**2 - unforced.errors**2) / variance * rows).clip(-(_LARGE**2), _LARGE**2)
    if -evidence.sum() < _PLAIN * len(predictor.regressors):
        return deaf
    for start, stop in _surges(evidence, _UNANSWERED):
        own, spread = u[max(start - 8, 0) : stop], np.ptp(u[rows], axis=0)
        wide = (np.ptp(own, axis=0) >= 0.45 * spread) & (
            abs(np.diff(own, axis=0)).sum(axis=0) > _TRAVELS * np.ptp(own, axis=0)
        )
        if wide.all():
            # It may have begun at any time since the last move that was answered, and lasted until the next.
            before, after = (
                _leading(side.cumsum() > -(_LARGE**2)) for side in (evidence[:start][::-1], evidence[stop:])
            )
            deaf[predictor.reach :][start - before : stop + after] = True
    return deaf & (deaf.mean() < _MOST)


def _joined(spans: Array) -> Array:
    """(start, stop) rows, without the gaps that are shorter than a stretch beside them."""
    while len(spans) > 1:
        lengths = np.diff(spans)[:, 0]
        if (kept := spans[1:, 0] - spans[:-1, 1] > np.maximum(lengths[1:], lengths[:-1]) / 2).all():
            break
        spans = np.column_stack([spans[np.append(True, kept), 0], spans[np.append(kept, True), 1]])
    return spans


def _leading(mask: Array) -> int:
    """How many of a mask's first entries are true."""
    return int(np.argmin(np.append(mask, False)))


def _rest(predictor: Predictor, suspect: Array) -> Array:
    """The predictor's rows whose recent past is clear of the suspect ones."""
    return predictor.rows & ~widened(suspect, predictor.reach)[predictor.reach :]


def _travel(u: Array, rows: Array) -> Array:
    return abs(np.diff(u, axis=0))[rows[1:] & rows[:-1]].sum(axis=0)


def _contradicts(predictor: Predictor, away: Array, beyond: Array, settled: Array) -> bool:
    """Whether an input rests outside its range here, the other rows show the plant, and these would bend its model.

    away: the whole excursion. beyond: its far part. settled: the rows that are clear of it.
    """
    u, rest = predictor.u, _rest(predictor, away)
    # A jump of the sensor or a load leaves the inputs as lively as ever, and the fit allows for those.
    outside = abs(np.median(u[away], axis=0) - np.median(u[settled], axis=0)) > np.ptp(u[settled], axis=0)
    moved = _travel(u, settled) > _TRAVELS * np.ptp(u[settled], axis=0)
    # An input that steps from level to level out there is testing a curve.
    outside &= np.ptp(np.quantile(u[beyond], [0.2, 0.8], axis=0), axis=0) < 0.1 * np.ptp(u[settled], axis=0)
    if not (_is_still(u, away, settled) & outside & moved).any() or rest.sum() < 4 * len(predictor.regressors):
        return False
    own, unforced, pooled = (
        np.square(fit.errors[rest]).mean()
        for fit in (predictor.fitted(rest), predictor.without_inputs(rest), predictor.fitted(predictor.rows))
    )
    plain = _PLAIN * len(predictor.regressors) / rest.sum() * max(own, 1e-12 * predictor.target.var())
    return bool(unforced - own > plain and pooled - own > plain)


def _unexplained(predictor: Predictor, far: Array) -> Array:
    """A mask of the stretches whose prediction errors are as large as the inputs' whole effect is elsewhere."""
    u, found, reach = predictor.u, np.zeros(len(far), bool), predictor.reach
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
        found[reach:] = False
        for start, stop in _surges(np.where(usable & (surprises > _LARGE * usual), 1.0, -_QUIET), _LEAST_EVIDENCE):
            found[reach + start : reach + stop] = True
        rest = usable & _rest(predictor, found)
        if not found.any() or found.mean() > _MOST or rest.sum() < 4 * len(predictor.regressors):
            return np.zeros(len(u), bool)
    fit, unforced = predictor.fitted(rest), predictor.without_inputs(rest)
    surprises, usual, effect = fit.surprises(), fit.errors[rest].std(), (unforced.errors - fit.errors)[rest].std()
    # Where the inputs are at their liveliest, large errors are the predictor's fault.
    if (predictor.unrest[found].mean(axis=0) > 2 * predictor.unrest[~found].mean(axis=0)).any() or effect < usual:
        return np.zeros(len(u), bool)
    hold = np.min(
        [np.median(np.diff(np.flatnonzero(np.diff(signal, prepend=np.nan, append=np.nan)))) for signal in u.T]
    )
    for start, stop in runs(found):
        # A load shifts the errors and a jump makes a few large ones. The fit allows for both.
        own = surprises[start - reach : stop - reach]
        spread = np.quantile(abs(own - np.median(own)), 0.75)
        # What is over within an input's usual hold, or the predictor's memory, is the answer to one move or one jump.
        lasts = stop - start > max(2 * hold, reach + _LEAST_EVIDENCE)
        found[start:stop] = lasts and spread > max(_LARGE * usual, 0.7 * effect)
    return found


def _surges(evidence: Array, least: float) -> Iterator[tuple[int, int]]:
    """(start, stop) of each stretch over which the rows' evidence adds up to so much, by Page's cumulative sum."""
    walk = np.append(0, evidence.cumsum())
    height = walk - np.minimum.accumulate(walk)
    for start, stop in runs(height > 0):
        if height[start:stop].max() >= least:
            yield start - 1, start + int(height[start:stop].argmax())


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
        arrival = abs(y[np.maximum(spans[:, :1] - np.arange(1, 4), 0)] - end).max(axis=1)
        if np.median(arrival) > 0.3 * np.median(abs(np.diff(y))[moves]) and np.ptp(u, axis=0).any():
            stopped |= there
    return stopped
