"""From a hypothesis about each output to a candidate, and from that to the user's model."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace
from functools import cached_property, partial

import numpy as np

from statefit.cleaning.excitation import tie_notes, tone_notes
from statefit.data import notes as say
from statefit.data.info import DisturbanceRow, Info, Lazy, Note, OrderRow
from statefit.engine.finishing import restricted, robust
from statefit.engine.fit import Fit
from statefit.engine.hypothesis import Hypothesis
from statefit.engine.projection import Projection
from statefit.engine.residuals import Pattern, is_clean, may_be_clean, pattern
from statefit.engine.spread import Spread
from statefit.engine.term import Naming
from statefit.engine.terms.tone import Tone
from statefit.model.model import Model
from statefit.structures.candidate import Candidate
from statefit.structures.process.building import model_of
from statefit.structures.process.curved import straightened, with_curves
from statefit.structures.process.labels import described
from statefit.structures.process.readings import Readings
from statefit.structures.process.searching import Searches
from statefit.structures.process.simulator import ProcessSimulator
from statefit.transforms.restore import scored


class Maker:
    """Makes the candidate of these `best` fits, and those of hypotheses near them, which share their tests.

    acting: the inputs with a real effect. orders: their scores, where these are the most likely hypotheses.
    """

    def __init__(
        self, searches: Searches, best: list[Fit], acting: set[int], orders: tuple[OrderRow, ...] | None = None
    ) -> None:
        self.evidence, self.readings, self.best = searches.evidence, searches.readings, best
        self.acting, self.orders, self.likeliest = acting, orders or (), orders is not None
        self.simulates = not self.likeliest and not any(fit.hypothesis.noise.is_coloured for fit in best)

    @cached_property
    def _patterns(self) -> list[Pattern]:
        return [pattern(fit, self.evidence.study.feedthrough) for fit in self.best]

    @property
    def fits_record(self) -> bool:
        """Whether the errors hold no pattern that matters, and owe nothing to the inputs."""
        return all(is_clean(fit, self.evidence.study.feedthrough) for fit in self.best)

    @property
    def is_true(self) -> bool:
        """Several disturbances, or noise of high order, can follow a wrong plant's errors and leave no pattern. In a
        loop, though, that is how the loads show."""
        looped = self.evidence.study.feedback
        plain = all(fit.hypothesis.flexibility < 2 or (looped and not fit.hypothesis.first(Tone)) for fit in self.best)
        return self.likeliest and plain and self.fits_record

    @property
    def _has_real_events(self) -> bool:
        """Whether its tones and steps are what they seem, so that a simulation is credited with them."""
        any_events = any(fit.hypothesis.events for fit in self.best)
        return self.likeliest and (self.fits_record or (any_events and all(map(may_be_clean, self.best))))

    def _fits(self, hypotheses: list[Hypothesis]) -> list[Fit]:
        return [fit.projection.errors(hypothesis) for fit, hypothesis in zip(self.best, hypotheses, strict=True)]

    def _straight(self, fits: list[Fit]) -> list[Fit]:
        return [straightened(fit, self.is_true) for fit in fits]

    def candidate(self, score: float = 0.0, hypotheses: list[Hypothesis] | None = None) -> Candidate:
        """That of the best fits, or of other hypotheses. Its simulator has no curves."""
        own = hypotheses or [fit.hypothesis for fit in self.best]
        return Candidate(
            described(own) + ", fitted for simulation" * self.simulates,
            Lazy(partial(self._model, own)),
            score,
            sum(one.order for one in own),
            sum(fit.parameters for fit in self._fits(own)),
            self.likeliest and not any(one.significant for one in self._patterns),
            self.is_true,
            self.simulates,
            rough=Lazy(lambda: model_of(self._straight(self._fits(own)), self.evidence, is_true=self.is_true)),
            simulator=None
            if hypotheses
            else ProcessSimulator(self._straight(self.best), self.best if self._has_real_events else None),
        )

    def with_curves(self, model: Model) -> Model:
        """Another candidate's model, with the curves of the best fits."""
        return with_curves(model, self.best, [Spread(fit, True) for fit in self.best], self.evidence, False)

    def _model(self, hypotheses: list[Hypothesis]) -> Model:
        evidence, fits = self.evidence, self._fits(hypotheses)
        curved = any(one.curves for one in hypotheses)
        if self.likeliest and self.fits_record:
            fits = [restricted(fit) for fit in fits]
        if stamped := None if curved else Readings.stamped(evidence):
            fits = [_on_stamps(fit, self.readings, stamped, i) for i, fit in enumerate(fits)]
        tails: list[float | None] = [None] * len(fits)
        if self.fits_record and not evidence.study.coarse:  # else large errors are the model's failings, or rounding
            fits, tails = map(list, zip(*map(robust, fits), strict=True))
        spreads = [Spread(fit, not self.fits_record, own) for fit, own in zip(fits, tails, strict=True)]
        linear = self._straight(fits)
        errors = [
            spread if one is fit else Spread(one, True) for one, fit, spread in zip(linear, fits, spreads, strict=True)
        ]
        model = model_of(linear, evidence, errors, fits, self.is_true)
        info = self._info(model, fits, stamped, min(filter(None, tails), default=None))
        model = model.replace(info=scored(info, partial(model.replace, info=info), evidence.data))
        return with_curves(model, fits, spreads, evidence, True) if curved and self.is_true else model

    def _info(self, model: Model, fits: list[Fit], stamped: Readings | None, tails: float | None) -> Info:
        channels, data, rows = self.evidence.channels, self.evidence.data, list[DisturbanceRow]()
        for fit, i in zip(fits, channels.live_outputs, strict=True):
            naming = Naming(data.outputs[i], channels.scale[channels.inputs + i], (stamped or self.readings).clock)
            rows += fit.described(naming)
        found = Info(
            "auto",
            (*self._notes(model), *say.disturbances(rows, data.dt, data.units)),
            focus="simulation" if self.simulates else "prediction",
            lack_of_fit=max(one.statistic / one.freedom for one in self._patterns),
            tails=tails,
            orders=self.orders,
            disturbances=tuple(rows),
        )
        info = self.evidence.info(found)
        return replace(info, notes=tuple(note for note in info.notes if not (stamped and note.code == "uneven-time")))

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
        if not self.fits_record:
            yield say.lack_of_fit(model.order, self.simulates, None)


def _on_stamps(fit: Fit, grid: Readings, stamped: Readings, output: int) -> Fit:
    """A fit on the even grid, refined on the same record's rows at their own stamps."""
    start = fit.hypothesis.retimed(1, lambda time: grid.time_of(time) - stamped.clock[0])
    return Projection(stamped.output(output), fit.constraints).estimate(start, 30, tolerance=0.003)


def _vague(model: Model, readings: Readings) -> bool:
    """Whether the error of some step response is over a tenth of it."""
    count = min(len(readings.record) // 4 + 2, 2000)
    return bool((np.square(model.step_std(count)).sum(axis=0) > 0.01 * np.square(model.step(count)).sum(axis=0)).any())
