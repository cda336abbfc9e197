"""The data's columns that a model uses: their names, what they hold, and how to give them other values."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any, TypeAlias

import numpy as np

from glmlite.arrays import Bools, Ints
from glmlite.data.levels import Levels
from glmlite.data.table import Argument, Table
from glmlite.data.values import DAY, Dates, Factor, Value, as_factor, numbers
from glmlite.engine.rows import Extent
from glmlite.errors import FormulaError, GlmliteError, listing, suggestion
from glmlite.fitting.fitted import Fitted
from glmlite.formula.expression import Apply, Column, Expression, columns_of, computed, require_row_wise, walk
from glmlite.formula.specification import Variable

Change: TypeAlias = Callable[[Value, Bools], Value]
"""Given a column and which rows to change, the changed column."""

# The kernels that make a factor of their operand.
_MAKE_FACTORS = ("factor", "relabel", "learned levels", "as text")
_MICROSECONDS_PER_SECOND = 1_000_000


@dataclass(frozen=True, eq=False)
class ColumnSummary:
    """What a column holds in the rows of a fit: `levels` if the model treats it as a factor, else numbers."""

    column: Column
    levels: tuple[str, ...] | None
    mean: float = np.nan
    low: float = np.nan
    high: float = np.nan
    has_two_values: bool = False

    @property
    def seconds_per_unit(self) -> float:
        """For dates and durations, which a model counts in days or in seconds."""
        return DAY if self.column.in_days else 1.0

    @property
    def categories(self) -> tuple[Any, ...]:
        """A factor's levels, or the values of a number that has just two."""
        return self.levels or ((self.low, self.high) if self.has_two_values else ())

    def codes(self, table: Table) -> Ints:
        """Each row's position among the `categories`, or −1."""
        value = computed(self.column, table)
        if self.levels is not None:
            return as_factor(value, self.column.label).recoded(self.levels).codes
        values = numbers(value, self.column.label)
        return np.select([values == self.low, values == self.high], [0, 1], -1)

    def holding(self, values: Sequence[Any], like: Value) -> Value:
        """A column of levels or numbers, of the same type as another."""
        if isinstance(like, Factor):
            codes = {level: code for code, level in enumerate(dict.fromkeys([*like.levels, *map(str, values)]))}
            return replace(like, codes=np.array([codes[str(value)] for value in values]), levels=tuple(codes))
        if not isinstance(like, Dates):
            return np.array(list(map(float, values)))
        seconds = np.array(list(map(self._seconds, values)))
        return replace(like, seconds=seconds, wall_seconds=seconds)

    def _seconds(self, value: Any) -> float:
        if isinstance(value, str) and self.column.since_1970:
            return float(np.datetime64(value, "us").astype(float) / _MICROSECONDS_PER_SECOND)
        return float(value) * self.seconds_per_unit

    def set_to(self, value: str | float) -> Change:
        """The change that gives rows a level, or a number."""

        def change(old: Value, where: Bools) -> Value:
            new: Any = self.holding([value], old)
            if isinstance(old, Factor):
                return replace(old, codes=np.where(where, new.codes, old.codes), levels=new.levels)
            if isinstance(old, Dates):
                seconds, wall_seconds = (np.where(where, new.seconds, own) for own in (old.seconds, old.wall_seconds))
                return replace(old, seconds=seconds, wall_seconds=wall_seconds)
            return np.where(where, new, numbers(old, self.column.label))

        return change

    def shift_by(self, amount: float) -> Change:
        """The change that adds to rows, in the units in which the model counts the column."""
        seconds = amount * self.seconds_per_unit

        def change(old: Value, where: Bools) -> Value:
            if isinstance(old, Dates):
                shift = seconds * where
                return replace(old, seconds=old.seconds + shift, wall_seconds=old.wall_seconds + shift)
            return numbers(old, self.column.label) + amount * where

        return change


def require_formula(fitted: Fitted) -> None:
    """Refuse a fit to a matrix, in which nothing says which columns change together."""
    if fitted.description.matrix_names is not None:
        raise GlmliteError("This needs a model fitted with a formula, not with a matrix. Use gl.fit.")


