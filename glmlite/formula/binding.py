"""From syntax to a learned expression: resolve each name, and let each function learn what it needs."""

import datetime
import math
from collections import ChainMap
from collections.abc import Mapping
from dataclasses import replace
from numbers import Number
from typing import Any

import numpy as np
import pandas as pd

from glmlite.data.columns import read_object
from glmlite.data.table import Argument, Table
from glmlite.data.values import DAY, Dates, Factor, Value, logical
from glmlite.errors import DataError, suggestion, user_frame
from glmlite.formula.expression import CallerFunction, Column, Constant, Expression, require_row_wise, tried
from glmlite.formula.functions import BINDERS
from glmlite.formula.functions.arithmetic import OPERATORS, column_names, is_ufunc
from glmlite.formula.functions.contrasts import Contrasted
from glmlite.formula.functions.registry import Arguments, Site
from glmlite.formula.parser import (
    Call,
    Chain,
    Literal,
    Name,
    Node,
    Unary,
    error_at,
    parse_expression,
    too_deep,
    unwrapped,
)
from glmlite.formula.sample import Sample

_DEFAULTS = {"pi": math.pi, "T": True, "F": False, "True": True, "False": False}
_PREFIXES = ("splines::", "stats::", "base::")


def caller_names() -> Mapping[str, Any]:
    """The variables and functions of the code that called glmlite. Python's builtins are not among them."""
    frame = user_frame()[0]
    return ChainMap(frame.f_locals, frame.f_globals)


