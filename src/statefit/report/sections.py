"""The report's sections of evidence."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace
from functools import partial

import numpy as np
from markupsafe import Markup
from matplotlib.figure import Figure

from statefit import plot
from statefit.basics.errors import DataError
from statefit.basics.tables import counted, labelled, number
from statefit.control import trust
from statefit.data.liveliness import liveliest
from statefit.model import overview
from statefit.model.filters.setup import spread
from statefit.model.scores.checks import CheckedScore, Checks
from statefit.model.scores.compare import Comparison
from statefit.model.scores.review import Review
from statefit.model.scores.spectra import Spectra
from statefit.model.scores.verdict import Verdict
from statefit.plot.canvas import chosen
from statefit.plot.frequency import spectra_for
from statefit.report.pages import FULL, HALF, picture, section

_CLOSE_UP = 300  # samples
_DRAWN = 5  # outputs, and inputs
_RINGING = 0.3  # a damping ratio below which a pole is better read as a mode


def _shown(seen: Review, most: int = _DRAWN) -> list[int]:
    return chosen(seen.model.outputs, None, most, seen.whole.fit)


def _checks(seen: Review) -> Checks:
    """On the fitted record they are the model's own, which know what the fit mended. A trial fit gives its scores."""
    own = seen.model.info.score
    if not (seen.fitted and isinstance(own, CheckedScore)) or (seen.held_out and not seen.trial):
        return Checks.of(seen)
    if not seen.trial:
        return own.checks
    tests = ("white", "independent", "flattest", "steepest")
    return replace(Checks.of(seen), **{name: getattr(own.checks, name) for name in tests})


def judge(seen: Review) -> Verdict:
    """The model's verdict by the scores of this record."""
    checks, free = _checks(seen), seen.tests.free_form
    judged = trust.verdict(seen.model, checks=checks, objection=repr(free) if free and free.better else "")
    if seen.fitted and checks.single_step:
        more = "One step shows the plant in one direction, at one size. Step back, and score the model on that run."
    elif seen.held_out or seen.trial or seen.unknown:
        return judged
    else:
        more = "Record a second run, and score the model on it: its own training data flatters it."
    return replace(judged, advice=[*judged.advice, more])


def verdict(seen: Review) -> Markup:
    scored = seen.tests.simulation or seen.tests.prediction
    samples = counted(len(scored.data), "sample")
    if seen.trial:
        basis = (
            f"The {scored.label} is that of a trial fit, on {samples} that it was not fitted to. "
            "All else is from the final model, which uses every sample."
        )
    elif seen.held_out:
        basis = f"Scored on {samples} that the model was not fitted to."
    elif seen.unknown:
        basis = f"Scored on {samples}. They are not the fitted record; if they overlap it, the scores flatter."
    else:
        basis = f"Scored on {samples} that the model was fitted to."
    if spikes := int(seen.aside.sum()):
        basis += f" Left out as spikes: {counted(spikes, 'reading')}."
    if scored.horizon is None and seen.added.any():
        basis += " The simulation is scored without the tones, steps and shifts of level that were found."
    return section("verdict", verdict=judge(seen), basis=basis)


def record(seen: Review) -> Markup:
    model, tests, shown, close_up = seen.model, seen.tests, _shown(seen), None
    height = (2.6 if len(shown) == 1 else 1.15 * len(shown)) + 0.8 * min(len(model.inputs), _DRAWN) + 0.9
    whole = picture("The record, and the model's outputs", partial(plot.record, seen), FULL, height)
    if rows := _close_up(seen.whole, (worst := _shown(seen, 2))[0]):
        draw = partial(plot.compare, seen.whole, outputs=worst, rows=rows)
        close_up = picture("A close-up of the same", draw, FULL, 1.2 * len(worst) + 1.4)
    scores = {score.label: score.fit for score in (tests.simulation, tests.prediction) if score}
    if tests.simulation and tests.simulation.curved:
        scores = {"simulation with its curves": tests.simulation.curved.fit} | scores
    scores["repeating the last reading"] = tests.prediction.baseline
    fits = [
        [labelled(name, model.units), *("no readings" if np.isnan(fit) else f"{fit:.1f}%" for fit in row)]
        for name, *row in zip(model.outputs, *scores.values(), strict=True)
    ]
    listed = {row.kind for row in model.info.disturbances} | {"curved"}  # in other sections
    return section(
        "record",
        model=model,
        whole=seen.whole,
        added=seen.added.any(),
        record=whole,
        close_up=close_up,
        scores=[["output", *scores], *fits],
        notes=[
            note.message
            for note in model.info.notes
            if not (note.misleading or note.code.removeprefix("coloured-") in listed)
        ],
    )


