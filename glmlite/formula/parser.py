"""R's expression syntax, by operator precedence. Each node of the tree carries its text, as R would deparse it.

Binary operators wait on an explicit stack, so only brackets, calls, signs and powers make the parser recurse.
"""

import math
import re
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import lru_cache
from typing import NamedTuple

from glmlite.data.text import name_label, number_label, string_label
from glmlite.errors import FormulaError, LimitError, type_name
from glmlite.limits import MOST_NESTING, MOST_TERMS

_TOKEN = re.compile(
    r"""(?:\s+|\#[^\n]*)*+(?:
      (?P<number> 0[xX][0-9a-fA-F]{1,15}L? | (?:[0-9]+\.?[0-9]*|\.[0-9]+)(?:[eE][-+]?[0-9]+)?L? )
    | (?P<name> (?:[^\W\d]|\.)[\w.]* (?:::[^\W\d][\w.]*)? )
    | (?P<quoted> `(?:[^`\\]|\\.)+` )
    | (?P<string> "(?:[^"\\]|\\.)*" | '(?:[^'\\]|\\.)*' )
    | (?P<operator> %[^%\s]*% | \*\* | [<>=!]= | && | \|\| | [-+*/^:~<>!&|=(),$\[\]] )
    | (?P<end> \Z ) | (?P<other> . ) )""",
    re.VERBOSE | re.DOTALL,
)
_ESCAPE = re.compile(r"\\(u(?![dD][89a-fA-F])[0-9a-fA-F]{4}|.)", re.DOTALL)  # Surrogates are not characters.

_PRECEDENCE = {
    "~": 1, "|": 2, "||": 2, "&": 3, "&&": 3, "==": 5, "!=": 5, "<": 5, ">": 5, "<=": 5, ">=": 5,
    "+": 6, "-": 6, "*": 7, "/": 7, "%in%": 8, "%%": 8, "%/%": 8, ":": 9, "^": 11,
}  # fmt: skip
_PREFIX_PRECEDENCE = {"!": 4, "+": 10, "-": 10}
_ALL_BUT_TILDE = _PRECEDENCE["~"] + 1
_UNSPACED = {"^", "/", ":", "%%", "%/%"}
_CONTROLS = {"n": "\n", "t": "\t", "r": "\r"}
_CONSTANTS: dict[str, float | bool | None] = {
    "TRUE": True, "FALSE": False, "NULL": None, "Inf": math.inf, "NA": math.nan, "NaN": math.nan,
    "NA_real_": math.nan, "NA_integer_": math.nan, "NA_character_": math.nan,
}  # fmt: skip
SMOOTHS = frozenset(prefix + name for prefix in ("", "mgcv::") for name in ("s", "te", "ti", "t2"))
"""mgcv's calls, which are terms of their own and no functions."""
PYTHON_ADVICE = 'For a formula in Python, as statsmodels takes it, pass engine="patsy" or engine="formulaic".'
_INDEXING = (
    'Brackets look up one whole column, as in d[, "x"]. To choose rows use subset=, or make the column beforehand.'
)
_PYTHON_WORDS = frozenset(["and", "or", "not", "in", "is", "if", "else", "for", "lambda"])
_ADVICE = {
    "$": "It comes between the names of a frame and a column, as in d$x.",
    "[": _INDEXING,
    "=": "To compare, write ==.",
    "~": "A formula has one ~, with the response on its left.",
    **dict.fromkeys("\"'`", "This quote is never closed."),
    **dict.fromkeys("“”‘’", "Replace the curly quotes with straight ones."),
    **dict.fromkeys("−–—", "Replace the dash with a plain minus sign."),
}


@dataclass(slots=True, eq=False)
class Node:
    """A piece of a formula, which starts at `position` in the source."""

    text: str
    position: int


@dataclass(slots=True, eq=False)
class Literal(Node):
    """A number, a string, a logical, or None for NULL."""

    value: float | str | bool | None


