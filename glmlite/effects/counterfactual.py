"""A model's average prediction over groups of its own rows: as they are, with a column changed, or its slope in one."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from itertools import compress
from typing import Any, TypeAlias

import numpy as np

from glmlite.arguments import listed_names
from glmlite.arrays import Bools, Floats, Ints
from glmlite.data.table import Table
from glmlite.data.values import Value, is_missing, numbers
from glmlite.effects.columns import Change, ColumnSummary, column_name, levels_of
from glmlite.effects.delta import Key, Mean
from glmlite.effects.nested_factors import occurring_cells, positions_among
from glmlite.engine.rows import First
from glmlite.errors import DataError, LimitError, listing, plural, warn
from glmlite.fitting.fitted import Fitted
from glmlite.fitting.predictions.predictor import Predicted, Predictor
from glmlite.formula.binding import Binding
from glmlite.formula.complete_cases import Selection
from glmlite.formula.expression import Expression, columns_of, computed
from glmlite.formula.sample import Sample
from glmlite.formula.slopes import slopes_of

# Each group takes a prediction of its own, with its gradient.
_MOST_GROUPS = 10_000

Averages: TypeAlias = dict[str, dict[Key, list[Mean]]]
"""Mean predictions by target, group and change. A target is the alternative whose attribute changes, if any."""


@dataclass(frozen=True, eq=False)
class Groups:
    """The combinations of some columns' levels that occur. Without columns, all the rows are one group."""

    summaries: tuple[ColumnSummary, ...] = ()
    cells: Ints = field(default_factory=lambda: np.empty((1, 0), dtype=np.intp))
    """Each group's position among each column's levels."""

    @classmethod
    def of(cls, fitted: Fitted, by: str | Sequence[str] | None) -> "Groups":
        head = fitted.frame.source.head
        names = dict.fromkeys(name if name in head else column_name(fitted, name) for name in listed_names(by, "by"))
        if not names:
            return cls()
        binding = Binding(Sample(fitted.frame.source), {})
        columns = (binding.column(name, name) for name in names)
        summaries = tuple(ColumnSummary(column, levels_of(fitted, column).occurring()) for column in columns)
        if not len(cells := occurring_cells(fitted, summaries)):
            raise DataError(f"by={listing(names)} is missing in every row of the fit. Group by another column.")
        if len(cells) > _MOST_GROUPS:
            raise LimitError(
                f"by= makes {len(cells):,} groups, and the limit is {_MOST_GROUPS:,}. "
                "Group by a factor, or bin the numbers first."
            )
        return cls(summaries, cells)

    @property
    def names(self) -> list[str]:
        return [summary.column.name for summary in self.summaries]

    @property
    def keys(self) -> list[Key]:
        levels = [summary.categories for summary in self.summaries]
        return [tuple(own[code] for own, code in zip(levels, cell, strict=True)) for cell in self.cells]

    def split(self, table: Table, rows: Ints) -> list[Ints]:
        """The rows of each group, in the order of `keys`. A row with a missing value is in none."""
        if not self.summaries:
            return [rows]
        codes = np.array([summary.codes(table)[rows] for summary in self.summaries])
        groups = positions_among(self.cells, codes.T)
        order = np.argsort(groups, kind="stable")
        return np.split(rows[order], groups[order].searchsorted(np.arange(len(self.cells))))[1:]


def changed_table(table: Table, name: str, value: Value) -> Table:
    """A table with one column replaced. What was computed from it is forgotten."""
    changed = table.extended()
    changed.extras[name] = value
    changed.computed = {
        key: old
        for key, old in changed.computed.items()
        if not isinstance(key, Expression) or name not in columns_of(key)
    }
    return changed


def predicted_means(fitted: Fitted, scale: str, groups: Groups) -> list[Mean]:
    """Each group's average, with nothing changed."""
    predictor, freq_weights = fitted.predictor(scale), fitted.frame.schema.roles.freq_weights
    sums: Any = fitted.frame.over_tables(
        lambda table, rows: _group_sums(predictor, table, groups.split(table, rows), freq_weights), groups.names
    )
    return [Mean.of(fitted, each) for each in sums]


