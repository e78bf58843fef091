"""National Instruments' TDMS, through npTDMS. A channel goes by its name, or by `group/name`."""

from __future__ import annotations

from collections.abc import Sequence
from functools import partial
from pathlib import Path

import numpy as np

from statefit.basics.arrays import Array
from statefit.io.cells import Kind
from statefit.io.formats.channels import Channel, Even, Listing, library
from statefit.io.table import Column
from statefit.io.timing.finding import may_be_time
from statefit.io.units import seconds_in

_NO_START = np.datetime64("1904-01-01")
"""A waveform whose timing was never set has this start, and an increment of 1."""


def channels(path: Path, wanted: Sequence[str | int]) -> Listing:
    TdmsFile = library("nptdms", path, extra="tdms").TdmsFile

    def load(group: str, name: str) -> Array:
        with TdmsFile.open(path) as file:
            return file[group][name][:]  # With its scales applied, which `raw_data` is not.

    found, first = [], None
    for group in TdmsFile.read_metadata(path).groups():
        timed = {
            len(c) for c in group.channels() if c.dtype.kind == "M" or may_be_time(Column(0, Kind.NUMBER, (c.name,)))
        }
        for channel in (channel for channel in group.channels() if channel.dtype.kind in "biufcMO"):
            given, time, place = channel.properties, None, (group.name, channel.name)
            if channel.dtype.kind == "O" and "time" not in channel.name.lower():
                continue
            began, increment = given.get("wf_start_time"), given.get("wf_increment", 0)
            unset = increment == 1 and (began == _NO_START or len(channel) in timed)
            if increment > 0 and not unset and (unit := seconds_in(given.get("wf_xunit_string") or "s")):
                start = given.get("wf_start_offset", 0.0) * unit
                if isinstance(began, np.datetime64) and began != _NO_START:
                    first = began if first is None else first
                    start += (began - first) / np.timedelta64(1, "s")
                # Points that were written one at a time came when the loop ran, whatever their increment says.
                singly = given.get("wf_samples") == 1 and len(channel) in timed
                time = None if singly else Even(float(f"{increment * unit:.15g}"), float(start))
            names, unit_name = (channel.name, "/".join(place), channel.path), str(given.get("unit_string", ""))
            stamps = channel.dtype.kind in "MO"
            found.append(Channel(names, len(channel), partial(load, *place), unit_name, time, place, stamps=stamps))
    return Listing(found)
