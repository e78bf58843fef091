"""The page of a tuned loop: the settings, how far they can be trusted, what the loop does, and the model's fit."""

from __future__ import annotations

from collections.abc import Sequence
from functools import partial

import numpy as np
from markupsafe import Markup

from statefit import plot
from statefit.basics.document import PathLike
from statefit.basics.tables import labelled, lasting, number
from statefit.control import trust
from statefit.control.pid import PID, logged_pid, side_by_side
from statefit.control.schedule import schedule, schedule_rows
from statefit.data.data import Data
from statefit.model import overview
from statefit.model.model import Model
from statefit.model.scores.review import review
from statefit.model.scores.verdict import CARE, NO, YES
from statefit.numerics.threads import one_thread
from statefit.report import sections
from statefit.report.curves import curves
from statefit.report.pages import FULL, HALF, picture, section, write_page

_ROOM = 1.25  # the factor by which a plausible plant's peak may pass the limit before it changes the loop's character
_SETTLED = 0.05


@one_thread()
def write_tuning(
    path: PathLike,
    model: Model,
    pid: PID,
    data: Data | Sequence[Data] | None = None,
    *,
    source: str | None = None,
    current: PID | None = None,
) -> None:
    """Write one HTML file that needs no network, for the settings of `model.pid()` or `model.loop()`.

    data: a record to show the model's fit on.
    source: what to call the record or model in the title, such as its file's name.
    current: the settings in use, from `model.loop()`, to set beside these. By default, those that the log showed.
    """
    pair = f"Holding {labelled(pid.output, model.units)} by {labelled(pid.input, model.units)}."
    parts: list[Markup | None] = [_settings(model, pid)]
    if in_use := current or logged_pid(model, pid.output, pid.input):
        parts.append(section("current", rows=side_by_side(in_use, pid), logged=not current))
    if points := schedule(model, pid):
        parts.append(section("schedule", pid=pid, rows=schedule_rows(model, points)))
    if pid.stable:
        parts.append(_loop(pid))
    parts += [_plant(model, pid), curves(model, pid.output)]
    if data is not None:
        parts.append(sections.record(review(model, data, None)))
    write_page(path, f"{pid.kind} settings" + f": {source}" * bool(source), [pair, f"{overview.title(model)}."], parts)


def _settings(model: Model, pid: PID) -> Markup:
    """The settings under the model's verdict for this loop, which the loop's own margins can only lower."""
    judged = trust.verdict(model, pid=pid)
    assert judged.control
    level = judged.control.level
    if not pid.stable:
        level, words = NO, "The loop is unstable with these settings."
    elif judged.rejects_control:
        words = "The model cannot be trusted for this loop."
    elif pid.sensitivity > _ROOM * pid.limit:
        level, words = NO, f"The loop rings, with a sensitivity peak of {pid.sensitivity:.1f}. Lower the gain."
    elif pid.doubt is None:
        level, words = CARE, "The model has no error bars, so the margins are as right as it is."
    elif pid.doubt[1] > _ROOM * pid.limit:
        outcome = f"ring, with a sensitivity peak of {pid.doubt[1]:.1f}" if pid.doubt[1] < np.inf else "be unstable"
        level = CARE
        words = (
            f"Some plants that fit the data would {outcome}. Start with a lower gain, or run a longer or larger test."
        )
    elif level == CARE or any(note.misleading for note in model.info.notes):
        level, words = CARE, "The margins are those of a model that leaves some doubt. Try the settings with care."
    else:
        level, words = (
            YES,
            "The loop stays robust for the plants that fit the data, under conditions like those recorded.",
        )
    forms = [["form", "settings"], *pid.forms()]
    return section("settings", pid=pid, level=level, words=words, verdict=judged, forms=forms)


def _loop(pid: PID) -> Markup:
    setpoint, load = pid.setpoint_step(), pid.load_step()
    worst = load.output[abs(load.output).argmax()]

    def over(away: np.ndarray) -> str:
        return lasting(float((np.flatnonzero(away > _SETTLED).max(initial=-1) + 1) * (pid.dt or 1)), pid.dt)

    # With no integral action, the loop settles short of where it should.
    reached, left = (1.0, 0.0) if pid.ti < np.inf else (setpoint.output[-1], load.output[-1])
    overshoot = max(setpoint.output.max() / reached - 1, 0)
    recovery = f"95% of that is gone after {over(abs(load.output / worst))}" if not left else f"{number(left)} remains"
    return section(
        "loop",
        pid=pid,
        setpoint=picture("The answer to a setpoint step", partial(plot.loop_step, pid, "setpoint"), HALF, 3.8),
        load=picture("The answer to a load step", partial(plot.loop_step, pid, "load"), HALF, 3.8),
        following=(
            f"It overshoots by {overshoot:.0%}, and stays within 5% of {number(reached)} after "
            f"{over(abs(setpoint.output / reached - 1))}."
        ),
        rejecting=(
            f"It moves {pid.output} by at most {number(worst)} {pid.units.get(pid.output, '')}".rstrip()
            + f", and {recovery}."
        ),
        margins=picture("The Nyquist curve and the sensitivity", partial(plot.margins, pid), FULL, 3.5),
        robustness=[["measure", "value"], *pid.robustness()],
    )


def _plant(model: Model, pid: PID) -> Markup:
    path = model.path(pid.output, pid.input)
    step = partial(plot.step, model, outputs=pid.output, inputs=pid.input)
    rows = [["number", "value"], *path.rows()]
    return section("path", path=path, rows=rows, step=picture("The plant's own step response", step, HALF, 2.6))
