import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from statefit.numerics.response import unstable


@given(st.integers(1, 6), st.sampled_from([0.1, 0.9, 0.9999, 1.0001, 1.2, 1e200]), st.integers(0, 100))
def test_stability_is_that_of_the_poles(order, radius, seed):
    A = np.random.default_rng(seed).standard_normal((order, order))
    assert unstable(A * radius / abs(np.linalg.eigvals(A)).max()) == (radius > 1)
