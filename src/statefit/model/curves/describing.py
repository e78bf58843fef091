"""Curves in words: what each one is, and how far gain and lag vary over the range that was visited."""

from __future__ import annotations

from collections.abc import Iterator
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from statefit.basics.arrays import Array
from statefit.basics.tables import lasting, number
from statefit.data.info import Note
from statefit.model.process.transfer import Transfer

if TYPE_CHECKING:
    from statefit.model.curves.curves import Curves

_VARIES = 1.05  # a ratio of the greatest to the least, below which a figure counts as constant
_TOLD = 3  # pairs that a note tells of


class Variation(NamedTuple):
    """One pair at several operating points. The gain of a pair that integrates is its slope.

    lags: the sum of its time constants, or 2 pi over its natural frequency if it rings.
    """

    output: int
    input: int
    gains: Array
    lags: Array
    integrates: bool
    rings: bool

    @property
    def ratio(self) -> float:
        """Of the greatest gain to the least, or the same of the lag, if that is more."""
        return max(_ratio(self.gains), _ratio(self.lags))

    def words(self, dt: float | None) -> str:
        gain = "slope" if self.integrates else "gain"
        parts = [f"{gain} from {number(self.gains.min())} to {number(self.gains.max())}"]
        if _ratio(self.gains) < _VARIES:
            parts = [f"{gain} {number(self.gains.mean())}"]
        if _ratio(self.lags) >= _VARIES:
            least, most = lasting(self.lags.min(), dt), lasting(self.lags.max(), dt)
            parts.append(f"{'period' if self.rings else 'lag'} from {least} to {most}")
        return ", ".join(parts)


def _ratio(values: Array) -> float:
    return float(abs(values).max() / (abs(values).min() + 1e-300)) if values.any() else 1.0


def variation(output: int, input: int, transfers: list[Transfer]) -> Variation:
    middle = transfers[len(transfers) // 2]
    rings = len(middle.denominator) > 2 and bool(min(middle.poles, key=abs).imag)
    lags = [2 * np.pi / abs(each.poles).min() if rings else each.denominator[1:2].sum() for each in transfers]
    gains = [each.numerator[0] for each in transfers]
    return Variation(output, input, np.array(gains), np.array(lags), middle.integrates, rings)


def variations(curves: Curves) -> list[Variation]:
    """Each pair that has an effect, at the curves' `points`."""
    plant, found = curves._plant, []
    for i, output in enumerate(plant.outputs):
        rows = [plant.unscaled(output.at(point), curves.dt or 1.0) for point in plant.scaled(plant.points)]
        found += [variation(i, j, [row[j] for row in rows]) for j in sorted(rows[0])]
    return found


def described(curves: Curves) -> list[str]:
    """Each curve, in a few words."""
    return list(dict.fromkeys(_parts(curves)))


def _parts(curves: Curves) -> Iterator[str]:
    plant, inputs = curves._plant, curves.inputs
    for name, output in zip(curves.outputs, plant.outputs, strict=True):
        for path in output.paths:
            drive, source = path.drive, inputs[plant.used[path.drive.input]]
            if drive.valve:
                yield f"{source!r} acts on {name!r} through a curve"
            if drive.loss:
                yield f"the loss or spring of {name!r} is curved"
            if drive.lag_input is not None:
                yield f"the lag of {name!r} depends on {inputs[plant.used[drive.lag_input]]!r}"
            if drive.friction is not None:
                size = f"{number(drive.friction * plant.scale[drive.input])} {curves.units.get(source, '')}".strip()
                yield f"friction takes {size} of {source!r}"
        if output.sensor:
            yield f"{name!r} is read through a curve"


def rows(curves: Curves) -> list[list[str]]:
    found = [["curves" * (not k), words] for k, words in enumerate(described(curves))]
    for name, column in zip(curves.inputs, curves.points.T, strict=True):
        found.append(
            [name, f"from {number(column.min())} to {number(column.max())} {curves.units.get(name, '')}".strip()]
        )
    for one in variations(curves):
        found.append([f"{curves.inputs[one.input]} -> {curves.outputs[one.output]}", one.words(curves.dt)])
    return found


def note(curves: Curves) -> Note:
    varying = sorted((one for one in variations(curves) if one.ratio >= _VARIES), key=lambda one: -one.ratio)
    told = [
        f"{curves.inputs[one.input]!r} to {curves.outputs[one.output]!r} has {one.words(curves.dt)}"
        for one in varying[:_TOLD]
    ]
    message = f"The plant is not linear: {'; '.join(described(curves)[: 2 * _TOLD])}. "
    message += f"Over the range visited, {'; '.join(told)}. " if told else ""
    message += (
        "This model is the linear one that comes nearest; its error bars and its PID settings allow for the range. "
        "Simulate with model.curves, and take model.curves.at(u) for one operating point."
    )
    return Note("curved", message)
