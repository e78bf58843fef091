"""Binary formats. The files in made/ hold the log of `logs`, in the layouts that their tools write."""

import json
import subprocess
import sys
import wave
from pathlib import Path

import h5py
import numpy as np
import pandas as pd
import pytest
import scipy.io
from click.testing import CliRunner
from logs import DUTY, TEMP, check
from nptdms import ChannelObject, TdmsWriter
from numpy.testing import assert_allclose, assert_array_equal

import statefit as sf
from statefit.cli import main
from statefit.io.read import FORMATS, read_chunks

pytestmark = pytest.mark.filterwarnings("error")
MADE = Path(__file__).parent / "made"
BOTH = {"outputs": "temp", "inputs": "duty"}
T = np.arange(40) * 0.05


@pytest.mark.parametrize(
    ("file", "output", "input"),
    [
        ("v73.mat", "temp", "run.duty"),
        ("v73.mat", "both:0", "both:1"),
        ("controldesk_v73.mat", "temp", "duty"),
        ("structure_with_time.mat", "temp", "ScopeData.signals.0.values"),
        ("plain.h5", "shed/temp", "duty"),
        ("waveform.tdms", "temp", "Shed rig/duty"),
        ("time_history.uff", "temp", "duty"),
        ("flight.ulg", "shed_state.temp", "shed_state.duty"),
        ("flight.ulg", "temp", "shed_command.control[1]"),
    ],
)
def test_channels_go_by_their_tools_names(file, output, input):
    check(sf.read(MADE / file, outputs=output, inputs=input), 0.05, slack=0.11 if "[" in input else 1e-6)
    assert sum(len(chunk) for chunk, _ in read_chunks(MADE / file, outputs=output, inputs=input)) == 40
    shown = json.loads(CliRunner().invoke(main, ["inspect", str(MADE / file), "--json"]).stdout)
    assert (shown["samples"], shown["dt"]) == (40, 0.05)


def test_wav_samples_are_shares_of_full_scale(tmp_path):
    for name in "float.wav", "pcm16.wav":
        check(sf.read(MADE / name, outputs=1, inputs="left"), 1 / 8000, TEMP / 128, DUTY / 128)
    for width, frames in (1, bytes([192, 0])), (3, bytes([0, 0, 64, 0, 0, 128])):
        with wave.open(str(tmp_path / f"{width}.wav"), "wb") as file:
            file.setparams((1, width, 100, 2, "NONE", ""))
            file.writeframes(frames)
        assert sf.read(tmp_path / f"{width}.wav", outputs=0).y[:, 0].tolist() == [0.5, -1]


def test_matlab_objects_are_refused_by_name():
    with pytest.raises(sf.DataError, match=r"objects.*'out'.*plain arrays"):
        sf.read(MADE / "object.mat", outputs=0)


def records(**fields):
    return np.array(list(zip(*fields.values(), strict=True)), [(name, object) for name in fields])


def test_signals_on_several_axes_with_one_name_twice(tmp_path):
    signals = records(
        Name=["In1", "In1", "late"],
        Path=["Plant", "Drive", "Plant"],
        Data=[TEMP, DUTY[::2], TEMP],
        XIndex=[1, 2, 3],
        Unit=["K", "", ""],
    )
    axes = records(Name=["", "", ""], Data=[T, T[::2], 3 * T])
    scipy.io.savemat(tmp_path / "rec.mat", {"rec": {"X": axes, "Y": signals}})
    data = sf.read(tmp_path / "rec.mat", outputs="Plant/In1", inputs="Drive/In1")
    check(data, 0.05)
    assert data.units == {"Plant/In1": "K"} and sf.read(tmp_path / "rec.mat", outputs="late").dt == 0.15
    with pytest.raises(sf.DataError, match="'Plant/In1', 'Drive/In1'"):
        sf.read(tmp_path / "rec.mat", outputs="In1")


def test_each_structure_has_its_own_time(tmp_path):
    scopes = {
        name: {"time": scale * T, "signals": {"values": np.c_[TEMP, DUTY], "label": name}}
        for name, scale in (("a", 1), ("b", 2))
    }
    scipy.io.savemat(tmp_path / "scopes.mat", {f"Scope_{name}": scope for name, scope in scopes.items()})
    check(sf.read(tmp_path / "scopes.mat", outputs="b:0", inputs="b:1"), 0.1)
    assert sf.read(tmp_path / "scopes.mat", outputs="a").outputs == ("a:0", "a:1")


