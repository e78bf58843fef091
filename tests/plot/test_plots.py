import subprocess
import sys

import numpy as np
import pytest
from matplotlib.figure import Figure
from numpy.testing import assert_allclose
from plants import lagging
from scipy.signal import tf2ss
from uncertain import random_model, uncertain

import statefit as sf
from statefit import plot
from statefit.data.info import CandidateRow, Info, OrderRow
from statefit.plot.ticks import Plain


def record(model, rng, samples=400):
    return sf.systems.simulate(model, rng.standard_normal((samples, len(model.inputs))))


def test_step_and_bode_draw_the_chosen_channel_with_its_band(rng):
    model = uncertain(random_model(rng, dt=0.1, delay=[0, 2]), rng)
    (axes,) = plot.step(model, 30, outputs="y2", inputs=1).axes
    step, std = model.step(30)[:, 1, 1], model.step_std(30)[:, 1, 1]
    assert_allclose(axes.lines[-1].get_xydata(), np.column_stack([0.1 * np.arange(30), step]), atol=1e-12)
    assert_allclose(axes.collections[0].get_paths()[0].vertices[:, 1].max(), (step + 1.96 * std).max(), 1e-5)
    hertz, gain = plot.bode(model, outputs=0, inputs="u2").axes[0].lines[0].get_data()
    assert_allclose(gain, abs(model.frequency_response(hertz)[:, 0, 1]))
    with pytest.raises(ValueError, match="Did you mean 'y2'"):
        plot.step(model, outputs="y22")


@pytest.mark.parametrize("pole", [0.95, 1])
def test_bode_draws_the_records_response_on_the_models_and_shades_the_rest(rng, pole):
    model, u = sf.Model(pole, 0.05, 1, delay=20, dt=2), np.repeat([0.0, 1.0], [50, 450])
    data = sf.Data(model.simulate(u) + 0.01 * rng.standard_normal((500, 1)), u)
    top, middle, bottom = plot.bode(model, data=data).axes
    (hertz, gain), phase = top.lines[1].get_data(), middle.lines[1].get_ydata()
    assert_allclose(gain[:5], abs(model.frequency_response(hertz[:5])).ravel(), rtol=0.1)
    assert_allclose(phase[:5], model.bode(hertz[:5]).phase.ravel(), atol=6)
    assert bottom.lines[0].get_ydata()[:3].min() > 0.8
    shaded = np.concatenate([path.vertices[:, 0] for path in bottom.collections[0].get_paths()])
    assert hertz[4] < shaded.min() < 0.1 and shaded.max() > 0.24


@pytest.mark.parametrize(
    ("ticks", "labels"),
    [
        ([0.1 + 0.2, 0.4], ["0.3", "0.4"]),
        ([101325.1, 101325.2], ["101325.1", "101325.2"]),
        ([1e-9, 1], ["1e\N{MINUS SIGN}09", "1"]),
    ],
)
def test_ticks_are_written_in_full(ticks, labels):
    assert Plain().format_ticks(ticks) == labels


def test_the_spectrum_adds_up_to_the_variance():
    model = sf.Model(0.5, None, 1, K=0.5, innovation_covariance=3, dt=0.1)
    hertz, power = plot.spectrum(model, np.linspace(1e-6, 5, 400)).axes[0].lines[0].get_data()
    assert_allclose(np.trapezoid(power, hertz), 3 / (1 - 0.25), rtol=1e-4)


def test_a_long_record_is_thinned_without_losing_an_extreme(rng):
    model, u = sf.Model(0.5, 1, 1), rng.standard_normal(200_000)
    y = model.simulate(u)
    measured = plot.compare(model, sf.Data(y, u)).axes[0].lines[0].get_ydata()
    assert len(measured) <= 3000 and (measured.min(), measured.max()) == (y.min(), y.max())


def test_rows_with_stamps_of_their_own_are_drawn_at_them(rng):
    times, u = np.cumsum(rng.uniform(0.5, 1.5, 200)), rng.choice([0.0, 1.0], 20).repeat(10)
    data = sf.Data(lagging(u, 4) + 0.05 * rng.standard_normal(200), u, times=times)
    model = sf.fit(data, structure=sf.GreyBox("x' = (k * u1 - x) / tau\ny1 = x", {"k": 1, "tau": 1}))
    assert_allclose(plot.record(model, data).axes[0].lines[0].get_xdata(), times - times[0])


def test_many_outputs_are_cut_to_a_few_that_include_the_worst(rng):
    model = random_model(rng, m=28, K=None)
    result = sf.compare(model, record(model, rng))
    figure = plot.compare(result)
    assert len(figure.axes) == 6 and figure.get_suptitle() == "6 of 28 outputs"
    assert any(axes.get_title("left").startswith(f"y{result.fit.argmin() + 1}:") for axes in figure.axes)


def test_names_are_not_taken_for_mathematics(rng):
    model = random_model(rng, outputs=[r"$\bad{$", "_b"], inputs=["$x^$", "v"], units={"_b": "$$"})
    data = record(model, rng)
    for figure in (plot.compare(model, data), plot.residuals(model, data), plot.step(model), plot.bode(model)):
        assert figure._repr_png_().startswith(b"\x89PNG")
    assert len(figure.legends[0].texts) == 2


def test_order_and_poles_draw_into_a_given_figure(rng):
    model = random_model(rng, info=Info(orders=(OrderRow(4, 1.0, 0.0), OrderRow(5, 0.1, 9.0))))
    assert plot.order(model, figure=(figure := Figure())) is figure and len(figure.axes[0].patches) == 2
    assert_allclose(plot.poles(model).axes[0].lines[0].get_xydata() @ [1, 1j], model.poles)
    with pytest.raises(ValueError, match="order was given"):
        plot.order(random_model(rng))


def test_pyplot_is_never_loaded():
    script = "import sys, statefit as sf; sf.plot.step(sf.Model(.5, 1, 1))"
    script += "; sys.exit('matplotlib.pyplot' in sys.modules)"
    subprocess.run([sys.executable, "-c", script], check=True)


def test_a_choice_among_forms_shows_the_candidates():
    rows = CandidateRow("2 lags", 0.0, ""), CandidateRow("1 lag, $x$", 7.5, "")
    (axes,) = sf.plot.order(sf.Model(0.5, 1, 1, info=Info(candidates=rows))).axes
    assert axes.collections[0].get_offsets()[:, 0].tolist() == [0, 7.5]
    with pytest.raises(ValueError, match="follows from the equations, cycles"):
        sf.plot.order(sf.Model(0.5, 1, 1))


def test_the_bode_plot_keeps_a_notch_and_a_resonance_in_view(rng):
    notch, peak = (np.exp((1j - 0.002) * 2 * np.pi * cycles) for cycles in (0.11, 0.2))
    servo = sf.Model(*tf2ss(np.poly([notch, notch.conj()]).real, np.poly([1, 1, peak, peak.conj()]).real), dt=1.0)
    data = sf.systems.simulate(servo, rng.standard_normal(4000), sensor=1e-3)
    axes = sf.plot.bode(servo, data=data).axes[0]
    deepest, drawn = abs(servo.frequency_response(0.11)).item(), axes.lines[0].get_xydata()
    assert axes.get_ylim()[0] < drawn[drawn[:, 0] < 0.15, 1].min() < 1.1 * deepest
