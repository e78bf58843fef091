import pickle

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.linalg import block_diag
from statsmodels.tsa.statespace.kalman_smoother import KalmanSmoother

import statefit as sf
from statefit.numerics import kalman

pytestmark = pytest.mark.filterwarnings("error", "ignore:The univariate filtering approach")


def random_model(rng, n=3, m=2, p=2, dtype=float, rank=None, **more):
    def draw(*shape):
        return rng.standard_normal(shape) + (1j * rng.standard_normal(shape) if dtype is complex else 0)

    A, G, H = draw(n, n), draw(n, n if rank is None else rank), draw(m, m + 2)
    noise = {"process_covariance": 0.1 * G @ G.conj().T, "sensor_covariance": 0.2 * H @ H.conj().T}
    point = {"u0": draw(p), "y0": draw(m), "drift": draw(n)}
    A *= 0.9 / abs(np.linalg.eigvals(A)).max()
    return sf.Model(A, draw(n, p), draw(m, n), draw(m, p), **noise, **point, **more)


def record(model, rng, samples, gaps=0.0):
    """Noisy data and the noise-free outputs."""
    u = model.u0 + rng.standard_normal((samples, len(model.inputs)))
    Q, R = model.process_covariance.real, model.sensor_covariance.real
    w, z = (rng.multivariate_normal(np.zeros(len(M)), M, samples) for M in (Q, R))
    truth = model.simulate(u) + sf.Model(model.A, np.eye(len(Q)), model.C).simulate(w)
    return sf.Data(np.where(rng.random(z.shape) < gaps, np.nan, truth + z), u), truth


def dense(model, data, x0, P0, upto):
    """Each state's mean and covariance given the first `upto` rows, from the joint Gaussian."""
    T, n, u = len(data), len(model.A), data.u - model.u0
    reach = np.linalg.inv(np.eye(T * n) - np.kron(np.eye(T, k=-1), model.A))
    mean = reach @ np.concatenate([x0, (u[:-1] @ model.B.T + model.drift).ravel()])
    P = reach @ block_diag(P0, *[model.process_covariance] * (T - 1)) @ reach.conj().T
    seen = (~np.isnan(data.y) & (np.arange(T) < upto)[:, None]).ravel()
    H, R = np.kron(np.eye(T), model.C)[seen], np.kron(np.eye(T), model.sensor_covariance)[seen][:, seen]
    gain = P @ H.conj().T @ np.linalg.inv(H @ P @ H.conj().T + R)
    mean = mean + gain @ ((data.y - model.y0 - u @ model.D.T).ravel()[seen] - H @ mean)
    return mean.reshape(T, n), np.einsum("titj->tij", (P - gain @ H @ P).reshape(T, n, T, n))


@given(
    seed=st.integers(0, 10**6),
    n=st.integers(1, 4),
    m=st.integers(1, 3),
    p=st.integers(0, 2),
    dtype=st.sampled_from([float, complex]),
    rank=st.integers(0, 4),
    delay=st.integers(0, 2),
)
def test_filter_smoother_and_forecast_match_the_joint_gaussian(seed, n, m, p, dtype, rank, delay):
    rng = np.random.default_rng(seed)
    model = random_model(rng, n, m, p, dtype, rank, delay=delay)
    data, _ = record(model, rng, 14, gaps=0.3)
    root = rng.standard_normal((len(model.A), 2))
    start = {"x0": rng.standard_normal(len(model.A)), "P0": root @ root.T}
    filtered = model.filter(data, **start)
    forecast = model.forecast(data[:9], data.u[9:], **start)
    for result, upto, own, rows in [
        (model.smooth(data, **start), 14, slice(None), slice(None)),
        (filtered, 6, 5, 5),
        (forecast, 9, slice(None), slice(9, None)),
    ]:
        mean, covariance = dense(model, data, *start.values(), upto)
        output = model.y0 + mean @ model.C.T + (data.u - model.u0) @ model.D.T
        variance = np.einsum("ij,tjk,ik->ti", model.C, covariance, model.C.conj()).real
        np.testing.assert_allclose(result.mean[own], mean[rows], atol=1e-9)
        np.testing.assert_allclose(result.covariance[own], covariance[rows], atol=1e-9)
        np.testing.assert_allclose(result.output[own], output[rows], atol=1e-9)
        np.testing.assert_allclose(result.output_std[own] ** 2, variance[rows], atol=1e-9)


