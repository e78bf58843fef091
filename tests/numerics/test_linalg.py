import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from statefit.numerics.linalg import tall_triangle


@given(st.integers(0, 100), st.integers(0, 12))
def test_a_tall_triangle_keeps_the_least_singular_value_in_any_units(seed, digits):
    rng, sizes = np.random.default_rng(seed), np.geomspace(1, 10.0**-digits, 6)
    left, right = (np.linalg.qr(rng.standard_normal((rows, 6)))[0] for rows in (400, 6))
    units = 10 ** rng.uniform(-50, 50, 6)
    R = tall_triangle(left * sizes @ right * units)
    assert not np.tril(R, -1).any()
    np.testing.assert_allclose(np.linalg.svd(R / units, compute_uv=False), sizes, rtol=1e-5, atol=1e-14)
