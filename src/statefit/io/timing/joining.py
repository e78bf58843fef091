"""A series with stamps of its own, brought to the sample times of another."""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np

from statefit.basics.arrays import Array

_REACH = 4
"""The steps for which a signal that is sampled evenly is held. Past that its readings were lost."""
_EVEN_ROWS = 20
"""Fewer stamps than this may be evenly spaced changes, as in a step test."""


class Follower:
    """Gives a series' readings at other times. `blocks` are its times, rising, with its rows of readings.

    held: for each channel, whether it is an input. Only as many blocks are kept as the times asked for need.
    moved: whether any times were asked for that are not its own.
    """

    def __init__(self, blocks: Iterator[tuple[Array, Array]], held: list[bool]) -> None:
        self.blocks, self.held, self.moved = blocks, held, False
        first: tuple[Array, Array] = next(blocks, (np.empty(0), np.empty((0, len(held)))))
        self.times, self.values = first
        steps = np.diff(self.times[:10_000])
        usual = np.median(steps) if len(steps) >= _EVEN_ROWS else np.nan
        self.reach = _REACH * usual if usual > 0 and np.mean(abs(steps / usual - 1) < 0.25) > 0.9 else np.inf

    def at(self, starts: Array, ends: Array) -> Array:
        """A row for each step from `starts` to `ends`. Later calls must not ask for earlier times."""
        while len(self.times) and self.times[-1] <= ends.max() and (block := next(self.blocks, None)):
            keep = max(int(np.searchsorted(self.times, starts.min())) - 1, 0)
            self.times = np.concatenate([self.times[keep:], block[0]])
            self.values = np.concatenate([self.values[keep:], block[1]])
        first = int(np.searchsorted(self.times, starts[0]))
        own = slice(first, first + len(starts))
        if np.array_equal(self.times[own], starts) and not (self.times[own.stop : own.stop + 1] < ends[-1]).any():
            return self.values[own]
        self.moved = True
        rows = np.full((len(starts), len(self.held)), np.nan, self.values.dtype)
        if len(self.times):
            for j, (column, held) in enumerate(zip(self.values.T, self.held, strict=True)):
                rows[:, j] = self._averaged(column, starts, ends) if held else self._sampled(column, starts, ends)
        return rows

    def _averaged(self, column: Array, starts: Array, ends: Array) -> Array:
        """An input holds from each stamp to the next. Its mean over a step drives a plant most nearly alike."""
        times, slack = self.times, 1e-6 * (ends - starts)
        first = np.searchsorted(times, starts + slack, "right") - 1
        last = np.maximum(np.searchsorted(times, ends - slack, "left") - 1, first)
        held = np.where((first >= 0) & (starts - times[first] <= self.reach), column[first], np.nan)
        moves = np.cumsum(np.append(0, column[1:] != column[:-1]))
        rows = np.flatnonzero((last > first) & ((moves[last] != moves[first]) | np.isnan(held)))
        if len(rows):
            known = ~np.isnan(column)
            level = column[known.argmax()] if known.any() else 0.0
            knots = np.append(times, max(times[-1], ends.max()) + 1)

            def over_steps(heights: Array) -> Array:
                area = np.append(0, np.cumsum(np.where(known, heights, 0) * np.diff(knots)))
                return np.interp(ends[rows], knots, area) - np.interp(starts[rows], knots, area)

            covered = over_steps(np.ones(len(times)))
            held[rows] = level + over_steps(column - level) / np.where(covered > slack[rows], covered, np.nan)
        return held

    def _sampled(self, column: Array, starts: Array, ends: Array) -> Array:
        """An output along straight lines, at the times that have a reading within half a step. The rest are missing."""
        times, column = self.times[~np.isnan(column)], column[~np.isnan(column)]
        if not len(times):
            return np.full(len(starts), np.nan)
        half = (ends - starts) / 2
        near = np.searchsorted(times, starts + half, "right") > np.searchsorted(times, starts - half, "right")
        return np.where(near, np.interp(starts, times, column), np.nan)


def rising(times: Array, values: Array) -> tuple[Array, Array]:
    """The rows sorted by time. Where the clock went back, the stretch that came twice has no sure readings."""
    back = np.flatnonzero(np.diff(times) < 0)
    if not len(back):
        return times, values
    order = np.argsort(times, kind="stable")
    ordered, depth = times[order], np.zeros(len(times) + 1, int)
    np.add.at(depth, np.searchsorted(ordered, times[back + 1]), 1)
    np.add.at(depth, np.searchsorted(ordered, times[back]), -1)
    return ordered, np.where(depth.cumsum()[:-1, None] > 0, np.nan, values[order])
