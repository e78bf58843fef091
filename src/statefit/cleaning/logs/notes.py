"""What `fit` says about a routine log."""

from __future__ import annotations

from collections.abc import Mapping, Sequence

import numpy as np

from statefit.basics.arrays import Array, runs
from statefit.basics.tables import lasting, number
from statefit.cleaning.logs.compression import Compression
from statefit.cleaning.logs.foreign import Foreign
from statefit.cleaning.logs.valve import Stiction
from statefit.data.data import Data
from statefit.data.dates import stretch_in_words
from statefit.data.info import LoggedController, Note

_LISTED = 3  # stretches
_BACKLASH = 0.05  # of the band: a slip that is too small to speak of


def _listed(log: Data, stretches: Sequence[tuple[int, int]]) -> str:
    """The longest few, in the order of time."""
    longest = sorted(sorted(stretches, key=lambda rows: rows[0] - rows[1])[:_LISTED])
    more = len(stretches) - len(longest)
    return "; ".join(stretch_in_words(log, *rows) for rows in longest) + f"; and {more:,} more" * bool(more)


def _amount(log: Data, name: str, size: float) -> str:
    return f"{number(size, 2)} {log.units.get(name, '')}".strip()


def left_out(log: Data, stretches: Sequence[tuple[int, int]], found: Sequence[Foreign]) -> Note:
    signs = {
        "far": "lies far from all its other readings, as in a shutdown",
        "deaf": "does not answer to large moves of its input, as under a bypass or with a valve jammed",
        "errors": "does not answer to the inputs as it does elsewhere, as under a bypass or a stuck contact",
    }
    reasons = dict.fromkeys(f"{log.outputs[one.output]!r} {signs[one.sign]}" for one in found)
    message = (
        f"Left out: {_listed(log, stretches)}. There {', or '.join(reasons)}. The model does not describe those rows. "
        "To fit them too, pass sift=False (--no-sift)."
    )
    return Note("left-out", message)


def on_a_stop(log: Data, output: int, rows: Array, readings: Array) -> Note:
    ends = " and ".join(number(end, 4) for end in np.unique(readings))
    message = (
        f"Output {log.outputs[output]!r} sits on a stop at {ends} in {rows.mean():.0%} of the rows: "
        f"{_listed(log, runs(rows).tolist())}. Those readings were left out. The model goes on past the stop."
    )
    return Note("left-out", message)


def used(log: Data, stretches: Sequence[tuple[int, int]]) -> Note:
    count = sum(stop - start for start, stop in stretches)
    message = (
        f"The fit rests on the {count:,} of {len(log):,} rows that show the plant best, where a setpoint or a hand "
        f"moves an input: {_listed(log, stretches)}. To choose others, use data.where (--where, --from, --to)."
    )
    return Note("stretches", message)


def of_excerpt(rows: int, total: int) -> Note:
    message = (
        f"This is a routine log that was not held in memory. The fit rests on the liveliest {rows:,} of its {total:,} "
        "rows, and the rows named below count from the start of those. To sift them all, read it whole (--no-stream)."
    )
    return Note("excerpt", message)


def never_moved(name: str) -> Note:
    message = (
        f"Nothing but its controller ever moves {name!r}: there is no setpoint step and no move by hand. Such a log "
        "shows the controller more than the plant. Step the setpoint, or bump the input in manual."
    )
    return Note("weak-excitation", message, misleading=True)


def settings(found: LoggedController, dt: float | None) -> str:
    times = [f"{name} {lasting(time, dt)}" for name, time in (("ti", found.ti), ("td", found.td)) if 0 < time < np.inf]
    return ", ".join([f"kc {number(found.kc)}", *times])


def controller(found: LoggedController, dt: float | None) -> Note:
    message = f"During the log a controller moved {found.input!r} to hold {found.output!r}, with {settings(found, dt)}."
    return Note("feedback", message)


def unstable_under(found: LoggedController, dt: float | None) -> Note:
    message = (
        f"The controller that ran during the log ({settings(found, dt)}) would be unstable on this model, and on every "
        "other that was tried. Unless the loop was swinging, the model is wrong. Step the setpoint, or bump "
        f"{found.input!r} in manual."
    )
    return Note("controller", message, misleading=True)


def sticky_valve(log: Data, name: str, valve: Stiction) -> Note:
    jump = _amount(log, name, valve.band * valve.slip)
    slip = f"then jumps by {jump}" if valve.slip > _BACKLASH else "then trails it (backlash)"
    message = (
        f"The valve of {name!r} sticks: it rests until the signal is {_amount(log, name, valve.band)} away, and "
        f"{slip}. The model is of the plant behind the valve, from the stem's position. No tuning stops the cycle that "
        "sticking causes: service the valve."
    )
    return Note("sticky-valve", message)


def compressed(log: Data, found: Mapping[str, Compression]) -> Note:
    parts = [
        f"{name!r} by a {'dead band' if one.held else 'swinging door'} of about {_amount(log, name, one.width)}, "
        f"which kept one reading in {number(1 / one.kept.mean(), 2)}"
        for name, one in found.items()
    ]
    message = (
        f"The log is compressed: {'; '.join(parts)}. The fit rests on the kept readings, and its band is wider. "
        "For a sharper model, turn the historian's compression off during a test."
    )
    return Note("compressed", message)


def late_input(log: Data, name: str, rows: int) -> Note:
    message = (
        f"Input {name!r} is logged after its effect, by at least {lasting(rows * (log.dt or 1.0), log.dt)}. It was "
        "moved earlier by that much, so the true dead time may be longer than the model's, and settings from it too "
        "bold. Put both channels on one clock, and fit again."
    )
    return Note("late-input", message, misleading=True)
