"""The prediction errors and their Jacobians, against plain loops and differences."""

import numpy as np
import pytest
from scipy.stats import multivariate_normal

from statefit.data.record import Record
from statefit.likelihood.sample_errors import SampleObjective
from statefit.likelihood.window_errors import WindowObjective
from statefit.starts.plant import Plant
from statefit.structures.statespace.structure import ChartCoordinates, Freedom
from statefit.summary.windows import summarise


def case(rng, samples):
    A = 0.6 * np.linalg.qr(rng.standard_normal((3, 3)))[0]
    B, C, D, K = (rng.standard_normal(shape) for shape in ((3, 2), (2, 3), (2, 2), (3, 2)))
    plant = Plant(A, B, C, D, 0.1 * K, np.array([[1.0, 0], [0.3, 0.5]]))
    x, z = np.zeros(3), rng.standard_normal((samples, 3))
    for row in z:
        u, e = np.array([row[0], 1]), plant.root @ row[1:]
        x, row[1:] = A @ x + B @ u + plant.K @ e, C @ x + D @ u + e
    return plant, Record(z, 1, np.array([0, samples]))


def test_the_cost_across_gaps_is_the_dense_gaussian_likelihood(rng):
    plant, record = case(rng, 40)
    record.y[rng.random(record.y.shape) < 0.2] = np.nan
    A, B, C, D, K, root = plant
    errors = SampleObjective(record).errors(plant)
    x, pushes, means, maps = errors.starts[0], np.zeros((3, 80)), [], []
    for t, u in enumerate(np.column_stack([record.u, np.ones(40)])):
        e = root @ np.eye(2, 80, 2 * t)
        means.append(C @ x + D @ u)
        maps.append(C @ pushes + e)
        x, pushes = A @ x + B @ u, A @ pushes + K @ e
    seen = ~np.isnan(record.y.ravel())
    M = np.vstack(maps)[seen]
    density = multivariate_normal(np.concatenate(means)[seen], M @ M.T).logpdf(record.y.ravel()[seen])
    assert errors.cost == pytest.approx(-2 * density - seen.sum() * (np.log(2 * np.pi) + 1), abs=1e-4)


@pytest.mark.parametrize("on_summary", [False, True])
def test_the_gradient_matches_differences(rng, on_summary):
    plant, record = case(rng, 500)
    plant = plant._replace(A=0.9 * plant.A, B=plant.B + 0.1)
    objective = WindowObjective(summarise(record, 25)) if on_summary else SampleObjective(record)
    coordinates = ChartCoordinates(plant, Freedom(True), 1.0)
    R = objective.linearised(objective.errors(plant), coordinates)
    step = 1e-6 * rng.standard_normal(coordinates.count)
    ahead, behind = (objective.errors(coordinates.take(sign * step, R)[1]).cost for sign in (1, -1))
    assert (ahead - behind) / 2 == pytest.approx(-2 * R[:-1, -1] @ R[:-1, :-1] @ step, rel=1e-2)
