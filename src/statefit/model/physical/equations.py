"""Linear differential equations as text, and the matrices that they give for each value of their constants."""

from __future__ import annotations

import difflib
import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from graphlib import CycleError, TopologicalSorter

import numpy as np

from statefit.basics.arrays import Array
from statefit.data.notes import listed
from statefit.model.physical.formulas import FUNCTIONS, Formulas
from statefit.model.physical.measured import MeasuredTerm
from statefit.model.physical.text import Known, Line, Terms, Token, checked_length, terms_of

MOST_STATES, MOST_CONSTANTS = 40, 120  # a step of the filter's derivatives then takes some 50 million operations
_PRIME, _EQUALS = Token("sign", "'"), Token("sign", "=")


class Text:
    """The lines, sorted into `rates` (x' = ...) and `definitions` (name = ...), each by its name."""

    def __init__(self, text: str) -> None:
        self.rates: dict[str, Line] = {}
        self.definitions: dict[str, Line] = {}
        for number, words in enumerate(checked_length(text).splitlines(), 1):
            if (line := Line.of(f"Line {number}", words)).tokens:
                self._add(line)
        if not self.rates:
            raise ValueError("The equations have no state. Give the text itself, with a line such as x' = -a * x + u.")
        if len(self.rates) > MOST_STATES:
            raise ValueError(f"There are {len(self.rates)} states, and the limit is {MOST_STATES}. Lump some together.")

    def _add(self, line: Line) -> None:
        (kind, name), following = line.tokens[0], line.tokens[1:3]
        if following == (_PRIME, _PRIME):
            raise line.mistake(f"{name!r} has a second derivative. Write {name}' = v, and an equation for v'.")
        if kind != "name" or (following != (_PRIME, _EQUALS) and following[:1] != (_EQUALS,)):
            raise line.mistake(
                "A line must begin with a state's derivative, x' = ..., or with a name, y = .... Move all else "
                "to the right, and put `backticks` around a name that is no plain word."
            )
        group = self.rates if following[0] == _PRIME else self.definitions
        if name in group:
            raise line.mistake(f"{name!r} has an equation already ({group[name].place}). Keep one of them.")
        group[name] = line

    def in_order(self) -> list[str]:
        """The definitions, each after those that it uses."""
        defined = self.definitions.keys() - self.rates.keys()
        uses = {name: [used for used in _names(line) if used in defined] for name, line in self.definitions.items()}
        try:
            return list(TopologicalSorter(uses).static_order())
        except CycleError as error:
            name = error.args[1][0]
            raise self.definitions[name].mistake(
                f"{name!r} is defined by itself. Solve for it, or write {name}' = ... if it is a state."
            ) from None

    @property
    def used(self) -> set[str]:
        """The names on the right-hand sides."""
        return {name for group in (self.rates, self.definitions) for line in group.values() for name in _names(line)}

    def channels(
        self, constants: Sequence[str], inputs: Sequence[str], logged: Callable[[str], bool]
    ) -> tuple[list[str], list[str]]:
        """The outputs and the inputs that the text implies. `logged` says whether a log has a channel of some name.

        Outputs are the definitions that no line uses, or with none, the logged states; and the logged names whose
        readings a function takes. Inputs are those given, or if there are none, the names that nothing gives.
        """
        lines, known = (*self.rates.values(), *self.definitions.values()), {*self.rates, *self.definitions, *constants}
        names = (name for line in lines for name in _names(line))
        taken = list(inputs or dict.fromkeys(name for name in names if name not in {*known, *FUNCTIONS, "pi"}))
        try:
            scope = Scope(self, constants, taken, None)
            if scope.known.functions:
                scope = Scope(self, constants, taken, [name for name in self.rates | self.definitions if logged(name)])
        except ValueError as error:
            cause = "" if inputs else f"With no guess in start, {listed(taken)} count as inputs. "
            raise ValueError(f"{cause}{error}") from None
        used = self.used - self.rates.keys()
        read = {
            name for formula, _ in scope.known.functions.values() for name in scope.formulas.needs(formula).values()
        }
        outputs = [name for name in self.definitions if name in read or (name not in used and any(scope.defined[name]))]
        states = [name for name in self.rates if name in read or (not outputs and logged(name))]
        return list(dict.fromkeys([*outputs, *states])), taken


