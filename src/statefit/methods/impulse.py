"""What the methods that go by way of the impulse response have in common."""

from __future__ import annotations

import numpy as np

from statefit.basics.arrays import Array
from statefit.basics.errors import DataError
from statefit.data.info import Note
from statefit.data.record import Record
from statefit.methods.lagged import Lagged
from statefit.numerics import response
from statefit.numerics.realisation import Realisation, ho_kalman, least_horizon
from statefit.starts.plant import Estimate
from statefit.structures.statespace.order import rank_orders
from statefit.structures.statespace.problem import Problem


def require_inputs(record: Record, method: str) -> None:
    if record.inputs == 0:
        raise DataError(
            f"Method {method!r} learns from the response to an input, and there is no input that varies. "
            "Give one, or use method='auto', which needs none on real data."
        )


def order_within(problem: Problem, horizon: int | None) -> int:
    """The given order, or else the best of those that a given horizon has room for."""
    if problem.given_order or not horizon:
        return problem.order
    most = horizon * min(problem.record.outputs, problem.record.inputs)
    return problem.order if problem.order <= most else rank_orders(problem.study, problem.freedom, most).plant.order


def checked_horizon(given: int | None, order: int, record: Record, span: int = 3) -> int:
    """The given horizon if it has room for `order` states; by default the least that has, plus up to ten.

    The method's windows are `span` horizons long.
    """
    least = least_horizon(order, record.outputs, record.inputs)
    if given is not None and given < least:
        raise ValueError(f"Order {order} needs a horizon of at least {least}, not {given}. Raise the horizon.")
    # Spare rows average the noise down, but many channels, or few whole windows, cannot afford them.
    width = record.z.shape[1]
    affordable = min(len(record) // (16 * width), typical_length(record) // (2 * span) - least)
    return given or least + int(np.clip(affordable, 0, np.clip(80 // width, 2, 10)))


def typical_length(record: Record) -> int:
    """The mean length of the stretch, free of gaps and breaks, that a sample lies in."""
    lengths = record.stretch_lengths()
    return int(lengths @ lengths // max(lengths.sum(), 1))


def whitener(residual: Array, signal: Array) -> Array:
    """W such that the rows of `residual` W are white. Exact outputs are scaled by their `signal` instead."""
    floor = np.diag(1e-9 * np.linalg.norm(signal, axis=0) + 1e-150)
    return np.linalg.inv(np.linalg.qr(np.vstack([residual, floor]), mode="r"))


def realise(table: Lagged, markov: Array, residual: Array, order: int, notes: tuple[Note, ...] = ()) -> Estimate:
    """Ho-Kalman, with each direction of the outputs weighted by how quiet the `residual` is in it."""
    W = whitener(residual, np.hstack(list(markov)).T).T
    A, B, C, _ = ho_kalman(W @ markov, order)
    found = Realisation(A, B, np.linalg.solve(W, C), markov[0])
    return Estimate(*found, notes=notes or _misfit_note(table, markov, found, residual))


def _misfit_note(table: Lagged, markov: Array, found: Realisation, residual: Array) -> tuple[Note, ...]:
    """Ho-Kalman counts all frequencies alike. Warn if that loses much of what the inputs caused."""
    lags = [lag for lag in table.u_lags if lag < len(markov)]
    u = table.R[1:, table.inputs].reshape(table.width - 1, len(table.u_lags), -1)[:, : len(lags), : markov.shape[2]]
    with np.errstate(over="ignore", invalid="ignore"):
        error = markov - response.markov(*found, len(markov))
        caused, lost = (np.linalg.norm(np.tensordot(u, X[lags], ((1, 2), (0, 2))), axis=0) for X in (markov, error))
    chance = 3 * np.linalg.norm(residual, axis=0) * np.sqrt(u[0].size / len(table.rows))
    if (lost <= 0.3 * caused + chance).all():
        return ()
    message = (
        f"The model of order {len(found.A)} misses much of the measured impulse response: the order is too "
        "low, or the inputs are too far from white for this method. Use method='auto', or raise the order."
    )
    return (Note("lack-of-fit", message, misleading=True),)


def memory(problem: Problem) -> float:
    """The time constant, in samples, of the subspace fit's slowest pole. Infinite if that does not decay."""
    radius = response.spectral_radius(problem.start().A)
    return -1 / np.log(max(radius, 1e-3)) if radius < 1 else np.inf


def drifts(problem: Problem) -> bool:
    """Whether the record is too short to show that the slowest pole decays at all."""
    return memory(problem) > len(problem.record) / 20


def drift_note(problem: Problem, method: str, reach: float) -> tuple[Note, ...]:
    """A warning if the plant's time constant is beyond `reach`, the longest that the method can follow."""
    if reach == np.inf or (slowest := memory(problem)) <= reach:
        return ()
    if drifts(problem):
        cause = "The outputs drift or ring on without settling"
    else:
        cause = f"The plant takes about {slowest:.0f} samples to forget"
    message = (
        f"{cause}, but method {method!r} suits only stable plants that forget within {reach:.0f} samples. "
        "Use method='auto' or method='moments'."
    )
    return (Note("drift", message, misleading=True),)
