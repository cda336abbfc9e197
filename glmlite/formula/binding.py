"""From syntax to a learned expression: resolve each name, and let each function learn what it needs."""

import datetime
import math
from collections import ChainMap
from collections.abc import Mapping
from dataclasses import replace
from numbers import Number
from typing import Any

import numpy as np

from glmlite import habits
from glmlite.data.columns import is_array, read_object
from glmlite.data.table import Argument, Table, unused_name
from glmlite.data.text import name_label
from glmlite.data.values import DAY, Dates, Factor, Value, is_same, logical
from glmlite.errors import DataError, FormulaError, suggestion, type_name, user_frame
from glmlite.formula.expression import (
    CallerFunction,
    Column,
    Constant,
    Expression,
    columns_of,
    import_rarer_functions,
    require_row_wise,
    tried,
)
from glmlite.formula.functions import BINDERS
from glmlite.formula.functions.arithmetic import OPERATORS, column_names, is_ufunc
from glmlite.formula.functions.contrasts import Contrasted
from glmlite.formula.functions.registry import CELLS, Arguments, Site
from glmlite.formula.lookups import Entry, column_of, entry_of, key_of
from glmlite.formula.parser import (
    PYTHON_ADVICE,
    SMOOTHS,
    Call,
    Chain,
    Literal,
    Lookup,
    Name,
    Node,
    Unary,
    error_at,
    nodes_in,
    parse_expression,
    parse_formula,
    plain_names,
    too_deep,
    unwrapped,
)
from glmlite.formula.sample import Sample
from glmlite.formula.strata import STRATA

