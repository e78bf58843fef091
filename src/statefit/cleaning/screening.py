"""A first look at each channel: its level and scale, and whether it is dead, a copy, or held between readings."""

from __future__ import annotations

from math import comb

import numpy as np

from statefit.basics.arrays import Array, runs, wide_view

_SPOTS, _RUN = 256, 5  # the look is at this many places, this many rows each
_PLACES = np.arange(_SPOTS) * 0.6180339887 % 1  # golden-ratio places do not fall in step with anything periodic
_RESTING = 0.25  # the share of readings at the least value, past which quantiles say little of a channel's scale
_EVENTS = 8  # departures from rest: fewer are a test's steps,
_RARE = 0.05  # unless they take up less than this share of the record
_DIFFERENCES = np.array([[(-1) ** j * comb(k, j) / comb(2 * k, k) ** 0.5 for j in range(_RUN)] for k in range(_RUN)])


def side_by_side(u: Array, y: Array) -> Array:
    """[u, y], copied a row at a time rather than a number at a time."""
    if u.size == 0 or u.dtype != y.dtype:
        return np.hstack([u, y])
    z = np.empty((len(y), u.shape[1] + y.shape[1]), y.dtype)
    for part, source in (z[:, : u.shape[1]], u), (z[:, u.shape[1] :], y):
        row = f"V{source.strides[0]}"
        part.view(row)[:] = source.view(row)
    return z


def extremes(z: Array) -> tuple[Array, Array]:
    """Each channel's least and greatest reading; NaN where it has none."""
    wide, rest = wide_view(z)
    low, high = (
        pick.reduce(np.vstack([pick.reduce(wide, initial=np.nan).reshape(64, -1), rest])) for pick in (np.fmin, np.fmax)
    )
    return low, high


def spots(z: Array) -> Array:
    """(spots, run, channel): short runs of consecutive readings from all over the record, gaps closed up."""

    def runs_of(values: Array) -> Array:
        places = _PLACES * max(len(values) - _RUN + 1, 1)
        return values.take(places.astype(int)[:, None] + np.arange(_RUN), axis=0, mode="clip")

    sample = runs_of(z)
    sample = np.asfortranarray(sample)  # each channel's values together, for speed
    for channel in np.flatnonzero(np.isnan(sample).any(axis=(0, 1))):
        sample[..., channel] = runs_of(z[~np.isnan(z[:, channel]), channel])
    return sample


def level_and_scale(sample: Array, span: Array, inputs: int) -> tuple[Array, Array]:
    """An input's scale is its spread. An output's is that of its smoothest difference, which is near its noise."""
    level = np.sort(sample[:, 0], axis=0)[_SPOTS // 2]
    sizes = np.sort(abs(_DIFFERENCES @ (sample - level).T)).T
    typical, mean = sizes[3 * _SPOTS // 4], sizes[:-2].mean(axis=0)
    # A signal that mostly rests has no typical difference, and one that rests at all spots has no mean one.
    sizes = np.where(typical > 1e-3 * mean, typical, mean)
    sizes = np.where(sizes > 1e-12 * sizes[0], sizes, np.inf)
    scale = np.concatenate([sizes[0, :inputs], sizes[:, inputs:].min(axis=0)])
    return level, np.where(scale < np.inf, scale, span / 10 + (span == 0))


def event_sizes(y: Array) -> Array:
    """For a channel that keeps returning to its least value, as counts and rainfall do, the height of a large event.

    Zero for any other. Such a channel has no usable robust scale: beside its quiet spells every event is a spike.
    """
    sizes, sample = np.zeros(y.shape[1]), np.asfortranarray(y[:: len(y) // _SPOTS | 1])
    rest = np.fmin.reduce(sample, axis=0)
    for channel in np.flatnonzero((sample == rest).sum(axis=0) > _RESTING * (~np.isnan(sample)).sum(axis=0)):
        heights = np.nan_to_num(y[:, channel] - rest[channel])
        starts = runs(heights > 0)[:, 0]
        if heights.min() == 0 and len(starts) >= (1 if np.mean(heights > 0) < _RARE else _EVENTS):
            sizes[channel] = np.quantile(np.maximum.reduceat(heights, starts), 0.9)
    return sizes


def copies(z: Array, sample: Array, alive: Array) -> dict[int, tuple[int, float, float]]:
    """{channel: (an earlier channel, slope, intercept)} for each one that is another in other units."""
    values = sample.T.reshape(z.shape[1], -1)
    values = values - values.mean(axis=1, keepdims=True)
    products = values @ values.T
    size = np.sqrt(products.diagonal())
    alike = abs(products) >= (1 - 1e-12) * np.outer(size, size)
    alike &= np.equal.outer(size == 0, size == 0)
    found: dict[int, tuple[int, float, float]] = {}
    for first, second in zip(*np.nonzero(alike), strict=True):
        if first >= second or not (alive[first] and alive[second]):
            continue
        a, b = z[:, first], z[:, second]
        if first in found or second in found or (np.isnan(a) != np.isnan(b)).any():
            continue
        low, high = np.nanargmin(a), np.nanargmax(a)
        slope = (b[high] - b[low]) / (a[high] - a[low])
        intercept = b[low] - slope * a[low]
        # Two sensors on one integrator also agree to many digits. A copy agrees to rounding.
        if np.nanmax(abs(b - slope * a - intercept)) <= 1e-14 * (np.nanmax(abs(b)) + abs(intercept)):
            found[int(second)] = int(first), float(slope), float(intercept)
    return found


def held(y: Array, sample: Array) -> dict[int, int]:
    """{output: rows per reading} for each that a logger repeats between readings.

    A coarse sensor also repeats itself, but not in rhythm, and it moves one count at a time.
    """
    found = {}
    for channel in np.flatnonzero((sample.T[:, 1:] == sample.T[:, :-1]).mean(axis=(1, 2)) > 0.3):
        steps = np.diff(y[:100_000, channel])
        moves = np.flatnonzero(abs(steps) > 0)
        # However few the moves, it is no chance if all fall on one beat.
        if (
            len(moves) > 3
            and (beat := int(np.gcd.reduce(np.diff(moves)))) ** (len(moves) - 1) > 1000
            and len(moves) * beat > len(steps) / 2
        ):
            found[int(channel)] = beat
        elif len(moves) >= 20:
            lengths, jumps = np.diff(moves), abs(steps[moves])
            usual = int(np.median(lengths))
            regular = (abs(lengths - usual) <= (usual > 3)).mean() > 0.75
            if usual > 1 and regular and np.median(jumps) > 2.5 * jumps.min():
                found[int(channel)] = usual
    return found


def hold_through_gaps(u: Array) -> None:
    """Fill the short gaps of an input that moves in steps, where it has the same reading on both sides.

    If it is read at a lower rate, all its steps fall in gaps and nothing can time them. It is then held throughout.
    """
    for column in u.T:
        known = np.flatnonzero(~np.isnan(column))
        same = np.diff(column[known]) == 0
        if 2 < len(known) < len(column) and same.mean() > 0.6:
            sure = (same | (np.median(np.diff(known)) > 1)) & (np.diff(known) <= 30)
            fill = np.repeat(np.where(sure, column[known[:-1]], np.nan), np.diff(known))
            np.copyto(column[known[0] : known[-1]], fill, where=~np.isnan(fill))
