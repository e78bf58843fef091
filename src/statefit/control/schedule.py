"""A gain schedule: PID settings for each operating point of a model's curves."""

from __future__ import annotations

from contextlib import suppress
from typing import NamedTuple

import numpy as np

from statefit.basics.arrays import Array
from statefit.basics.tables import labelled, lasting, number
from statefit.control.pid import PID, NoSettings, given_pid, tuned_pid
from statefit.model.responses.uncertainty import Z95
from statefit.model.scores.verdict import VAGUE
from statefit.model.system import System

_ROWS = 7
_NAMED = 4  # inputs, up to which all of them get a column


class Scheduled(NamedTuple):
    """One operating point: its inputs, the held output's level there (NaN if it integrates), and its own settings.

    fixed: the loop that the one set of settings for the whole range gives there.
    """

    inputs: Array
    level: float
    pid: PID
    fixed: PID


def schedule(system: System, pid: PID) -> list[Scheduled]:
    """Settings of the kind and the limit of `pid` across the range visited, in the order of its input's values.

    It is empty for a model with no curves. Points are left out where no such controller holds the pair, or where the
    gain is hardly known, as on a valve's stop.
    """
    if not system.curves:
        return []
    i, j = system.outputs.index(pid.output), system.inputs.index(pid.input)
    points, rows = system.curves.points[system.curves.points[:, j].argsort(kind="stable")], []
    for k in np.unique(np.linspace(0, len(points) - 1, _ROWS).round().astype(int)):
        plant = system.curves._with_errors(points[k])
        if not (path := plant.transfers[i][j]) or Z95 * np.linalg.norm(path.spread[:, 0]) > VAGUE * abs(
            path.numerator[0]
        ):
            continue
        with suppress(NoSettings):
            own = tuned_pid(plant, "PID" if pid.td else "PI", pid.limit, i, j, pid._keeps_to_series)
            level = np.nan if path.integrates else float(plant.y0[i])
            rows.append(Scheduled(plant.u0, level, own, given_pid(plant, pid.kc, pid.ti, pid.td, i, j)))
    return rows


def schedule_rows(system: System, points: list[Scheduled]) -> list[list[str]]:
    """The same as text, under a header."""
    first, dt = points[0].pid, system.dt
    shown = system.inputs if len(system.inputs) <= _NAMED else (first.input,)
    columns = {
        labelled(name, system.units): [number(point.inputs[system.inputs.index(name)]) for point in points]
        for name in shown
    }
    if not np.isnan(points[0].level):
        columns[labelled(first.output, system.units)] = [number(point.level, 4) for point in points]
    settings = {
        "kc": [number(point.pid.kc) for point in points],
        "ti": [lasting(point.pid.ti, dt) for point in points],
        **({"td": [lasting(point.pid.td, dt) for point in points]} if first.kind == "PID" else {}),
        "peak without a schedule": [f"{point.fixed.sensitivity:.2f}" for point in points],
    }
    return [[*columns, *settings], *map(list, zip(*columns.values(), *settings.values(), strict=True))]
