import numpy as np
import physics
import pytest

import statefit as sf
from statefit.model.physical.equations import Equations
from statefit.structures.greybox.recording import Recording


def late(plant, rng, delay, rows=500, u=None, step=1.0):
    """A record whose input acts `delay` rows after it was logged."""
    u = rng.choice([-1.0, 1.0], (rows + delay, 1)).repeat(12, axis=0)[: rows + delay] if u is None else u
    return plant.record(rng, step * np.arange(rows), u[:rows], first=[20])[0].replace(u=u[delay:])


def score(data, plant, delay=None):
    scores = []

    class Scored:
        def candidates(self, source, options):
            field = sf.GreyBox(plant.text, plant.truth).candidates(source, options)
            scores.append(field[0].score)
            return field

    sf.fit(data, structure=Scored(), delay=delay)
    return scores[0]


@pytest.mark.parametrize("delay", [1, 40])
def test_a_dead_time_is_found_and_told_unless_one_is_given(rng, delay):
    plant = physics.room()
    data = late(plant, rng, delay)
    model = plant.fit(data, {"R": 9})
    assert model.delay.tolist() == [delay] and abs(plant.misses(model)).max() < 3
    assert [note.code for note in model.info.notes] == ["dead-time"] and f"({delay} s)" in model.info.notes[0].message
    assert not plant.fit(data, delay=delay).info.notes


def test_one_step_shows_its_dead_time(rng):
    data = late(physics.room(), rng, 30, 200, np.repeat([[0.0], [1.0]], [40, 190], axis=0), step=0.5)
    assert physics.room().fit(data).delay.tolist() == [30]


def test_right_equations_get_no_dead_time():
    plant = physics.room()
    assert not any(plant.fit(late(plant, rng, 0, 150)).delay.any() for rng in map(np.random.default_rng, range(10)))


def test_the_score_is_a_bic_of_all_readings_in_any_units(rng):
    plant = physics.room()
    data = late(plant, rng, 20)
    clean, spiky = score(data, plant, 20), data.replace(y=data.y + 4.0 * (np.arange(500)[:, None] == 200))
    variance = plant.fit(data, delay=20).innovation_covariance.item()
    assert clean == pytest.approx(500 * (np.log(variance) + 1) + 5 * np.log(508), abs=3)
    assert score(spiky, plant, 20) - clean == pytest.approx(3 * np.log(508), abs=4)
    assert score(data, plant) - clean == pytest.approx(2 * np.log(508), abs=0.5)
    plant.text, plant.truth = plant.text.replace("20", "20000"), {"R": 3000.0, "C": 0.002}
    assert score(data.replace(y=1000 * data.y), plant, 20) - clean == pytest.approx(1000 * np.log(1000), abs=0.5)


@pytest.mark.parametrize("first", [0, 3, 50, 52, 70])
def test_some_rows_have_the_samples_that_they_have_in_the_whole(rng, first):
    data = physics.room().record(rng, physics.uneven(rng, 100, 1), clock=3)[0].replace(breaks=[50])
    equations = Equations.of("T' = P * T - T", [], ["P"], ["T"])
    recording = Recording(data, np.array([5]), False, np.array([0.5]), equations, np.empty(0), data.y, np.zeros(1))
    whole, part = recording.samples(), recording.samples_in(slice(first, 90))
    rows = np.flatnonzero(np.isin(whole.rows, range(first, 89)))
    np.testing.assert_allclose(part.signals[part.rows >= 0][:-1], whole.signals[rows])
    assert (part.before is not None) == (first in (0, 50))
