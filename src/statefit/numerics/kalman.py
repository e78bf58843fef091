"""The one Kalman filter and smoother, in square-root form, on bare real matrices.

A root of a covariance P is any U with U'U = P. Write the error of the predicted state and of any unknown
input as s @ prior, with s standard normal. One orthogonal reduction (the array algorithm) gives the
triangular root of (y, x', s). Its first rows are the gains; its last hold the next root, and s in terms of
the next s. So the smoother is a contraction run backwards, and inverts no covariance: singular ones are
ordinary cases.

Roots depend on the gaps but not on the readings. Once they settle, a row costs only its matrix-vector
products, and shares its root with the row before. Work goes in blocks, to keep memory small at any order.
Where a large model's roots never settle, a block is first tried on covariances, which is quicker but less safe.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy.linalg import lapack

from statefit.basics.arrays import Array
from statefit.numerics import response
from statefit.numerics.linalg import solve_upper, triangular

DIFFUSE = 1e6  # the standard deviation that stands for "unknown", in units of `FilterPlant.scale`
_BLOCK = 2**21  # numbers in one block's table of steps, at most
_LARGE = 8  # states, from which rotations cost more than the calls to BLAS that stand in for them
_RESTLESS = 0.003  # the share of rows with a change of gaps, at which the root hardly ever settles
_KEPT = 1e-5  # of its terms, what must be left of a variance that is their difference: it then has 11 digits
_KEPT_SMOOTHING = 1e-3  # the same for the smoother, whose loss comes on top of the filter's


def root_of(covariance: Array) -> Array:
    """A square U with U^H U = covariance, which may be singular and have very unequal scales."""
    scale = np.sqrt(abs(covariance.diagonal()))
    safe = np.where(scale > 0, scale, 1.0)
    values, vectors = np.linalg.eigh(covariance / np.outer(safe, safe))
    values[values < 1e-15 * len(values)] = 0.0
    return np.sqrt(values)[:, None] * vectors.conj().T * scale


class Signals(NamedTuple):
    """One experiment. NaN in y is a missing reading. `input_std` is the standard deviation of each entry of u,
    or has no columns where all are known. `steps` is the time after each row, where that varies."""

    y: Array
    u: Array
    input_std: Array
    steps: Array | None = None

    def rows(self, rows: slice) -> Signals:
        return Signals(
            self.y[rows], self.u[rows], self.input_std[rows], None if self.steps is None else self.steps[rows]
        )


class Belief(NamedTuple):
    """A Gaussian state: its mean and the upper triangular root of its covariance."""

    mean: Array
    root: Array


@dataclass(frozen=True)
class FilterPlant:
    """[y, x'] = [x, u, 1] @ W + noise. Build it with `FilterPlant.of`.

    noise: the upper triangular root of the covariance of (z, w).
    scale: for each state, then each input, the change that moves the outputs by about their noise.
    over: for a plant in continuous time, what gives a stack of W and of `noise` for steps of other lengths.
    """

    W: Array
    noise: Array
    scale: Array
    order: int
    over: Callable[[Array], tuple[Array, Array]] | None = None

    @classmethod
    def of(cls, A: Array, B: Array, C: Array, D: Array, constants: Array, noise: Array, size: Array) -> FilterPlant:
        """`constants` is added to (y, x'), `noise` is any root for (z, w), and `size` is roughly each
        output's one-step error, or zero for an output that is exact."""
        m, n = C.shape
        seen = response.observability(A / max(response.spectral_radius(A), 1.0), C, max(n, 1))
        seen = np.concatenate([seen, seen @ B], axis=2)
        effects = np.concatenate([seen, np.hstack([C, D])[None]]) / np.where(size > 0, size, np.inf)[:, None]
        effect = abs(effects).max(axis=(0, 1))
        scale = 1 / np.where(effect > 0, effect, 1.0)
        size = np.where(size > 0, size, abs(C) @ scale[:n])
        # A trace of noise on each sensor keeps exact, dead and copied ones from dividing by zero.
        least = np.maximum(1e-7 * np.linalg.norm(noise[:, :m], axis=0), 1e-9 * size)
        trace = np.eye(m, m + n) * np.where(least > 0, least, 1.0)[:, None]
        W = np.vstack([np.block([[C, D], [A, B]]).T, constants])
        return cls(np.array(W, float, order="C"), triangular(np.vstack([noise, trace])), scale, n)

    @property
    def diffuse(self) -> Belief:
        """A state of which nothing is known."""
        return Belief(np.zeros(self.order), np.diag(DIFFUSE * self.scale[: self.order]))

    @property
    def unknown(self) -> Array:
        """The doubt about each input when nothing is known of it."""
        return DIFFUSE * self.scale[self.order :]

    def outputs(self, means: Array, u: Array) -> Array:
        """The noise-free outputs. `means` holds the states, then perhaps estimates of the inputs."""
        W, q = self.W[:, : len(self.noise) - self.order], means.shape[1]
        return means @ W[:q] + u[:, q - self.order :] @ W[q:-1] + W[-1]


class EstimatedRows(NamedTuple):
    """Estimates for some rows: the `mean` of the state, and of the inputs where some are unknown.

    `roots[entry[t]]` is a root for row t's (next state, state, inputs in doubt). Where `covariances` is given,
    there are no roots, and `covariances[entry[t]]` is that of the state.
    """

    rows: slice
    mean: Array
    entry: Array
    roots: Array
    covariances: Array | None = None

    def first(self, order: int) -> Belief:
        """The state in the first row."""
        return Belief(self.mean[0, :order], triangular(self.roots[self.entry[0], :, order : 2 * order]))


class ForwardArrays(NamedTuple):
    """What the forward kernel writes; see there."""

    means: Array
    shifts: Array
    entry: Array
    priors: Array
    steps: Array


class Unsettled(NamedTuple):
    """The `root` of the state after some rows, and what the kernel on covariances writes for them; see there."""

    root: Array
    means: Array
    covariances: Array
    news: Array
    errors: Array

    def block(self, rows: slice) -> EstimatedRows:
        count, n = self.means.shape
        return EstimatedRows(rows, self.means, np.arange(count), np.empty((0, 0, 2 * n)), self.covariances)

    def smoothed(self, plant: FilterPlant, first: Array, later: Array, later_root: Array) -> tuple[Array, Array] | None:
        """Smooth in place. From the mean and root of s after the last row, those in the first, whose prior is `first`.

        s has the mean U r and the covariance I - U N U', for the prior U. None if digits would be lost.
        """
        from statefit.numerics.kernels.unsettled import smooth

        one = np.eye(n := plant.order)
        inverse, A = solve_upper(self.root, one), plant.W[:n, -n:].T.copy()
        r, N = inverse @ later, np.ascontiguousarray(inverse @ (one - later_root.T @ later_root) @ inverse.T)
        if not smooth(A, _KEPT_SMOOTHING, self.news, self.errors, r, N, self.means, self.covariances):
            return None
        root = _safe_root(one - first @ N @ first.T, 1 + np.square(first) @ N.diagonal())
        return None if root is None else (first @ r, root)


def _safe_root(covariance: Array, terms: Array) -> Array | None:
    """Cholesky's, unless too little is left of the `terms` that a variance comes from."""
    root, failed = lapack.dpotrf(covariance)
    return None if failed or (root.diagonal() ** 2 < _KEPT * terms).any() else np.ascontiguousarray(root)


class Filter:
    """A filter in mid-run. `unknown_inputs` is the number of columns of `Signals.doubt`.

    gate: readings more than this many standard deviations out are set aside, by writing NaN into y.
    streak: for each output, how many readings in a row have been that far out.
    """

    def __init__(self, plant: FilterPlant, start: Belief, unknown_inputs: int, gate: float = np.inf) -> None:
        self.plant, self.gate, self.likelihood = plant, float(gate), 0.0
        self._n, self._q = plant.order, plant.order + unknown_inputs
        self._m = len(plant.noise) - plant.order
        self._length = min(max(_BLOCK // (self._n + self._q + 1) ** 2, 64), 2**15)
        self.streak = np.zeros(self._m)
        self.restart(start)

    def restart(self, start: Belief, brief: bool = False) -> None:
        """Go on from another state. A `brief` run only predicts, which saves about half the work."""
        m, n, q = self._m, self._n, self._q
        size = m + n + (0 if brief else q)
        self.belief = Belief(np.array(start.mean, float), np.array(start.root, float, order="C"))
        self._work = np.full(m + q - n, np.nan), np.empty((size, size)), np.empty((q + m, size))

    def table(self, rows: int) -> ForwardArrays:
        """Room for the results of so many rows. Only the part that is used takes up memory."""
        n, q = self._n, self._q
        brief = len(self._work[1]) == self._m + n
        return ForwardArrays(
            np.empty((rows, q)),
            np.empty((rows, 0 if brief else q)),
            np.empty(rows, np.int64),
            np.empty((1 if brief else rows, q, q)),
            np.empty((rows, 0, 0) if brief else (rows, n + q, n + q)),
        )

    def arguments(self, signals: Signals, table: ForwardArrays) -> tuple:
        """The forward kernel's arguments, for a caller that runs it again and again on the same buffers."""
        plant = self.plant
        if signals.steps is None or plant.over is None:
            model = np.empty(0, np.intp), plant.W[None], plant.noise[None]
        else:
            steps, kinds = np.unique(signals.steps, return_inverse=True)
            model = kinds, *plant.over(steps)
        return *model, plant.scale, self.gate, *signals[:3], *self.belief, self.streak, *self._work, *table

    def _advance(self, signals: Signals) -> ForwardArrays:
        from statefit.numerics.kernels.kalman import forward

        table = self.table(len(signals.y))
        self._work[0][:] = np.nan  # each block's table must hold its own first step
        count, likelihood = forward(*self.arguments(signals, table))
        self.likelihood += likelihood
        return table._replace(priors=table.priors[:count], steps=table.steps[:count])

    def _blocks(self, signals: Signals) -> list[slice]:
        total = len(signals.y)
        return [slice(start, min(start + self._length, total)) for start in range(0, total, self._length)]

    def skip(self, signals: Signals) -> None:
        """Take in these rows, but keep no estimates for them."""
        for _ in self.predicted(signals):
            pass

    def predicted(self, signals: Signals) -> Iterator[tuple[slice, Array]]:
        """Rows, and their states given all earlier rows, first block first."""
        self.restart(self.belief, brief=True)
        for rows in self._blocks(signals):
            yield rows, self._advance(signals.rows(rows)).means[:, : self._n]

    def _unsettled(self, signals: Signals, smoothing: bool = False) -> Unsettled | None:
        """These rows filtered on covariances. None, and no change, where that is no gain or would lose digits."""
        plant, (y, u, *_), m, n = self.plant, signals, self._m, self._n
        if n < _LARGE or self._q > n or self.gate < np.inf or signals.steps is not None:
            return None
        if np.diff(np.isnan(y), axis=0).any(axis=1).sum() <= _RESTLESS * len(y):
            return None
        from statefit.numerics.kernels.unsettled import unsettled

        x, P = self.belief.mean.copy(), self.belief.root.T @ self.belief.root
        noise, pushes = plant.noise.T @ plant.noise, u @ plant.W[n:-1] + plant.W[-1]
        count, kept, least = len(y), len(y) * smoothing, plant.noise.diagonal()[:m] ** 2
        table = [np.empty(shape) for shape in ((count, n), (count, n, n), (kept, 2, m, n), (kept, m))]
        likelihood = unsettled(plant.W[:n], noise, least, _KEPT, y, pushes, x, P, *table)
        if np.isnan(likelihood) or (root := _safe_root(P, P.diagonal())) is None:
            return None
        self.likelihood += likelihood
        self.restart(Belief(x, root))
        return Unsettled(root, *table)

    def _led_blocks(self, signals: Signals, roots: bool) -> list[slice]:
        """Where covariances will do, the first few rows stand apart: an unknown start needs the roots."""
        blocks = self._blocks(signals)
        if not roots and blocks and self._n >= _LARGE and blocks[0].stop > (lead := 4 * self._n):
            blocks[:1] = slice(0, lead), slice(lead, blocks[0].stop)
        return blocks

    def filtered(self, signals: Signals, roots: bool = True) -> Iterator[EstimatedRows]:
        """Estimates given each row and all earlier ones, first block first. Unless `roots`, covariances will do."""
        from statefit.numerics.kernels.kalman import shift

        self.restart(self.belief)
        for rows in self._led_blocks(signals, roots):
            if not roots and (quick := self._unsettled(signals.rows(rows))):
                yield quick.block(rows)
                continue
            means, shifts, index, priors, steps = self._advance(signals.rows(rows))
            shift(means, shifts, index, priors)
            steps[:, :, self._n :] = steps[:, :, self._n :] @ priors
            yield EstimatedRows(rows, means, index, steps)

    def smoothed(self, signals: Signals, roots: bool = True, spread: bool = True) -> Iterator[EstimatedRows]:
        """Estimates given all rows, last block first. Unless `roots`, covariances will do; unless `spread`, means.

        On roots, each block but the last is filtered twice.
        """
        from statefit.numerics.kernels.kalman import backward, backward_roots, shift

        n, passed, roots = self._n, [], roots or not spread
        for rows in self._led_blocks(signals, roots):
            start, quick = self.belief, None if roots else self._unsettled(signals.rows(rows), smoothing=True)
            passed.append((rows, start, quick))
            if not quick and rows.stop < len(signals.y):
                self.skip(signals.rows(rows))
        later, later_root = np.zeros(n), np.eye(n)
        while passed:
            rows, start, quick = passed.pop()
            if quick and (earlier := quick.smoothed(self.plant, start.root, later, later_root)):
                later, later_root = earlier
                yield quick.block(rows)
                continue
            # Rows already seen must not count again, nor pass the gate again.
            seen = quick or rows.stop < len(signals.y)
            run = Filter(self.plant, start, self._q - n) if seen else self
            run.restart(start)
            means, shifts, index, priors, steps = run._advance(signals.rows(rows))
            backward(steps, index, shifts, later)
            shift(means, shifts, index, priors)
            if spread:
                narrowed, used = np.empty((len(index), n, n)), np.empty(len(index), np.int64)
                count = backward_roots(steps, index, later_root, narrowed, used)
                steps[:, :, n:] = steps[:, :, n:] @ priors
                steps = steps[used[:count]]
                steps[:, :n] = narrowed[:count] @ steps[:, :n]
            yield EstimatedRows(rows, means, index, steps if spread else steps[:0])


def inputs_imputed(u: Array) -> tuple[Array, Array]:
    """A mean and a standard deviation for each missing input, from the input's own spread and persistence.

    Each channel counts as a first-order autoregression, so the guess fades from its last value to its mean.
    Returns u with the guesses put in, and `Signals.doubt`.
    """
    missing = np.isnan(u)
    if not missing.any():
        return u, np.empty((len(u), 0))
    counts = np.maximum((~missing).sum(axis=0), 1)
    mean = np.nansum(u, axis=0) / counts
    centred = np.where(missing, 0.0, u - mean)
    variance = (centred**2).sum(axis=0) / counts
    pairs = np.maximum((~missing[1:] & ~missing[:-1]).sum(axis=0), 1)
    persistence = (centred[1:] * centred[:-1]).sum(axis=0) / pairs / np.where(variance > 0, variance, 1.0)
    last = last_known(missing)
    age = np.where(last < 0, np.inf, np.arange(len(u))[:, None] - last)
    guess = mean + np.clip(persistence, 0, 0.999) ** age * np.take_along_axis(centred, last, axis=0)
    return np.where(missing, guess, u), missing * np.sqrt(variance)


def last_known(missing: Array) -> Array:
    """For each cell of a (time, channel) mask, the latest row up to it that is not missing, or -1."""
    return np.maximum.accumulate(np.where(missing, -1, np.arange(len(missing))[:, None]), axis=0)
