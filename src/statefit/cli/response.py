"""statefit response"""

from __future__ import annotations

from pathlib import Path
from typing import Any

import click

import statefit as sf
from statefit.cli.modes import mode_fields, shapes_option, write_shapes
from statefit.cli.options import SOURCE, TARGET, columns_option, json_option, report_option
from statefit.cli.terminal import emit, progress, say
from statefit.cli.writing import check_csv, check_model_name, check_targets

_POSITIVE = click.FloatRange(0, min_open=True)


def _picked(given: list[str], names: tuple[str, ...] = ()) -> list[str | int] | None:
    """Names, or positions where they are numbers and no names."""
    return [int(each) if each.isdecimal() and each not in names else each for each in given] or None


@click.command(short_help="Fit a model to a measured frequency response.")
@click.argument("file", type=SOURCE)
@click.option("--columns", metavar="A,B,C", help="What a table's columns hold, such as hertz,dB,degrees.")
@columns_option("--trace", "The trace of a table, by position from 0 or part of its name.  [default: the first]")
@columns_option("--outputs", "The outputs to fit, by name or position.  [default: all]")
@columns_option("--inputs", "The inputs to fit, by name or position.  [default: all]")
@click.option("--band", type=(float, float), metavar="LOW HIGH", help="Fit only the lines between these hertz.")
@click.option("--order", type=click.IntRange(1), metavar="N", help="The number of states.  [default: chosen]")
@click.option("--delay", type=click.FloatRange(0), metavar="SECONDS", help="The dead time.  [default: found]")
@click.option("--stable/--unstable", default=None, help="Forbid or allow growing poles.  [default: as the data says]")
@click.option("--dt", type=_POSITIVE, metavar="SECONDS", help="Save the model sampled at this step, as tune needs it.")
@click.option("--out", type=TARGET, metavar="FILE", help="Save the model, as .json or for MATLAB as .mat.")
@shapes_option
@report_option
@json_option
@click.option("--decimal", type=click.Choice(".,"), help="The decimal mark, if the file leaves it open.")
@click.option("--sheet", metavar="NAME", help="The sheet of a workbook.  [default: found]")
@click.option("--encoding", metavar="NAME", help="For text that is not Unicode or Western, such as cp932.")
def response(
    file: Path,
    columns: str | None,
    trace: list[str],
    outputs: list[str],
    inputs: list[str],
    dt: float | None,
    out: Path | None,
    shapes: Path | None,
    report: Path | None,
    as_json: bool,
    **options: Any,
) -> None:
    """Fit a model in continuous time to a frequency response in a UFF or Touchstone file, or in a table.

    \b
    Examples:
      statefit response sweep.csv --report sweep.html
      statefit response sweep.csv --dt 0.001 --out plant.json
      statefit response battery.csv --columns hertz,real,imaginary
      statefit response hammer.unv --band 10 800 --shapes shapes.csv
    """
    check_targets([file], out=out, shapes=shapes, report=report)
    check_model_name(out)
    check_csv(shapes)
    if dt and not out:
        raise ValueError("--dt is the sample time of the model that --out saves. Give --out too.")
    reading = {name: options.pop(name) for name in ("decimal", "sheet", "encoding")}
    traces = _picked(trace)
    measured = sf.read_response(file, columns, trace=traces[0] if traces and len(traces) == 1 else traces, **reading)
    measured = measured.select(_picked(outputs, measured.outputs), _picked(inputs, measured.inputs))
    with progress("Fitting"):
        plant = sf.fit_response(measured, **options)
    modes = plant.modes()
    if out:
        (plant.sampled(dt) if dt else plant).save(out)
    if shapes:
        write_shapes(shapes, modes)
    if report:
        with progress("Writing the report"):
            sf.write_response_report(report, plant, measured, source=file.name)
    if as_json:
        names = ("order", "outputs", "inputs", "band", "poles", "poles_std", "delay", "delay_std")
        fit = plant.info.score and dict(zip(plant.outputs, plant.info.score.fit, strict=True))
        result = {"modes": mode_fields(modes), "fit": fit, "notes": plant.info.notes}
        emit({name: getattr(plant, name) for name in names} | result)
        return
    say("\n\n".join(map(str, filter(None, [plant, modes]))))
    for written in filter(None, (out, shapes, report)):
        say(f"Wrote {written}")
