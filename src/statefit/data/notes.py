"""What `fit` says about the data, each with its remedy."""

from __future__ import annotations

from collections.abc import Mapping, Sequence

from statefit.basics.tables import counted, lasting, number
from statefit.data.info import DisturbanceRow, Note

_TONES = 4


def listed(names: Sequence[str]) -> str:
    shown = [repr(name) for name in dict.fromkeys(names)]
    return ", ".join(shown[:5]) + (f" and {len(shown) - 5} more" if len(shown) > 5 else "")


def constant(name: str, is_input: bool) -> Note:
    if is_input:
        message = (
            f"Input {name!r} never changes, so its effect is unknown and is given as zero. Record while it moves; "
            "for a step test, include samples from before the step, or give its value then as u_before (--u-before)."
        )
    else:
        message = f"Output {name!r} never changes, and is modelled as that constant. Check its sensor."
    return Note("constant-channel", message, misleading=is_input)


def copy(name: str, source: str, is_input: bool, source_is_input: bool) -> Note:
    if is_input:
        remedy = f"Their effects cannot be told apart, so all is put on {source!r}. Move them separately."
    elif source_is_input:
        remedy = "It shows no dynamics. Check the columns; under feedback, add a signal to the controller's."
    else:
        remedy = "It was left out of the fit and is modelled as that copy. Check the wiring."
    message = f"{'Input' if is_input else 'Output'} {name!r} is a copy of {source!r}. {remedy}"
    return Note("duplicate-channel", message, misleading=source_is_input)


def held(name: str, rows: int) -> Note:
    message = (
        f"Output {name!r} has a new reading only every {rows} rows; the repeats were taken as missing. The model "
        f"cannot be trusted on faster changes. Log at the sensor's rate, or keep one row in {rows}."
    )
    return Note("held-samples", message, misleading=True)


def _readings(count: int, names: Sequence[str]) -> str:
    return f"{counted(count, 'reading')} of {listed(names)}"


def missing(count: int, names: Sequence[str]) -> Note:
    return Note("missing", f"Missing: {_readings(count, names)}. The fit uses the others; nothing need be done.")


def sparse_input(name: str) -> Note:
    message = (
        f"Input {name!r} is read so seldom that its course between readings is a guess, and so is the model. "
        "If it is held between readings, fill it so; else log it at the outputs' rate."
    )
    return Note("missing", message, misleading=True)


def outliers(count: int, names: Sequence[str]) -> Note:
    message = (
        f"Set aside as spikes, error codes or far tails of the noise: {_readings(count, names)}. "
        "If they are many, check the sensor."
    )
    return Note("outliers", message)


def outliers_kept(count: int, method: str, heavy: bool) -> Note:
    message = f"Method {method!r} uses {count:,} readings that look like spikes. method='auto' sets them aside."
    return Note("outliers", message, misleading=not heavy)


def feedback(held_at_zero: bool, biased_method: str | None) -> Note:
    message = "The inputs answer to the outputs, as under a controller. "
    if biased_method:
        return Note("feedback", message + f"Method {biased_method!r} is then biased. Use method='auto'.", True)
    if held_at_zero:
        message += "D is held at 0. If the plant does respond within the same sample, pass feedthrough=True."
    else:
        message += "D is right only if the controller does not act on the same sample; else pass feedthrough=False."
    return Note("feedback", message)


def weak_excitation(name: str, directions: int, order: int) -> Note:
    message = (
        f"Input {name!r} holds only about {max(directions // 2, 1)} frequencies, too few to pin down {order} "
        "states: other models fit as well. Record with steps, a sweep or a random signal."
    )
    return Note("weak-excitation", message, misleading=True)


def tied_inputs(names: Sequence[str]) -> Note:
    message = (
        f"Inputs {listed(names)} always move together, so their effects cannot be told apart. Move them separately."
    )
    return Note("weak-excitation", message, misleading=True)


def mirrored(name: str) -> Note:
    message = (
        f"Input {name!r} and an output move in step, as under a PID controller at one setpoint. If so, this model is "
        "that controller's inverse; if not, the input is too slow to show the plant's dynamics. Record with steps of "
        "the setpoint, or a random signal added to the input."
    )
    return Note("weak-excitation", message, misleading=True)


def no_input_effect(names: Sequence[str], all_inputs: bool) -> Note:
    message = (
        f"No effect of {listed(names)} on the outputs can be told from chance, so the model's response to it is "
        "noise. Move the input further or for longer, or leave it out."
    )
    return Note("no-input-effect", message, misleading=all_inputs)


def surplus_order(order: int, enough: int) -> Note:
    message = f"Order {enough} explains the data as well as {order}; the other poles mean nothing. Use order={enough}."
    return Note("surplus-order", message)


