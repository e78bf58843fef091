"""A record as the filter walks it: row by row, or for a model in continuous time, moment by moment."""

from __future__ import annotations

import numpy as np

from statefit.basics.arrays import Array
from statefit.data.data import Data
from statefit.model.filters.setup import Field, acting_inputs
from statefit.model.system import System
from statefit.model.uneven.flow import Flow
from statefit.model.uneven.timeline import timeline
from statefit.numerics.kalman import Signals, guessed


class Course:
    """y, u: new real arrays of the readings and of what each tap receives, with NaN for what is not known.

    steps: the time after each moment, under a `flow`. stamps: the moment of each row of the data.
    spans, rows: each experiment's moments, and its rows of the data.
    """

    def __init__(self, system: System, data: Data, field: Field, flow: Flow | None) -> None:
        self.steps: Array | None = None
        self.stamps: Array | slice = slice(None)
        self.rows = data.spans
        if flow is None:
            self.y, self.u, self.spans = field.signal(data.y), field.signal(acting_inputs(system, data)), data.spans
            self._lags = np.repeat(system.taps.lags, 1 + field.complex)
        else:
            self._line = line = timeline(data, flow.usual, flow.sources, flow.dead_times, flow.linear)
            self.y, self.u = line.placed(data.y), np.hstack([line.u, line.slopes])
            self.spans, self.steps, self.stamps = line.spans, line.steps, line.stamps

    def lags(self, span: slice) -> Array:
        """For each tap, how many of an experiment's first moments get an input from before it."""
        return self._lags if self.steps is None else (self._line.acting[span] < 0).sum(axis=0)

    def guessed(self) -> Signals:
        """With a guess and a doubt for each missing input."""
        return Signals(self.y, *guessed(self.u), self.steps)

    def unknown(self, u: Array, doubt: Array) -> Signals:
        """With these inputs, of which those that are missing have that doubt."""
        missing = np.isnan(self.u)
        return Signals(self.y, u, missing * doubt if missing.any() else np.empty((len(u), 0)), self.steps)
