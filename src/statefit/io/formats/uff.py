"""The time histories in a Universal File (dataset 58), through pyuff. One goes by its first ID line, or as `12+Z`."""

from __future__ import annotations

from collections.abc import Sequence
from functools import cache, partial
from pathlib import Path
from typing import Any

import numpy as np
import pyuff

from statefit.basics.arrays import Array
from statefit.basics.tables import counted
from statefit.io.formats.channels import Channel, Even, Listing
from statefit.io.formats.signatures import FOR_RESPONSES
from statefit.io.units import seconds_in

_DIRECTIONS = ("", "X", "Y", "Z", "RX", "RY", "RZ")
# The format's codes for a function's type, and for what its abscissa measures.
_GENERAL, _TIME_RESPONSE = 0, 1
_UNKNOWN, _TIME = 0, 17


def channels(path: Path, wanted: Sequence[str | int]) -> Listing:
    file = pyuff.UFF(str(path))
    # The pyuff for Python 3.13 on has new names for these, and deprecates the ones that older Pythons need.
    renamed = hasattr(file, "read_datasets")
    read, types = (file.read_datasets, file.get_dataset_types) if renamed else (file.read_sets, file.get_set_types)

    @cache
    def dataset(number: int) -> dict[str, Any]:
        return read(number)

    def load(number: int, key: str, rows: int) -> Array:
        return dataset(number)[key][:rows]  # The last line may be padded with zeros.

    found, others = [], 0
    for number in np.flatnonzero(np.asarray(types()) == 58).tolist():
        head = read(number, header_only=True)
        general = head["func_type"] == _GENERAL and head["abscissa_spec_data_type"] in (_UNKNOWN, _TIME)
        if head["func_type"] != _TIME_RESPONSE and not general:
            others += 1
            continue
        name, label, unit, pace = (
            "" if (text := head.get(key, "").strip()).upper() == "NONE" else text
            for key in ("id1", "rsp_ent_name", "ordinate_axis_units_lab", "abscissa_axis_units_lab")
        )
        rows, seconds, direction = head["num_pts"], seconds_in(pace) or 1.0, head["rsp_dir"]
        time: Even | Channel = Channel(("time",), rows, partial(load, number, "x", rows), pace or "s")
        if head["abscissa_spacing"]:
            time = Even(head["abscissa_inc"] * seconds, head["abscissa_min"] * seconds)
        point = f"{head['rsp_node']}{'-' if direction < 0 else '+' * bool(direction)}{_DIRECTIONS[abs(direction) % 7]}"
        names = name, label, point if direction else f"node {point}", f"dataset {number + 1}"
        found.append(Channel(names, rows, partial(load, number, "data", rows), unit, time))
    advice = f"It has {counted(others, 'function')} of another kind than a time history. {FOR_RESPONSES}"
    return Listing(found, advice * bool(others))
