"""A model's average prediction over its own rows, as they are or with one column changed."""

from collections.abc import Sequence
from typing import Any, TypeAlias

import numpy as np

from glmlite.arrays import Bools, Ints
from glmlite.design.merge import First
from glmlite.errors import DataError
from glmlite.formula.expression import Expression, columns_of, computed
from glmlite.formula.selection import Selection
from glmlite.formula.table import Table
from glmlite.formula.values import Value, is_missing
from glmlite.inference.columns import Change
from glmlite.inference.estimate_tables import Key
from glmlite.inference.groups import Groups
from glmlite.inference.means import Mean
from glmlite.models.predictor import Predicted, Predictor
from glmlite.models.result import Result

Averages: TypeAlias = dict[str, dict[Key, list[Mean]]]
"""For each set of rows that can be changed, each group, and each change: the mean prediction."""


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


def predicted_means(model: Result, scale: str, groups: Groups) -> list[Mean]:
    """Each group's average, with nothing changed."""
    predictor, counts = model.predictor(scale), model.observations.learned.roles.counts
    sums: Any = model.observations.over_tables(
        lambda table, rows: _group_sums(predictor, table, groups.split(table, rows), counts), groups.names
    )
    return [Mean.of(model, each) for each in sums]


def averages(model: Result, scale: str, name: str, changes: Sequence[Change], groups: Groups) -> Averages:
    """The averages under each of some changes to a column."""
    predictor, counts = model.predictor(scale), model.observations.learned.roles.counts

    def sums(table: Table, rows: Ints) -> tuple[Any, ...]:
        targets, members = targets_of(predictor, table, rows, name), groups.split(table, rows)

        def under(change: Change, where: Bools) -> tuple[Predicted | None, ...]:
            changed = changed_table(table, name, change(table.column(name), where))
            _require_defined(predictor, changed, rows)
            return _group_sums(predictor, changed, members, counts)

        return First(tuple(targets)), tuple(tuple(under(each, where) for each in changes) for where in targets.values())

    targets, predicted = model.observations.over_tables(sums, groups.names)
    return as_averages(model, groups, targets.value, predicted)


def targets_of(predictor: Predictor, table: Table, rows: Ints, name: str) -> dict[str, Bools]:
    """The sets of rows in which a column is changed in turn. Unless it is an alternative's attribute, that is all."""
    return predictor.targets(table, rows, name) or {"": np.ones(len(table), dtype=bool)}


def as_averages(
    model: Result, groups: Groups, targets: Sequence[str], sums: Sequence[Sequence[Sequence[Predicted]]]
) -> Averages:
    """From sums by target, change and group."""
    return {
        target: {key: [Mean.of(model, each) for each in own] for key, *own in zip(groups.keys, *by_change, strict=True)}
        for target, by_change in zip(targets, sums, strict=True)
    }


def _group_sums(
    predictor: Predictor, table: Table, members: Sequence[Ints], counts: Expression | None
) -> tuple[Predicted | None, ...]:
    """A predictor's sums over the rows of each group; None for a group without rows."""
    return tuple(predictor.sums(table, rows, counts) if len(rows) else None for rows in members)


def _require_defined(predictor: Predictor, table: Table, rows: Ints) -> None:
    """Refuse rows that a change has made undefined."""
    if Selection(predictor.inputs).rows(table) is not None:
        for expression in predictor.inputs:
            if lost := np.count_nonzero(is_missing(computed(expression, table))[rows]):
                raise DataError(
                    f"{expression.label} is undefined in {lost:,} rows once the variable is changed. Use "
                    "gl.avg_predictions, or predict on rows of your own."
                )
