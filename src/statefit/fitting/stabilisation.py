"""The stabilisation diagram: which modes stay put as the order rises, and so belong to the structure."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from statefit.basics.arrays import Array
from statefit.basics.errors import whole_number
from statefit.basics.tables import as_html, as_text, counted, number
from statefit.data.data import Data, sample_time
from statefit.data.given import as_data
from statefit.fitting.harmonics import Bands, Peak, sorted_out
from statefit.fitting.orders import Orders
from statefit.fitting.setups import Setup, merged, setups_of, widened
from statefit.model.filters.setup import spread
from statefit.model.model import Model
from statefit.model.responses.modes import Mode, Modes
from statefit.model.responses.peaks import spectra, weighed
from statefit.numerics.threads import one_thread
from statefit.starts.scales import jackknife

_STABLE = 0.01  # how far a pole may move, for its size, from one order to the next
_STRAY = 0.03  # and how far from the middle of its column
_SHAPE = 0.9  # the least modal assurance criterion between two finds of one mode
_PERSISTENCE = 0.6  # the share of the orders, from its first on, that a physical mode is found at
_EVIDENCE = 4.0  # the likelihood ratio per parameter that noise alone does not reach


@dataclass(frozen=True, repr=False, eq=False)
class Stabilisation:
    """The physical modes, and the points of the diagram that they were picked from.

    modes: the physical modes, with standard errors from the spread between stretches of the record, and orders.
    harmonics: a machine's tones, listed like modes. Their damping is the width that the speed's wavering gives them.
    order, frequency, damping: one entry for every mode of every model.
    stable: whether the order before has the same mode. physical: whether it is one of `modes`.
    hertz, power: the mean spectrum of the outputs, each scaled to unit variance.
    models: the model of each order; with several setups, the first one's.
    setups: each setup's own diagram, where there are several.
    """

    modes: Modes
    harmonics: Modes
    order: Array
    frequency: Array
    damping: Array
    stable: Array
    physical: Array
    hertz: Array
    power: Array
    models: dict[int, Model]
    setups: tuple[Stabilisation, ...] = ()

    def _title(self) -> str:
        return f"{counted(len(self.modes), 'physical mode')} in orders {min(self.models)} to {max(self.models)}"

    def _tones(self) -> str:
        listed = ", ".join(number(tone.frequency, 4) for tone in self.harmonics)
        return f"Harmonics of a machine, not modes: {listed} {self.modes.unit}"

    def __repr__(self) -> str:
        lines = [self._title(), self.modes and as_text(self.modes.rows()), self.harmonics and self._tones()]
        return "\n".join(map(str, filter(None, lines)))

    def _repr_html_(self) -> str:
        return as_html(self.modes.rows() + [[self._tones()]] * bool(self.harmonics), self._title(), header=True)


@one_thread()
def stabilisation(
    y: Any,
    u: Any = None,
    *,
    dt: float | None = None,
    orders: Iterable[int] | int | None = None,
    max_damping: float = 0.2,
    outputs: Any = None,
    inputs: Any = None,
) -> Stabilisation:
    """Find a structure's modes without choosing an order. `y`, `u`, `dt`, `outputs` and `inputs` are as for `fit`.

    Models of all the `orders` come from one factorisation. A number stands for the even orders up to it; the
    default is 60, or less for a short record. A mode is physical if it stands out from the noise, appears by
    the order that the data calls for, keeps its pole and shape as the order rises, does not grow, and has
    at most `max_damping`. Beyond that there is no peak, and a pole may as well describe the excitation. A peak whose
    amplitude is too steady for a mode goes to `.harmonics`.

    Experiments that have different sensors are setups: each is analysed alone, and the sensors that they share put
    their shapes to one scale. Give each only its own outputs, by name, or NaN for those that it lacks.
    """
    data = as_data(widened(y), u, sample_time(dt), outputs, inputs).even()
    setups = setups_of(data)
    if orders is None:
        orders = int(np.clip(min(len(each.data) // (25 * (len(each.data.inputs) + 1)) for each in setups), 8, 60))
    if not isinstance(orders, Iterable):
        orders = range(2, whole_number("orders", orders) + 1, 2)
    orders = sorted({whole_number("An order", order) for order in orders})
    if len(orders) < 4:
        raise ValueError("Telling which modes stay put takes at least 4 orders, such as orders=range(2, 41, 2).")
    diagrams = [_diagram(each.data, orders, max_damping) for each in setups]
    return diagrams[0] if len(setups) == 1 else _together(data, setups, diagrams)


def _together(data: Data, setups: list[Setup], diagrams: list[Stabilisation]) -> Stabilisation:
    """The setups' diagrams laid over each other, with each mode once."""
    first, scale = diagrams[0], _sizes(data)
    modes, harmonics = (
        Modes(merged(setups, [getattr(each, name) for each in diagrams], scale), data.outputs, data.dt)
        for name in ("modes", "harmonics")
    )
    names = ("order", "frequency", "damping", "stable", "physical")
    points = {name: np.concatenate([getattr(each, name) for each in diagrams]) for name in names}
    power = np.mean([np.interp(first.hertz, each.hertz, each.power) for each in diagrams], axis=0)
    return Stabilisation(
        modes, harmonics, **points, hertz=first.hertz, power=power, models=first.models, setups=tuple(diagrams)
    )


