"""Is anything left in a model's errors that it should have predicted?"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy.linalg import toeplitz

from statefit.basics import tables
from statefit.basics.arrays import Array
from statefit.basics.errors import DataError, whole_number
from statefit.data.data import Data
from statefit.model.filters.prediction import predict
from statefit.model.filters.setup import spread
from statefit.model.scores.compare import (
    Comparison,
    compare,
    early_readings,
    fair_horizon,
    prediction_horizon,
    rows_after_gaps,
    spike_limit,
)
from statefit.model.scores.free_form import FreeFormScore
from statefit.model.system import System
from statefit.numerics.threads import one_thread

_LEVEL = 0.01  # the chance that a right model fails each of the two tests, over all its channels together
_BAND = 2.576  # standard deviations that hold 99% of a normal distribution


@dataclass(frozen=True, repr=False, eq=False)
class Validation:
    """Tests on the one-step errors, and scores. Bands hold 99% of a right model's correlations.

    residuals: the errors, (time, outputs); NaN where a reading or a recent input is missing.
    lags, autocorrelation, autocorrelation_band: from lag 1 up; the last two are (lag, output).
    whiteness_p: per output, the chance of so much autocorrelation if the model is right.
    cross_lags, cross_correlation, cross_band: each error against the input that many samples earlier; the
        last two are (lag, output, input). Correlation at lag 0 or below is feedback, not a fault.
    input_p: (output, input), as `whiteness_p`, over the positive lags.
    prediction: the k-step score with its baseline.
    simulation: the free-run score, or None where that is no fair test.
    free_form: for a grey-box model, how the free state-space form does on the same record.
    """

    residuals: Array
    lags: Array
    autocorrelation: Array
    autocorrelation_band: Array
    whiteness_p: Array
    cross_lags: Array
    cross_correlation: Array
    cross_band: Array
    input_p: Array
    prediction: Comparison
    simulation: Comparison | None
    free_form: FreeFormScore | None = None

    @property
    def white_outputs(self) -> Array:
        """For each output, whether it passes the test of `white`."""
        return self.whiteness_p * self.whiteness_p.size >= _LEVEL

    @property
    def independent_outputs(self) -> Array:
        """For each output, whether it passes the test of `independent`."""
        return np.asarray((self.input_p * self.input_p.size >= _LEVEL).all(axis=1))

    @property
    def white(self) -> bool:
        """No error can be predicted from earlier errors: the noise model is adequate."""
        return bool(self.white_outputs.all())

    @property
    def independent(self) -> bool:
        """No error can be predicted from earlier inputs: the response to the inputs is adequate."""
        return bool(self.independent_outputs.all())

    @property
    def passed(self) -> bool:
        return self.white and self.independent and not (self.free_form and self.free_form.better)

    @property
    def verdict(self) -> str:
        """The outcome in a sentence or two, with the remedy."""
        if self.free_form and self.free_form.better:
            return repr(self.free_form)
        if self.simulation and self.simulation.curved and not self.passed:
            return "These are the linear model's errors, so they hold the pattern of the plant's curves."
        data, larger = self.prediction.data, "another state" if self.free_form else "a higher order"
        if not self.independent:
            output, input_ = np.unravel_index(self.input_p.argmin(), self.input_p.shape)
            size = abs(self.cross_correlation[self.cross_lags > 0, output, input_]).max()
            return (
                f"Errors in {data.outputs[output]!r} follow earlier values of {data.inputs[input_]!r} "
                f"(correlation up to {size:.2f}), so part of the response is missed. Try {larger} or "
                "another dead time; the plant may also be nonlinear."
            )
        if not self.white:
            output = self.whiteness_p.argmin()
            return (
                f"Errors in {data.outputs[output]!r} follow their own past (correlation up to "
                f"{abs(self.autocorrelation[:, output]).max():.2f}), so predictions could be better and "
                f"their intervals are off. Try {larger}."
            )
        return "The errors look like noise: neither earlier errors nor inputs predict them."

    def __repr__(self) -> str:
        scores = {score.label: score.fit for score in (self.simulation, self.prediction) if score}
        if self.simulation and self.simulation.curved:
            scores["with curves"] = self.simulation.curved.fit
        scores["repeat last value"] = self.prediction.baseline
        columns = {name: [f"{fit:.2f}%" for fit in fits] for name, fits in scores.items()}
        columns["whiteness p"] = [f"{p:.2g}" for p in self.whiteness_p]
        if self.input_p.size:
            columns["least input p"] = [f"{p:.2g}" for p in self.input_p.min(axis=1)]
        rows = zip(self.prediction.data.outputs, *columns.values(), strict=True)
        spikes = self.prediction.rejected
        aside = f" Set aside: {tables.counted(spikes, 'spike')}." if spikes else ""
        return f"{tables.as_text([['', *columns], *map(list, rows)])}\n{self.verdict}{aside}"


@one_thread()
def validate(model: System, data: Data | Sequence[Data], horizon: int | None = None, lags: int = 25) -> Validation:
    """Test a model's one-step errors against their own past and against past inputs, and score it.

    A right model's error is independent of everything before it, with or without feedback, and the tests use
    nothing else. They are chi-squared tests over `lags` correlations (more by the dead time, for the inputs).
    Variances come from the products themselves, which allows for gaps, heavy tails and uneven noise.
    `horizon` is that of the prediction score; by default it suits the model. If the fit had to set spikes
    aside, so does this: each would echo through the errors after it, and look like a fault of the model.
    """
    data = model._matched(data)
    longest = max(span.stop - span.start for span in data.spans)
    if longest < 8:
        raise DataError(f"Residual tests need an experiment of at least 8 samples, not {longest}.")
    lags = min(whole_number("lags", lags), longest // 4)
    reach = min(lags + int(model.delay.max(initial=0)), longest // 4)
    horizon = prediction_horizon(model, longest) if horizon is None else horizon
    prediction = compare(model, data, horizon, reject=spike_limit(model))
    data = prediction.data
    residuals = data.y - (prediction.output if prediction.horizon == 1 else predict(model, data))
    residuals[rows_after_gaps(model, data, 1)[:, None] | early_readings(model, data)] = np.nan
    # What is left of an exact fit is rounding, and its pattern means nothing.
    exact = spread(residuals) <= 1e-8 * spread(np.diff(data.y, axis=0))
    found = correlations(np.where(exact, 0.0, residuals), data.u, data.breaks, lags, reach)
    simulation = compare(model, data) if fair_horizon(model, longest) is None else None
    return Validation(residuals, *found, prediction, simulation)


class Correlations(NamedTuple):
    """As in `Validation`."""

    lags: Array
    autocorrelation: Array
    autocorrelation_band: Array
    whiteness_p: Array
    cross_lags: Array
    cross_correlation: Array
    cross_band: Array
    input_p: Array


def correlations(residuals: Array, u: Array, breaks: Sequence[int], lags: int, reach: int) -> Correlations:
    """Of errors with their own past over `lags`, and with the inputs over `reach` either way. NaN is missing."""
    errors = _laid_out(residuals, breaks, reach)
    inputs = _laid_out(u - np.nansum(u, 0) / np.maximum((u == u).sum(0), 1), breaks, reach)
    parts = 2 if np.iscomplexobj(errors) else 1

    auto = np.array([_products(e, e, 1, lags) for e in errors]).T
    variance = np.array([_products(square, square, 1, lags) for square in abs(errors) ** 2]).T
    statistic = (abs(auto) ** 2 / np.where(variance > 0, variance, np.inf)).sum(axis=0)
    whiteness = _chance(statistic, (variance > 0).sum(axis=0), parts)

    cross = np.zeros((2 * reach + 1, len(errors), len(inputs)), np.result_type(errors, inputs))
    band, chances = np.zeros(cross.shape[1:]), np.ones(cross.shape[1:])
    for j, one in enumerate(inputs):
        own = _products(one, one, -lags, reach + lags - 1)
        for i, e in enumerate(errors):
            # Coloured errors make chance correlations larger (Bartlett's formula); white ones are left alone.
            colour = auto[:, i] * np.linspace(1, 0, lags + 2)[1:-1] * (whiteness[i] < _LEVEL)
            covariance = np.convolve(own, np.r_[colour[::-1], 1, colour.conj()], "valid")
            covariance *= _products(abs(e) ** 2, abs(one) ** 2, 1, lags).mean()
            cross[:, i, j] = _products(e, one, -reach, reach)
            values, vectors = np.linalg.eigh(toeplitz(covariance))
            kept = values > 1e-4 * abs(values[-1])
            statistic = (abs(cross[reach + 1 :, i, j] @ vectors[:, kept].conj()) ** 2 / values[kept]).sum()
            band[i, j], chances[i, j] = abs(covariance[0]) ** 0.5, _chance(statistic, kept.sum(), parts)
    own_tests = np.arange(1, lags + 1), auto, _BAND * np.sqrt(variance), whiteness
    band = np.broadcast_to(_BAND * band, cross.shape)
    return Correlations(*own_tests, np.arange(-reach, reach + 1), cross, band, chances)


def _laid_out(signal: Array, breaks: Sequence[int], gap: int) -> Array:
    """(channel, time), each of norm 1, with zeros for what is missing and between experiments."""
    known = np.where(np.isfinite(signal), signal, 0.0)
    rows = np.ascontiguousarray(np.insert(known, np.repeat(breaks, gap).astype(int), 0.0, axis=0).T)
    norms = np.linalg.norm(rows, axis=1, keepdims=True)
    return rows / np.where(norms > 0, norms, 1.0)


def _products(a: Array, b: Array, first: int, last: int) -> Array:
    """The sum of a[t] conj(b[t - k]) for each k from `first` to `last`."""
    return np.correlate(np.pad(a, (max(-first, 0), last))[max(first, 0) :], b, "valid")


def _chance(statistic: Array, freedom: Array, parts: int) -> Array:
    from scipy.special import chdtrc

    return np.where(freedom > 0, chdtrc(parts * np.maximum(freedom, 1), parts * statistic), 1.0)
