"""Dead time: where each input's effect begins, and whether the evidence for that is strong."""

from __future__ import annotations

from dataclasses import replace
from typing import Any

import numpy as np

from statefit.basics.arrays import Array
from statefit.basics.caches import remembering
from statefit.cleaning.study import FEW, USUAL_LAGS, Study, samples_needed, usable_lags
from statefit.data.record import Record
from statefit.likelihood.criteria import penalty
from statefit.likelihood.refine import Objective, refine
from statefit.likelihood.sample_errors import SampleObjective
from statefit.likelihood.window_errors import WindowObjective
from statefit.starts.onset import first_order_delays, onset
from statefit.starts.plant import Plant
from statefit.structures.statespace.maximum import affordable, memory, parameters, work_per_sample
from statefit.structures.statespace.order import rank_orders
from statefit.structures.statespace.structure import Freedom
from statefit.summary.arx import Arx, significant
from statefit.summary.windows import Windows, summarise

LONGEST = 1000  # samples: the longest dead time that is looked for
_ROWS = 8000  # samples used in the search
_DEAR = 2e7  # multiply-adds in one step of refinement for each delay
_TIE = 7.0  # in chi-squared: delays that differ by less than this cannot be told apart
_STRONG = 15.0  # in chi-squared: what a delay of one sample must gain over none; longer ones are more by chance


def slow_to_act(study: Study, looped: bool = False) -> list[int]:
    """The inputs with no clear effect within one sample.

    A controller's memory of the outputs passes for a slight one, so in a loop it must be large.
    """
    slight, evidence = 0.05 * study.windows.count * looped, enumerate(study.arx.prompt)
    return [j for j, (size, freedom) in evidence if not significant(size / study.inflation - slight, freedom, 1e-5)]