def _sizes(data: Data) -> Array:
    return np.where((size := spread(data.y)) > 0, size, 1.0)


def _diagram(data: Data, orders: list[int], max_damping: float) -> Stabilisation:
    """That of one setup."""
    family = Orders(data, orders)
    models = family.models
    cycles, power = spectra(data.y)
    input_power = spectra(data.u)[1]

    found = [weighed(models[order], len(data), cycles, input_power) for order in orders]
    points = [mode for row in found for mode, _ in row]
    evidence = np.array([ratio for row in found for _, ratio in row])
    level = np.arange(len(orders)).repeat([len(row) for row in found])
    scale = _sizes(data)
    distance = _distances(points, scale)

    columns = _columns(distance, level, evidence > _EVIDENCE, len(orders))
    # The models share one record's noise, so they agree on spurious modes too. Those appear past the order needed.
    needed = orders.index(family.needed)
    columns = [column for column in columns if level[column].min() <= needed]
    # Orders below those needed lump modes together.
    resolved = [column[level[column] >= min(needed, level[column[-3]])] for column in columns]
    typical = _typical([[(orders[level[i]], points[i]) for i in column] for column in resolved], family)
    physical, chosen = np.zeros(len(points), bool), []
    structural, tones = _sorted_out(data, typical, scale)
    harmonics = [replace(typical[place], frequency=tone / (data.dt or 1.0)) for tone, place in tones.items()]
    for column, mode, is_mode in zip(columns, typical, structural, strict=True):
        if is_mode and -2 * mode.damping_std < mode.damping <= max_damping:
            physical[column] = True
            chosen.append(mode)
    return Stabilisation(
        Modes(chosen, data.outputs, data.dt),
        Modes(harmonics, data.outputs, data.dt),
        np.array(orders)[level],
        np.array([mode.frequency for mode in points]),
        np.array([mode.damping for mode in points]),
        ((distance < _STABLE) & (level[:, None] == level + 1)).any(axis=1),
        physical,
        cycles / (data.dt or 1.0),
        (power / scale**2).mean(axis=1),
        models,
    )


def _sorted_out(data: Data, modes: list[Mode], scale: Array) -> tuple[list[bool], dict[float, int]]:
    """Which of these belong to the structure, and the harmonics among them: see `sorted_out`."""
    outputs = Bands([data.y[span] / scale for span in data.spans])
    inputs = [Bands([data.u[span, [j]] for span in data.spans]) for j in range(len(data.inputs))]
    peaks = [Peak(float(np.angle(mode.pole)) / (2 * np.pi), mode.damping, mode.shape / scale) for mode in modes]
    return sorted_out(peaks, outputs, inputs)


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


def _typical(columns: list[list[tuple[int, Mode]]], family: Orders) -> list[Mode]:
    """Of each column of (order, mode), the mode nearest its middle, with standard errors."""
    poles = [np.array([mode.pole for _, mode in column]) for column in columns]
    middles = [column[abs(z[:, None] - z).sum(axis=1).argmin()] for column, z in zip(columns, poles, strict=True)]
    orders = sorted({order for order, _ in middles})
    replicates = list(family.replicates(orders)) if orders else []
    return [
        _with_errors(middle, [mode for _, mode in column], [row[orders.index(order)] for row in replicates])
        for (order, middle), column in zip(middles, columns, strict=True)
    ]


def _with_errors(middle: Mode, column: list[Mode], replicates: list[tuple[Array, Array]]) -> Mode:
    """The spread between stretches of the record, by the jackknife, widened by the scatter between orders."""
    peak, s = abs(middle.shape).argmax(), np.log(middle.pole)

    def changes(pole: complex, shape: Array) -> Array:
        """Of the frequency, relative to itself; of the damping; and of the shape."""
        other = np.log(complex(pole))
        return np.array([abs(other / s) - 1, -other.real / abs(other) - middle.damping, *shape / shape[peak]])

    nearest = (abs(poles - middle.pole).argmin() for poles, _ in replicates)
    sampled = [changes(poles[i], shapes[:, i]) for i, (poles, shapes) in zip(nearest, replicates, strict=True)]
    scatter = np.array([changes(mode.pole, mode.shape) for mode in column]) - changes(middle.pole, middle.shape)
    std = np.hypot(np.linalg.norm(jackknife(np.array(sampled)), axis=0), 1.48 * np.median(abs(scatter), axis=0))
    return replace(middle, frequency_std=middle.frequency * std[0], damping_std=std[1], shape_std=std[2:])
