"""From one bump of a heater to PI settings, which are then tried on the heater with its limits."""

import numpy as np

import statefit as sf

# The heater that we pretend not to know: 0.7 °C for each percent, lags of 140 s and 20 s, and 9.5 s of dead time.
heater = sf.process_model([[sf.Transfer([0.7], [1, 140 + 20, 140 * 20], False, 9.5)]], dt=1.0, y0=22)
rng = np.random.default_rng(0)


def sensor(temperature):
    return np.round((temperature + rng.normal(0, 0.1, np.shape(temperature))) / 0.1) * 0.1


# The logger was started at the moment that the power went from 0 to 50%.
power = np.full(800, 50.0)
names = {"outputs": "temperature", "inputs": "power", "units": {"temperature": "°C", "power": "%"}}
bump = sf.Data(sensor(heater.simulate(power)), power, dt=1.0, **names)

model = sf.fit(bump, structure=sf.Process(), u_before=0)
pi = model.pid("PI", sensitivity=1.4)
print(model.path(), pi, sep="\n\n")
sf.write_tuning("heater.html", model, pi, bump)

# Run it on the real heater, whose power is limited. Halfway, a draught takes away a fifth of full power.
controller = pi.controller(setpoint=50, limits=(0, 100))
x, temperatures = np.zeros(len(heater.A)), []
for t in range(3000):
    temperatures.append((heater.y0 + heater.C @ x).item())
    applied = controller.update(sensor(temperatures[-1]))
    x = heater.A @ x + heater.B[:, 0] * (applied - 20 * (t >= 1500))
before, after = np.mean(temperatures[1200:1500]), np.mean(temperatures[2700:])
print(f"\nFor a setpoint of 50 °C: {before:.2f} before the draught, and {after:.2f} after it")
assert abs(before - 50) < 0.1 and abs(after - 50) < 0.1
