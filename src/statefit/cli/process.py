"""What `fit` and `tune` share: the options of a process model, and a path as JSON."""

from __future__ import annotations

import math
from dataclasses import fields
from typing import TYPE_CHECKING, Any

import click

from statefit.cli.options import Command

if TYPE_CHECKING:
    from statefit.model.process.path import Path


def _levels(_: click.Context, __: click.Parameter, text: str | None) -> float | list[float] | None:
    if text is None:
        return None
    try:
        levels = [float(part) for part in text.split(",")]
    except ValueError:
        levels = [math.nan]
    if not all(map(math.isfinite, levels)):
        raise click.BadParameter(f"{text!r} is not a number for all inputs or one for each, such as 0 or 0,22.5.")
    return levels[0] if len(levels) == 1 else levels


_OPTIONS = [
    click.option(
        "--lags",
        type=click.IntRange(0, 3),
        metavar="N",
        help="The lags of each path of a process model; 1 is first order with dead time.  [default: found]",
    ),
    click.option(
        "--u-before",
        callback=_levels,
        metavar="A,B",
        help="The inputs before the first row, at which the plant rested: for a log that begins at the step.",
    ),
    click.option(
        "--initial",
        type=click.Choice(["auto", "rest", "free"]),
        default="auto",
        help="Whether each log starts at rest, or from an unknown state.",
    ),
    click.option(
        "--curves/--no-curves", default=True, help="Look for curves, such as a valve's, around the linear plant."
    ),
    click.option("--disturbances/--no-disturbances", default=True, help="Look for trends, tones, jumps and loads."),
    click.option(
        "--sift/--no-sift", default=True, help="Leave out shutdowns and the like, and keep to the stretches that teach."
    ),
]
DEFAULTS = {"u_before": None, "initial": "auto", "curves": True, "disturbances": True, "sift": True}


def process_options(command: Command) -> Command:
    """Add `lags`, and the arguments of `statefit.fit` that `DEFAULTS` has."""
    for option in reversed(_OPTIONS):
        command = option(command)
    return command


def starts_at_rest(options: dict[str, Any]) -> bool:
    return options["u_before"] is not None or options["initial"] == "rest"


def path_fields(path: Path) -> dict[str, Any]:
    """A path's part of the JSON."""
    numbers = {field.name: getattr(path, field.name) for field in fields(path)}
    return {name: value for name, value in numbers.items() if name not in ("transfer", "dt", "unit")}
