"""Whether a model can be trusted, for what, and what to do if not. docs/report.md lists the rules.

Its use for control is judged in `control/trust.py`, which also puts the whole together.
"""

from __future__ import annotations

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from statefit.basics import tables
from statefit.basics.arrays import Array
from statefit.basics.tables import counted, number
from statefit.model.overview import duration, listed
from statefit.model.responses.length import step_length
from statefit.model.responses.modes import Mode, modes
from statefit.model.responses.steady import integrators
from statefit.model.responses.uncertainty import Z95, response_std
from statefit.model.scores.checks import CheckedScore, Checks
from statefit.model.system import System

NO, CARE, YES = range(3)
ANSWERS = "no", "with care", "yes"
PRECISE, VAGUE = 0.2, 0.5  # half the width of a 95% interval, as a share of the value
SIMULATION, FORECASTS, CONTROL = "Simulation", "Short forecasts", "Controller design"
_CLOSE, _ROUGH = 80, 50  # percent fit
_UNDAMPED = 1e-9
_USEFUL = 0.1  # the share of a naive forecast's error that a model must remove
_UNDECIDED = {"ambiguous", "unsettled", "weak-excitation"}  # misleading notes that say the record leaves the plant open


class Use(NamedTuple):
    """One thing that a model is used for, how far it can be trusted there (0, 1 or 2), why, and what would mend it."""

    name: str
    level: int
    reason: str
    remedy: str = ""

    @property
    def answer(self) -> str:
        """The level in words: "no", "with care" or "yes"."""
        return ANSWERS[self.level]


@dataclass(frozen=True, repr=False)
class Verdict:
    """level: 2 if the model can be trusted for all its `uses`, 0 if for none, and else 1. advice: what to do next."""

    level: int
    headline: str
    uses: list[Use]
    advice: list[str]

    @property
    def control(self) -> Use | None:
        """Its use for controller design, if it has inputs."""
        return next((use for use in self.uses if use.name == CONTROL), None)

    @property
    def rejects_control(self) -> bool:
        return self.control is not None and self.control.level == NO

    def _rows(self) -> list[list[str]]:
        rows = [[use.name, f"{use.answer.capitalize()}. {use.reason}"] for use in self.uses]
        return rows + [["What to do next" * (not k), words] for k, words in enumerate(self.advice)]

    def __repr__(self) -> str:
        return f"{self.headline}\n{tables.as_text([['', *row] for row in self._rows()])}".rstrip()

    def _repr_html_(self) -> str:
        return tables.as_html(self._rows() or [[""]], self.headline)


def own_checks(model: System) -> Checks:
    """Those of the fitted record; for a model that kept none, what its score and notes tell."""
    if isinstance(score := model.info.score, CheckedScore):
        return score.checks
    fits = all(note.code != "lack-of-fit" for note in model.info.notes)
    return Checks.without_record(score, len(model.outputs), len(model.inputs), fits)


def weighed(model: System, checks: Checks, uses: list[Use], band: float, objection: str = "") -> Verdict:
    """The verdict from the uses and the fit's own notes. `objection` is a further finding, which counts as one."""
    warnings = {note.code for note in model.info.notes if note.misleading}
    if undecided := warnings & _UNDECIDED:
        # Such a record bears out forecasts under its own conditions, and nothing that rests on the plant's form.
        why = " Other models fit the record as well, and disagree with this one."
        uses = [
            use._replace(level=CARE, reason=use.reason + why) if use.level and use.name != FORECASTS else use
            for use in uses
        ]
    good, rough = ([use.name.lower() for use in uses if use.level == level] for level in (YES, CARE))
    if not uses:
        level, headline = CARE, "This model has no scores to judge it by."
    elif not good and not rough:
        level, headline = NO, "Do not rely on this model."
    elif undecided:
        level, headline = CARE, "The record does not settle the model: use it as a rough guide only."
    elif not good:
        level, headline = CARE, "Use this model as a rough guide only."
    elif warnings or objection:
        level, headline = CARE, f"This model scores well for {_joined(good)}, but may mislead: see below."
    elif len(good) == len(uses):
        level, headline = YES, f"This model can be trusted for {_joined(good)}."
    else:
        level, headline = CARE, f"This model can be trusted for {_joined(good)} only."
    advice = [note.message for note in model.info.notes if note.misleading]
    advice += [use.remedy for use in uses if use.remedy and use.level < YES]
    advice += _about_length(model, checks, band)
    advice += [objection] if objection else _about_errors(model, checks) if level < YES else []
    return Verdict(level, headline, uses, list(dict.fromkeys(advice)))


