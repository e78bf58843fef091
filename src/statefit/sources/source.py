"""What a fit asks of a record, wherever its samples are."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import Any, Protocol

from statefit.basics.arrays import Array
from statefit.cleaning.study import Study
from statefit.data.data import Data
from statefit.data.info import Info, Lazy
from statefit.data.record import Record
from statefit.likelihood.refine import Objective, Refined
from statefit.model.model import Model
from statefit.starts.plant import Estimate
from statefit.transforms.channels import Channels
from statefit.transforms.decimation import Blocks
from statefit.transforms.restore import as_model, in_working_units
from statefit.transforms.transform import Transform


class Passes(Protocol):
    """The way to samples that are too many to hold."""

    def pilot(self) -> Study | None:
        """A part of them that can be held, if it shows anything."""

    def objective(self, pilot: Refined[Any], horizon: int | None) -> Objective[Any]:
        """The objective of a fit to that part, over all of them."""


@dataclass(frozen=True)
class Rest:
    """What is known of all the rows of a record that has an excerpt: what cleaning found, and their block sums."""

    account: Info
    blocks: Blocks | None


@dataclass(frozen=True)
class Evidence:
    """A record as it is fitted: cleaned, in working units, with the inputs moved later by `delay`.

    data: the user's names, units and sample time, with whichever samples are at hand.
    account: what cleaning found, for the model's `info`.
    record: the samples that a method is given, if any are at hand.
    whole: all rows at hand, with no dead time taken out and spikes missing; and each one's number in the user's.
    before: the user's inputs at rest ahead of each experiment, if known; NaN stands for the first.
    source: where this is only an excerpt of the record, the excerpt as a source of its own. rest: then, all the rows.
    """

    data: Data
    channels: Channels
    delay: Array
    account: Info
    study: Study
    record: Record | None = None
    transforms: tuple[Transform, ...] = ()
    passes: Passes | None = None
    whole: tuple[Record, Array] | None = None
    before: Array | None = None
    source: Source | None = None
    rest: Lazy[Rest] | None = None

    @property
    def input_names(self) -> list[str]:
        """Those of the record's inputs."""
        return [self.data.inputs[j] for j in self.channels.live_inputs]

    def start(self, model: object) -> Estimate:
        """A user's model as one of this record."""
        start = in_working_units(model, self.channels)
        for transform in self.transforms:
            start = transform.inward(start)
        return start

    def info(self, found: Info) -> Info:
        """What a fit found, with what cleaning did."""
        account = self.account
        found = replace(found, disturbances=(*account.disturbances, *found.disturbances))
        return replace(
            found,
            samples=account.samples,
            outliers=account.outliers,
            unlisted_outliers=account.unlisted_outliers,
            unwrapped=account.unwrapped,
            slow_sensor=account.slow_sensor,
            notes=(*account.notes, *found.notes),
        )

    def model(self, estimate: Estimate, found: Info, feedthrough: bool, outputs_are_states: bool = False) -> Model:
        """An estimate of this record as the user's model."""
        for transform in reversed(self.transforms):
            estimate = transform.outward(estimate, self.delay[self.channels.live_inputs], feedthrough)
        return as_model(estimate, self.channels, self.info(found), self.delay, self.data, outputs_are_states)


class Source(Protocol):
    @property
    def data(self) -> Data:
        """The names, units and sample time, with whichever samples are at hand."""

    def excerpt(self) -> Evidence | None:
        """Enough to choose dead time and structure on, with only the dead time that was given. None if at rest."""

    def summary(self, delay: Array | None = None) -> Evidence:
        """The whole record, with this dead time for each of the user's inputs in place of the given one."""
