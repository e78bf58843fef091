"""One output and the inputs, as the engine reads them, with what can be said of the test before any fit."""

from __future__ import annotations

from functools import cached_property

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from statefit.basics.arrays import Array
from statefit.basics.caches import remembering
from statefit.cleaning.spikes import resolution
from statefit.cleaning.step_tests import moves_seldom, seen_at_rest, sudden_moves
from statefit.engine.starts.scan import Scan
from statefit.engine.term import Block
from statefit.numerics.linalg import cholesky, solve_upper

_ARX_LAGS, _ARX_ROWS = 24, 5000
_REMEMBERED = 400_000  # rows times blocks of columns that are kept for the next hypothesis


class Inputs:
    """The inputs `u` as (input, time), with no gaps. All outputs of a record share them.

    edges: the first row of each experiment, then the number of rows.
    times: each row's own time in samples, where the stamps are uneven.
    """

    def __init__(self, u: Array, edges: Array, times: Array | None = None) -> None:
        self.u, self.edges, self.stamps = np.ascontiguousarray(u), edges.astype(np.int64), times

    @cached_property
    def scans(self) -> list[Scan]:
        """For each input, the bank of shapes that gives first guesses of its paths."""
        return [Scan(j, u, self.edges) for j, u in enumerate(self.u)]

    @cached_property
    def few_moves(self) -> dict[int, Array]:
        """For each input that moves only a few times, the rows at which it does."""
        return {j: sudden_moves(u) for j, u in enumerate(self.u) if moves_seldom(u)}


class OutputRecord:
    """One output `y`, with NaN for what is missing, in working units. Times are in samples.

    weights: of each row's error, if they are unequal.
    span: the length of the longest experiment. read: a mask of the rows that have a reading.
    columns: gives those of a Block, and remembers the latest. They must not be changed.
    """

    def __init__(self, y: Array, inputs: Inputs, weights: Array | None = None) -> None:
        self.inputs, self.u, self.edges, self.weights = inputs, inputs.u, inputs.edges, weights
        self.read = ~np.isnan(y)
        self.y = np.where(self.read, y, 0.0)
        self.readings = int(self.read.sum())
        self.times = np.arange(len(y), dtype=float) if inputs.stamps is None else inputs.stamps
        self.lengths = np.diff(self.edges)
        self.span = float((self.times[self.edges[1:] - 1] - self.times[self.edges[:-1]]).max()) + 1
        self.counted = remembering(self._counted)
        self.columns = remembering(self._made, max(_REMEMBERED // len(y), 8))

    def _made(self, block: Block) -> Array:
        return block.make(self, *block.arguments)

    def __len__(self) -> int:
        return len(self.y)

    @property
    def experiments(self) -> int:
        return len(self.lengths)

    @cached_property
    def positions(self) -> Array:
        """Each row's place in its experiment, from 0."""
        return np.arange(len(self)) - self.edges[:-1].repeat(self.lengths)

    def _counted(self, burn_in: int) -> tuple[Array, int]:
        """A mask of the readings after the first `burn_in` rows of each experiment, and their number."""
        read = self.read & (self.positions >= burn_in) if burn_in else self.read
        return read, int(read.sum())

    def where_read(self, signal: Array) -> Array:
        """The signal, with NaN in the rows that have no reading."""
        return np.where(self.read, signal, np.nan)

    def with_output(self, y: Array, weights: Array | None = None) -> OutputRecord:
        """Another output of the same test, read in the same rows."""
        return OutputRecord(self.where_read(y), self.inputs, weights)

    def head(self, rows: int) -> OutputRecord:
        """The first rows."""
        y, stamps = self.where_read(self.y)[:rows], self.inputs.stamps
        edges = np.append(self.edges[self.edges < len(y)], len(y))
        return OutputRecord(y, Inputs(self.u[:, :rows], edges, None if stamps is None else stamps[:rows]))

    @cached_property
    def resolution(self) -> float:
        """The step of a coarse sensor; 0 for any other."""
        return float(resolution(self.y[self.read, None])[0])

    @cached_property
    def arx_errors(self) -> Array | None:
        """The one-step errors of a high-order ARX model, with zeros in the rows that have too little past.

        None if few rows have enough.
        """
        lags = min(_ARX_LAGS, len(self) // (10 * (len(self.u) + 1)))
        past = sliding_window_view(np.vstack([self.u, self.where_read(self.y)]), lags + 1, axis=1)
        rows = np.flatnonzero(~np.isnan(past[-1].sum(axis=1)) & (self.positions[lags:] >= lags))[:_ARX_ROWS]
        if not lags or 2 * len(rows) < min(len(self), _ARX_ROWS):
            return None
        M = past[:, rows].swapaxes(0, 1).reshape(len(rows), -1)
        M = M - M.mean(axis=0)
        R, errors = cholesky(M.T @ M, 1e-12), np.zeros(len(self))
        errors[rows + lags] = M[:, -1] - M[:, :-1] @ solve_upper(R[:-1, :-1], R[:-1, -1])
        return errors

    @cached_property
    def is_step_test(self) -> bool:
        """Whether every input makes only a few moves, so that no part of the response is ever repeated."""
        return len(self.inputs.few_moves) == len(self.u)

    @cached_property
    def begins_level(self) -> bool:
        """Whether this is a test of a few steps whose output is level where each experiment begins."""
        return self.is_step_test and seen_at_rest(self.where_read(self.y), self.u, self.edges)