def find_delay(study: Study, freedom: Freedom) -> Array:
    """Dead time per input, in samples: the least that explains the data as well as any, or 0 on weak evidence."""
    delay = np.zeros(study.windows.inputs, int)
    if study.record is None or study.filled is None:
        return delay
    doubtful = study.feedback or study.mostly_imputed
    if not (
        late := list(range(len(delay))) if study.arx.exact or study.mostly_imputed else slow_to_act(study, doubtful)
    ):
        return delay
    filled = study.filled.excerpt(_ROWS)
    longest = min(LONGEST, int(np.median(np.diff(filled.edges))) // 3)
    if longest < 1 or len(filled) < 6 * samples_needed(study.order or 2, filled.inputs, filled.outputs):
        return delay
    for _ in range(min(len(late), 2)):
        for j in late:
            delay[j] = onset(filled, delay, j, longest, study.arx.resolution, int(study.feedback))
        if not delay.any():
            break
    guesses = [delay * (delay > 1 + study.feedback) if doubtful else delay]
    if doubtful:
        guesses.append(first_order_delays(study.record.excerpt(_ROWS), longest) * np.isin(range(len(delay)), late))
    if not (guesses := [guess for guess in guesses if guess.any()]):
        return 0 * delay
    if study.mostly_imputed:  # between a slow sensor's readings, D could stand in for any part of the delay
        study, freedom = replace(study, feedthrough=False), replace(freedom, feedthrough=False)
    search = _Search(study, freedom, filled, min(longest, int(1.3 * np.max(guesses)) + 4), guesses[0])
    # A model of many states can hold a sample of dead time too many, so a dear search for it gains next to nothing.
    if search.work > _DEAR and not doubtful and np.max(guesses) < study.windows.lags // 2:
        return delay_in_summary(study, freedom)
    return search.run(guesses)


def delay_in_summary(study: Study, freedom: Freedom) -> Array:
    """The same from a summary alone, as far as its window reaches."""
    windows, delay = study.windows, np.zeros(study.windows.inputs, int)
    arx, longest = Arx(windows, study.feedthrough), max(windows.lags - 2 * (study.order or 2), 0)
    for j in range(len(delay)) if arx.exact else slow_to_act(study):
        taps = (arx.evidence(arx.entries(j, np.arange(lag + 1))) for lag in range(longest + 2))
        # Without noise every tap is significant, so it must also be above the summary's resolution.
        least = windows.count * 1e4 * arx.exact
        onset = next((lag for lag, (size, count) in enumerate(taps) if significant(size - least, count)), 0)
        delay[j] = max(onset - 1, 0)
    if not delay.any():
        return delay

    def cost(lags: Array) -> float:
        moved = replace(study, windows=windows.delayed(lags), record=None, filled=None, trimmed=None)
        ranking = rank_orders(moved, freedom, study.order or 12)
        return ranking.scores[ranking.plant.order]

    # Where the effect sets in gently, its first taps are lost in the noise.
    costs = {cut: cost(np.maximum(delay - cut, 0)) for cut in {0, 1, 2, 4, int(delay.max())}}
    cut = max(cut for cut, value in costs.items() if value < min(costs.values()) + _STRONG)
    return np.maximum(delay - cut, 0)


class _Search:
    """Compares delays by the likelihood of the model itself, on rows that all of them can explain."""

    def __init__(self, study: Study, freedom: Freedom, filled: Record, longest: int, guess: Array) -> None:
        assert study.record is not None
        self.study, self.freedom, self.filled, self.longest = study, freedom, filled, longest
        self.record = affordable(study.record.excerpt(_ROWS), study.order or 4, 1e8)
        self.readings = np.count_nonzero(~np.isnan(self.record.y))
        # Step tests have their moves in those first rows. They start from rest, so the first input stands in.
        position, moves = filled.positions[1:], abs(np.diff(filled.u, axis=0)).sum(axis=1)
        early, later = moves[(position > 0) & (position <= longest)].sum(), moves[position > longest].sum()
        self.dropped = 0 if early > later and not moves[position == 1].any() else longest
        self._summary, self._start = remembering(self._summarised), remembering(self._started)
        self._explained = filled.shifted(np.zeros(filled.inputs, int), self.dropped)[0]
        self._descents: dict[tuple, tuple[float, Array, Plant]] = {}
        # The summary is many times quicker, and as good where its windows hold what the predictor remembers.
        lags, plant = self._lags(study.order), self.start(guess, study.order)
        whole = not (study.mostly_imputed or study.arx.exact or study.seldom_moves or study.missing > FEW)
        self.on_summary = whole and memory(plant.normalised(lags), lags)[-1] < 0.1
        rows = len(self.record) / (10 if self.on_summary else 1)
        self.work = rows * work_per_sample(filled, plant.order) * np.count_nonzero(guess)

    def _summarised(self, delay: tuple[int, ...], lags: int) -> Windows:
        return summarise(self.filled.shifted(np.array(delay), self.dropped)[0], lags)

    def _lags(self, order: int | None) -> int:
        return usable_lags(self._explained, order, max(USUAL_LAGS, 2 * (order or 0) // self.filled.outputs))

    def _started(self, delay: tuple[int, ...], order: int | None) -> Plant:
        windows = self._summary(delay, self._lags(order))
        study = replace(
            self.study, windows=windows, order=order, record=None, filled=None, trimmed=None, mostly_imputed=False
        )
        return study.states.plant(order) if order else rank_orders(study, self.freedom, 12, tentative=True).plant

    def start(self, delay: Array, order: int | None) -> Plant:
        """A start for this delay, of the best order if none is given."""
        return self._start(tuple(delay), order)

    def fit(self, delay: Array, start: Plant, rival: float = np.inf) -> tuple[float, Plant]:
        """The BIC, after steps that end where they cannot come near that of a `rival`."""
        record = self.record.shifted(delay, self.dropped)[0]
        steps = int(np.clip(2e9 / (len(record) * work_per_sample(record, start.order)), 1, 10))
        objective: Objective[Any] = (
            WindowObjective(self._summary(tuple(delay), self._lags(self.study.order)))
            if self.on_summary
            else SampleObjective(record, self.study.heavy and not self.study.coarse)
        )
        size = parameters(start.order, record.inputs, record.outputs) * penalty(len(record))
        fit = refine(objective, start, self.freedom, steps, 0.1, rival=rival - size + _TIE)
        exact = 2 * len(record) * np.log(np.maximum(self.study.arx.resolution / fit.plant.root.diagonal(), 1)).sum()
        return fit.cost + exact + size, fit.plant

    def descend(self, delay: Array) -> tuple[float, Array, Plant]:
        """The least cost near `delay`, by a pattern search, with the shortest delays that tie, and their plant."""
        if (key := tuple(delay)) not in self._descents:
            self._descents[key] = self._descent(delay)
        return self._descents[key]

    def _descent(self, delay: Array) -> tuple[float, Array, Plant]:
        first = self.fit(delay, self.start(delay, self.study.order))
        tried = {tuple(delay): first}

        def cost(j: int, lag: int) -> float:
            at = np.where(np.arange(len(delay)) == j, np.clip(lag, 0, self.longest), delay)
            if tuple(at) not in tried:
                tried[tuple(at)] = self.fit(at, *tried[tuple(delay)][::-1])
                if abs(lag - delay[j]) == 1:  # a neighbour's model can be a poor start: it may need other zeros
                    fresh = self.fit(at, self.start(at, first[1].order), tried[tuple(delay)][0])
                    tried[tuple(at)] = min(tried[tuple(at)], fresh, key=lambda fit: fit[0])
            return tried[tuple(at)][0]

        delay, movable = delay.copy(), np.flatnonzero(delay).tolist()
        for j in movable:
            step = max(1, delay[j] // 8)
            while step:
                here = cost(j, delay[j])
                lag = next((k for k in (delay[j] - step, delay[j] + step) if cost(j, k) < here - 1), None)
                step, delay[j] = (step // 2, delay[j]) if lag is None else (step, np.clip(lag, 0, self.longest))
        least = tried[tuple(delay)][0]
        for j in movable:
            # A sample may stay in the state; more would bend the model to make room for it.
            if delay[j] and cost(j, delay[j] - 1) < least + _TIE:
                delay[j] -= 1
        return least, delay, tried[tuple(delay)][1]

    def run(self, guesses: list[Array]) -> Array:
        guess = guesses[0]
        if len(guesses) > 1:
            guess = min(guesses, key=lambda delay: self.fit(delay, self.start(delay, self.study.order))[0])
        least, delay, plant = self.descend(guess)
        for _ in range(0 if self.study.order else 2):
            # A delay that was too short has raised the order, and a higher order ties for shorter delays.
            longer = np.minimum(delay + (plant.order + 1) // 2 * (guess > 0) + (guess > 0), self.longest)
            if plant.order == 1 or (again := self.descend(longer))[0] > least - _TIE:
                break
            least, delay, plant = again
        slow = slow_to_act(self.study)
        for j in np.flatnonzero(delay):
            # To overrule an effect that looks prompt, a delay must also explain a real share of the errors.
            needed = (
                _STRONG + 2 * np.log(delay[j]) + 0.03 * self.readings * (j not in slow and not self.study.arx.exact)
            )
            without = np.where(np.arange(len(delay)) == j, 0, delay)
            starts = [self.start(without, self.study.order), plant]
            if min(self.fit(without, start, least + needed)[0] for start in starts) < least + needed:
                delay = without
        return delay
