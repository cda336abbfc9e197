"""Learned formulas as plain data. Expressions and variables are listed once each, and referred to by position."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

from glmlite.data.table import Argument
from glmlite.data.values import Dates, Factor, Matrix, Value
from glmlite.errors import GlmliteError, listing
from glmlite.families import Family, Link
from glmlite.formula.contrasts import Coding
from glmlite.formula.expression import (
    KERNELS,
    Apply,
    CallerFunction,
    Column,
    Constant,
    Expression,
    import_rarer_functions,
    walk,
)
from glmlite.formula.functions.among_rows import require_no_rows
from glmlite.formula.grouping import Grouping
from glmlite.formula.specification import RandomTerm, Smooth, Specification, Term, Variable
from glmlite.saving.families import family_from, family_to, link_from, link_to
from glmlite.saving.functions import Loaded, Trial, checked

Plain = dict[str, Any]


class Writer:
    """Collects the `expressions` and `variables` of what it is asked to write.

    A kind of model also writes its family or link through it. `specimens` are the arguments on which each function of
    the caller's is tried.
    """

    def __init__(self, specimens: Mapping[CallerFunction, Sequence[Value]]) -> None:
        self._specimens = specimens
        self.expressions: list[Plain] = []
        self.variables: list[Plain] = []
        self._positions: dict[Expression | Variable, int] = {}

    def family(self, family: Family) -> Plain:
        return family_to(family)

    def link(self, link: Link) -> Plain:
        return link_to(link)

    def expression(self, root: Expression | None) -> int | None:
        # Backwards, a walk meets each node's operands before the node.
        for node in reversed(list(walk(root))) if root else ():
            if node not in self._positions:
                self._positions[node] = len(self.expressions)
                self.expressions.append({"label": node.label, **self._node(node)})
        return self._positions[root] if root else None

    def _node(self, node: Expression) -> Plain:
        if isinstance(node, Constant):
            return {"type": "constant", "value": _value_to(node.value)}
        if isinstance(node, Column):
            kind = "argument" if isinstance(node.name, Argument) else "column"
            return {"type": kind, "name": node.name, "in_days": node.in_days, "since_1970": node.since_1970}
        operands = [self._positions[operand] for operand in node.operands]
        if isinstance(node, Apply):
            require_no_rows(node)
            return {"type": "function", "name": node.function, "operands": operands, "options": dict(node.options)}
        return {
            "type": "caller's function",
            "name": node.name,
            "operands": operands,
            "keywords": node.keywords,
            "row_wise": node.row_wise,
            "trial": _trial_to(self._trial(node)),
        }

    def _trial(self, call: CallerFunction) -> Trial | None:
        return call.function.trial if isinstance(call.function, Loaded) else Trial.of(call, self._specimens[call])

    def variable(self, variable: Variable) -> int:
        if variable not in self._positions:
            self._positions[variable] = len(self.variables)
            self.variables.append(
                {
                    "label": variable.label,
                    "expression": self.expression(variable.expression),
                    "levels": variable.levels,
                    "contrasts": _coding_to(variable.contrasts),
                    "suffixes": variable.suffixes,
                    "centre": variable.centre,
                    "prefixed": variable.prefixed,
                    "in_formula": variable.in_formula,
                }
            )
        return self._positions[variable]

    def specification(self, part: Specification) -> Plain:
        return {
            "intercept": part.intercept,
            "intercept_name": part.intercept_name,
            "terms": list(map(self._term, part.terms)),
            "offsets": list(map(self.variable, part.offsets)),
            **({"random": list(map(self._random_term, part.random))} if part.random else {}),
        }

    def _term(self, term: Term) -> Plain:
        plain: Plain = {"variables": list(map(self.variable, term.variables)), "full": term.full}
        if own := term.smooth:
            covariates = list(map(self.variable, own.covariates))
            plain["smooth"] = {
                "label": own.label,
                "text": own.text,
                "is_interaction": own.is_interaction,
                "covariates": covariates,
                "ranges": own.ranges,
            }
        return plain

    def _random_term(self, term: RandomTerm) -> Plain:
        return {
            "label": term.label,
            "design": self.specification(term.design),
            "groups": list(map(self.expression, term.grouping.expressions)),
            "levels": term.grouping.levels,
            "cells": term.grouping.cells,
            "null": term.null_space,
        }


class Reader:
    """Rebuilds what a `Writer` wrote."""

    def __init__(self, expressions: list[Plain], variables: list[Plain], functions: Mapping[str, Any]) -> None:
        needed = dict.fromkeys(node["name"] for node in expressions if node["type"] == "caller's function")
        if absent := [name for name in needed if not callable(functions.get(name))]:
            raise GlmliteError(
                f"The formula calls {listing(absent, quote=False)}, and a saved model holds no code. Load it with "
                f"functions={{{', '.join(f'{name!r}: {name}' for name in needed)}}}."
            )
        import_rarer_functions()
        self._functions = functions
        self._expressions: list[Expression] = []
        for node in expressions:
            self._expressions.append(self._node(node, functions))
        self.variables = list(map(self._variable, variables))

    def family(self, saved: Plain) -> Family:
        return family_from(saved, self._functions)

    def link(self, saved: Plain) -> Link:
        return link_from(saved, self._functions)

    def expression(self, position: int | None) -> Expression | None:
        return None if position is None else self._expressions[position]

    def _node(self, node: Plain, functions: Mapping[str, Callable[..., Any]]) -> Expression:
        if node["type"] == "constant":
            return Constant(node["label"], _value_from(node["value"]))
        label, name = node["label"], node["name"]
        if node["type"] in ("column", "argument"):
            key = Argument(name) if node["type"] == "argument" else name
            return Column(label, key, node["in_days"], node["since_1970"])
        operands = tuple(self._expressions[position] for position in node["operands"])
        if node["type"] == "caller's function":
            call = CallerFunction(label, name, functions[name], operands, tuple(node["keywords"]), node["row_wise"])
            return checked(call, _trial_from(node["trial"]))
        if name not in KERNELS:
            raise LookupError(f"no function {name!r}")
        return Apply(label, name, operands, node["options"])

    def _variable(self, own: Plain) -> Variable:
        return Variable(
            own["label"],
            self._expressions[own["expression"]],
            None if own["levels"] is None else tuple(own["levels"]),
            _coding_from(own["contrasts"]),
            tuple(own["suffixes"]),
            tuple(own["centre"]),
            own["prefixed"],
            own["in_formula"],
        )

    def specification(self, part: Plain) -> Specification:
        terms = map(self._term, part["terms"])
        offsets = tuple(self.variables[at] for at in part["offsets"])
        random = tuple(map(self._random_term, part.get("random", ())))
        return Specification(tuple(terms), part["intercept"], offsets, part["intercept_name"], random)

    def _term(self, term: Plain) -> Term:
        smooth = None
        if own := term.get("smooth"):
            covariates = tuple(self.variables[at] for at in own["covariates"])
            smooth = Smooth(own["label"], own["text"], own["is_interaction"], covariates, own["ranges"])
        return Term(tuple(self.variables[at] for at in term["variables"]), tuple(term["full"]), smooth)

    def _random_term(self, term: Plain) -> RandomTerm:
        expressions = tuple(self._expressions[at] for at in term["groups"])
        grouping = Grouping(expressions, tuple(map(tuple, term["levels"])), term["cells"])
        return RandomTerm(term["label"], self.specification(term["design"]), grouping, term["null"])


def _trial_to(trial: Trial | None) -> Plain | None:
    if trial is None:
        return None
    return {"arguments": list(map(_value_to, trial.arguments)), "sums": trial.sums, "sizes": trial.sizes}


def _trial_from(saved: Plain | None) -> Trial | None:
    return None if saved is None else Trial(list(map(_value_from, saved["arguments"])), saved["sums"], saved["sizes"])


def _coding_to(coding: Coding | None) -> Plain | None:
    if coding is None:
        return None
    return {"suffixes": coding.suffixes, "reference": coding.reference, "matrix": coding.matrix}


def _coding_from(saved: Plain | None) -> Coding | None:
    return None if saved is None else Coding(tuple(saved["suffixes"]), saved["reference"], saved["matrix"])


def _value_to(value: Value) -> Plain:
    if isinstance(value, Factor):
        return {
            "type": "factor",
            "codes": value.codes,
            "levels": value.levels,
            "kind": value.kind,
            "ordered": value.ordered,
        }
    if isinstance(value, Dates):
        return {
            "type": "dates",
            "seconds": value.seconds,
            "wall_seconds": value.wall_seconds,
            "since_1970": value.since_1970,
            "in_days": value.in_days,
        }
    if isinstance(value, Matrix):
        return {"type": "matrix", "columns": value.columns, "suffixes": value.suffixes}
    return {"type": "numbers", "numbers": value}


def _value_from(value: Plain) -> Value:
    match value["type"]:
        case "factor":
            return Factor(value["codes"], tuple(value["levels"]), value["kind"], value["ordered"])
        case "dates":
            return Dates(value["seconds"], value["wall_seconds"], value["since_1970"], value["in_days"])
        case "matrix":
            return Matrix(value["columns"], tuple(value["suffixes"]))
    numbers: Value = value["numbers"]
    return numbers
