"""A learned expression: a tree whose value in each row depends on that row alone.

Whatever came from the data as a whole (a mean, knots, levels) or from the caller's variables is a constant
in the tree, so it gives the same answer on new data, on a partition, or after being saved.
"""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from importlib import import_module
from typing import Any, TypeAlias, TypeVar

import numpy as np
import pandas as pd

from glmlite.data.columns import read_object
from glmlite.data.dask.column_types import ColumnType
from glmlite.data.table import Source, Table
from glmlite.data.values import Dates, Factor, Matrix, Value, has_labels, is_logical, is_missing, numbers
from glmlite.errors import DataError, FormulaError, GlmliteError

T = TypeVar("T")

Kernel: TypeAlias = Callable[..., Value]


def import_rarer_functions() -> None:
    """Register the functions that few formulas use, and that `import glmlite` therefore leaves out."""
    for module in ("among_rows", "conversions", "distributions", "level_sets", "restricted_splines", "smooth_bases"):
        import_module(f"glmlite.formula.functions.{module}")


class _Kernels(dict[str, Kernel]):
    def __missing__(self, name: str) -> Kernel:
        """A pickle or a task may bring an expression to a process that has bound none."""
        import_rarer_functions()
        if name not in self:
            raise KeyError(name)
        return self[name]


KERNELS = _Kernels()
"""Row-wise functions by name. Each takes the call's label, then its operands, then its options."""

# A function is row-wise if its values on fewer rows differ only by rounding: relative to each, or to the largest.
_RELATIVE_ROUNDING, _ABSOLUTE_ROUNDING = 1e-9, 1e-12
# A dependence on other rows shows in so many, and more would only slow a large fit.
_TRIAL_ROWS = 5000
_TIMES = {True: "dates", False: "durations", None: "numbers or labels"}


def kernel(name: str) -> Callable[[Kernel], Kernel]:
    """Register a row-wise function."""
    return lambda function: KERNELS.setdefault(name, function)


@dataclass(frozen=True, eq=False)
class Operand:
    """An evaluated argument, with its text for errors."""

    value: Value
    label: str

    @property
    def numbers(self) -> Any:
        return numbers(self.value, self.label)


@dataclass(frozen=True, eq=False)
class Constant:
    """A value that does not depend on the row."""

    label: str
    value: Value

    def evaluate(self, table: Table) -> Value:
        return self.value


@dataclass(frozen=True, eq=False)
class Column:
    """A column of the data. Dates, and durations, which are not `since_1970`, count days if `in_days`, else seconds."""

    label: str
    name: str
    in_days: bool | None = None
    since_1970: bool = True

    def evaluate(self, table: Table) -> Value:
        value = table.column(self.name)
        if self.in_days is None and not isinstance(value, Dates):
            return value
        then = _TIMES[None if self.in_days is None else self.since_1970]
        now = _TIMES[value.since_1970 if isinstance(value, Dates) else None]
        if then != now and not is_missing(value).all():
            way = "pd.to_datetime" if self.since_1970 else "pd.to_timedelta"
            raise DataError(
                f"{self.label} held {then} in the fit, but here it holds {now}. Convert it"
                + ("." if self.in_days is None else f", as with {way}.")
            )
        return replace(value, in_days=bool(self.in_days)) if isinstance(value, Dates) else value


@dataclass(frozen=True, eq=False)
class Apply:
    """One of the `KERNELS` applied to operands."""

    label: str
    function: str
    operands: tuple["Expression", ...]
    options: Mapping[str, Any] = field(default_factory=dict)

    def evaluate(self, table: Table) -> Value:
        return _evaluate(self, table)

    def value_from(self, values: list[Value], table: Table) -> Value:
        operands = [Operand(value, operand.label) for operand, value in zip(self.operands, values, strict=True)]
        return KERNELS[self.function](self.label, *operands, **self.options)


@dataclass(frozen=True, eq=False)
class CallerFunction:
    """A function of the caller's, applied to numpy arrays. The last operands go by their `keywords`."""

    label: str
    name: str
    function: Callable[..., Any]
    operands: tuple["Expression", ...]
    keywords: tuple[str, ...]
    row_wise: bool = True

    @property
    def remedy(self) -> str:
        """How to make it row-wise."""
        return f"pass {self.name} what it needs to know, as in {self.name}(x, mean(x))"

    def evaluate(self, table: Table) -> Value:
        return _evaluate(self, table)

    def value_from(self, values: list[Value], table: Table) -> Value:
        return self.call(self.arguments_from(values), len(table))

    def arguments(self, table: Table) -> list[Any]:
        return self.arguments_from([operand.evaluate(table) for operand in self.operands])

    def arguments_from(self, values: list[Value]) -> list[Any]:
        return list(map(_to_python, self.operands, values))

    def call(self, arguments: list[Any], rows: int | None) -> Value:
        positional = len(arguments) - len(self.keywords)
        # Copies, so that a function that works in place changes nobody's data.
        arguments = [argument.copy() if isinstance(argument, np.ndarray) else argument for argument in arguments]
        named = dict(zip(self.keywords, arguments[positional:], strict=True))
        try:
            result = self.function(*arguments[:positional], **named)
        except Exception as error:
            raise FormulaError(
                f"{self.label} failed with {type(error).__name__}: {error}. It is given numpy arrays."
            ) from error
        value = read_object(result, self.label)
        if rows is not None and len(value) != rows:
            raise FormulaError(
                f"{self.label} returned {len(value)} values for {rows} rows. It must return one for each row."
            )
        return value


