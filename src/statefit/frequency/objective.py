"""The likelihood of a `Form` on measured lines, by variable projection (Golub and Pereyra; Kaufman's Jacobian).

The coefficients are solved for at every point, so `refine` moves only poles, dead times and participations. Each
channel's lines are first compressed to one triangle. Coefficients are shared within a group: one channel, or with
participations all the channels of one output.
"""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from scipy.linalg import lapack

from statefit.basics.arrays import Array
from statefit.frequency.form import Form
from statefit.frequency.noise import LineNoise
from statefit.numerics.linalg import cholesky, solve_upper, tall_triangle, triangle

_HELD = 1e6  # the weight of a constraint over that of the data
_RIDGE = 1e-14  # of each column's squared length: just above the rounding of the normal equations
_HARMLESS = 1.0  # the most that the ridge may add to the cost, in chi-squared
_ROUNDING = 1e-15


@dataclass(frozen=True, eq=False)
class Lines:
    """A response in working units: s is j at the highest line, and `values` is (outputs x inputs, line)."""

    s: Array
    values: Array
    inputs: int

    @property
    def outputs(self) -> int:
        return len(self.values) // self.inputs

    def undelayed(self, delays: Array) -> Array:
        """The values with these dead times taken out."""
        if not delays.any():
            return self.values
        turned = self.values.reshape(-1, len(delays), len(self.s)) * np.exp(delays[:, None] * self.s)
        return turned.reshape(self.values.shape)


@dataclass(frozen=True, eq=False)
class FormFit:
    """A form with its best coefficients.

    own: each group's coefficients, and `roots` the triangle of their normal equations.
    coefficients: each channel's. residual: (channel, line), with the dead time taken out.
    precise: whether the normal equations would not do for it.
    """

    plant: Form
    terms: Array
    own: Array
    roots: Array
    coefficients: Array
    residual: Array
    noise: LineNoise
    precise: bool

    @cached_property
    def squares(self) -> Array:
        return np.square(self.residual.real) + np.square(self.residual.imag)

    @cached_property
    def cost(self) -> float:
        cost = self.noise.cost(self.squares)
        return cost if np.isfinite(cost) else np.inf

    @cached_property
    def weights(self) -> Array:
        return self.noise.weights(self.squares)

    @property
    def residues(self) -> Array:
        """(channel, pole), complex."""
        return self.plant.unpacked(self.coefficients)


def compressed(precise: bool, weights: Array, *blocks: Array) -> Array:
    """The triangle of these complex rows over the lines, taken as the real columns of a weighted least squares.

    Unless it must be `precise`, it comes from the normal equations with a slight ridge, in a third of QR's time.
    """
    rows = np.concatenate(blocks).view(float)
    rows *= weights.repeat(2)
    if not precise and np.isfinite((gram := rows @ rows.T).trace()):
        return cholesky(gram, _RIDGE)
    return triangle(rows.T)


def spread_over_inputs(form: Form, columns: Array, place: int) -> Array:
    """Columns for one channel's coefficients, as columns for its output's. `place` is the channel's input."""
    assert form.participation is not None
    further = np.zeros((len(columns), form.participation.shape[1], len(form.powers)))
    further[:, place] = columns[:, form.size :]
    return np.hstack([form.times(columns, form.participation[:, place]), further.reshape(len(columns), -1)])