_DEFAULTS = {"pi": math.pi, "T": True, "F": False, "True": True, "False": False} | {
    f"{module}.{name}": vars(np)[name] for module in ("np", "numpy") for name in ("inf", "nan", "pi", "e")
}
_PREFIXES = ("splines::", "stats::", "base::", "rms::")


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
        self._columns: dict[tuple[str, str], Column] = {}
        self.missing_advice = ""
        """What follows the error for a name that is not found."""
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
            if len(bound.value) > 1 and isinstance(table := self.sample.source, Table):
                if len(bound.value) == len(table):
                    raise DataError(f"{node.text} cannot stand for a column. {habits.BY_POSITION}")
                raise DataError(
                    f"{node.text} has {len(bound.value):,} values, but there are {len(table):,} rows. "
                    "Give one value for each row. To choose rows by their numbers, slice the data first."
                )
            raise error_at(source, node.position, f"{node.text} does not depend on the row. Use a column in it.")
        return bound

    def dot_columns(self, formula: str) -> list[str]:
        """The data's columns, but for any that the response looks up by position, as in ``d[, 1] ~ .``."""
        head, left = self.sample.source.head, parse_formula(formula)[0] if "[" in str(formula) else None
        lookups = [node for node in nodes_in(left) if isinstance(node, Lookup)] if left else []
        taken = columns_of(*(self.expression(node, formula) for node in lookups))
        return [name for name in head.keys if name not in taken]

    def argument(self, given: Any, role: str, label: str | None = None) -> Expression:
        """Bind weights, an offset or the like: an R expression, or an array with a value for each row."""
        if isinstance(given, str):
            if given in self.sample.source.head:
                return self._name(given, given)
            return self.beside(given)
        return self.array(given, role, label)

    def beside(self, text: str) -> Expression:
        """Bind an expression that accompanies a formula. An interaction there names groups, and has no columns."""
        node = parse_expression(text)
        if isinstance(node, Call) and node.function == "interaction" and not any(name for name, _ in node.arguments):
            node = replace(node, function=CELLS)
        return self.variable(node, text)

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
        if (name, label) not in self._columns:
            source = self.sample.source
            column = Column(label, name)
            if isinstance(value := source.head.column(name), Dates):
                in_days = not source.reduce(lambda table: _count_off_midnight(table.column(name)), [name])
                column = Column(label, name, in_days, value.since_1970)
            self._columns[name, label] = column
        return self._columns[name, label]

    def _bind(self, node: Node) -> Expression:
        """Bind any expression. Plain loops, unlike comprehensions, keep it to one frame for each node."""
        match node := unwrapped(node):
            case Name():
                return self._name(node.name, node.text)
            case Lookup():
                return self._lookup(node)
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
        name, arguments = self._function_name(node), []
        for keyword, argument in node.arguments:
            if keyword == "FUN" and isinstance(argument, Name):
                # A function is no value, so it goes by its name.
                argument = Literal(argument.text, argument.position, argument.name)
            arguments.append((keyword, None if argument.text in ("NULL", "None") else self._bind(argument)))
        return self._call(node, name, arguments)

    def _name(self, name: str, label: str) -> Expression:
        head = self.sample.source.head
        origin = head.origin
        if origin.aliases and (alias := origin.aliases.get(name_label(name))) is not None and alias in head:
            return self.column(alias, label)
        # Without data, the column x may be there only as d$x, and the caller's own x be something else.
        is_shadowed = origin.only_frame is not None and name in origin.aliases.values()
        if name in head and not (is_shadowed and self._has_rows(self.names.get(name))):
            return self.column(name, label)
        given: Any = self.names.get(name)
        if self._has_rows(given):
            if name not in head:
                return self._extra(name, label, given)
            return self._aliased(given, label, name, unused_name(name, {*head.keys, *head.extras}), name_label(name))
        if not _is_value(given):
            if name not in _DEFAULTS:
                raise self._no_such_name(name)
            given = _DEFAULTS[name]
        return _constant(given, label)

    def _no_such_name(self, name: str) -> DataError:
        head, owner = self.sample.source.head, name.partition(".")[0]
        error = head.no_such_column(name)
        is_attribute = owner != name and (owner in head or owner in self.names or owner in ("np", "numpy", "pd"))
        return DataError(f"{error}{self._python_advice if is_attribute else self.missing_advice}")

    @property
    def _python_advice(self) -> str:
        """Only a formula has other engines."""
        return f" {PYTHON_ADVICE}" if "~" in self._source else ""

    def _has_rows(self, given: Any) -> bool:
        table = self.sample.source
        return is_array(given) and isinstance(table, Table) and np.shape(given)[:1] == (len(table),)

    def _lookup(self, node: Lookup) -> Expression:
        """The table's own column if the look-up was met before, and otherwise an entry of the caller's frame."""
        head = self.sample.source.head
        aliases = head.origin.aliases
        named = node.column.value if isinstance(node.column, Literal) else None
        known = aliases.get(node.text) or (aliases.get(key_of(node, named)) if isinstance(named, str) else None)
        # Other data must have what was a column of the first data. What came from outside may come from there again.
        if known is not None and (known in head or known not in aliases):
            return self.column(known, node.text)
        if node.frame in head.origin.replaced:
            own = column_of(node, self.names, head.names)
            head.origin = head.origin.knowing(own, node.text)
            return self.column(own, node.text)
        column, key, values = self.entry(node)
        if not self._has_rows(values):
            if not _is_value(values):
                raise FormulaError(f"{node.text} is {type_name(values)}, where a column or a constant is needed.")
            return _constant(values, node.text)
        is_own = column is not None and node.frame == head.origin.only_frame and column not in head
        return self._aliased(values, node.text, column, column if is_own and column else key, node.text, key)

    def entry(self, node: Lookup) -> Entry:
        """What a look-up finds among the caller's variables."""
        return entry_of(node, self.names)

    def reread(self, node: Node) -> None:
        """Have an expression take the caller's vectors as they are now, and not as the table has kept them."""
        head = self.sample.source.head
        for name in filter(self.names.__contains__, plain_names(node)):
            head.extras.pop(name, None)
            is_own = head.origin.is_gathered and name in head and name not in head.origin.aliases.values()
            if is_own and self._has_rows(self.names[name]):
                head.extras[name] = head.aligned(self.names[name], name)
        aliases = head.origin.aliases
        lookups = (each for each in nodes_in(node) if isinstance(each, Lookup) and each.frame in self.names)
        stale = {aliases.get(each.text) for each in lookups} & set(head.extras)
        head.extras = {name: value for name, value in head.extras.items() if name not in stale}
        head.origin = replace(head.origin, aliases={text: own for text, own in aliases.items() if own not in stale})

    def _aliased(self, given: Any, label: str, column: str | None, otherwise: str, *texts: str) -> Expression:
        """Bind the caller's vector as the table's `column` if it is just that, and else under another name."""
        table = self.sample.source.head
        value = table.aligned(given, label)
        if column is None or column not in table or not is_same(value, table.column(column)):
            table.extras[column := otherwise] = value
        table.origin = table.origin.knowing(column, *texts)
        return self.column(column, label)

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

    def _function_name(self, node: Call) -> str:
        """A function's name without its prefix. An unknown one is refused before its arguments can be."""
        name = node.function.partition("::")[2] if node.function.startswith(_PREFIXES) else node.function
        name = f"np.{name.removeprefix('numpy.')}" if name.startswith("numpy.") else name
        if name not in BINDERS:
            import_rarer_functions()
        is_numpys = name.startswith("np.") and is_ufunc(name[3:]) and not any(keyword for keyword, _ in node.arguments)
        if (name in BINDERS and name[0].isalpha()) or is_numpys or name == "cbind" or callable(self.names.get(name)):
            return name
        if name in SMOOTHS:
            advice = "It is a term of its own in gl.fit_smooth. For a fixed spline in any model, write ns(x, 4)."
            raise error_at(
                self._source, node.position, f"{node.text} is a penalised smooth. {advice}{self._python_advice}"
            )
        if name in STRATA:
            advice = (
                "It is a term of its own in gl.fit_conditional. For a survey's strata, pass survey=gl.Survey(strata=)."
            )
            raise error_at(self._source, node.position, f"{node.text} names matched sets. {advice}")
        if ways := habits.ways(habits.IN_FORMULAS, name.rpartition("::")[2]):
            raise error_at(self._source, node.position, f"{name} is not a function that formulas know. {ways[0]}")
        known = [other for other in BINDERS if other[0].isalpha() and other != CELLS]
        advice = "Define it in Python and call it by a plain name, or compute the column beforehand."
        message = f"{name} is not a function that formulas know.{suggestion(name.removeprefix('np.'), known)} {advice}"
        raise error_at(self._source, node.position, message + self._python_advice)

    def _call(self, node: Call, name: str, arguments: Arguments) -> Expression:
        site = self._site(node, name)
        if name in BINDERS and name[0].isalpha() and not BINDERS[name].gives_way_to(self.names, node.function):
            return BINDERS[name](site, arguments)
        operands = [operand for keyword, operand in arguments if operand and not keyword]
        named = {keyword: operand for keyword, operand in arguments if operand and keyword}
        if name.startswith("np."):
            return site.apply("ufunc", *operands, name=name[3:])
        if name == "cbind":
            if not arguments or len(operands) + len(named) < len(arguments):
                raise site.error("cbind needs columns.")
            return site.apply("cbind", *(operand for _, operand in arguments if operand), names=column_names(node))
        function = self.names[name]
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


def _is_value(given: object) -> bool:
    return is_array(given) or isinstance(given, Number | str | np.generic | datetime.date)


def _constant(given: Any, label: str) -> Constant:
    value = read_object(given, label)
    if isinstance(value, Dates):
        value = replace(value, in_days=not _count_off_midnight(value))
    return Constant(label, value)


def _literal(value: float | str | bool | None) -> Value:
    if isinstance(value, str):
        return Factor(np.zeros(1, dtype=np.intp), (value,), "text")
    return logical(np.array([value])) if isinstance(value, bool) else np.array([value])


def _count_off_midnight(dates: Value) -> int:
    return int(np.count_nonzero(dates.wall_seconds % DAY > 0)) if isinstance(dates, Dates) else 0
