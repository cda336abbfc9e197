"""The tree that the parser builds. Each node carries its text, as R would deparse it."""

from collections.abc import Iterator
from dataclasses import dataclass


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
    """The names of the variables that an expression mentions."""
    names = []
    for inner in nodes_in(node):
        match inner:
            case Name(name=name) | Call(function="Q", arguments=[(_, Literal(value=str(name)))]):
                names.append(name)
    return names
