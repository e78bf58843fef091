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
from statefit.model.files.matlab import save_mat
from statefit.model.system import System


@dataclass(frozen=True, eq=False, repr=False)
class Continuous:
    """dx/dt = A x + B (u(t - delay) - u0) + drift + K e, y = y0 + C x + D (u(t - delay) - u0) + e.

    `delay` is dead time in seconds per input; it is not in the matrices. The noise e is held over each
    `noise_dt` seconds, as the input was, and has covariance `innovation_covariance`.
    """

    A: Array
    B: Array
    C: Array
    D: Array
    K: Array
    drift: Array
    innovation_covariance: Array
    noise_dt: float
    delay: Array
    u0: Array
    y0: Array
    outputs: tuple[str, ...]
    inputs: tuple[str, ...]
    units: Mapping[str, str]

    @property
    def order(self) -> int:
        return len(self.A)

    @property
    def poles(self) -> Array:
        """In radians per second, slowest first."""
        return np.sort_complex(np.linalg.eigvals(self.A))[::-1]

    def frequency_response(self, hertz: Any) -> Array:
        """(frequency, outputs, inputs), with the exact dead time."""
        s = 2j * np.pi * np.reshape(hertz, (-1, 1, 1))
        resolved = np.linalg.solve(s * np.eye(self.order) - self.A, self.B[None])
        return (self.C @ resolved + self.D) * np.exp(-s * self.delay)

    def to_control(self, *, noise: bool = False, pade: int = 6) -> Any:
        """As `Model.to_control`. python-control has no dead time, so each becomes `pade` more states."""
        return self._export(noise, pade).to_control()

    def to_scipy(self, *, noise: bool = False, pade: int = 6) -> Any:
        """As `Model.to_scipy`. SciPy has no dead time, so each becomes `pade` more states."""
        return self._export(noise, pade).to_scipy()

    def save(self, path: PathLike) -> None:
        """Write a .mat file for MATLAB's `ss(A, B, C, D, 'InputDelay', InputDelay)`."""
        if Path(path).suffix.lower() != ".mat":
            raise ValueError(f"A continuous model is saved as .mat, not as {path}. For JSON, save the Model.")
        noise = {"NoiseVariance": self.innovation_covariance, "NoiseTs": self.noise_dt}
        save_mat(self, path, Ts=0.0, InputDelay=self.delay, **noise)

    def _export(self, noise: bool, pade: int) -> Export:
        lags = [_pade(delay, whole_number("pade", pade)) for delay in self.delay]
        a, b, c, d = (sla.block_diag(np.zeros((0, 0)), *(lag[i] for lag in lags)) for i in range(4))
        A = np.block([[self.A, self.B @ c], [np.zeros((len(a), self.order)), a]])
        B, C = np.vstack([self.B @ d, b]), np.hstack([self.C, self.D @ c])
        export = Export(A, B, C, self.D @ d, 0, self.outputs, self.inputs)
        if noise or not self.inputs:
            return export.with_noise(np.pad(self.K, [(0, len(a)), (0, 0)]), self.innovation_covariance)
        return export

    def __repr__(self) -> str:
        poles = ", ".join(number(pole if pole.imag else pole.real, 4) for pole in self.poles)
        rows = [["poles [rad/s]", poles]]
        if self.delay.any():
            rows.append(["dead time [s]", ", ".join(map(number, self.delay))])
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
    """Undo a zero-order hold: log([[A, B], [0, I]]) / dt, which needs no inverse of A - I."""
    parts, n, p = system.parts, system.order, len(system.inputs)
    if parts.taps is not None:
        raise ValueError("A model whose pairs differ in dead time has no continuous form yet.")
    if system.dt is None:
        raise ValueError("Continuous time needs the sample time. Use model.replace(dt=...), or give it to fit.")
    A, (scale, _) = sla.matrix_balance(parts.A, permute=False, separate=True)
    _check_poles(system, A)
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # logm warns of errors of 1e-13, and the poles were checked above
        log = sla.logm(np.block([[A, np.eye(n)], [np.zeros((n, n)), np.eye(n)]])) if n else A
    log = (log if np.iscomplexobj(A) else log.real) / system.dt
    # With B = I in the logarithm, one matrix converts whatever is held over a sample, in any units.
    rate, hold = (block * scale[:, None] / scale for block in (log[:n, :n], log[:n, n:]))
    B, K, drift = np.split(hold @ np.column_stack([parts.B, system.innovations[0][:n], parts.drift]), [p, -1], axis=1)
    return Continuous(
        A=frozen(rate),
        B=frozen(B),
        C=parts.C,
        D=parts.D,
        K=frozen(K),
        drift=frozen(drift[:, 0]),
        innovation_covariance=system.innovation_covariance,
        noise_dt=system.dt,
        delay=frozen(system.delay * system.dt),
        u0=parts.u0,
        y0=parts.y0,
        outputs=parts.outputs,
        inputs=parts.inputs,
        units=parts.units,
    )


def _check_poles(system: System, balanced: Array) -> None:
    negative = system.poles[abs(system.poles.imag) < -1e-5 * system.poles.real]
    if np.linalg.matrix_rank(balanced) < system.order:
        found = "at 0"
    elif negative.size and not np.iscomplexobj(balanced):
        found = f"on the negative real axis, at {negative[0].real:.4g}"
    else:
        return
    raise ValueError(
        f"The model has a pole {found}, which no continuous-time system of this order gives when sampled. "
        "Such a pole stands for noise, dead time, or something faster than the sampling. Remove it with "
        f"model.reduce({system.order - 1}), or fit again with a lower order or with delay=."
    )
