"""The continuous-time system that a sampled model came from."""

from __future__ import annotations

import warnings
from collections.abc import Mapping
from dataclasses import dataclass
from math import comb, perm
from pathlib import Path
from typing import Any

import numpy as np
import scipy.linalg as sla

from statefit.basics.arrays import Array, frozen
from statefit.basics.document import PathLike
from statefit.basics.errors import whole_number
from statefit.basics.tables import as_text, number
from statefit.model.conversions.exports import Export
from statefit.model.disturbance import Disturbance
from statefit.model.files.matlab import save_mat
from statefit.model.process.realisation import unsampled
from statefit.model.system import System


@dataclass(frozen=True, eq=False, repr=False)
class Continuous:
    """dx/dt = A x + B (u(t - delay) - u0) + drift + K e, y = y0 + C x + D (u(t - delay) - u0) + e.

    Dead time is not in the matrices. `delay` is each input's, in seconds. Where an input's pairs differ in it, that
    is the longest, and B and D have a column for each of `taps`: (input, seconds).

    The noise e is held over each `noise_dt` seconds, as the input was, and has covariance `innovation_covariance`.
    `disturbance` is the model's own, still in discrete time.
    """

    A: Array
    B: Array
    C: Array
    D: Array
    K: Array
    drift: Array
    innovation_covariance: Array
    noise_dt: float
    taps: tuple[tuple[int, float], ...]
    disturbance: Disturbance | None
    u0: Array
    y0: Array
    outputs: tuple[str, ...]
    inputs: tuple[str, ...]
    units: Mapping[str, str]

    @property
    def order(self) -> int:
        return len(self.A)

    @property
    def delay(self) -> Array:
        return (self._lateness[:, None] * self._routes).max(axis=0, initial=0.0)

    @property
    def _lateness(self) -> Array:
        return np.array([seconds for _, seconds in self.taps])

    @property
    def _routes(self) -> Array:
        """The matrix that takes the inputs to the taps."""
        return np.eye(len(self.inputs))[[source for source, _ in self.taps]]

    @property
    def poles(self) -> Array:
        """In radians per second, slowest first."""
        return np.sort_complex(np.linalg.eigvals(self.A))[::-1]

    def frequency_response(self, hertz: Any) -> Array:
        """(frequency, outputs, inputs), with the exact dead time."""
        s = 2j * np.pi * np.reshape(hertz, (-1, 1, 1))
        resolved = np.linalg.solve(s * np.eye(self.order) - self.A, self.B[None])
        return (self.C @ resolved + self.D) * np.exp(-s * self._lateness) @ self._routes

    def to_control(self, *, noise: bool = False, pade: int = 6) -> Any:
        """As `Model.to_control`. python-control has no dead time, so each becomes `pade` more states."""
        return self._export(noise, pade).to_control()

    def to_scipy(self, *, noise: bool = False, pade: int = 6) -> Any:
        """As `Model.to_scipy`. SciPy has no dead time, so each becomes `pade` more states."""
        return self._export(noise, pade).to_scipy()

    def save(self, path: PathLike) -> None:
        """Write a .mat file for MATLAB's `ss(A, B, C, D, 'InputDelay', InputDelay) * InputMap`."""
        if Path(path).suffix.lower() != ".mat":
            raise ValueError(f"A continuous model is saved as .mat, not as {path}. For JSON, save the Model.")
        noise = {"NoiseVariance": self.innovation_covariance, "NoiseTs": self.noise_dt}
        save_mat(self, path, Ts=0.0, InputDelay=self._lateness, InputMap=self._routes, **noise)

    def _export(self, noise: bool, pade: int) -> Export:
        lags = [_pade(delay, whole_number("pade", pade)) for delay in self._lateness]
        a, b, c, d = (sla.block_diag(np.zeros((0, 0)), *(lag[i] for lag in lags)) for i in range(4))
        A = np.block([[self.A, self.B @ c], [np.zeros((len(a), self.order)), a]])
        B, C = np.vstack([self.B @ d, b]), np.hstack([self.C, self.D @ c])
        export = Export(A, B @ self._routes, C, self.D @ d @ self._routes, 0, self.outputs, self.inputs)
        if self.inputs and not noise:
            return export
        K = np.pad(self.K, [(0, len(a)), (0, 0)])
        if given := self.disturbance:
            rate, hold = _unheld(given.A, self.noise_dt, "Export it without noise, or from the discrete model.")
            A, C = Disturbance(rate, given.C, given.K).beside(A, C)
            export = export._replace(A=A, B=np.pad(export.B, [(0, len(rate)), (0, 0)]), C=C)
            K = np.vstack([K, hold @ given.K])
        return export.with_noise(K, self.innovation_covariance)

    def __repr__(self) -> str:
        poles = ", ".join(number(pole if pole.imag else pole.real, 4) for pole in self.poles)
        rows = [["poles [rad/s]", poles]]
        if self.delay.any():
            rows.append(["dead time [s]", ", ".join(map(number, self._lateness))])
        return f"Continuous-time model of order {self.order}\n{as_text(rows)}"


def _pade(delay: float, order: int) -> tuple[Array, Array, Array, Array]:
    """The all-pass Padé approximant of exp(-s delay), as balanced A, B, C, D."""
    if delay == 0:
        return np.zeros((0, 0)), np.zeros((0, 1)), np.zeros((1, 0)), np.eye(1)
    powers, sign = np.arange(order, -1, -1), (-1.0) ** order
    below = np.array([comb(order, k) / perm(2 * order, k) for k in powers])
    A, (scale, _) = sla.matrix_balance(sla.companion(below), permute=False, separate=True)
    C = (below * ((-1.0) ** powers - sign))[None, 1:] / below[0] * scale
    return A / delay, np.eye(order, 1) / scale[0] / delay, C, np.array([[sign]])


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
        A, hold = _unheld(parts.A, dt, remedy)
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
    )


def _unheld(sampled: Array, dt: float, remedy: str) -> tuple[Array, Array]:
    """A in continuous time, and the matrix that converts whatever is held over a sample, in any units.

    They are the top blocks of log([[A, I], [0, I]]) / dt, which needs no inverse of A - I.
    """
    n, (A, (scale, _)) = len(sampled), sla.matrix_balance(sampled, permute=False, separate=True)
    _check_poles(A, remedy)
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # logm warns of errors of 1e-13, and the poles were checked above
        log = sla.logm(np.block([[A, np.eye(n)], [np.zeros((n, n)), np.eye(n)]])) if n else A
    log = (log if np.iscomplexobj(A) else log.real) / dt
    return log[:n, :n] * scale[:, None] / scale, log[:n, n:] * scale[:, None] / scale


def _check_poles(balanced: Array, remedy: str) -> None:
    poles = np.linalg.eigvals(balanced)
    negative = poles[abs(poles.imag) < -1e-5 * poles.real]
    if np.linalg.matrix_rank(balanced) < len(balanced):
        found = "at 0"
    elif negative.size and not np.iscomplexobj(balanced):
        found = f"on the negative real axis, at {negative.real.min():.4g}"
    else:
        return
    raise ValueError(
        f"The model has a pole {found}, which no continuous-time system of this order gives when sampled. "
        f"Such a pole stands for noise, dead time, or something faster than the sampling. {remedy}"
    )
