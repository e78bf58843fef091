"""statefit simulate"""

from __future__ import annotations

from dataclasses import replace
from pathlib import Path

import click

import statefit as sf
from statefit.cli.options import SOURCE, TARGET, ReadOptions, columns_option, json_option, reading_options
from statefit.cli.terminal import emit, say, say_notes
from statefit.cli.writing import check_csv, check_targets, write_signals


@click.command(short_help="Run a saved model on the inputs in a file.")
@click.argument("model_file", metavar="MODEL", type=SOURCE)
@click.argument("file", type=SOURCE)
@columns_option("--inputs", "The input columns, in the model's order.  [default: the model's names]")
@click.option("--out", type=TARGET, metavar="FILE.csv", help="Write the outputs here.  [default: print them]")
@click.option("--curves/--no-curves", default=True, help="Run the model's curves, if it has any, or the linear model.")
@json_option
@reading_options
def simulate(
    model_file: Path, file: Path, inputs: list[str], out: Path | None, curves: bool, as_json: bool, reading: ReadOptions
) -> None:
    """Give the noise-free outputs of MODEL for the inputs in FILE, as CSV, starting at its operating point.

    A model with curves starts from rest at the first inputs.

    \b
    Examples:
      statefit simulate tank.json plan.csv --out levels.csv
      statefit simulate tank.json plan.csv --inputs opening
    """
    check_targets([model_file, file], out=out)
    check_csv(out)
    import numpy as np

    from statefit.basics.tables import labelled

    model = sf.load(model_file)
    if not model.logged_inputs:
        raise ValueError(f"{model_file} has no inputs to simulate. Predict with statefit compare --horizon.")
    read, (log,) = replace(reading, pace=model.dt or 0.0).read(
        [file], (), inputs or model.logged_inputs, units=[model.units.get(name, "") for name in model.logged_inputs]
    )
    read = read.stamped()
    blank = np.zeros((len(read), len(model.outputs)))
    data = read.replace(y=blank, u=read.y, outputs=model.outputs, inputs=read.outputs, dt=read.dt or model.dt)
    data = model._matched(data)
    plant = model.curves if curves and model.curves else model
    simulated = dict(zip(model.outputs, plant.simulate(data).T, strict=True))
    if out or not as_json:
        write_signals(out, data, {labelled(name, model.units): values for name, values in simulated.items()})
    if as_json:
        emit({"dt": data.dt, "samples": log.rows, "outputs": simulated, "notes": data.notes})
        return
    say_notes(data.notes, err=True)
    if out:
        say(f"Wrote {len(data):,} rows to {out}")
