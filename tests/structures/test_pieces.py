"""The two ways round a pass over all samples: in pieces, and on an excerpt."""

import numpy as np
import pytest
from plants import miss, record
from scipy.signal import lfilter

import statefit as sf
from statefit.structures.statespace import maximum

pytestmark = pytest.mark.filterwarnings("ignore::statefit.FitWarning")


def test_an_unstable_plant_is_simulated_in_pieces(rng):
    reference, noise = rng.standard_normal((2, 4000))
    y = lfilter([0, 1], [1, -0.55], reference) + lfilter([0.02, -0.021], [1, -0.55], noise)
    model = sf.fit(y, reference - 0.5 * y, order=1, focus="simulation")
    assert model.info.focus == "simulation" and 20 <= model.info.horizon < 400
    assert miss(model, [1.05]) < 0.01


def test_a_record_too_long_for_a_pass_keeps_the_fit_of_its_summary(rng, monkeypatch):
    y, u = record(rng, 20_000)
    y[rng.random(len(y)) < 0.02] = np.nan
    monkeypatch.setattr(maximum, "work_per_sample", lambda *_: 1e12)
    model = sf.fit(y, u, order=2)
    assert miss(model) < 0.002 and np.isfinite(model.step_std(10)).all()
