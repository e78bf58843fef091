"""From a source to process candidates: the best explanation of each output, and those that come near it."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace
from functools import partial

import numpy as np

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
from statefit.structures.process.search import Scored, Search, Wishes
from statefit.summary.arx import significant
from statefit.transforms.restore import scored

_RIVALS = 5  # of each output


def process_candidates(evidence: Evidence, readings: Readings, wishes: list[Wishes]) -> list[Candidate]:
    """The best first. Empty if nothing of the form that was asked for can be fitted."""
    few = readings.for_search()
    searched = [_searched(readings, few, i, one) for i, one in enumerate(wishes)]
    if any(best.breaches or best.score == np.inf for _, best in searched):
        return []
    found = [Found(search.objective, search.limits, best.plant) for search, best in searched]
    score = sum(best.score for _, best in searched)
    if (m := len(found)) > 1:  # errors that are correlated between outputs count once
        S = error_covariance([one.errors for one in found])
        shared = np.linalg.slogdet(S)[1] - np.log(S.diagonal()).sum()
        score += min(min(one.errors.count for one in found) * shared + m * (m - 1) / 2 * searched[0][0].price, 0)
    patterns = [pattern(one.objective, one.errors) for one in found]
    fits = not any(statistic > 1.5 * count and significant(statistic, count, 1e-5) for statistic, count in patterns)
    info = Info("auto", focus="prediction", lack_of_fit=max(statistic / count for statistic, count in patterns))
    field = [_candidate(evidence, readings, found, score, info, fits)]
    for i, (search, best) in enumerate(searched):
        others = sorted(one for one in search.seen.values() if not one.breaches and one.plant.form != best.plant.form)
        for other in others[:_RIVALS]:
            rival = [*found[:i], replace(found[i], plant=other.plant), *found[i + 1 :]]
            field.append(_candidate(evidence, readings, rival, score + max(other.score - best.score, 1e-6), info, fits))
    return field


def _searched(readings: Readings, few: Readings, output: int, wishes: Wishes) -> tuple[Search, Scored]:
    search = Search(readings.objective(output), readings.scans, wishes)
    if few is readings:
        return search, search.run()
    dead = {j: time / few.size for j, time in wishes.dead.items()}
    rough = Search(few.objective(output), few.scans, replace(wishes, dead=dead)).run().plant
    return search, search.polish(rough.stretched(few.size, few.clock[0] - readings.clock[0]))


def _candidate(
    evidence: Evidence, readings: Readings, found: list[Found], score: float, info: Info, fits: bool
) -> Candidate:
    def model() -> Model:
        channels, data = evidence.channels, evidence.data
        names, scales = (
            [data.outputs[i] for i in channels.live_outputs],
            channels.scale[channels.inputs :][channels.live_outputs],
        )
        rows = tuple(
            row
            for one, name, scale in zip(found, names, scales, strict=True)
            for row in one.rows(name, scale, readings.clock)
        )
        notes = (*_notes(evidence, found, fits), *(say.disturbance(row, data.dt, data.units) for row in rows))
        whole = evidence.info(replace(info, notes=notes, disturbances=rows))
        if readings.uneven:
            whole = replace(whole, notes=tuple(note for note in whole.notes if note.code != "uneven-time"))
        built = model_of(found, evidence, "white" if fits else "correlated")
        return built.replace(info=scored(whole, lambda: built, data))

    label = "; ".join(_described(one.plant) for one in found)
    return Candidate(
        label,
        Lazy(model),
        score,
        fits,
        sum(one.plant.parameters for one in found),
        Lazy(partial(model_of, found, evidence, None)),
    )


def _notes(evidence: Evidence, found: list[Found], fits: bool) -> Iterator[Note]:
    names = evidence.input_names
    if evidence.study.feedback:
        yield say.feedback(True, None)
    if idle := [name for j, name in enumerate(names) if not any(one.plant.path(j) for one in found)]:
        yield say.no_input_effect(idle, len(idle) == len(names))
    if not fits:
        yield say.lack_of_fit(sum(one.plant.order for one in found), False, None)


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
