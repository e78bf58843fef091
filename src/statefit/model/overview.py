"""What `print(model)` says: a title and a few labelled rows, however large the model is."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING

import numpy as np

from statefit.basics.arrays import Array
from statefit.basics.tables import counted, labelled, lasting, measured, number, score_label
from statefit.model.curves.describing import described
from statefit.model.physical.parameters import Parameters
from statefit.model.process.path import path
from statefit.model.process.transfer import pairs
from statefit.model.responses.modes import (
    SLOW,
    frequency_and_damping,
    frequency_errors,
    frequency_unit,
    oscillating,
    period,
)
from statefit.model.responses.poles import pole_changes
from statefit.model.responses.steady import integrators, rate_std, steady
from statefit.model.responses.zeros import zeros
from statefit.model.scores.checks import CheckedScore
from statefit.model.system import System

if TYPE_CHECKING:
    from statefit.model.scores.verdict import Verdict

_LISTED = 6  # channels that are named before the rest are only counted
_POLES = 12
_GAINS = 9
_PATHS = 16
_QUICK = 30  # the order up to which the poles' errors, and the zeros, take no time to speak of
_PATHLIKE = 0.05  # the misfit below which the nearest path's dead time is the plant's
_ON_CIRCLE = 1e-7


def title(system: System) -> str:
    info = system.info
    origin = f", fitted by {info.method!r} to {counted(info.samples, 'sample')}" if info.samples else ""
    step = f"dt {system.dt:.6g} s" if system.dt else "dt unknown"
    return f"{'Complex model' if system.is_complex else 'Model'} of order {system.order}{origin}, {step}"


def overview(system: System, verdict: Callable[[], Verdict]) -> list[list[str]]:
    """Rows of text cells; the first cell names the section that a row opens."""
    sections = {
        "outputs": [[listed([labelled(name, system.units) for name in system.outputs])]],
        "inputs": [[listed([labelled(name, system.units) for name in system.inputs]) or "none"]],
        **_constants(system),
        **({"paths": path_rows(system)} if system.transfers and system.inputs else _state_space(system)),
        "curves": [[words] for words in described(system.curves)[:_LISTED]] if system.curves else [],
        "disturbances": disturbance_rows(system),
        "fit": _fit_rows(system),
        "verdict": _verdict_rows(system, verdict),
        "notes": [[str(note)] for note in system.info.notes],
    }
    return [[name * (i == 0), *row] for name, rows in sections.items() for i, row in enumerate(rows)]


def listed(items: Sequence[str]) -> str:
    shown = items if len(items) <= _LISTED else [*items[: _LISTED - 2], f"and {len(items) - _LISTED + 2} more"]
    return ", ".join(shown)


def _constants(system: System) -> dict[str, list[list[str]]]:
    if (physics := system.parts.physics) is None:
        return {}
    table = Parameters(physics)
    remarks = {label: [[words]] for label, words in table.remarks()}
    return {"states": [[", ".join(physics.equations.states)]], "constants": table.rows(), **remarks}


def _state_space(system: System) -> dict[str, list[list[str]]]:
    poles, few = pole_rows(system, left_out=_tones(system)), system.D.size <= _GAINS
    if len(poles) > _POLES + 1:
        poles[_POLES:] = [[f"and {len(poles) - _POLES} that die out sooner: see .poles and .modes()"]]
    return {
        "dead time": [[dead_time(system)], *(_path_dead_times(system) if few else [])] if system.delay.any() else [],
        "cycles": _cycle_rows(system),
        "poles": poles,
        "zeros": _zero_rows(system),
        "gain": gain_rows(system) if few else [[f"{system.D.size} entries: see .gain"]],
        "direct (D)": _direct_rows(system),
    }


def _tones(system: System) -> Array:
    """Which poles are the cycles that the fit found, in a record with no inputs."""
    turns = np.array([2 * np.pi / row.period for row in system.info.disturbances if row.period and not system.inputs])
    upper = system.poles.real + 1j * abs(system.poles.imag)
    return (abs(upper[:, None] - np.exp(1j * turns)) < _ON_CIRCLE).any(axis=1)


def _cycle_rows(system: System) -> list[list[str]]:
    """The largest of those, as periods."""
    if not _tones(system).any():
        return []
    found = sorted((row for row in system.info.disturbances if row.period), key=lambda row: -row.size)
    largest = {period: row for row in found[::-1] if (period := row.period)}
    changes = pole_changes(system) if system.parts.uncertainty and len(largest) == len(found) else None
    rows = []
    for samples in sorted(sorted(largest, key=lambda samples: -largest[samples].size)[:_LISTED], reverse=True):
        row, pole = largest[samples], abs(system.poles - np.exp(2j * np.pi / samples)).argmin()
        std = np.nan if changes is None else samples**2 / (2 * np.pi) * float(np.linalg.norm(changes[:, pole]))
        size = f"amplitude {number(row.size)} {system.units.get(row.output, '')}".rstrip()
        rows.append([duration(samples, system.dt, std), size + f" in {row.output}" * (len(system.outputs) > 1)])
    return rows + [[f"and {len(largest) - _LISTED} smaller: see .info.disturbances"]] * (len(largest) > _LISTED)


def _pair(system: System, output: int, input: int, arrow: str = "->") -> str:
    return f"{system.inputs[input]} {arrow} {system.outputs[output]}"


def path_rows(system: System, arrow: str = "->") -> list[list[str]]:
    """A process model's paths: a row for each number of each pair that has an effect."""
    acting, rows = list(pairs(system.transfers or ())), []
    for i, j, _ in acting[:_PATHS]:
        numbers = path(system, i, j, None).rows()
        rows += [[_pair(system, i, j, arrow) * (k == 0), *row] for k, row in enumerate(numbers)]
    if len(acting) > _PATHS:
        rows.append([f"and {len(acting) - _PATHS} more: see .path(output, input)"])
    idle = [_pair(system, i, j, arrow) for i, j in np.ndindex(system.D.shape) if not (system.transfers or ())[i][j]]
    return rows + [[f"no effect: {listed(idle)}"]] * bool(idle)


