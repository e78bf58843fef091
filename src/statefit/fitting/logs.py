"""A routine log on its way into a fit, and the model on its way back to the log's own rows."""

from __future__ import annotations

from dataclasses import replace

from statefit.cleaning.logs.sifting import Sifted
from statefit.data import notes as say
from statefit.data.data import Data
from statefit.data.dates import row_in_words
from statefit.data.info import DisturbanceRow, Info, Note
from statefit.data.options import Options
from statefit.model.model import Model
from statefit.transforms.restore import scored


def suited_to(sifted: Sifted, options: Options) -> Options:
    """The options, with what sifting has settled."""
    if sifted.troubled:
        # The pattern that is left in the errors is the trouble's own. Neither a curve nor a fit for simulation mends it.
        options = replace(options, curves=False, focus="prediction" if options.focus == "auto" else options.focus)
    if sifted.in_loop and options.feedthrough is None:
        options = replace(options, feedthrough=False)
    return options


def in_terms_of(log: Data, sifted: Sifted, model: Model) -> Model:
    """A model of the sifted record, with the rows, dates and score of the whole log."""
    info = _renumbered(model.info, log, sifted)
    if info is model.info and not sifted.notes:
        return model
    info = replace(
        info,
        notes=_merged(sifted.notes, info.notes),
        left_out=sifted.left_out,
        used=sifted.used,
        controller=sifted.controller,
    )
    if sifted.rows is not None:
        unscored = model.replace(info=replace(info, scoring=None))
        info = scored(info, lambda: unscored, log)
    return model.replace(info=info)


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
        say.disturbance(old, log.dt, log.units): new and say.disturbance(new, log.dt, log.units, _when(log, new))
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
