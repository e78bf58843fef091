"""Writing a controller as one C99 header in `float`: its names, its numbers, and whether `float` can hold them."""

from __future__ import annotations

import re
from collections.abc import Mapping, Sequence
from importlib import resources
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from statefit import __version__
from statefit.basics.document import PathLike
from statefit.basics.files import atomic_write
from statefit.basics.tables import labelled
from statefit.model.system import System

_FLOAT = np.finfo(np.float32)
_LEVELS = 1000  # the fewest values that an input must be able to take between its limits: a converter of 10 bits


class HeaderChannels(NamedTuple):
    """Channels, the values that they run at, and the size of what matters in each: 0 or infinity if unknown."""

    names: Sequence[str]
    levels: Any
    sizes: Any


def check_resolution(outputs: HeaderChannels, inputs: HeaderChannels) -> None:
    """Refuse readings that `float` rounds by more than their noise, and inputs that it cannot set finely."""
    for signals, parts, what in (outputs, 1, "noise"), (inputs, _LEVELS, "range"):
        for name, level, size in zip(*signals, strict=True):
            spacing = abs(level) * float(_FLOAT.eps) / 2
            if 0 < size < parts * spacing:
                raise ValueError(
                    f"C's float holds {name!r} near {level:g} only in steps of about {spacing:.2g}, too coarse for its "
                    f"{what} of {size:.2g}. Subtract a fixed offset from it, here and on the device."
                )


def c_name(path: PathLike) -> str:
    """The prefix of all that the header declares: its file's name, with underscores for what C does not allow."""
    name = re.sub(r"[^A-Za-z0-9]+", "_", Path(path).stem)
    if Path(path).suffix.lower() != ".h" or not name[:1].isalpha():
        raise ValueError(f"The header {path} names its functions, so it must start with a letter and end in .h.")
    return name


def _comment(text: str) -> str:
    """Text that cannot end a comment, begin another, or join two lines by a backslash or a trigraph."""
    text = "".join(letter if letter.isprintable() else " " for letter in text)
    return re.sub(r"\*(?=/)|/(?=\*)|\?(?=\?)", r"\g<0> ", text)


def _literal(values: Any) -> str:
    """A number or an array as a C initialiser. Whole-number types stay whole."""
    values = np.asarray(values)
    if values.ndim:
        between = ",\n    " if values.ndim > 1 else ", "
        return "{" + between.join(map(_literal, values)) + "}"
    if values.dtype.kind in "biu":
        return str(int(values))
    if np.isinf(values):
        return "INFINITY" if values > 0 else "-INFINITY"
    return np.format_float_scientific(np.float32(values), trim="0") + "f"


def _check_range(name: str, values: Any) -> None:
    sizes = abs(np.asarray(values, float))
    largest = sizes[np.isfinite(sizes)].max(initial=0)
    if largest > float(_FLOAT.max):
        raise ValueError(f"The controller's {name} of {largest:.2g} is too large for C's float. Use other units.")
    # A pole that rounds to zero is zero for all purposes.
    if 0 < largest < float(_FLOAT.tiny) and "pole" not in name:
        raise ValueError(f"The controller's {name} of {largest:.2g} is too small for C's float. Use other units.")


def write_header(
    path: PathLike,
    template: str,
    system: System,
    arguments: Mapping[str, Sequence[str]],
    constants: Mapping[str, Any],
    **layout: Any,
) -> None:
    """Fill in `template`.h.jinja. `constants` reach it as C literals, and `layout` as they are.

    arguments: the channels in each array that the update function takes.
    """
    import jinja2

    prefix = c_name(path)
    for name, values in constants.items():
        _check_range(name, values)
    folder = resources.files(__package__)
    environment = jinja2.Environment(
        loader=jinja2.FunctionLoader(lambda name: (folder / name).read_text(encoding="utf-8")),
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        keep_trailing_newline=True,
    )
    text = environment.get_template(f"{template}.h.jinja").render(
        name=prefix,
        version=__version__,
        period=f"every {system.dt:g} s" if system.dt else "for each sample, at the rate of the model's log",
        channels={key: [_comment(labelled(name, system.units)) for name in names] for key, names in arguments.items()},
        **{name: _literal(values) for name, values in constants.items()},
        **layout,
    )
    with atomic_write(path) as file:
        file.write(text.encode())