def disturbance_rows(system: System) -> list[list[str]]:
    """What disturbs each output, in words."""
    if (extra := system.parts.disturbance) is None:
        return []
    poles, vectors = np.linalg.eig(extra.A)
    seen = abs(extra.C @ vectors) > 1e-9 * abs(extra.C).max(axis=1, keepdims=True)
    rows = []
    # Beside curves, these states also follow what the linear model misses, which is no disturbance.
    found = {row.output for row in system.info.disturbances if row.row is None} if system.curves else system.outputs
    for name, own in zip(system.outputs, seen, strict=True):
        if name not in found:
            continue
        # Rounding splits a repeated pole at 1 by the root of the precision.
        steady, lasts = abs(poles[own] - 1) < _ON_CIRCLE, abs(poles[own]) > 1 - _ON_CIRCLE
        words = [["a level that wanders"], ["a level and a slope that wander"]][int(steady.sum() > 1)][: steady.sum()]
        turns = np.sort(np.angle(poles[own][lasts & ~steady]))
        if cycles := [duration(2 * np.pi / turn, system.dt) for turn in turns[turns > 0]]:
            words.append(f"{'a cycle' if len(cycles) == 1 else 'cycles'} of {listed(cycles)}")
        if not lasts.all():
            fading = -1 / np.log(max(abs(poles[own][~lasts]).max(), np.exp(-1)))
            words.append(f"coloured noise that fades in {duration(fading, system.dt)}")
        rows += [[f"{name}: {'; '.join(words)}"]] * bool(words)
    return rows if len(rows) <= _POLES else [*rows[:_POLES], [f"and those of {len(rows) - _POLES} more outputs"]]


