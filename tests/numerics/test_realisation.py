import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import statefit as sf
from statefit import systems
from statefit.numerics.realisation import canonical


@given(st.integers(1, 6), st.integers(1, 3), st.integers(1, 3), st.integers(0, 99))
def test_exact_markov_parameters_give_the_system_and_its_order(order, inputs, outputs, seed):
    truth = systems.random_well_behaved(order, inputs, outputs, integrators=seed % 2, seed=seed)
    found = sf.Model(*sf.ho_kalman(truth.markov(17)))
    assert found.order == order
    np.testing.assert_allclose(found.markov(40), truth.markov(40), atol=1e-8)


def test_resolves_complex_frequencies_closer_than_the_fourier_limit(rng):
    samples = systems.sinusoids([0.2, 0.21], [1, 1j]).markov(41).ravel() + 1e-4 * rng.standard_normal(41)
    poles = np.linalg.eigvals(sf.ho_kalman(samples, 2).A)
    np.testing.assert_allclose(np.sort(np.angle(poles)) / (2 * np.pi), [0.2, 0.21], atol=1e-4)


def test_surplus_states_change_nothing():
    truth = sf.Model(0.5, 1, 1)
    np.testing.assert_allclose(sf.Model(*sf.ho_kalman(truth.markov(9), 3)).markov(99), truth.markov(99), atol=1e-12)
    assert not sf.Model(*sf.ho_kalman(np.zeros(9), 2)).markov(9).any()


@pytest.mark.parametrize(
    ("markov", "words"), [(np.ones(5), "needs 7"), (np.ones((9, 2)), "shape"), (np.full(9, np.nan), "finite")]
)
def test_bad_markov_parameters_are_explained(markov, words):
    with pytest.raises(sf.DataError, match=words):
        sf.ho_kalman(markov, 3)


def test_canonical_form_has_the_stated_transfer_function(rng):
    a, numerator, z = rng.standard_normal(3), rng.standard_normal((4, 2, 3)), np.exp(0.6j * np.pi)
    expected = numerator[0] + np.tensordot(z ** np.arange(2, -1, -1), numerator[1:], 1) / np.polyval([1, *a], z)
    np.testing.assert_allclose(sf.Model(*canonical(a, numerator)).frequency_response(0.3)[0], expected)
