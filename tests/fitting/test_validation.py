import numpy as np
import physics
import pytest

import statefit as sf


@pytest.mark.parametrize("stamps", ["even", "jitter", "uneven"])
def test_the_free_form_beats_equations_that_miss_a_state_and_no_others(stamps, tmp_path):
    rng = np.random.default_rng(0)
    plant, even = physics.spring(0.01), 0.1 * np.arange(800)
    times = {"even": even, "jitter": even + rng.normal(0, 1e-3, 800), "uneven": physics.uneven(rng, 800, 0.1)}[stamps]
    data = plant.record(rng, times)[0]
    right = sf.validate(plant.fit(data), data)
    assert right.passed and not right.free_form.better
    with pytest.warns(sf.FitWarning, match="miss part of the response"):
        massless = sf.fit(data, structure=sf.GreyBox("travel' = (force - k * travel) / c", {"k": 50, "c": 10}))
    wrong = sf.validate(massless, data)
    assert wrong.free_form.better and not wrong.passed and "equations miss something" in repr(wrong)
    if stamps == "even":
        sf.write_report(tmp_path / "page.html", massless, data)
        assert (tmp_path / "page.html").read_text(encoding="utf-8").count("equations miss something,") >= 2


def test_other_models_and_short_records_have_no_free_form(rng):
    plant = physics.room()
    data = plant.record(rng, np.arange(60.0), first=[20], clock=3)[0]
    assert sf.validate(sf.fit(data), data).free_form is None
    assert not getattr(sf.validate(plant.fit(data), data[:8]).free_form, "better", False)
