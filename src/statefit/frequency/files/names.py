"""What a column of a frequency response holds, by the names that analysers, bridges and people give it."""

from __future__ import annotations

import math
import re
from typing import NamedTuple

_HERTZ = {"hz": 1.0, "hertz": 1.0, "cps": 1.0, "khz": 1e3, "mhz": 1e6, "ghz": 1e9, "thz": 1e12, "rpm": 1 / 60}
_FREQUENCY_UNIT = re.compile(
    r"(?<![a-z])([kmgt]?hz|hertz|cps|rpm|rad(?:ians?)?[ _]?(?:/|per|_)[ _]?s(?:ec\w*)?)(?![a-z])", re.I
)
# The first that matches a name in lower case decides. Impedance analysers write Z' and Z'' for the two parts.
_KINDS = {
    "coherence": r"\bcoh(erence)?\b",
    "imaginary": r"\b[zyhg]?(im|imag|imaginary|imaginaire|imaginärteil)[zyhg]?\b|\b[zyh] ?(''|\"|″)",
    "real": r"\b[zyhg]?(re|real|réel|realteil)[zyhg]?\b|\b[zyh] ?('|\u2032)",
    "phase": r"\b(z?phase|z?phz|pha|phi|angle|ang|arg|theta|deg|degrees?|rad|radians?)\b|[θφ∠°]",
    "magnitude": r"\b(z?mag|magnitude|gain|amp|ampl|amplitude|abs|z?mod|modulus|betrag|db|impedance|z)\b|\|.+\|",
}


class Role(NamedTuple):
    """kind: "frequency", "real", "imaginary", "magnitude", "dB", "phase" or "coherence".

    factor: what takes the column to hertz or radians, or undoes a minus in its name. None where its unit is not said.
    """

    kind: str
    factor: float | None = 1.0


GIVEN = {
    **{name: Role("frequency", factor) for name, factor in (("hertz", 1.0), ("rad/s", 0.5 / math.pi))},
    **{name: Role(name) for name in ("real", "imaginary", "magnitude", "dB", "coherence")},
    **{"-imaginary": Role("imaginary", -1.0), "degrees": Role("phase", math.pi / 180), "radians": Role("phase")},
}
"""The words of `columns=`."""


def hertz_in(text: str) -> float | None:
    """The size of the unit of frequency that the text names, if any. Only mHz, spelt so, is a thousandth."""
    if not (found := _FREQUENCY_UNIT.search(text)):
        return None
    return 1e-3 if found[1] == "mHz" else _HERTZ.get(found[1].lower(), 0.5 / math.pi)


def role_of(title: str) -> Role | None:
    """What a column with this title, unit included, holds."""
    # Words may be run together, as in "gain_dB", "PhaseDeg" or "mag1".
    parted = re.sub(r"(?<=[a-z]{2})(?=[A-Z])|_|\d+", " ", title)
    words, unit = parted.lower().strip(), hertz_in(title) or hertz_in(parted)
    # A lone letter with any other unit, as in "F (N)", is something else.
    letter = re.fullmatch(r"[fwω]", words) or (unit and re.match(r"[fwω]\b", words))
    if (letter or re.search(r"^omega|\bfr[eé]q", words)) and not re.search(r"\bresponse\b", words):
        angular = re.search(r"^(w|ω)\b|omega|angular", words)
        return Role("frequency", unit or (0.5 / math.pi if angular else None))
    if _FREQUENCY_UNIT.fullmatch(title.strip("()[] ")):
        return Role("frequency", hertz_in(title))
    kind = next((kind for kind, pattern in _KINDS.items() if re.search(pattern, words)), None)
    sign = -1.0 if re.match(r"[-\u2212]|(minus|neg)", words) else 1.0
    if kind == "phase":
        degrees, radians = re.search(r"\bdeg|[°º]", words), re.search(r"\brad", words)
        return Role(
            kind, sign * math.pi / 180 if degrees else sign if radians else None if sign > 0 else -math.pi / 180
        )
    if kind == "magnitude":
        return Role("dB") if re.search(r"\bdb\b", words) else Role(kind, None)
    return Role(kind, sign) if kind else None
