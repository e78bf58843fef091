"""What the user should know about a fit to a frequency response."""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np

from statefit.basics.arrays import Array
from statefit.basics.tables import counted
from statefit.data.info import Info, Lazy, Note, OrderRow, Score
from statefit.frequency.building import correlation_length
from statefit.frequency.response import FrequencyResponse
from statefit.frequency.search.search import Outcome

_POOR = 50.0  # percent fit below which a model misses more than it explains
_ALIKE = 3.0  # lines that count as one, from which the errors are a misfit more than they are noise


def described(outcome: Outcome, response: FrequencyResponse) -> Info:
    fit, scores = outcome.fit, outcome.scores
    pairs = [f"{source} → {target}" for target in response.outputs for source in response.inputs]
    # A spoilt line says nothing of the model, so the score leaves it out.
    used, sizes = fit.noise.used, (len(response.outputs), -1)
    missed, whole = ((x * used).reshape(sizes).sum(axis=1) for x in (fit.squares, np.square(abs(outcome.lines.values))))
    percent = 100 * (1 - np.sqrt(missed / (whole + 1e-300)))
    spoilt = np.argwhere(fit.noise.spoilt.T)
    return Info(
        "response",
        (*response.notes, *_notes(outcome, response, percent)),
        len(response),
        tails=fit.noise.tails if fit.noise.tails < 100 else None,
        outliers=tuple((int(line), pairs[channel]) for line, channel in spoilt),
        orders=tuple(OrderRow(order, 0.0, scores[order] - min(scores.values())) for order in sorted(scores)),
        scoring=Lazy.of(Score(tuple(percent.tolist()), None)),
    )


def _notes(outcome: Outcome, response: FrequencyResponse, percent: Array) -> Iterator[Note]:
    fit, hertz = outcome.fit, response.frequency
    if len(spoilt := hertz[fit.noise.spoilt.any(axis=0)]):
        listed = ", ".join(f"{line:.5g}" for line in spoilt[:6]) + ", ..." * (len(spoilt) > 6)
        yield Note("spoilt-lines", f"{counted(len(spoilt), 'line')} stood apart and had no say: {listed} Hz.")
    if fit.plant.unstable:
        message = (
            "The model is unstable. That is right for an unstable plant that was measured in closed loop. For a "
            "stable one, check the sign of the phase and that input and output are not swapped, or give stable=True."
        )
        yield Note("unstable", message, misleading=outcome.chose_unstable)
    length = correlation_length(fit)
    # One sensor of many may well be mostly noise.
    if (percent.min() if length > _ALIKE else np.median(percent)) < _POOR:
        message = (
            f"The model explains only {percent.min():.0f}% of {response.outputs[percent.argmin()]!r}. The rest is "
            "noise, or no stable, causal model of this order gives it. Check the sign of the phase, or give a band=."
        )
        yield Note("poor-fit", message, misleading=True)
    if length > _ALIKE:
        remedy = (
            "Fit a narrower band=" if outcome.at_limit else "The plant may not be linear, or the lines were smoothed"
        )
        message = (
            f"The errors are alike over about {length:.0f} lines, so they are a misfit more than noise. The error "
            f"bars are widened for that. {remedy}."
        )
        yield Note("misfit", message)
    if outcome.at_limit:
        yield Note("order-limit", "More poles were still helping at the limit on the order. Fit a narrower band=.")
