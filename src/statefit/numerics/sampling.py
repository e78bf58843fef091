"""Exact sampling of dx/dt = A x + B u + white noise, over steps of any length."""

from __future__ import annotations

from functools import partial
from itertools import pairwise
from math import factorial

import numpy as np
from scipy.linalg import lapack

from statefit.basics.arrays import Array

_REACH = 0.4  # the size of A times the longest step that Taylor's series is used for
_STIFFEST = 1e13  # the size of A times a step, past which rounding leaves nothing of the slow modes
_NODES, _ERROR = 14, 1e-9  # of a polynomial in the step; they meet that error for any real pole
_ANGLES = np.pi * (np.arange(_NODES) + 0.5) / _NODES
_TO_COEFFICIENTS = np.cos(np.arange(_NODES)[:, None] * _ANGLES) * np.r_[1, [2] * (_NODES - 1)][:, None] / _NODES


def sampled(rates: Array, intensity: Array, steps: Array, ramps: int = 0) -> tuple[Array, Array]:
    """For each step h, [exp(A h), G0, G1] and the covariance of the noise that the state gathers.

    rates: [A, B]. intensity: the noise's covariance per unit of time. Both have a last axis, as the results do,
        that holds the value and then any number of its derivatives.
    ramps: how many of the first inputs rise along straight lines. G0 acts on the inputs at the start of the step,
        and G1 on the slopes of those.

    Scaling and squaring (Van Loan, 1978), with the series shared by all steps. It inverts nothing, so integrators,
    repeated poles and stiff systems are ordinary cases. A system too stiff for floating point gives NaN.
    """
    from statefit.numerics.kernels.sampling import exponentials

    (n, columns, width), longest = rates.shape, float(steps.max(initial=0)) or 1.0
    maps, noises = np.empty((len(steps), n, columns + ramps, width)), np.empty((len(steps), n, n, width))
    # The largest eigenvalue of |A| is the least norm that A has in any units of the states.
    finite = np.isfinite(rates[..., 0].sum())
    size = lapack.dgeev(abs(rates[:, :n, 0]), compute_vl=0, compute_vr=0)[0].max() if finite and n else 0.0
    if not (finite and size * longest < _STIFFEST):
        return np.full_like(maps, np.nan), np.full_like(noises, np.nan)
    unit = longest if size * longest < _REACH else _REACH / size
    exponentials(_owned(rates), _owned(intensity), unit, size * unit, _owned(steps), maps, noises)
    return maps, noises


class Sampler:
    """`sampled`, for one system and many calls. With `interpolate`, each doubling of the step gets a polynomial.

    Chebyshev's nodes give eight digits or more, at the cost of one matrix product for any number of steps. A range
    of steps over which the system oscillates too much for that is sampled step by step.
    """

    def __init__(self, rates: Array, intensity: Array, ramps: int, interpolate: bool) -> None:
        self._exact, self._interpolate = partial(sampled, rates, intensity, ramps=ramps), interpolate
        if interpolate:
            self._poles = 2 * np.linalg.eigvals(rates[:, : len(rates), 0])  # the noise has their sums
            self._ranges: dict[int, tuple[Array, Array] | None] = {}
            self._shapes = [table.shape[1:] for table in self._exact(np.empty(0))]
            self._first = 0.0

    def at(self, steps: Array) -> tuple[Array, Array]:
        """It is quickest for steps in rising order."""
        if not self._interpolate:
            return self._exact(steps)
        self._first = self._first or 1 / max(abs(self._poles).max() / 2, 1 / steps.max())
        maps, noises = (np.empty((len(steps), *shape)) for shape in self._shapes)
        ranges = np.maximum(np.ceil(np.log2(steps / self._first)), 0).astype(int)
        for start, stop in pairwise([0, *np.flatnonzero(np.diff(ranges)) + 1, len(steps)]):
            high = self._first * 2.0 ** (number := ranges[start])
            low, rows = high / 2 * (number > 0), slice(start, stop)
            if number not in self._ranges:
                self._ranges[number] = self._at_nodes(low, high)
            if (known := self._ranges[number]) is None:
                maps[rows], noises[rows] = self._exact(steps[rows])
                continue
            angles = np.arccos(np.clip((2 * steps[rows] - low - high) / (high - low), -1, 1))
            weights = np.cos(angles[:, None] * np.arange(_NODES)) @ _TO_COEFFICIENTS
            for table, nodes in zip((maps, noises), known, strict=True):
                np.matmul(weights, nodes.reshape(_NODES, -1), out=table[rows].reshape(stop - start, -1))
        return maps, noises

    def _at_nodes(self, low: float, high: float) -> tuple[Array, Array] | None:
        error = np.exp(self._poles.real * low) * (abs(self._poles) * (high - low) / 4) ** _NODES / factorial(_NODES)
        return self._exact((low + high + (high - low) * np.cos(_ANGLES)) / 2) if error.max() < _ERROR else None


def roots(noises: Array, sensors: Array) -> Array:
    """For each step, the triangular root of the covariance of (z, w). `sensors` is that of z."""
    from statefit.numerics.kernels.sampling import noise_roots

    size = len(sensors) + noises.shape[1]
    noise_roots(noises, _owned(sensors), out := np.empty((len(noises), size, size)))
    return out


def _owned(array: Array) -> Array:
    """The one kind of array that the kernels are compiled for."""
    return np.array(array, float, order="C")
