import json
from pathlib import Path

import numpy as np
import pandas as pd
import physics
import pytest
from click.testing import CliRunner

import statefit as sf
from statefit.cli import main

FIT = "fit", "log.csv", "--equations", "motor.txt"
START = "--start", "R=10,L=0.1:0.01:5,K=3,J=0.1", "--fixed", "load=0.3"


@pytest.fixture(autouse=True)
def motor(tmp_path, monkeypatch, rng):
    monkeypatch.chdir(tmp_path)
    plant = physics.motor()
    data = plant.record(rng, physics.uneven(rng, 500, 0.1))[0]
    pd.DataFrame(np.c_[data.times, data.u, data.y], columns=["time", "V", *data.outputs]).to_csv("log.csv", index=False)
    Path("motor.txt").write_text(plant.text + "  # \u00b0 <b>", encoding="utf-8")
    return plant


def run(*arguments, status=0):
    result = CliRunner().invoke(main, arguments, catch_exceptions=False)
    assert result.exit_code == status, result.output
    return json.loads(result.stdout) if "--json" in arguments else result.output


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "cp1252"])
def test_the_columns_come_from_the_equations_and_the_stamps_are_used(motor, encoding):
    Path("motor.txt").write_text(Path("motor.txt").read_text(encoding="utf-8"), encoding=encoding, newline="\r\n")
    result = run(*FIT, *START, "--disturbed", "w", "--json")
    assert (result["outputs"], result["states"], result["notes"]) == (["current", "speed"], ["i", "w"], [])
    for name, found in result["parameters"].items():
        assert abs(found["value"] - motor.truth[name]) <= 4 * found["std"] and found["determined"]
    assert result["held_out"] == 150


def test_it_prints_saves_reports_and_compares():
    printed = run(*FIT, *START, "--out", "motor.json", "--report", "motor.html")
    page = Path("motor.html").read_text(encoding="utf-8")
    assert "constants" in printed and sf.load("motor.json").parameters["load"].value == 0.3
    assert "The equations and their constants" in page and "&lt;b&gt;" in page and "not fit clearly better" in page
    assert min(run("compare", "motor.json", "log.csv", "--json")["fit"].values()) > 80


@pytest.mark.parametrize(
    ("arguments", "status", "message"),
    [
        ((*FIT, "--start", "R=1,5"), 2, "'5' is not NAME=GUESS"),
        ((*FIT, "--start", "R=1", "--inputs", "V"), 2, "Line 1: 'K' is no state"),
        ((*FIT, "--start", "R=1"), 2, "With no guess in start, 'V', 'K'"),
        ((*FIT, *START, "--process"), 2, "goes with none"),
        ((*FIT, *START, "--report", "motor.txt"), 2, "would overwrite"),
        (("fit", "log.csv", "--outputs", "speed", "--start", "R=1"), 2, "go with --equations"),
        (("fit", "log.csv"), 2, "Missing option '--outputs'"),
    ],
)
def test_mistakes_are_named(arguments, status, message):
    assert message in run(*arguments, status=status)


def test_with_no_output_line_the_states_that_were_logged_are_the_outputs(example_logs):
    arguments = "fit", str(example_logs / "room.csv"), "--equations", "room.txt", "--start", "R=0.02,C=1e6"
    Path("room.txt").write_text("inside' = ((outside - inside) / R + power) / C")
    assert run(*arguments, "--json")["parameters"]["R"]["value"] == pytest.approx(0.01, rel=0.01)
    Path("room.txt").write_text("T' = ((outside - T) / R + power) / C")
    assert "no state is a column of room.csv" in run(*arguments, status=2)
