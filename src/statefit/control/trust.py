"""The one verdict on a model, which `print`, the report, `pid` and `tune` share, and its rules for control.

A loop feels the model's errors near its crossover, and hardly at all in the steady state. So that is where the error
bars are read.
"""

from __future__ import annotations

from contextlib import suppress

import numpy as np

from statefit.basics.tables import lasting, number
from statefit.control.pid import PID, given_pid, tuned_pid
from statefit.data import notes as say
from statefit.model.checks import place_of
from statefit.model.responses.length import step_length
from statefit.model.responses.uncertainty import Z95, channels, frequency_std
from statefit.model.scores.checks import Checks
from statefit.model.scores.verdict import (
    CARE,
    CONTROL,
    NO,
    PRECISE,
    VAGUE,
    YES,
    Use,
    Verdict,
    bend_words,
    grade,
    own_checks,
    percent,
    step_band,
    uses_of,
    weighed,
)
from statefit.model.system import System
from statefit.numerics.threads import one_thread

_USUAL = 1.6  # the sensitivity peak of the loop that is judged where none is given
_ROOM = 0.5  # of the loop's distance from instability: an error this large doubles the sensitivity peak
_LOOPS = 4  # that are judged of a model with many outputs


@one_thread()
def verdict(
    system: System,
    output: int | str | None = None,
    input: int | str | None = None,
    *,
    pid: PID | None = None,
    checks: Checks | None = None,
    objection: str = "",
) -> Verdict:
    """Of the whole model, or of one pair. Its loop is that of `pid`, or else the one that `model.pid()` gives.

    checks: those of some record; by default, of the fitted one. objection: as for `weighed`.
    """
    checks = checks or own_checks(system)
    if pid:
        output, input = pid.output, pid.input
    if output is None and input is None:
        band = step_band(system, np.array(checks.moves), checks.simulated)
        uses = uses_of(system, checks, band, system.outputs)
        uses += [_of_loops(system, checks)] if system.inputs else []
        return weighed(system, checks, uses, band, objection)
    i, j = place_of("output", output or 0, system.outputs), place_of("input", input or 0, system.inputs)
    return weighed(system, checks.of_output(i), *_of_pair(system, checks, i, j, pid), objection)


def refusal(system: System, judged: Verdict, output: int | str, input: int | str) -> str:
    """Why a verdict rejects a model for this loop, and what would mend that."""
    assert judged.control
    i, j = place_of("output", output, system.outputs), place_of("input", input, system.inputs)
    loop = f"{system.outputs[i]!r} by {system.inputs[j]!r}"
    return f"The model cannot be trusted to hold {loop}. {judged.control.reason} {judged.control.remedy}"


def _of_pair(system: System, checks: Checks, i: int, j: int, pid: PID | None) -> tuple[list[Use], float]:
    """One pair's uses, with control last; and the doubt of its step response."""
    own = checks.of_output(i)
    band = step_band(channels(system, [i], [j]), np.ones(1), own.simulated)
    uses = uses_of(system, own, band, system.outputs[i : i + 1])
    loop = pid if pid and pid.stable else _usual_loop(system, i, j)
    findings = [
        _by_origin(system, i, j),
        _by_logged_controller(system, i, j),
        _at_crossover(loop) if loop else _by_step(band, system.inputs[j]),
        _by_scores(own, uses, band, system.outputs[i], system.inputs[j]),
        _by_bend(own, loop),
    ]
    found = [use for use in findings if use]
    level = min(use.level for use in found)
    worst = [use for use in found if use.level == level]
    remedy = worst[0].remedy
    if level == NO and (band == np.inf or (uses and uses[0].level == NO)):  # it does not follow the record at all
        remedy = f"Check that output and input are the right way round. {remedy}"
    return [*uses, Use(CONTROL, level, " ".join(use.reason for use in worst), remedy)], band


