"""How fast logs are read, beside pandas' bare parser or a format's own library, and how soon the command answers."""

from __future__ import annotations

import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

import statefit as sf
from statefit.io.read import read_chunks

ROWS = 1_000_000
COLUMNS = {"outputs": ["a", "b"], "inputs": ["c", "d"]}


def least(work: Callable[[], object], clock: Callable[[], float] = time.process_time) -> float:
    """The shortest of four runs, in seconds."""
    times = []
    for _ in range(4):
        start = clock()
        work()
        times.append(clock() - start)
    return min(times)


def forms() -> Iterator[tuple[str, pd.DataFrame, dict[str, str]]]:
    """One log of a time column and four channels, in several spellings, with pandas' options for each."""
    rng = np.random.default_rng(0)
    log = pd.DataFrame({"time": np.arange(ROWS) / 100} | {name: rng.normal(size=ROWS).round(6) for name in "abcd"})
    stamps = pd.date_range("2024-03-01", periods=ROWS, freq="s")
    spoilt = rng.random(ROWS) < 0.01
    yield "commas", log, {}
    yield "spaces", log, {"sep": " "}
    yield "decimal commas", log, {"sep": ";", "decimal": ","}
    yield "ISO stamps", log.assign(time=stamps), {}
    yield "day-first stamps", log.assign(time=stamps.strftime("%d/%m/%Y %H:%M:%S")), {}
    yield "hourly stamps", log.assign(time=pd.date_range("1990", periods=ROWS, freq="h")), {}
    yield "a unit in each cell", log.assign(a=log.a.round(3).astype(str) + " kW"), {}
    yield "1% of rows dropped", log[~spoilt], {}
    yield "1% 'Bad Input'", log.assign(a=log.a.astype(object).mask(spoilt, "Bad Input")), {}


