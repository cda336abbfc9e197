"""Average predictions a short way to each side of the data, which measure a slope."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import compress

import numpy as np

from glmlite.arrays import Bools, Floats, Ints
from glmlite.errors import LimitError, warn
from glmlite.formula.expression import Column, Expression, columns_of
from glmlite.formula.table import Table
from glmlite.inference.changed_tables import Travel, nudged_tables
from glmlite.inference.columns import Change
from glmlite.inference.counterfactual import Averages, averages_in
from glmlite.inference.estimate_tables import Key
from glmlite.inference.groups import Groups
from glmlite.models.result import Result

_RELATIVE_ERROR = 1e-6
_SHORTENINGS = 16.0 ** -np.arange(24)
# A nudge that is shortened further can be lost in the rounding of the predictions.
_SHORTEST = 16.0**-9


@dataclass(frozen=True, eq=False)
class Nudge:
    """A small change to a column. `by` makes it from an amount for each row, which is at most `longest`."""

    name: str
    by: Callable[[Floats], Change]
    longest: float
    groups: Groups

    def tables(
        self, variables: Sequence[Expression], lengths: Floats, table: Table, rows: Ints, where: Bools
    ) -> tuple[Iterable[Table], Travel]:
        """As `nudged_tables`, with a length for each group."""
        members, amounts = self.groups.split(table, rows), np.zeros(len(table))
        for own, length in zip(members, lengths, strict=True):
            amounts[own] = length
        column = table.column(self.name)
        return nudged_tables(
            table, members, self.name, lambda share: self.by(share * amounts)(column, where), variables
        )


def nudged_averages(model: Result, scale: str, nudge: Nudge) -> tuple[Averages, dict[Key, float]]:
    """The averages a nudge down and up, and each group's width between them. Steps are left out, with a warning."""
    predictor, keys = model.predictor(scale), nudge.groups.keys
    variables = [each for each in predictor.inputs if nudge.name in columns_of(each)]
    lengths = np.full(len(keys), nudge.longest)
    for variable in variables:
        if not isinstance(variable, Column):
            lengths = np.minimum(lengths, _straight_lengths(model, nudge, variable))
    found, travel = averages_in(model, predictor, nudge.name, partial(nudge.tables, variables, lengths), nudge.groups)
    if steps := list(compress(variables, ~travel.distance.any(axis=1))):
        warn(
            f"{steps[0].label} changes with {nudge.name} in steps, which have no slope. "
            "Use gl.avg_comparisons to include them."
        )
    return found, dict(zip(keys, 2 * lengths, strict=True))


def _straight_lengths(model: Result, nudge: Nudge, variable: Expression) -> Floats:
    """For each group, the longest nudge over which a variable is nearly straight, or else is straightest."""
    lengths = np.full(len(nudge.groups.keys), nudge.longest)
    least_errors = np.full(len(lengths), np.inf)

    def travel(trial: Floats, table: Table, rows: Ints) -> Travel:
        return nudge.tables([variable], trial, table, rows, np.ones(len(table), dtype=bool))[1]

    for length in nudge.longest * _SHORTENINGS:
        trial = partial(travel, np.full(len(lengths), length))
        (distance,), (error,) = model.observations.over_tables(trial, nudge.groups.names)
        is_better = (least_errors > _RELATIVE_ERROR) & (error / distance < least_errors)
        lengths[is_better], least_errors[is_better] = length, (error / distance)[is_better]
        # If nothing moves, the variable has only steps, or the nudge is lost in rounding.
        if ((least_errors <= _RELATIVE_ERROR) | (distance + error == 0)).all():
            break
    if lengths.min() < _SHORTEST * nudge.longest:
        raise LimitError(
            f"{nudge.name} spans too many orders of magnitude, about 13 or more, to measure the slope of "
            f"{variable.label}. Add {variable.label} to the data as a column of its own, and refit."
        )
    return lengths
