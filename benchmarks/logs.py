"""Routine logs: weeks of a loop in automatic, with one trouble each. Is it named, and is the model right?

python -m benchmarks.logs                       every kind
python -m benchmarks.logs shutdown door         some kinds; also --first-seed, --seeds and --process
python -m benchmarks.logs --pace                a month and a year of 10-second rows, from file to settings

A case depends only on its kind and seed. Time is in samples.
"""

import argparse
import os
import subprocess
import sys
import tempfile
import time
import warnings
import zlib
from pathlib import Path as File
from typing import NamedTuple

import numba
import numpy as np
import pandas as pd

import statefit as sf
from benchmarks import rigs
from benchmarks.plant_tests import ENDLESS, Path, between

RUNS, STOPPED, TRIPPED, BYPASSED = range(4)  # in a trip the plant stops, but its controller is left in automatic


class Recipe(NamedTuple):
    plant: str = "lags"
    control: str = "pi"
    trouble: str = "none"


PLANTS = ["lags", "reverse", "slow", "quick", "tank"]
CONTROLS = ["pid", "scan", "ramps", "setpoints", "bumps", "busy", "manual", "test"]
NOTES = {
    **dict.fromkeys(["shutdown", "weekends", "cold-start", "ends-stopped", "trip", "bypass", "top"], "left-out"),
    **dict.fromkeys(["sticky", "half-slip", "backlash"], "sticky-valve"),
    **dict.fromkeys(["door", "door-output", "dead-band", "door-points", "dead-band-points"], "compressed"),
    "late": "late-input",
}
HARMLESS = ["rounded", "gaps", "spikes", "frozen", "loads", "noisy"]
KINDS = {
    **{plant: Recipe(plant) for plant in PLANTS},
    **{control: Recipe(control=control) for control in CONTROLS},
    **{trouble: Recipe(trouble=trouble) for trouble in (*HARMLESS, *NOTES)},
}


class Case(NamedTuple):
    data: sf.Data
    path: Path
    settings: tuple[float, float, float]
    foreign: np.ndarray  # a mask of the rows in which the plant is another
    note: str | None
    band: float  # of the valve


@numba.njit
def _loop(setpoint, manual, state, load, noise, a, b, dead, kc, ti, td, scan, band, slip, top, digits):
    """The reading and the controller's output. The plant is a sum of lags about an input of 50 and an output of 60."""
    rows = len(setpoint)
    y, u, stem, x = np.zeros(rows), np.full(rows + 1, 50.0), np.full(rows + 1, 50.0), np.zeros(len(a))
    integral, smooth, cold = 50.0, 60.0, 1.0 * (state[0] == STOPPED)
    for t in range(rows):
        y[t] = round(min((1 - cold) * (60 + x.sum()) + 20 * cold + noise[t], top), digits)
        u[t] = u[t - 1]
        if t % scan == 0:
            smooth += (y[t] - smooth) / (1 + td / 10 / scan)
            push = kc * (setpoint[t] - y[t] - 10 * (y[t] - smooth))
            u[t] = min(max(integral + push, 0), 100) if np.isnan(manual[t]) else manual[t]
            integral = u[t] - push + kc * (setpoint[t] - y[t]) * scan / ti
        behind = u[t] - stem[t - 1]
        stem[t] = u[t] - np.sign(behind) * band * (1 - slip) if abs(behind) > band else stem[t - 1]
        acting = stem[max(t - dead, 0)] - 50
        stopped = state[t] == STOPPED or state[t] == TRIPPED
        x = a * x + b * (0.0 if stopped else load[t] + acting * (0.0 if state[t] == BYPASSED else 1.0))
        cold += (stopped - cold) / 40
    return y, u[:-1]


def _plant(kind, rng):
    lag = between(rng, *{"slow": (150, 400), "quick": (2, 5)}.get(kind, (15, 50)))
    gain, dead = between(rng, 0.7, 2) * (-1 if kind == "reverse" else 1), max(int(lag * rng.uniform(0.1, 0.4)), 1)
    if kind == "tank":
        return Path(gain * ENDLESS / (3 * lag), dead, [(ENDLESS,), (lag / 5,)]), lag
    return Path(gain, dead, [(lag,), (lag * rng.uniform(0.02, 0.3),)]), lag


def _dead_band(values, width):
    """As a historian's dead band keeps them, read back as held."""
    held = values.tolist()
    for t in range(1, len(held)):
        held[t] = held[t] if abs(held[t] - held[t - 1]) > width else held[t - 1]
    return np.array(held)


