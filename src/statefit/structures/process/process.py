"""`Process`, the structure that users name."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np

from statefit.basics.errors import DataError, whole_number
from statefit.data.options import Options
from statefit.engine.constraints import Constraints
from statefit.engine.terms.path import MOST_LAGS
from statefit.sources.source import Evidence, Source
from statefit.structures.candidate import Candidate
from statefit.structures.choosing import chosen
from statefit.structures.process.fitting import ProcessField
from statefit.structures.process.readings import Readings
from statefit.structures.process.searching import Searches
from statefit.structures.statespace.simulating.simulation import plainly_stable

MOST_PAIRS = 400  # outputs times inputs


@dataclass(frozen=True, eq=False)
class Process:
    """For each output and input a gain, up to three lags, perhaps an integrator, zeros and a dead time.

    Two of the lags may be a damped pair, and the dead time has any real length. What is not given is chosen, with
    the disturbances: coloured noise, wander, a trend, tones, jumps of the sensor and load steps.

    lags: how many each path has. 1 is first order plus dead time, with no zero; 0 is an integrator alone.
    effects: effects[output][input] is false where there is known to be no effect.
    zeros: how many each path has.
    integrates: whether each path has an integrator besides its lags.
    dead_time: in seconds, or in samples where `dt` is unknown; one for all inputs, or one for each.
    """

    lags: int | None = None
    effects: Any = None
    zeros: int | None = None
    integrates: bool | None = None
    dead_time: Any = None

    def __post_init__(self) -> None:
        if self.lags is not None and whole_number("lags", self.lags, 0) > MOST_LAGS:
            raise ValueError(f"lags is {self.lags}, and a path has at most {MOST_LAGS}. For more, use order= alone.")
        if self.integrates not in (None, True, False):
            raise ValueError(f"integrates must be True, False or None, not {self.integrates!r}.")
        if self.lags == 0 and self.integrates is False:
            raise ValueError("A path needs a lag or an integrator. Give lags=1, or leave integrates out.")
        states = (MOST_LAGS if self.lags is None else self.lags) + bool(self.integrates or self.lags == 0)
        if self.zeros is not None and whole_number("zeros", self.zeros, 0) >= states:
            raise ValueError(
                f"zeros is {self.zeros}, but a path needs more lags than zeros. Give fewer, or integrates=True."
            )
        if self.dead_time is not None and not (np.asarray(self.dead_time, float) >= 0).all():
            raise ValueError(f"dead_time must be 0 or more, not {self.dead_time!r}.")

    def candidates(self, source: Source, options: Options) -> list[Candidate]:
        if options.feedthrough:
            raise ValueError("A process model does not answer within the sample. Leave out feedthrough or structure.")
        if not source.data.inputs:
            raise DataError("A process model describes the effect of inputs, and there are none. Give u.")
        if (pairs := len(source.data.inputs) * len(source.data.outputs)) > MOST_PAIRS:
            raise DataError(f"There are {pairs} pairs of output and input, and the limit is {MOST_PAIRS}. Fit fewer.")
        if options.integrators and len(source.data.outputs) > 1:
            raise ValueError("With several outputs, give Process(integrates=) in place of integrators.")
        if (evidence := source.excerpt()) is None or evidence.whole is None:
            raise DataError("A process model needs samples in which the outputs move. Pass them to fit.")
        readings = Readings.of(*evidence.whole)
        process = ProcessField(Searches(evidence, readings, self.constraints(evidence, options), options.order))
        if not (field := chosen(process, None, options, evidence, readings)):
            raise DataError(
                f"No process model of the form that was asked for can be fitted to {len(readings.record)} samples. "
                "Record for longer, or ask for fewer lags; order must be the sum of all lags and integrators."
            )
        return field

    def constraints(self, evidence: Evidence, options: Options) -> list[Constraints]:
        """For each of the record's outputs."""
        data, channels = evidence.data, evidence.channels
        shape, live = (len(data.outputs), len(data.inputs)), channels.live_inputs
        effects = np.ones(shape, bool) if self.effects is None else np.atleast_2d(np.asarray(self.effects, bool))
        if effects.shape != shape:
            raise ValueError(
                f"effects has shape {effects.shape}. Give {shape[0]} rows (outputs) of {shape[1]} (inputs)."
            )
        dead = None if options.delay is None else evidence.delay
        if self.dead_time is not None:
            if np.size(self.dead_time) not in (1, shape[1]) or dead is not None:
                raise ValueError(f"Give one dead_time, or one for each of the {shape[1]} inputs, and no delay.")
            dead = np.broadcast_to(np.asarray(self.dead_time, float).ravel() / (data.dt or 1.0), shape[1])
        # In a plant that plainly settles, an integrator would only be used to follow a drift.
        study, integrates = evidence.study, self.integrates
        settles = not study.feedback and plainly_stable(study.slowest, study.windows.count)
        if options.stable or (
            integrates is None and not options.integrators and (self.lags == 1 or (settles and self.lags != 0))
        ):
            integrates = False
        # A dead time or a form that was given belongs to a path, so there must be one.
        insists = dead is not None or ((self.lags is not None or self.zeros) and np.prod(shape) == 1)
        constraints: list[Constraints] = []
        for row in effects[channels.live_outputs][:, live]:
            inputs = tuple(np.flatnonzero(row).tolist())
            constraints.append(
                Constraints(
                    inputs,
                    required=inputs if insists and not constraints else (),
                    dead={} if dead is None else {j: float(dead[live[j]]) for j in inputs},
                    lags=self.lags,
                    zeros=0 if self.lags == 1 and self.zeros is None else self.zeros,
                    integrates=integrates,
                    order=options.order if shape[0] == 1 else None,
                    integrators=options.integrators or None,
                    moving={"rest": False, "free": True}.get(options.initial),
                    events=options.disturbances,
                    curves=options.curves,
                    feedback=evidence.study.feedback,
                )
            )
        return constraints