@dataclass(slots=True, eq=False)
class Name(Node):
    """A column, or a variable of the caller."""

    name: str


@dataclass(slots=True, eq=False)
class Lookup(Node):
    """A column of one of the caller's frames, as in ``d$x``, ``d[["x"]]`` or, if it `has_comma`, ``d[, "x"]``."""

    frame: str
    column: Literal | Name
    has_comma: bool = False


@dataclass(slots=True, eq=False)
class Parentheses(Node):
    """An expression in parentheses."""

    inner: Node


@dataclass(slots=True, eq=False)
class Unary(Node):
    """A prefix operator."""

    operator: str
    operand: Node


@dataclass(slots=True, eq=False)
class Chain(Node):
    """Operands joined from the left by operators of one precedence. Flat, so that long sums nest no deeper."""

    first: Node
    rest: list[tuple[str, Node]]


@dataclass(slots=True, eq=False)
class Call(Node):
    """A function call. Arguments given by position have no keyword."""

    function: str
    arguments: list[tuple[str | None, Node]]


def unwrapped(node: Node) -> Node:
    """The node without its outer parentheses."""
    while isinstance(node, Parentheses):
        node = node.inner
    return node


def nodes_in(node: Node) -> Iterator[Node]:
    """Every node of an expression."""
    pending = [node]
    while pending:
        yield (node := pending.pop())
        match node:
            case Parentheses(inner=inner) | Unary(operand=inner):
                pending.append(inner)
            case Chain(first=first, rest=rest):
                pending += [first, *(operand for _, operand in rest)]
            case Call(arguments=arguments):
                pending += [argument for _, argument in arguments]


def names_in(node: Node) -> list[str]:
    """The names of the variables that an expression mentions, with the x of ``d$x``."""
    columns = (inner.column for inner in nodes_in(node) if isinstance(inner, Lookup))
    named = [column.value for column in columns if isinstance(column, Literal) and isinstance(column.value, str)]
    return plain_names(node) + named


def plain_names(node: Node) -> list[str]:
    """The names that stand alone in an expression."""
    names = []
    for inner in nodes_in(node):
        match inner:
            case Name(name=name) | Call(function="Q", arguments=[(_, Literal(value=str(name)))]):
                names.append(name)
    return names


class _Token(NamedTuple):
    kind: str
    text: str
    position: int


def error_at(source: str, position: int, message: str) -> FormulaError:
    """An error that shows the place in the source."""
    start = max(position - 120, 0)
    excerpt = re.sub(r"\s", " ", source[start : position + 80])
    return FormulaError(f"{message}\n  {excerpt}\n  {' ' * (position - start)}^")


def parse_expression(source: str) -> Node:
    """Parse an expression, such as a subset."""
    parser = _Parser(source, MOST_NESTING)
    with nesting():
        node = parser.expression(_ALL_BUT_TILDE)
    parser.expect("")
    return node


def parse_formula(source: str, most_nesting: int = MOST_NESTING) -> tuple[Node | None, Node]:
    """Parse a formula into its two sides. The left one may be absent."""
    if not isinstance(source, str):
        raise FormulaError(f"The formula must be a string such as 'y ~ x', not {type_name(source)}.")
    return _parse_sides(source, most_nesting)


@lru_cache(maxsize=32)
def _parse_sides(source: str, most_nesting: int) -> tuple[Node | None, Node]:
    """Cached, since a bootstrap loop gives the same text many times."""
    parser = _Parser(source, most_nesting, is_formula=True)
    with nesting():
        left = None if parser.next.text == "~" else parser.expression(_ALL_BUT_TILDE)
        if parser.next.kind == "end":
            raise error_at(source, 0, "A formula needs a ~ between the response and the terms, as in y ~ x.")
        parser.expect("~")
        right = parser.expression(_ALL_BUT_TILDE)
    parser.expect("")
    return left, right


