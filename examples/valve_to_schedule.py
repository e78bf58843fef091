"""From a valve's staircase to a gain schedule, which is then tried on the valve beside one fixed setting."""

from pathlib import Path

import numpy as np

import statefit as sf

stairs = sf.read(Path(__file__).parent / "logs" / "valve.csv", outputs="flow", inputs="opening")
model = sf.fit(stairs)
fixed = model.pid()  # holds over the whole range
print(model.curves, fixed, sep="\n\n")
sf.write_tuning("valve.html", model, fixed, stairs)

openings = np.linspace(30, 90, 7)
schedule = [model.curves.at(opening).pid() for opening in openings]
print("\nopening    kc    ti")
for opening, pi in zip(openings, schedule, strict=True):
    print(f"{opening:6.0f}%  {pi.kc:4.2f}  {pi.ti:4.1f} s")


def scheduled(opening):
    return (np.interp(opening, openings, [getattr(pi, name) for pi in schedule]) for name in ("kc", "ti"))


def passed(opening):
    """The valve that we pretend not to know. Behind it are a lag of 60 s and 10 s of dead time."""
    return 100 * 50 ** (opening / 100 - 1)


def summed_error(settings, opening):
    """The integrated error after the supply pressure falls by a tenth, at this opening."""
    setpoint = flow = passed(opening)
    moves, errors = [opening] * 2, [0.0]
    for _ in range(1000):
        kc, ti = settings(moves[-1])
        errors.append(setpoint - flow)
        # In the velocity form, a change of settings gives no bump.
        moves.append(moves[-1] + kc * (errors[-1] - errors[-2] + model.dt / ti * errors[-1]))
        flow += (0.9 * passed(moves[-3]) - flow) * -np.expm1(-model.dt / 60)
    return model.dt * np.abs(errors).sum()


print("\nThe integrated error after a fall in pressure:")
for opening in 35, 60, 85:
    plain, better = summed_error(lambda _: (fixed.kc, fixed.ti), opening), summed_error(scheduled, opening)
    print(f"  at {opening}%: {plain:.0f} with the fixed settings, and {better:.0f} with the schedule")
    assert better < 1.05 * plain
