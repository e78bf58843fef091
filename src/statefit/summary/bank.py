"""A summary that sees far back: each sample beside the states of a bank of filters, in place of its last few lags.

A window of L lags remembers L samples. A chain of all-pass filters whose poles are spaced evenly in the logarithm of
time remembers three decades with as many numbers, each decade at the rate that suits it. Its states are orthonormal
for white noise (Ninness and Gustafsson, 1997), and with all poles at zero they are the window. They follow a
recursion of their own, so a model that is regressed on them is one of the full sample rate.
"""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise

import numpy as np
from scipy.linalg import blas

from statefit.basics.arrays import Array
from statefit.data.record import Record
from statefit.numerics.linalg import cholesky
from statefit.summary.windows import FLOOR, Windows

_SETTLED = 4  # time constants after which a filter has forgotten that it started from nothing
_LOST = 0.15  # the most of an experiment that waiting for that may cost
_CELLS = 2**17  # numbers handled at once: they stay in cache


@dataclass(frozen=True)
class Bank:
    """`poles` is (sections, 2): two real poles in each row, or a complex pair."""

    poles: Array

    @classmethod
    def of(cls, poles: Array) -> Bank:
        """From poles in any order. The real ones keep theirs, after the pairs."""
        turning, real = poles[poles.imag > 0], poles[poles.imag == 0]
        real = np.append(np.zeros(len(real) % 2), real).reshape(-1, 2)
        return cls(np.vstack([np.column_stack([turning, turning.conj()]), real]))

    @staticmethod
    def longest_memory(record: Record) -> float:
        """The longest time constant, in samples, that settles early in the experiments that hold most rows."""
        lengths = np.diff(record.edges)
        return max(float(_LOST / _SETTLED * (lengths @ lengths) / lengths.sum()), 1.0)

    def __len__(self) -> int:
        return self.poles.size

    def missed(self, poles: Array) -> Array:
        """For each pole, the share of its impulse response that the bank cannot express: a Blaschke product."""
        own = self.poles.reshape(-1, 1)
        return abs((poles - own) / (1 - own.conj() * poles)).prod(axis=0)

    @cached_property
    def _sections(self) -> Array:
        k2 = self.poles.prod(axis=1).real
        k1 = -self.poles.sum(axis=1).real / (1 + k2)
        return np.column_stack([k1, np.sqrt(1 - k1**2), k2, np.sqrt(1 - k2**2)])

    @cached_property
    def recursion(self) -> Array:
        """[F g], where the next state is F state + g z."""
        from statefit.numerics.kernels.lattice import remember

        size = len(self)
        state = np.eye(size, size + 1)
        remember(self._sections, np.eye(1, size + 1, size), state, np.empty((1, 1 + (size + 1) ** 2)))
        return state

    @cached_property
    def future(self) -> Array:
        """[k] is the sum over t of (F^t g)[k] F^t: the state's free decay, expanded in the bank's own responses."""
        F, g = self.recursion[:, :-1], self.recursion[:, -1]
        total = g[:, None, None] * np.eye(len(F))
        while abs(F).max() > 1e-6:
            total, F = total + np.tensordot(F, total, 1) @ F, F @ F
        return total

    def grams(self, record: Record, blocks: int = 1) -> Iterator[Array]:
        """The upper triangle of the sum of w w' over each of so many stretches, for w = (1, state, z[t])."""
        size = 1 + (len(self) + 1) * record.z.shape[1]
        gram = np.zeros((size, size), order="F")
        for rows, _, ended in self._rows(record, blocks):
            if len(rows):
                gram = blas.dsyrk(1.0, rows.T, 1.0, gram, overwrite_c=True)
            if ended:
                yield gram
                gram = np.zeros((size, size), order="F")

    def quick_grams(self, record: Record, blocks: int = 1) -> Iterator[Array]:
        """The same from the products with z[t] alone, which fix the others by the states' recursion.

        The sum P of s s' obeys P = F P F' + terms in z + those of each run's first and last state. That Stein equation
        is solved by doubling. Its rounding errors are those of the sums, times the bank's memory.
        """
        n, d = len(self), record.z.shape[1]
        F, g, states = self.recursion[:, :-1], self.recursion[:, -1], slice(1, -d)
        outer, firsts, lasts = np.r_[0, -d:0], [np.empty((0, n * d))], [np.empty((0, n * d))]
        cross = np.zeros((1 + (n + 1) * d, 1 + d))
        for rows, after, ended in self._rows(record, blocks):
            if len(rows):
                cross += rows.T @ rows[:, outer]
                if np.array_equal(lasts[-1], rows[:1, states]):
                    lasts.pop()
                else:
                    firsts.append(rows[:1, states].copy())
                lasts.append(after.reshape(1, -1).copy())
            if not ended:
                continue
            moved = (F @ cross[states, 1:].reshape(n, -1)).reshape(-1, d) + np.kron(g[:, None], cross[-d:, 1:]) / 2
            half, first, last = np.kron(g, moved), np.vstack(firsts), np.vstack(lasts)
            P, power = half + half.T + first.T @ first - last.T @ last, F
            while abs(power).max() > 1e-9:
                once = (power @ P.reshape(n, -1)).reshape(P.shape)
                P, power = P + (power @ once.T.reshape(n, -1)).reshape(P.shape), power @ power
            gram = np.zeros((len(cross),) * 2)
            gram[states, states], gram[0], gram[:, -d:] = P, cross[:, 0], cross[:, 1:]
            yield np.triu(gram)
            cross[:], firsts, lasts = 0, firsts[:1], lasts[:1]

    def _rows(self, record: Record, blocks: int) -> Iterator[tuple[Array, Array, bool]]:
        """Runs of rows w, each with the state after it and whether a stretch ends there. The arrays are reused."""
        from statefit.numerics.kernels.lattice import remember

        z, d = np.ascontiguousarray(record.z), record.z.shape[1]
        size, slowest = 1 + (len(self) + 1) * d, abs(self.poles).max()
        wait = np.minimum(_SETTLED * slowest / (1 - slowest), _LOST * np.diff(record.edges)).astype(int)
        ready = record.edges[:-1] + np.count_nonzero(self.poles == 0) + wait
        used = np.flatnonzero(np.arange(len(z)) >= np.repeat(ready, np.diff(record.edges)))
        ends = np.append(used[len(used) * np.arange(1, blocks) // blocks], len(z))
        rows, state = np.empty((max(_CELLS // size, 512), size)), np.zeros((len(self), d))
        for first, last in pairwise(np.unique(np.concatenate([record.edges, ends, np.arange(0, len(z), len(rows))]))):
            experiment = np.searchsorted(record.edges, first, side="right") - 1
            state *= first != record.edges[experiment]
            remember(self._sections, z[first:last], state, rows)
            yield rows[max(ready[experiment] - first, 0) : last - first], state, last in ends


def as_windows(gram: Array, record: Record) -> Windows:
    """A bank's sums as a summary, with its states in the place of the earlier samples."""
    ridge = np.diag(gram[0, 0] * FLOOR**2 * (np.arange(len(gram)) > 0))
    return Windows(cholesky(gram + ridge), gram[0, 0], record.inputs, record.outputs)
