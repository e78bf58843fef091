"""From a source to process candidates: the best explanation of each output, and those that come near it."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace
from functools import partial

import numpy as np

from statefit.cleaning.excitation import tie_notes, tone_notes
from statefit.data import notes as say
from statefit.data.info import Info, Lazy, Note
from statefit.model.model import Model
from statefit.sources.source import Evidence
from statefit.structures.candidate import Candidate
from statefit.structures.process.building import model_of
from statefit.structures.process.checking import pattern
from statefit.structures.process.explanation import Explanation
from statefit.structures.process.found import Found, error_covariance
from statefit.structures.process.readings import Readings
from statefit.structures.process.runs import Runs
from statefit.structures.process.search import Scored, Search, Wishes
from statefit.summary.arx import significant
from statefit.transforms.restore import scored

_RIVALS = 5  # of each output
_FALSE_ALARM = 1e-4  # the chance that the right explanation is found to leave a pattern
_SLIGHT = 0.015  # of the errors' variance: a pattern that explains less, however sure, is too small to matter


def process_candidates(
    evidence: Evidence, readings: Readings, wishes: list[Wishes], order: int | None
) -> list[Candidate]:
    """The most likely explanation, then those near it. Empty if none of the form asked for can be fitted."""
    if not (searched := _searched(readings, wishes, order)):
        return []
    found = [Found(search.objective, search.limits, best.plant) for search, best in searched]
    score = sum(best.score for _, best in searched)
    if (m := len(found)) > 1:  # errors that are correlated between outputs count once
        S = error_covariance([one.errors for one in found])
        shared = np.linalg.slogdet(S)[1] - np.log(S.diagonal()).sum()
        score += min(min(one.errors.count for one in found) * shared + m * (m - 1) / 2 * searched[0][0].price, 0)
    maker = _Maker(evidence, readings, found)
    field = [maker.candidate(found, score)]
    for i, (search, best) in enumerate(searched):
        others = sorted(one for one in search.seen.values() if not one.breaches and one.plant.form != best.plant.form)
        for other in [one for one in others if not order or one.plant.order == best.plant.order][:_RIVALS]:
            rival = [*found[:i], replace(found[i], plant=other.plant), *found[i + 1 :]]
            field.append(maker.candidate(rival, score + max(other.score - best.score, 1e-6)))
    return field


def process_simulators(
    evidence: Evidence, readings: Readings, wishes: list[Wishes], order: int | None
) -> list[Candidate]:
    """The simplest paths that follow the record from the inputs alone; then the same, refitted under coloured noise."""
    if not (searched := _searched(readings, [replace(one, disturbed=False) for one in wishes], order)):
        return []
    plain = [Found(search.objective, search.limits, best.plant) for search, best in searched]
    coloured = [
        replace(one, plant=search.fitted(search.coloured(one.errors), 10).plant)
        for one, (search, _) in zip(plain, searched, strict=True)
    ]
    return [_Maker(evidence, readings, found, found is plain).candidate(found, 0.0) for found in (plain, coloured)]


def _searched(readings: Readings, wishes: list[Wishes], order: int | None) -> list[tuple[Search, Scored]]:
    """Each output's search and its best explanation, or nothing if one has none."""
    few, searched = readings.for_search(), []
    for i, wish in enumerate(wishes):
        search = Search(readings.objective(i), readings.scans, wish)
        if few is readings:
            searched.append((search, search.run()))
        else:
            dead = {j: time / few.size for j, time in wish.dead.items()}
            rough = Search(few.objective(i), few.scans, replace(wish, dead=dead)).run().plant
            searched.append((search, search.polish(rough.stretched(few.size, few.clock[0] - readings.clock[0]))))
    if order and len(wishes) > 1:
        searched = _sharing(order, [search for search, _ in searched])
    return searched if all(not best.breaches and best.score < np.inf for _, best in searched) else []


def _sharing(order: int, searches: list[Search]) -> list[tuple[Search, Scored]]:
    """The best explanations among those seen whose orders add up to `order`."""
    totals: dict[int, list[Scored]] = {0: []}
    for search in searches:
        grown = [[*chosen, one] for chosen in totals.values() for one in search.seen.values() if not one.breaches]
        grown.sort(key=lambda chosen: -sum(one.score for one in chosen))
        totals = {sum(one.plant.order for one in chosen): chosen for chosen in grown}
    return [
        (search, search.fitted(one.plant, 12)) for search, one in zip(searches, totals.get(order, ()), strict=False)
    ]


