"""Score tests: what more columns would gain beside a fit, found with no refinement and for many at once."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np
from scipy.fft import irfft, next_fast_len, rfft

from statefit.basics.arrays import Array
from statefit.engine.term import Carrier

if TYPE_CHECKING:
    from statefit.engine.fit import Fit

_EDGE = 3  # rows at either end of an experiment, in which a step could not be told from a spike


def screen(fit: Fit, groups: Sequence[Array]) -> list[float]:
    """The chi-squared that each group of columns, as (column, time), would gain if it alone were added to the fit."""
    from statefit.numerics.kernels.regression import project

    if not groups:
        return []
    width, record = len(fit.columns), fit.record
    M = np.concatenate([fit.basis[:width], *groups])
    sizes = np.square(fit.whiten(M[width:])).sum(axis=1)
    project(M, width, width, fit.own, record.edges, np.empty((record.experiments, width, len(M))))
    gram, pulls = M[width:] @ M[width:].T + np.diag(1e-9 * sizes + 1e-200), M[width:] @ fit.errors
    gains, first = [], 0
    for group in groups:
        own = slice(first, first + len(group))
        gains.append(float(pulls[own] @ np.linalg.solve(gram[own, own], pulls[own])) / fit.variance)
        first = own.stop
    return gains


class Onsets:
    """The same test for a shape that may begin in any row, by FFT."""

    def __init__(self, fit: Fit) -> None:
        self._noise, self._variance = fit.hypothesis.noise, fit.variance
        self._size = next_fast_len(2 * len(fit.record), real=True)
        self._spectra = rfft(np.vstack([fit.errors, fit.counted, fit.basis[:-1]]), self._size)

    def best(self, shape: Array, allowed: Array) -> tuple[int, float]:
        """The row among those `allowed` from which this shape would gain most, and that gain in chi-squared."""
        shape = self._noise.inverse(shape)
        product = self._spectra * rfft(shape, self._size).conj()
        product[1] = self._spectra[1] * rfft(np.square(shape), self._size).conj()
        cross = irfft(product, self._size)[:, : len(shape)]
        pull, energy, known = cross[0], cross[1], np.einsum("kt,kt->t", cross[2:], cross[2:])
        fresh = np.maximum(energy - known, 0) + 1e-4 * abs(energy) + 1e-9 * energy.max() + 1e-300
        gain = allowed * np.square(pull) / fresh
        return int(gain.argmax()), float(gain.max()) / self._variance


def onsets(fit: Fit) -> Onsets:
    """That test for a fit. Jumps and loads share its transforms."""
    if Onsets not in fit.notebook:
        fit.notebook[Onsets] = Onsets(fit)
    return fit.notebook[Onsets]


def open_rows(fit: Fit) -> tuple[Array, Array]:
    """Masks of the rows in which a step may begin at all, and of those among them in which the plant is settled.

    The response to a move that is not repeated cannot be told from a step at the same time.
    """
    record = fit.record
    inside = record.positions >= fit.hypothesis.burn_in + _EDGE
    inside[-_EDGE:] = False
    settled = inside.copy()
    for path in fit.hypothesis.all(Carrier):
        settling = int(path.settling)
        for move in record.inputs.few_moves.get(path.input, ()):
            settled[max(move - settling // 4, 0) : move + settling + 2] = False
    return inside, settled
