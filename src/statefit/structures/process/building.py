"""From each output's fit to a Model in the user's units."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
import scipy.linalg as sla

from statefit.basics.arrays import Array
from statefit.engine.finishing import error_covariance, final_level, lasting_noise, with_event_states
from statefit.engine.fit import Fit
from statefit.engine.spread import Spread
from statefit.engine.term import States
from statefit.engine.terms.initial_state import InitialState
from statefit.engine.terms.load import Load
from statefit.model.disturbance import Disturbance
from statefit.model.model import Model, process_model
from statefit.model.process.realisation import layout
from statefit.model.process.transfer import Transfer
from statefit.sources.source import Evidence


def model_of(fits: list[Fit], evidence: Evidence, spreads: Sequence[Spread] | None = None, **keywords: Any) -> Model:
    """`fits` has an entry for each of the record's outputs. Without their `spreads` the model has no error bars."""
    channels, data = evidence.channels, evidence.data
    p, live, step = channels.inputs, channels.live_inputs, data.dt or 1.0
    lift = channels.lift[p:, len(live) :]
    table: list[list[Transfer | None]] = [[None] * p for _ in data.outputs]
    for i, fit in enumerate(fits):
        for j, transfer in transfers_of(fit, spreads[i] if spreads else None):
            for output in np.flatnonzero(lift[:, i]):
                table[output][live[j]] = transfer.scaled(lift[output, i] / channels.scale[live[j]]).stretched(step)
    u, y, ramp = _operating_point(fits, evidence)
    u0, y0 = channels.restored(u, y)
    disturbance, S, levels = _disturbance(fits, lift)
    ramp = lift @ ramp / step
    _, integrators, order = layout(table, ramp)
    K = np.zeros((order, len(lift)))
    K[list(integrators.values())] = levels[list(integrators)]
    names = {key: getattr(data, key) for key in ("dt", "outputs", "inputs", "units")}
    noise: dict[str, Any] = {"disturbance": disturbance, "K": K, "innovation_covariance": S}
    return process_model(table, u0=u0, y0=y0, ramp=ramp, **names, **noise, **keywords)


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


def slope_at_zero_input(fit: Fit) -> float:
    """The rate at which the output's integrators would move at the end of the record, if all inputs were zero."""
    hypothesis, slope = fit.hypothesis, 0.0
    for number, path in enumerate(hypothesis.paths):
        if path.integrates:
            # Its columns count the input from its first value. A start in motion and each load are a step of -1.
            steps = [fit.weights_of(load) for load in hypothesis.all(Load) if load.input == path.input]
            steps += [fit.weights[-1, fit.places_of(start)[number]] for start in hypothesis.all(InitialState)]
            first = fit.record.u[path.input, fit.record.edges[-2]]
            slope -= path.numerator(fit.weights_of(path))[0] * first + sum(path.numerator(step)[0] for step in steps)
    return slope


def _operating_point(fits: list[Fit], evidence: Evidence) -> tuple[Array, Array, Array]:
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
    y = np.where(rates.any(axis=1), usual[p:], [final_level(fit) for fit in fits] + gains @ u)
    return u, y, ramp


def _disturbance(fits: list[Fit], lift: Array) -> tuple[Disturbance | None, Array, Array]:
    """The states of the noise and the events, and the innovations' covariance, for the outputs `lift @ y`.

    An integrator's level and a wandering one are the same state. So last comes each output's gain into that.
    """
    lasting = [lasting_noise(fit) for fit in fits]
    blocks, outputs, gains, levels = [], [], [], np.zeros((len(lift), len(lift)))
    for i, fit in enumerate(fits):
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


def _without_level(states: States) -> tuple[States, float]:
    """The states of a noise that wanders, less its random walk; and the gain of that."""
    A, _, K = states
    still = sla.null_space(A - np.eye(len(A)), 1e-9)[:, -1]
    walk, rest = still * K.sum() / still.sum(), sla.null_space(np.ones((1, len(A))))
    return States(rest.T @ A @ rest, rest[0], rest.T @ (K - walk)), float(walk[0])
