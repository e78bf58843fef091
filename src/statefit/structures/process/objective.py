"""The exact Gaussian likelihood of one output, with all that is linear eliminated (variable projection)."""

from __future__ import annotations

import math
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from statefit.basics.arrays import Array
from statefit.basics.caches import remembering
from statefit.cleaning.spikes import resolution
from statefit.likelihood.entries import batch_gradients, unshrunk
from statefit.numerics import linalg
from statefit.numerics.linalg import triangle
from statefit.structures.candidate import blind_cost
from statefit.structures.disturbances.noise import Noise
from statefit.structures.process.explanation import Coordinates, Explanation, Limits
from statefit.structures.process.path import Path

_DELTA = 1e-6  # in a coordinate's unit: the step of a difference quotient
_DISTINCT = 1e-4  # what a regressor of unit size must add to the others, to count as one more
_EXACT = 1e-8  # of the output's spread: errors below this are rounding, and explaining them gains nothing


@dataclass(frozen=True)
class Rows:
    """Where each regressor stands. The first `own` have a coefficient in each experiment; then comes the level."""

    own: int
    starts: dict[int, slice]
    responses: dict[int, slice]
    loads: list[slice]
    tones: slice
    trend: slice
    jumps: slice

    @property
    def count(self) -> int:
        return self.jumps.stop

    @classmethod
    def of(cls, plant: Explanation, experiments: int) -> Rows:
        # An integrator's level is part of the state, so each experiment has its own.
        end = int(experiments > 1 and any(path.integrates for path in plant.paths))

        def next_rows(count: int) -> slice:
            nonlocal end
            end += count
            return slice(end - count, end)

        starts = {path.input: next_rows(path.order) for path in plant.paths if plant.moving}
        own, sizes = next_rows(1).start, {path.input: path.zeros + 1 for path in plant.paths}
        responses = {input: next_rows(size) for input, size in sizes.items()}
        loads = [next_rows(sizes[load.input]) for load in plant.loads]
        tones, trend = next_rows(2 * len(plant.waves)), next_rows(plant.trends)
        return cls(own, starts, responses, loads, tones, trend, next_rows(len(plant.jumps)))


@dataclass(frozen=True)
class OutputErrors:
    """signals: the regressors, then the output. basis: the same, whitened and made orthogonal, so that the last
    row is the errors. R: as `project` gives it. coefficients: (experiment, regressor).
    count: the readings that are not blind.
    """

    plant: Explanation
    cost: float
    rows: Rows
    signals: Array
    basis: Array
    R: Array
    coefficients: Array
    variance: float
    count: int

    @property
    def e(self) -> Array:
        return self.basis[-1]