class _OpenChain(NamedTuple):
    """A chain that waits for the operand after its last operator."""

    precedence: int
    operands: list[Node]
    operators: list[str]


class _Parser:
    def __init__(self, source: str, most_nesting: int, *, is_formula: bool = False) -> None:
        self.source = source
        self.is_formula = is_formula
        self.matches = _TOKEN.finditer(source)
        self.next = _Token("end", "", 0)
        self.advance()
        self.levels_left = most_nesting

    def advance(self) -> _Token:
        taken = self.next
        if match := next(self.matches, None):
            kind = match.lastgroup or "end"
            self.next = _Token(kind, "^" if match[kind] == "**" else match[kind], match.start(kind))
        return taken

    def expect(self, text: str) -> None:
        if self.next.text != text:
            raise self.unexpected(f"'{text}'" if text else "an operator")
        self.advance()

    def unexpected(self, wanted: str) -> FormulaError:
        token = self.next
        found = "the end" if token.kind == "end" else repr(token.text)
        advice = _ADVICE.get(token.text, "")
        if token.kind in ("name", "number") and token.text not in _PYTHON_WORDS and token.text[0] != ".":
            advice = "A name with spaces, or that starts with a digit, goes in backticks: `my name`."
        # A stray quote or dash, or an early end, is a mistake in Python too.
        may_be_python = token.kind != "end" and not (token.kind == "other" and advice)
        return self.error(token.position, f"Expected {wanted} but found {found}. {advice}".rstrip(), may_be_python)

    def error(self, position: int, message: str, may_be_python: bool = True) -> FormulaError:
        advice = f" {PYTHON_ADVICE}" if may_be_python and self.is_formula else ""
        return error_at(self.source, position, message + advice)

    def expression(self, least: int) -> Node:
        """Parse as far as operators bind at least this tightly. Each call within another is a level of nesting."""
        if self.levels_left < 0:
            raise too_deep()
        self.levels_left -= 1
        chains: list[_OpenChain] = []
        node = self.operand()
        while True:
            precedence = _PRECEDENCE.get(self.next.text, 0)
            while chains and chains[-1].precedence > precedence:
                node = self.closed(chains.pop(), node)
            if precedence < least:
                break
            if not chains or chains[-1].precedence < precedence:
                chains.append(_OpenChain(precedence, [], []))
            chains[-1].operands.append(node)
            chains[-1].operators.append(operator := self.advance().text)
            if len(chains[-1].operators) > MOST_TERMS:
                raise too_many_terms()
            # A power groups from the right, and its exponent may have a sign.
            node = self.expression(_PREFIX_PRECEDENCE["-"]) if operator == "^" else self.operand()
        self.levels_left += 1
        return node

    def closed(self, chain: _OpenChain, last: Node) -> Chain:
        first, *others = *chain.operands, last
        if chain.precedence == _PRECEDENCE["=="] and len(others) > 1:
            raise self.error(first.position, "Comparisons do not chain. Write a < x & x < b.")
        rest = list(zip(chain.operators, others, strict=True))
        texts = (sign + node.text if sign in _UNSPACED else f" {sign} {node.text}" for sign, node in rest)
        return Chain(first.text + "".join(texts), first.position, first, rest)

    def operand(self) -> Node:
        kind, text, position = self.next
        if kind in ("end", "other") or (kind == "operator" and text not in "([!+-"):
            raise self.unexpected("a name or a value")
        self.advance()
        if kind == "number":
            return _number(text, position)
        if kind == "string":
            content = _unquoted(text)
            return Literal(string_label(content), position, content)
        if kind == "name" and text in _CONSTANTS:
            return Literal(text, position, _CONSTANTS[text])
        if text == "(":
            inner = self.expression(_ALL_BUT_TILDE)
            self.expect(")")
            return Parentheses(f"({inner.text})", position, inner)
        if kind == "operator" and text != "[":
            operand = self.expression(_PREFIX_PRECEDENCE[text])
            return Unary(text + operand.text, position, text, operand)
        if text == "[":
            # A Python list, as in patsy's levels=[...], is R's c(...).
            return _call(Name("c", position, "c"), self.arguments("]"))
        content = _unquoted(text) if kind == "quoted" else text
        name = Name(name_label(content) if kind == "quoted" else text, position, content)
        if self.next.text in ("$", "["):
            return self.lookup(name)
        if self.next.text != "(":
            return name
        self.advance()
        return _call(name, self.arguments(")"))

    def lookup(self, frame: Name) -> Lookup:
        bracket = self.advance()
        if bracket.text == "$":
            if self.next.kind not in ("name", "quoted", "string"):
                raise self.unexpected("a column's name")
            kind, text, position = self.advance()
            name = text if kind == "name" else _unquoted(text)
            text = text if kind == "name" else name_label(name)
            return Lookup(f"{frame.text}${text}", frame.position, frame.name, Literal(text, position, name))
        second = self.advance().text if self.next.text in ("[", ",") else ""
        opening, closing = {"[": ("[[", "]]"), ",": ("[, ", "]"), "": ("[", "]")}[second]
        is_plain = self.next.kind in ("name", "quoted", "string", "number")
        column = self.expression(_PRECEDENCE["^"] + 1) if is_plain else None
        if not isinstance(column, Literal | Name) or any(self.advance().text != mark for mark in closing):
            raise self.error(bracket.position, _INDEXING)
        return Lookup(frame.text + opening + column.text + closing, frame.position, frame.name, column, second == ",")

    def arguments(self, closer: str) -> list[tuple[str | None, Node]]:
        arguments: list[tuple[str | None, Node]] = []
        while self.next.text != closer:
            if arguments:
                self.expect("," if self.next.kind != "end" else closer)
            first = self.expression(_ALL_BUT_TILDE)
            if self.next.text == "=" and isinstance(first, Name):
                self.advance()
                arguments.append((first.name, self.expression(_ALL_BUT_TILDE)))
            else:
                arguments.append((None, first))
        self.advance()
        return arguments


