import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from plants import lagging, late, plant
from scipy import signal

import statefit as sf


def lag_response(cycles, samples, delay=0):
    pole = np.exp(-1 / samples)
    return signal.freqz(np.r_[np.zeros(delay + 1), 2 * (1 - pole)], [1, -pole], cycles, fs=1)[1]


def test_it_agrees_with_welchs_estimates(rng):
    u, noise = rng.standard_normal((2, 100_000))
    y = signal.lfilter([0, 1], [1, -0.5], u) + noise
    found = sf.spectra(sf.Data(y, u, dt=0.1))
    high, options = found.hertz > 0.2, {"fs": 10, "nperseg": 128}
    hertz, coherence = signal.coherence(u, y, **options)
    assert abs((found.coherence[:, 0, 0] - np.interp(found.hertz, hertz, coherence))[high].mean()) < 0.01
    ratio = found.output_power[:, 0] / np.interp(found.hertz, *signal.welch(y, **options))
    assert ratio[high].mean() == pytest.approx(1, abs=0.02)
    errors = abs(found.response[:, 0, 0] - signal.freqz([0, 1], [1, -0.5], found.hertz, fs=10)[1])
    assert np.sqrt(np.square(errors / found.response_std[:, 0, 0])[high].mean()) == pytest.approx(1, abs=0.15)
    assert found.excited.all()


def test_a_single_step_gives_the_response_at_low_frequencies_only(rng):
    u = np.repeat([30.0, 35.0], [40, 560])
    found = sf.spectra(sf.Data(lagging(u - 30, 60, 12) + 0.1 * rng.standard_normal(600), u))
    assert_allclose(found.response[:5, 0, 0], lag_response(found.hertz[:5], 60, 12), rtol=0.1)
    assert found.excited[:5].all() and found.excited[found.hertz > 0.15].mean() < 0.1


def test_a_sweep_excites_its_own_band(rng):
    u = signal.chirp(np.arange(4000), 0.002, 4000, 0.03)
    found = sf.spectra(sf.Data(lagging(u, 20) + 0.05 * rng.standard_normal(4000), u))
    inside = (found.hertz > 0.004) & (found.hertz < 0.028)
    assert_allclose(found.response[inside, 0, 0], lag_response(found.hertz[inside], 20), rtol=0.1)
    assert found.excited[inside].all() and found.excited[found.hertz > 0.06].mean() < 0.05


@settings(max_examples=5)
@given(st.integers(0, 999), st.integers(-9, 9))
def test_correlated_inputs_in_any_units_are_told_apart_over_several_experiments(seed, digits):
    rng, parts = np.random.default_rng(seed), []
    for rows in (3000, 2222):
        a, b, noise = rng.standard_normal((3, rows))
        y = plant(a) + late(a + b, 80) + 0.05 * noise
        y[100] = np.nan
        parts.append(sf.Data(y, np.column_stack([a, (a + b) * 10.0**digits])))
    found = sf.spectra(parts, delay=[0, 80])
    truth = signal.freqz([0, 1, 0.5], [1, -1.5, 0.7], found.hertz, fs=1)[1]
    assert np.median(abs(found.response[:, 0, 0] / truth - 1)) < 0.1
    assert np.median(abs(found.response[:, 0, 1] * 10.0**digits - np.exp(-160j * np.pi * found.hertz))) < 0.1


@pytest.mark.filterwarnings("error")
def test_inputs_that_are_constant_or_tied_excite_nothing(rng):
    a, b = rng.standard_normal((2, 500))
    found = sf.spectra(sf.Data(plant(a), np.column_stack([a, 3 * a, np.full(500, 0.1), b])))
    assert not found.excited[:, :3].any() and found.excited[:, 3].all()
    assert sf.spectra(sf.Data(a)).response.shape[1:] == (1, 0)
    with pytest.raises(sf.DataError, match="longer record"):
        sf.spectra(sf.Data(a[:9], b[:9]))
