"""The groups of a fit's rows that a `by` argument names."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import product
from math import prod

import numpy as np

from glmlite.arrays import Ints
from glmlite.errors import DataError, LimitError, listing
from glmlite.formula.binding import Binding
from glmlite.formula.expression import Column, computed
from glmlite.formula.sample import Sample
from glmlite.formula.table import Table
from glmlite.formula.values import as_factor
from glmlite.inference.columns import column_name, levels_of
from glmlite.inference.estimate_tables import Key
from glmlite.models.arguments import listed_names
from glmlite.models.result import Result

_MOST_GROUPS = 10_000


@dataclass(frozen=True, eq=False)
class Groups:
    """Each combination of some columns' levels. Without columns, all the rows are one group."""

    columns: tuple[Column, ...] = ()
    levels: tuple[tuple[str, ...], ...] = ()

    @classmethod
    def of(cls, model: Result, by: str | Sequence[str] | None) -> "Groups":
        head = model.observations.source.head
        names = [name if name in head else column_name(model, name) for name in listed_names(by, "by")]
        binding = Binding(Sample(model.observations.source), {})
        columns = tuple(binding.column(name, name) for name in names)
        levels = tuple(levels_of(model, column).occurring() for column in columns)
        if not (count := prod(map(len, levels))):
            raise DataError(f"by={listing(names)} is missing in every row of the fit. Group by another column.")
        if count > _MOST_GROUPS:
            raise LimitError(
                f"by= makes {count:,} groups, and the limit is {_MOST_GROUPS:,}. "
                "Group by a factor, or bin the numbers first."
            )
        return cls(columns, levels)

    @property
    def names(self) -> list[str]:
        return [column.name for column in self.columns]

    @property
    def keys(self) -> list[Key]:
        return list(product(*self.levels))

    def split(self, table: Table, rows: Ints) -> list[Ints]:
        """The rows of each group, in the order of `keys`. A row with a missing value is in none."""
        if not self.columns:
            return [rows]
        cells = np.zeros(len(rows), dtype=np.intp)
        for column, levels in zip(self.columns, self.levels, strict=True):
            codes = as_factor(computed(column, table), column.label).recoded(levels).codes[rows]
            cells = np.where((cells < 0) | (codes < 0), -1, cells * len(levels) + codes)
        order = np.argsort(cells, kind="stable")
        return np.split(rows[order], cells[order].searchsorted(np.arange(prod(map(len, self.levels)))))[1:]
