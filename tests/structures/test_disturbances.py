"""Every disturbance is open to every structure, and leaves the plant as it is."""

import numpy as np
import pytest
from scipy.signal import lfilter

import statefit as sf
from benchmarks.plant_tests import Path

pytestmark = pytest.mark.filterwarnings("ignore::statefit.FitWarning")
PLANT = Path(1.5, 0, [(20,)])
STRUCTURES = {
    "process": sf.Process(),
    "free": sf.StateSpace(),
    "equations": sf.GreyBox("y' = (k * u + c - y) / tau", {"k": 1, "c": 10, "tau": 30}),
}
structures = pytest.mark.parametrize("structure", STRUCTURES.values(), ids=STRUCTURES)


def logged(y, u):
    return sf.Data(y, u, dt=1.0, outputs="y", inputs="u")


def kinds(model):
    return {row.kind for row in model.info.disturbances}


@structures
@pytest.mark.parametrize("kind", ["jump", "load", "tone", "trend"])
def test_a_disturbance_is_named_and_does_not_bend_the_plant(rng, structure, kind):
    t, u = np.arange(1200), rng.choice([-1.0, 1.0], 48).repeat(25)
    added = {"jump": 2.0 * (t > 560), "load": PLANT.run(1.0 * (t > 560)), "tone": np.sin(t / 31), "trend": t / 400}
    data = logged(20 + PLANT.run(u) + added[kind] + rng.normal(0, 0.05, 1200), u)
    model = sf.fit(data, structure=structure)
    assert kind in kinds(model) and model.order == 1
    np.testing.assert_allclose(model.step(100)[:, 0, 0], PLANT.step(100), atol=0.02)


@structures
def test_each_experiment_may_have_a_level_of_its_own(rng, structure):
    bumps = [(level, np.repeat([0, size], [20, 150])) for level, size in ((20, 10.0), (25, 4.0))]
    runs = [logged(level + PLANT.run(u) + rng.normal(0, 0.05, 170), u) for level, u in bumps]
    assert sf.fit(runs, structure=structure).gain.item() == pytest.approx(1.5, rel=0.01)
    assert "level" not in kinds(sf.fit(runs, structure=structure, disturbances=False))


def test_a_series_with_no_inputs_keeps_its_pole_beside_a_jump_or_levels(rng):
    noise = lfilter([1], [1, -0.7], rng.standard_normal(1200))
    jumping = sf.fit(noise + 8 * (np.arange(1200) >= 500))
    days = sf.fit([sf.Data(part + level) for part, level in zip(noise.reshape(3, -1), (0, 6, -3), strict=True)])
    (jump,) = jumping.info.disturbances
    assert (jump.kind, jump.row, jump.size) == ("jump", 500, pytest.approx(8, abs=0.6)) and kinds(days) == {"level"}
    assert [abs(model.poles - 0.7).min() for model in (jumping, days)] == pytest.approx([0, 0], abs=0.06)


def test_the_large_steps_of_a_random_walk_are_no_jumps(rng):
    assert not kinds(sf.fit(rng.standard_t(3, 1500).cumsum()))
