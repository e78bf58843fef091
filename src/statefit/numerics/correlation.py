"""How far errors are from independent."""

from __future__ import annotations

import numpy as np

from statefit.basics.arrays import Array


def correlation_time(e: Array) -> float:
    """The number of samples that count as one: the sum of the squared autocorrelations, averaged over outputs."""
    power = (
        np.square(abs(np.fft.rfft(np.nan_to_num(e[:32_768], posinf=0, neginf=0).clip(-1e30, 1e30), axis=0))) + 1e-100
    )
    smooth = power[: len(power) // 2 * 2].reshape(-1, 2, e.shape[1])
    return float(np.maximum((smooth[:, 0] * smooth[:, 1]).mean(axis=0) / power.mean(axis=0) ** 2, 1).mean())
