"""Maximum likelihood: on the summary, and then on the samples where the summary does not hold all they know."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from statefit.cleaning.study import FEW, Study
from statefit.data.info import Lazy
from statefit.data.record import Record
from statefit.likelihood.refine import Refined, refine
from statefit.likelihood.rescoring import Gaps, Tails
from statefit.likelihood.sample_errors import SampleObjective
from statefit.likelihood.window_errors import WindowObjective
from statefit.model.chart import Uncertainty
from statefit.numerics.linalg import cholesky, log_det
from statefit.numerics.response import observability, spectral_radius
from statefit.starts.plant import Plant
from statefit.structures.statespace.structure import Freedom, uncertainty
from statefit.summary.arx import Arx, significant
from statefit.summary.windows import Windows, whole_windows
from statefit.transforms.wide import MOST_OUTPUTS

_SCATTERED = 0.1  # the most of an output that may be missing, for the summary's curvature to stand for the samples'
_PRECISE = 1e7  # the state over the noise, up to which plain sums over the samples keep enough digits
_SHARE = 0.1  # of the first step's gain, that the second may have at most
_SCORINGS = 6  # steps; if these do not settle, the summary's curvature is not that of the samples


@dataclass(frozen=True)
class LikelihoodFit:
    """A fit, and how it compares with the high-order ARX model.

    excess, freedom: the likelihood ratio against that regression, and its degrees of freedom.
    trimmed_excess: the same without the windows that hold a huge disturbance. The regression can fit each such
        event's own aftermath, which is no evidence against the model.
    window_loss: the share of the errors' variance that is due to the shortness of the summary's window.
    tails, spread: the errors' degrees of freedom and the error bars, where `fit` does not hold them.
    """

    fit: Refined[Any]
    excess: float
    trimmed_excess: float
    freedom: float
    window_loss: float
    tails: float | None = None
    spread: Lazy[Uncertainty] | None = None

    @property
    def lack_of_fit(self) -> float:
        return float(max(self.trimmed_excess, 0.0) / max(self.freedom, 1))

    @property
    def lacks_fit(self) -> bool:
        return too_large(self.trimmed_excess, self.freedom)

    @property
    def may_lack_fit(self) -> bool:
        return too_large(self.excess, self.freedom)

    @property
    def strained(self) -> bool:
        """Whether there is a sign that it lacks fit, however slight."""
        return significant(self.excess, self.freedom, 1e-2)


def too_large(excess: float, freedom: float) -> bool:
    """Whether a likelihood ratio against the high-order ARX model shows a lack of fit that is sure, and not slight."""
    return bool(excess > 1.5 * freedom) and significant(excess, freedom, 1e-5)


def parameters(order: int, inputs: int, outputs: int) -> int:
    """The number that A, B, C and K need."""
    return order * (2 * outputs + inputs)


def work_per_sample(record: Record, order: int) -> float:
    """About how many multiply-adds one sample's rows of the Jacobian take."""
    m = record.outputs
    count, recursion = (order + m) * (2 * m + record.inputs + 2), order * (order if record.gappy else m)
    return count * (recursion + m * count / 5 + 60)


def work_on_summary(windows: Windows, order: int) -> float:
    """The same for the whole Jacobian on the summary."""
    m = windows.outputs
    return float(((order + m) * (2 * m + windows.inputs + 2)) ** 2 * len(windows.R) * m)


def affordable(record: Record, order: int, work: float) -> Record:
    """As much of a record as gives a Jacobian in `work` multiply-adds."""
    return record.excerpt(max(int(work / work_per_sample(record, order)), 2000))


def memory(plant: Plant, most: int) -> Any:
    """What is left of an error in the state after 0, 1, ..., `most` predictions, relative to its whole effect.

    The plant is normalised, as refinement leaves it.
    """
    left = np.square(observability(plant.F, plant.white @ plant.C, most + 1)).sum(axis=(1, 2))
    return np.sqrt(np.maximum.accumulate(left[::-1])[::-1])


def harmless(study: Study) -> float:
    """How much of an error in the state may be left at the end of a window.

    The bias goes as its square, so it must shrink as the record grows. A controller remembers that same past,
    which makes the bias many times larger.
    """
    return (0.1 if study.feedback else 0.6) / study.windows.count**0.25


