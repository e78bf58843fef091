"""The assumptions and lemmas behind the method of moments: sections 4, 5 and 7 of Bakshi et al. (2023)."""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np

from statefit.basics.arrays import Array, as_signal
from statefit.basics.errors import DataError, whole_number
from statefit.model.system import System
from statefit.numerics import response
from statefit.theory.circle import explosive


def observability_matrix(model: System, horizon: int) -> Array:
    """O_s: C, CA, ..., CA^(s-1), one above the other (Definition 4.2)."""
    return np.vstack(list(response.observability(model.A, model.C, whole_number("horizon", horizon))))


def controllability_matrix(model: System, horizon: int) -> Array:
    """Q_s: B, AB, ..., A^(s-1) B, side by side (Definition 4.3)."""
    return np.vstack(list(response.observability(model.A.T, model.B.T, whole_number("horizon", horizon)))).T


def condition_number(model: System, horizon: int) -> float:
    """kappa at horizon s: the larger of |O_2s| / sigma_n(O_s) and |Q_2s| / sigma_n(Q_s).

    It depends on the state basis, and is infinite where O_s or Q_s has a rank below the number of states.
    """
    ratios = []
    for matrix in (observability_matrix, controllability_matrix):
        values = np.linalg.svd(matrix(model, horizon), compute_uv=False)
        if len(values) < len(model.A) or values[-1] <= 1e-14 * values[0]:
            return np.inf
        ratios.append(np.linalg.norm(matrix(model, 2 * horizon), 2) / values[-1])
    return float(max(ratios))


class Behaviour(NamedTuple):
    """The horizon s and its condition number, and each condition that fails. True if none does."""

    horizon: int
    kappa: float
    failures: tuple[str, ...]

    def __bool__(self) -> bool:
        return not self.failures


def well_behaved(model: System, kappa: float = np.inf) -> Behaviour:
    """Definition 4.4: the least horizon whose condition number is finite and at most `kappa`.

    Horizons up to ten times the number of states are tried. If none will do, the best is reported.
    """
    numbers: list[float] = []
    for horizon in range(1, len(model.A) * (10 if kappa < np.inf else 1) + 1):
        numbers.append(condition_number(model, horizon))
        if numbers[-1] <= kappa and numbers[-1] < np.inf:
            break
    best = min(numbers)
    checks = {
        "|B| is below 1: rescale the inputs": np.linalg.norm(model.B, 2) < 1 - 1e-12,
        "|C| is below 1: rescale the outputs": np.linalg.norm(model.C, 2) < 1 - 1e-12,
        "a pole lies outside the unit circle": explosive(model.A),
        "the system is not both observable and controllable": best == np.inf,
        f"no horizon has a condition number of {kappa:g} or less": kappa < best < np.inf,
    }
    return Behaviour(1 + numbers.index(best), best, tuple(text for text, failed in checks.items() if failed))


def power_bound(A: Any, power: int) -> float:
    """Lemma 5.6: |A^L| <= n (2 (1 + |A|) L)^n, if no eigenvalue lies outside the unit circle."""
    A = np.atleast_2d(A)
    if explosive(A):
        raise ValueError("A has an eigenvalue outside the unit circle, so its powers grow exponentially.")
    with np.errstate(over="ignore"):
        return float(len(A) * (2 * (1 + np.linalg.norm(A, 2)) * whole_number("power", power)) ** len(A))


def hypercontractivity(samples: Any) -> float:
    """Definition 5.7: the least K with E <v, x>^4 <= K (E <v, x>^2)^2 for all v, over the rows x of a sample.

    It is 3 for Gaussians and larger for heavy tails. The mean is not taken off; rows with a gap are left out.
    The worst v is sought by ascent from several starts, so with many channels K may be understated.
    """
    x = as_signal(samples, "samples")
    x = x[~np.isnan(x).any(axis=1)]
    if not x.any():
        raise DataError("The sample has no complete row that is not zero. Give (count, channel) values.")
    U, values, _ = np.linalg.svd(x / (abs(x).max(axis=0) + 1e-300), full_matrices=False)
    white = U[:, values > 1e-12 * values[0]] * np.sqrt(len(x))
    v = white[np.argsort(-np.linalg.norm(white, axis=1))[:16]].conj().T
    v, moments = v[:, v.any(axis=0)], np.zeros(1)
    for _ in range(200):
        seen = white @ (v / np.linalg.norm(v, axis=0))
        power = (seen * seen.conj()).real
        before, moments = moments, (power * power).mean(axis=0)
        if (moments - before).max() < 1e-7 * moments.max():
            break
        v = white.conj().T @ (seen * power)
    return float(moments.max())


def exact_stabiliser(model: System, horizon: int, gap: int) -> Array:
    """Lemma 7.2: the smallest alpha, (horizon, outputs, outputs), that cancels the `leftover` if any can."""
    O, m = observability_matrix(model, horizon), len(model.C)
    target = model.C @ np.linalg.matrix_power(model.A, horizon + whole_number("gap", gap, 0))
    return (target @ np.linalg.pinv(O)).reshape(m, horizon, m).transpose(1, 0, 2)[::-1]


def leftover(model: System, alpha: Any, gap: int) -> Array:
    """Definition 5.11: F = C A^(s + k) - sum_i alpha_i C A^(s - i), the state that alpha lets by."""
    alpha, m = np.asarray(alpha), len(model.C)
    if alpha.shape[1:] != (m, m):
        raise ValueError(f"alpha has shape {alpha.shape}, but the model calls for (horizon, {m}, {m}).")
    terms = response.observability(model.A, model.C, len(alpha) + whole_number("gap", gap, 0) + 1)
    return terms[-1] - (alpha[::-1] @ terms[: len(alpha)]).sum(axis=0)


class Potentials(NamedTuple):
    """The variance that old inputs (G) and old unit process noise (H) leave in the stabilised outputs."""

    G: float
    H: float


def potentials(model: System, alpha: Any, gap: int, length: int) -> Potentials:
    """Definitions 7.3 and 7.6: the sums of |F A^i B|^2 and of |F A^i|^2 over i = 0, ..., length."""
    terms = response.observability(model.A, leftover(model, alpha, gap), whole_number("length", length, 0) + 1)
    return Potentials(float(np.linalg.norm(terms @ model.B) ** 2), float(np.linalg.norm(terms) ** 2))