@pytest.mark.parametrize("diffuse", [False, True])
@pytest.mark.parametrize("block", [1, 2**21])
def test_agreement_with_statsmodels_through_settled_stretches_and_gaps(rng, monkeypatch, block, diffuse):
    monkeypatch.setattr(kalman, "_BLOCK", block)
    model = random_model(rng, 4)
    data, _ = record(model, rng, 700)
    y = data.y.copy()
    y[200:330, 0], y[500:510] = np.nan, np.nan
    peer = KalmanSmoother(2, 4, tolerance=0)
    peer.bind(y)
    peer["design"], peer["transition"], peer["selection"] = model.C, model.A, np.eye(4)
    peer["state_cov"], peer["obs_cov"] = model.process_covariance, model.sensor_covariance
    peer["state_intercept"] = ((data.u - model.u0) @ model.B.T + model.drift).T
    peer["obs_intercept"] = ((data.u - model.u0) @ model.D.T + model.y0).T
    peer.initialize_diffuse() if diffuse else peer.initialize_known(np.zeros(4), np.eye(4))
    expected, start = peer.smooth(), {} if diffuse else {"P0": 1}
    filtered, smoothed = (run(data.replace(y=y), **start) for run in (model.filter, model.smooth))
    np.testing.assert_allclose(filtered.mean[2:], expected.filtered_state.T[2:], atol=1e-8)
    np.testing.assert_allclose(filtered.covariance[2:], expected.filtered_state_cov.T[2:], atol=1e-8)
    np.testing.assert_allclose(smoothed.mean, expected.smoothed_state.T, atol=1e-8)
    np.testing.assert_allclose(smoothed.covariance, expected.smoothed_state_cov.T, atol=1e-8)
    assert smoothed.log_likelihood == pytest.approx(filtered.log_likelihood, abs=1e-8)
    assert diffuse or filtered.log_likelihood == pytest.approx(expected.llf, abs=1e-8)


def test_dead_time_outside_the_state_gives_the_estimates_of_the_whole_system(rng):
    model = random_model(rng, delay=[3, 1])
    data, _ = record(model, rng, 60)
    quick, whole = model.filter(data), model.filter(data, P0=[1e12] * 7)
    np.testing.assert_allclose(quick.mean[9:], whole.mean[9:], atol=1e-6)
    np.testing.assert_allclose(quick.covariance[9:], whole.covariance[9:], atol=1e-6)


def test_a_missing_input_is_unknown_and_experiments_are_apart(rng):
    model = random_model(rng, p=1)
    data, truth = record(model, rng, 200)
    u = data.u.copy()
    u[50] = np.nan
    # The same thing said another way: the input is a state that is drawn afresh, here at every sample.
    A, C = np.block([[model.A, model.B], [np.zeros((1, 4))]]), np.hstack([model.C, model.D])
    Q, R = block_diag(model.process_covariance, 1e9), model.sensor_covariance
    twin = sf.Model(A, None, C, y0=model.y0, drift=[*model.drift, 0], process_covariance=Q, sensor_covariance=R)
    blind = model.smooth(data.replace(u=u * np.nan))
    np.testing.assert_allclose(blind.output, twin.smooth(sf.Data(data.y)).output, atol=1e-6)
    one, known = model.smooth(data.replace(u=u)), model.smooth(data)
    assert (one.output_std[50] > known.output_std[50]).all()
    assert (abs(one.output - truth)[48:53] < 4 * one.output_std[48:53]).all()
    both = model.smooth([data[:80], data[120:]])
    np.testing.assert_array_equal(both.mean[80:], model.smooth(data[120:]).mean)


