"""A house's heat loss and heat capacity from two weeks of temperatures, and the unlogged temperature of its walls."""

import numpy as np
from scipy.signal import lsim

import statefit as sf

# The house that we pretend not to know: the walls, and the air inside them. Units are K, W, J and s.
Ro, Ri, Cw, Ci, window = 0.018, 0.002, 1.5e7, 1.6e6, 1.2
A = [[-(1 / Ro + 1 / Ri) / Cw, 1 / Ri / Cw], [1 / Ri / Ci, -1 / Ri / Ci]]
B = [[1 / Ro / Cw, 0, 0], [0, 1 / Ci, window / Ci]]
rng, seconds = np.random.default_rng(0), 900.0 * np.arange(14 * 96)
day = np.sin(2 * np.pi * seconds / 86400)
weather = 4 + 4 * day + rng.normal(0, 0.15, len(day)).cumsum()
u = np.c_[weather, rng.choice([0, 1500], 14 * 8).repeat(12), 300 * day.clip(0)]
_, air, truth = lsim((A, B, [[0, 1]], [[0, 0, 0]]), u, seconds, [17, 19], interp=False)
log = sf.Data(air + rng.normal(0, 0.05, len(air)), u, dt=900, outputs="inside", inputs=["outside", "heater", "sun"])

house = sf.GreyBox(
    """
    walls' = ((outside - walls) / Ro - flow) / Cw
    air' = (flow + heater + window * sun) / Ci
    flow = (walls - air) / Ri
    inside = air
    heat_loss = 1 / (Ro + Ri)   # W/K
    """,
    {"Ro": 0.1, "Ri": 0.01, "Cw": 1e6, "Ci": 1e6, "window": sf.Parameter(1, high=10)},
)
model = sf.fit(log, structure=house)
print(model.parameters, model.parameters["(Cw + Ci) / 3.6e6"], sf.validate(model, log).free_form, sep="\n\n")
loss = model.parameters["heat_loss"]
assert abs(loss.value - 1 / (Ro + Ri)) < 3 * loss.std

walls = model.smooth(log).mean[:, model.states.index("walls")]
print(f"\nThe walls' temperature is found to within {abs(walls - truth[:, 0]).max():.2f} K")
