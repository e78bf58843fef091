"""How far a signal is from independent."""

from __future__ import annotations

import numpy as np

from statefit.basics.arrays import Array

_REPEATS = 0.95  # the correlation of a signal with its own repeat


def correlation_time(e: Array) -> float:
    """The number of readings that count as one: the sum of the squared autocorrelations, averaged over outputs."""
    times = []
    for column in e.T:
        readings = column[~np.isnan(column)][:32_768].clip(-1e30, 1e30)
        power = np.square(abs(np.fft.rfft(readings, max(len(readings), 2)))) + 1e-100
        # The square of a periodogram is on average twice that of the spectrum.
        times.append(max(np.square(power / power.mean()).mean() / 2, 1))
    return float(np.mean(times))


def period_of(signal: Array) -> int | None:
    """The rows after which a signal repeats itself, if it does so at least once and moves about in between."""
    count, signal = len(signal), signal - signal.mean()
    products = np.fft.irfft(np.square(abs(np.fft.rfft(signal, 2 * count))))[: count // 2 + 1]
    power, lags = np.append(0, np.square(signal).cumsum()), np.arange(len(products))
    alike = products / np.sqrt(power[count - lags] * (power[-1] - power[lags]) + 1e-300)
    if not (again := np.flatnonzero((alike > _REPEATS) & (np.minimum.accumulate(alike) < 0))).size:
        return None
    first = again[: np.append(np.diff(again) > 1, True).argmax() + 1]
    return int(first[alike[first].argmax()])