def _names(line: Line) -> list[str]:
    return [token.text for token in line.tokens[1:] if token.kind == "name"]


class Scope:
    """The terms of every line.

    Where the `inputs` are None, as not known yet, any unknown name passes. Where the `outputs` are, any state or
    definition may be one. While a line is read, an output stays a signal of its own, so that a function can take its
    reading. Where it is left in a linear term, its equation then takes its place.
    """

    def __init__(
        self, text: Text, constants: Sequence[str], inputs: Sequence[str] | None, outputs: Sequence[str] | None
    ) -> None:
        if len(constants) > MOST_CONSTANTS:
            raise ValueError(f"There are {len(constants)} constants, and the limit is {MOST_CONSTANTS}. Share some.")
        self.formulas, self.inputs = Formulas(constants), inputs
        readings = set(text.rates | text.definitions if outputs is None else outputs)
        self.known = Known(self.formulas, {*(inputs or ()), *readings})
        self.meanings: dict[str, Terms] = {name: {"": place} for place, name in enumerate(constants)}
        for name in inputs or ():
            if name in self.meanings:
                raise ValueError(f"{name!r} is both an input of the data and a constant in start. Rename one.")
            self.meanings[name] = {name: self.formulas.one}
        for name, line in (*text.rates.items(), *text.definitions.items()):
            if name in self.meanings:
                other = "a constant in start" if name in constants else "an input of the data"
                learned = " Initial states need no guess." if name in constants and name in text.rates else ""
                raise line.mistake(f"{name!r} has an equation, and is also {other}. Drop or rename one.{learned}")
        self.meanings |= {name: {name: self.formulas.one} for name in text.rates}
        self.defined: dict[str, Terms] = {}
        self._outputs: set[str] = set()
        for name in text.in_order():
            terms = self.read(text.definitions[name], 2)
            self.defined[name] = self._expanded(terms)
            if name in readings and name not in text.rates and any(terms):
                self._outputs.add(name)
                terms = {name: self.formulas.one}
            self.meanings.setdefault(name, terms)
        self.rates = {name: self._expanded(self.read(line, 3)) for name, line in text.rates.items()}

    def read(self, line: Line, first: int = 0) -> Terms:
        return terms_of(line, first, self.known, partial(self._meaning, line))

    def _expanded(self, terms: Terms) -> Terms:
        """With each output replaced by its equation."""
        total: Terms = {}
        for name, factor in terms.items():
            for signal, own in (self.defined[name] if name in self._outputs else {name: self.formulas.one}).items():
                part = self.formulas.step("*", own, factor)
                total[signal] = self.formulas.step("+", total[signal], part) if signal in total else part
        return total

    def _meaning(self, line: Line, name: str) -> Terms:
        if name in self.meanings:
            return self.meanings[name]
        if name == "pi" or self.inputs is None:
            return {"": self.formulas.number(math.pi)}
        near = "".join(f" Did you mean {word!r}?" for word in difflib.get_close_matches(name, self.meanings, n=1))
        inputs = f"The data's inputs are {listed(self.inputs)}" if self.inputs else "The data has no inputs"
        raise line.mistake(
            f"{name!r} is no state, input or constant.{near} {inputs}. If it is a constant, give a guess in start."
        )


