"""statefit plan"""

from __future__ import annotations

from pathlib import Path
from typing import Any

import click

import statefit as sf
from statefit.cli.options import SOURCE, TARGET, json_option
from statefit.cli.terminal import emit, progress, say
from statefit.cli.writing import check_csv, check_targets, write_signals

_EXAMPLES = {2: "LOW:HIGH or NAME=LOW:HIGH, as in valve=30:50", 1: "VALUE or NAME=VALUE, as in valve=40"}


def _by_channel(option: str, given: tuple[str, ...], names: tuple[str, ...], count: int) -> list[dict[str, float]]:
    """From items such as "0:100" for every channel and "valve=30:50" for one: each number by the channel's name."""
    numbers: list[dict[str, float]] = [{} for _ in range(count)]
    for item in sorted(given, key=lambda item: "=" in item):
        name, _, text = item.rpartition("=")
        try:
            for side, part in zip(numbers, text.split(":"), strict=True):
                if part or count == 1:
                    side.update(dict.fromkeys([name.strip()] if name else names, float(part)))
        except ValueError:
            raise ValueError(f"{option} {item!r} should be {_EXAMPLES[count]}.") from None
    return numbers


@click.command(short_help="Design the next test from a saved model.")
@click.argument("model_file", metavar="MODEL", type=SOURCE)
@click.option("--rows", type=int, required=True, help="The length of the test, in the model's samples.")
@click.option(
    "--limits",
    multiple=True,
    required=True,
    metavar="[NAME=]LOW:HIGH",
    help="The range of all the inputs, or of one; may be repeated. An input with no range is not moved.",
)
@click.option(
    "--output-limits", multiple=True, metavar="[NAME=]LOW:HIGH", help="The same for outputs; a side may be empty."
)
@click.option(
    "--start", multiple=True, metavar="[NAME=]VALUE", help="The inputs at rest.  [default: the operating point]"
)
@click.option("--hold", type=int, default=1, metavar="SAMPLES", help="The fewest samples between changes.")
@click.option("--noise", multiple=True, metavar="[NAME=]STD", help="The sensors' noise.  [default: the model's]")
@click.option("--alone", is_flag=True, help="Plan for a fit to the new test alone, without the model's own record.")
@click.option("--seed", type=click.IntRange(0), default=0, help="Picks one of many tests that are about as good.")
@click.option("--out", type=TARGET, metavar="FILE.csv", help="Write the inputs here.  [default: print them]")
@json_option
def plan(
    model_file: Path,
    rows: int,
    limits: tuple[str, ...],
    output_limits: tuple[str, ...],
    start: tuple[str, ...],
    noise: tuple[str, ...],
    out: Path | None,
    as_json: bool,
    **options: Any,
) -> None:
    """Give the inputs that leave the least error in MODEL, within limits, as a CSV that simulate takes.

    \b
    Examples:
      statefit plan tank.json --rows 600 --limits 30:50 --out test.csv
      statefit plan column.json --rows 900 --limits reflux=2:3 --limits steam=3:4 --output-limits top=98:99.5
    """
    check_targets([model_file], out=out)
    check_csv(out)
    from statefit.basics.tables import labelled

    model = sf.load(model_file)
    low, high = _by_channel("--limits", limits, model.inputs, 2)
    lowest, highest = _by_channel("--output-limits", output_limits, model.outputs, 2)
    with progress("Planning"):
        test = sf.plan(
            model,
            rows,
            limits=(low, high),
            output_limits=(lowest, highest),
            manipulated=list(low | high),
            start=_by_channel("--start", start, model.inputs, 1)[0],
            noise=_by_channel("--noise", noise, model.outputs, 1)[0] or None,
            **options,
        )
    inputs = dict(zip(model.inputs, test.u.T, strict=True))
    if out or not as_json:
        data = sf.Data(test.y, test.u, dt=model.dt)
        write_signals(out, data, {labelled(name, model.units): values for name, values in inputs.items()})
    if as_json:
        known = bool(noise) or model.innovation_covariance.diagonal().all()
        outputs = dict(zip(model.outputs, test.y.T, strict=True))
        emit(
            {
                "dt": model.dt,
                "samples": rows,
                "inputs": inputs,
                "outputs": outputs,
                "gain_std": test.gain_std if known else None,
            }
        )
        return
    say(test, err=not out)
    if out:
        say(f"Wrote {rows:,} rows to {out}")
