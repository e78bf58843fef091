import numpy as np
import pytest

import statefit as sf
from statefit.sources.opening import as_data

Y, U = np.random.default_rng(0).standard_normal((2, 4, 30, 2))


@pytest.mark.parametrize("form", [np.array, list, np.ndarray.tolist])
def test_trials_are_separate_experiments(form):
    data = as_data(form(Y), form(U), 0.5, ["a", "b"])
    assert (data.breaks, data.dt, data.outputs) == ((30, 60, 90), 0.5, ("a", "b"))
    assert (data.y == Y.reshape(-1, 2)).all() and (data.u == U.reshape(-1, 2)).all()


def test_trials_may_share_their_inputs_have_none_or_differ_in_length():
    assert (as_data(Y, U[0], None).u == np.tile(U[0], (4, 1))).all()
    assert as_data([Y[0, :, 0], Y[1, :20, 0]], None, None).breaks == (30,)


def test_a_list_of_rows_stays_one_experiment():
    data = as_data(list(Y[0]), U[0].tolist(), None)
    assert data.y.shape == (30, 2) and not data.breaks


@pytest.mark.parametrize(
    ("y", "u", "words"),
    [
        (list(Y[..., 0]), list(U[..., 0]), "channels or trials"),
        (Y.swapaxes(1, 2), None, "Move its axes"),
        (Y, U[:3], "4 trials and u 3"),
        (list(Y), [*U[:3], U[3, :9]], "In trial 3"),
    ],
)
def test_unclear_trials_are_refused_with_the_way_to_pass_them(y, u, words):
    with pytest.raises(sf.DataError, match=words):
        sf.fit(y, u)
