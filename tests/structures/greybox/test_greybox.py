import warnings
from dataclasses import replace

import numpy as np
import physics
import pytest
from processes import lagged

import statefit as sf
from statefit.model.model import process_model

EVEN = 0.1 * np.arange(600)


def codes(model):
    return {note.code for note in model.info.notes}


def values(model):
    return np.array([each.value for each in model.parameters.values()])


def test_constants_and_noise_are_found_from_guesses_ten_times_off(rng):
    for plant, disturbed in (physics.motor(), None), (physics.spring(), []):
        data = plant.record(rng, EVEN, clock=5)[0]
        near = plant.fit(data, disturbed=disturbed)
        assert abs(plant.misses(near)).max() < 4 and not near.info.notes
        assert list(near.parameters.sensor_noise.values()) == pytest.approx(plant.sensor, rel=0.12)
        assert list(near.parameters.process_noise.values()) == pytest.approx([q for q in plant.process if q], rel=0.25)
        for _ in range(4):
            start = {name: value * 10.0 ** rng.choice([-1, 1]) for name, value in plant.truth.items()}
            assert abs(plant.misses(plant.fit(data, start, disturbed=disturbed)) - plant.misses(near)).max() < 0.2


def test_two_time_constants_that_can_be_exchanged_are_pointed_out(rng):
    u = rng.choice([-1.0, 1.0], 40).repeat(10)
    lags = process_model([[lagged(2, [9, 2])]])
    data = sf.Data(lags.simulate(u)[:, 0] + rng.normal(0, 0.02, 400), u, outputs="b", inputs="u")
    text = "a' = (gain * u - a) / first\nb' = (a - b) / second"
    for first, second in (1, 20), (20, 1):
        model = sf.fit(data, structure=sf.GreyBox(text, {"gain": 1, "first": first, "second": second}, disturbed=[]))
        assert codes(model) == {"two-optima"} and (values(model)[1] < values(model)[2]) == (first < second)


def test_error_bars_cover():
    plant, misses = physics.room(), []
    for rng in map(np.random.default_rng, range(40)):
        misses.append(plant.misses(plant.fit(plant.record(rng, physics.uneven(rng, 150, 1), first=[22])[0])))
    assert abs(np.mean(misses)) < 0.3 and 0.8 < np.std(misses) < 1.2


def test_units_and_the_order_of_experiments_change_nothing(rng):
    plant = physics.spring(0.02)
    parts = [plant.record(rng, physics.uneven(rng, 150, 0.1), first=rng.normal(0, 0.1, 2))[0] for _ in range(3)]
    model = plant.fit(parts, disturbed=["v"])
    other = [part.replace(y=1e6 * part.y, u=1e-3 * part.u, times=1e9 + 3600 * part.times) for part in parts[::-1]]
    factors = 1e-9 * np.array([3600**2, 3600, 1])
    scaled = plant.fit(other, dict(zip("mck", values(model) * factors * 3, strict=True)), disturbed=["v"])
    assert values(scaled) / factors == pytest.approx(values(model), rel=1e-3)
    assert abs(plant.misses(model)).max() < 3


def test_gaps_and_spikes_do_no_harm(rng):
    plant = physics.motor()
    data = plant.record(rng, physics.uneven(rng, 800, 0.1))[0]
    y, u = data.y.copy(), data.u.copy()
    y[rng.random(y.shape) < 0.1], y[300:360], u[[95, 96, 420]], u[500:540] = np.nan, np.nan, np.nan, np.nan
    spikes = [(0, 1, 2.0), (70, 0, -500.0), (200, 1, 0.5), (201, 1, 0.6), (650, 0, 0.3), (799, 1, 9.0)]
    for row, output, size in spikes:
        y[row, output] = data.y[row, output] + size
    model = plant.fit(data.replace(y=y, u=u))
    assert model.info.outliers == tuple((row, plant.outputs[output]) for row, output, _ in spikes)
    assert abs(plant.misses(model)).max() < 3 and codes(model) == {"missing", "outliers"}
    assert model.parameters["R"].std < 1.3 * plant.fit(data).parameters["R"].std


def test_a_burst_is_set_aside_whole(rng):
    plant = physics.room()
    data = plant.record(rng, np.arange(400.0), first=[20])[0]
    model = plant.fit(data.replace(y=data.y + 5.0 * np.isin(np.arange(400), range(100, 125))[:, None]))
    assert [row for row, _ in model.info.outliers] == list(range(100, 125)) and abs(plant.misses(model)).max() < 3


def test_guesses_in_hours_for_a_record_in_seconds(rng):
    plant = physics.room()
    data = plant.record(rng, np.arange(300.0), first=[20])[0]
    model = plant.fit(data.replace(times=3600 * data.times))
    assert values(model) == pytest.approx([3, 7200], rel=0.03)


def test_a_simulations_error_bars_allow_for_its_correlated_errors(rng):
    plant = physics.room()
    data = plant.record(rng, np.arange(1500.0), first=[20])[0]
    simulated = plant.fit(data, focus="simulation").parameters
    assert not simulated.process_noise and simulated["R"].std > 0.8 * plant.fit(data).parameters["R"].std