def _number(text: str, position: int) -> Literal:
    digits = text.removesuffix("L")
    value = float(int(digits, 16) if "x" in digits.lower() else digits)
    is_integer = text != digits and value % 1 == 0
    return Literal(f"{value:.0f}" if is_integer else number_label(value), position, value)


def _call(function: Name, arguments: list[tuple[str | None, Node]]) -> Call:
    texts = (node.text if keyword is None else f"{name_label(keyword)} = {node.text}" for keyword, node in arguments)
    return Call(f"{function.text}({', '.join(texts)})", function.position, function.name, arguments)


def too_deep() -> LimitError:
    """The error for a formula that exhausts its levels of nesting, or Python's stack."""
    return LimitError(
        f"The formula nests too deeply: the limit is {MOST_NESTING} levels, or fewer if each mixes many operators or "
        "the calling code is itself hundreds of calls deep. Remove parentheses, or compute part of it as a column "
        "beforehand."
    )


def too_many_terms() -> LimitError:
    """The error for a formula that has, or expands to, more terms than the limit."""
    return LimitError(
        f"The formula has too many terms: the limit is {MOST_TERMS:,}. "
        "Use fewer, or limit the order of the interactions, as in (a + b + c)^2."
    )


def _unquoted(text: str) -> str:
    def unescape(match: re.Match[str]) -> str:
        escaped = match[1]
        return chr(int(escaped[1:], 16)) if len(escaped) > 1 else _CONTROLS.get(escaped, escaped)

    return _ESCAPE.sub(unescape, text[1:-1])


@contextmanager
def nesting() -> Iterator[None]:
    """Refuse a formula that exhausts Python's stack.

    The parser counts brackets, calls and signs, but operators of several precedences deepen the tree without them.
    """
    try:
        yield
    except RecursionError:
        raise too_deep() from None
