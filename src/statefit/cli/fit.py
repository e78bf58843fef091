"""statefit fit"""

from __future__ import annotations

import ast
import os
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import fields
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

import statefit as sf
from statefit.basics.errors import choices
from statefit.cli.equations import channels, constant_fields, equation_options, grey_box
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
from statefit.cli.process import path_fields, process_options, starts_at_rest
from statefit.cli.terminal import emit, progress, say, score_fields, verdict_fields
from statefit.cli.writing import check_csv, check_model_name, check_targets

if TYPE_CHECKING:
    from statefit.cli.scoring import ScoredModel
    from statefit.io.log import Log

_FEEDTHROUGH: dict[str, bool | str] = {"auto": "auto", "yes": True, "no": False}


def _delays(_: click.Context, __: click.Parameter, text: str | None) -> int | list[int] | None:
    if text is None:
        return None
    if not all(part.strip().isdecimal() for part in text.split(",")):
        raise click.BadParameter(f"{text!r} is not whole samples, such as 3 or 3,0.")
    samples = [int(part) for part in text.split(",")]
    return samples[0] if len(samples) == 1 else samples


def _method(name: str, settings: Sequence[str]) -> Any:
    """The method's name, or its settings object if any are changed."""
    if not settings:
        return name
    from statefit.methods.registry import METHODS

    if name not in METHODS:
        raise ValueError(f"--set changes the settings of a --method, not of {name!r}. {choices(name, METHODS)}")
    known, values = [field.name for field in fields(METHODS[name])], {}
    for setting in settings:
        key, equals, text = (part.strip() for part in setting.partition("="))
        if key not in known or not equals:
            raise ValueError(
                f"--set takes NAME=VALUE with a setting of {name!r}, not {setting!r}. {choices(key, known)}"
            )
        values[key] = sf.load(text) if text.lower().endswith((".json", ".mat")) else _literal(text)
    return METHODS[name](**values)


def _literal(text: str) -> Any:
    """A number, True, False or None, or else the text."""
    try:
        return ast.literal_eval(text.capitalize() if text in ("true", "false") else text)
    except (ValueError, SyntaxError):
        return text


