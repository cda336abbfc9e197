"""survival's ``strata(g)``, which names the matched sets and is no term."""

from dataclasses import replace
from typing import TypeGuard

from glmlite.formula.parser import Call, Node, error_at
from glmlite.formula.terms import Terms

STRATA = ("strata", "survival::strata")


def without_strata(source: str, terms: Terms) -> tuple[Terms, list[Call]]:
    """An expanded formula's other terms, and its calls of ``strata``."""
    calls = {at: node for at, node in enumerate(terms.variables) if is_strata(node)}
    for term in terms.terms:
        if len(term) > 1 and (inside := term & calls.keys()):
            message = "strata() cannot be in an interaction. For a coefficient in each set, write x:factor(g)."
            raise error_at(source, calls[min(inside)].position, message)
    for call in calls.values():
        if not call.arguments or any(keyword for keyword, _ in call.arguments):
            raise error_at(source, call.position, "strata() takes only the columns that name the sets.")
    if not calls:
        return terms, []
    positions = {at: number for number, at in enumerate(at for at in range(len(terms.variables)) if at not in calls)}
    kept, left_out = (
        [frozenset(positions[at] for at in term) for term in own if not term & calls.keys()]
        for own in (terms.terms, terms.left_out)
    )
    others = replace(terms, variables=[terms.variables[at] for at in positions], terms=kept, left_out=left_out)
    return others, [call for at, call in calls.items() if frozenset([at]) in terms.terms]


def is_strata(node: Node) -> TypeGuard[Call]:
    """Whether a node is a call of ``strata``."""
    return isinstance(node, Call) and node.function in STRATA
