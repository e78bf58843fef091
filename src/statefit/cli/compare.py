"""statefit compare"""

from __future__ import annotations

from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

import statefit as sf
from statefit.cli.options import (
    SOURCE,
    TARGET,
    ReadOptions,
    columns_option,
    described,
    json_option,
    reading_options,
    report_option,
)
from statefit.cli.terminal import emit, progress, say, say_notes, score_fields
from statefit.cli.writing import check_csv, check_targets, write_signals

if TYPE_CHECKING:
    from statefit.data.info import Note
    from statefit.model.scores.compare import Comparison


def _spike_notes(model: sf.Model, score: Comparison) -> list[Note]:
    """A note if a few wild readings, such as codes of -9999, decide the score."""
    from statefit.basics.tables import counted
    from statefit.data.info import Note
    from statefit.model.scores.compare import SPIKE

    if score.rejected or not model.innovation_covariance.any():
        return []
    clean = sf.compare(model, score.data, score.horizon, reject=SPIKE)
    if clean.rejected > 0.05 * score.data.y.size or not (clean.fit > score.fit + 5).any():
        return []
    fits = ", ".join(f"{name} {fit:.2f}%" for name, fit in zip(clean.data.outputs, clean.fit, strict=True))
    return [Note("outliers", f"Without {counted(clean.rejected, 'spike')}, the fit is {fits}.")]


@click.command(short_help="Score a saved model on other logs.")
@click.argument("model_file", metavar="MODEL", type=SOURCE)
@click.argument("files", nargs=-1, required=True, type=SOURCE)
@columns_option("--outputs", "The output columns, in the model's order.  [default: the model's names]")
@columns_option("--inputs", "The input columns, in the model's order.  [default: the model's names]")
@click.option(
    "--horizon",
    type=click.IntRange(0),
    metavar="STEPS",
    help="Predict this far ahead; 0 simulates.  [default: simulate, if the model settles]",
)
@click.option("--out", type=TARGET, metavar="FILE.csv", help="Write the measured and the model's outputs.")
@report_option
@json_option
@reading_options
def compare(
    model_file: Path,
    files: tuple[Path, ...],
    outputs: list[str],
    inputs: list[str],
    horizon: int | None,
    out: Path | None,
    report: Path | None,
    as_json: bool,
    reading: ReadOptions,
) -> None:
    """Score MODEL on FILES, in percent: 100 is perfect, and 0 is no better than the mean.

    \b
    Examples:
      statefit compare tank.json monday.csv
      statefit compare tank.json monday.csv --horizon 10 --out predicted.csv
      statefit compare tank.json other_tank.csv --outputs LT102 --inputs FV102
    """
    check_targets([model_file, *files], out=out, report=report)
    check_csv(out)
    from statefit.basics.tables import labelled
    from statefit.model.scores.compare import fair_horizon, spike_limit

    model = sf.load(model_file)
    units = [model.units.get(name, "") for name in (*model.outputs, *model.logged_inputs)]
    data, logs = reading.read(files, outputs or model.outputs, inputs or model.logged_inputs, units)
    with progress("Comparing"):
        horizon = fair_horizon(model, len(data)) if horizon is None else horizon or None
        score = sf.compare(model, data, horizon, reject=spike_limit(model))
        data = data.replace(notes=[*data.notes, *_spike_notes(model, score)])
    if out:
        signals: dict[str, Any] = {}
        for name, measured, modelled in zip(score.data.outputs, score.data.y.T, score.output.T, strict=True):
            signals |= {labelled(name, data.units): measured, f"{name}, {score.label}": modelled}
        if score.curved and len(score.curved.data) == len(score.data):
            signals |= {f"{name}, with curves": y for name, y in zip(model.outputs, score.curved.output.T, strict=True)}
        write_signals(out, score.data, signals)
    if report:
        from statefit.model.scores.training import trained_on
        from statefit.report import write_report

        with progress("Writing the report"):
            source = ", ".join(file.name for file in files)
            # A log that has grown since the fit is told apart, row by row, by the report itself.
            held_out = None if trained_on(model, data[: model.info.samples]) else True
            write_report(report, model, data, held_out=held_out, source=source, model_path=str(model_file))
    if as_json:
        emit(
            {
                "order": model.order,
                "dt": data.dt or model.dt,
                "samples": sum(log.rows for log in logs),
                "poles": model.poles,
                **score_fields(score),
                "notes": data.notes,
            }
        )
        return
    say(described(logs, data))
    say_notes(data.notes)
    say(f"\n{score}")
    for path in filter(None, (out, report)):
        say(f"Wrote {path}")