def test_an_unstable_plant_under_feedback_needs_noise_on_its_state(rng):
    x, log = 0.0, []
    for k in range(1500):
        log.append((y := x + rng.normal(0, 0.02), u := k // 50 % 2 - 2 * y))
        x = np.exp(0.1) * x + np.expm1(0.1) * u + rng.normal(0, 0.005)
    data, text = sf.Data(*np.transpose(log), dt=0.1, outputs="x", inputs="u"), "x' = a * x + b * u"
    assert values(sf.fit(data, structure=sf.GreyBox(text, {"a": 5, "b": 0.2}))) == pytest.approx([1, 1], rel=0.02)
    with pytest.raises(sf.DataError, match="run away"):
        sf.fit(data, structure=sf.GreyBox(text, {"a": sf.Parameter(1, low=0.9), "b": 1}, disturbed=[]))


def test_a_real_jump_is_no_spike(rng):
    plant = physics.room()
    before, after = (plant.record(rng, np.arange(200.0), first=[first])[0] for first in (20, 28))
    assert not plant.fit(
        sf.Data(np.r_[before.y, after.y], np.r_[before.u, after.u], outputs="T", inputs="P")
    ).info.outliers


def test_a_record_without_noise_gives_the_constants_to_many_digits(rng):
    plant = replace(physics.motor(), process=[0, 0], sensor=[0, 0])
    model = plant.fit(plant.record(rng, EVEN)[0], {"R": 5, "J": 0.2})
    assert values(model) == pytest.approx(list(plant.truth.values()), rel=1e-6) and not model.info.outliers


def test_no_inputs(rng):
    plant = physics.spring(1.0)
    y = plant.record(rng, 0.1 * np.arange(2000), np.zeros((2000, 1)))[0].y
    ringing = sf.GreyBox("x' = v\nv' = -w^2 * x - 2 * z * w * v", {"w": 30, "z": 0.3}, disturbed="v")
    found = sf.fit(y, dt=0.1, outputs="x", structure=ringing).parameters
    assert abs(found["w"].value - 5) < 3 * found["w"].std and abs(found["z"].value - 0.04) < 3 * found["z"].std


def test_a_long_record_is_searched_in_part_and_polished_whole(rng):
    plant = physics.room()
    data = plant.record(rng, 0.05 * np.arange(30_000), first=[20], clock=300)[0]
    model = plant.fit(data.replace(y=data.y + 3.0 * (np.arange(30_000)[:, None] % 997 == 500)), {"R": 30, "C": 0.2})
    assert abs(plant.misses(model)).max() < 3 and len(model.info.outliers) == 30


def test_bounds_fixed_values_priors_and_signs(rng):
    plant = physics.motor()
    data = plant.record(rng, EVEN)[0]
    free = plant.fit(data).parameters["R"]
    bounded = plant.fit(data, {"R": sf.Parameter(1.0, high=1.19)})
    assert bounded.parameters["R"].value == 1.19 and "at-bound" in codes(bounded)
    believed = plant.fit(data, {"R": sf.Parameter(1.0, prior=(free.value + free.std, free.std))}).parameters["R"]
    assert (believed.value - free.value, believed.std) == pytest.approx((free.std / 2, free.std / 2**0.5), rel=0.1)
    for guess in 0, sf.Parameter(-1.0, high=np.inf):
        assert plant.fit(data, {"load": guess}).parameters["load"].value == pytest.approx(0.3, abs=0.02)
    with pytest.warns(sf.FitWarning, match="'load'"):
        assert sf.fit(data, structure=sf.GreyBox(plant.text, plant.truth | {"load": -1})).parameters["load"].value < 0


@pytest.mark.parametrize(
    ("text", "loose", "told", "truth"),
    [
        ("T' = ((20 - T) / (R1 + R2) + P) / C", ["R1", "R2"], "R1 + R2", 3),
        ("T' = ((20 - T) / R1 + (20 - T) / R2 + P) / C", ["R1", "R2"], "1 / R1 + 1 / R2", 1 / 3),
        ("T' = ((20 - T) / R1 + R2 * P) / C", ["R1", "R2", "C"], "R1 * R2", 3),
    ],
)
def test_what_the_data_cannot_tell_is_named_with_what_it_can(rng, text, loose, told, truth):
    data = physics.room().record(rng, np.arange(400.0), first=[20])[0]
    with pytest.warns(sf.FitWarning, match="cannot tell 'R1', 'R2'") as caught:
        found = sf.fit(data, structure=sf.GreyBox(text, {"R1": 1, "R2": 1, "C": 1})).parameters
    assert [name for name in found if not found[name].determined] == loose and found["R1"].std == np.inf
    assert f"{told} = " in str(caught[0].message) and found[told].determined
    assert abs(found[told].value - truth) < 3 * found[told].std < 0.1 * truth


def test_a_step_logged_from_its_start_needs_the_rest_before_it(rng):
    plant = replace(physics.room(), process=[0.0])
    data = plant.record(rng, np.arange(60.0) / 2, np.full((60, 1), 2.0), first=[20])[0]
    text = plant.text.replace("20", "outside")
    structure = sf.GreyBox(text, plant.truth | {"outside": 15})
    with pytest.warns(sf.FitWarning, match="cannot tell"):
        sf.fit(data, structure=structure)
    model = sf.fit(data, structure=structure, u_before=0)
    assert abs(plant.misses(model)).max() < 3 and model.parameters["outside"].value == pytest.approx(20, abs=0.1)


def test_rest_leaves_an_integrators_level_free(rng):
    u = np.r_[np.zeros(10), rng.standard_normal(190)]
    y = 7 + sf.Model([[1, 1 - np.exp(-1)], [0, np.exp(-1)]], [np.exp(-1), 1 - np.exp(-1)], [1, 0]).simulate(u)
    data = sf.Data(y + rng.normal(0, 0.02, y.shape), u, outputs="x", inputs="u")
    model = sf.fit(data, structure=sf.GreyBox("x' = v\nv' = (b * u - v) / lag", {"b": 3, "lag": 3}), initial="rest")
    assert values(model) == pytest.approx([1, 1], rel=0.03)


def test_dead_time_and_a_linear_hold(rng):
    plant = physics.room()
    data = plant.record(rng, np.arange(400.0), rng.standard_normal((400, 1)), linear=True, first=[20])[0]
    early = data.replace(u=np.roll(data.u, -3))[:-3]
    model = plant.fit(early, hold="linear", delay=3)
    assert abs(plant.misses(model)).max() < 3 and model.delay.tolist() == [3]
    assert model.smooth(early).mean.shape == (397, 4) and sf.compare(model, early).fit[0] > 85


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"order": 3}, "1 state, not 3"),
        ({"stable": True}, "stable has no meaning"),
        ({"method": "em"}, "free state-space"),
    ],
)
def test_options_that_the_equations_settle_are_refused(rng, options, message):
    with pytest.raises(ValueError, match=message):
        physics.room().fit(physics.room().record(rng, EVEN)[0], **options)


