import numpy as np
import pytest
from curved import SHAPE, curved, shape, slope
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy.integrate import solve_ivp
from scipy.optimize import brentq

import statefit as sf
from statefit.model.curves.characteristic import characteristic
from statefit.model.curves.describing import note
from statefit.model.curves.shape import Shape

U = np.repeat([0.2, 0.9, 0.5, 0.05, 0.7], 60)
SPRING = 1.0, 2.0, 25.0  # a mass that rings: 5 samples for each radian, with a damping of 0.2
PLANTS = {
    "valve": curved(valve=SHAPE),
    "sensor": curved(sensor=Shape(0.0, 2.0, SHAPE.bends)),
    "loss": curved(loss=SHAPE),
    "spring": curved(loss=Shape(0.0, 1.0, (1.0,)), denominator=SPRING),
    "friction": curved(friction=0.1),
    "lag": curved(inputs=2, lag_input=1, lag_range=(0.0, 1.0), lag_change=0.5),
    "lag alone": curved(inputs=2, own_paths=False, lag_input=1, lag_range=(0.0, 1.0), lag_change=0.5),
    "shared loss": curved(inputs=2, loss=SHAPE, mix=(0.0, 0.25)),
}


def solved(rate, start):
    """The first state at each sample, by SciPy's integrator, with U held and 3 samples late."""
    states, late = [np.atleast_1d(start)], np.r_[[U[0]] * 3, U[:-3]]
    for u in late[::3]:
        states += list(solve_ivp(lambda _, x, u=u: rate(x, u), (0, 3), states[-1], t_eval=[1, 2, 3], rtol=1e-8).y.T)
    return np.array(states)[:-1, 0]


def spring(x):
    return np.expm1(np.clip(x, 0, 1)) / np.expm1(1) + np.exp(np.clip(x, 0, 1)) / np.expm1(1) * (x - np.clip(x, 0, 1))


@pytest.mark.parametrize(
    ("name", "rate", "start", "sensor"),
    [
        ("valve", lambda x, u: (shape(u) - x) / 20, shape(0.2), None),
        ("sensor", lambda x, u: (u - x) / 20, 0.2, shape),
        ("loss", lambda x, u: (u - shape(x)) / 20, np.log10(2.8), None),
        ("spring", lambda x, u: [x[1], (u - spring(x[0]) - 2 * x[1]) / 25], [np.log1p(0.2 * np.expm1(1)), 0], None),
        ("friction", lambda x, u: (u - x - 0.1 * np.tanh(1e3 * x)) / 20, 0.1, None),
    ],
)
def test_a_simulation_solves_the_plants_equation(name, rate, start, sensor):
    x = solved(rate, start)
    assert_allclose(PLANTS[name].curves.simulate(U)[:, 0], 5 + 2 * (sensor(x) if sensor else x), atol=0.006)


@pytest.mark.parametrize("name", PLANTS)
def test_the_model_at_a_point_gives_the_answer_to_small_steps(name):
    curves = PLANTS[name].curves
    point = np.full(len(curves.inputs), 0.63)
    local = curves.at(point)
    for j, nudge in enumerate(0.01 * np.eye(len(point))):
        up, down = (curves.simulate(np.vstack([point, *[point + way * nudge] * 150]))[1:, 0] for way in (1, -1))
        assert_allclose((up - down) / 0.02, local.step(150)[:, 0, j], atol=0.03 * abs(local.gain).max())
    assert_allclose(local.y0, curves.simulate([point, point])[-1])
    assert_array_equal(local.u0, point)
    assert local.curves is None and local.dt == 0.5


def test_gain_lag_and_error_bars_at_a_point_are_those_of_the_closed_form():
    valve, tank = (PLANTS[name].curves.at(0.8).path() for name in ("valve", "loss"))
    assert (valve.gain, valve.gain_std) == pytest.approx((2 * slope(0.8), 0.02 * slope(0.8)), rel=1e-3)
    stiffness = slope(brentq(lambda x: shape(x) - 0.8, 0, 1))
    assert (tank.gain, *tank.time_constants) == pytest.approx((2 / stiffness, 10 / stiffness), rel=1e-3)
    drawn = characteristic(PLANTS["valve"].curves, 0, 0)
    assert_allclose(drawn.steady, 5 + 2 * shape(drawn.u), atol=1e-3)
    assert_allclose(drawn.gain_std, 0.02 * slope(drawn.u), rtol=0.01)


