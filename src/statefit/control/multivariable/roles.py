"""Which inputs a controller may move, and which it only measures."""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np

from statefit.basics.arrays import Array
from statefit.model.checks import place_of
from statefit.model.responses.uncertainty import tap_effects
from statefit.model.system import System


class Roles(NamedTuple):
    """Positions among the model's inputs. `manipulated` is in the user's order, and `measured` in the model's."""

    manipulated: Array
    measured: Array


def input_roles(system: System, manipulated: Any) -> Roles:
    """From one name or position, a list of them, or None for all. At least one of them must have an effect."""
    if not system.inputs:
        raise ValueError("The model has no inputs, so there is nothing to control it with.")
    given: Any = (
        system.inputs
        if manipulated is None
        else [manipulated]
        if isinstance(manipulated, str | int | np.integer)
        else manipulated
    )
    places = [place_of("input", each, system.inputs) for each in given]
    if not places or len(set(places)) < len(places):
        raise ValueError(f"manipulated must name one or more inputs, each of them once, not {manipulated!r}.")
    if not system.taps.summed(tap_effects(system))[:, places].any():
        raise ValueError(
            f"In this model {', '.join(repr(system.inputs[j]) for j in places)} has no effect on any output, so there "
            "is nothing to control it with. Check that these are the right channels, and move them further or for "
            "longer in the test."
        )
    return Roles(np.array(places), np.setdiff1d(np.arange(len(system.inputs)), places))
