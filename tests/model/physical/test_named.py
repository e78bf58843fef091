"""What a grey-box model says in the words of its equations, and all else that a model can do."""

import json
import pickle

import numpy as np
import physics
import pytest

import statefit as sf


@pytest.fixture(scope="module")
def motor():
    plant = physics.motor()
    plant.text += "\ntau = R * J / K^2"
    data, states = plant.record(np.random.default_rng(0), 0.1 * np.arange(500))
    return plant, data, states, plant.fit(data, {"load": sf.Parameter(0.3, fixed=True)})


def test_derived_quantities_carry_the_constants_errors(motor):
    found = motor[3].parameters
    R, _, K, J, _ = (found[name].value for name in motor[0].truth)
    gradient = R * J / K**2 * np.array([1 / R, 0, -2 / K, 1 / J, 0])
    assert list(found) == ["R", "L", "K", "J", "load", "tau"] and "R + L" not in found
    assert found["tau"].std == pytest.approx(np.sqrt(gradient @ found.covariance @ gradient))
    assert (found["2 * tau"].value, found["R - R"].std) == (pytest.approx(2 * R * J / K**2), 0)
    assert found["load"].std == 0 and found["load"].determined
    with pytest.raises(KeyError, match="no constant 'w'"):
        found["R * w"]


def test_the_table_prints(motor):
    model = motor[3]
    assert "fixed" in repr(model.parameters) and "sensor noise" in repr(model.parameters)
    assert "tau" in repr(model) and "<td" in model.parameters._repr_html_()
    assert all(abs(value) > 0.9 for *_, value in model.parameters.strong_correlations())


def test_states_keep_their_names_and_units(motor):
    _, data, states, model = motor
    smoothed = model.smooth(data)
    errors = (smoothed.mean - states) / np.sqrt(smoothed.covariance.diagonal(axis1=1, axis2=2))
    assert model.states == ("i", "w") and 0.7 < errors[:, 1].std() < 1.3 and abs(smoothed.mean - states).max() < 0.08


def test_error_bars_of_responses_follow_from_the_constants(motor):
    model = motor[3]
    assert model.gain_std[1, 0] == pytest.approx(model.parameters["1 / K"].std, rel=1e-6)
    drawn = [each.parameters["R"].value for each in model.sample(200)]
    assert np.std(drawn) == pytest.approx(model.parameters["R"].std, rel=0.2)


def test_the_continuous_form_is_the_equations(motor):
    plant, *_, model = motor
    rates = np.array(plant.matrices(**{name: model.parameters[name].value for name in plant.truth})[0])
    continuous = model.to_continuous()
    np.testing.assert_allclose(np.c_[continuous.A, continuous.B, continuous.drift], rates, atol=1e-12)


def test_a_simulation_starts_in_balance_or_from_the_named_states():
    plant = physics.room()
    model = plant.fit(plant.record(np.random.default_rng(0), np.arange(200.0), first=[20])[0])
    assert model.simulate(np.zeros(5)) == pytest.approx(20) and model.simulate(np.zeros(5), x0=[25])[0] == 25


def test_it_saves_and_loads_whole(motor, tmp_path):
    _, data, _, model = motor
    model.save(tmp_path / "motor.json")
    for again in sf.load(tmp_path / "motor.json"), pickle.loads(pickle.dumps(model)):
        assert repr(again) == repr(model) and again.equations == model.equations
        assert again.parameters["R / L"] == model.parameters["R / L"]
        np.testing.assert_array_equal(again.step_std(9), model.step_std(9))
        np.testing.assert_array_equal(again.smooth(data[::3]).mean, model.smooth(data[::3]).mean)


@pytest.mark.parametrize(("old", "new"), [("/ L", "/ open('made', 'w').fileno()"), ("/ L", "* L")])
def test_loading_runs_no_code_and_checks_the_text(motor, tmp_path, monkeypatch, old, new):
    monkeypatch.chdir(tmp_path)
    motor[3].save("motor.json")
    document = json.loads((tmp_path / "motor.json").read_text())
    document["physics"]["text"] = document["physics"]["text"].replace(old, new)
    (tmp_path / "motor.json").write_text(json.dumps(document))
    with pytest.raises(sf.DataError, match="damaged"):
        sf.load("motor.json")
    assert not (tmp_path / "made").exists()


def test_other_matrices_have_no_names(motor):
    for other in motor[3].reduce(1), motor[3].modal_form(), sf.Model(0.5, 1, 1):
        with pytest.raises(AttributeError, match="GreyBox"):
            _ = other.parameters
