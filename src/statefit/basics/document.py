"""Versioned documents in strict JSON, and the arrays inside them. docs/format.md describes the layout."""

from __future__ import annotations

import base64
import json
import math
import os
import zlib
from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar

import numpy as np

from statefit.basics.arrays import Array
from statefit.basics.errors import DataError
from statefit.basics.files import atomic_write

T = TypeVar("T")
PathLike = str | os.PathLike[str]


def plain(value: Any) -> Any:
    """`value` in JSON's own types. Strict JSON has no NaN or infinity, so those become text."""
    if isinstance(value, np.ndarray) and value.dtype.kind == "c":
        return {"real": plain(value.real), "imag": plain(value.imag)}
    if isinstance(value, np.ndarray | np.generic):
        return plain(value.tolist())
    if isinstance(value, dict):
        return {key: plain(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [plain(item) for item in value]
    return str(value) if isinstance(value, float) and not math.isfinite(value) else value


def packed(array: Array, shuffled: bool = False) -> dict[str, Any]:
    """A large array as its exact bytes, compressed: under half the size of its digits, and far quicker.

    `shuffled` puts every number's first byte first, and so on, so that the exponents compress too.
    """
    kind = "<c16" if array.dtype.kind == "c" else "<f8"
    # Runs of zeros are all that measured numbers leave to compress, and the quickest thing to look for.
    deflate = zlib.compressobj(1, strategy=zlib.Z_RLE)
    raw = np.ascontiguousarray(array, kind).reshape(-1).view(np.uint8)
    data = deflate.compress((raw.reshape(-1, 8).T.copy() if shuffled else raw).data) + deflate.flush()
    marks = {"shuffled": True} if shuffled else {}
    return {"shape": array.shape, "dtype": kind, **marks, "data": base64.b64encode(data).decode()}


def to_array(value: Any) -> Array:
    """The array that `plain` or `packed` wrote."""
    if not isinstance(value, dict):
        return np.array(value, float)
    if "real" in value:
        return to_array(value["real"]) + 1j * to_array(value["imag"])
    data = zlib.decompress(base64.b64decode(value["data"]))
    if value.get("shuffled"):
        data = np.frombuffer(data, np.uint8).reshape(8, -1).T.tobytes()
    return np.frombuffer(data, "<c16" if value["dtype"] == "<c16" else "<f8").reshape(value["shape"])


def write_document(path: PathLike, kind: str, version: int, content: dict[str, Any]) -> None:
    """Write one JSON object with a key on each line, marked as "statefit-<kind>"."""
    document = plain({"format": f"statefit-{kind}", "version": version} | content)
    lines = (f' "{key}": {json.dumps(value, allow_nan=False)}' for key, value in document.items())
    with atomic_write(path) as file:
        file.write(("{\n" + ",\n".join(lines) + "\n}\n").encode())


def read_document(path: PathLike, kind: str, version: int, build: Callable[[dict[str, Any]], T]) -> T:
    """`build(document)`, or a DataError that says whether the file is foreign, newer or damaged."""
    remedy = f"Give a file that a {kind}'s save() wrote, or save it again."
    try:
        document = json.loads(Path(path).read_bytes())
    except (ValueError, RecursionError) as error:
        raise DataError(f"{path} is not JSON, or is cut short or damaged ({error}). {remedy}") from None
    if not isinstance(document, dict) or document.get("format") != f"statefit-{kind}":
        raise DataError(f"{path} is JSON, but not a statefit {kind}. {remedy}")
    try:
        if document["version"] <= version:
            return build(document)
    except (LookupError, ValueError, TypeError, AttributeError, OverflowError, zlib.error) as error:
        cause = f"it has no {error}" if isinstance(error, KeyError) else str(error).rstrip(".")
        raise DataError(f"{path} is damaged: {cause}. {remedy}") from None
    raise DataError(
        f"{path} has format version {document['version']}, and this statefit reads up to {version}. "
        "Upgrade statefit to open it."
    )