def _exported(y, u, trouble, rng):
    """The signals as the historian gives them back."""
    rows, widths = len(y), rng.uniform(0.1, 0.25, 2)
    if trouble.startswith("door"):
        y, u = rigs.compressed(y, widths[0]), u if trouble == "door-output" else rigs.compressed(u, widths[1])
    if trouble.startswith("dead-band"):
        y, u = _dead_band(y, 1.5 * widths[0]), _dead_band(u, 1.5 * widths[1])
    if trouble.endswith("points"):
        order = 2 if trouble == "door-points" else 1
        kept = [np.flatnonzero(np.r_[True, abs(np.diff(signal, order)) > 1e-9]) for signal in (y, u)]
        tags = [
            pd.DataFrame({"time": at, "tag": name, "value": signal[at]})
            for name, signal, at in zip("yu", (y, u), kept, strict=True)
        ]
        return sf.Data.from_frame(pd.concat(tags).sort_values("time"), outputs="y", inputs="u")
    if trouble == "late":
        u = np.r_[np.full(late := rng.integers(8, 40), u[0]), u[:-late]]
    if trouble == "spikes":
        y[rng.integers(rows, size=rows // 1000)] += rng.normal(0, 10, rows // 1000)
    for start in rng.integers(rows, size=10) if trouble in ("gaps", "frozen") else ():
        lost = slice(start, start + rng.integers(20, 600))
        y[lost], u[lost] = (np.nan, np.nan) if trouble == "gaps" else (y[start], u[start])
    return sf.Data(y, u.round(1) if trouble == "rounded" else u, dt=1)


def simulated(recipe, rng, rows=None):
    (path, lag), (_, control, trouble) = _plant(recipe.plant, rng), recipe
    rows = rows or int(between(rng, 20_000, 100_000) * (3 if recipe.plant == "slow" else 1))
    rows = int(200 * lag) if control == "test" else rows
    kc, ti, td = rigs.best_settings([path], "PID" if control == "pid" else "PI", 1.3)
    setpoint, manual, state = np.full(rows, 60.0), np.full(rows, np.nan), np.full(rows, RUNS)
    steps = {"bumps": 0, "busy": rows // 600, "test": int(rows / lag / 2)}.get(control, rng.integers(4, 9))
    for t in np.sort(
        rng.integers(rows // 50, rows - rows // 50, steps)
        if control == "test"
        else rng.integers(500, rows - 500, steps)
    ):
        setpoint[t:] = 60 + rng.choice([-4, -2, 2, 4])
    if control == "ramps":
        setpoint = pd.Series(setpoint).rolling(int(2 * lag), min_periods=1).mean().to_numpy()
    bumps = {"bumps": 3, "setpoints": 0, "ramps": 0}.get(control, int(recipe.plant != "tank"))
    for bump in (rows * rng.uniform(0.1, 0.4, bumps)).astype(int):
        manual[bump : bump + int(20 * lag)], manual[bump + int(5 * lag) : bump + int(12 * lag)] = 50, 55
    if control in ("manual", "test"):
        manual = 50 + (setpoint - 60) / (abs(path.gain) if recipe.plant != "tank" else 100)
    length, start = int(rows * rng.uniform(0.03, 0.15)), int(rows * rng.uniform(0.5, 0.8))
    start = {"cold-start": 0, "ends-stopped": rows - length}.get(trouble, start)
    if trouble == "weekends":
        state[np.arange(rows) * 28 // rows % 7 >= 5] = STOPPED
    elif NOTES.get(trouble) == "left-out" and trouble != "top":
        state[start : start + length] = {"trip": TRIPPED, "bypass": BYPASSED}.get(trouble, STOPPED)
    manual[state == STOPPED] = 0
    load = between(rng, 0.3, 1) * rigs.wander(rng, rows, 12 * lag)
    if trouble == "loads":
        load += rng.normal(0, 3, 20).repeat(rows // 20 + 1)[:rows]
    slip = {"sticky": 1.0, "half-slip": 0.5, "backlash": 0.0}.get(trouble)
    band = rng.uniform(0.5, 1.5) * (slip is not None)
    noise, (dead, a, b, _) = rng.normal(0, 0.3 if trouble == "noisy" else 0.05, rows), path.recursion()
    valve, sensor = (band, slip or 0.0), (63.5 if trouble == "top" else np.inf, 1 if trouble == "rounded" else 12)
    scan = 3 if control == "scan" else 1
    y, u = _loop(setpoint, manual, state, load, noise, a.real, b.real, dead, kc, ti, td, scan, *valve, *sensor)
    foreign = (state != RUNS) | (y == sensor[0])
    note = NOTES.get(trouble) if trouble != "top" or foreign.mean() > 0.005 else None
    return Case(_exported(y, u, trouble, rng), path, (kc, ti, td), foreign, note, band)


def draw(kind, seed):
    """A kind may join several with +, as in tank+sticky."""
    changes = [item for part in kind.split("+") for item in KINDS[part]._asdict().items() if item[1] == part]
    return simulated(Recipe(**dict(changes)), np.random.default_rng([zlib.crc32(kind.encode()), seed]))


def judged(case, process):
    """The step response's error, the share of it that the band covers, the true loop's peak, the seconds; and marks."""
    start = time.process_time()
    with warnings.catch_warnings(action="ignore", category=sf.FitWarning):
        try:
            model = sf.fit(case.data, structure=sf.Process() if process else None)
        except sf.DataError:
            return (1.0, 0.0, np.nan, time.process_time() - start), ["refused"]
        try:
            pid = model.pid()
            peak = rigs.peak(rigs.response(case.path)[None], pid.kc, pid.ti).item()
        except ValueError:
            peak = np.nan
    seconds, count = time.process_time() - start, int(case.path.settling() / model.dt) + 1
    truth = np.interp(np.arange(count) * model.dt, np.arange(10**5), case.path.step(10**5))
    step, band = model.step(count).ravel(), 1.96 * model.step_std(count).ravel()
    size = np.sqrt(np.mean(truth**2))
    error, covered = np.sqrt(np.mean((step - truth) ** 2)) / size, np.mean(abs(step - truth) <= band + size / 200)
    named, left_out = {note.code for note in model.info.notes} & {*NOTES.values()}, np.zeros(len(case.foreign), bool)
    for first, stop in model.info.left_out:
        left_out[first:stop] = True
    found, (kc, ti, _) = model.info.controller, case.settings  # found in the trapezoid rule, and run in Euler's
    marks = {
        "wrong": error > 0.15,
        "unsafe": peak > rigs.UNSAFE_PEAK,
        "refused": np.isnan(peak),
        "unnamed": case.note and case.note not in named,
        "false-alarm": named - {case.note},
        "misplaced": case.note in named and np.mean(left_out != case.foreign) > 0.06,
        "no-controller": not found and case.note != "compressed" and np.mean(np.diff(case.data.u[:, 0]) != 0) > 0.1,
        "other-controller": found and not np.allclose((found.kc, found.ti), (kc * (1 - 0.5 / ti), ti - 0.5), rtol=0.15),
    }
    return (error, covered, peak, seconds), [mark for mark, holds in marks.items() if holds]


def trial(kinds, seeds, process):
    print(f"{'kind':22}{'error':>7}{'covered':>9}{'peak':>7}{'seconds':>9}")
    everything = []
    for kind in kinds:
        figures, marks = zip(*(judged(draw(kind, seed), process) for seed in seeds), strict=True)
        error, _, peak, seconds = np.median(figures, axis=0)
        own = (f"{seed}:{','.join(found)}" for seed, found in zip(seeds, marks, strict=True) if found)
        print(f"{kind:22}{error:7.1%}{np.mean(figures, axis=0)[1]:9.0%}{peak:7.2f}{seconds:9.2f} ", *own, flush=True)
        everything += [mark for found in marks for mark in found]
    print(f"{len(kinds) * len(seeds)} cases", *(f"{everything.count(m)} {m}" for m in sorted({*everything})), sep=", ")


def pace():
    """The whole command, in a process of its own."""
    for name, rows in ("a day", 8640), ("a month", 260_000), ("a year", 3_153_600):  # the first compiles
        data = simulated(Recipe(trouble="shutdown"), np.random.default_rng(0), rows).data
        stamps = pd.date_range("2024-01-01", periods=rows, freq="10s")
        with tempfile.TemporaryDirectory() as folder:
            file = File(folder, "log.csv")
            pd.DataFrame({"PV": data.y[:, 0], "OP": data.u[:, 0]}, stamps).round(3).to_csv(file, index_label="time")
            command = [File(sys.executable).with_name("statefit"), "tune", file, "--outputs=PV", "--inputs=OP"]
            start, child = time.perf_counter(), subprocess.Popen(command, stdout=subprocess.DEVNULL)
            _, status, used = os.wait4(child.pid, 0)
        busy, wall = used.ru_utime + used.ru_stime, time.perf_counter() - start
        print(
            f"{name}: {wall:.1f} s, {busy:.1f} s of processor, {used.ru_maxrss / 2**20:.2f} GB",
            *["failed"] * bool(status),
        )


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("kinds", nargs="*", default=list(KINDS), help=f"of {', '.join(KINDS)}; + joins them")
    parser.add_argument("--first-seed", type=int, default=0)
    parser.add_argument("--seeds", type=int, default=4)
    parser.add_argument("--process", action="store_true", help="ask for a process model")
    parser.add_argument("--pace", action="store_true", help="time a month and a year")
    args = parser.parse_args()
    if args.pace:
        pace()
    else:
        trial(args.kinds, range(args.first_seed, args.first_seed + args.seeds), args.process)


if __name__ == "__main__":
    main()
