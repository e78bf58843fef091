"""A process candidate's simulation errors, on its own rows and on rows left out."""

from __future__ import annotations

from dataclasses import dataclass
from itertools import pairwise

import numpy as np

from statefit.basics.arrays import Array
from statefit.engine.fit import Fit
from statefit.engine.terms.initial_state import InitialState
from statefit.engine.terms.path import Path


@dataclass(frozen=True)
class Runs:
    fits: list[Fit]
    credited: bool

    @property
    def parameters(self) -> int:
        return self._plain + round(sum(3 * p.surcharge(fit) for fit in self.fits for p in fit.hypothesis.paths))

    @property
    def _plain(self) -> int:
        return sum(fit.projection.errors(fit.hypothesis.undisturbed()).parameters for fit in self.fits)

    @property
    def known(self) -> int:
        whole = sum(fit.parameters - len(fit.hypothesis.noise.unknowns()) for fit in self.fits)
        return self.credited * (whole - self._plain)

    def errors(self) -> Array:
        return np.column_stack([self._left(fit, fit, fit.record.read, fit.record.read) for fit in self.fits])

    def held_out(self, first: float, last: float) -> Array:
        squares = np.full(len(self.fits), np.nan)
        for i, fit in enumerate(self.fits):
            record, h = fit.record, fit.hypothesis
            share = np.arange(len(record)) / len(record)
            out = record.read & (first <= share) & (share < last)
            out &= record.positions > h.burn_in + 3 * h.order * bool(h.first(InitialState))
            if out.any() and (seen := record.read & ~out).any():
                rest = fit.projection.of(np.where(seen, record.y - fit.effect(h.events), np.nan))
                refitted = rest.estimate(h.undisturbed().with_noise(h.noise), 5)
                squares[i] = np.nanmean(np.square(self._left(fit, refitted, out, seen)))
        return squares

    def _left(self, fit: Fit, other: Fit, rows: Array, seen: Array) -> Array:
        record, h = fit.record, other.hypothesis
        left = record.y - other.effect([t for t in h.terms if not t.disturbs])
        left, sighted = left - self.credited * fit.effect(fit.hypothesis.events), record.positions >= h.burn_in
        left, rows = left - left[seen & sighted].mean(), rows & sighted
        for start, stop in pairwise(record.edges):
            if (at := start + np.flatnonzero(rows[start:stop])).size and h.paths:
                X = np.vstack([_modes(path, at[-1] + 1 - at[0]) for path in h.paths])[:, at - at[0]].T
                left[at] -= X @ np.linalg.lstsq(X, left[at], rcond=1e-9)[0]
        return np.where(rows, left, np.nan)


def _modes(path: Path, count: int) -> Array:
    from statefit.numerics.kernels.lags import respond

    modes = np.ones((path.order, count))
    if path.times:
        respond(path.denominator, False, 0.0, np.zeros(count), np.ones(1), np.array([0, count]), modes[: len(path.times)])
    return modes
