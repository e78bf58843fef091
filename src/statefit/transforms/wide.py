"""Many outputs: fit the few combinations that carry the dynamics, then regress the others on the state.

A state of n numbers reaches the outputs along n directions at most. Weighted by each sensor's noise, the outputs'
shares in those directions hold all that they say about it.
"""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import reduce
from itertools import pairwise

import numpy as np

from statefit.basics.arrays import Array, runs
from statefit.cleaning.across import leading, mended, regressed
from statefit.cleaning.imputation import interpolated
from statefit.data.info import Lazy
from statefit.data.options import MOST_CHOSEN
from statefit.data.record import Record
from statefit.likelihood.sample_errors import SampleObjective
from statefit.model.chart import Chart, Uncertainty
from statefit.numerics import response
from statefit.numerics.linalg import merged, solve_upper, triangle
from statefit.starts.plant import Estimate, Plant
from statefit.summary.windows import FLOOR

MOST_OUTPUTS = 12  # that are fitted directly
_NEGLIGIBLE = 0.02  # of any output's variance: past a dozen, combinations that hold less are left to the regression
_FIRST_LOOK = 24  # principal components whose past is regressed on, until it predicts nearly as many combinations


@dataclass(frozen=True)
class Narrowed:
    """record: with the outputs y @ mix. y: all outputs, with imputed values. set_aside: (row, output) of spikes.

    absent: a mask of the missing readings of the outputs that miss too many to have a share in `mix`.
    """

    record: Record
    mix: Array
    y: Array
    set_aside: Array
    absent: Array

    def inward(self, start: Estimate) -> Estimate:
        """A model of all outputs as one of the combinations."""
        mix, K, S, R = self.mix.T, start.K, start.S, start.R
        if K is not None and S is not None:
            K, S = np.linalg.solve(mix @ S @ mix.T, mix @ S @ K.T).T, mix @ S @ mix.T
        offset = None if start.offset is None else mix @ start.offset
        R = None if R is None else mix @ R @ mix.T
        return replace(start, C=mix @ start.C, D=mix @ start.D, offset=offset, K=K, S=S, R=R)

    def outward(self, estimate: Estimate, delay: Array, feedthrough: bool) -> Estimate:
        """The model of all outputs, by regressing them on the state, the inputs and the combinations' errors."""
        plant, p = Plant.of(estimate), self.record.inputs
        (n, r), m = plant.K.shape, len(self.mix)
        u = np.column_stack([response.delayed(interpolated(self.record).u, delay), np.ones(len(self.y))])
        y = self.y @ self.mix
        x, filled = np.empty((len(y), n)), self.record.with_samples(np.hstack([u[:, :p], y]))
        pushes = u @ (plant.B - plant.K @ plant.D).T + y @ plant.K.T
        starts = SampleObjective(filled).errors(plant).starts
        for start, (first, last) in zip(starts, pairwise(filled.edges), strict=True):
            x[first:last] = response.states(plant.F, pushes[first : last - 1], start)
        e = y - x @ plant.C.T - u @ plant.D.T
        regressors = np.hstack([x, u if feedthrough else u[:, p:], e])
        k, rows = (regressors.shape[1], ~np.isnan(self.record.y[:, 0]) & (filled.positions >= delay.max(initial=0)))
        outputs, X, present = self.y[rows], regressors[rows], 1 - self.absent[rows].mean(axis=0)
        for j in np.flatnonzero(present < 1):  # imputed values that lie on the regression leave it as it is
            lost = self.absent[rows, j]
            outputs[lost, j] = X[lost] @ np.linalg.lstsq(X[~lost], outputs[~lost, j])[0]
        R = _triangle_of(X, outputs)
        weights = solve_upper(R[:k, :k], R[:k, k:]).T
        C, D, lift = weights[:, :n], np.zeros((m, p)), weights[:, -r:]
        D[:, : k - n - r - 1] = weights[:, n : -r - 1]
        rest = R[k:, k:] / np.sqrt(np.maximum(rows.sum() * present - k, 1))
        S = lift @ plant.root @ plant.root.T @ lift.T + rest.T @ rest
        known, rest = estimate.uncertainty, rest / np.sqrt(np.maximum(present, 1e-6))
        spread = known and Lazy(lambda: self._uncertainty(known.get(), lift, R[:k, :k], rest, k - n - r - 1))
        K = plant.K @ self.mix.T
        return replace(estimate, C=C, D=D, offset=weights[:, -r - 1], K=K, S=S, Q=None, R=None, uncertainty=spread)

    def _uncertainty(self, known: Uncertainty, lift: Array, R: Array, rest: Array, through: int) -> Uncertainty:
        """Random mixtures of the fit's own errors and the regression's. All of them would fill the memory."""
        V, (m, r) = known.chart.V, self.mix.shape
        (q, n), p = V.shape, self.record.inputs
        rng, count = np.random.default_rng(0), int(np.clip(1e7 / ((n + m) * (n + p + m)), 30, 400))
        own = np.tensordot(rng.standard_normal((count, len(known.steps))), known.steps, 1)
        own = np.concatenate([own[..., :q] @ V, own[..., q:]], axis=2)
        steps = np.zeros((count, n + m, n + p + m))
        steps[:, :n, : n + p], steps[:, :n, n + p :] = own[:, :n, :-r], own[:, :n, -r:] @ self.mix.T
        steps[:, n:, : n + p] = lift @ own[:, n:, :-r]
        draws = rest.T @ rng.standard_normal((count, m, len(R)))
        steps[:, n:, : n + through] += draws @ solve_upper(R, np.eye(len(R)))[: n + through].T
        return Uncertainty(Chart(np.eye(n), V.T @ known.chart.T @ self.mix.T), steps / np.sqrt(count))


