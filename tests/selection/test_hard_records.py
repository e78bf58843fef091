"""Records on which the default once chose wrongly, or said nothing."""

import numpy as np
import pandas as pd
import pytest

import statefit as sf


def test_the_drops_of_a_sawtooth_are_a_cycle(rng):
    y = np.arange(900) % 100 + 0.3 * rng.standard_normal(900)
    assert np.std(sf.fit(y[:800]).forecast(y[:800], 100).output[:, 0] - y[800:]) < 5


def test_peaks_on_a_day_of_the_month_are_warned_of_unless_they_are_an_input(rng):
    payday = 1.0 * (pd.date_range("2020-01-01", periods=500).day == 25)
    y = 40 + 25 * payday + rng.normal(0, 2, 500)
    with pytest.warns(sf.FitWarning, match="each month.*input"):
        sf.fit(y, dt=86400)
    assert not sf.fit(y, payday, dt=86400).info.notes


def test_a_lag_hundreds_of_records_long_is_an_integrator(rng):
    u = np.random.default_rng(0).integers(-5, 6, 40).repeat(25) * 1.0
    y = sf.process_model([[sf.Transfer([2e4], [1, 1e6], False, 7.3)]], dt=1).simulate(u)[:, 0]
    path = sf.fit(y + 0.1 * rng.standard_normal(1000), u).path()
    assert path.integrates and path.gain == pytest.approx(0.02, rel=0.01)


def test_three_zeros_need_an_integrator():
    with pytest.raises(ValueError, match="integrates=True"):
        sf.Process(zeros=3)


def test_many_short_trials_of_counts_keep_their_poles(rng):
    pole, z = 0.95 * np.exp(0.3j), rng.standard_normal((100, 40, 1, 2)) @ [1, 1j]
    for t in range(1, 40):
        z[:, t] = pole * z[:, t - 1] + 0.3 * z[:, t]
    counts = rng.poisson(np.exp(0.35 * z.view(float) @ rng.standard_normal((2, 50)) - 1.5))
    assert abs(sf.fit(counts).poles - pole).min() < 0.03
