"""Date and clock stamps as seconds, under each way of reading them."""

from __future__ import annotations

import re
import warnings
import zoneinfo
from datetime import datetime

import numpy as np
import pandas as pd

from statefit.basics.arrays import Array, any_in_row
from statefit.io.cells import Kind, kind_of

DATE_ORDERS = ("dmy", "mdy", "ymd")
NO_YEAR = 1804
"""The year given to stamps that have none: a leap year in which no logger ran."""
_ROWS = 2**15  # stamps that are taken apart at once: they stay in the cache
_DATE_LETTERS = 6  # before a colon, past which there is a date or a count of days in front of the hour
_SHORT_DATE = re.compile(r"(?:[A-Za-z]+,? )?(\d\d?)[-/.](\d\d?)[-/.](\d{4}|\d\d)(?!\d)[- T_,/:]*(.*)")
_CLOCK = re.compile(r"(?:(\d+) days?,? )?(\d+):00(:00)?([.,:]0+)? ?([AaPp][Mm])?")
_FIRST_DAYS = re.compile(r"^1900-01-(\d\d) ")  # a spreadsheet's clock, once it has run past 24 hours
_HALF_DAY = re.compile(r"(0?1|12):00(?::00(?:\.0+)?)? ?([AaPp])[Mm]")
_NO_COLONS = re.compile(rb"(?<=\d[ T_])(\d\d?)([-.])(\d\d)(?:\2(\d\d))?(?!\d)")  # 13.45.00 behind a date
_YEARLESS = re.compile(
    r"(?:(\d\d?[-/.]\d\d?)\.?|(?:\w{3},? )?([A-Za-z]{3} +\d\d?|\d\d?[- ][A-Za-z]{3}))"
    r" +(\d\d?:[\d:.,]+(?: ?[A-Za-z]+)?)"
)
_ZONE_NAME = re.compile(r"(?:(?<=[\dM]) |(?<=:\d\d))(?![AP]M\b)([A-Z]{2,5})(?= \d{4}$|$)")
_PLACE = re.compile(r" ([A-Z][a-z]+/[\w/+-]+)$")
# An offset's own label, as in GMT+0200 (Central European Summer Time) or +02:00[Europe/Berlin].
_BESIDE_OFFSET = re.compile(r"\b(GMT|UTC) ?(?=[-+]\d)| ?\([A-Za-z][^()]*\)$|\[[^\[\]]*\]$")
_ZONED = re.compile(r"(\d:\d\d(?::\d\d)?(?:[.,]\d+)?(?: ?[AaPp][Mm]\b)?+) ?[-+(A-Z].*?(?= \d{4}$|$)")
# Hours ahead of UTC. Where a name has several meanings, what counts is that its summer name is one hour ahead.
ZONES = {
    name: hours
    for hours, names in {
        -9: "AKST",
        -8: "PST AKDT",
        -7: "MST PDT",
        -6: "CST MDT",
        -5: "EST CDT",
        -4: "AST EDT CLT",
        -3: "ADT CLST BRT",
        -2: "BRST",
        0: "UTC GMT WET",
        1: "CET MEZ MET WEST BST IST",
        2: "CEST MESZ MEST EET OEZ IDT",
        3: "EEST OESZ MSK",
        10: "AEST",
        11: "AEDT",
        12: "NZST",
        13: "NZDT",
    }.items()
    for name in names.split()
}


def is_clock(cell: object) -> bool:
    """Whether a stamp is a time of day or a duration, with no date."""
    return bool(re.match(r"(\d+ days?,? )?\d+:\d\d", str(cell).strip()))


