"""The misfit of a simulation by Sections, with B, D, the offsets and the starts eliminated (variable projection).

Each section filters each input once, whatever the number of outputs. Every column of the Jacobian is a mix of those
few signals, so the normal equations follow from their Gram matrix.
"""

from __future__ import annotations

import math
from dataclasses import dataclass
from functools import cached_property, lru_cache

import numpy as np

from statefit.basics.arrays import Array
from statefit.data.record import Record
from statefit.numerics.linalg import cholesky, solve_upper
from statefit.starts.plant import Plant
from statefit.structures.statespace.simulating.sections import SectionCoordinates, Sections
from statefit.summary.windows import FLOOR

_SILENT = 1e-60  # the power below which a signal is only the trace that the filters add, and gets no weight
_ROUNDING = 1e-28  # of the largest power: the same, for what is left where signals cancel


class OutputError:
    """The cost is twice the readings times the log of the misfit: the errors' root mean square over the `spread`,
    averaged over the outputs. Inputs must have no gaps.

    The drift and the offsets stand for the first experiment's start. Each later one has an input of its own, a pulse.
    A single experiment that began `at_rest` has no drift, and its inputs count from their first values.
    """

    def __init__(self, record: Record, spread: Array, feedthrough: bool, at_rest: bool = False) -> None:
        (count, m), p, later = record.y.shape, record.inputs, len(record.edges) - 2
        self.record, self.spread, self.edges = record, spread, record.edges.astype(np.int64)
        self.rest = record.u[0] * at_rest
        self.u = np.vstack([(record.u - self.rest).T, np.full(count, not at_rest), np.zeros((later, count))])
        self.first = np.eye(later + 1, len(self.u), p)
        self.first[0] = 0
        self.direct = np.vstack([self.u[: p * feedthrough], np.ones(count)])
        self.y = np.ascontiguousarray(record.zeroed[:, p:].T)
        self.read = ~np.isnan(record.y.T) if record.gappy else None
        self.counts = np.full(m, count) if self.read is None else np.maximum(self.read.sum(axis=1), 1)

    def products(self, left: Array, right: Array) -> Array:
        """left right' over the rows that each output reads; a stack of one, if they read all."""
        if self.read is None:
            return (left @ right.T)[None]
        return np.array([(left * read) @ right.T for read in self.read])

    def errors(self, plant: Sections, like: Simulated | None = None) -> Simulated:
        from statefit.numerics.kernels.recursion import propagate_sections

        m, (inputs, count), sections = len(self.y), self.u.shape, len(plant.blocks)
        filtered = 2 * sections * inputs
        signals = np.empty((filtered + len(self.direct), count))
        states = signals[:filtered].reshape(sections, 2, inputs, count)
        propagate_sections(plant.blocks, self.u[None], self.first, self.edges, states)
        signals[filtered:] = self.direct
        # mixes[a] turns B and D into the weights of the signals in output a.
        mixes = np.zeros((m, len(signals), filtered + m * len(self.direct)))
        mixes.reshape(-1)[_places(mixes.shape, sections, inputs)] = _seen(plant)[..., None]
        mixes[:, filtered:, filtered:] = np.eye(m * len(self.direct)).reshape(m, len(self.direct), -1)
        gram, weights = self.products(signals, signals), like.weights if like else 1 / (self.counts * self.spread**2)
        weighted = (mixes * weights[:, None, None]).reshape(-1, mixes.shape[2]).T
        normal = weighted @ (gram @ mixes).reshape(len(weighted.T), -1)
        R = _root(normal)
        linear = solve_upper(R, solve_upper(R, weighted @ (self.y @ signals.T).ravel(), transposed=True))
        e = self.y - (mixes @ linear) @ signals
        if self.read is not None:
            e *= self.read
        relative = np.sqrt(np.einsum("at,at->a", e, e) / self.counts + FLOOR**2) / self.spread
        return Simulated(self, plant, relative, e, linear, signals, gram, mixes)

    def reweighed(self, errors: Simulated) -> Simulated:
        return errors

    def linearised(self, errors: Simulated, coordinates: SectionCoordinates) -> Array:
        return errors.linearisation[0]


