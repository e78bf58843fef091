import json

import numpy as np
import pandas as pd
import pytest
from click.testing import CliRunner

import statefit as sf
from statefit.cli import main


@pytest.fixture(autouse=True)
def _own_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def run(*words, status=0):
    result = CliRunner().invoke(main, list(map(str, words)))
    assert result.exit_code == status, result.output
    return result.output


def test_a_sweep_gives_json_and_a_model_that_must_be_sampled_for_tuning(example_logs):
    found = json.loads(run("response", example_logs / "sweep.csv", "--json", "--out", "plant.json"))
    assert found["order"] == 3 and found["modes"][0]["frequency"] == pytest.approx(40, rel=1e-3)
    assert "--dt" in run("tune", "plant.json", status=2)
    assert "--columns" in run("response", example_logs / "bump.csv", status=1)


def test_names_stay_text_in_the_report(example_logs, tmp_path):
    sweep = sf.read_response(example_logs / "sweep.csv")
    named = sf.FrequencyResponse(sweep.frequency, sweep.values, coherence=np.full(150, 0.9), outputs="<i>$x^$")
    sf.write_response_report("page.html", sf.fit_response(named), named)
    page = (tmp_path / "page.html").read_text(encoding="utf-8")
    assert "&lt;i&gt;" in page and "<i>" not in page and "The model follows" in page


def test_files_with_different_sensors_are_setups(example_logs):
    floors = pd.read_csv(example_logs / "floors.csv").rename(columns={"first": "=first"})
    floors[:2500].drop(columns="second").to_csv("low.csv", index=False)
    floors[2500:].drop(columns="=first").to_csv("high.csv", index=False)
    words = "modes", "low.csv", "high.csv", "--orders", 16, "--outputs"
    assert "3 physical modes" in run(*words, "=first,second,roof", "--shapes", "shapes.csv")
    shape = pd.read_csv("shapes.csv").query("mode == 1").set_index("output").shape_real
    assert shape[["'=first", "second", "roof"]].tolist() == pytest.approx([0.445, 0.802, 1], abs=0.05)
    assert "no column 'rof'" in run(*words, "=first,second,rof", status=1)
    assert "shares no sensor" in run(*words, "=first,second", status=1)
