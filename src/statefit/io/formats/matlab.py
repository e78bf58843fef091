"""MATLAB's .mat: up to version 7 through SciPy, and 7.3, which is HDF5, through h5py."""

from __future__ import annotations

from collections.abc import Sequence
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from scipy.io import matlab

from statefit.basics.arrays import Array
from statefit.io.formats.channels import Listing
from statefit.io.formats.tree import Stored, tree_channels
from statefit.io.table import some_of

_NUMBERS = {"double", "single", "logical", *(f"{sign}int{bits}" for sign in ("", "u") for bits in (8, 16, 32, 64))}


def channels(path: Path, wanted: Sequence[str | int]) -> Listing:
    objects: list[str] = []
    tree = (_hdf5_tree if matlab.matfile_version(path)[0] > 1 else _classic_tree)(path, objects)
    remedy = (
        f"It holds MATLAB objects, which only MATLAB can read: {some_of(objects)}. Save their samples as plain "
        "arrays, as in t = ts.Time; y = ts.Data; or log as a Structure With Time."
    )
    return Listing(tree_channels(tree, path.name), remedy * bool(objects))


def _classic_tree(path: Path, objects: list[str]) -> dict[str, Any]:
    def load(name: str) -> Array:
        array = matlab.loadmat(path, spmatrix=False, variable_names=[name])[name]
        return array if isinstance(array, np.ndarray) else array.toarray()  # A sparse logical is listed as logical.

    def without_objects(node: Any, name: str) -> Any:
        if isinstance(node, matlab.MatlabOpaque | matlab.MatlabFunction):
            own = node["s0"].item() if "s0" in (node.dtype.names or ()) else b""
            objects.append(own.decode(errors="replace") or name)
        elif isinstance(node, dict):
            return {key: without_objects(inner, key) for key, inner in node.items() if not key.startswith("__")}
        elif isinstance(node, list) or (isinstance(node, np.ndarray) and node.dtype == object and node.ndim == 1):
            return [without_objects(inner, name) for inner in node]
        else:
            return node
        return None

    try:
        listed = matlab.whosmat(path)
    except TypeError:  # SciPy cannot list a file that holds an object.
        return without_objects(matlab.loadmat(path, spmatrix=False, simplify_cells=True), "")
    # What a structure holds shows only once it is loaded.
    nested = [name for name, _, kind in listed if kind in ("struct", "cell", "object", "char")]
    loaded = matlab.loadmat(path, spmatrix=False, simplify_cells=True, variable_names=nested) if nested else {}
    tree = {
        name: Stored(shape, np.dtype(float), partial(load, name)) if kind in _NUMBERS else loaded.get(name)
        for name, shape, kind in listed
    }
    return without_objects(tree, "")


def _hdf5_tree(path: Path, objects: list[str]) -> dict[str, Any]:
    """Arrays are stored transposed, text as 16-bit numbers, and cells and arrays of structures as references."""
    import h5py

    def load(name: str) -> Array:
        with h5py.File(path, "r") as file:
            array = file[name][()].T
        return array["real"] + 1j * array["imag"] if array.dtype.names else array

    def value(node: Any, name: str) -> Any:
        kind = node.attrs.get("MATLAB_class", b"")
        kind = kind.decode() if isinstance(kind, bytes) else kind
        if node.attrs.get("MATLAB_empty") or "MATLAB_sparse" in node.attrs:
            return None
        if isinstance(node, h5py.Group) and kind in ("struct", ""):
            fields = {key: value(inner, key) for key, inner in node.items() if not key.startswith("#")}
            # Each field of an array of structures is a list, with no class of its own.
            if fields and all(
                isinstance(fields[key], list) and "MATLAB_class" not in node[key].attrs for key in fields
            ):
                return [dict(zip(fields, record, strict=True)) for record in zip(*fields.values(), strict=True)]
            return fields
        if kind in ("cell", "") and h5py.check_ref_dtype(node.dtype):
            return [value(node.file[reference], name) for reference in node[()].ravel()]
        if kind == "char":
            return node[()].astype("<u2").tobytes().decode("utf-16-le", errors="replace")
        if kind in _NUMBERS or not kind:
            return Stored(node.shape[::-1], np.dtype(float), partial(load, node.name))
        objects.append(name)
        return None

    with h5py.File(path, "r") as file:
        return value(file, "")
