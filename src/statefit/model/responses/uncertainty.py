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
from statefit.data.info import Info, Lazy
from statefit.model.chart import Chart, Uncertainty
from statefit.model.process.realisation import realised
from statefit.model.process.steps import Z95 as Z95
from statefit.model.process.steps import transfer_std
from statefit.model.process.transfer import pairs
from statefit.model.responses.rivals import widened
from statefit.model.system import System
from statefit.numerics import response

S = TypeVar("S", bound=System)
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
    steps = known.steps[:, :, : len(known.chart.V) + len(system.taps.lags)]
    return known.chart.V, np.ascontiguousarray(steps[steps.any(axis=(1, 2))].swapaxes(0, 1))


def response_std(system: System, count: int, cumulative: bool) -> Array:
    """Standard errors of the impulse response, or of its running sum, as (count, outputs, inputs)."""
    value = System.step if cumulative else System.markov
    own = value(system, count) if system.rivals else 0.0
    way = _process_std if system.transfers and system.parts.uncertainty else _chart_std
    std = way(system, whole_number("count", count, 0), cumulative)
    return widened(std, system, lambda rival: value(rival, count) - own)


def _process_std(system: System, count: int, cumulative: bool) -> Array:
    std = np.zeros((count, *system.D.shape))
    for i, j, transfer in pairs(system.transfers or ()):
        std[:, i, j] = transfer_std(transfer.stretched(1 / (system.dt or 1.0)), count, cumulative)
    return std


def _chart_std(system: System, count: int, cumulative: bool) -> Array:
    V, steps = _plant_steps(system)
    A, B, C = system.parts.A, system.parts.B, system.parts.C
    (m, n), taps, p, directions = C.shape, B.shape[1], len(system.inputs), steps.shape[1]
    signals = response.markov(A, B, np.vstack([V, np.zeros((taps, n))]), np.eye(len(V) + taps, taps, -len(V)), count)
    signals = system.taps.gathered(signals)
    stacked, flat = np.vstack([A, C]), steps.reshape(-1, len(V) + taps)
    change, std = np.zeros((n + m, directions * p)), np.empty((count, m, p))
    for k, signal in enumerate(signals.cumsum(axis=0) if cumulative else signals):
        change = stacked @ change[:n] + (flat @ signal).reshape(change.shape)
        outputs = change[n:].reshape(m, directions, p)
        std[k] = np.sqrt(np.einsum("idj,idj->ij", outputs, outputs.conj()).real)
    return std


