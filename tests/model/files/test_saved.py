import json
import shutil
import subprocess
from dataclasses import asdict, fields, replace
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.io import loadmat, savemat
from uncertain import random_model, uncertain

import statefit as sf
from statefit.basics.document import to_array
from statefit.data.info import Info, Lazy, Note, OrderRow, Score

INFO = Info(
    method="auto",
    notes=(Note("outliers", 'Two "spikes" in °C.', True),),
    samples=np.int64(900),
    focus="simulation",
    horizon=40,
    lags=12,
    lack_of_fit=np.inf,
    tails=np.float64(3.3),
    outliers=((np.int64(5), "T °C"),),
    orders=(OrderRow(1, 0.1, np.inf), OrderRow(2, 1 / 3, 0.0)),
    history=(2.0, -np.inf),
    scoring=Lazy.of(Score((91.5, np.nan), 10)),
)


@pytest.fixture
def model(rng):
    names = {"outputs": ["T °C", "x.y"], "inputs": ["a", "b's"], "units": {"a": "µV"}}
    point = {"u0": [1, 2], "y0": [3, 1e-300], "drift": [0, 0.1, 0, 0]}
    return uncertain(random_model(rng, dt=0.1, delay=[3, 0], info=INFO, **names, **point), rng)


def reloaded(model, path):
    model.save(path)
    return sf.load(path)


def assert_same(loaded, model, but):
    assert type(loaded) is sf.Model
    for name in {field.name for field in fields(model.parts)} - but:
        assert_array_equal(getattr(loaded.parts, name), getattr(model.parts, name), name, strict=True)


def test_json_keeps_everything_exactly_and_is_strict(model, tmp_path):
    loaded = reloaded(model, tmp_path / "m.json")
    assert_same(loaded, model, {"info", "uncertainty"})
    assert loaded.info == INFO and str(loaded) == str(model)
    np.testing.assert_equal(asdict(loaded.info.score), asdict(INFO.score))
    assert_array_equal(loaded.sample(1)[0].A, model.sample(1)[0].A)
    json.loads((tmp_path / "m.json").read_text(), parse_constant=pytest.fail)


@pytest.mark.parametrize("sizes", [(3, 2, 1, complex), (3, 2, 0), (0, 1, 2), (1, 1, 1)])
def test_odd_models_round_trip(rng, tmp_path, sizes):
    model = uncertain(random_model(rng, *sizes), rng)
    for variant in (model, model.replace(process_covariance=1, sensor_covariance=2, uncertainty=None)):
        assert_same(reloaded(variant, tmp_path / "m.json"), variant, {"uncertainty"})
    assert_array_equal(reloaded(model, tmp_path / "m.json").markov_std(4), model.markov_std(4))
    assert_array_equal(reloaded(model, tmp_path / "m.mat").markov(4), model.markov(4))


def test_a_file_of_format_1_still_opens():
    model = sf.load(Path(__file__).with_name("model_format_1.json"))
    assert_allclose(model.markov(4).ravel(), [0, 0, 0, 0.5], atol=0.01)
    assert 0 < model.markov_std(4)[3].item() < 0.01
    assert (model.dt, model.outputs, model.units["level"]) == (0.5, ("level",), "cm")
    assert model.info.samples == 2000 and model.info.score.fit[0] > 80


def test_a_file_of_format_1_loses_nothing_when_it_is_saved_again(tmp_path):
    old = Path(__file__).with_name("damaged_log_format_1.json")
    sf.load(old).save(tmp_path / "m.json")
    before, after = (json.loads(path.read_text()) for path in (old, tmp_path / "m.json"))
    info, spread = before.pop("info"), before.pop("uncertainty")
    assert info["notes"] and info["outliers"] and info["orders"] and info.items() <= after["info"].items()
    assert (before | {"version": 3}).items() <= after.items()
    for name in spread:
        assert_array_equal(to_array(after["uncertainty"][name]), to_array(spread[name]))


