import json
import os
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
from click.testing import CliRunner
from numpy.testing import assert_allclose

import statefit as sf
from statefit.cli import main

TRUTH = sf.Model([[0.8]], [[1.0]], [[0.4]], dt=0.5, outputs="level", inputs="valve")
COLUMNS = "--outputs", "level", "--inputs", "valve"


@pytest.fixture(autouse=True)
def _in_scratch(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def write_log(name, u, rng, noise=0.02):
    level = TRUTH.simulate(u)[:, 0] + noise * rng.normal(size=len(u))
    frame = pd.DataFrame({"time": 0.5 * np.arange(len(u)), "valve": u, "level": level})
    frame.to_csv(name, index=False)
    return frame


@pytest.fixture
def log(rng):
    TRUTH.save("truth.json")
    return write_log("log.csv", rng.normal(size=600), rng)


def run(*arguments, status=0):
    result = CliRunner().invoke(main, arguments, catch_exceptions=False)
    assert result.exit_code == status, result.output
    return json.loads(result.stdout) if "--json" in arguments else result.output


def test_fit_saves_a_model_of_all_rows_and_scores_on_held_out_ones(log):
    log.drop([100, 101]).to_csv("log.csv", index=False)
    result = run("fit", "log.csv", *COLUMNS, "--out", "model.json", "--json")
    assert (result["order"], result["dt"], result["samples"], result["held_out"]) == (1, 0.5, 598, 180)
    assert_allclose(result["poles"], [[0.8, 0]], atol=0.01)
    assert 95 < result["fit"]["level"] < 98 and result["horizon"] is None
    assert [note["code"] for note in result["notes"]].count("dropped-rows") == 1
    assert sf.load("model.json").info.samples == 600


def test_the_score_shows_a_plant_that_changed(log):
    log.loc[420:, "level"] *= 2
    log.to_csv("log.csv", index=False)
    assert run("fit", "log.csv", *COLUMNS, "--order", "1", "--json")["fit"]["level"] < 55


def test_text_and_report_for_several_files(log, rng):
    write_log("other.csv", rng.normal(size=300), rng)
    text = run("fit", "log.csv", "other.csv", *COLUMNS, "--report", "report.html")
    assert "900 rows of 2 files" in text and "last 30% of the rows were held out" in text
    assert os.path.getsize("report.html") > 10_000


@pytest.mark.parametrize(
    ("u", "words"),
    [
        (np.repeat([0.0, 1], [20, 280]), "Nothing was held out, as no part"),
        (np.r_[np.tile(np.repeat([1.0, -1], 10), 15), np.zeros(150)], "middle 30%"),
        (np.sign(np.sin(np.arange(70.0) ** 2)), "too short"),
    ],
)
def test_records_with_no_tail_to_spare(rng, u, words):
    write_log("log.csv", u, rng)
    assert words in run("fit", "log.csv", *COLUMNS, "--order", "1")


def test_options_reach_the_fit(log, monkeypatch):
    calls = []
    monkeypatch.setattr(sf, "fit", lambda data, **options: calls.append(options) or TRUTH)
    options = "--order 3 --method moments --set horizon=4 --set stabiliser=none --set average=true --stable"
    options += " --focus simulation --feedthrough no --integrators 1 --delay 2,0 --hold-out 0 --u-before 0,2.5"
    run("fit", "log.csv", *COLUMNS, *options.split())
    expected = {"order": 3, "method": sf.Moments(4, stabiliser="none", average=True), "stable": True}
    expected |= {"u_before": [0, 2.5], "initial": "auto"}
    assert calls == [
        expected
        | {
            "curves": True,
            "disturbances": True,
            "sift": True,
            "focus": "simulation",
            "feedthrough": False,
            "integrators": 1,
            "delay": [2, 0],
        }
    ]


@pytest.mark.parametrize(
    ("extra", "status", "words"),
    [
        ("--inputs valv", 1, "Did you mean 'valve'"),
        ("--order 400", 2, "limit"),
        ("--method momnts", 2, "Did you mean 'moments'"),
        ("--method moments --set horizn=2", 2, "Did you mean 'horizon'"),
        ("--delay x", 2, "whole samples"),
        ("--dt nan", 2, "dt must be"),
        ("--out model.txt", 2, ".json or .mat"),
        ("--out nowhere/model.json", 2, "no folder"),
        ("--out a.json --report a.json", 2, "overwrite"),
        ("log.csv", 2, "twice"),
    ],
)
def test_exit_status_and_message(log, extra, status, words):
    assert words in run("fit", "log.csv", "--outputs", "level", *extra.split(), status=status)


@pytest.mark.parametrize("link", [os.link, os.symlink])
def test_no_input_is_overwritten(log, link):
    link("log.csv", "alias.csv")
    for arguments in (
        ("fit", "log.csv", *COLUMNS, "--report", "alias.csv"),
        ("compare", "truth.json", "log.csv", "--out", "./truth.json"),
        ("simulate", "truth.json", "log.csv", "--out", "alias.csv"),
    ):
        assert "would overwrite an input file" in run(*arguments, status=2)


def test_an_interrupt_is_clean(log, monkeypatch):
    def interrupted(*_, **__):
        raise KeyboardInterrupt

    monkeypatch.setattr(sf, "fit", interrupted)
    assert run("fit", "log.csv", *COLUMNS, "--out", "model.json", status=130).strip() == "Interrupted."
    assert not os.path.exists("model.json")


def test_compare(log):
    result = run("compare", "truth.json", "log.csv", "--out", "both.csv", "--json")
    assert result["fit"]["level"] == pytest.approx(100 * (1 - 0.02 / log.level.std()), abs=0.3)
    both = pd.read_csv("both.csv")
    assert_allclose(both["level, simulation"], both["level"], atol=0.1)
    assert "3-step prediction" in run("compare", "truth.json", "log.csv", "--horizon", "3")
    log.assign(time=log.time * 2).to_csv("slow.csv", index=False)
    assert "sampled every 1 s" in run("compare", "truth.json", "slow.csv", status=1)


def test_simulate(log):
    log[["valve"]].to_csv("plan.csv", index=False)
    run("simulate", "truth.json", "plan.csv", "--out", "out.csv")
    assert_allclose(pd.read_csv("out.csv"), np.c_[log.time, TRUTH.simulate(log.valve)], atol=1e-10)
    assert run("simulate", "truth.json", "plan.csv").startswith("time (s),level\n0,0\n")


def test_names_stay_text(log):
    name = "=cmd|x\x1b[2J"
    TRUTH.replace(outputs=name).save("odd.json")
    log.rename(columns={"level": name}).to_csv("log.csv", index=False)
    for arguments in (("simulate", "odd.json"), ("compare", "odd.json"), ("inspect",)):
        assert "x\\x1b[2J" in run(*arguments, "log.csv")
    assert ",'=cmd" in run("simulate", "odd.json", "log.csv")


def test_inspect(log):
    log.loc[200:239, "level"] = log.level[200]
    log = log.assign(valve=log.valve.clip(upper=1), tone=np.sin(log.time), state="ok", odd=["1.2.3", *[1] * 599])
    log.drop(range(590, 595)).to_csv("log.csv", index=False)
    result = run("inspect", "log.csv", "--json")
    assert (result["samples"], result["dt"], result["gaps"]) == (595, 0.5, [[590, 595]])
    time, valve, level, tone, state, odd = result["columns"]
    assert [column["kind"] for column in (time, state, odd)] == ["time", "text", "unreadable"]
    assert (level["frozen"], level["saturated"], valve["frozen"]) == ([[200, 240]], [], [])
    assert sum(stop - start for start, stop in valve["saturated"]) == (log.valve == 1).drop(range(590, 595)).sum()
    assert tone["excitation"].startswith("weak") and not valve["excitation"].startswith("weak")
    assert "level: frozen at" in run("inspect", "log.csv", *COLUMNS)


def test_help_loads_no_numerical_library():
    code = "import sys, statefit.cli; print({'numpy', 'pandas', 'rich'} & sys.modules.keys())"
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "set()"
    assert "Examples" in subprocess.check_output([sys.executable, "-m", "statefit", "fit", "-h"], text=True)


def test_the_hair_dryer(public_data):
    result = run("fit", str(public_data / "files" / "dryer.dat"), "--inputs", "0", "--outputs", "1", "--json")
    assert result["fit"]["column 1"] > 84


def test_a_stream_hands_every_row_to_the_summary_and_holds_the_last_out(rng, monkeypatch):
    fitted = []

    class Recorder:
        def __init__(self, outputs, inputs):
            assert (outputs, inputs) == (1, 1)
            self.experiments = []

        def new_experiment(self):
            self.experiments.append([])

        def update(self, data):
            self.experiments[-1].extend(data.y[:, 0])

    monkeypatch.setattr("statefit.io.read.CHUNK_ROWS", 500)
    monkeypatch.setitem(vars(sf), "Summary", Recorder)
    monkeypatch.setattr(sf, "fit", lambda summary, **_: fitted.append(summary.experiments) or TRUTH)
    logs = [write_log(name, rng.normal(size=3000), rng) for name in ("a.csv", "b.csv")]
    result = run("fit", "a.csv", "b.csv", *COLUMNS, "--stream", "--json")
    assert_allclose(fitted[0], [log.level for log in logs], atol=1e-12)
    assert result["samples"] == 6000 and sum(map(len, fitted[1])) == 6000 - result["held_out"]
    assert 250 <= result["held_out"] < 1500 and result["fit"]["level"] > 95


def test_a_short_stream_is_fitted_in_memory(log):
    assert run("fit", "log.csv", *COLUMNS, "--stream", "--json") == run("fit", "log.csv", *COLUMNS, "--json")


def test_a_streamed_fit_finds_the_plant_across_gaps(rng, monkeypatch):
    monkeypatch.setattr("statefit.io.read.CHUNK_ROWS", 1000)
    write_log("log.csv", rng.normal(size=8000), rng).drop(range(3000, 3010)).to_csv("log.csv", index=False)
    result = run("fit", "log.csv", *COLUMNS, "--stream", "--out", "model.json", "--json")
    assert_allclose(sf.load("model.json").markov(20), TRUTH.markov(20), atol=0.005)
    assert (result["samples"], result["dt"]) == (7990, 0.5) and result["fit"]["level"] > 95
    assert "dropped-rows" in [note["code"] for note in result["notes"]]


def test_an_error_code_does_not_swamp_a_streams_score(rng, monkeypatch):
    monkeypatch.setattr("statefit.io.read.CHUNK_ROWS", 2000)
    log = write_log("log.csv", rng.normal(size=12_000), rng)
    log.loc[11_900, "level"] = -9999
    log.to_csv("log.csv", index=False)
    assert run("fit", "log.csv", *COLUMNS, "--stream", "--json")["fit"]["level"] > 95


def test_compare_tells_of_error_codes(log):
    run("fit", "log.csv", *COLUMNS, "--out", "clean.json")
    assert not run("compare", "clean.json", "log.csv", "--json")["notes"]
    log.loc[300, "level"] = -9999
    log.to_csv("log.csv", index=False)
    assert "Without 1 spike, the fit is level 9" in run("compare", "clean.json", "log.csv")
    run("fit", "log.csv", *COLUMNS, "--out", "spiky.json")
    assert run("compare", "spiky.json", "log.csv", "--json")["fit"]["level"] > 95


def test_units_that_differ_are_noted(log):
    for name, (level, valve) in {"a.csv": ("m", "%"), "b.csv": ("cm", "V")}.items():
        log.rename(columns={"level": f"level ({level})", "valve": f"valve ({valve})"}).to_csv(name, index=False)
    assert "units" not in run("fit", "a.csv", "log.csv", *COLUMNS, "--out", "model.json")
    for call in ("fit", "a.csv", "b.csv", *COLUMNS), ("compare", "model.json", "b.csv"):
        assert "'level' is in cm in b.csv" in run(*call)
    assert "'valve' is in V in b.csv" in run("simulate", "model.json", "b.csv")


@pytest.mark.parametrize("command", ["compare", "simulate"])
def test_csv_does_not_pose_as_a_workbook(log, command):
    assert "End its name in .csv" in run(command, "truth.json", "log.csv", "--out", "levels.xlsx", status=2)


def test_inspect_shows_signals_with_stamps_of_their_own(log):
    fast, slow = (pd.date_range("2024-01-01", periods=len(log), freq=step) for step in ("1s", "2s"))
    pd.DataFrame({"valve time": fast, "valve": log.valve, "level time": slow, "level": log.level}).to_csv("log.csv")
    assert run("inspect", "log.csv", "--json")["dt"] == 1


def test_a_report_does_not_pass_training_data_off_as_new(log, rng, tmp_path):
    write_log("other.csv", rng.normal(size=len(log)), rng)
    run("fit", "log.csv", *COLUMNS, "--out", "model.json")
    for name, words in ("log.csv", "model was fitted to"), ("other.csv", "model was not fitted to"):
        run("compare", "model.json", name, "--report", "report.html")
        assert words in (tmp_path / "report.html").read_text()