def stamp_times(cells: pd.Series, orders: tuple[str, ...]) -> dict[str, Array]:
    """Stamps as datetime64[ns], NaT where there is none, for each order of day, month and year.

    Only the order "" is returned where the spelling leaves no doubt. Clocks count from 1970, and dates with no
    year lie in NO_YEAR.
    """
    if cells.dtype.kind in "mM":
        unit = f"{cells.dtype.kind}8[ns]"
        return {"": cells.to_numpy(unit).view("M8[ns]")}
    text = cells.to_numpy()
    if text.dtype.kind != "S":
        text = cells.astype(str).fillna("").str.encode("ascii", "replace").to_numpy(bytes)
    if any(b":" not in cell and _NO_COLONS.search(cell) for cell in text[:20]):
        text = np.array([_NO_COLONS.sub(lambda at: b":".join(filter(None, at.group(1, 3, 4))), cell) for cell in text])
    # A log's stamps change their date seldom, so the slow, general parser has little to do.
    parts = (_split_off_clock(text[first : first + _ROWS]) for first in range(0, len(text), _ROWS))
    days, fresh, rest = map(np.concatenate, zip(*parts, strict=True))
    runs = np.cumsum(fresh) - 1
    spellings = [cell.decode(errors="replace").strip() for cell in days]
    texts, ahead = zip(*map(_without_zone, spellings), strict=True)
    shift = np.array(ahead, "m8[h]")
    if all(_FIRST_DAYS.match(text) or is_clock(text) or not re.search(r"\d", text) for text in texts):
        texts = tuple(_FIRST_DAYS.sub(r"\1 days ", text) for text in texts)
    clocks = [_CLOCK.fullmatch(text) for text in texts]
    if 2 * sum(map(bool, clocks)) > sum(map(bool, texts)):
        return {"": _clock_times(clocks, runs, rest) - shift[runs]}
    texts = tuple(_YEARLESS.sub(_with_year, text) if _YEARLESS.fullmatch(text) else text for text in texts)
    dates = [_SHORT_DATE.fullmatch(text) for text in texts]
    place = _PLACE.search(spellings[0])
    readings = {}
    for order in orders if any(dates) else ("",):
        days = _parsed([_reordered(date, order) if date else text for date, text in zip(dates, texts, strict=True)])
        times = (days - shift)[runs] + rest.view("m8[ns]")
        readings[order] = _universal(times, place[1]) if place else times
    return readings


def zone_ahead(stamp: object, orders: tuple[str, ...]) -> np.timedelta64 | None:
    """How far a stamp's own clock is ahead of UTC; None if it names no zone."""
    if isinstance(stamp, datetime):
        return None if (offset := stamp.utcoffset()) is None else np.timedelta64(offset)
    text = (stamp.decode(errors="replace") if isinstance(stamp, bytes) else str(stamp)).strip()
    if (bare := _ZONED.sub(r"\1", text)) == text:
        return None
    own, universal = (stamp_times(pd.Series([each]), orders[:1]).popitem()[1][0] for each in (bare, text))
    return None if np.isnat(own - universal) else own - universal


def local_time(text: str, orders: tuple[str, ...], ahead: np.timedelta64) -> np.datetime64 | None:
    """A user's date on a clock that is `ahead` of UTC. None if it is no date, or can be read in two ways."""
    if kind_of(text := text.strip()) is not Kind.STAMP or is_clock(text):
        return None
    readings = {times[0] for times in stamp_times(pd.Series([text]), orders).values() if not np.isnat(times[0])}
    if len(readings) != 1 or (date := readings.pop()) < np.datetime64(f"{NO_YEAR + 1}"):
        return None
    return date if zone_ahead(text, orders) is None else date + ahead


def _with_year(stamp: re.Match[str]) -> str:
    return f"{stamp[1]}/{NO_YEAR} {stamp[3]}" if stamp[1] else f"{stamp[2].replace('-', ' ')} {NO_YEAR} {stamp[3]}"


def _without_zone(text: str) -> tuple[str, int]:
    """A stamp without the name of its zone, and the hours by which that zone is ahead."""
    if len(text) < 20 and text[-1:].isdigit():
        return text, 0
    text = _PLACE.sub("", _BESIDE_OFFSET.sub("", re.sub(r" ?\(([A-Z]{2,5})\)$", r" \1", text)))
    if not (zone := _ZONE_NAME.search(text)):
        return text, 0
    ahead = 0 if re.search(r":\d\d ?[-+]\d", text) else ZONES.get(zone[1], int(zone[1].endswith("DT")))
    return text[: zone.start()] + text[zone.end() :], ahead


def _universal(times: Array, place: str) -> Array:
    """Local times of a place such as Europe/Berlin as UTC. The hour that comes twice is told by the rows' order."""
    if place not in zoneinfo.available_timezones():
        return times
    known = ~np.isnat(times)
    latest = np.maximum.accumulate(np.where(known, times.view(np.int64), np.iinfo(np.int64).min))
    first_pass = np.append(True, latest[1:] > latest[:-1])
    local = pd.DatetimeIndex(times).tz_localize(place, ambiguous=first_pass, nonexistent="NaT")
    return local.tz_convert(None).to_numpy("M8[ns]")


