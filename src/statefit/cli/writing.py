"""The files that commands write."""

from __future__ import annotations

import csv
import io
import os
import sys
from collections.abc import Iterator, Mapping, Sequence
from itertools import chain
from pathlib import Path
from typing import TYPE_CHECKING

from statefit.basics.files import atomic_write
from statefit.cli.terminal import printable

if TYPE_CHECKING:
    from statefit.basics.arrays import Array
    from statefit.data.data import Data

_CELLS = 2**16  # that are spelled at once


def check_targets(sources: Sequence[Path], **targets: Path | None) -> None:
    """Refuse, before any work is done, a path that cannot be written or that would replace an input."""
    taken = dict.fromkeys(sources, "an input file")
    for option, target in targets.items():
        if target is None:
            continue
        folder = target.resolve().parent
        for path, role in taken.items():
            if target.resolve() == path.resolve() or (target.exists() and path.exists() and target.samefile(path)):
                raise ValueError(f"--{option} {target} would overwrite {role}. Choose another name.")
        if target.exists() and not target.is_file():
            raise ValueError(f"--{option} {target} is not a regular file. Choose another name.")
        if not folder.is_dir():
            raise ValueError(f"--{option} {target}: there is no folder {folder}. Create it first.")
        if not os.access(folder, os.W_OK):
            raise ValueError(f"--{option} {target}: the folder {folder} is read-only. Choose another.")
        taken[target] = f"the file of --{option}"


def check_model_name(path: Path | None) -> None:
    if path and path.suffix.lower() not in (".json", ".mat"):
        raise ValueError(f"--out {path} must end in .json or .mat.")


def check_csv(path: Path | None, option: str = "out") -> None:
    """Refuse a name that promises another format."""
    if path and path.suffix.lower() in (".xlsx", ".xls", ".ods", ".mat", ".json", ".npy", ".npz", ".parquet", ".gz"):
        raise ValueError(f"--{option} {path} would hold plain CSV. End its name in .csv.")


def write_signals(path: Path | None, data: Data, signals: Mapping[str, Array]) -> None:
    """CSV of the signals beside the time since the first row of `data`; printed if there is no path."""
    import numpy as np

    rows = np.arange(len(data))
    axes: dict[str, Array] = {"time (s)": rows * data.dt} if data.dt else {"sample": rows}
    if data.times is not None:
        axes["time (s)"] = data.times - data.times[0]
    if data.breaks:
        axes["experiment"] = 1 + np.searchsorted(data.breaks, rows, side="right")
    # A spreadsheet would run a title that starts like a formula.
    titles = [printable(title) for title in (*axes, *signals)]
    titles = [f"'{title}" if title.lstrip().startswith(("=", "+", "-", "@")) else title for title in titles]
    lines = _csv(titles, [*axes.values(), *signals.values()])
    if path is None:
        sys.stdout.writelines(lines)
        return
    with atomic_write(path) as file:
        # Excel needs the byte-order mark to see that anything beyond ASCII is UTF-8.
        file.write(next(lines).encode("utf-8" if "".join(titles).isascii() else "utf-8-sig"))
        file.writelines(map(str.encode, lines))


def _csv(titles: Sequence[str], columns: Sequence[Array]) -> Iterator[str]:
    """The header, then blocks of rows. One format for a whole block is five times as fast as pandas' writer."""
    header = io.StringIO()
    csv.writer(header, lineterminator="\n").writerow(titles)
    yield header.getvalue()
    row, count = ",".join("%.12g" if column.dtype.kind == "f" else "%s" for column in columns) + "\n", len(columns[0])
    for first in range(0, count, rows := _CELLS // len(columns) + 1):
        block = [column[first : first + rows].tolist() for column in columns]
        text = row * len(block[0]) % tuple(chain.from_iterable(zip(*block, strict=True)))
        yield text.replace("(nan+nanj)", "").replace("(nan+0j)", "").replace("nan", "")
