"""A model's average prediction over groups of rows: as they are, with a column changed, or its slope in one."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from itertools import compress
from math import prod
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from glmlite.arguments import listed_names
from glmlite.arrays import Bools, Floats, Ints
from glmlite.data.table import Table
from glmlite.data.values import Factor, is_missing, number_columns, numbers
from glmlite.effects.columns import Change, ColumnSummary, changeable_inputs, changed_table, column_name, levels_of
from glmlite.effects.delta import Key, Mean, require_room
from glmlite.effects.nested_factors import occurring_cells, positions_among
from glmlite.effects.population import Population
from glmlite.engine.rows import Extent, First, merge_all
from glmlite.errors import DataError, GlmliteError, LimitError, listing, plural, warn
from glmlite.fitting.predictions.predictor import Predicted, Predictor
from glmlite.formula.binding import Binding
from glmlite.formula.expression import Expression, columns_of, computed
from glmlite.formula.sample import Sample
from glmlite.formula.slopes import slopes_of

# Each group takes a prediction of its own, with its gradient.
_MOST_GROUPS = 10_000

Averages: TypeAlias = dict[str, dict[Key, list[Mean]]]
"""Means by target, by setting and group, and by change. A target is the alternative whose attribute changes, if any."""


@dataclass(frozen=True, eq=False)
class Groups:
    """The combinations of some columns' levels that occur. Without columns, all the rows are one group."""

    summaries: tuple[ColumnSummary, ...] = ()
    cells: Ints = field(default_factory=lambda: np.empty((1, 0), dtype=np.intp))
    """Each group's position among each column's levels."""

    @classmethod
    def of(cls, population: Population, by: str | Sequence[str] | None) -> "Groups":
        fitted, source = population.fitted, population.source
        names = dict.fromkeys(
            name if name in source.head else column_name(fitted, name, population.in_place_of_fit)
            for name in listed_names(by, "by")
        )
        if both := [name for name in names if name in population.settings.names]:
            raise GlmliteError(
                f"{both[0]!r} is in both at= and by=. at= alone gives a row for each value. For the effect among the "
                "rows that had one value, pass those rows as data=."
            )
        groups = cls()
        if names:
            binding = Binding(Sample(source), {})
            columns = (binding.column(name, name) for name in names)
            summaries = tuple(ColumnSummary(own, levels_of(population, own).occurring()) for own in columns)
            groups = cls(summaries, occurring_cells(population, summaries))
            if not len(groups.cells):
                raise DataError(f"by={listing(names)} is missing in every row of the average. Group by another column.")
            population.require_whole_sets("by= splits the rows", groups.of_rows)
        groups._require_few(population)
        return groups

    def _require_few(self, population: Population) -> None:
        settings = prod(map(len, population.settings.labels.values()))
        if (count := settings * len(self.cells)) > _MOST_GROUPS:
            makers = "by= makes" if settings == 1 else "at= and by= make" if self.summaries else "at= makes"
            raise LimitError(
                f"{makers} {count:,} groups, and the limit is {_MOST_GROUPS:,}. "
                "Group by a factor, bin the numbers first, or choose fewer values."
            )
        require_room(population.fitted, count, "averages")

    @property
    def names(self) -> list[str]:
        return [summary.column.name for summary in self.summaries]

    @property
    def keys(self) -> list[Key]:
        levels = [summary.categories for summary in self.summaries]
        return [tuple(own[code] for own, code in zip(levels, cell, strict=True)) for cell in self.cells]

    def of_rows(self, table: Table) -> Ints:
        """Each row's position among the `keys`, or −1 if it has a missing value."""
        if not self.summaries:
            return np.zeros(len(table), dtype=np.intp)
        return positions_among(self.cells, np.array([summary.codes(table) for summary in self.summaries]).T)

    def split(self, table: Table, rows: Ints) -> list[Ints]:
        """The rows of each group, in the order of `keys`."""
        if not self.summaries:
            return [rows]
        groups = self.of_rows(table)[rows]
        order = np.argsort(groups, kind="stable")
        return np.split(rows[order], groups[order].searchsorted(np.arange(len(self.cells))))[1:]


def predicted_means(population: Population, scale: str, groups: Groups) -> dict[Key, Mean]:
    """Each group's average under each setting."""
    predictor, weights = population.fitted.predictor(scale), population.weights

    def sums(table: Table, members: list[Ints], _: Sequence[Bools]) -> tuple[Any, ...]:
        return ((_group_sums(predictor, table, members, weights),),), None

    found, _ = _under_settings(population, groups, None, sums)
    return {key: mean for key, (mean,) in found[""].items()}


def averages(population: Population, scale: str, name: str, changes: Sequence[Change], groups: Groups) -> Averages:
    """The averages under each of some changes to a column."""
    predictor, weights = population.fitted.predictor(scale), population.weights

    def sums(table: Table, members: list[Ints], targets: Sequence[Bools]) -> tuple[Any, ...]:
        def under(change: Change, where: Bools) -> tuple[Predicted | None, ...]:
            changed = changed_table(table, name, change(table.column(name), where))
            _require_defined(predictor, changed, members, f"once {name} is changed")
            return _group_sums(predictor, changed, members, weights)

        return tuple(tuple(under(each, where) for each in changes) for where in targets), None

    return _under_settings(population, groups, name, sums)[0]


