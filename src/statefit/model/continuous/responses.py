"""The frequency response, poles and modes of a model in continuous time, with their standard errors."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

import numpy as np

from statefit.basics.arrays import Array
from statefit.model.continuous.equations import ContinuousParts
from statefit.model.responses.modes import Mode, Modes, natural, natural_errors
from statefit.model.responses.uncertainty import Bode

_CELLS = 2**21  # numbers held at once by a block of frequencies


def _points(plant: ContinuousParts, hertz: Any) -> Iterator[Array]:
    """s for these frequencies, in blocks."""
    s = 2j * np.pi * np.ravel(np.asarray(hertz, float))
    cells = sum(states.size * states.shape[1] for states in plant._blocks) + plant.order * sum(plant.D.shape)
    yield from np.array_split(s, 1 + len(s) * cells // _CELLS)


def _resolved(plant: ContinuousParts, s: Array, A: Array, B: Array) -> Array:
    """(sI - A)^-1 B as (frequency, states, columns), block by block. NaN exactly at a pole."""
    result = np.empty((len(s), *B.shape), complex)
    for states in plant._blocks:
        shifted = s[:, None, None, None] * np.eye(states.shape[1]) - A[states[:, :, None], states[:, None]]
        shifted[np.linalg.slogdet(shifted)[0] == 0] = np.nan
        result[:, states] = np.linalg.solve(shifted, B[states][None])
    return result


def frequency_response(plant: ContinuousParts, hertz: Any) -> Array:
    blocks = [
        (plant.C @ _resolved(plant, s, plant.A, plant.B) + plant.D)
        * np.exp(-s[:, None, None] * plant._lateness)
        @ plant._routes
        for s in _points(plant, hertz)
    ]
    gains = np.concatenate(blocks)
    return np.where(np.isnan(gains), np.inf, gains)


def frequency_std(plant: ContinuousParts, hertz: Any, pairs: Any = None) -> Array:
    """Standard errors along the response and across it, as (2, frequency, outputs, inputs).

    A change S of [[A, B], [C, D]] changes the response by [C R, I] S [R B; I], with R = (sI - A)^-1.
    `pairs` limits the work to these (output, input); the others get NaN.
    """
    (rows, columns, spread), n, m = plant._errors, plant.order, len(plant.C)
    blocks = []
    for s in _points(plant, hertz):
        driven, seen = _resolved(plant, s, plant.A, plant.B), _resolved(plant, s, plant.A.T, plant.C.T)
        late = np.exp(-s[:, None] * plant._lateness)[:, :, None] * plant._routes
        right, gains = np.concatenate([driven @ late, late], axis=1), plant.C @ driven + plant.D
        std = np.full((2, len(s), m, len(plant.inputs)), np.nan)
        for i, j in np.ndindex(std.shape[2:]) if pairs is None else pairs:
            left = np.zeros((len(s), n + m + 1), complex)
            left[:, :n], left[:, n + i], left[:, -1] = seen[:, :, i], 1, -s
            used = np.flatnonzero((abs(left).sum(axis=0) != 0)[rows] & (abs(right[:, :, j]).sum(axis=0) != 0)[columns])
            slopes = left[:, rows[used]] * right[:, columns[used], j]
            timed = rows[used] == n + m
            slopes[:, timed] *= gains[:, i, columns[used[timed]] - n]
            slopes *= np.exp(-1j * np.angle((gains[:, i] * late[:, :, j]).sum(axis=1)))[:, None]
            root = spread[:, used].tocsr()
            root = root[np.diff(root.indptr) > 0].toarray().T
            sizes = np.linalg.norm(np.stack([slopes.real, slopes.imag]) @ root, axis=2)
            std[:, :, i, j] = np.where(np.isnan(sizes), np.inf, sizes)
        blocks.append(std)
    return np.concatenate(blocks, axis=1)


def bode(plant: ContinuousParts, hertz: Any, pairs: Any = None) -> Bode:
    """Gain and phase. The dead time's phase is added after unwrapping, so a coarse grid loses no turn."""
    gains = frequency_response(plant, hertz)
    shortest = np.where(plant._routes > 0, plant._lateness[:, None], np.inf).min(axis=0, initial=np.inf)
    lag = 2 * np.pi * np.reshape(hertz, (-1, 1, 1)) * shortest
    along, across = frequency_std(plant, hertz, pairs) if plant.spread else [gains.real * np.nan] * 2
    with np.errstate(divide="ignore", invalid="ignore"):
        phase = np.unwrap(np.angle(np.where(np.isfinite(gains), gains * np.exp(1j * lag), 1)), axis=0) - lag
        return Bode(abs(gains), np.degrees(phase), along, np.degrees(across / abs(gains)))


