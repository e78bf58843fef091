"""All that explains one output: its terms and its noise."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Iterable
from typing import TYPE_CHECKING, TypeVar, cast

from statefit.engine.noise import WHITE, Noise
from statefit.engine.term import Carrier, Curve, Term

if TYPE_CHECKING:
    from statefit.engine.terms.path import PathTerm

T = TypeVar("T", bound=Term)
Form = frozenset[tuple[str, Hashable]]
_NOISE = "noise"


class Hypothesis:
    """y = the sum of the terms + noise. It is never changed; each method gives a new one.

    paths: the terms that are responses to inputs, by rising input. curves: the terms that are curves.
    """

    __slots__ = ("_form", "curves", "noise", "paths", "terms")

    def __init__(self, terms: Iterable[Term], noise: Noise = WHITE) -> None:
        self.terms, self.noise = tuple(terms), noise
        self.paths = cast("tuple[PathTerm, ...]", tuple([term for term in self.terms if term.kind == "path"]))
        self.curves = tuple([term for term in self.terms if isinstance(term, Curve)])
        self._form: Form | None = None

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Hypothesis) and (self.terms, self.noise) == (other.terms, other.noise)

    def __hash__(self) -> int:
        return hash((self.terms, self.noise))

    def __repr__(self) -> str:
        return f"Hypothesis({self.terms}, {self.noise})"

    def all(self, kind: type[T]) -> list[T]:
        return [term for term in self.terms if isinstance(term, kind)]

    def first(self, kind: type[T]) -> T | None:
        return next((term for term in self.terms if isinstance(term, kind)), None)

    def path(self, input: int) -> PathTerm | None:
        return next((path for path in self.paths if path.input == input), None)

    def curves_on(self, input: int | None) -> tuple[Curve, ...]:
        """The curves that ride on this input's path; for None, that on the output."""
        return tuple([curve for curve in self.curves if curve.rides_on == input]) if self.curves else ()

    def adding(self, *terms: Term) -> Hypothesis:
        return Hypothesis(sorted((*self.terms, *terms), key=lambda term: term.part), self.noise)

    def keeping(self, wanted: Callable[[Term], bool]) -> Hypothesis:
        """With the terms that are wanted, less any that ride on a path that is not."""
        terms = [term for term in self.terms if wanted(term)]
        inputs = {None, *(term.input for term in terms if isinstance(term, Carrier))}
        return Hypothesis([term for term in terms if term.rides_on in inputs], self.noise)

    def without(self, *unwanted: Term | type[Term]) -> Hypothesis:
        """Without these terms, or any term of these classes."""
        return self.keeping(lambda term: term not in unwanted and type(term) not in unwanted)

    def replacing(self, old: Term, new: Term) -> Hypothesis:
        return Hypothesis([new if term is old else term for term in self.terms], self.noise)

    def with_path(self, path: PathTerm) -> Hypothesis:
        """With this path in place of the one from the same input, if there is one."""
        old = self.path(path.input)
        return self.replacing(old, path) if old else self.adding(path)

    def with_noise(self, noise: Noise) -> Hypothesis:
        return Hypothesis(self.terms, noise)

    def undisturbed(self) -> Hypothesis:
        """The plant alone, under white noise."""
        return Hypothesis(filter(None, (term.undisturbed() for term in self.terms)))

    def tidy(self) -> Hypothesis:
        hypothesis = self
        for term in self.terms:
            hypothesis = term.tidy(hypothesis)
        return hypothesis

    def retimed(self, factor: float, time_of: Callable[[float], float]) -> Hypothesis:
        """See `Term.retimed`. The noise of block means says nothing of the noise of the rows, so it goes."""
        return Hypothesis([term.retimed(factor, time_of) for term in self.terms], self.noise if factor == 1 else WHITE)

    @property
    def order(self) -> int:
        """The number of the plant's states."""
        return sum(path.order for path in self.paths)

    @property
    def integrates(self) -> bool:
        return any(path.integrates for path in self.paths)

    @property
    def burn_in(self) -> int:
        """How many rows of each experiment are left out, because they answer to inputs from before it."""
        return max([getattr(term, "burn_in", 0) for term in self.terms], default=0)

    @property
    def events(self) -> list[Term]:
        """Its disturbances other than noise."""
        return [term for term in self.terms if term.disturbs]

    @property
    def disturbed(self) -> bool:
        return bool(self.noise.order or self.events)

    @property
    def flexibility(self) -> int:
        """How many families of disturbance it has that could follow a wrong plant. Each order of noise is one."""
        families = {term.family for term in self.terms if term.family and not term.is_the_start(self)}
        return self.noise.order + len(families)

    @property
    def form(self) -> Form:
        """What is left when the numbers are forgotten: the shapes of the terms of each part."""
        if self._form is None:
            shapes: dict[str, tuple[Hashable, ...]] = {_NOISE: (self.noise.shape,)}
            for term in self.terms:
                shapes[term.part] = (*shapes.get(term.part, ()), term.shape)
            self._form = frozenset(shapes.items())
        return self._form

    def parts_unlike(self, other: Hypothesis) -> set[str]:
        """The parts whose shapes differ."""
        return {part for part, _ in self.form ^ other.form}

    def with_parts(self, parts: set[str], other: Hypothesis) -> Hypothesis:
        """With these parts taken from another hypothesis."""
        kept = Hypothesis([term for term in self.terms if term.part not in parts], self.noise)
        mixed = kept.adding(*(term for term in other.terms if term.part in parts)).keeping(lambda term: True)
        return mixed.with_noise(other.noise) if _NOISE in parts else mixed
