"""A process candidate's form, in a few words."""

from __future__ import annotations

from collections import Counter

from statefit.basics.tables import counted
from statefit.engine.hypothesis import Hypothesis
from statefit.engine.terms.level import Level
from statefit.engine.terms.path import PathTerm
from statefit.engine.terms.tone import Tone

_LISTED = 4  # paths that are told one by one
_ONCE = {
    "trend": "a trend",
    "shared lag": "a shared lag",
    "initial state": "a start in motion",
    "level": "a level for each experiment",
}


def described(hypotheses: list[Hypothesis]) -> str:
    """Each output's paths and what it has besides. Many paths are counted by their shapes."""
    paths = [path for hypothesis in hypotheses for path in hypothesis.paths]
    if len(paths) > _LISTED:
        shapes = Counter(map(_shape, paths)).most_common()
        words = "; ".join(f"{counted(count, 'path')} of {shape}" for shape, count in shapes)
        return _with(words, list(dict.fromkeys(other for one in hypotheses for other in _others(one))))
    return "; ".join(_with(" / ".join(map(_shape, one.paths)) or "no effect", _others(one)) for one in hypotheses)


def _with(paths: str, others: list[str]) -> str:
    return f"{paths} with {', '.join(others)}" if others else paths


def _shape(path: PathTerm) -> str:
    parts = ["integrator"] if path.integrates else []
    parts += [counted(count, noun) for count, noun in ((len(path.times), "lag"), (path.zeros, "zero")) if count]
    return ", ".join(parts)


def _others(hypothesis: Hypothesis) -> list[str]:
    noise, counts = hypothesis.noise, Counter[str]()
    words = ["wander"] if noise.wanders else []
    if noise.is_coloured * noise.order > noise.wanders:
        words.append(f"noise of order {noise.is_coloured * noise.order}")
    for term in hypothesis.terms:
        if isinstance(term, Tone):
            counts["tone"] += len(term.frequencies)
        elif not isinstance(term, PathTerm) and term != Level():
            counts[term.kind] += 1
    return words + [_ONCE.get(kind) or counted(count, kind) for kind, count in counts.items()]
