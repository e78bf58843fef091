"""A record of outputs and inputs, with its sample time and names."""

from __future__ import annotations

from bisect import bisect
from collections.abc import Iterable, Mapping, Sequence
from copy import copy
from itertools import pairwise
from numbers import Real
from typing import Any

import numpy as np

from statefit.basics.arrays import Array, as_signal, frozen
from statefit.basics.errors import DataError, whole_number
from statefit.data import grid
from statefit.data.dates import after, checked_dates, dates_among
from statefit.data.info import Note
from statefit.data.points import keep_no_beat, on_scan_grid, own_points
from statefit.data.times import checked_times, index_times, median_step, pauses_at, steps_after

_INTERPOLATED = Note(
    "uneven-time",
    "The stamps are unevenly spaced, so the readings were interpolated onto an even grid. That blurs fast "
    "dynamics. Process and grey-box models use the stamps exactly.",
    misleading=True,
)
_UNORDERED = Note(
    "time-order",
    "The times in the index do not always rise, so they were ignored and the rows taken as they stand. Sort them, or "
    "read them with Data.from_frame; if the rows are in order and even, give dt.",
    misleading=True,
)
_EVEN = 1e-6  # the share by which the steps of an even index differ in rounding


def sample_time(dt: object) -> float | None:
    """`dt` as a plain float, or None where it is unknown."""
    if dt is None:
        return None
    if isinstance(dt, bool) or not isinstance(dt, Real) or not 0 < float(dt) < np.inf:
        raise ValueError(f"dt must be a positive number of seconds, or None where it is unknown, not {dt!r}.")
    return float(dt)


def channel_names(given: Sequence[str] | str | None, count: int, letter: str) -> tuple[str, ...]:
    """`count` distinct names: those given, or y1, y2, ..."""
    if given is None:
        return tuple(f"{letter}{i + 1}" for i in range(count))
    names = (given,) if isinstance(given, str) else tuple(str(name) for name in given)
    if len(names) != count or len(set(names)) != count:
        raise DataError(f"{letter} has {count} channels but its names are {list(names)}. Name each one once.")
    return names


def places(own: tuple[str, ...], wanted: Sequence[str]) -> list[int]:
    """Where each wanted name is, if both are the same names; else the places as they stand."""
    return [own.index(name) for name in (wanted if set(own) == set(wanted) else own)]


def _own_names(values: Any) -> list[str] | None:
    """The column names of a pandas or polars frame or series, where they are usable."""
    names: list[Any] = list(values.columns) if hasattr(values, "columns") else [getattr(values, "name", None)]
    return names if all(isinstance(name, str) and name for name in names) else None


