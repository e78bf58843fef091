"""Formulas in named constants, as a list of elementary steps, with their exact derivatives."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence

import numpy as np

from statefit.basics.arrays import Array

# Each function, and its slope from its argument x and its value v.
FUNCTIONS: dict[str, tuple[Callable[[float], float], Callable[[float, float], float]]] = {
    "sign": (lambda x: float(np.sign(x)), lambda x, v: 0.0),
    "abs": (abs, lambda x, v: math.copysign(1, x)),
    "sqrt": (math.sqrt, lambda x, v: 0.5 / v),
    "exp": (math.exp, lambda x, v: v),
    "log": (math.log, lambda x, v: 1 / x),
    "log10": (math.log10, lambda x, v: 1 / (x * math.log(10))),
    "sin": (math.sin, lambda x, v: math.cos(x)),
    "cos": (math.cos, lambda x, v: -math.sin(x)),
    "tan": (math.tan, lambda x, v: 1 + v * v),
    "asin": (math.asin, lambda x, v: 1 / math.sqrt(1 - x * x)),
    "acos": (math.acos, lambda x, v: -1 / math.sqrt(1 - x * x)),
    "atan": (math.atan, lambda x, v: 1 / (1 + x * x)),
    "sinh": (math.sinh, lambda x, v: math.cosh(x)),
    "cosh": (math.cosh, lambda x, v: math.sinh(x)),
    "tanh": (math.tanh, lambda x, v: 1 - v * v),
}
# Each operator, and its slopes in its operands a and b from those and its value v.
_OPERATORS: dict[str, tuple[Callable[..., float], ...]] = {
    "+": (lambda a, b: a + b, lambda a, b, v: 1.0, lambda a, b, v: 1.0),
    "-": (lambda a, b: a - b, lambda a, b, v: 1.0, lambda a, b, v: -1.0),
    "*": (lambda a, b: a * b, lambda a, b, v: b, lambda a, b, v: a),
    "/": (lambda a, b: a / b, lambda a, b, v: 1 / b, lambda a, b, v: -v / b),
    "^": (math.pow, lambda a, b, v: b * math.pow(a, b - 1), lambda a, b, v: v * math.log(a)),
}
_STEPS = _OPERATORS | {
    name: (lambda a, b, f=value: f(a), lambda a, b, v, f=slope: f(a, v), lambda a, b, v: 0.0)
    for name, (value, slope) in FUNCTIONS.items()
}


class Formulas:
    """A formula is a place in one list: first the constants, then numbers, measured channels, and steps that
    use earlier places.

    Equal steps share a place, so a definition that is used many times is worked out once.
    """

    def __init__(self, constants: Sequence[str]) -> None:
        self.constants = tuple(constants)
        self._places: dict[float | str | tuple[str, int, int], int] = {}
        self.zero, self.one = self.number(0.0), self.number(1.0)

    def __len__(self) -> int:
        return len(self.constants) + len(self._places)

    def number(self, value: float) -> int:
        return self._places.setdefault(value, len(self))

    def channel(self, name: str) -> int:
        """A measured channel. It has no one value, and so is NaN in `values`."""
        return self._places.setdefault(name, len(self))

    def needs(self, formula: int) -> dict[int, float | str | tuple[str, int, int] | None]:
        """The places that a formula is worked out from, and its own, in order: each a number, the name of a channel,
        a step, or None for a constant."""
        entries, needed = [*[None] * len(self.constants), *self._places], {formula}
        for place in range(formula, -1, -1):
            if place in needed and isinstance(step := entries[place], tuple):
                needed.update(step[1:])
        return {place: entries[place] for place in sorted(needed)}

    def step(self, name: str, first: int, second: int | None = None) -> int:
        """An operator or a function, applied to earlier formulas."""
        second = self.zero if second is None else second
        if name == "*" and self.one in (first, second):
            return first + second - self.one
        return self._places.setdefault((name, first, second), len(self))

    def values(self, constants: Array) -> list[float]:
        """The value of every formula; NaN where it has none."""
        values = constants.tolist()
        for step in self._places:
            if isinstance(step, tuple):
                values.append(_tried(_STEPS[step[0]][0], values[step[1]], values[step[2]]))
            else:
                values.append(math.nan if isinstance(step, str) else step)
        return values

    def duals(self, constants: Array, changes: Array, wanted: Array) -> Array:
        """The formulas at the `wanted` places, with a last axis: the value, then its slope along each change.

        `changes` is (constants, directions).
        """
        values, moves = self.values(constants), [bool(row.any()) for row in changes]
        duals = np.zeros((len(values), 1 + changes.shape[1]))
        if changes.size:
            duals[: len(changes), 1:] = changes
            for place, step in enumerate(self._places, len(changes)):
                moves.append(False)
                if isinstance(step, tuple):
                    name, a, b = step
                    for operand, slope in zip((a, b), _STEPS[name][1:], strict=True):
                        if moves[operand]:
                            duals[place] += _tried(slope, values[a], values[b], values[place]) * duals[operand]
                            moves[place] = True
        duals[:, 0] = values
        return duals[wanted]


def _tried(function: Callable[..., float], *arguments: float) -> float:
    try:
        return function(*arguments)
    except (ValueError, ArithmeticError):
        return math.nan
