"""A library's response and terms as expressions, which is how fits, predictions and effects reach them.

Each is a function of the columns that its code names. In the fit's own table it is computed only in the rows that the
library kept, as another row may hold a level that it never learned.
"""

from contextlib import suppress
from dataclasses import dataclass, replace
from functools import reduce
from typing import Any, Self, cast

import numpy as np
import pandas as pd

from glmlite.arrays import Bools, Ints
from glmlite.data.columns import labels_of
from glmlite.data.table import Table
from glmlite.data.text import numbered
from glmlite.data.values import (
    DAY,
    LOGICAL_LEVELS,
    Factor,
    Matrix,
    Value,
    as_factor,
    is_logical,
    is_missing,
    is_number_label,
    numbers,
    truth,
)
from glmlite.engine.rows import Extent
from glmlite.errors import FormulaError
from glmlite.formula.expression import Apply, CallerFunction, Column, Expression
from glmlite.formula.python.design import reported
from glmlite.formula.specification import Specification, Term, Variable


@dataclass(frozen=True, eq=False)
class IsKept(Apply):
    """1 in each row, but for those in which the fit's own table has a gap in the column that `options` names."""

    def value_from(self, values: list[Value], table: Table) -> Value:
        key = self.options["column"]
        return np.isfinite(numbers(table.column(key), key)).astype(float) if key in table else np.ones(len(table))


@dataclass(frozen=True, eq=False)
class PandasType:
    """How a column was held when the library saw it, on which code such as ``day.dt.month`` depends."""

    column: Column
    dtype: Any
    objects: dict[str, Any]
    """What each label stands for."""
    extent: Extent | None
    """That of its numbers."""
    has_gaps: bool
    """Whether the library kept a row in which it is missing, as ``x.fillna(0)`` lets it."""

    @classmethod
    def of(cls, column: Column, series: "pd.Series[Any]", value: Value) -> Self:
        """From the column as pandas has it, and its rows in the fit as glmlite read them."""
        has_gaps = bool(is_missing(value).any())
        if not isinstance(value, Factor):
            known = numbers(value, column.label)
            return cls(column, series.dtype, {}, Extent.of(known[~np.isnan(known)]), has_gaps)
        distinct = series.dropna().unique().tolist()
        objects = dict(zip(labels_of(pd.Index(distinct)), distinct, strict=True))
        objects = dict(zip(LOGICAL_LEVELS, (False, True), strict=True)) if is_logical(value) else objects
        return cls(column, series.dtype, objects, None, has_gaps)

    def argument(self, value: Value) -> Any:
        """Labels if the column held labels or truths, and otherwise numbers, whatever type it has in these rows."""
        label = self.column.label
        if self.extent is not None:
            is_coded = isinstance(value, Factor) and all(map(is_number_label, value.levels))
            if is_coded:
                return cast(Factor, value).labels().astype(float)
            return value if isinstance(value, np.ndarray) else numbers(value, label)
        if tuple(self.objects) == LOGICAL_LEVELS:
            is_truth = isinstance(value, np.ndarray) and np.isin(value[~is_missing(value)], (0, 1)).all()
            return (truth if is_truth else as_factor)(value, label).recoded(LOGICAL_LEVELS, label).labels()
        factor = as_factor(value, label)
        # This matches the number 1e5 to the label 100000.
        known = factor.recoded(list(self.objects))
        return np.where(known.codes < 0, factor.labels(), known.labels())

    def is_beyond(self, values: Any) -> Any:
        """Whether each number is outside those of the fit."""
        return self.extent is not None and ((values < self.extent.low) | (values > self.extent.high))

    def series(self, values: Any) -> "pd.Series[Any]":
        """From an `argument`. The type is restored where no value changes."""
        if self.column.in_days is not None:
            return self._times(pd.Series(values * (DAY if self.column.in_days else 1.0)))
        series = pd.Series(values, dtype=values.dtype)
        if values.dtype == object:
            series = series.map(lambda label: self.objects.get(label, label))
        if isinstance(self.dtype, pd.CategoricalDtype):
            return series.astype(self.dtype) if series.dropna().isin(self.dtype.categories).all() else series
        if pd.api.types.is_float_dtype(self.dtype) and values.dtype != object:
            return series
        with suppress(TypeError, ValueError):
            if values.dtype == object or (series.astype(self.dtype) == series)[series.notna()].all():
                return series.astype(self.dtype)
        return series

    def _times(self, seconds: "pd.Series[Any]") -> "pd.Series[Any]":
        if not self.column.since_1970:
            return pd.to_timedelta(seconds, unit="s").dt.round("us")
        times, zone = pd.to_datetime(seconds, unit="s").dt.round("us"), getattr(self.dtype, "tz", None)
        # Days are counted on the wall clock, and seconds in UTC.
        return times.dt.tz_localize(zone if self.column.in_days else zone and "UTC").astype(self.dtype)


