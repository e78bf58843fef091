import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.linalg import block_diag
from scipy.signal import lfilter

import statefit as sf
from statefit.fitting.setups import merged, setups_of

FREQUENCY, DAMPING = np.array([2, 7, 7.3]), np.array([0.02, 0.01, 0.01])


def structure(rng, inputs):
    poles = np.exp(2 * np.pi * FREQUENCY * (-DAMPING + 1j * np.sqrt(1 - DAMPING**2)) / 50)
    A = block_diag(*([[p.real, p.imag], [-p.imag, p.real]] for p in poles))
    return sf.Model(A, rng.standard_normal((6, inputs)), rng.standard_normal((3, 6)), dt=0.02)


@pytest.mark.parametrize("inputs", [0, 1])
def test_the_physical_modes_and_no_others_are_found_in_any_units(rng, inputs):
    truth = structure(rng, inputs)
    u = rng.standard_normal((8000, 1)) if inputs else 8000
    data = sf.systems.simulate(truth, u, process=0.1 if inputs else 1, sensor=2)
    result = sf.stabilisation(data, orders=30)
    assert len(result.modes) == 3 and "3 physical modes" in str(result)
    for mode, true in zip(result.modes, truth.modes(), strict=True):
        assert abs(mode.frequency - true.frequency) < 4 * mode.frequency_std < 0.02 * true.frequency
        assert abs(mode.damping - true.damping) < 4 * mode.damping_std < true.damping
        assert_allclose(abs(mode.shape), abs(true.shape), atol=0.1)
    assert result.physical.any() and not result.physical.all() and result.stable.any()
    other = sf.stabilisation(data.y * [1e-6, 1, 1e6], data.u, dt=0.02, orders=30)
    assert_allclose(*([mode.frequency for mode in found.modes] for found in (other, result)), rtol=1e-4)
    assert len(sf.plot.stabilisation(result).axes[0].lines[-1].get_xdata()) == result.physical.sum()


def test_spikes_gaps_and_a_dead_sensor_cost_no_mode(rng):
    y = np.array(sf.systems.simulate(structure(rng, 0), 8000, process=1, sensor=1).y)
    y[::401, 0], y[3000:3200] = 500, np.nan
    result = sf.stabilisation(np.column_stack([y, np.ones(8000)]), dt=0.02, orders=24)
    assert_allclose([mode.frequency for mode in result.modes], FREQUENCY, rtol=0.01)


@pytest.mark.parametrize("outputs", [1, 3])
def test_noise_has_no_modes(rng, outputs):
    result = sf.stabilisation(rng.standard_normal((3000, outputs)), orders=30)
    assert not result.modes and result.frequency.size and sf.plot.stabilisation(result).axes


def test_too_few_orders_or_samples_is_an_error(rng):
    with pytest.raises(ValueError, match="at least 4 orders"):
        sf.stabilisation(rng.standard_normal(500), orders=[2, 4])
    with pytest.raises(sf.DataError, match="needs at least"):
        sf.stabilisation(rng.standard_normal(10))


def test_a_measured_structure_has_modes_at_its_spectral_peaks(public_data):
    record = np.load(public_data / "records" / "output_only_vibration.npz")
    found = np.array([mode.frequency for mode in sf.stabilisation(record["y"], dt=float(record["dt"])).modes])
    assert len(found) < 15
    for peak in [1.44, 2.12, 4.0, 4.75, 6.69, 7.62]:
        assert abs(found / peak - 1).min() < 0.015


def test_the_columns_of_a_file_can_be_named(example_logs):
    found = sf.stabilisation(example_logs / "floors.csv", outputs=["first", "roof"], orders=20)
    assert [mode.frequency for mode in found.modes] == pytest.approx([2.45, 6.87, 9.93], rel=0.01)


def ringing(push, cycles, damping):
    pole = np.exp((1j - damping) * 2 * np.pi * cycles)
    answer = lfilter([1], [1, -2 * pole.real, abs(pole) ** 2], push)
    return answer * (1 - abs(pole)) ** 0.5 * pole.imag


@pytest.mark.parametrize("wavering, strength", [(0.0, 1), (0.015, 1), (0.0, 0)])
def test_a_machine_s_harmonics_are_listed_apart_but_modes_in_whole_ratios_are_not(rng, wavering, strength):
    speed = lfilter([1], [1, -0.995], rng.standard_normal(12_000))
    angle = 2 * np.pi * np.cumsum(0.075 * (1 + wavering * speed / speed.std()))
    push = strength * (np.sin(angle) + np.sin(2 * angle))
    parts = [ringing(rng.standard_normal(12_000) + push, cycles, 0.01) for cycles in (0.1, 0.2)]
    y = np.column_stack(parts) @ [[1, 0.6], [0.7, -1]] + rng.normal(0, 0.02, (12_000, 2))
    result = sf.stabilisation(y, orders=24)
    assert [mode.frequency for mode in result.modes] == pytest.approx([0.1, 0.2], rel=0.01)
    assert [tone.frequency for tone in result.harmonics] == pytest.approx([0.075, 0.15] * strength, rel=0.01)
    assert ("Harmonics" in str(result)) == bool(strength)


def test_a_mode_that_one_setup_barely_shows_still_gets_its_whole_shape(rng):
    shapes, runs = np.array([[1, 0.3, 0.6, 0.8], [1, -0.5, -0.9, 0.4]]), []
    for absent, forces in (3, [1, 1]), (1, [5, 1]):
        parts = [
            size * ringing(rng.standard_normal(4000), c, 0.02) for size, c in zip(forces, (0.05, 0.17), strict=True)
        ]
        y = np.column_stack(parts) @ shapes + rng.normal(0, 0.05, (4000, 4))
        y[:, absent] = np.nan
        runs.append(sf.Data(y))
    result = sf.stabilisation(runs, orders=16)
    assert_allclose([mode.shape for mode in result.modes], shapes, atol=0.03)
    lone = merged(setups_of(sf.Data.join(runs)), [result.setups[0].modes, []], np.ones(4))
    assert_allclose([mode.shape for mode in lone], shapes, atol=0.1)
