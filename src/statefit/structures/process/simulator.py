"""A process candidate's plant alone, with its curves, as the judge of simulations runs it."""

from __future__ import annotations

import math

import numpy as np

from statefit.basics.arrays import Array
from statefit.engine.curves.exporting import curved_output
from statefit.engine.finishing import level_of, slope_at_zero_input
from statefit.engine.fit import Fit


class ProcessSimulator:
    """See `Simulator`. There is a fit for each output. credited: fits whose events are what they seem."""

    looseness = 1.0

    def __init__(self, fits: list[Fit], credited: list[Fit] | None = None) -> None:
        self._outputs = [curved_output(fit, level_of(fit, False), slope_at_zero_input(fit)) for fit in fits]
        self.dead_time = math.ceil(max((path.dead for fit in fits for path in fit.hypothesis.paths), default=0))
        # Events that are not credited may have been invented to follow the plant's own misfit, so they cost the same.
        self.parameters = sum(fit.plant_parameters + len(fit.hypothesis.events) for fit in fits)
        self.events, self.whitened = None, credited is not None
        if credited and any(fit.hypothesis.events for fit in credited):
            self.events = np.column_stack([fit.effect(fit.hypothesis.events) for fit in credited])
            self.parameters = sum(fit.parameters for fit in credited)

    def simulate(self, u: Array, y: Array | None) -> Array:
        rows, columns = np.ascontiguousarray(u.T), []
        for i, output in enumerate(self._outputs):
            columns.append(output.simulate(rows, y[:, i] if y is not None and output.kinds else None))
        return np.column_stack(columns)

    def free_responses(self, count: int) -> Array:
        paths = [(i, path) for i, output in enumerate(self._outputs) for path in output.paths]
        if not any(path.integrates for _, path in paths):
            count = min(count, 10 + int(10 * max((1 / (1 / path.lags).real.min() for _, path in paths), default=0)))
        rows = [(i, row) for i, path in paths for row in path.free_responses(count)]
        free = np.zeros((count, len(self._outputs), len(rows)))
        for k, (i, row) in enumerate(rows):
            free[:, i, k] = row
        return free
