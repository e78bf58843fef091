"""Plants that are not linear, and logs that are not tidy, judged by the loop that their tuning gives on the true plant.

A case depends only on its kind and seed. Time is in samples. The truth is the plant's linearisations over the range
that the log visits, and the settings must hold on all of them.
"""

from __future__ import annotations

import zlib
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from scipy.signal import lfilter

from benchmarks.plant_tests import ENDLESS, Array, Path, Random, between

UNSAFE_PEAK = 2.5  # of the true sensitivity, where 1.6 was asked for
TIMID_SHARE = 0.4  # of the most integral action that the truth allows
W = np.unique(np.r_[np.geomspace(1e-9, np.pi, 900), np.linspace(0.003, np.pi, 900)])


@dataclass
class Case:
    logs: list[tuple[Array, Array]]  # (y, u) of each experiment
    truths: list[Path]
    controller: str = "PI"


class Rig(NamedTuple):
    """x' = rate(x, u) / lag and y = sensor(x), behind a dead time and a transmitter's lag."""

    rate: Callable[[float, float], float]
    rest: Callable[[float], float]  # the state that balances an input
    span: tuple[float, float]  # of the input
    sensor: Callable[[float], float] = lambda x: x


RIGS: dict[str, Callable[[Random], Rig]] = {
    "valve": lambda rng: (lambda R: Rig(lambda x, u: R**u - x, lambda u: R**u, (0.3, 0.9)))(between(rng, 8, 50)),
    "tank": lambda rng: Rig(lambda x, u: 2 * (u - max(x, 0) ** 0.5), lambda u: u * u, (rng.uniform(0.3, 0.6), 1.5)),
    "furnace": lambda rng: Rig(lambda x, u: (u - x**4) / 4, lambda u: u**0.25, (rng.uniform(0.1, 0.4), 2)),
    "ph": lambda rng: (lambda k: Rig(lambda x, u: u - x, lambda u: u, (-1, 1), lambda x: np.arcsinh(k * x)))(
        between(rng, 3, 10)
    ),
    "exchanger": lambda rng: Rig(lambda x, u: 1 - x * u, lambda u: 1 / u, (rng.uniform(0.4, 0.7), 1.6)),
    "motor": lambda rng: (
        lambda grip: Rig(
            lambda x, u: u - x - grip * np.tanh(100 * x), lambda u: np.sign(u) * max(abs(u) - grip, 0), (-1, 1)
        )
    )(rng.uniform(0.08, 0.25)),
}
TESTS = ["stairs", "levels", "loop"]
LOGS = ["routine", "shutdown", "compressed", "sticky", "days"]
SERVOS = ["servo-noise", "servo-chirp", "servo-friction", "servo-moves"]
KINDS = [f"{rig}-{test}" for rig in RIGS for test in TESTS] + LOGS + SERVOS


def response(path: Path) -> Array:
    whole, a, b1, b2 = path.recursion()
    back = np.exp(-1j * W)[:, None]
    return (back ** (whole + 1) * (b1 + b2 * back) / (1 - a * back)).sum(axis=1)


def peak(plants: Array, kc: Any, ti: float, td: float = 0.0) -> Array:
    """The worst sensitivity peak over (plant, frequency), for one gain or several; infinite for an unstable loop."""
    s = 1j * W
    back = 1 + np.reshape(kc, (-1, 1, 1)) * (1 + 1 / (ti * s) + td * s / (1 + td * s / 10)) * plants
    phase = np.unwrap(np.angle(back))
    stable = (phase[..., 0] < 0) & (abs(phase[..., -1]) < np.pi)
    return np.where(stable, 1 / abs(back).min(axis=-1), np.inf).max(axis=-1)


def best_settings(truths: list[Path], controller: str, limit: float = 1.6) -> tuple[float, float, float]:
    """The most integral action within the limit, from a coarse grid. For PID it is only a lower bound."""
    plants, found = np.array([response(path) for path in truths]), []
    crossing = W[
        np.argmax(np.unwrap(np.angle(plants[0] * np.sign(truths[0].gain))) < -np.pi - 0.3 * (controller == "PID"))
    ]
    slowest = 1000 if controller == "PID" else 100
    gains = np.sign(truths[0].gain) * np.geomspace(100 / slowest**2, 10, 40) / abs(plants[:, crossing <= W][:, 0]).max()
    for ti in np.geomspace(slowest / 100, slowest, 10) / crossing:
        for td in ti * np.array([0.05, 0.15, 0.4]) if controller == "PID" else [0.0]:
            found += [(kc, ti, td) for kc in gains[peak(plants, gains, ti, td) <= limit][-1:]]
    return max(found, key=lambda settings: abs(settings[0]) / settings[1])


