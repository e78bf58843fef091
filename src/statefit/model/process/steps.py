"""Step responses of transfers at any times, and the standard errors of a process model's step response."""

from __future__ import annotations

import numpy as np

from statefit.basics.arrays import Array
from statefit.model.process.realisation import IMAGINARY, lag_of, sampled
from statefit.model.process.transfer import Transfer
from statefit.numerics import response

Z95 = 1.959964  # standard errors to each side of a 95% interval
_PARTED = 1e-6  # the share by which poles are moved apart, since partial fractions cannot hold a repeated one


def unit_steps(poles: Array, integrates: bool, terms: int, times: Array) -> Array:
    """The step responses of s^j / (s^integrates prod(1 - s / pole)) for j < terms, as (time, terms)."""
    poles = poles * (1 + _PARTED * np.arange(len(poles)))
    others = 1 - poles[:, None] / poles + np.eye(len(poles))
    powers, t = np.arange(terms) - 1 - integrates, np.maximum(times, 0)[:, None]
    residues = (-poles / others.prod(axis=1))[:, None] * poles[:, None] ** powers
    steps = np.exp(t * poles) @ residues + (powers == -1) + (powers == -2) * (t + (1 / poles).sum())
    return np.where(t > 0, steps.real, 0.0)


def step_at(transfer: Transfer, times: Array) -> Array:
    """The response to a unit step at time 0, to about five digits."""
    count, late = len(transfer.numerator), times - transfer.dead_time
    return unit_steps(transfer.poles, transfer.integrates, count, late) @ transfer.numerator


def transfer_std(transfer: Transfer, count: int, cumulative: bool) -> Array:
    """Standard errors of the impulse response, or of its running sum, for a transfer in samples.

    Before the dead time is over every derivative is zero, though the true one may be shorter. There the error is
    such that 1.96 of it reach the response with the shortest dead time of the 95% interval.
    """
    std, lag = np.zeros(count), lag_of(transfer.dead_time)
    if transfer.spread is None:
        return std
    slopes = []
    for parameters in transfer.parameters + 1j * IMAGINARY * np.eye(len(transfer.parameters)):
        M = sampled(transfer, parameters)
        terms = response.markov(M[:-1, :-1], M[:-1, -1:], M[-1:, :-1], M[-1:, -1:], max(count - lag, 0))
        slopes.append(terms.imag.ravel() / IMAGINARY)
    std[lag:] = np.linalg.norm(transfer.spread @ (np.cumsum(slopes, axis=1) if cumulative else slopes), axis=0)
    if dead_std := np.linalg.norm(transfer.spread[:, -1]):
        move = Z95 * transfer.spread[:, -1] @ transfer.spread / dead_std
        if not (early := transfer.moved(transfer.parameters - move)).stable:
            early = transfer.moved(np.append(transfer.parameters[:-1], transfer.dead_time - move[-1]))
        rows = np.arange(min(count, int(transfer.dead_time + Z95 * dead_std) + 1))
        apart = step_at(early, rows) - step_at(transfer, rows)
        std[rows] = np.maximum(std[rows], abs(apart if cumulative else np.diff(apart, prepend=0)) / Z95)
    return std
