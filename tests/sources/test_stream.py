from functools import reduce
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from plants import apart, codes, drifting, late, miss, plant, record
from scipy.signal import lfilter

import statefit as sf
from statefit.data.record import Record
from statefit.sources import stream
from statefit.transforms import decimation

pytestmark = pytest.mark.filterwarnings("error")


@pytest.fixture
def small_blocks(monkeypatch):
    monkeypatch.setattr(stream, "_BLOCK", 1)


@pytest.mark.parametrize("integrators", [1, 3])
def test_a_summary_gives_the_fit_of_the_whole(rng, monkeypatch, integrators):
    monkeypatch.setattr(stream, "_BLOCK", 2**18)
    y, u = drifting(rng, 150_000, integrators)
    model = sf.fit(sf.Summary(2, 2).update(y, u))
    assert model.order == 2 + integrators and model.info.samples == 150_000
    assert apart(model, sf.fit(y, u, order=model.order)) < 0.3


@settings(max_examples=8)
@given(st.lists(st.integers(0, 2000), max_size=12))
def test_chunks_change_nothing(cuts):
    y, u = drifting(np.random.default_rng(0), 2000)
    summary = sf.Summary(2, 2)
    for chunk in zip(np.split(y, sorted(cuts)), np.split(u, sorted(cuts)), strict=True):
        summary.update(*chunk)
    np.testing.assert_array_equal(sf.fit(summary, order=3).A, sf.fit(sf.Summary(2, 2).update(y, u), order=3).A)


def test_one_sample_at_a_time(rng, small_blocks):
    summary = sf.Summary(1, 1)
    for sample in zip(*record(rng, 10_000), strict=True):
        summary.update(*sample)
    assert len(summary) == 10_000 and miss(sf.fit(summary)) < 0.001


def test_spikes_and_gaps_do_not_spoil_it(rng, small_blocks):
    y, u = drifting(rng, 30_000)
    clean = sf.fit(y, u, order=3)
    y[rng.random(y.shape) < 0.005] += 500
    y[rng.random(y.shape) < 0.01] = np.nan
    model = sf.fit(sf.Summary(2, 2).update(y, u), order=3)
    assert {"outliers", "missing"} <= codes(model) and apart(model, clean) < 0.7


def test_merging_is_a_new_experiment(rng):
    first, second = drifting(rng, 3000), drifting(rng, 2000)
    union = sf.Summary(2, 2).update(*first).merge(sf.Summary(2, 2).update(*second))
    both = sf.Summary(2, 2).update(*first).new_experiment().update(*second)
    assert apart(sf.fit(union, order=3), sf.fit(both, order=3)) < 0.05


def test_a_saved_summary_resumes(rng, tmp_path):
    y, u = drifting(rng, 4000)
    sf.Summary(["a", "b"], 2, dt=0.1).update(y[:1500], u[:1500]).save(tmp_path / "summary.json")
    model = sf.fit(sf.Summary.load(tmp_path / "summary.json").update(y[1500:], u[1500:]), order=3)
    assert (model.outputs, model.dt, model.info.samples) == (("a", "b"), 0.1, 4000)
    assert apart(model, sf.fit(sf.Summary(2, 2).update(y, u), order=3)) < 0.05


@pytest.mark.parametrize(("version", "samples"), [(1, 3000), (2, 400)])
def test_each_format_opens(version, samples):
    model = sf.fit(sf.Summary.load(Path(__file__).with_name(f"summary_format_{version}.json")))
    assert (model.outputs, model.dt, model.info.samples) == (("level",), 2.0, samples)
    assert miss(model, [0.8]) < 0.01


def test_forgetting_follows_a_plant_that_has_changed(rng, small_blocks):
    summary = sf.Summary(1, 1, forgetting=0.999)
    for pole in 0.5, 0.8:
        u = rng.standard_normal(15_000)
        summary.update(lfilter([0, 1], [1, -pole], u) + 0.1 * rng.standard_normal(15_000), u)
    model = sf.fit(summary, order=1)
    assert miss(model, [0.8]) < 4 * model.poles_std[0] < 0.01


def test_dead_time_within_the_window_is_found(rng):
    u = rng.standard_normal(5000)
    model = sf.fit(sf.Summary(1, 1).update(plant(late(u, 20)) + 0.1 * rng.standard_normal(5000), u))
    assert model.order == 2 and model.delay[0] == 20


