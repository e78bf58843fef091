"""The channels of a file that is a tree of arrays, as MATLAB's, NumPy's and HDF5's are."""

from __future__ import annotations

import math
import re
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass, replace
from functools import cache, partial
from typing import Any

import numpy as np

from statefit.basics.arrays import Array
from statefit.io import limits
from statefit.io.cells import Kind, spelled, tidy
from statefit.io.formats.channels import Channel, Even
from statefit.io.table import Column
from statefit.io.timing.finding import is_plain_time
from statefit.io.units import hertz_in, seconds_in

Place = tuple[str, ...]
_SAMPLING = r"(sample|sampling|samp)"
_STEP = re.compile(rf"(dt|ts|deltat|timestep|{_SAMPLING}(time|period|interval))(?:in)?(?P<unit>.*)")
_RATE = re.compile(rf"(fs|srate|sfreq|{_SAMPLING}(rate|frequency|freq))(?:in)?(?P<unit>.*)")


@dataclass(frozen=True)
class Stored:
    """An array that is still in its file. `settings` are the scalars that the file keeps on it."""

    shape: tuple[int, ...]
    dtype: np.dtype[Any]
    load: Callable[[], Array]
    unit: str = ""
    settings: Mapping[str, Any] | None = None


def tree_channels(tree: Mapping[str, Any], source: str, separator: str = ".") -> list[Channel]:
    """A channel for each vector and each column of a matrix, the longest first. Column 0 of a matrix y is 'y:0'.

    The tree is of mappings and lists. Its leaves are arrays, Stored arrays, numbers and text; all else is passed over.
    """
    walk = _Walk(source, separator)
    found = list(walk.channels(tree, (), None))
    # A sample time that stands apart, as in settings.Ts, serves all channels that have none nearer.
    if walk.apart and (step := _one_step(walk.apart)) > 0:
        found = [channel if channel.time else replace(channel, time=Even(step, None)) for channel in found]
    return sorted(found, key=lambda channel: -channel.rows)


def _stored(value: Any) -> Stored | None:
    if isinstance(value, np.ndarray | np.number | int | float | complex):
        array = np.asarray(value)
        return Stored(array.shape, array.dtype, lambda: array)
    return value if isinstance(value, Stored) else None


def _scalar(value: Any) -> float | None:
    stored = _stored(value)
    return (
        float(stored.load().item()) if stored and math.prod(stored.shape) == 1 and stored.dtype.kind in "iuf" else None
    )


def _text(record: Mapping[str, Any], *keys: str) -> str:
    return next((record[key].strip() for key in keys if isinstance(record.get(key), str) and record[key].strip()), "")


def _field(stored: Stored, name: str) -> Array:
    return stored.load()[name]


def _plain(key: str) -> str:
    """A key without its case and punctuation."""
    return re.sub(r"[\W_]", "", str(key).lower())


def _stated_units(record: Mapping[str, Any]) -> dict[str, str]:
    """The units that a record gives its other entries, by their plain keys: as dt_units and TimeInfo.Units do."""
    found = {}
    for key, value in record.items():
        if isinstance(value, Mapping) and _plain(key).endswith("info"):
            found[_plain(key).removesuffix("info")] = _text(value, "Units", "units")
        elif isinstance(value, str) and (name := re.fullmatch(r"(.+)units?", _plain(key))):
            found[name[1]] = value.strip()
    return found


def _stated_steps(record: Mapping[str, Any], time_unit: str) -> Iterator[float]:
    """The sample times, in seconds, that entries such as dt, fs or sample_rate_kHz state. NaN for an unknown unit."""
    for key, value in record.items():
        if not (name := _STEP.fullmatch(_plain(key)) or _RATE.fullmatch(_plain(key))):
            continue
        size_of, usual = (seconds_in, time_unit or "s") if name.re is _STEP else (hertz_in, "Hz")
        if name["unit"] and not size_of(name["unit"]):
            continue  # another word, such as dtype
        number, unit = (spelled(tidy(value), ".") or (None, "")) if isinstance(value, str) else (_scalar(value), "")
        if number and 0 < number < np.inf:
            unit = unit or getattr(value, "unit", "") or _stated_units(record).get(_plain(key)) or name["unit"] or usual
            size = size_of(unit) or np.nan
            number = number if size == 1 else float(f"{number * size:.15g}")
            yield number if name.re is _STEP else 1 / number


def _one_step(steps: Iterable[float]) -> float:
    """The step that all agree on, or else NaN."""
    first, *others = steps
    return first if np.allclose(others, first, rtol=1e-3, atol=0) else np.nan


