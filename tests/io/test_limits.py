"""Past each stated limit comes a refusal that names it."""

import gzip

import h5py
import openpyxl
import pytest
from logs import ROWS, TEMP, written
from numpy.testing import assert_array_equal

import statefit as sf
from statefit.io import limits


@pytest.mark.parametrize("rows", [0, 400, 60_000])
def test_an_endless_line(tmp_path, rows):
    head = "".join(f"{k / 2},21.5\n" for k in range(rows)).encode()
    (tmp_path / "log.csv.gz").write_bytes(gzip.compress(head, 1) + gzip.compress(b"7" * 2**22) * 500)
    with pytest.raises(sf.DataError, match=f"Line {rows + 1} .* 1,000,000 characters"):
        sf.read(tmp_path / "log.csv.gz", outputs=1)


def test_too_many_columns(tmp_path):
    with pytest.raises(sf.DataError, match="20,000 columns"):
        sf.read(written(tmp_path, *["1," * limits.COLUMNS + "1"] * 3), outputs=0)


def test_too_many_readings(tmp_path, monkeypatch):
    with h5py.File(tmp_path / "log.h5", "w") as file:
        file.create_dataset("y", (10**10,), "f8", chunks=(1000,))
    with pytest.raises(sf.DataError, match="500,000,000 at once"):
        sf.read(tmp_path / "log.h5", outputs="y")
    monkeypatch.setattr(limits, "READINGS", 50)
    with pytest.raises(sf.DataError, match="read_chunks"):
        sf.read(written(tmp_path, "time,temp", *(f"{k},{y}" for k, y, _ in ROWS)), outputs="temp")


def test_a_stray_cell_on_a_sheet(tmp_path):
    book = openpyxl.Workbook()
    for row in [("time", "temp", "duty"), *ROWS]:
        book.active.append(row)
    book.active["H20000"] = "x"
    book.active["XFD1000000"].number_format = "0.0"
    book.save(tmp_path / "log.xlsx")
    assert_array_equal(sf.read(tmp_path / "log.xlsx", outputs="temp").y[:, 0], TEMP)
    book.active["BZ1000000"] = "x"
    book.save(tmp_path / "log.xlsx")
    with pytest.raises(sf.DataError, match="row 1,000,000 and column 78"):
        sf.read(tmp_path / "log.xlsx", outputs="temp")