def duration(samples: float, dt: float | None, std: float = np.nan) -> str:
    return lasting(samples * (dt or 1), dt, std * (dt or 1))


def dead_time(system: System) -> str:
    """Each input's dead time; from the shortest to the longest, where its pairs differ."""
    return listed(
        [
            f"{name}: {f'{least} to ' * int(least < lag)}{counted(lag, 'sample')}"
            + (f" ({duration(lag, system.dt)})" if system.dt else "")
            for name, least, lag in zip(system.inputs, system.taps.shortest(), system.delay, strict=True)
            if lag
        ]
    )


def _path_dead_times(system: System) -> list[list[str]]:
    """Whole samples have no standard error, but the dead time of a path that is close to the model has."""
    if not system.parts.uncertainty or system.parts.physics or system.order > _POLES or system.is_complex:
        return []
    near = {(i, j): path(system, i, j, None) for i, j in np.ndindex(system.D.shape) if system.delay[j]}
    return [
        [f"{_pair(system, *pair)}: {lasting(each.dead_time, system.dt, each.dead_time_std)} in the nearest path"]
        for pair, each in near.items()
        if each.transfer and each.misfit < _PATHLIKE
    ]


def _zero_rows(system: System) -> list[list[str]]:
    """The zeros, where the taps add none of their own."""
    parts = system.parts
    if parts.taps is not None or system.order > _QUICK or len(system.inputs) != len(system.outputs):
        return []
    words = []
    for zero in zeros(parts.A, parts.B, parts.C, parts.D):
        inverse = " (inverse response)" * bool(abs(zero.imag) < 1e-9 and 1 + _ON_CIRCLE < zero.real < np.e)
        if system.is_complex or abs(zero.imag) < 1e-9:
            words.append(number(complex(zero) if system.is_complex else zero.real, 4) + inverse)
        elif zero.imag > 0:
            words.append(f"{zero.real:.4g} ± {zero.imag:.4g}j")
    return [[listed(words)]] if words else []


def _direct_rows(system: System) -> list[list[str]]:
    """The entries of the given D: what a step does in the very sample in which it arrives."""
    D, (sources, lags, _) = system.parts.D, system.taps
    if (count := np.count_nonzero(D)) > _GAINS:
        return [[f"{count} entries: see .markov"]]
    std = np.zeros(D.shape)
    if count and system.parts.uncertainty:
        steps = system.parts.uncertainty.get().steps
        std = np.linalg.norm(steps[:, system.order :, -len(D) - len(lags) : -len(D)], axis=0)
    return [[_pair(system, i, sources[k]), measured(D[i, k].item(), std[i, k])] for i, k in np.argwhere(D)]


def pole_rows(system: System, std: Array | None = None, left_out: Array | None = None) -> list[list[str]]:
    """Each pole or pair with its meaning, slowest first; and its standard error, if those are given."""
    at_one, turning, real = integrators(system), oscillating(system), not system.is_complex
    quick = system.parts.uncertainty and system.order <= _QUICK
    rows, changes = [], pole_changes(system) if quick else np.zeros((0, system.order))
    for i, pole in enumerate(system.poles):
        if (real and (turning & (system.poles == pole.conjugate())).any()) or (left_out is not None and left_out[i]):
            continue
        digits = int(np.clip(2 - np.log10(abs(1 - abs(pole)) + 1e-300), 3, 6)) + 1
        value = f"{pole.real:.{digits}g}"
        if turning[i] or (at_one[i] and abs(pole.imag) > 1e-7):
            sign = "±" if real and turning[i] else "-" if pole.imag < 0 else "+"
            value += f" {sign} {abs(pole.imag):.4g}j"
        meaning = "integrator" if at_one[i] else _meaning(system, pole, turning[i], changes[:, i])
        if at_one[i] and abs(pole - 1) * system.info.samples > 1:
            meaning += ", as far as the data can tell"
        rows.append([value, meaning] if std is None else [value, number(std[i], 2), meaning])
    return rows


