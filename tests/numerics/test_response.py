import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from statefit.numerics.response import short_states, unstable


@given(st.integers(1, 6), st.sampled_from([0.1, 0.9, 0.9999, 1.0001, 1.2, 1e200]), st.integers(0, 100))
def test_stability_is_that_of_the_poles(order, radius, seed):
    A = np.random.default_rng(seed).standard_normal((order, order))
    assert unstable(A * radius / abs(np.linalg.eigvals(A)).max()) == (radius > 1)


@given(st.integers(1, 40), st.integers(0, 60), st.integers(0, 100))
def test_the_banded_recursion_is_the_plain_one(order, count, seed):
    rng = np.random.default_rng(seed)
    A, pushes = rng.standard_normal((order, order)) / order, rng.standard_normal((2, count, order))
    path = short_states(A, pushes, x0 := rng.standard_normal((2, order)))
    np.testing.assert_array_equal(path[:, 0], x0)
    np.testing.assert_allclose(path[:, 1:], path[:, :-1] @ A.T + pushes, atol=1e-12 * abs(path).max())