class Data:
    """Outputs `y` and inputs `u` as (time, channel). NaN is a missing reading.

    dt: seconds between samples, if known. By default a pandas index of times gives it, and `times` if it is uneven.
    times: each row's own stamp, in seconds or as dates, rising within an experiment. `dt` is then the median step.
        Models in continuous time take the rows of `stamped()`, and the others those of `even()`.
    dates: the date and time of each row, for notes and plots. By default a file, an index or `times` gives them.
    outputs, inputs: channel names.
    breaks: rows where a new experiment starts. No fit runs across a break.
    pauses: for each break where it is known, the seconds since the row before it. A forecast runs across those.
    units: the unit of each named channel that has one.
    notes: what reading the file had to decide; `fit` passes them on.
    """

    # For an even grid: the stamped rows that it was made from, and the row of the grid nearest to each.
    _logged: tuple[Data, Array] | None = None

    def __init__(
        self,
        y: Any,
        u: Any = None,
        *,
        dt: float | None = None,
        times: Any = None,
        outputs: Sequence[str] | str | None = None,
        inputs: Sequence[str] | str | None = None,
        breaks: Sequence[int] = (),
        pauses: Mapping[int, float] | None = None,
        units: Mapping[str, str] | None = None,
        notes: Sequence[Note] = (),
        dates: Any = None,
    ) -> None:
        self.y = frozen(as_signal(y, "y"))
        self.u = frozen(np.empty((len(self.y), 0)) if u is None else as_signal(u, "u"))
        if self.y.shape[1] == 0:
            raise DataError("y has no channels. Give at least one output.")
        if len(self.u) != len(self.y):
            turned = self.y.shape[1] in self.u.shape or self.u.shape[1] == len(self.y)
            remedy = "Signals are (time, channel): transpose one that is (channel, time)."
            raise DataError(
                f"y has {len(self.y)} rows and u has {len(self.u)} (shapes {self.y.shape} and {self.u.shape}). "
                + (remedy if turned and max(self.y.shape[1], self.u.shape[1]) > 1 else "Cut both to one length.")
            )
        self.dt = sample_time(dt)
        self.outputs = channel_names(_own_names(y) if outputs is None else outputs, self.y.shape[1], "y")
        self.inputs = channel_names(_own_names(u) if inputs is None else inputs, self.u.shape[1], "u")
        self.breaks = tuple(sorted({whole_number("A break", row, 0) for row in breaks} - {0}))
        if self.breaks and self.breaks[-1] >= len(self):
            raise DataError(f"A break at row {self.breaks[-1]} lies past the {len(self)} rows. Remove it.")
        self.pauses = dict(pauses or {})
        starts = set(self.breaks)
        for row, pause in self.pauses.items():
            if row not in starts or not 0 < pause < np.inf:
                raise DataError(f"pauses must give positive seconds for rows in breaks, not {pause!r} for row {row}.")
        self.times = None if times is None else checked_times(times, len(self), self.breaks)
        if self.times is not None and dt is None:
            self.dt = median_step(self.times, self.breaks)
        dates = dates_among(times, [y, u]) if dates is None else dates
        self.dates = None if dates is None else checked_dates(dates, len(self))
        self.units = dict(units or {})
        self.notes = tuple(notes)
        if dt is None and times is None:
            self._take_time(*index_times([y, u]))

    def _take_time(self, stamps: Array | None, ruled: float | None) -> None:
        """The sample time from a pandas index, and its stamps too where they are uneven."""
        if stamps is None:
            return
        steps = np.delete(steps_after(stamps, self.breaks), np.array([0, *self.breaks]) - 1)
        if not (steps > 0).all():
            self.notes += (_UNORDERED,)
        elif len(steps):
            self.dt = ruled or median_step(stamps, self.breaks)
            if not ruled and np.ptp(steps) > _EVEN * steps.min():
                self.times = frozen(stamps)

    @classmethod
    def from_frame(
        cls,
        frame: Any,
        *,
        outputs: Any,
        inputs: Any = (),
        time: str | int | None = None,
        dt: float | None = None,
        tags: Any = None,
    ) -> Data:
        """From a pandas or polars frame. The arguments are those of `statefit.read`."""
        from statefit.io.read import read_frame  # this points up, since users look for it here

        return read_frame(frame, outputs=outputs, inputs=inputs, time=time, dt=dt, tags=tags)

    @classmethod
    def join(cls, parts: Sequence[Data]) -> Data:
        """Several experiments as one Data, with a break between each and the next."""
        if not any(len(part) for part in parts):
            raise DataError("There are no samples. Give at least one experiment with rows in it.")
        steps = [part.dt for part in parts if part.dt is not None]
        differ = bool(steps) and max(steps) > 1.01 * min(steps)
        if any(part.times is not None or (differ and part._interpolated) for part in parts):
            return cls._joined([part._with_times() for part in parts], None)
        if differ:
            raise DataError(
                f"The experiments have sample times from {min(steps):g} to {max(steps):g} s. Resample them to one rate."
            )
        whole = cls._joined(parts, float(np.median(steps)) if steps else None)
        if len(steps) < len(parts) or not any(part._logged for part in parts):
            return whole
        starts = np.cumsum([0, *map(len, parts)])
        slots = [at + (p._logged[1] if p._logged else np.arange(len(p))) for at, p in zip(starts, parts, strict=False)]
        return whole.beside(cls._joined([part._with_times() for part in parts], None), np.concatenate(slots))

    @classmethod
    def _joined(cls, parts: Sequence[Data], dt: float | None) -> Data:
        first = parts[0]
        parts = [part._aligned(first, number) for number, part in enumerate(parts) if len(part)]
        times = [part.times for part in parts if part.times is not None]
        dates = [part.dates for part in parts if part.dates is not None]
        starts = np.cumsum([0, *map(len, parts)])
        return cls(
            np.concatenate([part.y for part in parts]),
            np.concatenate([part.u for part in parts]),
            dt=dt,
            times=np.concatenate(times) if times else None,
            outputs=first.outputs,
            inputs=first.inputs,
            breaks=[start + row for start, part in zip(starts, parts, strict=False) for row in (0, *part.breaks)],
            pauses={
                int(start + row): pause
                for start, part in zip(starts, parts, strict=False)
                for row, pause in part.pauses.items()
            },
            units=first.units,
            notes=_joint_notes(parts),
            dates=np.concatenate(dates) if len(dates) == len(parts) else None,
        )

    @property
    def _interpolated(self) -> bool:
        return bool(self._logged) and any(note.code == _INTERPOLATED.code and note.misleading for note in self.notes)

    def _with_times(self) -> Data:
        if (own := self.stamped()).times is not None:
            return own
        if self.dt is None and len(self):
            raise DataError("Some experiments have time stamps, and one has neither those nor dt. Give it either.")
        return self.replace(times=np.arange(len(self)) * (self.dt or 1.0))

    def stamped(self, dropped: bool = False) -> Data:
        """The rows as they were logged, with their `times`. A record with no stamps of its own is returned as it is.

        dropped: keep the grid's blank row for each sample that the log skipped.
        """
        if self._logged is None:
            return self
        own, slots = self._logged
        if not dropped or self._interpolated or own.times is None or not self.dt:
            return own
        rows = np.arange(len(self))
        late = np.interp(rows, slots, own.times - slots * self.dt) if len(own) else 0
        return self.replace(times=rows * self.dt + late, notes=own.notes)

    def even(self, dt: float | None = None) -> Data:
        """The record on an even grid, of step `dt` or else its own. One without `times` is returned as it is.

        Rows stay as they are through jitter, dropped rows become missing readings, and a pause of over 100 steps
        starts a new experiment. Only stamps that follow no grid are interpolated; bursts, to a sample for each.
        """
        step, m = sample_time(dt) or self.dt, len(self.outputs)
        if self.times is None or step is None or not len(self):
            return self if self.times is None else self.replace(times=None)
        values = np.hstack([self.y, self.u])
        if dt is None and (scanned := self._of_kept_points(self.times, values)):
            return scanned
        if dt is None and step == median_step(self.times, self.breaks):
            step = grid.burst_period(steps_after(self.times, self.breaks)[:-1], values, len(self.inputs)) or step
        grids = [grid.at_step(self.times[span], values[span], len(self.inputs), step) for span in self.spans]
        breaks, slots, start = [], [], 0
        pauses: dict[int, float] = {}
        for span, each in zip(self.spans, grids, strict=True):
            own = pauses_at(each.times, each.breaks.tolist(), step)
            own |= {0: self.pauses[span.start]} if span.start in self.pauses else {}
            pauses |= {start + row: pause for row, pause in own.items()}
            breaks += [start, *(start + each.breaks).tolist()]
            slots.append(start + (np.arange(len(each.values)) if each.slots is None else each.slots))
            start += len(each.values)
        values = np.concatenate([each.values for each in grids])
        notes = [*self.notes, *[_INTERPOLATED] * any(each.interpolated for each in grids)]
        even = self.replace(
            y=values[:, :m], u=values[:, m:], dt=step, times=None, breaks=breaks, pauses=pauses, notes=notes
        )
        if (dates := self.dates) is not None:
            own_dates = [
                after(dates[at.start], each.times - each.times[0]) for at, each in zip(self.spans, grids, strict=True)
            ]
            even.dates = frozen(np.concatenate(own_dates))
        return even.beside(self, np.concatenate(slots))

    def _of_kept_points(self, times: Array, values: Array) -> Data | None:
        """The record on the grid of a historian's scans, if its rows are the points that the compression kept."""
        if self.breaks or np.iscomplexobj(values) or not keep_no_beat(times):
            return None
        if not (even := on_scan_grid(own_points(times, values), m := len(self.outputs))):
            return None
        dates = None if self.dates is None else after(self.dates[0], even.times - times[0])
        y, u, breaks = even.values[:, :m], even.values[:, m:], even.breaks.tolist()
        pauses = pauses_at(even.times, breaks, even.step)
        return self.replace(y=y, u=u, dt=even.step, times=None, breaks=breaks, pauses=pauses, dates=dates)

    def with_first_inputs(self, count: int) -> Data:
        """The record without its other inputs."""
        if count == len(self.inputs):
            return self
        fewer = self.replace(u=self.u[:, :count], inputs=self.inputs[:count])
        return fewer.beside(self._logged[0].with_first_inputs(count), self._logged[1]) if self._logged else fewer

    def _inputs_held(self) -> Data:
        """This grid, with each input held from one stamped row to the next where the stamps left a gap."""
        if self._logged is None or not np.isnan(self.u).any():
            return self
        stamped, slots = self._logged
        latest = stamped.u[np.searchsorted(slots, np.arange(len(self)), side="right") - 1]
        return self.replace(u=np.where(np.isnan(self.u), latest, self.u))

    def beside(self, stamped: Data, slots: Array) -> Data:
        """This grid, keeping the `stamped` rows that it was made from. `slots` is the nearest row here to each."""
        both = copy(self)
        both._logged = stamped, slots
        return both

    def _aligned(self, first: Data, number: int) -> Data:
        if (self.y.shape[1], self.u.shape[1]) != (first.y.shape[1], first.u.shape[1]):
            raise DataError(
                f"Experiment {number} has {self.y.shape[1]} outputs and {self.u.shape[1]} inputs; the first has "
                f"{first.y.shape[1]} and {first.u.shape[1]}. Give every experiment the same channels."
            )
        return self.ordered_as(first.outputs, first.inputs)

    def ordered_as(self, outputs: Sequence[str], inputs: Sequence[str]) -> Data:
        """The channels in the order of these names, where they are the same names; else as they stand."""
        y, u = places(self.outputs, outputs), places(self.inputs, inputs)
        if y == sorted(y) and u == sorted(u):
            return self
        turned = self.replace(
            y=self.y[:, y], u=self.u[:, u], outputs=[self.outputs[i] for i in y], inputs=[self.inputs[i] for i in u]
        )
        return turned.beside(self._logged[0].ordered_as(outputs, inputs), self._logged[1]) if self._logged else turned

    def replace(self, **changes: Any) -> Data:
        """A copy with some of the constructor's arguments changed."""
        arguments = {name: value for name, value in vars(self).items() if name != "_logged"}
        if changes.get("times") is not None:
            arguments["dt"] = None
        if "dates" not in changes and len(changes.get("y", self.y)) != len(self):
            arguments["dates"] = None
        # The pauses belong to these breaks, and to this time scale.
        rescaled = self.times is None and self.dt and changes.get("dt") and changes.get("times") is None
        scale = changes["dt"] / self.dt if rescaled else 1.0
        arguments["pauses"] = {row: scale * pause for row, pause in self.pauses.items() if "breaks" not in changes}
        changed = Data(**(arguments | changes))
        if self._logged is None or changed.dt != self.dt or changes.keys() & {"y", "u", "times", "breaks"}:
            return changed
        labels = {name: changes[name] for name in changes.keys() & {"outputs", "inputs", "units"}}
        return changed.beside(self._logged[0].replace(**labels), self._logged[1])

    def without(self, readings: Iterable[tuple[int, str]]) -> Data:
        """A copy in which these (row, channel name) readings are missing, such as `model.info.outliers`."""
        z, p = np.hstack([self.u, self.y]), len(self.inputs)
        places = {name: j for j, name in enumerate((*self.inputs, *self.outputs))}
        for row, name in (readings := list(readings)):
            z[row, places[name]] = np.nan
        rest = self.replace(u=z[:, :p], y=z[:, p:])
        if self._logged is None:
            return rest
        stamped, slots = self._logged
        near = ((np.searchsorted(slots, [row % len(self), row % len(self) + 1]), name) for row, name in readings)
        return rest.beside(stamped.without((row, name) for rows, name in near for row in range(*rows)), slots)

    def __len__(self) -> int:
        return len(self.y)

    def __getitem__(self, rows: slice) -> Data:
        if not isinstance(rows, slice):
            raise TypeError("Data takes a slice of rows, such as data[100:200]. Its arrays are .y and .u.")
        start, stop, step = rows.indices(len(self))
        if step < 1:
            raise ValueError("A slice of Data must run forward in time.")
        breaks = (-((start - row) // step) for row in self.breaks if start < row)
        kept = sorted({row for row in breaks if row < len(range(start, stop, step))})
        times = None if self.times is None else self.times[rows]
        dt = (times is not None and median_step(times, kept)) or (self.dt and self.dt * step)
        pauses = {row - start: pause for row, pause in self.pauses.items() if step == 1 and start < row < stop}
        dates = None if self.dates is None else self.dates[rows]
        part = self.replace(y=self.y[rows], u=self.u[rows], dt=dt, times=times, breaks=kept, pauses=pauses, dates=dates)
        if self._logged is None or step > 1:
            return part
        stamped, slots = self._logged
        within = slice(*np.searchsorted(slots, [start, stop]).tolist())
        return part.beside(stamped[within], slots[within] - start)

    def where(self, mask: Any) -> Data:
        """The rows where a boolean array is true, such as `mode == "AUTO"`. Each run of them is an experiment."""
        mask = np.asarray(mask)
        if mask.dtype != bool or mask.shape not in ((len(self),), (len(self), 1)):
            raise DataError(
                f"where takes one True or False for each of the {len(self)} rows, such as data.y[:, 0] > 50, "
                f"not {mask.dtype} of shape {mask.shape}."
            )
        if not (mask := mask.ravel()).any():
            raise DataError("The condition holds in no row. Check it against the log.")
        rows = np.flatnonzero(mask)
        experiment = np.searchsorted(self.breaks, rows, side="right")
        breaks = (np.flatnonzero((np.diff(rows) > 1) | (np.diff(experiment) > 0)) + 1).tolist()
        pauses = {row: pause for row in breaks if (pause := self._time_between(rows[row - 1], rows[row]))}
        times, dates = (None if own is None else own[rows] for own in (self.times, self.dates))
        part = self.replace(
            y=self.y[rows], u=self.u[rows], dt=self.dt, times=times, breaks=breaks, pauses=pauses, dates=dates
        )
        if self._logged is None or not mask[self._logged[1]].any():
            return part
        stamped, slots = self._logged
        return part.beside(stamped.where(mask[slots]), np.searchsorted(rows, slots[mask[slots]]))

    def _time_between(self, earlier: int, later: int) -> float | None:
        """The seconds from one row to another, where they are known."""
        crossed = self.breaks[bisect(self.breaks, earlier) : bisect(self.breaks, later)]
        if self.dt is None or any(row not in self.pauses for row in crossed):
            return None
        within = zip([earlier, *crossed], [*(row - 1 for row in crossed), later], strict=True)
        spent = sum((b - a) * self.dt if self.times is None else self.times[b] - self.times[a] for a, b in within)
        return float(spent + sum(self.pauses[row] for row in crossed))

    def split(self, fraction: float) -> tuple[Data, Data]:
        """The first `fraction` of the rows, and the rest."""
        if not 0 < fraction < 1:
            raise ValueError(f"The fraction to split at must lie between 0 and 1, not {fraction!r}.")
        cut = round(fraction * len(self))
        return self[:cut], self[cut:]

    @property
    def spans(self) -> list[slice]:
        """The rows of each experiment."""
        return [slice(start, stop) for start, stop in pairwise((0, *self.breaks, len(self)))]

    def __repr__(self) -> str:
        parts = [f"{len(self)} samples", f"outputs {list(self.outputs)}", f"inputs {list(self.inputs)}"]
        parts += [f"dt {self.dt:g} s" + " (the median step)" * (self.times is not None)] if self.dt else []
        parts += [f"{len(self.breaks) + 1} experiments"] if self.breaks else []
        return f"<Data: {', '.join(parts)}>"


def _joint_notes(parts: Sequence[Data]) -> list[Note]:
    """The experiments' notes, and one more if they give a channel in different units."""
    notes = list(dict.fromkeys(note for part in parts for note in part.notes))
    for name in parts[0].units:
        units = sorted({part.units[name] for part in parts if part.units.get(name)})
        if len(units) > 1 and all(note.code != "units" for note in notes):
            message = f"The experiments give {name!r} in {' and '.join(units)}. If those differ, convert it."
            notes.append(Note("units", message, misleading=True))
    return notes
