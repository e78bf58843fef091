"""The stabilisation diagram: which modes stay put as the order rises, and so belong to the structure."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from statefit.basics.arrays import Array
from statefit.basics.errors import whole_number
from statefit.basics.tables import as_html, as_text, counted
from statefit.data.data import Data, sample_time
from statefit.fitting.orders import models_by_order
from statefit.model.filters.setup import spread
from statefit.model.model import Model
from statefit.model.responses.modes import Mode, Modes
from statefit.model.responses.peaks import spectra, weighed
from statefit.numerics.threads import one_thread
from statefit.sources.opening import as_data
from statefit.structures.statespace.maximum import parameters

_STABLE = 0.01  # how far a pole may move, for its size, from one order to the next
_STRAY = 0.03  # and how far from the middle of its column
_SHAPE = 0.9  # the least modal assurance criterion between two finds of one mode
_PERSISTENCE = 0.6  # the share of the orders, from its first on, that a physical mode is found at
_SCORED = 100_000  # rows
_EVIDENCE = 4.0  # the likelihood ratio per parameter that noise alone does not reach


@dataclass(frozen=True, repr=False, eq=False)
class Stabilisation:
    """The physical modes, and the points of the diagram that they were picked from.

    modes: the physical modes, with rough standard errors from each peak's height and the orders' scatter.
    order, frequency, damping: one entry for every mode of every model.
    stable: whether the order before has the same mode. physical: whether it is one of `modes`.
    hertz, power: the mean spectrum of the outputs, each scaled to unit variance.
    models: the model of each order.
    """

    modes: Modes
    order: Array
    frequency: Array
    damping: Array
    stable: Array
    physical: Array
    hertz: Array
    power: Array
    models: dict[int, Model]

    def _title(self) -> str:
        return f"{counted(len(self.modes), 'physical mode')} in orders {min(self.models)} to {max(self.models)}"

    def __repr__(self) -> str:
        return self._title() + f"\n{as_text(self.modes.rows())}" * bool(self.modes)

    def _repr_html_(self) -> str:
        return as_html(self.modes.rows(), self._title(), header=True)


@one_thread()
def stabilisation(
    y: Any,
    u: Any = None,
    *,
    dt: float | None = None,
    orders: Iterable[int] | int | None = None,
    max_damping: float = 0.2,
) -> Stabilisation:
    """Find a structure's modes without choosing an order. `y`, `u` and `dt` are as for `fit`.

    Models of all the `orders` come from one factorisation. A number stands for the even orders up to it; the
    default is 60, or less for a short record. A mode is physical if it stands out from the noise, appears by
    the order that the data calls for, keeps its pole and shape as the order rises, does not grow, and has
    at most `max_damping`. Beyond that there is no peak, and a pole may as well describe the excitation.
    """
    data = as_data(y, u, sample_time(dt))
    if orders is None:
        orders = int(np.clip(len(data) // (25 * (len(data.inputs) + 1)), 8, 60))
    if not isinstance(orders, Iterable):
        orders = range(2, whole_number("orders", orders) + 1, 2)
    orders = sorted({whole_number("An order", order) for order in orders})
    if len(orders) < 4:
        raise ValueError("Telling which modes stay put takes at least 4 orders, such as orders=range(2, 41, 2).")
    models = models_by_order(data, orders)
    cycles, power = spectra(data.y)
    input_power = spectra(data.u)[1]

    found = [weighed(models[order], len(data), cycles, input_power) for order in orders]
    points = [mode for row in found for mode, _ in row]
    evidence = np.array([ratio for row in found for _, ratio in row])
    level = np.arange(len(orders)).repeat([len(row) for row in found])
    scale = np.where((size := spread(data.y)) > 0, size, 1.0)
    distance = _distances(points, scale)

    columns = _columns(distance, level, evidence > _EVIDENCE, len(orders))
    latest = max((level[column].min() for column in columns), default=0)
    needed = _needed([models[order] for order in orders], data[:_SCORED], latest)
    physical, chosen = np.zeros(len(points), bool), []
    for column in columns:
        # Orders below those needed lump modes together.
        mode = _typical([points[i] for i in column if level[i] >= min(needed, level[column[-3]])])
        if level[column].min() <= needed and -2 * mode.damping_std < mode.damping <= max_damping:
            physical[column] = True
            chosen.append(mode)
    return Stabilisation(
        Modes(chosen, models[orders[-1]]),
        np.array(orders)[level],
        np.array([mode.frequency for mode in points]),
        np.array([mode.damping for mode in points]),
        ((distance < _STABLE) & (level[:, None] == level + 1)).any(axis=1),
        physical,
        cycles / (data.dt or 1.0),
        (power / scale**2).mean(axis=1),
        models,
    )


def _needed(models: list[Model], data: Data, enough: int) -> int:
    """The place of the model that the data calls for, or of one past `enough` if it is at least that.

    The models share one record's noise, so they agree on spurious modes too. Those appear past this order.
    """
    scores: list[float] = []
    for place, model in enumerate(models):
        scores.append(_criterion(model, data))
        if (best := int(np.argmin(scores))) >= enough or place - best > len(models) / 4:
            break
    return best


def _criterion(model: Model, data: Data) -> float:
    """Schwarz's criterion, from the one-step errors after the filter has settled."""
    errors = (data.y - model.predict(data))[min(100, len(data) // 10) :]
    size = spread(data.y) + 1e-300
    errors = np.nan_to_num(errors / size, posinf=1e9, neginf=1e9).clip(-1e9, 1e9)
    covariance = errors.T @ errors / len(errors) + 1e-16 * np.eye(len(size))
    count = parameters(model.order, len(model.inputs), len(model.outputs))
    return len(errors) * np.linalg.slogdet(covariance)[1] + count * np.log(len(errors))


def _distances(points: list[Mode], scale: Array) -> Array:
    """The relative distance between each two continuous-time poles; infinite where their shapes differ."""
    s = np.log(np.array([mode.pole for mode in points], complex))
    shapes = np.array([mode.shape for mode in points]).reshape(-1, len(scale)) / scale
    shapes /= np.linalg.norm(shapes, axis=1, keepdims=True) + 1e-300
    assurance = np.square(abs(shapes @ shapes.conj().T))
    slack = np.maximum(-10 * s.real / abs(s), 1)  # a well-damped mode's peak is broad, and its pole less sure
    return np.where(assurance > _SHAPE, abs(np.log(s[:, None] / s)) / np.minimum.outer(slack, slack), np.inf)


def _columns(distance: Array, level: Array, free: Array, levels: int) -> list[Array]:
    """Groups of `free` points, one from each order at most, that persist. The densest is taken first."""
    columns, free, closeness = [], free.copy(), (1 - distance / _STRAY).clip(0)
    density = closeness @ free
    while free.any():
        centre = np.where(free, density, -1).argmax()
        members = np.flatnonzero((closeness[centre] > 0) & free)
        members = members[distance[centre, members].argsort()]
        members = members[np.unique(level[members], return_index=True)[1]]
        free[members] = free[centre] = False
        density -= closeness[:, members].sum(axis=1)
        if len(members) >= max(3, levels / 4, _PERSISTENCE * (levels - level[members].min(initial=levels))):
            columns.append(members)
    return columns


def _typical(column: list[Mode]) -> Mode:
    """The mode nearest the middle of a column, its standard errors widened by the scatter between orders."""
    poles = np.array([mode.pole for mode in column])
    middle = column[abs(poles[:, None] - poles).sum(axis=1).argmin()]
    peak = abs(middle.shape).argmax()

    def widened(std: Any, changes: list[Any]) -> Any:
        return np.hypot(std, 1.48 * np.median(np.abs(changes), axis=0))

    return replace(
        middle,
        frequency_std=widened(middle.frequency_std, [mode.frequency - middle.frequency for mode in column]),
        damping_std=widened(middle.damping_std, [mode.damping - middle.damping for mode in column]),
        shape_std=widened(middle.shape_std, [mode.shape / mode.shape[peak] - middle.shape for mode in column]),
    )
