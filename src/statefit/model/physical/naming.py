"""The methods of a Model that answer in the words of its equations."""

from __future__ import annotations

from dataclasses import replace
from typing import Any

import numpy as np

from statefit.basics.arrays import as_signal
from statefit.basics.errors import DataError
from statefit.data.data import Data
from statefit.model.parts import Parts
from statefit.model.physical.measured import without_terms
from statefit.model.physical.parameters import Parameters
from statefit.model.physical.physics import Physics
from statefit.model.records import matched, planned
from statefit.model.system import System


class EquationNames(System):
    """The constants, the states and the terms of a grey-box model."""

    def _physics(self, name: str) -> Physics:
        if self.parts.physics is None:
            raise AttributeError(
                f"Only a model fitted with structure=GreyBox(...) has {name}. They are lost when its matrices or "
                "sample time are replaced, or it is reduced or saved as .mat."
            )
        return self.parts.physics

    @property
    def parameters(self) -> Parameters:
        """The constants by name, each with `.value`, `.std` and `.determined`; also such as `["Ro + Ri"]`."""
        return Parameters(self._physics("parameters"))

    @property
    def states(self) -> tuple[str, ...]:
        """The names of the states, in the order of the filter's columns."""
        return self._physics("named states").equations.states

    @property
    def logged_inputs(self) -> tuple[str, ...]:
        """The inputs that a record must have: all but those that equations work out, such as sign(speed)."""
        return self.inputs[: len(self.parts.physics.equations.logged)] if self.parts.physics else self.inputs

    @property
    def _logged_parts(self) -> Parts:
        """For matching a record to the logged channels."""
        return replace(self.parts, inputs=self.logged_inputs)

    def _as_record(self, u: Any) -> Any:
        """Logged inputs to simulate from as a record with no readings, where there are terms to be worked out."""
        if isinstance(u, Data) or (names := self.logged_inputs) == self.inputs:
            return u
        u = planned(u, self._logged_parts)
        u = np.empty((u, 0)) if isinstance(u, int | np.integer) and not names else as_signal(u, "u")
        if u.shape[1] == len(self.inputs):
            return u
        if u.shape[1] != len(names):
            raise DataError(f"u has shape {u.shape}, but the model takes (time, {len(names)}): {list(names)}.")
        return Data(np.full((len(u), len(self.outputs)), np.nan), u, dt=self.dt, outputs=self.outputs, inputs=names)

    def _matched(self, data: Any, own_rows: bool = False) -> Data:
        """A record also gets the terms of the equations, anew if it has them already."""
        if not ((physics := self.parts.physics) and (terms := physics.equations.terms)):
            return super()._matched(data, own_rows)
        p = len(self.logged_inputs)
        if isinstance(data, Data) and data.inputs[p:] in (self.inputs[p:], physics.equations.inputs[p:]):
            data = without_terms(data, len(terms))
        return physics.with_terms(matched(data, self._logged_parts, own_rows), self.delay)

    @property
    def equations(self) -> str:
        """The text that the model was fitted from."""
        return self._physics("equations").equations.text
