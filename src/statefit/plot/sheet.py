"""A figure for a web page, laid out by arithmetic. Matplotlib's own layout draws everything three times."""

from __future__ import annotations

import io
import re
import warnings
from collections.abc import Sequence
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

STYLE: Any = ["default", {"svg.fonttype": "none", "svg.hashsalt": "statefit", "font.size": 9.5}]
"""The style to draw a Sheet in. The browser sets the text, so names in any script show; and equal figures give
equal files."""

KEY: dict[str, Any] = {"frameon": False, "fontsize": 9, "handletextpad": 0.3, "columnspacing": 1.2}

# Matplotlib places a line's points to a millionth of a point, which is half the file. A tenth is finer than any screen.
_LINES = re.compile(rb'<path (id="\w+" )?d="[^"CQ]*"|<use xlink:href="#\w+" x="[^"]*" y="[^"]*"')
_SURPLUS = re.compile(rb"(?<=\.\d)\d+|\nL |\n")

# In inches, at that style's size of type.
_LETTER, _LINE, _TICK, _GAP, _HANDLE = 0.08, 0.2, 0.14, 0.12, 0.4


class Sheet(Figure):
    """Takes the panels of one grid. They can be set out again at another size, without being drawn anew."""

    key: Sequence[tuple[Any, str]] = ()

    @property
    def _grid(self) -> Any:
        return self.axes[0].get_gridspec()

    @property
    def columns(self) -> int:
        return self._grid.ncols

    def svg(self, width: float, height: float, folded: bool = False) -> bytes:
        """The picture at this size in inches. `folded` puts all panels in one column."""
        self.set_size_inches(width, height)
        columns = 1 if folded else self.columns
        rows = [self.axes[start : start + columns] for start in range(0, len(self.axes), columns)]
        shares = np.repeat(self._grid.get_height_ratios(), self.columns // columns)
        self._place(rows, shares, width, height)
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", "Glyph .* missing")
            self.savefig(file := io.BytesIO(), format="svg", metadata={"Date": None, "Creator": None})
        return _LINES.sub(lambda found: _SURPLUS.sub(b"", found[0]), file.getvalue())

    def _place(self, rows: list[list[Axes]], shares: Any, width: float, height: float) -> None:
        above = [_GAP + _LINE * any(axes.get_title("left") for axes in row) for row in rows]
        below = [max(_LINE * _numbered(axes) + _LINE * bool(axes.get_xlabel()) for axes in row) for row in rows]
        lefts = [max(map(_left_of, column)) for column in zip(*rows, strict=True)]
        top = height - _LINE * bool(self.get_suptitle())
        tall = (top - sum(above) - sum(below) - self._keyed(width) - _GAP / 2) / sum(shares)
        wide = (width - sum(lefts)) / len(lefts) - 1.5 * _GAP
        for row, share, head, foot in zip(rows, shares, above, below, strict=True):
            top, left = top - head - share * tall, 0.0
            for axes, margin in zip(row, lefts, strict=True):
                axes.set_position(((left + margin) / width, top / height, wide / width, share * tall / height))
                axes.xaxis.set_label_coords(0.5, -1.3 * _LINE / (share * tall))
                axes.yaxis.set_label_coords((_LINE - margin) / wide, 0.5)
                left += margin + wide + 1.5 * _GAP
            top -= foot

    def _keyed(self, width: float) -> float:
        """Set the key in as many columns as fit, and give its height."""
        self.legends.clear()
        if not self.key:
            return 0.0
        widest = _HANDLE + _LETTER * max(len(label) for _, label in self.key)
        rows = -(-len(self.key) // max(int(width / widest), 1))
        self.legend(*zip(*self.key, strict=True), loc="lower center", ncols=-(-len(self.key) // rows), **KEY)
        return rows * _LINE + _GAP


def _numbered(axes: Axes) -> bool:
    return bool(axes.xaxis.majorTicks[0].label1.get_visible())


def _left_of(axes: Axes) -> float:
    labels = axes.yaxis.get_major_formatter().format_ticks(list(axes.yaxis.get_majorticklocs()))
    return _TICK + _LETTER * max(map(len, labels), default=0) + _LINE * bool(axes.get_ylabel())
