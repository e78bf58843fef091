"""A plant as a sum of second-order sections: the form in which simulation error is quickest to minimise.

A section's two poles may pass from real to complex, and the bound on their size is linear in its two numbers.
"""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from statefit.basics.arrays import Array
from statefit.numerics.bounds import within
from statefit.starts.plant import Plant

_REACH = 3.0  # times a section's own part in the outputs: a step that would change it by more is not worth trying


class Sections(NamedTuple):
    """What the outputs are not linear in.

    blocks: (sections, 2, 2), each [[1, a], [1, b]]. Where the order is `odd`, the first is [[0, 0], [1, pole]], and
        its first state is not used.
    C: (outputs, sections, 2).
    """

    blocks: Array
    C: Array
    odd: bool

    @classmethod
    def of(cls, plant: Plant, radius: float) -> Sections:
        """With its poles drawn in to the `radius`. Real ones are paired with their neighbours."""
        poles, vectors = np.linalg.eig(plant.A)
        seen, odd = plant.C @ vectors, len(poles) % 2
        seen = seen / (np.linalg.norm(seen, axis=0) + 1e-300)
        real, upper = np.flatnonzero(poles.imag == 0), np.flatnonzero(poles.imag > 0)
        real = real[poles[real].real.argsort()]
        pairs = np.concatenate([real[:odd], real, np.add.outer(upper, (0, 1)).ravel()]).reshape(-1, 2)
        shifts, seen = (poles / np.maximum(abs(poles) / radius, 1))[pairs] - 1, seen[:, pairs]
        blocks = np.ones((len(pairs), 2, 2))
        blocks[:, 0, 1], blocks[:, 1, 1] = -shifts.prod(axis=1).real, 1 + shifts.sum(axis=1).real
        C = np.stack([seen.sum(axis=2).real, (seen * shifts).sum(axis=2).real], axis=2)
        if len(C) == 1:  # B can then do all that C could
            C[:] = 0, 1
        if odd:
            blocks[0], C[:, 0, 0], C[:, 0, 1] = [[0, 0], [1, 1 + shifts[0, 0].real]], 0, seen[:, 0, 0].real
        return cls(blocks, C, bool(odd))

    def plant(self, B: Array, D: Array, root: Array) -> Plant:
        """B is (sections, 2, inputs and the constant)."""
        count, m, kept = len(self.blocks), len(self.C), slice(int(self.odd), None)
        square, each = np.zeros((count, 2, count, 2)), np.arange(count)
        square[each, :, each] = self.blocks
        A, B, C = square.reshape(2 * count, -1), B.reshape(2 * count, -1), self.C.reshape(m, -1)
        # A slow section's second state is the larger by its time scale; and all sections should show alike.
        speed = np.sqrt(abs(self.blocks[:, 0, 1])) + abs(self.blocks[:, 1, 1] - 1) + 1e-4
        units = np.column_stack([speed, np.ones(count)])
        units = (units / (np.linalg.norm(self.C * units, axis=(0, 2))[:, None] + 1e-150)).ravel()[kept]
        A, B, C = A[kept, kept] * units / units[:, None], B[kept] / units[:, None], C[:, kept] * units
        return Plant(A, B, C, D, np.zeros(C.T.shape), root)


@dataclass(frozen=True)
class Inside:
    """The Structure of sections with no pole larger than `radius`."""

    radius: float

    def coordinates(self, errors: Any) -> SectionCoordinates:
        return SectionCoordinates(errors.plant, errors.metric, self.radius)

    def tidy(self, plant: Sections, objective: Any) -> Sections:
        return plant

    def admits(self, plant: Sections) -> bool:
        return True


@dataclass(frozen=True)
class SectionCoordinates:
    """The last column of each block, then C if there are several outputs. Each leaves out the unused state."""

    at: Sections
    metric: Array
    radius: float

    def take(self, step: Array, R: Array) -> tuple[Array, Sections | None]:
        (blocks, C, odd), r = self.at, self.radius
        count, corner, a, b = len(blocks), blocks[:, 0, 0, None], blocks[:, 0, 1, None], blocks[:, 1, 1, None]
        # Jury's test: the characteristic polynomial is positive at r and -r, and the determinant is below r^2.
        slopes = np.array([r, -r, 0]) - corner
        room = np.array([r, -r, 0]) - b
        room = (slopes * room - a) * (1, 1, -1) + (0, 0, r * r)
        normals, each = np.zeros((count, 3, len(step) + odd)), np.arange(count)
        normals[each, :, 2 * each], normals[each, :, 2 * each + 1] = (1, 1, -1), slopes * (1, 1, -1)
        step = within(step, R, normals.reshape(3 * count, -1)[:, int(odd) :], room.ravel())
        if not abs(step * self.metric).max() < _REACH:
            return step, None
        blocks, moves = blocks.copy(), np.zeros((len(step) // (2 * count - odd), count, 2))
        moves.reshape(len(moves), -1)[:, int(odd) :] = step.reshape(len(moves), -1)
        blocks[:, :, 1] += moves[0]
        return step, Sections(blocks, C + moves[1:] if len(C) > 1 else C, odd)