@dataclass(frozen=True, eq=False, kw_only=True)
class LibraryColumns(CallerFunction):
    """The response or a term. Its operands are the columns that have `types`, the factors among these, and `IsKept`.

    One that is not row-wise cannot be computed again, so its last operand is the value that the library gave.
    """

    types: tuple[PandasType, ...]
    known: tuple[tuple[str, ...], ...]
    """The levels that each of those factors had."""
    width: int
    names: tuple[str, ...] | None
    """Those of a term's columns."""
    levels: tuple[str, ...] | None
    """Those of a response that the library coded as indicators."""
    in_r_syntax: Expression | None = None
    """For a response, the same as glmlite would have read it, from which a logarithm can be undone."""
    skips_unseen: bool = False
    """Whether a row with another level is missing, and not an error."""

    @property
    def remedy(self) -> str:
        return "use a transform that remembers the data, such as center(x)"

    def value_from(self, values: list[Value], table: Table) -> Value:
        if not self.row_wise:
            return values[-1]
        arguments, start = self.arguments_from(values), len(self.types)
        factors = list(zip(cast(list[Factor], values[start:-1]), self.known, self.operands[start:], strict=False))
        if self.skips_unseen:
            return self._built(arguments, np.any([own.recoded(known).codes < 0 for own, known, _ in factors], axis=0))
        try:
            return self._built(arguments)
        except FormulaError:
            for own, known, operand in factors:
                # If a new level is the cause, this gives the error that names the ways out.
                own.recoded(known, operand.label, np.flatnonzero(arguments[-1]))
            raise

    def arguments_from(self, values: list[Value]) -> list[Any]:
        """The columns, and then whether each row is kept. The factors are only for others to see."""
        columns = [own.argument(value) for own, value in zip(self.types, values, strict=False)]
        return [*columns, *[values[-1]] * (len(values) - len(columns))]

    def call(self, arguments: list[Any], rows: int | None) -> Value:
        """For a slope. A spline may refuse a step past the data: those rows are missing, and so step the other way."""
        try:
            return self._built(arguments)
        except FormulaError:
            pairs = zip(self.types, arguments, strict=False)
            return self._built(
                arguments, reduce(np.logical_or, (own.is_beyond(values) for own, values in pairs), False)
            )

    def _built(self, arguments: list[Any], is_skipped: Any = False) -> Value:
        is_kept = arguments[-1] > 0
        pairs = list(zip(self.types, arguments, strict=False))
        # Python takes a missing number for one that fails every comparison.
        gaps = (pd.isna(values) for own, values in pairs if not own.has_gaps)
        rows = np.flatnonzero(is_kept & np.logical_not(reduce(np.logical_or, gaps, is_skipped)))
        with reported(f"{self.name} could not compute {self.label} in these rows"):
            columns = {own.column.name: own.series(values[rows]) for own, values in pairs}
            if not len(rows):
                return self.value_of(pd.DataFrame(np.empty((0, self.width))), rows, is_kept)
            built = self.function(pd.DataFrame(columns, pd.RangeIndex(len(rows))))
            return self.value_of(built, rows[built.index], is_kept)

    def value_of(self, built: pd.DataFrame, rows: Ints, is_kept: Bools) -> Value:
        """From the library's matrix for some rows. The others are missing, or 0 if they are left out in any case."""
        columns = np.tile(np.where(is_kept, np.nan, 0.0), (self.width, 1))
        columns[:, rows] = built.to_numpy(float).T
        if self.levels is None:
            return Matrix(columns, numbered(len(columns))) if len(columns) > 1 else columns[0]
        codes = np.where(np.isnan(columns[0]), -1, columns.argmax(axis=0))
        is_ordered = any(getattr(own.dtype, "ordered", False) for own in self.types if own.column.name == self.label)
        return Factor(codes, self.levels, "logical" if self.levels == LOGICAL_LEVELS else "given", is_ordered)


def skipping_unseen(specification: Specification) -> Specification:
    """The same columns, which are missing in a row with a level that the fit never saw."""

    def skipping(variable: Variable) -> Variable:
        return replace(variable, expression=replace(cast(LibraryColumns, variable.expression), skips_unseen=True))

    return replace(
        specification, terms=tuple(Term((skipping(*term.variables),), term.full) for term in specification.terms)
    )
