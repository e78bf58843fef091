import cvxpy as cp
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.optimize import approx_fprime

import statefit as sf
from statefit import systems, theory
from statefit.numerics.realisation import canonical

REGION = theory.Acquiescent(0.9)
seeds = st.integers(0, 999)


def siso(a, numerator):
    return sf.Model(*canonical(a, np.append(0, numerator)[:, None, None]))


@pytest.mark.parametrize("order", [2, 7])
def test_projection_matches_cvxpy(order, rng):
    a, x = 2 * rng.standard_normal(order), cp.Variable(order)
    powers = (0.9 * np.exp(1j * np.linspace(0, np.pi, 16 * (order + 1) + 1)[:, None])) ** -np.arange(1, order + 1)
    real, imag = 1 + powers.real @ x, powers.imag @ x
    cp.Problem(cp.Minimize(cp.sum_squares(x - a)), [real >= 1.1 * cp.abs(imag), real >= 0.1, real <= 4]).solve()
    np.testing.assert_allclose(REGION.project(a), x.value, atol=1e-3)
    assert np.linalg.norm(REGION.project(a) - a) == pytest.approx(np.linalg.norm(x.value - a), rel=1e-4)


@given(seeds, st.integers(1, 12))
def test_projected_systems_are_stable_and_do_not_blow_up(seed, order):
    a = REGION.project(3 * np.random.default_rng(seed).standard_normal(order))
    model = siso(a, np.ones(order))
    assert a in REGION
    assert (REGION.project(a) == a).all()
    assert abs(model.poles).max() < 0.9
    sizes = (theory.controllability_matrix(model, 80) ** 2).sum(axis=0)
    assert (sizes <= REGION.blow_up_bound(order, np.arange(80))).all()


@given(seeds)
def test_the_risk_is_quasi_convex_and_smooth_on_the_set(seed):
    rng = np.random.default_rng(seed)
    truth, guess = (np.append(REGION.project(rng.standard_normal(3)), rng.standard_normal(3)) for _ in "ab")

    def risk(theta):
        return theory.idealised_risk(siso(truth[:3], truth[3:]), siso(theta[:3], theta[3:]))

    slope, tau = approx_fprime(guess, risk), theory.quasi_convexity(truth[:3], guess[:3])
    assert tau >= REGION.quasi_convexity > 0
    assert slope @ (guess - truth) >= 0.999 * tau * risk(guess)
    assert slope @ slope <= REGION.weak_smoothness(3, np.linalg.norm(guess[3:])) * risk(guess)


@given(seeds)
def test_extension_makes_a_stable_polynomial_acquiescent_within_the_degree(seed):
    a = theory.characteristic(systems.random_roots(6, 0.85, seed=seed))
    u = theory.extension(a, REGION)
    assert np.convolve([1, *a], [1, *u])[1:] in REGION
    assert len(u) <= theory.extension_degree(a, 0.9)


def test_an_acquiescent_system_needs_no_extension_and_an_integrator_has_none():
    assert len(theory.extension(theory.characteristic(systems.random_acquiescent(8, 0.9)), REGION)) == 0
    with pytest.raises(ValueError, match="no extension"):
        theory.extension([-1])


def test_gamma_of_two_roots():
    assert theory.gamma(np.poly([0.5, -0.25])[1:]) == pytest.approx((0.25 + 0.0625) / 0.75)


def test_norm_and_risk_obey_parseval():
    model, other = (systems.random_well_behaved(4, 2, 2, seed=seed).replace(D=0) for seed in (0, 1))
    G, H = (each.frequency_response(np.arange(512) / 512) for each in (model, other))
    assert theory.h2_norm(model) ** 2 == pytest.approx(np.linalg.norm(G) ** 2 / 512)
    assert theory.idealised_risk(model, other) == pytest.approx(np.linalg.norm(G - H) ** 2 / 512)
    assert theory.h2_norm(systems.radar()) == np.inf


def test_the_near_cancelling_pair_is_exponentially_close():
    assert theory.idealised_risk(*systems.near_cancelling(40)) < 2 * 0.85**80


def test_a_disturbance_has_no_part_in_the_norm_of_the_response():
    model = sf.Model(0.6, 1, 1, disturbance=sf.Disturbance(1, 1, 0.3))
    assert sf.theory.h2_norm(model) == pytest.approx(1.25)
    assert sf.theory.idealised_risk(model, sf.Model(0.6, 2, 1)) == pytest.approx(1.25**2)
