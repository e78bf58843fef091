"""How closely a model follows a record."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from statefit.basics.arrays import Array, frozen
from statefit.basics.errors import DataError, whole_number
from statefit.basics.tables import counted, score_label
from statefit.data.data import Data
from statefit.model.curves.curves import Curves
from statefit.model.filters.prediction import free_run, predict, spikes
from statefit.model.filters.setup import acting_inputs, spread
from statefit.model.responses.uncertainty import tap_effects
from statefit.model.system import System
from statefit.numerics.kalman import last_known
from statefit.numerics.response import spectral_radius

SPIKE = 5.0  # standard deviations
_WORST = -1e6  # percent: the score of an output that has run away


@dataclass(frozen=True, repr=False, eq=False)
class Comparison:
    """A model's output beside the measured one.

    fit: 100 (1 - rms error / standard deviation) per output. 100 is perfect; 0 is no better than the mean.
        NaN only for an output with no readings past its dead time.
    baseline: the fit of repeating the last known value; for a simulation, that of the mean, which is 0.
    horizon: the steps ahead, or None for a simulation.
    output: the simulated or predicted signal, (time, outputs).
    data: the record, with its channels in the model's order and NaN for the spikes.
    rejected: how many readings were set aside as spikes.
    caution: why this kind of score says little about this model, if so.
    curved: for the simulation of a model with curves, the same with those.
    """

    fit: Array
    baseline: Array
    horizon: int | None
    output: Array
    data: Data
    rejected: int = 0
    caution: str = ""
    curved: Comparison | None = None

    @property
    def label(self) -> str:
        """What kind of score this is: "simulation", or such as "10-step prediction"."""
        return score_label(self.horizon)

    def __repr__(self) -> str:
        width = max(map(len, self.data.outputs))
        lines = [f"Fit of the {self.label}, over {counted(len(self.data), 'sample')}"]
        lines[0] += f", without {counted(self.rejected, 'spike')}" if self.rejected else ""
        for i, (name, fit, y) in enumerate(zip(self.data.outputs, self.fit, self.data.y.T, strict=True)):
            none = "no readings" + " past the dead time" * bool(np.isnan(fit) and not np.isnan(y).all())
            beside = f"   (repeating the last value: {self.baseline[i]:.2f}%)" if self.horizon else ""
            beside += f"   (with its curves: {self.curved.fit[i]:.2f}%)" if self.curved else ""
            lines.append(f"  {name:<{width}}  " + (none if np.isnan(fit) else f"{fit:6.2f}%{beside}"))
        return "\n".join([*lines, self.caution]).rstrip()


def compare(
    model: System | Curves, data: Data | Sequence[Data], horizon: int | None = None, *, reject: float | None = None
) -> Comparison:
    """Score a model on a record, with each experiment's initial state estimated.

    With no `horizon` the model runs free, on the inputs alone. With one, each sample is predicted from the
    outputs that many steps earlier: the fair test of a model that drifts or has no inputs. Missing readings
    are left out. Missing inputs are unknowns, for which the model gets neither credit nor blame. So are
    the inputs before each experiment, and the rows inside the dead time are not scored.
    `model.curves` may stand for the model, and is simulated; the model's own result has that as `.curved`.
    `reject` also leaves out readings more than that many standard deviations from their one-step prediction.
    """
    curves = model if isinstance(model, Curves) else None
    if curves:
        if horizon is not None:
            raise ValueError("Curves have no filter, so they are scored by simulation. Leave horizon out.")
        model, data = curves._linear, curves._linear._matched(data).even(curves.dt)
    if not isinstance(model, System):
        raise TypeError(f"compare takes the model first and the data second, not a {type(model).__name__} first.")
    data = data if curves and isinstance(data, Data) else model._matched(data)
    if np.isnan(data.y).all():
        raise DataError("The data has no output readings to compare with. Give a record that has some.")
    rejected = 0
    if reject is not None:
        wild = spikes(model, data, reject)
        data, rejected = data.replace(y=np.where(wild, np.nan, data.y)), int(wild.sum())
    y = np.where(early_readings(model, data), np.nan, data.y) if model.delay.any() else data.y
    if np.isnan(y).all():
        raise DataError(
            f"The data ends within the model's dead time of {counted(int(model.delay.max()), 'sample')}, so it shows "
            "no answer to its own inputs. Give a longer record."
        )
    if horizon is None:
        output, baseline = curves._free_run(data) if curves else free_run(model, data), np.zeros(len(model.outputs))
        fit, caution = _fit(y, output, 0 if curves else _spent(model, data, ~np.isnan(y))), _caution(model, len(data))
        curved = compare(model.curves, data) if model.curves and not curves else None
        return Comparison(frozen(fit), frozen(baseline), None, frozen(output), data, rejected, caution, curved)
    horizon = whole_number("horizon", horizon)
    output, unscored = predict(model, data, horizon), rows_after_gaps(model, data, horizon)
    y = np.where(unscored[:, None], np.nan, y) if unscored.any() else y
    repeated = np.concatenate([_repeated(data.y[span], horizon) for span in data.spans])
    return Comparison(frozen(_fit(y, output)), frozen(_fit(y, repeated)), horizon, frozen(output), data, rejected)


def spike_limit(system: System) -> float | None:
    """The `reject` for a system whose fit had to set spikes aside."""
    return SPIKE if system.info.outliers or system.info.unlisted_outliers else None


def fair_horizon(system: System, samples: int) -> int | None:
    """None where a free run over so many samples is a fair test of the system; else the steps to predict.

    A free run is fair if there are inputs and the slowest time constant is under a third of the record.
    Otherwise it shows only the noise that has piled up, or how well the initial state was chosen.
    """
    if system.inputs and spectral_radius(system.parts.A) < np.exp(-3 / max(samples, 1)):
        return None
    return prediction_horizon(system, samples)


def prediction_horizon(system: System, samples: int) -> int:
    """Ten steps; fewer for a short record, or for a system that forgets its state sooner."""
    decay = -np.log(max(spectral_radius(system.parts.A), 1e-9))
    return max(1, min(round(0.5 / max(decay, 0.05)), samples // 20))


def early_readings(system: System, data: Data) -> Array:
    """A mask of the readings that answer to inputs from before their experiment. Any model can be made to fit them."""
    dead = np.where(tap_effects(system) > 0, system.taps.lags, 0).max(axis=1, initial=0)
    return np.concatenate([np.arange(span.stop - span.start) for span in data.spans])[:, None] < dead


def rows_after_gaps(system: System, data: Data, horizon: int) -> Array:
    """The rows whose prediction rests on a missing input; none, if that would leave almost nothing."""
    missing = np.isnan(acting_inputs(system, data, 0.0))
    if missing.any():
        gap = last_known(missing.sum(axis=1, keepdims=True) == 0)[:, 0]
        unscored = (gap >= 0) & (np.arange(len(data)) - gap <= horizon)
        if unscored.mean() < 0.9:
            return unscored
    return np.zeros(len(data), bool)


def _spent(system: System, data: Data, read: Array) -> Array | float:
    """How many of each output's errors a free run has cancelled by its choice of the missing inputs."""
    missing = np.isnan(acting_inputs(system, data, 0.0))
    if not missing.any():
        return 0.0
    spent = np.minimum(missing.sum(axis=1) / np.maximum(read.sum(axis=1), 1), 1) @ read
    if (read.sum(axis=0) - spent).max() < 1:
        raise DataError(
            "An input is missing in every row, so any model could be made to fit. Supply the input, or "
            "compare with a horizon."
        )
    return spent


