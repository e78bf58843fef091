"""One input's effect on one output, as a transfer function in continuous time with a dead time."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np

from statefit.basics.arrays import Array
from statefit.model.checks import checked_matrix


@dataclass(frozen=True, eq=False)
class Transfer:
    """numerator(s) exp(-dead_time s) / (s^integrates denominator(s)), which is strictly proper.

    Coefficients are in ascending powers of s, and denominator[0] is 1. Times are in the model's unit.

    spread: (directions, parameters), for `parameters`. Their error is the sum of its rows times independent
        standard normal numbers. The transfers into one output share those numbers; other outputs have their own.
    """

    numerator: Array
    denominator: Array
    integrates: bool
    dead_time: float
    spread: Array | None = None

    def __post_init__(self) -> None:
        for name in ("numerator", "denominator"):
            value = getattr(self, name)
            object.__setattr__(self, name, checked_matrix(name, value, (np.size(value),)))
        if self.integrates not in (0, 1):
            raise ValueError(f"integrates is True or False, not {self.integrates!r}.")
        object.__setattr__(self, "integrates", bool(self.integrates))
        object.__setattr__(self, "dead_time", float(self.dead_time))
        if not len(self.denominator) or self.denominator[0] != 1 or self.denominator[-1] == 0:
            raise ValueError("The denominator must begin with 1, and must not end with 0.")
        if not 0 < len(self.numerator) < len(self.denominator) + self.integrates:
            raise ValueError("A transfer needs a gain, and more lags and integrators than zeros.")
        if not 0 <= self.dead_time < np.inf:
            raise ValueError(f"dead_time must be 0 or more, not {self.dead_time!r}.")
        if self.spread is not None:
            shape = len(self.spread), len(self.parameters)
            spread = self.spread if shape[0] else np.zeros(shape)
            object.__setattr__(self, "spread", checked_matrix("spread", spread, shape))

    @property
    def parameters(self) -> Array:
        """[numerator..., denominator[1:]..., dead_time]."""
        return np.concatenate([self.numerator, self.denominator[1:], [self.dead_time]])

    @property
    def poles(self) -> Array:
        """The denominator's roots."""
        return np.roots(self.denominator[::-1]).astype(complex)

    @property
    def stable(self) -> bool:
        """Whether all its lags decay."""
        return bool((self.poles.real < 0).all())

    def unpacked(self, parameters: Array) -> tuple[Array, Array, float]:
        """The numerator, denominator and dead time that a vector like `parameters` holds."""
        count = len(self.numerator)
        return parameters[:count], np.append(1.0, parameters[count:-1]), parameters[-1]

    def moved(self, parameters: Array, spread: Array | None = None) -> Transfer:
        """A transfer of the same form with other parameters. A dead time below zero becomes zero."""
        numerator, denominator, dead_time = self.unpacked(parameters)
        return Transfer(numerator, denominator, self.integrates, max(dead_time, 0.0), spread)

    def stretched(self, factor: float) -> Transfer:
        """The same response with every time multiplied by `factor`: in samples, for 1 / dt."""
        if factor == 1:
            return self
        powers = np.r_[np.arange(len(self.numerator)) - self.integrates, 1 : len(self.denominator), 1]
        scale = float(factor) ** powers
        return self.moved(self.parameters * scale, None if self.spread is None else self.spread * scale)

    def scaled(self, factor: float) -> Transfer:
        """The same with its gain multiplied by `factor`."""
        scale = np.where(np.arange(len(self.parameters)) < len(self.numerator), factor, 1.0)
        return self.moved(self.parameters * scale, None if self.spread is None else self.spread * scale)

    def certain(self) -> Transfer:
        """The same, without its spread."""
        return replace(self, spread=None)


Transfers = Sequence[Sequence[Transfer | None]]  # [output][input]; None where there is no effect


def pairs(transfers: Transfers) -> Iterator[tuple[int, int, Transfer]]:
    """(output, input, transfer) for each pair that has an effect."""
    return ((i, j, each) for i, row in enumerate(transfers) for j, each in enumerate(row) if each is not None)


def checked_transfers(transfers: Transfers, outputs: int, inputs: int) -> Transfers:
    """An immutable copy."""
    table = tuple(map(tuple, transfers))
    if [len(row) for row in table] != [inputs] * outputs:
        raise ValueError(f"transfers must have {outputs} rows, one for each output, of {inputs} entries each.")
    for row in table:
        if len({len(each.spread) for each in row if each and each.spread is not None}) > 1:
            raise ValueError("The spreads of the transfers into one output must have the same number of rows.")
    return table
