"""The options of `fit` for a grey-box model, and its constants as JSON."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

import statefit as sf
from statefit.cli.options import SOURCE, Command, columns_option

if TYPE_CHECKING:
    from statefit.io.table import Table

_OPTIONS = [
    click.option("--equations", type=SOURCE, metavar="FILE", help="Fit the constants of the equations in this text."),
    columns_option("--start", "A guess for each constant: R=0.01,C=1e6. With bounds, R=0.01:0.001:0.1."),
    columns_option("--fixed", "The constants that are known: m=2.5."),
    columns_option("--disturbed", "The states that noise drives, or none.  [default: found]"),
    click.option(
        "--hold", type=click.Choice(["step", "linear"]), help="How inputs run between samples.  [default: step]"
    ),
]


def equation_options(command: Command) -> Command:
    """Add `equations`, `start`, `fixed`, `disturbed` and `hold`."""
    for option in reversed(_OPTIONS):
        command = option(command)
    return command


def grey_box(options: dict[str, Any]) -> sf.GreyBox | None:
    """Takes those five out of `options`."""
    path, start, fixed, disturbed, hold = (
        options.pop(key) for key in ("equations", "start", "fixed", "disturbed", "hold")
    )
    if path is None:
        if start or fixed or disturbed or hold:
            raise click.UsageError("--start, --fixed, --disturbed and --hold go with --equations FILE.")
        return None
    given = [_constant(word, False) for word in start] + [_constant(word, True) for word in fixed]
    if len(constants := dict(given)) < len(given):
        raise click.UsageError("A constant is given twice in --start and --fixed. Give each once.")
    noisy = [] if disturbed == ["none"] else disturbed or None
    return sf.GreyBox(_text(path), constants, disturbed=noisy, hold=hold or "step")


def _constant(word: str, fixed: bool) -> tuple[str, sf.Parameter]:
    name, _, numbers = word.rpartition("=")
    try:
        guess, *bounds = (float(part) if part.strip() else None for part in numbers.split(":"))
    except ValueError:
        guess, bounds = None, []
    if guess is None or not name.strip() or len(bounds) not in (0, 2):
        raise click.UsageError(f"{word!r} is not NAME=GUESS or NAME=GUESS:LOW:HIGH, with a point in each number.")
    low, high = bounds or (None, None)
    return name.strip(), sf.Parameter(guess, low=low, high=high, fixed=fixed)


def _text(path: Path) -> str:
    from statefit.io.text.delimited import encoding_of
    from statefit.model.physical.text import MOST_CHARACTERS

    with path.open("rb") as file:
        content = file.read(4 * MOST_CHARACTERS + 8)  # enough to be refused as too long, in any encoding
    if not (encoding := encoding_of(content)):
        raise ValueError(f"{path.name} is not plain text. Save the equations as UTF-8.")
    return content.decode(encoding).removeprefix("\ufeff")


def channels(
    box: sf.GreyBox, outputs: Sequence[str], inputs: Sequence[str], table: Callable[[], Table]
) -> tuple[list[str], list[str]]:
    """The columns that were given, or else those that the equations name: with no output line, the logged states."""
    from statefit.model.physical.equations import Text

    named = [name for name in inputs if not name.isdecimal()]
    text = Text(box.equations)
    log = cache(table)
    own_outputs, own_inputs = text.channels(
        list(box.start or ()), named if len(named) == len(inputs) else [], lambda name: bool(outputs) or log().has(name)
    )
    if not (outputs or own_outputs):
        raise ValueError(
            f"The equations do not say what was measured, and no state is a column of {log().source}. Add a line "
            f"such as COLUMN = {next(iter(text.rates))}, with the name of the column that holds it."
        )
    return list(outputs or own_outputs), list(inputs or own_inputs)


def constant_fields(model: sf.Model) -> dict[str, Any]:
    """Empty for any other model."""
    if not model.parts.physics:
        return {}
    numbers = {
        name: {"value": q.value, "std": q.std, "determined": q.determined} for name, q in model.parameters.items()
    }
    return {"states": model.states, "parameters": numbers}