def _caution(system: System, samples: int) -> str:
    if (horizon := fair_horizon(system, samples)) is None:
        return ""
    reason = "does not settle within the record" if system.inputs else "has no inputs"
    return f"The model {reason}, so a simulation says little. Compare with horizon={horizon} as well."


def _repeated(y: Array, horizon: int) -> Array:
    """The last reading at least `horizon` rows earlier; the first reading where there is none."""
    missing = np.isnan(y)
    if missing.any():
        y = np.take_along_axis(y, np.maximum(last_known(missing), missing.argmin(axis=0)), axis=0)
    return np.concatenate([y[:1].repeat(min(horizon, len(y)), axis=0), y[:-horizon]])


def _fit(y: Array, output: Array, spent: Array | float = 0.0) -> Array:
    missing, size = np.isnan(y), spread(y)
    count = len(y) - missing.sum(axis=0)
    with np.errstate(all="ignore"):
        error = abs(np.where(missing, 0.0, y - output))
        error = np.sqrt(np.einsum("ti,ti->i", error, error) / np.maximum(count - spent, 1))
        # A constant output has no spread to measure against: it is matched, or it is not.
        level = 1e-13 * abs(y[missing.argmin(axis=0), np.arange(y.shape[1])])
        fit = np.where(size > level, 100 * (1 - error / size), 100.0 * (error <= 1e4 * level))
    return np.where(count > 0, np.fmax(fit, _WORST), np.nan)
