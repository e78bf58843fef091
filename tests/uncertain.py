"""Hand-made models with a hand-made uncertainty, so that its consumers are tested without any fit."""

import numpy as np

import statefit as sf
from statefit.data.info import Lazy
from statefit.model.chart import Chart, Uncertainty


def random_model(rng, n=4, m=2, p=2, kind=float, **options):
    def normal(*shape):
        return rng.standard_normal(shape) + (1j * rng.standard_normal(shape) if kind is complex else 0)

    A = normal(n, n)
    A *= 0.9 / abs(np.linalg.eigvals(A)).max(initial=0.1)
    noise = {"K": 0.02 * normal(n, m), "innovation_covariance": np.eye(m) + 0.3}
    return sf.Model(A, normal(n, p), normal(m, n), normal(m, p), **noise | options)


def with_steps(model, V, steps, T=None):
    chart = Chart(V, np.zeros((len(V), len(model.outputs))) if T is None else T)
    return model.replace(uncertainty=Lazy.of(Uncertainty(chart, steps)))


def uncertain(model, rng, size=1e-3, directions=12):
    n, (m, p) = model.order, model.parts.D.shape
    steps = size * rng.standard_normal((directions, n + m, m + p + m))
    return with_steps(model, model.parts.C, steps, np.eye(m))


def by_differences(model, function, h=1e-3):
    """The root sum of squares of central differences along each direction of the uncertainty."""
    known, parts = model.parts.uncertainty.get(), model.parts

    def moved(step):
        return function(
            model.replace(**known.chart.move((parts.A, parts.B, parts.C, parts.D, parts.K), step)._asdict())
        )

    return np.linalg.norm([(moved(h * step) - moved(-h * step)) / (2 * h) for step in known.steps], axis=0)
