"""The numbers that a fit must find, how each changes the model's response, and how well they are known so far."""

from __future__ import annotations

import numpy as np
import scipy.linalg as sla

from statefit.basics.arrays import Array
from statefit.data.info import Lazy
from statefit.model.chart import Chart, Uncertainty
from statefit.model.model import Model
from statefit.model.process.realisation import realised
from statefit.model.process.transfer import Transfer, pairs
from statefit.model.responses.uncertainty import transfer_changes, uncertainty_of

_ALIASED = 1e-10  # how much of a response may wrap round in its inverse transform


class ErrorDirections:
    """Directions in which the model may be wrong.

    For a fitted model they are those of its error bars, and each is now known to a standard deviation of 1. For one
    that was built by hand they are all the numbers of its form, and nothing is known of them.

    known: whether the model has error bars of its own.
    """

    def __init__(self, model: Model) -> None:
        self.known = model.parts.uncertainty is not None
        self._model = model.replace(rivals=None) if self.known else _with_free_numbers(model)
        self._uncertainty = uncertainty_of(self._model)
        plant = self._uncertainty.steps[:, :, : len(self._uncertainty.chart.V) + len(model.taps.lags)]
        self._of_plant = np.flatnonzero(plant.any(axis=(1, 2)))  # the others move only the noise
        self.count = len(self._of_plant)

    def pulses(self, length: int) -> Array:
        """The change of the impulse response along each direction, as (direction, outputs, inputs, time).

        It comes from the transfer function's change on a circle outside the unit circle, where integrators are finite.
        """
        radius = _ALIASED ** (-0.5 / length) * max(abs(self._model.poles).max(initial=0), 1)
        z = radius * np.exp(1j * np.linspace(0, np.pi, length + 1))
        changes = np.concatenate(list(transfer_changes(self._model, z, z[:, None] ** -(1.0 * self._model.taps.lags))))
        return np.fft.irfft(changes.transpose(2, 1, 3, 0))[..., :length] * radius ** np.arange(length)

    def narrowed(self, root: Array, innovation_covariance: Array) -> Model:
        """The model with other error bars: the directions' error is the rows of `root` times unit normal numbers."""
        model = self._model
        spread = root @ np.eye(len(self._uncertainty.steps))[self._of_plant]
        noise = {"innovation_covariance": innovation_covariance}
        if not model.transfers:
            steps = np.tensordot(spread, self._uncertainty.steps, 1)
            return model.replace(uncertainty=Lazy.of(Uncertainty(self._uncertainty.chart, steps)), **noise)
        table, first = [], 0
        for row in model.transfers:  # each output has directions of its own
            count = max((len(each.spread) for each in row if each and each.spread is not None), default=0)
            own, first = np.linalg.qr(spread[:, first : first + count]).R, first + count
            table.append([each and each.moved(each.parameters, _product(own, each.spread)) for each in row])
        return _with_transfers(model, table).replace(**noise)


def _product(left: Array, right: Array | None) -> Array | None:
    return None if right is None else left @ right


def _with_transfers(model: Model, table: list[list[Transfer | None]]) -> Model:
    """The same matrices, with the error bars of these transfers."""
    ramp = model.parts.C @ model.parts.drift / (model.dt or 1.0)
    return model.replace(transfers=table, uncertainty=realised(table, model.dt, ramp)["uncertainty"])


def _with_free_numbers(model: Model) -> Model:
    """With a direction for each gain, lag and dead time of a process model, or for each free entry of any other."""
    if model.transfers:
        table: list[list[Transfer | None]] = [list(row) for row in model.transfers]
        for row in table:
            present = [(j, each) for _, j, each in pairs([row])]
            edges = np.cumsum([0, *(len(each.parameters) for _, each in present)])
            for (j, each), first in zip(present, edges, strict=False):
                row[j] = each.moved(each.parameters, np.eye(edges[-1], len(each.parameters), -first))
        return _with_transfers(model, table)
    parts, (m, n), taps = model.parts, model.parts.C.shape, len(model.taps.lags)
    V = sla.orth(parts.C.T / (np.linalg.norm(parts.C, axis=1) + 1e-300)).T
    free = np.zeros((n + m, len(V) + taps + m), bool)
    free[:, : len(V)], free[:n, len(V) : -m], free[n:, len(V) : -m] = True, True, parts.D != 0
    steps = np.zeros((free.sum(), *free.shape))
    steps[:, free] = np.eye(free.sum())
    return model.replace(uncertainty=Lazy.of(Uncertainty(Chart(V, np.zeros((len(V), m))), steps)))
