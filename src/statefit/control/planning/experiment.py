"""A model's responses over the length of a test, in the forms that the search for the best test needs."""

from __future__ import annotations

import numpy as np

from statefit.basics.arrays import Array
from statefit.control.planning.information import Convolution, PlanInformation, distinct, error_weights
from statefit.control.planning.search import Room
from statefit.control.planning.unknowns import ErrorDirections
from statefit.model.hidden import channel_scales
from statefit.model.model import Model
from statefit.model.responses.steady import steady
from statefit.numerics.response import markov


class Experiment:
    """Responses have time as their last axis. A test's inputs are in `half_ranges` of those that are `moved`.

    Where a method takes a `stride`, the inputs are held for that many samples, which then count as one.
    """

    def __init__(
        self,
        model: Model,
        unknowns: ErrorDirections,
        moved: Array,
        half_ranges: Array,
        gain: Array,
        rows: int,
        length: int,
    ) -> None:
        """`gain` is the size of each pair's response. `length` runs on after the `rows`, until all has settled."""
        self._model, self._known, self._moved, self._half_ranges = model, unknowns.known, moved, half_ranges[:, None]
        self._rows, self._response, self._pulses = (
            rows,
            model.markov(length).transpose(1, 2, 0),
            unknowns.pulses(length),
        )
        self.output_scales, per_input = channel_scales(gain)
        self._sizes = np.outer(self.output_scales, per_input)[:, :, None]

    def outputs(self, u: Array) -> Array:
        """What a test adds to the outputs, as (time, outputs)."""
        return Convolution(self._response[:, self._moved, : self._rows] * self._half_ranges, self._rows)(u).T

    def basis(self, inputs: Array) -> tuple[Array, Array]:
        """Combinations of the unknowns that these inputs' responses tell apart, and their covariance now."""
        return distinct((self._pulses[..., : self._rows] / self._sizes)[:, :, inputs])

    def weights(self, basis: Array, memory: float) -> Array:
        """See `error_weights`."""
        response, pulses = (
            (x[..., : self._rows] / self._sizes)[..., self._moved, :] for x in (self._response, self._pulses)
        )
        return error_weights(response, np.tensordot(basis, pulses, 1), memory)

    def information(self, basis: Array, prior: Array, noise: Array, coloured: bool, stride: int) -> PlanInformation:
        """`noise` is the innovations' covariance. Unless it is `coloured` as the model says, the noise is white."""
        model, m, rows = self._model, len(noise), -(-self._rows // stride) * stride
        pulses = self._pulses[:, :, self._moved, :rows] * self._half_ranges
        # A fit must also find each output's level, and its slope if it integrates.
        levels, integrates = np.eye(m)[:, :, None] * np.ones(rows), steady(model).integrations.any(axis=1)
        nuisance = np.concatenate([levels, levels[integrates].cumsum(axis=-1)])
        signals = np.concatenate([pulses.swapaxes(1, 2).reshape(-1, m, rows), nuisance])
        parts, K = model._joined, model.innovations[0]
        if coloured and K.any():
            whiten = Convolution(markov(parts.A - K @ parts.C, K, -parts.C, np.eye(m), rows).transpose(1, 2, 0), rows)
            signals = np.array([whiten(signal) for signal in signals])
        signals = np.linalg.inv(np.linalg.cholesky(noise)) @ signals
        pulses, nuisance = np.split(signals, [-len(nuisance)])
        pulses = _held(pulses.reshape(len(self._pulses), -1, m, rows).swapaxes(1, 2), stride)
        pulses, nuisance = (_in_blocks(x, stride).sum(axis=-1) / np.sqrt(stride) for x in (pulses, nuisance))
        return PlanInformation(pulses, basis, nuisance, prior)

    def room(self, below: Array, above: Array, stride: int) -> Room | None:
        """For the room on each side of the outputs' course, as (time, outputs); None if it is all infinite."""
        limited = np.flatnonzero(np.isfinite(below[0]) | np.isfinite(above[0]))
        if not len(limited):
            return None
        sides = np.array([below.T[limited], above.T[limited]])
        ranges = 2 * np.where(np.isfinite(sides), sides, 0).max(axis=(0, 2))[:, None] + 1e-300

        def scaled(pulses: Array) -> Array:
            chosen = pulses[..., limited, :, :][..., self._moved, :] * self._half_ranges / ranges[:, None]
            return _in_blocks(_held(chosen, stride), stride)[..., -1]

        deviations = None
        if self._known:  # of the model's numbers, and of its form
            length = self._response.shape[-1]
            rivals = [
                np.sqrt(w) * (rival.markov(length).transpose(1, 2, 0) - self._response)
                for w, rival in self._model.rivals
            ]
            deviations = scaled(np.array([*self._pulses, *rivals]))
        below, above = _in_blocks(sides / ranges, stride).min(axis=-1)
        return Room(scaled(self._response), deviations, below, above, -(-self._rows // stride))


def _held(pulses: Array, stride: int) -> Array:
    """The response to an input that lasts for `stride` samples."""
    if stride == 1:
        return pulses
    steps = pulses.cumsum(axis=-1)
    return steps - np.concatenate([np.zeros_like(steps[..., :stride]), steps[..., :-stride]], axis=-1)


def _in_blocks(signals: Array, stride: int) -> Array:
    return signals.reshape(*signals.shape[:-1], -1, stride)