@pytest.mark.parametrize("options", [{}, {"delay": [0, 3]}, {"dtype": complex, "delay": 1}, {"p": 0}])
def test_the_tracker_matches_the_filter_and_can_be_resumed(rng, options):
    model = random_model(rng, **options)
    data, _ = record(model, rng, 260)
    y, u = data.y.copy(), data.u.copy()
    y[20:24], y[30, 0], y[200, 1], u[40:42], u[150, :1] = np.nan, np.nan, 500, np.nan, np.nan
    batch, tracker = model.filter(sf.Data(y, u), reject=6), model.tracker(reject=6)
    for t in range(260):
        np.testing.assert_allclose(tracker.update(y[t], u[t]), batch.mean[t], atol=1e-8)
        if t % 10 == 0:
            tracker = pickle.loads(pickle.dumps(tracker))
            for name in ("covariance", "output", "output_std", "rejected"):
                np.testing.assert_allclose(getattr(tracker, name), getattr(batch, name)[t], 1e-7, 1e-8)
    ahead = model.forecast(sf.Data(y, u), 1, reject=6).mean[0]
    np.testing.assert_allclose(tracker.next_mean, ahead, atol=1e-8)


def test_spikes_are_set_aside_but_a_real_jump_is_followed(rng):
    model = sf.Model(1, None, 1, process_covariance=0.01, sensor_covariance=1)
    y = record(model, rng, 600)[0].y + 50 * (np.arange(600) >= 400)[:, None]
    y[[100, 200, 201]] = -9999
    for result in (model.filter(sf.Data(y), reject=5), model.smooth(sf.Data(y), reject=5)):
        assert list(np.flatnonzero(result.rejected)) == [100, 200, 201, 400, 401, 402]
        assert abs(result.output[10:350]).max() < 6 and abs(result.output[480:] - y[480:]).max() < 5


def test_four_integrators_keep_positive_covariances_and_honest_intervals(rng):
    model = sf.Model(np.eye(4) + np.eye(4, k=1), None, np.eye(1, 4), process_covariance=1e-4, sensor_covariance=1)
    data, truth = record(model, rng, 5000, gaps=0.1)
    assert abs(truth).max() > 1e8
    for result in (model.filter(data), model.smooth(data)):
        np.testing.assert_array_equal(result.covariance, result.covariance.mT)
        assert np.linalg.eigvalsh(result.covariance).min() > 0
        low, high = result.interval()
        assert ((low < truth) & (truth < high)).mean() == pytest.approx(0.95, abs=0.02)


def test_other_units_change_nothing(rng):
    model = random_model(rng).replace(u0=0, y0=0, drift=0)
    data, _ = record(model, rng, 100, gaps=0.1)
    x, y = np.array([1e-6, 1, 1e6]), np.array([1e8, 1e-4])
    scaled = sf.Model(
        model.A * x[:, None] / x,
        model.B * x[:, None],
        model.C * y[:, None] / x,
        model.D * y[:, None],
        process_covariance=model.process_covariance * np.outer(x, x),
        sensor_covariance=model.sensor_covariance * np.outer(y, y),
    )
    np.testing.assert_allclose(scaled.smooth(data.replace(y=data.y * y)).mean / x, model.smooth(data).mean, 1e-7)


def test_a_random_walk_forecast_widens_as_the_root_of_time():
    model = sf.Model(1, 1, 1, process_covariance=4, sensor_covariance=0)
    forecast = model.forecast(sf.Data([1.0, 2, 7], [0, 0, 1.0]), 4)
    np.testing.assert_allclose(forecast.output[:, 0], [8, 9, 10, 11])
    np.testing.assert_allclose(forecast.reading_std[:, 0], 2 * np.sqrt([1, 2, 3, 4]))