Expression: TypeAlias = Constant | Column | Apply | CallerFunction


def _to_python(operand: Expression, value: Value) -> Any:
    if isinstance(value, Matrix):
        return value.columns.T
    if has_labels(value):
        array: Any = value.labels()
    elif is_logical(value) and not is_missing(value).any():
        array = value.codes > 0
    else:
        array = numbers(value, operand.label)
    if not isinstance(operand, Constant) or len(array) != 1:
        return array
    scalar = array.tolist()[0]
    return int(scalar) if isinstance(scalar, float) and scalar.is_integer() else scalar


def fold(
    root: Expression, leaf: Callable[[Expression], T | None], branch: Callable[[Apply | CallerFunction, list[T]], T]
) -> T:
    """Reduce a tree of any depth from its leaves up, without recursion.

    A node's result is that of `leaf`, or where that is None, `branch` of the node and its operands' results.
    """
    results: list[T] = []
    pending: list[tuple[Any, bool]] = [(root, False)]
    while pending:
        node, has_operands = pending.pop()
        if has_operands:
            first = len(results) - len(node.operands)
            results[first:] = [branch(node, results[first:])]
        elif (result := leaf(node)) is not None:
            results.append(result)
        else:
            pending.append((node, True))
            pending += [(operand, False) for operand in reversed(node.operands)]
    return results[0]


def _evaluate(root: Expression, table: Table) -> Value:
    def known(node: Expression) -> Value | None:
        return node.evaluate(table) if isinstance(node, (Column, Constant)) else table.computed.get(node)

    return fold(root, known, lambda node, values: node.value_from(values, table))


def computed(expression: Expression, table: Table) -> Value:
    """Evaluate, and keep the value with the table."""
    if expression not in table.computed:
        table.computed[expression] = expression.evaluate(table)
    return table.computed[expression]


def walk(*expressions: Expression) -> Iterator[Expression]:
    """Every node of some expressions."""
    pending = list(expressions)
    while pending:
        yield (node := pending.pop())
        if isinstance(node, Apply | CallerFunction):
            pending += node.operands


def columns_of(*expressions: Expression) -> list[str]:
    """The names of the columns that some expressions read."""
    return list(dict.fromkeys(node.name for node in walk(*expressions) if isinstance(node, Column)))[::-1]


def tried(call: CallerFunction, source: Source) -> CallerFunction:
    """The call, not `row_wise` if a row's value depends on the other rows, as that of x − mean(x) does."""
    by_row = [not isinstance(operand, Constant) for operand in call.operands]

    def of_rows(arguments: list[Any], rows: Any) -> list[Any]:
        return [argument[rows] if varies else argument for argument, varies in zip(arguments, by_row, strict=True)]

    def trial(table: Table) -> tuple[int, list[tuple[list[Any], Any]], ColumnType | None]:
        if not (count := len(table)):
            return 0, [], None
        arguments = call.arguments(table)
        value = call.call(arguments, count)
        whole = _entries(value)
        ends = np.array([0, count - 1])
        parts = [np.arange(count // 2, count)[:_TRIAL_ROWS], np.arange(count)[::-3][:_TRIAL_ROWS], ends[:1], ends[1:]]
        failures = sum(not _agrees(call, of_rows(arguments, rows), whole[rows]) for rows in parts)
        return failures, [(of_rows(arguments, ends), whole[ends])], ColumnType.found_in(call.label, value)

    failures, samples, column_type = source.reduce(trial, columns_of(call))
    if not failures and len(samples) > 1:
        # Within a partition a column may be constant, which hides the dependence. So mix the partitions.
        columns = zip(*(arguments for arguments, _ in samples), strict=True)
        mixed = [np.concatenate(each) if varies else each[0] for each, varies in zip(columns, by_row, strict=True)]
        failures = not _agrees(call, mixed, np.concatenate([entries for _, entries in samples]))
    judged = replace(call, row_wise=not failures)
    if column_type and not isinstance(source, Table):
        # The function is never given the head, which has no rows from which its type could be seen.
        source.head.computed[judged] = column_type.blank
    return judged


def _entries(value: Value) -> Any:
    if isinstance(value, Factor):
        return value.labels()
    return value.columns.T if isinstance(value, Matrix) else numbers(value, "")


def _agrees(call: CallerFunction, arguments: list[Any], expected: Any) -> bool:
    try:
        found = _entries(call.call(arguments, len(expected)))
    except GlmliteError:
        return False
    if found.shape != expected.shape:
        return False
    if found.dtype == object or expected.dtype == object:
        return bool(((found == expected) | (pd.isna(found) & pd.isna(expected))).all())
    largest = np.nanmax(np.abs(expected), initial=0.0, where=np.isfinite(expected))
    return bool(
        np.allclose(found, expected, rtol=_RELATIVE_ROUNDING, atol=_ABSOLUTE_ROUNDING * largest, equal_nan=True)
    )


def require_row_wise(*expressions: Expression, use: str) -> None:
    """Refuse a function that would give other values on other rows."""
    for node in walk(*expressions):
        if isinstance(node, Apply) and node.function == "rank in order":
            raise DataError(
                f"The value of {node.label} in a row depends on the order of the rows, so it cannot be {use}. Compute "
                'it as a column beforehand, or rank with na.last = "keep" and the ties "average".'
            )
        if isinstance(node, CallerFunction) and not node.row_wise:
            raise DataError(
                f"The value of {node.label} in a row depends on the other rows, so it cannot be {use}. Compute it as a "
                f"column beforehand, or {node.remedy}."
            )
