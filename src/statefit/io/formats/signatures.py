"""What a file is by its first bytes, where its name may mislead."""

from __future__ import annotations

import re
from pathlib import Path

from statefit.basics.errors import DataError

WORKBOOK = "workbook"
FOR_RESPONSES = "For frequency responses use sf.read_response, or the command `statefit response`."
_READABLE = {
    rb"\x89HDF\r\n": ".h5",
    rb"MATLAB \d\.\d MAT-file": ".mat",
    rb"PAR1\x15": ".parquet",
    rb"TDSm[^\r\n]\0\0\0": ".tdms",
}
_COMMENTS = 100_000  # bytes that may come before a Touchstone file's first keyword
_EXPORT = "Export the signals as CSV or Parquet."
_UNPACK = "Unpack it first."
_FOREIGN = {
    rb"(MDF {5}|UnFinMF )\d\.\d\d": ("an ASAM MDF file", "Export the signals as CSV or Parquet, as asammdf can."),
    rb"CDF[\x01\x02\x05]": ("a classic netCDF file", _EXPORT),
    rb"\x0e\x03\x13\x01": ("an HDF4 file", "Convert it with h4toh5."),
    rb"SQLite format 3\0": ("an SQLite database", _EXPORT),
    rb"#ROSBAG V|\x89MCAP": ("a ROS bag or MCAP file", _EXPORT),
    rb"ARROW1\0": ("an Arrow (Feather) file", _EXPORT),
    rb"\x80[\x02-\x05]": ("a Python pickle", _EXPORT),
    rb"Octave-1-[LB]": ("in Octave's own format", "Save it with -v7."),
    rb"%PDF-": ("a PDF document", _EXPORT),
    rb"BZh\d1AY|\xfd7zXZ|\x28\xb5\x2f\xfd|7z\xbc\xaf|Rar!\x1a": ("a compressed archive", _UNPACK),
}


def is_touchstone(path: Path) -> bool:
    """By its ending. Time series are called .ts too, so such a file must also have the keyword of Touchstone 2."""
    if path.suffix.lower() != ".ts":
        return bool(re.fullmatch(r"\.[syzgh]\d+p", path.suffix.lower()))
    with path.open("rb") as file:
        return b"[version]" in file.read(_COMMENTS).lower()


def format_of(path: Path) -> str:
    """The usual ending of the file's format, or WORKBOOK. A format that is known but not read is refused by name."""
    with path.open("rb") as file:
        start = file.read(128)
    if is_touchstone(path):
        raise DataError(f"{path.name} is a Touchstone file, which holds no record in time. {FOR_RESPONSES}")
    suffix = path.suffix.lower()
    foreign = [words for signature, words in _FOREIGN.items() if re.match(signature, start)]
    if suffix == ".mat" and re.fullmatch(rb"[ -~\s]+", start) and not start.startswith(b"MATLAB"):
        foreign.append(("text, as from Octave's save or MATLAB's save -ascii", "Save it with -v7."))
    if start.startswith(b"\x1f\x8b") and suffix != ".gz":
        foreign.append(("compressed with gzip", "Unpack it, or if it is text, end its name with .gz."))
    if start.startswith(b"PK\x03\x04") and suffix == ".zip":
        foreign.append(("a compressed archive", _UNPACK))
    if foreign:
        raise DataError(f"{path.name} is {foreign[0][0]}, which statefit does not read. {foreign[0][1]}")
    # Loggers give text the name .xls, so a workbook is known by its content.
    if start.startswith((b"PK\x03\x04", b"\xd0\xcf\x11\xe0")) and suffix != ".npz":
        return WORKBOOK
    return next((ending for signature, ending in _READABLE.items() if re.match(signature, start)), suffix)
