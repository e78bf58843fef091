"""Starts of lower order from a fitted plant, each of which lacks one of its modes."""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np
import scipy.linalg as sla

from statefit.basics.arrays import Array
from statefit.starts.plant import Plant


def with_one_mode_less(plant: Plant) -> Iterator[Plant]:
    """For each real pole and each pair, the plant without it. The other modes keep their poles and residues."""
    poles = np.linalg.eigvals(plant.A)
    poles = poles[poles.imag >= 0]
    for k in range(len(poles) if len(poles) > 1 else 0):

        def stays(real: float, imaginary: float, k: int = k) -> bool:
            return bool(abs(poles - complex(real, abs(imaginary))).argmin() != k)

        try:
            T, Z, kept = sla.schur(plant.A, sort=stays)
        except np.linalg.LinAlgError:  # the pole is too close to another to be parted from it
            continue
        if 0 < kept < plant.order:
            yield _leading_part(plant, T, Z, kept)


def _leading_part(plant: Plant, T: Array, Z: Array, kept: int) -> Plant:
    """The first `kept` states of the Schur form A = Z T Z', once a Sylvester equation has decoupled the rest."""
    rest = T[kept:, kept:]
    X = sla.solve_sylvester(T[:kept, :kept], -rest, -T[:kept, kept:])
    part = plant.in_basis(np.hstack([np.eye(kept), -X]) @ Z.T, Z[:, :kept])
    # What the dropped states added to the outputs' level stays.
    level = np.linalg.lstsq(np.eye(len(rest)) - rest, Z[:, kept:].T @ plant.B[:, -1])[0]
    offsets = part.D[:, -1] + plant.C @ (Z[:, :kept] @ X + Z[:, kept:]) @ level
    return part._replace(D=np.column_stack([part.D[:, :-1], offsets])).with_stable_predictor()
