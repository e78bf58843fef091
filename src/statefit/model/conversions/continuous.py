"""The continuous-time system that a sampled model came from."""

from __future__ import annotations

from typing import Any

import numpy as np
import scipy.linalg as sla

from statefit.basics.arrays import Array, frozen
from statefit.data.info import Info, Lazy
from statefit.model.continuous.continuous import Continuous
from statefit.model.continuous.equations import stacked
from statefit.model.continuous.sampling import unheld
from statefit.model.process.realisation import IMAGINARY, continuous, layout, unsampled
from statefit.model.responses.uncertainty import uncertainty_of
from statefit.model.system import System


def to_continuous(system: System) -> Continuous:
    """A process or grey-box model's own equations; for any other, those that a zero-order hold would turn into it."""
    parts, n, dt, K = system.parts, system.order, system.dt, system.innovations[0][: system.order]
    if dt is None:
        raise ValueError("Continuous time needs the sample time. Use model.replace(dt=...), or give it to fit.")
    if parts.transfers:
        own = unsampled(parts.transfers, dt, parts.C @ parts.drift / dt)
        A, B, D, taps = own["A"] / dt, own["B"] / dt, own["D"], own["taps"]
        hold = np.linalg.inv(dt * sla.expm(np.block([[own["A"], np.eye(n)], [np.zeros((n, 2 * n))]]))[:n, n:])
    elif parts.physics:
        whole, taps = parts.physics.matrix, zip(*system.taps[:2], strict=True)
        A, B, D = whole[:n, :n].copy(), whole[:n, n:-1].copy(), whole[n:, n:-1].copy()
        hold = np.linalg.inv(sla.expm(dt * np.block([[A, np.eye(n)], [np.zeros((n, 2 * n))]]))[:n, n:])
    else:
        remedy = f"Remove it with model.reduce({n - 1}), or fit again with a lower order or with delay=."
        A, hold = unheld(parts.A, dt, remedy)
        B, D, taps = hold @ parts.B, parts.D, zip(*system.taps[:2], strict=True)
    return Continuous(
        A=frozen(A),
        B=frozen(B),
        C=parts.C,
        D=frozen(D),
        K=frozen(hold @ K),
        drift=frozen(hold @ parts.drift),
        innovation_covariance=system.innovation_covariance,
        noise_dt=dt,
        taps=tuple((int(source), float(lag * dt)) for source, lag in taps),
        disturbance=system.disturbance,
        u0=parts.u0,
        y0=parts.y0,
        outputs=parts.outputs,
        inputs=parts.inputs,
        units=parts.units,
        info=Info(parts.info.method),
        spread=Lazy(lambda: _spread(system)) if parts.uncertainty and not system.is_complex else None,
    )


def _spread(system: System) -> Any:
    """The model's uncertainty as changes of the continuous matrices. Doubt about its form is left behind."""
    from scipy.sparse import csr_array

    parts, dt = system.parts, system.dt or 1.0
    if parts.transfers:
        changes = _transfer_changes(system, dt)
    elif parts.physics:
        slopes = parts.physics.equations.matrix(parts.physics.values, parts.physics.root.T)[:, :-1, 1:]
        changes = np.pad(np.moveaxis(slopes, -1, 0), [(0, 0), (0, 1), (0, 0)])
    else:
        changes = _matrix_changes(system, dt)
    return csr_array(changes.reshape(len(changes), changes.shape[1] * changes.shape[2]))


def _transfer_changes(system: System, dt: float) -> Array:
    """Each output's paths have directions of their own, as in the sampled model."""
    parts, n = system.parts, system.order
    assert parts.transfers
    ramp = parts.C @ parts.drift / dt
    taps = unsampled(parts.transfers, dt, ramp)["taps"]
    placed = layout([[each and each.stretched(1 / dt) for each in row] for row in parts.transfers], ramp)[0]
    by_output: dict[int, Array] = {}
    for transfer, i, j, states in placed:
        if (spread := transfer.spread) is None:
            continue
        changes = by_output.setdefault(i, np.zeros((len(spread), n + len(parts.C) + 1, n + len(taps))))
        nudged = transfer.parameters + 1j * IMAGINARY * np.eye(len(transfer.parameters))
        slopes = np.array([continuous(transfer, parameters).imag for parameters in nudged]) / IMAGINARY
        slopes[:, :-1] /= dt
        column = n + taps.index((j, transfer.dead_time))
        changes[np.ix_(np.arange(len(spread)), np.append(states, n + i), np.append(states, column))] += np.tensordot(
            spread, slopes, 1
        )
        changes[:, -1, column] += spread[:, -1] * dt
    return np.concatenate([np.zeros((0, n + len(parts.C) + 1, n + len(taps))), *by_output.values()])


def _matrix_changes(system: System, dt: float) -> Array:
    """The derivative of log(M) along E is the integral of W E W, with W = (I + t (M - I))^-1, over t from 0 to 1."""
    from scipy.integrate import quad_vec

    parts, n, known = system.parts, system.order, uncertainty_of(system)
    dA, dB, dC, dD, _ = known.chart.tangent(known.steps)
    top, size = np.concatenate([dA, dB], axis=2), n + parts.B.shape[1]
    moved = np.pad(np.hstack([parts.A - np.eye(n), parts.B]), [(0, size - n), (0, 0)])

    def integrand(t: float) -> Array:
        W = np.linalg.inv(np.eye(size) + t * moved)
        return W[:n, :n] @ top @ W

    top = quad_vec(integrand, 0, 1, epsabs=0, epsrel=1e-7, limit=50)[0] / dt if top.any() else top
    return stacked(top[..., :n], top[..., n:], dC, dD, np.zeros((len(top), size - n)))
