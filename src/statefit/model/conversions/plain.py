"""Any model in the free state-space form, which has one dead time for each input and no states set apart."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from statefit.basics.errors import DataError
from statefit.data.data import places
from statefit.data.options import MAX_ORDER
from statefit.model.conversions.reduction import reduce
from statefit.model.records import SAME_RATE
from statefit.model.system import System

_CLOSE = 0.02  # of each pair's largest step response: an error that a refinement mends in its first steps
_MOST_LATE = 500  # samples of dead time to turn into states: their reduction then takes seconds


def plain(system: System) -> System:
    """The disturbances' states join the plant's, as do a few for dead time that an input's pairs do not share."""
    shared = system.taps.shortest()
    if (shared < system.delay).any():
        system = _with_shared_delay(system)
    elif system.parts.disturbance is None and system.parts.taps is None:
        return system
    whole = system.replace(delay=0)
    return _assembled(whole, whole.K).replace(delay=shared)


def check_start(start: System, outputs: int, inputs: int) -> None:
    if (outputs, inputs) != start.D.shape:
        raise DataError(
            f"The start has {len(start.outputs)} outputs and {len(start.inputs)} inputs, but the data has "
            f"{outputs} and {inputs}. Give a model of the same channels."
        )


def suited(start: System, outputs: Sequence[str], inputs: Sequence[str], dt: float | None) -> System:
    """A `plain` start for a record with these channels: in their order, where it has the same names."""
    check_start(start, len(outputs), len(inputs))
    if start.dt and dt and abs(dt / start.dt - 1) > SAME_RATE:
        raise DataError(
            f"The data is sampled every {dt:g} s and the start every {start.dt:g} s. Resample the data, or leave "
            "start out."
        )
    i, j = places(start.outputs, outputs), places(start.inputs, inputs)
    if i == sorted(i) and j == sorted(j):
        return start
    parts, (K, S) = start.parts, start.innovations
    turned = System(parts.A, parts.B[:, j], parts.C[i], parts.D[np.ix_(i, j)], drift=parts.drift, delay=parts.delay[j])
    turned = turned.replace(u0=parts.u0[j], y0=parts.y0[i])
    return turned.replace(K=K[:, i], innovation_covariance=S[np.ix_(i, i)]) if S.any() else turned


def _assembled(system: System, K: np.ndarray) -> System:
    """The whole matrices as given ones."""
    kept = {name: getattr(system, name) for name in ("dt", "u0", "y0", "drift", "outputs", "inputs")}
    if system.innovation_covariance.any():
        kept |= {"K": K, "innovation_covariance": system.innovation_covariance}
    return System(system.A, system.B, system.C, system.D, **kept)


def _with_shared_delay(system: System) -> System:
    """Without that dead time, and with the rest of it in about the fewest states that keep the step responses."""
    rest = system.delay - system.taps.shortest()
    if rest.sum() > _MOST_LATE:
        raise ValueError(
            f"The dead times of {system.inputs[rest.argmax()]!r} differ by {rest.max():,} samples between the start's "
            "outputs, and the free form has one for each input. Fit each output alone, or use structure=Process()."
        )
    late = system.without_disturbance().replace(delay=rest)
    exact = _assembled(late, late._padded(system.innovations[0][: system.order], 0))
    exact = exact.replace(disturbance=system.disturbance)
    steps = exact.step(4 * int(rest.max()) + 1000)
    sizes = abs(steps).max(axis=0)
    sizes = np.where(sizes > 0, sizes, np.inf)
    most, more = min(exact.order, max(MAX_ORDER - len(system._joined.A), 0) + system.order), 1
    while True:
        small = reduce(exact, min(system.order + more, most), False)
        if system.order + more >= most or (abs(small.step(len(steps)) - steps) <= _CLOSE * sizes).all():
            return small
        more += 1 + more // 3
