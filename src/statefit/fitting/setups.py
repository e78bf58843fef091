"""A modal test in several setups: some sensors stay as references, and the others are moved."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from statefit.basics.arrays import Array
from statefit.basics.errors import DataError
from statefit.data.data import Data
from statefit.fitting.harmonics import Bands
from statefit.model.responses.modes import Mode

_NEAR = 0.03  # how far apart a mode's frequencies in two setups may be, besides their errors and its damping
_ALIKE = 0.7  # the least modal assurance criterion between its shapes at the sensors that they share


class Setup(NamedTuple):
    """The experiments that have the same sensors, with only those; and their places among all the outputs."""

    data: Data
    places: Array


def widened(parts: Any) -> Any:
    """A list of Data that share only some outputs' names, each with all of them: NaN where it has no such sensor."""
    if not (isinstance(parts, list | tuple) and parts and all(isinstance(part, Data) for part in parts)):
        return parts
    names = [*dict.fromkeys(name for part in parts for name in part.outputs)]
    if len(names) == sum(len(part.outputs) for part in parts):
        return parts
    units, whole = {name: unit for part in parts for name, unit in part.units.items()}, []
    for part in parts:
        y = np.full((len(part), len(names)), np.nan, part.y.dtype)
        y[:, [names.index(name) for name in part.outputs]] = part.y
        whole.append(part if len(part.outputs) == len(names) else part.replace(y=y, outputs=names, units=units))
    return whole


def setups_of(data: Data) -> list[Setup]:
    """The setups, each after one that it shares a sensor with. There is one if no sensor is absent from some only."""
    groups: dict[tuple[int, ...], list[slice]] = {}
    for span in data.spans:
        if present := tuple(np.flatnonzero(~np.isnan(data.y[span]).all(axis=0)).tolist()):
            groups.setdefault(present, []).append(span)
    if len(groups) < 2:
        return [Setup(data, np.arange(len(data.outputs)))]
    setups, covered = [], set(next(iter(groups)))
    while groups:
        present = max(groups, key=lambda each: len(covered.intersection(each)))
        names = [data.outputs[i] for i in present]
        if covered.isdisjoint(present):
            raise DataError(
                f"The setup with {', '.join(names)} shares no sensor with the others, so their shapes cannot be put "
                "to one scale. Keep a reference sensor in place, under one name, or analyse each setup alone."
            )
        part = Data.join([data[span] for span in groups.pop(present)])
        forces = np.flatnonzero(~np.isnan(part.u).all(axis=0))
        channels = {"y": part.y[:, present], "outputs": names, "u": part.u[:, forces]}
        setups.append(Setup(part.replace(**channels, inputs=[data.inputs[j] for j in forces]), np.array(present)))
        covered.update(present)
    return setups


def merged(setups: Sequence[Setup], found: Sequence[Sequence[Mode]], scale: Array) -> list[Mode]:
    """Each mode once, from the modes that were `found` in each setup. `scale` is each output's size."""
    from scipy.optimize import linear_sum_assignment

    groups: list[dict[int, Mode]] = []
    for number, modes in enumerate(found):
        apart = np.array(
            [
                [
                    max(_apart(setups[k], old, setups[number], new, scale) for k, old in group.items())
                    for group in groups
                ]
                for new in modes
            ]
        ).reshape(len(modes), len(groups))
        pairs = {i: j for i, j in zip(*linear_sum_assignment(apart.clip(max=2)), strict=True) if apart[i, j] < 1}
        for i, mode in enumerate(modes):
            if i in pairs:
                groups[pairs[i]][number] = mode
            else:
                groups.append({number: mode})
    bands = [Bands([each.data.y[span] for span in each.data.spans]) for each in setups]
    return [_whole(group, setups, bands, scale) for group in groups]


def _apart(one: Setup, old: Mode, other: Setup, new: Mode, scale: Array) -> float:
    """Below 1 for two finds of one mode."""
    shared, here, there = np.intersect1d(one.places, other.places, return_indices=True)
    a, b = old.shape[here] / scale[shared], new.shape[there] / scale[shared]
    assurance = abs(np.vdot(a, b)) ** 2 / (np.vdot(a, a) * np.vdot(b, b) + 1e-300).real if len(shared) else 1.0
    slack = (_NEAR + min(old.damping, new.damping)) * old.frequency + 2 * np.hypot(old.frequency_std, new.frequency_std)
    return float(np.hypot((old.frequency - new.frequency) / slack, (1 - assurance) / (1 - _ALIKE)))


def _whole(group: dict[int, Mode], setups: Sequence[Setup], bands: Sequence[Bands], scale: Array) -> Mode:
    """One mode from its finds: each setup's part of the shape is scaled to agree at the sensors that are known."""
    frequency, frequency_std = _mean([(mode.frequency, mode.frequency_std) for mode in group.values()])
    damping, damping_std = _mean([(mode.damping, mode.damping_std) for mode in group.values()])
    shape, variance = np.full(len(scale), np.nan, complex), np.full(len(scale), np.nan)
    dt, waiting = setups[0].data.dt or 1.0, sorted(range(len(setups)), key=lambda k: k not in group)
    shape[setups[waiting[0]].places] = (first := group[waiting[0]]).shape
    variance[setups[waiting.pop(0)].places] = first.shape_std**2
    while waiting:
        waiting.remove(k := next(k for k in waiting if not np.isnan(shape[setups[k].places]).all()))
        places = setups[k].places
        known, size = ~np.isnan(shape[places]), scale[places]
        # These weights take a shape to its size at the references.
        weights = np.where(known, shape[places].conj() / size**2, 0)
        weights /= weights[known] @ shape[places][known] + 1e-300
        own, std = (
            (group[k].shape, group[k].shape_std) if k in group else _in_band(bands[k], frequency * dt, damping, weights)
        )
        factor = 1 / (weights @ own + 1e-300)
        relative = abs(weights[known]) ** 2 @ (variance[places][known] + abs(factor * std[known]) ** 2)
        shape[places[~known]] = factor * own[~known]
        variance[places[~known]] = (abs(factor * std) ** 2 + relative * abs(factor * own) ** 2)[~known]
    peak = np.nanargmax(abs(shape))
    shape, variance = shape / shape[peak], variance / abs(shape[peak]) ** 2
    std = np.sqrt(variance + abs(shape) ** 2 * variance[peak]) * (np.arange(len(shape)) != peak)
    pole = np.exp(2 * np.pi * frequency * dt * (-damping + 1j * np.sqrt(1 - damping**2)))
    return Mode(frequency, damping, shape, frequency_std, damping_std, std, complex(pole))


def _in_band(bands: Bands, cycles: float, damping: float, weights: Array) -> tuple[Array, Array]:
    """The shape, and its standard error, in a setup that did not find the mode: how each sensor follows the
    references across the mode's peak."""
    lines = np.concatenate([values for _, values in bands.cut(cycles, damping, np.eye(len(weights)))])
    reference = lines @ weights
    power = np.vdot(reference, reference).real + 1e-300
    shape = reference.conj() @ lines / power
    return shape, np.sqrt(np.square(abs(lines - np.outer(reference, shape))).mean(axis=0) / power)


def _mean(finds: list[tuple[float, float]]) -> tuple[float, float]:
    """The weighted mean and its standard error, which is widened where the setups disagree by more than theirs."""
    values, std = np.transpose(finds)
    weights = 1 / (std**2 + 1e-300)
    mean = np.average(values, weights=weights / weights.max())
    scatter = weights @ (values - mean) ** 2 / max(len(values) - 1, 1)
    return float(mean), float(np.sqrt(max(scatter, 1) / weights.sum()))
