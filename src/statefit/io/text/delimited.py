"""Delimited and space-aligned text, parsed by pandas a block at a time."""

from __future__ import annotations

import csv
import gzip
import io
import json
import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import cache
from pathlib import Path
from typing import IO, Any

import charset_normalizer
import pandas as pd

from statefit.basics.errors import DataError
from statefit.io import limits
from statefit.io.cells import Kind, kind_of
from statefit.io.table import Table
from statefit.io.text.header import COMMENT
from statefit.io.text.labelled import ARROW, is_labelled, labelled_table
from statefit.io.text.layout import HEAD_ROWS, Layout, typical

_HEAD_BYTES = 2**18
_FOOT_CHARACTERS = 2**14
_SAMPLE_CHARACTERS = 2**12
_BLOCK_CHARACTERS = 2**26
# In order of preference. A log has too few letters to choose among more: a degree sign can pass for Chinese.
_ENCODINGS = ["utf_8", "utf_16", "cp1252"]
_QUOTED = re.compile(r'(?<![^,;\t\n ])"[^"]*(?:""[^"]*)*"(?![^,;\t\n ])')
_PADDING = re.compile(r'[,;]"?\t|\t"?(?=[,;])')
_JSON = re.compile(r'\s*(\{\s*"|\[\s*[\[{])')


def _is_json(head: str) -> bool:
    """Whether the text is JSON throughout, rather than a table under a line of settings in JSON."""
    if not _JSON.match(head):
        return False
    try:
        rest = head.lstrip()[json.JSONDecoder().raw_decode(head.lstrip())[1] :]
    except (ValueError, RecursionError):  # It goes on past the head.
        return True
    return not rest.strip() or bool(_JSON.match(rest))


def _unfolded(text: str) -> str:
    """The text with a space for each line break inside quotes, so that each row is one line."""
    return _QUOTED.sub(lambda cell: cell[0].replace("\n", " "), text) if '"' in text else text


def _split(line: str, separator: str) -> list[str]:
    if separator == " ":
        line = line.replace("\t", " ").strip(" ")
    if '"' not in line:
        return [cell.strip() for cell in line.split(separator) if cell or separator != " "]
    try:
        cells = next(csv.reader([line], delimiter=separator, skipinitialspace=True))
    except csv.Error:  # A quote that is never closed makes one huge cell.
        cells = line.split(separator)
    return [cell.strip() for cell in cells]


def _separator(sample: Sequence[str], decimal: str | None) -> str:
    """The first separator that leaves nearly as many digits in numbers and stamps as any other does."""

    def score(separator: str) -> int:
        rows = [_split(line[:_SAMPLE_CHARACTERS], separator) for line in sample]
        whole = decimal == "," and separator == ";"  # One column with decimal commas is not two columns.
        cells = (cell for row in rows if len(row) > 1 or whole for cell in row)
        return sum(sum(map(str.isdigit, cell)) for cell in cells if kind_of(cell) in (Kind.NUMBER, Kind.STAMP))

    # Tabs that only ever stand beside another separator are padding, as before a stamp that Excel is to leave alone.
    tabbed = any("\t" in _PADDING.sub("", line[:_SAMPLE_CHARACTERS]) for line in sample)
    scores = {separator: score(separator) for separator in "\t" * tabbed + ";|, "}
    best = max(scores.values())
    return next(separator for separator, value in scores.items() if value >= 0.7 * best) if best else "\t"


def _aligned_titles(line: str, kinds: list[Kind]) -> list[str]:
    """A title for each space-aligned column. Titles may hold spaces, and so may a time stamp."""
    line = line[mark.end() :] if (mark := COMMENT.match(line)) else line
    stamp = next((j for j in range(len(kinds) - 1) if kinds[j] is kinds[j + 1] is Kind.STAMP), None)
    for cells in (
        re.findall(r'"[^"]*"|[(\[].*?[)\]]|[^\s(\[]+(?: ?[(\[].*?[)\]])?', line),
        re.split(r"\s{2,}|\t", line.strip()),
    ):
        if stamp is not None and len(cells) == len(kinds) - 1:
            cells.insert(stamp + 1, "")
        if len(cells) == len(kinds):
            return [cell.strip('"') for cell in cells]
    return line.split() if len(line.split()) < len(kinds) else []


def encoding_of(sample: bytes) -> str | None:
    """None unless it is Unicode or Western text."""
    matches = charset_normalizer.from_bytes(sample, cp_isolation=_ENCODINGS, threshold=float("inf"))
    return min((match.encoding for match in matches), key=_ENCODINGS.index, default=None)


