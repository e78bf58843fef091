"""Imputed values for missing readings, so that a record with gaps has a summary.

Interpolated values are too smooth, and a regression on them learns the interpolation. These are instead drawn from
their distribution given all other readings, under the high-order ARX model; alternating that with a new regression is
stochastic EM. Imputed values for outputs only serve to choose the order and a start: the final fit uses none of them.
"""

from __future__ import annotations

from itertools import pairwise

import numpy as np
import scipy.linalg as sla
from scipy.special import ndtri

from statefit.basics.arrays import Array
from statefit.data.record import Record
from statefit.summary.whitening import Residuals, correlate

_BAND = 2**24  # entries of the banded system that are held at once


def interpolated(record: Record) -> Record:
    """The first guess: straight lines across the gaps of each experiment."""
    if not record.gappy:
        return record
    z = record.z.copy()
    for start, stop in pairwise(record.edges):
        for column in z[start:stop].T:
            if (lost := np.isnan(column)).any():
                beside = np.flatnonzero(lost[1:] != lost[:-1])
                known, rows = beside + lost[beside], np.flatnonzero(lost)
                column[rows] = np.interp(rows, known, column[known]) if len(known) else 0
    return record.with_samples(z)


def informed(filled: Record, unknown: Array, lags: int) -> Record:
    """A better first guess for a slow sensor: its response to the inputs, and straight lines for the rest.

    The response is regressed on the changes from one reading to the next, so that a drift does not disturb it.
    """
    p, z, positions = filled.inputs, filled.z.copy(), filled.positions
    for channel in p + np.flatnonzero(unknown[:, p:].any(axis=0) & (p > 0)):
        rows = np.flatnonzero(~unknown[:, channel])[:20_000]
        taps = min(2 * lags, len(rows) // (6 * p))
        rows = rows[positions[rows] >= taps]
        if taps < 2 or len(rows) < 3 * taps * p:
            continue
        joined = np.diff(rows) == np.diff(positions[rows])
        past = filled.u[rows[:, None] - np.arange(taps)[::-1]].reshape(len(rows), -1)
        changes = np.diff(np.column_stack([past, z[rows, channel]]), axis=0)[joined]
        response = np.linalg.lstsq(changes[:, :-1], changes[:, -1], rcond=1e-3)[0].reshape(taps, p, 1)
        forced = correlate(np.pad(filled.u, ((taps - 1, 0), (0, 0)), "edge"), response)
        rest = np.where(unknown[:, [channel]], np.nan, z[:, [channel]] - forced)
        z[:, [channel]] = forced + interpolated(Record(rest, 0, filled.edges)).z
    return filled.with_samples(z)


def _draws(cells: Array) -> Array:
    """A standard normal number for each cell, the same in every turn. The hash is SplitMix64's."""
    bits = (cells.astype(np.uint64) + np.uint64(1)) * np.uint64(0x9E3779B97F4A7C15)
    for shift, factor in (30, 0xBF58476D1CE4E5B9), (27, 0x94D049BB133111EB):
        bits = (bits ^ (bits >> np.uint64(shift))) * np.uint64(factor)
    return ndtri(((bits >> np.uint64(32)) + 0.5) / 2**32)


def conditional(residuals: Residuals, unknown: Array, anchor: Array) -> tuple[Array, Array]:
    """The most likely readings in the sorted cells `unknown`, and a random deviation from them.

    The errors' sum of squares is quadratic in those cells, with a banded matrix. The first rows of an experiment are
    in no error of their own, so they are also tied to their present values, with the precision `anchor` per channel.
    """
    filled, lags, overlaps = residuals.record, residuals.whitening.lags, residuals.whitening.overlaps
    (rows, channels), pulls = np.divmod(unknown, filled.z.shape[1]), residuals.pulls_at(unknown)
    experiment = np.searchsorted(filled.edges, rows, side="right") - 1
    # A row stands at places `low` to `high` of the windows that hold it.
    high = np.minimum(rows - filled.edges[experiment], lags)
    low = np.maximum(rows + lags + 1 - filled.edges[experiment + 1], 0)
    reach = np.searchsorted(rows, np.minimum(rows + lags, filled.edges[experiment + 1] - 1), side="right")
    d, upto, since = filled.z.shape[1], (high + 1) * overlaps[0].size, np.minimum(low, high + 1) * overlaps[0].size
    bandwidth = int((reach - np.arange(len(rows))).max())
    change, deviation = np.zeros((2, len(rows)))
    step = max(_BAND // bandwidth, 4 * bandwidth)
    for first in range(0, len(rows), step):
        # Neighbours on each side are solved for as well, so that the cut does not show.
        cells = np.arange(max(first - bandwidth, 0), min(first + step + bandwidth, len(rows)))
        band = np.zeros((min(bandwidth, len(cells)), len(cells)), order="F")
        a = cells
        for offset, diagonal in enumerate(band):
            a = a[a + offset < np.minimum(reach[a], cells[-1] + 1)]
            pair = ((rows[a + offset] - rows[a]) * d + channels[a]) * d + channels[a + offset]
            diagonal[a - cells[0]] = overlaps.take(upto[a] + pair) - overlaps.take(since[a] + pair)
        early = high[cells] < lags
        own = overlaps[-1, 0].diagonal()[channels[cells]]
        band[0] = band[0] * (1 + 1e-12) + early * anchor[channels[cells]] + 1e-12 * own + 1e-14
        lower = sla.cholesky_banded(band, overwrite_ab=True, lower=True, check_finite=False)
        half = sla.lapack.dtbtrs(lower, -pulls[cells, None], uplo="L")[0]
        noise = _draws(unknown[cells]) * ~early
        both = sla.lapack.dtbtrs(lower, np.column_stack([half, noise]), uplo="L", trans="T")[0]
        change[first : first + step], deviation[first : first + step] = both[first - cells[0] :][:step].T
    return filled.z.take(unknown) + change, deviation
