import numpy as np
import pytest
from scipy import stats

import statefit as sf
from statefit import systems, theory


def faint(delta, kind="unobservable"):
    A, weak = np.diag([0.8, -0.5, 0.3]), [1, 1, delta]
    return sf.Model(A, [1, 1, 1], weak) if kind == "unobservable" else sf.Model(A, weak, [1, 1, 1])


@pytest.mark.parametrize("kind", ["unobservable", "uncontrollable"])
def test_the_twin_differs_along_the_faint_state_and_within_the_bounds(kind):
    model = faint(1e-6, kind)
    vector, delta, found = theory.hidden_direction(model)
    assert (found, abs(vector[2])) == (kind, pytest.approx(1))
    twin = theory.twin(model)
    assert np.linalg.norm(twin.B - model.B) + np.linalg.norm(twin.C - model.C) == pytest.approx(1)
    assert abs(twin.markov(50) - model.markov(50)).max() <= 1.001 * delta < 1e-6
    lower, upper = theory.total_variation(model, twin, 30)
    assert 0 < lower <= upper <= theory.twin_bound(model, 30) < 0.02


def test_joint_covariance_matches_simulation(rng):
    model = systems.random_well_behaved(3, 1, 2).replace(process_covariance=0.5, sensor_covariance=[1, 2])
    records = (systems.simulate(model, 4, seed=rng) for _ in range(3000))
    sample = np.cov(np.array([np.append(data.u, data.y) for data in records]).T)
    expected = theory.joint_covariance(model, 4)
    assert abs((sample - expected) / np.sqrt(np.outer(*[expected.diagonal()] * 2))).max() < 0.08


def best_test(model, other, samples, rng):
    """How often the likelihood ratio names the right model."""
    laws = [stats.multivariate_normal(cov=theory.joint_covariance(each, samples)) for each in (model, other)]
    draws = [law.rvs(4000, random_state=rng) for law in laws]
    return np.mean([laws[i].logpdf(draws[i]) > laws[1 - i].logpdf(draws[i]) for i in (0, 1)])


@pytest.mark.parametrize(
    ("pole", "process", "changes"),
    [(0.6, 1, {"B": 1.4}), (0.6, 1, {"C": 1.25}), (1, 1, {"B": 1.4}), (1, 0, {"B": 1.05})],
)
def test_the_best_test_needs_the_stated_samples_and_obeys_the_bounds(pole, process, changes, rng):
    model = sf.Model(pole, 1, 1, process_covariance=process, sensor_covariance=1)
    other = model.replace(**changes)
    samples = round(theory.samples_to_distinguish(model, other, confidence=0.9))
    right = best_test(model, other, samples, rng)
    assert right == pytest.approx(0.9, abs=0.035)
    lower, upper = theory.total_variation(model, other, samples)
    assert lower < 2 * right - 1 < upper


def test_samples_grow_with_the_square_of_faintness_and_fall_with_excitation():
    base = theory.samples_to_distinguish(faint(1e-3))
    assert theory.samples_to_distinguish(faint(1e-5)) == pytest.approx(1e4 * base, rel=0.02)
    assert theory.samples_to_distinguish(faint(1e-3), excitation=10) == pytest.approx(base / 100, rel=0.02)
    assert theory.samples_to_distinguish(faint(1), faint(1)) == np.inf


def test_genericity_is_witnessed_and_a_multiple_of_the_identity_has_none(rng):
    A, v = rng.standard_normal((4, 4)), np.eye(4)[0]
    c, u, w = theory.genericity(A, v)
    np.testing.assert_allclose([u @ v, u @ w, u @ u, w @ w], [0, 0, 1, 1], atol=1e-9)
    assert u @ A @ w == pytest.approx(c * np.linalg.norm(A, 2))
    assert theory.genericity(np.diag([0, 1, -1]), [1, 0, 0]).c == pytest.approx(1)
    assert theory.genericity(np.eye(3), [1, 0, 0]).c < 1e-9


def test_a_hard_pair_is_far_apart_yet_looks_the_same():
    pair = theory.hard_pair(faint(1e-6).A, faint(1e-6).C)
    assert theory.similarity_distance(pair.model, pair.twin).distance > pair.separation > 0.01
    assert theory.total_variation(pair.model, pair.twin, int(pair.samples / 10))[1] < 1e-3


def test_a_covariance_too_large_is_refused():
    with pytest.raises(ValueError, match="samples_to_distinguish"):
        theory.joint_covariance(faint(1), 10**6)


def test_an_unstable_hidden_mode_shows_in_the_end():
    model = sf.Model(np.diag([0.5, 1.5]), [1, 0], [1, 1e-15])
    assert theory.hidden_direction(model, "unobservable", 100).delta == pytest.approx(1e-15 * 1.5**99)
    assert theory.twin_bound(model, 100, "unobservable") == 1
    twin = theory.twin(model, "unobservable")
    assert theory.total_variation(model, twin, 30)[0] <= theory.twin_bound(model, 30, "unobservable") < 1e-5


def test_a_pole_outside_the_circle_is_refused_once_it_has_had_time_to_grow():
    def samples(pole, gain):
        return theory.samples_to_distinguish(sf.Model(pole, 1, 1), sf.Model(pole, gain, 1))

    assert samples(1.00005, 1.4) == pytest.approx(samples(1, 1.4), rel=0.02)
    with pytest.raises(ValueError, match="unit circle"):
        samples(1.00005, 1.001)
