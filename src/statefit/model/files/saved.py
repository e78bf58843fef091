"""A model as a JSON file that holds everything about it, exactly."""

from __future__ import annotations

from dataclasses import asdict, fields, replace
from typing import Any, TypeVar

import numpy as np

from statefit.basics.arrays import Array
from statefit.basics.document import PathLike, packed, read_document, to_array, write_document
from statefit.data.info import CandidateRow, DisturbanceRow, Info, Lazy, LoggedController, Note, OrderRow, Score
from statefit.model.chart import Chart, Uncertainty
from statefit.model.curves.curves import CurvedPlant
from statefit.model.disturbance import Disturbance
from statefit.model.physical.physics import Physics
from statefit.model.process.realisation import realised
from statefit.model.process.transfer import Transfer
from statefit.model.scores.checks import CheckedScore, Checks
from statefit.model.system import System
from statefit.numerics.threads import one_thread

S = TypeVar("S", bound=System)
VERSION = 3
_SMALL = 20_000  # numbers in the steps of an uncertainty that is saved as it is, in about 200 kB
_NOISE = ("K", "innovation_covariance", "process_covariance", "sensor_covariance")


def save_json(system: System, path: PathLike) -> None:
    """Write `system`, first working out its score and uncertainty if they are still pending."""
    write_document(path, "model", VERSION, _content(system))


def _content(system: System) -> dict[str, Any]:
    parts, score = system.parts, system.info.score
    content = {field.name: getattr(parts, field.name) for field in fields(parts)}
    content["disturbance"] = parts.disturbance and asdict(parts.disturbance)
    content["transfers"] = parts.transfers and [[each and asdict(each) for each in row] for row in parts.transfers]
    content["physics"] = parts.physics and parts.physics.content()
    content["curves"] = parts.curves and parts.curves.content()
    content["rivals"] = [{"weight": weight, "model": _content(rival)} for weight, rival in system.rivals]
    content["uncertainty"] = None
    content["info"] = asdict(replace(system.info, scoring=None)) | {"score": score and asdict(score)}
    del content["info"]["scoring"]
    if parts.uncertainty and not (parts.transfers or parts.physics):  # whose spreads say the same in far less room
        spread = parts.uncertainty.get()
        content["uncertainty"] = {
            "V": packed(spread.chart.V),
            "T": packed(spread.chart.T),
            "steps": _steps(spread.steps),
        }
    return content


def _steps(steps: Array) -> dict[str, Any]:
    """Many steps are turned into a triangle with the same covariance, whose zeros take no room."""
    if steps.size <= _SMALL or np.iscomplexobj(steps):
        return packed(steps)
    used = steps.any(axis=0)
    with one_thread():
        root = np.ascontiguousarray(np.linalg.qr(steps[:, used], mode="r"))
    turned = np.zeros((len(root), *used.shape))
    # The last byte of each number is rounding error of the factorisation, and does not compress.
    turned[:, used] = (root.view(np.int64) & ~0xFF).view(float)
    return packed(turned, shuffled=True)


def load_json(kind: type[S], path: PathLike) -> S:
    """The model that `save_json` wrote, as an instance of `kind`."""
    return read_document(path, "model", VERSION, lambda document: _built(kind, document))


def _built(kind: type[S], document: dict[str, Any]) -> S:
    rivals = [(rival["weight"], _built(kind, rival["model"])) for rival in document.get("rivals", ())]
    model = kind(**_arguments(document), rivals=rivals)
    if model.curves:
        model.curves.over_range()  # so that damage shows now, as such
    return model


