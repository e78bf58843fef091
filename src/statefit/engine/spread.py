"""A fit's error bars, for any numbers that follow from its hypothesis and weights."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from statefit.basics.arrays import Array
from statefit.engine.coordinates import Movable
from statefit.engine.fit import Fit
from statefit.likelihood.refine import Refined, linearisation, sandwich
from statefit.numerics.linalg import cholesky, solve_upper, triangle

_FOLDS = 4
_UNSEEN = 3.0  # in a coordinate's unit: the error of a number of which the data says nothing


class Spread:
    """correlated: whether the errors hold a pattern. tails: their degrees of freedom, if they were weighed down."""

    def __init__(self, fit: Fit, correlated: bool, tails: float | None = None) -> None:
        movable = Movable(with_weights=True)
        self._fit, self._coordinates = fit, movable.coordinates(fit)
        R, scores = linearisation(Refined(fit.projection, fit, movable), self._coordinates, correlated)
        if tails:  # the weights fall as the errors grow, so the cost is less curved than they say
            scores = scores * np.sqrt((tails + 3) / (tails + 1))
        self._shared = len(fit.columns) - fit.own
        weights = 1e-9 * np.linalg.norm(R[:, : self._shared], axis=0) + 1e-100
        prior = np.diag(np.append(weights, np.full(len(self._coordinates.metric), 1 / _UNSEEN)))
        R, scores = (triangle(np.vstack([rows, prior])) for rows in (R, scores))
        self.steps = sandwich(R, scores, 1e-3 * prior.diagonal())

    def of(self, numbers: Callable[[Fit], Array]) -> Array:
        """Rows whose sum, each times a standard normal number, is the error of these numbers.

        The function may read only the hypothesis and the weights that all experiments share.
        """
        fit, rows = self._fit, []
        centre = numbers(fit)
        for step in self.steps:
            weights, unknowns = np.append(np.zeros(fit.own), step[: self._shared]), step[self._shared :]
            small = 1e-6 / max(abs(unknowns).max(initial=0), 1e-6)
            moved = replace(
                fit, hypothesis=self._coordinates.moved(small * unknowns), weights=fit.weights + small * weights
            )
            rows.append((numbers(moved) - centre) / small)
        return np.array(rows)


def held_out_variances(fit: Fit) -> Array:
    """The variance of the errors in each quarter of the rows, had the fit been made without that quarter.

    The refit is taken to be linear, so this costs one Jacobian.
    """
    coordinates = Movable(with_weights=True).coordinates(fit)
    rows = fit.projection.jacobian(fit, coordinates)[0]
    whole, variances = rows[:-1] @ rows[:-1].T, []
    prior = 1e-9 * whole.diagonal() + 1e-200
    prior[len(prior) - len(coordinates.metric) :] += fit.variance / _UNSEEN**2
    for part in np.array_split(rows, _FOLDS, axis=1):
        J, errors = part[:-1], part[-1]
        R = cholesky(whole - J @ J.T + np.diag(prior))
        step = solve_upper(R, solve_upper(R, J @ errors, transposed=True))
        variances.append(np.square(errors + step @ J).mean())
    return np.array(variances) + 1e-300
