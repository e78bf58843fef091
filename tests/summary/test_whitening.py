"""Filters and products by blocks, against plain loops."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from plants import plant
from scipy.signal import lfilter

from statefit.data.record import Record
from statefit.summary.arx import Arx
from statefit.summary.beyond import foretold_from_afar
from statefit.summary.whitening import Residuals, Whitening, correlate
from statefit.summary.windows import products, summarise


@given(st.integers(1, 4), st.integers(1, 20), st.integers(1, 30), st.integers(1, 5), st.integers(30, 200))
def test_filters_and_products_match_a_loop(width, outputs, length, every, rows):
    rng = np.random.default_rng(rows)
    z, taps = rng.standard_normal((rows, width)), rng.standard_normal((length, width, outputs))
    windows = np.array([z[t : t + length].ravel() for t in range(rows - length + 1)])
    e = windows @ taps.reshape(-1, outputs)
    np.testing.assert_allclose(correlate(z, taps, every=every), e[::every], atol=1e-10)
    np.testing.assert_allclose(products(z, e), np.vstack([e.sum(axis=0), windows.T @ e]), atol=1e-9)


@pytest.mark.parametrize("count", [3, 200])
def test_residuals_follow_changes_and_pull_as_their_gradient(rng, count):
    record = Record(rng.standard_normal((300, 3)), 1, np.array([0, 100, 300]))
    whitening = Whitening(rng.standard_normal((16, 2)), 3)
    cells, change = np.union1d([0, 299, 301, 899], rng.integers(0, 900, count)), 1e-6
    residuals = Residuals(whitening, record)
    before, pulls = residuals.sizes().sum(), residuals.pulls_at(cells)
    np.testing.assert_allclose(pulls, residuals.pulls(np.eye(3)).take(cells), atol=1e-10)
    record.z.reshape(-1)[cells] += (change := change * np.sign(pulls))
    residuals.follow(cells, change)
    np.testing.assert_allclose(residuals.errors, Residuals(whitening, record).errors, atol=1e-12)
    assert residuals.sizes().sum() - before == pytest.approx(2 * pulls @ change, rel=1e-4)


@pytest.mark.parametrize("slow", [0, 3e-4])
def test_a_faint_slow_mode_shows_from_afar(rng, slow):
    u, pole = rng.standard_normal(40_000), np.exp(2 * np.pi * 0.001 * (-0.02 + 1j))
    y = plant(u) + slow * lfilter([0, 1], np.poly([pole, pole.conj()]).real, u)
    y += lfilter([1], [1, -0.5], 0.1 * rng.standard_normal(len(u))) + plant(0.3 * rng.standard_normal(len(u)))
    record = Record(np.column_stack([u, y]), 1, np.array([0, len(u)]))
    assert foretold_from_afar(Arx(summarise(record, 24), True), record) == bool(slow)
