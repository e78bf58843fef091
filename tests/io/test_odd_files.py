"""Rows that are easily lost, and files that are not what their name says."""

import gzip
import json
import pickle

import numpy as np
import openpyxl
import pytest
from logs import DUTY, ROWS, TEMP, at, check, written

import statefit as sf

pytestmark = pytest.mark.filterwarnings("error")
BOTH = {"outputs": "temp", "inputs": "duty"}


@pytest.mark.parametrize("later", [np.arange(79, 3000, 60), np.cumsum(np.resize([45, 80, 55, 110, 20], 50))])
@pytest.mark.parametrize("early", [[0, 1, 25], [0, 0.5, 1]])
def test_the_level_before_an_early_step_keeps_a_sample(tmp_path, early, later):
    rows = (f"{t},{0.5 * (t >= 1)},{3.8 + t / 1e4}" for t in (*early, *later))
    data = sf.read(written(tmp_path, "time (s),duty,temp", *rows), **BOTH)
    assert data.u[:3, 0].tolist() == [0, 0.5, 0.5]
    assert data.stamped().times[:3].tolist() == early


@pytest.mark.parametrize("before", [0, 10, 30])
def test_a_spreadsheets_clock_runs_past_one_day(tmp_path, before):
    book = openpyxl.Workbook()
    book.active.append(["time", "temp", "duty"])
    for k, y, u in ROWS:
        book.active.append([1 + (k - before) / 12 / 3, y, u])
        book.active.cell(k + 2, 1).number_format = "hh:mm"
    book.save(tmp_path / "log.xlsx")
    check(sf.read(tmp_path / "log.xlsx", **BOTH), 2400)


@pytest.mark.parametrize("repeats", [1, 60])
@pytest.mark.parametrize("order", [1, -1])
def test_only_some_tags_have_the_last_cells(tmp_path, order, repeats):
    y, u = np.tile(TEMP, repeats), np.tile(DUTY, repeats)
    stamps = np.datetime64("2024-03-14T10:00:00") + np.arange(len(y)).astype("m8[m]")
    long = [f"climate.shed,heat,{stamp}Z,{value},heating,,19" for stamp, value in zip(stamps, y, strict=True)]
    short = [f"sensor.duty,{value},{stamp}Z" for stamp, value in zip(stamps, u, strict=True)]
    head = "entity_id,state,last_changed,current_temperature,hvac_action,target_temp_high,temperature"
    path = written(tmp_path, head, *(row for rows in [long, short][::order] for row in rows))
    check(sf.read(path, outputs="climate.shed.current_temperature", inputs="sensor.duty"), 60, y, u)


@pytest.mark.parametrize(
    "pattern", ["{k},\t{t},{y},{u}", "{k},{t}\t,{y},{u}", '{k},"\t{t}",{y},{u}', "{k},\t{t},\t{y},\t{u}"]
)
def test_tabs_beside_the_separator_are_padding(tmp_path, pattern):
    rows = (pattern.format(k=k, t=at(60 * k, "%m/%d/%Y %H:%M:%S.500"), y=y, u=u) for k, y, u in ROWS)
    check(sf.read(written(tmp_path, "Point,Date Time,temp,duty", *rows), **BOTH), 60)


@pytest.mark.parametrize(
    ("name", "content", "words"),
    [
        ("a.json", json.dumps({"run": [[k, 2, 3] for k in range(9)]}, indent=2).encode(), "is JSON"),
        ("a.txt", json.dumps([[k, 2, 3] for k in range(9)]).encode(), "is JSON"),
        ("a.mf4", b"MDF     4.10    " + bytes(range(256)), "MDF"),
        ("a.nc", b"CDF\x01" + bytes(range(256)), "netCDF"),
        ("a.pkl", pickle.dumps([1.0]), "pickle"),
        ("a.csv", gzip.compress(b"1,2\n", mtime=0), "gzip"),
        ("a.mat", b"# name: y\n# type: scalar\n1\n", "Octave.*-v7"),
    ],
)
def test_other_formats_are_refused_by_name(tmp_path, name, content, words):
    (tmp_path / name).write_bytes(content)
    with pytest.raises(sf.DataError, match=words):
        sf.read(tmp_path / name, outputs=0)


def test_a_table_under_settings_in_json(tmp_path):
    check(sf.read(written(tmp_path, '{"rig": 4}', "t,temp,duty", *(f"{k},{y},{u}" for k, y, u in ROWS)), **BOTH), 1)
