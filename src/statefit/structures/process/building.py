"""From each output's fit to a Model in the user's units."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
import scipy.linalg as sla

from statefit.basics.arrays import Array
from statefit.engine.finishing import error_covariance, lasting_noise, level_of, slope_at_zero_input, with_event_states
from statefit.engine.fit import Fit
from statefit.engine.spread import Spread
from statefit.engine.term import DisturbanceStates
from statefit.model.disturbance import Disturbance
from statefit.model.model import Model, process_model
from statefit.model.process.realisation import layout
from statefit.model.process.transfer import Transfer
from statefit.sources.source import Evidence


def model_of(
    fits: list[Fit],
    evidence: Evidence,
    spreads: Sequence[Spread] | None = None,
    origins: list[Fit] | None = None,
    is_true: bool = True,
) -> Model:
    """`fits` has a linear fit for each of the record's outputs. Without their `spreads` there are no error bars.

    origins: the fits that hold the disturbances, where those in `fits` were straightened.
    is_true: whether those disturbances are what they seem.
    """
    channels, data, origins = evidence.channels, evidence.data, origins or fits
    p, live, step = channels.inputs, channels.live_inputs, data.dt or 1.0
    lift = channels.lift[p:, len(live) :]
    table: list[list[Transfer | None]] = [[None] * p for _ in data.outputs]
    for i, fit in enumerate(fits):
        for j, transfer in transfers_of(fit, spreads[i] if spreads else None):
            for output in np.flatnonzero(lift[:, i]):
                table[output][live[j]] = transfer.scaled(lift[output, i] / channels.scale[live[j]]).stretched(step)
    u, y, ramp = _operating_point(
        fits, evidence, [level_of(fit, is_true and fit is origin) for fit, origin in zip(fits, origins, strict=True)]
    )
    u0, y0 = channels.restored(u, y)
    disturbance, S, levels = _disturbance(fits, origins, lift, is_true)
    ramp = lift @ ramp / step
    _, integrators, order = layout(table, ramp)
    K = np.zeros((order, len(lift)))
    K[list(integrators.values())] = levels[list(integrators)]
    names = {key: getattr(data, key) for key in ("dt", "outputs", "inputs", "units")}
    noise: dict[str, Any] = {"disturbance": disturbance, "K": K, "innovation_covariance": S}
    return process_model(table, u0=u0, y0=y0, ramp=ramp, **names, **noise)


def transfers_of(fit: Fit, spread: Spread | None) -> Iterator[tuple[int, Transfer]]:
    """Each input with an effect and its transfer, in working units and samples."""

    def parameters(at: Fit) -> list[Array]:
        paths = at.hypothesis.paths
        return [np.r_[path.numerator(at.weights_of(path)), path.denominator[1:], path.dead] for path in paths]

    own = parameters(fit)
    errors = spread.of(lambda at: np.concatenate(parameters(at))) if spread and own else None
    first = 0
    for path, numbers in zip(fit.hypothesis.paths, own, strict=True):
        error = None if errors is None else errors[:, first : first + len(numbers)]
        first += len(numbers)
        yield path.input, Transfer(numbers[: path.zeros + 1], path.denominator, path.integrates, path.dead, error)


def _operating_point(fits: list[Fit], evidence: Evidence, levels: list[float]) -> tuple[Array, Array, Array]:
    """u0, y0 and the slopes there, in working units: at the usual inputs, or at the nearest that balance."""
    low, high, usual = evidence.channels.ranges
    p, m = len(usual) - len(fits), len(fits)
    gains, rates = np.zeros((m, p)), np.zeros((m, p))
    for i, fit in enumerate(fits):
        for path in fit.hypothesis.paths:
            (rates if path.integrates else gains)[i, path.input] = path.numerator(fit.weights_of(path))[0]
    slopes = np.array([slope_at_zero_input(fit) for fit in fits])
    u, span = usual[:p], (high - low)[:p]
    balanced = u - span * np.linalg.lstsq(rates * span, slopes + rates @ u)[0]
    if ((low[:p] - span <= balanced) & (balanced <= high[:p] + span)).all():
        u = balanced
    ramp = slopes + rates @ u
    ramp[abs(ramp) < 1e-10 * (abs(rates) @ span)] = 0
    y = np.where(rates.any(axis=1), usual[p:], levels + gains @ u)
    return u, y, ramp


def _disturbance(
    fits: list[Fit], origins: list[Fit], lift: Array, is_true: bool
) -> tuple[Disturbance | None, Array, Array]:
    """The states of the noise and the events, and the innovations' covariance, for the outputs `lift @ y`.

    An integrator's level and a wandering one are the same state. So last comes each output's gain into that.
    """
    lasting = [lasting_noise(fit, origin, is_true) for fit, origin in zip(fits, origins, strict=True)]
    blocks, outputs, gains, levels = [], [], [], np.zeros((len(lift), len(lift)))
    for i, fit in enumerate(origins):
        noise, seen, size = lasting[i].hypothesis.noise, np.linalg.pinv(lift[:, [i]])[0], abs(lift[:, i]).max()
        states = noise.states()
        if noise.wanders and fit.hypothesis.integrates:
            states, gain = _without_level(states)
            levels += gain * np.outer(lift[:, i], seen)
        A, C, K = with_event_states(states, fit, fit.hypothesis.events)
        blocks.append(A)
        outputs.append(np.outer(lift[:, i], C) / size)
        gains.append(np.outer(K, seen) * size)
    A = sla.block_diag(np.empty((0, 0)), *(block for block in blocks if len(block)))
    disturbance = Disturbance(A, np.hstack(outputs), np.vstack(gains)) if len(A) else None
    return disturbance, lift @ error_covariance(lasting) @ lift.T, levels


def _without_level(states: DisturbanceStates) -> tuple[DisturbanceStates, float]:
    """The states of a noise that wanders, less its random walk; and the gain of that."""
    A, _, K = states
    still = sla.null_space(A - np.eye(len(A)), 1e-9)[:, -1]
    walk, rest = still * K.sum() / still.sum(), sla.null_space(np.ones((1, len(A))))
    return DisturbanceStates(rest.T @ A @ rest, rest[0], rest.T @ (K - walk)), float(walk[0])
