"""National Instruments' TDMS, through npTDMS. A channel goes by its name, or by `group/name`."""

from __future__ import annotations

from collections.abc import Sequence
from functools import partial
from pathlib import Path

import numpy as np

from statefit.basics.arrays import Array
from statefit.io.formats.channels import Channel, Even, Listing, library
from statefit.io.units import seconds_in


def channels(path: Path, wanted: Sequence[str | int]) -> Listing:
    TdmsFile = library("nptdms", path, extra="tdms").TdmsFile

    def load(group: str, name: str) -> Array:
        with TdmsFile.open(path) as file:
            return file[group][name][:]  # With its scales applied, which `raw_data` is not.

    found, first = [], None
    for group in TdmsFile.read_metadata(path).groups():
        for channel in (channel for channel in group.channels() if channel.dtype.kind in "biufcMO"):
            given, time, place = channel.properties, None, (group.name, channel.name)
            if channel.dtype.kind == "O" and "time" not in channel.name.lower():
                continue
            if given.get("wf_increment", 0) > 0 and (unit := seconds_in(given.get("wf_xunit_string") or "s")):
                start = given.get("wf_start_offset", 0.0) * unit
                if isinstance(began := given.get("wf_start_time"), np.datetime64):
                    first = began if first is None else first
                    start += (began - first) / np.timedelta64(1, "s")
                time = Even(float(f"{given['wf_increment'] * unit:.15g}"), float(start))
            names, unit_name = (channel.name, "/".join(place), channel.path), str(given.get("unit_string", ""))
            stamps = channel.dtype.kind in "MO"
            found.append(Channel(names, len(channel), partial(load, *place), unit_name, time, place, stamps=stamps))
    return Listing(found)
