"""How far errors are from independent."""

from __future__ import annotations

import numpy as np

from statefit.basics.arrays import Array


def correlation_time(e: Array) -> float:
    """The number of readings that count as one: the sum of the squared autocorrelations, averaged over outputs."""
    times = []
    for column in e.T:
        readings = column[~np.isnan(column)][:32_768].clip(-1e30, 1e30)
        power = np.square(abs(np.fft.rfft(readings, max(len(readings), 2)))) + 1e-100
        # Neighbouring frequencies are independent, so their product has no bias, where a square would.
        times.append(max(power[: len(power) // 2 * 2].reshape(-1, 2).prod(axis=1).mean() / power.mean() ** 2, 1))
    return float(np.mean(times))
