"""Public measured records: fit on the first 70%, and simulate the rest."""

import numpy as np
import pytest

import statefit as sf


@pytest.mark.parametrize(
    ("name", "order", "least"),
    [("hair_dryer", None, 85), ("robot_arm", 6, 96), ("winding", None, 70), ("ball_beam", 3, 80)],
)
def test_held_out_simulation(public_data, name, order, least):
    file = np.load(public_data / "records" / f"{name}.npz")
    train, test = sf.Data(file["y"], file["u"]).split(0.7)
    assert sf.compare(sf.fit(train, order=order), test).fit.mean() > least


def test_hammer_blows_are_not_spikes(public_data):
    file = np.load(public_data / "records" / "output_only_vibration.npz")
    found = np.array([mode.frequency for mode in sf.fit(file["y"], dt=float(file["dt"])).modes()])
    assert all(abs(found / peak - 1).min() < 0.015 for peak in (1.44, 2.12, 4.0, 4.75, 6.69, 7.62))
