"""Process candidates: the best hypothesis about each output, and those that come near it."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace
from functools import partial

import numpy as np

from statefit.cleaning.excitation import tie_notes, tone_notes
from statefit.data import notes as say
from statefit.data.info import Info, Lazy, Note, OrderRow
from statefit.engine.finishing import error_covariance, restricted, robust
from statefit.engine.fit import Fit
from statefit.engine.hypothesis import Hypothesis
from statefit.engine.projection import Projection
from statefit.engine.residuals import pattern
from statefit.engine.search.scoring import Scored, Scorer, best_of, ranked
from statefit.engine.spread import Spread
from statefit.engine.starts.fresh import coloured, swapped
from statefit.engine.term import Naming
from statefit.likelihood.criteria import penalty
from statefit.model.model import Model
from statefit.structures.candidate import CLOSE_ENOUGH, Candidate
from statefit.structures.process.building import model_of
from statefit.structures.process.labels import described
from statefit.structures.process.readings import Readings
from statefit.structures.process.runs import Runs
from statefit.structures.process.searching import Searches
from statefit.transforms.restore import scored

_RIVALS = 5  # of each output


def likeliest_candidates(searches: Searches, among_others: bool = False) -> list[Candidate]:
    """The most likely model, then those near it. Empty if there is none: see `Searches.likeliest`."""
    if not (best := searches.likeliest(among_others)):
        return []
    scorers = [search.scorer for search in searches.whole]
    fits = [scorer.fit(one) for scorer, one in zip(scorers, best, strict=True)]
    scores = [scorer.bic(one) for scorer, one in zip(scorers, best, strict=True)]
    score = sum(scores) + _shared_errors(fits)
    acting = {j for search in searches.rough for j in _acting(search.scorer)}
    maker = _Maker(searches, fits, acting, orders=() if searches.order else _orders(scorers, best))
    hypotheses = [one.hypothesis for one in best]
    field = [maker.candidate(hypotheses, score)]
    for i, (scorer, own) in enumerate(zip(scorers, best, strict=True)):
        others = [one for one in scorer.seen.values() if one.hypothesis.form != own.hypothesis.form]
        turned = [scorer.refined(hypothesis, 3) for hypothesis in swapped(fits[i])]
        others = [one for one in ranked(others + turned) if one.usable]
        if searches.order:
            others = [one for one in others if one.hypothesis.order == own.hypothesis.order]
        for other in others[:_RIVALS]:
            behind = max(scorer.bic(other) - scores[i], 1e-6)
            rival = maker.candidate([*hypotheses[:i], other.hypothesis, *hypotheses[i + 1 :]], score + behind)
            field.append(replace(rival, label=rival.label + ", with two inputs' parts swapped") if other in turned else rival)
    return field


def promising(searches, misfits) -> bool:
    spreads, ahead = np.nanstd(searches.stages[0].readings.record.y, axis=0), 0.0
    for search, spread, misfit in zip(searches.rough, spreads, misfits, strict=True):
        ahead += 1.5 * misfit - np.sqrt(search.scorer.fit(search.rough).variance) / spread
        if ahead < -CLOSE_ENOUGH:
            break
    return bool(ahead > 0)


def simulator_candidates(searches: Searches) -> list[Candidate]:
    if not (best := searches.simulators()):
        return []
    scorers = [search.scorer for search in searches.whole]
    plain = [scorer.fit(one) for scorer, one in zip(scorers, best, strict=True)]
    acting = {path.input for one in best for path in one.hypothesis.paths}
    noisy = [scorer.fit(scorer.refined(coloured(fit), 10)) for scorer, fit in zip(scorers, plain)]
    return [_Maker(searches, fits, acting, fits is plain).candidate([f.hypothesis for f in fits], 0.0) for fits in (plain, noisy)]


def _shared_errors(fits: list[Fit]) -> float:
    """What the BIC gains because errors that are correlated between outputs count once."""
    if (m := len(fits)) < 2:
        return 0.0
    S, count = error_covariance(fits), min(fit.count for fit in fits)
    return min(count * (np.linalg.slogdet(S)[1] - np.log(S.diagonal()).sum()) + m * (m - 1) / 2 * penalty(count), 0)


def _acting(scorer: Scorer) -> Iterator[int]:
    """The inputs whose paths in the best hypothesis earn their place, and are not just there by a constraint."""
    best = best_of(*scorer.seen.values())
    for path in best.hypothesis.paths:
        rest = best.hypothesis.without(path)
        if not scorer.constraints.violations(rest) or scorer.refined(rest, 4).score > best.score:
            yield path.input


def _orders(scorers: list[Scorer], best: list[Scored]) -> tuple[OrderRow, ...]:
    """The best score of each order, as far as changing one output's hypothesis reaches."""
    total = sum(one.hypothesis.order for one in best)
    scores = {total: 0.0}
    for scorer, own in zip(scorers, best, strict=True):
        for one in scorer.seen.values():
            if one.usable and (order := total - own.hypothesis.order + one.hypothesis.order):
                scores[order] = min(max(one.score - own.score, 0.0), scores.get(order, np.inf))
    return tuple(OrderRow(order, 0.0, score) for order, score in sorted(scores.items()))