def test_hdf5_attributes_records_and_stamps(tmp_path):
    with h5py.File(tmp_path / "log.h5", "w") as file:
        file["packed/temp"], file["packed/duty"] = (4 * (TEMP - 20)).astype(">i2"), DUTY
        file["packed/temp"].attrs.update(scale_factor=0.25, add_offset=20, units="K")
        file["packed"].attrs["sample_rate"] = 20
        file["table"] = np.rec.fromarrays([100 * T, TEMP, DUTY], names="time_ms,temp,duty")
        file["dated/temp"], file["dated/duty"] = TEMP, DUTY
        file["dated/timestamp"] = list(pd.date_range("2024-01-01", periods=40, freq="min").astype(str))
        file.create_dataset("frames", (10**6, 1000, 1000), "f8", chunks=(1, 100, 100))
    for group, dt in ("packed", 0.05), ("table", 0.005), ("dated", 60):
        data = sf.read(tmp_path / "log.h5", outputs=f"{group}/temp", inputs=f"/{group}/duty")
        check(data, dt)
        assert list(data.units.values()) == ["K"] * (group == "packed")


def test_tdms_channels_of_two_rates_and_starts(tmp_path):
    start = np.datetime64("2024-03-14T10:00:00")
    early = {"wf_increment": 0.1, "wf_start_time": start - np.timedelta64(200, "ms")}
    with TdmsWriter(tmp_path / "log.tdms") as file:
        file.write_segment([
            ChannelObject("fast", "temp", TEMP, {"wf_increment": 0.05, "wf_start_time": start}),
            ChannelObject("slow", "duty", np.r_[0, 0, DUTY[::2]], early),
            ChannelObject("plain", "Time", start + np.arange(40).astype("m8[s]")),
            ChannelObject("plain", "level", TEMP),
        ])  # fmt: skip
    check(sf.read(tmp_path / "log.tdms", **BOTH), 0.05, slack=1e-3)
    assert sf.read(tmp_path / "log.tdms", outputs="level").dt == 1


def test_a_parquet_index_with_a_step(tmp_path):
    frame = pd.DataFrame({"temp": TEMP, "duty": DUTY}, index=pd.RangeIndex(0, 800, 20, name="time_ms"))
    frame.to_parquet(tmp_path / "log.parquet")
    check(sf.read(tmp_path / "log.parquet", **BOTH), 0.02)


def test_a_uff_file_of_one_dataset(tmp_path):
    lines = (MADE / "time_history.uff").read_text().splitlines(keepends=True)
    (tmp_path / "one.uff").write_text("".join(lines[: len(lines) // 2]))
    data = sf.read(tmp_path / "one.uff", outputs="1+Z")
    assert_array_equal(data.y[:, 0], DUTY)
    assert_allclose(data.dt, 0.05)


@pytest.mark.parametrize("suffix", [suffixes[0] for suffixes in FORMATS.values()])
@pytest.mark.parametrize("content", [b"", b"time,temp\n0,1\n"])
def test_damaged_files_are_named(tmp_path, suffix, content):
    (tmp_path / f"log{suffix}").write_bytes(content)
    with pytest.raises(sf.DataError, match=f"log{suffix}"):
        sf.read(tmp_path / f"log{suffix}", outputs=0)


def test_a_missing_extra_says_how_to_install_it(monkeypatch):
    monkeypatch.setitem(sys.modules, "nptdms", None)
    with pytest.raises(sf.DataError, match=r"pip install 'statefit\[tdms\]'"):
        sf.read(MADE / "waveform.tdms", outputs=0)


def test_no_formats_library_loads_with_the_reader():
    script = "import sys, statefit.io.read; print({'h5py', 'nptdms', 'pyuff', 'pyulog', 'scipy.io'} & set(sys.modules))"
    assert subprocess.run([sys.executable, "-c", script], capture_output=True, text=True).stdout == "set()\n"