class TextFile:
    """A text file's layout, worked out from its first lines, and its `table`."""

    def __init__(self, path: Path, decimal: str | None, encoding: str | None) -> None:
        self.path = path
        self.encoding = encoding or self._encoding()
        with self._text() as (file, _):
            head = self._lines(file, _HEAD_BYTES, 1)
            for _ in range(40):
                head += self._lines(file, 0, 1)
        raw = _unfolded(head).split("\n")[:HEAD_ROWS]
        lines = [line.replace("\0", "").lstrip("\ufeff") for line in raw]
        sample = typical(lines, lambda line: bool(re.search(r"\d", line)))[:20]
        if is_labelled([line[:_SAMPLE_CHARACTERS] for line in sample]):
            self.table: Table = labelled_table(path.name, self._numbered_lines, decimal)
            return
        if _is_json(head.lstrip("\ufeff")):
            raise DataError(f"{path.name} is JSON, which statefit does not read. Export the signals as CSV.")
        self.arrows = 2 * sum(bool(ARROW.match(line)) for line in sample) > len(sample)
        self.separator = _separator([ARROW.sub("", line) for line in sample] if self.arrows else sample, decimal)
        if self.arrows:
            lines = [self._without_arrow(line) for line in lines]
        self.layout = Layout(
            [_split(line, self.separator) for line in lines],
            path.name,
            (lambda i, kinds: _aligned_titles(lines[i], kinds)) if self.separator == " " else None,
        )
        self.offset = sum(len(line) + 1 for line in raw[: self.layout.start])
        self.line_length = sum(map(len, raw)) // len(raw) + 1
        self.table = self.layout.table(self._blocks, "line", decimal)

    def _without_arrow(self, line: str) -> str:
        """A serial monitor's stamp as a cell. Beside the names of the columns, it is a name too."""
        if not (arrow := ARROW.match(line)):
            return line
        rest = line[arrow.end() :]
        stamp = arrow["stamp"] if Kind.NUMBER in map(kind_of, _split(rest, self.separator)) else "clock"
        return stamp + self.separator + rest

    def _lines(self, file: IO[str], characters: int, first: int, start: str = "") -> str:
        """`start`, about this many characters more, and the rest of their last line. They begin in line `first`."""
        most = limits.LINE_CHARACTERS
        text = start + file.read(characters) + file.readline(most + 1)
        # A line that is too long covers one of these marks.
        for mark in range(0, len(text), most):
            begin, end = text.rfind("\n", 0, mark) + 1, text.find("\n", mark)
            line = slice(begin, end if end >= 0 else len(text))
            if line.stop - begin > most and len(text[line].rstrip("\0")) > most:  # A power cut leaves zeros.
                raise DataError(
                    f"Line {first + text.count(chr(10), 0, begin)} of {self.path.name} has over {most:,} characters, "
                    "which is the limit. Write each sample on a line of its own."
                )
        return text

    def _numbered_lines(self) -> Iterator[tuple[int, str, float]]:
        """Each line, with its number and the share of the file that has been read."""
        number, size = 1, self.path.stat().st_size
        with self._text() as (file, disk):
            while text := self._lines(file, _HEAD_BYTES, number):
                done = disk.tell() / size
                for line in text.replace("\0", "").lstrip("\ufeff").removesuffix("\n").split("\n"):
                    yield number, line, done
                    number += 1

    def _encoding(self) -> str:
        with self._bytes() as (file, _):
            # Whole lines, and an even length, so that no character is cut in two.
            sample, rest = file.read(_HEAD_BYTES), file.readline(_HEAD_BYTES)
        sample += rest[: len(rest) & ~1]
        if not (encoding := encoding_of(sample)):
            raise DataError(
                f"{self.path.name} is neither Unicode or Western text nor in a format that statefit reads. If it is "
                "text, name its encoding (--encoding); if not, export the signals as CSV."
            )
        return encoding

    @contextmanager
    def _bytes(self) -> Iterator[tuple[Any, IO[bytes]]]:
        """The file's content, and the file on disk: they differ if it is compressed."""
        with self.path.open("rb") as disk:
            yield gzip.GzipFile(fileobj=disk) if self.path.suffix.lower() == ".gz" else disk, disk

    @contextmanager
    def _text(self) -> Iterator[tuple[IO[str], IO[bytes]]]:
        with self._bytes() as (file, disk), io.TextIOWrapper(file, self.encoding, errors="replace") as text:
            yield text, disk

    def _blocks(self, keys: Sequence[int], rows: int) -> Iterator[pd.DataFrame]:
        line, size = self.layout.start + 1, self.path.stat().st_size
        with self._text() as (file, disk):
            file.read(self.offset)
            ahead = file.read(_FOOT_CHARACTERS).lstrip("\ufeff")
            while ahead:
                text = self._lines(
                    file, max(min(rows * self.line_length, _BLOCK_CHARACTERS) - len(ahead), 0), line, ahead
                )
                if '"' in text and text.count('"') % 2:
                    text += self._lines(file, 0, line + text.count("\n"))
                # The last block must hold the whole footer.
                ahead = file.read(_FOOT_CHARACTERS)
                if len(ahead) < _FOOT_CHARACTERS:
                    text, ahead = text + ahead, ""
                self.table.done = disk.tell() / size
                if text.startswith("\n\n") and text == "\n" * len(text):
                    line += len(text)
                    continue
                if self.arrows:
                    text = ARROW.sub(rf"\g<stamp>{self.separator}", text)
                frame, lines = self._block(text.replace("\0", "") if "\0" in text else text, keys, line, last=not ahead)
                line += lines
                yield frame

    def _block(self, text: str, keys: Sequence[int], first: int, last: bool) -> tuple[pd.DataFrame, int]:
        """The rows of readings in some whole lines, and the number of lines."""
        width = self.layout.width
        try:
            frame = self._parse(text, keys, width + 1)
        except pd.errors.ParserError:
            # Some line has cells to spare, or an open quote. Take the lines apart one by one instead.
            rows = [_split(line, self.separator)[: width + 1] for line in _unfolded(text).split("\n")]
            mended = io.StringIO()
            csv.writer(mended, delimiter=self.separator, lineterminator="\n").writerows(rows)
            frame = self._parse(mended.getvalue(), keys, width + 1)[: len(rows) - text.endswith("\n")]
        folded = '"' in text and len(frame) != text.count("\n") + (not text.endswith("\n"))
        lines = cache(lambda: (_unfolded(text) if folded else text).split("\n"))
        frame.index = pd.RangeIndex(first, first + len(frame))

        def row_at(i: int) -> list[str]:
            return _split(lines()[i], self.separator)

        spare = frame[width].to_numpy() != b""
        if self.separator == " ":
            spare &= self.layout.kinds[-1] is not Kind.TEXT
            short = frame[self.layout.valued[-1]].to_numpy()
            spare |= short == b"" if short.dtype.kind == "S" else pd.isna(short)
        kept = self.layout.sift(self.table, frame, row_at, last)
        for line in kept.index.intersection(frame.index[spare]):
            cells = len(row_at(line - first))
            if cells < width and last and line == kept.index[-1]:
                kept = kept[:-1]  # The logger stopped in the middle of its last line.
            elif cells != width and not self.layout.has_aside(row_at(line - first), line):
                raise DataError(
                    f"In {self.table.place(line)} there are {cells} cells, where other lines have {width}: "
                    f"{lines()[line - first][:80]!r}. Correct the line: write NaN for a missing reading, "
                    "and put quotes round a cell that holds the separator."
                )
        return kept[list(keys)], len(frame)

    def _parse(self, text: str, keys: Sequence[int], width: int) -> pd.DataFrame:
        # Every column is split off, so that a line with too many cells shows, but few are converted.
        types = dict.fromkeys(set(range(width)) - {*keys, self.layout.lead}, "S1")
        for j in keys:
            if j < len(self.layout.kinds) and self.layout.kinds[j] is Kind.STAMP:
                types[j] = f"S{max(len(str(cell)) for cell in self.table.head[j]) + 16}"
            elif j in self.table.labels and j != self.layout.lead:
                types[j] = "category"
        # The first line is a stand-in: pandas does not count the cells of the line it starts with.
        return pd.read_csv(
            io.BytesIO(f"{self.separator.join('0' * width)}\n{text}".encode()),
            sep=r"\s+" if self.separator == " " else self.separator,
            decimal=self.table.decimal or ("," if self.separator == ";" else "."),
            header=None,
            names=range(width),
            dtype=types,
            na_values=self.table.words,
            skipinitialspace=True,
            skip_blank_lines=False,
            low_memory=False,
        )[1:]