def wander(rng: Random, rows: int, memory: float) -> Array:
    a = np.exp(-1 / memory)
    return lfilter([np.sqrt(1 - a * a)], [1, -a], rng.standard_normal(rows))


def curved(rig: Rig, test: str, rng: Random) -> Case:
    lag = between(rng, 15, 60)
    dead, transmitter, hold = (
        max(int(lag * rng.uniform(0.1, 0.4)), 2),
        lag * rng.uniform(0.05, 0.25),
        int(lag * rng.uniform(3, 6)),
    )
    (low, high), h = rig.span, 1e-5

    def linearised(u: float) -> Path:
        x = rig.rest(u)
        pull, push = (
            (rig.rate(x + h, u) - rig.rate(x - h, u)) / 2 / h,
            (rig.rate(x, u + h) - rig.rate(x, u - h)) / 2 / h,
        )
        slope = (rig.sensor(x + h) - rig.sensor(x - h)) / 2 / h
        return Path(-slope * push / pull, dead - 0.5, [(-lag / pull,), (transmitter,)])

    truths = [linearised(u) for u in low + (high - low) * np.array([0.1, 0.3, 0.5, 0.7, 0.9])]
    count = rng.integers(5, 8)
    shares = (
        np.r_[0:count, count - 2 : -1 : -1] / (count - 1)
        if test == "stairs"
        else rng.permutation(np.linspace(0, 1, 2 * count))
    )
    wanted = (low + (high - low) * shares).repeat(2 * hold if test == "loop" else hold)
    setpoint = np.array([rig.sensor(rig.rest(u)) for u in wanted])
    rows, size = len(wanted), setpoint.std()
    added = size * (
        between(rng, 0.003, 0.03) * rng.standard_normal(rows) + between(rng, 0.002, 0.04) * wander(rng, rows, 20 * lag)
    )
    kc, ti, _ = best_settings(truths, "PI", 1.4)
    u, y, x, read, integral = wanted.copy(), added, rig.rest(wanted[0]), setpoint[0], wanted[0]
    for t in range(rows):
        y[t] += read
        if test == "loop":
            u[t] = min(max(integral + kc * (setpoint[t] - y[t]), low - 0.1 * (high - low)), high + 0.1 * (high - low))
            integral += (u[t] - integral) / ti
        acting = u[t - dead] if t >= dead else wanted[0]
        x += rig.rate(x + rig.rate(x, acting) / lag / 2, acting) / lag
        read += (rig.sensor(x) - read) * -np.expm1(-1 / transmitter)
    return Case([(50 + 10 * y, 30 + 10 * u)], truths)


def compressed(values: Array, width: float) -> Array:
    """As a historian's swinging door keeps them, read back along straight lines."""
    kept, low, high = [0], -np.inf, np.inf
    for t in range(1, len(values)):
        if not low <= (values[t] - values[kept[-1]]) / (t - kept[-1]) <= high:
            kept, low, high = [*kept, t - 1], -np.inf, np.inf
        rise, run = values[t] - values[kept[-1]], t - kept[-1]
        low, high = max(low, (rise - width) / run), min(high, (rise + width) / run)
    return np.interp(np.arange(len(values)), [*kept, len(values) - 1], values[[*kept, -1]])


