"""Forecasts from records with faults and breaks, and from large models."""

import numpy as np
import pandas as pd
import pytest
import scipy.linalg as sla
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose

import statefit as sf
from statefit.data.info import Info

pytestmark = pytest.mark.filterwarnings("error")


def seasonal(periods, dt=3600.0, outputs=1, inputs=0, outliers=()):
    """A level, steady cycles and a lag that the inputs drive, as a fit would give them."""
    turns = [[[np.cos(a), np.sin(a)], [-np.sin(a), np.cos(a)]] for a in 2 * np.pi / np.array(periods)]
    A, rng = sla.block_diag(0.5, 1, *turns), np.random.default_rng(0)
    C = np.vstack([[1, 1, *[1, 0] * len(periods)], rng.standard_normal((outputs - 1, len(A)))])
    noise = {"process_covariance": [0.1, 1e-4, *[0] * (len(A) - 2)], "sensor_covariance": 1}
    B = np.eye(len(A), 1) @ np.ones((1, inputs)) if inputs else None
    return sf.Model(A, B, C, dt=dt, info=Info("auto", samples=1000, outliers=outliers), **noise)


def load(hours):
    return 50 + 8 * np.sin(2 * np.pi * hours / 24) + 3 * np.sin(2 * np.pi * hours / 168)


def miss(forecast, truth):
    return np.sqrt(np.mean(np.square(forecast.output[:, 0] - truth)))


@pytest.mark.parametrize("rows", [[700], [1], [999], range(900, 930), range(0, 1000, 90), range(990, 1000)])
@pytest.mark.parametrize("seen", [False, True])
def test_error_codes_are_left_out_wherever_they_are(rng, rows, seen):
    y = load(np.arange(1000)) + rng.standard_normal(1000)
    y[list(rows)] = -9999
    model = seasonal([24, 168], outliers=((5, "y1"),) * seen)
    forecast = model.forecast(y, 48)
    assert miss(forecast, load(np.arange(1000, 1048))) < 0.5
    assert np.flatnonzero(np.isnan(forecast.past.y)).tolist() == list(rows)
    assert not np.isnan(model.forecast(y, 48, reject=np.inf).past.y).any()


def test_a_code_in_an_input_is_left_out_and_a_last_real_step_is_not(rng):
    model, u = seasonal([24], inputs=1), rng.standard_normal(500)
    y = model.simulate(u)[:, 0] + rng.standard_normal(500)
    coded, stepped = (np.where(np.arange(500) == row, value, u) for row, value in ((490, -9999), (499, 500)))
    assert_allclose(model.forecast((y, coded), 5).output, model.forecast((y, u), 5).output, atol=0.2)
    assert_allclose(model.forecast((y, stepped), 20).output[-1], 1000, atol=2)


@pytest.mark.parametrize("form", ["frame", "times", "slice"])
@pytest.mark.parametrize("gaps", [[(1222, 1332)], [(200, 900), (1000, 1340)]])
def test_level_and_phase_are_kept_across_outages(rng, gaps, form):
    hours = np.delete(np.arange(1344), np.concatenate([np.arange(*gap) for gap in gaps]))
    y = load(hours) + rng.standard_normal(len(hours))
    frame = pd.DataFrame({"time": pd.Timestamp("2024-01-01") + pd.to_timedelta(hours, "h"), "y1": y})
    data = sf.Data(y, times=3600.0 * hours) if form == "times" else sf.Data.from_frame(frame, outputs="y1")
    assert list(data.even().pauses.values()) == [3600 * (stop - start + 1) for start, stop in gaps]
    forecast = seasonal([24, 168]).forecast(data[50:] if form == "slice" else data, 96)
    assert miss(forecast, load(np.arange(1344, 1440))) < 0.5


