"""The methods, by name."""

from __future__ import annotations

from statefit.basics.errors import choices
from statefit.data.record import Method
from statefit.methods.auto import Auto
from statefit.methods.em import EM
from statefit.methods.full_state import FullState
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
    if isinstance(method, Method) and not isinstance(method, type):
        return method
    if not isinstance(method, str) or method not in METHODS:
        raise ValueError(f"There is no method {method!r}. {choices(method, METHODS)}")
    return METHODS[method]()
