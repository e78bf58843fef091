"""How far a model's poles may be from the truth."""

from __future__ import annotations

from collections.abc import Callable
from functools import cache

import numpy as np

from statefit.basics.arrays import Array
from statefit.model.chart import Matrices
from statefit.model.responses.sampling import mover
from statefit.model.responses.uncertainty import Z95, product, uncertainty_of
from statefit.model.system import System

_CROWDED = 12  # standard errors between two poles, below which they may well be one repeated pole


def eigenvectors(system: System) -> tuple[Array, Array]:
    """Left (rows) and right (columns) eigenvectors of unit length, in the order of `system.poles`."""
    from scipy.linalg import eig

    poles, left, right = eig(system.parts.A, left=True)
    free, order = np.ones(len(poles), bool), []
    for pole in system.poles:
        order.append(np.where(free, abs(poles - pole), np.inf).argmin())
        free[order[-1]] = False
    return left[:, order].conj().T.astype(complex), right[:, order].astype(complex)


def pushes(system: System, vector: Array) -> Array:
    """[dA; dC] @ vector along each direction of the uncertainty, as (direction, n + m)."""
    known = uncertainty_of(system)
    return product(known.steps[:, :, : len(known.chart.V)], known.chart.V @ vector[:, None])[..., 0]


def pole_changes(system: System) -> Array:
    """The change of each pole along each direction of the uncertainty, as (direction, order).

    For a pole that stands alone this is the derivative, w dA v / (w v). Near a repeated pole the derivative
    misleads: it is infinite at the pole and too small beside it. There it is rescaled, so that 1.96 standard
    errors reach as far as the pole really moves between the models at the edge of the 95% region.
    """
    n, (left, right) = system.order, eigenvectors(system)
    changes = np.zeros((len(uncertainty_of(system).steps), n), complex)
    move = cache(lambda: mover(system))
    for i, pole in enumerate(system.poles):
        change, overlap = pushes(system, right[:, i])[:, :n] @ left[i], left[i] @ right[:, i]
        size, gap = np.linalg.norm(change), np.delete(abs(system.poles - pole), i).min(initial=np.inf)
        if _CROWDED * size > gap * abs(overlap):
            changes[:, i] = change / size * np.exp(-1j * np.angle(overlap)) * _reach(system, move(), i, change) / Z95
        elif size > 0:
            changes[:, i] = change / overlap
    return changes


def _reach(system: System, move: Callable[[Array], Matrices], index: int, change: Array) -> float:
    """How far one pole moves at the edge of the 95% region, along the two axes that move it most."""
    from scipy.optimize import linear_sum_assignment

    _, weights, axes = np.linalg.svd([change.real, change.imag], full_matrices=False)

    def moved(step: Array) -> float:
        distance = abs(system.poles[:, None] - np.linalg.eigvals(move(step).A))
        return distance[index, linear_sum_assignment(distance**2)[1][index]]

    steps = Z95 * np.tensordot(axes[weights > 1e-6 * weights[0]], uncertainty_of(system).steps, 1)
    reach = float(np.linalg.norm([max(moved(step), moved(-step)) for step in steps]))
    # k poles that meet on the way part again at an angle, and may end just sin(pi / k) as far as they met.
    nearest = np.array(sorted(system.poles - system.poles[index], key=abs)[:4])
    sizes = np.arange(2, len(nearest) + 1)
    meet = abs(np.cumsum(nearest)[1:]) / sizes * np.sin(np.pi / sizes) < reach
    return reach / float(np.sin(np.pi / sizes[meet]).min(initial=1))
