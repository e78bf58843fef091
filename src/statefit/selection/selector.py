"""Which candidate wins, why the others lost, and how much doubt they leave."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from statefit.basics.tables import measured
from statefit.cleaning.logs.notes import unstable_under
from statefit.control.loop import LoopPlant, margins
from statefit.data import notes as say
from statefit.data.info import CandidateRow, Lazy, LoggedController, Note
from statefit.likelihood.criteria import NEAR
from statefit.model.model import Model
from statefit.model.process.transfer import pairs
from statefit.model.responses.uncertainty import channels
from statefit.structures.candidate import Candidate

_DENSITY = 30  # frequencies in a decade, at which a loop is tested
_LISTED = 6  # runners-up
_DISAGREE = 0.15  # of the step response: a doubt this large changes what an engineer would do
_VAGUE = 0.5  # a standard error of this share of a value leaves even its sign in doubt


def select(field: list[Candidate], controller: LoggedController | None = None) -> Model:
    """The model of the least score. Those that score nearly as well become its rivals, and widen its error bars.

    controller: the one that ran during the log. It worked, so a model on which it would be unstable is false.
    """
    possible = _stable_under(controller, field) if controller else field
    model = _winner(possible or field)
    notes = tuple(_unsettled(model))
    if controller and not possible:
        notes += (unstable_under(controller, model.dt),)
    return model.replace(info=replace(model.info, notes=(*model.info.notes, *notes))) if notes else model


def _stable_under(controller: LoggedController, field: list[Candidate]) -> list[Candidate]:
    """The best candidate on which this loop is stable, and its possible rivals. The others are not built."""
    kept: list[Candidate] = []
    for one in sorted(field, key=lambda candidate: candidate.score):
        if (kept and one.score >= kept[0].score + NEAR) or _is_stable(controller, (one.rough or one.model).get()):
            kept.append(one)
    return kept


def _is_stable(controller: LoggedController, model: Model) -> bool:
    """With the other inputs held. A model in which the input has no effect says nothing against the loop."""
    pair = channels(model, [model.outputs.index(controller.output)], [model.inputs.index(controller.input)])
    plant, step = LoopPlant(pair), model.dt or 1.0
    if not (sweep := plant.sweep(_DENSITY)).gains.any():
        return True
    return margins(sweep, plant.unstable, controller.kc, controller.ti / step, controller.td / step).peak < np.inf


def _unsettled(model: Model) -> Iterator[Note]:
    """Paths whose slowest lag the record cannot tell from an integrator. The free form gives those an infinite gain."""
    for i, j, transfer in pairs(model.transfers or ()):
        if transfer.integrates or transfer.spread is None or len(transfer.denominator) < 2:
            continue
        gain, slowness = transfer.numerator[0], transfer.denominator[1]  # the sum of the time constants
        gain_changes, changes = transfer.spread[:, 0], transfer.spread[:, len(transfer.numerator)]
        slope, slope_std = gain / slowness, np.linalg.norm(gain_changes - gain / slowness * changes) / slowness
        vague = np.linalg.norm(gain_changes) > _VAGUE * abs(gain) and slope_std < _VAGUE * abs(slope)
        if vague and 3 * slowness > model.info.samples * (model.dt or 1.0):
            unit = f"per {'s' if model.dt else 'sample'}"
            yield say.unsettled(model.outputs[i], model.inputs[j], f"{measured(slope, float(slope_std))} {unit}")


def _winner(field: list[Candidate]) -> Model:
    winner, *others = sorted(field, key=lambda candidate: candidate.score)
    model = winner.model.get()
    if not others:
        return model
    near = [other for other in others[:_LISTED] if other.score < winner.score + NEAR]
    # The BIC's odds are exp(-difference / 2). They are known only roughly, so their square root is taken.
    odds = np.exp([(winner.score - other.score) / 4 for other in near])
    weights = (odds / (1 + odds.sum())).tolist()
    rivals = [(weight, (other.rough or other.model).get()) for weight, other in zip(weights, near, strict=True)]
    rows = [
        CandidateRow(one.label, float(one.score - winner.score), _reason(one, winner))
        for one in (winner, *others[:_LISTED])
    ]
    codes = {note.code for note in winner.notes}
    notes = (*(note for note in model.info.notes if note.code not in codes), *winner.notes)
    if model.curves:  # its own rivals are the same plant at other operating points, which is no ambiguity
        rivals = [*model.rivals, *rivals] if winner.misfit else list(model.rivals)
    elif rivals and model.inputs:
        variances = _disagreement(model, rivals)
        if np.sqrt(variances.sum()) > _DISAGREE:
            notes += (
                say.ambiguous(winner.label, near[int(variances.argmax())].label, float(np.sqrt(variances.sum()))),
            )
    return model.replace(rivals=Lazy.of(rivals), info=replace(model.info, candidates=tuple(rows), notes=notes))


def _reason(candidate: Candidate, winner: Candidate) -> str:
    if candidate is winner:
        return "the best score"
    if candidate.score < winner.score + NEAR:
        return "does nearly as well, so the error bars allow for it"
    if candidate.parameters > winner.parameters:
        return "its extra parameters do not pay their way"
    return "follows the record less well"


def _disagreement(model: Model, rivals: list[tuple[float, Model]]) -> np.ndarray:
    """Each rival's share in the variance of the step response, over its mean square, in the worst output.

    The response is followed until it has settled, and for no longer than a quarter of the record.
    """
    decay = -np.log(np.clip(abs(model.poles).max(initial=0), 0.5, 1 - 1e-9))
    count = int(min(model.delay.max() + min(4 / decay, max(model.info.samples / 4, 10)), 20_000)) + 2
    own = model.step(count)
    # Inputs count equally, whatever their units.
    sizes = np.sqrt(np.square(own / (abs(own).max(axis=(0, 2), keepdims=True) + 1e-300)).mean(axis=(0, 1)))
    scale = np.where(sizes > 0, sizes, np.inf)
    size = np.square(own / scale).sum(axis=(0, 2))
    apart = np.array(
        [weight * np.square((rival.step(count) - own) / scale).sum(axis=(0, 2)) for weight, rival in rivals]
    )
    shares = np.nan_to_num(apart / np.where(size > 0, size, np.inf), nan=1.0).clip(0, 1e4)
    return shares[:, shares.sum(axis=0).argmax()]