def lack_of_fit(order: int, for_simulation: bool, misfits: tuple[float, float] | None) -> Note:
    """`misfits` are the simulation errors of this model and of one of higher order, where they are known."""
    message = (
        f"Order {order} leaves a pattern in the errors: the plant is of higher order "
        "or not linear, or its disturbances drift. " + "The model was fitted for simulation. " * for_simulation
    )
    if misfits and misfits[0] > 1.5 * misfits[1] + 0.02:
        own, higher = (100 * (1 - misfit) for misfit in misfits)
        message += f"It simulates with a fit of {own:.0f}%, and a higher order with {higher:.0f}%. Raise the order."
        return Note("lack-of-fit", message, misleading=True)
    return Note("lack-of-fit", message + "Check it on other data, and use it near the conditions of this record.")


def unstable(method: str) -> Note:
    message = f"The plant is plainly stable, but the model from method {method!r} is not. Use method='auto'."
    return Note("lack-of-fit", message, misleading=True)


def astray(method: str) -> Note:
    message = (
        f"From the inputs alone, the model from method {method!r} follows the record far worse than its mean does, "
        "though another model of that order follows it. Use method='auto'."
    )
    return Note("lack-of-fit", message, misleading=True)


def second_pass(gain: str) -> Note:
    message = f"A second pass over the samples would {gain}. Pass the samples, or Dask arrays of them, to fit."
    return Note("second-pass", message)


def disturbances(rows: Sequence[DisturbanceRow], dt: float | None, units: Mapping[str, str]) -> list[Note]:
    """A note for each, but of an output's tones only for the largest few: a cycle has dozens."""
    tones = sorted((row for row in rows if row.kind == "tone"), key=lambda row: -row.size)
    small = [row for k, row in enumerate(tones) if sum(other.output == row.output for other in tones[:k]) >= _TONES]
    return [disturbance(row, dt, units) for row in rows if row not in small]


def disturbance(row: DisturbanceRow, dt: float | None, units: Mapping[str, str], when: str | None = None) -> Note:
    """`when` is its row in words, where the log has dates."""
    size, step, at = f"{number(row.size)} {units.get(row.output, '')}".strip(), dt or 1.0, row.row or 0
    when = when or f"row {at:,}" + (f", after {lasting(at * step, dt)}" if dt else "")
    words = {
        "noise": f"has coloured noise, with a standard deviation of {size}",
        "wander": f"wanders by itself, with a standard deviation of {size} over the record",
        "trend": f"changes steadily by itself, by {size} over the record",
        "tone": f"holds a tone with a period of {lasting((row.period or 0) * step, dt)} and an amplitude of {size}",
        "jump": f"jumps by {size} in {when}, as when a sensor is zeroed",
        "load": f"is moved by {size} by a load step in {when}",
        "level": f"has a level that is {size} higher in the experiment that begins in {when}",
    }
    what = words.get(row.kind, f"is moved by a {row.kind} of {size}")
    message = f"Output {row.output!r} {what}. That was fitted beside the plant, and does not bend it."
    return Note("coloured-noise" if row.kind == "noise" else row.kind, message)


def ambiguous(winner: str, rival: str, disagreement: float) -> Note:
    message = (
        f"Other models explain this record nearly as well, and their step responses differ by about "
        f"{disagreement:.0%}: such as {rival}, against the chosen {winner}. The error bars allow for that. To settle "
        "it, start from rest, step each input up and down on its own, and hold each step until the outputs have "
        "settled."
    )
    return Note("ambiguous", message, misleading=True)


def wrapped(name: str, turn: float) -> Note:
    message = f"Output {name!r} wraps round at {turn:g}, and was unwrapped. The model's output goes on past a turn."
    return Note("wrapped", message)


def excerpt(rows: int, total: int) -> Note:
    message = (
        f"This kind of model needs the samples, and was fitted to the {rows:,} of {total:,} in which the inputs move "
        "most; any row numbers count from there. Its error bars allow for that. For smaller ones, fit it in memory."
    )
    return Note("excerpt", message)


def block_means(size: int) -> Note:
    message = (
        f"The plant is slow, so its paths were fitted to the whole record's means over {size} samples, and the noise "
        "to an excerpt. Nothing need be done."
    )
    return Note("block-means", message)


def unsettled(output: str, input: str, slope: str) -> Note:
    message = (
        f"The record is too short to show where {output!r} settles after a move of {input!r}, so it cannot tell that "
        f"gain or the longest time constant. It does tell their ratio, the slope: {slope}. Use the model over times "
        "no longer than the record, or hold a step until the output levels off."
    )
    return Note("unsettled", message, misleading=True)
