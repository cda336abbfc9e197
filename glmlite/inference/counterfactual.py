"""A model's average prediction over its own rows, as they are or with one column changed."""

from collections.abc import Sequence
from itertools import islice
from typing import Any

import numpy as np

from glmlite.arrays import Ints
from glmlite.errors import DataError
from glmlite.formula.expression import Apply, Expression, columns_of, computed, walk
from glmlite.formula.selection import Selection
from glmlite.formula.table import Table
from glmlite.formula.values import Factor, Value, is_missing
from glmlite.inference.columns import Change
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
    model: Result, scale: str, name: str, changes: Sequence[Change], *, smooth: bool = False
) -> dict[str, list[Mean]]:
    """For each set of rows that can be changed, and each change: the mean prediction and its gradient.

    With `smooth`, factors made from the column, such as its `cut`, keep their levels.
    """
    predictor = model.predictor(scale)
    counts = model.observations.learned.roles.counts
    stepped = [each for each in predictor.inputs if name in columns_of(each)] if smooth else []

    def sums(table: Table, rows: Ints) -> tuple[Any, ...]:
        targets = predictor.targets(table, rows, name) or {"": np.ones(len(table), dtype=bool)}
        tables = (
            changed_table(table, name, change(table.column(name), where), keep_factors=stepped)
            for where in targets.values()
            for change in changes
        )
        # In a merge, lists join and tuples add up member by member.
        return [tuple(targets)], tuple(checked_sums(predictor, each, rows, counts) for each in tables)

    targets, predicted = model.observations.over_tables(sums)
    means = (Mean.of(model, each) for each in predicted)
    return {target: list(islice(means, len(changes))) for target in targets[0]}


def checked_sums(predictor: Predictor, table: Table, rows: Ints, counts: Expression | None) -> Predicted:
    """A predictor's sums, refusing rows that a change has made undefined."""
    if Selection(predictor.inputs).rows(table) is not None:
        for expression in predictor.inputs:
            if lost := np.count_nonzero(is_missing(computed(expression, table))[rows]):
                raise DataError(
                    f"{expression.label} is undefined in {lost:,} rows once the variable is changed. Use "
                    "gl.avg_predictions, or predict on rows of your own."
                )
    return predictor.sums(table, rows, counts)
