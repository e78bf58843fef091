"""HDF5, through h5py. A channel goes by its path, as in `run/level`."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import h5py
import numpy as np

from statefit.basics.arrays import Array
from statefit.io import limits
from statefit.io.cells import Kind
from statefit.io.formats.channels import Listing
from statefit.io.formats.tree import Stored, tree_channels
from statefit.io.table import Column
from statefit.io.timing.finding import may_be_time, stated_unit

_UNUSED_DIMENSION = "This is a netCDF dimension but not a netCDF variable"


def channels(path: Path, wanted: Sequence[str | int]) -> Listing:
    first_paths: dict[Any, str] = {}
    axes: dict[str, str] = {}
    linked: set[str] = set()

    def branch(group: Any, name: str, above: tuple[Any, ...]) -> dict[str, Any]:
        """A group's attributes and members. Links are followed, but not in a circle or to other files."""
        found = _settings(group)
        for key in group:
            node = None if isinstance(group.get(key, getlink=True), h5py.ExternalLink) else group.get(key)
            if isinstance(node, h5py.Group) and node not in (*above, group):
                found[key] = branch(node, f"{name}{key}/", (*above, group))
            elif isinstance(node, h5py.Dataset) and node.shape is not None:
                settings = _settings(node)
                if str(settings.get("NAME")).startswith(_UNUSED_DIMENSION):
                    continue
                dtype = np.dtype(str) if h5py.check_string_dtype(node.dtype) else node.dtype
                found[key] = Stored(node.shape, dtype, partial(_scaled, path, name + key), _unit(settings), settings)
                if first_paths.setdefault(node.id, name + key) != name + key:
                    linked.add(name + key)
                    limits.check_columns(len(linked), path.name, "links")
                if axis := _time_axis(node):
                    axes[name + key] = axis
        return found

    with h5py.File(path, "r") as file:
        tree = branch(file, "", ())
    found = tree_channels(tree, path.name, "/")
    by_path = {channel.group: channel for channel in found}
    for k, channel in enumerate(found):
        if (time := by_path.get(axes.get(channel.group, ""))) and time.rows == channel.rows:
            found[k] = replace(channel, time=time)
        if channel.group in linked:  # The short name stays with the first path.
            found[k] = replace(found[k], names=(channel.names[0], channel.names[-1]))
    return Listing(found)


def _time_axis(dataset: Any) -> str | None:
    """The path of the dimension scale along the dataset's longest side, if that is a time by its name or unit."""
    if "DIMENSION_LIST" not in dataset.attrs:
        return None
    for label, scale in dataset.dims[int(np.argmax(dataset.shape))].items():
        for title in filter(None, (label, scale.name.rpartition("/")[2])):
            column = Column(0, Kind.NUMBER, (title,), _unit(_settings(scale)))
            if may_be_time(column) or stated_unit(column):
                return scale.name.lstrip("/")
    return None


def _settings(node: Any) -> dict[str, Any]:
    """The attributes that are one number or one text."""
    found = {}
    for key in node.attrs:
        stored = node.attrs.get_id(key)
        if stored.shape in ((), (1,)) and (stored.dtype.kind in "iuf" or h5py.check_string_dtype(stored.dtype)):
            value = np.asarray(node.attrs[key]).item()
            found[key] = value.decode(errors="replace") if isinstance(value, bytes) else value
    return found


def _unit(settings: dict[str, Any]) -> str:
    return next((str(value) for key, value in settings.items() if key.lower() in ("unit", "units")), "")


def _scaled(path: Path, name: str) -> Array:
    """A dataset, masked and unpacked by the attributes of the CF conventions where it has them."""
    with h5py.File(path, "r") as file:
        node = file[name]
        if h5py.check_string_dtype(node.dtype):
            return node.asstr(errors="replace")[()]
        values, settings = np.asarray(node[()]), _settings(node)
        if values.dtype.kind in "iuf" and (missing := _missing(values, node.attrs)).any():
            values = np.where(missing, np.nan, values)
    if settings.keys() & {"scale_factor", "add_offset"}:
        values = values * float(settings.get("scale_factor", 1)) + float(settings.get("add_offset", 0))
    return values


def _missing(values: Array, attributes: Any) -> Array:
    """A mask of the stored values that are codes for no reading, or lie outside the valid range."""

    def stated(key: str) -> Array:
        numbers = np.ravel(attributes.get(key, []))
        numbers = numbers if numbers.dtype.kind in "iuf" else np.empty(0)
        return numbers.astype(values.dtype) if values.dtype.kind == "f" else numbers

    missing = np.isin(values, [*stated("_FillValue"), *stated("missing_value")])
    for least in (*stated("valid_min"), *stated("valid_range")[:1]):
        missing |= values < least
    for most in (*stated("valid_max"), *stated("valid_range")[1:]):
        missing |= values > most
    return missing