def eigenvectors(plant: ContinuousParts) -> tuple[Array, Array, Array]:
    """The poles from right to left, and left (rows) and right (columns) eigenvectors with a product of 1."""
    n = plant.order
    poles, left, right = np.zeros(n, complex), np.zeros((n, n), complex), np.zeros((n, n), complex)
    for states in plant._blocks:
        cells = states[:, :, None], states[:, None]
        poles[states], vectors = np.linalg.eig(plant.A[cells])
        right[cells], left[cells] = vectors, np.linalg.pinv(vectors)
    ranks = np.argsort(poles)[::-1]
    return poles[ranks], left[ranks], right[:, ranks]


def pole_changes(plant: ContinuousParts) -> Array:
    """The change of each pole along each direction of the uncertainty, as (direction, order)."""
    (rows, columns, spread), (_, left, right) = plant._errors, eigenvectors(plant)
    inside = (rows < plant.order) & (columns < plant.order)
    return spread[:, inside] @ (left.T[rows[inside]] * right[columns[inside]])


def modes(plant: ContinuousParts) -> Modes:
    """Each complex pair once, though a residue of higher rank repeats it among the states.

    A fit to a frequency response has pairs that only stand for what lies outside its band. So there a pair is no mode
    if its frequency cannot be told from 0, or its damping from 1.
    """
    poles, left, right = eigenvectors(plant)
    changes = pole_changes(plant) if plant.spread else np.full((1, plant.order), np.nan)
    shapes, driven, found = plant.C @ right, left @ plant.B, []
    turns = abs(poles.imag) if np.iscomplexobj(plant.A) else poles.imag
    for pole in np.unique(poles[turns > 1e-4 * abs(poles)]):
        same, (hertz, damping) = poles == pole, natural(pole)
        frequency_std, damping_std = natural_errors(pole, changes[:, same.argmax()])
        if plant.band and (2 * frequency_std > hertz or damping + 2 * damping_std > 1):
            continue
        # The shape is the residue's answer to the mix of inputs that excites it most.
        mix = np.linalg.svd(shapes[:, same] @ driven[same])[2][0].conj() if same.sum() > 1 else None
        shares = np.ones(1) if mix is None else driven[same] @ mix
        shape = shapes[:, same] @ shares
        peak = abs(shape).argmax()
        scale, shape_std = shape[peak] or 1, np.full(len(shape), np.nan)
        if plant.spread:
            with np.errstate(all="ignore"):
                through = shapes * np.where(same, 0, 1 / (pole - poles)) @ left
            change = _shape_changes(plant, right[:, same] @ shares, through, shapes[:, same] @ left[same], mix)
            shape_std = np.linalg.norm(change - change[:, [peak]] * shape / scale, axis=0) / abs(scale)
        found.append(Mode(hertz, damping, shape / scale, frequency_std, damping_std, shape_std, complex(pole)))
    return Modes(found, plant.outputs, 1.0)


def _shape_changes(plant: ContinuousParts, vector: Array, through: Array, own: Array, mix: Array | None) -> Array:
    """(direction, outputs): dC v + through dA v + own dB mix."""
    (rows, columns, spread), n, m = plant._errors, plant.order, len(plant.C)
    slopes = np.vstack([through.T, np.eye(m + 1, m)])[rows] * np.pad(vector, (0, len(plant.taps)))[columns, None]
    if mix is not None:
        slopes += np.pad(own.T, [(0, m + 1), (0, 0)])[rows] * np.pad(mix, (n, 0))[columns, None]
    return spread @ slopes