def _meaning(system: System, pole: complex, turning: bool, changes: Array) -> str:
    if abs(pole) < 1e-7:
        return "one sample of delay"
    decay = -np.log(abs(pole))
    if turning:
        frequency, damping = frequency_and_damping(pole, system.dt)
        frequency_std, damping_std = frequency_errors(pole, changes, system.dt)
        words = [f"{measured(frequency, frequency_std)} {frequency_unit(system)}"]
        if system.dt and abs(frequency) < SLOW:
            words = [f"period {period(frequency, frequency_std, system.dt)}"]
        words += ["undamped" if abs(decay) < 1e-7 else f"damping {measured(damping, damping_std)}"]
    else:
        words = ["changes sign each sample"] if pole.real < 0 else []
        if decay > 0:
            std = float(np.linalg.norm(changes)) / abs(pole) / decay**2
            words.append(f"time constant {duration(1 / decay, system.dt, std)}")
    if decay < -1e-7 or not words:
        words.append(f"unstable: doubles in {duration(np.log(2) / -decay, system.dt)}")
    return ", ".join(words)


def gain_rows(system: System, arrow: str = "->") -> list[list[str]]:
    """The steady-state gain from each input to each output; for an integrator, how fast it ramps."""
    if not system.inputs:
        return []
    _, integrations, rate = steady(system)
    std = rate_std(system, integrations) if system.parts.uncertainty else np.zeros(rate.shape)
    rows = []
    for (i, j), k in np.ndenumerate(integrations):
        scale = (system.dt or 1.0) ** k
        value = measured(rate[i, j].item() / scale, std[i, j] / scale)
        if k:
            times = {1: "", 2: " twice"}.get(k, f" {k} times")
            value = f"integrates{times}: {value} per {'s' if system.dt else 'sample'}" + f"^{k}" * int(k > 1)
        rows.append([_pair(system, i, j, arrow), value + ", or it may never settle" * bool(std[i, j] == np.inf)])
    return rows


def _fit_rows(system: System) -> list[list[str]]:
    if (score := system.info.score) is None or np.isnan(score.fit).all():
        return []
    rows = [[f"{_fits(system, score.fit)} ({score_label(score.horizon)}, on the training data)"]]
    if isinstance(score, CheckedScore):
        linear, curved = score.checks.simulation, score.checks.curves
        if (abs(np.subtract(linear, score.fit)) >= 0.05).any():
            how = "without the disturbances that were found" if system.info.disturbances else "on the readings fitted"
            how = "on the stretches fitted" if system.info.used else how
            rows.append([f"{_fits(system, linear)} (simulation, {how})"])
        if system.curves and not np.isnan(curved).all():
            rows.append([f"{_fits(system, curved)} (simulation, with its curves)"])
    return rows


def _fits(system: System, fits: Sequence[float]) -> str:
    pairs = [(fit, name) for fit, name in zip(fits, system.outputs, strict=True) if not np.isnan(fit)]
    if len(pairs) <= _LISTED:
        return ", ".join(f"{name} {fit:.1f}%" for fit, name in pairs)
    (low, worst), (high, best) = min(pairs), max(pairs)
    return f"median {np.median([fit for fit, _ in pairs]):.1f}%, from {low:.1f}% ({worst}) to {high:.1f}% ({best})"


def _verdict_rows(system: System, verdict: Callable[[], Verdict]) -> list[list[str]]:
    """The headline, and why a use is refused. The error bars of a large model take too long for that."""
    if not isinstance(system.info.score, CheckedScore):
        return []
    if system.order > _QUICK or system.D.size > _PATHS:
        return [["see .verdict()"]]
    judged = verdict()
    return [[judged.headline], *([f"Not for {use.name.lower()}. {use.reason}"] for use in judged.uses if not use.level)]
