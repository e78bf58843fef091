"""Fitting a model to all the rows, and scoring the same procedure on rows that it did not see."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Sequence
from copy import deepcopy
from dataclasses import dataclass
from itertools import accumulate
from typing import Any

import numpy as np

import statefit as sf
from statefit.basics.errors import DataError
from statefit.cli.terminal import progress
from statefit.data.data import Data
from statefit.model.filters.setup import spread
from statefit.model.model import Model
from statefit.model.process.transfer import pairs
from statefit.model.scores.compare import Comparison, compare, fair_horizon, spike_limit
from statefit.model.scores.training import without_stretches

Fitter = Callable[..., Model]  # `statefit.fit`, with the command's options
_LEAST_ROWS = 25
_QUIET = 0.2  # A part of a signal is quiet if it has less than this share of the whole signal's spread.


@dataclass(frozen=True)
class ScoredModel:
    """A model of all the data, and a score. `account` says in a sentence what was scored on what."""

    model: Model
    data: Data
    score: Comparison
    held_out: bool
    account: str


def fair_score(model: Model, data: Data, reject: float | None = None) -> Comparison:
    return compare(model, data, fair_horizon(model, len(data)), reject=reject)


def own_score(model: Model, data: Data) -> Comparison:
    """On the fitted record, without what the fit set aside or left out."""
    return fair_score(model, without_stretches(data.without(model.info.outliers), model.info.left_out))


def _splits(
    data: Data, share: float, at_rest: bool, left_out: Sequence[tuple[int, int]]
) -> Iterator[tuple[str, Data, Data]]:
    """The last, middle or first part and the rest, where something happens in both.

    A plant that starts `at_rest` is not at rest after a cut, so then the rest keeps every row and loses only readings.
    """
    size = round(share * len(data))
    for place, start in ("last", len(data) - size), ("middle", (len(data) - size) // 2), ("first", 0):
        test = without_stretches(data, left_out)[start : start + size]
        if np.isnan(test.y).all():
            continue
        train = Data.join([data[:start], data[start + size :]])
        whole, learnt, tried = (spread(part.u if data.inputs else part.y) for part in (data, train, test))
        moving = whole > 0
        if at_rest:
            blank = (np.arange(len(data)) - start) // size == 0
            train = data.replace(y=np.where(blank[:, None], np.nan, data.y))
        still = not (moving.any() or data.inputs)
        if still or ((learnt > _QUIET * whole)[moving].all() and (tried > _QUIET * whole).any()):
            yield place, train, test


def same_form(model: Model) -> dict[str, Any]:
    """The arguments with which `statefit.fit` gives a model of this form from other rows."""
    if model.parts.physics or not model.order or (model.info.disturbances and not model.inputs):
        return {}  # equations are a form, and a series of trends and cycles is no free form
    if not (model.transfers and model.inputs):
        # Only a fit with no structure puts curves around the free form.
        free = {"structure": sf.StateSpace()} if model.info.method == "auto" and not model.curves else {}
        return {"order": model.order, **free}
    paths = [path for _, _, path in pairs(model.transfers)]
    forms: dict[str, set[int]] = {
        "lags": {len(path.denominator) - 1 for path in paths},
        "zeros": {len(path.numerator) - 1 for path in paths},
        "integrates": {path.integrates for path in paths},
    }
    shared: dict[str, Any] = {name: min(values) for name, values in forms.items() if len(values) == 1}
    effects = [[path is not None for path in row] for row in model.transfers]
    return {"structure": sf.Process(effects=effects, **shared), "curves": bool(model.curves)}


def _account(trial: Model, model: Model, part: str) -> str:
    differences = [f"order {trial.order}"] * (trial.order != model.order)
    differences += ["no curves"] * bool(model.curves and not trial.curves)
    form = f"(which has {' and '.join(differences)})" if differences else "of the same form"
    rows = "is of the whole log" if model.info.used or model.info.left_out else "uses all rows"
    return f"The {part} were held out of a trial fit {form} for this score. The model above {rows}."


def fit_and_score(fitter: Fitter, data: Data, share: float, at_rest: bool = False) -> ScoredModel:
    with progress("Fitting"):
        model = fitter(data)
    data = data.without(model.info.outliers)  # one code of -9999 would swamp any score
    if share == 0:
        reason = "as asked"
    elif min(share, 1 - share) * len(data) < _LEAST_ROWS:
        reason = "as the record is too short"
    else:
        reason = "as no part of the record both moves and can be spared"
        for place, train, test in _splits(data, share, at_rest, model.info.left_out):
            try:
                with progress("Scoring on held-out rows"):
                    trial = fitter(train, **same_form(model))
                    score = fair_score(trial, test)
            except DataError:
                reason = "as the rest of the record would not give a model"
                break
            return ScoredModel(model, data, score, True, _account(trial, model, f"{place} {share:.0%} of the rows"))
    account = f"Nothing was held out, {reason}, so this score flatters. Try statefit compare on a second record."
    return ScoredModel(model, data, own_score(model, data), False, account)


def stream_and_score(fitter: Fitter, chunks: Iterable[tuple[Data, bool]], share: float, rows: int) -> ScoredModel:
    """The same from a summary, in constant memory. The last `rows` rows or so are held out."""
    summary, tail = None, list[tuple[Data, bool]]()

    def absorb(data: Data, continues: bool) -> sf.Summary:
        target = sf.Summary(len(data.outputs), len(data.inputs)) if summary is None else summary
        if not continues:
            target.new_experiment()
        target.update(data)
        return target

    for chunk in chunks:
        tail.append(chunk)
        while sum(len(data) for data, _ in tail[1:]) >= rows / 2:
            summary = absorb(*tail.pop(0))
    if not tail:
        raise DataError("There are no rows of readings.")
    test = Data.join([data for data, _ in tail])
    starts = accumulate((len(data) for data, _ in tail), initial=0)
    seams = {start for start, (_, continues) in zip(starts, tail, strict=False) if continues}
    test = test.replace(breaks=[row for row in test.breaks if row not in seams])
    if summary is None:
        return fit_and_score(fitter, test, share)
    earlier = deepcopy(summary)
    model = fitter(absorb(test, tail[0][1]))
    trial = fitter(earlier, **same_form(model)) if share else None
    part = f"last {len(test):,} rows"
    account = _account(trial, model, part) if trial else f"Nothing was held out, as asked. These are the {part}."
    return ScoredModel(model, test, fair_score(trial or model, test, spike_limit(model)), bool(trial), account)
