"""Each named rule of the search: a hypothesis that it bars, and the nearest one that it lets through."""

import numpy as np
import pytest

from statefit.engine import rules
from statefit.engine.constraints import Constraints
from statefit.engine.hypothesis import Hypothesis
from statefit.engine.record import Inputs, OutputRecord
from statefit.engine.terms.initial_state import InitialState
from statefit.engine.terms.level import Level
from statefit.engine.terms.path import PathTerm
from statefit.engine.terms.trend import Trend

FREE = Constraints((0,))
BUMP = np.repeat([0.0, 1.0], [100, 400])


def record(y, u=BUMP):
    noise = 0.01 * np.random.default_rng(0).standard_normal(len(u))
    return OutputRecord(y + noise, Inputs(u[None], np.array([0, len(u)])))


def plant(*lags, integrates=False, beside=()):
    return Hypothesis([Level(), PathTerm.of(0, 2, lags, integrates=integrates), *beside])


@pytest.mark.parametrize(
    ("hypothesis", "barred"),
    [
        (plant(20, beside=[Trend()]), False),
        (plant(20, integrates=True), False),
        (plant(20, integrates=True, beside=[Trend()]), True),
        (plant(400, beside=[Trend()]), True),
    ],
)
def test_a_trend_may_not_stand_beside_an_integrator(hypothesis, barred):
    assert rules.trend_mimics_integrator(hypothesis, record(BUMP), FREE) == barred
    assert rules.violations(hypothesis, record(BUMP), FREE) == barred


def test_a_lag_far_longer_than_the_record_is_an_integrator_unless_the_user_says_not():
    seen = record(BUMP)
    assert rules.lags_that_mimic_integrators(plant(40_000), seen, FREE) == 1
    assert rules.lags_that_mimic_integrators(plant(4000), seen, FREE) == 0
    assert rules.lags_that_mimic_integrators(plant(40_000), seen, Constraints((0,), integrates=False)) == 0


def test_a_bump_that_begins_level_did_not_begin_in_motion():
    moving, falling = plant(20, beside=[InitialState()]), BUMP + np.exp(-np.arange(500) / 20)
    assert rules.moves_though_seen_at_rest(moving, record(BUMP), FREE)
    assert not rules.moves_though_seen_at_rest(moving, record(falling), FREE)
    assert not rules.moves_though_seen_at_rest(moving, record(BUMP), Constraints((0,), moving=True))
    assert not rules.moves_though_seen_at_rest(plant(20), record(BUMP), FREE)


@pytest.mark.parametrize(
    ("decay", "integrates", "barred"), [(1e-4, True, True), (1e-2, True, False), (1e-4, False, False)]
)
def test_a_servo_may_not_ring_from_end_to_end_by_itself(decay, integrates, barred):
    pair = 1 / (decay + np.array([0.2j, -0.2j]))
    assert rules.rings_by_itself(plant(*pair, integrates=integrates, beside=[InitialState()]), record(BUMP)) == barred
    assert not rules.rings_by_itself(plant(*pair, integrates=integrates), record(BUMP))


@pytest.mark.parametrize(("dead", "barred"), [(5, False), (150, False), (205, True)])
def test_a_path_may_not_wait_for_the_next_inputs_bump(dead, barred):
    rows = np.arange(600)
    u = np.array([(rows >= 100) & (rows < 200), (rows >= 300) & (rows < 400)], float)
    seen = OutputRecord(u[1], Inputs(u, np.array([0, 600])))
    hypothesis = Hypothesis([Level(), PathTerm.of(0, dead, (20,))])
    assert rules.paths_that_answer_later_inputs(hypothesis, seen, Constraints((0, 1))) == barred
