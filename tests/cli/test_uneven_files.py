"""Commands on a log whose stamps follow no grid."""

import numpy as np
import pandas as pd
import pytest
from click.testing import CliRunner
from numpy.testing import assert_allclose

import statefit as sf
from statefit.cli import main


def response(times, start):
    return 2 * (1 - np.exp(-np.maximum(times - start, 0) / 12))


@pytest.mark.parametrize("continuous", [True, False])
def test_simulate_and_compare_write_each_row_beside_its_time(tmp_path, monkeypatch, rng, continuous):
    monkeypatch.chdir(tmp_path)
    times = np.cumsum(np.r_[0, rng.uniform(0.6, 1.6, 99), 9, rng.uniform(0.6, 1.6, 99)]).round(3)
    log = pd.DataFrame({"time (s)": times, "u1": np.arange(200) >= 99, "y1": response(times, times[99])})
    log.to_csv("log.csv", index=False)
    model = sf.process_model([[sf.Transfer([2], [1, 12], False, 0)]], dt=1)
    (model if continuous else sf.Model(model.A, model.B, model.C, dt=1)).save("model.json")
    for command in "simulate", "compare":
        result = CliRunner().invoke(main, [command, "model.json", "log.csv", "--out", "out.csv"])
        assert result.exit_code == 0, result.output
        written = pd.read_csv("out.csv")
        assert_allclose(written["time (s)"], times if continuous else np.arange(int(times[-1]) + 1))
        if continuous or command == "simulate":
            assert_allclose(
                written.iloc[:, -1], response(written["time (s)"], times[99]), atol=1e-6 if continuous else 0.01
            )
