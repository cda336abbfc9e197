"""A model's average prediction over its own rows, as they are or with one column changed."""

from collections.abc import Callable, Iterable, Sequence
from typing import Any, TypeAlias

import numpy as np

from glmlite.arrays import Bools, Ints
from glmlite.design.merge import First, merge_all
from glmlite.errors import DataError
from glmlite.formula.expression import Expression, computed
from glmlite.formula.selection import Selection
from glmlite.formula.table import Table
from glmlite.formula.values import is_missing
from glmlite.inference.changed_tables import changed_table
from glmlite.inference.columns import Change
from glmlite.inference.estimate_tables import Key
from glmlite.inference.groups import Groups
from glmlite.inference.means import Mean
from glmlite.models.predictor import Predicted, Predictor
from glmlite.models.result import Result

Averages: TypeAlias = dict[str, dict[Key, list[Mean]]]
"""For each set of rows that can be changed, each group that has rows, and each change: the mean prediction."""


def averages(model: Result, scale: str, name: str, changes: Sequence[Change], groups: Groups) -> Averages:
    """The averages under each of some changes to a column."""

    def tables(table: Table, rows: Ints, where: Bools) -> tuple[Iterable[Table], None]:
        return (changed_table(table, name, change(table.column(name), where)) for change in changes), None

    return averages_in(model, model.predictor(scale), name, tables, groups)[0]


def averages_in(
    model: Result,
    predictor: Predictor,
    name: str,
    tables: Callable[[Table, Ints, Bools], tuple[Iterable[Table], Any]],
    groups: Groups,
) -> tuple[Averages, Any]:
    """The averages in each of the changed `tables`, and the merged statistic that comes with these."""
    counts = model.observations.learned.roles.counts

    def checked_sums(table: Table, rows: Ints, members: Sequence[Ints]) -> tuple[Predicted | None, ...]:
        require_defined(predictor, table, rows)
        return group_sums(predictor, table, members, counts)

    def sums(table: Table, rows: Ints) -> tuple[Any, ...]:
        targets = predictor.targets(table, rows, name) or {"": np.ones(len(table), dtype=bool)}
        members = groups.split(table, rows)
        found, statistics = [], []
        for where in targets.values():
            changed, statistic = tables(table, rows, where)
            found.append(tuple(checked_sums(each, rows, members) for each in changed))
            statistics.append(statistic)
        return First(tuple(targets)), tuple(found), merge_all(statistics)

    targets, predicted, statistic = model.observations.over_tables(sums, groups.names)
    means = {
        target: {
            key: [Mean.of(model, each) for each in own]
            for key, *own in zip(groups.keys, *by_change, strict=True)
            if own[0]
        }
        for target, by_change in zip(targets.value, predicted, strict=True)
    }
    return means, statistic


def group_sums(
    predictor: Predictor, table: Table, members: Sequence[Ints], counts: Expression | None
) -> tuple[Predicted | None, ...]:
    """A predictor's sums over the rows of each group; None for a group without rows."""
    return tuple(predictor.sums(table, rows, counts) if len(rows) else None for rows in members)


def require_defined(predictor: Predictor, table: Table, rows: Ints) -> None:
    """Refuse rows that a change has made undefined."""
    if Selection(predictor.inputs).rows(table) is not None:
        for expression in predictor.inputs:
            if lost := np.count_nonzero(is_missing(computed(expression, table))[rows]):
                raise DataError(
                    f"{expression.label} is undefined in {lost:,} rows once the variable is changed. Use "
                    "gl.avg_predictions, or predict on rows of your own."
                )
