"""Between an estimate in working units and a model in the user's."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import Any

import numpy as np

from statefit.basics.arrays import Array
from statefit.data.data import Data
from statefit.data.info import Info, Lazy, Score
from statefit.model.chart import Chart, Uncertainty
from statefit.model.conversions.plain import check_start
from statefit.model.model import Model
from statefit.model.scores.pending import PendingScore, with_checks_of
from statefit.model.scores.training import scored_part
from statefit.model.system import System
from statefit.starts.plant import Estimate
from statefit.transforms.channels import Channels


def _maps(channels: Channels) -> tuple[Array, Array, Array]:
    """Matrices from the user's u to the record's, from the user's y to the record's, and back from that y."""
    p, live = channels.inputs, len(channels.live_inputs)
    forward = np.diag(1 / channels.scale)[channels.kept]
    return forward[:live, :p], forward[live:, p:], channels.lift[p:, live:]


def as_model(
    estimate: Estimate, channels: Channels, info: Info, delay: Array, data: Data, outputs_are_states: bool = False
) -> Model:
    """The model in the user's units."""
    arguments = _arguments(estimate, channels, outputs_are_states)
    arguments |= {key: getattr(data, key) for key in ("dt", "outputs", "inputs", "units")} | {"delay": delay}
    return Model(**arguments, info=scored(info, lambda: System(**arguments, info=info), data))


def scored(info: Info, system: Callable[[], System], data: Data, sifted: Lazy[Score] | None = None) -> Info:
    """`info` with a system's fit to `data`. It keeps the end of that until the score is first asked for.

    sifted: the score on the record that was fitted, where that was cut or mended from `data`. The verdict rests on it.
    """
    sample, first = scored_part(data)
    if sifted:
        return replace(info, scoring=with_checks_of(sifted, system, sample, first))
    return replace(info, scoring=PendingScore(system, info, sample, first) if len(sample) else None)


def _arguments(estimate: Estimate, channels: Channels, outputs_are_states: bool) -> dict[str, Any]:
    """The arguments of Model. The state gets the outputs' units, so that a first-order model has C = 1."""
    from_u, from_y, to_y = _maps(channels)
    e, n = estimate, len(estimate.A)
    if outputs_are_states:
        units = channels.scale[channels.inputs :][channels.live_outputs]
    else:
        C = to_y @ e.C
        sign = np.sign(C[abs(C).argmax(axis=0), np.arange(n)].real)
        units = (np.linalg.norm(C) / np.sqrt(min(C.shape)) or 1.0) * np.where(sign == 0, 1, sign)
    states = units[:, None]
    A, B, C, D = states / units * e.A, states * e.B @ from_u, to_y @ e.C / units, to_y @ e.D @ from_u
    arguments: dict[str, Any] = {"A": A, "B": B, "C": C, "D": D}
    if e.K is not None and e.S is not None:
        arguments |= {"K": states * e.K @ from_y, "innovation_covariance": to_y @ e.S @ to_y.T}
    if e.Q is not None and e.R is not None:
        arguments |= {"process_covariance": states * e.Q * units, "sensor_covariance": to_y @ e.R @ to_y.T}
    if e.drift is not None and e.offset is not None:
        u, y, drift = _operating_point(e, channels)
        u0, y0 = channels.restored(u, y)
        arguments |= {"u0": u0, "y0": y0, "drift": units * drift}
    if (known := e.uncertainty) is not None:
        arguments["uncertainty"] = Lazy(lambda: _carried(known.get(), units, from_u, from_y, to_y))
    return arguments


def _carried(known: Uncertainty, units: Array, from_u: Array, from_y: Array, to_y: Array) -> Uncertainty:
    """The same spread for the state `units * x`, and for other inputs and outputs."""
    (q, n), m = known.chart.V.shape, len(from_y)
    steps = known.steps
    steps = np.concatenate([steps[..., :q], steps[..., q:-m] @ from_u, steps[..., -m:] @ from_y], axis=2)
    steps = np.concatenate([units[:, None] * steps[:, :n], to_y @ steps[:, n:]], axis=1)
    return Uncertainty(Chart(known.chart.V / units, known.chart.T @ from_y), steps)


def _operating_point(e: Estimate, channels: Channels) -> tuple[Array, Array, Array]:
    """u0, y0 and the drift there, in working units.

    It is a balance point within the record's range if there is one: at the usual input, or for an integrating
    plant at the usual output.
    """
    assert e.drift is not None and e.offset is not None
    (n, p), (low, high, usual) = e.B.shape, channels.ranges
    span = high - low
    push, level = e.drift + e.B @ usual[:p], e.offset + e.D @ usual[:p]
    balance = np.hstack([e.A - np.eye(n), e.B])
    seen = np.vstack([np.eye(p, n + p, n), np.hstack([e.C, e.D])])
    away = np.concatenate([np.zeros(p), level - usual[p:]])

    def within(move: Array, margin: float) -> bool:
        point = usual + away + seen @ move
        return bool(((low - margin * span <= point) & (point <= high + margin * span)).all())

    def moves() -> Iterator[tuple[Array, float]]:
        """Changes of (x, u) that may balance, each with how far outside the range it may lead."""
        yield np.append(np.linalg.lstsq(balance[:, :n], -push, rcond=1e-13)[0], np.zeros(p)), 0.25
        left, sizes, right = np.linalg.svd(balance)
        rank = int((sizes > 1e-13 * max(sizes[0], 1)).sum())
        any_one, slack = right[:rank].T @ (left[:, :rank].T @ -push / sizes[:rank]), right[rank:].T
        excess = np.linalg.lstsq(seen @ slack / span[:, None], (away + seen @ any_one) / span)[0]
        yield any_one - slack @ excess, 1.0

    for move, margin in moves():
        rest = push + balance @ move
        if within(move, margin) and abs(rest).max() <= 1e-11 * (abs(push).max() + abs(balance * move).max()):
            drift = np.zeros(n)
            break
    else:
        # No balance point is near. Settle the modes that do settle, and leave the rest as drift.
        horizon = 1e3
        rows = np.vstack([horizon * e.C @ balance[:, :n], horizon * 1e-3 * balance[:, :n] * np.linalg.norm(e.C), e.C])
        aims = np.concatenate([horizon * e.C @ push, horizon * 1e-3 * push * np.linalg.norm(e.C), away[p:]])
        move = np.append(np.linalg.lstsq(rows, -aims)[0], np.zeros(p))
        drift = push + balance @ move
    point = usual + away + seen @ move
    return point[:p], point[p:], drift


def in_working_units(model: object, channels: Channels) -> Estimate:
    """A user's model as a start."""
    assert isinstance(model, System)
    from_u, from_y, to_y = _maps(channels)
    parts, p = model.parts, channels.inputs
    check_start(model, from_y.shape[1], p)
    to_u, shift = channels.lift[:p, : len(from_u)], channels.level[:p] - parts.u0
    offset = from_y @ (parts.y0 + parts.D @ shift - channels.level[p:])
    start = Estimate(
        parts.A, parts.B @ to_u, from_y @ parts.C, from_y @ parts.D @ to_u, parts.drift + parts.B @ shift, offset
    )
    if parts.process_covariance is not None and parts.sensor_covariance is not None:
        start = replace(start, Q=parts.process_covariance, R=from_y @ parts.sensor_covariance @ from_y.T)
    if model.innovation_covariance.any():
        start = replace(start, K=model.without_delay().K @ to_y, S=from_y @ model.innovation_covariance @ from_y.T)
    return start