def long_forms(path: Path) -> None:
    """One log with a column for each tag, and with a row for each tag and time."""
    rng = np.random.default_rng(0)
    stamps = pd.date_range("2024-03-01", periods=ROWS // 2, freq="s")
    wide = pd.DataFrame({"time": stamps} | {name: rng.normal(size=len(stamps)).round(6) for name in "abcd"})
    by_tag = wide.melt("time", var_name="tag")
    print(f"\n{'Seconds of CPU time':22}{'MB':>8}{'read':>8}{'chunks':>8}{'pandas':>8}")
    for name, log in ("wide", wide), ("long, by tag", by_tag), ("long, by time", by_tag.sort_values("time")):
        log.to_csv(path, index=False)
        jobs = partial(sf.read, path, **COLUMNS), partial(streamed, path), partial(pd.read_csv, path)
        print(f"{name:22}{path.stat().st_size / 1e6:8.0f}" + "".join(f"{least(job):8.2f}" for job in jobs))


def binary_files(folder: Path) -> Iterator[tuple[Path, dict[str, Any], Callable[[], object]]]:
    """For each format, about 100 MB in four channels, their names, and the library's own call that loads them."""
    import h5py
    import pyuff
    import scipy.io
    from nptdms import ChannelObject, TdmsFile, TdmsWriter
    from pyulog import ULog

    rng = np.random.default_rng(0)
    signals = {name: rng.normal(size=3_125_000) for name in "abcd"}

    def from_hdf5(path: Path) -> object:
        with h5py.File(path) as file:
            return [file[name][()] for name in signals]

    with h5py.File(path := folder / "log.h5", "w") as file:
        file.update(signals | {"dt": 0.01})
    yield path, COLUMNS, partial(from_hdf5, path)

    with h5py.File(path := folder / "7.3.mat", "w", userblock_size=512) as file:
        for name, values in (signals | {"dt": 0.01}).items():
            file.create_dataset(name, data=np.atleast_2d(values)).attrs["MATLAB_class"] = np.bytes_("double")
    with path.open("r+b") as file:
        file.write(b"MATLAB 7.3 MAT-file".ljust(124) + b"\0\2IM")
    yield path, COLUMNS, partial(from_hdf5, path)

    short, time = [(name, values[:2_500_000]) for name, values in signals.items()], np.arange(2_500_000) / 100
    records = np.array(short, [("label", object), ("values", object)])
    scipy.io.savemat(path := folder / "Simulink.mat", {"scope": {"time": time, "signals": records}})
    yield path, COLUMNS, partial(scipy.io.loadmat, path)

    records = np.array(short, [("Name", object), ("Data", object)])
    scipy.io.savemat(path := folder / "ControlDesk.mat", {"rec": {"X": {"Data": time}, "Y": records}})
    yield path, COLUMNS, partial(scipy.io.loadmat, path)

    with TdmsWriter(path := folder / "log.tdms") as file:
        file.write_segment([ChannelObject("rig", *signal, {"wf_increment": 0.01}) for signal in signals.items()])
    yield path, COLUMNS, partial(TdmsFile.read, path)

    scipy.io.wavfile.write(path := folder / "log.wav", 8000, rng.integers(-9999, 9999, (12_500_000, 4), np.int16))
    yield path, {"outputs": [0, 1], "inputs": [2, 3]}, partial(scipy.io.wavfile.read, path)

    point = {"rsp_node": 1, "rsp_dir": 1, "ref_node": 1, "ref_dir": 1, "func_type": 1, "abscissa_spacing": 1}
    common = {"type": 58, "orddenom_spec_data_type": 0, "x": time[:1_240_000], **point}
    datasets = [{"id1": name, "data": values[:1_240_000], **common} for name, values in signals.items()]
    pyuff.UFF(str(path := folder / "log.uff")).write_sets(datasets, "overwrite")
    yield path, COLUMNS, partial(lambda path: pyuff.UFF(str(path)).read_sets(), path)

    def message(kind: bytes, body: bytes) -> bytes:
        return len(body).to_bytes(2, "little") + kind + body

    layout = [
        ("size", "<u2"),
        ("kind", "S1"),
        ("id", "<u2"),
        ("timestamp", "<u8"),
        *((name, "<f8") for name in signals),
    ]
    rows = np.zeros(2_220_000, layout)
    rows["size"], rows["kind"], rows["timestamp"] = rows.itemsize - 3, b"D", np.arange(len(rows)) * 4000
    for name, values in signals.items():
        rows[name] = values[: len(rows)]
    topic = message(b"F", b"rig:uint64_t timestamp;double a;double b;double c;double d;") + message(b"A", b"\0\0\0rig")
    (path := folder / "log.ulg").write_bytes(b"ULog\x01\x12\x35\x01" + bytes(8) + topic + rows.tobytes())
    yield path, COLUMNS, partial(ULog, str(path))


def binary_formats(beside: Path) -> None:
    print(f"\n{'Seconds of CPU time':22}{'MB':>8}{'read':>8}{'library':>8}")
    for path, columns, bare in binary_files(beside.parent):
        jobs = partial(sf.read, path, **columns), bare
        print(f"{path.name:22}{path.stat().st_size / 1e6:8.0f}" + "".join(f"{least(job):8.2f}" for job in jobs))
        path.unlink()


def streamed(path: Path) -> int:
    return sum(len(data) for data, _ in read_chunks(path, **COLUMNS))


def text_forms(path: Path) -> None:
    print(f"{'MB/s of CPU time':22}{'read':>8}{'chunks':>8}{'pandas':>8}")
    for name, log, options in forms():
        log.to_csv(path, index=False, **options)
        bare = partial(pd.read_csv, path, low_memory=False, **options)
        jobs = partial(sf.read, path, **COLUMNS), partial(streamed, path), bare
        print(f"{name:22}" + "".join(f"{path.stat().st_size / 1e6 / least(job):8.0f}" for job in jobs))


def command(path: Path) -> None:
    data = sf.systems.simulate(sf.Model([[0.9, 0.1], [0, 0.7]], [0, 1], [1, 0], delay=2), 1000, seed=0)
    noise = 0.05 * np.random.default_rng(0).normal(size=data.y.shape)
    np.savetxt(path, np.hstack([data.u, data.y + noise]))
    print("\nSeconds from start to exit, on 1,000 rows")
    for arguments in (["--help"], ["inspect", path], ["fit", path, "--inputs", "0", "--outputs", "1"]):
        run = partial(subprocess.run, [sys.executable, "-m", "statefit", *arguments], check=True)
        print(f"{arguments[0]:22}{least(partial(run, capture_output=True), time.perf_counter):8.2f}")


def main() -> None:
    """The parts that the arguments name, or all."""
    with tempfile.TemporaryDirectory() as folder:
        parts = {"text": text_forms, "long": long_forms, "binary": binary_formats, "command": command}
        for name in sys.argv[1:] or parts:
            parts[name](Path(folder, "log.csv"))


if __name__ == "__main__":
    main()
