import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.linalg import expm

from statefit.numerics.sampling import Sampler, roots, sampled


def by_scipy(rates, intensity, step):
    n, p = len(rates), rates.shape[1] - len(rates)
    M, L = np.zeros((n + 2 * p,) * 2, rates.dtype), np.zeros((n * n + 1,) * 2, rates.dtype)
    M[:n, : n + p], M[n : n + p, n + p :] = rates, np.eye(p)
    L[:-1, :-1], L[:-1, -1] = np.kron(rates[:, :n], np.eye(n)) + np.kron(np.eye(n), rates[:, :n]), intensity.ravel()
    return expm(M * step)[:n], expm(L * step)[:-1, -1].reshape(n, n)


@given(st.integers(0, 1000), st.integers(1, 5), st.floats(-3, 1), st.sampled_from(["full", "chain", "stiff"]))
def test_maps_noise_and_their_slopes_in_any_units(seed, n, power, kind):
    rng, step = np.random.default_rng(seed), 10**power
    rates, root = rng.standard_normal((n, n + 2, 2)), rng.standard_normal((n, n))
    rates[:, :n, 0] = {"full": rates[:, :n, 0] - np.eye(n), "chain": np.eye(n, k=1)}.get(
        kind, np.eye(n, k=-1) - np.diag(np.geomspace(1, 1e4, n))
    )
    intensity = np.dstack([root @ root.T, root + root.T])
    expected = by_scipy(rates @ [1, 1e-30j], intensity @ [1, 1e-30j], step)
    units = 10 ** rng.uniform(-5, 5, n)
    by_column, both = np.outer(units, 1 / np.r_[units, np.ones(4)])[..., None], np.outer(units, units)[..., None]
    (_, maps), (_, noise) = sampled(rates * by_column[:, : n + 2], intensity * both, np.array([3.0, step]), 2)
    for found, truth in zip((maps / by_column, noise / both), expected, strict=True):
        for own, part in (found[..., 0], truth.real), (found[..., 1], truth.imag / 1e-30):
            np.testing.assert_allclose(own, part, atol=1e-9 * abs(part).max())


@pytest.mark.parametrize("A", [[[0, 1], [0, 0]], [[-1e3, 0], [1, -0.1]], [[0, 9], [-9, -0.1]]])
def test_interpolated_steps_agree_with_exact_ones(A, rng):
    rates, intensity = np.dstack([np.c_[A, [0, 1]], rng.standard_normal((2, 3))]), np.dstack([np.eye(2)] * 2)
    steps = np.sort(rng.lognormal(0, 1.5, 200))
    tables = Sampler(rates, intensity, 1, True).at(steps), sampled(rates, intensity, steps, 1)
    for found, exact in zip(*tables, strict=True):
        np.testing.assert_allclose(found, exact, rtol=1e-8, atol=1e-8)


def test_roots_of_singular_noise():
    noise = np.array([[1.0, 2, 0], [2, 4, 0], [0, 0, 0]])
    (root,) = roots(noise[None, :, :, None], np.eye(1) * 3)
    assert root.T @ root == pytest.approx(np.block([[9, np.zeros(3)], [np.zeros((3, 1)), noise]]))
