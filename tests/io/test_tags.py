"""Tables with a row for each tag and time, and joining series that have stamps of their own."""

import json

import numpy as np
import pandas as pd
import pytest
from click.testing import CliRunner
from logs import DUTY, ROWS, TEMP, at, check, codes, written
from numpy.testing import assert_allclose, assert_array_equal

import statefit as sf
from statefit.cli import main
from statefit.io.read import read_chunks

pytestmark = pytest.mark.filterwarnings("error")
BOTH = {"outputs": "temp", "inputs": "duty"}
ISO = "%Y-%m-%dT%H:%M:%S.%fZ"


def long_rows(pattern, by_tag=True, repeats=1):
    tags = {"duty": np.tile(DUTY, repeats), "temp": np.tile(TEMP, repeats)}
    rows = [(k, tag, value) for tag, values in tags.items() for k, value in enumerate(values)]
    stamps = pd.date_range("2024-03-14 10:00", periods=40 * repeats, freq="10s").astype(str)
    rows = rows if by_tag else sorted(rows)
    return [pattern.format(tag=tag, at=stamps[k], t=10 * k, v=v, n=int(tag == "temp")) for k, tag, v in rows]


SHAPES = {
    "historian": ("Tag,Timestamp,Value,Quality", "{tag},{at},{v},Good"),
    "described": ("Timestamp;TagName;Description;Value;Unit", "{at};{tag};The {tag};{v};m"),
    "coded": ("DateTime,TagName,Value,vValue,QualityDetail,wwTagKey", "{at},{tag},{v},{v},192,{n}"),
    "melted": ("time,variable,value", "{t},{tag},{v}"),
    "any titles": ("when,what,how much", "{at},{tag},{v}"),
    "no titles": ("", "{at},{tag},{v}"),
    "two clock columns": (
        "Date,Time,Tag,Value",
        "2024-03-14,{at[11]}{at[12]}:{at[14]}{at[15]}:{at[17]}{at[18]},{tag},{v}",
    ),
    "annotated": (
        "#group,false,false,true,true,false,false,true,true,true\n#default,_result,,,,,,,,\n"
        ",result,table,_start,_stop,_time,_value,_field,_measurement,probe",
        ",,{n},2024-03-14T00:00:00Z,2024-03-15T00:00:00Z,{at},{v},mean,shed,{tag}",
    ),
}


@pytest.mark.parametrize("by_tag", [False, True])
@pytest.mark.parametrize("shape", SHAPES)
def test_tags_are_channels_and_their_column_is_refused(tmp_path, shape, by_tag):
    head, pattern = SHAPES[shape]
    path = written(tmp_path, head, *long_rows(pattern, by_tag))
    check(sf.read(path, **BOTH), 10)
    position = pattern.replace(";", ",").split(",").index("{v}")
    with pytest.raises(sf.DataError, match=r"series.*'duty', 'temp'"):
        sf.read(path, outputs=position)


def test_a_tag_that_starts_past_the_first_rows(tmp_path):
    for head, column in ("Tag,Timestamp,Value", "Value"), ("what,when,level", "level"):
        path = written(tmp_path, head, *long_rows("{tag},{at},{v}", repeats=60))
        check(sf.read(path, **BOTH), 10, np.tile(TEMP, 60), np.tile(DUTY, 60))
        for read in sf.read, lambda *path, **columns: list(read_chunks(*path, **columns, rows=500)):
            with pytest.raises(sf.DataError, match="series"):
                read(path, outputs=column)
        assert sf.read(path, outputs=column, tags=False).breaks == (2400,)


def test_one_tag_goes_by_either_name(tmp_path):
    path = written(tmp_path, "Tag,Timestamp,Value", *long_rows("{tag},{at},{v}")[40:])
    for name in "temp", "Value", 2:
        assert_array_equal(sf.read(path, outputs=name).y[:, 0], TEMP)


def test_numbered_tags(tmp_path):
    path = written(tmp_path, "time,sensor_id,value", *long_rows("{at},10{n},{v}", by_tag=False))
    check(sf.read(path, outputs="101", inputs="100"), 10)


