"""A model's average prediction over its own rows, as they are or with one column changed."""

from collections.abc import Sequence
from itertools import islice, product
from typing import Any

import numpy as np

from glmlite.arrays import Ints
from glmlite.errors import DataError
from glmlite.formula.expression import Apply, Expression, columns_of, computed, walk
from glmlite.formula.selection import Selection
from glmlite.formula.table import Table
from glmlite.formula.values import Factor, Value, is_missing
from glmlite.inference.columns import Change
from glmlite.inference.estimate_tables import Key
from glmlite.inference.groups import Groups
from glmlite.inference.means import Mean
from glmlite.models.predictor import Predicted, Predictor
from glmlite.models.result import Result


def changed_table(table: Table, name: str, value: Value, *, keep_factors: Sequence[Expression] = ()) -> Table:
    """A table with one column replaced. What was computed from it is forgotten, apart from `keep_factors`."""
    kept: dict[object, Value] = {
        each: old
        for each in walk(*keep_factors)
        if isinstance(each, Apply) and isinstance(old := each.evaluate(table), Factor)
    }
    changed = table.extended()
    changed.extras[name] = value
    unaffected = {
        key: old
        for key, old in changed.computed.items()
        if not isinstance(key, Expression) or name not in columns_of(key)
    }
    changed.computed = unaffected | kept
    return changed


def averages(
    model: Result, scale: str, name: str, changes: Sequence[Change], groups: Groups, *, smooth: bool = False
) -> dict[str, dict[Key, list[Mean]]]:
    """For each set of rows that can be changed, each group that has rows, and each change: the mean prediction.

    With `smooth`, factors made from the column, such as its `cut`, keep their levels.
    """
    predictor = model.predictor(scale)
    counts = model.observations.learned.roles.counts
    stepped = [each for each in predictor.inputs if name in columns_of(each)] if smooth else []

    def sums(table: Table, rows: Ints) -> tuple[Any, ...]:
        targets = predictor.targets(table, rows, name) or {"": np.ones(len(table), dtype=bool)}
        members = groups.split(table, rows)
        found = []
        for where, change in product(targets.values(), changes):
            changed = changed_table(table, name, change(table.column(name), where), keep_factors=stepped)
            require_defined(predictor, changed, rows)
            found.append(group_sums(predictor, changed, members, counts))
        # In a merge, lists join and tuples add up member by member.
        return [tuple(targets)], tuple(found)

    targets, predicted = model.observations.over_tables(sums, groups.names)
    by_change = iter(predicted)
    return {
        target: {
            key: [Mean.of(model, each) for each in own]
            for key, *own in zip(groups.keys, *islice(by_change, len(changes)), strict=True)
            if own[0]
        }
        for target in targets[0]
    }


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
