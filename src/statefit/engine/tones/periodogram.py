"""The periodogram in which every search for a tone begins, and the states that carry a tone on."""

from __future__ import annotations

import numpy as np
import scipy.linalg as sla
from scipy.fft import next_fast_len, rfft

from statefit.basics.arrays import Array

PADDING = 4  # points to each cycle in the record: a peak then loses 5% at most


def periodogram(errors: Array, rows: Array, span: int) -> Array:
    """The chi-squared that a tone would explain of these `errors`, at even steps from 0 to half a cycle per row.

    The errors have unit variance, and stand in these `rows` of a record of length `span`.
    """
    spread = np.zeros(2 * next_fast_len(PADDING * span // 2, real=True), np.float32)
    spread[rows] = errors / np.sqrt(len(errors) / 2)
    return np.square(abs(rfft(spread)))


def place_of(frequency: Array, power: Array) -> Array:
    """Where frequencies, in cycles per row, are in a periodogram."""
    return np.minimum(np.round(2 * frequency * (len(power) - 1)).astype(int), len(power) - 1)


def peaks(power: Array, span: int, repeats: float, known: Array, count: int) -> list[float]:
    """The frequencies of the `count` highest peaks that make so many `repeats` in the record, and are not `known`."""
    power, places, found = power.copy(), list(place_of(known, power)), []
    near, slowest = place_of(np.array([1.8, repeats]) / span, power)
    power[:slowest] = 0
    for _ in range(count):
        for place in places:
            power[max(place - near, 0) : place + near] = 0
        places = [int(power.argmax())]
        if power[places[0]] > 0:
            found.append(places[0] / (2 * len(power) - 2))
    return found


def turning(frequency: Array) -> tuple[Array, Array]:
    """A for tones of these frequencies, and a mask of the states that it has, of two for each tone.

    A tone at half the rate has one.
    """
    angles, kept = 2 * np.pi * frequency, np.column_stack([frequency > 0, frequency < 0.5]).ravel()
    A = sla.block_diag(np.empty((0, 0)), *([[np.cos(a), np.sin(a)], [-np.sin(a), np.cos(a)]] for a in angles))
    return A[kept][:, kept], kept