def _too_large(files: Sequence[Path]) -> bool:
    """Whether a fit of these files in memory, which holds several copies of the samples, might not fit."""
    limits = [8 * 2**30]
    with suppress(AttributeError, ImportError, OSError, ValueError):  # Each limit is of some systems only.
        limits = [os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES")]
        import resource

        limits.append(resource.getrlimit(resource.RLIMIT_AS)[0])
        limits.append(int(Path("/sys/fs/cgroup/memory.max").read_text()))
    packed = (".gz", ".parquet", ".pq")
    size = sum(file.stat().st_size * (3 if file.suffix.lower() in packed else 1) for file in files)
    return 8 * size > min(limit for limit in limits if limit > 0)


def _chunks(logs: Sequence[Log], rows: int) -> Iterator[tuple[sf.Data, bool]]:
    for log in logs:
        with progress(f"Streaming {log.table.source}") as advance:
            for chunk in log.chunks(rows):
                advance(log.table.done)
                yield chunk


@click.command(short_help="Fit a model to one or more logs.")
@click.argument("files", nargs=-1, required=True, type=SOURCE)
@columns_option("--outputs", "The columns to explain: names, or positions from 0.  [required, but for --equations]")
@columns_option("--inputs", "The columns that drive them, if any.")
@click.option("--out", type=TARGET, metavar="FILE", help="Save the model, as .json or for MATLAB as .mat.")
@click.option(
    "--steps", type=TARGET, metavar="FILE.csv", help="Write every pair's step coefficients, until they settle."
)
@report_option
@json_option
@click.option("--process", is_flag=True, help="Fit a gain, lags and a dead time for each output and input.")
@process_options
@equation_options
@click.option("--order", type=click.IntRange(1), metavar="N", help="The number of states.  [default: found]")
@click.option(
    "--method",
    default="auto",
    metavar="NAME",
    help="auto, subspace, pem, moments, em, sgd, regression, prefiltered or full-state.",
)
@click.option("--set", "settings", multiple=True, metavar="NAME=VALUE", help="A setting of the method.")
@click.option(
    "--focus", type=click.Choice(["auto", "prediction", "simulation"]), default="auto", help="The error to minimise."
)
@click.option(
    "--feedthrough",
    type=click.Choice(list(_FEEDTHROUGH)),
    default="auto",
    help="Whether inputs act on the outputs of the same sample.",
)
@click.option("--integrators", type=click.IntRange(0), default=0, metavar="N", help="Hold N poles at exactly 1.")
@click.option("--stable", is_flag=True, help="Keep all poles inside the unit circle.")
@click.option(
    "--delay", callback=_delays, metavar="N,M", help="Dead time in samples, for all inputs or each.  [default: found]"
)
@click.option(
    "--hold-out",
    type=click.FloatRange(0, 1, max_open=True),
    default=0.3,
    show_default=True,
    metavar="SHARE",
    help="The share of the rows to score on; 0 for none.",
)
@click.option("--stream/--no-stream", default=None, help="Read in constant memory.  [default: for large files]")
@reading_options
def fit(
    files: tuple[Path, ...],
    outputs: list[str],
    inputs: list[str],
    out: Path | None,
    steps: Path | None,
    report: Path | None,
    as_json: bool,
    process: bool,
    lags: int | None,
    method: str,
    settings: tuple[str, ...],
    feedthrough: str,
    hold_out: float,
    stream: bool | None,
    reading: ReadOptions,
    **options: Any,
) -> None:
    """Fit a model to FILES, each a separate experiment, and score it on rows that were held out.

    FILES may be text, Excel, Parquet, MATLAB, NumPy, HDF5, TDMS, UFF, ULog or WAV.

    \b
    Examples:
      statefit fit log.csv --outputs level --inputs valve --out tank.json --report tank.html
      statefit fit bump.csv --outputs temperature --inputs heater --process --u-before 0
      statefit fit house.csv --equations house.txt --start Ro=0.01,Ri=0.001,Cw=1e7,Ci=1e6
      statefit fit dryer.dat --inputs 0 --outputs 1 --dt 0.08
      statefit fit run*.csv --outputs x,y --inputs force --order 4 --stable
      statefit fit log.csv --outputs y --inputs u --method moments --set horizon=4
    """
    check_targets([*files, *filter(None, [options["equations"]])], out=out, steps=steps, report=report)
    if box := grey_box(options):
        if process or lags is not None or stream:
            raise click.UsageError("--equations goes with none of --process, --lags and --stream.")
        named = channels(box, outputs, inputs, partial(reading.table, files[0], [], streamed=True))
        (outputs, inputs), options["structure"], stream = named, box, False
    if not outputs:
        raise click.UsageError("Missing option '--outputs'.")
    check_model_name(out)
    check_csv(steps, "steps")
    if steps and not inputs:
        raise ValueError("--steps needs --inputs: a model with none has no step response.")
    if len({file.resolve() for file in files}) < len(files):
        raise ValueError("A file is given twice, which would flatter the score. Give each once.")
    from statefit.cli.scoring import fit_and_score, stream_and_score
    from statefit.io.read import CHUNK_ROWS
    from statefit.model.responses.length import step_length

    if process or lags is not None:
        options["structure"] = sf.Process(lags=lags)
    fitter = partial(sf.fit, method=_method(method, settings), feedthrough=_FEEDTHROUGH[feedthrough], **options)
    if _too_large(files) if stream is None else stream:
        logs = reading.open(files, outputs, inputs)
        scored = stream_and_score(fitter, _chunks(logs, CHUNK_ROWS), hold_out, CHUNK_ROWS)
    else:
        data, logs = reading.read(files, outputs, inputs)
        scored = fit_and_score(fitter, data.stamped() if box else data, hold_out, starts_at_rest(options))
    if out:
        scored.model.save(out)
    if steps:
        scored.model.save_steps(steps, step_length(scored.model))
    if report:
        from statefit.report import write_report

        with progress("Writing the report"):
            write_report(
                report,
                scored.model,
                scored.data,
                held_out=scored.held_out and scored.score,
                source=", ".join(file.name for file in files),
                model_path=str(out) if out else None,
            )
    if as_json:
        emit(_result(scored, logs))
    else:
        say(f"{described(logs, scored.data)}\n\n{scored.model}\n\n{scored.score}\n{scored.account}")
        for path in filter(None, (out, steps, report)):
            say(f"Wrote {path}")


def _result(scored: ScoredModel, logs: Sequence[Log]) -> dict[str, Any]:
    from statefit.model.process.transfer import pairs

    model, score = scored.model, scored.score
    return {
        "order": model.order,
        "dt": model.dt,
        "samples": sum(log.rows for log in logs),
        "method": model.info.method,
        "outputs": model.outputs,
        "inputs": model.inputs,
        "poles": model.poles,
        "delay": dict(zip(model.inputs, model.delay, strict=True)),
        "paths": [path_fields(model.path(i, j)) for i, j, _ in pairs(model.transfers or ())],
        **constant_fields(model),
        **score_fields(score),
        "held_out": len(score.data) if scored.held_out else 0,
        "curves": model.curves.kinds if model.curves else (),
        **verdict_fields(model.verdict()),
        "notes": model.info.notes,
    }
