"""R's algebra of model terms, with lme4's bars for random effects."""

from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, TypeGuard

from glmlite.data.text import name_label
from glmlite.formula.parser import (
    Call,
    Chain,
    Literal,
    Name,
    Node,
    Unary,
    error_at,
    names_in,
    nodes_in,
    parse_expression,
    too_many_terms,
    unwrapped,
)
from glmlite.limits import MOST_TERMS

TermPositions = frozenset[int]
"""The positions of a term's variables."""

_Terms = dict[TermPositions, None]
# Products that keep giving the same terms never reach MOST_TERMS, so the work has a limit of its own.
_MOST_PRODUCTS = 100 * MOST_TERMS
# Far above any order of interaction. It keeps out Inf, which is no integer.
_MOST_POWER = 1e9
# Those of lme4 and glmmTMB for the covariance of a term's effects. Unless refused, their bar would be a logical "or".
_STRUCTURES = frozenset(["diag", "homdiag", "cs", "homcs", "ar1", "hetar1", "ou", "toep", "rr"])
_SECOND_PART = (
    "This model takes no second part after |. For one, call gl.fit_zero_inflated or gl.fit_hurdle (the zeros), "
    "gl.fit_beta or gl.fit_beta_binomial (the precision), or gl.fit_choice. For a random effect, call gl.fit_mixed, "
    "as in y ~ x + (1 | g). For a logical 'or', write I(a | b)."
)


@dataclass(frozen=True)
class Terms:
    """An expanded formula. `variables` are in order of first appearance, and include those only removed."""

    response: Node | None
    variables: list[Node]
    terms: list[TermPositions]
    offsets: list[Node]
    intercept: bool
    notices: list[str]
    left_out: list[TermPositions]
    """The response, if it is a term too. It gets no column, but is still a margin of its interactions."""
    from_dot: list[str]
    """The columns that are in a term only because `.` stands for them."""
    random: list["Bar"] = field(default_factory=list)
    smooths: list["SmoothCall"] = field(default_factory=list)

    def label(self, term: TermPositions) -> str:
        return ":".join(self.variables[position].text for position in sorted(term))


@dataclass(slots=True, eq=False)
class Bar(Node):
    """One random-effects term, which is added and removed as a variable is. Its text is in a standard form."""

    left: Terms
    groups: list[Node]
    """The variables whose combinations are the groups."""


@dataclass(slots=True, eq=False)
class SmoothCall(Node):
    """One of mgcv's terms, such as ``s(x, k = 20, by = g)``."""

    function: str
    variables: list[Node]
    by: Node | None
    settings: dict[str, Node]
    knots: Mapping[str, Any]
    """Those that the user gave for any variable."""

    @property
    def operands(self) -> list[Node]:
        """What it reads from the rows."""
        return [*self.variables, *([self.by] if self.by else [])]


def bracketed(variable: str) -> str:
    """A variable such as ``x > 3`` needs parentheses to stand among terms."""
    return f"({variable})" if isinstance(parse_expression(variable), Chain | Unary) else variable


def expand(
    source: str,
    response: Node | None,
    right: Node,
    columns: Sequence[str],
    inherited: Collection[str] = (),
    *,
    takes_bars: bool = False,
) -> Terms:
    """Expand a formula's right side. `.` stands for the `columns` that the response does not use.

    The `inherited` offsets and bars are an earlier model's, which ``.^2`` and the like cross with terms unasked.
    """
    response = unwrapped(response) if response else None
    used = set(names_in(response)) if response else set()
    expansion = _Expansion(source, [name for name in columns if name not in used], takes_bars)
    own = expansion.variable(response) if response else {}
    if takes_bars and _is_bar(right) and right.first.text != "1":
        message = "Put each random-effects term in parentheses, as in y ~ x + (1 | g). Without them, all is in one."
        raise error_at(source, right.rest[0][1].position, message)
    if not takes_bars and _is_bar(right) and response:
        raise error_at(source, right.rest[0][1].position, _SECOND_PART)
    terms = expansion.expand(right, adding=True)
    left_out = [term for term in own if term in terms]
    if response and left_out:
        expansion.notices.append(f"The response {response.text} is also on the right side, where it is left out.")
    variables = expansion.variables
    apart = {position for position, node in enumerate(variables) if _is_offset(node) or isinstance(node, Bar)}
    for term in list(terms):
        earlier = {position for position in term & apart if variables[position].text in inherited}
        for position in earlier:
            terms[frozenset([position])] = None
        if len(term) > 1 and (inside := (term & apart) - earlier):
            what = "An offset" if _is_offset(node := variables[min(inside)]) else "A random-effects term"
            raise error_at(source, node.position, f"{what} cannot be in an interaction. Add it with +.")
    kept = sorted((term for term in terms if term not in own and not term & apart), key=len)
    added = [variables[position] for position in sorted(apart) if frozenset([position]) in terms]
    offsets, bars = list(filter(_is_offset, added)), [node for node in added if isinstance(node, Bar)]
    from_dot = _unwritten_columns(right, variables, kept) if expansion.has_dot else []
    return Terms(response, variables, kept, offsets, expansion.intercept, expansion.notices, left_out, from_dot, bars)