class _Maker:
    """Makes candidates, with what checking the `best` explanations has shown."""

    def __init__(self, evidence: Evidence, readings: Readings, best: list[Found], simulates: bool = False) -> None:
        self.evidence, self.readings, self.best, self.simulates = evidence, readings, best, simulates
        patterns = [pattern(one.objective, one.errors, evidence.study.feedthrough) for one in best]
        self.lack_of_fit = max(statistic / count for statistic, count in patterns)
        self.fits = not any(
            significant(statistic, count, _FALSE_ALARM) and statistic - count > _SLIGHT * one.errors.count
            for one, (statistic, count) in zip(best, patterns, strict=True)
        )

    def candidate(self, found: list[Found], score: float) -> Candidate:
        plants = [one.plant for one in found]
        # In a loop, simulation is no judge.
        plain = self.evidence.study.feedback or all(map(_is_plain, plants))
        return Candidate(
            "; ".join(map(_described, plants)) + ", fitted for simulation" * self.simulates,
            Lazy(partial(self._model, found)),
            score,
            sum(plant.order for plant in plants),
            sum(plant.parameters for plant in plants),
            self.fits,
            self.fits and plain,
            self.simulates,
            rough=Lazy(partial(model_of, found, self.evidence, None)),
            runs=(
                Runs(found, False),
                *[Runs(found, True)] * any(plant.tones or plant.jumps or plant.loads for plant in plants),
            ),
        )

    def _model(self, found: list[Found]) -> Model:
        evidence, readings = self.evidence, self.readings
        channels, data, outputs = evidence.channels, evidence.data, evidence.channels.live_outputs
        if stamped := Readings.stamped(evidence):
            found = [one.on(stamped.objective(i), readings.clock, stamped.clock) for i, one in enumerate(found)]
        clock, scales = (stamped or readings).clock, channels.scale[channels.inputs :]
        rows = tuple(
            row for one, i in zip(found, outputs, strict=True) for row in one.rows(data.outputs[i], scales[i], clock)
        )
        built = model_of(found, evidence, "white" if self.fits else "correlated")
        notes = (*self._notes(found, built), *(say.disturbance(row, data.dt, data.units) for row in rows))
        focus = "simulation" if self.simulates else "prediction"
        info = evidence.info(Info("auto", notes, focus=focus, lack_of_fit=self.lack_of_fit, disturbances=rows))
        info = replace(info, notes=tuple(note for note in info.notes if not (stamped and note.code == "uneven-time")))
        return built.replace(info=scored(info, lambda: built, data))

    def _notes(self, found: list[Found], model: Model) -> Iterator[Note]:
        study, names = self.evidence.study, self.evidence.input_names
        if study.feedback:
            yield say.feedback(True, None)
        yield from tie_notes(study, names)
        # A few tones do pin down a simple enough form. Its error bars say whether they have.
        if (narrow := list(tone_notes(study, max(model.order, 2), names))) and _vague(model, self.readings):
            yield from narrow
        if idle := [name for j, name in enumerate(names) if not any(one.plant.path(j) for one in found)]:
            yield say.no_input_effect(idle, len(idle) == len(names))
        if not self.fits:
            yield say.lack_of_fit(model.order, self.simulates, None)


def _is_plain(plant: Explanation) -> bool:
    """Whether one kind of disturbance is enough. Several, or noise of high order, can mop up after a wrong plant."""
    return plant.noise.order + bool(plant.tones) + bool(plant.jumps or plant.loads) < 2


def _vague(model: Model, readings: Readings) -> bool:
    """Whether the error of some step response is over a tenth of it."""
    count = min(len(readings.record) // 4 + 2, 2000)
    return bool((np.square(model.step_std(count)).sum(axis=0) > 0.01 * np.square(model.step(count)).sum(axis=0)).any())


def _described(plant: Explanation) -> str:
    def counted(count: int, noun: str) -> list[str]:
        return [f"{count} {noun}{'s' * (count > 1)}"] * (count > 0)

    paths = (
        ["integrator"] * p.integrates + counted(len(p.times), "lag") + counted(p.zeros, "zero") for p in plant.paths
    )
    others = ["wander"] * plant.noise.wanders + [f"noise of order {plant.noise.order}"] * bool(plant.noise.ar)
    others += counted(len(plant.tones), "tone") + counted(len(plant.jumps), "jump") + counted(len(plant.loads), "load")
    others += ["a start in motion"] * plant.moving
    return (" / ".join(map(", ".join, paths)) or "no effect") + " with " * bool(others) + ", ".join(others)