def uses_of(model: System, checks: Checks, band: float, names: tuple[str, ...]) -> list[Use]:
    """All that there are scores for, but control. `names` are those of the outputs that `checks` has."""
    ahead = None if np.isnan(checks.prediction).all() else _forecasting(model, checks)
    if model.inputs:
        run = _simulating(model, checks, band, names) if checks.simulated else ahead and _drifting(model, ahead)
        return [use for use in (run, ahead) if use]
    # A steady cycle, such as a day's, has no damping to find.
    found = [mode for mode in modes(model) if abs(mode.damping) > _UNDAMPED] if model.parts.uncertainty else []
    return [use for use in (ahead, _vibrating(found, all(checks.white)) if found else None) if use]


def step_band(model: System, moves: Array, settles: bool) -> float:
    """The 95% interval of the step responses over their size, in the worst output; NaN if unknown."""
    if not (model.inputs and model.parts.uncertainty):
        return np.nan
    # A plant that does not settle is run under feedback, which acts on the start of its response.
    count = step_length(model) // (1 if settles else 3)
    count = max(min(count, 30_000 // (model.order + 1) // model.D.size), 10) + int(model.delay.max())
    moves = moves if moves.any() else np.ones_like(moves)
    size, std = (np.linalg.norm(x * moves, axis=(0, 2)) for x in (model.step(count), response_std(model, count, True)))
    return float(Z95 * (std[size > 0] / size[size > 0]).max()) if size.any() else np.inf


def grade(values: Array, good: float, fair: float) -> int:
    """YES if every output is good, and CARE if at least half are fair."""
    return YES if np.nanmin(values) >= good else CARE if np.nanmedian(values) >= fair else NO


def percent(values: Array | tuple[float, ...]) -> str:
    low, high = (f"{value:.1f}%" for value in (np.nanmin(values), np.nanmax(values)))
    return low if low == high else f"{low} to {high}"


def bend_words(checks: Checks) -> str:
    low, high = number(min(checks.flattest), 2), number(max(checks.steepest), 2)
    return f"The errors show a curve: across the range, the plant's gain runs from {low} to {high} times the model's."


def _joined(items: list[str]) -> str:
    return " and ".join(filter(None, [", ".join(items[:-1]), items[-1]]))


def _forecasting(model: System, checks: Checks) -> Use:
    fit, naive = np.array(checks.prediction), np.maximum(checks.baseline, 0)
    saved = np.where(fit > 99.999, 1.0, 1 - (100 - fit) / np.maximum(100 - naive, 1e-9))
    ahead = duration(checks.ahead, model.dt) if model.dt else counted(checks.ahead, "sample")
    reason = (
        f"Predicting {ahead} ahead, it scores {percent(fit)}. Repeating the last reading, or the mean "
        f"if that is better, scores {percent(naive)}."
    )
    luck = 0.01 + 3 / checks.rows  # what estimating the first state alone can save
    return Use(FORECASTS, grade(saved, _USEFUL + luck, luck), reason)


def _drifting(model: System, forecasting: Use) -> Use:
    """Simulation, where a free run over the record is no fair test."""
    drifts = integrators(model)
    if (abs(model.poles[~drifts]) > 1).any():
        return Use(SIMULATION, NO, "It is unstable, so any error grows without bound in a free run.")
    if forecasting.level == NO:
        return Use(SIMULATION, NO, "It fails even at short forecasts.")
    kind = "integrates" if drifts.any() else "does not settle within the scored data"
    return Use(SIMULATION, CARE, f"It {kind}, so small errors pile up. Simulate short stretches only.")


def _simulating(model: System, checks: Checks, band: float, names: tuple[str, ...]) -> Use:
    fit = checks.best_run
    scores = [] if np.isnan(checks.curves).all() else [f"{percent(checks.curves)} with its curves (model.curves)"]
    scores += [] if np.isnan(checks.simulation).all() else [percent(checks.simulation) + " without" * len(scores)]
    level, reason = grade(fit, _CLOSE, _ROUGH), f"From the inputs alone, it scores {', and '.join(scores)}."
    if checks.bent:
        return Use(SIMULATION, min(level, CARE), f"{reason} {bend_words(checks)}")
    lasting = {row.kind for row in model.info.disturbances if row.output in names} & {"wander", "noise"}
    independent = all(checks.independent)
    # Wander can outgrow any response, so there a score below that of the mean is no fault of the plant's model.
    noise = checks.rows and independent and all(checks.white) and (np.nanmin(fit) > 0 or "wander" in lasting)
    if level < YES and noise and band < PRECISE:
        rest = "is the wander that was found" if "wander" in lasting else "looks like noise"
        return Use(SIMULATION, YES, f"{reason} The rest {rest}, which no model could follow from the inputs.")
    if level == NO and lasting and independent and band < VAGUE:
        return Use(SIMULATION, CARE, f"{reason} The disturbances that were found outweigh the response.")
    if level < YES and np.nanmax(fit) >= _CLOSE:
        poor = [name for name, value in zip(names, fit, strict=True) if value < _CLOSE]
        reason += f" Below {_CLOSE}%: {listed(poor)}."
    return Use(SIMULATION, level, reason)


def _vibrating(found: list[Mode], white: bool) -> Use:
    precise = sum(Z95 * mode.damping_std < VAGUE * mode.damping for mode in found)
    reason = f"The damping is known to within {VAGUE:.0%} for {precise} of {counted(len(found), 'mode')}."
    if not white:
        reason += " Its errors still hold a pattern, so modes may be missing."
    return Use("Modal analysis", NO if not precise else YES if white and precise == len(found) else CARE, reason)


def _about_length(model: System, checks: Checks, band: float) -> list[str]:
    if model.curves:  # whose error bars hold the range, however long the record is
        return []
    advice = []
    if band > PRECISE:
        longer = f"about {np.ceil(1.5 * (band / PRECISE) ** 2):.0f} times as long" if band < 1 else "far longer"
        advice.append(f"To narrow the error bars, record {longer}, or move the inputs further and more often.")
    decay = -np.log(abs(model.poles[~integrators(model)]).max(initial=1e-9))
    if 0 < decay * model.info.samples < 10 and not (band < PRECISE and checks.simulated):
        advice.append(
            f"The slowest time constant, {duration(1 / decay, model.dt)}, is long beside the record. "
            f"Record for at least {duration(10 / decay, model.dt)}, and let some steps settle."
        )
    return advice


def _about_errors(model: System, checks: Checks) -> list[str]:
    larger = "another state" if model.parts.physics else "a higher order"
    if checks.bent:
        remedy = "Record" if model.curves else "Let the fit look for curves, or record"
        return [f"The plant is not linear. {remedy} smaller moves about one set point."]
    if model.curves:  # the tests are those of the linear model, whose errors hold the curves
        return []
    if not all(checks.independent):
        return [
            f"The errors follow the inputs, so part of the response is missed. Try {larger}. If that "
            "does not help, the plant is probably nonlinear: record smaller moves about one set point."
        ]
    if not all(checks.white):
        return [f"The errors follow their own past. Try {larger}, or log what disturbs the plant."]
    if checks.simulated and np.nanmin(checks.best_run) < _CLOSE:
        return ["Noise is large beside the response. Move the inputs further, or log what disturbs it."]
    return []
