"""What a fit's information says: the constants' errors, the directions that it leaves free, and the idle noise."""

from __future__ import annotations

import numpy as np

from statefit.basics.arrays import Array
from statefit.likelihood.refine import linearisation, refine, sandwich
from statefit.model.physical.equations import Equations
from statefit.model.physical.physics import Physics
from statefit.numerics.linalg import triangle
from statefit.structures.greybox.problem import LocalOptimum

_FLAT = 1e-4  # the curvature along a direction with a standard error of 10,000 unit steps: the data says nothing
_ROUNDING = 1e-11  # or this share of the greatest curvature
_IDLE = 0.05  # a noise whose removal moves the likelihood by less than this many standard errors is none
_PLAIN = 2.0  # standard errors by which a noise must differ from none
_NUDGE = 0.05  # unit steps along the free directions
_SAME_FIT = 0.1  # in chi-squared


class Information:
    """In the unit steps of `LogCoordinates`, as rows: `root` of the error, and the `free` directions.

    std: each free constant's error, but for those directions. idle: which of the variances have vanished.
    correlated: whether the errors were taken not to be white, as those of a simulation are not.
    """

    def __init__(self, fit: LocalOptimum, correlated: bool = False) -> None:
        self.fit, self.coordinates = fit, fit.structure.coordinates(fit.errors)
        self._correlated = correlated
        R, scores = linearisation(fit, self.coordinates, correlated)
        R, scores, metric, k = np.nan_to_num(R), np.nan_to_num(scores), self.coordinates.metric, self.coordinates.count
        self.idle = metric[k:] < _IDLE
        moving = np.append(np.ones(k, bool), ~self.idle)
        _, sizes, directions = np.linalg.svd((R / metric)[:, moving])
        self._flat = max(_FLAT, _ROUNDING * sizes.max(initial=0))
        free = np.zeros((np.count_nonzero(sizes < self._flat), len(metric)))
        free[:, moving] = directions[sizes < self._flat]
        held = np.vstack([free, np.eye(len(metric))[~moving]])
        self._R = R / metric
        self.root = sandwich(self._R, scores / metric, np.full(len(metric), 1e-2 * self._flat), held) / metric
        self.free, self.std = free / metric, np.linalg.norm(self.root[:, :k], axis=0)

    def needless(self) -> Array:
        """A mask of the disturbed states whose noise cannot be told from none, once the less plain are left out."""
        k, metric = self.coordinates.count, self.coordinates.metric
        count = len(self.fit.structure.disturbed)
        gone = self.idle.copy()
        while not gone[:count].all():
            kept = np.append(np.ones(k, bool), ~gone)
            _, sizes, directions = np.linalg.svd(self._R[:, kept])
            std = np.zeros(len(metric))
            std[kept] = np.linalg.norm(directions / np.maximum(sizes, self._flat)[:, None], axis=0) / metric[kept]
            if std[k : k + count].max() < 1 / _PLAIN:
                break
            gone[std[k : k + count].argmax()] = True
        return gone[:count]

    def physics(self, equations: Equations, linear: bool) -> Physics:
        """The same in the constants' own units, at a point that is not special among those that fit alike."""
        return self._generic()._physics(equations, linear)

    def _generic(self) -> Information:
        """The same fit, moved a little along the directions in which constants make up for each other.

        What the data tells is judged by gradients, and at a = b that of a + b is parallel to that of a b. Equal
        guesses lead to just such a point, where either would seem known because the other is.
        """
        k, metric = self.coordinates.count, self.coordinates.metric
        free = (self.free * metric)[:, :k]
        shares = np.square(free).sum(axis=0)
        if not (tied := (shares > _FLAT) & (shares < 1 - _FLAT)).any():
            return self
        direction = self.free.T @ (free @ (tied * np.sqrt(np.arange(2, k + 2))))
        step = _NUDGE * direction / np.linalg.norm(direction * metric)
        if (point := self.coordinates.take(step, np.diag(metric))[1]) is None:
            return self
        moved = refine(self.fit.objective, point, self.fit.structure, tolerance=0.001)
        return Information(moved, self._correlated) if moved.cost < self.fit.cost + _SAME_FIT else self

    def _physics(self, equations: Equations, linear: bool) -> Physics:
        point, constants, changes = self.fit.plant, self.fit.structure.constants, self.coordinates.changes
        root, units = self.root @ changes.T, abs(changes) @ (1 / self.coordinates.metric)
        # A constant that may have either sign is not undetermined for being near zero.
        sizes = np.where(constants.signed, units, np.maximum(units, 2 * np.linalg.norm(root, axis=0)))
        root = triangle(root) if root.size else np.zeros((0, len(units)))
        process, disturbed = point.process.copy(), self.fit.structure.disturbed
        process[disturbed[self.idle[: len(disturbed)]]] = 0
        return Physics(
            equations,
            point.values,
            root,
            self.free @ changes.T,
            sizes,
            1.0 * constants.signed,
            process,
            point.sensor,
            linear,
        )
