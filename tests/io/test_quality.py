"""Readings that the file itself marks as bad."""

import h5py
import numpy as np
import pandas as pd
import pytest
from logs import DUTY, ROWS, TEMP, at, check, codes, written

import statefit as sf
from statefit.io.read import read_chunks

pytestmark = pytest.mark.filterwarnings("error")
BOTH = {"outputs": "temp", "inputs": "duty"}
FAILED = np.isin(np.arange(40), [0, 5, 6])
KNOWN = np.where(FAILED, np.nan, TEMP)
SCALES = [
    ("Quality", "Good", "Bad"),
    ("Status", "OK", "BadCommunicationError"),
    ("quality", 192, 0),
    ("OPCQuality", 192, 24),
    ("StatusCode", "0x00000000", "0x80050000"),
    ("Quality", 0, 0x80000000),
    ("Validity", 1, 0),
    ("is_valid", True, False),
    ("Quality", 0, 1),
    ("Quality", 1, 0),
]


@pytest.mark.parametrize(("title", "good", "bad"), SCALES)
@pytest.mark.parametrize("shape", ["tags", "one tag", "no tag", "named", "repeated"])
def test_a_bad_grade_makes_its_reading_missing(tmp_path, shape, title, good, bad):
    head, pattern, names = {
        "tags": (f"Tag,Time,Value,{title}", "temp,{t},{y},{q}\nduty,{t},{u},{good}", BOTH),
        "one tag": (f"Tag,Time,Value,{title}", "temp,{t},{y},{q}", {"outputs": "value"}),
        "no tag": (f"Time,{title},Value", "{t},{q},{y}", {"outputs": "value"}),
        "named": (f"Time,temp (K),duty,temp.{title},duty.{title}", "{t},{y},{u},{q},{good}", BOTH),
        "repeated": (f"Time,duty,{title},temp,{title}", "{t},{u},{good},{y},{q}", BOTH),
    }[shape]
    rows = (
        pattern.format(t=at(k), y=0 if FAILED[k] else y, u=u, q=bad if FAILED[k] else good, good=good)
        for k, y, u in ROWS
    )
    path = written(tmp_path, head, *rows)
    for data in sf.read(path, **names), next(read_chunks(path, **names))[0]:
        np.testing.assert_array_equal(data.y[:, 0], KNOWN)
        assert not np.isnan(data.u).any() and "bad-values" in codes(data)


@pytest.mark.parametrize(
    ("title", "cells"),
    [
        ("status", 1 - FAILED),
        ("air quality", 192 * ~FAILED),
        ("quality", 0.9 * ~FAILED),
        ("quality", 8 * np.arange(40)),
    ],
)
def test_a_measurement_is_no_grade(title, cells):
    frame = pd.DataFrame({"temp": TEMP * ~FAILED, "duty": DUTY * ~FAILED, title: cells})
    check(sf.Data.from_frame(frame, dt=1, **BOTH), 1, TEMP * ~FAILED, DUTY * ~FAILED)


def test_codes_on_an_unknown_scale_are_told_of_and_a_grade_may_be_read_as_a_signal():
    frame = pd.DataFrame({"temp": TEMP, "quality": 3 * FAILED, "valid": 1 - FAILED})
    data = sf.Data.from_frame(frame, outputs="temp", inputs="valid", dt=1)
    check(data, 1, TEMP, 1 - FAILED)
    assert codes(data) == ["quality-codes"]


@pytest.mark.parametrize(
    ("kind", "code", "attributes"),
    [
        ("i2", -32767, {"missing_value": -32767}),
        ("i2", -2, {"missing_value": [-1, -2]}),
        ("f4", 1e20, {"missing_value": 1e20}),
        ("i2", 30000, {"valid_range": [0, 1000]}),
        ("f8", -5, {"valid_min": 0}),
    ],
)
def test_hdf5_codes_for_no_reading(tmp_path, kind, code, attributes):
    with h5py.File(tmp_path / "log.h5", "w") as file:
        file["temp"] = np.where(FAILED, code, 4 * TEMP).astype(kind)
        file["temp"].attrs.update(attributes, scale_factor=0.25)
    np.testing.assert_array_equal(sf.read(tmp_path / "log.h5", outputs="temp").y[:, 0], KNOWN)
