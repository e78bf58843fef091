"""All that explains one output, as a point for the refinement loop, and the Structure in which it moves."""

from __future__ import annotations

import math
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from statefit.basics.arrays import Array
from statefit.numerics.bounds import boxed
from statefit.structures.disturbances.noise import EDGE, Noise
from statefit.structures.process.path import FASTEST, Path

_SLOWEST = 100  # records: a lag this long is an integrator for any purpose
LONGEST_DEAD = 0.7  # of an experiment: the rest must be left to show the response
_EXACTLY, _LOOSELY = 1e-4, 0.4  # the standard deviations of the log of a ratio of lags
_CURBED = 30.0  # the length of a unit, so that even the first step is damped along what the errors hardly show
_REACH = 2.5  # units: the longest step in any one number


class Load(NamedTuple):
    """A step at `time` that reaches the output through the lags of the path from `input`."""

    time: float
    input: int


class Explanation(NamedTuple):
    """The parameters that an output is not linear in. Gains, levels and the disturbances' sizes follow from them.

    tones: in radians per sample. jumps: the first row after each jump of the sensor.
    moving: whether each experiment starts from an unknown state, rather than at rest.
    blind: the rows of each experiment that are left out, since they answer to inputs from before it.
    late: whether that motion only begins after the dead time, as when the plant was at rest at other inputs.
    shared: whether the `sharers` have the same slowest lag, as when the inputs all fill one store.
    cycles: more tones, which are the harmonics of a few periods. Those are found apart, and held in a refinement.
    trends: whether the level rises or falls steadily by itself, as that of an ageing sensor does.
    """

    paths: tuple[Path, ...] = ()
    noise: Noise = Noise()
    tones: tuple[float, ...] = ()
    jumps: tuple[int, ...] = ()
    loads: tuple[Load, ...] = ()
    moving: bool = False
    blind: int = 0
    late: bool = False
    shared: bool = False
    cycles: tuple[float, ...] = ()
    trends: bool = False

    @property
    def waves(self) -> tuple[float, ...]:
        return self.tones + self.cycles

    @property
    def order(self) -> int:
        return sum(path.order for path in self.paths)

    @property
    def parameters(self) -> int:
        """How many numbers it takes for one experiment, the linear ones included."""
        sizes = {path.input: path.zeros + 1 for path in self.paths}
        paths = sum(path.zeros + 2 + len(path.times) + self.moving * path.order for path in self.paths)
        steps = 2 * len(self.jumps) + sum(1 + sizes[load.input] for load in self.loads)
        waves = 3 * len(self.tones) + 2 * len(self.cycles) + 2 * bool(self.cycles)
        return 1 + paths + len(self.noise.parameters) + waves + steps + self.trends - self.ties

    @property
    def eventful(self) -> bool:
        """Whether it has disturbances other than noise."""
        return bool(self.waves or self.jumps or self.loads or self.trends)

    @property
    def disturbed(self) -> bool:
        return self.eventful or bool(self.noise.ma)

    @property
    def kinds(self) -> int:
        """How many kinds of disturbance it has that could mop up after wrong paths. Each order of the noise is one."""
        return self.noise.order + bool(self.tones) + bool(self.jumps or self.loads)

    @property
    def sharers(self) -> dict[int, float]:
        """The slowest lag of each path that shares it, by input."""
        paths = self.paths if self.shared else ()
        return {p.input: p.lags[0].real for p in paths if p.times and not p.integrates and p.lags[0].imag == 0}

    @property
    def ties(self) -> int:
        """How many numbers sharing spares: the lag, and in a start in motion its state too."""
        return max(len(self.sharers) - 1, 0) * (1 + self.moving) + (self.shared and self.noise.lag is not None)

    def tied(self) -> Explanation:
        """With the sharers' lags made equal: to the first one's."""
        if len(sharers := self.sharers) < 2:
            return self._replace(shared=False) if self.shared else self
        lag = next(iter(sharers.values()))
        paths = (Path.of(p.input, p.dead, [lag, *p.lags[1:]], p.zeros) if p.input in sharers else p for p in self.paths)
        return self._replace(paths=tuple(paths))

    def strain(self) -> Array:
        """How far the shared lags are apart, as standard normal errors. Unmeasured loads fill the same store, so
        the noise's slowest lag is expected near theirs."""
        if not (lags := list(self.sharers.values())):
            return np.zeros(0)
        noise = math.log((self.noise.lag or lags[0]) / lags[0]) / _LOOSELY
        return np.append(np.log(np.divide(lags[1:], lags[0])) / _EXACTLY, noise)

    def rarity(self, span: float) -> float:
        """How unusual its paths are, in a record of this length. There are also more ways to fit such by chance.

        Zeros count, and light damping, and a dead time that is long beside the lags or the record.
        """
        total = 0.0
        for path in self.paths:
            total += math.log1p(path.dead / (1 + sum(path.times))) + 20 * path.dead / span
            total += path.zeros * (1 + path.integrates) - math.log(min(max(2 * (damping := path.damping), 1e-3), 1))
            # A swing that the record is too short to show is only a way to bend a curve.
            total += 30 * (damping < 0.5 and path.period > span)
        return total

    def mimics_integrator(self, span: float) -> bool:
        """Whether it has a trend beside an integrator, or beside a lag that a record of this length cannot tell from
        one. An integrator that is off balance says the same, and better."""
        return self.trends and any(path.integrates or 2 * sum(path.times) > span for path in self.paths)

    def path(self, input: int) -> Path | None:
        return next((path for path in self.paths if path.input == input), None)

    def with_path(self, input: int, path: Path | None) -> Explanation:
        """With another path from this input, or with none."""
        paths = sorted([*(other for other in self.paths if other.input != input), *([path] if path else [])])
        return self._replace(
            paths=tuple(paths), loads=tuple(load for load in self.loads if path or load.input != input)
        )

    def stretched(self, factor: int, rows: Array) -> Explanation:
        """For rows that are so many times finer, of which this one's are `rows`."""
        paths = tuple(p._replace(dead=p.dead * factor, times=tuple(t * factor for t in p.times)) for p in self.paths)
        jumps = tuple(int(rows[row]) for row in self.jumps)
        loads = tuple(Load(float(np.interp(time, np.arange(len(rows)), rows)), input) for time, input in self.loads)
        tones = tuple(tone / factor for tone in self.tones)
        return Explanation(
            paths,
            self.noise if factor == 1 else Noise(),
            tones,
            jumps,
            loads,
            self.moving,
            self.blind * factor,
            self.late,
            self.shared,
            tuple(tone / factor for tone in self.cycles),
            self.trends,
        )

    @property
    def form(self) -> frozenset[tuple[Any, Any]]:
        """What is left when the numbers are forgotten, as (part, its shape). A path's part is its input."""
        paths = ((path.input, (len(path.times), path.zeros, path.integrates)) for path in self.paths)
        counts = ((name, len(getattr(self, name))) for name in ("tones", "cycles", "jumps", "loads"))
        noise, start = (self.noise.order, self.noise.wanders), (self.moving, self.blind > 0, self.late)
        flags = ("shared", self.shared), ("trends", self.trends)
        return frozenset([*paths, *counts, ("noise", noise), ("moving", start), *flags])

    def changed_from(self, other: Explanation) -> set[Any]:
        """The parts whose shapes differ."""
        return {part for part, _ in self.form ^ other.form}

    def with_parts(self, parts: set[Any], other: Explanation) -> Explanation:
        """With these taken from another."""
        names = [part for part in parts if isinstance(part, str)] + ["blind", "late"] * ("moving" in parts)
        plant = self._replace(**{name: getattr(other, name) for name in names})
        for input in parts.difference(names):
            plant = plant.with_path(input, other.path(input))
        return plant._replace(loads=tuple(load for load in plant.loads if plant.path(load.input)))


