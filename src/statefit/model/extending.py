"""A fitted model with more states for disturbances, or with wider error bars."""

from __future__ import annotations

from dataclasses import replace
from typing import TypeVar

import numpy as np
import scipy.linalg as sla

from statefit.basics.arrays import Array
from statefit.data.info import Lazy
from statefit.model.chart import Chart, Uncertainty
from statefit.model.disturbance import Disturbance
from statefit.model.filters.covariances import separate
from statefit.model.system import System

S = TypeVar("S", bound=System)


def with_disturbance(system: S, disturbance: Disturbance, variances: Array) -> S:
    """With these states, each driven by white noise of its own. The system must have no disturbance yet."""
    Q, R = separate(system)
    noise = {"process_covariance": sla.block_diag(Q, np.diag(variances)), "sensor_covariance": R}
    extended, known = system.replace(disturbance=disturbance, **noise), system.parts.uncertainty
    if system.inputs or known is None:
        return extended
    # With no inputs those states count as the model's own, so its error bars must know of them.
    return extended.replace(uncertainty=Lazy(lambda: with_certain_states(known.get(), len(variances))))


def with_certain_states(known: Uncertainty, count: int) -> Uncertainty:
    """The same errors for a system that has so many more states, after its own."""
    q, n = known.chart.V.shape
    steps = np.insert(np.insert(known.steps, [n] * count, 0, axis=1), [q] * count, 0, axis=2)
    chart = Chart(sla.block_diag(known.chart.V, np.eye(count)), np.pad(known.chart.T, [(0, count), (0, 0)]))
    return Uncertainty(chart, steps)


def with_wider_errors(system: S, factor: float) -> S:
    """With every error bar so many times as wide."""
    physics, known = system.parts.physics, system.parts.uncertainty
    if known is None:
        return system
    wider = Lazy(lambda: replace(known.get(), steps=factor * known.get().steps))
    return system.replace(uncertainty=wider, physics=physics and replace(physics, root=factor * physics.root))