class OutputObjective:
    """One output y, with NaN for what is missing, and inputs u as (input, time) with no gaps.

    times: each row's own, in samples, where they are uneven. weights: of each row's error, if they are unequal.
    """

    def __init__(
        self, y: Array, u: Array, edges: Array, times: Array | None = None, weights: Array | None = None
    ) -> None:
        self.read, self.y, self.u = ~np.isnan(y), np.nan_to_num(y), np.ascontiguousarray(u)
        self.edges, self.uneven = edges.astype(np.int64), times is not None
        self.times = np.arange(len(y), dtype=float) if times is None else times
        self.first, self.lengths = np.ascontiguousarray(self.u[:, edges[:-1]]), np.diff(edges)
        self.span = float((self.times[edges[1:] - 1] - self.times[edges[:-1]]).max()) + 1
        self._roots = None if weights is None else np.sqrt(weights)
        self.readings, self.gappy = int(self.read.sum()), not self.read.all()
        self.floor = (_EXACT * float(self.y[self.read].std())) ** 2 + 1e-200
        self._nothing, self._ones, self._whole = np.zeros(len(y)), np.ones(len(edges) - 1), self.edges[[0, -1]]
        self.unblind, self._tone = remembering(self._unblind), remembering(self._waves, 80)
        self._filter = remembering(self._gains, 8)
        self._latest: OutputErrors | None = None
        self._integrated: Array | None = None

    def of(self, y: Array, u: Array, weights: Array | None = None) -> OutputObjective:
        """That of other signals on the same rows."""
        return OutputObjective(y, u, self.edges, self.times if self.uneven else None, weights)

    def head(self, rows: int) -> OutputObjective:
        y = np.where(self.read[:rows], self.y[:rows], np.nan)
        edges = np.append(self.edges[self.edges < len(y)], len(y))
        return OutputObjective(y, self.u[:, :rows], edges, self.times[:rows] if self.uneven else None)

    def restricted(self, errors: OutputErrors, limits: Limits) -> OutputObjective:
        """The same, with the noise fitted only to what no change of the rest of this explanation can follow."""
        other = self.of(np.where(self.read, self.y, np.nan), self.u)
        white = replace(errors, plant=errors.plant._replace(noise=Noise()))
        coordinates = Coordinates(white.plant, limits)
        self._slopes(white, coordinates, slopes := np.empty((len(coordinates.metric), len(self.y))))
        rows = np.vstack([errors.signals[:-1] * self.unblind(white.plant.blind)[0], slopes])
        rows /= np.linalg.norm(rows, axis=1, keepdims=True) + 1e-300
        _, sizes, directions = np.linalg.svd(rows, full_matrices=False)
        other._integrated = directions[sizes > _DISTINCT]
        return other

    @cached_property
    def positions(self) -> Array:
        return np.arange(len(self.y)) - self.edges[:-1].repeat(self.lengths)

    def _unblind(self, blind: int) -> tuple[Array, int]:
        """The rows that count, and their number."""
        read = self.read & (self.positions >= blind) if blind else self.read
        return read, int(read.sum())

    def blind_cost(self, errors: OutputErrors) -> float:
        if not (blind := errors.plant.blind):
            return 0.0
        return blind_cost(np.where(self.read, self.rest(errors), np.nan), self.edges, blind, errors.variance)

    def _waves(self, tone: float) -> Array:
        return np.array([np.cos(tone * self.times), np.sin(tone * self.times)])

    def _gains(self, noise: Noise, blind: int) -> tuple[Array, Array, float]:
        """The noise's filter, and its log determinant.

        The level, or all that is `restricted`, is integrated out. To fit it would bias slow noise towards quick.
        """
        from statefit.numerics.kernels.regression import whiten

        read, count = self.unblind(blind)
        ar, gains, log_det = noise.gains(read, self.edges)
        if self._integrated is None:
            whiten(ar, gains, self.edges, level := np.ones((1, len(read))))
            return ar, gains, log_det + math.log(level[0] @ level[0] / max(count, 1) + 1e-300)
        whiten(ar, gains, self.edges, rows := self._integrated.copy())
        return ar, gains, log_det + linalg.log_det(triangle(rows.T))

    def respond(self, path: Path, dead: float, u: Array, before: Array, edges: Array, out: Array) -> Array:
        from statefit.numerics.kernels import lags

        lags.respond(
            path.denominator, path.integrates, dead, u, before, edges, out, self.times if self.uneven else None
        )
        return out

    def step(self, path: Path, time: float, out: Array) -> Array:
        """The regressors of a step at `time`, from 1 to 0, so that the level is the one that the record ends at."""
        return self.respond(path, time, self._nothing, self._ones, self._whole, out)

    def _fill(self, plant: Explanation, path: Path, rows: Rows, signals: Array) -> list[slice]:
        """Write the regressors that depend on one path, and return their rows."""
        j = path.input
        filled = [rows.responses[j]]
        self.respond(path, path.dead, self.u[j], self.first[j], self.edges, signals[filled[0]])
        if plant.moving:
            filled.append(rows.starts[j])
            self.respond(path, plant.late * path.dead, self._nothing, self._ones, self.edges, signals[filled[-1]])
        for load, place in zip(plant.loads, rows.loads, strict=True):
            if load.input == j:
                filled.append(place)
                self.step(path, load.time, signals[place])
        return filled

    def whitened(self, signals: Array, plant: Explanation, noise: Noise | None = None) -> Array:
        """In place."""
        from statefit.numerics.kernels.regression import whiten

        noise = plant.noise if noise is None else noise
        if noise.ma:
            whiten(*self._filter(noise, plant.blind)[:2], self.edges, signals)
        elif self.gappy or plant.blind:
            signals *= self.unblind(plant.blind)[0]
        if self._roots is not None:
            signals *= self._roots
        return signals

    def log_det(self, noise: Noise, plant: Explanation) -> float:
        return self._filter(noise, plant.blind)[2] if noise.ma else 0.0

    def errors(self, plant: Explanation, like: OutputErrors | None = None) -> OutputErrors:
        if self._latest is None or self._latest.plant != plant:
            self._latest = None  # which frees a long record's regressors first
            self._latest = self._errors(plant)
        return self._latest

    def _errors(self, plant: Explanation) -> OutputErrors:
        from statefit.numerics.kernels.regression import coefficients, project

        rows = Rows.of(plant, experiments := len(self.lengths))
        signals = np.empty((rows.count + 1, len(self.y)))
        signals[0], signals[rows.own], signals[-1] = 1.0, 1.0, self.y
        for path in plant.paths:
            self._fill(plant, path, rows, signals)
        for k, tone in enumerate(plant.waves):
            signals[rows.tones][2 * k : 2 * k + 2] = self._tone(tone)
        if plant.trends:  # from -1 to 0, so that the level is the one that the record ends at
            signals[rows.trend] = self.times / self.times[-1] - 1
        for k, jump in enumerate(plant.jumps, rows.jumps.start):
            signals[k, :jump], signals[k, jump:] = 1.0, 0.0
        basis, R = self.whitened(signals.copy(), plant), np.zeros((experiments, rows.count, rows.count + 1))
        project(basis, 0, rows.count, rows.own, self.edges, R)
        coefficients(R, rows.own, rows.count, found := np.empty((experiments, rows.count)))
        count = self.unblind(plant.blind)[1]
        variance = float(basis[-1] @ basis[-1]) / max(count, 1) + self.floor
        cost = count * math.log(variance) + self.log_det(plant.noise, plant) if variance < np.inf else np.inf
        cost += float(np.square(plant.strain()).sum()) if plant.shared else 0.0
        return OutputErrors(plant, cost, rows, signals, basis, R, found, variance, count)

    def reweighed(self, errors: OutputErrors) -> OutputErrors:
        return errors

    def part(self, errors: OutputErrors, rows: slice, signals: Array | None = None) -> Array:
        """What some regressors add to the output; or what other `signals` would, in their place."""
        signals, weights = errors.signals[rows] if signals is None else signals, errors.coefficients[:, rows]
        if len(weights) == 1 or rows.start >= errors.rows.own:
            return weights[0] @ signals
        return np.einsum("tk,kt->t", weights.repeat(self.lengths, axis=0), signals)

    def rest(self, errors: OutputErrors) -> Array:
        """The noise: what all the regressors leave."""
        return self.y - self.part(errors, slice(0, errors.rows.count))

    def _slopes(self, errors: OutputErrors, coordinates: Coordinates, out: Array) -> None:
        """Fill `out` with the fall of the whitened errors along each coordinate, the coefficients held."""
        plant, rows, units = errors.plant, errors.rows, coordinates.units.tolist()
        scratch, k = np.empty_like(errors.signals), 0

        def change(places: list[slice]) -> Array:
            return sum(self.part(errors, at, scratch[at] - errors.signals[at]) for at in places) / _DELTA  # type: ignore[return-value]

        for path in coordinates.paths:
            values = [path.dead, *path.times]
            for i in range(path.input in coordinates.limits.dead, len(values)):
                dead, *times = (value + _DELTA * units[k] * (at == i) for at, value in enumerate(values))
                out[k], k = (
                    change(self._fill(plant, Path(path.input, dead, tuple(times), *path[3:]), rows, scratch)),
                    k + 1,
                )
        noise = slice(k, k := k + len(plant.noise.parameters))
        for tone, (a, b) in zip(plant.tones, errors.coefficients[0, rows.tones].reshape(-1, 2), strict=False):
            out[k], k = units[k] * self.times * ([b, -a] @ self._tone(tone)), k + 1
        for load, place in zip(plant.loads, rows.loads, strict=True):
            self.step(plant.path(load.input), load.time + _DELTA * units[k], scratch[place])  # type: ignore[arg-type]
            out[k], k = change([place]), k + 1
        self.whitened(out[: noise.start], plant)
        self.whitened(out[noise.stop :], plant)
        if plant.noise.ma:
            out[noise] = self.rest(errors)
            # The errors are scaled so that their sum of squares also holds the log determinant (Ansley, 1979).
            base, numbers = self.log_det(plant.noise, plant), plant.noise.parameters
            for i, k in enumerate(range(noise.start, noise.stop)):
                other = plant.noise.at(tuple(value + _DELTA * units[k] * (at == i) for at, value in enumerate(numbers)))
                self.whitened(out[k : k + 1], plant, other)
                factor = math.exp((self.log_det(other, plant) - base) / (2 * errors.count))
                out[k] = (errors.e - factor * out[k]) / _DELTA

    def jacobian(self, errors: OutputErrors, coordinates: Coordinates) -> Array:
        """The rows of [J r], as (parameter, time)."""
        from statefit.numerics.kernels.regression import project

        rows, count = errors.rows, len(coordinates.metric)
        gone = rows.own if coordinates.limits.linear else rows.count
        M = np.empty((rows.count + count + 1, len(self.y)))
        M[:gone], M[gone : rows.count], M[-1] = errors.basis[:gone], errors.signals[gone:-1], errors.e
        self.whitened(M[gone : rows.count], errors.plant)
        self._slopes(errors, coordinates, M[rows.count : -1])
        project(M[:-1], gone, gone, rows.own, self.edges, np.empty((len(self.lengths), gone, len(M))))
        return M[gone:]

    def linearised(self, errors: OutputErrors, coordinates: Coordinates) -> Array:
        R = triangle(self.jacobian(errors, coordinates).T) / math.sqrt(errors.variance)
        if not len(strains := coordinates.strains()):
            return R
        return triangle(np.vstack([R, np.pad(strains, [(0, 0), (len(R) - strains.shape[1], 0)])]))

    def scores(self, errors: OutputErrors, coordinates: Coordinates, R: Array, correlated: bool) -> Array:
        spent = len(R) + errors.rows.own * len(self.lengths)
        if correlated:
            R = triangle(batch_gradients([self.jacobian(errors, coordinates).T], len(self.y), 30) / errors.variance)
        return np.vstack([R * unshrunk(errors.count, spent), *self._rounding(errors, coordinates)])

    def _rounding(self, errors: OutputErrors, coordinates: Coordinates) -> list[Array]:
        """The gradients that a coarse sensor's rounding gives. Where the output stands still it does not average out,
        unless noise dithers it."""
        step, noise = resolution(self.y[self.read, None])[0], self.rest(errors)
        dither = max(errors.variance - step**2 / 12, 0)
        if not 3 * dither < step**2 < 1000 * errors.variance:  # errors far below the step are not those of rounding
            return []
        angle, size = (
            2 * np.pi * (self.y - noise) / step,
            step / math.sqrt(12) * math.exp(-2 * np.pi**2 * dither / step**2),
        )
        waves = self.whitened(size * np.array([np.sin(angle), np.cos(angle)]), errors.plant)
        return [waves @ self.jacobian(errors, coordinates)[:-1].T / errors.variance]
