"""statefit tune"""

from __future__ import annotations

from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

import statefit as sf
from statefit.basics.errors import DataError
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
from statefit.cli.process import DEFAULTS, path_fields, process_options
from statefit.cli.terminal import emit, progress, say, say_notes, score_fields, verdict_fields
from statefit.cli.writing import check_model_name, check_targets

if TYPE_CHECKING:
    from statefit.control.pid import PID
    from statefit.control.schedule import Scheduled
    from statefit.model.scores.verdict import Verdict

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


def _settings(_: click.Context, __: click.Parameter, text: str | None) -> dict[str, float] | None:
    """kc=0.6,ti=250 as keywords of `model.loop`."""
    if text is None:
        return None
    pairs = [item.partition("=") for item in text.lower().split(",")]
    with suppress(ValueError):
        settings = {name.strip(): float(value) for name, _, value in pairs}
        if {"kc"} <= settings.keys() <= {"kc", "ti", "td"} and len(settings) == len(pairs):
            return settings
    raise click.BadParameter(f"{text!r} should be like kc=0.6,ti=250 or kc=0.6,ti=250,td=20, with times in seconds.")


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
@click.option(
    "--current",
    metavar="kc=K,ti=S[,td=S]",
    callback=_settings,
    help="Judge the settings in use too: the standard form, with times in seconds.  [default: those in the log]",
)
@click.option("--c", "header", type=TARGET, metavar="FILE.h", help="Write the new controller as a C header.")
@click.option("--limits", type=(float, float), metavar="LOW HIGH", help="The input's range, for --c.  [default: none]")
@click.option("--setpoint", type=float, help="The first setpoint, for --c.  [default: the operating point]")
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
    current: dict[str, Any] | None,
    header: Path | None,
    limits: tuple[float, float] | None,
    setpoint: float | None,
    out: Path | None,
    report: Path | None,
    as_json: bool,
    reading: ReadOptions,
    lags: int | None,
    **start: Any,
) -> None:
    """Give the settings with the most integral action whose sensitivity peak is within the limit.

    From logs, a process model is fitted first. Logs that follow a saved model are only compared with it.
    If the model cannot be trusted for this loop, there are no settings, and the exit status is 1.

    \b
    Examples:
      statefit tune bump.csv --outputs temperature --inputs heater --report tune.html
      statefit tune bump.csv --outputs temperature --inputs heater --u-before 0 --lags 1
      statefit tune heater.json --kind PID --sensitivity 1.4
      statefit tune heater.json --current kc=0.6,ti=250
      statefit tune heater.json --c heater.h --limits 0 100 --setpoint 60
    """
    check_targets(files, out=out, report=report, c=header)
    check_model_name(out)
    if not header and (limits or setpoint is not None):
        raise ValueError("--limits and --setpoint go into the C header. Name that with --c FILE.h.")
    from statefit.basics.tables import as_text
    from statefit.cli.scoring import fair_score, own_score
    from statefit.control.embedded.header import c_name
    from statefit.control.pid import logged_pid, side_by_side
    from statefit.control.schedule import schedule, schedule_rows

    if header:
        c_name(header)

    data, lines = None, []
    pair: dict[str, Any] = {}
    if _is_model(files[0]):
        if lags is not None or start != DEFAULTS:
            options = "--lags, --u-before, --initial, --no-curves, --no-disturbances and --no-sift"
            raise ValueError(f"{options} are for fitting a log, but {files[0]} is a model.")
        model = sf.load(files[0])
        pair = {"output": _channel(outputs, model.outputs), "input": _channel(inputs, model.inputs)}
        if files[1:]:
            units = [model.units.get(name, "") for name in (*model.outputs, *model.logged_inputs)]
            data, logs = reading.read(files[1:], model.outputs, model.logged_inputs, units)
    elif outputs and inputs:
        data, logs = reading.read(files, outputs, inputs)
        with progress("Fitting"):
            model = sf.fit(data, structure=sf.Process(lags=lags), **start)
    else:
        raise ValueError(f"Name the columns of {files[0]}, as in --outputs temperature --inputs heater.")
    if out:
        model.save(out)
    notes = list(dict.fromkeys((*model.info.notes, *(() if data is None else data.notes))))
    source, in_use = ", ".join(file.name for file in files), None
    try:
        in_use = model.loop(**current, **pair) if current else None
        pid, verdict = _trusted_settings(model, kind, sensitivity, series, **pair)
    except ValueError as error:  # the notes may say why the model is as it is
        if in_use and not isinstance(error, DataError):
            say(f"In use: {in_use}", err=True)
        say_notes((note for note in notes if note.message not in str(error)), err=True)
        if report and data is not None and isinstance(error, DataError):
            with suppress(DataError), progress("Writing the report"):  # the refusal says more
                sf.write_report(report, model, data, source=source)
                say(f"Wrote {report}, which shows the model beside the log.", err=True)
        raise
    path, score = model.path(pid.output, pid.input), None
    if data is not None:
        lines = [described(logs, data)]
        # In text, the verdict has the scores on a fitted log.
        score = fair_score(model, data) if pair else own_score(model, data) if as_json else None
    if header:
        pid.controller(setpoint=setpoint, limits=limits or (None, None)).to_c(header)
    if report:
        with progress("Writing the report"):
            sf.write_tuning(report, model, pid, data, source=source, current=in_use)
    in_use, points = in_use or logged_pid(model, pid.output, pid.input), schedule(model, pid)
    if as_json:
        result = _result(pid) | ({"current": _result(in_use)} if in_use else {})
        result |= {"schedule": [_point(model, point) for point in points]} if points else {}
        result |= {"path": path_fields(path), **(score_fields(score) if score else {})}
        emit(result | verdict_fields(verdict) | {"notes": notes})
        return
    settings: list[object] = [pid]
    if in_use:
        origin = "In use" if current else "In use during the log"
        settings = [f"{origin}: {in_use}", f"New: {pid}", as_text(side_by_side(in_use, pid))]
    if points:
        settings.append("By operating point:\n" + as_text([["", *row] for row in schedule_rows(model, points)]))
    say("\n\n".join(map(str, filter(None, [*lines, path, score, model.info.score and verdict, *settings]))))
    say_notes(note for note in notes if not (model.info.score and note.message in verdict.advice))
    for written in filter(None, (out, header, report)):
        say(f"Wrote {written}")


