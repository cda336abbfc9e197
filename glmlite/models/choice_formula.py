"""The three parts of a choice model's formula: generic terms, the chooser's, and those for each alternative."""

from dataclasses import replace

from glmlite.errors import FormulaError
from glmlite.formula.binding import Binding
from glmlite.formula.learning import Learned, Options, learn_terms
from glmlite.formula.outline import split_parts
from glmlite.formula.parser import nesting, parse_formula
from glmlite.formula.roles import Roles
from glmlite.formula.syntax import Literal
from glmlite.formula.terms import Terms, expand


def three_parts(formula: str, columns: list[str]) -> list[Terms]:
    """Each part's terms. A 0 in any part removes the constants, which are the second part's intercept."""
    with nesting():
        left, right = parse_formula(formula)
        sides = [*split_parts(right, 3), Literal("1", 0, 1.0), Literal("1", 0, 1.0)][:3]
        parts = [expand(formula, left, side, columns) for side in sides]
    labels = [part.label(term) for part in parts for term in part.terms]
    if twice := [label for label in labels if labels.count(label) > 1]:
        raise FormulaError(
            f"{twice[0]} is in two parts of the formula. The third alone gives it a coefficient for each alternative."
        )
    if parts[1].offsets or parts[2].offsets:
        raise FormulaError("An offset belongs in the first part of the formula, before any bar.")
    # "y ~ x | 0 | z" and "y ~ x | w | 0" are mlogit's ways to leave a part empty.
    has_constants = parts[1].intercept and (parts[0].intercept or not parts[0].terms)
    return [replace(part, intercept=number != 1 or has_constants) for number, part in enumerate(parts)]


def learn_parts(formula: str, terms: list[Terms], binding: Binding, roles: Roles, options: Options) -> list[Learned]:
    """Learn each part on the rows that are complete in all."""
    with nesting():
        nodes = {node.text: node for part in terms for node in part.variables}
        known = {text: options.known.get(text) or binding.variable(node, formula) for text, node in nodes.items()}
        roles = replace(roles, required=(*roles.required, *known.values()))
        options = replace(options, known={**options.known, **known})
        return [learn_terms(formula, part, binding, roles, options) for part in terms]
