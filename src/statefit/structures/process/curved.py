"""A linear model with the curves that were found around it."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from statefit.basics.arrays import Array
from statefit.engine.curves.exporting import curved_output
from statefit.engine.finishing import level_of, slope_at_zero_input
from statefit.engine.fit import Fit
from statefit.engine.spread import Spread
from statefit.engine.starts.fresh import coloured
from statefit.engine.term import Curve
from statefit.engine.terms.level import Level
from statefit.model.curves import describing
from statefit.model.curves.curves import CurvedPlant, Curves
from statefit.model.curves.output import CurvedOutput
from statefit.model.model import Model
from statefit.sources.source import Evidence

_STRAYED = 3.0  # the factor by which the linear model's lags may differ from those of the curved plant
_POINTS = 7  # over the range of each input
_RARE = 0.01  # the share of the rows at either end of an input's range that is no operating point
_EXTREME = 0.27  # a rival's weight, with which a 95% band just reaches it


def straightened(fit: Fit, is_true: bool) -> Fit:
    """The linear paths that come nearest to a fit's curved ones, under the record's own inputs.

    They are fitted to the record without its events and the colour of its noise. What they miss counts as coloured
    noise: a fit to the free run would bend the lags to make up for the curves.
    """
    hypothesis = fit.hypothesis
    if not hypothesis.curves:
        return fit
    level = level_of(fit, is_true) - fit.weights_of(hypothesis.all(Level)[0]).item()
    undisturbed = fit.projection.of(
        fit.record.y - fit.residual + fit.errors + level - sum(term.course(fit) for term in hypothesis.events)
    )
    start = hypothesis.undisturbed().keeping(lambda term: not isinstance(term, Curve))
    refined = undisturbed.estimate(coloured(held := undisturbed.errors(start)), 15)
    # Noise that wanders hides the steady state. A lag that has run far from the curved plant's is then no nearer.
    ratios = [
        sum(new.times) / sum(old.times)
        for new, old in zip(refined.hypothesis.paths, start.paths, strict=True)
        if old.times
    ]
    return refined if all(1 / _STRAYED < ratio < _STRAYED for ratio in ratios) else held


def with_curves(model: Model, fits: list[Fit], spreads: list[Spread], evidence: Evidence, is_true: bool) -> Model:
    """`fits` has an entry for each of the record's outputs. The plant at the ends of its range becomes the model's
    rivals, so that its error bars hold them."""
    channels, p = evidence.channels, evidence.channels.inputs
    live, lift = channels.live_inputs, channels.lift[p:, len(channels.live_inputs) :]
    outputs, errors = [], []
    for shares, level in zip(lift, channels.level[p:], strict=True):
        i = int(abs(shares).argmax())
        own_level, ramp = level + shares[i] * level_of(fits[i], is_true), shares[i] * slope_at_zero_input(fits[i])

        def output(fit: Fit, share: float = shares[i], level: float = own_level, ramp: float = ramp) -> CurvedOutput:
            found = curved_output(fit, level, ramp)
            return replace(found, gain=float(share * found.gain), paths=found.paths if share else ())

        outputs.append(output(fits[i]))
        errors.append(spreads[i].of(lambda fit, output=output: output(fit).numbers))  # type: ignore[misc]
    points = channels.level[:p] + _operating_points(fits[0].record.u.T) @ channels.lift[:p, : len(live)].T
    plant = CurvedPlant(tuple(outputs), tuple(errors), live, channels.level[live], channels.scale[live], points)
    curves = Curves(plant, model)
    info = replace(model.info, notes=(*model.info.notes, describing.note(curves)))
    return model.replace(curves=plant, rivals=[(_EXTREME, local) for local in _extremes(curves, model)], info=info)


def _operating_points(u: Array) -> Array:
    """Inputs that span the range visited. With several, each one's values come with the others' at that moment."""
    points = []
    for j, own in enumerate(u.T):
        low, high = np.quantile(own, [_RARE, 1 - _RARE])
        for value in np.linspace(low, high, _POINTS):
            points.append(np.where(np.arange(u.shape[1]) == j, value, u[abs(own - value).argmin()]))
    return np.unique(points, axis=0)


def _extremes(curves: Curves, model: Model) -> list[Model]:
    """Of the plants over the range: those with the greatest and the least step response, and the furthest early on."""
    plants = curves.over_range()
    decay = -np.log(np.clip(abs(model.poles).max(initial=0), 0.5, 1 - 1e-9))
    count = int(model.delay.max() + min(4 / decay, model.info.samples / 4, 2000)) + 4
    own = model.step(count)
    sizes = np.sqrt(np.square(own).mean(axis=0))
    apart = np.array(
        [(plant.step(count) - own) * np.sign(own[-1]) / np.where(sizes > 0, sizes, np.inf) for plant in plants]
    )
    late, early = apart[:, -1].reshape(len(plants), -1), np.square(apart[:, : count // 3]).sum(axis=(1, 2, 3))
    return [plants[k] for k in {int(late.max(axis=1).argmax()), int(late.min(axis=1).argmin()), int(early.argmax())}]
