import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from browser import CHROMIUM, browser
from click.testing import CliRunner
from processes import column, doubted, lagged
from scipy.io import savemat

import statefit as sf
from statefit.cli import main

HEATER = sf.process_model([[lagged(0.8, [150], 14.5)]], dt=2.0, y0=22, outputs="T", inputs="Q")
COLUMNS = "--outputs", "T", "--inputs", "Q"


@pytest.fixture(autouse=True)
def bump(tmp_path, monkeypatch, rng):
    """A log that begins at the step."""
    monkeypatch.chdir(tmp_path)
    u = np.full(400, 50.0)
    frame = pd.DataFrame(
        {"time": 2.0 * np.arange(400), "Q": u, "T": HEATER.simulate(u)[:, 0] + rng.normal(0, 0.1, 400)}
    )
    frame.to_csv("bump.csv", index=False)
    return frame


def run(*arguments, status=0):
    result = CliRunner().invoke(main, arguments, catch_exceptions=False)
    assert result.exit_code == status, result.output
    return json.loads(result.stdout) if "--json" in arguments else result.output


def test_fit_gives_the_path_of_a_bump_and_holds_none_of_it_out():
    result = run("fit", "bump.csv", *COLUMNS, "--process", "--lags", "1", "--u-before", "0", "--json")
    (path,) = result["paths"]
    assert (path["gain"], *path["time_constants"], path["dead_time"]) == pytest.approx((0.8, 150, 14.5), rel=0.03)
    assert result["held_out"] == 0 and result["fit"]["T"] > 95


def test_a_start_at_rest_is_not_claimed_for_the_rows_after_those_held_out(rng):
    u = np.repeat([0, 50.0, 20, 60, 10, 40], [20, 100, 100, 100, 30, 350])
    y = HEATER.simulate(u)[:, 0] + rng.normal(0, 0.1, 700)
    pd.DataFrame({"Q": u, "T": y}).to_csv("steps.csv", index=False)
    result = run("fit", "steps.csv", *COLUMNS, "--lags", "1", "--initial", "rest", "--json")
    assert result["held_out"] == 210 and result["fit"]["T"] > 95


def test_tune_goes_from_a_log_to_settings_and_a_page(bump):
    result = run("tune", "bump.csv", *COLUMNS, "--u-before", "0", "--out", "m.json", "--report", "t.html", "--json")
    truth, page = HEATER.pid(), Path("t.html").read_text(encoding="utf-8")
    assert (result["kc"], result["ti"]) == pytest.approx((truth.kc, truth.ti), rel=0.1)
    assert result["doubt"]["low"] < 1.6 < result["doubt"]["high"] and result["fit"]["T"] > 95
    assert all(f'id="{part}"' in page for part in ("settings", "loop", "margins", "path", "fit"))
    assert run("tune", "m.json", "bump.csv", "--json")["kc"] == result["kc"]
    savemat("log.mat", {name: bump[name].to_numpy() for name in bump})
    assert "phase margin" in run("tune", "log.mat", *COLUMNS, "--u-before", "0", "--lags", "1")


@pytest.mark.parametrize("name", ["m.json", "m.mat"])
def test_tune_takes_a_pair_of_a_saved_model(name):
    column().save(name)
    result = run("tune", name, "--outputs", "y2", "--inputs", "1", "--kind", "pid", "--sensitivity", "1.4", "--json")
    expected = column().pid("PID", 1.4, output=1, input=1)
    assert (result["kc"], result["td"]) == pytest.approx((expected.kc, expected.td), rel=0.05) and result["kc"] < 0
    assert result["path"]["dead_time"] == pytest.approx(6.5, abs=0.01) and result["doubt"] is None


def test_tune_judges_the_settings_in_use_and_writes_a_header():
    HEATER.save("m.json")
    result = run("tune", "m.json", "--current", "Kc=2, ti=250", "--c", "pi.h", "--limits", "-5", "75", "--json")
    assert result["current"]["sensitivity"] == HEATER.loop(2, 250).sensitivity < result["sensitivity"]
    assert "low = -5.0e+00f, high = 7.5e+01f" in Path("pi.h").read_text()
    summed = run("tune", "m.json", "--current", "kc=2,ti=250").splitlines()[-1].split()[-2]
    assert float(summed) == pytest.approx(250 / 2, rel=0.02)
    assert "wrong sign" in run("tune", "m.json", "--current", "kc=-2,ti=250")
    sf.write_tuning("t.html", HEATER, HEATER.loop(90, 20), current=HEATER.loop(2))
    page = Path("t.html").read_text(encoding="utf-8")
    assert 'id="verdict" class="no"' in page and 'id="current"' in page and 'id="loop"' not in page


def test_the_page_refuses_settings_that_plausible_plants_would_not_bear(rng):
    rivals = [(0.2, sf.process_model([[lagged(2, [10], 40)]]))]
    model = sf.process_model([[doubted(lagged(2, [10], 3), rng)]], outputs="<i>y", rivals=rivals)
    with pytest.warns(sf.FitWarning, match="cannot be trusted"):
        sf.write_tuning("t.html", model, model.pid())
    page = Path("t.html").read_text(encoding="utf-8")
    assert 'id="verdict" class="no"' in page and "would be unstable" in page and "<i>" not in page


@pytest.mark.skipif(not CHROMIUM, reason="Chromium is not installed")
def test_the_page_stands_alone_and_fits_a_phone(rng):
    column(rng).save("m.json")
    run("tune", "m.json", "--kind", "PID", "--report", "t.html")
    path = Path("t.html").resolve()
    with browser() as page:
        assert [address for address in page.open(path, 360) if not address.startswith("data:")] == [path.as_uri()]
        assert page.value("document.documentElement.scrollWidth") <= 360
        assert page.value("[...document.images].filter(image => image.naturalWidth > 0).length") == 4


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["bump.csv"], "Name the columns"),
        (["bump.csv", *COLUMNS, "--u-before", "zero"], "not a number"),
        (["m.json", "--current", "kp=1"], "should be like kc="),
        (["m.json", "--current", "kc=1,ti=0"], "ti must be positive"),
        (["m.json", "--c", "2.h"], "start with a letter"),
        (["m.json", "--setpoint", "3"], "--c FILE.h"),
        (["m.json", "--lags", "1"], "is a model"),
        (["m.json", "--sensitivity", "0.5"], "at least 1.05"),
        (["m.json", "--inputs", "u2"], "no lasting effect"),
        (["m.json", "--outputs", "y"], "no output 'y'"),
        (["m.json", "--report", "m.json"], "would overwrite"),
    ],
)
def test_a_bad_call_says_what_to_do(arguments, message):
    column().save("m.json")
    assert message in run("tune", *arguments, status=2)


def test_a_log_that_begins_at_the_step_is_told_of_u_before():
    printed = run("tune", "bump.csv", *COLUMNS, status=1)
    assert printed.count("--u-before") == 1 and "another pair" not in printed and "Note, " in printed
