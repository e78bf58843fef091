"""The exact Gaussian likelihood of linear equations in continuous time, as an Objective.

Each experiment's initial state is fitted, by least squares inside the filter. It has the noise of one usual step:
with none, the first reading could be met exactly, and a sensor without noise would be infinitely likely. A diffuse
state would reward any constant that shrinks the outputs' share of it, without end.

The linearisation is Fisher's scoring. Besides a row for each error it has rows for the errors' covariance.
"""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from statefit.basics.arrays import Array
from statefit.likelihood.entries import batch_gradients, unshrunk
from statefit.model.physical.balance import balance
from statefit.model.physical.equations import Equations
from statefit.numerics.linalg import merged, tall_triangle
from statefit.numerics.response import observability
from statefit.numerics.sampling import Sampler, roots
from statefit.structures.greybox.constants import Constants
from statefit.structures.greybox.samples import Samples
from statefit.structures.greybox.unknowns import JacobianRows, LogCoordinates, Unknowns

_CELLS = 2**18  # numbers in one block's tables, or in its rows of the Jacobian: they then stay in the cache
_MOST_CELLS = 2**23  # in the tables of a large model, which gains more from long blocks
_MANY = 100  # lengths of step, past which their slopes are quicker interpolated
_COSTLY = 15  # unknowns, from which a linearisation costs so much that a poor step is better corrected
_KEPT = 40_000  # readings that are enough to show how a step bends the errors
_BATCHES = 30  # of correlated errors: few enough to be long, and enough to average
_STILL = 1e-10  # a relative change in the filter's root, per step, that counts as none
_NEARLY = 1e-6  # the same for a linearisation, which is then off by this times the rows that the filter remembers
_DIGITS = 1e-7  # a sensor's least noise, beside the spread of its readings


@dataclass(frozen=True)
class FilterErrors:
    """e: whitened, (row, output), NaN for no reading. starts: each experiment's initial state.

    log_variance: for each output, the mean logarithm of the variance of its one-step errors.
    """

    plant: Unknowns
    cost: float
    e: Array
    starts: Array
    log_variance: Array


class _Block(NamedTuple):
    """Rows, and their `kinds` of step: each has a length and, where inputs are imputed, their standard deviations."""

    rows: slice
    steps: Array
    input_std: Array
    kinds: Array


class _Swept(NamedTuple):
    """For a block of `rows`: each output's sum of `log_variances`; the rows of [J r], as `linear`; and for each
    (row, output) its place among those, or -1."""

    rows: slice
    log_variances: Array
    linear: Array
    places: Array


