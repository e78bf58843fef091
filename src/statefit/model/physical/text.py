"""From the text of an expression to its terms, each a state or an input times a formula. Nothing is run as code.

sum     = product {("+" | "-") product}
product = signed {("*" | "/") signed}
signed  = ("+" | "-") signed | atom [("^" | "**") signed]
atom    = number | name | function "(" sum ")" | "(" sum ")"
"""

from __future__ import annotations

import math
import re
from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

from statefit.basics.errors import choices
from statefit.model.physical.formulas import FUNCTIONS, Formulas

MOST_CHARACTERS = 50_000
MOST_NESTING = 50  # of brackets, signs and powers
MOST_STEPS = 20_000  # of arithmetic, once the products are multiplied out

_TOKEN = re.compile(
    r"(?P<number>(?:[0-9]+\.?[0-9]*|\.[0-9]+)(?:[eE][-+]?[0-9]+)?)"
    r"|(?P<name>[^\W\d]\w*|`[^`]+`)|(?P<comment>#.*)|(?P<sign>\*\*|\S)"
)
# As pasted from a paper or a word processor.
_SAME_SIGNS = {"**": "^", "\u2212": "-", "\u2013": "-", "\u00d7": "*", "\u00b7": "*", "\u2032": "'", "\u2019": "'"}

Terms = dict[str, int]
"""For each state or input, the formula that multiplies it. The key "" is the constant term."""


class Token(NamedTuple):
    kind: str
    text: str


_END = Token("end", "")


@dataclass(frozen=True)
class Line:
    """`place` is how a message names it."""

    place: str
    text: str
    tokens: tuple[Token, ...]

    @classmethod
    def of(cls, place: str, text: str) -> Line:
        found = ((str(match.lastgroup), match.group()) for match in _TOKEN.finditer(text))
        tokens = (
            Token(kind, word.strip("`") if kind == "name" else _SAME_SIGNS.get(word, word))
            for kind, word in found
            if kind != "comment"
        )
        return cls(place, text.strip(), tuple(tokens))

    def mistake(self, message: str) -> ValueError:
        shown = self.text if len(self.text) <= 200 else self.text[:200] + " ..."
        return ValueError(f"{self.place}: {message}\n    {shown}")


def checked_length(text: str) -> str:
    if len(text) > MOST_CHARACTERS:
        raise ValueError(
            f"The text has {len(text):,} characters, and the limit is {MOST_CHARACTERS:,}. Check that it is the "
            "right file, or shorten it."
        )
    return text


def terms_of(line: Line, first: int, formulas: Formulas, meaning: Callable[[str], Terms]) -> Terms:
    """The expression that runs from token `first` to the end of the line. `meaning` gives the terms of a name."""
    reader = _Reader(line, first, formulas, meaning)
    terms = reader.sum()
    reader.expect(_END)
    return terms


class _Reader:
    def __init__(self, line: Line, first: int, formulas: Formulas, meaning: Callable[[str], Terms]) -> None:
        self.line, self.formulas, self.meaning = line, formulas, meaning
        self.ahead, self.depth = [_END, *reversed(line.tokens[first:])], 0

    def take(self, *signs: str) -> str:
        """The next token, if it is one of these signs."""
        return self.ahead.pop().text if self.ahead[-1].kind == "sign" and self.ahead[-1].text in signs else ""

    def expect(self, token: Token) -> None:
        if (found := self.ahead.pop()) == token:
            return
        if found == _END or found == Token("sign", ")"):
            raise self.line.mistake(f"A bracket is never {'closed' if found == _END else 'opened'}. Pair them up.")
        if found.kind != "sign" or found.text == "(":
            raise self.line.mistake(f"An operator is missing before {found.text!r}. Write a product with *.")
        if found.text == "'":
            raise self.line.mistake("A derivative may stand only on the left. Put its own equation in its place.")
        raise self.line.mistake(
            f"{found.text!r} has no meaning here. Write one equation a line, with + - * / ^ and round brackets, a "
            "point in numbers, and `backticks` around a name that is no plain word."
        )

    def sum(self) -> Terms:
        total = dict(self.product())
        while sign := self.take("+", "-"):
            for signal, factor in self.product().items():
                alone = sign == "+" and signal not in total
                total[signal] = factor if alone else self.step(sign, total.get(signal, self.formulas.zero), factor)
        return total

    def product(self) -> Terms:
        terms = self.signed()
        while sign := self.take("*", "/"):
            other = self.signed()
            if sign == "*" and not _signal_in(terms):
                terms, other = other, terms
            factor = self.constant(other, f"A product of {_signal_in(terms)!r} and" if sign == "*" else "Dividing by")
            terms = {signal: self.step(sign, own, factor) for signal, own in terms.items()}
        return terms

    def signed(self) -> Terms:
        self.depth += 1
        if self.depth > MOST_NESTING:
            raise self.line.mistake(
                f"It is nested past the limit of {MOST_NESTING} levels. Give a part of it a name, on its own line."
            )
        if sign := self.take("+", "-"):
            terms = {signal: self.step(sign, self.formulas.zero, own) for signal, own in self.signed().items()}
        else:
            terms = self.atom()
            if self.take("^"):
                base, exponent = self.constant(terms, "A power of"), self.constant(self.signed(), "An exponent with")
                terms = {"": self.step("^", base, exponent)}
        self.depth -= 1
        return terms

    def atom(self) -> Terms:
        if self.take("("):
            return self.bracketed()
        kind, text = self.ahead.pop()
        if kind == "number":
            if math.isinf(float(text)):
                raise self.line.mistake(f"The number {text} is too large. Use larger units.")
            return {"": self.formulas.number(float(text))}
        if kind != "name":
            where = f"before {text!r}" if text else "at the end"
            raise self.line.mistake(f"A name or a number is missing {where}. Complete the expression on this line.")
        if not self.take("("):
            return self.meaning(text)
        if text not in FUNCTIONS:
            raise self.line.mistake(
                f"There is no function {text!r}; for a product, write {text} * (...). {choices(text, FUNCTIONS)}"
            )
        return {"": self.step(text, self.constant(self.bracketed(), f"{text}() of"))}

    def bracketed(self) -> Terms:
        terms = self.sum()
        self.expect(Token("sign", ")"))
        return terms

    def constant(self, terms: Terms, use: str) -> int:
        if signal := _signal_in(terms):
            raise self.line.mistake(
                f"{use} {signal!r} is not linear. Linearise it about the operating point, or work the term out "
                "from the readings and give it as another input."
            )
        return terms[""]

    def step(self, name: str, first: int, second: int | None = None) -> int:
        if len(self.formulas) > MOST_STEPS:
            raise self.line.mistake(f"The text takes over the limit of {MOST_STEPS:,} steps of arithmetic. Shorten it.")
        return self.formulas.step(name, first, second)


def _signal_in(terms: Terms) -> str:
    return next((signal for signal in terms if signal), "")