def _split_off_clock(text: Array) -> tuple[Array, Array, Array]:
    """The stamps with zeros for their minutes, seconds and fractions, and with the least hour that reads like theirs.

    Returns those that differ from the one before, a mask of them, and the nanoseconds that were taken from each stamp.
    """
    width = (int(np.strings.str_len(text).max(initial=0)) + 15) // 8 * 8
    hours = text.astype(f"S{width}")
    letters = hours.view(np.uint8).reshape(len(text), width)
    colons, rest = np.strings.find(hours, b":"), np.zeros(len(text), np.int64)
    for colon in np.flatnonzero(np.bincount(colons + 1)[1:]):
        rows: Array | slice = slice(None) if (own := colons == colon).all() else np.flatnonzero(own)
        tail = np.ascontiguousarray(letters[rows, colon:].T)
        digit = tail - np.uint8(ord("0"))
        minutes = (digit[1] < 6) & (digit[2] < 10)
        seconds = minutes & (tail[3] == ord(":")) & (digit[4] < 7) & (digit[5] < 10)
        places = [(1, 600e9, minutes), (2, 60e9, minutes), (4, 10e9, seconds), (5, 1e9, seconds)]
        for mark, going in ((6, seconds), (3, minutes & ~seconds)):
            going = going & ((tail[mark] == ord(".")) | (tail[mark] == ord(",")) | (tail[mark] == ord(":")))
            for k in range(mark + 1, len(tail)):
                if not (going := going & (digit[k] < 10)).any():
                    break
                places.append((k, 10.0 ** (9 + mark - k) * (60 if mark == 3 else 1), going))
        total = np.zeros(tail.shape[1])
        for k, weight, used in places:
            taken = digit[k] * used
            total += taken * weight
            tail[k] -= taken
        if colon > _DATE_LETTERS:
            head = np.ascontiguousarray(letters[rows, colon - 3 : colon].T)
            total += 3600e9 * _take_hours(
                head, ((tail | 32 == ord("a")) | (tail | 32 == ord("p"))).any(axis=0), minutes
            )
            letters[rows, colon - 2], letters[rows, colon - 1] = head[1:]
        rest[rows], letters[rows, colon:] = total.round(), tail.T
    words = letters.view(np.uint64)
    fresh = np.append(True, any_in_row(words[1:] != words[:-1]))
    return hours[fresh], fresh, rest


def _take_hours(head: Array, halves: Array, timed: Array) -> Array:
    """Lower the hours in the three letters before the colons, and return by how much.

    A clock that may count in `halves` of a day keeps 0 and 12, and is lowered to 1 or 13 otherwise. 24 stays too.
    """
    tens, ones = head[1:] - np.uint8(ord("0"))
    two = tens < 10
    before, hour = np.where(two, head[0], head[1]), 10 * two * tens.astype(int) + ones
    timed = timed & (ones < 10) & (hour < 24) & ((before == ord(" ")) | (before == ord("T")))
    least = np.where(halves, np.where(hour % 12, hour // 12 * 12 + 1, hour), 0)
    np.copyto(head[1], least // 10 + ord("0"), "unsafe", timed & two)
    np.copyto(head[2], least % 10 + ord("0"), "unsafe", timed)
    return (hour - least) * timed


def _clock_times(clocks: list[re.Match[str] | None], runs: Array, rest: Array) -> Array:
    """Times of day and durations. 12:34.5 is minutes and seconds; 12:34 is hours and minutes."""
    hours = np.full(len(clocks), np.nan)
    for i, clock in enumerate(clocks):
        if clock:
            hour = int(clock[2]) % 12 + 12 * (clock[5].lower() == "pm") if clock[5] else int(clock[2])
            hours[i] = 24 * int(clock[1] or 0) + hour
    in_minutes = any(clock and clock[4] and not clock[3] for clock in clocks)
    return ((hours[runs] * 3600e9 + rest) / (60 if in_minutes else 1)).round().astype("M8[ns]")


def _reordered(date: re.Match[str], order: str) -> str:
    part = {letter: int(date[k + 1]) for k, letter in enumerate(order)}
    if part["m"] > 12 or part["d"] > 31:
        return ""
    year = part["y"] + (0 if part["y"] > 99 else 1900 if part["y"] > 68 else 2000)
    time = date[4]
    if half := _HALF_DAY.fullmatch(time):  # as ISO spells it, which pandas reads many times as fast
        time = f"{int(half[1]) % 12 + 12 * (half[2] in 'Pp'):02}:00"
    return f"{year}-{part['m']:02}-{part['d']:02} {time}".strip()


def _parsed(texts: list[str]) -> Array:
    texts = [
        re.sub(r"(:00:00)[,:]0+", r"\1", text).replace("_", " ") if re.search(r"\d", text) else "" for text in texts
    ]
    texts = [re.sub(r"^(\d{4}[-/.]\d\d?[-/.]\d\d?)[-/:](?=\d\d?:)", r"\1 ", text) for text in texts]
    # Meters stamp the end of each interval, so their days end at 24:00.
    early = [re.sub(r"(?<=[ T])24(?=:00)", "00", text) for text in texts]
    with warnings.catch_warnings(action="ignore"):
        times = pd.to_datetime(early, format="mixed", errors="coerce", utc=True).tz_localize(None)
    days = np.not_equal(early, texts).astype("m8[D]")
    return times.where((times.year > 1700) & (times.year < 2250)).to_numpy("M8[ns]") + days
