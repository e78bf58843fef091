import html
import re
from dataclasses import replace

import numpy as np
import pytest
from browser import CHROMIUM, browser
from plants import lagging
from uncertain import random_model, uncertain

import statefit as sf
from statefit.data.info import CandidateRow, DisturbanceRow, Info, Note
from statefit.model.disturbance import Disturbance
from statefit.model.scores.review import review
from statefit.model.scores.verdict import CARE, NO, YES
from statefit.report.sections import judge

PLANT = sf.Model([[1.5, -0.7], [1, 0]], [1, 0], [1, 0.5], dt=0.1, delay=2)


def record(rng, plant=PLANT, sensor=0.2, samples=1500):
    return sf.systems.simulate(plant, rng.standard_normal(samples), sensor=sensor, seed=rng)


def verdict(model, data, held_out=True):
    return judge(review(model, data, held_out))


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


def with_info(model, **changes):
    return model.replace(info=replace(model.info, **changes))


def test_an_ambiguous_record_is_good_for_forecasts_only(rng):
    model = with_info(sf.fit(record(rng)), notes=(Note("ambiguous", "Record a step.", True),))
    result = verdict(model, record(rng))
    assert [use.level for use in result.uses] == [CARE, YES, CARE] and "does not settle" in result.headline


def test_a_single_bump_is_trusted_and_asks_for_a_step_back(rng):
    u = np.repeat([0.0, 1.0], [40, 260])
    data = sf.Data(lagging(u, 50, 7) + 0.02 * rng.standard_normal(300), u)
    result = verdict(sf.fit(data, order=1), data, None)
    assert result.level == YES and len(result.advice) == 1 and "Step back" in result.advice[0]


def test_disturbances_that_the_model_accounts_for_do_not_count_against_it(rng):
    t, u = np.arange(1500), rng.choice([-1.0, 1.0], 30).repeat(50)
    clean = lagging(u, 20, 5) + 0.05 * rng.standard_normal(1500)
    extra = 6 * (t >= 420) - 2 * lagging(1.0 * (t >= 1010), 20) + 3 * np.sin(2 * np.pi * t / 37)
    turn = 2 * np.pi / 37
    tone = Disturbance([[np.cos(turn), np.sin(turn)], [-np.sin(turn), np.cos(turn)]], [1, 0], [0, 0])
    plain = sf.fit(clean, u, order=1, feedthrough=False)
    model = plain.replace(disturbance=tone, uncertainty=plain.parts.uncertainty, info=replace(plain.info, scoring=None))
    found = [("jump", 6, 420), ("load", -4, 1010), ("tone", 3, None, 37)]
    told = with_info(model, disturbances=tuple(DisturbanceRow(kind, "y1", *rest) for kind, *rest in found))
    data = sf.Data(clean + extra, u)
    seen = review(told, data, False)
    assert judge(seen).level == YES and verdict(model, data, False).uses[0].level == NO
    errors = abs(seen.added[:, 0] - extra)
    assert errors.mean() < 0.01 and errors.max() < 0.15  # a load's first row is known only to the noise of one reading
    assert {" sensor jump", " load step"} <= {text.get_text() for text in sf.plot.record(seen).legends[0].texts}


def test_the_fitted_rows_are_recognised(rng):
    data = record(rng)
    data = data.replace(y=data.y + 99 * (np.arange(1500) == 300)[:, None]).without([(5, "u1")])
    model = sf.fit(data[:1000])
    own, grown, other = (review(model, part) for part in (data[:1000], data, data[500:]))
    assert own.fitted and not own.held_out and other.unknown and not other.fitted
    assert grown.held_out == slice(1000, 1500) and len(grown.tests.simulation.data) == 500
    assert np.argwhere(grown.aside).tolist() == [[300, 0]] and np.argwhere(grown.missing).tolist() == [[5, 1]]
    assert review(model, data, sf.compare(model, data[200:700])).held_out == slice(200, 700)


def test_the_page_gives_the_plant_in_numbers_and_the_runners_up(rng, tmp_path):
    rows = CandidateRow("one lag", 0, ""), CandidateRow("two <lags>", 7.5, "the second lag is not needed")
    pole = np.exp(-1 / 20)
    model = sf.Model(pole, 3 * (1 - pole), 1, delay=4, dt=0.5, info=Info(candidates=rows))
    sf.write_report(tmp_path / "r.html", model, record(rng, model, samples=400))
    cells = re.findall("<td>(.*?)</td>", (tmp_path / "r.html").read_text("utf-8"))
    # Dead time, then that plus 10 s times -log(0.9), 1 and -log(0.05).
    assert cells[1:6] == ["3", "2 s", "3.05 s", "12 s", "32 s"]
    assert cells[cells.index("two &lt;lags&gt;") + 1 :][:2] == ["7.5", "the second lag is not needed"]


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


@pytest.mark.parametrize("wander", [0, 0.01])
def test_a_process_model_is_trusted_beside_the_disturbances_that_it_found(rng, wander):
    t, u = np.arange(1200), np.append(0, rng.choice([-1.0, 1.0], 19)).repeat(60)
    noise = 0.1 * rng.standard_normal(1200) + wander * rng.standard_normal(1200).cumsum()
    data = sf.Data(lagging(u, 20, 8) + 5 * (t >= 450) + 2 * lagging(1.0 * (t >= 870), 20) + noise, u)
    seen = review(sf.fit(data, structure=sf.Process(lags=1)), data)
    assert judge(seen).level == YES and seen.tests.passed