@dataclass(frozen=True)
class Simulated:
    """relative: each output's misfit. e: (outputs, time). linear: B as (sections, 2, inputs), then D."""

    objective: OutputError
    plant: Sections
    relative: Array
    e: Array
    linear: Array
    signals: Array
    gram: Array
    mixes: Array

    @cached_property
    def misfit(self) -> float:
        misfit = float(self.relative.sum()) / len(self.relative)
        return misfit if misfit < np.inf else np.inf

    @property
    def cost(self) -> float:
        return 2 * self.e.size * math.log(self.misfit)

    @cached_property
    def weights(self) -> Array:
        """With which the squared errors fall as the cost does."""
        objective = self.objective
        return self.e.shape[1] / (self.misfit * objective.counts * objective.spread**2 * self.relative)

    @property
    def B(self) -> Array:
        shape = len(self.plant.blocks), 2, len(self.objective.u)
        return self.linear[: math.prod(shape)].reshape(shape)

    def as_plant(self) -> Plant:
        objective, known = self.objective, self.objective.record.inputs + 1
        D = np.zeros((len(self.e), known))
        D[:, -len(objective.direct) :] = self.linear[self.B.size :].reshape(len(D), -1)
        B = self.B[..., :known].copy()
        for M in B, D:
            M[..., -1] -= M[..., :-1] @ objective.rest
        return self.plant.plant(B, D, np.diag(objective.spread))

    @property
    def metric(self) -> Array:
        """By how much a unit step in each coordinate changes its section's part in the outputs, relatively."""
        return self.linearisation[1]

    @cached_property
    def linearisation(self) -> tuple[Array, Array]:
        from statefit.numerics.kernels.recursion import propagate_sections

        objective, (blocks, _, odd), B = self.objective, self.plant, self.B
        (m, known, linear), (sections, _, inputs), n = self.mixes.shape, B.shape, 2 * len(blocks)
        # Each state's weights on its section's signals. A change in a block's last column feeds its second state back.
        states = np.stack([B, _shifted(blocks) @ B], axis=2).reshape(sections, 2, -1)
        filtered = self.signals[: n * inputs].reshape(sections, 2 * inputs, -1)
        more = np.empty((n + m, self.e.shape[1]))
        first, fed = np.zeros((len(objective.first), 1)), more[:n].reshape(sections, 2, 1, -1)
        propagate_sections(blocks, states[:, 1:] @ filtered, first, objective.edges, fed)
        more[n:] = self.e
        gram = np.empty((len(self.gram), known + n + m, known + n + m))
        gram[:, :known, :known], gram[:, known:, known:] = self.gram, objective.products(more, more)
        gram[:, known:, :known] = cross = objective.products(more, self.signals)
        gram[:, :known, known:] = cross.transpose(0, 2, 1)

        groups, each, outputs = 1 + m * (m > 1), np.arange(sections), np.arange(m)
        moves = np.zeros((m, known + n + m, groups, sections, 2))
        moves[:, known : known + n, 0].reshape(m, sections, 2, sections, 2)[:, each, :, each] = _seen(
            self.plant
        ).swapaxes(0, 1)
        own = np.zeros((sections, 2 * inputs, sections, 2))
        own[each, :, each] = states.transpose(0, 2, 1)
        own = own.reshape(n * inputs, sections, 2)
        if m > 1:
            moves[outputs, : n * inputs, outputs + 1] = own
        moves = moves.reshape(m, -1, groups, n)[..., int(odd) :].reshape(m, known + n + m, -1)
        mixes = np.zeros((m, known + n + m, linear + moves.shape[2] + 1))
        mixes[:, :known, :linear], mixes[:, :, linear:-1] = self.mixes, moves
        mixes[outputs, known + n + outputs, -1] = 1
        mixes *= np.sqrt(self.weights)[:, None, None]
        normal = mixes.reshape(-1, mixes.shape[2]).T @ (gram @ mixes).reshape(-1, mixes.shape[2])

        parts = np.zeros((linear + moves.shape[2] + 1, sections))
        parts[np.arange(B.size), each.repeat(2 * inputs)] = B.ravel()
        sizes = np.tile(abs((parts * (normal @ parts)).sum(axis=0)).repeat(2)[int(odd) :], groups)
        metric = np.sqrt(abs(normal.diagonal()[linear:-1]) / (sizes + 1e-100)) + 1e-100
        return _root(normal)[linear:, linear:], metric


def _root(normal: Array) -> Array:
    """The Cholesky factor of normal equations, in which signals with no real power get no weight."""
    return cholesky(normal + (_SILENT + _ROUNDING * normal.max()) * np.eye(len(normal)))


def _shifted(blocks: Array) -> Array:
    """Each block less its corner. It turns the states that a push on the first gives into those for the second."""
    return blocks - blocks[:, :1, :1] * np.eye(2)


def _seen(plant: Sections) -> Array:
    """[a, s, i, k]: the weight in output a of section s's filtered state i, for a signal that pushes its state k."""
    C = plant.C
    seen = np.stack([C, (C[:, :, None] @ _shifted(plant.blocks))[:, :, 0]], axis=3)
    if plant.odd:
        seen[:, 0, :, 0] = 0
    return seen


@lru_cache(64)
def _places(shape: tuple[int, ...], sections: int, inputs: int) -> Array:
    """Where `_seen` goes in the flattened mixes, once for each input."""
    a, s, i, k, j = np.ix_(range(shape[0]), range(sections), range(2), range(2), range(inputs))
    return np.ravel_multi_index((a, (2 * s + i) * inputs + j, (2 * s + k) * inputs + j), shape)
