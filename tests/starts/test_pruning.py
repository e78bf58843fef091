"""Starts that lack one mode, against the plant's partial fractions."""

import numpy as np
import scipy.linalg as sla

from statefit.starts.plant import Plant
from statefit.starts.pruning import with_one_mode_less


def impulse(plant):
    return np.array([plant.C @ np.linalg.matrix_power(plant.A, k) @ plant.B[:, :-1] for k in range(20)])


def level(plant):
    return plant.D[:, -1] + plant.C @ np.linalg.solve(np.eye(plant.order) - plant.A, plant.B[:, -1])


def test_each_start_lacks_one_mode_and_keeps_the_level(rng):
    A, basis = sla.block_diag(0.9, [[0.5, 0.4], [-0.4, 0.5]], -0.3), rng.standard_normal((4, 4))
    B, C, D = (rng.standard_normal(shape) for shape in [(4, 3), (2, 4), (2, 3)])
    modal = Plant(A, B, C, D, np.zeros((4, 2)), np.eye(2))
    starts = list(with_one_mode_less(modal.in_basis(basis, np.linalg.inv(basis))))
    assert len(starts) == 3
    for kept in [1, 2, 3], [0, 3], [0, 1, 2]:
        part = modal.in_basis(np.eye(4)[kept], np.eye(4)[:, kept])
        assert sum(np.allclose(impulse(start), impulse(part)) for start in starts) == 1
    assert all(np.allclose(level(start), level(modal)) for start in starts)
