import json
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose
from processes import doubted, lagged

import statefit as sf

SAVED = Path(__file__).parent / "files" / "continuous_format_1.json"
HERTZ = np.array([0.01, 1, 40, 90])


@pytest.fixture(scope="module")
def plant():
    return sf.load(SAVED)


def test_the_first_format_opens_whole(plant):
    (mode,) = plant.modes()
    assert plant.order == 3 and plant.band == (0.1, 200) and plant.info.samples == 150
    assert (
        abs(mode.frequency - 40) < 3 * mode.frequency_std < 0.05
        and abs(plant.delay - 0.004) < 3 * plant.delay_std < 1e-4
    )


def test_saving_keeps_every_number_and_damage_is_named(plant, tmp_path):
    plant.save(path := tmp_path / "plant.json")
    again = sf.load(path)
    assert (
        str(again) == str(plant) and (again.frequency_response_std(HERTZ) == plant.frequency_response_std(HERTZ)).all()
    )
    for change, message in ({"B": [[1.0]]}, "damaged"), ({"taps": [[3, 0]]}, "damaged"), ({"version": 2}, "Upgrade"):
        path.write_text(json.dumps(json.loads(SAVED.read_text(encoding="utf-8")) | change))
        with pytest.raises(sf.DataError, match=message):
            sf.load(path)


@pytest.mark.parametrize("dt", [0.0007, 0.01])
def test_sampling_gives_the_step_response_at_the_samples(plant, dt):
    poles, vectors = np.linalg.eig(plant.A)
    residues, times = (plant.C @ vectors)[0] * np.linalg.solve(vectors, plant.B)[:, 0], dt * np.arange(50) - plant.delay
    model = plant.sampled(dt)
    assert_allclose(
        model.step(50)[:, 0, 0], (np.expm1(np.outer(times.clip(0), poles)) @ (residues / poles)).real, atol=1e-10
    )
    assert_allclose(model.gain_std, plant.frequency_response_std(0)[0], rtol=1e-6)
    assert model.modes()[0].damping_std == pytest.approx(plant.modes()[0].damping_std, rel=1e-4)


def test_plants_drawn_around_a_dead_time_of_nearly_whole_samples_stay_near(plant):
    model = plant.sampled(plant.delay.item() / 4.0001)
    gains = [each.gain.item() for each in model.sample(30)]
    assert np.std(gains) == pytest.approx(model.gain_std.item(), rel=0.4)


def test_the_sampled_model_leads_on_to_control(plant):
    with pytest.raises(TypeError, match="sampled"):
        plant.pid()
    model = plant.sampled(0.002)
    controller, x = model.lqg(setpoint=1, disturbance=0.01), np.zeros(model.size)
    for _ in range(1500):
        x = model.A @ x + model.B @ (controller.update(model.C @ x) + 0.1)
    assert model.C @ x == pytest.approx(1, abs=0.01) and "assumed-noise" in str(model.info.notes)
    assert plant.sampled(0.002, input_std=0, sensor_std=0.1).innovation_covariance == pytest.approx(0.01)


@pytest.mark.parametrize("kind", ["process", "free"])
def test_a_model_comes_back_from_continuous_time_with_its_error_bars(rng, kind):
    if kind == "process":
        model = sf.process_model([[doubted(lagged(0.8, [15, 4], 3.5), rng)]], dt=2.0)
    else:
        truth = sf.Model([[0.8, 0.3], [-0.3, 0.8]], [1, 0], np.eye(2), dt=2.0)
        model = sf.fit(sf.systems.simulate(truth, rng.standard_normal(400), sensor=0.1), order=2, method="subspace")
        for mine, its in zip(model.to_continuous().modes(), model.modes(), strict=True):
            assert_allclose([mine.frequency_std, *mine.shape_std], [its.frequency_std, *its.shape_std], 1e-4, 1e-12)
    again = model.to_continuous().sampled(2.0)
    assert_allclose(again.step(20), model.step(20), atol=1e-10)
    assert_allclose(again.step_std(20), model.step_std(20), rtol=1e-4, atol=1e-10)
    assert_allclose(again.innovation_covariance * model.innovation_covariance.any(), model.innovation_covariance)


def test_a_physical_model_keeps_its_error_bars(example_logs):
    room = sf.read(example_logs / "room.csv", outputs="inside", inputs=["outside", "power"])
    model = sf.fit(room, structure=sf.GreyBox("inside' = ((outside - inside) / R + power) / C", {"R": 0.01, "C": 2e6}))
    assert model.to_continuous().frequency_response_std(0)[0, 0, 1] == pytest.approx(
        model.parameters["R"].std, rel=1e-3
    )