class Binding:
    """Binds the expressions of one model. `contrasts` collects what `C(...)` asks for, by the call's text."""

    def __init__(self, sample: Sample, names: Mapping[str, Any]) -> None:
        self.sample = sample
        self.names = names
        self.contrasts: dict[str, Any] = {}
        self._columns: dict[str, Column] = {}
        self._source = ""

    def expression(self, node: Node, source: str) -> Expression:
        """Bind a part of `source`, in which an error shows its place."""
        self._source = source
        try:
            return self._bind(node)
        except RecursionError:
            raise too_deep() from None

    def variable(self, node: Node, source: str) -> Expression:
        """Bind an expression that must give a value for each row."""
        bound = self.expression(node, source)
        if isinstance(bound, Constant):
            if isinstance(node, Name):
                found = f"Your variable of that name has length {len(bound.value)}, not one value for each row."
                raise DataError(f"{self.sample.source.head.no_such_column(node.name)} {found}")
            raise error_at(source, node.position, f"{node.text} does not depend on the row. Use a column in it.")
        return bound

    def argument(self, given: Any, role: str, label: str | None = None) -> Expression:
        """Bind weights, an offset or the like: an R expression, or an array with a value for each row."""
        if isinstance(given, str):
            if given in self.sample.source.head:
                return self.column(given, given)
            return self.variable(parse_expression(given), given)
        return self.array(given, role, label)

    def array(self, given: Any, role: str, label: str | None = None) -> Expression:
        """Bind an array with a value for each row. It never takes the place of an earlier one in the same role."""
        key = Argument(role)
        while key in self.sample.source.head:
            key = Argument(f"{key}'")
        return self._extra(key, label or role, given)

    def _extra(self, name: str, label: str, given: Any) -> Expression:
        table = self.sample.source
        if not isinstance(table, Table):
            raise DataError(
                f"With a Dask frame, {label} must be the name of one of its columns, or an expression in them, in "
                "quotes. Add other values to the frame first, with .assign()."
            )
        table.extras[name] = table.aligned(given, label)
        return self.column(name, label)

    def column(self, name: str, label: str) -> Column:
        if name not in self._columns:
            source = self.sample.source
            column = Column(label, name)
            if isinstance(value := source.head.column(name), Dates):
                in_days = not source.reduce(lambda table: _count_off_midnight(table.column(name)), [name])
                column = Column(label, name, in_days, value.since_1970)
            self._columns[name] = column
        return self._columns[name]

    def _bind(self, node: Node) -> Expression:
        """Bind any expression. Plain loops, unlike comprehensions, keep it to one frame for each node."""
        match node := unwrapped(node):
            case Name():
                return self._name(node.name, node.text)
            case Literal(value=None):
                raise error_at(self._source, node.position, "NULL has no value to compute with.")
            case Literal(value=value):
                return Constant(node.text, _literal(value))
            case Unary(operator="!"):
                return self._operator(node, "!", self._bind(node.operand))
            case Unary():
                name = "negative" if node.operator == "-" else "positive"
                return self._site(node, name).apply("ufunc", self._bind(node.operand), name=name)
            case Chain():
                operands = [self._bind(node.first)]
                for _, operand in node.rest:
                    operands.append(self._bind(operand))
                return self._operate(node, operands)
            case Call(function="C"):
                return self._contrasted(node)
            case Call(function="Q"):
                return self._quoted(node)
        assert isinstance(node, Call)
        arguments = []
        for keyword, argument in node.arguments:
            arguments.append((keyword, None if argument.text in ("NULL", "None") else self._bind(argument)))
        return self._call(node, arguments)

    def _name(self, name: str, label: str) -> Expression:
        head = self.sample.source.head
        if name in head:
            return self.column(name, label)
        given: Any = self.names.get(name)
        if _is_array(given):
            if isinstance(self.sample.source, Table) and np.shape(given)[:1] == (len(head),):
                return self._extra(name, label, given)
        elif not isinstance(given, Number | str | np.generic | datetime.date):
            if name not in _DEFAULTS:
                raise head.no_such_column(name)
            given = _DEFAULTS[name]
        value = read_object(given, label)
        if isinstance(value, Dates):
            value = replace(value, in_days=not _count_off_midnight(value))
        return Constant(label, value)

    def _operate(self, node: Chain, operands: list[Expression]) -> Expression:
        operators = [operator for operator, _ in node.rest]
        if all(operator in OPERATORS for operator in operators):
            return self._site(node, "").apply("arithmetic", *operands, operators=operators)
        if operators[0][0] in "&|":
            return self._operator(node, operators[0], *operands)
        left = operands[0]
        for operator, right in zip(operators, operands[1:], strict=True):
            left = self._operator(node, operator, left, right)
        return left

    def _operator(self, node: Node, operator: str, *operands: Expression) -> Expression:
        site = self._site(node, operator)
        if operator in OPERATORS:
            return site.apply("arithmetic", *operands, operators=[operator])
        return BINDERS[operator](site, [(None, operand) for operand in operands])

    def _call(self, node: Call, arguments: Arguments) -> Expression:
        name = node.function.partition("::")[2] if node.function.startswith(_PREFIXES) else node.function
        site = self._site(node, name)
        if name in BINDERS and name[0].isalpha():
            return BINDERS[name](site, arguments)
        operands = [operand for keyword, operand in arguments if operand and not keyword]
        named = {keyword: operand for keyword, operand in arguments if operand and keyword}
        module, _, attribute = name.partition(".")
        if module in ("np", "numpy") and is_ufunc(attribute) and not named:
            return site.apply("ufunc", *operands, name=attribute)
        if name == "cbind":
            if not arguments or len(operands) + len(named) < len(arguments):
                raise site.error("cbind needs columns.")
            return site.apply("cbind", *(operand for _, operand in arguments if operand), names=column_names(node))
        if not callable(function := self.names.get(name)):
            known = [other for other in BINDERS if other[0].isalpha()]
            advice = "Define it in Python and call it by a plain name, or compute the column beforehand."
            message = f"{name} is not a function that formulas know.{suggestion(attribute or name, known)} {advice}"
            raise error_at(self._source, node.position, message)
        return self._callers(CallerFunction(node.text, name, function, (*operands, *named.values()), tuple(named)))

    def _callers(self, call: CallerFunction) -> Expression:
        if all(isinstance(operand, Constant) for operand in call.operands):
            return Constant(call.label, call.call(call.arguments(self.sample.source.head), None))
        call = tried(call, self.sample.source)
        if not isinstance(self.sample.source, Table):
            require_row_wise(call, use="computed one partition at a time")
        return call

    def _quoted(self, node: Call) -> Expression:
        match node.arguments:
            case [(None, Literal(value=str(name)))]:
                return self._name(name, node.text)
        raise error_at(self._source, node.position, 'Q takes one name in quotes, as in Q("my column").')

    def _contrasted(self, node: Call) -> Expression:
        factor, request = Contrasted(self._site(node, "C"), self._bind, self.names).read(node)
        if request is not None:
            self.contrasts[node.text] = request
        return factor

    def _site(self, node: Node, function: str) -> Site:
        return Site(node.text, function, self.sample)


def _is_array(given: object) -> bool:
    is_sized = pd.api.types.is_list_like(given) and hasattr(given, "__len__")
    return is_sized and not isinstance(given, Mapping | pd.DataFrame)


def _literal(value: float | str | bool | None) -> Value:
    if isinstance(value, str):
        return Factor(np.zeros(1, dtype=np.intp), (value,), "text")
    return logical(np.array([value])) if isinstance(value, bool) else np.array([value])


def _count_off_midnight(dates: Value) -> int:
    return int(np.count_nonzero(dates.wall_seconds % DAY > 0)) if isinstance(dates, Dates) else 0
