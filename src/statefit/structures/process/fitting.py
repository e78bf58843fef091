"""From a source to process candidates: the best explanation of each output, and those that come near it."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from itertools import pairwise

import numpy as np

from statefit.basics.arrays import Array
from statefit.cleaning.excitation import tie_notes, tone_notes
from statefit.data import notes as say
from statefit.data.info import Info, Lazy, Note, OrderRow
from statefit.model.model import Model
from statefit.sources.source import Evidence
from statefit.structures.candidate import CLOSE_ENOUGH, OUTCLASSED, Candidate
from statefit.structures.process.building import model_of
from statefit.structures.process.explanation import Explanation
from statefit.structures.process.found import Found, error_covariance
from statefit.structures.process.readings import SEARCHED, Readings
from statefit.structures.process.runs import Runs
from statefit.structures.process.search.checking import pattern
from statefit.structures.process.search.scoring import Scored
from statefit.structures.process.search.walk import WALKED, Search
from statefit.structures.process.search.wishes import Wishes
from statefit.transforms.restore import scored

_BLURRED = 0.01  # of an output's spread: errors below this may be due to taking block means
_PROMISING = 1.5  # times the free form's misfit: a first fit that misses by more will not catch up
_SMALL = 3000  # numbers in a record
_RIVALS = 5  # of each output


class ProcessSearch:
    """The searches of all outputs. `order` is that of all their paths together, if it was given."""

    def __init__(self, evidence: Evidence, readings: Readings, wishes: list[Wishes], order: int | None) -> None:
        self.evidence, self.readings, self.order = evidence, readings, order
        # From all the rows to the fewest. The search starts on the last, and each before it polishes the answer.
        self._levels, size = [(readings, _searches(readings, wishes, 1))], 1
        for count in int(WALKED / 1.25), SEARCHED:
            if (fewer := self._levels[-1][0].for_search(count)) is not self._levels[-1][0]:
                size, plain = size * fewer.size, [replace(wish, cycles=()) for wish in wishes]
                self._levels.append((fewer, _searches(fewer, plain, size)))
        (_, self._whole), (self._few, self._rough) = self._levels[0], self._levels[-1]

    @property
    def ample(self) -> bool:
        """Whether the record is neither small nor one of few moves, where a free form's misfit may grow many times
        over on other rows."""
        return self.readings.record.z.size >= _SMALL and not self.evidence.study.seldom_moves

    def _best(self, disturbed: bool, among_others: bool = False) -> list[Scored]:
        """Each output's best explanation, or nothing if one has none."""
        study, rough = self.evidence.study, self._rough
        for fewer, searches in self._levels * (among_others and not study.guessed):
            if fewer.size > 1:  # block means have errors of their own
                break
            for search, root in zip(searches, study.arx.root, strict=True):
                search.yardstick = OUTCLASSED * float(root @ root)
        # In a small test, even a model that is not true may be the best of the field.
        gives_up, found = among_others and self.ample, {}
        for search in _worst_first(rough) if gives_up else rough:
            found[search] = search.run() if disturbed else search.simulator()
            if gives_up and self._untrue(search, found[search]):
                return []
        best = [found[search] for search in rough]
        if self.order and len(best) > 1:
            best = _sharing(self.order, rough, disturbed)
        lost = any(search.behind(one) > 0 for search, one in zip(rough, best, strict=False))
        for (fewer, _), (_, searches) in pairwise(reversed(self._levels)):
            pairs = zip(searches, best, strict=False)
            best = [search.polish(one.plant, fewer, disturbed and not lost) for search, one in pairs]
            if gives_up and any(search.behind(one) > 0 for search, one in zip(searches, best, strict=False)):
                return []
        return best if all(not one.breaches and one.score < np.inf for one in best) else []

    def _untrue(self, search: Search, best: Scored) -> bool:
        """Whether an output's best explanation is behind; or, of several, leaves a pattern under many disturbances.
        In a loop, though, that is how the loads show."""
        piled = len(self._rough) > 1 and not self.evidence.study.feedback and best.plant.kinds > 2
        errors = search.objective.errors(best.plant)
        return search.behind(best) > 0 or (piled and pattern(search.objective, errors, False).significant)

    def _orders(self, best: list[Scored]) -> tuple[OrderRow, ...]:
        """The best score of each order, as far as changing one output's explanation reaches."""
        total, scores = sum(one.plant.order for one in best), {}
        for search, own in zip(self._whole, best, strict=True):
            for one in sorted(search.seen.values(), reverse=True):
                if not one.breaches and one.score < np.inf and (order := total - own.plant.order + one.plant.order):
                    scores[order] = max(one.score - own.score, 0.0)
        return (
            ()
            if self.order
            else tuple(OrderRow(order, 0.0, score) for order, score in sorted((scores | {total: 0.0}).items()))
        )

    def _found(self, best: list[Scored]) -> list[Found]:
        return [
            Found(search.objective, search.limits, one.plant) for search, one in zip(self._whole, best, strict=True)
        ]

    def candidates(self, among_others: bool = False) -> list[Candidate]:
        """The most likely explanation, then those near it. Empty if none of the form asked for can be fitted.

        among_others: whether the free form stands by. The search then ends where it cannot win, and of an ample
        record gives nothing as soon as one output shows that no such model is true.
        """
        if not (best := self._best(True, among_others)):
            return []
        scores = [search.criterion(one) for search, one in zip(self._whole, best, strict=True)]
        found, score = self._found(best), sum(scores)
        if (m := len(found)) > 1:  # errors that are correlated between outputs count once
            S = error_covariance([one.errors for one in found])
            shared = np.linalg.slogdet(S)[1] - np.log(S.diagonal()).sum()
            score += min(min(one.errors.count for one in found) * shared + m * (m - 1) / 2 * self._whole[0].price, 0)
        maker = _Maker(
            self.evidence,
            self.readings,
            found,
            set().union(*(search.acting for search in self._rough)),
            orders=self._orders(best),
        )
        field = [maker.candidate(found, score)]
        for i, (search, own) in enumerate(zip(self._whole, best, strict=True)):
            others = [one for one in search.seen.values() if one.plant.form != own.plant.form]
            swapped = [search.fitted(plant, 3) for plant in search.moves.swapped(own.plant)]
            others = sorted(one for one in others + swapped if not one.breaches)
            for other in [one for one in others if not self.order or one.plant.order == own.plant.order][:_RIVALS]:
                rival = [*found[:i], replace(found[i], plant=other.plant), *found[i + 1 :]]
                one = maker.candidate(rival, score + max(search.criterion(other) - scores[i], 1e-6))
                field.append(replace(one, label=one.label + ", with two inputs' parts swapped" * (other in swapped)))
        return field

    def promising(self, misfits: Array) -> bool:
        """Whether a first fit of the paths alone comes near these errors over each output's spread."""
        spreads, ahead = np.nanstd(self._few.record.y, axis=0), 0.0
        for search, spread, misfit in zip(self._rough, spreads, misfits, strict=True):
            ahead += _PROMISING * misfit - np.sqrt(search.objective.errors(search.plain).variance) / spread
            if ahead < -CLOSE_ENOUGH:
                break
        return bool(ahead > 0)

    def simulators(self) -> list[Candidate]:
        """The simplest paths that follow the record from the inputs alone; then the same under coloured noise."""
        if not (best := self._best(False)):
            return []
        plain, acting = self._found(best), {path.input for one in best for path in one.plant.paths}
        pairs = zip(plain, self._whole, strict=True)
        coloured = self._found([search.fitted(search.moves.coloured(one.errors), 10) for one, search in pairs])
        makers = (_Maker(self.evidence, self.readings, found, acting, found is plain) for found in (plain, coloured))
        return [maker.candidate(maker.best, 0.0) for maker in makers]


