"""From cycles and components to state-space matrices."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np
import scipy.linalg as sla

from statefit.basics.arrays import Array
from statefit.data.info import Info, Lazy
from statefit.engine.tones.periodogram import turning
from statefit.engine.tones.regression import Cycle
from statefit.likelihood.refine import sandwich
from statefit.model.chart import Chart, Uncertainty
from statefit.model.extending import with_certain_states
from statefit.model.filters.covariances import separate
from statefit.model.system import System
from statefit.numerics.linalg import triangle
from statefit.starts.plant import Estimate
from statefit.structures.cycles.components import AR, Components
from statefit.structures.cycles.output import Output, in_bursts

_NUDGE = 1e-6


def _per_frequency(cycles: list[Cycle], frequency: Array, number: int) -> Array:
    """The derivative of that A by one cycle's frequency."""
    orders = np.array([k * (i == number) for i, cycle in enumerate(cycles) for k in cycle.harmonics])
    A, kept = turning(frequency)
    return A @ np.kron(np.diag(2 * np.pi * orders), [[0, 1], [-1, 0]])[kept][:, kept]


def of_outputs(outputs: list[Output], correlation: Array) -> Estimate:
    """Each output has states of its own. Like kinds of noise are correlated between outputs as their errors are."""
    blocks = [_own(output) for output in outputs]
    A, C = (sla.block_diag(*(block[i] for block in blocks)) for i in (0, 1))
    sizes, kinds = (np.concatenate([block[i] for block in blocks]) for i in (2, 3))
    owner = np.repeat(np.arange(len(outputs)), [len(block[0]) for block in blocks])
    alike = np.equal.outer(kinds, kinds) & (kinds >= 0) | np.eye(len(A), dtype=bool)
    Q = np.outer(sizes, sizes) * correlation[owner][:, owner] * alike
    sensors = np.array([output.scale * np.sqrt(output.point.sensor) for output in outputs])
    offset, (m, n) = np.array([output.scale * output.level for output in outputs]), C.shape
    spread = Lazy(lambda: _in_dynamics(list(_changes(outputs)), n, m))
    R = np.outer(sensors, sensors) * correlation
    return Estimate(A, np.zeros((n, 0)), C, np.zeros((m, 0)), np.zeros(n), offset, Q=Q, R=R, uncertainty=spread)


def _own(output: Output) -> tuple[Array, Array, Array, Array]:
    """A, C, and for each state the size of its noise and the kind of that; a tone's is of no kind."""
    point, tones = output.point, output.series.tones
    (A, seen, Q), (turns, kept) = point.matrices(), turning(tones.frequency)
    sizes = output.scale * np.sqrt(np.append(Q.diagonal(), tones.wander(point).repeat(2)[kept]))
    kinds = np.concatenate([np.arange(point.trend), 2 + np.arange(len(point.taps)), np.full(len(turns), -1)])
    return sla.block_diag(A, turns), np.append(seen, np.tile([1, 0], len(tones.cycle))[kept])[None], sizes, kinds


def _changes(outputs: list[Output]) -> Iterator[Array]:
    """The errors of A, one standard error each: from the cycles' frequencies, and from the autoregressions."""
    small = [0 * output.point.matrices()[0] for output in outputs]
    still = [0 * turning(output.series.tones.frequency)[0] for output in outputs]

    def whole(first: list[Array], second: list[Array]) -> Array:
        return sla.block_diag(*(block for pair in zip(first, second, strict=True) for block in pair))

    for number in range(len(outputs[0].cycles)):
        std = min((std for output in outputs if (std := output.frequency_std(number))), default=0.0)
        yield whole(small, [std * _per_frequency(one.cycles, one.series.tones.frequency, number) for one in outputs])
    for i, output in enumerate(outputs):
        for change in _of_autoregression(output):
            yield whole([*small[:i], change, *small[i + 1 :]], still)


def _of_autoregression(output: Output) -> Iterator[Array]:
    point, series = output.point, in_bursts(output.series, output.amplitudes)
    if not len(point.taps):
        return
    R = triangle(np.nan_to_num(series.jacobian(series.errors(point)))) * np.sqrt(len(output.series.y) / len(series.y))
    steps = np.zeros((point.count, len(point.free)))
    steps[:, point.free] = sandwich(R, R, np.full(point.count, 0.1))
    for step in triangle(steps[:, AR]):
        nudged: Components = replace(point, values=point.values.copy())
        nudged.values[AR] += _NUDGE * step
        yield (nudged.matrices()[0] - point.matrices()[0]) / _NUDGE


def _in_dynamics(changes: list[Array], n: int, m: int) -> Uncertainty:
    steps = np.zeros((max(len(changes), 1), n + m, n + m))
    steps[: len(changes), :n, :n] = np.reshape(changes, (-1, n, n))
    return Uncertainty(Chart(np.eye(n), np.zeros((n, m))), steps)


@dataclass(frozen=True)
class SteadyTones:
    """A Transform: steady tones were taken out of the outputs, and come back as two states each for all of them.

    pairs: (outputs, tone, 2), each output's cosine and sine. rows: the length of the record.
    """

    cycles: list[Cycle]
    frequency: Array
    pairs: Array
    rows: int

    def inward(self, start: Estimate) -> Estimate:
        return start

    def outward(self, estimate: Estimate, delay: Array, feedthrough: bool) -> Estimate:
        e, (turns, kept), m = estimate, turning(self.frequency), len(self.pairs)
        assert e.K is not None and e.S is not None and e.drift is not None
        # The state (1, 0) turns into (cos, -sin). It is scaled to show in the outputs as their noise does.
        seen = self.pairs * [1, -1] / np.sqrt(e.S.diagonal())[:, None, None]
        seen = seen / np.linalg.norm(seen, axis=(0, 2), keepdims=True) * np.sqrt(e.S.diagonal())[:, None, None]
        k, info = len(turns), Info(samples=self.rows)
        Q, R = separate(System(e.A, None, e.C, K=e.K, innovation_covariance=e.S, info=info))
        known = e.uncertainty
        return replace(
            e,
            A=sla.block_diag(e.A, turns),
            B=np.pad(e.B, [(0, k), (0, 0)]),
            C=np.hstack([e.C, seen.reshape(m, -1)[:, kept]]),
            drift=np.pad(e.drift, (0, k)),
            K=np.pad(e.K, [(0, k), (0, 0)]),
            Q=np.pad(Q, (0, k)),
            R=R,
            uncertainty=known and Lazy(lambda: self._uncertainty(known.get(), k)),
        )

    def _uncertainty(self, known: Uncertainty, k: int) -> Uncertainty:
        (q, n), extended = known.chart.V.shape, with_certain_states(known, k)
        own = np.zeros((len(self.cycles), *extended.steps.shape[1:]))
        for number, cycle in enumerate(self.cycles):
            own[number, n : n + k, q : q + k] = cycle.std * _per_frequency(self.cycles, self.frequency, number)
        return replace(extended, steps=np.concatenate([extended.steps, own]))