def _of_loops(system: System, checks: Checks) -> Use:
    """The outputs that score worst, each held by the input that moves it most."""
    count = min(step_length(system), max(2**20 // system.D.size // (system.order + 1), 10) + int(system.delay.max()))
    effects = np.linalg.norm(system.step(count) * checks.moves, axis=0)
    scores = np.nan_to_num(checks.best_run if checks.simulated else checks.prediction)
    loops = [(int(i), int(effects[i].argmax())) for i in np.argsort(scores, kind="stable")[:_LOOPS]]
    uses = [_of_pair(system, checks, i, j, None)[0][-1] for i, j in loops]
    worst, (i, j) = min(zip(uses, loops, strict=True), key=lambda pair: pair[0].level)
    if system.D.size == 1:
        return worst
    level = CARE if worst.level == NO and (any(use.level for use in uses) or len(scores) > _LOOPS) else worst.level
    return worst._replace(level=level, reason=f"For {system.outputs[i]!r} held by {system.inputs[j]!r}: {worst.reason}")


def _usual_loop(system: System, i: int, j: int) -> PID | None:
    for kind in "PI", "PID":
        with suppress(ValueError):  # no such controller holds this pair
            return tuned_pid(system, kind, _USUAL, i, j, False)
    return None


def _by_origin(system: System, i: int, j: int) -> Use | None:
    """Records that cannot show this pair, however well the model follows them."""
    output, input = system.outputs[i], system.inputs[j]
    causes = {
        say.constant(input, True): f"The record never moves {input!r}.",
        say.mirrored(input): "It may be the inverse of the controller that ran, and not the plant.",
        say.copy(output, input, False, True): f"In the record, {output!r} is a copy of {input!r}.",
    }
    for other in system.inputs:
        twins = f"The record moves {input!r} and {other!r} as one."
        causes |= {say.copy(input, other, True, True): twins, say.copy(other, input, True, True): twins}
    return next((Use(CONTROL, NO, causes[note], note.message) for note in system.info.notes if note in causes), None)


def _by_logged_controller(system: System, i: int, j: int) -> Use | None:
    """The loop that was logged did not run away, so a model on which it would is false."""
    law = system.info.controller
    if law is None or (law.output, law.input) != (system.outputs[i], system.inputs[j]):
        return None
    plants = system.curves.over_range() if system.curves else [system]
    with suppress(ValueError):  # the pair has no effect, which the other rules tell
        # A loop that limits itself may be unstable over a part of the range.
        if not any(given_pid(plant, law.kc, law.ti, law.td, i, j).stable for plant in plants):
            reason = "The controller that ran during the log would be unstable on it, so it is not the plant."
            return Use(CONTROL, NO, reason, f"Put the loop in manual, and step {law.input!r} up and down.")
    return None


def _at_crossover(loop: PID) -> Use:
    """The loop stays stable for any error under |1 + C G| / |C|. With curves, `loop` is at its worst point."""
    plant, step = loop._pair.path, loop.dt or 1.0
    if not plant.parts.uncertainty:
        return Use(CONTROL, CARE, "It has no error bars to check margins against.")
    hertz = np.append(loop.crossover, np.geomspace(loop.crossover / 2, 0.5 / step, 48))
    gains, band = plant.frequency_response(hertz)[:, 0, 0], Z95 * frequency_std(plant, hertz)[:, 0, 0]
    open_loop, shares = loop.loop(hertz), band / (abs(gains) + 1e-300)
    taken = np.nan_to_num(shares * abs(open_loop / (1 + open_loop)), nan=np.inf)
    level, worst = grade(np.array([-taken.max()]), -_ROOM, -1), int(taken.argmax())

    def band_at(k: int) -> str:
        return f"±{number(100 * shares[k], 2)}% of the response" if shares[k] < 1 else "wider than the response"

    period = lasting(1 / loop.crossover, loop.dt)
    reason = f"At the loop's crossover, a period of {period}, the 95% band is {band_at(0)}"
    if level < YES and hertz[worst] > 2 * loop.crossover and shares[0] < 1:
        reason += f", and at {lasting(1 / hertz[worst], loop.dt)} it is {band_at(worst)}"
    reason += [": on some plants that fit the data the loop would be unstable.", ": leave wide margins.", "."][level]
    pace = lasting(max(0.5 / hertz[worst], 2 * step), loop.dt)
    remedy = (
        f"Step {loop.input!r} up and down about every {pace}, further or for longer than in this record; "
        "or ask for a lower sensitivity."
    )
    return Use(CONTROL, level, reason, remedy)


def _by_step(band: float, input: str) -> Use:
    """For a pair that no PID controller holds, and so has no crossover."""
    if np.isnan(band):
        return Use(CONTROL, CARE, "It has no error bars to check margins against.")
    width = f"±{number(100 * band, 2)}% of the response" if band < 1 else "wider than the response"
    reason = f"The 95% band on its step response is {width}." if band < np.inf else f"It shows no effect of {input!r}."
    remedy = f"Step {input!r} further, or for longer."
    return Use(CONTROL, grade(np.array([-band]), -PRECISE, -VAGUE), reason, remedy)


def _by_scores(checks: Checks, uses: list[Use], band: float, output: str, input: str) -> Use | None:
    """Error bars are those of the model's form, so the model must also follow the record."""
    if not uses:
        return None
    independent = all(checks.independent)
    # Feedback corrects drift, so a plant that does not settle is judged by its forecasts.
    level = uses[0].level if checks.simulated else min(uses[-1].level, YES if independent else CARE)
    if level == YES:
        return None
    # What noise hides does not count against a model whose error bars are narrow.
    if level == NO and not (independent and (band < VAGUE or any(use.level for use in uses))):
        run = f"simulates with {percent(checks.best_run)}" if checks.simulated else "forecasts no better than a guess"
        remedy = (
            f"In manual and from rest, step {input!r} up and down about one set point, and log whatever else moves "
            f"{output!r}."
        )
        return Use(CONTROL, NO, f"It {run}{'' if independent else ', and its errors follow the inputs'}.", remedy)
    return None if checks.bent else Use(CONTROL, CARE, f"{output!r} also moves in ways that it does not explain.")


def _by_bend(checks: Checks, loop: PID | None) -> Use | None:
    if not checks.bent:
        return None
    if loop and max(checks.steepest) > 1 + _ROOM * (loop.gain_margin - 1):
        remedy = "Let the fit look for curves, or record smaller moves about the one set point that is to be held."
        return Use(CONTROL, NO, f"{bend_words(checks)} That takes most of the gain margin.", remedy)
    return Use(CONTROL, CARE, bend_words(checks))
