"""The methods, by name."""

from __future__ import annotations

from statefit.basics.errors import DataError, choices
from statefit.data.options import Options
from statefit.methods.auto import Auto
from statefit.methods.em import EM
from statefit.methods.full_state import FullState
from statefit.methods.method import Method
from statefit.methods.moments import Moments
from statefit.methods.pem import PEM
from statefit.methods.prefiltered import Prefiltered
from statefit.methods.regression import Regression
from statefit.methods.sgd import SGD
from statefit.methods.subspace import Subspace

METHODS: dict[str, type] = {
    method.name: method for method in (Auto, Subspace, PEM, Moments, EM, SGD, Regression, Prefiltered, FullState)
}


def resolve(method: str | Method) -> Method:
    """The settings object that a `method=` argument stands for."""
    if isinstance(method, Method):
        return method
    if not isinstance(method, str) or method not in METHODS:
        raise ValueError(f"There is no method {method!r}. {choices(method, METHODS)}")
    return METHODS[method]()


def for_complex_data(method: Method, options: Options) -> Method:
    """The method itself if it takes complex signals; in place of the default, one that does."""
    method = Moments() if method == Auto() else method
    if not method.traits.takes_complex or options.integrators or options.stable or options.focus != "auto":
        raise DataError(
            "Complex data can only be fitted by method='moments', without integrators, stable or focus. "
            "For the others, pass the real and imaginary parts as separate channels."
        )
    return method
