"""Exact sampling of dx/dt = A x + B u + white noise, over steps of any length."""

from __future__ import annotations

import numpy as np
from scipy.linalg import lapack

from statefit.basics.arrays import Array

_REACH = 0.4  # the size of A times the longest step that Taylor's series is used for
_STIFFEST = 1e13  # the size of A times a step, past which rounding leaves nothing of the slow modes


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


def roots(noises: Array, sensors: Array) -> Array:
    """For each step, the triangular root of the covariance of (z, w). `sensors` is that of z."""
    from statefit.numerics.kernels.sampling import noise_roots

    size = len(sensors) + noises.shape[1]
    noise_roots(noises, _owned(sensors), out := np.empty((len(noises), size, size)))
    return out


def _owned(array: Array) -> Array:
    """The one kind of array that the kernels are compiled for."""
    return np.array(array, float, order="C")
