"""The user's record, with all that is needed to make the likelihood's samples of it at any dead times."""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np

from statefit.basics.arrays import Array
from statefit.data.data import Data
from statefit.model.physical.equations import Equations
from statefit.model.physical.measured import with_terms
from statefit.structures.greybox.samples import Samples, samples_of


@dataclass(frozen=True)
class Recording:
    """delay, linear, before: as for `samples_of`, for the logged inputs.

    The terms of the `equations` are worked out at these `constants`, from the `trusted` readings: those of the data
    without any known spikes. `noise` is the standard deviation of each sensor's, or 0 while that is unknown.
    """

    data: Data
    delay: Array
    linear: bool
    before: Array | None
    equations: Equations
    constants: Array
    trusted: Array
    noise: Array

    def samples(self) -> Samples:
        if not self.equations.terms:
            return samples_of(self.data, self.delay, self.linear, self.before)
        delay, before = self.equations.delays(self.delay), self.before
        trusted = self.data.replace(y=self.trusted)
        extended = with_terms(trusted, self.equations.terms, self.constants, delay, self.noise, not self.linear)
        if before is not None:
            firsts = [0, *trusted.breaks]
            resting = Data(trusted.y[firsts], np.tile(before, (len(firsts), 1)), inputs=trusted.inputs)
            before = with_terms(resting, self.equations.terms, self.constants, 0 * delay, self.noise, False).u
        return samples_of(extended.replace(y=self.data.y), delay, self.linear, before)

    def samples_in(self, rows: slice) -> Samples:
        """Those of some rows of the data alone, with the inputs from before them that still act."""
        data, first = self.data, rows.start
        if (first, rows.stop) == (0, len(data)):
            return self.samples()
        if first:  # one more row than needed, so that no start in mid-experiment is taken for one at rest
            times = np.arange(first) * (data.dt or 1.0) if data.times is None else data.times[:first]
            begun = max(row for row in (0, *data.breaks) if row < first)
            earliest = times[-1] - self.delay.max() * (data.dt or 1.0)
            first = max(begun + int(np.searchsorted(times[begun:], earliest)) - 1, begun)
        cut = slice(first, rows.stop)
        samples = replace(self, data=data[cut].replace(dt=data.dt), trusted=self.trusted[cut]).samples()
        samples = replace(samples, rows=np.where(samples.rows < 0, -1, samples.rows + first))
        return samples.part(np.maximum.accumulate(samples.rows) >= rows.start) if rows.start else samples

    def distrusting(self, rows: Array, outputs: Array) -> Recording:
        """With these readings, and no others, kept out of the terms."""
        return replace(self, trusted=_blanked(self.data.y, rows, outputs))

    def without(self, rows: Array, outputs: Array) -> Recording:
        """With these readings missing altogether."""
        if not len(rows):
            return self
        data = self.data.replace(y=_blanked(self.data.y, rows, outputs))
        return replace(self, data=data, trusted=_blanked(self.trusted, rows, outputs))


def _blanked(y: Array, rows: Array, outputs: Array) -> Array:
    y = y.copy()
    y[rows, outputs] = np.nan
    return y
