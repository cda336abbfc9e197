"""A model's average slope in one column, over its own rows."""

from itertools import compress
from typing import Any

import numpy as np

from glmlite.arrays import Bools, Floats, Ints
from glmlite.design.merge import First
from glmlite.errors import DataError, plural, warn
from glmlite.formula.expression import Expression, columns_of, computed
from glmlite.formula.slopes import slopes_of
from glmlite.formula.table import Table
from glmlite.formula.values import numbers
from glmlite.inference.columns import Profile
from glmlite.inference.counterfactual import Averages, as_averages, targets_of
from glmlite.inference.groups import Groups
from glmlite.models.predictor import Predicted
from glmlite.models.result import Result


def average_slopes(model: Result, scale: str, profile: Profile, groups: Groups, *, in_log: bool = False) -> Averages:
    """The mean slope in a column, or in its logarithm. Steps are left out, with a warning."""
    predictor, counts = model.predictor(scale), model.observations.learned.roles.counts
    column = profile.column
    inputs = list(dict.fromkeys(each for each in predictor.inputs if column.name in columns_of(each)))
    span = profile.high - profile.low or abs(profile.high) or 1.0

    def slopes_in(table: Table) -> dict[Expression, Floats]:
        slopes = {each: own for each in inputs if (own := slopes_of(each, table, column, span)) is not None}
        if not in_log:
            return slopes
        # One per cent of zero is no change, however steep the term is there.
        x = numbers(computed(column, table), column.label)
        return {each: np.where(np.abs(x) > 0, x * own, 0.0) for each, own in slopes.items()}

    def sums(table: Table, rows: Ints) -> tuple[Any, ...]:
        targets, members = targets_of(predictor, table, rows, column.name), groups.split(table, rows)
        slopes, used = slopes_in(table), np.concatenate(members)
        in_use = [slopes[each][:, used] if each in slopes else np.zeros((1, 0)) for each in inputs]
        steep = np.array([np.count_nonzero(~np.isfinite(own).all(axis=0)) for own in in_use])
        moving = np.array([each in slopes and slopes[each][:, rows].any() for each in inputs], dtype=int)

        def of_groups(where: Bools) -> tuple[Predicted | None, ...]:
            own = {each: np.where(where, slope, 0.0) for each, slope in slopes.items()}
            return tuple(predictor.slope_sums(table, rows, counts, own) if len(rows) else None for rows in members)

        return First(tuple(targets)), tuple((of_groups(where),) for where in targets.values()), steep, moving

    targets, predicted, steep, moving = model.observations.over_tables(sums, groups.names)
    if steep.any():
        raise DataError(
            f"{inputs[steep.argmax()].label} has no finite slope in {plural(int(steep.max()), 'row')}, so there is no "
            "average. Use gl.avg_comparisons, or refit with the term as a column of the data."
        )
    if steps := list(compress(inputs, moving == 0)):
        warn(
            f"{steps[0].label} changes with {column.name} in steps, which have no slope. "
            "Use gl.avg_comparisons to include them."
        )
    return as_averages(model, groups, targets.value, predicted)
