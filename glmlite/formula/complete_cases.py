"""The complete cases of a model frame, and the levels, sums and missing values of its variables."""

import math
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from glmlite.arrays import Bools, Floats, Ints
from glmlite.data.levels import Levels
from glmlite.data.table import Table
from glmlite.data.values import Factor, Matrix, Value, is_logical, is_missing, number_columns, numbers, truth
from glmlite.engine.rows import First
from glmlite.engine.threads import map_in_order
from glmlite.errors import DataError
from glmlite.formula.expression import Column, Expression, columns_of, computed

# Summing a column of fewer rows takes too little time to repay handing it to a thread.
_WORTH_THREADS = 200_000
# Beyond this a value counts as infinite, since a sum of such values may overflow.
_HUGE = 1e300


class ColumnScan(NamedTuple):
    """What a scan found in one variable."""

    missing: int
    made_missing: int
    """Rows in which it is NA although none of its columns is."""
    levels: Levels | None = None
    sums: Floats | None = None
    suffixes: First[tuple[str, ...]] | None = None


class Scan(NamedTuple):
    """What a scan found in all the variables."""

    in_subset: int
    complete: int
    dropped: int
    """The observations that the incomplete rows stand for; at least 1 if there is such a row."""
    scans: tuple[ColumnScan, ...]


@dataclass(frozen=True, eq=False)
class Selection:
    """The rows in the `subset` for which none of `required` is missing, and which `freq_weights` repeats at all."""

    required: tuple[Expression, ...]
    subset: Expression | None = None
    freq_weights: Expression | None = None

    @property
    def expressions(self) -> tuple[Expression, ...]:
        return (*self.required, *(part for part in (self.subset, self.freq_weights) if part))

    def rows(self, table: Table) -> Ints | None:
        """The positions of the rows; None for all."""
        wanted = self._wanted(table)
        return _positions(wanted, [_missing_and_sums(computed(expression, table))[0] for expression in self.required])

    def _wanted(self, table: Table) -> Bools | None:
        wanted = None
        if self.subset:
            value = computed(self.subset, table)
            if not is_logical(value) and not np.isin(numbers(value, "subset")[~is_missing(value)], (0, 1)).all():
                raise DataError("subset must be true or false in each row, as in subset='age > 30'.")
            wanted = truth(value, "subset").codes > 0
        if self.freq_weights:
            repeated = numbers(computed(self.freq_weights, table), "freq_weights") != 0
            wanted = repeated if wanted is None else wanted & repeated
        return wanted

    def scan(self, table: Table, labels: dict[Expression, str]) -> tuple[Scan, Ints | None]:
        """Scan the required expressions, and give the rows. Only those with `labels` enter the model."""
        wanted = self._wanted(table)
        values = [computed(expression, table) for expression in self.required]
        is_large = len(table) > _WORTH_THREADS
        found = list(map_in_order(_missing_and_sums, values) if is_large else map(_missing_and_sums, values))
        rows = _positions(wanted, [missing for missing, _ in found])
        scans = []
        for expression, value, (missing, sums) in zip(self.required, values, found, strict=True):
            if missing is not None and wanted is not None:
                missing = missing & wanted
            lost = (0, 0) if missing is None else (int(missing.sum()), _made_missing(expression, table, missing))
            label = labels.get(expression)
            scans.append(ColumnScan(*lost) if label is None else _describe(lost, label, value, sums, table, rows))
        in_subset = len(table) if wanted is None else int(wanted.sum())
        complete = len(table) if rows is None else len(rows)
        dropped = in_subset - complete
        if dropped and self.freq_weights and wanted is not None and rows is not None:
            repeats = np.nan_to_num(numbers(computed(self.freq_weights, table), "freq_weights"), nan=1.0, posinf=1.0)
            dropped = max(int(np.ceil(np.delete(repeats * wanted, rows).clip(0).sum())), 1)
        return Scan(in_subset, complete, dropped, tuple(scans)), rows


def _missing_and_sums(value: Value) -> tuple[Bools | None, Floats | None]:
    """Which rows are missing, if any, and the sums of the columns of numbers. A finite sum shows none is."""
    if isinstance(value, Factor):
        return (value.codes < 0 if value.codes.min(initial=0) < 0 else None), None
    sums = np.add.reduce(number_columns(value, ""), axis=1, dtype=float)
    return (None if _is_finite(sums) else is_missing(value)), sums


def _is_finite(sums: Floats) -> bool:
    return all(map(math.isfinite, sums.tolist()))


def _positions(wanted: Bools | None, masks: list[Bools | None]) -> Ints | None:
    for missing in masks:
        if missing is not None:
            wanted = ~missing if wanted is None else wanted & ~missing
    return None if wanted is None or wanted.all() else np.flatnonzero(wanted)


def _made_missing(expression: Expression, table: Table, missing: Bools) -> int:
    if isinstance(expression, Column):
        return 0
    for name in columns_of(expression):
        missing = missing & ~is_missing(table.column(name))
    return int(missing.sum())


def _describe(
    lost: tuple[int, int], label: str, value: Value, sums: Floats | None, table: Table, rows: Ints | None
) -> ColumnScan:
    if isinstance(value, Factor):
        return ColumnScan(*lost, levels=Levels.of(label, value, rows))
    columns = number_columns(value, label)
    if rows is not None or sums is None:
        sums = (columns if rows is None else columns.take(rows, axis=1)).sum(axis=1, dtype=float)
    if not _is_finite(sums):
        kept = np.arange(len(table)) if rows is None else rows
        bad = kept[~(np.abs(columns[:, kept]) < _HUGE).all(axis=0)]
        first = table.index[bad[:1]].tolist()[0] if len(bad) else "?"
        raise DataError(
            f"{label} is infinite in {len(bad):,} of the rows, first in row {first}. Correct these values, set them "
            "to missing, or leave the rows out with subset=. The log of zero is a common cause."
        )
    suffixes = value.suffixes if isinstance(value, Matrix) and len(columns) > 1 else ("",)
    return ColumnScan(*lost, sums=sums, suffixes=First(suffixes))
