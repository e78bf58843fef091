"""A transfer function in partial fractions, apart from the coefficients that enter it linearly.

    H[o, i](s) = exp(-s delay[i]) (sum of r[o, i, k] / (s - p[k]) + sum of g[o, i, j] / s^j + d[o, i])

The coefficients of one pair of channels are real numbers, in this order: each residue's real part; the imaginary
part of those of complex poles; g; and d. Frequencies are in units of the highest line.
"""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from statefit.basics.arrays import Array


@dataclass(frozen=True, eq=False)
class Form:
    """The poles and dead times, and what is assumed of the coefficients.

    poles: the real ones, and the upper one of each complex pair. One at exactly 0 stays there.
    delays: one for each input, or one for all. `delayed` says which may move; the others are held.
    integrators: how many more poles are exactly at 0.
    roll_off: the relative degree: the gain falls at least as s^-roll_off. With 0 there is a feedthrough d.
    real_modes: k, if each pair's numerator is s^k times a real number, as in a structure with proportional damping:
        0 for displacement, 1 for velocity and 2 for acceleration. None leaves the residues free.
    participation: (poles, inputs), if each residue is a shape over the outputs times this row. Its largest entry is 1.
    """

    poles: Array
    delays: Array
    delayed: Array
    integrators: int = 0
    roll_off: int = 0
    real_modes: int | None = None
    participation: Array | None = None

    @cached_property
    def paired(self) -> Array:
        """The places in `poles` of the complex ones."""
        return np.flatnonzero(self.poles.imag)

    @cached_property
    def owners(self) -> Array:
        """The place in `poles` that each real number of the residues belongs to."""
        return np.concatenate([np.arange(len(self.poles)), self.paired])

    @property
    def size(self) -> int:
        """The number of poles in the partial fractions, with both of a pair."""
        return len(self.owners)

    @property
    def order(self) -> int:
        return self.size + self.integrators

    @property
    def powers(self) -> Array:
        """The j of each further term 1 / s^j."""
        return np.array([*range(1, self.integrators + 1), *[0] * (not self.roll_off)], int)

    @property
    def unstable(self) -> bool:
        return bool((self.poles.real > 0).any())

    def packed(self, values: Array) -> Array:
        """A complex number for each pole, on the last axis, as real numbers."""
        return np.concatenate([values.real, values.imag[..., self.paired]], axis=-1)

    def unpacked(self, numbers: Array) -> Array:
        """The inverse of `packed`. Numbers after those of the poles are passed over."""
        values = numbers[..., : len(self.poles)].astype(complex)
        values.imag[..., self.paired] = numbers[..., len(self.poles) : self.size]
        return values

    def times(self, columns: Array, factors: Array) -> Array:
        """The columns that take packed(z) to `columns @ packed(factors * z)`."""
        return self.packed(self.unpacked(columns) * factors.conj())

    def fractions(self, s: Array, power: int = 1) -> Array:
        """(size, lines): what each real number of the residues adds to the sum of r / (s - p)^power."""
        count, paired = len(self.poles), self.paired
        rows = np.empty((self.size, len(s)), complex)
        rows[:count] = 1 / (s - self.poles[:, None])
        rows[count:] = 1 / (s - self.poles[paired, None].conj())
        if power == 2:
            rows *= rows
        upper, lower = rows[paired], rows[count:]
        rows[paired], rows[count:] = upper + lower, 1j * (upper - lower)
        return rows

    def terms(self, s: Array) -> Array:
        """(coefficients, lines): what each coefficient adds to the response, before the dead time."""
        return np.concatenate([self.fractions(s), s ** -self.powers[:, None]])

    @cached_property
    def constraints(self) -> tuple[Array, Array]:
        """Rows that are 0 on the coefficients of every pair of channels, and their slopes.

        The slopes act on packed(residues * change of the poles).
        """
        if self.roll_off < 2 and self.real_modes is None:
            return np.zeros((0, self.size + len(self.powers))), np.zeros((0, self.size))
        p, weight = self.poles, np.where(self.poles.imag != 0, 2.0, 1.0)
        # The coefficient of 1 / s^(j + 1) for large s is the sum of r p^j.
        j = np.arange(max(self.roll_off - 1, 0))[:, None]
        values, slopes = weight * p**j, weight * j * p ** np.maximum(j - 1, 0)
        further = (self.powers == j + 1).astype(float)
        if (k := self.real_modes) is not None:  # r / p^k is imaginary
            own, p = np.eye(len(p))[self.paired], np.where(p == 0, 1, p)
            values, slopes = np.vstack([values, own * p**-k]), np.vstack([slopes, -k * own * p ** (-k - 1)])
            further = np.pad(further, [(0, len(own)), (0, 0)])
        return np.hstack([self.packed(values.conj()), further]), self.packed(slopes.conj())

    @cached_property
    def free_participation(self) -> Array:
        """(inputs, size): which real numbers of `participation` may move."""
        if self.participation is None:
            return np.zeros((0, self.size), bool)
        largest = abs(self.participation).argmax(axis=1)[self.owners]
        free = np.arange(self.participation.shape[1])[:, None] != largest
        if self.real_modes is not None:
            free[:, len(self.poles) :] = False
        return free

    def counts(self, outputs: int, inputs: int) -> tuple[int, int]:
        """The free parameters of the poles, the dead times and one channel; and those that the other channels add."""
        own = self.size + len(self.powers) - len(self.constraints[0])
        further = own * (outputs * inputs - 1)
        if self.participation is not None:
            further += int(self.free_participation.sum()) - (own - len(self.powers)) * outputs * (inputs - 1)
        moving = np.count_nonzero(self.poles[self.owners]) + np.count_nonzero(self.delayed & (self.delays > 0))
        return int(moving + own), int(further)

    def with_poles(self, poles: Array) -> Form:
        """The same with other poles, whose residues are of full rank."""
        order = len(poles) + int(np.count_nonzero(poles.imag)) + self.integrators
        kept: dict[str, Any] = {"roll_off": min(self.roll_off, order), "participation": None}
        return replace(
            self, poles=poles.astype(complex), real_modes=self.real_modes if poles.imag.any() else None, **kept
        )

    def without(self, places: Array | int) -> Form:
        """The same without some of `poles`."""
        rest = None if self.participation is None else np.delete(self.participation, places, axis=0)
        return replace(self.with_poles(np.delete(self.poles, places)), participation=rest)
