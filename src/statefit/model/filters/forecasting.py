"""Forecasts: the record as far back as it bears on the future, without its faults, and the estimates past its end."""

from __future__ import annotations

import warnings
from collections.abc import Iterable
from dataclasses import replace
from itertools import pairwise
from typing import TYPE_CHECKING, Any

import numpy as np

from statefit.basics.arrays import Array, as_signal
from statefit.basics.errors import DataError, FitWarning, whole_number
from statefit.data.data import Data
from statefit.data.record import Record
from statefit.model.filters import fed_back, strides
from statefit.model.filters.filtering import Estimates, Setting, held
from statefit.model.filters.setup import Field, error_size, spread
from statefit.model.records import planned
from statefit.model.scores.compare import spike_limit
from statefit.model.system import System
from statefit.model.uneven.embedding import flow_for
from statefit.numerics.kalman import DIFFUSE, EstimatedRows, Filter, Signals
from statefit.numerics.response import spectral_radius
from statefit.numerics.threads import one_thread

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_GROSS = 50.0  # standard deviations: a reading that no noise gives, though the fit saw no spikes
_FEWEST = 20  # rows, to tell a fault from the rest
_FAR = 3.0  # ranges of the other readings, beyond which one is a fault
_BLANK_WORK = 1e9  # rows of pauses times the order squared: about a second
_BLANK_CELLS = 1e7  # rows of pauses times the channels
_VAGUE = 100.0  # times the spread of the readings: a forecast that says nothing


class Forecast(Estimates):
    """`Estimates` for the rows after a record, with `.plot()`.

    past: the rows that it was made from, with NaN for the readings that were set aside.
    """

    def __init__(self, model: System, setting: Setting, whole: Data, first: int) -> None:
        super().__init__(setting, whole, "forecast", first)
        past = whole[:first]
        y, dt = np.where(self._gated[:first], np.nan, past.y), past.dt or model.dt
        self.past = past.replace(y=y, dt=dt, outputs=model.outputs, inputs=model.inputs, units=model.units)

    def _blocks(self, run: Filter, signals: Signals, skipped: int) -> Iterable[EstimatedRows]:
        strides.skip(run, signals.rows(slice(skipped)))
        future = signals.rows(slice(skipped, None))
        return run.filtered(future) if self._setting.field.complex else strides.unread(run, future)

    def plot(self, actual: Any = None, **settings: Any) -> Figure:
        """The end of the record and the forecast, with its band. See `statefit.plot.records.forecast`."""
        from statefit.plot.records import forecast  # this points up, since users look for it here

        return forecast(self, actual, **settings)


@one_thread()
def forecast(
    system: System, noise: tuple[Array, Array], data: Data, future: Any, x0: Any, P0: Any, reject: Any
) -> Forecast:
    """Estimates for the rows after the last experiment. `future` is their inputs, or just their number."""
    physics = system.parts.physics
    terms = len(physics.equations.terms) if physics else 0
    logged = replace(system.parts, inputs=system.inputs[: len(system.inputs) - terms])
    data, started = system._matched(data), x0 is not None or P0 is not None
    past = data[data.spans[-1]] if started else _across_pauses(system, data)
    if (fitted := bool(system.info.samples)) and reject != np.inf:
        past, reject = _without_faults(system, past), (spike_limit(system) or _GROSS) if reject is None else reject
    future = system._matched(future, own_rows=True).u if isinstance(future, Data) else planned(future, logged)
    if np.ndim(future) == 0:
        last = held(past.u - system.u0)[-1:].sum(axis=0) + system.u0
        future = np.tile(last, (whole_number("The number of samples to forecast", future), 1))
    u = as_signal(future, "u")
    if terms and u.shape[1] == len(logged.inputs):
        u = np.pad(u, [(0, 0), (0, terms)])
    if u.shape[1] != len(system.inputs):
        raise DataError(f"The future inputs have shape {u.shape}; the model takes (time, {len(logged.inputs)}).")
    blank = np.full((len(u), len(system.outputs)), np.nan)
    times = past.times
    if times is not None:
        times = np.append(times, times[-1:].sum() + np.arange(1, len(u) + 1) * (system.dt or 1.0))
    whole = past.replace(y=np.vstack([past.y, blank]), u=np.vstack([past.u, u]), times=times)
    setting = Setting(system, noise, Field(system, whole), x0, P0, reject, flow_for(system, whole))
    if terms:
        whole = fed_back.with_coming_terms(system, setting, whole)
    result = Forecast(system, setting, whole, len(past))
    if fitted and len(data) and (result.output_std > _VAGUE * (spread(data.y) + error_size(system))).any():
        warnings.warn(
            f"The forecast says little: its error is over {_VAGUE:g} times the spread of the readings. It starts from "
            f"the last {len(past):,} rows. Give more rows since the last break, or every future input, or forecast "
            "less far.",
            FitWarning,
            stacklevel=4,
        )
    return result


