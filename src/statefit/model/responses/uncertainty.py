"""Standard errors of responses, by exact derivatives along each direction of a model's uncertainty.

In the model's chart a step S changes the transfer function by [C R, I] S [V R B; I], with R = (zI - A)^-1.
Everything here is that product, in time or in frequency.
"""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any, NamedTuple, TypeVar

import numpy as np

from statefit.basics.arrays import Array
from statefit.basics.errors import whole_number
from statefit.data.info import Lazy
from statefit.model.chart import Chart, Uncertainty
from statefit.model.system import System
from statefit.numerics import response

S = TypeVar("S", bound=System)
Z95 = 1.959964  # standard errors to each side of a 95% interval
_CELLS = 2**21  # numbers held at once by a block of frequencies


class Bode(NamedTuple):
    """Gain and phase (degrees, unwrapped), each (frequency, outputs, inputs), with standard errors."""

    magnitude: Array
    phase: Array
    magnitude_std: Array
    phase_std: Array


def uncertainty_of(system: System) -> Uncertainty:
    """The uncertainty of a fitted model."""
    if system.parts.uncertainty is None:
        raise ValueError(
            "This model has no error bars. They come with a model from statefit.fit, and are lost when its "
            "matrices are replaced, reduced or saved as .mat. Ask the fitted model instead."
        )
    return system.parts.uncertainty.get()


def product(real: Array, other: Array) -> Array:
    """real @ other, without making a complex copy of a large real matrix."""
    if np.iscomplexobj(real) or not np.iscomplexobj(other):
        return real @ other
    return (real @ np.ascontiguousarray(other).view(float)).view(complex)


def _plant_steps(system: System) -> tuple[Array, Array]:
    """V, and the steps without their noise part, as (n + m, direction, q + p)."""
    known = uncertainty_of(system)
    steps = known.steps[:, :, : len(known.chart.V) + len(system.inputs)]
    return known.chart.V, np.ascontiguousarray(steps[steps.any(axis=(1, 2))].swapaxes(0, 1))


def response_std(system: System, count: int, cumulative: bool) -> Array:
    """Standard errors of the impulse response, or of its running sum, as (count, outputs, inputs)."""
    V, steps = _plant_steps(system)
    A, B, C = system.parts.A, system.parts.B, system.parts.C
    (m, n), p, directions = C.shape, B.shape[1], steps.shape[1]
    signals = response.markov(
        A, B, np.vstack([V, np.zeros((p, n))]), np.eye(len(V) + p, p, -len(V)), whole_number("count", count, 0)
    )
    stacked, flat = np.vstack([A, C]), steps.reshape(-1, len(V) + p)
    change, std = np.zeros((n + m, directions * p)), np.empty((count, m, p))
    for k, signal in enumerate(signals.cumsum(axis=0) if cumulative else signals):
        change = stacked @ change[:n] + (flat @ signal).reshape(change.shape)
        outputs = change[n:].reshape(m, directions, p)
        std[k] = np.sqrt(np.einsum("idj,idj->ij", outputs, outputs.conj()).real)
    return response.delayed(std.reshape(count, m * p), np.tile(system.delay, m)).reshape(std.shape)


def transfer_changes(system: System, z: Array) -> Iterator[Array]:
    """The change of C (zI - A)^-1 B + D, in blocks of points shaped (point, outputs, direction, inputs)."""
    V, steps = _plant_steps(system)
    A, B, C = system.parts.A, system.parts.B, system.parts.C
    (m, n), p, directions = C.shape, B.shape[1], steps.shape[1]
    size = max(_CELLS // max((n + m) * directions * p, n * n, 1), 1)
    for start in range(0, len(z), size):
        R = np.linalg.inv(z[start : start + size, None, None] * np.eye(n) - A)
        right = np.concatenate([V @ R @ B, np.broadcast_to(np.eye(p), (len(R), p, p))], axis=1)
        pushed = product(steps.reshape(-1, len(V) + p), right).reshape(len(R), n + m, directions * p)
        yield (C @ R @ pushed[:, :n] + pushed[:, n:]).reshape(len(R), m, directions, p)


def frequency_std(system: System, hertz: Any) -> Array:
    """Standard errors along the response and across it, as (2, frequency, outputs, inputs)."""
    plain = system.without_delay().frequency_response(hertz)
    z = np.exp(2j * np.pi * np.atleast_1d(np.asarray(hertz, float)) * (system.dt or 1.0))
    std, rows = np.full((2, *plain.shape), np.inf), np.flatnonzero(np.isfinite(plain).all(axis=(1, 2)))
    for change in transfer_changes(system, z[rows]):
        block, rows = rows[: len(change)], rows[len(change) :]
        change = change * np.exp(-1j * np.angle(plain[block, :, None]))
        std[:, block] = [np.sqrt(np.einsum("fidj,fidj->fij", x, x)) for x in (change.real, change.imag)]
    return std


def bode(system: System, hertz: Any) -> Bode:
    """Gain and phase. The dead time's phase is added after unwrapping, so a coarse grid loses no turn."""
    plain = system.without_delay().frequency_response(hertz)
    lag = 360 * np.reshape(hertz, (-1, 1, 1)) * (system.dt or 1.0) * system.delay
    along, across = frequency_std(system, hertz) if system.parts.uncertainty else [plain.real * np.nan] * 2
    with np.errstate(divide="ignore", invalid="ignore"):
        turn = np.degrees(across / abs(plain))
    return Bode(abs(plain), np.degrees(np.unwrap(np.angle(plain), axis=0)) - lag, along, turn)


def channels(system: S, outputs: list[int], inputs: list[int]) -> S:
    """The response between some channels, with its standard errors, which then cost less. It has no noise."""
    parts, n, pending = system.parts, system.order, system.parts.uncertainty

    def sliced(known: Uncertainty) -> Uncertainty:
        V, T, q = known.chart.V, known.chart.T, len(known.chart.V)
        rows, columns = [*range(n), *(n + i for i in outputs)], [*range(q), *(q + j for j in inputs)]
        steps = known.steps[:, np.array(rows)[:, None], columns]
        return Uncertainty(Chart(V, 0 * T[:, outputs]), np.pad(steps, [(0, 0), (0, 0), (0, len(outputs))]))

    return type(system)(
        parts.A,
        parts.B[:, inputs],
        parts.C[outputs],
        parts.D[outputs][:, inputs],
        dt=parts.dt,
        delay=parts.delay[inputs],
        uncertainty=Lazy(lambda: sliced(pending.get())) if pending else None,
    )
