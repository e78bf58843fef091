"""When gradient descent learns a system: the conditions and constants of Hardt, Ma and Recht (2018).

A polynomial p(z) = z^n + a_1 z^(n-1) + ... + a_n is given by a = (a_1, ..., a_n), which is real.
"""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np
import scipy.linalg as sla
from scipy.optimize import nnls

from statefit.basics.arrays import Array
from statefit.model.conversions.reduction import gramian_root
from statefit.model.system import System
from statefit.numerics import response

_DENSITY = 32  # points on the circle per coefficient


def characteristic(model: System) -> Array:
    """The a of a real model's characteristic polynomial."""
    return np.poly(model.poles).real[1:]


def _coefficients(a: Any) -> Array:
    a = np.atleast_1d(a)
    if a.ndim != 1 or not len(a) or a.dtype.kind not in "iuf" or not np.isfinite(a).all():
        raise ValueError("a must be the real coefficients (a_1, ..., a_n); see theory.characteristic.")
    return a.astype(float)


def _on_circle(a: Array, radius: float, points: int) -> Array:
    """p(z) / z^n around the upper half of |z| = radius; the lower half is its mirror image."""
    return np.fft.rfft(np.append(1.0, a * radius ** -np.arange(1.0, len(a) + 1)), points)


@dataclass(frozen=True)
class Acquiescent:
    """The convex set B_alpha: the a for which p(z) / z^n stays in a trapezoid all around |z| = alpha.

    The trapezoid is Re z >= (1 + tau0) |Im z|, tau1 <= Re z <= tau2. All roots of such a p lie within alpha.
    Test with `a in Acquiescent(alpha)`. The circle is sampled at 32 points for each coefficient.
    """

    alpha: float = 0.95
    tau0: float = 0.1
    tau1: float = 0.1
    tau2: float = 4.0

    def __post_init__(self) -> None:
        if not (0 < self.alpha <= 1 and self.tau0 > 0 and 0 < self.tau1 < 1 < self.tau2):
            raise ValueError(f"B_alpha needs 0 < alpha <= 1, tau0 > 0 and 0 < tau1 < 1 < tau2, not {self}.")

    def _sides(self) -> tuple[Array, Array]:
        """The trapezoid as Re(normal z) <= limit, side by side."""
        slope = 1j * (1 + self.tau0)
        return np.array([-1 + slope, -1 - slope, -1, 1]), np.array([0, 0, -self.tau1, self.tau2])

    def _excess(self, a: Array) -> Array:
        """How far outside each side each point of the circle is, as (4, points)."""
        normals, limits = self._sides()
        return np.outer(normals, _on_circle(a, self.alpha, _DENSITY * (len(a) + 1))).real - limits[:, None]

    def __contains__(self, a: Any) -> bool:
        return bool(self._excess(_coefficients(a)).max() <= 1e-6)

    def project(self, a: Any) -> Array:
        """The nearest point of the set, by a quadratic program that is skipped if `a` is inside.

        Few of the inequalities bind, so the program starts with the worst and takes in others as they fail.
        """
        a = nearest = _coefficients(a)
        normals, limits = self._sides()
        powers, A, b = np.arange(1, len(a) + 1), np.zeros((0, len(a))), np.zeros(0)
        for _ in range(_DENSITY * (len(a) + 1)):
            if (excess := self._excess(nearest)).max() <= 1e-6:
                return nearest
            around = np.pad(excess, [(0, 0), (1, 1)], mode="reflect")
            side, point = np.nonzero((excess > 0) & (excess >= np.maximum(around[:, :-2], around[:, 2:])))
            side = np.repeat(side, 3)
            angle = 2 * np.pi * (point[:, None] + [-1, 0, 1]).ravel() / (_DENSITY * (len(a) + 1))
            rows = (normals[side, None] * (self.alpha * np.exp(1j * angle[:, None])) ** -powers).real
            A, b = np.vstack([A, rows]), np.append(b, limits[side] - normals[side].real)
            nearest = a + _shortest_step(A, b - A @ a)
        raise ValueError(f"The projection is lost in rounding: alpha^n is {self.alpha ** len(a):.0e}. Raise alpha.")

    @property
    def quasi_convexity(self) -> float:
        """A tau for which the idealised risk is tau-weakly quasi-convex between any two points of the set.

        It is the least 2 Re(z / z') over the trapezoid, which is of the order of tau0 tau1 / tau2.
        """
        slope = 1 / (1 + self.tau0)
        return 2 * self.tau1 / self.tau2 * (1 - slope**2) / (1 + slope**2)

    def weak_smoothness(self, order: int, numerator: float = 1.0) -> float:
        """A Gamma with |gradient|^2 <= Gamma * idealised risk on the set, where |C| <= `numerator`.

        By Cauchy-Schwarz, each entry of C adds at most 4 / tau1^2, and each of a 4 |C|^2 / tau1^4.
        """
        return 4 * order * (self.tau1**-2 + numerator**2 * self.tau1**-4)

    def blow_up_bound(self, order: int, steps: Any) -> Array:
        """A bound on |A^steps B|^2 for every canonical form in the set: no state blows up on the way down."""
        return 2 * np.pi * order / self.tau1**2 * self.alpha ** (2.0 * np.maximum(np.subtract(steps, order), 0))