def _across_pauses(system: System, data: Data) -> Data:
    """The last experiment, joined to those before it by blank rows, as far back as the pauses are known and matter."""
    step, edges, A = system.dt or data.dt or 1.0, [0, *data.breaks, len(data)], system._joined.A
    room = min(_BLANK_WORK / max(len(A), 10) ** 2, _BLANK_CELLS / (data.y.shape[1] + data.u.shape[1]))
    decay = abs(np.log(max(spectral_radius(A), 1e-300))) if data.pauses else 0.0
    blanks: dict[int, int] = {}
    for row in reversed(data.breaks):
        count = max(round(data.pauses.get(row, 0.0) / step) - 1, 0)
        # Once every state has died out or run away, the rows before the pause tell nothing.
        if row not in data.pauses or (room := room - count) < 0 or count * decay > np.log(DIFFUSE):
            break
        blanks[row] = count
    edges = edges[-len(blanks) - 2 :]
    if not blanks:
        return data[edges[0] :]
    places = np.repeat(edges[1:-1], [blanks[row] for row in edges[1:-1]]) - edges[0]
    y, u = (np.insert(signal[edges[0] :], places, np.nan, axis=0) for signal in (data.y, data.u))
    if data.times is None:
        return data.replace(y=y, u=u, breaks=())
    times = data.times[edges[0] : edges[1]]
    for start, stop in pairwise(edges[1:]):
        blank, own = step * np.arange(1, blanks[start] + 1), data.times[start:stop] - data.times[start]
        times = np.concatenate([times, times[-1] + blank, times[-1] + data.pauses[start] + own])
    return data.replace(y=y, u=u, times=times, breaks=())


def _without_faults(system: System, past: Data) -> Data:
    """Without the faults that the filter's gate would let in: long runs of a code, wild inputs, and early spikes."""
    from statefit.cleaning.faults import set_aside  # this points up: a forecast must leave out what a fit does

    z, p = np.hstack([past.u, past.y]), len(past.inputs)
    if np.iscomplexobj(z) or (~np.isnan(z)).sum(axis=0).min() < _FEWEST:
        return past
    set_aside(Record(z, p, np.array([0, len(z)])))
    # An input that leaps in the last rows has had no time to show that it acts.
    faulty = {name for _, name in system.info.outliers}
    for j in (j for j, name in enumerate(system.inputs) if name not in faulty):
        last = np.flatnonzero(~np.isnan(z[:, j])).max(initial=0)
        z[last:, j] = past.u[last:, j]
    # Until it has had about a reading for each state, the filter expects nothing, so that no reading surprises it.
    for column in z[:, p:].T:
        read = np.flatnonzero(~np.isnan(column))
        low, high = np.sort(column[read])[[2, -3]] if len(read) >= _FEWEST else (-np.inf, np.inf)
        early = read[: 2 * len(system._joined.A) + 10]
        column[early[abs(column[early] - column[early].clip(low, high)) > _FAR * (high - low or np.inf)]] = np.nan
    return past.replace(y=z[:, p:], u=z[:, :p])
