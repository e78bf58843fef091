"""The moments at which a reading is taken or a delayed input changes. Between two of them nothing happens."""

from __future__ import annotations

from dataclasses import dataclass
from itertools import pairwise

import numpy as np

from statefit.basics.arrays import Array
from statefit.data.data import Data
from statefit.data.times import distinct_steps, resolution, steps_after


@dataclass(frozen=True)
class Timeline:
    """steps: the time from each moment to the next. edges: each experiment's first moment, then their number.

    stamps: the moment of each row of the data.
    acting: (moment, tap), the row whose input the tap then receives; -1 if that is from before the experiment.
    u, slopes: (moment, tap), what it receives and how fast that rises; `slopes` has no columns under a step hold.
    """

    steps: Array
    edges: Array
    stamps: Array
    acting: Array
    u: Array
    slopes: Array

    @property
    def spans(self) -> list[slice]:
        return [slice(*ends) for ends in pairwise(self.edges.tolist())]

    def placed(self, y: Array) -> Array:
        """A new array of readings for each moment, with NaN between the stamps."""
        spread = np.full((len(self.steps), y.shape[1]), np.nan)
        spread[self.stamps] = y
        return spread


def timeline(data: Data, usual: float, sources: Array, dead_times: Array, linear: bool) -> Timeline:
    """Tap k takes input `sources[k]`, `dead_times[k]` late; before an experiment it has NaN.

    usual: the step between rows that have no stamps. linear: whether inputs run straight from row to row.
    """
    times = np.arange(len(data)) * usual if data.times is None else data.times
    u, edges = data.u[:, sources], np.array([0, *data.breaks, len(data)])
    slopes = np.empty((len(u), 0))
    if linear:
        steps = steps_after(times, data.breaks)[:, None]
        slopes = np.where(np.isnan(steps), 0.0, np.diff(u, axis=0, append=u[-1:]) / steps)
    if not dead_times.any() or not len(data):
        rows = np.arange(len(data))
        acting = np.broadcast_to(rows[:, None], u.shape)
        return Timeline(distinct_steps(times, data.breaks, usual), edges, rows, acting, u, slopes)
    least, moments, stamps, actings, count = resolution(times, usual), [], [], [], 0
    for span in data.spans:
        own, changes = times[span], linear | (np.diff(u[span], axis=0, prepend=np.nan) != 0)
        arrivals = np.unique((own[:, None] + dead_times)[changes])
        arrivals = arrivals[(arrivals < own[-1]) & (np.diff(arrivals, prepend=-np.inf) > least)]
        apart = np.searchsorted(own, arrivals - least) == np.searchsorted(own, arrivals + least)
        moments.append(np.union1d(own, arrivals[apart]))
        stamps.append(count + np.searchsorted(moments[-1], own))
        rows = np.searchsorted(own, moments[-1][:, None] - dead_times + 2 * least) - 1
        actings.append(np.where(rows < 0, -1, rows + span.start))
        count += len(rows)
    moment, stamp, acting = np.concatenate(moments), np.concatenate(stamps), np.concatenate(actings)
    u, edges = np.where(acting < 0, np.nan, np.take_along_axis(u, acting, 0)), np.append(stamp[edges[:-1]], count)
    slopes = np.where(acting < 0, 0.0, np.take_along_axis(slopes, acting, 0)) if linear else np.empty((count, 0))
    if linear:
        u = u + np.nan_to_num(slopes) * (moment[:, None] - dead_times - times[acting])
    return Timeline(distinct_steps(moment, edges[1:-1].tolist(), usual), edges, stamp, acting, u, slopes)
