"""The stem of a valve that sticks."""

from __future__ import annotations

from statefit.basics.arrays import Array
from statefit.numerics.kernels.compile import kernel


@kernel
def stick(signal: Array, ends: Array, band: float, lag: float) -> None:
    """Overwrite a signal with the stem, which rests until it is `band` behind, and then slips to `lag` behind.

    ends: the row after each experiment. Each begins with the stem at the signal.
    """
    start = 0
    for stop in ends:
        stem = signal[start]
        for t in range(start, stop):
            if signal[t] - stem > band:
                stem = signal[t] - lag
            elif stem - signal[t] > band:
                stem = signal[t] + lag
            signal[t] = stem
        start = stop
