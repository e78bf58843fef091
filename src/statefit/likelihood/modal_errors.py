"""A quick likelihood for comparing many large models on a record with no gaps. The predictor runs mode by mode."""

from __future__ import annotations

import numpy as np

from statefit.basics.arrays import Array
from statefit.data.record import Record
from statefit.numerics.linalg import cholesky, log_det
from statefit.starts.plant import Plant
from statefit.summary.windows import FLOOR


def cost_per_row(record: Record, plant: Plant) -> float:
    """The log det of the covariance of the one-step errors, from each experiment's best first state."""
    from statefit.numerics.kernels.recursion import propagate_modes

    poles, vectors = (part.astype(complex) for part in np.linalg.eig(plant.F))
    kept, p, edges = poles.imag >= 0, record.inputs, record.edges  # one of each pair stands for both
    gains = np.linalg.lstsq(vectors, np.hstack([plant.B - plant.K @ plant.D, plant.K]), rcond=0)[0][kept]
    poles, seen = poles[kept], np.ascontiguousarray((plant.white @ plant.C @ vectors * (1 + (poles.imag > 0)))[:, kept])
    z, shown = np.insert(record.z, p, 1.0, axis=1), seen.conj().view(float)
    direct, drive = (record.y - z[:, : p + 1] @ plant.D.T) @ plant.white.T, np.ascontiguousarray(gains.T).view(float)

    def errors(starts: Array) -> Array:
        propagate_modes(poles, edges, starts, states := (z @ drive).view(complex))
        return direct - states.view(float) @ shown.T

    pulls = np.zeros((len(edges) - 1, len(poles)), complex)
    propagate_modes(poles.conj(), len(z) - edges[::-1], pulls, (errors(pulls.copy())[::-1] @ shown).view(complex))
    if not np.isfinite(pulls).all():
        return np.inf
    starts, lengths = pulls[::-1].copy().view(float), np.diff(edges)
    for length in np.unique(lengths):
        alike = lengths == length
        starts[alike] = np.linalg.lstsq(_information(poles, seen, length), starts[alike].T, rcond=1e-13)[0].T
    e = errors(starts.view(complex))
    covariance = e.T @ e / len(e) + FLOOR**2 * np.eye(record.outputs)
    return log_det(cholesky(covariance)) + log_det(plant.root) if np.isfinite(covariance).all() else np.inf


def _information(poles: Array, seen: Array, length: int) -> Array:
    """The Gram matrix of Re(seen poles^t x) over so many rows, for the real and imaginary parts of x by turns."""

    def summed(left: Array, first: Array) -> Array:
        ratio = np.outer(first, poles)
        return left.T @ seen * np.where(ratio == 1, length, (1 - ratio**length) / (1 - ratio + 1e-300)) / 2

    mixed, alike = summed(seen.conj(), poles.conj()), summed(seen, poles)
    blocks = [[(mixed + alike).real, -(mixed + alike).imag], [(mixed - alike).imag, (mixed - alike).real]]
    return np.transpose(blocks, (2, 0, 3, 1)).reshape(2 * len(poles), -1)
