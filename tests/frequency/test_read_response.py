import pickle

import numpy as np
import pytest
import pyuff
from numpy.testing import assert_allclose

import statefit as sf

HERTZ = np.geomspace(1, 1000, 13)
GAINS = 50 * np.exp(-0.01j * HERTZ) / (1 + 0.1j * HERTZ)
DB, DEGREES = 20 * np.log10(abs(GAINS)), np.angle(GAINS, deg=True)


def written(folder, header, *columns, separator=","):
    np.savetxt(path := folder / "sweep.csv", np.column_stack(columns), delimiter=separator, header=header, comments="")
    return path


@pytest.mark.parametrize(
    "header, columns",
    [
        ("Frequency (Hz),Gain (dB),Phase (deg)", [HERTZ, DB, DEGREES % 360]),
        ("freqKHz,mag,phase", [HERTZ / 1e3, abs(GAINS), DEGREES]),
        ("w [rad/s],PhaseRad,gain", [2 * np.pi * HERTZ, np.unwrap(np.angle(GAINS)), DB]),
        ("freq/Hz,Re(Z)/Ohm,-Im(Z)/Ohm,|Z|/Ohm,Phase(Z)/deg", [HERTZ, GAINS.real, -GAINS.imag, DB, DB]),
        ("Freq(Hz),Ampl,Time(Sec),Z'(a),Z''(b)", [HERTZ, DB, DB, GAINS.real, GAINS.imag]),
        ("Pt,Freq,Zreal,Zimag\n#,Hz,ohm,ohm", [np.arange(13), HERTZ, GAINS.real, GAINS.imag]),
        ("Frequency,Magnitude,Phase\nMHz,dB,rad", [HERTZ / 1e6, DB, np.angle(GAINS)]),
    ],
)
@pytest.mark.parametrize("direction", [1, -1])
def test_a_table_is_read_by_its_names(tmp_path, header, columns, direction):
    found = sf.read_response(written(tmp_path, header, *(column[::direction] for column in columns)))
    assert_allclose(found.frequency, HERTZ)
    assert_allclose(found.values[:, 0, 0], GAINS)


def test_traces_and_coherence(tmp_path):
    header = "f (Hz),Left gain (dB),Left phase (deg),Coherence,Right gain (dB),Right phase (deg)"
    path = written(tmp_path, header, HERTZ, DB, DEGREES, 0.5 + 0 * DB, DB + 20, DEGREES)
    assert [note.code for note in sf.read_response(path).notes] == ["traces"]
    both = sf.read_response(path, trace=["right", 0])
    assert both.outputs == ("Right", "Left") and (both.coherence == 0.5).all()
    assert_allclose(both.values[..., 0], GAINS[:, None] * [10, 1])
    with pytest.raises(sf.DataError, match="no trace 2"):
        sf.read_response(path, trace=2)


def test_what_can_be_read_in_two_ways_is_asked_about(tmp_path):
    path = written(tmp_path, "", DB, HERTZ, GAINS.real, GAINS.imag, separator=" ")
    with pytest.raises(sf.DataError, match="columns="):
        sf.read_response(path)
    assert_allclose(sf.read_response(path, [None, "hertz", "real", "imaginary"]).values[:, 0, 0], GAINS)
    with pytest.raises(ValueError, match="Did you mean 'imaginary'"):
        sf.read_response(path, [None, "hertz", "real", "imaginry"])
    with pytest.raises(sf.DataError, match="degrees or in radians"):
        sf.read_response(written(tmp_path, "freq,mag,phase", HERTZ, abs(GAINS), np.angle(GAINS)))


def test_touchstone_has_s21_second_and_is_never_unpickled(tmp_path):
    pytest.importorskip("skrf")
    (path := tmp_path / "amplifier.S2P").write_text("# MHz S RI R 50\n1 11 0 21 0 12 0 22 1\n2 11 0 21 0 12 0 22 2\n")
    found = sf.read_response(path)
    assert_allclose(found.values[1], [[11, 12], [21, 22 + 2j]])
    assert list(found.frequency) == [1e6, 2e6] and sf.read_response(path, outputs="b2", inputs=0).values[0] == 21
    path.write_bytes(pickle.dumps({"not": "a network"}))
    with pytest.raises(sf.DataError):
        sf.read_response(path)


def test_a_touchstone_file_is_no_record_in_time_but_another_ts_file_may_be(tmp_path):
    (tmp_path / "cable.s1p").write_text("# MHz S RI R 50\n1 1 0\n2 1 0\n3 1 0\n")
    (tmp_path / "cable.ts").write_text("! by hand\n[Version] 2.0\n# MHz S RI R 50\n1 1 0\n2 1 0\n")
    for name in "cable.s1p", "cable.ts":
        with pytest.raises(sf.DataError, match="read_response"):
            sf.read(tmp_path / name, outputs=1)
    (tmp_path / "tank.ts").write_text("time,level\n0,1\n2,3\n4,2\n")
    assert sf.read(tmp_path / "tank.ts", outputs="level").dt == 2


@pytest.mark.filterwarnings("ignore::DeprecationWarning")
def test_uff_functions_become_a_matrix_with_their_coherence(tmp_path):
    file, hertz = pyuff.UFF(str(path := tmp_path / "hammer.unv")), np.arange(13.0)
    write = getattr(file, "write_datasets", None) or file.write_sets
    for kind, node, data in (4, 1, GAINS), (4, 2, 2 * GAINS), (6, 2, np.full(13, 0.9)):
        points = {"rsp_node": node, "rsp_dir": 3, "ref_node": 1, "ref_dir": -1}
        axes = {"abscissa_spacing": 1, "abscissa_spec_data_type": 18, "orddenom_spec_data_type": 13}
        write({"type": 58, "func_type": kind, "x": hertz, "data": data, **points, **axes}, mode="add")
    found = sf.read_response(path)
    assert (found.outputs, found.inputs) == (("1+Z", "2+Z"), ("1-X",)) and list(found.frequency) == list(hertz[1:])
    assert_allclose(found.values[..., 0], GAINS[1:, None] * [1, 2], rtol=1e-5)
    assert_allclose(found.coherence[:, 1], 0.9)
    with pytest.raises(sf.DataError, match="read_response"):
        sf.read(path, outputs=0)


@pytest.mark.parametrize("name", ["converter.csv", "fourport.s4p", "mobility.unv", "piezo.txt", "transmitter.S2P"])
def test_instruments_own_files(public_data, name):
    pytest.importorskip("skrf")
    path = public_data / "responses" / name
    assert_allclose(sf.read_response(path).values, np.load(path.with_suffix(".npz"))["response"], rtol=1e-4)