def test_mistakes_are_named(rng):
    model = random_model(rng)
    with pytest.raises(ValueError, match="says nothing about its noise"):
        sf.Model(0.5, 1, 1).tracker()
    with pytest.raises(ValueError, match="x0 has shape"):
        model.tracker(x0=[1, 2])
    with pytest.raises(ValueError, match="standard deviations"):
        model.tracker(reject=True)
    with pytest.raises(sf.DataError, match="u has 0 values"):
        model.tracker().update([1, 2])
    with pytest.raises(sf.DataError, match="infinity"):
        model.tracker().update([1, np.inf], [0, 0])


def test_a_forecast_takes_the_past_as_fit_does(rng):
    import pandas as pd

    y, u = rng.standard_normal((2, 60))
    series = sf.Model(0.8, None, 1, K=0.8, innovation_covariance=1, outputs="sales")
    for past in y, list(y), pd.Series(y), pd.DataFrame({"other": u, "sales": y}):
        np.testing.assert_allclose(series.forecast(past, 3).output.ravel(), y[-1] * 0.8 ** np.arange(1, 4), rtol=1e-4)
    driven = series.replace(B=1, D=0, u0=0, delay=0, inputs="price")
    expected = driven.forecast(sf.Data(y, u), 3).output
    for past in (y, u), pd.DataFrame({"price": u, "sales": y}):
        np.testing.assert_allclose(driven.forecast(past, 3).output, expected)
    with pytest.raises(TypeError, match="needs its inputs too"):
        driven.forecast(y, 3)


@pytest.mark.parametrize(("sensor", "quick"), [(1.0, True), (1e-12, False)])
def test_a_large_filter_with_gaps_works_on_covariances_only_while_that_is_safe(rng, monkeypatch, sensor, quick):
    model = random_model(rng, 10, 3)
    model = model.replace(sensor_covariance=sensor * model.sensor_covariance)
    data, blocks, unsettled = record(model, rng, 300, gaps=0.1)[0], [], kalman.Filter._unsettled
    monkeypatch.setattr(kalman.Filter, "_unsettled", lambda *given: blocks.append(unsettled(*given)) or blocks[-1])
    found = model.filter(data)
    assert [block is not None for block in blocks] == [False, quick]
    monkeypatch.setattr(kalman.Filter, "_unsettled", lambda *_: None)
    exact = model.filter(data)
    for name in "mean", "covariance", "output_std", "log_likelihood":
        np.testing.assert_allclose(getattr(found, name), getattr(exact, name), rtol=1e-9, atol=1e-11)


@pytest.mark.parametrize("failing", [0, 2])
@pytest.mark.parametrize(("process", "sensor"), [(1.0, 1.0), (1e-3, 1.0), (0.0, 1.0), (1.0, 1e-3), (1.0, 1e-12)])
def test_a_large_smoother_with_gaps_gives_the_answer_of_the_roots(rng, monkeypatch, process, sensor, failing):
    model = random_model(rng, 10, 3)
    noise = process * model.process_covariance, sensor * model.sensor_covariance
    model = model.replace(process_covariance=noise[0], sensor_covariance=noise[1])
    data, blocks, smoothed = record(model, rng, 400, gaps=0.1)[0], [], kalman.Unsettled.smoothed

    def watched(*given):
        blocks.append(smoothed(*given))
        return None if len(blocks) == failing else blocks[-1]

    monkeypatch.setattr(kalman, "_BLOCK", 1)
    monkeypatch.setattr(kalman.Unsettled, "smoothed", watched)
    found = model.smooth(data)
    if process == sensor:
        assert len(blocks) == 7 and all(blocks)
    monkeypatch.setattr(kalman, "_LARGE", 99)
    exact = model.smooth(data)
    for name in "mean", "covariance", "output_std", "log_likelihood":
        np.testing.assert_allclose(getattr(found, name), getattr(exact, name), rtol=1e-8, atol=1e-9)