@pytest.mark.parametrize("name", ["model", "disturbed", "equations"])
def test_a_file_of_format_2_loses_nothing_when_it_is_saved_again(tmp_path, name):
    def holds(new, old):
        if isinstance(old, dict):
            return all(holds(new[key], value) for key, value in old.items() if key != "version")
        if isinstance(old, list):
            return len(new) == len(old) and all(map(holds, new, old))
        return new == old

    model = sf.load(old := Path(__file__).with_name(f"{name}_format_2.json"))
    model.save(tmp_path / "m.json")
    assert holds(*(json.loads(path.read_text()) for path in (tmp_path / "m.json", old)))
    assert model.curves is None and not model.verdict().rejects_control


def test_a_file_of_format_3_keeps_its_curves_and_its_verdict():
    model = sf.load(Path(__file__).with_name("valve_format_3.json"))
    flow = 100 * 50 ** (np.array([40, 80]) / 100 - 1)
    assert model.curves.simulate(np.repeat([40, 80], 150))[[0, -1], 0] == pytest.approx(flow, abs=0.1)
    assert model.curves.at(80).gain.item() == pytest.approx(flow[1] * np.log(50) / 100, rel=0.01)
    assert model.verdict().level == 2 and "98.9% with its curves" in model.verdict().uses[0].reason


@pytest.mark.parametrize(
    "damage", [('"used": [0]', '"used": [4]'), ('"bends"', '"bend"'), ('"white": [', '"white": [1, ')]
)
def test_damaged_curves_and_checks_get_a_clear_error(tmp_path, damage):
    (tmp_path / "m.json").write_text(Path(__file__).with_name("valve_format_3.json").read_text().replace(*damage))
    with pytest.raises(sf.DataError, match="damaged"):
        sf.load(tmp_path / "m.json")


def test_a_mat_file_of_the_first_release_still_opens():
    model, exact = (sf.load(Path(__file__).with_name(f"damaged_log_format_1.{ending}")) for ending in ("mat", "json"))
    assert_same(model, exact, {"info", "uncertainty"})
    assert (model.order, *model.delay, *model.outputs) == (2, 3, 0, "T °C", "b")


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (lambda text: text[:300], "cut short"),
        (lambda text: "[1, 2]", "not a statefit model"),
        (lambda text: text.replace('"version": 3', '"version": 4'), "Upgrade"),
        (lambda text: text.replace('"B":', '"b":'), "damaged: it has no 'B'"),
        (lambda text: text.replace('"A": [[', '"A": [[1, '), "damaged"),
        (lambda text: text.replace('"dt": 0.1', '"dt": "fast"'), "damaged: dt"),
        (lambda text: text[:-200] + text[-200:-100].swapcase() + text[-100:], "damaged"),
    ],
)
def test_a_bad_file_gets_a_clear_error(model, tmp_path, damage, message):
    model.save(path := tmp_path / "m.json")
    path.write_text(damage(path.read_text()))
    with pytest.raises(sf.DataError, match=message):
        sf.load(path)


def test_only_known_formats_are_written(model, tmp_path):
    with pytest.raises(ValueError, match=r"\.json or \.mat"):
        model.save(tmp_path / "m.csv")
    assert not list(tmp_path.iterdir())


def test_mat_keeps_all_but_the_error_bars(model, tmp_path):
    model = model.replace(info=replace(INFO, notes=()), dt=None)
    assert_same(reloaded(model, path := tmp_path / "m.mat"), model, {"info", "uncertainty"})
    saved = {name: value for name, value in loadmat(path).items() if name[0] != "_"}
    assert saved["Ts"] == -1
    saved["A"][5, 5] = 0.5
    savemat(path, saved)
    assert sf.load(path).order == 7
    savemat(path, saved | {"Ts": 0})
    with pytest.raises(sf.DataError, match="continuous"):
        sf.load(path)
    savemat(path, {"A": 1})
    with pytest.raises(sf.DataError, match="no variable B"):
        sf.load(path)
    path.write_text("not a mat file")
    with pytest.raises(sf.DataError, match="can be read"):
        sf.load(path)