@dataclass(frozen=True)
class Limits:
    """The Structure of explanations of one form.

    span: the length of the longest experiment. dead: the dead times that are known, by input.
    only: the one input whose path may move; None for all.
    linear: whether the coordinates begin with the linear coefficients, as those for error bars do.
    """

    span: float
    dead: dict[int, float] = field(default_factory=dict)
    only: int | None = None
    linear: bool = False

    def coordinates(self, errors: Any) -> Coordinates:
        return Coordinates(errors.plant, self)

    def tidy(self, plant: Explanation, objective: Any) -> Explanation:
        return plant.tied()

    def admits(self, plant: Explanation) -> bool:
        return True


class Coordinates:
    """Each free number of an explanation, in a unit over which the errors are roughly linear.

    They run: for each path in `paths` its dead time unless known, then its times; the noise; tones; loads.
    """

    def __init__(self, at: Explanation, limits: Limits) -> None:
        self.at, self.limits, span = at, limits, limits.span
        self.paths = [path for path in at.paths if limits.only in (None, path.input)]
        table: list[tuple[float, float, float, float]] = []  # value, unit, least, most
        for path in self.paths:
            if path.input not in limits.dead:
                table.append((path.dead, min(0.5 + sum(path.times) / 2, span / 20), 0.0, LONGEST_DEAD * span))
            table += [(t, t, max(FASTEST, t / 5), _SLOWEST * span) for t in path.times]
        self.in_paths = len(table)
        table += [(value, 0.5, -EDGE, EDGE) for value in at.noise.parameters]
        table += [(tone, 1 / span, 2 * np.pi / span, np.pi) for tone in at.tones]
        table += [(load.time, min(0.5 + sum(at.path(load.input).times), span / 20), 0.0, np.inf) for load in at.loads]  # type: ignore[union-attr]
        self.values, self.units, least, most = np.array(table).reshape(-1, 4).T
        self.low = np.minimum(np.maximum((least - self.values) / self.units, -_REACH), 0)
        self.high = np.maximum(np.minimum((most - self.values) / self.units, _REACH), 0)
        self.metric = np.full(len(table), _CURBED)

    def strains(self) -> Array:
        """Rows of [J r] for the explanation's `strain`."""
        if not len(here := self.at.strain()):
            return np.zeros((0, len(self.metric) + 1))
        nudged = (self.moved(step).strain() for step in 1e-6 * np.eye(len(self.metric)))
        return np.column_stack([*(1e6 * (one - here) if len(one) == len(here) else 0 * here for one in nudged), -here])

    def take(self, step: Array, R: Array) -> tuple[Array, Explanation]:
        step = boxed(step, R, self.low, self.high)
        return step, self.moved(step)

    def moved(self, step: Array, bounded: bool = True) -> Explanation:
        at, left = self.at, iter((self.values + step * self.units).tolist())

        least = 0.0 if bounded else -np.inf

        def taken(like: tuple) -> tuple[float, ...]:
            return tuple([next(left) for _ in like])

        paths = [
            Path(
                path.input,
                path.dead if path.input in self.limits.dead else max(next(left), least),
                taken(path.times),
                *path[3:],
            )
            if path in self.paths
            else path
            for path in at.paths
        ]
        noise, tones = at.noise.at(taken(at.noise.parameters)), taken(at.tones)
        loads = tuple(Load(max(next(left), 0.0), load.input) for load in at.loads)
        return at._replace(paths=tuple(paths), noise=noise, tones=tones, loads=loads)