def transfer_changes(system: System, z: Array, lateness: Array) -> Iterator[Array]:
    """The change of the transfer function, in blocks of points shaped (point, outputs, direction, inputs).

    `lateness` is the factor for each tap's dead time, (point, taps).
    """
    V, steps = _plant_steps(system)
    A, B, C = system.parts.A, system.parts.B, system.parts.C
    (m, n), taps, p, directions = C.shape, B.shape[1], len(system.inputs), steps.shape[1]
    size = max(_CELLS // max((n + m) * directions * p, n * n, 1), 1)
    for start in range(0, len(z), size):
        R = np.linalg.inv(z[start : start + size, None, None] * np.eye(n) - A)
        right = np.concatenate([V @ R @ B, np.broadcast_to(np.eye(taps), (len(R), taps, taps))], axis=1)
        right = system.taps.summed(right * lateness[start : start + size, None])
        pushed = product(steps.reshape(-1, len(V) + taps), right).reshape(len(R), n + m, directions * p)
        yield (C @ R @ pushed[:, :n] + pushed[:, n:]).reshape(len(R), m, directions, p)


def _frequency_std(system: System, hertz: Any, gains: Array) -> Array:
    """Standard errors along the response `gains` and across it, as (2, frequency, outputs, inputs)."""
    z = np.exp(2j * np.pi * np.atleast_1d(np.asarray(hertz, float)) * (system.dt or 1.0))
    std, rows = np.full((2, *gains.shape), np.inf), np.flatnonzero(np.isfinite(gains).all(axis=(1, 2)))
    for change in transfer_changes(system, z[rows], z[rows, None] ** -system.taps.lags.astype(float)):
        block, rows = rows[: len(change)], rows[len(change) :]
        change = change * np.exp(-1j * np.angle(gains[block, :, None]))
        std[:, block] = [np.sqrt(np.einsum("fidj,fidj->fij", x, x)) for x in (change.real, change.imag)]
    if system.info.bandwidths:
        unseen = abs(np.angle(z))[:, None, None] > 2 * np.pi * np.array(system.info.bandwidths)
        std = np.where(unseen, np.hypot(std, abs(gains) / np.sqrt(2)), std)
    return std


def frequency_std(system: System, hertz: Any) -> Array:
    """The root mean square of the complex error in the frequency response."""
    gains = system.frequency_response(hertz)
    std = np.hypot(*_frequency_std(system, hertz, gains))
    return widened(std, system, lambda rival: rival.frequency_response(hertz) - gains)


def tap_effects(system: System) -> Array:
    """How much each tap does to each output, (outputs, taps): zero where it does nothing."""
    parts = system.parts
    A = parts.A / max(abs(system.poles).max(initial=0), 1)
    return np.linalg.norm(response.markov(A, parts.B, parts.C, parts.D, system.order + 1), axis=0)


def pair_lags(system: System) -> Array:
    """Each pair's dead time in whole samples, (outputs, inputs): the lag of the tap that does most for it."""
    sources, lags, delay = system.taps
    if system.parts.taps is None:
        return np.broadcast_to(delay, system.D.shape)
    effect = tap_effects(system)
    return np.column_stack([lags[np.where(sources == j, effect, -1).argmax(axis=1)] for j in range(len(delay))])


def bode(system: System, hertz: Any) -> Bode:
    """Gain and phase. The dead time's phase is added after unwrapping, so a coarse grid loses no turn."""
    gains = system.frequency_response(hertz)
    lag = 2 * np.pi * np.reshape(hertz, (-1, 1, 1)) * (system.dt or 1.0) * pair_lags(system)
    along, across = _frequency_std(system, hertz, gains) if system.parts.uncertainty else [gains.real * np.nan] * 2
    with np.errstate(divide="ignore", invalid="ignore"):
        turn = across / abs(gains)
        phase = np.unwrap(np.angle(np.where(np.isfinite(gains), gains * np.exp(1j * lag), gains)), axis=0) - lag
    along = widened(along, system, lambda rival: abs(rival.frequency_response(hertz)) - abs(gains))
    turn = widened(turn, system, lambda rival: np.angle(rival.frequency_response(hertz) * gains.conj()))
    return Bode(abs(gains), np.degrees(phase), along, np.degrees(turn))


def channels(system: S, outputs: list[int], inputs: list[int]) -> S:
    """The response between some channels, with its standard errors, which then cost less. It has no noise."""
    parts, n, pending = system.parts, system.order, system.parts.uncertainty
    rivals = parts.rivals and Lazy(lambda: [(w, channels(rival, outputs, inputs)) for w, rival in system.rivals])
    # The number of samples decides what counts as an integrator.
    info = Info(
        samples=parts.info.samples, bandwidths=tuple(parts.info.bandwidths[j] for j in inputs if parts.info.bandwidths)
    )
    if parts.transfers:
        transfers = [[parts.transfers[i][j] for j in inputs] for i in outputs]
        arguments = realised(transfers, parts.dt)
        if pending and not arguments["uncertainty"]:  # none of these pairs has an effect
            width = len(arguments["A"]) + len(outputs), len(arguments["taps"]) + len(outputs)
            chart = Chart(np.zeros((0, len(arguments["A"]))), np.zeros((0, len(outputs))))
            arguments["uncertainty"] = Lazy.of(Uncertainty(chart, np.zeros((0, *width))))
        return type(system)(**arguments, dt=parts.dt, rivals=rivals, info=info)
    sources, lags, _ = system.taps
    kept = [(place, k) for place, j in enumerate(inputs) for k in np.flatnonzero(sources == j)]
    taps = [k for _, k in kept]

    def sliced(known: Uncertainty) -> Uncertainty:
        V, T, q = known.chart.V, known.chart.T, len(known.chart.V)
        rows, columns = [*range(n), *(n + i for i in outputs)], [*range(q), *(q + k for k in taps)]
        steps = known.steps[:, np.array(rows)[:, None], columns]
        return Uncertainty(Chart(V, 0 * T[:, outputs]), np.pad(steps, [(0, 0), (0, 0), (0, len(outputs))]))

    return type(system)(
        parts.A,
        parts.B[:, taps],
        parts.C[outputs],
        parts.D[outputs][:, taps],
        dt=parts.dt,
        info=info,
        taps=[(place, lags[k]) for place, k in kept],
        uncertainty=Lazy(lambda: sliced(pending.get())) if pending else None,
        rivals=rivals,
    )
