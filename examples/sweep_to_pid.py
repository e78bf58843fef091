"""From a swept-sine measurement of a drive to PID settings, which are then checked on the true drive."""

import numpy as np

import statefit as sf


def drive(hertz):
    """The drive that we pretend not to know: a lag of 0.2 s, a shaft that rings at 40 Hz, and 4 ms of dead time."""
    s, shaft = 2j * np.pi * hertz, 2 * np.pi * 40
    return 3 * np.exp(-0.004 * s) / (1 + 0.2 * s) / ((s / shaft) ** 2 + 0.06 * s / shaft + 1)


# The analyser's lines have 2% of noise, and mains hum spoils the one nearest to 50 Hz.
hertz, rng = np.geomspace(0.1, 200, 200), np.random.default_rng(0)
lines = drive(hertz) * (1 + 0.014 * (rng.normal(size=(200, 2)) @ [1, 1j]))
lines[abs(hertz - 50).argmin()] += 0.2
sweep = sf.FrequencyResponse(hertz, lines, outputs="speed", inputs="torque")

plant = sf.fit_response(sweep)
print(plant, plant.modes(), sep="\n\n")
sf.write_response_report("drive.html", plant, sweep)

dt = 0.001
pid = plant.sampled(dt).pid("PID", sensitivity=1.5)
print(f"\n{pid}")

# The true loop, in which holding the controller's output adds half a sample of dead time.
fine = np.geomspace(0.1, 200, 5000)
s = 2j * np.pi * fine
controller = pid.kc * (1 + 1 / (pid.ti * s) + pid.td * s / (1 + pid.tf * s))
peak = 1 / abs(1 + controller * drive(fine) * np.exp(-s * dt / 2)).min()
print(f"\nOn the true drive the sensitivity peaks at {peak:.2f}, for a limit of 1.5")
assert abs(peak - 1.5) < 0.15
