"""The fitted constants, and quantities made of them, with their errors."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from itertools import combinations

import numpy as np

from statefit.basics import tables
from statefit.basics.arrays import Array
from statefit.model.physical.physics import Physics

STRONG = 0.9  # a correlation worth telling: knowing one of the pair would more than halve the other's error


@dataclass(frozen=True, repr=False)
class Quantity:
    """A constant, or an expression in them.

    std: its standard error; 0 if it was given as fixed, and infinite if the record says nothing of it.
    determined: false where the data leaves it free, alone or together with others, or its error exceeds its size.
    """

    name: str
    value: float
    std: float
    determined: bool

    def __float__(self) -> float:
        return self.value

    @property
    def remark(self) -> str:
        return "not determined" if not self.determined else "" if self.std else "fixed"

    def __repr__(self) -> str:
        return f"{self.name} = {tables.measured(self.value, self.std)}" + f" ({self.remark})" * bool(self.remark)


class _NoSuchQuantity(KeyError, ValueError):
    __str__ = ValueError.__str__


class Parameters(Mapping[str, Quantity]):
    """Each constant by its name, then each definition that is made of constants alone.

    Any expression in those may be looked up too, as in `parameters["Ro + Ri"]`.
    """

    def __init__(self, physics: Physics) -> None:
        self._physics, equations = physics, physics.equations
        self._names = (*equations.constants, *equations.derived)

    def __iter__(self) -> Iterator[str]:
        return iter(self._names)

    def __len__(self) -> int:
        return len(self._names)

    def __contains__(self, name: object) -> bool:
        return name in self._names

    def __getitem__(self, name: str) -> Quantity:
        physics, constants = self._physics, self._physics.equations.constants
        if name in constants:
            value, gradient = float(physics.values[constants.index(name)]), np.array(constants) == name
        else:
            try:
                value, gradient = physics.equations.quantity(f"`{name}`" if name in self else str(name), physics.values)
            except ValueError as error:
                raise _NoSuchQuantity(str(error)) from None
        std, determined = physics.error_of(gradient)
        return Quantity(name, value, float(std), bool(determined))

    @property
    def covariance(self) -> Array:
        """Of the constants, in their order. NaN for those that the record says nothing of."""
        root = self._physics.root
        lost = np.isinf(self._physics.error_of(np.eye(root.shape[1]))[0])
        return np.where(lost[:, None] | lost, np.nan, root.T @ root)

    @property
    def correlation(self) -> Array:
        """The same, scaled to a unit diagonal. It is 0 for a fixed constant."""
        covariance = self.covariance
        std = np.sqrt(covariance.diagonal())
        return covariance / np.outer(*[np.where(std > 0, std, 1.0)] * 2)

    def strong_correlations(self) -> list[tuple[str, str, float]]:
        """(name, name, correlation) for each pair beyond 0.9 either way, strongest first."""
        names, correlation = self._physics.equations.constants, self.correlation
        pairs = [(names[i], names[j], float(correlation[i, j])) for i, j in combinations(range(len(names)), 2)]
        return sorted((pair for pair in pairs if abs(pair[2]) > STRONG), key=lambda pair: -abs(pair[2]))

    @property
    def process_noise(self) -> dict[str, float]:
        """For each disturbed state, how far the noise alone moves it in one second, as a standard deviation."""
        sizes = zip(self._physics.equations.states, np.sqrt(self._physics.process).tolist(), strict=True)
        return {name: size for name, size in sizes if size}

    @property
    def sensor_noise(self) -> dict[str, float]:
        """The standard deviation of each output's sensor."""
        return dict(zip(self._physics.equations.outputs, np.sqrt(self._physics.sensor).tolist(), strict=True))

    def rows(self) -> list[list[str]]:
        """Name, value with its error, and that error in percent or a remark."""
        rows = []
        for each in self.values():
            share = f"{tables.number(100 * each.std / abs(each.value), 2)}%" if each.value else ""
            rows.append([each.name, tables.measured(each.value, each.std), each.remark or share])
        return rows

    def remarks(self, most: int = 6) -> list[list[str]]:
        """Labelled lines on the `most` strongest correlations, and on the noise."""
        pairs = [f"{a} and {b} ({value:+.3f})" for a, b, value in self.strong_correlations()]
        pairs[most:] = [f"and {len(pairs) - most} more: see .correlation"] * (len(pairs) > most)
        sizes = [
            [f"{name} {tables.number(size)}" for name, size in each.items()]
            for each in (self.process_noise, self.sensor_noise)
        ]
        labelled = zip(("correlated", "process noise", "sensor noise"), (pairs, *sizes), strict=True)
        return [[label, ", ".join(items)] for label, items in labelled if items]

    def __repr__(self) -> str:
        return tables.as_text([*self.rows(), *self.remarks()])

    def _repr_html_(self) -> str:
        return tables.as_html([*self.rows(), *self.remarks()], "Constants, with their standard errors")
