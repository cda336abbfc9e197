"""The data's columns that a model uses: their names, what they hold, and how to give them other values."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Protocol, TypeAlias, TypeVar

import numpy as np

from glmlite.arrays import Bools, Ints
from glmlite.data.levels import Levels
from glmlite.data.table import Argument, Source, Table
from glmlite.data.values import (
    DAY,
    LOGICAL_LEVELS,
    Dates,
    Factor,
    Kind,
    Value,
    as_factor,
    is_logical,
    is_number_label,
    numbers,
    taken,
    truth,
)
from glmlite.engine.rows import Extent
from glmlite.errors import FormulaError, GlmliteError, listing, suggestion
from glmlite.fitting.fitted import Fitted, has
from glmlite.fitting.frames.clusters import cluster_ids, first_split
from glmlite.fitting.random_effects import HasRandomEffects
from glmlite.formula.expression import Apply, Column, Expression, columns_of, computed, require_row_wise, walk
from glmlite.formula.specification import Variable

T = TypeVar("T")

Change: TypeAlias = Callable[[Value, Bools], Value]
"""Given a column and which rows to change, the changed column."""

# The kernels that make a factor of their operand.
_MAKE_FACTORS = ("factor", "relabel", "learned levels", "as text")
_MICROSECONDS_PER_SECOND = 1_000_000
_NO_ROWS = np.empty(0, dtype=np.intp)


class Tables(Protocol):
    """Some rows, in one table or in many: those of a fit, or those to average over."""

    def over_tables(self, statistic: Callable[[Table, Ints], T], also: Sequence[str] = ()) -> T:
        """Merge a statistic of each table and its rows. It may read the columns `also`."""


@dataclass(frozen=True, eq=False)
class _AllRows:
    source: Source

    def over_tables(self, statistic: Callable[[Table, Ints], T], also: Sequence[str] = ()) -> T:
        return self.source.reduce(lambda table: statistic(table, np.arange(len(table))), also)


@dataclass(frozen=True, eq=False)
class ColumnSummary:
    """What a column holds in the rows of a fit: `levels` if the model treats it as a factor, else numbers."""

    column: Column
    levels: tuple[str, ...] | None
    mean: float = np.nan
    low: float = np.nan
    high: float = np.nan
    has_two_values: bool = False
    like: Value = field(default_factory=lambda: np.empty(0))
    """A column of its type, without rows."""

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
            if isinstance(old, Factor) != isinstance(self.like, Factor):
                # Other data may have logicals where the fit had zeros and ones, or numbers for labels.
                old = self._in_own_type(old)
            new: Any = self.holding([value], old)
            if isinstance(old, Factor):
                return replace(old, codes=np.where(where, new.codes, old.codes), levels=new.levels)
            if isinstance(old, Dates):
                seconds, wall_seconds = (np.where(where, new.seconds, own) for own in (old.seconds, old.wall_seconds))
                return replace(old, seconds=seconds, wall_seconds=wall_seconds)
            return np.where(where, new, numbers(old, self.column.label))

        return change

    def _in_own_type(self, value: Value) -> Value:
        label = self.column.label
        if not self.levels:
            return numbers(value, label)
        return truth(value, label) if self.levels == LOGICAL_LEVELS else as_factor(value, label).recoded(self.levels)

    def shift_by(self, amount: float) -> Change:
        """The change that adds to rows, in the units in which the model counts the column."""
        seconds = amount * self.seconds_per_unit

        def change(old: Value, where: Bools) -> Value:
            if isinstance(old, Dates):
                shift = seconds * where
                return replace(old, seconds=old.seconds + shift, wall_seconds=old.wall_seconds + shift)
            return numbers(old, self.column.label) + amount * where

        return change


def changed_table(table: Table, name: str, value: Value) -> Table:
    """A table with one column replaced. What was computed from it is forgotten, but rows stay in their groups."""
    changed = table.extended()
    changed.extras[name] = value
    changed.computed = {
        key: old
        for key, old in changed.computed.items()
        if not isinstance(key, Expression) or name not in columns_of(key) or is_groups(key)
    }
    return changed


def require_formula(fitted: Fitted) -> None:
    """Refuse a fit to a matrix, in which nothing says which columns change together."""
    if fitted.description.matrix_names is not None:
        raise GlmliteError("This needs a model fitted with a formula, not with a matrix. Use gl.fit.")


def is_groups(expression: Expression) -> bool:
    """Whether it gives the groups of a random effect."""
    return isinstance(expression, Apply) and expression.function == "groups"


def changeable_inputs(fitted: Fitted) -> list[Expression]:
    """What a prediction evaluates, but for the groups of random effects."""
    return [each for each in fitted.predictor("response").inputs if not is_groups(each)]


def input_columns(fitted: Fitted) -> dict[str, Column]:
    """The data's columns that a prediction reads and an effect can change, by name."""
    inputs = changeable_inputs(fitted)
    found = {node.name: node for node in walk(*inputs) if isinstance(node, Column)}
    # A random slope does not move a column from its place among the fixed effects.
    fixed = (each for part in fitted.description.parts if part.random for each in replace(part, random=()).inputs)
    return {name: found[name] for name in (*columns_of(*fixed), *columns_of(*inputs)) if not isinstance(name, Argument)}


