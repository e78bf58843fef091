"""The stretches of a long log that teach: those around setpoint steps and moves by hand.

In between, the controller only answers noise and loads. Such rows show the controller's inverse as much as the
plant, and weeks of them outvote the few hours that show the plant alone.
"""

from __future__ import annotations

from collections.abc import Iterator
from itertools import zip_longest
from typing import NamedTuple

import numpy as np

from statefit.basics.arrays import Array, runs

ENOUGH = 10_000  # rows: a log is cut down to about so many
TOO_MANY = 300_000  # rows: one without a controller is cut down only from this length on
_FILLED = 3000  # rows, to which the stretches of a few moves are lengthened, so that they show the noise too
_SCALES = (1, 8, 64)  # rows over which a move is measured
_UNUSUAL = 4.5  # times the size that a tenth of the moves exceed: over 7 standard deviations
_SWINGS = 2.0  # times that size, at the longest scale
_MATTERS = 0.05  # of the largest move
_RESTS = 12  # rows, for which no controller stands still
_TIMED = 50  # moves
_RESPONSES = 10  # times the output's rise time: the least that is kept after a move
_SHORTEST = 300  # rows that are kept after a move
_BEFORE = 0.3  # of that, kept ahead of it, to show where the plant was


class OutsideMove(NamedTuple):
    """Where an input was moved from outside the loop, and by how much."""

    row: int
    size: float


class Lesson(NamedTuple):
    """Rows from `start` to `stop`, and the moves in them: their input, largest size, number and kinds."""

    start: int
    stop: int
    input: str
    size: float
    moves: int
    kinds: tuple[str, ...]


def kind_of(move: OutsideMove, u: Array, in_loop: bool) -> str:
    """An input that rests before or after its move was in manual."""
    sides = u[max(move.row - 1 - _RESTS, 0) : move.row - 1], u[move.row + 1 : move.row + 1 + _RESTS]
    if any(len(side) and not np.ptp(side) for side in sides):
        return "by hand"
    return "setpoint" if in_loop else "move"


def moves_of(u: Array, external: Array | None, sound: Array, blur: float = 0.0) -> list[OutsideMove]:
    """The moves that stand far out from an input's usual ones, largest first.

    external: what a known controller does not explain of the input. Its answers to loads then do not count.
    sound: the rows that may be used; a move must not touch any other.
    blur: the width of a historian's compression. It hides the usual moves, which are about that large.
    """
    found, unsound = np.zeros(len(u)), np.append(0, (~sound).cumsum())
    # Where no law says what a controller adds, a move must also stand out from the input's slower swings.
    swing = 0.0 if external is not None else _SWINGS * _usual(abs(np.diff(u[:: _SCALES[-1] - 1])))
    for scale in (scale for scale in _SCALES if len(u) > 20 * scale):
        step = max(scale // 4, 1)
        now, lag = u[::step], scale // step
        change = now[2 * lag :] - now[lag:-lag]
        sizes = abs(change)
        if external is not None:
            own = external[::step]
            kinks = abs(own[2 * lag :] - 2 * own[lag:-lag] + own[: -2 * lag])
            sizes = np.minimum(kinks, 2 * sizes)
        counts = unsound[:-1:step]
        sizes[counts[2 * lag :] + ~sound[::step][2 * lag :] > counts[: -2 * lag]] = 0
        usual = max(_usual(sizes), blur)
        for start, stop in runs(sizes > max(_UNUSUAL * usual, _MATTERS * sizes.max(), swing)):
            at = start + int(sizes[start:stop].argmax())
            row = (at + lag) * step + 1
            if not found[max(row - 3 * scale, 0) : row + 3 * scale].any():
                found[row] = np.copysign(sizes[at], change[at])
    rows = np.flatnonzero(found)
    return [OutsideMove(int(row), float(found[row])) for row in rows[np.argsort(-abs(found[rows]), kind="stable")]]


def _usual(sizes: Array) -> float:
    """The size that a tenth of the moves exceed."""
    return float(np.quantile(sizes[:: 1 + len(sizes) // 50_000], 0.9))


def rise_time(y: Array, moves: list[OutsideMove], sound: Array) -> float:
    """The usual number of rows in which the output makes 63% of its way after one of the largest moves."""
    ends = np.sort([*(move.row for move in moves), *runs(sound)[:, 1]])
    times = []
    for row, _ in moves[:_TIMED]:
        reach = ends[min(int(np.searchsorted(ends, row, "right")), len(ends) - 1)] - row
        lags = np.unique(np.geomspace(1, max(reach, 1), 40).astype(int))
        answer = abs(y[row + lags - 1] - y[row - 1])
        times.append(lags[np.argmax(answer >= 0.63 * answer.max())])
    return float(np.median(times))


def around(moves: list[list[OutsideMove]], response: float, rows: int, everything: bool = False) -> Array:
    """A mask of the rows around the largest moves of each input in turn, until there are about ENOUGH.

    response: the rows that the plant takes to answer. everything: take every move, however many rows that makes.
    """
    taken, count = np.zeros(rows, bool), 0
    after = int(max(_RESPONSES * response, _SHORTEST, _FILLED / (1 + _BEFORE) / sum(map(len, moves))))
    for number, move in enumerate(_in_turn(moves)):
        # A slow plant needs a few moves, however many rows they take.
        if count >= ENOUGH and number >= 4 * len(moves) and not everything:
            break
        stretch = taken[max(move.row - int(_BEFORE * after), 0) : move.row + after]
        count += int(np.count_nonzero(~stretch))
        stretch[:] = True
    for start, stop in runs(~taken):  # a short gap is not worth another unknown state
        taken[start:stop] = stop - start < _BEFORE * after
    return taken


def _in_turn(moves: list[list[OutsideMove]]) -> Iterator[OutsideMove]:
    return (move for turn in zip_longest(*moves) for move in turn if move)
