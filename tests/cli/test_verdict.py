import json
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from browser import CHROMIUM, browser
from click.testing import CliRunner
from curved import SHAPE, curved, shape
from processes import column, lagged

import statefit as sf
from statefit.cli import main
from statefit.cli.scoring import same_form
from statefit.data.info import DisturbanceRow, Info, LoggedController

VALVE = "--outputs", "flow", "--inputs", "opening"


@pytest.fixture(autouse=True)
def _own_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def run(*arguments, status=0):
    result = CliRunner().invoke(main, list(map(str, arguments)), catch_exceptions=False)
    assert result.exit_code == status, result.output
    return json.loads(result.stdout) if "--json" in arguments and not status else result


def test_tune_gives_no_settings_for_swapped_columns_and_says_what_to_do(example_logs):
    swapped = "--outputs", "power", "--inputs", "temperature"
    result = run("tune", example_logs / "bump.csv", *swapped, "--json", "--c", "pi.h", status=1)
    assert not result.stdout and "right way round" in result.stderr and not Path("pi.h").exists()


def test_the_logged_controller_stands_beside_the_new_one_or_rejects_the_model():
    model = sf.process_model([[lagged(2, [10], 3)]], dt=1.0)
    for name, kc in ("calm.json", 0.2), ("wild.json", 20):
        model.replace(info=replace(model.info, controller=LoggedController(kc, 10, 0, "y1", "u1"))).save(name)
    result = run("tune", "calm.json", "--json", "--report", "t.html")
    assert (result["current"]["kc"], result["current"]["ti"]) == (0.2, 10)
    assert "those that the log shows" in Path("t.html").read_text("utf-8")
    assert run("tune", "calm.json", "--current", "kc=0.3", "--json")["current"]["kc"] == 0.3
    assert "would be unstable on it" in run("tune", "wild.json", status=1).stderr


def test_a_valves_staircase_gives_curves_a_held_out_score_and_a_schedule(example_logs):
    fitted = run("fit", example_logs / "valve.csv", *VALVE, "--out", "m.json", "--report", "r.html", "--json")
    assert fitted["curves"] == ["input"] and fitted["held_out"] and fitted["fit_with_curves"]["flow"] > 95
    assert 'id="curves"' in (page := Path("r.html").read_text("utf-8")) and "wanders" not in page
    tuned = run("tune", "m.json", "--json")
    assert tuned["verdict"]["uses"] == fitted["verdict"]["uses"]
    # An equal-percentage valve's gain is in proportion to its flow, so the right kc is in inverse proportion.
    products = [point["kc"] * 50 ** (point["inputs"]["opening"] / 100) for point in tuned["schedule"]]
    assert products == pytest.approx([tuned["kc"] * 50**0.9] * 7, rel=0.03)


def test_curves_and_disturbances_can_be_turned_off(example_logs, monkeypatch):
    asked = []
    model = sf.Model(0.9, 0.1, 1, dt=5.0, outputs="flow", inputs="opening")
    monkeypatch.setattr(sf, "fit", lambda _, **options: asked.append(options) or model)
    for command in "fit", "tune":
        run(command, example_logs / "valve.csv", *VALVE, "--no-curves", "--no-disturbances")
    assert [(options["curves"], options["disturbances"]) for options in asked] == [(False, False)] * 3
    model.save("m.json")
    assert "is a model" in run("tune", "m.json", "--no-curves", status=2).stderr


def test_the_trial_fit_is_asked_for_the_form_of_the_saved_model():
    form = same_form(sf.process_model([[lagged(2, [10, 4], 3, zeros=[2]), None]]))
    assert vars(form["structure"]) == vars(sf.Process(2, [[True, False]], 1, False)) and not form["curves"]
    assert same_form(column())["structure"].lags is None
    assert same_form(sf.Model(np.diag([0.5, 0.2]), [1, 1], [1, 1]))["order"] == 2
    assert not same_form(sf.Model(1, None, 1, info=Info(disturbances=(DisturbanceRow("trend", "y1", 1.0),))))


def test_step_coefficients_are_written_until_they_settle(example_logs):
    run(
        "fit",
        example_logs / "tank.csv",
        "--outputs",
        "level",
        "--inputs",
        "valve",
        "--hold-out",
        "0",
        "--steps",
        "s.csv",
    )
    steps = pd.read_csv("s.csv")
    time = np.maximum(steps["time (s)"] - 12, 0)
    exact = 1.5 * (1 - (120 * np.exp(-time / 120) - 15 * np.exp(-time / 15)) / 105)
    assert steps["step of level from valve"].tolist() == pytest.approx(exact.tolist(), abs=0.02) and time.max() > 500
    assert (
        "needs --inputs"
        in run("fit", example_logs / "tank.csv", "--outputs", "level", "--steps", "s.csv", status=2).stderr
    )


def test_simulate_runs_the_curves():
    curved(valve=SHAPE).save("m.json")
    pd.DataFrame({"u1": np.repeat([0.2, 0.9], 300)}).to_csv("u.csv", index=False)
    for flags, level in ((), 5 + 2 * shape(0.9)), (("--no-curves",), 6.8):
        assert run("simulate", "m.json", "u.csv", "--json", *flags)["outputs"]["y1"][-1] == pytest.approx(
            level, abs=1e-3
        )


@pytest.mark.skipif(not CHROMIUM, reason="Chromium is not installed")
def test_the_page_with_a_schedule_fits_a_phone_and_keeps_names_as_text():
    curved(valve=SHAPE, inputs=2).replace(inputs=["<i>a", "$b^$"]).save("m.json")
    run("tune", "m.json", "--kind", "PID", "--report", "t.html")
    with browser() as page:
        page.open(Path("t.html").resolve(), 360)
        assert page.value("document.documentElement.scrollWidth") <= 360
        assert page.value("document.querySelectorAll('#schedule tbody tr').length") == 7
        assert page.value("document.querySelector('#curves img').naturalWidth") > 0
        assert page.value("document.querySelectorAll('i').length") == 0