def columns_in_terms(fitted: Fitted) -> list[str]:
    """Those of `input_columns` that are in a term, and not only in an offset."""
    in_terms = columns_of(*(each.expression for each in _variables(fitted)))
    return [name for name in input_columns(fitted) if name in in_terms]


def _variables(fitted: Fitted) -> dict[Variable, list[str]]:
    """The formula's variables, with the columns that each reads."""
    return {each: columns_of(each.expression) for part in fitted.description.parts for each in part.all_variables}


def column_name(fitted: Fitted, name: str, source: Source | None = None) -> str:
    """The column behind a name as the formula writes it, such as ``factor(race)``; any other name as it is."""
    for variable, used in _variables(fitted).items():
        if variable.label != name or len(used) != 1:
            continue
        if not isinstance(variable.expression, Column):
            # cut(age, 3) has levels of its own, and log(dose) units of its own.
            levels = summary_of(fitted, used[0], source, to_be_set=True).levels
            if not levels or len(levels) != len(variable.levels or ()):
                raise FormulaError(
                    f"{name} is computed from {used[0]!r}. Name that column, or add {name} to the data as a column "
                    "of its own and refit."
                )
        return used[0]
    return name


def summary_of(fitted: Fitted, name: str, source: Source | None = None, *, to_be_set: bool = False) -> ColumnSummary:
    """Summarise one of the model's columns, named as in the data or as the formula writes it.

    With a `source`, that and the formula stand in for the rows of the fit. It may lack a column that is `to_be_set`.
    """
    columns = input_columns(fitted)
    if name not in columns:
        name = column_name(fitted, name, source)
    if name not in columns and any(sign in str(name) for sign in "~|:*+"):
        raise FormulaError(f"{name!r} is not a column. Give several as a list, and those to group by in by=.")
    if name not in columns:
        raise FormulaError(
            f"{name!r} is not a column that the model uses.{suggestion(str(name), columns)} It uses "
            f"{listing(columns, 12) or 'none by name'}.{_of_random_terms(fitted)}"
        )
    column = columns[name]
    inputs = changeable_inputs(fitted)
    require_row_wise(*(each for each in inputs if name in columns_of(each)), use="recomputed for other values")
    if source is not None:
        return _summary_without_fit(fitted, column, source, to_be_set)
    frame = fitted.frame
    like = taken(frame.source.head.column(name), _NO_ROWS)
    if isinstance(like, Factor) or is_made_factor(name, inputs):
        levels = levels_of(frame, column).occurring()
        known = (own for own in _models_levels(fitted, name).values() if set(own) == set(levels))
        return ColumnSummary(column, next(known, levels), like=like)
    return _summary_of_numbers(frame, column, frame.schema.roles.freq_weights, like)


def is_between_sets(fitted: Fitted, name: str) -> bool:
    """Whether no set has two values of a column, in a model that does not estimate the sets' baselines."""
    if fitted.has_baseline or not (sets := fitted.sets):
        return False
    frame = fitted.frame.in_memory("A comparison within sets")
    ids, values = (
        cluster_ids(computed(own, frame.source), name)[frame.positions] for own in (sets, Column(name, name))
    )
    return first_split(ids, values) is None


def require_within_sets(fitted: Fitted, name: str) -> None:
    """Refuse to compare the values of such a column."""
    if is_between_sets(fitted, name):
        raise GlmliteError(
            f"{name} is the same throughout each set, so its effect is part of the sets' baselines, which are not "
            "estimated. Name it in by=, for the effect of another column at each of its values."
        )


