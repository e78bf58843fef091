"""Write the simulated logs that the manual uses, into this folder. Each function states its plant's true values."""

from pathlib import Path

import numpy as np
import pandas as pd
from scipy import signal

import statefit as sf

HERE = Path(__file__).parent


def write(name, columns, decimals=2):
    table = pd.DataFrame(columns)
    numbers = table.select_dtypes("number").columns
    table[numbers] = table[numbers].round(decimals)
    table.to_csv(HERE / name, index=False, lineterminator="\n")


def bump():
    """A heater: 0.7 °C for each percent, lags of 140 s and 20 s, and 9.5 s of dead time."""
    heater = sf.process_model([[sf.Transfer([0.7], [1, 160, 2800], False, 9.5)]], dt=2.0, y0=22)
    power = np.repeat([0, 50, 20], [30, 300, 270])
    temperature = sf.systems.simulate(heater, power, sensor=0.1).y[:, 0]
    write("bump.csv", {"time (s)": 2 * np.arange(600), "power (%)": power, "temperature (°C)": temperature})


def tank(name, start, rows, seed):
    """A tank: 1.5 cm for each percent, lags of 120 s and 15 s, and 12 s of dead time. The sensor drops out once."""
    plant = sf.process_model([[sf.Transfer([1.5], [1, 135, 1800], False, 12)]], dt=5.0, u0=40, y0=50)
    valve = 40 + np.random.default_rng(seed).integers(-8, 9, rows // 25).repeat(25)
    level = sf.systems.simulate(plant, valve, sensor=0.2, seed=seed).y[:, 0].copy()
    level[200:206] = np.nan
    write(name, {"time": pd.date_range(start, periods=rows, freq="5s"), "valve (%)": valve, "level (cm)": level})


def valve():
    """An equal-percentage valve: a flow of 100 * 50 ** (opening / 100 - 1), a lag of 60 s and 10 s of dead time."""
    opening = np.repeat([30, 40, 50, 60, 70, 80, 90, 80, 70, 60, 50, 40, 30], 60)
    passed = 100 * 50 ** (opening / 100 - 1)
    pipe = sf.process_model([[sf.Transfer([1], [1, 60], False, 10)]], dt=5.0, u0=passed[0], y0=passed[0])
    flow = sf.systems.simulate(pipe, passed, sensor=0.2).y[:, 0]
    write("valve.csv", {"time (s)": 5 * np.arange(780), "opening (%)": opening, "flow (l/min)": flow})


def loop():
    """Nine days of an exchanger: 1.5 °C for each percent, a lag of 20 min and 4 min of dead time, under kc 0.6 and
    ti 25 min. Its setpoint moves four times, it is bumped once in manual, and it stops for a day."""
    rng, rows, decay = np.random.default_rng(0), 9 * 1440, np.exp(-1 / 20)
    setpoint = np.repeat([60, 63, 59, 62, 60], [1900, 3300, 4300, 2000, 1460])
    manual, stopped = np.full(rows, np.nan), (np.arange(rows) - 6500) // 1440 == 0
    manual[3400:3700], manual[3450:3580], manual[stopped] = 52, 57, 0
    load = signal.lfilter([0.04], [1, -0.996], rng.standard_normal(rows))
    reading, valve, temperature, integral = rng.normal(0, 0.05, rows), np.full(rows + 4, 50.0), 60.0, 50.0
    for t in range(rows):
        reading[t] += temperature
        push = 0.6 * (setpoint[t] - reading[t])
        valve[t] = np.clip(integral + push, 0, 100) if np.isnan(manual[t]) else manual[t]
        integral = valve[t] - push + push / 25
        temperature += (1 - decay) * ((20 if stopped[t] else 60 + 1.5 * (valve[t - 4] - 50) + load[t]) - temperature)
    stamps = pd.date_range("2024-03-04", periods=rows, freq="min").strftime("%Y-%m-%d %H:%M")
    modes = np.where(np.isnan(manual), "AUTO", "MAN")
    write("loop.csv", {"time": stamps, "MODE": modes, "PV (°C)": reading, "OP (%)": valve[:rows]})


def plan():
    write("plan.csv", {"time (s)": 5 * np.arange(120), "valve (%)": np.repeat([40, 45], [20, 100])})


def floors():
    """Three storeys in the wind: modes at 2.45, 6.87 and 9.93 Hz, with 1.3%, 1.2% and 1.5% of damping."""
    rng = np.random.default_rng(0)
    stiffness = 1200 * (np.diag([2.0, 2, 1]) - np.eye(3, k=1) - np.eye(3, k=-1))
    acceleration = np.hstack([-stiffness, -0.3 * np.eye(3) - 4e-4 * stiffness])
    frame = signal.StateSpace(np.vstack([np.eye(3, 6, 3), acceleration]), np.eye(6, 3, -3), acceleration, np.eye(3))
    _, y, _ = signal.dlsim(frame.to_discrete(0.02), rng.standard_normal((5000, 3)))
    first, second, roof = (y + 0.5 * rng.standard_normal(y.shape)).T
    write("floors.csv", {"time (s)": 0.02 * np.arange(5000), "first": first, "second": second, "roof": roof})


def room():
    """The equations of room.txt, with R = 0.01 K/W and C = 2e6 J/K."""
    rng = np.random.default_rng(0)
    outside, power = (5 + rng.normal(0, 0.2, 1000).cumsum()).round(2), rng.choice([0, 1500], 50).repeat(20)
    decay = np.exp(-600 / (0.01 * 2e6))
    inside = sf.Model(decay, [[1 - decay, 0.01 * (1 - decay)]], 1).simulate(np.c_[outside, power], x0=[18])[:, 0]
    inside = inside + rng.normal(0, 0.1, 1000)
    write("room.csv", {"time (s)": 600 * np.arange(1000), "outside": outside, "power": power, "inside": inside})


def motor():
    """volts = 0.6 sign(speed) + 0.12 speed + 0.03 acceleration, with 0.1 rad/s of noise."""
    rng, speed = np.random.default_rng(0), np.zeros(20 * 1200)
    volts = (rng.uniform(2, 9, 12) * (-1) ** np.arange(12)).round(2).repeat(100)
    for k, push in enumerate(volts.repeat(20)[:-1]):
        speed[k + 1] = speed[k] + (push - 0.6 * np.sign(speed[k]) - 0.12 * speed[k]) / 0.12 * -np.expm1(-0.002)
    write(
        "motor.csv",
        {"time (s)": np.arange(1200) / 100, "volts": volts, "speed": speed[::20] + rng.normal(0, 0.1, 1200)},
    )


def demand():
    """Six weeks by the hour: a rise of 0.01 an hour, 8 over the day and 3 over the week, and noise of 1."""
    hours = np.arange(1008)
    load = 50 + 0.01 * hours + 8 * np.sin(2 * np.pi * hours / 24) + 3 * np.sin(2 * np.pi * hours / 168)
    load += np.random.default_rng(0).standard_normal(1008)
    write("demand.csv", {"time": pd.date_range("2024-01-01", periods=1008, freq="h"), "load (kW)": load})


def sweep():
    """A drive: a gain of 3, a lag of 0.2 s, a mode at 40 Hz with 3% of damping, and 4 ms of dead time."""
    hertz = np.geomspace(0.1, 200, 150).round(3)
    s, shaft = 2j * np.pi * hertz, 2 * np.pi * 40
    gains = 3 * np.exp(-0.004 * s) / (1 + 0.2 * s) / ((s / shaft) ** 2 + 0.06 * s / shaft + 1)
    gains *= 1 + 0.01 * np.random.default_rng(0).standard_normal((150, 2)) @ [1, 1j]
    columns = {"gain (dB)": 20 * np.log10(abs(gains)), "phase (deg)": np.angle(gains, deg=True)}
    write("sweep.csv", {"frequency (Hz)": hertz, **columns}, decimals=3)


if __name__ == "__main__":
    bump()
    tank("tank.csv", "2024-03-08 09:00", 1000, seed=1)
    tank("monday.csv", "2024-03-11 09:00", 400, seed=2)
    valve()
    loop()
    plan()
    floors()
    room()
    motor()
    demand()
    sweep()