def input_columns(fitted: Fitted) -> dict[str, Column]:
    """The data's columns that a prediction reads, by name."""
    inputs = fitted.predictor("response").inputs
    found = {node.name: node for node in walk(*inputs) if isinstance(node, Column)}
    return {name: found[name] for name in columns_of(*inputs) if not isinstance(name, Argument)}


def columns_in_terms(fitted: Fitted) -> list[str]:
    """Those of `input_columns` that are in a term, and not only in an offset."""
    in_terms = columns_of(*(each.expression for part in fitted.description.parts for each in part.variables))
    return [name for name in input_columns(fitted) if name in in_terms]


def _variables(fitted: Fitted) -> dict[Variable, list[str]]:
    """The formula's variables, with the columns that each reads."""
    return {each: list(columns_of(each.expression)) for part in fitted.description.parts for each in part.variables}


def column_name(fitted: Fitted, name: str) -> str:
    """The column behind a name as the formula writes it, such as ``factor(race)``; any other name as it is."""
    for variable, used in _variables(fitted).items():
        if variable.label != name or len(used) != 1:
            continue
        if not isinstance(variable.expression, Column):
            # cut(age, 3) has levels of its own, and log(dose) units of its own.
            levels = summary_of(fitted, used[0]).levels
            if not levels or len(levels) != len(variable.levels or ()):
                raise FormulaError(
                    f"{name} is computed from {used[0]!r}. Name that column, or add {name} to the data as a column "
                    "of its own and refit."
                )
        return used[0]
    return name


def summary_of(fitted: Fitted, name: str) -> ColumnSummary:
    """Summarise one of the model's columns, named as in the data or as the formula writes it."""
    columns = input_columns(fitted)
    if name not in columns:
        name = column_name(fitted, name)
    if name not in columns and any(sign in str(name) for sign in "~|:*+"):
        raise FormulaError(f"{name!r} is not a column. Give several as a list, and those to group by in by=.")
    if name not in columns:
        raise FormulaError(
            f"{name!r} is not a column that the model uses.{suggestion(str(name), columns)} It uses "
            f"{listing(columns, 12) or 'none by name'}."
        )
    column = columns[name]
    inputs = fitted.predictor("response").inputs
    require_row_wise(*(each for each in inputs if name in columns_of(each)), use="recomputed for other values")
    if _is_factor(fitted, name, inputs):
        return ColumnSummary(column, _levels_in_models_order(fitted, column))
    return _summary_of_numbers(fitted, column)


def levels_of(fitted: Fitted, column: Expression) -> Levels:
    """A column's levels in the rows of a fit."""
    return fitted.frame.over_tables(
        lambda table, rows: Levels.of(column.label, as_factor(computed(column, table), column.label), rows),
        columns_of(column),
    )


def _is_factor(fitted: Fitted, name: str, inputs: Sequence[Expression]) -> bool:
    """Whether a column is a factor in the data, or the formula makes it one."""
    return isinstance(fitted.frame.source.head.column(name), Factor) or any(
        isinstance(node, Apply)
        and node.function in _MAKE_FACTORS
        and any(isinstance(operand, Column) and operand.name == name for operand in node.operands)
        for node in walk(*inputs)
    )


def _levels_in_models_order(fitted: Fitted, column: Column) -> tuple[str, ...]:
    levels = levels_of(fitted, column).occurring()
    for variable, used in _variables(fitted).items():
        if used == [column.name] and variable.levels and set(variable.levels) == set(levels):
            return variable.levels
    return levels


def _summary_of_numbers(fitted: Fitted, column: Column) -> ColumnSummary:
    freq_weights = fitted.frame.schema.roles.freq_weights

    def moments(table: Table, rows: Ints) -> tuple[Any, ...]:
        values = numbers(computed(column, table), column.name)[rows]
        repeats = numbers(computed(freq_weights, table), "")[rows] if freq_weights else np.ones(len(rows))
        known = ~np.isnan(values)
        values, repeats = values[known], repeats[known]
        # Three distinct values are enough to show that there are more than two.
        return repeats.sum(), repeats @ values, Extent.of(values), np.unique(values)[:3].tolist()

    count, total, extent, distinct = fitted.frame.over_tables(moments)
    return ColumnSummary(column, None, float(total / count), extent.low, extent.high, len(set(distinct)) == 2)
