"""Long damaged records are mended under a pilot's regression and fitted by scoring. The long way is the yardstick."""

import numpy as np
import pytest
from plants import apart, drifting, miss, plant, record
from scipy.signal import lfilter

import statefit as sf
from statefit.cleaning import study
from statefit.structures.statespace import maximum

pytestmark = pytest.mark.filterwarnings("error")
ROWS = 30_000


def stirred(rng, noise):
    u = rng.standard_normal((ROWS, 2))
    pushed = u + 0.5 * noise(u.shape)
    first, second = plant(pushed[:, 0]), lfilter([0, 1], [1, 0.6], pushed[:, 1])
    return np.column_stack([first + second, first - 2 * second]) + 0.5 * noise(u.shape), u


def both_ways(monkeypatch, y, u):
    with monkeypatch.context() as patch:
        patch.delattr(maximum, "on_samples")
        quick = sf.fit(y, u)
    monkeypatch.setattr(study, "pilot_of", lambda *_: None)
    return quick, sf.fit(y, u)


def test_spikes_are_found_all_over(rng, monkeypatch):
    y, u = stirred(rng, rng.standard_normal)
    hit = rng.random(y.shape) < 0.01
    y += hit * rng.choice([-1, 1], y.shape) * rng.uniform(15, 200, y.shape)
    quick, slow = both_ways(monkeypatch, y, u)
    found = {(row, quick.outputs.index(name)) for row, name in quick.info.outliers}
    assert found >= set(zip(*np.nonzero(hit), strict=True)) and len(found) < 1.05 * hit.sum()
    assert quick.order == 3 and apart(quick, slow) < 0.3


def test_scattered_gaps(rng, monkeypatch):
    y, u = stirred(rng, rng.standard_normal)
    y[rng.random(y.shape) < 0.07] = np.nan
    quick, slow = both_ways(monkeypatch, y, u)
    assert quick.order == 3 and apart(quick, slow) < 0.4
    np.testing.assert_allclose(quick.markov_std(10), slow.markov_std(10), rtol=0.05)
    np.testing.assert_allclose(quick.innovation_covariance, slow.innovation_covariance, atol=0.03)


def test_heavy_tails(rng, monkeypatch):
    y, u = stirred(rng, lambda shape: rng.standard_t(3, shape))
    quick, slow = both_ways(monkeypatch, y, u)
    assert quick.order == 3 and apart(quick, slow) < 0.6 and quick.info.tails == pytest.approx(slow.info.tails, rel=0.4)
    np.testing.assert_allclose(quick.markov_std(10), slow.markov_std(10), rtol=0.2)


def test_one_spike_that_the_pilot_does_not_hold(rng):
    y, u = record(rng, ROWS)
    y[2000] += 5
    assert sf.fit(y, u).info.outliers == ((2000, "y1"),)


def test_a_test_that_the_pilot_does_not_hold_is_no_damage(rng):
    u = 0.01 * rng.standard_normal(ROWS)
    u[1500:3500] *= 1000
    y = plant(u) + 0.1 * rng.standard_normal(ROWS)
    y[(spikes := np.arange(100, ROWS, 500))] += 30
    model = sf.fit(y, u, order=2)
    found = {row for row, _ in model.info.outliers}
    assert miss(model) < 1e-3 and found >= set(spikes) and len(found) <= 1.05 * len(spikes)


def test_a_drifting_plant_with_gaps_in_all_channels(rng):
    y, u = drifting(rng, ROWS, integrators=2)
    clean = sf.fit(y, u, order=4)
    y[rng.random(y.shape) < 0.03] = u[rng.random(u.shape) < 0.005] = np.nan
    assert apart(sf.fit(y, u, order=4), clean) < 1
