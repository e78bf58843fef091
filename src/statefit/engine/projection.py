"""The exact Gaussian likelihood of one output, with the weights eliminated by least squares (variable projection)."""

from __future__ import annotations

import math
from collections.abc import Iterator
from copy import copy
from weakref import WeakValueDictionary

import numpy as np

from statefit.basics.arrays import Array
from statefit.basics.caches import remembering
from statefit.engine.constraints import Constraints
from statefit.engine.coordinates import Movable, TermCoordinates
from statefit.engine.fit import Fit
from statefit.engine.hypothesis import Hypothesis
from statefit.engine.noise import WHITE, Noise, Whitener
from statefit.engine.record import OutputRecord
from statefit.engine.term import Block
from statefit.likelihood.entries import batch_gradients, unshrunk
from statefit.likelihood.refine import refine
from statefit.numerics.linalg import log_det, tall_triangle, triangle

_NUDGE = 1e-6  # in a coordinate's unit: the step of a difference quotient
_DISTINCT = 1e-4  # what a regressor of unit size must add to the others, to count as one more
_EXACT = 1e-8  # of the output's spread: errors below this are rounding, and explaining them gains nothing
_PLATEAUS = 8
_BATCHES = 30  # of correlated errors: few enough to be long, and enough to average
ALL = Movable()


