"""From the text of an expression to its terms, each a state or an input times a formula. Nothing is run as code.

A function or product of measured channels becomes one more input, named by its own text.

sum     = product {("+" | "-") product}
product = signed {("*" | "/") signed}
signed  = ("+" | "-") signed | atom [("^" | "**") signed]
atom    = number | name | function "(" sum ")" | "(" sum ")"
"""

from __future__ import annotations

import itertools
import math
import re
from collections.abc import Callable, Container
from dataclasses import dataclass
from functools import partial, reduce
from typing import NamedTuple

from statefit.basics.errors import choices
from statefit.model.physical.formulas import FUNCTIONS, Formulas

MOST_CHARACTERS = 50_000
MOST_NESTING = 50  # of brackets, signs and powers
MOST_FUNCTIONS = 200  # of measured channels, once the products are multiplied out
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


class Known:
    """The signals whose values a record gives: its `channels`, and the functions of them that the text has used."""

    def __init__(self, formulas: Formulas, channels: Container[str]) -> None:
        self.formulas, self.channels = formulas, channels
        self.functions: dict[str, tuple[int, Line]] = {}  # the formula of each, and the first line that has it
        self._names: dict[int, str] = {}

    def formula(self, signal: str) -> int | None:
        """None for a state that is not measured."""
        if signal in self.functions:
            return self.functions[signal][0]
        return self.formulas.channel(signal) if signal in self.channels else None

    def add(self, name: str, formula: int, line: Line) -> str:
        """The name of a function: this one, unless the same formula has one already."""
        if len(self.functions) >= MOST_FUNCTIONS:
            raise line.mistake(f"The text has over {MOST_FUNCTIONS} functions of measured channels. Shorten it.")
        if name in self.channels:
            raise line.mistake(f"{name!r} is both a channel of the data and a function here. Rename the channel.")
        name = self._names.setdefault(formula, name)
        self.functions.setdefault(name, (formula, line))
        return name


def terms_of(line: Line, first: int, known: Known, meaning: Callable[[str], Terms]) -> Terms:
    """The expression that runs from token `first` to the end of the line. `meaning` gives the terms of a name."""
    reader = _ExpressionReader(line, first, known, meaning)
    terms = reader.sum()
    reader.expect(_END)
    return terms


class _ExpressionReader:
    def __init__(self, line: Line, first: int, known: Known, meaning: Callable[[str], Terms]) -> None:
        self.line, self.known, self.formulas, self.meaning = line, known, known.formulas, meaning
        self.ahead, self.depth = [_END, *reversed(line.tokens[first:])], 0

    @property
    def position(self) -> int:
        """That of the next token in the line."""
        return len(self.line.tokens) + 1 - len(self.ahead)

    def spelled(self, start: int) -> str:
        """The text from the token at `start` to here, evenly spaced."""
        text, operand = "", False
        for kind, word in self.line.tokens[start : self.position]:
            text += f" {word} " if operand and kind == "sign" and word in "+-*/" else word
            operand = kind != "sign" or word == ")"
        return text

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
            start, other = self.position, self.signed()
            if not _signal_in(other):
                terms = {signal: self.step(sign, own, other[""]) for signal, own in terms.items()}
            else:
                terms = self.multiplied(terms, other if sign == "*" else self.reciprocal(other, start))
        return terms

    def reciprocal(self, terms: Terms, start: int) -> Terms:
        """Of the expression that began at `start`. A constant factor stays outside, where it can be fitted."""
        one = self.formulas.one
        if len(terms) > 1:
            formula = self.step("/", one, self.whole(terms, "Dividing by"))
            return self.as_terms(formula, f"1 / {self.spelled(start)}", terms)
        ((signal, factor),) = terms.items()
        formula = self.step("/", one, self.measured(signal, "Dividing by"))
        name = f"1 / ({signal})" if " * " in signal or " / " in signal else f"1 / {signal}"
        return {self.known.add(name, formula, self.line): self.step("/", one, factor)}

    def multiplied(self, terms: Terms, others: Terms) -> Terms:
        """Multiplied out, so that the constants stay outside the products of signals."""
        total: Terms = {}
        for (left, own), (right, other) in itertools.product(terms.items(), others.items()):
            signal, factor = left or right, self.step("*", other, own)
            if left and right:
                formulas = (self.measured(each, f"A product of {left!r} and {right!r}", True) for each in (left, right))
                name = f"{left} / {right[4:]}" if right.startswith("1 / ") else f"{left} * {right}"
                signal = self.known.add(name, self.step("*", *sorted(formulas)), self.line)
            total[signal] = self.step("+", total[signal], factor) if signal in total else factor
        return total

    def signed(self) -> Terms:
        self.depth += 1
        if self.depth > MOST_NESTING:
            raise self.line.mistake(
                f"It is nested past the limit of {MOST_NESTING} levels. Give a part of it a name, on its own line."
            )
        if sign := self.take("+", "-"):
            terms = {signal: self.step(sign, self.formulas.zero, own) for signal, own in self.signed().items()}
        else:
            start, terms = self.position, self.atom()
            if self.take("^"):
                exponent = self.signed()
                power = self.step("^", self.whole(terms, "A power of"), self.whole(exponent, "An exponent with"))
                terms = self.as_terms(power, self.spelled(start), terms, exponent)
        self.depth -= 1
        return terms

    def atom(self) -> Terms:
        if self.take("("):
            return self.bracketed()
        start, (kind, text) = self.position, self.ahead.pop()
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
        argument = self.bracketed()
        return self.as_terms(self.step(text, self.whole(argument, f"{text}() of")), self.spelled(start), argument)

    def bracketed(self) -> Terms:
        terms = self.sum()
        self.expect(Token("sign", ")"))
        return terms

    def measured(self, signal: str, use: str, named: bool = False) -> int:
        """The formula of a signal that a record gives. `use` is what is done to it, and may have `named` it."""
        if (formula := self.known.formula(signal)) is None:
            raise self.line.mistake(
                f"{use if named else f'{use} {signal!r}'} is not linear, and {signal!r} is not measured. Write the "
                "name of an output in its place, which then means the reading; or linearise the term."
            )
        return formula

    def whole(self, terms: Terms, use: str) -> int:
        """One formula for a sum of constants and measured signals."""
        parts = [self.step("*", own, self.measured(signal, use)) if signal else own for signal, own in terms.items()]
        return reduce(partial(self.step, "+"), parts)

    def as_terms(self, formula: int, name: str, *operands: Terms) -> Terms:
        """A constant; or if its operands hold signals, a new signal of this name."""
        if any(map(_signal_in, operands)):
            return {self.known.add(name, formula, self.line): self.formulas.one}
        return {"": formula}

    def step(self, name: str, first: int, second: int | None = None) -> int:
        if len(self.formulas) > MOST_STEPS:
            raise self.line.mistake(f"The text takes over the limit of {MOST_STEPS:,} steps of arithmetic. Shorten it.")
        return self.formulas.step(name, first, second)


def _signal_in(terms: Terms) -> str:
    return next((signal for signal in terms if signal), "")
