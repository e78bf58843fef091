"""The plant as a matrix: how its loops interact, which input suits which output, and its step coefficients."""

from __future__ import annotations

import csv
import io

import numpy as np

from statefit.basics.arrays import Array
from statefit.basics.document import PathLike
from statefit.basics.errors import whole_number
from statefit.basics.files import atomic_write
from statefit.model.hidden import channel_scales
from statefit.model.responses.steady import steady
from statefit.model.system import System

_SLOW = 1e-9  # radians per sample, at which an integrator's gain stands in for its limit
_SINGULAR = 1e12  # the scaled condition number past which an inverse is all rounding


def _gains(system: System, hertz: float) -> Array:
    """The response at one frequency. At 0 an integrator's is huge but finite, since only ratios of gains matter."""
    if not system.inputs:
        raise ValueError("The model has no inputs, so it has no gains.")
    if hertz:
        return system.frequency_response(float(hertz))[0]
    found = steady(system)
    return found.rate / _SLOW**found.integrations


def scaled_condition(system: System, hertz: float = 0.0) -> float:
    """The greatest gain over the least, among all directions, in units that give each row and column the same size."""
    gains = _gains(system, hertz)
    if not np.isfinite(gains).all():
        return np.inf
    rows, columns = channel_scales(abs(gains))
    strengths = np.linalg.svd(gains / rows[:, None] / columns, compute_uv=False)
    return float(strengths[0] / strengths[-1]) if strengths[-1] * _SINGULAR > strengths[0] else np.inf


def rga(system: System, hertz: float) -> Array:
    """G times the transpose of its inverse, entry by entry (Bristol, 1966). See `Model.rga`."""
    if scaled_condition(system, hertz) == np.inf:
        raise ValueError(
            "The gains have no inverse, so there is no relative gain array: some output cannot be moved apart from "
            "the others, or some input does what the others do. Leave that channel out, or give another frequency."
        )
    gains = _gains(system, hertz)
    # The units of the side with fewer channels change nothing, so those are chosen to keep the rounding small.
    (rows, columns), (m, p) = channel_scales(abs(gains)), gains.shape
    gains = gains / (rows[:, None] if m <= p else 1) / (columns if p <= m else 1)
    return gains * np.linalg.pinv(gains, 0).T


def pairing(relative: Array) -> list[tuple[int, int]]:
    """(output, input) for each loop, with positive relative gains as near to 1 as they can be; or none."""
    from scipy.optimize import linear_sum_assignment

    with np.errstate(divide="ignore"):
        distance = abs(np.log(relative.clip(0)))
    try:
        return list(zip(*(places.tolist() for places in linear_sum_assignment(distance)), strict=True))
    except ValueError:  # every pairing has a loop whose gain the others turn round
        return []


def steps_csv(system: System, count: int) -> bytes:
    """See `Model.save_steps`. Titles begin with a word of ours, so a spreadsheet takes none for a formula."""
    if not system.inputs or system.is_complex:
        raise ValueError("Step coefficients need a real model that has inputs.")
    steps = system.step(whole_number("count", count)).reshape(count, -1)
    titles = [f"step of {output} from {input}" for output in system.outputs for input in system.inputs]
    text = io.StringIO()
    csv.writer(text, lineterminator="\n").writerow(["time (s)" if system.dt else "sample", *titles])
    np.savetxt(text, np.column_stack([np.arange(count) * (system.dt or 1), steps]), "%.10g", ",")
    # Excel needs the byte-order mark to see that anything beyond ASCII is UTF-8.
    return text.getvalue().encode("utf-8" if text.getvalue().isascii() else "utf-8-sig", "replace")


def save_steps(system: System, path: PathLike, count: int) -> None:
    content = steps_csv(system, count)
    with atomic_write(path) as file:
        file.write(content)