@given(st.lists(st.floats(-3, 3), min_size=1, max_size=4), st.floats(-50, 50))
def test_any_shape_rises_has_an_inverse_and_goes_on_straight(bends, x):
    curve = Shape(-1.0, 2.0, tuple(bends))
    assert curve.inverse(curve(x)) == pytest.approx(x, abs=1e-6) and curve(x + 0.01) > curve(x)
    assert_allclose(curve(np.array([-1.0, 2.0])), [-1, 2])
    assert_allclose(np.diff(curve(np.array([2.0, 12, 22])), 2), 0, atol=1e-8)
    assert curve.finer()(x) == pytest.approx(curve(x), abs=1e-8)


@pytest.mark.parametrize("name", PLANTS)
@pytest.mark.parametrize("far", [-1e3, 1e3])
def test_far_outside_its_range_a_plant_settles_where_its_local_model_says(name, far):
    curves = PLANTS[name].curves
    u = np.repeat([0.5, far], [1, 1500])[:, None].repeat(len(curves.inputs), axis=1)
    local = curves.at(u[-1])
    assert curves.simulate(u)[-1] == pytest.approx(local.y0, rel=1e-3)
    assert abs(local.y0) < 1e4 and abs(local.poles).max() < 1


def test_an_integrator_has_a_model_only_where_it_rests():
    curves = curved(valve=SHAPE, integrates=True, ramp=-2 * shape(0.5)).curves
    assert curves.at(0.5).path().gain == pytest.approx(2 * slope(0.5) / 0.5, rel=1e-3)
    with pytest.raises(ValueError, match=r"'y1' integrates, and does not rest .* 3\.04 per s"):
        curves.at(1)


def test_bad_inputs_get_a_clear_error():
    curves = PLANTS["valve"].curves
    with pytest.raises(ValueError, match="shape"):
        curves.at([1, 2])
    with pytest.raises(ValueError, match="finite"):
        curves.at(np.nan)
    with pytest.raises(sf.DataError, match="missing in row 1"):
        curves.simulate([0, np.nan])
    with pytest.raises(ValueError, match="Leave horizon out"):
        sf.compare(curves, sf.Data(U, U), 5)
    with pytest.raises(ValueError, match="has no curves"):
        sf.plot.curves(sf.Model(0.5, 1, 1))


def test_compare_fits_the_first_state_of_each_experiment_and_bridges_gaps():
    model = PLANTS["valve"]
    y = model.curves.simulate(U)
    data = sf.Data.join([sf.Data(y[70:], U[70:], dt=0.5), sf.Data(y[130:], U[130:], dt=0.5)]).without(
        [(20, "y1"), (30, "u1")]
    )
    both = sf.compare(model, data)
    assert sf.compare(model.curves, data).fit.item() == both.curved.fit.item() > 99.99 > 80 > both.fit.item()
    assert "with its curves: 100.00%" in str(both)
    assert " with its curves" in {text.get_text() for text in sf.plot.compare(both).legends[0].texts}
    assert sf.plot.compare(model.curves, data).axes[0].get_title("left").endswith("fit 100.0%")


@pytest.mark.parametrize("name", PLANTS)
def test_curves_are_saved_exactly_and_dropped_with_new_matrices(name, tmp_path):
    model = PLANTS[name]
    model.save(tmp_path / "m.json")
    loaded, u = sf.load(tmp_path / "m.json"), U[:, None].repeat(len(model.inputs), axis=1)
    assert_array_equal(loaded.curves.simulate(u), model.curves.simulate(u))
    assert_array_equal(loaded.curves.at(u[0]).gain_std, model.curves.at(u[0]).gain_std)
    assert str(loaded.curves) == str(model.curves) and model.replace(A=0.5 * model.parts.A).curves is None


def test_the_words_name_each_kind_and_how_far_gain_and_lag_vary():
    kinds = [model.curves.kinds for model in PLANTS.values()]
    assert kinds == [("input",), ("output",), ("state",), ("state",), ("friction",), *[("state",)] * 3]
    told = note(PLANTS["loss"].curves)
    assert "gain from 0.782 to 7.82, lag from 3.91 s to 39.1 s" in told.message and not told.misleading
    assert "friction takes 0.1 of 'u1'" in str(PLANTS["friction"])


def test_the_plot_draws_each_pair_over_the_range_visited():
    figure = PLANTS["valve"].curves.plot()
    u, level = figure.axes[0].lines[0].get_data()
    assert (u[0], u[-1]) == (0, 1) and level == pytest.approx(5 + 2 * shape(u), abs=1e-3)
    assert len(sf.plot.curves(PLANTS["lag"]).axes) == 6 and len(sf.plot.curves(PLANTS["lag"], inputs=1).axes) == 3