def test_it_says_what_a_second_pass_would_gain(rng):
    u = rng.standard_normal(20_000)
    y = lfilter([0, 0.05], [1, -1.9, 0.995], u) + rng.standard_normal(20_000)
    assert "second-pass" in codes(sf.fit(sf.Summary(1, 1, samples=False).update(y, u), order=2))


@pytest.fixture
def small_excerpt(monkeypatch, small_blocks):
    monkeypatch.setattr(stream, "_EXCERPT", (4000, 2**19))
    monkeypatch.setattr(decimation, "_CELLS", 2**12)


def slow(rng, lag, rows=60_000):
    u = rng.choice([-1.0, 1.0], rows // (3 * lag)).repeat(3 * lag)
    pole = np.exp(-1 / lag)
    return lfilter([0, 1 - pole], [1, -pole], late(u, lag // 4)) + 0.5 * rng.standard_normal(rows), u


def test_a_stream_that_fits_in_the_excerpt_is_fitted_as_in_memory(rng):
    y, u = slow(rng, 100, 3000)
    np.testing.assert_array_equal(sf.fit(sf.Summary(1, 1).update(y, u)).step(500), sf.fit(y, u).step(500))


@pytest.mark.parametrize("lag", [250, 2500])
def test_a_slow_plant_is_fitted_to_the_block_means_of_all_rows(rng, small_excerpt, tmp_path, lag):
    y, u = slow(rng, lag)
    y[::997] = -9999
    sf.Summary(1, 1).update(y[:25_001], u[:25_001]).save(tmp_path / "summary.json")
    model = sf.fit(sf.Summary.load(tmp_path / "summary.json").update(y[25_001:], u[25_001:]))
    path = model.path()
    assert "block-means" in codes(model) and model.info.samples == 60_000
    assert abs(path.gain - 1) < 4 * path.gain_std < 0.05
    assert path.time_constants[0] == pytest.approx(lag, rel=0.05)
    assert abs(path.dead_time - lag // 4) < 4 * path.dead_time_std
    assert model.innovation_covariance.item() == pytest.approx(0.25, rel=0.1)


@settings(max_examples=10, deadline=None, derandomize=True)
@given(st.lists(st.integers(1, 99_999), max_size=5, unique=True))
def test_block_means_of_a_ramp_lie_on_it_however_it_is_cut(cuts):
    parts = np.split(np.arange(100_000.0)[:, None] * [1, 1], sorted(cuts))
    blocks = (decimation.Blocks.of(Record(z, 1, np.array([0, len(z)])), z[0, 0] > 0) for z in parts)
    blocks = reduce(decimation.Blocks.then, blocks)
    means = blocks.decimated(1)
    starts = blocks.size * (1 + 2 * np.arange(len(means)))
    assert blocks.sums.size <= 2**16 and len(means) > 8000
    np.testing.assert_allclose(means.z, np.c_[starts + blocks.size, starts] - 0.5, atol=blocks.size / 4)


def test_the_excerpt_is_where_the_input_moves(rng, small_excerpt):
    u = np.zeros(30_000)
    u[17_000:19_000] = rng.standard_normal(2000)
    kept = sf.Summary(1, 1).update(plant(u) + 0.1 * rng.standard_normal(30_000), u).kept()
    np.testing.assert_array_equal(kept.record.u[:, 0], u[16_000:20_000])


def test_misuse_is_named(rng):
    with pytest.raises(sf.DataError, match=r"\(time, 2\)"):
        sf.Summary(2, 1).update(np.zeros((5, 3)), np.zeros(5))
    with pytest.raises(sf.DataError, match="merge only"):
        sf.Summary(2, 1).merge(sf.Summary(1, 1))
    with pytest.raises(sf.DataError, match="needs at least"):
        sf.fit(sf.Summary(1, 1))
    with pytest.raises(ValueError, match="needs the samples"):
        sf.fit(sf.Summary(1, 1).update(*record(rng)), method="moments")


def test_an_integrator_keeps_its_quick_lag_in_a_long_stream(rng, small_excerpt):
    plant, u = sf.Model([[1, 0.1], [0, 0.7]], [0, 1], [1, 0]), rng.standard_normal(100_000)
    model = sf.fit(sf.Summary(outputs=1, inputs=1).update(sf.systems.simulate(plant, u, process=0.1, sensor=0.5).y, u))
    assert model.order == 2
    np.testing.assert_allclose(model.step(30), plant.step(30), rtol=0.05, atol=0.05)
