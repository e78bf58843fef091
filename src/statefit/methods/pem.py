"""The prediction-error method."""

from __future__ import annotations

from dataclasses import dataclass
from typing import ClassVar

from statefit.basics.errors import whole_number
from statefit.data.options import Traits
from statefit.methods.method import Method
from statefit.model.system import System
from statefit.structures.statespace.likeliest import optimum
from statefit.structures.statespace.optimum import RefinedEstimate
from statefit.structures.statespace.problem import Problem


@dataclass(frozen=True)
class PEM(Method):
    """Maximum likelihood, by Levenberg-Marquardt on the one-step prediction errors.

    Where the plant is in the model class nothing is more accurate, and this is what "auto" returns.

    start: a Model to refine, in place of the subspace fit. It sets the order and the dead time.
    lags: the length of the summary's window. By default it is chosen from the data.
    iterations: the most that are taken.
    tolerance: it stops when a step gains less than this per parameter, in units of chi-squared.
    """

    name: ClassVar[str] = "pem"
    traits: ClassVar[Traits] = Traits(from_summary=True, mends=True, constrains=True)
    start: System | None = None
    lags: int | None = None
    iterations: int = 30
    tolerance: float = 0.02

    def __post_init__(self) -> None:
        if not isinstance(self.start, System | None):
            raise ValueError(f"start must be a Model, not {self.start!r}.")
        if self.lags is not None:
            whole_number("lags", self.lags)
        whole_number("iterations", self.iterations)
        if not self.tolerance > 0:
            raise ValueError(f"tolerance must be positive, not {self.tolerance!r}.")

    def estimate(self, problem: Problem) -> RefinedEstimate:
        return optimum(problem, iterations=self.iterations, tolerance=self.tolerance)
