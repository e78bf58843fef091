"""The continuous-time form of a grey-box or process model, with its disturbance and its noise."""

from __future__ import annotations

import warnings

import numpy as np
import scipy.linalg as sla

from statefit.basics.arrays import Array
from statefit.data.data import Data
from statefit.data.times import distinct_steps
from statefit.model.conversions.forms import split
from statefit.model.process.realisation import lag_of, unsampled
from statefit.model.system import System
from statefit.model.uneven.flow import Flow
from statefit.numerics.sampling import sampled

_FAST = 7.0  # per sample: the decay of noise that is all but white


def flow_for(system: System, data: Data) -> Flow | None:
    """For `data` as `System._matched` gives it. None where the model's own matrices are exact for those rows."""
    physics, usual = system.parts.physics, system.dt or 1.0
    uneven = data.times is not None and (distinct_steps(data.times, data.breaks, usual) != usual).any()
    if not (uneven or (physics and physics.linear)):
        return None
    n, total = system.order, len(system._joined.A)
    if physics:
        plant, sources, dead_times, lead = physics.matrix, np.arange(len(system.inputs)), system.delay * usual, None
    else:
        plant, sources, dead_times, lead = _of_transfers(system)
    matrix = np.insert(np.insert(plant, [n] * (total - n), 0, axis=0), [n] * (total - n), 0, axis=1)
    if extra := system.parts.disturbance:
        matrix[n:total, n:total], matrix[total:, n:total] = _logarithm(extra.A) / usual, extra.C
    return Flow(matrix, total, usual, sources, dead_times, bool(physics and physics.linear), lead)


def _of_transfers(system: System) -> tuple[Array, Array, Array, Array]:
    """The plant's matrix in the model's own states; each tap's input and dead time; and the lead."""
    step, parts, n = system.dt or 1.0, system.parts, system.order
    own = unsampled(system.transfers or (), step, parts.C @ parts.drift / step)
    sources, lateness = np.array([source for source, _ in own["taps"]], int), np.array([lag for _, lag in own["taps"]])
    rates, early = np.hstack([own["A"], own["B"]]), np.array([max(lag_of(lag) - lag, 0.0) for lag in lateness])
    taps = np.arange(len(sources))
    lead = sampled(rates[:, :, None], np.zeros((n, n, 1)), early)[0][taps, :, n + taps, 0].T
    matrix = np.block([[rates, parts.drift[:, None]], [own["C"], own["D"], parts.y0[:, None]]])
    matrix[:, -1] -= matrix[:, n:-1] @ parts.u0[sources]
    matrix[:n] /= step
    return matrix, sources, lateness * step, lead


def _logarithm(A: Array) -> Array:
    """Poles at or near 0, or on the negative axis, have none. They stand for noise too fast to follow."""
    poles = np.linalg.eigvals(A)
    W, T, k = split(A, poles, (abs(poles) > np.exp(-_FAST)) & (abs(poles.imag) > -1e-5 * poles.real))
    log = -_FAST * np.eye(len(A))
    if k:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")  # logm warns of errors of 1e-13
            log[:k, :k] = sla.logm(W[:k] @ A @ T[:, :k]).real
    return T @ log @ W


def intensity(system: System, flow: Flow, Q: Array) -> Array:
    """The white noise that gives the states about the covariance Q over the model's own step.

    A grey-box model's is known. Any other is that of noise held over the step, scaled to meet each variance.
    """
    n, physics, step = flow.order, system.parts.physics, np.array([flow.usual])
    if physics and n == system.order and np.allclose(physics.realised(system.dt)["process_covariance"], Q, 1e-9, 0):
        return np.diag(physics.process)
    rates = np.hstack([flow.matrix[:n, :n], np.eye(n)])[:, :, None]
    held = np.linalg.pinv(sampled(rates, np.zeros((n, n, 1)), step)[0][0, :, n:, 0])
    noise = held @ Q @ held.T * flow.usual
    for _ in range(3):
        gathered = sampled(rates, noise[:, :, None], step)[1][0, :, :, 0].diagonal()
        factors = np.sqrt(Q.diagonal().clip(0) / np.where(gathered > 0, gathered, np.inf))
        noise = noise * np.outer(factors, factors)
    return noise
