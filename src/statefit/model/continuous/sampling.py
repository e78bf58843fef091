"""A model in continuous time as a sampled one, under a zero-order hold. Dead time need not be whole samples."""

from __future__ import annotations

import warnings
from dataclasses import replace
from typing import Any

import numpy as np
import scipy.linalg as sla

from statefit.basics.arrays import Array
from statefit.data.info import Info, Lazy, Note
from statefit.model.chart import Chart, Uncertainty
from statefit.model.continuous.equations import ContinuousParts, stacked
from statefit.model.continuous.responses import frequency_response
from statefit.model.disturbance import Disturbance
from statefit.model.process.realisation import IMAGINARY, lag_of

_MOST_STEPS = 50_000_000  # numbers in a sampled model's uncertainty: 400 MB
_FASTEST = 300.0  # time constants in one sample, past which a growing pole overflows


def sampled(plant: ContinuousParts, dt: float, input_std: Any, sensor_std: Any) -> dict[str, Any]:
    """The arguments of the Model."""
    n, (m, count) = plant.order, plant.D.shape
    if np.linalg.eigvals(plant.A).real.max(initial=0) * dt > _FASTEST:
        raise ValueError(f"The model is unstable, and grows without bound within dt={dt:g}. Sample more quickly.")
    lags = np.array([lag_of(seconds / dt) for seconds in plant._lateness], int)
    taps = [(source, lag) for (source, _), lag in zip(plant.taps, lags, strict=True)]
    centre = stacked(plant.A, plant.B, plant.C, plant.D, plant._lateness)

    def held(matrix: Array) -> Array:
        """[[A, B], [C, D]] of the sampled model."""
        whole = matrix[:-1].copy()
        whole[:n] = _flow(matrix[:n], dt)
        # Rounded up to whole samples, an input comes too late. What it has done by then is added through D.
        for k in np.flatnonzero(lags > 0):
            early = _flow(matrix[:n, [*range(n), n + k]], lags[k] * dt - matrix[-1, n + k])
            whole[:n, n + k] = early[:, :n] @ whole[:n, n + k]
            whole[n:, n + k] += matrix[n:-1, :n] @ early[:, n]
        return whole

    def uncertainty() -> Uncertainty:
        assert plant.spread
        spread, read = plant.spread.get().tocsr(), np.eye(n + count)
        read[:n] = held(np.vstack([centre[:n], np.eye(n, n + count), centre[-1:]]))[n:]  # how C and D become theirs
        steps = np.zeros((spread.shape[0], n + m, n + len(taps) + m))
        for k, step in enumerate(steps):
            change = spread[[k]].toarray().reshape(centre.shape)
            if change[:n].any() or change[-1].any():
                step[:, :-m] = held(centre + 1j * IMAGINARY * change).imag / IMAGINARY
            else:
                step[n:, :-m] = change[n:-1] @ read
        return Uncertainty(Chart(np.eye(n), np.zeros((n, m))), steps)

    whole, hold = held(centre), _flow(np.hstack([plant.A, np.eye(n)]), dt)[:, n:]
    notes, spread = list(plant.info.notes), plant.spread.get() if plant.spread else None
    barred = spread is not None and spread.shape[0] * (n + m) * (n + len(taps) + m) <= _MOST_STEPS
    if spread is not None and not barred:
        notes.append(Note("no-error-bars", "The sampled model is too large for error bars. Fit fewer channels."))
    if plant.innovation_covariance.any() and input_std is None and sensor_std is None:
        noise = _own_noise(plant, dt, hold)
    else:
        noise = _assumed_noise(plant, dt, hold, input_std, sensor_std)
        if input_std is None or sensor_std is None:
            message = (
                "A frequency response does not tell the noise in time, so filters and lqg use an assumed one, and "
                "forecasts' intervals mean nothing. Give yours as sampled(dt, input_std=..., sensor_std=...)."
            )
            notes.append(Note("assumed-noise", message))
    return {
        **{"A": whole[:n, :n], "B": whole[:n, n:], "C": whole[n:, :n], "D": whole[n:, n:], "dt": dt},
        **{name: getattr(plant, name) for name in ("u0", "y0", "outputs", "inputs", "units")},
        **{"taps": taps or None, "drift": hold @ plant.drift, **noise},
        "info": replace(Info(plant.info.method), notes=tuple(notes)),
        "uncertainty": Lazy(uncertainty) if barred else None,
    }


def _flow(rows: Array, time: complex) -> Array:
    """[exp(A t), its integral times B], from [A, B]."""
    n, width = rows.shape
    sizes = np.append(np.ones(n), abs(rows[:, n:] * time).max(axis=0, initial=0).clip(1))  # B must not set the scaling
    return sla.expm(np.pad(rows * time / sizes, [(0, width - n), (0, 0)]))[:n] * sizes


def _own_noise(plant: ContinuousParts, dt: float, hold: Array) -> dict[str, Any]:
    """The noise of a model that was sampled before, with the same power at low frequencies."""
    disturbance = plant.disturbance
    if disturbance and dt != plant.noise_dt:
        rate, unhold = unheld(disturbance.A, plant.noise_dt, "Convert model.without_disturbance() instead.")
        flow = _flow(np.hstack([rate, unhold @ disturbance.K]), dt)
        disturbance = Disturbance(flow[:, : len(rate)], disturbance.C, flow[:, len(rate) :])
    covariance = plant.innovation_covariance * plant.noise_dt / dt
    return {"K": hold @ plant.K, "innovation_covariance": covariance, "disturbance": disturbance}


def _assumed_noise(plant: ContinuousParts, dt: float, hold: Array, input_std: Any, sensor_std: Any) -> dict[str, Any]:
    """White noise on each input and each sensor. Unless both are given, they show alike in a typical output."""
    gains = abs(frequency_response(plant, np.geomspace(5e-4, 0.5, 31) / dt))
    typical = np.median(gains, axis=0) + 1e-300
    pushes, readings = _checked("input_std", input_std, plant.inputs), _checked("sensor_std", sensor_std, plant.outputs)
    if pushes is None:
        pushes = np.ones(len(plant.inputs)) if readings is None else (readings[:, None] / typical).min(axis=0)
    if readings is None:
        readings = np.linalg.norm(typical * pushes, axis=1)
    root = hold @ plant.B @ plant._routes * pushes
    return {"process_covariance": root @ root.conj().T, "sensor_covariance": np.diag(readings**2)}


def _checked(name: str, value: Any, channels: tuple[str, ...]) -> Array | None:
    if value is None:
        return None
    sizes = np.ravel(np.asarray(value, float))
    if len(sizes) not in (1, len(channels)) or not ((sizes >= 0) & (sizes < np.inf)).all():
        raise ValueError(f"{name} is a standard deviation, or one for each of {list(channels)}, not {value!r}.")
    return np.broadcast_to(sizes, len(channels))


def unheld(sampled: Array, dt: float, remedy: str) -> tuple[Array, Array]:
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