def _worst_first(searches: list[Search]) -> Iterator[Search]:
    """Those whose first fit is behind the yardstick go first, since they may end the whole search."""
    later = []
    for search in searches:
        if search.behind(search.first) > 0:
            yield search
        else:
            later.append(search)
    yield from later


def _searches(readings: Readings, wishes: list[Wishes], size: int) -> list[Search]:
    """One for each output, of rows that each stand for `size` of the record's."""
    searches = []
    for i, wish in enumerate(wishes):
        dead = {j: time / size for j, time in wish.dead.items()}
        searches.append(Search(readings.objective(i), readings.scans, replace(wish, dead=dead)))
        if size > 1:
            searches[-1].floor = float(_BLURRED * np.nanstd(readings.record.y[:, i])) ** 2
    return searches


def _sharing(order: int, searches: list[Search], disturbed: bool) -> list[Scored]:
    """The best explanations among those seen whose orders add up to `order`."""
    totals: dict[int, list[Scored]] = {0: []}
    for search in searches:
        allowed = [one for one in search.seen.values() if not one.breaches and (disturbed or not one.plant.disturbed)]
        grown = [[*chosen, one] for chosen in totals.values() for one in allowed]
        grown.sort(key=lambda chosen: -sum(one.score for one in chosen))
        totals = {sum(one.plant.order for one in chosen): chosen for chosen in grown}
    return [search.fitted(one.plant, 12) for search, one in zip(searches, totals.get(order, ()), strict=False)]


