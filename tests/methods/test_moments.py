import numpy as np
import pytest

import statefit as sf
from statefit import systems, theory

DOUBLE = systems.random_well_behaved(4, 2, 2, integrators=2).replace(process_covariance=0.09, sensor_covariance=1)


def error(model, truth):
    return np.linalg.norm(model.markov(25) - truth.markov(25)) / np.linalg.norm(truth.markov(25))


@pytest.mark.filterwarnings("ignore:From the inputs alone")
def test_stabilising_converges_on_a_double_integrator_and_the_naive_mean_does_not():
    records = [systems.simulate(DOUBLE, 64_000, seed=seed) for seed in range(3)]

    def mean_error(samples, **settings):
        method = sf.Moments(**settings)
        return np.mean([error(sf.fit(data[:samples], order=4, method=method), DOUBLE) for data in records])

    assert mean_error(64_000) < min(0.02, mean_error(4000) / 2)
    assert mean_error(64_000, stabiliser="none") > 10


def test_as_printed_is_the_papers_mean_over_the_stabilised_outputs():
    data = systems.simulate(DOUBLE, 5000)
    stabilised = sf.stabilise(data.y, horizon=3, gap=30).apply(data.y)[33:]
    lagged = [data.u[33 - j : 5000 - j] for j in range(31)]
    moments = np.array([(stabilised - stabilised.mean(axis=0)).T @ u for u in lagged]) / len(stabilised)
    expected = moments @ np.linalg.inv(np.cov(lagged[0].T, bias=True))
    np.testing.assert_allclose(sf.markov_estimates(data, horizon=3, gap=30), expected, atol=1e-4)


@pytest.mark.parametrize("stabiliser", ["convex", "least-squares"])
def test_the_stabiliser_bounds_a_triple_integrator(stabiliser):
    data = systems.simulate(systems.radar(), 20_000, tails=3)
    found = sf.stabilise(data.y, horizon=4, stabiliser=stabiliser)
    assert np.nanstd(found.apply(data.y)) < 1e-6 * data.y.std()
    assert theory.potentials(systems.radar(), *found, 1000).G < 1e5


def test_the_convex_program_lowers_the_largest_residual():
    y = systems.simulate(DOUBLE, 210).y[:, 0]  # so short that every row is a checkpoint
    convex, plain = (sf.stabilise(y, horizon=4, stabiliser=name).apply(y)[12:] for name in ("convex", "least-squares"))
    assert abs(convex - convex.mean()).max() < 0.99 * abs(plain - plain.mean()).max()


def test_exact_data_with_offsets_and_wild_units_gives_the_exact_system():
    truth = DOUBLE.replace(B=DOUBLE.B * [1e-5, 1e4], D=DOUBLE.D * [1e-5, 1e4], u0=[3e5, 1e-4], y0=[50, -9])
    u = truth.u0 + np.random.default_rng(0).standard_normal((600, 2)) * [1e5, 1e-4]
    found = sf.fit(truth.simulate(u), u, order=4, method="moments")
    np.testing.assert_allclose(found.markov(25) / [1e-5, 1e4], DOUBLE.markov(25), atol=1e-6)


@pytest.mark.parametrize("order", [3, None])
def test_complex_undamped_system(order):
    truth = systems.sinusoids([-0.3, 0.1, 0.2], [1, 1j, 0.5])
    found = sf.fit(systems.simulate(truth, 10_000, process=0.1, sensor=0.5), order=order)
    assert found.order == 3
    assert error(found, truth) < 0.05


def test_experiments_and_gaps_are_not_spliced():
    parts = [systems.simulate(DOUBLE, 300, sensor=0, x0=[100 * seed] * 4, seed=seed) for seed in range(3)]
    data = sf.Data.join(parts)
    data = data.replace(y=np.where(np.arange(900)[:, None] % 211 == 0, np.nan, data.y))
    np.testing.assert_allclose(sf.markov_estimates(data, horizon=4), DOUBLE.markov(9), atol=1e-7)


def test_a_plain_mean_of_coloured_inputs_is_flagged(rng):
    truth = systems.random_well_behaved(2)
    data = systems.simulate(truth, np.repeat(rng.standard_normal(1000), 4), sensor=0.1)
    with pytest.warns(sf.FitWarning, match="correlated"):
        sf.fit(data, order=2, method=sf.Moments(2, 20))
    assert error(sf.fit(data, order=2, method="moments"), truth) < 0.05


@pytest.mark.parametrize(
    ("settings", "words"),
    [({"horizon": 4, "gap": 7}, "at least 8"), ({"stabiliser": "convx"}, "'convex'"), ({"horizon": 0}, "horizon")],
)
def test_bad_settings_are_named(settings, words):
    with pytest.raises(ValueError, match=words):
        sf.Moments(**settings)


def test_too_few_samples_or_no_inputs_are_explained():
    data = systems.simulate(DOUBLE, 40)
    with pytest.raises(sf.DataError, match=r"needs \d+ samples"):
        sf.markov_estimates(data, horizon=4)
    with pytest.raises(sf.DataError, match="no input"):
        sf.markov_estimates(data.y, horizon=1)
