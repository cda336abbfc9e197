"""What the functions in a formula may learn from the data as a whole."""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial
from typing import Any, TypeVar

import numpy as np

from glmlite.arrays import Floats
from glmlite.data.levels import Levels
from glmlite.data.quantiles import (
    count_unit,
    in_units,
    interpolated,
    narrowed_to_ranks,
    order_statistics,
    quantile_ranks,
)
from glmlite.data.table import Source, Table
from glmlite.data.values import Value, as_factor, numbers, truth
from glmlite.engine.rows import Extent
from glmlite.errors import DataError, FormulaError
from glmlite.formula.expression import Column, Constant, Expression, columns_of, computed

T = TypeVar("T")

_ANYWHERE = (-np.inf, np.inf)


@dataclass(eq=False)
class Sample:
    """All the rows, before any subset, each repeated by its frequency weight in `freq_weights`."""

    source: Source
    freq_weights: Expression | None = None
    notices: list[str] = field(default_factory=list)
    was_summarised: bool = False
    """Whether anything but levels has been learned from it."""

    def typed(self, expression: Expression) -> Value:
        """A value of the expression's type."""
        return computed(expression, self.source.head)

    def constant(self, expression: Expression) -> Value:
        """The value of an argument that must not depend on the row."""
        if isinstance(expression, Constant):
            return expression.value
        if isinstance(expression, Column) and expression.name in self.source.head.extras:
            return self.source.head.extras[expression.name]
        raise FormulaError(f"{expression.label} must be a constant here, not a column.")

    def numbers(self, expression: Expression) -> Floats:
        values = numbers(self.constant(expression), expression.label)
        if np.isnan(values).any():
            raise FormulaError(f"{expression.label} must not hold NA.")
        return values

    def number(self, expression: Expression) -> float:
        if len(values := self.numbers(expression)) != 1:
            raise FormulaError(f"{expression.label} must be a single number.")
        return float(values[0])

    def whole(self, expression: Expression, what: str, least: int, most: int) -> int:
        if not least <= (value := self.number(expression)) <= most or value % 1:
            raise FormulaError(f"{what} must be a whole number from {least} to {most:,}, not {expression.label}.")
        return int(value)

    def flag(self, expression: Expression | None, default: bool) -> bool:
        return default if expression is None else bool(self.number(expression))

    def labels(self, expression: Expression) -> list[str]:
        labels = as_factor(self.constant(expression), expression.label).labels()
        return [label for label in labels if label is not None]

    def reduce(self, expression: Expression, statistic: Callable[[Floats, Floats], T]) -> T:
        """Merge `statistic(values, weights)` over the rows in which the expression is not missing."""
        weights = self.freq_weights
        self.was_summarised |= not isinstance(expression, Constant)

        def of_table(table: Table) -> T:
            values = numbers(computed(expression, table), expression.label)
            repeats = numbers(computed(weights, table), weights.label) if weights else np.ones(len(values))
            kept = ~np.isnan(values) & (repeats > 0)
            return statistic(values, repeats) if kept.all() else statistic(values[kept], repeats[kept])

        if isinstance(expression, Constant):
            values = self.numbers(expression)
            return statistic(values, np.ones(len(values)))
        return self.source.reduce(of_table, self.columns(expression))

    def unit(self, expression: Expression) -> float:
        """The weight that stands for one observation: 1, unless some weights are smaller."""
        if not self.freq_weights:
            return 1.0
        extent, total = self.reduce(expression, lambda _, weights: (Extent.of(weights), weights.sum()))
        return count_unit(extent.low, total)

    def columns(self, expression: Expression) -> list[str]:
        return columns_of(expression, *([self.freq_weights] if self.freq_weights else []))

    def extent(self, expression: Expression) -> Extent:
        """The least and greatest value, which must be finite."""
        extent = self.reduce(expression, lambda values, _: Extent.of(values))
        if not np.isfinite([extent.low, extent.high]).all():
            fault = "only missing values" if extent.low > extent.high else "infinite values"
            raise DataError(f"{expression.label} has {fault}, so nothing can be learned from it. Correct them first.")
        return extent

    def moments(self, expression: Expression, about: float = 0.0) -> tuple[Any, Any, Any]:
        """The count, and the sums of the first two powers of the distances from `about`."""
        return self.reduce(
            expression, lambda x, weights: (weights.sum(), weights @ (x - about), weights @ np.square(x - about))
        )

    def mean(self, expression: Expression) -> float:
        count, total, _ = self.moments(expression)
        return float(np.divide(total, count))

    def root_mean_square(self, expression: Expression, about: float) -> float:
        """The standard deviation, if `about` is the mean."""
        count, _, squares = self.moments(expression, about)
        return float(np.sqrt(np.divide(squares, count - self.unit(expression))))

    def at_ranks(
        self, expression: Expression, ranks_among: Callable[[float], Floats], within: tuple[float, float] = _ANYWHERE
    ) -> Floats:
        """Of the values `within` some bounds, those at the ranks that `ranks_among` gives for their count."""
        unit = self.unit(expression)

        def reduce(statistic: Callable[[Floats, Floats], Any]) -> Any:
            def inside(values: Floats, weights: Floats) -> Any:
                kept = (within[0] <= values) & (values <= within[1])
                return statistic(values[kept], in_units(weights[kept], unit))

            return self.reduce(expression, inside)

        # Rounded up, so that the last rank is whole and falls on the greatest value.
        count = np.ceil(reduce(lambda values, weights: weights.sum()))
        if not count:
            raise DataError(f"{expression.label} has only missing values, so it has no quantiles.")
        if not isinstance(self.source, Table) and not isinstance(expression, Constant):
            return interpolated(partial(narrowed_to_ranks, reduce), ranks_among(count))
        return interpolated(lambda ranks: reduce(partial(order_statistics, ranks=ranks)), ranks_among(count))

    def quantiles(
        self, expression: Expression, shares: Floats, within: tuple[float, float] = _ANYWHERE, definition: int = 7
    ) -> Floats:
        """Quantiles of the values `within` some bounds. `definition` is R's type."""
        return self.at_ranks(expression, lambda count: quantile_ranks(count, shares, definition), within)

    def levels(self, expression: Expression) -> Levels:
        weights = self.freq_weights

        def of_table(table: Table) -> Levels:
            rows = np.flatnonzero(truth(computed(weights, table), weights.label).codes > 0) if weights else None
            return Levels.of(expression.label, as_factor(computed(expression, table), expression.label), rows)

        if isinstance(expression, Constant):
            return Levels.of(expression.label, as_factor(expression.value, expression.label))
        return self.source.reduce(of_table, self.columns(expression))