def _close_up(score: Comparison, output: int) -> slice | None:
    """The stretch in which the model's output moves most, if the whole record is too busy to read."""
    y = score.data.y[:, [output]]
    if len(y) < 4 * _CLOSE_UP or not (spread(np.diff(y, axis=0)) * len(y) > _CLOSE_UP * spread(y)).any():
        return None
    # Inside a gap, or a stretch that was left out, there is nothing to compare with.
    compared = np.where(np.isnan(y), np.nan, score.output[:, [output]].real.clip(-1e100, 1e100))
    return slice(start := liveliest(compared, _CLOSE_UP), start + _CLOSE_UP)


def _spectra(seen: Review) -> Spectra | None:
    try:
        return spectra_for(seen.model, seen.data.replace(y=seen.data.y - seen.added))
    except DataError:  # too short
        return None


def responses(seen: Review) -> Markup | None:
    if not (model := seen.model).inputs:
        return None
    found, shown = _spectra(seen), _shown(seen)
    height = 4.1 + 0.3 * (len(shown) - 1)
    kinds: dict[str, Callable[..., Figure]]
    kinds = {"Step response": plot.step, "Frequency response": partial(plot.bode, data=found)}
    pictures = [
        picture(f"{kind} from {name}", partial(draw, model, outputs=shown, inputs=name), HALF, height)
        for name in model.inputs[:_DRAWN]
        for kind, draw in kinds.items()
    ]
    feedback = any(note.code == "feedback" for note in model.info.notes)
    banded = bool(model.parts.uncertainty)
    return section("responses", model=model, pictures=pictures, evidence=found, feedback=feedback, banded=banded)


def spectrum(seen: Review) -> Markup | None:
    if seen.model.inputs or not seen.model.innovation_covariance.any():
        return None
    draw = partial(plot.spectrum, seen.model, data=_spectra(seen), outputs=_shown(seen))
    return section("spectrum", spectrum=picture("The model's spectrum, and the record's", draw, FULL, 3.6))


def poles(seen: Review) -> Markup:
    model, modes = seen.model, seen.model.modes()
    std = model.poles_std if model.parts.uncertainty else None
    header = ["pole", "meaning"] if std is None else ["pole", "std. error", "meaning"]
    return section(
        "poles",
        pole_map=picture("Poles and zeros", partial(plot.poles, model), HALF, HALF),
        poles=[header, *overview.pole_rows(model, std)],
        modes=modes.rows() if any(mode.damping < _RINGING for mode in modes) else [],
        banded=std is not None,
    )


def residuals(seen: Review) -> Markup:
    tests = seen.tests
    worst = np.argsort(tests.input_p.min(axis=1, initial=1) * tests.whiteness_p)[:2].tolist()
    draw = partial(plot.residuals, tests, outputs=sorted(worst))
    drawn = picture("Correlations of the errors", draw, FULL, 1.5 * len(worst) + 0.7)
    return section("residuals", model=seen.model, tests=tests, residuals=drawn)


def choice(seen: Review) -> Markup | None:
    model, orders = seen.model, None
    rows = [[row.label, number(row.score), row.reason or "chosen"] for row in model.info.candidates]
    if model.info.orders:
        orders = picture("The choice of order", partial(plot.order, model), FULL, 2.3)
    candidates = [["candidate", "score", "why it won or lost"], *rows] if len(rows) > 1 else []
    return section("choice", candidates=candidates, orders=orders) if candidates or orders else None
