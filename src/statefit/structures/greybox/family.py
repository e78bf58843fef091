"""`GreyBox`: the user's equations as a structure for `fit`."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import KW_ONLY, dataclass, replace
from functools import cache, partial
from typing import Any

import numpy as np

from statefit.basics.arrays import Array
from statefit.basics.errors import DataError, choices
from statefit.basics.tables import counted
from statefit.data import notes as say
from statefit.data.data import Data
from statefit.data.info import Info, Lazy, Note
from statefit.data.options import Options
from statefit.likelihood.criteria import bic
from statefit.model.model import Model
from statefit.model.physical.equations import Equations, Scope, Text
from statefit.numerics.response import spectral_radius
from statefit.sources.memory import Memory
from statefit.sources.source import Source
from statefit.starts.onset import first_order_delays
from statefit.structures.candidate import Candidate
from statefit.structures.events import with_events
from statefit.structures.greybox import terms, verdict
from statefit.structures.greybox.constants import Constants, Parameter, checked_start
from statefit.structures.greybox.dead_time import PARAMETERS as DELAY_PARAMETERS
from statefit.structures.greybox.fitting import GreyBoxFit, fitted
from statefit.structures.greybox.problem import GreyBoxProblem
from statefit.structures.greybox.recording import Recording
from statefit.structures.greybox.samples import readings_of
from statefit.structures.statespace.fitting import dead_time
from statefit.structures.statespace.starting.delay import LONGEST
from statefit.structures.traces import may_be_disturbed
from statefit.transforms.channels import Prepared, prepare
from statefit.transforms.restore import scored

_HOLDS = ("step", "linear")
_SPIKE_PARAMETERS = 3  # that a spike counts for in the BIC: one for its size, and two for its place among the rows
_SCANNED = 8000  # rows for a guess of the dead times
_MOST_OUTPUTS = 40  # the rows for their errors' covariance grow with the square of this


@dataclass(frozen=True)
class GreyBox:
    """Linear differential equations whose constants are to be found, with their noise and their initial state.

    equations: text, one equation a line. `x' = ...` makes a state, and `name = ...` gives the output of that name,
        or a definition for other lines. Other names are the data's inputs or keys of `start`. It is never run as code.
        Functions and products of inputs and of outputs' readings, such as sign(speed), become further inputs.
    start: for each constant a guess, whose sign is kept, or a `Parameter`.
    disturbed: the states that white noise drives. By default they are chosen.
    hold: "step" holds each input until the next sample; "linear" joins the samples by straight lines.

    The estimate has the greatest exact likelihood, under a Kalman filter that uses each row's own stamp. Each input's
    dead time is found too, in whole samples, unless `fit` is given `delay`.
    """

    equations: str
    start: Mapping[str, float | Parameter] | None = None
    _: KW_ONLY
    disturbed: Sequence[str] | str | None = None
    hold: str = "step"

    def __post_init__(self) -> None:
        if not isinstance(self.equations, str):
            raise ValueError(f"equations must be text, one equation a line, not {type(self.equations).__name__}.")
        if self.hold not in _HOLDS:
            raise ValueError(f"There is no hold {self.hold!r}. {choices(self.hold, _HOLDS)}")
        start = checked_start({} if self.start is None else self.start)
        states = Scope(Text(self.equations), list(start), None, None).rates
        object.__setattr__(self, "start", dict(self.start or {}))
        if self.disturbed is not None:
            given = tuple(self.disturbed) if isinstance(self.disturbed, list | tuple | set) else (self.disturbed,)
            for name in given:
                if not isinstance(name, str) or name not in states:
                    raise ValueError(f"disturbed has {name!r}, which is no state. {choices(name, states)}")
            object.__setattr__(self, "disturbed", given)

    def candidates(self, source: Source, options: Options) -> list[Candidate]:
        plain, found = self._fitted(source, options)
        model, errors = plain.model.get(), found.information.fit.errors.e
        if found.misfit or may_be_disturbed(errors, spectral_radius(model.A - model.K @ model.C)):
            return [with_events(source, lambda other: self._fitted(other, options)[0], plain)]
        return [plain]

    def _fitted(self, source: Source, options: Options) -> tuple[Candidate, GreyBoxFit]:
        """The equations alone, with no disturbance but their noise."""
        if not isinstance(source, Memory):
            raise ValueError(
                "A grey-box fit needs the samples in memory, and a Summary or a large Dask record does not have them "
                "there. Pass a Data; a few million rows fit well."
            )
        start, data = checked_start(self.start), source.data.stamped()
        equations, constants = Equations.of(self.equations, list(start), data.inputs, data.outputs), Constants.of(start)
        _check(equations, options)
        equations.check(constants.guess, constants.changes(constants.guess))
        prepared = prepare(data)
        screened, notes = _screened(data, prepared)
        faults = prepared.set_aside
        notes += terms.checked(equations, constants, screened)
        trusted = _trusted(source, screened) if equations.fed_back else screened.y
        settings = source.delay, self.hold == "linear", source.before
        recording = Recording(screened, *settings, equations, constants.guess, trusted, np.zeros(len(data.outputs)))
        simulate = options.focus == "simulation"
        noisy = equations.states if self.disturbed is None else self.disturbed
        disturbed = np.flatnonzero(np.isin(equations.states, () if simulate else noisy))
        problem = GreyBoxProblem(equations, constants, recording.samples(), disturbed)
        _check_length(problem)

        guess_delays = (
            cache(partial(_delay_guesses, source, options)) if options.delay is None and data.inputs else None
        )
        found = fitted(problem, recording, self.disturbed is None and not simulate, simulate, guess_delays)
        physics, delay = found.information.physics(equations, self.hold == "linear"), found.recording.delay
        rows, outputs = found.spikes
        cells = sorted([*faults.tolist(), *np.column_stack([rows, len(data.inputs) + outputs]).tolist()])
        outliers = tuple((row, (*data.inputs, *data.outputs)[channel]) for row, channel in cells)
        if outliers:
            notes.append(say.outliers(len(outliers), [name for _, name in outliers]))
        found_delays = int(np.count_nonzero(delay)) if guess_delays else 0
        if found_delays:
            notes.append(verdict.dead_time(data.inputs, delay, data.dt))
        notes += verdict.notes(physics, constants, found)
        physics = found.misfit.widened(physics) if found.misfit else physics
        focus = "simulation" if simulate else "prediction"
        info = Info("greybox", tuple(notes), len(data), focus, outliers=outliers, slow_sensor=prepared.slow_sensor)
        names = {"dt": data.dt, "outputs": data.outputs, "inputs": equations.inputs, "units": data.units}
        arguments: dict[str, Any] = physics.realised(data.dt) | names | {"delay": equations.delays(delay)}
        model = Model(**arguments, info=scored(info, lambda: Model(**arguments), data))
        parameters = found.problem.unknowns + int(np.count_nonzero(physics.process)) + DELAY_PARAMETERS * found_delays
        score = _score(found, parameters, readings_of(data.y))
        return Candidate("the equations", Lazy.of(model), score, len(equations.states), parameters), found


def _delay_guesses(source: Memory, options: Options) -> list[Array]:
    """The dead times of the free form, and those of first-order lags; none if the record is too short for them."""
    try:
        evidence, free = source.excerpt(), dead_time(source, replace(options, order=None))
    except DataError:
        return []
    if free is None or evidence.study.filled is None:
        return []
    record, lagging = evidence.study.filled.excerpt(_SCANNED), np.zeros_like(free)
    lagging[evidence.channels.live_inputs] = first_order_delays(record, min(LONGEST, len(record) // 3))
    return [free, lagging]


def _trusted(source: Memory, data: Data) -> Array:
    """The readings without the spikes that show under a high-order ARX model.

    One that got into a term would kick the state, and the equations' own filter would take it for a real event.
    """
    try:
        outliers = source.excerpt().account.outliers
    except DataError:
        return data.y
    return np.where(np.isnan(source.data.without(outliers).stamped().y), np.nan, data.y)


def _score(found: GreyBoxFit, parameters: int, readings: Array) -> float:
    """The BIC of a fit to a record with so many `readings` of each output, all of which count."""
    fit, sound = found.information.fit, found.problem.without(found.set_aside)
    deviance = fit.cost + sound.omitted(readings, fit.errors.log_variance)
    return bic(deviance, parameters + _SPIKE_PARAMETERS * len(found.spikes[0]), readings.mean())


def _check(equations: Equations, options: Options) -> None:
    """The equations say all that these options could."""
    n, m = len(equations.states), len(equations.outputs)
    if options.order not in (None, n):
        raise ValueError(f"The equations have {counted(n, 'state')}, not {options.order}. Leave order out.")
    asked = {
        "integrators": options.integrators,
        "stable": options.stable,
        "feedthrough": options.feedthrough is not None,
    }
    for name in (name for name, given in asked.items() if given):
        raise ValueError(f"{name} has no meaning for a GreyBox: its equations and bounds decide that. Leave it out.")
    if m > _MOST_OUTPUTS:
        raise DataError(f"There are {m} outputs, and the limit for a GreyBox is {_MOST_OUTPUTS}. Choose fewer.")


def _screened(data: Data, prepared: Prepared) -> tuple[Data, list[Note]]:
    """The record without the logger's faults, and the notes on it.

    An input that is constant, or a copy, stays: the equations say what it does.
    """
    z, p = np.hstack([data.u, data.y]), len(data.inputs)
    channels, names, gaps = prepared.channels, (*data.inputs, *data.outputs), np.isnan(z).sum(axis=0)
    notes = [*data.notes, *(note for note in prepared.notes if note.code == "held-samples")]
    if not (prepared.record.gappy or gaps.any()):
        return data, notes
    z[:, channels.kept] = prepared.record.z * channels.scale[channels.kept] + channels.level[channels.kept]
    notes += [say.missing(int(gaps.sum()), [names[j] for j in np.flatnonzero(gaps)])] if gaps.any() else []
    return data.replace(u=z[:, :p], y=z[:, p:]), notes


def _check_length(problem: GreyBoxProblem) -> None:
    samples, equations = problem.samples, problem.equations
    for name, column in zip(equations.outputs, samples.y.T, strict=True):
        if np.isnan(column).all():
            raise DataError(f"Output {name!r} has no readings in the rows whose inputs are known. Fill the inputs in.")
    if samples.readings <= problem.unknowns:
        raise DataError(
            f"There are {counted(samples.readings, 'usable reading')} for {problem.unknowns} unknowns: the constants, "
            "the sensors' noise and each experiment's initial state. Record more, fix some constants, or give "
            "initial='rest'."
        )