class KalmanLikelihood:
    """-2 log likelihood of the samples, with the user's priors, and its linearisation.

    prior_std: that of a further prior about each guess's logarithm, which keeps a search near the guesses.
    """

    def __init__(self, equations: Equations, constants: Constants, samples: Samples, prior_std: float = np.inf) -> None:
        self.equations, self.constants, self.samples, self.prior_std = equations, constants, samples, prior_std
        self.n, self.m, self.p = len(equations.states), len(equations.outputs), len(equations.inputs)
        read = samples.y == samples.y
        self.level = np.abs(samples.y).max(axis=0, where=read, initial=0)
        self.level[self.level == 0] = 1.0
        spread = samples.y.max(axis=0, where=read, initial=-np.inf) - samples.y.min(axis=0, where=read, initial=np.inf)
        self.floor = np.square(_DIGITS * np.maximum(spread, 1e-4 * self.level))
        self._experiments = np.concatenate([[-1], samples.experiments, [-1]])
        self._blocks: dict[bool, list[_Block]] = {}

    def _kinds(self, rows: slice) -> _Block:
        samples = self.samples
        steps, kinds = np.unique(samples.steps[rows], return_inverse=True)
        imputed = np.flatnonzero(samples.input_std[rows].any(axis=1))
        kinds[imputed] = len(steps) + np.arange(len(imputed))
        steps = np.concatenate([[samples.usual], steps, samples.steps[rows][imputed]])
        return _Block(rows, steps, samples.input_std[rows][imputed], kinds + 1)

    def _cut(self, slopes: bool) -> Iterator[_Block]:
        """Where the same few steps come again and again, as those of rounded stamps do, all blocks share them."""
        samples, n, m = self.samples, self.n, self.m
        width = 1 + (len(self.constants.free) + n + m) * slopes
        size = width * n * (2 * n + samples.signals.shape[1])
        entries = max(_CELLS // size, int(np.clip(_MOST_CELLS // size, 8, 64)))
        longest = max(4 * _CELLS // (width * m * (m + 3) // 2), 32)
        first, length, whole = 0, longest, self._kinds(slice(len(samples)))
        shared = len(whole.steps) <= min(_MOST_CELLS // size, len(samples) // 2)
        while first < len(samples):
            rows = slice(first, min(first + length, len(samples)))
            block = whole._replace(rows=rows, kinds=whole.kinds[rows]) if shared else self._kinds(rows)
            if not shared and (count := len(block.steps) - 1) > entries:
                length = min(length * entries // count, length - 1)
                continue
            yield block
            first, length = rows.stop, min(2 * length, longest)

    def _tables(self, block: _Block, sampler: Sampler) -> tuple[Array, Array]:
        """The sampled matrices and noise of each kind of step. An imputed input's error is more noise on the state."""
        maps, noises = sampler.at(block.steps)
        if count := len(block.input_std):
            pushes = maps[-count:, :, self.n : self.n + self.p] * block.input_std[:, None, :, None]
            half = np.einsum("kiud,kju->kijd", pushes, pushes[..., 0])
            half[..., 0] /= 2
            noises[-count:] += half + half.swapaxes(1, 2)
        return maps, noises

    def _scale(self, transition: Array, C: Array) -> Array:
        """For each state, the size that gives an output its own."""
        effect = abs(observability(transition, C / self.level[:, None], self.n)).max(axis=(0, 1))
        return 1 / np.where(effect > 0, effect, 1.0)

    def _sweep(
        self, matrix: Array, intensity: Array, sensors: Array, starts: Array, e: Array, still: float = _STILL
    ) -> Iterator[_Swept]:
        """What the filter gives for each block.

        The whitened errors go into `e`, and the initial states are moved from `starts` to the best, in place.
        """
        from statefit.numerics.kernels.sensitivity import room, sensitivities

        samples, n, m, width = self.samples, self.n, self.m, matrix.shape[2]
        sensing = np.zeros((m, n + samples.signals.shape[1], width))
        sensing[:, : matrix.shape[1]], noise = matrix[n:], np.diag(np.sqrt(sensors))
        sensed, sensors = bool(matrix[n:, :n, 1:].any()), sensors.copy()
        if (slopes := width > 1) not in self._blocks:
            self._blocks[slopes] = list(self._cut(slopes))
        blocks, steps = self._blocks[slopes], None
        many = slopes and sum({id(block.steps): len(block.steps) - 2 for block in blocks}.values()) > _MANY
        sampler = Sampler(matrix[:n], intensity, samples.signals.shape[1] - self.p - 1, many)
        for block in blocks:
            if block.steps is not steps:
                steps, (maps, noises) = block.steps, self._tables(block, sampler)
                tables = maps, noises, roots(noises, noise)
            if block is blocks[0]:
                scale = self._scale(maps[0, :, :n, 0], matrix[n:, :n, 0])
                first, basis = np.zeros((*starts.shape, width)), np.diag(scale)
                first[..., 0] = starts
                if samples.before is not None:
                    first, basis = balance(matrix[:n], samples.before, scale, starts)
                free = basis.shape[1]
                work = room(n, m, samples.signals.shape[1], free, width)
                shifts = np.zeros((len(starts), free))
            rows = block.rows
            out = np.empty(((rows.stop - rows.start) * m * (m + 3) // 2 * slopes, width))
            model = *tables, block.kinds, sensing, sensed, sensors, still
            record = samples.y[rows], samples.signals[rows], self._experiments[rows.start : rows.stop + 2]
            log_variances, places = np.zeros(m), np.full(e[rows].shape, -1)
            results = shifts, e[rows], log_variances, out, places
            used = sensitivities(*model, *record, first, basis, scale, work, *results)
            yield _Swept(rows, log_variances, out[:used], places)
        starts[:] = first[..., 0] + shifts @ basis.T

    def errors(self, plant: Unknowns, like: FilterErrors | None = None) -> FilterErrors:
        """The errors, with the noise scaled as a whole to suit them. That leaves the gains as they are."""
        samples, matrix = self.samples, self.equations.matrix(plant.values)
        e, starts = np.full(samples.y.shape, np.nan), np.zeros((len(samples.edges) - 1, self.n))
        if not np.isfinite(matrix.sum()):
            return FilterErrors(plant, np.inf, e, starts, np.zeros(self.m))
        noise = np.diag(plant.process)[:, :, None], plant.sensor
        log_variances = np.sum([block.log_variances for block in self._sweep(matrix, *noise, starts, e)], axis=0)
        squares = float(np.square(e).sum(where=samples.y == samples.y))
        factor = 1.0 if samples.input_std.size else max(squares / samples.readings, self._least(plant))
        cost = log_variances.sum() + samples.readings * np.log(factor) + squares / factor
        cost += np.square(self._priors(plant.values)[0]).sum()
        scaled = Unknowns(plant.values, plant.process * factor, np.maximum(plant.sensor * factor, 1e-9 * self.floor))
        cost = float(cost) if np.isfinite(cost + starts.sum()) else np.inf
        log_variance = log_variances / np.maximum(samples.counts, 1) + np.log(factor)
        return FilterErrors(scaled, cost, e / np.sqrt(factor), starts, log_variance)

    def cost_without_prior(self, errors: FilterErrors) -> float:
        """The cost without the weak prior about the guesses."""
        return errors.cost - float(np.square(self._priors(errors.plant.values)[0][len(self.constants.guess) :]).sum())

    def _least(self, plant: Unknowns) -> float:
        """The factor on the noise that brings the noisiest sensor down to its floor."""
        return min(float((self.floor / plant.sensor).min()), 1.0)

    def _priors(self, values: Array) -> tuple[Array, Array]:
        """How far each constant is below its prior's mean, then its logarithm below its guess's; and the slopes."""
        constants = self.constants
        ratio = np.where(constants.signed, values / constants.guess, 1.0)
        misses = np.concatenate(
            [(constants.prior_mean - values) / constants.prior_std, -np.log(ratio) / self.prior_std]
        )
        return misses, np.concatenate(
            [1 / constants.prior_std, np.where(constants.signed, 1 / values / self.prior_std, 0)]
        )

    def reweighed(self, errors: FilterErrors) -> FilterErrors:
        return errors

    def _prior_rows(self, errors: FilterErrors, coordinates: LogCoordinates) -> Array:
        """The priors' rows of [J r]."""
        misses, slopes = self._priors(errors.plant.values)
        return np.column_stack([slopes[:, None] * np.tile(coordinates.changes, (2, 1)), misses])

    def _with_slopes(self, errors: FilterErrors, coordinates: LogCoordinates, still: float) -> Iterator[_Swept]:
        matrix, noise = self.equations.matrix(errors.plant.values, coordinates.changes), coordinates.intensity()
        return self._sweep(matrix, noise, errors.plant.sensor, errors.starts.copy(), np.empty(errors.e.shape), still)

    def linearised(self, errors: FilterErrors, coordinates: LogCoordinates) -> Array:
        R, readings, rows = tall_triangle(self._prior_rows(errors, coordinates)), [], []
        for block in self._with_slopes(errors, coordinates, _NEARLY):
            R = merged(R, tall_triangle(block.linear))
            if len(coordinates.metric) >= _COSTLY:
                kept = self._kept[block.rows]
                readings.append(block.rows.start * self.m + np.flatnonzero(kept))
                rows.append(block.linear[block.places[kept]])
        coordinates.weigh(R)
        if rows:
            coordinates.tangent = JacobianRows(np.concatenate(readings), np.concatenate(rows), self.samples.readings)
        return R

    @cached_property
    def _kept(self) -> Array:
        """A mask of the readings whose rows of [J r] are kept; random, so that no rhythm in the inputs fools it."""
        read, count = self.samples.y == self.samples.y, self.samples.readings
        return read if count <= _KEPT else read & (np.random.default_rng(0).random(read.shape) < _KEPT / count)

    def scores(self, errors: FilterErrors, coordinates: LogCoordinates, R: Array, correlated: bool) -> Array:
        fitted = coordinates.count + errors.starts.size * (self.samples.before is None)
        if correlated:
            priors = self._prior_rows(errors, coordinates)
            blocks = [block.linear for block in self._with_slopes(errors, coordinates, _STILL)]
            R = np.vstack([priors[:, :-1], batch_gradients(blocks, sum(map(len, blocks)), _BATCHES)])
        return R * unshrunk(self.samples.readings, fitted)