def _unwritten_columns(right: Node, variables: list[Node], terms: list[TermPositions]) -> list[str]:
    written = set(names_in(right))
    in_terms = (variables[position] for position in sorted(frozenset().union(*terms)))
    return [node.name for node in in_terms if isinstance(node, Name) and node.name not in written]


def _is_offset(node: Node) -> bool:
    return isinstance(node, Call) and node.function in ("offset", "stats::offset")


def _is_bar(node: Node) -> TypeGuard[Chain]:
    return isinstance(node, Chain) and node.rest[0][0] in ("|", "||")


def _bars(source: str, node: Chain, notices: list[str]) -> Iterator[Bar]:
    """The terms that one bar stands for: one for each grouping and, after ``||``, for each term on its left."""
    (sign, right), *others = node.rest
    if others:
        raise error_at(source, others[0][1].position, "A random-effects term has one bar. Write (1 | a) + (1 | b).")
    left, groups = (expand(source, None, side, []) for side in (node.first, right))
    has_dot = "." in names_in(node)
    if left.offsets or groups.offsets or has_dot or not groups.terms or not (left.terms or left.intercept):
        message = (
            "A random-effects term needs 1 or some terms before its bar, and a variable after it, as in (1 + x | g)."
        )
        raise error_at(source, node.position, f"{message} It takes no offset, and no dot.")
    notices += [*left.notices, *groups.notices]
    sides = [left]
    if sign == "||":
        sides = [replace(left, terms=[])] * left.intercept
        sides += [replace(left, terms=[term], intercept=False) for term in left.terms]
    # lme4 names nested groups from the inside out.
    is_nested = any(isinstance(each, Chain) and "/" in dict(each.rest) for each in nodes_in(right))
    for side in sides:
        written = " + ".join([str(int(side.intercept)), *(_written(side, sorted(term)) for term in side.terms)])
        for term in groups.terms[::-1] if is_nested else groups.terms:
            positions = sorted(term, reverse=is_nested)
            text = f"({written} | {_written(groups, positions)})"
            yield Bar(text, node.position, side, [groups.variables[at] for at in positions])


def _written(terms: Terms, positions: list[int]) -> str:
    return ":".join(bracketed(terms.variables[position].text) for position in positions)


