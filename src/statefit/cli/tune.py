"""statefit tune"""

from __future__ import annotations

from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

import statefit as sf
from statefit.cli.options import (
    SOURCE,
    TARGET,
    Reading,
    columns_option,
    described,
    json_option,
    reading_options,
    report_option,
)
from statefit.cli.process import path_fields, process_options
from statefit.cli.terminal import emit, progress, say, say_notes, score_fields
from statefit.cli.writing import check_model_name, check_targets

if TYPE_CHECKING:
    from statefit.control.pid import PID

_NUMBERS = ("kc", "ti", "td", "tf", "sensitivity", "gain_margin", "gain_reduction_margin", "phase_margin")


def _is_model(file: Path) -> bool:
    """A .mat file may hold a model or a log. One that cannot be listed is left to the reader to explain."""
    if file.suffix.lower() == ".mat":
        from scipy.io import whosmat

        with suppress(Exception):  # SciPy's reader raises whatever a damaged file happens to lead to
            return {*"ABCD", "Ts"} <= {name for name, *_ in whosmat(file)}
    return file.suffix.lower() == ".json"


def _channel(given: list[str], names: tuple[str, ...]) -> int | str:
    """The first that is given, by name or position."""
    return 0 if not given else int(given[0]) if given[0].isdecimal() and given[0] not in names else given[0]


@click.command(short_help="Give PI or PID settings, from a log or a saved model.")
@click.argument("files", metavar="MODEL_OR_LOG...", nargs=-1, required=True, type=SOURCE)
@columns_option("--outputs", "The signal to hold.  [default for a model: its first]")
@columns_option("--inputs", "The signal to move, then any others that act on it.  [default for a model: its first]")
@click.option("--kind", type=click.Choice(["PI", "PID"], case_sensitive=False), default="PI", help="[default: PI]")
@click.option(
    "--sensitivity",
    type=float,
    default=1.6,
    show_default=True,
    metavar="PEAK",
    help="The most that the loop may amplify a disturbance: 1.4 is calm, 2 is brisk.",
)
@click.option("--series", is_flag=True, help="Keep to settings that a controller in the series form can take.")
@click.option("--out", type=TARGET, metavar="FILE", help="Save the model, as .json or for MATLAB as .mat.")
@report_option
@json_option
@process_options
@reading_options
def tune(
    files: tuple[Path, ...],
    outputs: list[str],
    inputs: list[str],
    kind: str,
    sensitivity: float,
    series: bool,
    out: Path | None,
    report: Path | None,
    as_json: bool,
    reading: Reading,
    lags: int | None,
    **start: Any,
) -> None:
    """Give the settings with the most integral action whose sensitivity peak is within the limit.

    From logs, a process model is fitted first. Logs that follow a saved model are only compared with it.

    \b
    Examples:
      statefit tune bump.csv --outputs temperature --inputs heater --report tune.html
      statefit tune bump.csv --outputs temperature --inputs heater --u-before 0 --lags 1
      statefit tune heater.json --kind PID --sensitivity 1.4
    """
    check_targets(files, out=out, report=report)
    check_model_name(out)
    from statefit.cli.scoring import fair_score

    data, lines, pair = None, [], {}
    if _is_model(files[0]):
        if lags is not None or start != {"u_before": None, "initial": "auto"}:
            raise ValueError(f"--lags, --u-before and --initial are for fitting a log, but {files[0]} is a model.")
        model = sf.load(files[0])
        pair = {"output": _channel(outputs, model.outputs), "input": _channel(inputs, model.inputs)}
        if files[1:]:
            units = [model.units.get(name, "") for name in (*model.outputs, *model.inputs)]
            data, logs = reading.read(files[1:], model.outputs, model.inputs, units)
    elif outputs and inputs:
        data, logs = reading.read(files, outputs, inputs)
        with progress("Fitting"):
            model = sf.fit(data, structure=sf.Process(lags=lags), **start)
    else:
        raise ValueError(f"Name the columns of {files[0]}, as in --outputs temperature --inputs heater.")
    if out:
        model.save(out)
    notes = list(dict.fromkeys((*model.info.notes, *(() if data is None else data.notes))))
    try:
        pid = model.pid(kind, sensitivity, series=series, **pair)
    except ValueError as error:  # the notes may say why the model is as it is
        say_notes((note for note in notes if note.message != str(error)), err=True)
        raise
    path, score = model.path(pid.output, pid.input), None
    if data is not None:
        lines, score = [described(logs, data)], fair_score(model, data.without(model.info.outliers if not pair else ()))
    if report:
        with progress("Writing the report"):
            sf.write_tuning(report, model, pid, data, source=", ".join(file.name for file in files))
    if as_json:
        emit(_result(pid) | {"path": path_fields(path), **(score_fields(score) if score else {}), "notes": notes})
        return
    say("\n\n".join(map(str, filter(None, [*lines, path, score, pid]))))
    say_notes(notes)
    for written in filter(None, (out, report)):
        say(f"Wrote {written}")


def _result(pid: PID) -> dict[str, Any]:
    names = ("kind", "output", "input", "dt", *_NUMBERS, "delay_margin", "crossover")
    return {
        **{name: getattr(pid, name) for name in names},
        "parallel": pid.parallel._asdict(),
        "series": pid.series and pid.series._asdict(),
        "doubt": pid.doubt and dict(zip(("low", "high", "unstable"), pid.doubt, strict=True)),
    }
