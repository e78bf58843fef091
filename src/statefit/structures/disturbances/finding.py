"""Where a tone or a step would explain most of some whitened errors, found for all places at once."""

from __future__ import annotations

import numpy as np
from scipy.fft import irfft, next_fast_len, rfft

from statefit.basics.arrays import Array

_PADDING = 4  # points of the periodogram per cycle in the record


def best_tone(e: Array, cycles: float) -> tuple[float, float]:
    """The frequency in radians per row, with at least so many `cycles`, and the sum of squares that it explains."""
    size = next_fast_len(_PADDING * len(e), real=True)
    power, first = np.square(abs(rfft(e, size)[:-1])), int(np.ceil(cycles * size / len(e)))
    if first >= len(power):
        return np.pi, 0.0
    peak = first + int(power[first:].argmax())
    return 2 * np.pi * peak / size, 2 * float(power[peak]) / len(e)


class Onsets:
    """Errors `e`, which are orthogonal to the rows of the orthonormal `basis`, and zero where nothing was `read`."""

    def __init__(self, e: Array, basis: Array, read: Array) -> None:
        self.count, self.size = len(e), next_fast_len(2 * len(e), real=True)
        self.spectra = rfft(np.vstack([e, read, basis]), self.size)

    def best(self, shape: Array, allowed: Array) -> tuple[int, float]:
        """The row among those `allowed` at which this whitened shape explains most, and how much."""
        product = self.spectra * rfft(shape, self.size).conj()
        product[1] = self.spectra[1] * rfft(np.square(shape), self.size).conj()
        cross = irfft(product, self.size)[:, : self.count]
        energy, known = cross[1], np.einsum("kt,kt->t", cross[2:], cross[2:])
        gain = (
            allowed
            * np.square(cross[0])
            / (np.maximum(energy - known, 0) + 1e-4 * abs(energy) + 1e-9 * energy.max() + 1e-300)
        )
        return int(gain.argmax()), float(gain.max())
