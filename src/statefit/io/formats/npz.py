"""NumPy's .npz and .npy."""

from __future__ import annotations

import zipfile
from collections.abc import Sequence
from functools import partial
from pathlib import Path

import numpy as np

from statefit.basics.arrays import Array
from statefit.io.formats.channels import Listing
from statefit.io.formats.tree import Stored, tree_channels


def channels(path: Path, wanted: Sequence[str | int]) -> Listing:
    if path.suffix.lower() == ".npy":
        return Listing(tree_channels({"data": np.load(path, mmap_mode="r", allow_pickle=False)}, path.name))

    def load(name: str) -> Array:
        with np.load(path, allow_pickle=False) as arrays:
            return arrays[name]

    tree, layout = {}, np.lib.format
    with zipfile.ZipFile(path) as archive:
        for member in (name for name in archive.namelist() if name.endswith(".npy")):
            with archive.open(member) as file:
                short = layout.read_magic(file) == (1, 0)
                shape, _, dtype = (layout.read_array_header_1_0 if short else layout.read_array_header_2_0)(file)
            tree[member[:-4]] = Stored(shape, dtype, partial(load, member))
    return Listing(tree_channels(tree, path.name))
