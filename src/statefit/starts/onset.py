"""First guesses of the dead time, by scanning all lags at once."""

from __future__ import annotations

from itertools import pairwise

import numpy as np

from statefit.basics.arrays import Array
from statefit.data.record import Record
from statefit.numerics import response
from statefit.numerics.linalg import solve_upper, triangle
from statefit.summary.arx import significant
from statefit.summary.windows import sliding

_POLES = np.append(np.exp(-1 / np.geomspace(1.5, 1000, 12)), 1)


def onset(record: Record, delay: Array, channel: int, longest: int, resolution: Array, least: int) -> int:
    """The lag at which a few taps of one input add most to a short regression, or 0 if none adds anything.

    `least` is 1 under feedback, where an input foretells the output of its own sample by answering to it.
    """
    p, m, taps = record.inputs, record.outputs, 3
    lags = max(2, min(16 // m, 8, len(record) // (20 * (p + m))))
    rows = np.flatnonzero(record.positions >= lags)

    def past(j: int, first: int, count: int) -> Array:
        """An input at so many lags from the `first`. Before an experiment's start its first value stands in."""
        parts = (record.u[start:stop, j] for start, stop in pairwise(record.edges))
        led_in = (np.append(np.full(first + count - 1, u[0]), u)[: len(u) + count - 1, None] for u in parts)
        return np.vstack([sliding(u, count)[lags:, ::-1] for u in led_in])

    others = [past(j, delay[j], lags + 1) for j in range(p) if j != channel]
    window = sliding(np.ascontiguousarray(record.y), lags + 1)[rows - lags]
    basis = np.linalg.qr(np.hstack([np.ones((len(rows), 1)), *others, window[:, :-m]]))[0]
    y = window[:, -m:] - basis @ (basis.T @ window[:, -m:])
    y = solve_upper(triangle(np.vstack([y, np.diag(resolution) * np.sqrt(len(y))])), y.T, transposed=True).T
    u = past(channel, 0, longest + taps)
    known = basis.T @ u
    gram = np.zeros((longest + 1, taps, taps))
    for gap in range(taps):
        whole, foretold = (np.einsum("ti,ti->i", M[:, gap:], M[:, : M.shape[1] - gap]) for M in (u, known))
        products = whole - foretold
        for i in range(taps - gap):
            gram[:, i, i + gap] = gram[:, i + gap, i] = products[i : i + longest + 1]
    cross = sliding(u.T @ y, taps).reshape(-1, taps, m)
    gram += 1e-9 * len(rows) * np.eye(taps)
    gain = len(rows) * np.einsum("dim,dim->d", cross, np.linalg.solve(gram, cross))
    gain[:least] = 0
    if not significant(gain.max(), taps * m, 1e-3 / longest):
        return 0
    # A periodic input repeats its peak, and a slow plant flattens it: take the first, then climb to its top.
    lag = int(np.argmax(gain >= 0.9 * gain.max()))
    return lag + int(np.argmax(gain[lag : lag + taps]))


def first_order_delays(record: Record, longest: int) -> Array:
    """For each input, the delay with which a first-order lag of it best follows the outputs' readings.

    It is rough, but looks at no past output, so neither a controller nor a slow sensor misleads it.
    """
    size, delay = 2 * len(record), np.zeros(record.inputs, int)
    known = ~np.isnan(record.y)
    y, counts = np.nan_to_num(record.y - np.nanmean(record.y, axis=0)), known.sum(axis=0)

    def lagged(weights: Array, x: Array) -> Array:
        """sum_t weights[t] x[t - d], as (d, pole, output)."""
        spectrum = np.fft.rfft(weights, size, axis=0)[:, None] * np.fft.rfft(x, size, axis=0).conj()[..., None]
        return np.fft.irfft(spectrum, size, axis=0)[: longest + 1]

    for j in range(record.inputs):
        pushes = (record.u[start:stop, [j]] - record.u[start, j] for start, stop in pairwise(record.edges))
        x = np.vstack([response.states(np.diag(_POLES), u * np.ones(len(_POLES)), 0 * _POLES)[:-1] for u in pushes])
        power = lagged(known, x**2) - lagged(known, x) ** 2 / np.maximum(counts, 1)
        share = lagged(y, x) ** 2 / (np.maximum(power, 1e-6 * power[0]) * np.square(y).sum(axis=0) + 1e-300)
        gain = -np.log(1 - share.max(axis=1).clip(0, 1 - 1e-9)).sum(axis=1)
        # Among a thousand delays of a slow signal, some follow any drift a little.
        delay[j] = gain.argmax() if gain.max() > gain[0] + 0.05 and share[gain.argmax()].max() > 0.6 else 0
    return delay
