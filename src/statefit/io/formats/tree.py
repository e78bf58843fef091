"""The channels of a file that is a tree of arrays, as MATLAB's, NumPy's and HDF5's are."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, replace
from functools import cache, partial
from typing import Any

import numpy as np

from statefit.basics.arrays import Array
from statefit.io import limits
from statefit.io.formats.channels import Channel, Even

Place = tuple[str, ...]
_STEPS = ("dt", "ts", "sample_time", "sampletime", "sample_period", "sampling_period")
_RATES = ("fs", "sample_rate", "samplerate", "sampling_rate", "sampling_frequency")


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
    if len(walk.steps) == 1:
        found = [channel if channel.time else replace(channel, time=Even(min(walk.steps), None)) for channel in found]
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


class _Walk:
    def __init__(self, source: str, separator: str) -> None:
        self.source, self.separator = source, separator
        self.steps: set[float] = set()

    def _step(self, settings: Mapping[str, Any]) -> float | None:
        """The sample time that a scalar such as dt or fs states."""
        for key, value in settings.items():
            if (name := str(key).lower()) in _STEPS + _RATES and (number := _scalar(value)) and 0 < number < np.inf:
                self.steps.add(step := 1 / number if name in _RATES else number)
                return step
        return None

    def channels(self, node: Any, place: Place, step: float | None) -> Iterator[Channel]:
        if (stored := _stored(node)) and stored.dtype.names:
            whole = replace(stored, load=cache(stored.load))
            node = dict(stored.settings or {}) | {
                name: Stored(
                    stored.shape + stored.dtype[name].shape, stored.dtype[name].base, partial(_field, whole, name)
                )
                for name in stored.dtype.names
            }
        elif stored:
            yield from self._columns(stored, place, self._step(stored.settings or {}) or step)
        if isinstance(node, list):
            for k, inner in enumerate(node):
                yield from self.channels(inner, (*place, str(k)), step)
        elif isinstance(node, Mapping):
            step = self._step(node) or step
            inside = {key: list(self.channels(inner, (*place, key), step)) for key, inner in node.items()}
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

        time, stamps = Even(step, None) if step else None, stored.dtype.kind in "mMU"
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
