"""Average predictions a short way to each side of the data, which measure a slope."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import compress, pairwise

import numpy as np

from glmlite.arrays import Bools, Floats, Ints
from glmlite.errors import DataError, warn
from glmlite.formula.expression import Column, Expression, columns_of
from glmlite.formula.table import Table
from glmlite.inference.changed_tables import Travel, nudged_tables
from glmlite.inference.columns import Change
from glmlite.inference.counterfactual import Averages, averages_in
from glmlite.inference.estimate_tables import Key
from glmlite.inference.groups import Groups
from glmlite.models.result import Result

# Relative errors in a variable's slope: one that ends the search for a length, and the most that is accepted.
_SMALL_ERROR, _MOST_ERROR = 1e-6, 1e-3
# The last only checks the one before it. So short a nudge can be lost in the rounding of the predictions.
_SHORTENINGS = 16.0 ** -np.arange(8)


@dataclass(frozen=True, eq=False)
class Nudge:
    """A small change to a column. `by` makes it from an amount for each row, which is at most `longest`."""

    name: str
    by: Callable[[Floats], Change]
    longest: float
    exact_from: float
    """A shorter amount may be lost in the rounding of the column's largest values."""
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
    distances, errors = ((sums / lengths).sum(axis=1) for sums in travel)
    is_measured = (distances == 0) | (np.isfinite(distances) & (errors <= _MOST_ERROR * distances))
    if rough := list(compress(variables, ~is_measured)):
        raise DataError(
            f"The slope of {rough[0].label} cannot be measured. It is infinite in some row, or {nudge.name} spans too "
            f"many orders of magnitude. Use gl.avg_comparisons, or refit with the term as a column of the data."
        )
    if steps := list(compress(variables, distances == 0)):
        warn(
            f"{steps[0].label} changes with {nudge.name} in steps, which have no slope. "
            "Use gl.avg_comparisons to include them."
        )
    return found, dict(zip(keys, 2 * lengths, strict=True))


def _straight_lengths(model: Result, nudge: Nudge, variable: Expression) -> Floats:
    """For each group, the longest nudge over which a variable is straight, or else the one with the least error."""
    lengths = np.full(len(nudge.groups.keys), nudge.longest)
    least_errors = np.full(len(lengths), np.inf)
    for (length, slopes, errors), (_, next_slopes, _) in pairwise(_trials(model, nudge, variable)):
        is_still = (slopes + errors == 0) & (length >= nudge.exact_from)
        if is_still.all():
            # It is made of steps, unless longer nudges showed these to be fine enough for a line.
            return lengths if (least_errors < _MOST_ERROR).all() else np.full(len(lengths), length)
        # Steps can look straight by chance, but not at two lengths with the same slope.
        relative = np.maximum(errors, np.abs(slopes - next_slopes)) / slopes
        relative = np.where(is_still, _MOST_ERROR, np.nan_to_num(relative, nan=np.inf, posinf=np.inf))
        is_better = (least_errors > _SMALL_ERROR) & (relative < least_errors)
        lengths[is_better], least_errors[is_better] = length, relative[is_better]
        if ((least_errors <= _SMALL_ERROR) | is_still).all():
            break
    return lengths


def _trials(model: Result, nudge: Nudge, variable: Expression) -> Iterator[tuple[float, Floats, Floats]]:
    """Ever shorter lengths, each with a variable's `Travel` for a unit of length. Each takes a pass."""

    def travel(lengths: Floats, table: Table, rows: Ints) -> Travel:
        return nudge.tables([variable], lengths, table, rows, np.ones(len(table), dtype=bool))[1]

    for length in nudge.longest * _SHORTENINGS:
        trial = partial(travel, np.full(len(nudge.groups.keys), length))
        (distances,), (errors,) = model.observations.over_tables(trial, nudge.groups.names)
        yield length, distances / length, errors / length
