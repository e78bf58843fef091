"""Projected stochastic gradient descent on the simulation error (Hardt, Ma and Recht, 2018)."""

from __future__ import annotations

from dataclasses import dataclass
from numbers import Real
from typing import ClassVar, NamedTuple

import numpy as np

from statefit.basics.arrays import Array
from statefit.basics.errors import DataError, whole_number
from statefit.data.options import Traits
from statefit.data.record import Record
from statefit.methods.impulse import drift_note, drifts, memory, require_inputs, typical_length
from statefit.methods.method import Method
from statefit.model.model import Model
from statefit.numerics.realisation import canonical
from statefit.starts.plant import Estimate
from statefit.structures.statespace.problem import Problem
from statefit.summary.windows import whole_windows

_MOST_EXTRA = 100
_LADDER = 3.0 ** -np.arange(5)  # the step sizes tried
_PIECE = 8  # samples in a piece, for each state


class Descent(NamedTuple):
    """The last iterate, as `canonical` takes it, and each step's loss for signals of unit variance."""

    a: Array
    numerator: Array
    losses: Array


@dataclass(frozen=True)
class SGD(Method):
    """Gradient descent in controllable canonical form. For strictly stable plants in open loop.

    All inputs and outputs share one characteristic polynomial. Each step simulates eight pieces of the
    record from rest, and scores the last three quarters of each.

    extra: states beyond the order, which make most stable plants acquiescent; they are removed at the end.
        By default, three of the plant's time constants.
    projection: keep the polynomial in B_alpha, and so the model stable.
    alpha: the bound on the poles. By default exp(-1 / states).
    clip: the largest length of a gradient, or None for no limit. Signals have unit variance.
    step: the first step size; it falls in a line to 0. By default the best of several in short trials.
    steps: by default enough for about twenty passes over the record, and at least 1500.
    """

    name: ClassVar[str] = "sgd"
    traits: ClassVar[Traits] = Traits(open_loop_only=True)
    extra: int | None = None
    projection: bool = True
    alpha: float | None = None
    clip: float | None = 1.0
    step: float | None = None
    steps: int | None = None
    seed: int = 0

    def __post_init__(self) -> None:
        for name, least in (("extra", 0), ("steps", 1), ("seed", 0)):
            if getattr(self, name) is not None:
                whole_number(name, getattr(self, name), least)
        for name, most in (("alpha", 1), ("clip", np.inf), ("step", np.inf)):
            value = getattr(self, name)
            if value is not None and not (isinstance(value, Real) and 0 < float(value) < most):
                raise ValueError(f"{name} must lie between 0 and {most}, or be None, not {value!r}.")

    def estimate(self, problem: Problem) -> Estimate:
        record, order = problem.record, problem.order
        require_inputs(record, self.name)
        afforded = min(typical_length(record) // 2, len(record) // (4 * record.inputs))
        room = np.clip(afforded - order, 0, _MOST_EXTRA)
        extra = int(min(max(3 * memory(problem), 4), room)) if self.extra is None else self.extra
        notes = drift_note(problem, self.name, (order + extra) * _PIECE / 4)
        if notes and drifts(problem):
            raise DataError(notes[0].message)
        a, numerator, losses = self.descend(record, order + extra, problem.feedthrough)
        if not np.isfinite(losses).all() or abs(np.roots(np.append(1, a))).max() >= 1:
            raise DataError(
                "Gradient descent left the stable systems. Keep projection on, or lower the step; if the "
                "outputs drift, use method='auto' or method='moments'."
            )
        history = tuple(float(part.mean()) for part in np.array_split(losses, min(len(losses), 100)))
        model = Model(*canonical(a, numerator)).reduce(order)
        return Estimate(model.A, model.B, model.C, model.D, history=history, notes=notes)

    def descend(self, record: Record, states: int, feedthrough: bool = True) -> Descent:
        """Run from zero with this many states. After a blow-up the losses are infinite."""
        from statefit.numerics.kernels.backward import BATCH
        from statefit.theory import Acquiescent  # loads scipy.optimize, which other methods do without

        length = min(_PIECE * states, max(typical_length(record), 2 * states))
        starts = np.flatnonzero(whole_windows(record, length - 1))
        if not len(starts):
            raise DataError(
                f"With {states} states, method 'sgd' needs {length} samples in a row with no gap or break. "
                "Record more, lower the order or the extra states, or use method='auto'."
            )
        steps = self.steps or max(1500, 3 * len(record) // length)
        scale = np.nanstd(record.z, axis=0)
        z, units = record.z / scale, scale[record.inputs :, None] / scale[: record.inputs]
        region = Acquiescent(self.alpha or np.exp(-1 / states))

        def run(step: float, count: int) -> Descent:
            rng = np.random.default_rng(self.seed)
            shapes = (states,), (states + 1, record.outputs, record.inputs), (record.outputs,)
            sizes = np.cumsum([np.prod(shape) for shape in shapes])
            theta, losses = np.zeros(sizes[-1]), np.full(count, np.inf)
            a, numerator, offset = map(np.reshape, np.split(theta, sizes[:-1]), shapes)
            for k in range(count):
                pieces = z[starts[rng.integers(len(starts), size=BATCH)] + np.arange(length)[:, None]]
                loss, *slopes = gradient(a, numerator, offset, pieces)
                slopes[1][0] *= feedthrough
                slope = np.concatenate(slopes, axis=None)
                if not np.isfinite(size := np.linalg.norm(slope)):
                    break
                theta -= step * (1 - k / count) * slope / max(1, size / (self.clip or np.inf))
                losses[k] = loss
                if self.projection:
                    a[:] = region.project(a)
            return Descent(a, numerator * units, losses)

        with np.errstate(over="ignore", invalid="ignore"):
            step = self.step or min(_LADDER, key=lambda step: run(step, 60).losses[20:].mean())
            return run(step, steps)


def gradient(a: Array, numerator: Array, offset: Array, pieces: Array) -> tuple[float, Array, Array, Array]:
    """The mean square error after the first quarter of the pieces, and its gradient in the three parameters.

    `pieces` is (time, BATCH, inputs + outputs); `offset` is added to the model's outputs.
    """
    from statefit.numerics.kernels.backward import backpropagate

    signals, skip = pieces.reshape(-1, pieces.shape[2]).T.copy(), len(pieces) // 4
    u, errors = signals[: -len(offset)], offset[:, None] - signals[-len(offset) :]
    da, dN = np.zeros_like(a), np.zeros_like(numerator)
    backpropagate(a, numerator, u, errors, skip, da, dN)
    weight = 1 / ((len(pieces) - skip) * pieces.shape[1])
    return weight * np.vdot(errors, errors), 2 * weight * da, 2 * weight * dN, 2 * weight * errors.sum(axis=1)
