"""Between an autoregression's coefficients and its partial autocorrelations, by Levinson's recursion.

The coefficients are those of x[t] = taps[0] x[t - 1] + taps[1] x[t - 2] + ..., which is stable exactly if every
partial autocorrelation lies between -1 and 1.
"""

from __future__ import annotations

from collections.abc import Iterable


def taps_of(partials: Iterable[float]) -> list[float]:
    taps: list[float] = []
    for partial in partials:
        taps = [*(tap - partial * mirrored for tap, mirrored in zip(taps, taps[::-1], strict=True)), partial]
    return taps


def partials_of(coefficients: Iterable[float], largest: float) -> list[float]:
    """Each is kept within `largest` of zero, so that the result is stable."""
    taps, partials = [float(tap) for tap in coefficients], []
    while taps:
        partial = min(max(taps.pop(), -largest), largest)
        taps = [(tap + partial * mirrored) / (1 - partial**2) for tap, mirrored in zip(taps, taps[::-1], strict=True)]
        partials.append(partial)
    return partials[::-1]
