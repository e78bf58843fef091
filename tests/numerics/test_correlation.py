import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from statefit.numerics.correlation import period_of


@given(st.integers(20, 200), st.floats(2.1, 9), st.integers(1, 4))
def test_a_signal_that_repeats_gives_its_period(period, repeats, hold):
    once = np.random.default_rng(period).standard_normal(period).repeat(hold)
    assert period_of(np.resize(once, int(repeats * len(once)))) == len(once)


def test_noise_a_step_and_a_sweep_do_not_repeat(rng):
    t = np.arange(2000)
    assert [period_of(u) for u in (rng.standard_normal(2000), 1.0 * (t > 100), np.sin(t**2 / 5000))] == [None] * 3
