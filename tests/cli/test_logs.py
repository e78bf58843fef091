"""Routine logs at the command line and in plots: the choice of rows, `inspect`, and dates."""

import json

import numpy as np
import pandas as pd
import pytest
from click.testing import CliRunner
from numpy.testing import assert_array_equal

import statefit as sf
from statefit.cli import main
from statefit.io.choice import ChosenLog, parsed
from statefit.io.read import open_table

ROWS = np.arange(600)
TABLE = pd.DataFrame(
    {
        "time": pd.date_range("2024-03-14 22:00", periods=600, freq="min"),
        "Loop mode": np.where(ROWS // 100 % 2, "MAN", "AUTO"),
        "pump": np.where(ROWS < 450, "on", "off"),
        "PV": ROWS * 1.0,
        "OP": ROWS % 7 * 1.0,
    }
)


def run(*arguments):
    result = CliRunner().invoke(main, list(map(str, arguments)), catch_exceptions=False)
    assert result.exit_code == 0, result.output
    return json.loads(result.stdout) if "--json" in arguments else result.output


def chosen(path, where=None, start=None, stop=None, streamed=False):
    names = [one.name for group in parsed(where) for one in group] if where else []
    table = open_table(path, ["PV", "OP", *names], streamed=streamed)
    return ChosenLog(table, ["PV"], ["OP"], where=where, start=start, stop=stop)


@pytest.fixture
def file(tmp_path):
    TABLE.to_csv(tmp_path / "log.csv", index=False)
    return tmp_path / "log.csv"


@pytest.mark.parametrize(
    ("choice", "mask"),
    [
        ({"where": "Loop mode == auto"}, ROWS // 100 % 2 == 0),
        ({"where": "'Loop mode'!='AUTO' and PV<=349.5"}, (ROWS // 100 % 2 == 1) & (ROWS < 350)),
        ({"where": "PV < 50 or pump = off and OP > 1 or PV < 50"}, (ROWS < 50) | ((ROWS >= 450) & (ROWS % 7 > 1))),
        ({"start": "2024-03-15"}, ROWS >= 120),
        ({"stop": "2024-03-14"}, ROWS < 120),
        ({"start": "14.03.2024 23:00", "stop": "2024-03-15T01:30:00+01:00"}, (ROWS >= 60) & (ROWS <= 150)),
        ({"start": "600", "stop": "2 h", "where": "PV >= 0"}, (ROWS >= 10) & (ROWS <= 120)),
    ],
)
def test_rows_are_chosen_alike_whole_and_in_chunks(file, choice, mask):
    data = chosen(file, **choice).read()
    assert data.inputs == ("OP",) and data.breaks == tuple(np.flatnonzero(np.diff(ROWS[mask]) > 1) + 1)
    assert_array_equal(data.y[:, 0], ROWS[mask])
    chunks = list(chosen(file, **choice, streamed=True).chunks(130))
    assert_array_equal(np.concatenate([chunk.y[:, 0] for chunk, _ in chunks]), ROWS[mask])
    assert sum(len(chunk.breaks) + (not continues) for chunk, continues in chunks) == len(data.breaks) + 1


def test_a_mode_that_is_logged_only_when_it_changes(tmp_path):
    changes = TABLE.assign(**{"Loop mode": TABLE["Loop mode"].where(ROWS % 100 == 0)}).drop(columns="pump")
    changes.to_csv(tmp_path / "wide.csv", index=False)
    changes.melt("time", var_name="tag").dropna().sort_values("time").to_csv(tmp_path / "tags.csv", index=False)
    for name in "wide.csv", "tags.csv":
        assert_array_equal(chosen(tmp_path / name, "Loop mode == MAN").read().y[:, 0], ROWS[ROWS // 100 % 2 == 1])


@pytest.mark.parametrize(
    ("option", "text", "words"),
    [
        ("--where", "open('made','w') == 1", "has no column"),
        ("--where", "Loop mode == auot", "never 'auot'. It holds such as 'AUTO', 'MAN'"),
        ("--where", "Loop mode", "needs a column, one of"),
        ("--where", "1 < PV < 5", "needs a column, one of"),
        ("--where", "PV > 5 or", "needs a column, one of"),
        ("--where", "PV > warm", "which is no number"),
        ("--where", "PV == 'a", "cannot be read from"),
        ("--where", "PV > 1 and " * 300, "longer than 2000"),
        ("--where", "time > 5", "--from and --to"),
        ("--where", "PV > 1000", "No row of log.csv is left"),
        ("--from", "2025-01-01", "runs from 2024-03-14 22:00 to 2024-03-15 07:59"),
        ("--from", "03/04/2024", "takes a date such as"),
        ("--to", "yesterday", "takes a date such as"),
    ],
    ids=lambda value: value[:20],
)
def test_a_bad_choice_gets_a_clear_error(file, option, text, words, monkeypatch):
    monkeypatch.chdir(file.parent)
    arguments = ["fit", "log.csv", "--outputs", "PV", "--inputs", "OP", option, text]
    result = CliRunner().invoke(main, arguments, catch_exceptions=False)
    assert result.exit_code and words in result.output
    assert [path.name for path in file.parent.iterdir()] == ["log.csv"]


@pytest.mark.parametrize("roles", [(), ("--outputs", "PV", "--inputs", "OP")])
def test_inspect_lists_what_teaches_and_calls_no_bump_frozen(example_logs, roles):
    found = run("inspect", example_logs / "loop.csv", *roles, "--json")
    assert [one["kinds"] for one in found["teaching"]] == [["setpoint"], ["by hand"], *[["setpoint"]] * 3]
    assert found["left_out"][0]["from"].startswith("2024-03-08 12:")
    assert (found["controller"]["kc"], found["controller"]["ti"]) == pytest.approx((0.6, 1500), rel=0.03)
    text = run("inspect", example_logs / "loop.csv", *roles)
    assert "frozen" not in text and "saturated" not in text and "2024-03-06 07:02 to 17:08" in text


def test_the_record_s_plot_has_dates_and_shades_its_stretches(example_logs):
    data = sf.read(example_logs / "loop.csv", outputs="PV", inputs="OP")
    model = sf.fit(data, structure=sf.Process(lags=1), curves=False)
    figure = sf.plot.record(model, data)
    left_out, teaching = figure.axes[0].collections
    (band,) = left_out.get_paths()
    assert band.vertices[[0, 2], 0] == pytest.approx(np.array([6500, 8000]) / 60, abs=2)  # in hours
    assert len(teaching.get_paths()) == 5 and figure.axes[0].get_ylim()[0] > 50
    below = figure.axes[-1]
    labels = below.xaxis.get_major_formatter().format_ticks(ticks := below.get_xticks())
    assert labels == [f"{4 + round(hours / 24):02} Mar" for hours in ticks] and len(ticks) > 2
