from itertools import pairwise

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.lib.stride_tricks import sliding_window_view
from plants import drifting

from statefit.data.record import Record
from statefit.summary.windows import summarise


def window_matrix(z, lags, edges):
    parts = [z[a:b] for a, b in pairwise(edges) if b - a > lags]
    rows = np.vstack(
        [sliding_window_view(part, (lags + 1, z.shape[1])).reshape(len(part) - lags, -1) for part in parts]
    )
    rows = rows[~np.isnan(rows).any(axis=1)]
    return np.column_stack([np.ones(len(rows)), rows])


@given(st.integers(0, 2), st.integers(1, 3), st.integers(1, 12), st.booleans(), st.sampled_from([1, 300]))
def test_it_is_the_factor_of_the_whole_windows(inputs, outputs, lags, gaps, size):
    rng = np.random.default_rng(lags)
    z, edges = size * rng.standard_normal((700, inputs + outputs)), np.array([0, 5, 310, 700])
    z[rng.random(z.shape) < 0.005 * gaps] = np.nan
    W, windows = window_matrix(z, lags, edges), summarise(Record(z, inputs, edges), lags)
    assert windows.count == len(W)
    np.testing.assert_allclose(windows.R.T @ windows.R, W.T @ W, atol=1e-6 * size**2)


def test_outputs_a_billion_times_their_noise_lose_nothing(rng):
    y, u = drifting(rng, 100_000, integrators=3)
    z, edges = np.hstack([u, y]), np.array([0, len(y)])
    assert abs(y).max() > 1e9
    direct = np.linalg.qr(window_matrix(z, 8, edges), mode="r")
    np.testing.assert_allclose(abs(summarise(Record(z, 2, edges), 8).R.diagonal()), abs(direct.diagonal()), rtol=2e-3)


@pytest.mark.parametrize("cut", [40, 500])
def test_overlapping_pieces_merge_into_the_whole(rng, cut):
    z = rng.standard_normal((1000, 3)).cumsum(axis=0)
    whole, first, second = (summarise(Record(x, 1, np.array([0, len(x)])), 6) for x in (z, z[:cut], z[cut - 6 :]))
    np.testing.assert_allclose(abs(first.merge(second).R), abs(whole.R), atol=1e-5)
