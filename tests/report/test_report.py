import html
import re

import numpy as np
import pytest
from browser import CHROMIUM, browser
from uncertain import random_model, uncertain

import statefit as sf
from statefit.data.info import Info, Note
from statefit.report.verdict import CARE, NO, YES, judge

PLANT = sf.Model([[1.5, -0.7], [1, 0]], [1, 0], [1, 0.5], dt=0.1, delay=2)


def record(rng, plant=PLANT, sensor=0.2, samples=1500):
    return sf.systems.simulate(plant, rng.standard_normal(samples), sensor=sensor, seed=rng)


def verdict(model, data, held_out=True):
    return judge(model, sf.validate(model, data), held_out)


@pytest.mark.parametrize("sensor", [0.2, 4])
def test_a_right_model_is_trusted_even_if_the_sensor_is_poor(rng, sensor):
    model, data = sf.fit(record(rng, sensor=sensor, samples=4000)), record(rng, sensor=sensor)
    result = verdict(model, data)
    assert result.level == YES and not result.advice
    assert "second run" in verdict(model, data, held_out=False).advice[-1]
    warned = verdict(model.replace(info=Info(notes=(Note("x", "Move the valve.", True),))), data)
    assert warned.level == CARE and warned.advice[0] == "Move the valve."


def test_a_model_of_another_plant_is_not_trusted(rng):
    result = verdict(sf.fit(record(rng)), record(rng, sf.Model(-0.5, 1, 1)))
    assert result.level == NO and "follow the inputs" in result.advice[-1]


def test_an_integrator_is_good_for_control_but_not_for_long_simulations(rng):
    tank = sf.Model(1, 0.1, 1)
    result = verdict(sf.fit(record(rng, tank, 0.05), integrators=1), record(rng, tank, 0.05))
    assert [use.level for use in result.uses] == [CARE, YES, YES]


@pytest.mark.parametrize("sizes", [(2, 1, 0), (2, 1, 1, complex), (0, 1, 1)])
def test_odd_models_get_a_page(rng, tmp_path, sizes):
    model = random_model(rng, *sizes)
    data = sf.Data(rng.standard_normal((200, 1)), rng.standard_normal((200, sizes[2])))
    sf.write_report(tmp_path / "r.html", model, data, held_out=sf.compare(model, data[150:], 1))
    page = (tmp_path / "r.html").read_text("utf-8")
    assert "Do not rely on this model" in page and "trial fit, on 50 samples" in page


@pytest.fixture(scope="module")
def report(tmp_path_factory):
    rng, folder = np.random.default_rng(1), tmp_path_factory.mktemp("report")
    names = {"outputs": ["<i>温度</i> $a^$", "very_long_" * 8], "inputs": "<img src=x>"}
    model = uncertain(random_model(rng, 8, 2, 1, dt=0.5, innovation_covariance=0.01, **names), rng)
    model.save(saved := folder / "it's <b>.json")
    data = sf.systems.simulate(model, rng.standard_normal(1500))
    sf.write_report(folder / "r.html", model, data, held_out=True, source="a&b<u>.csv", model_path=str(saved))
    return folder / "r.html"


def test_the_python_lines_run(report):
    lines, names = re.search('id="python">(.*?)</pre>', report.read_text("utf-8"), re.DOTALL)[1], {}
    exec(html.unescape(lines), names)
    assert names["plant"].nstates == 8


@pytest.mark.skipif(not CHROMIUM, reason="Chromium is not installed")
def test_the_page_stands_alone_and_fits_a_phone(report):
    with browser() as page:
        for width in (1100, 360):
            asked = page.open(report, width)
            assert [address for address in asked if not address.startswith("data:")] == [report.as_uri()]
            page.value("document.querySelectorAll('details').forEach(part => part.open = true) || 0")
            assert page.value("document.documentElement.scrollWidth") <= width
            sizes = page.value("[...document.images].map(image => image.naturalWidth)")
            assert len(sizes) >= 5 and min(sizes) > 0 and max(sizes) < 1.7 * width
        assert page.value("document.querySelector('h2').innerText").startswith("This model can be trusted")
        assert page.value("document.querySelectorAll('i, u, script, img[src=x]').length") == 0
        text = page.value("document.body.innerText")
    for part in ["a&b<u>.csv", "<i>温度</i> $a^$", "<img src=x>", "not fitted to", "jsondecode", "it''s <b>"]:
        assert part in text
