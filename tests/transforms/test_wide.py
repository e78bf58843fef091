import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.linalg import block_diag
from scipy.signal import lfilter

import statefit as sf


def test_independent_zones_all_survive_with_error_bars(rng):
    u = rng.standard_normal((3000, 30))
    y = np.column_stack([lfilter([0, 1 - a], [1, -a], v) for a, v in zip(np.linspace(0.7, 0.9, 30), u.T, strict=True)])
    model = sf.fit(y + rng.normal(0, 0.02, y.shape), u)
    assert model.order == 30
    assert_allclose(model.gain, np.eye(30), atol=0.02)
    assert 0.7 < np.std((model.gain - np.eye(30)) / model.gain_std) < 1.3


def test_many_states_in_many_short_trials(rng):
    angles = np.linspace(0.1, 0.9, 8)
    A = block_diag(*(0.95 * np.array([[np.cos(a), np.sin(a)], [-np.sin(a), np.cos(a)]]) for a in angles))
    x = [rng.standard_normal((200, 16))]
    for _ in range(29):
        x.append(x[-1] @ A.T + 0.31 * rng.standard_normal((200, 16)))
    y = np.stack(x, axis=1) @ rng.standard_normal((16, 60)) / 4 + rng.standard_normal((200, 30, 60))
    model = sf.fit([sf.Data(trial) for trial in y])
    assert_allclose([np.angle(mode.pole) for mode in model.modes()], angles, atol=0.02)


@pytest.mark.parametrize("outputs", [4, 30])
@pytest.mark.parametrize("counted", [True, False])
def test_channels_that_are_mostly_zero_keep_their_events(rng, outputs, counted):
    x = 0.3 * lfilter([1], [1, -0.95], rng.standard_normal(2500))
    drive = x[:, None] * rng.uniform(0.7, 1, outputs) - np.linspace(1, 3.5, outputs)
    y = rng.poisson(np.exp(drive)) if counted else np.maximum(drive + rng.standard_normal(drive.shape), 0)
    model, later = sf.fit(y[:2000]), sf.Data(y[2000:])
    assert len(model.info.outliers) < 3 and abs(model.poles).max() > 0.85
    assert abs(model.smooth(later).output).max() < y.max()