@dataclass(frozen=True, eq=False)
class Equations:
    """[dx/dt, y] = matrix @ [x, u, 1], for the channels of one record. Build it with `Equations.of`.

    inputs: the record's, which are the `logged` ones, then the name of each of the `terms`.
    places: the formula of each entry of that matrix. derived: that of each definition made of constants alone.
    """

    text: str
    states: tuple[str, ...]
    inputs: tuple[str, ...]
    outputs: tuple[str, ...]
    formulas: Formulas
    places: Array
    lines: tuple[Line, ...]
    derived: dict[str, int]
    terms: tuple[MeasuredTerm, ...]

    @classmethod
    def of(cls, text: str, constants: Sequence[str], inputs: Sequence[str], outputs: Sequence[str]) -> Equations:
        lines = Text(text)
        scope, used = Scope(lines, constants, inputs, outputs), lines.used
        derived = {name: scope.defined[name][""] for name in lines.definitions if not any(scope.defined[name])}
        spare = [name for name in lines.definitions if name not in {*used, *outputs, *derived}]
        for name in outputs:
            if name not in scope.defined and name not in scope.rates:
                offered = f"The text gives {listed(spare)}. " if spare else ""
                raise ValueError(
                    f"The data's output {name!r} has no equation. {offered}Add a line such as "
                    f"{name if name.isidentifier() else f'`{name}`'} = {next(iter(scope.rates))}, or name the "
                    "data's channels with outputs=."
                )
        for name in spare:
            raise lines.definitions[name].mistake(
                f"{name!r} is no output of the data ({listed(outputs)}), and no line uses it. Add it to the "
                "outputs, or drop the line."
            )
        for name in constants:
            if name not in used:
                raise ValueError(f"start has {name!r}, which the equations do not use. Drop it, or check its spelling.")
        rows = [*scope.rates.values(), *(scope.defined.get(name) or scope.meanings[name] for name in outputs)]
        terms = tuple(
            MeasuredTerm.of(name, formula, line, scope.formulas, inputs, outputs)
            for name, (formula, line) in scope.known.functions.items()
            if any(name in row for row in rows)
        )
        inputs = (*inputs, *(term.name for term in terms))
        signals, sources = (*scope.rates, *inputs, ""), lines.rates | lines.definitions
        places = np.array([[row.get(signal, scope.formulas.zero) for signal in signals] for row in rows])
        origins = (*lines.rates.values(), *(sources[name] for name in outputs))
        for line, row in list(zip(origins, rows, strict=True))[len(scope.rates) :]:
            for term in (term for term in terms if term.outputs and term.name in row):
                raise line.mistake(
                    f"An output cannot be worked out from {term.name}, which takes a reading of the same moment. "
                    "Keep such terms to the states' equations."
                )
        return cls(text, tuple(scope.rates), inputs, tuple(outputs), scope.formulas, places, origins, derived, terms)

    @property
    def logged(self) -> tuple[str, ...]:
        """The inputs that are channels of the record."""
        return self.inputs[: len(self.inputs) - len(self.terms)]

    @property
    def fed_back(self) -> list[int]:
        """The places among the inputs of the terms that take a reading."""
        return [j for j, term in enumerate(self.terms, len(self.logged)) if term.outputs]

    @property
    def acting(self) -> list[int]:
        """The places of the logged inputs that some line uses."""
        used = (self.places[:, len(self.states) : -1] != self.formulas.zero).any(axis=0)
        return [j for j in range(len(self.logged)) if used[j] or any(j in term.inputs for term in self.terms)]

    def delays(self, delay: Array) -> Array:
        """The dead times of the logged inputs, then those of the terms: the least of each one's channels."""
        return np.array([*delay, *(0 if term.outputs else delay[term.inputs].min() for term in self.terms)], int)

    @property
    def constants(self) -> tuple[str, ...]:
        return self.formulas.constants

    def matrix(self, values: Array, changes: Array | None = None) -> Array:
        """[[A, B, c], [C, D, d]], with a last axis as for `Formulas.duals`."""
        return self.formulas.duals(values, np.empty((len(values), 0)) if changes is None else changes, self.places)

    def check(self, values: Array, changes: Array | None = None) -> None:
        """Raise a ValueError for the first line that has no finite value, or slope, at these constants."""
        for line, row in zip(self.lines, self.matrix(values, changes), strict=True):
            if not np.isfinite(row).all():
                raise line.mistake(
                    "At the values in start, this divides by zero, overflows, or takes a root or logarithm of a "
                    "number that has none. Change those values."
                )

    def quantity(self, expression: str, values: Array) -> tuple[float, Array]:
        """The value of an expression in the constants, and its gradient in them."""
        scope = Scope(Text(self.text), self.constants, self.logged, self.outputs)
        line, known = Line.of("In parameters[...]", checked_length(expression)), [*self.constants, *self.derived]

        def meaning(name: str) -> Terms:
            if name in known or (name == "pi" and name not in scope.meanings):
                return scope.read(Line("", "", (Token("name", name),)))
            raise line.mistake(f"There is no constant {name!r}. Choose from: {', '.join(known)}.")

        place = terms_of(line, 0, scope.known, meaning)[""]
        dual = scope.formulas.duals(values, np.eye(len(values)), np.array(place))
        return float(dual[0]), dual[1:]
