"""A formula as lists of terms, to add to and drop from as R's `update` and `step` do."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple, TypeGuard

from glmlite.errors import FormulaError, listing
from glmlite.formula.parser import Chain, Name, Node, nesting, nodes_in, parse_formula
from glmlite.formula.specification import Specification
from glmlite.formula.strata import is_strata, without_strata
from glmlite.formula.terms import bracketed, expand
from glmlite.limits import MOST_NESTING


class TermKey(NamedTuple):
    """A term, in one of the parts of a formula, which are between bars."""

    part: int
    variables: tuple[str, ...]
    prefix: str = ""
    """What tells it from the same term in another part."""

    def __str__(self) -> str:
        return self.prefix + ":".join(self.variables)

    def is_within(self, other: "TermKey") -> bool:
        """Whether this term is `other`, or one of its margins."""
        return self.part == other.part and set(self.variables) <= set(other.variables)

    def matches(self, other: "TermKey") -> bool:
        return self.is_within(other) and len(self.variables) == len(other.variables)


class PartStyle(NamedTuple):
    """How a kind of model names and abbreviates the parts of its formula."""

    prefixes: tuple[str, ...] = ()
    """For parts that may have the same term, what comes before the names in each."""
    repeats_first: bool = False
    """Whether a part that is left out is the first again. Otherwise it is 1."""
    is_one_for_all: bool = False
    """Whether this formula was so written."""

    def prefix(self, part: int) -> str:
        return self.prefixes[part] if self.prefixes else ""

    def term(self, part: int, variables: tuple[str, ...]) -> TermKey:
        return TermKey(part, variables, self.prefix(part))


_PLAIN = PartStyle()


@dataclass(frozen=True)
class ExpandedFormula:
    """A formula's response, terms, and for each part its offsets and whether it has an intercept."""

    response: str
    terms: tuple[TermKey, ...]
    offsets: tuple[tuple[str, ...], ...]
    intercepts: tuple[bool, ...]
    repeating: frozenset[int] = frozenset()
    """The parts in which the response stands as a term. It has no column there, but decides how others are coded."""
    random: tuple[str, ...] = ()
    """The random-effects terms, which belong to the first part."""
    style: PartStyle = _PLAIN
    strata: tuple[str, ...] = ()
    """The calls that name matched sets."""

    @classmethod
    def of(cls, response: str, parts: Sequence[Specification], style: PartStyle = _PLAIN) -> "ExpandedFormula":
        terms = dict.fromkeys(style.term(at, term.written) for at, part in enumerate(parts) for term in part.terms)
        offsets = (tuple(offset.label for offset in part.offsets if offset.in_formula) for part in parts)
        repeating = frozenset(number for number, part in enumerate(parts) if _has_as_margin(part, response))
        random = tuple(term.label for term in parts[0].random)
        intercepts = tuple(part.intercept for part in parts)
        return cls(response, tuple(terms), tuple(offsets), intercepts, repeating, random, style)

    def _beside(self, part: int) -> tuple[str, ...]:
        """What a part adds to its terms."""
        return (*self.offsets[part], *(() if part else (*self.random, *self.strata)))

    def _side(self, part: int) -> str:
        labels = [bracketed(self.response)] if part in self.repeating else []
        labels += [":".join(map(bracketed, term.variables)) for term in self.terms if term.part == part]
        labels += self._beside(part)
        return " + ".join(labels or ["1"]) if self.intercepts[part] else " + ".join(["0", *labels])

    def __str__(self) -> str:
        sides = [self._side(part) for part in range(len(self.intercepts))]
        if self.style.is_one_for_all and len(set(sides)) == 1:
            del sides[1:]
        while len(sides) > 1 and sides[-1] == "1" and not self.style.repeats_first:
            sides.pop()
        return f"{self.response} ~ {' | '.join(sides)}"

    def has(self, term: TermKey) -> bool:
        return any(map(term.matches, self.terms))

    def with_terms(self, terms: Iterable[TermKey]) -> "ExpandedFormula":
        return replace(self, terms=tuple(terms))

    def droppable(self) -> list[TermKey]:
        """The terms that are no margin of another."""
        return [term for term in self.terms if not any(self.containing(term))]

    def containing(self, term: TermKey) -> Iterator[TermKey]:
        """The other terms of which this one is a margin."""
        return (other for other in self.terms if len(other.variables) > len(term.variables) and term.is_within(other))

    def addable(self, upper: "ExpandedFormula") -> list[TermKey]:
        """The terms of `upper` that this lacks, and of which it lacks no margin that `upper` has."""
        absent = [term for term in upper.terms if not self.has(term)]
        return [term for term in absent if not any(other.is_within(term) and other is not term for other in absent)]

    def updated(self, formula: str) -> tuple["ExpandedFormula", list[str]]:
        """Read a formula in which `.` stands for what is here on that side, and give any notices."""
        formula = self._with_dots_filled(self._for_each_part(formula))
        # The parentheses around what fills a dot are not the user's.
        left, right = parse_formula(formula, MOST_NESTING + 1)
        sides = split_parts(right, len(self.intercepts))
        with nesting():
            parts = [
                expand(formula, None, side, [], self._beside(part), takes_bars=bool(self.random))
                for part, side in enumerate(sides)
            ]
        parts[0], calls = without_strata(formula, parts[0]) if self.strata else (parts[0], [])
        terms = [
            self.style.term(number, tuple(part.variables[at].text for at in sorted(term)))
            for number, part in enumerate(parts)
            for term in part.terms
        ]
        terms += [term for term in self.terms if term.part >= len(parts)]
        offsets = (*(tuple(offset.text for offset in part.offsets) for part in parts), *self.offsets[len(parts) :])
        intercepts = (*(part.intercept for part in parts), *self.intercepts[len(parts) :])
        response = left.text if left else self.response
        repeating = {term.part for term in terms if term.variables == (response,)}
        repeating |= {part for part in self.repeating if part >= len(parts)}
        terms = [term for term in terms if term.variables != (response,)]
        random = tuple(bar.text for bar in parts[0].random)
        # A right side with no dot need not repeat the sets, but one with a dot has had them.
        strata = tuple(call.text for call in calls) or (() if any(map(is_strata, nodes_in(right))) else self.strata)
        expanded = ExpandedFormula(
            response, tuple(terms), offsets, intercepts, frozenset(repeating), random, self.style, strata
        )
        notices = [notice for part in parts for notice in part.notices]
        known = self._mentioned() | expanded._mentioned()
        if idle := [node.text for part in parts for node in part.variables if node.text not in known]:
            notices.append(
                f"The formula removes {listing(idle)}, which the model does not have. "
                f"Its terms are {listing([*self.terms, *self.random], 12) or 'none'}."
            )
        return expanded, notices

    def _for_each_part(self, formula: str) -> str:
        """Where one side was written for all the parts, so is a change that has no bar."""
        right = parse_formula(formula)[1]
        if not self.style.is_one_for_all or has_parts(right):
            return formula
        return " | ".join([formula, *[right.text] * (len(self.intercepts) - 1)])

    def _with_dots_filled(self, formula: str) -> str:
        left, right = parse_formula(formula)
        sides = split_parts(right, len(self.intercepts))
        fillings = [(side, f"({self._side(part)})") for part, side in enumerate(sides)]
        if left:
            fillings.append((left, self.response))
        dots = [
            (node.position, filling)
            for side, filling in fillings
            for node in nodes_in(side)
            if isinstance(node, Name) and node.text == "."
        ]
        for position, filling in sorted(dots, reverse=True):
            formula = formula[:position] + filling + formula[position + 1 :]
        return formula

    def _mentioned(self) -> set[str]:
        return {self.response}.union(*(term.variables for term in self.terms), *self.offsets, self.random)


def _has_as_margin(part: Specification, response: str) -> bool:
    """Whether the first interaction with the response gives a factor contrasts, as only a term for it would."""
    for term in part.terms:
        if response in term.written:
            others = zip(term.variables, term.full, strict=True)
            return any(variable.levels and not full and variable.label != response for variable, full in others)
    return False


def has_parts(right: Node) -> TypeGuard[Chain]:
    """Whether a right side has a bar outside all parentheses."""
    return isinstance(right, Chain) and right.rest[0][0] == "|"


def split_parts(right: Node, most: int) -> list[Node]:
    """The parts of a right side, between its bars, for a model that has more than one."""
    if most == 1 or not has_parts(right):
        return [right]
    if len(right.rest) >= most:
        raise FormulaError(f"The formula has {len(right.rest) + 1} parts between bars, and this model takes {most}.")
    return [right.first, *(part for _, part in right.rest)]