def test_several_labels_and_several_columns_of_readings(tmp_path):
    rows = [f"{at(10 * k)},{field},{host},{y + shift}" for host, shift in (("north", 0), ("south", 5))
            for field in ("temp", "rh") for k, y, _ in ROWS]  # fmt: skip
    path = written(tmp_path, "_time,_field,host,_value", *rows)
    assert_array_equal(sf.read(path, outputs=["temp.north", "south.rh"]).y, np.c_[TEMP, TEMP + 5])
    with pytest.raises(sf.DataError, match=r"'temp\.north', 'temp\.south'"):
        sf.read(path, outputs="temp")
    rows = [f"{at(10 * k + late)},{name},{y + late},{u}" for k, y, u in ROWS for name, late in (("a", 0), ("b", 1))]
    path = written(tmp_path, "time,device,temp,duty", *rows)
    check(sf.read(path, outputs="b.temp", inputs="b.duty"), 10, TEMP + 1)
    with pytest.raises(sf.DataError, match=r"'a\.temp', 'b\.temp'"):
        sf.read(path, **BOTH)


@pytest.mark.parametrize(
    "title, label",
    [
        ("weekday", lambda k: "MTWRFSU"[k % 7] + "day"),
        ("phase", lambda k: "ab"[k // 20] * 2),
        ("site", lambda k: "shed"),
    ],
)
def test_words_beside_one_series_are_no_tags(tmp_path, title, label):
    path = written(tmp_path, f"time,{title},value,duty", *(f"{at(k // 2)},{label(k)},{y},{u}" for k, y, u in ROWS))
    if title != "weekday":
        check(sf.read(path, outputs="value", inputs="duty"), 0.5)
    path = written(tmp_path, f"time,{title},value,duty", *(f"{at(k)},{label(k)},{y},{u}" for k, y, u in ROWS))
    check(sf.read(path, outputs="value", inputs="duty"), 1)


def test_series_that_take_turns_under_any_titles_are_not_merged(tmp_path):
    rows = [f"{k + late},{tag},{v}" for k, y, u in ROWS for tag, v, late in (("temp", y, 0), ("duty", u, 0.5))]
    with pytest.raises(sf.DataError, match="mixes 2 series"):
        sf.read(written(tmp_path, "time,what,x", *rows), outputs="x")
    rows = [f"{1710410400 + k},{host},{y + len(host)}" for host in ("a", "bb") for k, y, _ in ROWS]
    with pytest.raises(sf.DataError, match="told apart by 'host'"):
        sf.read(written(tmp_path, "time,host,temp", *rows), outputs="temp")


def test_readings_under_titles_that_tags_have_too(tmp_path):
    path = written(tmp_path, "time,sensor,value", *(f"{k},{u:.0f},{y}" for k, y, u in ROWS))
    check(sf.read(path, outputs="value", inputs="sensor"), 1)
    rows = (f"{k},{['heat', 'cool'][k // 20]},{k % 2},{y},{u}" for k, y, u in ROWS)
    check(sf.read(written(tmp_path, "time,type,state,temp,duty", *rows), **BOTH), 1)


def test_labelled_runs_stay_experiments(tmp_path):
    path = written(
        tmp_path, "label,time,temp", *(f"{name},{k},{y + len(name)}" for name in ("cold", "hot") for k, y, _ in ROWS)
    )
    assert sf.read(path, outputs="temp").breaks == (40,)


def home(tmp_path, *others, first=0):
    readings = (f"sensor.temp,{'unavailable' if k == 30 else y},{at(60 * k, ISO)}" for k, y, _ in ROWS)
    doors = (f"binary_sensor.door,{['on', 'off'][k % 2]},{at(k, ISO)}" for k in range(first))
    return written(tmp_path, "entity_id,state,last_changed", *doors, *others, *readings)


@pytest.mark.parametrize("first", [0, 5, 2500])
def test_an_input_logged_on_change_is_held_and_averaged(tmp_path, first):
    changes = [(90, "on"), (615, "off"), (1200, "unavailable"), (1320, "on")]
    path = home(tmp_path, *(f"switch.heater,{word},{at(t, ISO)}" for t, word in changes), first=first)
    data = sf.read(path, outputs="sensor.temp", inputs="switch.heater")
    heater = np.r_[np.nan, [1] * 9, 0.25, [0] * 9, np.nan, np.nan, [1] * 18]
    check(data, 60, np.where(np.arange(40) == 30, np.nan, TEMP), heater)
    if first:
        assert len(sf.read(path, outputs="binary_sensor.door")) == first


def test_a_slower_output_is_missing_between_its_readings(tmp_path):
    path = home(tmp_path, *(f"sensor.slow,{k},{at(240 * k + 6, ISO)}" for k in range(10)))
    slow = sf.read(path, outputs=["sensor.slow", "sensor.temp"]).y[:, 0]
    assert np.flatnonzero(~np.isnan(slow)).tolist() == list(range(0, 40, 4))
    assert_allclose(slow[4::4], np.arange(1, 10) - 6 / 240)


def test_series_that_never_meet_are_refused(tmp_path):
    with pytest.raises(sf.DataError, match="no sure reading while"):
        sf.read(home(tmp_path, f"later,1,{at(1e5, ISO)}"), outputs="sensor.temp", inputs="later")


def test_quality_and_units(tmp_path):
    rows = [f"{tag},{at(k)},{v * (k != 9)},{'Bad' if k == 9 else 'Good'},{unit}" for k, y, u in ROWS
            for tag, v, unit in (("temp", y, "degC"), ("duty", u, "%"))]  # fmt: skip
    data = sf.read(written(tmp_path, "Tag,Time,Value,Quality,Unit", *rows), **BOTH)
    check(data, 1, *(np.where(np.arange(40) == 9, np.nan, values) for values in (TEMP, DUTY)))
    assert data.units == {"temp": "degC", "duty": "%"}


def test_frames_parquet_sheets_and_newest_first(tmp_path):
    frame = pd.read_csv(written(tmp_path, "tag,time,value", *long_rows("{tag},{at},{v}")), parse_dates=["time"])
    frame.to_parquet(tmp_path / "log.parquet")
    frame.to_excel(tmp_path / "log.xlsx", index=False)
    for name in "log.parquet", "log.xlsx":
        check(sf.read(tmp_path / name, **BOTH), 10)
    check(sf.Data.from_frame(frame[::-1], **BOTH), 10)
    check(sf.read(tmp_path / "log.csv", **BOTH, time=False, dt=2), 2)


@pytest.mark.parametrize("by_tag", [False, True])
def test_chunks_add_up_to_the_whole(tmp_path, rng, by_tag):
    times = {"temp": np.delete(np.arange(3000) * 2.0, range(700, 710)), "duty": np.sort(rng.uniform(-9, 5000, 400))}
    frame = pd.concat(
        pd.DataFrame({"tag": tag, "time": t, "value": rng.normal(size=len(t))}) for tag, t in times.items()
    )
    (frame if by_tag else frame.sort_values("time")).to_csv(tmp_path / "log.csv", index=False)
    whole = sf.read(tmp_path / "log.csv", **BOTH)
    chunks = [chunk for chunk, _ in read_chunks(tmp_path / "log.csv", **BOTH, rows=200)]
    assert len(chunks) > 4 and "dropped-rows" in codes(whole)
    assert_array_equal(np.concatenate([chunk.y for chunk in chunks]), whole.y)
    assert_allclose(np.concatenate([chunk.u for chunk in chunks]), whole.u, atol=1e-9)
    # The input's mean over each step, from a fine grid.
    duty = frame[frame.tag == "duty"]
    fine = duty.value.to_numpy()[np.searchsorted(duty.time, np.arange(0.005, 6000, 0.01)) - 1]
    assert_allclose(whole.u[20:, 0], fine.reshape(3000, -1).mean(axis=1)[20:], atol=0.03)


def test_the_commands(tmp_path):
    def run(*words):
        result = CliRunner().invoke(main, list(map(str, words)), catch_exceptions=False)
        assert result.exit_code == 0, result.output
        return result.stdout

    path = home(tmp_path, *(f"heater,{u},{at(60 * k, ISO)}" for k, _, u in ROWS[::8]), f"sky,cloudy,{at(0, ISO)}")
    columns = {column["name"]: column for column in json.loads(run("inspect", path, "--json"))["columns"]}
    assert [columns[name].get("dt") for name in ("sensor.temp", "heater", "sky")] == [60, 480, None]
    assert columns["last_changed"]["kind"] == "time" and "longest of 2 series" in run("inspect", path)
    sf.Model([[0.0]], [1], [1], dt=60, inputs=["heater"], outputs=["sensor.temp"]).save(tmp_path / "model.json")
    assert json.loads(run("compare", tmp_path / "model.json", path, "--json"))["samples"] == 40
    simulated = json.loads(run("simulate", tmp_path / "model.json", path, "--json"))
    assert simulated["dt"] == 60 and simulated["outputs"]["sensor.temp"][1:33] == DUTY[:32].tolist()
