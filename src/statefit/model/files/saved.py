"""A model as a JSON file that holds everything about it, exactly."""

from __future__ import annotations

from dataclasses import asdict, fields, replace
from typing import Any, TypeVar

import numpy as np

from statefit.basics.document import PathLike, packed, read_document, to_array, write_document
from statefit.data.info import CandidateRow, DisturbanceRow, Info, Lazy, Note, OrderRow, Score
from statefit.model.chart import Chart, Uncertainty
from statefit.model.system import Parts, System

S = TypeVar("S", bound=System)
VERSION = 1
_NOISE = ("K", "innovation_covariance", "process_covariance", "sensor_covariance")


def save_json(system: System, path: PathLike) -> None:
    """Write `system`, first working out its score and uncertainty if they are still pending."""
    content = {field.name: getattr(system.parts, field.name) for field in fields(Parts)}
    score = system.info.score
    content["info"] = asdict(replace(system.info, scoring=None)) | {"score": score and asdict(score)}
    del content["info"]["scoring"]
    if system.parts.uncertainty:
        spread = system.parts.uncertainty.get()
        arrays = {"V": spread.chart.V, "T": spread.chart.T, "steps": spread.steps}
        content["uncertainty"] = {name: packed(array) for name, array in arrays.items()}
    write_document(path, "model", VERSION, content)


def load_json(kind: type[S], path: PathLike) -> S:
    """The model that `save_json` wrote, as an instance of `kind`."""
    return read_document(path, "model", VERSION, lambda document: kind(**_arguments(document)))


def _arguments(document: dict[str, Any]) -> dict[str, Any]:
    arguments = {name: document[name] for name in ("dt", "delay", "outputs", "inputs", "units")}
    arguments |= {name: to_array(document[name]) for name in ("A", "B", "C", "D", "u0", "y0", "drift")}
    arguments |= {name: to_array(document[name]) for name in _NOISE if document[name] is not None}
    n, (m, p) = len(arguments["A"]), arguments["D"].shape
    if n == 0:  # nested lists with no rows cannot show their width
        widths = {"A": 0, "B": p, "K": m, "process_covariance": 0}
        arguments |= {name: np.zeros((0, width)) for name, width in widths.items() if name in arguments}
    if document["uncertainty"] is not None:
        V, T, steps = (to_array(document["uncertainty"][name]) for name in ("V", "T", "steps"))
        q = len(V)
        if (V.shape, T.shape, steps.shape[1:]) != ((q, n), (q, m), (n + m, q + p + m)):
            raise ValueError("its uncertainty does not match the size of its matrices")
        arguments["uncertainty"] = Lazy.of(Uncertainty(Chart(V, T), steps))
    return arguments | {"info": _info(document["info"])}


def _info(saved: dict[str, Any]) -> Info:
    """Keys that this release does not know are passed over, and absent ones keep their defaults."""
    readers: dict[str, Any] = {
        "notes": lambda notes: tuple(Note(n["code"], n["message"], n["misleading"]) for n in notes),
        "samples": int,
        "lack_of_fit": float,
        "tails": float,
        "outliers": lambda readings: tuple((int(row), name) for row, name in readings),
        "orders": lambda rows: tuple(
            OrderRow(row["order"], float(row["singular_value"]), float(row["score"])) for row in rows
        ),
        "candidates": lambda rows: tuple(CandidateRow(**row | {"score": float(row["score"])}) for row in rows),
        "disturbances": lambda rows: tuple(DisturbanceRow(**row) for row in rows),
        "history": lambda values: tuple(map(float, values)),
    }
    values = {
        field.name: readers.get(field.name, lambda value: value)(saved[field.name])
        for field in fields(Info)
        if saved.get(field.name) is not None
    }
    score = saved.get("score")
    values["scoring"] = score and Lazy.of(Score(tuple(map(float, score["fit"])), score["horizon"]))
    return Info(**values)
