"""A model in continuous time as a JSON file. docs/responses.md describes the layout."""

from __future__ import annotations

import re
from dataclasses import asdict
from pathlib import Path
from typing import Any, TypeVar

import numpy as np

from statefit.basics.document import PathLike, packed, read_document, to_array, write_document
from statefit.data.data import channel_names
from statefit.data.info import Info, Lazy, Note, OrderRow, Score
from statefit.model.checks import checked_matrix
from statefit.model.continuous.equations import ContinuousParts
from statefit.model.disturbance import Disturbance

P = TypeVar("P", bound=ContinuousParts)
KIND, VERSION = "continuous-model", 1
_MATRICES = ("A", "B", "C", "D", "K", "drift", "innovation_covariance", "u0", "y0")


def save_continuous(plant: ContinuousParts, path: PathLike) -> None:
    """Write `plant`, first working out its uncertainty if that is still pending."""
    info = plant.info
    content = {name: getattr(plant, name) for name in ("outputs", "inputs", "taps", *_MATRICES, "noise_dt", "band")}
    content |= {"units": dict(plant.units), "disturbance": plant.disturbance and asdict(plant.disturbance)}
    content["info"] = {name: getattr(info, name) for name in ("method", "samples", "tails", "outliers")} | {
        "notes": [asdict(note) for note in info.notes],
        "orders": [[row.order, row.score] for row in info.orders],
        "fit": info.score and info.score.fit,
    }
    content["spread"] = None
    if plant.spread:
        spread = plant.spread.get().tocsr()
        arrays = {"values": spread.data, "columns": spread.indices, "starts": spread.indptr}
        content["spread"] = {name: packed(array, shuffled=True) for name, array in arrays.items()}
    write_document(path, KIND, VERSION, content)


def holds_continuous(path: PathLike) -> bool:
    """Whether the file calls itself a model in continuous time."""
    return bool(re.search(rb'"format"\s*:\s*"statefit-%s"' % KIND.encode(), Path(path).read_bytes()))


def load_continuous(kind: type[P], path: PathLike) -> P:
    """The model that `save_continuous` wrote, as an instance of `kind`."""
    return read_document(path, KIND, VERSION, lambda document: kind(**_arguments(document)))


def _arguments(document: dict[str, Any]) -> dict[str, Any]:
    from scipy.sparse import csr_array

    taps = tuple((int(source), float(seconds)) for source, seconds in document["taps"])
    n, m, p, count = len(to_array(document["A"])), len(document["outputs"]), len(document["inputs"]), len(taps)
    if not all(0 <= source < p and 0 <= seconds < np.inf for source, seconds in taps):
        raise ValueError("its taps are not pairs of an input and a dead time")
    shapes = (n, n), (n, count), (m, n), (m, count), (n, m), (n,), (m, m), (p,), (m,)
    arguments: dict[str, Any] = {
        name: checked_matrix(name, to_array(document[name]).reshape(shape), shape)
        for name, shape in zip(_MATRICES, shapes, strict=True)
    }
    if saved := document["spread"]:
        columns, starts = (to_array(saved[name]).astype(np.int64) for name in ("columns", "starts"))
        shape = len(starts) - 1, (n + m + 1) * (n + count)
        spread = csr_array((to_array(saved["values"]), columns, starts), shape=shape, copy=True)
        spread.check_format()
        arguments["spread"] = Lazy.of(spread)
    extra, info = document["disturbance"], document["info"]
    return arguments | {
        "taps": taps,
        "noise_dt": float(document["noise_dt"]),
        "disturbance": extra and Disturbance(*(to_array(extra[name]) for name in "ACK")),
        "outputs": channel_names(document["outputs"], m, "y"),
        "inputs": channel_names(document["inputs"], p, "u"),
        "units": dict(document["units"]),
        "band": document["band"] and (float(document["band"][0]), float(document["band"][1])),
        "info": Info(
            str(info["method"]),
            tuple(Note(note["code"], note["message"], note["misleading"]) for note in info["notes"]),
            int(info["samples"]),
            tails=info["tails"] and float(info["tails"]),
            outliers=tuple((int(line), str(name)) for line, name in info["outliers"]),
            orders=tuple(OrderRow(int(order), 0.0, float(score)) for order, score in info["orders"]),
            scoring=info["fit"] and Lazy.of(Score(tuple(map(float, info["fit"])), None)),
        ),
    }