class _Maker:
    """Makes candidates, with what checking the `best` explanations has shown.

    acting: inputs with a real effect. orders: their scores, where these are the most likely explanations.
    """

    def __init__(
        self,
        evidence: Evidence,
        readings: Readings,
        best: list[Found],
        acting: set[int],
        simulates: bool = False,
        orders: tuple[OrderRow, ...] | None = None,
    ) -> None:
        self.evidence, self.readings, self.best, self.simulates = evidence, readings, best, simulates
        self.orders, self.likeliest = orders or (), orders is not None
        patterns = [pattern(one.objective, one.errors, evidence.study.feedthrough) for one in best]
        self.acting, self.lack_of_fit = acting, max(one.statistic / one.freedom for one in patterns)
        self.exhausts, self.fits = (
            not any(one.significant for one in patterns),
            not any(one.matters for one in patterns),
        )

    def candidate(self, found: list[Found], score: float) -> Candidate:
        plants = [one.plant for one in found]
        # Several disturbances, or noise of high order, can mop up after a wrong plant. In a loop, though, that
        # is how the loads show, and simulation is no judge.
        plain = self.evidence.study.feedback or all(plant.kinds < 2 for plant in plants)
        return Candidate(
            "; ".join(map(_described, plants)) + ", fitted for simulation" * self.simulates,
            Lazy(partial(self._model, found)),
            score,
            sum(plant.order for plant in plants),
            sum(plant.parameters for plant in plants),
            self.exhausts,
            self.fits and plain,
            self.simulates,
            rough=Lazy(partial(model_of, found, self.evidence, None)),
            runs=(
                Runs(found, False),
                *[Runs(found, True)] * any(plant.eventful for plant in plants),
            ),
        )

    def _model(self, found: list[Found]) -> Model:
        evidence, readings = self.evidence, self.readings
        channels, data, outputs = evidence.channels, evidence.data, evidence.channels.live_outputs
        if self.likeliest and self.fits:
            found = [one.restricted() for one in found]
        if stamped := Readings.stamped(evidence):
            found = [one.on(stamped.objective(i), readings.clock, stamped.clock) for i, one in enumerate(found)]
        if self.fits and not evidence.study.coarse:  # else large errors are the model's own failings, or rounding
            found = [one.robust() for one in found]
        tails = min((one.tails for one in found if one.tails), default=None)
        clock, scales = (stamped or readings).clock, channels.scale[channels.inputs :]
        rows = tuple(
            row for one, i in zip(found, outputs, strict=True) for row in one.rows(data.outputs[i], scales[i], clock)
        )
        built = model_of(found, evidence, "white" if self.fits else "correlated")
        notes = (*self._notes(built), *say.disturbances(rows, data.dt, data.units))
        focus = "simulation" if self.simulates else "prediction"
        info = evidence.info(
            Info(
                "auto",
                notes,
                focus=focus,
                lack_of_fit=self.lack_of_fit,
                tails=tails,
                orders=self.orders,
                disturbances=rows,
            )
        )
        info = replace(info, notes=tuple(note for note in info.notes if not (stamped and note.code == "uneven-time")))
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
    others += counted(len(plant.waves), "tone") + counted(len(plant.jumps), "jump") + counted(len(plant.loads), "load")
    others += ["a trend"] * plant.trends + ["a shared lag"] * plant.shared + ["a start in motion"] * plant.moving
    return (" / ".join(map(", ".join, paths)) or "no effect") + " with " * bool(others) + ", ".join(others)
