"""HDF5, through h5py. A channel goes by its path, as in `run/level`."""

from __future__ import annotations

from collections.abc import Sequence
from functools import partial
from pathlib import Path
from typing import Any

import h5py
import numpy as np

from statefit.basics.arrays import Array
from statefit.io.formats.channels import Listing
from statefit.io.formats.tree import Stored, tree_channels


def channels(path: Path, wanted: Sequence[str | int]) -> Listing:
    def add(name: str, node: Any) -> None:
        parent, _, leaf = name.rpartition("/")
        if isinstance(node, h5py.Group):
            groups[name] = groups[parent][leaf] = _settings(node)
        elif isinstance(node, h5py.Dataset) and node.shape is not None:
            settings = _settings(node)
            unit = next((value for key, value in settings.items() if key.lower() in ("unit", "units")), "")
            dtype = np.dtype(str) if h5py.check_string_dtype(node.dtype) else node.dtype
            groups[parent][leaf] = Stored(node.shape, dtype, partial(_scaled, path, name), str(unit), settings)

    with h5py.File(path, "r") as file:
        groups = {"": _settings(file)}
        file.visititems(add)  # It follows no links to other files.
    return Listing(tree_channels(groups[""], path.name, "/"))


def _settings(node: Any) -> dict[str, Any]:
    """The attributes that are one number or one text."""
    found = {}
    for key in node.attrs:
        stored = node.attrs.get_id(key)
        if stored.shape in ((), (1,)) and (stored.dtype.kind in "iuf" or h5py.check_string_dtype(stored.dtype)):
            value = np.asarray(node.attrs[key]).item()
            found[key] = value.decode(errors="replace") if isinstance(value, bytes) else value
    return found


def _scaled(path: Path, name: str) -> Array:
    """A dataset, unpacked by the attributes of the CF conventions where it has them."""
    with h5py.File(path, "r") as file:
        node = file[name]
        if h5py.check_string_dtype(node.dtype):
            return node.asstr(errors="replace")[()]
        values, settings = np.asarray(node[()]), _settings(node)
    if "_FillValue" in settings:
        values = np.where(values == settings["_FillValue"], np.nan, values)
    if settings.keys() & {"scale_factor", "add_offset"}:
        values = values * float(settings.get("scale_factor", 1)) + float(settings.get("add_offset", 0))
    return values