def logged(kind: str, rng: Random) -> Case:
    """A linear plant under PI for a long time, with a wandering load, a few setpoint steps and one bump in manual."""
    lag = between(rng, 15, 50)
    path = Path(between(rng, 0.7, 2), max(int(lag * rng.uniform(0.1, 0.4)), 2), [(lag,)])
    if kind == "days":  # bumps, each at another ambient level
        path.poles += [(lag / 5,)]
        bumps = [np.r_[np.zeros(20), np.full(int(5 * lag), size)] for size in rng.uniform(3, 10, rng.integers(2, 5))]
        return Case(
            [(60 + rng.normal(0, 1.5) + path.run(u) + rng.normal(0, 0.05, len(u)), 50 + u) for u in bumps], [path]
        )
    rows = int(between(rng, 8000, 20_000) if kind == "sticky" else between(rng, 20_000, 120_000))
    kc, ti, _ = best_settings([path], "PI", 1.3)
    setpoint, manual, stopped = np.full(rows, 60.0), np.full(rows, np.nan), np.zeros(rows, bool)
    for t in np.sort(rng.integers(500, rows - 500, rng.integers(4, 9))):
        setpoint[t:] = 60 + rng.choice([-4, -2, 2, 4])
    bump, stop = (int(rows * share) for share in rng.uniform([0.1, 0.5], [0.4, 0.8]))
    manual[bump : bump + int(20 * lag)], manual[bump + int(5 * lag) : bump + int(12 * lag)] = 50, 55
    if kind == "shutdown":
        stopped[stop : stop + rows // 10], manual[stop : stop + rows // 10] = True, 0
    load, y, u = between(rng, 0.3, 1) * wander(rng, rows, 12 * lag), rng.normal(0, 0.05, rows), np.zeros(rows)
    stem, x, integral, a, dead = np.full(rows + 1, 50.0), 60.0, 50.0, np.exp(-1 / lag), int(path.dead)
    grip = rng.uniform(0.5, 1.5) * (kind == "sticky")
    for t in range(rows):
        y[t] += x
        push = kc * (setpoint[t] - y[t])
        u[t] = min(max(integral + push, 0), 100) if manual[t] != manual[t] else manual[t]
        integral = u[t] - push + push / ti
        stem[t] = u[t] if abs(u[t] - stem[t - 1]) > grip else stem[t - 1]
        x += (1 - a) * ((20 if stopped[t] else 60 + path.gain * (stem[t - dead] - 50) + load[t]) - x)
    if kind == "compressed":
        y, u = (compressed(signal, rng.uniform(0.1, 0.25)) for signal in (y, u))
    return Case([(y, u)], [path])


def servo(kind: str, rng: Random) -> Case:
    """A position loop with a flexible mode, and a signal injected at the drive's input."""
    ring, coast, rows = between(rng, 2, 6), between(rng, 500, 3000), int(between(rng, 10_000, 25_000))
    poles, zeros = (
        [(ENDLESS,), (coast,), (ring, between(rng, 0.015, 0.05)), (0.6,)],
        [(ring * rng.uniform(1.15, 1.5), 0.02)],
    )
    path, t = Path(ENDLESS * coast * 1e-4, 1.0, poles, zeros), np.arange(rows)
    kc, ti, td = best_settings([path], "PID", 1.4)
    injected = np.sin(np.cumsum(np.geomspace(0.003, 2, rows))) if kind == "servo-chirp" else rng.standard_normal(rows)
    moves, friction = kind == "servo-moves", rng.uniform(0.03, 0.1) * (kind in ("servo-friction", "servo-moves"))
    wanted = moves * 40 * (1 - np.cos(t * 2 * np.pi / rng.uniform(3000, 6000)))
    _, a, b1, _ = path.recursion()
    y, u, x, position, speed, integral, smooth = rng.normal(0, 5e-6, rows), np.zeros(rows), 0 * a, 0.0, 0.0, 0.0, 0.0
    for k in range(rows):
        y[k] += position
        miss = wanted[k] - y[k]
        integral, smooth = integral + miss / ti, smooth + (miss - smooth) / (1 + td / 10)
        u[k] = min(max(kc * (miss + integral + 10 * (miss - smooth)) + injected[k], -5), 5)
        x = a * x + b1 * (u[k - 1] * (k > 0) - friction * np.tanh(speed / 3e-5) + 0.002 * rng.standard_normal())
        position, speed = x.sum().real, x.sum().real - position
    return Case([(y, u)], [path], "PID")


def draw(kind: str, seed: int) -> Case:
    rng = np.random.default_rng([zlib.crc32(kind.encode()), seed])
    if kind in LOGS + SERVOS:
        return (logged if kind in LOGS else servo)(kind, rng)
    rig, test = kind.split("-")
    return curved(RIGS[rig](rng), test, rng)