def _trusted_settings(
    model: sf.Model, kind: str, sensitivity: float, series: bool, output: int | str = 0, input: int | str = 0
) -> tuple[PID, Verdict]:
    """Raises DataError, and says what test would mend it, if the verdict rejects the model for this loop."""
    from statefit.control import trust
    from statefit.control.pid import NoSettings, tuned_pid

    try:
        pid = tuned_pid(model, kind, sensitivity, output, input, series)
    except NoSettings:  # that is the plant's fault only if the model is right
        if model.info.score and (verdict := trust.verdict(model, output, input)).rejects_control:
            raise DataError(trust.refusal(model, verdict, output, input)) from None
        raise
    if (verdict := trust.verdict(model, pid=pid)).rejects_control:
        raise DataError(trust.refusal(model, verdict, output, input))
    return pid, verdict


def _point(model: sf.Model, point: Scheduled) -> dict[str, Any]:
    settings = {name: getattr(point.pid, name) for name in ("kc", "ti", "td")}
    return {"inputs": dict(zip(model.inputs, point.inputs, strict=True)), "level": point.level, **settings}


def _result(pid: PID) -> dict[str, Any]:
    names = ("kind", "output", "input", "dt", "stable", *_NUMBERS, "delay_margin", "crossover")
    return {
        **{name: getattr(pid, name) for name in names},
        "parallel": pid.parallel._asdict(),
        "series": pid.series and pid.series._asdict(),
        "doubt": pid.doubt and dict(zip(("low", "high", "unstable"), pid.doubt, strict=True)),
    }
