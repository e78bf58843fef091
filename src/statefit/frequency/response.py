"""A measured frequency response."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from statefit.basics.arrays import Array, frozen
from statefit.basics.errors import DataError
from statefit.data.data import channel_names
from statefit.data.info import Note
from statefit.model.checks import place_of

MOST_VALUES = 2_000_000
"""Lines times outputs times inputs."""


class FrequencyResponse:
    """Complex gains from some inputs to some outputs, at a set of frequencies (lines).

    frequency: hertz, in any order. They are kept rising, without 0 Hz; a line that is given twice is kept once.
    values: (frequency,) for one pair, or (frequency, output, input). They are kept with three axes. NaN is a line
        that was not measured.
    coherence: from 0 to 1, shaped as `values`, or as (frequency, output) for each output's multiple coherence.
    variance: of the complex error in `values`. It and the coherence need only be right up to a factor.
    outputs, inputs: the channels' names. units: by name.
    """

    def __init__(
        self,
        frequency: Any,
        values: Any,
        *,
        coherence: Any = None,
        variance: Any = None,
        outputs: Sequence[str] | str | None = None,
        inputs: Sequence[str] | str | None = None,
        units: Mapping[str, str] | None = None,
        notes: Sequence[Note] = (),
    ) -> None:
        hertz, gains = _numbers("frequency", frequency, float), _numbers("values", values, complex)
        _check(hertz, gains, values)
        gains = gains.reshape(gains.shape + (1,) * (3 - gains.ndim))
        kept = _rising(hertz, gains)
        self.frequency: Array = frozen(hertz[kept])
        self.values: Array = frozen(gains[kept])
        self.coherence = _beside("coherence", coherence, gains.shape, kept, 1.001)
        self.variance = _beside("variance", variance, gains.shape, kept, np.inf)
        self.outputs = channel_names(outputs, self.values.shape[1], "y")
        self.inputs = channel_names(inputs, self.values.shape[2], "u")
        self.units, self.notes = dict(units or {}), tuple(notes)

    def __len__(self) -> int:
        return len(self.frequency)

    def __repr__(self) -> str:
        size, span = f"{len(self.outputs)} x {len(self.inputs)}", f"{self.frequency[0]:.4g} to {self.frequency[-1]:.4g}"
        return f"<FrequencyResponse: {size} at {len(self):,} lines from {span} Hz>"

    def select(self, outputs: Any = None, inputs: Any = None, band: Any = None) -> FrequencyResponse:
        """Some channels, by name or position, and the lines within `band`: (lowest, highest) hertz, either None."""
        rows, columns = _places("output", outputs, self.outputs), _places("input", inputs, self.inputs)
        cells = np.ix_(self._within(band), np.array(rows, int), np.array(columns, int))
        return FrequencyResponse(
            self.frequency[cells[0].ravel()],
            self.values[cells],
            coherence=None if self.coherence is None else self.coherence[cells],
            variance=None if self.variance is None else self.variance[cells],
            outputs=[self.outputs[i] for i in rows],
            inputs=[self.inputs[j] for j in columns],
            units=self.units,
            notes=self.notes,
        )

    def _within(self, band: Any) -> Array:
        try:
            low, high = (None, None) if band is None else band
            low, high = 0.0 if low is None else float(low), np.inf if high is None else float(high)
        except (TypeError, ValueError):
            low = high = np.nan
        if not low < high:
            raise ValueError(f"band is (lowest, highest) in hertz, not {band!r}.")
        if not len(lines := np.flatnonzero((low <= self.frequency) & (self.frequency <= high))):
            span = f"{self.frequency[0]:g} to {self.frequency[-1]:g} Hz"
            raise DataError(f"No line lies in the band {low:g} to {high:g} Hz. The lines run from {span}.")
        return lines


def check_size(values: int) -> None:
    if values > MOST_VALUES:
        raise DataError(
            f"The response has {values:,} values (lines x outputs x inputs), and the limit is {MOST_VALUES:,}. "
            "Take fewer channels, a narrower band, or every few lines."
        )


def _numbers(name: str, given: Any, kind: type) -> Array:
    if kind is float and np.iscomplexobj(given):
        raise DataError(f"{name} must be real, and is complex. The frequencies come first, in hertz, then the values.")
    try:
        return np.ma.filled(np.ma.array(given, kind), np.nan).copy()
    except (TypeError, ValueError) as error:
        raise DataError(f"{name} must be an array of numbers ({error}).") from None


def _check(hertz: Array, gains: Array, given: Any) -> None:
    if hertz.ndim != 1 or gains.ndim not in (1, 2, 3) or len(gains) != len(hertz) or not gains.size:
        raise DataError(
            f"frequency has shape {hertz.shape} and values {gains.shape}. They must be (lines,), and (lines,) or "
            "(lines, outputs, inputs). Transpose the values if their lines come last."
        )
    if not np.iscomplexobj(given):
        raise DataError("The values are real, so they have no phase. Give magnitude * exp(1j * radians).")
    if len(wrong := np.flatnonzero(~((hertz >= 0) & (hertz < np.inf)))):
        raise DataError(f"The frequency of line {wrong[0]} is {hertz[wrong[0]]}. Keep only lines above 0 Hz.")
    if len(wrong := np.flatnonzero(np.isinf(gains.reshape(len(hertz), -1)).any(axis=1) & (hertz > 0))):
        raise DataError(f"The response at {hertz[wrong[0]]:g} Hz is infinite. Leave the line out, or make it NaN.")


def _rising(hertz: Array, gains: Array) -> Array:
    """The places of the lines to keep, by rising frequency."""
    ranks = np.argsort(hertz, kind="stable")
    ranks = ranks[(hertz[ranks] > 0) & ~np.isnan(gains[ranks]).all(axis=(1, 2))]
    if not len(ranks):
        raise DataError("The response has no measured line above 0 Hz.")
    again = np.flatnonzero(np.diff(hertz[ranks]) == 0) + 1
    same = np.isclose(gains[ranks[again]], gains[ranks[again - 1]], rtol=1e-9, atol=0, equal_nan=True).all(axis=(1, 2))
    if not same.all():
        raise DataError(
            f"The frequency {hertz[ranks[again[~same][0]]]:g} Hz comes twice, with other values. If these are "
            "several sweeps, keep one or average them. If the frequencies were rounded, export them with more digits."
        )
    return np.delete(ranks, again)


def _beside(name: str, given: Any, shape: tuple[int, ...], kept: Array, most: float) -> Array | None:
    """Real numbers from 0 to `most` that go with the values."""
    if given is None:
        return None
    numbers = _numbers(name, given, float)
    try:
        numbers = np.broadcast_to(numbers.reshape(numbers.shape + (1,) * (3 - numbers.ndim)), shape)[kept]
    except ValueError:
        raise DataError(f"{name} has shape {np.shape(given)}, but the values have {shape}.") from None
    if (wrong := (numbers < 0) | (numbers > most)).any():
        raise DataError(f"{name} must lie between 0 and {most:.1g}, but holds {numbers[wrong][0]:g}.")
    return frozen(numbers)


def _places(kind: str, wanted: Any, names: tuple[str, ...]) -> list[int]:
    if wanted is None:
        return list(range(len(names)))
    listed: Any = [wanted] if isinstance(wanted, str | int | np.integer) else wanted
    return [place_of(kind, each, names) for each in listed]