def _of_random_terms(fitted: Fitted) -> str:
    """Why a column that a mixed model's formula has may not count."""
    if not (has(fitted, HasRandomEffects) or any(part.random for part in fitted.description.parts)):
        return ""
    return (
        " The groups of random effects cannot be set or varied: see model.random_effects, or name them in by= of "
        "gl.avg_predictions. At effects of zero, a variable with only a random slope has no effect."
    )


def levels_of(tables: Tables, column: Expression) -> Levels:
    """A column's levels in some rows."""
    return tables.over_tables(
        lambda table, rows: Levels.of(column.label, as_factor(computed(column, table), column.label), rows),
        columns_of(column),
    )


def is_made_factor(name: str, inputs: Sequence[Expression]) -> bool:
    """Whether the formula makes a factor of a column."""
    return any(
        isinstance(node, Apply)
        and node.function in _MAKE_FACTORS
        and any(isinstance(operand, Column) and operand.name == name for operand in node.operands)
        for node in walk(*inputs)
    )


def _models_levels(fitted: Fitted, name: str) -> dict[Expression, tuple[str, ...]]:
    """The levels of each factor in the formula that reads this column alone."""
    return {each.expression: each.levels for each, used in _variables(fitted).items() if used == [name] and each.levels}


def _summary_without_fit(fitted: Fitted, column: Column, source: Source, to_be_set: bool) -> ColumnSummary:
    """The formula has the levels of most factors. Whatever else is needed comes from other rows."""
    name, rows = column.name, _AllRows(source)
    factors = _models_levels(fitted, name)
    levels = next((own for expression, own in factors.items() if _keeps_labels(expression)), None)
    is_given = name in source.head or not to_be_set
    like = taken(source.head.column(name), _NO_ROWS) if is_given else np.empty(0)
    if column.in_days is not None:
        like = Dates(np.empty(0), np.empty(0), column.since_1970, column.in_days)
    if levels and column.in_days is None:
        is_number = not isinstance(like, Factor) and all(map(is_number_label, levels))
        kind: Kind = "logical" if levels == LOGICAL_LEVELS else "given"
        return ColumnSummary(column, levels, like=like if is_number else Factor(_NO_ROWS, levels, kind))
    if levels or not is_given:
        return ColumnSummary(column, levels, like=like)
    # The fit's mean of the column, if it is a term as it stands.
    means = [each.centre[0] for each in _variables(fitted) if each.label == column.label]
    if (isinstance(like, Factor) and not means) or is_made_factor(name, changeable_inputs(fitted)):
        return ColumnSummary(
            column, LOGICAL_LEVELS if is_logical(like) else levels_of(rows, column).occurring(), like=like
        )
    summary = _summary_of_numbers(rows, column, None, np.empty(0) if isinstance(like, Factor) else like)
    # These rows may be the smokers alone, or may have just two of the fit's many values.
    is_indicator = set(summary.categories or {summary.low, summary.high}) <= {0, 1} and all(
        0 < own < 1 for own in means
    )
    if is_indicator and (summary.has_two_values or summary.low == summary.high):
        return replace(summary, low=0.0, high=1.0, has_two_values=True)
    return replace(summary, has_two_values=False)


def _keeps_labels(expression: Expression) -> bool:
    """Whether a factor's levels are its column's own labels."""
    while isinstance(expression, Apply) and expression.function in _MAKE_FACTORS:
        if expression.function == "relabel" and expression.options["levels"] != expression.options["labels"]:
            return False
        (expression,) = expression.operands
    return isinstance(expression, Column)


def _summary_of_numbers(tables: Tables, column: Column, freq_weights: Expression | None, like: Value) -> ColumnSummary:
    def moments(table: Table, rows: Ints) -> tuple[Any, ...]:
        values = numbers(computed(column, table), column.name)[rows]
        repeats = numbers(computed(freq_weights, table), "")[rows] if freq_weights else np.ones(len(rows))
        known = ~np.isnan(values)
        values, repeats = values[known], repeats[known]
        # Three distinct values are enough to show that there are more than two.
        return repeats.sum(), repeats @ values, Extent.of(values), np.unique(values)[:3].tolist()

    count, total, extent, distinct = tables.over_tables(moments, [column.name])
    return ColumnSummary(column, None, float(total / count), extent.low, extent.high, len(set(distinct)) == 2, like)