def _triangle_of(X: Array, Y: Array) -> Array:
    """The triangle of [X Y], a block of rows at a time, with a trace of ridge."""
    blocks = (triangle(np.hstack([X[at : at + 4096], Y[at : at + 4096]])) for at in range(0, len(X), 4096))
    return reduce(merged, blocks, FLOOR * np.eye(X.shape[1] + Y.shape[1]))


def narrow(record: Record, order: int | None) -> Narrowed:
    """As many combinations as the order, or as the past can predict."""
    m, T = record.outputs, len(record)
    count = max(1, min(_FIRST_LOOK, m // 2, T // 20))
    lost, sound = np.isnan(record.y), np.ones(m, bool)
    if record.gappy:
        blank = lost.all(axis=1)
        sound = np.array([np.diff(runs(gaps & ~blank)).max(initial=0) <= 8 for gaps in lost.T])
        sound &= lost[~blank].mean(axis=0) < 0.4
        sound |= sound.sum() < m / 2
    y, bad = mended(record, min(count, max(sound.sum() // 2, 1)), sound)
    u = interpolated(record).u
    most = int(min(order or MOST_CHOSEN, sound.sum()))
    while True:
        directions, predictable = _predictable(record.with_samples(np.hstack([u, y])), 2 * count, sound)
        if max(predictable, order or 0) <= count or 2 * count >= min(2 * most, sound.sum(), T // 10):
            break
        count *= 2
    # An order is shared among the outputs, so past a dozen it calls for no combination that shows nothing.
    mix = directions[:, : min(max(predictable, MOST_OUTPUTS if order else 1), most)]
    combined = y @ mix
    combined[lost[:, sound].mean(axis=1) > 0.75] = np.nan
    return Narrowed(record.with_samples(np.hstack([record.u, combined])), mix, y, np.argwhere(bad), lost & ~sound)


def _predictable(filled: Record, components: int, sound: Array) -> tuple[Array, int]:
    """Combinations of the outputs, as columns, by how well the past foretells them; and how many are needed."""
    (T, m), p, u, y = filled.y.shape, filled.inputs, filled.u, filled.y
    lags = int(np.clip(T // (10 * (components // 2 + p)), 1, min(4, np.diff(filled.edges).max() - 1) or 1))
    rows = np.flatnonzero(filled.positions >= lags)[:: 1 + T // 30_000]
    past = np.hstack([u, y @ leading(y * sound, min(sound.sum(), components))])
    X = np.hstack([np.ones((len(rows), 1)), u[rows], *(past[rows - lag] for lag in range(1, lags + 1))])
    basis, shares = regressed(X, y[rows])
    noise = np.sqrt(np.square(y[rows] - basis @ shares).mean(axis=0)) + FLOOR
    noise[~sound] = np.inf
    _, sizes, directions = np.linalg.svd(shares[1 + p :] / noise, full_matrices=False)
    predictable = int((sizes > 1.3 * (np.sqrt(m) + np.sqrt(X.shape[1]))).sum())
    parts = np.square(sizes[:predictable, None] * directions[:predictable])
    left = parts[::-1].cumsum(axis=0)[::-1] / (parts.sum(axis=0) + len(rows))  # of each output's variance
    needed = max(int((left.max(axis=1, initial=0) > _NEGLIGIBLE).sum()), min(predictable, MOST_OUTPUTS))
    return directions.T / noise[:, None], needed