@pytest.mark.skipif(not shutil.which("octave-cli"), reason="Octave is not installed")
def test_octave_gives_the_same_responses(model, rng, tmp_path):
    u, smooth = rng.standard_normal((40, 2)), sf.Model(0.8, 1, 2, dt=0.5, delay=2).to_continuous()
    model.save(tmp_path / "m.mat")
    smooth.save(tmp_path / "c.mat")
    savemat(tmp_path / "u.mat", {"u": u})
    script = """
        try pkg load control; catch exit(77); end
        load m.mat; load u.mat;
        plant = ss(A, B, C, D, Ts, 'InputName', InputName, 'OutputName', OutputName);
        y = lsim(plant, u - u0') + y0'; step = plant.Ts; name = double(plant.OutputName{1});
        load c.mat; g = freqresp(ss(A, B, C, D), 2 * pi * 0.3) * exp(-2i * pi * 0.3 * InputDelay);
        save -v7 out.mat y step name g
    """
    run = subprocess.run(["octave-cli", "--norc", "--eval", script], cwd=tmp_path, capture_output=True, timeout=60)
    if run.returncode == 77:
        pytest.skip("Octave's control package is not installed")
    assert run.returncode == 0, run.stderr
    out = loadmat(tmp_path / "out.mat", squeeze_me=True)
    assert_allclose(out["y"], model.replace(drift=0).simulate(u), atol=1e-10)
    assert_allclose(out["g"], smooth.frequency_response(0.3).item())
    assert out["step"] == 0.1 and bytes(out["name"].astype(np.uint8)).decode() == "T °C"


def test_an_absurd_dead_time_is_refused(tmp_path):
    sf.Model(0.9, 0.1, 1).save(path := tmp_path / "m.json")
    path.write_text(json.dumps(json.loads(path.read_text()) | {"delay": [10**12]}))
    with pytest.raises(sf.DataError, match="delay of"):
        sf.load(path)
    long = sf.Model(0.9, 0.1, 1, delay=10**6)
    assert long.gain.item() == pytest.approx(1) and "1,000,000 samples" in str(long)
    with pytest.raises(ValueError, match="past the limit"):
        long.to_scipy()


def test_a_large_uncertainty_takes_no_more_room_than_its_covariance(rng, tmp_path):
    model = uncertain(random_model(rng, 12, 4, 4), rng, directions=250)
    loaded, count = reloaded(model, tmp_path / "m.json"), 16 * 12
    assert (tmp_path / "m.json").stat().st_size < count * (count + 1) / 2 * 8 * 4 / 3
    assert_allclose(loaded.step_std(20), model.step_std(20), rtol=1e-10)


@pytest.mark.parametrize("name", ["m.json", "m.mat"])
def test_a_full_disk_names_the_file_and_leaves_it_as_it_was(model, tmp_path, monkeypatch, name):
    def full(_):
        raise OSError(28, "No space left on device")

    (tmp_path / name).write_text("before")
    monkeypatch.setattr("os.fsync", full)
    with pytest.raises(OSError, match=f"{name}: No space left"):
        model.save(tmp_path / name)
    assert [path.read_text() for path in tmp_path.iterdir()] == ["before"]


def test_a_file_of_format_2_still_opens():
    model = sf.load(Path(__file__).with_name("model_format_2.json"))
    path = model.path(1, 0)
    assert (path.gain, *path.time_constants, path.dead_time) == pytest.approx((6.6, 22, 7, 14.3))
    assert (len(model.rivals), model.size) == (1, 4 + 4 + 12) and 0 < model.poles_std.max() < 0.1