class _Expansion:
    def __init__(self, source: str, dot: list[str], takes_bars: bool) -> None:
        self.takes_bars = takes_bars
        self.source = source
        self.dot = dot
        self.has_dot = False
        self.variables: list[Node] = []
        self.positions: dict[str, int] = {}
        self.notices: list[str] = []
        self.intercept = True
        self.products = 0

    def variable(self, node: Node) -> _Terms:
        position = self.positions.setdefault(node.text, len(self.variables))
        if position == len(self.variables):
            self.variables.append(node)
        return {frozenset([position]): None}

    def expand(self, node: Node, adding: bool) -> _Terms:
        """A node's terms, in order. Where not `adding`, under a minus sign, 0 and 1 swap their meanings."""
        match node := unwrapped(node):
            case Literal(value=None):
                return {}
            case Literal(value=0 | 1 as value):
                self.intercept = bool(value) == adding
                return {}
            case Literal():
                advice = "Put a column's name in backticks, and arithmetic inside I()."
                raise error_at(self.source, node.position, f"{node.text} is not a model term. {advice}")
            case Name(text="."):
                self.has_dot = True
                names = (Name(name_label(name), node.position, name) for name in self.dot)
                return _limited({term: None for name in names for term in self.variable(name)})
            case Unary(operator="+" | "-"):
                terms = self.expand(node.operand, adding == (node.operator == "+"))
                return terms if node.operator == "+" else {}
            case Chain(rest=[("^", power)]):
                return self.power(node, self.expand(node.first, adding), unwrapped(power))
            case Chain() if _is_bar(node) and self.takes_bars:
                return {term: None for bar in _bars(self.source, node, self.notices) for term in self.variable(bar)}
            case Chain() if _is_bar(node):
                message = (
                    "A term with | is a random effect, which cannot stand here. Fit it with gl.fit_mixed, as in "
                    "y ~ x + (1 | g), which has no second part. For a logical 'or', write I(a | b)."
                )
                raise error_at(self.source, node.position, message)
            case Call(function="us", arguments=[(None, inner)]) if _is_bar(inner):
                return self.expand(inner, adding)
            case Call(function=name, arguments=[(None, inner), *_]) if name in _STRUCTURES and _is_bar(inner):
                message = (
                    f"glmlite has no {name}() covariance. gl.fit_mixed takes (x | g) for correlated effects, "
                    "and (x || g) for independent ones."
                )
                raise error_at(self.source, node.position, message)
            case Chain() if all(sign in ("+", "-", "*", "/", ":", "%in%") for sign, _ in node.rest):
                terms = self.expand(node.first, adding)
                for sign, operand in node.rest:
                    terms = _limited(self.combine(node, sign, terms, self.expand(operand, adding != (sign == "-"))))
                return terms
        return self.variable(node)

    def combine(self, node: Node, sign: str, left: _Terms, right: _Terms) -> _Terms:
        if sign == "+":
            left.update(right)
            return left
        if sign == "-":
            for term in right:
                left.pop(term, None)
            return left
        if not left and right:
            self.notices.append(f"In {node.text}, nothing stands on the left of {sign}, so it gives no terms.")
            return {}
        if sign == "%in%":
            return self.cross(left, [frozenset().union(*right)])
        if sign == "/":
            return left | self.cross([frozenset().union(*left)], right)
        return self.cross(left, right) if sign == ":" else left | right | self.cross(left, right)

    def cross(self, left: Iterable[TermPositions], right: Iterable[TermPositions]) -> _Terms:
        crossed: _Terms = {}
        others = list(right)
        for term in left:
            crossed.update(dict.fromkeys([term | other for other in others]))
            self.products += len(others)
            _limited(crossed, self.products)
        return crossed

    def power(self, node: Chain, base: _Terms, power: Node) -> _Terms:
        degree = power.value if isinstance(power, Literal) else None
        if not (isinstance(degree, float) and 1 <= degree < _MOST_POWER):
            message = f"A power of terms must be a whole number. For arithmetic, write I({node.text})."
            raise error_at(self.source, power.position, message)
        if len(base) == 1:
            self.notices.append(
                f"In a formula, {node.text} means just {node.first.text}. For the power, write I({node.text})."
            )
        terms = base
        for _ in range(min(int(degree), len(base) + 1) - 1):
            terms = self.cross(base, terms)
        return terms


def _limited(terms: _Terms, products: int = 0) -> _Terms:
    if len(terms) > MOST_TERMS or products > _MOST_PRODUCTS:
        raise too_many_terms()
    return terms


def full_codings(
    terms: Sequence[TermPositions], factors: set[int], intercept: bool, left_out: Sequence[TermPositions] = ()
) -> list[set[int]]:
    """For each term, the factors that get a column for each level rather than contrasts.

    A factor gets contrasts if the term without it is empty or lies within an earlier term, or one `left_out`.
    """
    if not factors:
        return [set() for _ in terms]
    # For each variable, the earlier terms that hold it, as the bits of an integer.
    holders = {variable: 1 << len(terms) for term in left_out for variable in term}
    codings = []
    needs_a_constant = not intercept
    for number, term in enumerate(terms):
        full = set()
        for factor in term & factors:
            containing = -1
            for other in term - {factor}:
                containing &= holders.get(other, 0)
            if not containing:
                full.add(factor)
        if needs_a_constant and term & factors:
            full.add(min(term & factors))
            needs_a_constant = False
        for variable in term:
            holders[variable] = holders.get(variable, 0) | 1 << number
        codings.append(full)
    return codings