class _Maker:
    """Makes candidates, with what testing the `best` fits has shown.

    acting: inputs with a real effect. orders: their scores, where these are the most likely hypotheses.
    """

    def __init__(
        self,
        searches: Searches,
        best: list[Fit],
        acting: set[int],
        simulates: bool = False,
        orders: tuple[OrderRow, ...] | None = None,
    ) -> None:
        self.evidence, self.readings, self.best, self.simulates = searches.evidence, searches.readings, best, simulates
        self.orders, self.likeliest, self.acting = orders or (), orders is not None, acting
        patterns = [pattern(fit, self.evidence.study.feedthrough) for fit in best]
        self.lack_of_fit = max(one.statistic / one.freedom for one in patterns)
        self.exhausts = not any(one.significant for one in patterns)
        self.fits = not any(one.matters for one in patterns)

    def _fits(self, hypotheses: list[Hypothesis]) -> list[Fit]:
        return [fit.projection.errors(hypothesis) for fit, hypothesis in zip(self.best, hypotheses, strict=True)]

    def candidate(self, hypotheses: list[Hypothesis], score: float) -> Candidate:
        plain = self.evidence.study.feedback or all(one.flexibility < 2 for one in hypotheses)
        fits = self._fits(hypotheses)
        return Candidate(
            described(hypotheses) + ", fitted for simulation" * self.simulates,
            Lazy(partial(self._model, hypotheses)),
            score,
            sum(one.order for one in hypotheses),
            sum(fit.parameters for fit in fits),
            self.exhausts,
            self.fits and plain,
            self.simulates,
            rough=Lazy(lambda: model_of(self._fits(hypotheses), self.evidence)),
            runs=(Runs(fits, False), *[Runs(fits, True)] * any(one.events for one in hypotheses)),
        )

    def _model(self, hypotheses: list[Hypothesis]) -> Model:
        evidence, readings, fits = self.evidence, self.readings, self._fits(hypotheses)
        channels, data = evidence.channels, evidence.data
        if self.likeliest and self.fits:
            fits = [restricted(fit) for fit in fits]
        if stamped := Readings.stamped(evidence):
            fits = [_on_stamps(fit, readings, stamped, i) for i, fit in enumerate(fits)]
        tails: list[float | None] = [None] * len(fits)
        if self.fits and not evidence.study.coarse:  # else large errors are the model's own failings, or rounding
            fits, tails = map(list, zip(*map(robust, fits), strict=True))
        rows = []
        for fit, i in zip(fits, channels.live_outputs, strict=True):
            rows += fit.described(Naming(data.outputs[i], channels.scale[channels.inputs + i], (stamped or readings).clock))
        built = model_of(fits, evidence, [Spread(fit, not self.fits, own) for fit, own in zip(fits, tails, strict=True)])
        found = Info(
            "auto",
            (*self._notes(built), *say.disturbances(rows, data.dt, data.units)),
            focus="simulation" if self.simulates else "prediction",
            lack_of_fit=self.lack_of_fit,
            tails=min(filter(None, tails), default=None),
            orders=self.orders,
            disturbances=tuple(rows),
        )
        info = evidence.info(found)
        if stamped:
            info = replace(info, notes=tuple(note for note in info.notes if note.code != "uneven-time"))
        return built.replace(info=scored(info, lambda: built.replace(info=info), data))

    def _notes(self, model: Model) -> Iterator[Note]:
        study, names = self.evidence.study, self.evidence.input_names
        if study.feedback:
            yield say.feedback(True, None)
        yield from tie_notes(study, names)
        # A few tones do pin down a simple enough form. Its error bars say whether they have.
        if (narrow := list(tone_notes(study, max(model.order, 2), names))) and _vague(model, self.readings):
            yield from narrow
        if idle := [name for j, name in enumerate(names) if j not in self.acting]:
            yield say.no_input_effect(idle, len(idle) == len(names))
            # The response to one step could as well be that to another input's one step, a little earlier or later.
            steps = (abs(np.diff(self.readings.record.u, axis=0)) > 0).sum(axis=0)
            once = [name for name, count in zip(names, steps, strict=True) if count == 1]
            if len(once) > 1 and set(once) & set(idle):
                yield say.tied_inputs(once)
        if not self.fits:
            yield say.lack_of_fit(model.order, self.simulates, None)


def _on_stamps(fit: Fit, grid: Readings, stamped: Readings, output: int) -> Fit:
    """A fit on the even grid, refined on the same record's rows at their own stamps."""
    start = fit.hypothesis.retimed(1, lambda time: grid.time_of(time) - stamped.clock[0])
    return Projection(stamped.output(output), fit.constraints).estimate(start, 30, tolerance=0.003)


def _vague(model: Model, readings: Readings) -> bool:
    """Whether the error of some step response is over a tenth of it."""
    count = min(len(readings.record) // 4 + 2, 2000)
    return bool((np.square(model.step_std(count)).sum(axis=0) > 0.01 * np.square(model.step(count)).sum(axis=0)).any())
