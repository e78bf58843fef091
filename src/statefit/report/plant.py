"""The plant in plain numbers: gains and times as an engineer reads them off a step, and what else was found."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np
from markupsafe import Markup

from statefit.basics.arrays import Array
from statefit.basics.tables import labelled, lasting, number
from statefit.data.info import DisturbanceRow
from statefit.model import overview
from statefit.model.filters.setup import error_size, spread
from statefit.model.model import Model
from statefit.model.overview import duration
from statefit.model.process.transfer import Transfer, pairs
from statefit.model.responses.steady import integrators
from statefit.model.responses.uncertainty import Z95
from statefit.model.scores.review import Review
from statefit.report.pages import section

_LISTED = 6  # pairs, or poles, that get a line each
_BEGUN, _RISEN, _SETTLED = 0.1, 1 - np.exp(-1), 0.05  # shares of the final move
_CELLS = 2**22  # of the step response that is worked out
_NONE = "\N{EN DASH}"


class _Pair(NamedTuple):
    gain: str
    dead_time: str = _NONE
    begun: str = _NONE
    risen: str = _NONE
    settled: str = _NONE
    overshoot: str = _NONE


def plant(seen: Review) -> Markup:
    model = seen.model
    many = model.D.size > _LISTED
    motion = [_sentence(row[-1]) for row in overview.pole_rows(model)]
    if model.transfers and model.inputs:
        motion = [line for i, j, _ in pairs(model.transfers) if (line := _lags(model, i, j))]
    return section(
        "plant",
        model=model,
        many=many,
        numbers=_series(seen) if not model.inputs else _grid(model) if many else _list(model),
        dynamics=motion[:_LISTED] + [f"And {len(motion) - _LISTED} more."] * (len(motion) > _LISTED),
        disturbances=[_disturbance(row, model) for row in model.info.disturbances],
        banded=bool(model.parts.uncertainty and model.inputs),
    )


def _sentence(words: str) -> str:
    return words[:1].upper() + words[1:] + "."


def _lags(model: Model, i: int, j: int) -> str:
    """What a path of a process model has besides its gain and dead time."""
    words = [" ".join(row) for row in model.path(i, j).rows()[1:] if row[0] != "dead time"]
    return f"{model.inputs[j]} → {model.outputs[i]}: {'; '.join(words)}." if words else ""


def _series(seen: Review) -> list[list[str]]:
    model, y = seen.model, seen.data.y
    means = np.nansum(y, axis=0) / np.maximum((~np.isnan(y)).sum(axis=0), 1)
    columns = zip(model.outputs, means.tolist(), spread(y), error_size(model), strict=True)
    rows = [[labelled(name, model.units), number(mean, 4), *map(number, sizes)] for name, mean, *sizes in columns]
    return [["output", "mean", "standard deviation", "error one step ahead"], *rows]


def _list(model: Model) -> list[list[str]]:
    header = ["", "gain", "dead time", "10% at", "63% at", "within 5% from", "overshoot"]
    rows = [
        [f"{model.inputs[j]} → {model.outputs[i]}", pair.gain + _unit(model, i, j) * pair.gain[-1].isdigit(), *pair[1:]]
        for (i, j), pair in _pairs(model).items()
    ]
    filled = [k for k in range(len(header)) if any(row[k] != _NONE for row in rows)]
    return [[row[k] for k in filled] for row in (header, *rows)]


def _grid(model: Model) -> list[list[str]]:
    rows = [[labelled(name, model.units)] for name in model.outputs]
    for (i, _), pair in _pairs(model).items():
        times = {"dead time": pair.dead_time, "63% at": pair.risen}
        rows[i].append("\n".join([pair.gain, *(f"{name} {time}" for name, time in times.items() if time != _NONE)]))
    return [["", *(f"from {labelled(name, model.units)}" for name in model.inputs)], *rows]


def _unit(model: Model, i: int, j: int) -> str:
    top, bottom = model.units.get(model.outputs[i]), model.units.get(model.inputs[j])
    return f" {top or ''} per {bottom}".replace("  ", " ") if bottom else f" {top} per unit" if top else ""


def _pairs(model: Model) -> dict[tuple[int, int], _Pair]:
    rates = -np.log(np.maximum(abs(model.poles[~integrators(model)]), 1e-9))
    lag, stable = int(model.delay.max(initial=0)), (rates > 0).all()
    # Twelve time constants leave nothing of even a fourfold pole.
    count = min(12 / rates.min(initial=1) + model.order, _CELLS / (model.order + 1) / model.D.size) if stable else 0
    steps, gains = model.step(int(count) + lag + 2).real, model.gain.real
    stds = model.gain_std if model.parts.uncertainty else np.zeros(gains.shape)
    found = {}
    for (i, j), (_, gain) in zip(np.ndindex(gains.shape), overview.gain_rows(model), strict=True):
        step, transfer = steps[:, i, j], model.transfers[i][j] if model.transfers else None
        if not step.any() and not gains[i, j]:
            found[i, j] = _Pair("no effect")
            continue
        pair = _Pair(gain, _dead_time(step, transfer, model.dt))
        # The times to reach a gain mean nothing where that may as well be zero.
        margin = 0.0 if model.curves else Z95 * stds[i, j]  # with curves it is the range, which shows the sign
        told = stable and margin < abs(gains[i, j]) < np.inf
        found[i, j] = _timed(pair, step / gains[i, j], model.dt) if told else pair
    return found


def _dead_time(step: Array, transfer: Transfer | None, dt: float | None) -> str:
    if transfer is None:
        # The first sample after the step is the soonest that a held input can show in a state.
        return duration(lag, dt) if (lag := int((step != 0).argmax()) - 1) > 0 else _NONE
    std = np.nan if transfer.spread is None else float(np.linalg.norm(transfer.spread[:, -1]))
    return lasting(transfer.dead_time, dt, std) if transfer.dead_time else _NONE


def _timed(pair: _Pair, share: Array, dt: float | None) -> _Pair:
    """`share` is the step response over its final value."""

    def crossing(after: int, values: Array, level: float) -> str:
        past = (values[after] - level) / (values[after] - values[after - 1]) if after else 0
        return duration(after - past, dt)

    away = abs(share - 1)
    if away[-1] > _SETTLED:
        return pair
    last, peak = int(np.flatnonzero(away > _SETTLED).max(initial=-1)), share.max() - 1
    return pair._replace(
        begun=crossing(int((share >= _BEGUN).argmax()), share, _BEGUN),
        risen=crossing(int((share >= _RISEN).argmax()), share, _RISEN),
        settled=crossing(last + 1, away, _SETTLED),
        overshoot=f"{number(100 * peak, 2)}%" if peak > 0.01 else _NONE,
    )


def _disturbance(row: DisturbanceRow, model: Model) -> str:
    size = f"{number(row.size)} {model.units.get(row.output, '')}".strip()
    at = f"row {row.row or 0:,}" + f" ({duration(row.row or 0, model.dt)})" * bool(model.dt)
    words = {
        "jump": f"the reading jumps by {size} at {at}",
        "load": f"a load step of {size} begins at {at}",
        "tone": f"a tone of amplitude {size}, with a period of {duration(row.period or 0, model.dt)}",
        "trend": f"the level changes steadily, by {size} over the record",
        "wander": f"the level wanders, with a standard deviation of {size}",
        "noise": f"coloured noise, with a standard deviation of {size}",
    }
    return f"{row.output}: {words.get(row.kind, row.kind)}."