def _arguments(document: dict[str, Any]) -> dict[str, Any]:
    arguments = {name: document[name] for name in ("dt", "delay", "outputs", "inputs", "units")}
    arguments |= {name: to_array(document[name]) for name in ("A", "B", "C", "D", "u0", "y0", "drift")}
    arguments |= {name: to_array(document[name]) for name in _NOISE if document[name] is not None}
    n, (m, p) = len(arguments["A"]), arguments["D"].shape
    if n == 0:  # nested lists with no rows cannot show their width
        widths = {"A": 0, "B": p, "K": m, "process_covariance": 0}
        arguments |= {
            k: np.zeros((0, width)) for k, width in widths.items() if k in arguments and not len(arguments[k])
        }
    arguments["taps"] = document.get("taps")
    if saved := document.get("disturbance"):
        arguments["disturbance"] = Disturbance(*(to_array(saved[name]) for name in "ACK"))
    if document.get("transfers"):
        arguments |= _from_transfers(document["transfers"], arguments)
    if document.get("physics"):
        again = Physics.from_content(document["physics"]).realised(arguments["dt"])
        _check_matrices(again, arguments, "equations")
        arguments |= {name: again[name] for name in ("physics", "uncertainty")}
    if document.get("curves"):
        arguments["curves"] = CurvedPlant.from_content(document["curves"])
    if document["uncertainty"] is not None:
        V, T, steps = (to_array(document["uncertainty"][name]) for name in ("V", "T", "steps"))
        q = len(V)
        if (V.shape, T.shape, steps.shape[1:]) != ((q, n), (q, m), (n + m, q + p + m)):
            raise ValueError("its uncertainty does not match the size of its matrices")
        arguments["uncertainty"] = Lazy.of(Uncertainty(Chart(V, T), steps))
    return arguments | {"info": _info(document["info"], len(arguments["outputs"]), len(arguments["inputs"]))}


def _from_transfers(saved: list[list[Any]], arguments: dict[str, Any]) -> dict[str, Any]:
    """A process model's transfers, and the uncertainty that follows from them."""
    names = [field.name for field in fields(Transfer)]
    transfers = [[each and Transfer(*(each[name] for name in names)) for each in row] for row in saved]
    again = realised(transfers, arguments["dt"], (arguments["C"] @ arguments["drift"]).real)
    _check_matrices(again, arguments, "transfers")
    return {"transfers": transfers, "uncertainty": again["uncertainty"]}


def _check_matrices(again: dict[str, Any], arguments: dict[str, Any], origin: str) -> None:
    for name in "ABCD":
        built, read = again[name], arguments[name]
        if built.shape != read.shape or not abs(built - read).max(initial=0) <= 1e-6 * abs(built).max(initial=1e-6):
            raise ValueError(f"its {origin} do not give its matrix {name}")


def _stretches(saved: list[list[int]]) -> tuple[tuple[int, int], ...]:
    return tuple((int(start), int(stop)) for start, stop in saved)


def _info(saved: dict[str, Any], outputs: int, inputs: int) -> Info:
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
        "left_out": _stretches,
        "used": _stretches,
        "controller": lambda law: LoggedController(**law | {name: float(law[name]) for name in ("kc", "ti", "td")}),
        "bandwidths": lambda values: tuple(map(float, values)),
        "history": lambda values: tuple(map(float, values)),
    }
    values = {
        field.name: readers.get(field.name, lambda value: value)(saved[field.name])
        for field in fields(Info)
        if saved.get(field.name) is not None
    }
    if "unwrapped" not in saved:  # formats 1 and 2 say these only in their notes
        codes = {note.code for note in values.get("notes", ())}
        values |= {"unwrapped": "wrapped" in codes, "slow_sensor": "held-samples" in codes}
        values["unlisted_outliers"] = int("outliers" in codes and not values.get("outliers"))  # at least one
    score = saved.get("score")
    values["scoring"] = score and Lazy.of(_score(score, outputs, inputs))
    return Info(**values)


def _score(saved: dict[str, Any], outputs: int, inputs: int) -> Score:
    fit, horizon, checks = tuple(map(float, saved["fit"])), saved["horizon"], saved.get("checks")
    return CheckedScore(fit, horizon, Checks.from_content(checks, outputs, inputs)) if checks else Score(fit, horizon)