class Projection:
    """The Objective of all hypotheses about one record.

    integrated: directions, as rows, that the noise's likelihood does not see. By default that is the level: to fit
        it would bias slow noise towards quick.
    """

    def __init__(self, record: OutputRecord, constraints: Constraints, integrated: Array | None = None) -> None:
        self.record, self.constraints, self._integrated = record, constraints, integrated
        self._least_variance = (_EXACT * float(record.y[record.read].std())) ** 2 + 1e-200
        self._root_weights = None if record.weights is None else np.sqrt(record.weights)
        self._whitener = remembering(self._filter, 8)
        self._alive = WeakValueDictionary[Hypothesis, Fit]()

    def of(self, y: Array, weights: Array | None = None) -> Projection:
        """That of another output, read in the same rows."""
        return Projection(self.record.with_output(y, weights), self.constraints)

    def without_inputs(self, y: Array) -> Projection:
        """The same, if the inputs had no effect. Paths then only give loads and starts their shapes."""
        inputs = copy(self.record.inputs)
        inputs.few_moves, inputs.u = inputs.few_moves, np.zeros_like(inputs.u)
        return Projection(OutputRecord(self.record.where_read(y), inputs), self.constraints)

    def estimate(
        self, start: Hypothesis, steps: int, movable: Movable = ALL, tolerance: float = 0.02, rival: float = np.inf
    ) -> Fit:
        """The most likely hypothesis of this form near `start`. The other arguments are those of `refine`."""
        return refine(self, start, movable, steps, tolerance, rival=rival).errors

    def _filter(self, noise: Noise, burn_in: int) -> Whitener | None:
        """The noise's filter. Its log determinant includes that of what is integrated out."""
        read, count = self.record.counted(burn_in)
        if (whitener := noise.whitener(read, self.record.edges)) is None:
            return None
        if self._integrated is None:
            level = whitener.apply(np.ones((1, len(read))))[0]
            more = math.log(level @ level / max(count, 1) + 1e-300)
        else:
            more = log_det(triangle(whitener.apply(self._integrated.copy()).T))
        return whitener._replace(log_det=whitener.log_det + more)

    def whiten(self, signals: Array, noise: Noise, burn_in: int) -> Array:
        """Replace each row of `signals` by its one-step errors under this noise; zero in rows that do not count."""
        read, count = self.record.counted(burn_in)
        if whitener := self._whitener(noise, burn_in):
            whitener.apply(signals)
        elif count < len(read):
            signals *= read
        if self._root_weights is not None:
            signals *= self._root_weights
        return signals

    def log_det(self, noise: Noise, burn_in: int) -> float:
        whitener = self._whitener(noise, burn_in)
        return whitener.log_det if whitener else 0.0

    def errors(self, plant: Hypothesis, like: Fit | None = None) -> Fit:
        """The fit of a hypothesis, with its unknowns as they are."""
        if (fit := self._alive.get(plant)) is None:
            fit = self._alive[plant] = self._fitted(plant)
        return fit

    def _fitted(self, plant: Hypothesis) -> Fit:
        from statefit.numerics.kernels.regression import coefficients, project

        record, burn_in = self.record, plant.burn_in
        columns, own, places = self._design(plant)
        width = len(columns) - 1
        basis, R = self.whiten(columns.copy(), plant.noise, burn_in), np.zeros((record.experiments, width, width + 1))
        project(basis, 0, width, own, record.edges, R)
        weights = np.empty((record.experiments, width))
        coefficients(R, own, width, weights)
        count = record.counted(burn_in)[1]
        variance = float(basis[-1] @ basis[-1]) / max(count, 1) + self._least_variance
        cost = count * math.log(variance) + self.log_det(plant.noise, burn_in) if variance < np.inf else np.inf
        cost += sum(miss * miss for miss in _priors(plant))
        return Fit(self, plant, cost, variance, count, columns[:-1], own, places, basis, weights)

    def _design(self, hypothesis: Hypothesis) -> tuple[Array, int, list[list[tuple[Block, slice]]]]:
        """The regressors and then the output, as rows; and the `own` and `places` of a Fit."""
        made = [[(block, self.record.columns(block)) for block in term.blocks(hypothesis)] for term in hypothesis.terms]
        own = sum(len(columns) for blocks in made for block, columns in blocks if block.per_experiment)
        stacks: tuple[list[Array], list[Array]] = [], []  # shared weights, and weights for each experiment
        ends, places = [own, 0], []
        for blocks in made:
            places.append(term_places := list[tuple[Block, slice]]())
            for block, columns in blocks:
                first = ends[block.per_experiment]
                ends[block.per_experiment] += len(columns)
                stacks[block.per_experiment].append(columns)
                term_places.append((block, slice(first, first + len(columns))))
        return np.concatenate([*stacks[1], *stacks[0], self.record.y[None]]), own, places

    def reweighed(self, errors: Fit) -> Fit:
        return errors

    def _nudged(self, coordinates: TermCoordinates) -> Iterator[Hypothesis]:
        """The hypothesis after a tiny step along each coordinate in turn."""
        at, values, steps = coordinates.at, coordinates.values.tolist(), (_NUDGE * coordinates.units).tolist()
        for position, places in [*coordinates.spans, (None, coordinates.noise)]:
            for k in range(places.start, places.stop):
                moved = values[places]
                moved[k - places.start] += steps[k]
                if position is None:
                    yield at.with_noise(at.noise.at(moved))
                else:
                    yield at.replacing(at.terms[position], at.terms[position].at(moved))

    def _slope(self, fit: Fit, nudged: Hypothesis, out: Array) -> None:
        """Fill `out` with the change in the sum of the terms on the way to a hypothesis, with the weights held."""
        out[:] = 0
        for term, places in zip(nudged.terms, fit.places, strict=True):
            for block, (old, place) in zip(term.blocks(nudged), places, strict=True):
                if block != old:
                    change = block.make(self.record, *block.arguments)
                    change -= fit.columns[place]
                    out += fit.weighted(place, change)

    def _slopes(self, fit: Fit, coordinates: TermCoordinates, out: Array) -> Array:
        """Fill `out` with the fall of the whitened errors along each coordinate, and return that of the priors."""
        noise, burn_in, in_terms = fit.hypothesis.noise, fit.hypothesis.burn_in, coordinates.noise.start
        here = _priors(fit.hypothesis)
        falls = np.zeros((len(here), len(out)))
        for k, nudged in enumerate(self._nudged(coordinates)):
            if k < in_terms:
                self._slope(fit, nudged, out[k])
            else:
                out[k] = fit.residual
                self.whiten(out[k : k + 1], nudged.noise, burn_in)
                # The errors are scaled so that their sum of squares also holds the log determinant (Ansley, 1979).
                out[k] *= -math.exp(
                    (self.log_det(nudged.noise, burn_in) - self.log_det(noise, burn_in)) / 2 / fit.count
                )
                out[k] += fit.errors
            if here and len(there := _priors(nudged)) == len(here):
                falls[:, k] = np.subtract(here, there)
        fit.whiten(out[:in_terms])
        out /= _NUDGE
        return np.column_stack([falls / _NUDGE, here])

    def jacobian(self, fit: Fit, coordinates: TermCoordinates) -> tuple[Array, Array]:
        """[J r] of the errors as (parameter, time), and [J r] of the priors as (prior, unknown)."""
        from statefit.numerics.kernels.regression import project

        width, record = len(fit.columns), self.record
        eliminated = fit.own if coordinates.with_weights else width
        M = np.empty((width + len(coordinates.metric) + 1, len(record)))
        M[:eliminated], M[eliminated:width], M[-1] = fit.basis[:eliminated], fit.columns[eliminated:], fit.errors
        fit.whiten(M[eliminated:width])
        priors = self._slopes(fit, coordinates, M[width:-1])
        project(
            M[:-1], eliminated, eliminated, fit.own, record.edges, np.empty((record.experiments, eliminated, len(M)))
        )
        return M[eliminated:], priors

    def linearised(self, errors: Fit, coordinates: TermCoordinates) -> Array:
        rows, priors = self.jacobian(errors, coordinates)
        R = tall_triangle(rows.T) / math.sqrt(errors.variance)
        if not len(priors):
            return R
        return triangle(np.vstack([R, np.pad(priors, [(0, 0), (len(R) - priors.shape[1], 0)])]))

    def scores(self, errors: Fit, coordinates: TermCoordinates, R: Array, correlated: bool) -> Array:
        spent = len(R) + errors.own * self.record.experiments
        if correlated:
            rows = self.jacobian(errors, coordinates)[0]
            R = triangle(batch_gradients([rows.T], len(self.record), _BATCHES) / errors.variance)
        return np.vstack([R * unshrunk(errors.count, spent), *self._rounding(errors, coordinates)])

    def _rounding(self, fit: Fit, coordinates: TermCoordinates) -> list[Array]:
        """The gradients that a coarse sensor's rounding gives. Where the output stands still it does not average out,
        unless noise dithers it: each reading that the output rests at has an error of its own."""
        record = self.record
        step = record.resolution
        dither = max(fit.variance - step**2 / 12, 0)
        if not 3 * dither < step**2 < 1000 * fit.variance:  # errors far below the step are not those of rounding
            return []
        values, counts = np.unique(record.y[record.read], return_counts=True)
        commonest = values[np.argsort(-counts)[:_PLATEAUS]]
        size = step / math.sqrt(12) * math.exp(-2 * np.pi**2 * dither / step**2)
        errors = fit.whiten(size * (record.y == commonest[:, None]))
        return [errors @ self.jacobian(fit, coordinates)[0][:-1].T / fit.variance]

    def restricted(self, fit: Fit) -> Projection:
        """The restricted likelihood: the noise is fitted only to what no change of this fit's terms can follow."""
        coordinates = TermCoordinates(fit.hypothesis.with_noise(WHITE), self.record.span, ALL)
        slopes = np.empty((len(coordinates.metric), len(self.record)))
        for nudged, slope in zip(self._nudged(coordinates), slopes, strict=True):
            self._slope(fit, nudged, slope)
        rows = np.vstack([fit.columns, slopes]) * fit.counted
        rows /= np.linalg.norm(rows, axis=1, keepdims=True) + 1e-300
        _, sizes, directions = np.linalg.svd(rows, full_matrices=False)
        return Projection(self.record, self.constraints, directions[sizes > _DISTINCT])


def _priors(hypothesis: Hypothesis) -> list[float]:
    return [miss for term in hypothesis.terms for miss in term.priors(hypothesis)]
