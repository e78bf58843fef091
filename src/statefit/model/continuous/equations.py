"""The matrices of a model in continuous time, and how far off they may be."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np

from statefit.basics.arrays import Array
from statefit.data.info import Info, Lazy
from statefit.model.disturbance import Disturbance


@dataclass(frozen=True, eq=False, repr=False)
class ContinuousParts:
    """The state behind `Continuous`.

    spread: a sparse matrix. The error of `stacked(A, B, C, D, each tap's dead time)`, flattened, is the sum of its
        rows times independent standard normal numbers. None for a model with no error bars.
    band: the lowest and the highest hertz of the response that the model was fitted to, if any.
    """

    A: Array
    B: Array
    C: Array
    D: Array
    K: Array
    drift: Array
    innovation_covariance: Array
    noise_dt: float
    taps: tuple[tuple[int, float], ...]
    disturbance: Disturbance | None
    u0: Array
    y0: Array
    outputs: tuple[str, ...]
    inputs: tuple[str, ...]
    units: Mapping[str, str]
    info: Info = field(default_factory=Info)
    spread: Lazy[Any] | None = None
    band: tuple[float, float] | None = None

    @property
    def order(self) -> int:
        """The number of states."""
        return len(self.A)

    @property
    def delay(self) -> Array:
        """Each input's dead time in seconds."""
        return (self._lateness[:, None] * self._routes).max(axis=0, initial=0.0)

    @property
    def _lateness(self) -> Array:
        return np.array([seconds for _, seconds in self.taps])

    @property
    def _routes(self) -> Array:
        """The matrix that takes the inputs to the taps."""
        return np.eye(len(self.inputs))[[source for source, _ in self.taps]]

    @cached_property
    def _blocks(self) -> list[Array]:
        """The states of each diagonal block of A, as one array (blocks, size) for each size."""
        from scipy.sparse.csgraph import connected_components

        count, labels = connected_components(self.A != 0, directed=False)
        blocks = [np.flatnonzero(labels == label) for label in range(count)]
        return [np.array([each for each in blocks if len(each) == size]) for size in sorted({*map(len, blocks)})]

    @cached_property
    def _errors(self) -> tuple[Array, Array, Any]:
        """The row and column in `stacked` of each entry that is uncertain, and `spread` for those entries."""
        if self.spread is None:
            raise ValueError(
                "This model has no error bars. They come with one from statefit.fit_response, or from "
                "to_continuous() of a fitted model."
            )
        spread = self.spread.get().tocsc()
        entries = np.flatnonzero(np.diff(spread.indptr))
        return *np.divmod(entries, self.order + len(self.taps)), spread[:, entries]


def stacked(A: Array, B: Array, C: Array, D: Array, lateness: Array) -> Array:
    """[[A, B], [C, D], [0, lateness]]. Each may have the same leading axes."""
    last = np.concatenate([np.zeros(A.shape[:-1]), lateness], axis=-1)[..., None, :]
    return np.concatenate([np.concatenate([A, B], axis=-1), np.concatenate([C, D], axis=-1), last], axis=-2)
