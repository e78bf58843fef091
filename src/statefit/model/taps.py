"""Dead time as a delay line for each input, from which the columns of B and D are fed."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from statefit.basics.arrays import Array
from statefit.numerics.response import delayed


class Taps(NamedTuple):
    """Column k takes input `sources[k]`, `lags[k]` samples late. `delay` is the length of each input's line."""

    sources: Array
    lags: Array
    delay: Array

    @property
    def firsts(self) -> Array:
        """Where each input's line begins among the delay states."""
        return np.cumsum(self.delay) - self.delay

    def acting(self, u: Array, before: float = 0.0, past: Array | None = None) -> Array:
        """What each tap receives, (time, taps). Before the first row it is `past`, the delay states, or `before`."""
        own = np.array_equal(self.sources, np.arange(u.shape[1]))
        taken = delayed(u if own else u[:, self.sources], self.lags, before)
        if past is not None and past.size:
            taken = taken.astype(np.result_type(taken, past))
            for k, (first, lag) in enumerate(zip(self.firsts[self.sources], self.lags, strict=True)):
                taken[:lag, k] = past[first : first + lag][::-1][: len(u)]
        return taken

    def summed(self, columns: Array) -> Array:
        """An array whose last axis runs over the taps, added up for each input."""
        if np.array_equal(self.sources, np.arange(len(self.delay))):
            return columns
        total = np.zeros((*columns.shape[:-1], len(self.delay)), columns.dtype)
        np.add.at(total.T, self.sources, columns.T)
        return total

    def gathered(self, terms: Array) -> Array:
        """The response to each input, (time, signals, inputs), from that to each tap."""
        count, signals, taps = terms.shape
        late = delayed(terms.reshape(count, signals * taps), np.tile(self.lags, signals))
        return self.summed(late.reshape(terms.shape))

    def onto_present(self, M: Array) -> Array:
        """The part of B or D that acts on the inputs themselves."""
        return self.summed(np.where(self.lags == 0, M, 0))

    def onto_past(self, M: Array) -> Array:
        """The part of B or D that acts on the delay states."""
        onto, late = np.zeros((len(M), self.delay.sum()), M.dtype), self.lags > 0
        np.add.at(onto.T, (self.firsts[self.sources] + self.lags - 1)[late], M.T[late])
        return onto

    def shortest(self) -> Array:
        """Each input's least lag: the dead time that all its taps share."""
        least = self.delay.copy()
        np.minimum.at(least, self.sources, self.lags)
        return least
