"""A quick likelihood for comparing many large models on a record with no gaps. The predictor runs mode by mode."""

from __future__ import annotations

import numpy as np

from statefit.basics.arrays import Array
from statefit.data.record import Record
from statefit.numerics.linalg import cholesky, log_det
from statefit.starts.plant import Plant
from statefit.summary.windows import FLOOR

_FORGOTTEN = 5  # time constants of the predictor: the rows that an experiment's first state is fitted to


def cost_per_row(record: Record, plant: Plant) -> float:
    """The log det of the covariance of the one-step errors."""
    from statefit.numerics.kernels.recursion import propagate_modes

    poles, vectors = (part.astype(complex) for part in np.linalg.eig(plant.F))
    kept, p = poles.imag >= 0, record.inputs  # one of each pair stands for both
    gains = np.linalg.lstsq(vectors, np.hstack([plant.B - plant.K @ plant.D, plant.K]), rcond=0)[0][kept]
    poles, seen = poles[kept], np.ascontiguousarray((plant.white @ plant.C @ vectors * (1 + (poles.imag > 0)))[:, kept])

    def errors(part: Record, starts: Array) -> Array:
        z = np.insert(part.z, p, 1.0, axis=1)
        states = (z @ np.ascontiguousarray(gains.T).view(float)).view(complex)
        propagate_modes(poles, part.edges, starts, states)
        return (part.y - z[:, : p + 1] @ plant.D.T) @ plant.white.T - states.view(float) @ seen.conj().view(float).T

    memory = _FORGOTTEN / max(1 - abs(poles).max(), 1 / len(record))
    length = int(min(memory + plant.order, np.diff(record.edges).max()))
    starts = np.zeros((len(record.edges) - 1, len(poles)), complex)
    heads, lengths = record.keep(record.positions < length), np.minimum(np.diff(record.edges), length)
    free = (poles ** np.arange(length)[:, None, None] * seen).conj().view(float).reshape(-1, 2 * len(poles))
    first = errors(heads, starts)
    if not np.isfinite(free.sum() + first.sum()):
        return np.inf
    for rows in np.unique(lengths):
        alike = lengths == rows
        own = first[heads.edges[:-1][alike, None] + np.arange(rows)].reshape(alike.sum(), -1)
        starts.view(float)[alike] = np.linalg.lstsq(free[: own.shape[1]], own.T, rcond=1e-8)[0].T
    e = errors(record, starts)
    covariance = e.T @ e / len(e) + FLOOR**2 * np.eye(record.outputs)
    return log_det(cholesky(covariance)) + log_det(plant.root) if np.isfinite(covariance).all() else np.inf
