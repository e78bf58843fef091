import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import statefit as sf
from statefit.data.given import as_data

TANK = sf.Model(0.96, 0.06, 1, dt=5, u0=40, y0=50, innovation_covariance=0.04, outputs="level", inputs="valve")


def test_a_model_takes_the_frames_and_files_that_fit_takes(example_logs):
    file, plan = example_logs / "monday.csv", pd.read_csv(example_logs / "plan.csv")
    data, valve = sf.read(file, outputs="level", inputs="valve"), plan["valve (%)"].to_numpy()
    for given in file, str(file), pd.read_csv(file):
        assert_allclose(sf.compare(TANK, given).fit, sf.compare(TANK, data).fit)
        assert_allclose(TANK.forecast(given, plan).output, TANK.forecast(data, valve).output)
    assert_allclose(TANK.simulate(plan), TANK.simulate(valve))
    with pytest.raises(sf.DataError, match="no column 'level'"):
        sf.compare(TANK, plan)
    with pytest.raises(sf.DataError, match="every 10 s"):
        TANK.simulate(plan[::2])


def test_inputs_in_a_frame_go_by_name_and_else_by_position(rng):
    model, u = sf.Model(0.5, [[1, -3]], 1, inputs=["a", "b"]), rng.standard_normal((20, 2))
    for frame in pd.DataFrame({"b": u[:, 1], "a": u[:, 0]}), pd.DataFrame(u), pd.DataFrame(u, columns=["c", "d"]):
        assert_allclose(model.simulate(frame), model.simulate(u))


def test_a_model_takes_trials(rng):
    model, trials = sf.Model(0.5, None, 1, K=0.5, innovation_covariance=1), rng.standard_normal((3, 40, 1))
    assert_allclose(model.predict(trials), model.predict([sf.Data(y) for y in trials]))


@pytest.mark.parametrize(
    ("index", "dt"),
    [
        (pd.date_range("2024", periods=9, freq="5ms"), 0.005),
        (pd.timedelta_range(0, periods=9, freq="2h"), 7200),
        (pd.date_range("2024-03-28", periods=9, tz="Europe/Paris"), 86400),
        (pd.bdate_range("2024", periods=9), 86400 * 7 / 5),
        (pd.period_range("2024-01", periods=9, freq="M"), 86400 * 365.25 / 12),
        (pd.RangeIndex(9), None),
    ],
)
def test_an_index_of_times_gives_the_sample_time(index, dt):
    series = pd.Series(np.arange(9.0), index)
    for data in sf.Data(series), sf.Data(series.to_frame()), sf.Data(series.to_numpy(), series):
        assert (data.dt, data.times, data.notes) == (pytest.approx(dt), None, ())
    assert sf.Data(series, dt=1).dt == 1


def test_an_index_shows_dropped_rows_and_one_out_of_order_is_noted():
    series = pd.Series(np.arange(30.0), pd.date_range("2024", periods=30, freq="min"))
    data = sf.Data(series.drop(series.index[10])).even()
    assert data.dt == 60 and np.flatnonzero(np.isnan(data.y)).tolist() == [10]
    assert [note.code for note in sf.Data(series[::-1]).notes] == ["time-order"]


def test_a_list_of_files_or_frames_is_one_of_experiments(example_logs):
    files = [example_logs / "tank.csv", str(example_logs / "monday.csv")]
    names = {"outputs": "level", "inputs": "valve"}
    frames, parts = [pd.read_csv(file) for file in files], [sf.read(file, **names) for file in files]
    for given in files, frames, tuple(frames):
        assert_allclose(TANK.predict(given), TANK.predict(parts))
        assert_allclose(sf.spectra(given, **names).response, sf.spectra(parts).response)
    assert sf.fit(files, order=2, method="subspace", **names).info.samples == 1400
    pair = frames[0][["level (cm)"]], frames[0][["valve (%)"]]
    assert_allclose(TANK.predict(pair), TANK.predict(parts[0]))


def test_trials_may_have_more_channels_than_steps_unless_time_is_plainly_last(rng):
    trials = rng.standard_normal((20, 15, 40)).cumsum(axis=1)
    assert as_data(trials, None, None).y.shape == (300, 40)
    for turned in rng.standard_normal((20, 15, 40)).cumsum(axis=2), rng.standard_normal((20, 2, 40)):
        with pytest.raises(sf.DataError, match="Move its axes"):
            as_data(turned, None, None)