class _Walk:
    """apart: the sample times that were found in records with no signals."""

    def __init__(self, source: str, separator: str) -> None:
        self.source, self.separator = source, separator
        self.apart: list[float] = []

    def channels(self, node: Any, place: Place, step: float | None, time_unit: str = "") -> Iterator[Channel]:
        """`step` and `time_unit` are those that the records above state."""
        if (stored := _stored(node)) and stored.dtype.names:
            whole = replace(stored, load=cache(stored.load))
            node = dict(stored.settings or {}) | {
                name: Stored(
                    stored.shape + stored.dtype[name].shape, stored.dtype[name].base, partial(_field, whole, name)
                )
                for name in stored.dtype.names
            }
        elif stored:
            settings = stored.settings or {}
            stated = list(_stated_steps(settings, _stated_units(settings).get("time", time_unit)))
            name = Column(0, Kind.NUMBER, place[-1:])
            if time_unit and not stored.unit and is_plain_time(name):
                stored = replace(stored, unit=time_unit)
            yield from self._columns(stored, place, _one_step(stated) if stated else step)
        if isinstance(node, list):
            for k, inner in enumerate(node):
                yield from self.channels(inner, (*place, str(k)), step, time_unit)
        elif isinstance(node, Mapping):
            units, inside = _stated_units(node), {}
            time_unit = units.get("time") or time_unit
            stated = list(_stated_steps(node, time_unit))
            for key, inner in node.items():
                if (unit := units.get(_plain(key))) and (array := _stored(inner)):
                    inner = replace(array, unit=array.unit or unit)
                inside[key] = list(
                    self.channels(inner, (*place, key), _one_step(stated) if stated else step, time_unit)
                )
            if not any(inside.values()):
                self.apart += stated
            if "X" in node and "Y" in node:
                inside["X"] = [replace(c, unit=c.unit or "s") if c.place[-1] == "Data" else c for c in inside["X"]]
                inside["Y"] = _on_axes(inside["Y"], node["Y"], inside["X"], len(place) + 1)
            for key, found in inside.items():
                yield from _labelled(found, node) if key in ("values", "Data") and _stored(node[key]) else found

    def _columns(self, stored: Stored, place: Place, step: float | None) -> Iterator[Channel]:
        """A matrix is read along its longer side."""
        shape = [size for size in stored.shape if size != 1]
        if stored.dtype.kind not in "biufcmMU" or len(shape) not in (1, 2) or not min(shape):
            return
        name, rows, count = self.separator.join(place), max(shape), math.prod(shape) // max(shape)
        if count > limits.COLUMNS or (stored.dtype.kind == "U" and "time" not in place[-1].lower()):
            return  # a picture, or words

        @cache
        def matrix() -> Array:
            limits.check_readings(rows * count, self.source)
            array = stored.load().reshape(shape)
            return (array.T if shape[0] < rows else array).reshape(rows, count)

        def column(j: int) -> Array:
            return matrix()[:, j]

        time, stamps = Even(step, None) if step and step > 0 else None, stored.dtype.kind in "mMU"
        for j in range(count):
            names = tuple(f"{each}:{j}" if count > 1 else each for each in (name, place[-1], f"/{name}"))
            yield Channel(names, rows, partial(column, j), stored.unit, time, place, name, stamps)


def _labelled(found: list[Channel], record: Mapping[str, Any]) -> list[Channel]:
    """The channels of a record that names its own data, as Simulink's signals and ControlDesk's Y do."""
    label, block = _text(record, "label", "Name", "name", "title").strip("<>"), _text(record, "Path", "blockName")
    names = [name for name in (label, block and label and f"{block}/{label}", block) if name]
    return [
        replace(
            channel,
            names=(*(f"{name}:{j}" if len(found) > 1 else name for name in names), channel.names[0]),
            unit=_text(record, "Unit", "unit", "units") or channel.unit,
            group=label if label and len(found) > 1 else channel.group,
        )
        for j, channel in enumerate(found)
    ]


def _on_axes(signals: list[Channel], records: Any, axes: list[Channel], depth: int) -> list[Channel]:
    """Signals Y(k).Data with their time, X(Y(k).XIndex).Data. Place `depth` of a signal's path is its k."""
    axes = [axis for axis in axes if axis.place[-1] == "Data"]
    timed = []
    for signal in signals:
        record = records[int(signal.place[depth])] if isinstance(records, list) else records
        index = _scalar(record.get("XIndex")) if isinstance(record, Mapping) else None
        fitting = [axis for axis in axes if axis.rows == signal.rows]
        axis = next(
            (a for a in fitting if index and a.place[-2] == str(int(index) - 1)), fitting[0] if fitting else None
        )
        timed.append(replace(signal, time=axis) if axis else signal)
    return timed
