import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.linalg import block_diag, companion

import statefit as sf
from statefit import theory
from statefit.theory.circle import explosive


def jordan(pole, size):
    return pole * np.eye(size) + np.eye(size, k=1)


def disguised(A, seed):
    """In another basis, with states whose units span twelve digits."""
    rng = np.random.default_rng(seed)
    U, units = np.linalg.qr(rng.standard_normal(A.shape))[0], 10 ** rng.uniform(-6, 6, len(A))
    return units[:, None] * (U @ A @ U.T) / units


@given(st.integers(0, 999), st.integers(1, 7), st.floats(0, 3))
def test_repeated_poles_on_the_circle_stay_on_it(seed, size, angle):
    A = block_diag(jordan(1, size), jordan(np.exp(1j * angle), 2), 0.5)
    assert not explosive(disguised(A, seed))


@given(st.integers(0, 999), st.integers(1, 5), st.integers(2, 9))
def test_a_pole_just_outside_is_found_whatever_lies_beside_it(seed, size, digits):
    step = 10.0**-digits
    assert explosive(disguised(np.diag([1 + step, 1, 1 - step, 1 - 2 * step]), seed))
    assert explosive(disguised(block_diag(jordan(1 + step, size), 0.5), seed))


def test_a_strong_one_way_coupling_hides_nothing():
    assert explosive(np.array([[1.0004, 1e12], [0, 0.9996]]))


def test_the_bounds_follow_the_circle():
    A = companion([1, -5, 10, -10, 5, -1])
    assert theory.power_bound(A, 100) >= np.linalg.norm(np.linalg.matrix_power(A, 100), 2)
    assert theory.well_behaved(sf.Model(A, np.eye(5), np.eye(5)))
    with pytest.raises(ValueError, match="outside"):
        theory.power_bound(np.diag([1.0004, 0.9996]), 10**6)