def _shortest_step(A: Array, b: Array) -> Array:
    """The shortest x with A x <= b, through its dual (Lawson and Hanson's least-distance programming).

    SGD may need this at every step, where an interior-point solver would take most of its time.
    """
    lengths = np.linalg.norm(A, axis=1)
    scale = -(b / lengths).min()
    dual, target = -np.vstack([A.T, b / scale]) / lengths, np.eye(A.shape[1] + 1)[-1]
    residual = dual @ nnls(dual, target, maxiter=100 * len(b))[0] - target
    return -scale * residual[:-1] / residual[-1]


def extension(a: Any, region: Acquiescent | None = None, most: int = 2000) -> Array:
    """The coefficients (u_1, ..., u_d) of a monic u for which p u is acquiescent; its degree is their number.

    u(z) / z^d is the power series of z^n / p(z), cut off as early as will do. None is needed if p is
    acquiescent already. Raises ValueError if a root is not within alpha, or `most` terms are too few.
    """
    a, region = _coefficients(a), region or Acquiescent()
    _roots_within(a, region.alpha)
    p, u = np.append(1.0, a), np.ones(1)
    while np.convolve(p, u)[1:] not in region:
        if len(u) > most:
            raise ValueError(f"No extension of degree up to {most} is acquiescent. Raise alpha or most.")
        u = np.append(u, -a[: len(u)] @ u[::-1][: len(a)])
    return u[1:]


def extension_degree(a: Any, alpha: float = 0.95) -> int:
    """A degree of extension that is sure to bring p u / z^(n + d) within 1/2 of 1 on |z| = alpha.

    For distinct roots within r < alpha, the series' tail is below Gamma(p) r^d / (alpha^d (alpha - r)). The
    degree is thus of the order of log(sqrt(n) Gamma(p) |p|) / (1 - r / alpha).
    """
    a = _coefficients(a)
    radius = max(_roots_within(a, alpha), 1e-300)
    largest = 1 + abs(a) @ alpha ** -np.arange(1.0, len(a) + 1)
    if not np.isfinite(size := gamma(a)):
        raise ValueError("The bound needs distinct roots. Use len(theory.extension(a)), which does not.")
    return int(np.ceil(np.log(max(2 * largest * size / (alpha - radius), 1)) / np.log(alpha / radius)))


def _roots_within(a: Array, alpha: float) -> float:
    if (radius := abs(np.roots(np.append(1.0, a))).max()) >= alpha:
        raise ValueError(f"A root of size {radius:.4g} is not within alpha = {alpha}, so no extension helps.")
    return float(radius)


def gamma(a: Any) -> float:
    """Gamma(p): the sum over roots of |root^n / p'(root)|. Large where roots crowd, infinite if they meet."""
    roots = np.roots(np.append(1.0, _coefficients(a)))
    apart = abs(roots[:, None] - roots + np.eye(len(roots))).prod(axis=1)
    return float((abs(roots) ** len(roots) / apart).sum()) if apart.all() else np.inf


def quasi_convexity(a: Any, estimate: Any) -> float:
    """The tau of weak quasi-convexity at `estimate`: the least 2 Re(p_a / p_estimate) on the unit circle.

    Where it is positive, the gradient of the idealised risk has a component that points away from the truth.
    """
    a, estimate = _coefficients(a), _coefficients(estimate)
    points = 8 * _DENSITY * (max(len(a), len(estimate)) + 1)
    return float(2 * (_on_circle(a, 1.0, points) / _on_circle(estimate, 1.0, points)).real.min())


def h2_norm(model: System) -> float:
    """The root sum of squares of the impulse response, D included. Infinite unless the model is stable."""
    model = model.without_disturbance()
    return float(np.sqrt(_energy(model.A, model.B, model.C) + np.linalg.norm(model.D) ** 2))


def idealised_risk(model: System, estimate: System) -> float:
    """sum_k |C' A'^k B' - C A^k B|^2: the mean square error under endless white input, D and noise aside."""
    if model.D.shape != estimate.D.shape:
        raise ValueError("The two models must have the same numbers of inputs and outputs.")
    model, estimate = model.without_disturbance(), estimate.without_disturbance()
    A = sla.block_diag(model.A, estimate.A)
    return _energy(A, np.vstack([model.B, estimate.B]), np.hstack([model.C, -estimate.C]))


def _energy(A: Array, B: Array, C: Array) -> float:
    """sum_k |C A^k B|^2, from a root of the Gramian, so that a small difference is not lost."""
    if response.spectral_radius(A) >= 1 - 1e-12:
        return np.inf
    return float(np.linalg.norm(C @ gramian_root(A, B)) ** 2)
