"""The frequency response functions in a Universal File (dataset 58), with their coherence, through pyuff."""

from __future__ import annotations

from pathlib import Path
from typing import Any

import numpy as np
import pyuff

from statefit.basics.arrays import Array
from statefit.basics.errors import DataError
from statefit.data.info import Note
from statefit.frequency.files.names import hertz_in
from statefit.frequency.response import FrequencyResponse

_DIRECTIONS = ("", "X", "Y", "Z", "RX", "RY", "RZ")
# The format's codes for a function's type, and for an abscissa that is a frequency.
_GENERAL, _RESPONSE, _TRANSMISSIBILITY, _COHERENCE, _MULTIPLE_COHERENCE = 0, 4, 5, 6, 26
_FREQUENCY = 18

Dataset = dict[str, Any]


def read_uff(path: Path, trace: Any) -> FrequencyResponse:
    """Each response point is an output and each reference point an input. A pair that is absent is NaN."""
    file = pyuff.UFF(str(path))
    # The pyuff for Python 3.13 on has new names for these, and deprecates the ones that older Pythons need.
    renamed = hasattr(file, "read_datasets")
    read, types = (file.read_datasets, file.get_dataset_types) if renamed else (file.read_sets, file.get_set_types)
    responses: dict[tuple[str, str], list[int]] = {}
    coherences: dict[tuple[str, str | None], list[int]] = {}
    for number in np.flatnonzero(np.asarray(types()) == 58).tolist():
        head = read(number, header_only=True)
        kind, pair = head["func_type"], (_point(head, "rsp") or "response", _point(head, "ref") or "reference")
        spectral = kind == _GENERAL and head["abscissa_spec_data_type"] == _FREQUENCY
        if (kind in (_RESPONSE, _TRANSMISSIBILITY) or spectral) and head["ord_data_type"] in (5, 6):  # complex
            responses.setdefault(pair, []).append(number)
        elif kind in (_COHERENCE, _MULTIPLE_COHERENCE):
            coherences.setdefault(pair if kind == _COHERENCE else (pair[0], None), []).append(number)
    if not responses:
        raise DataError(
            f"{path.name} has no complex frequency response function in a dataset 58, or is cut short. "
            "Export those; for time histories use sf.read or `statefit modes`."
        )
    repeats, place = min(map(len, responses.values())), 0 if trace is None else trace
    if isinstance(place, bool) or place not in range(repeats):
        raise DataError(f"trace must be a position from 0 to {repeats - 1} for {path.name}, not {trace!r}.")
    outputs, inputs = ([*dict.fromkeys(side)] for side in zip(*responses, strict=True))
    hertz = _curve(read(next(iter(responses.values()))[place]))[0]
    values = np.full((len(hertz), len(outputs), len(inputs)), np.nan, complex)
    coherence, units = np.full(values.shape, np.nan), dict[str, str]()
    for (output, source), numbers in responses.items():
        dataset, cell = read(numbers[place]), (slice(None), outputs.index(output), inputs.index(source))
        own, gains = _curve(dataset)
        if not _same(own, hertz):
            raise DataError(
                f"In {path.name}, the response from {source} to {output} has other frequencies than the first. "
                "Export each band to a file of its own."
            )
        values[cell] = gains
        if below := _text(dataset, "orddenom_axis_units_lab"):
            units |= {source: below, output: _text(dataset, "ordinate_axis_units_lab")}
        for number in (coherences.get((output, source)) or coherences.get((output, None), []))[place : place + 1]:
            own, shares = _curve(read(number))
            coherence[cell] = shares.real.clip(0, 1) if _same(own, hertz) else np.nan
    message = f"{path.name} has several measurements of the same points. The first was read; trace= picks another."
    return FrequencyResponse(
        hertz,
        values,
        coherence=None if np.isnan(coherence).all() else coherence,
        outputs=outputs,
        inputs=inputs,
        units=units,
        notes=[Note("traces", message)] * (trace is None and max(map(len, responses.values())) > 1),
    )


def _text(dataset: Dataset, key: str) -> str:
    text = dataset.get(key, "").strip()
    return "" if text.upper() == "NONE" else text


def _point(head: Dataset, side: str) -> str:
    """Such as 12+Z, after the name of its part of the structure if there is one."""
    node, direction = head[f"{side}_node"], head[f"{side}_dir"]
    point = f"{node}{'-' if direction < 0 else '+' * bool(direction)}{_DIRECTIONS[abs(direction) % 7]}"
    return f"{_text(head, f'{side}_ent_name')} {point * bool(node or direction)}".strip()


def _curve(dataset: Dataset) -> tuple[Array, Array]:
    """Hertz and values. pyuff returns the zeros that pad the last line of the file as data."""
    count = dataset["num_pts"]
    if len(dataset["data"]) < count:
        raise ValueError(f"a function has {len(dataset['data'])} of its {count} lines")
    return dataset["x"][:count] * (hertz_in(_text(dataset, "abscissa_axis_units_lab")) or 1.0), dataset["data"][:count]


def _same(one: Array, other: Array) -> bool:
    return len(one) == len(other) and np.allclose(one, other, rtol=1e-5, atol=0)
