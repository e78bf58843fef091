"""The methods of a Model that answer in the words of its equations."""

from __future__ import annotations

from statefit.model.physical.parameters import Parameters
from statefit.model.physical.physics import Physics
from statefit.model.system import System


class Naming(System):
    """The constants and the states of a grey-box model."""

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
    def equations(self) -> str:
        """The text that the model was fitted from."""
        return self._physics("equations").equations.text
