"""What a model does in the long run: which poles are integrators, and its steady-state gain.

Both come from integrals round a circle about z = 1. Unlike eigenvectors, those stay accurate when poles
coincide, as a double integrator's do.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from statefit.basics.arrays import Array
from statefit.model.process.transfer import pairs
from statefit.model.responses.rivals import widened
from statefit.model.responses.uncertainty import transfer_changes, uncertainty_of
from statefit.model.system import System

_EVIDENT = 3.5  # standard errors; about the 1% point of the Dickey-Fuller test for a unit root
_SETTLED = 15  # time constants in the record; a random walk's estimate seldom seems to have more
_ROUNDING = 1e-11
_CIRCLE = np.exp(2j * np.pi * (np.arange(64) + 0.5) / 64)


class Steady(NamedTuple):
    """Each (outputs, inputs). An entry passes through `integrations` integrators, and then has infinite gain.

    `rate` is the limit of (z - 1)^integrations G(z): the gain, or the ramp's slope per sample, and so on.
    """

    gain: Array
    integrations: Array
    rate: Array


def _circle(system: System, inside: Array) -> Array:
    """Points z - 1 that enclose the poles marked `inside`, and no others."""
    distance = abs(system.poles - 1)
    return (distance[inside].max() + distance[~inside].min(initial=2.0)) / 2 * _CIRCLE


def _resolvents(system: System, points: Array) -> Array:
    return np.linalg.inv((1 + points[:, None, None]) * np.eye(system.order) - system.parts.A)


def integrators(system: System) -> Array:
    """Which of `system.poles` are at 1, to within rounding or to within what the data can tell.

    k poles are all at 1 when the sums of (pole - 1)^j vanish for j = 1..k. The sums are smooth in A, though
    the poles themselves scatter by the k-th root of any error.
    """
    offsets = system.poles - 1
    distance = np.append(np.sort(abs(offsets)), np.inf)
    for k in range(np.count_nonzero(distance < 0.1), 0, -1):
        if not distance[k - 1] < distance[k] / 2:
            continue
        inside, powers = abs(offsets) < distance[k], np.arange(1, k + 1)
        sums = abs((offsets[inside] ** powers[:, None]).sum(axis=1))
        if (sums < _ROUNDING).all():
            return inside
        # A process model's form says which of its paths integrate.
        if system.parts.uncertainty and not system.transfers and 0 < distance[k - 1] * system.info.samples < _SETTLED:
            known, points = uncertainty_of(system), _circle(system, inside)
            weights = powers[:, None] * points ** powers[:, None] / len(points)
            slopes = known.chart.V @ np.tensordot(weights, _resolvents(system, points), 1)
            changes = np.einsum("dnq,kqn->kd", known.steps[:, : system.order, : len(known.chart.V)], slopes)
            if (sums < _ROUNDING + _EVIDENT * np.linalg.norm(changes, axis=1)).all():
                return inside
    return np.zeros(system.order, bool)


def _expansion(system: System) -> tuple[Array, Array]:
    """Points z - 1, and the weights (j, point) that take G there to its coefficient of (z - 1)^-j."""
    inside = integrators(system)
    points = _circle(system, inside) if inside.any() else np.zeros(1)
    return points, points ** np.arange(inside.sum() + 1)[:, None] / len(points)


def _lateness(system: System, points: Array, terms: int) -> Array:
    """The first terms in z - 1 of each tap's z^-lag, (point, taps). The lag that an input's taps share has no say."""
    lags = system.taps.lags - system.taps.shortest()[system.taps.sources]
    total = term = np.ones((len(points), len(lags)))
    for k in range(1, terms):
        term = term * points[:, None] * -(lags + k - 1) / k
        total = total + term
    return total


def _coefficient_std(system: System, points: Array, weights: Array) -> Array:
    total: Array | float = 0.0
    for change in transfer_changes(system, 1 + points, _lateness(system, points, len(weights))):
        total, weights = total + np.tensordot(weights[:, : len(change)], change, 1), weights[:, len(change) :]
    return np.linalg.norm(total, axis=2)


def steady(system: System) -> Steady:
    """The limit of the step response. An entry that no integrator reaches keeps its finite gain."""
    integrations, rate = _of_transfers(system)[:2] if system.transfers else _of_matrices(system)
    return Steady(np.where(integrations > 0, np.copysign(np.inf, rate.real), rate), integrations, rate)


def _of_transfers(system: System) -> tuple[Array, Array, Array]:
    """Integrations, rate and its standard error."""
    integrations, (rate, std) = np.zeros(system.D.shape, int), np.zeros((2, *system.D.shape))
    for i, j, transfer in pairs(system.transfers or ()):
        transfer = transfer.stretched(1 / (system.dt or 1.0))
        integrations[i, j], rate[i, j] = transfer.integrates, transfer.numerator[0]
        std[i, j] = 0 if transfer.spread is None else np.linalg.norm(transfer.spread[:, 0])
    return integrations, rate, std


def _of_matrices(system: System) -> tuple[Array, Array]:
    parts, (points, weights), summed = system.parts, _expansion(system), system.taps.summed
    R, late = _resolvents(system, points), _lateness(system, points, len(weights))[:, None]
    terms = np.tensordot(weights, summed((parts.C @ R @ parts.B + parts.D) * late), 1)
    margin = _ROUNDING * np.tensordot(abs(weights), summed(abs(parts.C) @ abs(R) @ abs(parts.B) * abs(late)), 1)
    if len(terms) > 1 and parts.uncertainty:
        margin += _EVIDENT * _coefficient_std(system, points, weights)
    if not system.is_complex:
        terms = terms.real
    # Of the terms that are there beyond doubt, the one that grows most over the record decides.
    growth = np.where(abs(terms) > margin, abs(terms), 0).T * (system.info.samples or 1e9) ** np.arange(0.0, len(terms))
    growth[..., 0] = 0
    integrations = growth.argmax(axis=-1).T
    return integrations, np.take_along_axis(terms, integrations[None], 0)[0]


def rate_std(system: System, integrations: Array) -> Array:
    """The standard error of `steady(system).rate`: infinite where a rival integrates more often.

    The gain of a rival that settles says nothing of a ramp, unless it is zero.
    """
    if system.transfers and system.parts.uncertainty:
        std = _of_transfers(system)[2]
    else:
        std = np.take_along_axis(_coefficient_std(system, *_expansion(system)), integrations[None], 0)[0]
    own = steady(system).rate if system.rivals else 0.0

    def apart(rival: System) -> Array:
        _, count, rate = steady(rival)
        return np.select([count > integrations, count < integrations], [np.inf, own * (rate == 0)], rate - own)

    return widened(std, system, apart)
