"""What a method is given."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property

from statefit.cleaning.study import Study
from statefit.data.options import Options
from statefit.data.record import Record
from statefit.starts.plant import Estimate, Plant
from statefit.structures.statespace.order import Ranking, rank_orders
from statefit.structures.statespace.poles import PoleRules
from statefit.structures.statespace.starting.slow_sensors import best_start
from statefit.structures.statespace.structure import Freedom


@dataclass(frozen=True)
class Problem:
    """A record and the user's wishes. Complex data has no summary, and so neither an `order` nor a `start`.

    given_start: the model that the user asked to start from, in working units.
    contested: whether a fit for simulation will take over if the most likely model lacks fit.
    """

    options: Options
    summary: Study | None
    samples: Record | None = None
    given_start: Estimate | None = None
    contested: bool = False

    @property
    def study(self) -> Study:
        assert self.summary is not None, "only methods that take complex data get a problem without a summary"
        return self.summary

    @property
    def record(self) -> Record:
        assert self.samples is not None, "only methods that work from the summary get a problem without samples"
        return self.samples

    @property
    def given_order(self) -> int | None:
        return self.options.order

    @property
    def feedthrough(self) -> bool:
        """Whether to estimate D. Otherwise it is held at zero."""
        return self.summary.feedthrough if self.summary else self.options.feedthrough is not False

    @cached_property
    def freedom(self) -> Freedom:
        radius = 1 - 0.1 / self.study.windows.count if self.options.stable else float("inf")
        return Freedom(self.feedthrough, poles=PoleRules(self.options.integrators, radius))

    @cached_property
    def ranking(self) -> Ranking:
        return rank_orders(self.study, self.freedom, tentative=self.contested)

    @property
    def order(self) -> int:
        """The given order, or else the one that the data supports."""
        return self.given_order or self.ranking.plant.order

    @property
    def certain_order(self) -> bool:
        return bool(self.given_order or self.ranking.decisive)

    def subspace(self) -> Plant:
        study = self.study
        return (
            best_start(study, self.order, self.freedom).plant
            if study.mostly_imputed
            else study.states.plant(self.order)
        )

    def start(self) -> Estimate:
        """The subspace fit, with its constants, K and S."""
        return self.subspace().estimate()