def average_slopes(
    population: Population, scale: str, summary: ColumnSummary, groups: Groups, *, in_log: bool = False
) -> Averages:
    """The mean slope in a column, or in its logarithm. Steps are left out, with a warning."""
    predictor, weights, column = population.fitted.predictor(scale), population.weights, summary.column
    inputs = list(
        dict.fromkeys(each for each in changeable_inputs(population.fitted) if column.name in columns_of(each))
    )
    span = summary.high - summary.low or abs(summary.high)
    span = span if span > 0 else 1.0

    def slopes_in(table: Table) -> dict[Expression, Floats]:
        slopes = {each: own for each in inputs if (own := slopes_of(each, table, column, span)) is not None}
        if not in_log:
            return slopes
        # One per cent of zero is no change, however steep the term is there.
        x = numbers(computed(column, table), column.label)
        return {each: np.where(np.abs(x) > 0, x * own, 0.0) for each, own in slopes.items()}

    def sums(table: Table, members: list[Ints], targets: Sequence[Bools]) -> tuple[Any, ...]:
        slopes, used = slopes_in(table), np.concatenate(members)

        def of_groups(where: Bools) -> tuple[Predicted | None, ...]:
            own = {each: np.where(where, slope, 0.0) for each, slope in slopes.items()}
            return tuple(predictor.slope_sums(table, rows, weights, own) if len(rows) else None for rows in members)

        shapes = tuple(_Shape.of(each, table, used, slopes.get(each)) for each in inputs)
        return tuple((of_groups(where),) for where in targets), shapes

    found, shapes = _under_settings(population, groups, column.name, sums)
    for expression, shape in zip(inputs, shapes, strict=True):
        if shape.not_finite:
            raise DataError(
                f"{expression.label} has no finite slope in {plural(shape.not_finite, 'row')}, so there is no "
                "average. Use gl.avg_comparisons, or refit with the term as a column of the data."
            )
    if steps := list(compress(inputs, (shape.is_steps for shape in shapes))):
        warn(
            f"{steps[0].label} changes with {column.name} in steps, which have no slope. "
            "Use gl.avg_comparisons to include them."
        )
    return found


class _Shape(NamedTuple):
    """How a variable depends on a column in some rows: how many have no finite slope, and how many have any."""

    not_finite: int
    sloping: int
    values: Extent

    @classmethod
    def of(cls, expression: Expression, table: Table, rows: Ints, slopes: Floats | None) -> "_Shape":
        if slopes is None:
            return cls(0, 0, Extent(-np.inf, np.inf))
        own, values = slopes[:, rows], number_columns(computed(expression, table), expression.label)[:, rows]
        not_finite, sloping = (int(np.count_nonzero(each.any(axis=0))) for each in (~np.isfinite(own), own != 0))
        return cls(not_finite, sloping, Extent.of(values.max(axis=0).astype(float)))

    @property
    def is_steps(self) -> bool:
        """Whether it changes without a slope. At a single value, such as that of x² at 0, it may just be flat."""
        return not self.sloping and self.values.low < self.values.high


def _under_settings(
    population: Population,
    groups: Groups,
    name: str | None,
    sums: Callable[[Table, list[Ints], Sequence[Bools]], tuple[Any, ...]],
) -> tuple[Averages, Any]:
    """Averages from one pass over the rows.

    `sums` gets a table under one setting, each group's rows, and the rows of each target in which the column `name` is
    to change. It gives sums by target, change and group; and any other statistic, which is merged and returned.
    """
    fitted, settings = population.fitted, population.settings
    predictor, is_as_fitted = fitted.predictor("response"), population.other is None and not settings.names
    cause = "under at=" if settings.names else "of data="

    def of_table(table: Table, rows: Ints) -> tuple[Any, ...]:
        # Groups and targets are those of the rows as they are.
        targets = {} if name is None or name not in table else predictor.targets(table, rows, name)
        targets, members = targets or {"": np.ones(len(table), dtype=bool)}, groups.split(table, rows)

        def under(changed: Table) -> tuple[Any, ...]:
            if not is_as_fitted:
                _require_defined(predictor, changed, members, cause)
            return sums(changed, members, list(targets.values()))

        predicted, others = zip(*map(under, settings.tables(table)), strict=True)
        return First(tuple(targets)), predicted, merge_all(others)

    targets, predicted, others = population.over_tables(of_table, groups.names)
    found: Averages = {target: {} for target in targets.value}
    for setting, by_target in zip(settings.keys, predicted, strict=True):
        for own, by_change in zip(found.values(), by_target, strict=True):
            for key, *of_group in zip(groups.keys, *by_change, strict=True):
                own[*setting, *key] = [Mean.of(fitted, each) for each in of_group]
    return found, others


def _group_sums(
    predictor: Predictor, table: Table, members: Sequence[Ints], weights: Expression | None
) -> tuple[Predicted | None, ...]:
    """A predictor's sums over the rows of each group; None for a group without rows."""
    return tuple(predictor.sums(table, rows, weights) if len(rows) else None for rows in members)


def _require_defined(predictor: Predictor, table: Table, members: Sequence[Ints], cause: str) -> None:
    """Refuse rows in which a variable has become missing or infinite."""
    for expression in predictor.inputs:
        value = computed(expression, table)
        is_lost: Any = (
            is_missing(value) if isinstance(value, Factor) else ~np.isfinite(number_columns(value, "")).all(axis=0)
        )
        if is_lost.any() and (lost := np.count_nonzero(is_lost[np.concatenate(members)])):
            raise DataError(
                f"{expression.label} is undefined in {plural(int(lost), 'row')} {cause}. Choose other values, or pass "
                "rows in which it is defined as data=."
            )
