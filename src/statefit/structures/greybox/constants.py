"""What the user says of the constants: guesses, bounds, fixed values and priors."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import KW_ONLY, dataclass
from numbers import Real
from typing import Any

import numpy as np

from statefit.basics.arrays import Array


@dataclass(frozen=True)
class Parameter:
    """A constant of a `GreyBox`, where a bare guess does not say enough.

    value: the guess. Its sign is kept, unless it is 0 or a bound lies on the other side of 0.
    low, high: bounds on the estimate.
    fixed: the value is known, and is not fitted.
    prior: what was known before the record: a standard deviation about `value`, or (mean, standard deviation).
    """

    value: float
    _: KW_ONLY
    low: float | None = None
    high: float | None = None
    fixed: bool = False
    prior: float | tuple[float, float] | None = None

    def __post_init__(self) -> None:
        if not _finite(self.value):
            raise ValueError(f"A guess must be a finite number, not {self.value!r}.")
        for bound in self.low, self.high:
            if not (bound is None or _finite(bound) or bound in (-np.inf, np.inf)):
                raise ValueError(f"A bound must be a number, or None, not {bound!r}.")
        if not isinstance(self.fixed, bool | np.bool_):
            raise ValueError(f"fixed must be True or False, not {self.fixed!r}.")
        low, high = self.bounds
        if not (low <= self.value <= high and low < high):
            raise ValueError(
                f"The guess {self.value:g} must lie between low and high, {low:g} and {high:g}, and those must "
                "differ. For a known value, give fixed=True."
            )
        if self.prior is not None and not (
            len(self.gaussian_prior) == 2 and all(map(_finite, self.gaussian_prior)) and self.gaussian_prior[1] > 0
        ):
            raise ValueError(f"prior is a standard deviation above 0, or (mean, that), not {self.prior!r}.")

    @property
    def bounds(self) -> tuple[float, float]:
        low = self.low if self.low is not None else 0.0 if self.value > 0 else -np.inf
        return low, self.high if self.high is not None else 0.0 if self.value < 0 else np.inf

    @property
    def gaussian_prior(self) -> tuple[Any, ...]:
        """The prior's mean and standard deviation, which is infinite if there is none."""
        if isinstance(self.prior, tuple | list):
            return tuple(self.prior)
        return self.value, np.inf if self.prior is None else self.prior


def _finite(value: object) -> bool:
    return isinstance(value, Real) and not isinstance(value, bool) and abs(float(value)) < np.inf


def checked_start(start: object) -> dict[str, Parameter]:
    if not isinstance(start, Mapping) or not all(isinstance(name, str) and name for name in start):
        raise ValueError(f"start must give a guess for each constant's name, as in dict(R=0.01), not {start!r}.")
    checked = {}
    for name, guess in start.items():
        if not (isinstance(guess, Parameter) or _finite(guess)):
            raise ValueError(f"The guess for {name!r} must be a finite number or a Parameter, not {guess!r}.")
        checked[name] = guess if isinstance(guess, Parameter) else Parameter(guess)
    return checked


@dataclass(frozen=True)
class Constants:
    """Every constant's `Parameter`, as arrays in the order of `start`.

    free: the places of those that are fitted. signed: a mask of those that keep their sign, and so move by factors.
    prior_std: infinite where there is no prior.
    """

    guess: Array
    low: Array
    high: Array
    free: Array
    signed: Array
    prior_mean: Array
    prior_std: Array

    @classmethod
    def of(cls, start: Mapping[str, Parameter]) -> Constants:
        table = [(each.value, *each.bounds, *each.gaussian_prior, each.fixed) for each in start.values()]
        guess, low, high, mean, std, fixed = np.array(table, float).reshape(-1, 6).T
        signed = (guess != 0) & ((low >= 0) | (high <= 0))
        return cls(guess, low, high, np.flatnonzero(fixed == 0), signed, mean, std)

    def changes(self, values: Array) -> Array:
        """(constants, free ones): what a unit step in each does. It is the constant's own size, or its guess's."""
        sizes = np.maximum(abs(values), np.where(self.guess == 0, 1.0, abs(self.guess)))
        return np.diag(np.where(self.signed, values, sizes))[:, self.free]
