"""Whether a model can be trusted, for what, and what to do if not. docs/report.md lists the rules."""

from __future__ import annotations

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from statefit.basics.arrays import Array
from statefit.basics.tables import counted, number
from statefit.model.filters.setup import spread
from statefit.model.model import Model
from statefit.model.overview import duration, listed
from statefit.model.responses.modes import Modes
from statefit.model.responses.steady import integrators
from statefit.model.responses.uncertainty import Z95
from statefit.model.scores.compare import Comparison
from statefit.model.scores.residuals import Validation
from statefit.model.scores.review import Review
from statefit.plot.responses import step_length

NO, CARE, YES = range(3)
_CLOSE, _ROUGH = 80, 50  # percent fit
_SHARP, _VAGUE = 0.2, 0.5  # half the width of a 95% interval, as a share of the value
_USEFUL = 0.1  # the share of a naive forecast's error that a model must remove
_UNDECIDED = {"ambiguous", "unsettled", "weak-excitation"}  # misleading notes that say the record leaves the plant open
_FORECASTS = "Short forecasts"


class Use(NamedTuple):
    """One thing that a model is used for, how far it can be trusted there, and why."""

    name: str
    level: int
    reason: str


@dataclass(frozen=True)
class Verdict:
    level: int
    headline: str
    uses: list[Use]
    advice: list[str]


def judge(seen: Review) -> Verdict:
    """Weigh the scores, the residual tests, the error bars and the fit's own notes."""
    model, tests = seen.model, seen.tests
    uses, doubt = [_forecasting(tests.prediction)], _doubt(model, tests)
    warnings = {note.code for note in model.info.notes if note.misleading}
    warnings |= {"free-form"} if tests.free_form and tests.free_form.better else set()
    if model.inputs:
        simulating = _simulating(model, tests, uses[0], doubt)
        uses = [simulating, *uses, _controlling(tests, simulating, uses[0], doubt)]
    elif model.parts.uncertainty and (modes := model.modes()):
        uses.append(_vibrating(modes, tests))
    if undecided := warnings & _UNDECIDED:
        # Such a record bears out forecasts under its own conditions, and nothing that rests on the plant's form.
        why = " Other models fit the record as well, and disagree with this one."
        uses = [
            use._replace(level=CARE, reason=use.reason + why) if use.level and use.name != _FORECASTS else use
            for use in uses
        ]
    good, rough = ([use.name.lower() for use in uses if use.level == level] for level in (YES, CARE))
    if not good and not rough:
        level, headline = NO, "Do not rely on this model."
    elif undecided:
        level, headline = CARE, "The record does not settle the model: use it as a rough guide only."
    elif not good:
        level, headline = CARE, "Use this model as a rough guide only."
    elif warnings:
        level, headline = CARE, f"This model scores well for {_joined(good)}, but may mislead: see below."
    elif len(good) == len(uses):
        level, headline = YES, f"This model can be trusted for {_joined(good)}."
    else:
        level, headline = CARE, f"This model can be trusted for {_joined(good)} only."
    return Verdict(level, headline, uses, _advice(seen, doubt, level))


def _joined(items: list[str]) -> str:
    return " and ".join(filter(None, [", ".join(items[:-1]), items[-1]]))


def _percent(values: Array) -> str:
    low, high = (f"{value:.1f}%" for value in (np.nanmin(values), np.nanmax(values)))
    return low if low == high else f"{low} to {high}"


def _grade(values: Array, good: float, fair: float) -> int:
    """YES if every output is good, and CARE if at least half are fair."""
    return YES if np.nanmin(values) >= good else CARE if np.nanmedian(values) >= fair else NO


