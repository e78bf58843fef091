"""From each output's explanation to a Model in the user's units."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np

from statefit.basics.arrays import Array
from statefit.likelihood.refine import Refined, linearisation, sandwich
from statefit.model.model import Model, process_model
from statefit.model.process.realisation import layout
from statefit.model.process.transfer import Transfer
from statefit.numerics.linalg import triangle
from statefit.sources.source import Evidence
from statefit.structures.process.found import Found, disturbance_of
from statefit.structures.process.path import Path

_PRIOR = 3.0  # in a coordinate's unit: the error of a number of which the data says nothing


def model_of(found: list[Found], evidence: Evidence, errors: str | None, **keywords: Any) -> Model:
    """`found` has an entry for each of the record's outputs. `errors`: "white", "correlated", or None for no bars."""
    channels, data = evidence.channels, evidence.data
    p, live, step = channels.inputs, channels.live_inputs, data.dt or 1.0
    lift = channels.lift[p:, len(live) :]
    table: list[list[Transfer | None]] = [[None] * p for _ in data.outputs]
    for i, one in enumerate(found):
        for j, transfer in _transfers(one, errors):
            for output in np.flatnonzero(lift[:, i]):
                scale = np.ones(len(transfer.parameters))
                scale[: len(transfer.numerator)] = lift[output, i] / channels.scale[live[j]]
                spread = None if transfer.spread is None else transfer.spread * scale
                table[output][live[j]] = transfer.moved(transfer.parameters * scale, spread).stretched(step)
    u, y, ramp = _operating_point(found, evidence)
    u0, y0 = channels.restored(u, y)
    disturbance, S, levels = disturbance_of(found, lift)
    _, integrators, order = layout(table, ramp := lift @ ramp / step)
    K = np.zeros((order, len(lift)))
    K[list(integrators.values())] = levels[list(integrators)]
    names = {key: getattr(data, key) for key in ("dt", "outputs", "inputs", "units")}
    noise: dict[str, Any] = {"disturbance": disturbance, "K": K, "innovation_covariance": S}
    return process_model(table, u0=u0, y0=y0, ramp=ramp, **names, **noise, **keywords)


def _transfers(found: Found, errors: str | None) -> Iterator[tuple[int, Transfer]]:
    """Each input with an effect and its transfer, in working units and samples."""
    plant, rows, weights = found.errors.plant, found.errors.rows, found.errors.coefficients[0]

    def parameters(path: Path, weights: Array) -> Array:
        return np.concatenate([path.numerator(weights[rows.responses[path.input]]), path.denominator[1:], [path.dead]])

    steps, linear = None, rows.count - rows.own
    if errors and plant.paths:
        coordinates = replace(found.limits, linear=True).coordinates(found.errors)
        fit = Refined(found.objective, found.errors, found.limits)
        R, scores = linearisation(fit, coordinates, errors == "correlated")
        if found.tails:  # the weights fall as the errors grow, so the cost is less curved than they say
            scores = scores * np.sqrt((found.tails + 3) / (found.tails + 1))
        prior = np.diag(
            np.append(
                1e-9 * np.linalg.norm(R[:, :linear], axis=0) + 1e-100, np.full(len(coordinates.metric), 1 / _PRIOR)
            )
        )
        steps = sandwich(triangle(np.vstack([R, prior])), triangle(np.vstack([scores, prior])), 1e-3 * prior.diagonal())
    for k, path in enumerate(plant.paths):
        centre, spread = parameters(path, weights), None
        if steps is not None:
            small = 1e-6 / np.maximum(abs(steps[:, linear:]).max(axis=1, initial=0), 1e-6)
            moved = (
                parameters(
                    coordinates.moved(h * step[linear:], bounded=False).paths[k],
                    weights + h * np.append(np.zeros(rows.own), step[:linear]),
                )
                for h, step in zip(small, steps, strict=True)
            )
            spread = (np.array(list(moved)) - centre) / small[:, None]
        yield path.input, Transfer(centre[: path.zeros + 1], path.denominator, path.integrates, path.dead, spread)


def _operating_point(found: list[Found], evidence: Evidence) -> tuple[Array, Array, Array]:
    """u0, y0 and the slopes there, in working units: at the usual inputs, or at the nearest that balance."""
    low, high, usual = evidence.channels.ranges
    p, m = len(usual) - len(found), len(found)
    gains, rates, slopes = np.zeros((m, p)), np.zeros((m, p)), np.zeros(m)
    for i, one in enumerate(found):
        errors, weights = one.errors, one.errors.coefficients[-1]
        plant, rows = errors.plant, errors.rows
        for path in plant.paths:
            j = path.input
            gain = path.numerator(weights[rows.responses[j]])[0]
            (rates if path.integrates else gains)[i, j] = gain
            if path.integrates:  # a start in motion and each load are a step of -1 into it
                steps = [at for load, at in zip(plant.loads, rows.loads, strict=True) if load.input == j]
                steps += [rows.starts[j]] if plant.moving else []
                slopes[i] -= gain * one.objective.first[j, -1] + sum(path.numerator(weights[at])[0] for at in steps)
    u, span = usual[:p], (high - low)[:p]
    balanced = u - span * np.linalg.lstsq(rates * span, slopes + rates @ u)[0]
    u = balanced if ((low[:p] - span <= balanced) & (balanced <= high[:p] + span)).all() else u
    ramp = slopes + rates @ u
    ramp[abs(ramp) < 1e-10 * (abs(rates) @ span)] = 0
    y = np.where(rates.any(axis=1), usual[p:], [one.level for one in found] + gains @ u)
    return u, y, ramp
