"""Units as loggers write them: in a row of their own, or behind a column's name."""

from __future__ import annotations

import re

UNSTATED = "?"
"""The unit of a time column that is known not to be in seconds by default."""
_SECONDS = {
    word: seconds
    for seconds, words in {
        1e-12: "ps picosecond",
        1e-9: "ns nsec nanos nanosecond",
        1e-6: "us μs usec μsec micros microsecond",
        1e-3: "ms msec millis millisec millisecond",
        1.0: "s sec second seconde sek sekunde sekunden seg segundo",
        60.0: "min minute minuten minuto",
        3600.0: "h hr hour heure std stunde stunden hora",
        86400.0: "d day jour tag tage",
    }.items()
    for word in words.split()
}
_SYMBOL = (
    r"([pnuμµmchkMG]?(V|A|W|Wh|VA|Hz|Pa|N|Nm|J|g|m|s|l|L|S|Ω|bar|rad)|[%°KCFhd-]|[°º] ?[CFK]|[Dd]eg ?[CFK]?"
    r"|(?i:volts?|amps?|amperes?|watts?|ohms?|degrees?|percent|counts?|rpm|psi[ag]?|ppm|gpm|db|units?)"
    r"|min|in|ft|lbf?|%?RH|TS|RN|Sequence)\^?[23²³]?"
)
_UNIT = re.compile(rf"{_SYMBOL}([/*·]{_SYMBOL})*")
_BRACKETED = re.compile(r"(.*?)[\s,]*(?:\(([^()]*)\)|\[([^\[\]]*)\])")
_BEHIND = re.compile(r"(.+?)(?:, | / )(\S+(?: [CFK])?)")
_LONGEST_TITLE = 500


def seconds_in(unit: str) -> float | None:
    """The length of a unit of time, or None for any other word."""
    word = unit.casefold().rstrip(".")
    return _SECONDS.get(word) or _SECONDS.get(word.removesuffix("s"))


def hertz_in(unit: str) -> float | None:
    """The size of a unit of a sampling rate, such as kHz or S/s, or None for any other word."""
    found = re.fullmatch(r"([kmg]?)(hz|hertz|sps|(1|sa?|samples)/s(ec(ond)?)?)", unit.casefold())
    return {"": 1.0, "k": 1e3, "m": 1e-3 if unit.startswith("mH") else 1e6, "g": 1e9}[found[1]] if found else None


def is_unit(text: str) -> bool:
    """Whether the text is a common unit, or anything in brackets."""
    name, unit = split_unit(text)
    return bool((unit and not name) or _UNIT.fullmatch(text) or seconds_in(text))


def short_forms(title: str) -> list[tuple[str, str]]:
    """The title as it loses one ending after another, each with the ending: brackets, or a unit behind a comma."""
    forms = []
    while len(title) < _LONGEST_TITLE and (found := _BRACKETED.fullmatch(title) or _BEHIND.fullmatch(title)):
        title, ending = found[1], found[found.lastindex or 0].strip()
        # A number in brackets is no unit.
        if not ending or ending.isdigit() or (found.re is _BEHIND and not is_unit(ending)):
            break
        forms.append((title, ending))
        if found.re is _BEHIND:
            break
    return forms


def split_unit(title: str) -> tuple[str, str]:
    """The name and the unit in 'Level (m)', 'Level [m](hourly)' or 'Level, m (S/N: 12)'."""
    forms = short_forms(title)
    if not forms:
        return title, ""
    # Of several endings, the unit is the first that is a common one, or else the last in the title.
    common = [form for form in forms[::-1] if _UNIT.fullmatch(form[1]) or f"[{form[1]}]" in title]
    name, unit = (common or forms)[0]
    return name, "" if ": " in unit else unit