def _doubt(model: Model, tests: Validation) -> float:
    """The 95% interval of the step responses over their size, in the worst output; NaN if unknown."""
    if not (model.inputs and model.parts.uncertainty):
        return np.nan
    # A plant that does not settle is run under feedback, which acts on the start of its response.
    count = step_length(model) // (1 if tests.simulation else 3)
    count = max(min(count, 30_000 // (model.order + 1) // model.D.size), 10) + int(model.delay.max())
    moves = spread(tests.prediction.data.u)
    moves = moves if moves.any() else np.ones_like(moves)
    size, std = (np.linalg.norm(x * moves, axis=(0, 2)) for x in (model.step(count), model.step_std(count)))
    return float(Z95 * (std[size > 0] / size[size > 0]).max()) if size.any() else np.inf


def _forecasting(score: Comparison) -> Use:
    naive = np.maximum(score.baseline, 0)
    saved = np.where(score.fit > 99.999, 1.0, 1 - (100 - score.fit) / np.maximum(100 - naive, 1e-9))
    ahead = duration(score.horizon or 1, score.data.dt) if score.data.dt else counted(score.horizon or 1, "sample")
    reason = (
        f"Predicting {ahead} ahead, it scores {_percent(score.fit)}. Repeating the last reading, or the mean "
        f"if that is better, scores {_percent(naive)}."
    )
    luck = 0.01 + 3 / len(score.data)  # what estimating the first state alone can save
    return Use(_FORECASTS, _grade(saved, _USEFUL + luck, luck), reason)


def _simulating(model: Model, tests: Validation, forecasting: Use, doubt: float) -> Use:
    if tests.simulation is None:
        drifts = integrators(model)
        if (abs(model.poles[~drifts]) > 1).any():
            return Use("Simulation", NO, "It is unstable, so any error grows without bound in a free run.")
        if forecasting.level == NO:
            return Use("Simulation", NO, "It fails even at short forecasts.")
        kind = "integrates" if drifts.any() else "does not settle within the scored data"
        return Use("Simulation", CARE, f"It {kind}, so small errors pile up. Simulate short stretches only.")
    fit = tests.simulation.fit
    level, reason = _grade(fit, _CLOSE, _ROUGH), f"From the inputs alone, it scores {_percent(fit)}."
    lasting = {row.kind for row in model.info.disturbances} & {"wander", "noise"}
    # Wander can outgrow any response, so there a score below that of the mean is no fault of the plant's model.
    if level < YES and tests.passed and doubt < _SHARP and (np.nanmin(fit) > 0 or "wander" in lasting):
        rest = "is the wander that was found" if "wander" in lasting else "looks like noise"
        return Use("Simulation", YES, f"{reason} The rest {rest}, which no model could follow from the inputs.")
    if level == NO and lasting and tests.independent and doubt < _VAGUE:
        return Use("Simulation", CARE, f"{reason} The disturbances that were found outweigh the response.")
    if level < YES and np.nanmax(fit) >= _CLOSE:
        poor = [name for name, value in zip(model.outputs, fit, strict=True) if value < _CLOSE]
        reason += f" Below {_CLOSE}%: {listed(poor)}."
    return Use("Simulation", level, reason)


def _controlling(tests: Validation, simulating: Use, forecasting: Use, doubt: float) -> Use:
    # Feedback corrects drift, so a plant that does not settle is judged by its forecasts.
    level = simulating.level if tests.simulation else min(forecasting.level, YES if tests.independent else CARE)
    if np.isnan(doubt):
        return Use("Controller design", min(level, CARE), "It has no error bars to check margins against.")
    reason = f"The 95% band on its step response is ±{number(100 * doubt, 2)}% of the response"
    reason = "The 95% band on its step response is wider than the response" if doubt > 1 else reason
    if level < YES:
        reason += ". The outputs also move in ways that it does not explain"
        reason += ": leave wide margins" if level == CARE and doubt < _VAGUE else ""
    return Use("Controller design", min(level, _grade(np.array([-doubt]), -_SHARP, -_VAGUE)), f"{reason}.")


def _vibrating(modes: Modes, tests: Validation) -> Use:
    sharp = sum(Z95 * mode.damping_std < _VAGUE * mode.damping for mode in modes)
    reason = f"The damping is known to within {_VAGUE:.0%} for {sharp} of {counted(len(modes), 'mode')}."
    if not tests.white:
        reason += " Its errors still hold a pattern, so modes may be missing."
    return Use("Modal analysis", NO if not sharp else YES if tests.white and sharp == len(modes) else CARE, reason)


def _is_bump(seen: Review) -> bool:
    """Whether no input moves more than once."""
    u = seen.data.u
    moves = sum((abs(np.diff(u[span], axis=0)) > 0).sum(axis=0) for span in seen.data.spans)
    return bool(u.size and np.max(moves) <= 1)


def _advice(seen: Review, doubt: float, level: int) -> list[str]:
    model, tests = seen.model, seen.tests
    advice = [note.message for note in model.info.notes if note.misleading]
    if doubt > _SHARP:
        longer = f"about {np.ceil(1.5 * (doubt / _SHARP) ** 2):.0f} times as long" if doubt < 1 else "far longer"
        advice.append(f"To narrow the error bars, record {longer}, or move the inputs further and more often.")
    decay = -np.log(abs(model.poles[~integrators(model)]).max(initial=1e-9))
    if 0 < decay * model.info.samples < 10 and not (doubt < _SHARP and tests.simulation):
        advice.append(
            f"The slowest time constant, {duration(1 / decay, model.dt)}, is long beside the record. "
            f"Record for at least {duration(10 / decay, model.dt)}, and let some steps settle."
        )
    larger = "another state" if model.parts.physics else "a higher order"
    if tests.free_form and tests.free_form.better:
        advice.append(repr(tests.free_form))
    elif level < YES and not tests.independent:
        advice.append(
            f"The errors follow the inputs, so part of the response is missed. Try {larger}. If that "
            "does not help, the plant is probably nonlinear: record smaller moves about one set point."
        )
    elif level < YES and not tests.white:
        advice.append(f"The errors follow their own past. Try {larger}, or log what disturbs the plant.")
    elif level < YES and tests.simulation and np.nanmin(tests.simulation.fit) < _CLOSE:
        advice.append("Noise is large beside the response. Move the inputs further, or log what disturbs it.")
    if seen.fitted and _is_bump(seen):
        advice.append(
            "One step shows the plant in one direction, at one size. Step back, and score the model on that run."
        )
    elif not (seen.held_out or seen.trial or seen.unknown):
        advice.append("Record a second run, and score the model on it: its own training data flatters it.")
    return advice