def averages(fitted: Fitted, scale: str, name: str, changes: Sequence[Change], groups: Groups) -> Averages:
    """The averages under each of some changes to a column."""
    predictor, freq_weights = fitted.predictor(scale), fitted.frame.schema.roles.freq_weights

    def sums(table: Table, rows: Ints) -> tuple[Any, ...]:
        targets, members = _targets(predictor, table, rows, name), groups.split(table, rows)

        def under(change: Change, where: Bools) -> tuple[Predicted | None, ...]:
            changed = changed_table(table, name, change(table.column(name), where))
            _require_defined(predictor, changed, rows)
            return _group_sums(predictor, changed, members, freq_weights)

        return First(tuple(targets)), tuple(tuple(under(each, where) for each in changes) for where in targets.values())

    targets, predicted = fitted.frame.over_tables(sums, groups.names)
    return _as_averages(fitted, groups, targets.value, predicted)


def average_slopes(
    fitted: Fitted, scale: str, summary: ColumnSummary, groups: Groups, *, in_log: bool = False
) -> Averages:
    """The mean slope in a column, or in its logarithm. Steps are left out, with a warning."""
    predictor, freq_weights = fitted.predictor(scale), fitted.frame.schema.roles.freq_weights
    column = summary.column
    inputs = list(dict.fromkeys(each for each in predictor.inputs if column.name in columns_of(each)))
    span = summary.high - summary.low or abs(summary.high) or 1.0

    def slopes_in(table: Table) -> dict[Expression, Floats]:
        slopes = {each: own for each in inputs if (own := slopes_of(each, table, column, span)) is not None}
        if not in_log:
            return slopes
        # One per cent of zero is no change, however steep the term is there.
        x = numbers(computed(column, table), column.label)
        return {each: np.where(np.abs(x) > 0, x * own, 0.0) for each, own in slopes.items()}

    def sums(table: Table, rows: Ints) -> tuple[Any, ...]:
        targets, members = _targets(predictor, table, rows, column.name), groups.split(table, rows)
        slopes, used = slopes_in(table), np.concatenate(members)
        in_use = [slopes[each][:, used] if each in slopes else np.zeros((1, 0)) for each in inputs]
        not_finite = np.array([np.count_nonzero(~np.isfinite(own).all(axis=0)) for own in in_use])
        has_slope = np.array([each in slopes and slopes[each][:, rows].any() for each in inputs], dtype=int)

        def of_groups(where: Bools) -> tuple[Predicted | None, ...]:
            own = {each: np.where(where, slope, 0.0) for each, slope in slopes.items()}
            return tuple(
                predictor.slope_sums(table, rows, freq_weights, own) if len(rows) else None for rows in members
            )

        by_target = tuple((of_groups(where),) for where in targets.values())
        return First(tuple(targets)), by_target, not_finite, has_slope

    targets, predicted, not_finite, has_slope = fitted.frame.over_tables(sums, groups.names)
    if not_finite.any():
        raise DataError(
            f"{inputs[not_finite.argmax()].label} has no finite slope in {plural(int(not_finite.max()), 'row')}, so "
            "there is no average. Use gl.avg_comparisons, or refit with the term as a column of the data."
        )
    if steps := list(compress(inputs, has_slope == 0)):
        warn(
            f"{steps[0].label} changes with {column.name} in steps, which have no slope. "
            "Use gl.avg_comparisons to include them."
        )
    return _as_averages(fitted, groups, targets.value, predicted)


def _targets(predictor: Predictor, table: Table, rows: Ints, name: str) -> dict[str, Bools]:
    """The rows in which a column is changed: each alternative's in turn for an attribute, and otherwise all."""
    return predictor.targets(table, rows, name) or {"": np.ones(len(table), dtype=bool)}


def _as_averages(
    fitted: Fitted, groups: Groups, targets: Sequence[str], sums: Sequence[Sequence[Sequence[Predicted]]]
) -> Averages:
    """From sums by target, change and group."""
    return {
        target: {
            key: [Mean.of(fitted, each) for each in own] for key, *own in zip(groups.keys, *by_change, strict=True)
        }
        for target, by_change in zip(targets, sums, strict=True)
    }


def _group_sums(
    predictor: Predictor, table: Table, members: Sequence[Ints], freq_weights: Expression | None
) -> tuple[Predicted | None, ...]:
    """A predictor's sums over the rows of each group; None for a group without rows."""
    return tuple(predictor.sums(table, rows, freq_weights) if len(rows) else None for rows in members)


def _require_defined(predictor: Predictor, table: Table, rows: Ints) -> None:
    """Refuse rows that a change has made undefined."""
    if Selection(predictor.inputs).rows(table) is not None:
        for expression in predictor.inputs:
            if lost := np.count_nonzero(is_missing(computed(expression, table))[rows]):
                raise DataError(
                    f"{expression.label} is undefined in {lost:,} rows once the variable is changed. Use "
                    "gl.avg_predictions, or predict on rows of your own."
                )
