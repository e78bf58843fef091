"""What any page is made of: sections, each a template and the values for it, and pictures inside the file."""

from __future__ import annotations

import base64
from collections.abc import Callable, Sequence
from functools import cache
from typing import Any, NamedTuple

import jinja2
import matplotlib.style
from markupsafe import Markup
from matplotlib.figure import Figure

from statefit import __version__
from statefit.basics.document import PathLike
from statefit.basics.files import atomic_write
from statefit.plot.sheet import STYLE, Sheet

HALF, FULL = 4.4, 9.0  # inches across a picture. A phone gets all at the half width.


class Image(NamedTuple):
    """Data addresses of a plot, and of its setting for a phone where it is too wide for one."""

    description: str
    wide: str
    narrow: str | None


def picture(description: str, draw: Callable[..., Figure], width: float, height: float) -> Image:
    """`draw(figure=...)` at this size in inches. For a phone, panels that stand side by side are stacked."""

    def address(*size: Any) -> str:
        return "data:image/svg+xml;base64," + base64.b64encode(sheet.svg(*size)).decode()

    with matplotlib.style.context(STYLE):
        draw(figure=(sheet := Sheet(figsize=(width, height))))
        wide = address(width, height)
        narrow = address(HALF, height * sheet.columns, True) if width > HALF else None
    return Image(description, wide, narrow)


@cache
def _templates() -> jinja2.Environment:
    return jinja2.Environment(
        loader=jinja2.PackageLoader("statefit.report"),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        lstrip_blocks=True,
    )


def section(name: str, **values: Any) -> Markup:
    """templates/`name`.html, filled in. Every value stays text."""
    return Markup(_templates().get_template(f"{name}.html").render(values))


def write_page(path: PathLike, heading: str, lines: Sequence[str], sections: Sequence[Markup | None]) -> None:
    """One file that needs no network. `lines` stand under the heading."""
    page = section("page", heading=heading, lines=lines, sections=filter(None, sections), version=__version__)
    with atomic_write(path) as file:
        file.write(page.encode(errors="replace"))
