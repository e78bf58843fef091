"""What the commands print: text that is safe for a terminal, JSON, and progress."""

from __future__ import annotations

import json
import math
import re
import sys
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import asdict, is_dataclass
from typing import TYPE_CHECKING, Any

import click

if TYPE_CHECKING:
    from statefit.model.scores.compare import Comparison
    from statefit.model.scores.verdict import Verdict

_CONTROL = re.compile(r"[\x00-\x09\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]")


def printable(text: str) -> str:
    """The text with its control characters spelt out, so that a file's content cannot steer the terminal."""
    return _CONTROL.sub(lambda found: ascii(found[0])[1:-1], text)


def say(text: object = "", *, err: bool = False) -> None:
    click.echo(printable(str(text)), err=err)


def say_notes(notes: Iterable[object], *, err: bool = False) -> None:
    for note in notes:
        say(f"Note, {note}", err=err)


def _plain(value: Any) -> Any:
    """Strict JSON's types: null for NaN, and a pair for a complex number."""
    if is_dataclass(value) and not isinstance(value, type):
        value = asdict(value)
    value = value.tolist() if hasattr(value, "tolist") else value
    if isinstance(value, complex):
        value = [value.real, value.imag]
    if isinstance(value, dict):
        return {key: _plain(inner) for key, inner in value.items()}
    if isinstance(value, list | tuple):
        return [_plain(inner) for inner in value]
    return None if isinstance(value, float) and not math.isfinite(value) else value


def emit(result: dict[str, Any]) -> None:
    """Print one JSON object."""
    click.echo(json.dumps(_plain(result)))


def score_fields(score: Comparison) -> dict[str, Any]:
    """A score's part of the JSON. A `horizon` of null is a simulation."""
    fit, baseline = (dict(zip(score.data.outputs, row, strict=True)) for row in (score.fit, score.baseline))
    curved = {"fit_with_curves": score_fields(score.curved)["fit"]} if score.curved else {}
    return {"fit": fit, **curved, "baseline": baseline, "horizon": score.horizon}


def verdict_fields(verdict: Verdict) -> dict[str, Any]:
    """A verdict's part of the JSON."""
    uses = {use.name.lower(): {"answer": use.answer, "reason": use.reason} for use in verdict.uses}
    return {"verdict": {"headline": verdict.headline, "uses": uses, "advice": verdict.advice}}


@contextmanager
def progress(task: str) -> Iterator[Callable[[float], None]]:
    """A bar on a terminal, gone when the work is done. It pulses until it is told the share that is done."""
    if not sys.stderr.isatty():
        yield lambda share: None
        return
    from rich.console import Console
    from rich.progress import BarColumn, Progress, TaskProgressColumn, TextColumn, TimeElapsedColumn

    columns = (TextColumn("{task.description}", markup=False), BarColumn(), TaskProgressColumn(), TimeElapsedColumn())
    with Progress(*columns, console=Console(stderr=True), transient=True, redirect_stdout=False) as bar:
        number = bar.add_task(printable(task), total=None)
        yield lambda share: bar.update(number, total=1, completed=share)
