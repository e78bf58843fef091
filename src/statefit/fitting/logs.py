"""A routine log on its way into a fit, and the model on its way back to the log's own rows."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from statefit.cleaning.logs.notes import of_excerpt
from statefit.cleaning.logs.sifting import Sifted, sift
from statefit.data import notes as say
from statefit.data.data import Data
from statefit.data.dates import row_in_words
from statefit.data.info import DisturbanceRow, Info, LoggedController, Note
from statefit.data.options import Options
from statefit.model.model import Model
from statefit.sources.memory import Memory
from statefit.sources.source import Source
from statefit.transforms.restore import scored

_BLUR_WEIGHT = 0.4  # of the rivals that stand for what compression lost
Chooser = Callable[[Source, Options, LoggedController | None], Model]


def fitted_after_sifting(source: Source, options: Options, best: Chooser) -> Model:
    """The `best` model of what is sound in a source, and teaches.

    Of a record that is too long to hold, only the excerpt can be sifted. If that shows a routine log, the summary
    of all the rows is spoilt by the same troubles, and the fit rests on the excerpt.
    """
    held = source if isinstance(source, Memory) else (excerpt := source.excerpt()) and excerpt.source
    if not held:
        return best(source, options, None)
    log = held.data
    sifted = sift(log, may_cut=options.initial != "rest", may_answer=not options.feedthrough)
    suited = _suited_to(sifted, options)
    if held is not source and sifted.rows is None:
        model = best(source, options, sifted.controller)
        return _told(model, model.info, sifted) if sifted.notes else model
    if sifted.data is not log or suited is not options:
        held = Memory(sifted.data, suited)
    model = _in_terms_of(log, sifted, _blurred(best(held, suited, sifted.controller), sifted.blur))
    if isinstance(source, Memory):
        return model
    assert excerpt and excerpt.rest
    # Row numbers would be the excerpt's, so they go.
    info, total = model.info, excerpt.rest.get().account.samples
    timeless = tuple(found for found in info.disturbances if found.row is None)
    notes = (of_excerpt(len(log), total), *info.notes)
    info = replace(info, notes=notes, samples=total, outliers=(), disturbances=timeless, left_out=(), used=())
    return model.replace(info=info)


def _suited_to(sifted: Sifted, options: Options) -> Options:
    """The options, with what sifting has settled."""
    if sifted.troubled:
        # The pattern left in the errors is the trouble's own. Neither a curve nor a fit for simulation mends it.
        options = replace(
            options,
            curves=options.curves and not sifted.blur,
            focus="prediction" if options.focus == "auto" else options.focus,
        )
    if sifted.in_loop and options.feedthrough is None:
        options = replace(options, feedthrough=False)
    return options


def _blurred(model: Model, blur: float) -> Model:
    """The model with two more rivals, of a lower and a higher gain, which widen its error bars by this share."""
    if not blur:
        return model
    plain, parts = model.replace(rivals=None, info=Info()), model.parts
    scales = np.exp(np.array([-1, 1]) * blur / np.sqrt(_BLUR_WEIGHT))
    added = [(_BLUR_WEIGHT / 2, plain.replace(B=scale * parts.B, D=scale * parts.D)) for scale in scales]
    return model.replace(rivals=[*(((1 - _BLUR_WEIGHT) * weight, rival) for weight, rival in model.rivals), *added])


def _in_terms_of(log: Data, sifted: Sifted, model: Model) -> Model:
    """A model of the sifted record, with the rows, dates and score of the whole log."""
    info = _renumbered(model.info, log, sifted)
    if info is model.info and not sifted.notes:
        return model
    model = _told(model, info, sifted)
    if sifted.rows is None:
        return model
    unscored = model.replace(info=replace(model.info, scoring=None))
    return model.replace(info=scored(model.info, lambda: unscored, log, info.scoring))


def _told(model: Model, info: Info, sifted: Sifted) -> Model:
    """The model with this `info`, and what sifting found."""
    # Where readings were blanked on purpose, that has been said already.
    own = tuple(note for note in info.notes if not (sifted.blur and note.code == "missing"))
    notes, controller = _merged(sifted.notes, own), sifted.controller
    return model.replace(
        info=replace(info, notes=notes, left_out=sifted.left_out, used=sifted.used, controller=controller)
    )


def _merged(first: tuple[Note, ...], later: tuple[Note, ...]) -> tuple[Note, ...]:
    """Both lots of notes, with all that they say of feedback in one."""
    notes = [*first, *later]
    if len(said := [note for note in notes if note.code == "feedback" and not note.misleading]) > 1:
        notes = [note for note in notes if note not in said[1:]]
        notes[notes.index(said[0])] = Note("feedback", " ".join(note.message for note in said))
    return tuple(notes)


def _renumbered(info: Info, log: Data, sifted: Sifted) -> Info:
    rows = sifted.rows
    if rows is None and (log.dates is None or all(found.row is None for found in info.disturbances)):
        return info
    moved: dict[DisturbanceRow, DisturbanceRow | None] = {}
    for found in info.disturbances:
        row = found.row if rows is None or found.row is None else int(rows[min(found.row, len(rows) - 1)])
        # A piece that was cut out of the log has a level of its own, which is no event in the log.
        of_a_cut = found.kind == "level" and row not in log.breaks
        moved[found] = None if of_a_cut and rows is not None else replace(found, row=row)
    retold = {
        say.disturbance(old, log.dt, log.units): (
            say.disturbance(new, log.dt, log.units, _when(log, new)) if new else None
        )
        for old, new in moved.items()
    }
    notes = [retold.get(note, note) for note in info.notes]
    info = replace(info, disturbances=tuple(filter(None, moved.values())), notes=tuple(filter(None, notes)))
    if rows is None:
        return info
    outliers = tuple((int(rows[row]), name) for row, name in info.outliers)
    return replace(info, outliers=outliers, samples=len(log))


def _when(log: Data, found: DisturbanceRow) -> str | None:
    if found.row is None or log.dates is None:
        return None
    return f"row {found.row:,}, at {row_in_words(log, found.row)}"
