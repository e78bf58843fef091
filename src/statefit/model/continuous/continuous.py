"""The model in continuous time that users hold."""

from __future__ import annotations

from math import comb, perm
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
import scipy.linalg as sla

from statefit.basics.arrays import Array
from statefit.basics.document import PathLike
from statefit.basics.errors import whole_number
from statefit.basics.tables import as_html, as_text, measured, number
from statefit.data.data import sample_time
from statefit.model.continuous import responses
from statefit.model.continuous.equations import ContinuousParts
from statefit.model.continuous.sampling import sampled, unheld
from statefit.model.continuous.saved import save_continuous
from statefit.model.conversions.exports import Export
from statefit.model.disturbance import Disturbance
from statefit.model.files.matlab import save_mat
from statefit.model.responses.modes import Modes
from statefit.model.responses.uncertainty import Bode

if TYPE_CHECKING:
    from statefit.model.model import Model

_LISTED = 12  # poles that are printed


class NotSampled(AttributeError, TypeError):
    """A model in continuous time was asked for something that only a sampled one has."""


class Continuous(ContinuousParts):
    """dx/dt = A x + B (u(t - delay) - u0) + drift + K e, y = y0 + C x + D (u(t - delay) - u0) + e.

    Dead time is not in the matrices. `delay` is each input's, in seconds. Where an input's pairs differ in it, that
    is the longest, and B and D have a column for each of `taps`: (input, seconds).

    The noise e is held over each `noise_dt` seconds, as the input was, and has covariance `innovation_covariance`.
    `disturbance` is the model's own, still in discrete time. A fit to a frequency response has neither.
    """

    if not TYPE_CHECKING:

        def __getattr__(self, name):
            from statefit.model.model import Model

            if name.startswith("_") or not (name == "parts" or hasattr(Model, name)):
                raise AttributeError(f"A model in continuous time has no {name!r}.")
            raise NotSampled(
                "This takes a sampled model, and this one is in continuous time. Sample it first: "
                "plant.sampled(dt), or `statefit response --dt SECONDS --out model.json`."
            )

    @property
    def poles(self) -> Array:
        """In radians per second, slowest first."""
        return responses.eigenvectors(self)[0]

    @property
    def poles_std(self) -> Array:
        """The root mean square distance of each of `poles` from the truth, to first order."""
        return np.linalg.norm(responses.pole_changes(self), axis=0)

    @property
    def delay_std(self) -> Array:
        """Standard errors of `delay`."""
        rows, columns, spread = self._errors
        timed, std = rows == self.order + len(self.outputs), np.zeros(len(self.taps))
        std[columns[timed] - self.order] = np.linalg.norm(spread[:, timed].toarray(), axis=0)
        return std[np.where(self._routes > 0, self._lateness[:, None], -1).argmax(axis=0)] if self.taps else std

    def frequency_response(self, hertz: Any) -> Array:
        """(frequency, outputs, inputs), with the exact dead time."""
        return responses.frequency_response(self, hertz)

    def frequency_response_std(self, hertz: Any) -> Array:
        """The root mean square of the complex error in `frequency_response(hertz)`. See also `bode`."""
        return np.hypot(*responses.frequency_std(self, hertz))

    def bode(self, hertz: Any) -> Bode:
        """`.magnitude` and `.phase` in degrees, with `.magnitude_std` and `.phase_std` (NaN if unknown)."""
        return responses.bode(self, hertz)

    def modes(self) -> Modes:
        """The oscillations by rising frequency, each with `.frequency`, `.damping`, `.shape` and `*_std`."""
        return responses.modes(self)

    def sampled(self, dt: float, *, input_std: Any = None, sensor_std: Any = None) -> Model:
        """The `Model` of this plant with its inputs held for `dt` seconds at a time, with its error bars.

        input_std, sensor_std: white noise on each input and on each output, per sample, for filters and `lqg`. A
            model that has noise keeps its own by default. For one that has none, the two are made equally strong.
        """
        from statefit.model.model import Model

        if (step := sample_time(dt)) is None:
            raise ValueError("dt must be a positive number of seconds, not None.")
        return Model(**sampled(self, step, input_std, sensor_std))

    def to_control(self, *, noise: bool = False, pade: int = 6) -> Any:
        """As `Model.to_control`. python-control has no dead time, so each becomes `pade` more states."""
        return self._export(noise, pade).to_control()

    def to_scipy(self, *, noise: bool = False, pade: int = 6) -> Any:
        """As `Model.to_scipy`. SciPy has no dead time, so each becomes `pade` more states."""
        return self._export(noise, pade).to_scipy()

    def save(self, path: PathLike) -> None:
        """Write `.json`, which keeps all, or `.mat` for `ss(A, B, C, D, 'InputDelay', InputDelay) * InputMap`."""
        suffix = Path(path).suffix.lower()
        if suffix == ".json":
            save_continuous(self, path)
        elif suffix == ".mat":
            noise = {"NoiseVariance": self.innovation_covariance, "NoiseTs": self.noise_dt}
            save_mat(self, path, Ts=0.0, InputDelay=self._lateness, InputMap=self._routes, **noise)
        else:
            raise ValueError(f"Cannot tell which format {path} should have. End its name in .json or .mat.")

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
            rate, hold = unheld(given.A, self.noise_dt, "Export it without noise, or from the discrete model.")
            A, C = Disturbance(rate, given.C, given.K).beside(A, C)
            export = export._replace(A=A, B=np.pad(export.B, [(0, len(rate)), (0, 0)]), C=C)
            K = np.vstack([K, hold @ given.K])
        return export.with_noise(K, self.innovation_covariance)

    def _overview(self) -> list[list[str]]:
        """The rows that are printed."""
        poles = [number(pole if pole.imag else pole.real, 4) for pole in self.poles]
        rows = [["poles [rad/s]", ", ".join(poles[:_LISTED]) + ", ..." * (len(poles) > _LISTED) or "none"]]
        if self.delay.any():
            std = self.delay_std if self.band and self.spread else np.zeros(len(self.taps))
            rows.append(["dead time [s]", ", ".join(map(measured, self._lateness, std))])
        if self.band:
            rows.append(["lines", f"{self.info.samples:,}, from {self.band[0]:.4g} to {self.band[1]:.4g} Hz"])
        if score := self.info.score:
            rows.append(
                ["fit", f"{np.median(score.fit):.1f}%" + f" (worst {min(score.fit):.1f}%)" * (len(score.fit) > 1)]
            )
        return rows + [["note", str(note)] for note in self.info.notes]

    def __repr__(self) -> str:
        return f"Continuous-time model of order {self.order}\n{as_text(self._overview())}"

    def _repr_html_(self) -> str:
        return as_html(self._overview(), f"Continuous-time model of order {self.order}")


def _pade(delay: float, order: int) -> tuple[Array, Array, Array, Array]:
    """The all-pass Padé approximant of exp(-s delay), as balanced A, B, C, D."""
    if delay == 0:
        return np.zeros((0, 0)), np.zeros((0, 1)), np.zeros((1, 0)), np.eye(1)
    powers, sign = np.arange(order, -1, -1), (-1.0) ** order
    below = np.array([comb(order, k) / perm(2 * order, k) for k in powers])
    A, (scale, _) = sla.matrix_balance(sla.companion(below), permute=False, separate=True)
    C = (below * ((-1.0) ** powers - sign))[None, 1:] / below[0] * scale
    return A / delay, np.eye(order, 1) / scale[0] / delay, C, np.array([[sign]])