def on_summary(study: Study, start: Plant, freedom: Freedom, **limits: Any) -> Refined[Any]:
    """The fit to the summary, with the window cut to what the predictor remembers."""
    windows = study.windows
    lags = int((memory(start.normalised(windows.lags), windows.lags) > harmless(study) / 5).sum())
    lags = min(max(lags, study.arx.lags, 2 * start.order // windows.outputs), windows.lags)
    for length in dict.fromkeys((lags, windows.lags)):
        part = windows.shortened(length)
        floor = windows.count * log_det(Arx(part, study.feedthrough).root)
        fit = refine(WindowObjective(part), start, freedom, floor=floor, **limits)
        if length == windows.lags or memory((start := fit.plant).normalised(length), length)[-1] <= harmless(study):
            break
    return fit


def on_samples(record: Record, start: Plant, freedom: Freedom, robust: bool, far: bool, **limits: Any) -> Refined[Any]:
    """The fit to the samples. On a long record the cost is so nearly quadratic that a small step is the last.

    A start that may be `far` off is first fitted to an excerpt, to save steps on the whole.
    """
    if len(record) > 60_000:
        if far:
            start = refine(SampleObjective(record.excerpt(15_000), robust), start, freedom, **limits).plant
        limits.setdefault("tolerance", 1.0)
    return refine(SampleObjective(record, robust), start, freedom, **limits)


def _sensor_noise_only(record: Record, fit: Refined[Any], robust: bool, **limits: Any) -> Refined[Any] | None:
    """The fit with K = 0, unless a score test rejects it.

    With no process noise an undamped mode makes the predictor marginal. The likelihood then has its maximum on
    the edge of the stable predictors, which a free search only creeps towards.
    """
    plant, freedom = fit.plant, fit.structure
    if np.log(spectral_radius(plant.A) + 1e-300) * np.diff(record.edges).max() > 10:
        return None
    brief = record.excerpt(max(len(record) // 8, 3000))
    bare = plant._replace(K=np.zeros_like(plant.K))
    for part, iterations in ((brief, 4), (record, 12)):
        found = on_samples(
            part, bare, replace(freedom, noise=False), robust, True, **(limits | {"iterations": iterations})
        )
        if not np.isfinite(found.cost):
            return None
        coordinates = freedom.coordinates(found.errors)
        R = found.objective.linearised(found.errors, coordinates)
        if significant(np.square(R[:-1, -1]).sum(), coordinates.count, 1e-2):
            return None
        bare = found.plant
    return found


def excess_of(windows: Windows, study: Study, plant: Plant) -> float:
    """The likelihood ratio of the high-order ARX model against a plant whose covariance is that on these windows."""
    arx, count = Arx(windows, study.feedthrough), windows.count
    yardstick = arx.deviance(arx.root * np.sqrt(max(count - arx.regressors, 1) / count))
    # Regressors that are not few beside the windows gain more by chance than chi-squared allows (Bartlett).
    spent = arx.regressors + parameters(plant.order, windows.inputs, windows.outputs) / windows.outputs
    return (arx.deviance(plant.root) - yardstick) * max(1 - spent / (2 * count), 0.1) / study.inflation


def on_summary_alone(study: Study, start: Plant, freedom: Freedom, **limits: Any) -> LikelihoodFit:
    fit = on_summary(study, start, freedom, **limits)
    plant, lags, p, m = fit.plant, fit.objective.span, study.windows.inputs, study.windows.outputs
    excess = trimmed_excess = 0.0 if study.mostly_imputed else excess_of(study.windows.shortened(lags), study, plant)
    spare = lags * m * (m + p) - parameters(start.order, p, m)
    if study.trimmed and significant(excess, spare, 1e-2) and (trimmed := study.trimmed.get()):
        trimmed = trimmed.shortened(lags)
        refitted = refine(WindowObjective(trimmed), plant, freedom, min(limits.get("iterations", 4), 4)).plant
        trimmed_excess = min(excess, excess_of(trimmed, study, refitted))
    long_memory = not study.arx.exact and memory(plant, lags)[-1] > harmless(study)
    loss = np.square(plant.white @ fit.errors.gains[:-1] @ plant.root).sum() if long_memory else 0.0
    return LikelihoodFit(fit, excess, trimmed_excess, spare, float(loss))


def _rescored(
    study: Study, likely: LikelihoodFit, iterations: int = _SCORINGS, tolerance: float = 0.05
) -> LikelihoodFit | None:
    """The fit to a long record's heavy tails or scattered gaps, by scoring. None where that will not do."""
    fit, record, filled, freedom = likely.fit, study.record, study.filled, likely.fit.structure
    assert record is not None and filled is not None
    if study.scattered > (FEW if study.heavy else _SCATTERED) or fit.errors.reach > _PRECISE or study.coarse:
        return None
    if study.scattered <= FEW and not study.heavy:
        return likely
    windows, plant = study.windows.shortened(fit.objective.span), fit.plant
    law = Tails(windows, filled) if study.heavy else Gaps(windows, filled, record)
    gain = 0.0
    for _ in range(min(iterations, _SCORINGS)):
        objective = WindowObjective(law.around(plant))
        before = objective.reweighed(objective.errors(plant)).cost
        plant = (step := refine(objective, plant, freedom, 2)).plant
        last, gain = gain, before - step.cost
        # Each step gains a steady share of what the one before did, so what is left can be foreseen.
        if gain * (gain / last if last else _SHARE) < tolerance * freedom.coordinates(step.errors).count:
            break
    else:
        return None
    if memory(plant, windows.lags)[-1] > harmless(study):
        return None
    fit, exact = refine(fit.objective, plant, freedom, 0), replace(freedom, keep_basis=True)
    plant = freedom.poles.imposed(fit.plant)
    spread = Lazy(lambda: uncertainty(refine(SampleObjective(record, study.heavy), plant, exact, 0)))
    return replace(likely, fit=fit, tails=law.tails, spread=spread)


def most_likely(study: Study, start: Plant, freedom: Freedom, tentative: bool = False, **limits: Any) -> LikelihoodFit:
    """Refine `start`. `limits` are the iterations and tolerance of `refine`.

    A `tentative` fit will be given up if it lacks fit.
    """
    steps = int((5e10 if tentative else 3e11) / work_on_summary(study.windows, start.order))
    capped = limits | {"iterations": min(limits.get("iterations", 30), max(steps, 1 if tentative else 4))}
    if study.mostly_imputed:
        capped["iterations"] = 0
    likely = on_summary_alone(study, start, freedom, **capped)
    record, filled, count = study.record, study.filled, study.windows.count
    if record is None or filled is None:
        return likely
    if not (likely.window_loss or study.heavy or record.gappy or count < 0.97 * len(record) or study.arx.exact):
        return likely

    if not (likely.window_loss or likely.lacks_fit or count < 0.97 * len(record)) and (
        scored := _rescored(study, likely, **limits)
    ):
        return scored

    # Where the model plainly lacks fit, large errors are its own failings and fine points are not worth much time.
    unexplained = likely.trimmed_excess - 2 * count * likely.window_loss
    doubtful, plainly = (replace(likely, trimmed_excess=unexplained / times).lacks_fit for times in (1, 3))
    wide = record.outputs > MOST_OUTPUTS
    work = 2e9 if plainly or (tentative and likely.lacks_fit) else 6e9 if tentative or wide or doubtful else 1e11
    steps = int(work / (len(record) * work_per_sample(record, start.order)))
    if steps < 2:
        return likely
    limits["iterations"] = min(steps, limits.get("iterations", 30))
    fit, robust = likely.fit, not (plainly or study.arx.exact or study.coarse)
    bare = likely.window_loss and freedom.noise and not plainly and _sensor_noise_only(record, fit, robust, **limits)
    found = bare or on_samples(
        record, fit.plant, freedom, robust, likely.window_loss > 0 or study.mostly_imputed, **limits
    )
    if not np.isfinite(found.cost):
        return likely
    excess = likely.excess
    if likely.window_loss:
        # The window was unfair to this model, so it is judged again, on the same rows.
        errors = found.errors if filled is record else SampleObjective(filled).errors(found.plant)
        lags, whole = fit.objective.span, whole_windows(filled, study.windows.lags)
        e = errors.e[lags : lags + len(whole)][whole] @ found.plant.root.T
        judged = found.plant._replace(root=cholesky(e.T @ e / count).T)
        excess = min(excess, excess_of(study.windows.shortened(lags), study, judged))
    trimmed_excess = likely.trimmed_excess * excess / likely.excess if likely.excess > 0 else excess
    return LikelihoodFit(found, excess, trimmed_excess, likely.freedom, 0.0)


def uncertainty_on_samples(study: Study, plant: Plant, freedom: Freedom) -> Uncertainty:
    """The error bars of a fit to the summary that lacks fit. Only the samples show how its errors are correlated."""
    # Gaps make this pass many times dearer, and a few imputed values change nothing.
    record = study.filled if study.missing < 0.01 else study.record
    assert record is not None
    # Of a very large job, 30 stretches stand for the whole.
    share = min(len(affordable(record, plant.order, 1.5e10)) / len(record) + 0.1, 1)
    part = record.keep(np.arange(len(record)) * 30 / len(record) % 1 < share)
    found = uncertainty(refine(SampleObjective(part), plant, replace(freedom, keep_basis=True), 0), correlated=True)
    return replace(found, steps=found.steps * np.sqrt(len(part) / len(record)))
