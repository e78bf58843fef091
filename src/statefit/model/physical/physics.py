"""What a grey-box model keeps beside its matrices, and the matrices that follow from it."""

from __future__ import annotations

from dataclasses import dataclass, fields, replace
from functools import cached_property
from typing import Any

import numpy as np

from statefit.basics.arrays import Array
from statefit.basics.document import to_array
from statefit.data.data import Data
from statefit.data.info import Lazy
from statefit.model.chart import Chart, Uncertainty
from statefit.model.checks import checked_matrix
from statefit.model.physical.balance import balance
from statefit.model.physical.equations import Equations
from statefit.model.physical.measured import with_terms, without_terms
from statefit.numerics.sampling import sampled

_TRACE = 1e-4  # a share of a free direction, in `sizes`, that is more than its rounding


@dataclass(frozen=True, eq=False)
class Physics:
    """Equations with values for their constants.

    root: (directions, constants). The values' error is the sum of its rows times standard normal numbers.
    free: (directions, constants), along which the data says nothing. Divided by `sizes`, each has length 1.
    sizes: what each constant's error is measured against. signed: 1 for those that keep their sign.
    process, sensor: the variance of each state's noise per unit of time, and of each output's.
    linear: whether the inputs run straight from one sample to the next.
    """

    equations: Equations
    values: Array
    root: Array
    free: Array
    sizes: Array
    signed: Array
    process: Array
    sensor: Array
    linear: bool

    @cached_property
    def matrix(self) -> Array:
        """[[A, B, c], [C, D, d]] in continuous time."""
        return self.equations.matrix(self.values)[..., 0]

    def error_of(self, gradients: Array) -> tuple[Array, Array]:
        """The standard error of quantities with these gradients, on the last axis; and whether each is determined."""
        size = np.linalg.norm(gradients * self.sizes, axis=-1)
        std, loose = (np.linalg.norm(gradients @ rows.T, axis=-1) for rows in (self.root, self.free))
        std = np.where(loose > _TRACE * size, np.inf, std)
        return std, std <= size

    def _sampled(self, dt: float | None, changes: Array | None = None) -> tuple[Array, Array, Array]:
        """[[A, B, drift], [C, D, y0]] and Q, with their slopes along `changes`; and G.

        Under a linear hold the next input moves the state by G u. The state x - G u has no such term.
        """
        matrix, step = self.equations.matrix(self.values, changes), dt or 1.0
        n, p = len(self.process), len(self.equations.inputs)
        intensity = np.zeros((n, n, matrix.shape[2]))
        intensity[..., 0] = np.diag(self.process)
        (maps,), (Q,) = sampled(matrix[:n], intensity, np.array([step]), p * self.linear)
        matrix[:n], G = maps[:, : n + p + 1], maps[:, n + p + 1 :] / step
        if self.linear:
            through = np.einsum("ikd,kj->ijd", matrix[:, :n], G[..., 0])
            through[..., 1:] += np.einsum("ik,kjd->ijd", matrix[:, :n, 0], G[..., 1:])
            through[:n] -= G
            matrix[:, n:-1] += through
        return matrix, Q[..., 0], G[..., 0]

    def lead(self, dt: float | None) -> Array:
        """(states, inputs): the named states are those of the sampled matrices, plus this times the inputs."""
        return self._sampled(dt)[2] if self.linear else np.zeros((len(self.process), len(self.equations.inputs)))

    def realised(self, dt: float | None) -> dict[str, Any]:
        """The arguments of a Model. Its operating point is the origin, so that its states are the named ones."""
        n, (duals, Q, _) = len(self.process), self._sampled(dt)
        top, bottom = duals[:n, :, 0], duals[n:, :, 0]
        return {
            **{"A": top[:, :n], "B": top[:, n:-1], "C": bottom[:, :n], "D": bottom[:, n:-1]},
            **{"drift": top[:, -1], "y0": bottom[:, -1], "physics": self},
            **{"process_covariance": (Q + Q.T) / 2, "sensor_covariance": np.diag(self.sensor)},
            "uncertainty": Lazy(lambda: self._uncertainty(dt)),
        }

    def _uncertainty(self, dt: float | None) -> Uncertainty:
        n, m = len(self.process), len(self.sensor)
        slopes = np.moveaxis(self._sampled(dt, self.root.T)[0][:, :-1, 1:], -1, 0)
        return Uncertainty(Chart(np.eye(n), np.zeros((n, m))), np.pad(slopes, [(0, 0), (0, 0), (0, m)]))

    def with_terms(self, data: Data, delay: Array) -> Data:
        """A record of the logged channels, with the terms' values in each row as further inputs."""
        return with_terms(data, self.equations.terms, self.values, delay, np.sqrt(self.sensor), over_steps=False)

    def anew(self, data: Data, y: Array, delay: Array, over_steps: bool = False) -> Data:
        """Such a record with the readings `y`, and its terms worked out from those; see `measured.with_terms`.

        From the record's last reading on they stay as they are given, which in a forecast is as expected.
        """
        terms, last = self.equations.terms, np.flatnonzero(~np.isnan(data.y).all(axis=1)).max(initial=0)
        logged = without_terms(data.replace(y=y), len(terms))
        u = with_terms(logged, terms, self.values, delay, np.sqrt(self.sensor), over_steps).u
        return data.replace(y=y, u=np.vstack([u[:last], data.u[last:]]))

    def rest(self) -> Array:
        """The state that balances with every input at 0; as near to 0 as may be, where that leaves it open."""
        n, p = len(self.process), len(self.equations.inputs)
        return balance(self.matrix[:n, :, None], np.zeros((1, p)), np.ones(n), np.zeros((1, n)))[0][0, :, 0]

    def drawn(self, rng: np.random.Generator) -> Physics:
        """With other constants that the data supports equally well. Those that keep their sign do so here too."""
        change, signed = rng.standard_normal(len(self.root)) @ self.root, self.signed > 0
        factors = np.exp(np.clip(change / np.where(signed, self.values, np.inf), -10, 10))
        return replace(self, values=np.where(signed, self.values * factors, self.values + change))

    def content(self) -> dict[str, Any]:
        """For a saved file."""
        names = {name: getattr(self.equations, name) for name in ("text", "constants", "outputs")}
        names["inputs"] = self.equations.logged
        return names | {field.name: getattr(self, field.name) for field in fields(self)[1:]}

    @classmethod
    def from_content(cls, saved: dict[str, Any]) -> Physics:
        """The text is parsed again, and never run."""
        equations = Equations.of(*(saved[name] for name in ("text", "constants", "inputs", "outputs")))
        k, n, m = len(equations.constants), len(equations.states), len(equations.outputs)
        shapes: dict[str, tuple[int, ...]] = {name: (len(saved[name]), k) for name in ("root", "free")}
        shapes |= {"values": (k,), "sizes": (k,), "signed": (k,), "process": (n,), "sensor": (m,)}
        arrays = {name: checked_matrix(name, to_array(saved[name]), shape) for name, shape in shapes.items()}
        return cls(equations, **arrays, linear=bool(saved["linear"]))