def test_a_model_in_continuous_time_runs_across_a_pause(rng):
    times = np.cumsum(rng.uniform(0.5, 1.5, 300) + 500 * (np.arange(300) == 298))
    model = sf.process_model([[sf.Transfer([2], [1, 5000], False, 0)]], dt=1, innovation_covariance=1)
    y, u = rng.standard_normal((2, 300))
    data = sf.Data.from_frame(pd.DataFrame({"time": times, "y1": y, "u1": u}), outputs="y1", inputs="u1")
    stamps = model.forecast(data, 3).past.times
    assert data.breaks and len(stamps) > 700 and stamps[-1] == pytest.approx(times[-1] - times[0])


def test_rows_run_on_where_the_clock_was_set_back(rng):
    stamps = pd.date_range("2024-10-10", "2024-10-27 04:00", freq="15min", tz="Europe/Berlin").tz_localize(None)
    hours = np.arange(len(stamps) + 96) / 4
    frame = pd.DataFrame({"time": stamps, "y1": load(hours[:-96]) + rng.standard_normal(len(stamps))})
    assert miss(seasonal([96, 672], dt=900).forecast(frame, 96), load(hours[-96:])) < 0.5


def test_separate_experiments_stay_apart_and_too_short_a_one_is_warned_of(rng):
    data = sf.Data(load(np.arange(503)) + rng.standard_normal(503), breaks=[500])
    with pytest.warns(sf.FitWarning, match="last 3 rows"):
        seasonal([24, 168]).forecast(data, 24)


def test_pauses_follow_their_breaks():
    data = sf.Data(np.zeros(10), dt=2, breaks=[3, 6], pauses={6: 500})
    assert (data[4:].pauses, data[6:].pauses, data.replace(breaks=[6]).pauses) == ({2: 500}, {}, {})
    assert (sf.Data.join([data, data]).pauses, data.replace(dt=4).pauses) == ({6: 500, 16: 500}, {6: 1000})
    with pytest.raises(sf.DataError, match="row 4"):
        data.replace(pauses={4: 1})


@settings(max_examples=12, deadline=None)
@given(st.integers(0, 999), st.integers(1, 2), st.integers(0, 1), st.sampled_from([0, 0.2]), st.booleans())
def test_a_large_models_forecast_is_its_filter_on_blank_rows(seed, outputs, inputs, lost, spiky):
    rng, model = np.random.default_rng(seed), seasonal(40 / np.arange(1, 16), outputs=outputs, inputs=inputs)
    y, u = rng.standard_normal((220, outputs)), rng.standard_normal((220, inputs))
    y[rng.random(y.shape) < lost], y[200:], u[77] = np.nan, np.nan, np.nan
    y[[120, 150, 151, 152, 153, 154]] += 30 * spiky
    model, data = model.replace(info=Info()), sf.Data(y, u)
    forecast, filtered = model.forecast(data[:200], u[200:], reject=6), model.filter(data, reject=6)
    for name in "output", "output_std", "mean", "covariance":
        assert_allclose(getattr(forecast, name), getattr(filtered, name)[200:], atol=1e-6)
    assert forecast.log_likelihood == pytest.approx(filtered.log_likelihood, abs=1e-5)


def test_the_plot_shows_the_record_the_band_and_what_followed(rng):
    data = sf.Data(load(np.arange(548)) + rng.standard_normal(548))
    forecast = seasonal([24, 168]).forecast(data[:500], 48)
    (axes,) = forecast.plot(data[500:], level=0.8).axes
    measured, expected, followed = (line.get_xydata() for line in axes.lines[:3])
    assert_allclose(measured, np.c_[np.arange(-143, 1), data.y[356:500]])
    assert_allclose(expected, np.c_[np.arange(1, 49), forecast.output])
    assert_allclose(followed[:, 1], data.y[500:, 0])
    heights, (low, high) = axes.collections[0].get_paths()[0].vertices[:, 1], forecast.interval(0.8, readings=True)
    assert (heights.min(), heights.max(), axes.get_xlabel()[:8]) == (low.min(), high.max(), "time [h]")
