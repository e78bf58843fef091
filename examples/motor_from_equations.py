"""A motor's constants: three from a log of volts and speed, and five once the current is logged too."""

import warnings
from pathlib import Path

import numpy as np
from scipy.linalg import expm

import statefit as sf

# The three constants of a drive's feedforward: volts = ks sign(speed) + kv speed + ka acceleration.
log = sf.read(Path(__file__).parent / "logs" / "motor.csv", outputs="speed", inputs="volts")
text = "speed' = (volts - ks * sign(speed) - kv * speed) / ka"
model = sf.fit(log, structure=sf.GreyBox(text, {"ks": 1, "kv": 0.2, "ka": 0.1}))
print(model.parameters, sf.compare(model, log), "", sep="\n")
assert np.allclose([each.value for each in model.parameters.values()], [0.6, 0.12, 0.03], rtol=0.02)

# Another motor, whose winding is slow enough to matter, logged by a computer that is busy with other things.
R, L, K, J, b = 1.2, 0.02, 0.05, 2e-4, 1e-4
rates = np.array([[-R / L, -K / L, 1 / L], [K / J, -b / J, 0], [0, 0, 0]])
rng = np.random.default_rng(0)
times, volts, x = rng.uniform(0.002, 0.012, 1000).cumsum(), rng.choice([3.0, 9.0], 25).repeat(40), np.zeros((1000, 2))
for k, step in enumerate(np.diff(times)):
    x[k + 1] = expm(rates * step)[:2] @ [*x[k], volts[k]]
readings = x + rng.normal(0, [0.02, 0.5], x.shape)

motor = sf.GreyBox(
    """
    current' = (volts - R * current - K * speed) / L
    speed' = (K * current - b * speed) / J
    """,
    {"R": 5, "L": 0.005, "K": 0.1, "J": 1e-3, "b": 1e-3},
)

# From volts to speed there are a gain and two poles: three numbers for five constants.
with warnings.catch_warnings(action="ignore", category=sf.FitWarning):
    model = sf.fit(sf.Data(readings[:, 1], volts, times=times, outputs="speed", inputs="volts"), structure=motor)
print(*model.info.notes, sep="\n")
assert not model.parameters["R"].determined

# With the current as well, all five are known.
model = sf.fit(sf.Data(readings, volts, times=times, outputs=["current", "speed"], inputs="volts"), structure=motor)
print(f"\n{model.parameters}\n\nMechanical time constant: {model.parameters['R * J / K^2']}")
found = model.parameters.values()
assert all(abs(each.value - truth) < 4 * each.std for each, truth in zip(found, (R, L, K, J, b), strict=True))
