"""Files as MATLAB's users save them."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.io import savemat
from scipy.sparse import csc_array

import statefit as sf


@pytest.fixture
def load(tmp_path):
    def load(**variables):
        cells = {k: np.array(v, object)[:, None] for k, v in variables.items() if k.endswith(("Name", "putUnit"))}
        plant = {"A": np.diag([0.9, 0.5]), "B": np.eye(2), "C": np.eye(2), "D": 0.0, "Ts": 0.1}
        savemat(tmp_path / "plant.mat", plant | variables | cells)
        return sf.load(tmp_path / "plant.mat")

    return load


def test_dead_times_are_kept_or_refused_by_name(load):
    assert_allclose(load(InputDelay=[[3.0], [0.0]]).markov(6)[:, 0, 0], [0, 0, 0, 0, 1, 0.9])
    assert list(load(InputDelay=[1.0, 0.0], OutputDelay=2.0).delay) == [3, 2]
    for name, value in ("InputDelay", 1.5), ("InputDelay", 1e12), ("OutputDelay", [1.0, 0.0]), ("IODelay", np.eye(2)):
        with pytest.raises(sf.DataError, match=name):
            load(**{name: value})


def test_blank_names_are_filled_and_units_stay_with_their_channels(load):
    model = load(InputName=["u2", ""], OutputName=["", ""], InputUnit=["%", "W"])
    assert (model.inputs, model.outputs, model.units) == (("u2", "u2_"), ("y1", "y2"), {"u2": "%", "u2_": "W"})


def test_k_is_the_kalman_gain_only_beside_its_noise_variance(load):
    K = np.diag([0.5, 0.2])
    assert not load(K=K).K.any() and "NoiseVariance" in str(load(K=np.ones((1, 2))))
    assert_allclose(load(K=K, NoiseVariance=np.eye(2)).K, K)


def test_a_lone_zero_a_sparse_matrix_and_a_time_unit(load):
    model = load(A=csc_array(np.diag([0.9, 0.5])), TimeUnit="minutes")
    assert model.dt == 6 and not model.D.any()
    assert_allclose(model.gain, np.diag([10, 2]))


def test_a_descriptor_matrix_is_divided_out_and_an_internal_delay_refused(load):
    E = np.array([[2.0, 1], [0, 4]])
    assert_allclose(load(E=E).gain, np.linalg.inv(E - np.diag([0.9, 0.5])))
    for other in np.eye(2), np.empty((0, 0)), 210e9:
        assert_allclose(load(E=other, InternalDelay=np.empty((0, 1))).gain, np.diag([10, 2]))
    for name, value in ("E", np.ones((2, 2))), ("InternalDelay", 3.0):
        with pytest.raises(sf.DataError, match=name):
            load(**{name: value})
