"""`Summary`: a record of any length, taken in pieces, in constant memory."""

from __future__ import annotations

from copy import deepcopy
from dataclasses import asdict, fields, replace
from typing import Any

import numpy as np

from statefit.basics.arrays import as_signal
from statefit.basics.document import PathLike, packed, read_document, to_array, write_document
from statefit.basics.errors import DataError, whole_number
from statefit.data.data import Data, channel_names, sample_time
from statefit.data.info import Note
from statefit.data.options import check_channels, check_size
from statefit.data.record import Record
from statefit.numerics.threads import fitting
from statefit.sources.digest import Digest, digest, unseen
from statefit.sources.excerpt import Excerpt
from statefit.summary.windows import Windows
from statefit.transforms.decimation import Blocks

FORMAT_VERSION = 2
_BLOCK = 2**20  # numbers that are digested at once
_EXCERPT = 100_000, 2**19  # the most rows, and numbers, of the excerpt


def default_lags(channels: int) -> int:
    return max(2, min(40, 1300 // channels - 1))


class Summary:
    """All that `fit` needs of a record: feed it chunks of any size, then call `fit(summary)` at any time.

    outputs, inputs: how many channels, or their names.
    lags: the length of the windows that are kept. It bounds the dead time that can be found, and experiments
        shorter than it add nothing. By default 40, or fewer with over 30 channels.
    forgetting: each sample multiplies the weight of all before it by this. 0.9999 follows a plant that drifts
        over many times 10,000 samples.
    dt: seconds between samples.
    samples: whether to keep an excerpt and block means too, a few megabytes in all. Without them, as with
        forgetting, only the free state-space form can be fitted, and not to a plant far slower than `lags`.

    NaN is a missing reading, and spikes are set aside. How the record is cut into chunks changes nothing.
    """

    def __init__(
        self,
        outputs: Any,
        inputs: Any = 0,
        lags: int | None = None,
        *,
        forgetting: float = 1.0,
        dt: float | None = None,
        samples: bool = True,
    ) -> None:
        self.outputs, self.inputs = _names(outputs, "outputs", "y", 1), _names(inputs, "inputs", "u", 0)
        m, p = len(self.outputs), len(self.inputs)
        self.lags = default_lags(m + p) if lags is None else whole_number("lags", lags)
        check_channels(np.inf, m, p)
        check_size(1, m, p, self.lags)
        if not 0.9 <= forgetting <= 1:
            raise ValueError(f"forgetting must lie between 0.9 and 1, not {forgetting!r}.")
        self.forgetting, self.dt = float(forgetting), sample_time(dt)
        self.units: dict[str, str] = {}
        self._digest = Digest.empty(m, p, self.lags)
        most = min(_EXCERPT[0], _EXCERPT[1] // (m + p))
        self._excerpt = Excerpt.empty(most, m, p) if samples and forgetting == 1 else None
        # Two blocks are held, so that the last one, whatever is left, is long enough to judge spikes by.
        rows = 2 * max(_BLOCK // (m + p), 4096, 8 * self.lags)
        self._y, self._u = np.empty((rows, m)), np.empty((rows, p))
        self._held = self._seen = 0
        self._breaks: list[int] = []

    def __len__(self) -> int:
        """The number of samples taken so far."""
        return self._digest.rows + self._held - self._seen

    def __repr__(self) -> str:
        return f"<Summary: {len(self)} samples, outputs {list(self.outputs)}, inputs {list(self.inputs)}>"

    def update(self, y: Any, u: Any = None) -> Summary:
        """Continue the record with (time, channel) arrays or a Data. With several channels, 1-D is one sample."""
        if isinstance(y, Data):
            data = self._adopted(y.even(self.dt))
            for number, span in enumerate(data.spans):
                (self.new_experiment() if number else self).update(data.y[span], data.u[span])
            return self
        m, p = len(self.outputs), len(self.inputs)
        y, u = _chunk(y, m, "y"), _chunk(np.empty((0, 0)) if u is None else u, p, "u")
        if p and len(u) != len(y):
            raise DataError(f"y has {len(y)} rows and u has {len(u)}. Give both for the same samples.")
        done = 0
        while done < len(y):
            count = min(len(y) - done, len(self._y) - self._held)
            self._y[self._held : self._held + count] = y[done : done + count]
            if p:
                self._u[self._held : self._held + count] = u[done : done + count]
            done, self._held = done + count, self._held + count
            if self._held == len(self._y):
                self._absorb(self._held // 2)
        return self

    def new_experiment(self) -> Summary:
        """What comes next does not continue what came before."""
        if self._held and self._held not in self._breaks[-1:]:
            self._breaks.append(self._held)
        return self

    def merge(self, other: Summary) -> Summary:
        """A new summary of the samples of both, as separate experiments."""
        mine, theirs = ((s.outputs, s.inputs, s.lags, s.forgetting) for s in (self, other))
        if mine != theirs or (self.dt and other.dt and abs(self.dt / other.dt - 1) > 0.01):
            raise DataError(
                f"Summaries merge only if their channels, lags, forgetting and dt agree: {(*mine, self.dt)} "
                f"is not {(*theirs, other.dt)}. Create both with the same arguments."
            )
        union = deepcopy(self)
        union._digest, union.dt = self.digest().merge(other.digest()), self.dt or other.dt
        first, second = self.kept(), other.kept()
        union._excerpt = first.merge(second) if first and second else None
        union._held, union._seen, union._breaks = 0, 0, []
        return union

    def digest(self, rows: int | None = None) -> Digest:
        """The digest of all that was taken, up to the first `rows` that are still held."""
        rows = self._held if rows is None else rows
        if rows == self._seen:
            return self._digest
        with fitting():
            faded = self._digest.faded(self.forgetting ** (rows - self._seen))
            return faded.merge(digest(self._block(rows), self.lags, self._seen, self.forgetting))

    def kept(self, rows: int | None = None) -> Excerpt | None:
        """The same for the excerpt, if one is kept."""
        rows = self._held if rows is None else rows
        if self._excerpt is None or rows == self._seen:
            return self._excerpt
        return self._excerpt.then(*unseen(self._block(rows), self._seen))

    @property
    def notes(self) -> tuple[Note, ...]:
        """Those that came with the chunks."""
        return tuple(note for note in self._digest.notes if note.code != "held-samples")

    def _block(self, rows: int) -> Data:
        breaks = [row for row in self._breaks if row < rows]
        return Data(self._y[:rows], self._u[:rows], outputs=self.outputs, inputs=self.inputs, breaks=breaks)

    def _absorb(self, rows: int) -> None:
        """Digest the first rows, keeping the last few of them to begin the next windows."""
        self._digest, self._excerpt, gone = self.digest(rows), self.kept(rows), max(rows - self.lags, 0)
        for buffer in self._y, self._u:
            buffer[: self._held - gone] = buffer[gone : self._held]
        self._held, self._seen = self._held - gone, rows - gone
        self._breaks = [row - gone for row in self._breaks if row > gone]

    def _adopted(self, data: Data) -> Data:
        """Take over a Data's names, units, sample time and notes."""
        if self.dt and data.dt and abs(data.dt / self.dt - 1) > 0.02:
            raise DataError(f"This chunk has dt {data.dt:g} s, but the summary {self.dt:g} s. Resample it.")
        m, p = len(self.outputs), len(self.inputs)
        numbered = (self.outputs, self.inputs) == (channel_names(None, m, "y"), channel_names(None, p, "u"))
        if numbered and (len(data.outputs), len(data.inputs)) == (m, p):
            self.outputs, self.inputs = data.outputs, data.inputs
        self.dt, self.units = self.dt or data.dt, data.units | self.units
        kept = {note.code: note for note in (*self._digest.notes, *data.notes)}
        self._digest = replace(self._digest, notes=tuple(kept.values()))
        return data.ordered_as(self.outputs, self.inputs)

    def save(self, path: PathLike) -> None:
        """Write JSON that `Summary.load` resumes from. With `samples=False` it holds only the last `lags` of them."""
        saved = deepcopy(self)
        saved._absorb(saved._held)
        whole = saved._digest
        tallies = {field.name: getattr(whole, field.name) for field in fields(Digest)[1:-1]}
        content = {
            "settings": {key: getattr(self, key) for key in ("outputs", "inputs", "lags", "forgetting", "dt")},
            "units": self.units,
            "R": packed(whole.windows.R),
            "count": whole.windows.count,
            "tallies": tallies | {"notes": [asdict(note) for note in whole.notes]},
            "last": np.hstack([saved._u[: saved._held], saved._y[: saved._held]]),
            "breaks": saved._breaks,
            "samples": _written(saved._excerpt, whole.blocks),
        }
        write_document(path, "summary", FORMAT_VERSION, content)

    @classmethod
    def load(cls, path: PathLike) -> Summary:
        def build(document: dict[str, Any]) -> Summary:
            summary = cls(**document["settings"])
            empty = summary._digest.windows
            R = to_array(document["R"]).reshape(empty.R.shape)
            tallies = dict(document["tallies"])
            notes = tuple(Note(**note) for note in tallies.pop("notes"))
            tallies = {key: to_array(value) if isinstance(value, list) else value for key, value in tallies.items()}
            windows = Windows(R, document["count"], empty.inputs, empty.outputs)
            summary._digest = Digest(windows, **(tallies | {"distinct": tallies["distinct"] > 0}), notes=notes)
            last = to_array(document["last"]).reshape(-1, empty.width)
            summary._u[: len(last)], summary._y[: len(last)] = np.hsplit(last, [empty.inputs])
            summary._held = summary._seen = len(last)
            summary.units, summary._breaks = dict(document["units"]), list(document["breaks"])
            summary._excerpt, blocks = _read(document.get("samples"), empty)
            summary._digest = replace(summary._digest, blocks=blocks)
            return summary

        return read_document(path, "summary", FORMAT_VERSION, build)


def _written(excerpt: Excerpt | None, blocks: Blocks | None) -> dict[str, Any] | None:
    if excerpt is None:
        return None
    stretches = (part for part in (excerpt.best, excerpt.latest) if part is not None)
    table = np.column_stack([blocks.rows, blocks.first, blocks.sums, blocks.counts]) if blocks else None
    return {
        "most": excerpt.most,
        "stretches": [{"z": packed(part.z, shuffled=True), "edges": part.edges} for part in stretches],
        "size": blocks and blocks.size,
        "blocks": None if table is None else packed(table.T, shuffled=True),
    }


def _read(kept: dict[str, Any] | None, like: Windows) -> tuple[Excerpt | None, Blocks | None]:
    if kept is None:
        return None, None
    *best, latest = (
        Record(to_array(part["z"]).reshape(part["edges"][-1], like.width), like.inputs, np.array(part["edges"], int))
        for part in kept["stretches"]
    )
    excerpt = Excerpt(whole_number("most", kept["most"]), latest, *best)
    if kept["blocks"] is None:
        return excerpt, None
    table = to_array(kept["blocks"]).reshape(2 + 2 * like.width, -1).T
    sums, counts = np.hsplit(table[:, 2:], 2)
    return excerpt, Blocks(sums, counts, table[:, 0].astype(int), table[:, 1] > 0, whole_number("size", kept["size"]))


def _names(given: Any, role: str, letter: str, least: int) -> tuple[str, ...]:
    if isinstance(given, list | tuple):
        return channel_names(given, whole_number(f"The number of {role}", len(given), least), letter)
    return channel_names(None, whole_number(role, given, least), letter)


def _chunk(values: Any, channels: int, role: str) -> Any:
    signal = as_signal([values] if np.ndim(values) == 0 or (np.ndim(values) == 1 < channels) else values, role)
    if signal.shape[1] != channels or signal.dtype.kind == "c":
        raise DataError(f"{role} must be real and (time, {channels}), but it has shape {np.shape(values)}.")
    return signal
