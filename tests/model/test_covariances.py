import numpy as np
import pytest

import statefit as sf

pytestmark = pytest.mark.filterwarnings("error")


def innovations_form(model):
    K = model.K[: model.order]
    return model.replace(process_covariance=None, sensor_covariance=None).replace(
        K=K, innovation_covariance=model.innovation_covariance
    )


def spectrum(model, Q, R):
    G = sf.Model(model.A, np.eye(len(model.A)), model.C).frequency_response(np.linspace(0.003, 0.997, 200))
    return G @ Q @ G.conj().mT + R


@pytest.mark.parametrize(
    "A, C",
    [
        ([[1.5, -0.7], [1, 0]], [[1, 0.5]]),
        (np.eye(3) + np.eye(3, k=1), [[1, 0, 0]]),
        (np.diag([1.1, 0.6]), [[1e6, 1e6], [0, 1e-6]]),
        (np.diag([0.9, -0.5]), np.random.default_rng(0).standard_normal((40, 2))),
        (np.diag([0.6 + 0.6j, -0.7j]), [[1, 1j], [0.3, 1]]),
        (np.diag([0.9, 0.5]), [[1, 0]]),
    ],
    ids=["oscillator", "integrators", "unstable, unequal units", "wide", "complex", "unobservable"],
)
def test_the_sensor_noise_and_the_spectrum_are_recovered(A, C):
    size = np.linalg.norm(C, axis=1)
    true = sf.Model(A, None, C, process_covariance=0.1, sensor_covariance=size**2)
    found = innovations_form(true)
    np.testing.assert_allclose(found.sensor_covariance / np.outer(size, size), np.eye(len(size)), atol=1e-3)
    spectra = (spectrum(model, model.process_covariance, model.sensor_covariance) for model in (true, found))
    np.testing.assert_allclose(np.linalg.eigvals(np.linalg.solve(*spectra)), 1, atol=1e-3)


def test_noise_that_no_separate_pair_can_make_gets_the_likeliest_one():
    model = sf.Model(0.9, None, 1, K=1.4, innovation_covariance=1)
    # Any sensor noise would only make it worse, which leaves an autoregression with errors (1 + 0.5 q) e.
    assert model.sensor_covariance[0, 0] < 1e-5
    assert model.process_covariance[0, 0] == pytest.approx(1.25, rel=1e-4)


def test_one_covariance_can_be_replaced_alone():
    model = innovations_form(sf.Model(0.9, 1, 1, process_covariance=0.1, sensor_covariance=1, delay=2))
    np.testing.assert_array_equal(model.replace(sensor_covariance=3).process_covariance, model.process_covariance)
    doubled = model.replace(process_covariance=2 * model.process_covariance)
    assert (doubled.process_covariance.sum(), doubled.sensor_covariance.sum()) == pytest.approx((0.2, 1), 1e-4)


def test_dead_and_copied_channels_and_dead_time(rng):
    true = sf.Model(0.9, 1, 1, process_covariance=0.1, sensor_covariance=1)
    copy = np.array([[1.0], [0], [2]])
    S = true.innovation_covariance * copy @ copy.T
    model = sf.Model(0.9, 1, copy, K=[true.K[0, 0], 0, 0], innovation_covariance=S, delay=2)
    np.testing.assert_allclose(model.sensor_covariance, copy @ copy.T, atol=1e-4)
    np.testing.assert_allclose(model.process_covariance, np.diag([0.1, 0, 0]), atol=1e-4)
    y, u = rng.standard_normal((2, 50, 1))
    expected = true.replace(delay=2).smooth(sf.Data(y, u)).output @ copy.T
    np.testing.assert_allclose(model.smooth(sf.Data(y @ copy.T, u)).output, expected, atol=1e-3)


@pytest.mark.parametrize("process", [0.0, 0.3])
def test_a_fitted_and_reloaded_smoother_covers_the_truth(rng, tmp_path, process):
    u, w, z = rng.standard_normal((3, 8000))
    plant = sf.Model([[1.5, -0.7], [1, 0]], [[1, process], [0, 0]], [1, 0.5])
    truth = plant.simulate(np.column_stack([u, w]))
    data = sf.Data(truth[:, 0] + z, u)
    sf.fit(data, order=2).save(tmp_path / "model.json")
    model = sf.load(tmp_path / "model.json")
    smoothed = model.smooth(data)
    low, high = smoothed.interval()
    assert 0.93 < ((low < truth) & (truth < high)).mean() <= (0.97 if process else 1)
    assert smoothed.output_std.mean() < (0.6 if process else 0.2)
