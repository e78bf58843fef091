"""The scattering parameters in a Touchstone file, through scikit-rf."""

from __future__ import annotations

from pathlib import Path
from typing import Any

from statefit.basics.errors import DataError
from statefit.frequency.response import FrequencyResponse
from statefit.io.formats.channels import library


def read_touchstone(path: Path) -> FrequencyResponse:
    # Network(path) would first try the file as a pickle, which can run code.
    file = library("skrf.io.touchstone", path, "touchstone").Touchstone(str(path))
    hertz, values = file.get_sparameter_arrays()
    if not len(hertz):
        raise DataError(f"{path.name} has no lines of readings. Export it again.")
    return _by_port(hertz, values)


def from_network(network: Any) -> FrequencyResponse:
    return _by_port(network.f, network.s)


def _by_port(hertz: Any, values: Any) -> FrequencyResponse:
    """S21 runs from the wave a1 to the wave b2."""
    ports = range(1, values.shape[1] + 1)
    return FrequencyResponse(hertz, values, outputs=[f"b{k}" for k in ports], inputs=[f"a{k}" for k in ports])
