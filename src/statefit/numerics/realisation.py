"""From an impulse response or a transfer function to state-space matrices."""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np

from statefit.basics.arrays import Array
from statefit.basics.errors import DataError, whole_number


class Realisation(NamedTuple):
    """x' = A x + B u, y = C x + D u. `statefit.Model(*realisation)` makes a model of it."""

    A: Array
    B: Array
    C: Array
    D: Array


def as_markov(markov: Any) -> Array:
    """D, CB, CAB, ... as a finite (count, outputs, inputs) array. A flat list is one input and one output."""
    terms = np.asarray(markov)
    if terms.ndim == 1:
        terms = terms[:, None, None]
    if terms.ndim != 3 or terms.dtype.kind not in "iufc" or len(terms) < 3 or not terms.size:
        raise DataError(
            f"The Markov parameters have shape {terms.shape}. Give at least three, D, CB and CAB, "
            "as numbers shaped (count, outputs, inputs)."
        )
    if not np.isfinite(terms).all():
        raise DataError("The Markov parameters are not all finite. Cut them short before the first gap.")
    return terms


def hankel(markov: Array) -> tuple[Array, Array]:
    """H- and H+ of 2s + 1 Markov parameters: s by s blocks, X[1 + i + j] and X[2 + i + j]."""
    s, (m, p) = (len(markov) - 1) // 2, markov.shape[1:]
    blocks = markov[1 + np.add.outer(np.arange(s), np.arange(s + 1))]
    H = blocks.transpose(0, 2, 1, 3).reshape(s * m, (s + 1) * p)
    return H[:, :-p], H[:, p:]


def least_horizon(order: int, outputs: int, inputs: int) -> int:
    """The fewest block rows and columns that give a Hankel matrix room for `order` states."""
    return -(-order // min(outputs, inputs))


def hankel_order(markov: Array, error: Array | None = None) -> int:
    """How many singular values of the Hankel matrix stand clear of the noise.

    `error` is a typical error of `markov`, such as half the difference of two independent estimates. Each
    value is held against the part of that error which the larger ones have not absorbed. Without it, the
    order is put at the widest gap between the values.
    """
    U, values, Vh = np.linalg.svd(hankel(markov)[0], full_matrices=False)
    floor = 1e-11 * values[0] + np.finfo(float).tiny
    if error is None:
        values = np.maximum(values, floor)
        return 1 + int(np.argmax(np.append(values[:-1] / values[1:], 1.0)))
    noise = U.conj().T @ hankel(error)[0] @ Vh.conj().T
    for order in range(1, len(values)):
        if values[order] <= floor + 3 * np.linalg.norm(noise[order:, order:], 2):
            return order
    return len(values)


def ho_kalman(markov: Any, order: int | None = None) -> Realisation:
    """The system of `order` states behind noisy Markov parameters D, CB, CAB, ..., real or complex.

    `markov` is (2s + 1, outputs, inputs). With the rank-`order` SVD U S V* of the Hankel matrix H-,
    O = U S^1/2 and Q = S^1/2 V* begin with C and B, and A = pinv(O) H+ pinv(Q). This is Algorithm 8.1 of
    Bakshi, Liu, Moitra and Yau (2023). The default order is at the widest gap in S. States beyond the rank of
    H- come back unconnected, with their poles at 0.
    """
    markov = as_markov(markov)
    m, p = markov.shape[1:]
    order = hankel_order(markov) if order is None else whole_number("order", order)
    if len(markov) < (needed := 2 * least_horizon(order, m, p) + 1):
        raise DataError(
            f"Order {order} needs {needed} Markov parameters, and there are {len(markov)}. "
            "Give more, or lower the order."
        )
    before, after = hankel(markov)
    U, values, Vh = np.linalg.svd(before, full_matrices=False)
    U, values, Vh = U[:, :order], values[:order], Vh[:order]
    root = np.sqrt(values * (values > 1e-14 * values[0]))
    inverse = np.divide(1.0, root, out=np.zeros(order), where=root > 0)
    A = inverse[:, None] * (U.conj().T @ after @ Vh.conj().T) * inverse
    return Realisation(A, root[:, None] * Vh[:, :p], U[:m] * root, markov[0].astype(A.dtype))


def canonical(a: Array, numerator: Array) -> Realisation:
    """The controllable canonical form of D + (N_1 z^(n-1) + ... + N_n) / (z^n + a_1 z^(n-1) + ... + a_n).

    `numerator` holds D, N_1, ..., N_n as (n + 1, outputs, inputs). Each input gets n states of its own.
    """
    n, eye = len(a), np.eye(numerator.shape[2])
    companion = np.vstack([np.eye(n - 1, n, k=1), -a[::-1]])
    B = np.kron(np.eye(n)[:, -1:], eye)
    return Realisation(np.kron(companion, eye), B, np.hstack(list(numerator[:0:-1])), numerator[0])
