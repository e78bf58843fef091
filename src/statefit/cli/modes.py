"""statefit modes"""

from __future__ import annotations

import csv
import io
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

import statefit as sf
from statefit.basics.files import atomic_write
from statefit.cli.options import SOURCE, TARGET, ReadOptions, columns_option, described, json_option, reading_options
from statefit.cli.terminal import emit, printable, progress, say, say_notes
from statefit.cli.writing import check_csv, check_targets

if TYPE_CHECKING:
    from statefit.io.log import Log
    from statefit.model.responses.modes import Modes

_PICTURES = (".png", ".svg", ".pdf")
_FIELDS = ("frequency", "frequency_std", "damping", "damping_std", "shape", "shape_std")

shapes_option = click.option("--shapes", type=TARGET, metavar="FILE.csv", help="Write the modes and their shapes.")


@click.command(short_help="Find a structure's frequencies, damping and mode shapes.")
@click.argument("files", metavar="LOG...", nargs=-1, required=True, type=SOURCE)
@columns_option("--outputs", "The sensors. Each file is a setup, with those of them that it has.", required=True)
@columns_option("--inputs", "The measured forces, if any.")
@click.option("--orders", type=click.IntRange(8), metavar="N", help="The highest order.  [default: 60 or less]")
@click.option(
    "--max-damping",
    type=click.FloatRange(0, 1, min_open=True),
    default=0.2,
    show_default=True,
    metavar="RATIO",
    help="The most damping that a mode may have.",
)
@click.option("--diagram", type=TARGET, metavar="FILE.png", help="Draw the stabilisation diagram: .png, .svg or .pdf.")
@shapes_option
@json_option
@reading_options
def modes(
    files: tuple[Path, ...],
    outputs: list[str],
    inputs: list[str],
    orders: int | None,
    max_damping: float,
    diagram: Path | None,
    shapes: Path | None,
    as_json: bool,
    reading: ReadOptions,
) -> None:
    """Find the modes in records of vibration, with or without measured forces. A machine's harmonics are listed apart.

    For frequency response functions, use `statefit response`.

    \b
    Examples:
      statefit modes floors.csv --outputs first,second,roof --diagram diagram.png --shapes shapes.csv
      statefit modes north.csv south.csv --outputs roof,n1,n2,s1,s2
    """
    check_targets(files, diagram=diagram, shapes=shapes)
    check_csv(shapes)
    if diagram and diagram.suffix.lower() not in _PICTURES:
        raise ValueError(f"--diagram {diagram} must end in {', '.join(_PICTURES)}.")
    wanted = _sensors(files, outputs, reading)
    parts, logs = [], list["Log"]()
    for file, own in zip(files, wanted, strict=True):
        part, (log,) = reading.read([file], own, inputs)
        parts.append(part)
        logs.append(log)
    with progress("Finding the modes"):
        result = sf.stabilisation(parts, orders=orders, max_damping=max_damping)
    if diagram:
        with atomic_write(diagram) as picture:
            sf.plot.stabilisation(result).savefig(picture, format=diagram.suffix.lower()[1:], dpi=150)
    if shapes:
        write_shapes(shapes, result.modes)
    notes = list(dict.fromkeys(note for part in parts for note in part.notes))
    if as_json:
        found = {"modes": mode_fields(result.modes), "harmonics": mode_fields(result.harmonics)}
        emit({"outputs": result.modes.outputs, "unit": result.modes.unit, **found, "notes": notes})
        return
    from statefit.basics.tables import as_text

    say(f"{described(logs, parts[0])}\n\n{result}")
    if result.modes and len(result.modes.outputs) > 1:
        say(f"\n{as_text(result.modes.shape_rows())}")
    say_notes(notes)
    for written in filter(None, (diagram, shapes)):
        say(f"Wrote {written}")


def _sensors(files: Sequence[Path], outputs: list[str], reading: ReadOptions) -> list[list[str]]:
    """The outputs that each file has. One that none has is asked of each, so that the reader explains."""
    if len(files) == 1:
        return [outputs]
    present = [[*filter(reading.table(file, (), streamed=True).has, outputs)] for file in files]
    nowhere = set(outputs).difference(*present)
    if all(present) and not nowhere and sum(map(len, present)) == len(outputs):
        raise sf.DataError(f"{files[0].name} shares no sensor with the other files. Add a reference to --outputs.")
    return [[name for name in outputs if name in own or name in nowhere] or outputs for own in present]


def mode_fields(found: Modes) -> list[dict[str, Any]]:
    """Modes as JSON. Each entry of a shape is its real and imaginary part."""
    return [{name: getattr(mode, name) for name in _FIELDS} for mode in found]


def write_shapes(path: Path, found: Modes) -> None:
    """CSV with a row for each mode and output."""
    text = io.StringIO()
    writer = csv.writer(text, lineterminator="\n")
    writer.writerow(["mode", *_FIELDS[:4], "output", "shape_real", "shape_imaginary", "shape_std"])
    for place, mode in enumerate(found, 1):
        own = [f"{getattr(mode, name):.8g}" for name in _FIELDS[:4]]
        for output, value, std in zip(found.outputs, mode.shape, mode.shape_std, strict=True):
            name = printable(output)  # A spreadsheet would run a name that starts like a formula.
            name = f"'{name}" if name.lstrip().startswith(("=", "+", "-", "@")) else name
            writer.writerow([place, *own, name, *(f"{number:.6g}" for number in (value.real, value.imag, std))])
    with atomic_write(path) as file:
        file.write(text.getvalue().encode("utf-8" if text.getvalue().isascii() else "utf-8-sig"))
