"""Student's t as the law of the prediction errors, with its degrees of freedom taken from the data."""

from __future__ import annotations

import numpy as np
from scipy.special import gammaln

from statefit.basics.arrays import Array
from statefit.numerics.linalg import cholesky, solve_upper

_GRID = 2 * 1.35 ** np.arange(12)  # 2 to 54; past that a t is a Gaussian for our purpose
_USUAL = 4.0  # degrees of freedom under which the shape of the errors is first found
_SAMPLE = 20_000  # errors enough to tell the shape


def heavy_tailed(sizes: Array, freedom: int) -> bool:
    """Whether errors with these squared sizes have a kurtosis that is significant and worth a robust fit."""
    if len(sizes) < 30:
        return False
    excess = (sizes @ sizes) * len(sizes) / (sizes.sum() ** 2 + 1e-300) * freedom / (freedom + 2) - 1
    return bool(excess > max(0.12, 6 * np.sqrt(8 / (freedom * (freedom + 2) * len(sizes)))))


def weights(sizes: Array, counts: Array, tails: float) -> Array:
    """The EM weights of errors of `counts` entries with these squared whitened sizes."""
    return (tails + counts) / (tails + sizes)


def deviance(sizes: Array, counts: Array, tails: float | None) -> float:
    """-2 log density of whitened errors, less what a Gaussian's is on average."""
    if tails is None:
        return float(sizes.sum() - counts.sum())
    k = np.arange(int(counts.max()) + 1)
    constant = 2 * (gammaln(tails / 2) - gammaln((tails + k) / 2)) + k * (np.log(tails / 2) - 1)
    return float((tails + counts) @ np.log1p(sizes / tails) + np.bincount(counts.astype(int)) @ constant)


def fitted(sizes: Array, counts: Array) -> tuple[float, float]:
    """The most likely degrees of freedom, and the factor by which the errors' covariance should change."""
    step = 1 + len(sizes) // _SAMPLE
    sizes, counts = sizes[::step].copy(), counts[::step].copy()
    # The floor keeps a record that is mostly at rest from shrinking the scale to nothing.
    least = 1e-2 * np.quantile(sizes / np.maximum(counts, 1), 0.9) + 1e-300
    scale, best = max(np.median(sizes) / counts.mean(), least), (np.inf, 0.0, 0.0)
    for tails in _GRID:
        for _ in range(4):
            w = weights(sizes / scale, counts, tails)
            scale = max((w @ sizes) / (w @ counts), least)
        cost = deviance(sizes / scale, counts, tails) + counts.sum() * np.log(scale)
        if cost > best[0]:
            break
        best = cost, float(tails), float(scale)
    return best[1:]


def shaped(errors: Array) -> tuple[float, Array]:
    """The most likely degrees of freedom of these rows, and the matrix that gives `errors @ matrix` a unit scale."""
    rows, m = np.array(errors.T, order="C"), errors.shape[1]
    white, tails = np.eye(m), _USUAL
    for turn in range(4):
        sizes = np.square(white.T @ rows).sum(axis=0)
        scale = np.partition(sizes, len(sizes) // 2)[len(sizes) // 2] / m if turn == 0 else 1.0
        if turn == 3:
            tails, scale = fitted(sizes, np.full(len(sizes), float(m)))
        shares = weights(sizes / scale, np.array(m), tails)
        white = solve_upper(cholesky(rows * shares @ rows.T / shares.sum()), np.eye(m))
    return tails, white
