"""A record as the filter walks it: row by row, or for a model in continuous time, moment by moment."""

from __future__ import annotations

import numpy as np

from statefit.basics.arrays import Array
from statefit.data.data import Data
from statefit.model.filters.setup import Field, acting_inputs, error_size
from statefit.model.physical.measured import without_lone_spikes
from statefit.model.system import System
from statefit.model.uneven.flow import Flow
from statefit.model.uneven.timeline import timeline
from statefit.numerics.kalman import Filter, FilterPlant, Signals, inputs_imputed


class Course:
    """y, u: new real arrays of the readings and of what each tap receives, with NaN for what is not known.

    steps: the time after each moment, under a `flow`. stamps: the moment of each row of the data.
    spans, rows: each experiment's moments, and its rows of the data.
    """

    def __init__(self, system: System, data: Data, field: Field, flow: Flow | None) -> None:
        self.steps: Array | None = None
        self.stamps: Array | slice = slice(None)
        self.rows = data.spans
        if (physics := system.parts.physics) and physics.equations.fed_back:
            data = physics.anew(data, data.y, system.delay, over_steps=not physics.linear)
        if flow is None:
            self.y, self.u, self.spans = field.signal(data.y), field.signal(acting_inputs(system, data)), data.spans
            self._lags = np.repeat(system.taps.lags, 1 + field.complex)
        else:
            self._line = line = timeline(data, flow.usual, flow.sources, flow.dead_times, flow.linear)
            self.y, self.u = line.placed(data.y), np.hstack([line.u, line.slopes])
            self.spans, self.steps, self.stamps = line.spans, line.steps, line.stamps

    @classmethod
    def gated(
        cls, system: System, data: Data, field: Field, flow: Flow | None, plant: FilterPlant, gate: float
    ) -> Course:
        """The same for a filter that sets spikes aside: they are also kept out of the terms that take readings."""
        course = cls(system, data, field, flow)
        if gate == np.inf or not ((physics := system.parts.physics) and physics.equations.fed_back):
            return course
        # A spike in a term throws the filter off, so the first suspects are found without it.
        readings, trusted = course.y, without_lone_spikes(data, gate * error_size(system))
        signals = cls(system, physics.anew(data, trusted, system.delay), field, flow).inputs_imputed()
        signals.y[:] = readings
        for span in course.spans:
            Filter(plant, plant.diffuse, signals.input_std.shape[1], gate).skip(signals.rows(span))
        course = cls(system, physics.anew(data, signals.y[course.stamps], system.delay), field, flow)
        course.y = readings
        return course

    def lags(self, span: slice) -> Array:
        """For each tap, how many of an experiment's first moments get an input from before it."""
        return self._lags if self.steps is None else (self._line.acting[span] < 0).sum(axis=0)

    def inputs_imputed(self) -> Signals:
        """With a guess and a doubt for each missing input."""
        return Signals(self.y, *inputs_imputed(self.u), self.steps)

    def unknown(self, u: Array, input_std: Array) -> Signals:
        """With these inputs, of which those that are missing have that doubt."""
        missing = np.isnan(self.u)
        return Signals(self.y, u, missing * input_std if missing.any() else np.empty((len(u), 0)), self.steps)