class ResponseErrors:
    """The `Objective`. The first point is fitted with this `noise` and these `weights`."""

    def __init__(self, lines: Lines, noise: LineNoise, weights: Array) -> None:
        self.lines, self.noise, self.weights = lines, noise, weights

    def errors(self, plant: Form, like: FormFit | None = None) -> FormFit:
        terms = plant.terms(self.lines.s)
        if like:
            return self._best(plant, terms, like.noise, like.weights, like.precise)
        fit = self._best(plant, terms, self.noise, self.weights, precise=False)
        # A new form may leave a spoilt line bare that the last one had fitted, and that line has pulled at this fit.
        noise = self.noise.screened(fit.squares)
        if (noise.spoilt & ~self.noise.spoilt).any():
            return self._best(plant, terms, noise, self.weights * noise.used, fit.precise)
        return fit

    def _best(self, plant: Form, terms: Array, noise: LineNoise, weights: Array, precise: bool) -> FormFit:
        """The best coefficients, by the normal equations if they will do."""
        if not precise:
            fit = self._solved(plant, terms, noise, weights, precise=False)
            lengths = np.square(weights) @ (np.square(terms.real) + np.square(terms.imag)).T
            # Only terms that all but cancel each other, as in a steep roll-off, feel the ridge.
            if _RIDGE * (lengths * np.square(fit.coefficients)).sum(axis=1).max() < _HARMLESS:
                return fit
        return self._solved(plant, terms, noise, weights, precise=True)

    def _solved(self, plant: Form, terms: Array, noise: LineNoise, weights: Array, precise: bool) -> FormFit:
        values, rules = self.lines.undelayed(plant.delays), plant.constraints[0]
        triangles = [
            constrained(compressed(precise, w, terms, y[None]), rules, len(terms))
            for w, y in zip(weights, values, strict=True)
        ]
        inputs = self.lines.inputs
        if plant.participation is not None:
            blocks = [
                np.hstack([spread_over_inputs(plant, R[:, :-1], k % inputs), R[:, -1:]])
                for k, R in enumerate(triangles)
            ]
            triangles = [triangle(np.vstack(blocks[k : k + inputs])) for k in range(0, len(blocks), inputs)]
        whole = np.array(triangles)
        roots = regular(whole[:, :-1, :-1])
        own = np.array([solve_upper(R, b) for R, b in zip(roots, whole[:, :-1, -1], strict=True)])
        coefficients = own
        if plant.participation is not None:
            maps = [spread_over_inputs(plant, np.eye(len(terms)), i) for i in range(inputs)]
            coefficients = np.stack([own @ each.T for each in maps], axis=1).reshape(len(values), -1)
        residual = values - (coefficients @ terms.view(float)).view(complex)
        return FormFit(plant, terms, own, roots, coefficients, residual, noise, precise)

    def reweighed(self, errors: FormFit) -> FormFit:
        share = sum(errors.plant.counts(self.lines.outputs, self.lines.inputs)) / (2 * self.lines.values.size)
        return replace(errors, noise=errors.noise.fitted(errors.squares, share))

    def linearised(self, errors: FormFit, coordinates: object) -> Array:
        first = errors.own.shape[1]
        return tall_triangle(np.vstack([R[first:, first:] for R in self.triangles(errors)]))

    def triangles(self, fit: FormFit) -> Iterator[Array]:
        """For each group, the triangle of [J r]. The columns are its coefficients, the poles, the dead times that
        may move, the participations that may, and the errors."""
        form, s, inputs = fit.plant, self.lines.s, self.lines.inputs
        count, size, lanes = len(fit.terms), form.size, np.flatnonzero(form.delayed)
        slopes, rules = form.fractions(s, 2), np.hstack(form.constraints)
        late = -s * (self.lines.undelayed(form.delays) - fit.residual)
        blocks = []
        for k, residues in enumerate(fit.residues):
            R = compressed(fit.precise, fit.weights[k], fit.terms, slopes, late[k, None], fit.residual[k, None])
            R = constrained(R, rules, count)
            linear, mine = R[:, :count], lanes == k % len(form.delays)
            moving = [form.times(R[:, count : count + size], residues), R[:, -2:-1] * mine]
            if form.participation is None:
                yield np.hstack([linear, *moving, R[:, -1:]])
                continue
            shares = np.zeros((len(R), inputs, size))
            shares[:, k % inputs] = form.times(linear, form.unpacked(fit.own[k // inputs]))
            linear = spread_over_inputs(form, linear, k % inputs)
            blocks.append(np.hstack([linear, *moving, shares[:, form.free_participation], R[:, -1:]]))
            if len(blocks) == inputs:
                yield triangle(np.vstack(blocks))
                blocks = []


def regular(roots: Array) -> Array:
    """Triangles in which a term that only repeats others is held at 0, so that its coefficient is not all rounding."""
    roots, diagonal = roots.copy(), np.arange(roots.shape[-1])
    pivots, sizes = roots[:, diagonal, diagonal], abs(roots).max(axis=1, initial=0) + 1e-100
    roots[:, diagonal, diagonal] = np.where(abs(pivots) > _ROUNDING * sizes, pivots, sizes)
    return roots


def constrained(R: Array, rules: Array, count: int) -> Array:
    """The triangle with heavy rows added, which hold `rules` at 0. The first `count` columns are coefficients."""
    if not len(rules):
        return R
    lengths = np.linalg.norm(R[:, :count], axis=0) + 1e-300
    heavy = np.zeros((len(rules), len(R)))
    heavy[:, : rules.shape[1]] = rules * (_HELD / abs(rules[:, :count] / lengths).max(axis=1))[:, None]
    return lapack.dtpqrt(0, min(len(R), 16), R, heavy)[0]