def test_too_little_and_too_much_are_refused(rng):
    plant = physics.room()
    data = plant.record(rng, EVEN)[0]
    with pytest.raises(sf.DataError, match="4 usable readings for 4 unknowns"):
        plant.fit(data[:4])
    with pytest.raises(ValueError, match="samples in memory"):
        plant.fit(sf.Summary(["T"], ["P"]).update(*rng.standard_normal((2, 300_000))))


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: sf.GreyBox("x' = -a * x", {"a": "1"}), "guess for 'a'"),
        (lambda: sf.GreyBox("x' = -a * x", [1]), "start must"),
        (lambda: sf.GreyBox("x' = 0", disturbed=["z"]), "'z', which is no state"),
        (lambda: sf.GreyBox("x' = 0", hold="foh"), "no hold 'foh'"),
        (lambda: sf.GreyBox("x' = x x"), "operator is missing"),
        (lambda: sf.Parameter(1, low=2), "between low and high"),
        (lambda: sf.Parameter(1, prior=-1), "prior is"),
        (lambda: sf.Parameter(np.nan), "finite"),
    ],
)
def test_bad_settings_are_named(make, message):
    with pytest.raises(ValueError, match=message):
        make()


@pytest.mark.parametrize(
    ("log", "output", "input", "gain", "follow"),
    [("tank", "level", "valve", 1.5, "earlier values of 'valve'"), ("bump", "temperature", "power", 0.7, "own past")],
)
def test_one_state_for_two_lags_and_a_dead_time_is_noted_and_its_bars_hold_the_truth(
    example_logs, log, output, input, gain, follow
):
    data = sf.read(example_logs / f"{log}.csv", outputs=output, inputs=input)
    box = sf.GreyBox(f"{output}' = (k * {input} + c - {output}) / T", {"k": 1, "c": sf.Parameter(0.0), "T": 100})
    with warnings.catch_warnings(action="ignore", category=sf.FitWarning):
        model = sf.fit(data, structure=box, delay=0)
    (note,) = [note for note in model.info.notes if note.code == "lack-of-fit"]
    assert follow in note.message and note.misleading == (log == "tank")
    assert abs(model.gain.item() - gain) < 2 * model.gain_std.item() < gain * 1.5


@pytest.mark.parametrize("noise", [0, 0.05])
def test_right_equations_get_no_note_on_their_errors(noise):
    box, decay = sf.GreyBox("y1' = (k * u1 - y1) / T", {"k": 1, "T": 10}), np.exp(-1 / 15)
    for rng in map(np.random.default_rng, range(4)):
        u = rng.choice([-1.0, 1.0], 40).repeat(20)
        y = sf.Model(decay, 2 * (1 - decay), 1).simulate(u)[:, 0] + noise * rng.standard_t(3, 800)
        assert "lack-of-fit" not in [note.code for note in sf.fit(y, u, dt=1, structure=box).info.notes]
