"""Whether the errors of a filter hold any trace of a jump, load, trend, tone or level of an experiment's own.

The search for those takes many times as long as the fit, and on a long record one pass tells whether it can find any.
Each would leave the filter's white errors a mean over some stretch, or a line in their spectrum (the score test).
"""

from __future__ import annotations

import numpy as np
from scipy.special import chdtri

from statefit.basics.arrays import Array

_FALSE_ALARMS = 0.01  # the share of undisturbed records that are searched all the same
_TESTS = 5  # for each row, by windows of each power of 2 that overlap by three quarters; the lines make 1
_LONG = 5000  # readings of each output; on fewer the search is quick, and it finds fainter disturbances
_MEMORIES = 300  # of the filter, in the record; in fewer, noise on the states can stand in for a disturbance


def may_be_disturbed(e: Array, pole: float) -> bool:
    """False if whitened errors, as (row, output) with NaN for no reading, are many and show no such trace.

    pole: the radius of the filter's slowest pole.
    """
    read = e == e
    count = read.sum(axis=0).min()
    if count < _LONG or count * (1 - pole) < _MEMORIES:
        return True
    e, level = np.where(read, e, 0.0), _FALSE_ALARMS / 2 / e.size
    return _strongest_stretch(e, read) > chdtri(1, level / _TESTS) or _strongest_line(e, read) > chdtri(2, level)


def may_hold_steps(e: Array) -> bool:
    """Whether errors in any unit, as (row, output) with NaN for no reading, have a mean over some stretch."""
    read = e == e
    e = np.where(read, e, 0.0)
    e = e / (np.sqrt(np.square(e).sum(axis=0) / np.maximum(read.sum(axis=0), 1)) + 1e-300)
    return _strongest_stretch(e, read) > chdtri(1, _FALSE_ALARMS / _TESTS / e.size)


def _strongest_stretch(e: Array, read: Array) -> float:
    """The largest chi-squared of the errors' mean over any window."""
    sums, counts = (np.pad(each.cumsum(axis=0), [(1, 0), (0, 0)]) for each in (e, read))
    strongest = 0.0
    for width in (2**power for power in range(len(e).bit_length() + 1)):
        first = np.arange(0, len(e), max(width // 4, 1))
        stop = np.minimum(first + width, len(e))
        means = np.square(sums[stop] - sums[first]) / np.maximum(counts[stop] - counts[first], 1)
        strongest = max(strongest, float(means.max()))
    return strongest


def _strongest_line(e: Array, read: Array) -> float:
    """The largest chi-squared of a tone's two weights. Padding with zeros finds one between two lines too."""
    power = np.square(abs(np.fft.rfft(e, 2 ** (len(e).bit_length() + 1), axis=0)))
    return float((2 * power.max(axis=0) / read.sum(axis=0)).max())
