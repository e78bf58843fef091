"""The state-space model that a table of transfers is, when its inputs are held between samples.

Each path has states of its own: w = u / denominator(s) and its derivatives, each scaled to about the size of
u. The paths into one output share one integrator, in the output's units, since only their sum can be seen.

A dead time of L - f samples, with L whole and 0 <= f < 1, lets the next input act for the last f of each
sample. With G(t) the integral of exp(A s) b up to t, the state x - G(f) u[t - L] has no term in that next
input, and so is an ordinary model of u[t - L] with B = exp(A f) G(1) and D = C G(f).
"""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np
import scipy.linalg as sla

from statefit.basics.arrays import Array
from statefit.data.info import Lazy
from statefit.model.chart import Chart, Uncertainty
from statefit.model.process.transfer import Transfer, Transfers, pairs

_WHOLE = 1e-9  # samples by which rounding may put a dead time past a whole number
IMAGINARY = 1e-40  # the complex step, which gives a derivative with no subtraction


class Placed(NamedTuple):
    """A transfer, and where it stands in the matrices. Its last state is the shared one, if it integrates."""

    transfer: Transfer
    output: int
    input: int
    states: Array


def lag_of(dead_time: float) -> int:
    """A dead time in samples, rounded up."""
    return int(np.ceil(dead_time - _WHOLE))


def layout(transfers: Transfers, ramps: Array) -> tuple[list[Placed], dict[int, int], int]:
    """Each path's place, the integrator of each output that has one, and the order."""
    placed, integrators, n = [], {}, 0
    for i, row in enumerate(transfers):
        if ramps[i] or any(each and each.integrates for each in row):
            integrators[i], n = n, n + 1
        for _, j, each in pairs([row]):
            own = list(range(n, n := n + len(each.denominator) - 1))
            placed.append(Placed(each, i, j, np.array([*own, integrators[i]] if each.integrates else own)))
    return placed, integrators, n


def continuous(transfer: Transfer, parameters: Array) -> Array:
    """[[A, b], [c, 0]] in continuous time, at `parameters` but in the basis that suits `transfer`."""
    top, below, _ = transfer.unpacked(parameters)
    sizes, k = abs(transfer.denominator), len(below) - 1
    # The terms of the differential equation are the states. A lightly damped pair has almost no middle term.
    scale = np.append(1.0, np.sqrt(sizes[1:-1] ** 2 + sizes[:-2] * sizes[2:]))[:k]
    scale[scale == 0] = 1.0
    size = k + transfer.integrates
    M = np.zeros((size + 1, size + 1), parameters.dtype)
    if k:
        M[np.arange(k - 1), np.arange(1, k)] = scale[:-1] / scale[1:]
        M[k - 1, :k], M[k - 1, -1] = -below[:-1] / scale * (scale[-1] / below[-1]), scale[-1] / below[-1]
    if transfer.integrates:
        M[k, 0 if k else -1], M[-1, k], top = top[0], 1.0, top[1:]
    M[-1, : len(top)] = top / scale[: len(top)]
    return M


def sampled(transfer: Transfer, parameters: Array) -> Array:
    """[[A, B], [C, D]] for the input `lag_of(transfer.dead_time)` samples ago. Times are in samples."""
    M = continuous(transfer, parameters)
    seen, M[-1] = M[-1, :-1].copy(), 0
    early = lag_of(transfer.dead_time) - parameters[-1]
    whole = sla.expm(M)
    whole[-1] = np.append(seen, 0)
    if abs(early.real) > _WHOLE or early.imag:
        part = sla.expm(M * early)
        whole[:-1, -1], whole[-1, -1] = part[:-1, :-1] @ whole[:-1, -1], seen @ part[:-1, -1]
    return whole


def _assembled(
    transfers: Transfers, dt: float | None, ramp: Any, hold: bool
) -> tuple[dict[str, Any], list[Placed], list[int]]:
    """Matrices, taps and drift with time in samples, sampled under a `hold` or not; each path, and its column."""
    m, p, step = len(transfers), len(transfers[0]), dt or 1.0
    ramps = np.broadcast_to(np.asarray(ramp, float), m)
    placed, integrators, n = layout([[each and each.stretched(1 / step) for each in row] for row in transfers], ramps)
    used = [(j, lag_of(each.dead_time) if hold else each.dead_time) for each, _, j, _ in placed]
    taps = sorted({*used, *((j, 0) for j in set(range(p)) - {j for j, _ in used})})
    columns = [taps.index(tap) for tap in used]
    whole, drift = np.zeros((n + m, n + len(taps))), np.zeros(n)
    for (each, i, _, states), column in zip(placed, columns, strict=True):
        cells = np.ix_([*states, n + i], [*states, n + column])
        whole[cells] = (sampled if hold else continuous)(each, each.parameters)
    for i, state in integrators.items():
        whole[:, state] = 0
        whole[state, state], whole[n + i, state], drift[state] = hold, 1, ramps[i] * step
    matrices = {"A": whole[:n, :n], "B": whole[:n, n:], "C": whole[n:, :n], "D": whole[n:, n:]}
    return matrices | {"taps": taps, "drift": drift}, placed, columns


def realised(transfers: Transfers, dt: float | None, ramp: Any = 0.0) -> dict[str, Any]:
    """The arguments of a Model for these transfers. `ramp` is each output's slope at the operating point."""
    arguments, placed, columns = _assembled(transfers, dt, ramp, hold=True)
    (m, n), taps = arguments["C"].shape, len(arguments["taps"])
    uncertain = not placed or any(place.transfer.spread is not None for place in placed)
    uncertainty = Lazy(lambda: _uncertainty(placed, columns, n, m, taps)) if uncertain else None
    return arguments | {"transfers": transfers, "uncertainty": uncertainty}


def unsampled(transfers: Transfers, dt: float | None, ramp: Any) -> dict[str, Any]:
    """The same states in continuous time, counted in samples, with a tap for each exact dead time."""
    return _assembled(transfers, dt, ramp, hold=False)[0]


def _uncertainty(placed: list[Placed], columns: list[int], n: int, m: int, taps: int) -> Uncertainty:
    """The transfers' spreads as changes of the matrices, in the chart in which any entry may move."""
    counts = np.zeros(m, int)
    for place in placed:
        if place.transfer.spread is not None:
            counts[place.output] = len(place.transfer.spread)
    steps, firsts = np.zeros((counts.sum(), n + m, n + taps + m)), np.cumsum(counts) - counts
    for (transfer, i, _, states), column in zip(placed, columns, strict=True):
        if transfer.spread is not None:
            nudged = transfer.parameters + 1j * IMAGINARY * np.eye(len(transfer.parameters))
            slopes = np.array([sampled(transfer, parameters).imag for parameters in nudged]) / IMAGINARY
            cells = np.ix_(firsts[i] + np.arange(counts[i]), [*states, n + i], [*states, n + column])
            steps[cells] += np.tensordot(transfer.spread, slopes, 1)
    return Uncertainty(Chart(np.eye(n), np.zeros((n, m))), steps)
